"""Any scikit-learn estimator as a learner: it is cloned and fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils.validation import has_fit_parameter

from ..outcomes.base import OutcomeType
from ..outcomes.categorical import CategoricalOutcome
from ..outcomes.continuous import ContinuousOutcome
from ..solvers.decomposition import concatenate_columns, split_rows
from ..utils.splitting import CrossValidation, Split, collect_splits
from .base import Coefficients, ConstantModel, Learner, Model
from .block_data import BlockData, TrainingData
from .cache import EstimatorKey
from .preparation import clone_with_seed
from .scaling import ScaledBlock, Scaling


@dataclass(eq=False)
class SklearnModel(Model):
    """An estimator that was fitted to the varying columns of scaled blocks."""

    learner: BaseEstimator
    scalings: list[Scaling]
    outcome_type: OutcomeType

    def predict(self, new: BlockData) -> np.ndarray:
        """Scale the rows and call the estimator."""
        values = [scaling.transform(new) for scaling in self.scalings]
        X = _select_varying(values, self.scalings)
        return predict_checked(self.learner, X, self.outcome_type, new)

    def compute_coefficients(self) -> Coefficients:
        """Return the estimator's ``coef_``, with zeros for constant columns."""
        estimator = getattr(self.learner, "best_estimator_", self.learner)
        fitted_coef = np.atleast_2d(estimator.coef_).T
        masks = [scaling.is_varying for scaling in self.scalings]
        is_varying = np.concatenate(masks)
        if len(fitted_coef) != is_varying.sum():  # such as a path over many penalties
            return super().compute_coefficients()
        coef = np.zeros((len(is_varying), fitted_coef.shape[1]))
        coef[is_varying] = fitted_coef
        parts = split_rows(coef, [len(mask) for mask in masks])
        return dict(zip(self.scalings, parts, strict=True))


@dataclass(frozen=True)
class SklearnLearner(Learner):
    """Fits a clone of ``estimator`` to the scaled blocks side by side."""

    estimator: BaseEstimator = field(compare=False)
    key: EstimatorKey = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", EstimatorKey(self.estimator))

    def fit_blocks(
        self, training: TrainingData, blocks: Sequence[ScaledBlock]
    ) -> Model:
        """Fit to the columns that vary in training."""
        scalings = [block.scaling for block in blocks]
        X = _select_varying([block.values for block in blocks], scalings)
        if X.shape[1] == 0:
            return ConstantModel(training.null_prediction)
        fitted = fit_clone(self.estimator, X, training)
        return SklearnModel(fitted, scalings, training.outcome_type)


def get_estimator_outcome(estimator: object) -> str | None:
    """Return the name of the outcome type that an estimator requires, if any."""
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
        raise TypeError(f"Expected an estimator, such as Ridge(); got {estimator!r}.")
    if is_classifier(estimator):
        return CategoricalOutcome.name
    return ContinuousOutcome.name if is_regressor(estimator) else None


def find_nested_estimators(estimator: BaseEstimator) -> dict[str, BaseEstimator]:
    """Return an estimator and all those within it, by their parameters' prefix."""
    parameters = estimator.get_params().items()
    nested = {f"{name}__": value for name, value in parameters if hasattr(value, "fit")}
    return {"": estimator} | nested


def fit_clone(
    estimator: BaseEstimator, X: np.ndarray | pd.DataFrame, training: TrainingData
) -> BaseEstimator:
    """Fit a seeded copy, with its own cross-validation split by group."""
    estimator = clone_with_seed(estimator)
    training.outcome_type.check_estimator(estimator)
    if training.groups is None:
        return estimator.fit(X, training.y)
    splitting_prefixes: list[str] = []
    metadata = {}
    with config_context(enable_metadata_routing=True):
        for prefix, part in find_nested_estimators(estimator).items():
            parameters = part.get_params(deep=False)
            has_folds = "cv" in parameters and not isinstance(parameters["cv"], str)
            # Only the outermost folds index these rows; deeper ones see a part of them.
            if has_folds and not prefix.startswith(tuple(splitting_prefixes)):
                part.set_params(cv=_split_by_group(parameters["cv"], training))
            takes_groups = has_fit_parameter(part, "groups")
            if takes_groups:
                part.set_fit_request(groups=True)
                metadata = {"groups": training.groups}
            if has_folds or takes_groups:
                splitting_prefixes.append(prefix)
    with config_context(enable_metadata_routing=bool(metadata)):
        return estimator.fit(X, training.y, **metadata)


def predict_checked(
    estimator: BaseEstimator,
    X: np.ndarray | pd.DataFrame,
    outcome_type: OutcomeType,
    new: BlockData,
) -> np.ndarray:
    """Return an estimator's prediction, and refuse one that is not finite."""
    predicted = outcome_type.predict_with_estimator(estimator, X, new.output_columns)
    if not np.isfinite(outcome_type.extract_linear_predictor(predicted)).all():
        raise ValueError(f"{estimator!r} predicted missing or infinite values.")
    return predicted


def _split_by_group(cv: CrossValidation, training: TrainingData) -> list[Split]:
    outcome_type = training.outcome_type
    if cv is None:
        return training.splits
    if isinstance(cv, int | np.integer):
        return outcome_type.make_folds(training.y, training.groups, int(cv))
    return collect_splits(cv, outcome_type.get_strata(training.y), training.groups)


def _select_varying(values: list[np.ndarray], scalings: list[Scaling]) -> np.ndarray:
    # Always a copy: an estimator may overwrite its input, which other subsets share.
    is_varying = np.concatenate([scaling.is_varying for scaling in scalings])
    return concatenate_columns(values).compress(is_varying, axis=1)
