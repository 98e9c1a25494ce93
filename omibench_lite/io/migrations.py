"""Reading version 1 of the model file: a strategy of release 0.2, saved by joblib.

Such a file names classes that no longer exist. Each is unpickled as a plain holder of
attributes, from which today's object is then built.
"""

from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, BinaryIO, ClassVar

import numpy as np
from joblib.numpy_pickle import NumpyUnpickler
from sklearn.base import BaseEstimator

from ..data.encoding import Encoder
from ..learners.base import ConstantModel, Model
from ..learners.ridge import LinearModel
from ..learners.scaling import Scaling
from ..learners.sklearn_adapter import SklearnModel
from ..outcomes.categorical import CategoricalOutcome
from ..outcomes.continuous import ContinuousOutcome
from ..outcomes.survival import SurvivalOutcome
from ..strategies.base import Strategy
from ..strategies.blockwise import BlockwiseRidge
from ..strategies.early import EarlyIntegration
from ..strategies.factor import FactorIntegration, FactorModel
from ..strategies.intermediate import IntermediateIntegration
from ..strategies.late import (
    CustomRuleModel,
    LateIntegration,
    MeanModel,
    MedianModel,
    SumModel,
)
from ..strategies.stacking import Combiner, StackedModel


class _StoredObject:
    """Stands in for a class or function of release 0.2."""

    build: ClassVar[Callable[[SimpleNamespace], object]]


class _Version1Unpickler(NumpyUnpickler):
    def find_class(self, module: str, name: str) -> object:
        if module.partition(".")[0] == "omibench_lite":
            return _make_stored_class(name)
        return super().find_class(module, name)


def read_version_1(file: BinaryIO) -> Strategy:
    """Unpickle a strategy of release 0.2, and convert it to today's classes."""
    stored = _Version1Unpickler("", file, ensure_native_byte_order=True).load()
    return _convert(stored, {})


@cache
def _make_stored_class(name: str) -> type:
    if name not in _BUILDERS:
        raise ValueError(f"release 0.2 saved no {name} in a model")
    return type(name, (_StoredObject,), {"build": staticmethod(_BUILDERS[name])})


def _convert(value: Any, converted: dict[int, Any]) -> Any:
    """Convert what ``value`` holds, once each, so that shared objects stay shared."""
    convert = partial(_convert, converted=converted)
    if type(value) in (list, tuple):
        return type(value)(map(convert, value))
    if type(value) is dict:
        return {convert(key): convert(item) for key, item in value.items()}
    if isinstance(value, partial) and isinstance(value.func, type):
        return convert(value.args)  # a learner's inputs, of which only these matter
    if not isinstance(value, _StoredObject | BaseEstimator | Model):
        return value
    if id(value) not in converted:
        attributes = {name: convert(item) for name, item in vars(value).items()}
        if isinstance(value, _StoredObject):
            result = type(value).build(SimpleNamespace(**attributes))
        else:  # a user's subclass, pipeline or search may hold the package's objects
            result = value
            vars(result).update(attributes)
        if isinstance(result, Strategy) and "kind_" in attributes:
            result.model_ = attributes["model_"]
            result.encoders_ = attributes["encoders_"]
            result.outcome_type_ = attributes["kind_"]
        converted[id(value)] = (result, value)  # holding the value keeps its id unique
    return converted[id(value)][0]


def _build_strategy(cls: type[Strategy], old: SimpleNamespace) -> Strategy:
    strategy = cls()
    return strategy.set_params(
        **{name: vars(old)[name] for name in strategy.get_params()}
    )


def _build_encoder(old: SimpleNamespace) -> Encoder:
    levels = {feature: known.tolist() for feature, known in old.levels.items()}
    return Encoder(old.name, old.features.tolist(), levels, converts_tables=False)


def _build_scaling(old: SimpleNamespace) -> Scaling:
    names = getattr(old, "columns", None)
    return Scaling(
        name=old.name,
        mean=old.mean,
        inverse_scale=old.gain,
        scaled_sd=np.where(old.gain > 0, 1.0, 0.0),
        bound=old.bound,
        is_evenly_spread=np.zeros(old.gain.shape[-1], dtype=bool),
        transformer=old.transformer,
        feature_names=None if names is None else list(names),
    )


def _build_stack(old: SimpleNamespace) -> Model:
    inputs = tuple(range(len(old.models)))
    combiner = Combiner(inputs, old.centre, old.reach, old.weights, old.intercept)
    return StackedModel(old.models, combiner, old.kind)


def _build_rule_model(old: SimpleNamespace) -> Model:
    # With no block names, an absent block is imputed, as it was in release 0.2.
    if old.adds_links:
        return SumModel([], old.models[:-1], old.kind, old.models[-1])
    if getattr(old.rule, "func", None) is np.median:
        return MedianModel([], old.models, old.kind)
    if callable(old.rule):
        return CustomRuleModel([], old.models, old.kind, old.rule)
    return MeanModel([], old.models, old.kind, old.rule)


_BUILDERS: dict[str, Callable[[SimpleNamespace], object]] = {
    "EarlyIntegration": partial(_build_strategy, EarlyIntegration),
    "IntermediateIntegration": partial(_build_strategy, IntermediateIntegration),
    "LateIntegration": partial(_build_strategy, LateIntegration),
    "BlockwiseRidge": partial(_build_strategy, BlockwiseRidge),
    "FactorIntegration": partial(_build_strategy, FactorIntegration),
    "Kind": lambda old: ContinuousOutcome(),
    "Classes": lambda old: CategoricalOutcome(old.labels),
    "Censored": lambda old: SurvivalOutcome(old.times),
    "Encoder": _build_encoder,
    "Scaling": _build_scaling,
    "Constant": lambda old: ConstantModel(old.prediction),
    "RidgeModel": lambda old: LinearModel(
        old.coef, old.intercept, old.penalties, old.kind
    ),
    "LearnerModel": lambda old: SklearnModel(old.learner, old.inputs[0], old.kind),
    "_scaled": lambda old: None,  # the function in a LearnerModel's inputs
    "StackedModel": _build_stack,
    "RuleModel": _build_rule_model,
    "FactorModel": lambda old: FactorModel(old.loadings, old.kept, old.on_factors),
}
