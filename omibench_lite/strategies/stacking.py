"""A second model, fitted to other models' out-of-fold predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..learners.base import Coefficients, Model, combine_coefficients, predict_cached
from ..learners.block_data import BlockData, TrainingData
from ..outcomes.base import ColumnIndex, OutcomeType
from ..solvers.conjugate_gradient import ConjugateGradientSolver
from ..solvers.decomposition import Decomposition, concatenate_columns
from ..solvers.feature_matrix import FeatureMatrix

type Fitter = Callable[[TrainingData], Model]

# Directions of the inputs whose sum of squares is below this proportion of the
# outcome's variance are left out of least squares.
MIN_INPUT_VARIATION = 0.01
# An input that runs against the outcome may move a prediction by this many of its SDs.
MAX_CONTRARY_CHANGE_SD = 0.5
# scikit-learn's default for a stack's logistic regression.
COMBINER_PENALTY = 1.0
# A pattern of missing blocks gets its own second model if, for each input, it has this
# many samples of every class or of the event.
MIN_SAMPLES_PER_INPUT = 5


@dataclass(eq=False)
class Combiner:
    """A linear model of the linear predictors of some first-level models.

    Attributes:
        inputs: The indices of those models.
        center: The mean of each input column.
        max_change: How far from its mean each column is followed.
        weights: (columns, k).
        intercept: One for each column of the link.
    """

    inputs: tuple[int, ...]
    center: np.ndarray
    max_change: np.ndarray | float
    weights: np.ndarray
    intercept: np.ndarray

    def combine(self, linear: Sequence[np.ndarray], columns: ColumnIndex) -> np.ndarray:
        """Map the first-level linear predictors to some columns of the link."""
        centred = concatenate_columns([linear[i] for i in self.inputs]) - self.center
        clipped = centred.clip(-self.max_change, self.max_change)
        return clipped @ self.weights + self.intercept[..., columns]


@dataclass(eq=False)
class StackedModel(Model):
    """First-level models, and the second model that combines them.

    Attributes:
        models: The first-level models.
        combiner: The second model for samples that have every block.
        outcome_type: The type that was fitted.
        required_blocks: The block that each model needs, if any.
        partial_combiners: Second models for samples that lack some blocks.
    """

    models: list[Model]
    combiner: Combiner
    outcome_type: OutcomeType
    required_blocks: list[str | None] = field(default_factory=list)
    partial_combiners: list[Combiner] = field(default_factory=list)

    def predict(self, new: BlockData) -> np.ndarray:
        """Combine the first-level predictions that each sample's blocks allow."""
        extract = self.outcome_type.extract_linear_predictor
        linear = [extract(predict_cached(model, new)) for model in self.models]
        combined = self.combiner.combine(linear, new.output_columns)
        if self.partial_combiners:
            is_usable = _find_usable_inputs(new, self.required_blocks)
            for combiner in self.partial_combiners:
                pattern = np.isin(np.arange(len(self.models)), combiner.inputs)
                rows = (is_usable == pattern).all(axis=1)
                selected = [values[rows] for values in linear]
                combined[rows] = combiner.combine(selected, new.output_columns)
        return self.outcome_type.invert_link(combined)

    def compute_coefficients(self) -> Coefficients:
        """Return the coefficients for samples that have every block."""
        weights = np.split(self.combiner.weights, len(self.models))
        return combine_coefficients(self.models, weights)

    def get_base_model(self) -> Model:
        """Return the last first-level model, which has the most blocks."""
        return self.models[-1]


def stack_models(
    fitters: Sequence[Fitter],
    training: TrainingData,
    *,
    is_anchored: bool,
    required_blocks: Sequence[str | None] = (),
) -> StackedModel:
    """Fit first-level models, and a second model to their out-of-fold predictions.

    Args:
        fitters: Each fits one first-level model to any training rows.
        training: The training rows.
        is_anchored: Whether the first model stands alone unless the rest improve on it.
        required_blocks: For each model, a block without which it is not used.

    Returns:
        The stack.
    """
    models = [fit(training) for fit in fitters]
    for fit, model in zip(fitters, models, strict=True):
        if model not in training.out_of_fold:
            training.out_of_fold[model] = _predict_out_of_fold(fit, training)
    out_of_fold = [training.out_of_fold[model] for model in models]

    def fit_combiner(inputs: tuple[int, ...], rows: np.ndarray | None) -> Combiner:
        values = concatenate_columns([out_of_fold[index] for index in inputs])
        if rows is None:
            return _fit_combiner(inputs, values, training, is_anchored)
        return _fit_combiner(inputs, values[rows], training.part(rows), is_anchored)

    rows_by_inputs = _find_rows_by_pattern(training, required_blocks)
    all_inputs = tuple(range(len(models)))
    combiner = fit_combiner(all_inputs, rows_by_inputs.pop(all_inputs, None))
    partial_combiners = [fit_combiner(*item) for item in rows_by_inputs.items()]
    return StackedModel(
        models,
        combiner,
        training.outcome_type,
        list(required_blocks),
        partial_combiners,
    )


def _find_usable_inputs(data: BlockData, blocks: Sequence[str | None]) -> np.ndarray:
    """Mark, (n, models), the first-level models whose block each sample has."""
    always = np.ones(len(data.rows), dtype=bool)
    masks = [always if name is None else data.find_measured(name) for name in blocks]
    return np.column_stack(masks)


def _find_rows_by_pattern(
    training: TrainingData, blocks: Sequence[str | None]
) -> dict[tuple[int, ...], np.ndarray]:
    """For each pattern of usable inputs, find the rows that have at least those."""
    if all(name is None or training.find_measured(name).all() for name in blocks):
        return {}
    is_usable = _find_usable_inputs(training, blocks)
    rows_by_inputs = {}
    for pattern in np.unique(is_usable, axis=0):
        inputs = tuple(np.flatnonzero(pattern).tolist())
        rows = np.flatnonzero(is_usable[:, pattern].all(axis=1))
        scarcest = training.outcome_type.find_scarcest(training.y[rows], None)
        if inputs and scarcest.unit_count >= MIN_SAMPLES_PER_INPUT * len(inputs):
            rows_by_inputs[inputs] = rows
    return rows_by_inputs


def _predict_out_of_fold(fit: Fitter, training: TrainingData) -> np.ndarray:
    outcome_type = training.outcome_type
    parts = []
    for train, test in training.splits:
        new = training.take(test).select_output(outcome_type.point_columns)
        predicted = fit(training.part(train)).predict(new)
        parts.append(outcome_type.extract_linear_predictor(predicted))
    order = np.concatenate([test for _, test in training.splits]).argsort()
    return np.concatenate(parts, axis=-2).take(order, axis=-2)


def _fit_combiner(
    inputs: tuple[int, ...],
    values: np.ndarray,
    training: TrainingData,
    is_anchored: bool,
) -> Combiner:
    center = values.mean(axis=-2, keepdims=True)
    decomposition = Decomposition.from_features(values - center)
    if training.outcome_type.has_normal_errors:
        y = training.targets - training.null_prediction
        weights, max_change = _fit_least_squares(decomposition, y)
        return Combiner(inputs, center, max_change, weights, training.null_prediction)

    features = FeatureMatrix.from_decomposition(decomposition)
    coef = ConjugateGradientSolver(features, training.loss).fit(COMBINER_PENALTY)
    intercept = coef[:1]
    weights = decomposition.axes @ coef[1:]
    fitted = decomposition.scores @ coef[1:] + intercept
    if is_anchored:
        column_count = fitted.shape[1]
        anchor = values[:, :column_count]
        both = np.stack([anchor.T, fitted.T], axis=1)
        alone, together = training.loss.compute_total(both, np.ones(both.shape[1:]))
        # Akaike's criterion: each free weight must lower the loss by one.
        if alone - together < (len(inputs) - 1) * max(column_count - 1, 1) ** 2:
            intercept = center[:, :column_count]
            weights = np.eye(*weights.shape)
            fitted = anchor
    baseline = training.outcome_type.estimate_baseline(training.y, fitted)
    return Combiner(inputs, center, np.inf, weights, intercept + baseline)


def _fit_least_squares(
    decomposition: Decomposition, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return weights, and limits on the inputs, guarded against useless blocks."""
    variance = np.square(y).mean(axis=-2, keepdims=True)
    squares = decomposition.eigenvalues[..., None]
    products = decomposition.scores.mT @ y
    # Two useless blocks predict nearly the same constant, and their tiny difference
    # could get a huge weight.
    has_variation = squares > MIN_INPUT_VARIATION * variance
    weights = decomposition.axes @ (products / np.where(has_variation, squares, np.inf))
    # Each also predicts the other folds' mean, which is low when this fold's is high.
    # That earns a weight near -4, which would magnify any noise in its final model.
    limit = MAX_CONTRARY_CHANGE_SD * np.sqrt(variance) / np.abs(weights).clip(1e-9)
    is_contrary = decomposition.axes @ products < 0
    return weights, np.where(is_contrary, limit, np.inf).mT
