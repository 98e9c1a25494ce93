"""Ridge regression with an unpenalised intercept, for all penalties at once.

Shapes: n samples, r components, g penalties; "..." runs over replicates.
"""

from collections.abc import Callable

import numpy as np

from ..utils.splitting import Split
from .decomposition import Decomposition

#: The grid for every strategy, strongest first so that ties favour shrinkage.
PENALTIES = np.logspace(9, -2, 23)

# A leave-one-out choice is trusted if the upper confidence limit of its error, at this
# normal quantile (1 in 10,000), is at most this multiple of the strongest penalty's.
# Both were set by simulating pure noise with about as many features as samples.
ERROR_LIMIT_QUANTILE = 3.7
MAX_ERROR_LIMIT_RATIO = 1.3


def tune_ridge(
    decomposition: Decomposition,
    y: np.ndarray,
    penalties: np.ndarray,
    get_splits: Callable[[], list[Split]],
    *,
    leave_one_out: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Choose the penalty by held-out squared error, and fit it.

    Args:
        decomposition: The features.
        y: The centred outcome, (..., n, 1).
        penalties: The grid, strongest first.
        get_splits: Returns the tuning folds. Called only if they are needed.
        leave_one_out: Whether to use leave-one-out error where it is reliable.

    Returns:
        The coefficients of the scores, (..., r, 1), and the penalty, (...).
    """
    scores = decomposition.scores
    path, shrinkage = _compute_path(decomposition, y, penalties)
    best = np.zeros(y.shape[:-2], dtype=int)
    needs_folds = np.full(best.shape, len(penalties) > 1)
    if leave_one_out and len(penalties) > 1:
        errors = _compute_leave_one_out_errors(scores, y, path, shrinkage)
        best = np.asarray(errors.argmin(axis=-1))
        fitted_proportion = decomposition.eigenvalues[..., None] * shrinkage
        is_reliable = _find_reliable_errors(errors, fitted_proportion, y.shape[-2])
        needs_folds = ~np.take_along_axis(is_reliable, best[..., None], axis=-1)[..., 0]
    if needs_folds.any():
        errors_by_split = [
            _compute_split_errors(scores[needs_folds], y[needs_folds], penalties, split)
            for split in get_splits()
        ]
        best[needs_folds] = np.mean(errors_by_split, axis=0).argmin(axis=-1)
    return np.take_along_axis(path, best[..., None, None], axis=-1), penalties[best]


def _compute_path(
    decomposition: Decomposition, y: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and 1 / (eigenvalue + penalty), both (..., r, g)."""
    shrinkage = 1 / (decomposition.eigenvalues[..., None] + penalties)
    return (decomposition.scores.mT @ y) * shrinkage, shrinkage


def _compute_leave_one_out_errors(
    scores: np.ndarray, y: np.ndarray, path: np.ndarray, shrinkage: np.ndarray
) -> np.ndarray:
    """Divide each residual by 1 - leverage, which equals leaving its sample out."""
    residuals = path.mT @ scores.mT  # (..., g, n), updated in place for speed
    residuals -= y.mT
    leverage = shrinkage.mT @ np.square(scores).mT
    leverage -= 1 - 1 / y.shape[-2]  # the intercept's leverage is 1/n
    residuals /= leverage
    return np.vecdot(residuals, residuals)


def _find_reliable_errors(
    errors: np.ndarray, fitted_proportion: np.ndarray, sample_count: int
) -> np.ndarray:
    """Mark the penalties that are surely not much worse than the strongest."""
    # With about as many features as samples, a weak penalty leaves only one or two
    # directions unfitted, and its error can be tiny by chance. The confidence limit is
    # a chi-square's, with Satterthwaite's degrees of freedom and Wilson and Hilferty's
    # approximation to the quantile.
    unfitted = 1 - fitted_proportion
    outside_span = sample_count - 1 - fitted_proportion.shape[-2]
    sum_of_squares = np.square(unfitted).sum(axis=-2) + outside_span
    total = unfitted.sum(axis=-2) + outside_span
    variance = (2 / 9 * sum_of_squares / np.square(total).clip(1e-300)).clip(0, 1)
    quantile = (1 - variance - ERROR_LIMIT_QUANTILE * np.sqrt(variance)).clip(0) ** 3
    limit = MAX_ERROR_LIMIT_RATIO * errors[..., :1] * quantile
    return errors * quantile[..., :1] <= limit


def _compute_split_errors(
    scores: np.ndarray, y: np.ndarray, penalties: np.ndarray, split: Split
) -> np.ndarray:
    train, test = split
    scores = scores - scores[..., train, :].mean(axis=-2, keepdims=True)
    y = y - y[..., train, :].mean(axis=-2, keepdims=True)
    inner = Decomposition.from_features(scores[..., train, :])
    path, _ = _compute_path(inner, y[..., train, :], penalties)
    residuals = scores[..., test, :] @ (inner.axes @ path) - y[..., test, :]
    return np.square(residuals).mean(axis=-2)
