"""Orthogonal projection, forward selection and effective dimension.

Shapes: n samples, p columns, and an orthonormal basis of q columns.
"""

import numpy as np

from .decomposition import Columns, Decomposition

#: The most samples whose Gram matrix estimates a block's effective dimension.
MAX_DIMENSION_SAMPLE_COUNT = 1000
#: A column that keeps less than this proportion of its sum of squares after projection
#: is collinear with the fixed effects, to the precision of float32.
COLLINEARITY_TOLERANCE = 1e-9


def sum_squares(columns: np.ndarray) -> np.ndarray:
    """Return each column's sum of squares."""
    return np.einsum("ij,ij->j", columns, columns)


def project_out(columns: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Subtract the projection on an orthonormal basis, keeping the columns' dtype."""
    basis = basis.astype(columns.dtype, copy=False)
    projected = basis @ (basis.T @ columns)
    return np.subtract(columns, projected, out=projected)


def is_collinear(adjusted: np.ndarray, original: np.ndarray) -> bool:
    """Whether adjustment left nothing of ``original`` but rounding error."""
    threshold = COLLINEARITY_TOLERANCE * sum_squares(original).sum()
    return bool(sum_squares(adjusted).sum() <= threshold)


def compute_components(columns: np.ndarray) -> np.ndarray:
    """Return the nonzero principal component scores, largest first."""
    decomposition = Decomposition.from_blocks([Columns(columns)])
    return decomposition.scores[:, decomposition.eigenvalues > 0][:, ::-1]


def orthonormalize(columns: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the span of ``columns``."""
    norms = np.sqrt(sum_squares(columns))
    scores = compute_components(columns / np.where(norms > 0, norms, 1))
    sums = sum_squares(scores)
    is_independent = sums > COLLINEARITY_TOLERANCE
    return scores[:, is_independent] / np.sqrt(sums[is_independent])


def select_forward(
    candidates: np.ndarray, targets: np.ndarray, threshold: float, limit: int
) -> list[int]:
    """Add columns while one lowers the targets' sum of squares by ``threshold``."""
    products = candidates.T @ targets.astype(candidates.dtype, copy=False)
    norms = sum_squares(candidates)
    # The offset rules out a candidate that projection reduced to rounding error.
    offset = 1e-4 * len(candidates)
    directions = np.empty((len(candidates), 0), candidates.dtype)
    indices: list[int] = []
    while len(indices) < limit:
        reductions = sum_squares(products.T) / (norms + offset)
        index = int(reductions.argmax())
        if reductions[index] <= threshold:
            break
        indices.append(index)
        direction = project_out(candidates[:, [index]], directions)
        length = np.linalg.norm(direction)
        directions = np.hstack([directions, direction / length])
        loadings = candidates.T @ directions[:, -1]
        products -= np.outer(loadings, products[index] / length)
        norms -= loadings**2
    return indices


def estimate_effective_dimension(
    columns: np.ndarray, basis: np.ndarray, unit_codes: np.ndarray
) -> float:
    """Estimate (tr S)² / tr S² for the population covariance S of some features.

    Args:
        columns: The features, (n, p), with ``basis`` projected out.
        basis: An orthonormal basis of the fixed effects, (n, q).
        unit_codes: Each sample's independent unit, numbered from 0.

    Returns:
        The effective dimension, from 1 for one dominant factor to p for white noise.
    """
    rows = slice(None, None, -(-len(columns) // MAX_DIMENSION_SAMPLE_COUNT))
    sample = columns[rows]
    gram = sample @ sample.T
    projection = np.eye(len(gram)) - basis[rows] @ basis[rows].T
    trace = np.trace(gram) / np.trace(projection)
    # Only products of independent samples estimate tr S² without sampling bias.
    is_independent = unit_codes[rows, None] != unit_codes[rows]
    diagonal = np.diag(projection)
    expected = (np.outer(diagonal, diagonal) + projection**2)[is_independent].sum()
    square_trace = np.square(gram - trace * projection)[is_independent].sum() / expected
    feature_count = columns.shape[1]
    return max(trace**2 / max(square_trace, trace**2 / feature_count), 1.0)
