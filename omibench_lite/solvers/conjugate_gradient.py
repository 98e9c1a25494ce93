"""Any loss with a ridge penalty, for all tuning folds at once.

The objective is the summed loss plus penalty/2 times the squared coefficients, which
is scikit-learn's ``alpha``. Shapes: n samples, p columns, m problems and k linear
predictors. Coefficients have the intercept first.
"""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..utils.parallel import track_progress
from ..utils.splitting import Split
from .feature_matrix import FeatureMatrix
from .losses import TINY, Loss, sum_products
from .penalty_guess import drop_negligible_penalties, suggest_penalties

MAX_ITERATION_COUNT = 5000
# A fit ends when the linear predictors are about this close to the solution, as a root
# mean square in units of the loss's scale. Ranking penalties needs less accuracy, and
# float32 allows less.
FIT_TOLERANCE = 3e-7
SINGLE_PRECISION_TOLERANCE = 1e-4
TUNING_TOLERANCE = 5e-3
# The ratio of two successive steps is erratic, so it is trusted only in this range.
MIN_RATE = 0.25
MAX_RATE = 0.6
# A step that moves some linear predictor by more than this is damped.
MAX_UNDAMPED_CHANGE = 2.0
# Keeps the intercept finite when a fold lacks a class.
INTERCEPT_PENALTY = 1e-9


class TunedFit(NamedTuple):
    """A fit to all samples, at the penalty that the folds chose."""

    coef: np.ndarray  # (1 + p, k)
    penalty: float
    out_of_fold: np.ndarray  # linear predictors, (n, k)


class _FoldFits(NamedTuple):
    coef: np.ndarray  # (k, m, 1 + p)
    linear: np.ndarray  # (k, m, n)


class _Candidate(NamedTuple):
    loss: float  # held out
    penalty: float
    fits: _FoldFits


class ConjugateGradientSolver:
    """Nonlinear conjugate gradients; a step for all problems is two matrix products.

    Args:
        features: The columns to fit.
        loss: The loss of the training outcome.
        offset: A fixed part of the linear predictors, (n, k).
        untuned_count: How many of the last columns always have a penalty of 1.
    """

    def __init__(
        self,
        features: FeatureMatrix,
        loss: Loss,
        offset: np.ndarray | None = None,
        untuned_count: int = 0,
    ) -> None:
        self.features = features
        self.loss = loss
        self._offset = 0.0 if offset is None else offset.T[:, None]
        self._tuned_count = features.column_count - untuned_count
        shape = (len(loss.null_intercept), 1, 1 + features.column_count)
        self._null_coef = np.zeros(shape)
        self._null_coef[:, 0, 0] = loss.null_intercept
        self._full_mask = np.ones((1, features.sample_count))

    def fit(self, penalty: float) -> np.ndarray:
        """Return the coefficients, (1 + p, k), at one penalty."""
        return self._refit(self._make_null_fits(1), penalty)

    def tune(self, penalties: np.ndarray, splits: list[Split]) -> TunedFit:
        """Choose among ``penalties``, strongest first, by held-out loss, and refit."""
        sample_count = self.features.sample_count
        fold_index = np.empty(sample_count, dtype=int)
        for fold, (_, test) in enumerate(splits):
            fold_index[test] = fold
        mask = (fold_index != np.arange(len(splits))[:, None]).astype(float)
        curvature, squared_scores = self._expand_null_model()
        if self.features.is_orthogonal:  # otherwise the smallest curvature is unknown
            penalties = drop_negligible_penalties(penalties, curvature)
        candidates = [
            self._search_penalties(penalties, mask, first)
            for first in suggest_penalties(penalties, curvature, squared_scores)
        ]
        _, penalty, fits = min(candidates, key=lambda candidate: candidate.loss)
        out_of_fold = fits.linear[:, fold_index, np.arange(sample_count)].T
        mean_coef = fits.coef.mean(axis=1, keepdims=True)
        # The folds' own linear predictors may carry the rounding error of float32.
        linear = self.features.multiply(mean_coef[..., 1:])
        linear += mean_coef[..., :1] + self._offset
        coef = self._refit(_FoldFits(mean_coef, linear), penalty)
        return TunedFit(coef, penalty, out_of_fold)

    def _search_penalties(
        self, penalties: np.ndarray, mask: np.ndarray, first: int
    ) -> _Candidate:
        """Go from index ``first`` to weaker penalties, or stronger, while it helps."""
        features = self.features.reduce_precision()

        def try_penalty(start: _FoldFits, index: int) -> _Candidate:
            penalty = float(penalties[index])
            fits = self._solve(features, start, mask, penalty, TUNING_TOLERANCE)
            loss = self._compute_held_out_loss(fits.linear, mask)
            return _Candidate(loss, penalty, fits)

        best = initial = try_penalty(self._make_null_fits(len(mask)), first)
        for indices in (range(first + 1, len(penalties)), range(first - 1, -1, -1)):
            if best is not initial:
                break
            candidate = initial
            for index in track_progress(indices, len(indices)):
                candidate = try_penalty(candidate.fits, index)
                if candidate.loss > best.loss:
                    break
                if candidate.loss < best.loss:
                    best = candidate
        return best

    def _expand_null_model(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the curvature and the squared score along orthogonal directions."""
        null = self.loss.expand(self._make_null_fits(1).linear, self._full_mask)
        scores = self.features.multiply_transposed(null.gradient[:, 0])
        # Leading directions, and what they leave of the columns, are nearly orthogonal.
        directions, excess, remainder = self.features.spectrum
        leading_scores = scores @ directions.T
        scores -= leading_scores @ directions
        scores = np.hstack([leading_scores, scores[:, : self._tuned_count]])
        leading = excess + np.square(directions) @ remainder
        eigenvalues = np.append(leading, remainder[: self._tuned_count])
        curvature = null.total_weight * (eigenvalues / self.features.sample_count)
        return curvature, np.square(scores / self.loss.scale).mean(axis=0)

    def _compute_held_out_loss(self, linear: np.ndarray, mask: np.ndarray) -> float:
        held_out = self.loss.compute_held_out(linear, mask)
        sample_count = mask.shape[1]
        mean = (held_out / (sample_count - mask.sum(axis=1))).mean()
        return float(sample_count * mean / self.loss.scale**2)

    def _make_null_fits(self, problem_count: int) -> _FoldFits:
        coef = self._null_coef.repeat(problem_count, axis=1)
        linear = coef[..., :1].repeat(self.features.sample_count, axis=-1)
        return _FoldFits(coef, linear + self._offset)

    def _refit(self, start: _FoldFits, penalty: float) -> np.ndarray:
        is_single = self.features.is_single_precision
        tolerance = SINGLE_PRECISION_TOLERANCE if is_single else FIT_TOLERANCE
        fit = self._solve(self.features, start, self._full_mask, penalty, tolerance)
        return fit.coef[:, 0].T

    def _solve(
        self,
        features: FeatureMatrix,
        start: _FoldFits,
        mask: np.ndarray,
        penalty: float,
        tolerance: float,
    ) -> _FoldFits:
        coef = start.coef.copy()
        linear = start.linear.copy()
        ridge = np.full(coef.shape[-1], penalty)
        ridge[0] = INTERCEPT_PENALTY
        ridge[1 + self._tuned_count :] = 1
        direction = np.zeros_like(coef)
        previous_gradient = np.zeros_like(coef)
        previous_norm = np.ones(len(mask))
        # On correlated columns one step can be small while the fit is still far off.
        required_count = 1 if features.is_orthogonal else 2
        small_step_count = 0
        previous_step_size = TINY
        for _ in range(MAX_ITERATION_COUNT):
            expansion = self.loss.expand(linear, mask)
            gradient = ridge * coef
            gradient[..., 0] += expansion.gradient.sum(axis=-1)
            gradient[..., 1:] += features.multiply_transposed(expansion.gradient)

            # Polak and Ribière's direction, preconditioned by an approximate Hessian.
            scaled = np.empty_like(gradient)
            scaled[..., 0] = gradient[..., 0] / (expansion.total_weight + ridge[0])
            mean_weight = max(expansion.total_weight.sum(), 0) / mask.size
            scaled[..., 1:] = features.solve_approximately(
                gradient[..., 1:], mean_weight, ridge[1:]
            )
            beta = sum_products(scaled, gradient - previous_gradient) / previous_norm
            direction = np.maximum(beta, 0)[:, None] * direction - scaled
            previous_gradient = gradient
            previous_norm = sum_products(scaled, gradient) + TINY

            change = features.multiply(direction[..., 1:])
            change += direction[..., :1]
            directional_curvature = np.maximum(expansion.compute_curvature(change), 0)
            directional_curvature += sum_products(ridge * direction, direction) + TINY
            step = -sum_products(gradient, direction) / directional_curvature

            # Newton's step, damped where it would move a sample far and overshoot.
            squared_change = (
                sum_products(change, change) * (step / self.loss.scale) ** 2
            )
            if squared_change.max() > MAX_UNDAMPED_CHANGE**2:
                max_change = np.abs(step) * np.abs(change).max(axis=(0, 2))
                excess = (max_change / self.loss.scale / MAX_UNDAMPED_CHANGE).clip(1)
                step *= (1 + np.log(excess)) / excess
            coef += step[:, None] * direction
            change *= step[:, None]
            linear += change
            step_size = np.sqrt(squared_change.max() / change[:, 0].size)
            # The distance to the solution is the sum of a geometric series of steps.
            rate = min(max(step_size / previous_step_size, MIN_RATE), MAX_RATE)
            is_small = step_size * rate / (1 - rate) < tolerance
            previous_step_size = step_size + TINY
            small_step_count = small_step_count + 1 if is_small else 0
            if small_step_count == required_count:
                break
        else:
            warnings.warn(
                f"The fit at penalty {penalty:g} did not converge in "
                f"{MAX_ITERATION_COUNT} iterations. Use stronger penalties.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return _FoldFits(coef, linear)
