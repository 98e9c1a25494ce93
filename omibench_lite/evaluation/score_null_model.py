"""The fit of the score test's null model, with double selection of fixed effects.

Shapes: n samples, p features, q fixed effects, and k residuals a sample.
"""

import numpy as np
import pandas as pd
from scipy import special

from ..learners.block_data import TrainingData
from ..solvers.conjugate_gradient import ConjugateGradientSolver
from ..solvers.decomposition import Columns, Decomposition
from ..solvers.feature_matrix import FeatureMatrix
from ..solvers.marginal_likelihood import (
    MIN_GROUP_COUNT,
    estimate_weights,
)
from ..solvers.projection import (
    COLLINEARITY_TOLERANCE,
    compute_components,
    estimate_effective_dimension,
    is_collinear,
    orthonormalize,
    project_out,
    select_forward,
    sum_squares,
)
from ..solvers.reduced_problem import average_groups
from .score_design import NullDesign

#: Each of the two selection steps adds at most one feature for this many samples, and
#: at most ``MAX_SELECTED_COUNT`` in all, which bounds the time.
SAMPLES_PER_SELECTED_FEATURE = 8
MAX_SELECTED_COUNT = 50
#: The family-wise error rate of each selection step, by Bonferroni's method.
SELECTION_LEVEL = 0.05
#: A baseline feature is a confounder if an effect of one standard error would shift
#: the sum statistic by this multiple of sqrt(tr K²), or 0.035 of its null SD.
MIN_CONFOUNDER_LEVERAGE = 0.05
#: Residuals of a continuous outcome are clipped at this many robust SDs, which changes
#: 6 in 100,000 Gaussian values. The SD comes from this quantile of their magnitudes,
#: since the median is zero for an outcome with many ties.
CLIP_SD = 4.0
ROBUST_SD_QUANTILE = 0.8
#: The ridge penalty on standardised fixed effects. It shrinks by only about 1/n, and
#: keeps the fit finite when the baseline separates the classes.
FIXED_EFFECT_PENALTY = 1.0
#: The most refits with a clipped outcome. Each shrinks an outlier's effect on the other
#: residuals by a constant factor, so this handles any outlier that float64 resolves.
MAX_CLIP_ITERATIONS = 50
#: Refitting ends when no clipped value moves by more than this many residual SDs.
CLIP_TOLERANCE = 0.1
#: Up to this many groups are a random effect. With more, sign flips alone handle them.
MAX_RANDOM_EFFECT_GROUP_COUNT = 500


class AdjustedData:
    """Residuals with the fixed effects projected out and the random effects whitened.

    Args:
        residuals: The null model's residuals, (n, k).
        design: The null model's columns.
        unit_codes: Each sample's independent unit, numbered from 0.
        average: Whether to replace each unit's samples by their mean.
    """

    def __init__(
        self,
        residuals: np.ndarray,
        design: NullDesign,
        unit_codes: np.ndarray,
        average: bool = False,
    ) -> None:
        unit_count = unit_codes.max() + 1
        self.unit_codes = np.arange(unit_count) if average else unit_codes
        self._averaged_groups = unit_codes if average else None
        self.basis = design.basis
        if average:
            self.basis = orthonormalize(self._aggregate(design.basis))
        self._directions = self._shrunken = self.basis
        random = list(design.random)
        is_grouped = unit_count < len(self.unit_codes)
        if is_grouped and unit_count <= MAX_RANDOM_EFFECT_GROUP_COUNT:
            random.append(np.eye(unit_count)[unit_codes])
        if random and self.degrees_of_freedom > 1:
            blocks = [Columns(self.adjust(columns)) for columns in random]
            weights = estimate_weights(
                [[block] for block in blocks],
                self.adjust(residuals),
                groups=None,
                fixed_effect_count=self.basis.shape[1] - 1,
            )
            effects = Decomposition.from_blocks(blocks, weights)
            # With covariance I + UU', the inverse root is I - U diag(1 / (r² + r)) U'.
            root = np.sqrt(1 + effects.eigenvalues)
            self._directions = np.hstack([self.basis, effects.scores])
            self._shrunken = np.hstack([self.basis, effects.scores / (root**2 + root)])
        self.residuals = self.adjust(residuals)

    @property
    def degrees_of_freedom(self) -> int:
        """The number of rows, less the number of fixed effects."""
        return len(self.basis) - self.basis.shape[1]

    def adjust(self, columns: np.ndarray) -> np.ndarray:
        """Transform (n, p) columns as the residuals were, keeping their dtype."""
        columns = self._aggregate(columns)
        coefficients = self._directions.astype(columns.dtype, copy=False).T @ columns
        adjusted = self._shrunken.astype(columns.dtype, copy=False) @ coefficients
        return np.subtract(columns, adjusted, out=adjusted)

    def _aggregate(self, columns: np.ndarray) -> np.ndarray:
        if self._averaged_groups is None:
            return columns
        return average_groups(columns, self._averaged_groups)


def fit_null_model(
    design: NullDesign, tested: np.ndarray, training: TrainingData
) -> list[AdjustedData]:
    """Fit the baseline, adding selected candidates to ``design.fixed``.

    Candidates are selected twice: for predicting the tested block, and for predicting
    the outcome. One that escapes both can bias the test only slightly.

    Args:
        design: The baseline's columns.
        tested: The tested block's scaled values, (n, p).
        training: The outcome and the groups.

    Returns:
        The adjusted residuals of the samples and, with enough groups, of the groups'
        means. Precise repeats would otherwise hide a difference between groups.
    """
    unit_codes = get_unit_codes(training)
    unit_count = unit_codes.max() + 1
    averages = [False]
    if MIN_GROUP_COUNT <= unit_count < len(unit_codes):
        averages.append(True)
    limit = min(unit_count // SAMPLES_PER_SELECTED_FEATURE, MAX_SELECTED_COUNT)
    design.select_candidates(_select_confounders(design, tested, unit_codes, limit))
    while True:
        residuals = compute_residuals(design, training)
        levels = []
        for average in averages:
            levels.append(AdjustedData(residuals, design, unit_codes, average))
            selected = _select_predictors(design.candidates, levels[-1], limit)
            if selected:
                break
        else:
            return levels
        design.select_candidates(selected)
        limit -= len(selected)


def compute_residuals(design: NullDesign, training: TrainingData) -> np.ndarray:
    """Regress the outcome on the fixed effects, and return the (n, k) residuals."""
    basis = design.basis
    standardized = (basis - basis.mean(axis=0)) * np.sqrt(len(basis))
    features = FeatureMatrix([standardized, *design.unprojected])

    def fit_residuals(y: np.ndarray) -> np.ndarray:
        loss = training.outcome_type.make_loss(y)
        coef = ConjugateGradientSolver(features, loss).fit(FIXED_EFFECT_PENALTY)
        return loss.compute_residuals(features.multiply(coef[1:].T).T + coef[0])

    y = training.y
    residuals = fit_residuals(y)
    if not training.outcome_type.has_normal_errors:
        return residuals
    # Huber's regression by pseudo-observations: refit to the clipped outcome.
    for _ in range(MAX_CLIP_ITERATIONS):
        fitted = y - residuals[:, 0]
        clipped = fitted + _clip_outliers(training.y - fitted)
        if np.abs(clipped - y).max() <= CLIP_TOLERANCE * residuals.std():
            break
        y = clipped
        residuals = fit_residuals(y)
    return residuals


def get_unit_codes(training: TrainingData) -> np.ndarray:
    """Number each sample's independent unit from 0: its group, or else itself."""
    if training.groups is None:
        return np.arange(len(training.y))
    return pd.factorize(training.groups)[0]


def _clip_outliers(residuals: np.ndarray) -> np.ndarray:
    median = np.median(residuals)
    magnitude = np.quantile(np.abs(residuals - median), ROBUST_SD_QUANTILE)
    if magnitude <= COLLINEARITY_TOLERANCE * residuals.std():
        return residuals
    bound = CLIP_SD * magnitude / special.ndtri((1 + ROBUST_SD_QUANTILE) / 2)
    return residuals.clip(median - bound, median + bound)


def _select_confounders(
    design: NullDesign, tested: np.ndarray, unit_codes: np.ndarray, limit: int
) -> list[int]:
    """Select, by forward steps, candidates that explain much of the tested block."""
    if design.candidates.size == 0 or limit == 0:
        return []
    basis = design.basis
    block = project_out(tested, basis)
    if is_collinear(block, tested):
        return []
    dimension = estimate_effective_dimension(block, basis, unit_codes)
    freedom = min(len(basis) - basis.shape[1], unit_codes.max())
    # The proportion of the block's variance that a candidate must explain.
    level = SELECTION_LEVEL / design.candidates.shape[1]
    chance = special.chdtri(dimension, level) / dimension
    relevant = MIN_CONFOUNDER_LEVERAGE * np.sqrt(1 / dimension + 1 / freedom)
    proportion = max(chance / freedom, relevant + 1 / freedom)
    threshold = proportion * sum_squares(block).sum()
    if block.shape[1] > len(block):
        block = compute_components(block)
    candidates = project_out(design.candidates, basis)
    return select_forward(candidates, block, threshold, limit)


def _select_predictors(
    candidates: np.ndarray, data: AdjustedData, limit: int
) -> list[int]:
    """Select, by forward steps, candidates with a significant mixed-model score."""
    if candidates.size == 0 or limit == 0 or data.degrees_of_freedom <= 1:
        return []
    # Residuals of k > 1 classes sum to zero, so they have k - 1 dimensions.
    dimension = max(data.residuals.shape[1] - 1, 1)
    critical_value = special.chdtri(dimension, SELECTION_LEVEL / candidates.shape[1])
    variance = np.square(data.residuals).sum() / (dimension * data.degrees_of_freedom)
    threshold = critical_value * variance
    return select_forward(data.adjust(candidates), data.residuals, threshold, limit)
