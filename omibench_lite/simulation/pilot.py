"""Estimating the settings of a scenario from a pilot study.

Each block is reduced to its factors, which match its leading eigenvalues, and to one
signal direction, which becomes its latent signal. One regression of the outcome on
those directions then gives the signals, so that blocks which predict the same thing
become correlated latents and are not counted twice.

Shapes: n samples, p features of one block, k blocks.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import orth
from scipy.optimize import nnls

from ..data.encoding import Encoder
from ..data.study import Study
from ..outcomes.inference import infer_outcome_type
from ..outcomes.metrics import compute_unit_deviations
from ..solvers.decomposition import (
    Columns,
    Decomposition,
    compute_marchenko_pastur_bound,
)
from ..solvers.marginal_likelihood import estimate_weights
from ..solvers.reduced_problem import sum_groups
from ..utils.splitting import Split, make_shuffled_folds
from ..utils.validation import check_type
from .latent_model import Factor
from .modifiers import ExtraFactor, RepeatedMeasures, ScenarioModifier
from .outcome_models import estimate_latent_variance

# With fewer, the SE of a correlation exceeds 0.23.
MIN_SAMPLE_COUNT = 20
# Further factors slow every simulation, and their signal is retained without them.
MAX_FACTOR_COUNT = 5
# The least eigenvalue above noise that a factor is given, so that sizes are defined.
MIN_EXCESS_EIGENVALUE = 1e-3
# Estimates corrected for reliability can pass 1. These keep the scenario valid.
MAX_LATENT_CORRELATION = 0.95
MAX_LATENT_R2 = 0.95
# As in the default evaluation of a study, so that the scores are comparable.
FOLD_COUNT = 5
# Out-of-fold predictions count as signal past this z statistic: one-sided p < 0.01.
MIN_SIGNAL_Z = 2.33
# Forward selection's family-wise error rate, by convention.
SELECTION_LEVEL = 0.05
# A signal in more features than this is dense enough for ridge regression.
MAX_SELECTED_FEATURE_COUNT = 10


class ScenarioSettings(TypedDict):
    """The arguments of ``Scenario`` that a pilot determines."""

    sizes: dict[str, int]
    rho: dict[str, float]
    signal: dict[str, float]
    noise_sd: float
    latent_corr: dict[tuple[str, str], float]
    parts: list[ScenarioModifier]
    prevalence: NotRequired[float | None]
    event_share: NotRequired[float | None]


class _PilotOutcome(NamedTuple):
    y: np.ndarray  # the centred liability, (n,)
    groups: np.ndarray | None  # integer codes
    splits: list[Split]

    @property
    def unit_index(self) -> np.ndarray:
        return np.arange(len(self.y)) if self.groups is None else self.groups


@dataclass(frozen=True)
class _BlockSummary:
    """A block's factors, the one that carries its signal first."""

    factors: list[Factor]
    first_component: np.ndarray  # (n,), with variance 1
    direction: np.ndarray  # (n,), with variance 1, and rising with the outcome
    has_residual_signal: bool


def estimate_scenario_settings(pilot: Study, outcome: str | None) -> ScenarioSettings:
    """Return the arguments of a scenario that resembles ``pilot``."""
    check_type("pilot", pilot, Study, "a Study")
    sample_count = len(pilot)
    if sample_count < MIN_SAMPLE_COUNT:
        raise ValueError(
            f"pilot must have at least {MIN_SAMPLE_COUNT} samples; got {sample_count}."
        )
    outcome_type = infer_outcome_type(pilot.y, outcome)
    liability, settings = outcome_type.estimate_liability(outcome_type.encode(pilot.y))
    variance = estimate_latent_variance(liability, settings)
    groups = None if pilot.groups is None else pd.factorize(pilot.groups)[0]
    y = liability - liability.mean()
    target = _PilotOutcome(y, groups, _make_splits(sample_count, groups))
    summaries = [
        _summarize_block(name, table, target) for name, table in pilot.blocks.items()
    ]

    directions = np.column_stack([summary.direction for summary in summaries])
    explained_variance, shrinkage = _estimate_explained_variance(directions, target)
    min_reliability = min(explained_variance / variance / MAX_LATENT_R2, 1)
    # A signal collected from many directions can exceed what a weak factor conveys.
    factors = [
        _raise_reliability(summary.factors[0], min_reliability)
        if summary.has_residual_signal
        else summary.factors[0]
        for summary in summaries
    ]
    # Scaled so that their covariances are those of the latent signals.
    scores = directions / np.sqrt([factor.reliability for factor in factors])
    correlation = _estimate_latent_correlation(scores)
    covariance = shrinkage * scores.T @ y / sample_count
    signal = np.linalg.solve(correlation, covariance)
    noise_variance = max(variance - signal @ covariance, (1 - MAX_LATENT_R2) * variance)

    modifiers: list[ScenarioModifier] = [
        ExtraFactor(factor.block, factor.size, 0.0, factor.rho)
        for summary in summaries
        for factor in summary.factors[1:]
    ]
    modifiers += _estimate_repeated_measures(summaries, groups)
    names = list(pilot.blocks)
    return ScenarioSettings(
        sizes={factor.block: factor.size for factor in factors},
        rho={factor.block: factor.rho for factor in factors},
        signal=dict(zip(names, signal.tolist(), strict=True)),
        noise_sd=float(noise_variance**0.5),
        latent_corr={
            (names[row], names[column]): float(correlation[row, column])
            for row, column in combinations(range(len(names)), 2)
        },
        parts=modifiers,
        prevalence=settings.get("prevalence"),
        event_share=settings.get("event_share"),
    )


def _make_splits(sample_count: int, groups: np.ndarray | None) -> list[Split]:
    """Return the folds, or none if there are too few groups to cross-validate."""
    if groups is not None and groups.max() + 1 < FOLD_COUNT:
        return []
    return make_shuffled_folds(sample_count, None, groups, FOLD_COUNT, 0)


def _summarize_block(
    name: str, table: pd.DataFrame, target: _PilotOutcome
) -> _BlockSummary:
    features = _standardize_block(name, table)
    sample_count, feature_count = features.shape
    decomposition = Decomposition.from_blocks([Columns(features)])
    order = np.flatnonzero(decomposition.eigenvalues > 0)[::-1]
    variances = decomposition.eigenvalues[order] / sample_count
    scores = decomposition.scores[:, order]
    components = scores / np.sqrt(variances)
    factors = _estimate_factors(name, variances, sample_count, feature_count)

    first = components[:, 0]
    slope = first @ target.y / sample_count
    residual_signal = _predict_residual_signal(
        features, scores[:, 1:], first, target._replace(y=target.y - slope * first)
    )
    if residual_signal is None:
        direction = -first if slope < 0 else first
        return _BlockSummary(factors, first, direction, has_residual_signal=False)

    direction = slope * first + residual_signal
    direction /= direction.std()
    # The factor that holds most of the direction carries it. The weakest factor also
    # stands for all later components, where a signal is as hard to find or harder.
    proportions = np.square(direction @ components[:, : len(factors)] / sample_count)
    proportions[-1] += 1 - proportions.sum()
    factors.insert(0, factors.pop(int(proportions.argmax())))
    return _BlockSummary(factors, first, direction, has_residual_signal=True)


def _standardize_block(name: str, table: pd.DataFrame) -> np.ndarray:
    """Return z-scores of the features that vary, with missing values at the mean."""
    values = pd.DataFrame(Encoder.from_table(name, table).encode(table), dtype=float)
    values = values.loc[:, values.max() > values.min()]
    if values.empty:
        raise ValueError(
            f"Each block of pilot must have a feature that varies; {name!r} has none. "
            "Leave it out with pilot.select()."
        )
    centered = (values - values.mean()).fillna(0).to_numpy()
    return centered / centered.std(axis=0)


def _estimate_factors(
    block: str, eigenvalues: np.ndarray, sample_count: int, feature_count: int
) -> list[Factor]:
    """Return factors whose sizes and correlations give the leading eigenvalues."""
    bound = compute_marchenko_pastur_bound(sample_count, feature_count) / sample_count
    leading = eigenvalues[: np.clip((eigenvalues > bound).sum(), 1, MAX_FACTOR_COUNT)]
    # Sampling noise adds about (features / samples) to each eigenvalue.
    inflation = (feature_count - leading.sum()) / sample_count
    excesses = (leading - 1 - inflation).clip(MIN_EXCESS_EIGENVALUE)
    boundaries = np.append(0, excesses.cumsum()) / excesses.sum() * feature_count
    sizes = np.diff(boundaries.round()).astype(int).tolist()
    factors = []
    for size, excess in zip(sizes, excesses, strict=True):
        if size > 0:
            # With no clear factor, ρ = 1 / size still gives a reliability over 1/2.
            rho = np.clip(excess / max(size - 1, 1), 1 / size, 1)
            factors.append(Factor(block, size, float(rho), 0.0))
    return factors


def _predict_residual_signal(
    features: np.ndarray,
    later_scores: np.ndarray,
    first_component: np.ndarray,
    residual: _PilotOutcome,
) -> np.ndarray | None:
    """Predict, out of fold, the part of the outcome that the first component leaves.

    Ridge regression finds a dense signal, and forward selection a sparse one.

    Returns:
        The best combination of the predictions that are statistically significant, or
        ``None`` if neither is.
    """
    if later_scores.shape[1] == 0 or not residual.splits:
        return None
    adjusted = _project_out(features, first_component)
    dense = np.zeros(len(features))
    sparse = np.zeros(len(features))
    for train, test in residual.splits:
        y = residual.y[train]
        groups = None if residual.groups is None else residual.groups[train]
        dense[test] = later_scores[test] @ _fit_ridge(later_scores[train], y, groups)
        unit_count = len(np.unique(residual.unit_index[train]))
        coef = _fit_forward_selection(adjusted[train], y, unit_count)
        sparse[test] = adjusted[test] @ coef
    predicted = _project_out(np.column_stack([dense, sparse]), first_component)
    predicted -= predicted.mean(axis=0)
    predicted = predicted[:, [_is_predictive(each, residual) for each in predicted.T]]
    if predicted.shape[1] == 0:
        return None
    weights, _ = nnls(predicted, residual.y)
    return predicted @ weights


def _project_out(columns: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return columns - np.outer(vector, vector @ columns / (vector @ vector))


def _is_predictive(predicted: np.ndarray, target: _PilotOutcome) -> bool:
    products = predicted * target.y
    se = np.linalg.norm(compute_unit_deviations(products, target.unit_index))
    return bool(products.mean() > MIN_SIGNAL_Z * se)


def _fit_forward_selection(
    features: np.ndarray, y: np.ndarray, unit_count: int
) -> np.ndarray:
    """Return least-squares coefficients of the features that pass a Bonferroni test."""
    feature_count = features.shape[1]
    features = features - features.mean(axis=0)
    y = y - y.mean()
    # The floor keeps out features that are constant up to rounding error.
    norms = np.linalg.norm(features, axis=0).clip(1)
    min_correlation = stats.norm.isf(SELECTION_LEVEL / (2 * feature_count))
    min_correlation /= unit_count**0.5  # repeated samples are not independent
    coef = np.zeros(feature_count)
    selected: list[int] = []
    residuals = y
    for _ in range(MAX_SELECTED_FEATURE_COUNT):
        projections = np.abs(residuals @ features) / norms
        if projections.max() <= min_correlation * np.linalg.norm(residuals):
            break
        selected.append(int(projections.argmax()))
        coef[selected] = np.linalg.lstsq(features[:, selected], y)[0]
        residuals = y - features[:, selected] @ coef[selected]
    return coef


def _fit_ridge(
    features: np.ndarray, y: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """Return ridge coefficients, with the penalty chosen by marginal likelihood."""
    columns = Columns(features - features.mean(axis=0))
    y = y - y.mean()
    weight = estimate_weights([[columns]], y[:, None], groups).item()
    if columns.column_count > len(y):
        covariance = columns.gram + np.eye(len(y)) / weight
        return columns.values.T @ np.linalg.solve(covariance, y)
    precision = (
        columns.get_cross_product(columns) + np.eye(columns.column_count) / weight
    )
    return np.linalg.solve(precision, columns.values.T @ y)


def _estimate_explained_variance(
    directions: np.ndarray, target: _PilotOutcome
) -> tuple[float, float]:
    """Regress the outcome on the directions, and discount what chance explains.

    Returns:
        The variance that the shrunken coefficients explain, which approximates the
        cross-validated one, and their empirical Bayes shrinkage factor.
    """
    basis = orth(directions)
    coef = basis.T @ target.y
    residuals = target.y - basis @ coef
    # The coefficients' sampling variance is cluster-robust, since a person's repeated
    # samples raise it.
    unit_sums = sum_groups(basis * residuals[:, None], target.unit_index)
    unit_count, rank = unit_sums.shape
    correction = unit_count / max(unit_count - rank - 1, 1)
    sampling_variance = correction * np.square(unit_sums).sum()
    sum_of_squares = coef @ coef
    if sum_of_squares <= sampling_variance:
        return 0.0, 0.0
    shrinkage = 1 - sampling_variance / sum_of_squares
    return shrinkage**2 * sum_of_squares / len(residuals), shrinkage


def _raise_reliability(factor: Factor, minimum: float) -> Factor:
    required_rho = minimum / (factor.size - (factor.size - 1) * minimum)
    return replace(factor, rho=max(factor.rho, float(required_rho)))


def _estimate_latent_correlation(scores: np.ndarray) -> np.ndarray:
    """Return the covariances of ``scores``, shrunk to a valid correlation matrix."""
    limit = MAX_LATENT_CORRELATION
    off_diagonal = (scores.T @ scores / len(scores)).clip(-limit, limit)
    np.fill_diagonal(off_diagonal, 0)
    off_diagonal *= limit / max(-np.linalg.eigvalsh(off_diagonal)[0], limit)
    return off_diagonal + np.eye(len(off_diagonal))


def _estimate_repeated_measures(
    summaries: list[_BlockSummary], groups: np.ndarray | None
) -> list[RepeatedMeasures]:
    if groups is None:
        return []
    visit_count = round(len(groups) / (int(groups.max()) + 1))
    if visit_count < 2:
        return []
    components = pd.DataFrame([summary.first_component for summary in summaries]).T
    within = components.groupby(groups).var().mean() / components.var()
    return [RepeatedMeasures(visit_count, float(np.clip(1 - within.mean(), 0, 1)))]
