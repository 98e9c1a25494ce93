"""A mixed model of n samples and p features, expressed in min(n, p) dimensions.

Shapes: k outcome columns, c variance components, and r = the rank of the data.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import get_lapack_funcs, solve_triangular

from .decomposition import Columns, multiply

#: Blocks that share one weight.
type BlockSet = Sequence[Columns]

# Squared pivots below this many machine epsilons of the largest are rounding error.
RANK_TOLERANCE_EPSILONS = 1000


class ReducedProblem(NamedTuple):
    """A mixed model in an orthonormal basis that spans its features."""

    grams: Sequence[np.ndarray]  # c of (r, r), in float32 if any block is
    y: np.ndarray  # (r, k)
    sum_of_squares: float  # of the whole outcome, inside the span and outside it
    degrees_of_freedom: int
    features: Sequence[np.ndarray]  # each block's columns in the basis, (r, p)


def reduce_problem(
    block_sets: Sequence[BlockSet],
    y: np.ndarray,
    groups: np.ndarray | None,
    replicate: tuple[int, ...] = (),
) -> ReducedProblem:
    """Express the model in min(n, p) dimensions."""
    sample_count = len(y)
    blocks = [block for block_set in block_sets for block in block_set]
    values = [block.values[replicate] for block in blocks]
    block_sizes = [block.column_count for block in blocks]
    sum_of_squares = float(np.vdot(y, y))
    dtype = min((part.dtype for part in values), key=lambda dtype: dtype.itemsize)
    if sum(block_sizes) > sample_count:
        grams = [
            sum((block.gram[replicate] for block in others), first.gram[replicate])
            for first, *others in block_sets
        ]
        if groups is not None:
            grams.append(groups[:, None] == groups)
        grams = [gram.astype(dtype, copy=False) for gram in grams]
        return ReducedProblem(grams, y, sum_of_squares, sample_count - 1, values)

    # If XᵀX = LLᵀ, the rows of L are the features' coordinates in an orthonormal basis.
    coordinates, pivots = _factor_cross_products(blocks, replicate, dtype)
    if len(pivots) == 0:
        grams = [np.zeros((1, 1))] * len(block_sets)
        features = [part[:1] for part in values]
        return ReducedProblem(grams, y[:1] * 0, 0.0, sample_count - 1, features)

    triangle = coordinates[pivots]

    def project(products: list[np.ndarray]) -> np.ndarray:
        selected = np.concatenate(products, dtype=dtype)[pivots]
        return solve_triangular(triangle, selected, lower=True, check_finite=False)

    set_sizes = [sum(b.column_count for b in block_set) for block_set in block_sets]
    roots = np.split(coordinates, np.cumsum(set_sizes)[:-1])
    features = np.split(coordinates.T, np.cumsum(block_sizes)[:-1], axis=1)
    if groups is not None:  # counted within the features' span, to keep the size at p
        roots.append(project([sum_groups(part, groups).T for part in values]).T)
    grams = [root.T @ root for root in roots]
    projected = project([multiply(part.T, y) for part in values]).astype(float)
    return ReducedProblem(grams, projected, sum_of_squares, sample_count - 1, features)


def _factor_cross_products(
    blocks: Sequence[Columns], replicate: tuple[int, ...], dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray]:
    """Return L, (p, r), with XᵀX = LLᵀ, and the rows of L that form a triangle."""
    rows = [[a.get_cross_product(b)[replicate] for b in blocks] for a in blocks]
    products = np.concatenate([np.concatenate(row, 1, dtype=dtype) for row in rows])
    epsilon = np.finfo(dtype).eps
    tolerance = RANK_TOLERANCE_EPSILONS * epsilon * products.diagonal().max()
    factor, order, rank, _ = get_lapack_funcs("pstrf", dtype=dtype)(
        products.T, tolerance, lower=True, overwrite_a=True
    )
    order -= 1  # LAPACK counts from 1
    return np.tril(factor[:, :rank])[order.argsort()], order[:rank]


def sum_groups(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Sum the rows of (..., n, p) within each group, in the groups' sorted order."""
    codes = np.unique(groups, return_inverse=True)[1]
    ones = np.ones(len(codes), values.dtype)
    membership = sparse.csr_array((ones, (codes, np.arange(len(codes)))))
    by_sample = np.moveaxis(values, -2, 0)
    sums = membership @ by_sample.reshape(len(codes), -1)
    return np.moveaxis(sums.reshape(len(sums), *by_sample.shape[1:]), 0, -2)


def average_groups(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Average the rows of (..., n, p) within each group, in their sorted order."""
    counts = np.unique(groups, return_counts=True)[1].astype(values.dtype)
    return sum_groups(values, groups) / counts[:, None]
