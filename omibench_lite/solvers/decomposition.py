"""One eigendecomposition, which serves every penalty.

A ridge penalty is invariant under rotation of the features. Any data can therefore be
replaced by their principal component scores: at most min(n, p) orthogonal columns.

Shapes: n samples, p features, r components; "..." runs over replicates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

# Eigenvalues below this proportion of the largest are float64 rounding error.
RANK_TOLERANCE = 1e-13
# From timing both routes: past this rank, an iterative fit on the features is faster
# than one decomposition ...
MAX_DECOMPOSED_RANK = 1000
# ... unless p exceeds n² over this ratio, where the n × n Gram matrix still pays.
GRAM_COST_RATIO = 400
#: An array of at most this many values stays in the processor's cache.
CACHED_VALUE_COUNT = 250_000


@dataclass(eq=False)
class Columns:
    """Centred features, (..., n, p), and the products that block subsets share."""

    values: np.ndarray
    _cross_products: WeakKeyDictionary[Columns, np.ndarray] = field(
        default_factory=WeakKeyDictionary, init=False, repr=False
    )

    @property
    def column_count(self) -> int:
        """The number of features."""
        return self.values.shape[-1]

    @cached_property
    def gram(self) -> np.ndarray:
        """XXᵀ, (..., n, n)."""
        return self.values @ self.values.mT

    def get_cross_product(self, other: Columns) -> np.ndarray:
        """Return XᵀZ for the features Z of ``other``, computed once for each pair."""
        if self in other._cross_products:
            return other._cross_products[self].mT
        if other not in self._cross_products:
            self._cross_products[other] = multiply(self.values.mT, other.values)
        return self._cross_products[other]


@dataclass(frozen=True)
class Decomposition:
    """Principal components of centred data, in order of rising eigenvalue.

    Attributes:
        scores: (..., n, r).
        eigenvalues: The sums of squares of the scores, (..., r).
        axes: Maps coefficients of the scores to coefficients of the features,
            (..., p, r), or, if ``is_dual``, of the samples, (..., n, r).
        is_dual: Whether a Gram matrix was decomposed.
    """

    scores: np.ndarray
    eigenvalues: np.ndarray
    axes: np.ndarray
    is_dual: bool = False

    @classmethod
    def from_features(cls, features: np.ndarray) -> Self:
        """Decompose XᵀX, the smaller matrix when features are few."""
        eigenvalues, axes = decompose_symmetric(features.mT @ features)
        # Scores in column-major order are quicker to make, and to multiply.
        return cls((axes.mT @ features.mT).mT, eigenvalues, axes)

    @classmethod
    def from_gram(cls, gram: np.ndarray) -> Self:
        """Decompose XXᵀ, the smaller matrix when features are many."""
        eigenvalues, vectors = decompose_symmetric(gram)
        norms = np.sqrt(np.where(eigenvalues > 0, eigenvalues, 1))[..., None, :]
        return cls(vectors * norms, eigenvalues, vectors / norms, is_dual=True)

    @classmethod
    def from_blocks(
        cls, blocks: Sequence[Columns], weights: np.ndarray | None = None
    ) -> Self:
        """Decompose blocks side by side, each times the root of its weight."""
        sample_count = blocks[0].values.shape[-2]
        is_wide = sum(block.column_count for block in blocks) > sample_count
        parts = [block.gram if is_wide else block.values for block in blocks]
        if is_wide:
            gram = np.zeros(parts[0].shape)
            for index, part in enumerate(parts):
                gram += part if weights is None else part * weights[index]
            return cls.from_gram(gram)
        if weights is not None:
            parts = [part * np.sqrt(w) for part, w in zip(parts, weights, strict=True)]
        return cls.from_features(concatenate_columns(parts).astype(float, copy=False))

    def map_to_blocks(
        self,
        coef: np.ndarray,
        blocks: Sequence[Columns],
        weights: np.ndarray | None = None,
    ) -> list[np.ndarray]:
        """Map coefficients of the scores to those of each block's features."""
        weights = np.ones(len(blocks)) if weights is None else weights
        rotated = self.axes @ coef
        if self.is_dual:
            pairs = zip(blocks, weights, strict=True)
            return [multiply(b.values.mT, rotated) * weight for b, weight in pairs]
        parts = split_rows(rotated, [block.column_count for block in blocks])
        return [part * np.sqrt(w) for part, w in zip(parts, weights, strict=True)]


def decompose_symmetric(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return eigenvalues and eigenvectors, with those of rounding error set to zero."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    is_negligible = eigenvalues <= RANK_TOLERANCE * eigenvalues[..., -1:]
    np.copyto(vectors, 0.0, where=is_negligible[..., None, :])
    return np.where(is_negligible, 0.0, eigenvalues), vectors


def multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Multiply in the larger matrix's precision, so that it is never copied."""
    dtype = left.dtype if left.size > right.size else right.dtype
    return left.astype(dtype, copy=False) @ right.astype(dtype, copy=False)


def concatenate_columns(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Join arrays along the last axis, with no copy of a single one."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def split_rows(matrix: np.ndarray, row_counts: Sequence[int]) -> list[np.ndarray]:
    """Split (..., rows, k) into consecutive parts of the given sizes."""
    return np.split(matrix, np.cumsum(row_counts)[:-1], axis=-2)


def is_too_large_to_decompose(sample_count: int, feature_count: int) -> bool:
    """Tell whether a decomposition would cost more than a whole iterative fit."""
    if min(sample_count, feature_count) <= MAX_DECOMPOSED_RANK:
        return False
    return sample_count**2 > GRAM_COST_RATIO * feature_count


def compute_marchenko_pastur_bound(
    sample_count: int, feature_count: np.ndarray | np.integer | int
) -> np.ndarray:
    """Return the largest eigenvalue that z-scores of pure noise give."""
    aspect_ratio = feature_count / (sample_count - 1)
    return np.asarray((1 + np.sqrt(aspect_ratio)) ** 2 * sample_count)
