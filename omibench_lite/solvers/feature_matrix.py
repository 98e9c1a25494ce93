"""The features of an iterative fit: products with them, and a model of XᵀX.

Shapes: n samples, p columns, d leading directions, m problems and k linear predictors.
"""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .decomposition import (
    CACHED_VALUE_COUNT,
    Decomposition,
    concatenate_columns,
    decompose_symmetric,
)
from .projection import sum_squares

# From timing cohorts of correlated features. Finding these directions costs about five
# iterations of tuning, and saves dozens.
LEADING_DIRECTION_COUNT = 64
POWER_ITERATION_COUNT = 2


class Spectrum(NamedTuple):
    """XᵀX, approximated as directionsᵀ diag(excess) directions + diag(remainder)."""

    directions: np.ndarray  # orthonormal rows, (d, p)
    excess: np.ndarray  # how far each direction's eigenvalue exceeds the rest, (d,)
    remainder: np.ndarray  # (p,)


class FeatureMatrix:
    """Blocks of centred columns side by side, each times a factor, with no copy."""

    def __init__(
        self,
        blocks: Sequence[np.ndarray],
        factors: Sequence[float] | np.ndarray | None = None,
    ) -> None:
        self.blocks = blocks
        self.sample_count = len(blocks[0])
        self.is_orthogonal = False
        column_counts = [block.shape[1] for block in blocks]
        self.column_count = sum(column_counts)
        stops = np.cumsum(column_counts)
        self._slices = list(map(slice, stops - column_counts, stops, strict=True))
        self.factors = 1.0 if factors is None else np.repeat(factors, column_counts)

    @classmethod
    def from_decomposition(cls, decomposition: Decomposition) -> Self:
        """Wrap principal component scores, whose spectrum is known and exact."""
        features = cls([decomposition.scores])
        features.is_orthogonal = True
        no_directions = np.empty((0, features.column_count))
        features.spectrum = Spectrum(
            no_directions, np.empty(0), decomposition.eigenvalues
        )
        return features

    @property
    def is_single_precision(self) -> bool:
        """Whether any block is in float32."""
        return any(block.itemsize == 4 for block in self.blocks)

    def append_columns(self, columns: np.ndarray) -> Self:
        """Return these features and a few more, taken as orthogonal to the others."""
        added_count = columns.shape[1]
        directions, excess, remainder = self.spectrum
        extended = copy(self)
        extended.blocks = [*self.blocks, columns]
        extended.column_count += added_count
        extended._slices = [*self._slices, slice(self.column_count, None)]
        factors = np.broadcast_to(self.factors, self.column_count)
        extended.factors = np.append(factors, np.ones(added_count))
        extended.spectrum = Spectrum(
            np.pad(directions, ((0, 0), (0, added_count))),
            excess,
            np.append(remainder, np.square(columns).sum(axis=0)),
        )
        return extended

    def reduce_precision(self) -> Self:
        """Return the features in float32, if they are so many that this saves time."""
        if self.sample_count * self.column_count <= CACHED_VALUE_COUNT:
            return self
        reduced = copy(self)
        reduced.blocks = [block.astype(np.float32, copy=False) for block in self.blocks]
        reduced.spectrum = self.spectrum
        return reduced

    @cached_property
    def spectrum(self) -> Spectrum:
        """The leading directions, by subspace iteration from a fixed seed."""
        shape = (min(LEADING_DIRECTION_COUNT, self.column_count), self.column_count)
        basis = np.eye(*shape)
        if self.column_count > LEADING_DIRECTION_COUNT:
            basis = np.random.default_rng(0).standard_normal(shape)
            for _ in range(POWER_ITERATION_COUNT):
                images = self.multiply_transposed(self.multiply(basis))
                basis = np.linalg.qr(images.T).Q.T
        scores = self.multiply(basis)
        eigenvalues, vectors = decompose_symmetric(scores @ scores.T)
        directions = vectors.T @ basis
        excess = eigenvalues - eigenvalues[0]
        squares = [sum_squares(block) for block in self.blocks]
        diagonal = np.concatenate(squares, dtype=float) * self.factors**2
        remainder = diagonal - excess @ np.square(directions)
        return Spectrum(directions, excess, remainder.clip(0))

    def multiply(self, coef: np.ndarray) -> np.ndarray:
        """Map coefficients, (..., p), to linear predictors, (..., n)."""
        flat = (coef * self.factors).reshape(-1, coef.shape[-1])
        parts = [
            flat[:, columns].astype(block.dtype, copy=False) @ block.T
            for block, columns in zip(self.blocks, self._slices, strict=True)
        ]
        total = sum(parts[1:], parts[0]).astype(float, copy=False)
        return total.reshape(*coef.shape[:-1], -1)

    def multiply_transposed(self, values: np.ndarray) -> np.ndarray:
        """Map values of the samples, (..., n), to their products with the columns."""
        flat = values.reshape(-1, self.sample_count)
        parts = [flat.astype(block.dtype, copy=False) @ block for block in self.blocks]
        products = concatenate_columns(parts) * self.factors
        return products.reshape(*values.shape[:-1], -1)

    def solve_approximately(
        self, values: np.ndarray, weight: float, ridge: np.ndarray
    ) -> np.ndarray:
        """Solve (weight XᵀX + diag(ridge)) x = values, (k, m, p), by ``spectrum``."""
        directions, excess, remainder = self.spectrum
        diagonal = weight * remainder + ridge
        solution = values / diagonal
        if len(directions) == 0:
            return solution
        # Woodbury's identity.
        loadings = np.sqrt(weight * excess)[:, None] * directions
        divided = loadings / diagonal
        capacitance = divided @ loadings.T + np.eye(len(excess))
        coordinates = np.linalg.solve(capacitance, loadings @ solution.mT)
        return solution - coordinates.mT @ divided
