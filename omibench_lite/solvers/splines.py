"""Restricted cubic splines, for covariates whose effect is not a straight line."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .decomposition import decompose_symmetric

#: The quantiles of the outer knots, by the number of knots (Harrell's defaults).
OUTER_KNOT_QUANTILES = {3: 0.1, 5: 0.05, 7: 0.025}
# The chance that a block whose effects are all linear gets a spline.
SIGNIFICANCE_LEVEL = 0.05
# The usual allowance for a parameter of a regression.
MIN_SAMPLES_PER_TERM = 10


@dataclass(frozen=True, eq=False)
class Spline:
    """The nonlinear terms of one column's spline.

    On the training rows they have mean 0 and variance 1, and are uncorrelated with
    each other and with the column. Beyond the outer knots they are straight lines.
    """

    column: int
    knots: np.ndarray
    mixing: np.ndarray  # from [1, x, truncated powers] to the terms

    @property
    def term_count(self) -> int:
        """The number of columns that ``transform`` returns."""
        return self.mixing.shape[1]

    def transform(self, features: np.ndarray) -> np.ndarray:
        """Compute the terms from a block's rows, (n, p)."""
        return _compute_basis(features[:, self.column], self.knots) @ self.mixing


def fit_spline(features: np.ndarray, column: int, knot_count: int) -> Spline | None:
    """Put knots at a column's quantiles; return ``None`` if it has too few values."""
    values = features[:, column].astype(float)
    outer = OUTER_KNOT_QUANTILES[knot_count]
    knots = np.unique(np.quantile(values, np.linspace(outer, 1 - outer, knot_count)))
    if len(knots) < 3:
        return None
    basis = _compute_basis(values, knots)
    linear_fit = np.linalg.lstsq(basis[:, :2], basis[:, 2:])[0]
    mixing = np.vstack([-linear_fit, np.eye(len(knots) - 2)])
    terms = basis @ mixing
    variances, axes = decompose_symmetric(terms.T @ terms / len(values))
    varies = variances > 1e-12 * np.square(basis[:, 2:]).mean()
    if not varies.any():
        return None
    whitening = axes[:, varies] / np.sqrt(variances[varies])
    return Spline(column, knots, mixing @ whitening[:, ::-1])


def select_splines(features: np.ndarray, residuals: np.ndarray) -> tuple[Spline, ...]:
    """Give a spline to each column against which the residuals are clearly curved.

    Args:
        features: A block of scaled covariates, (n, p).
        residuals: Those of a model that is linear in the block, (n, k).

    Returns:
        The splines, each with the number of knots that Akaike's criterion prefers.
    """
    sample_count, column_count = features.shape
    total = np.square(residuals).sum()
    max_knot_count = 2 + sample_count // MIN_SAMPLES_PER_TERM
    knot_counts = [count for count in OUTER_KNOT_QUANTILES if count <= max_knot_count]
    candidates = {}
    for column in range(column_count if total > 0 else 0):
        fitted = [fit_spline(features, column, count) for count in knot_counts]
        if any(fitted):
            candidates[column] = [spline for spline in fitted if spline]
    test_count = sum(map(len, candidates.values()))
    # The residuals of k > 1 classes add up to zero, so one column is redundant.
    outcome_rank = max(residuals.shape[1] - 1, 1)
    residual_freedom = (sample_count - 1 - column_count) * outcome_rank
    selected = []
    for splines in candidates.values():
        products = [spline.transform(features).T @ residuals for spline in splines]
        explained = np.array([np.square(p).sum() for p in products]) / sample_count
        freedom = outcome_rank * np.array([spline.term_count for spline in splines])
        unexplained = (1 - explained / total).clip(1e-12, 1)
        p_values = special.betainc(
            (residual_freedom - freedom) / 2, freedom / 2, unexplained
        )
        if p_values.min() < SIGNIFICANCE_LEVEL / test_count:
            akaike = residual_freedom * np.log(unexplained) + 2 * freedom
            selected.append(splines[akaike.argmin()])
    return tuple(selected)


def _compute_basis(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the columns 1, x and the restricted truncated powers."""
    excess = np.maximum(values[:, None] - knots, 0)
    cubes = excess * excess * excess
    differences = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    curves = differences[:, :-1] - differences[:, -1:]
    return np.column_stack([np.ones(len(values)), values, curves])
