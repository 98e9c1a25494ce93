"""The lasso, tuned on five folds over 20 penalties, for every type of outcome.

Continuous outcomes use scikit-learn's ``LassoCV``. Classes and survival use proximal
gradient descent on the same grid, since scikit-learn has no Cox model and its
multinomial lasso takes minutes on these data.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV

from omibench_lite.outcomes.base import OutcomeType
from omibench_lite.solvers.losses import Loss
from omibench_lite.utils.splitting import Split

PENALTY_COUNT = 20
MIN_PENALTY_RATIO = 0.01  # glmnet's default for wide data
FOLD_COUNT = 5
MAX_STEP_COUNT = 200
# A fit ends when its optimality conditions hold to this proportion of the penalty.
TOLERANCE = 0.02
# The path ends once the mean held-out loss is this far above its minimum.
OVERFITTING_MARGIN = 0.04
CLIP_SD = 10


def scale_features(
    train: pd.DataFrame, test: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Impute and scale as the package does, so that only the models differ."""
    mean = train.mean()
    is_binary = (train.isin([0, 1]) | train.isna()).all()
    sd = train.fillna(mean).std(ddof=0)
    sd = sd.mask(is_binary, 0.5).where(sd > 1e-12)
    scaled_train, scaled_test = (
        np.nan_to_num(((part - mean) / sd).to_numpy(float)) for part in (train, test)
    )
    bound = np.abs(scaled_train).max(axis=0).clip(min=CLIP_SD)
    return scaled_train, scaled_test.clip(-bound, bound)


def fit_lasso(
    X: np.ndarray, y: np.ndarray, groups: np.ndarray | None, outcome_type: OutcomeType
) -> np.ndarray:
    """Return the coefficients, (1 + p, k), with the intercept first."""
    splits = outcome_type.make_folds(y, groups, FOLD_COUNT)
    if not outcome_type.has_normal_errors:
        return fit_lasso_by_descent(X, outcome_type.make_loss(y), splits)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        lasso = LassoCV(alphas=PENALTY_COUNT, eps=MIN_PENALTY_RATIO, cv=splits).fit(
            X, y
        )
    return np.append(lasso.intercept_, lasso.coef_)[:, None]


def fit_lasso_by_descent(X: np.ndarray, loss: Loss, splits: list[Split]) -> np.ndarray:
    """Follow the path on each fold and, as the last problem, on all samples."""
    sample_count = len(X)
    design = np.hstack([np.ones((sample_count, 1)), X])
    mask = np.ones((len(splits) + 1, sample_count))
    for fold, (_, test) in enumerate(splits):
        mask[fold, test] = 0
    proportions = mask.mean(axis=1, keepdims=True)
    coef = np.zeros((len(loss.null_intercept), len(mask), design.shape[1]))
    coef[..., 0] = loss.null_intercept[:, None]

    def compute_gradient(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return loss.expand(values @ columns.T, mask).gradient @ columns

    # Twice the null model's mean curvature, which later fits may exceed.
    curvature = 2 * loss.expand(coef @ design.T, mask).total_weight.max() / sample_count
    largest_penalty = np.abs(compute_gradient(coef, design)[:, -1, 1:]).max()
    best_coef = coef[:, -1].T.copy()
    best_loss = np.inf
    for penalty in largest_penalty * np.geomspace(1, MIN_PENALTY_RATIO, PENALTY_COUNT):
        # Only features near the threshold can enter before the next penalty.
        is_near = np.abs(compute_gradient(coef, design)) > 0.7 * penalty * proportions
        is_active = (is_near | (coef != 0)).any(axis=(0, 1))
        is_active[0] = True
        columns = design[:, is_active]
        step = 1 / (curvature * np.linalg.norm(columns, 2) ** 2)
        threshold = step * penalty * proportions * (np.arange(columns.shape[1]) > 0)
        current = coef[..., is_active]
        extrapolated = current
        for iteration in range(MAX_STEP_COUNT):
            moved = extrapolated - step * compute_gradient(extrapolated, columns)
            updated = np.sign(moved) * np.maximum(np.abs(moved) - threshold, 0)
            violation = np.abs(updated - extrapolated).max() / step
            extrapolated = updated + iteration / (iteration + 3) * (updated - current)
            current = updated
            if violation < TOLERANCE * penalty:
                break
        coef[..., is_active] = current

        linear = coef @ design.T
        held_out_loss = loss.compute_held_out(linear, mask).sum() / sample_count
        if held_out_loss < best_loss:
            best_coef = coef[:, -1].T.copy()
            best_loss = held_out_loss
        if held_out_loss > best_loss + OVERFITTING_MARGIN:
            break
    return best_coef
