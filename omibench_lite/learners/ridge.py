"""Linear, logistic and Cox regression with a tuned ridge penalty."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..outcomes.base import OutcomeType
from ..solvers.conjugate_gradient import ConjugateGradientSolver
from ..solvers.decomposition import (
    Decomposition,
    concatenate_columns,
    is_too_large_to_decompose,
    multiply,
    split_rows,
)
from ..solvers.feature_matrix import FeatureMatrix
from ..solvers.marginal_likelihood import estimate_relative_weights, estimate_weights
from ..solvers.ridge import PENALTIES, tune_ridge
from ..utils.splitting import Split
from .base import Coefficients, Learner, Model
from .block_data import BlockData, TrainingData
from .scaling import ScaledBlock

# This many folds stand in for leave-one-out error where nothing is decomposed. They
# cost little more than five, since one pass over the features serves them all.
LEAVE_ONE_OUT_FOLD_COUNT = 16


@dataclass(eq=False)
class LinearModel(Model):
    """A linear predictor, and the outcome type's inverse link.

    Attributes:
        coef: The coefficients of each block.
        intercept: One for each column of the link, so for survival one for each time.
        penalties: The ridge penalty of each block.
        outcome_type: The type that was fitted.
        inclusion_probabilities: For a sparse model, those of each block, (p, 1).
    """

    coef: Coefficients
    intercept: np.ndarray
    penalties: dict[str, np.ndarray | float]
    outcome_type: OutcomeType
    inclusion_probabilities: Coefficients = field(default_factory=dict)

    def predict(self, new: BlockData) -> np.ndarray:
        """Apply the coefficients to the scaled rows."""
        terms = [multiply(s.transform(new), coef) for s, coef in self.coef.items()]
        intercept = self.intercept[..., new.output_columns]
        return self.outcome_type.invert_link(sum(terms[1:], terms[0]) + intercept)

    def compute_coefficients(self) -> Coefficients:
        """Return the stored coefficients."""
        return self.coef


@dataclass(frozen=True)
class RidgeLearner(Learner):
    """One penalty for all blocks together, and another for each kept block."""

    penalties: tuple[float, ...] | None = None

    separates_kept_blocks = True
    accepts_batches = True

    def fit_blocks(
        self, training: TrainingData, blocks: Sequence[ScaledBlock]
    ) -> Model:
        """Tune the penalty and fit."""
        block_sets = [[block] for block in blocks if block.is_kept]
        others = [block for block in blocks if not block.is_kept]
        if others:
            block_sets.append(others)
        return _fit_block_sets(training, block_sets, self.penalties)


@dataclass(frozen=True)
class BlockwiseRidgeLearner(RidgeLearner):
    """A penalty for each block, by marginal likelihood."""

    def fit_blocks(
        self, training: TrainingData, blocks: Sequence[ScaledBlock]
    ) -> Model:
        """Estimate the penalties and fit."""
        block_sets = [[block] for block in blocks]
        # Otherwise the likelihood is approximate, and gives only the penalties' ratios.
        is_exact = training.outcome_type.has_normal_errors and training.groups is None
        if not is_exact or self.penalties is not None:
            return _fit_block_sets(training, block_sets, self.penalties)
        weights = estimate_weights(block_sets, training.targets, None)
        return fit_ridge(training, blocks, weights, np.ones(1))


class _Solution(NamedTuple):
    intercept: np.ndarray
    coef: list[np.ndarray]
    penalty: np.ndarray | float
    baseline: np.ndarray | float = 0.0
    out_of_fold: np.ndarray | None = None


def fit_ridge(
    training: TrainingData,
    blocks: Sequence[ScaledBlock],
    weights: np.ndarray | None,
    penalties: np.ndarray,
    offset: np.ndarray | None = None,
    extra_variances: np.ndarray | None = None,
) -> LinearModel:
    """Fit the outcome's loss, with a penalty of ``penalty / weight`` on each block.

    Args:
        training: The outcome, the groups and the tuning folds.
        blocks: The features.
        weights: (blocks, ..., 1, 1), or ``None`` for equal penalties.
        penalties: The grid from which the common level is tuned, strongest first.
        offset: A fixed, centred part of the linear predictor, (n, k). The caller adds
            the coefficients behind it to those of the model.
        extra_variances: What each feature adds to one over its penalty, (p,). Tuning
            does not scale it.

    Returns:
        The model.
    """
    *replicates, sample_count, _ = blocks[0].values.shape
    feature_count = sum(block.column_count for block in blocks)
    decomposition = None
    if replicates or not is_too_large_to_decompose(sample_count, feature_count):
        decomposition = Decomposition.from_blocks(blocks, weights)
    has_closed_form = (
        training.outcome_type.has_normal_errors and extra_variances is None
    )
    if decomposition is not None and has_closed_form:
        y = training.targets - training.null_prediction
        coef, penalty = tune_ridge(
            decomposition,
            y if offset is None else y - offset,
            penalties,
            lambda: training.splits,
            # Leaving one sample out would keep the rest of its group in.
            leave_one_out=training.groups is None,
        )
        block_coef = decomposition.map_to_blocks(coef, blocks, weights)
        solution = _Solution(training.null_prediction, block_coef, penalty)
    else:
        solution = _solve_iteratively(
            training, blocks, weights, penalties, offset, extra_variances, decomposition
        )

    scalings = [block.scaling for block in blocks]
    weights = np.ones((len(blocks), 1, 1)) if weights is None else weights
    model = LinearModel(
        coef=dict(zip(scalings, solution.coef, strict=True)),
        intercept=solution.intercept + solution.baseline,
        penalties={
            scaling.name: solution.penalty / weight[..., 0, 0]
            for scaling, weight in zip(scalings, weights, strict=True)
        },
        outcome_type=training.outcome_type,
    )
    # A transformer, an offset or extra variances have seen the tuning folds, so their
    # predictions would be optimistic.
    is_prepared = any(scaling.transformer is not None for scaling in scalings)
    is_selected = offset is not None or extra_variances is not None
    if solution.out_of_fold is not None and not is_prepared and not is_selected:
        predicted = training.outcome_type.invert_link(solution.out_of_fold)
        linear = training.outcome_type.extract_linear_predictor(predicted)
        training.out_of_fold[model] = linear
    return model


def _fit_block_sets(
    training: TrainingData,
    block_sets: Sequence[Sequence[ScaledBlock]],
    penalties: tuple[float, ...] | None,
) -> LinearModel:
    weights = None
    if len(block_sets) > 1:
        weights = estimate_relative_weights(
            block_sets, training.targets, training.groups
        )
    blocks = [block for block_set in block_sets for block in block_set]
    grid = PENALTIES if penalties is None else np.array(penalties)
    return fit_ridge(training, blocks, weights, grid)


def _make_ridge_splits(training: TrainingData) -> list[Split]:
    """Return the folds that come closest to how the closed form is tuned."""
    if training.groups is not None:
        return training.splits
    return training.outcome_type.make_folds(training.y, None, LEAVE_ONE_OUT_FOLD_COUNT)


def _solve_iteratively(
    training: TrainingData,
    blocks: Sequence[ScaledBlock],
    weights: np.ndarray | None,
    penalties: np.ndarray,
    offset: np.ndarray | None,
    extra_variances: np.ndarray | None,
    decomposition: Decomposition | None,
) -> _Solution:
    if decomposition is None:
        factors = None if weights is None else np.sqrt(weights.ravel())
        # Products are limited by memory bandwidth, and z-scores lose little in float32.
        values = [block.values.astype(np.float32, copy=False) for block in blocks]
        features = FeatureMatrix(values, factors)
    else:
        features = FeatureMatrix.from_decomposition(decomposition)
    column_counts = [block.column_count for block in blocks]
    if extra_variances is None:
        extra_variances = np.zeros(sum(column_counts))
    # A feature with extra variance enters again, scaled for a penalty of 1.
    is_extra = extra_variances > 0
    extra_sd = np.sqrt(extra_variances[is_extra])
    if is_extra.any():
        masks = np.split(is_extra, np.cumsum(column_counts)[:-1])
        parts = [b.values[:, mask] for b, mask in zip(blocks, masks, strict=True)]
        features = features.append_columns(concatenate_columns(parts) * extra_sd)
    solver = ConjugateGradientSolver(features, training.loss, offset, len(extra_sd))
    out_of_fold = None
    if not training.outcome_type.has_normal_errors:
        coef, penalty, out_of_fold = solver.tune(penalties, training.splits)
    elif len(penalties) > 1:
        # As with the closed form, a stack retunes in each of its own folds.
        coef, penalty, _ = solver.tune(penalties, _make_ridge_splits(training))
    else:
        penalty = float(penalties[0])
        coef = solver.fit(penalty)
    intercept = coef[:1]
    slopes = coef[1:]
    linear = features.multiply(slopes.T).T + intercept
    if offset is not None:
        linear += offset
    baseline = training.outcome_type.estimate_baseline(training.y, linear)
    slopes = (slopes.T * features.factors).T
    slopes, extra_slopes = np.split(slopes, [len(slopes) - len(extra_sd)])
    if decomposition is not None:
        slopes = np.vstack(decomposition.map_to_blocks(slopes, blocks, weights))
    slopes[is_extra] += extra_sd[:, None] * extra_slopes
    block_coef = split_rows(slopes, column_counts)
    return _Solution(intercept, block_coef, penalty, baseline, out_of_fold)
