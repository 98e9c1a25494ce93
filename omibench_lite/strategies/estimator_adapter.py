"""Any estimator that takes ``study.X``, adapted to work as a strategy."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator, clone

from ..learners.base import Learner, Model
from ..learners.block_data import BlockData, TrainingData
from ..learners.sklearn_adapter import (
    find_nested_estimators,
    fit_clone,
    get_estimator_outcome,
    predict_checked,
)
from ..outcomes.base import OutcomeType
from ..utils.validation import check_blocks
from .base import Strategy
from .early import EarlyIntegration
from .stacking import Fitter


@dataclass(eq=False)
class TableModel(Model):
    """An estimator that was fitted to some blocks' tables."""

    estimator: BaseEstimator
    blocks: list[str]
    outcome_type: OutcomeType

    def predict(self, new: BlockData) -> np.ndarray:
        """Call the estimator on the rows as a table."""
        X = new.get_table(self.blocks)
        return predict_checked(self.estimator, X, self.outcome_type, new)


class EstimatorAdapter(EarlyIntegration):
    """Its ``learner`` gets the tables as they were given, and does its own scaling."""

    def make_fitter(self, blocks: Sequence[str]) -> Fitter:
        """Return a function that fits the estimator to these and the kept blocks."""
        return partial(self._fit_table, [*self.keep, *blocks])

    def make_anchor_fitter(self) -> Fitter:
        """Return a function that fits the kept blocks alone."""
        if self.separates_kept_blocks():
            return self.make_fitter([])
        return super().make_anchor_fitter()

    def separates_kept_blocks(self) -> bool:
        """Tell whether a strategy within the estimator handles the kept blocks."""
        return bool(find_strategies(self.learner))

    def _fit_table(self, blocks: list[str], training: TrainingData) -> Model:
        fitted = fit_clone(self.learner, training.get_table(blocks), training)
        return TableModel(fitted, blocks, training.outcome_type)


def resolve_declared_outcome(
    models: Mapping[str, BaseEstimator], outcome: str | None
) -> str | None:
    """Return the outcome type that the models and ``outcome`` agree on, if any."""
    if not isinstance(models, Mapping) or not models:
        raise ValueError(f"strategies must map names to estimators; got {models!r}.")
    for name, model in models.items():
        required = get_estimator_outcome(model)
        # A strategy, and a search over one, is tagged as a regressor by default.
        strategies = find_strategies(model)
        if strategies:
            declared = (strategy.declared_outcome() for strategy in strategies)
            required = next(filter(None, declared), None)
        if required and outcome and required != outcome:
            raise ValueError(
                f"{name} is set up for outcome={required!r}, but the metric, scenario "
                f"or another strategy for {outcome!r}. Change one of them."
            )
        outcome = outcome or required
    return outcome


def adapt_estimators(
    models: Mapping[str, BaseEstimator],
    outcome: str,
    keep: Iterable[str],
    block_names: Collection[str],
) -> dict[str, Strategy]:
    """Return a copy of each model as a strategy, with its outcome and kept blocks."""
    strategies = {}
    common_keep = check_blocks("keep", keep, block_names)
    for name, model in clone(dict(models)).items():
        kept = common_keep
        for strategy in find_strategies(model):
            own_keep = check_blocks("keep", strategy.keep, block_names)
            kept = check_blocks("keep", kept + own_keep, block_names)
            strategy.outcome = outcome
            strategy.keep = kept
        is_native = _has_strategy_interface(model)
        strategies[name] = model if is_native else EstimatorAdapter(model, keep=kept)
    return strategies


def describe_model(model: BaseEstimator) -> str:
    """Return the name by which captions refer to a model."""
    learner: BaseEstimator | Learner | None = getattr(model, "learner", None)
    name = type(model).__name__
    return name if learner is None else f"{name} with {type(learner).__name__}"


def find_strategies(model: BaseEstimator) -> list[Strategy]:
    """Return the model, if it is a strategy, and those in a search or pipeline."""
    nested = find_nested_estimators(model).values()
    return [estimator for estimator in nested if isinstance(estimator, Strategy)]


def _has_strategy_interface(model: BaseEstimator) -> bool:
    """Tell whether ``train`` is all that a fit does; an overridden method must run."""
    overriding_classes = [
        cls for cls in type(model).__mro__ if cls not in Strategy.__mro__
    ]
    return isinstance(model, Strategy) and not any(
        method in vars(cls)
        for cls in overriding_classes
        for method in ("fit", "predict", "predict_proba")
    )
