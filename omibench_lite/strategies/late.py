"""Late integration."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..learners.base import Coefficients, Model, combine_coefficients, predict_cached
from ..learners.block_data import BlockData, TrainingData
from ..outcomes.base import OutcomeType
from ..utils.validation import check_choice, check_number
from .base import Strategy

#: Combines an array (blocks, samples, k) along its first axis.
type RuleFunction = Callable[[np.ndarray], np.ndarray]


@dataclass(eq=False)
class _BlockModels(Model):
    """One model for each of ``blocks``; with no names, every model is always used."""

    blocks: list[str]
    models: list[Model]
    outcome_type: OutcomeType

    def predict_blocks(self, new: BlockData) -> tuple[np.ndarray, np.ndarray]:
        """Return the predictions, and whether to use each, (blocks, ..., n, 1)."""
        predictions = np.stack([predict_cached(model, new) for model in self.models])
        if not self.blocks:
            return predictions, np.ones_like(predictions[..., :1], dtype=bool)
        is_measured = np.stack([new.find_measured(name) for name in self.blocks])
        # A sample with none of the blocks gets every model's imputed prediction.
        return predictions, (is_measured | ~is_measured.any(axis=0))[..., None]


@dataclass(eq=False)
class MeanModel(_BlockModels):
    """The weighted mean of the predictions from the blocks that a sample has."""

    weights: np.ndarray

    def predict(self, new: BlockData) -> np.ndarray:
        """Average the predictions."""
        predictions, is_usable = self.predict_blocks(new)
        mean = _average(predictions, is_usable, self.weights)
        return self.outcome_type.normalize(mean)

    def compute_coefficients(self) -> Coefficients:
        """Return the mean coefficients, unless probabilities are averaged."""
        if self.outcome_type.is_classification:
            return super().compute_coefficients()
        return combine_coefficients(self.models, self.weights)


@dataclass(eq=False)
class MedianModel(_BlockModels):
    """The median of the predictions from the blocks that a sample has."""

    def predict(self, new: BlockData) -> np.ndarray:
        """Take the median of the predictions."""
        predictions, is_usable = self.predict_blocks(new)
        if is_usable.all():
            return self.outcome_type.normalize(np.median(predictions, axis=0))
        median = np.nanmedian(np.where(is_usable, predictions, np.nan), axis=0)
        return self.outcome_type.normalize(median)


@dataclass(eq=False)
class SumModel(_BlockModels):
    """A base model, plus how far each block moves it on the link scale."""

    base: Model

    def predict(self, new: BlockData) -> np.ndarray:
        """Add up the changes due to the blocks that each sample has."""
        predictions, is_usable = self.predict_blocks(new)
        base = self.outcome_type.apply_link(predict_cached(self.base, new))
        changes = (
            np.stack([self.outcome_type.apply_link(p) for p in predictions]) - base
        )
        return self.outcome_type.invert_link(
            base + changes.sum(axis=0, where=is_usable)
        )

    def compute_coefficients(self) -> Coefficients:
        """Return the summed coefficients, with the base model counted once."""
        weights = np.append(np.ones(len(self.models)), 1 - len(self.models))
        return combine_coefficients([*self.models, self.base], weights)


@dataclass(eq=False)
class CustomRuleModel(_BlockModels):
    """A user's function of the predictions."""

    rule: RuleFunction

    def predict(self, new: BlockData) -> np.ndarray:
        """Apply the rule; a block that a sample lacks gets the others' mean."""
        predictions, is_usable = self.predict_blocks(new)
        mean = _average(predictions, is_usable, np.ones(len(predictions)))
        combined = self.rule(np.where(is_usable, predictions, mean))
        if np.shape(combined) != predictions.shape[1:]:
            raise ValueError(
                "rule must combine the predictions along their axis 0, to shape "
                f"{predictions.shape[1:]}; got {np.shape(combined)}."
            )
        return self.outcome_type.normalize(combined)


def _average(
    predictions: np.ndarray, is_usable: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    if is_usable.all():
        return np.einsum("b,b...", weights / weights.sum(), predictions)
    total = np.einsum("b,b...", weights, np.where(is_usable, predictions, 0))
    return total / np.einsum("b,b...", weights, is_usable)


@dataclass(eq=False, repr=False)
class LateIntegration(Strategy):
    """Fit a model to each block, and combine them by a rule fixed in advance.

    A sample that lacks a block is predicted from the others. It takes the parameters
    of :class:`Strategy` too. See :doc:`/notebooks/03_strategies`.

    Args:
        rule: ``"mean"``, ``"median"``, ``"sum"`` (add up how far each block moves the
            prediction, in outcome units, log odds or log hazard), a positive weight
            for each block, or a function that combines predictions along axis 0.

    Example:
        >>> import omibench_lite as ob
        >>> train, test = ob.BASELINE.train_test(200, 1000, random_state=0)
        >>> model = ob.LateIntegration(rule="sum").fit(train.X, train.y)
        >>> round(model.score(test.X, test.y), 1)
        0.5
    """

    rule: str | Mapping[str, float] | RuleFunction = field(default="mean", kw_only=True)

    integrates_batches = True

    def integrate(self, training: TrainingData, blocks: Sequence[str]) -> Model:
        """Fit the block models, and wrap them in the rule."""
        weights = np.ones(len(blocks))
        if isinstance(self.rule, Mapping):
            for name in blocks:
                check_number(f"rule[{name!r}]", self.rule.get(name), 0, strict=True)
            weights = np.array([self.rule[name] for name in blocks])
        elif not callable(self.rule):
            check_choice("rule", self.rule, ["mean", "median", "sum"])
        models = [self.fit_learner(training, [name]) for name in blocks]
        shared = (list(blocks), models, training.outcome_type)
        if callable(self.rule):
            return CustomRuleModel(*shared, self.rule)
        if self.rule == "median":
            return MedianModel(*shared)
        if self.rule == "sum":
            return SumModel(*shared, self.fit_learner(training, []))
        return MeanModel(*shared, weights / weights.sum())
