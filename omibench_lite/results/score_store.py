"""The store of scores that every contrast and comparison draws on."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from ..outcomes.metrics import Metric
from ..utils.tables import Table, make_table
from ..utils.validation import check_choice, check_number
from .captions import describe_interval, describe_metric, join_sentences
from .estimate import REPLICATE_AXIS, SCORE_DECIMALS, Estimate
from .intervals import DEFAULT_LEVEL, Interval, IntervalMethod, ScoreKey, Weights


@dataclass(frozen=True)
class EvaluationIdentity:
    """What two evaluations must share to be compared; each field supports ``==``."""

    individuals: object
    outcome: object
    splits: object


class ScoreStore(ABC):
    """Scores of strategies on subsets of blocks, each computed once, when first needed.

    Attributes:
        metric: The metric of every score.
        design: The sentence that describes the evaluation.
        units: The outcome's units.
        level: The confidence level.
        interval_methods: The methods that suit the design, the default first.
        interval_method: The one in use.
    """

    #: What the values of an ``Estimate`` run over.
    repeat_name: ClassVar[str] = REPLICATE_AXIS

    def __init__(self, metric: Metric, design: str, *methods: IntervalMethod) -> None:
        self.metric = metric
        self.design = design
        self.units = "outcome units"
        self.level = DEFAULT_LEVEL
        self.interval_methods = methods
        self.interval_method = methods[0]
        self._results: dict[ScoreKey, np.ndarray] = {}

    @abstractmethod
    def compute_results(self, keys: list[ScoreKey]) -> dict[ScoreKey, np.ndarray]:
        """Return what is stored for each key: by default, its score by replicate."""

    def get_identity(self) -> EvaluationIdentity:
        """Return what ``check_matched`` compares; by default, only the store itself."""
        return EvaluationIdentity(self, self, self)

    @property
    def label(self) -> str:
        """The metric with its units."""
        return describe_metric(self.metric, self.units)

    @property
    def interval(self) -> str:
        """The sentence that says what the confidence intervals are over."""
        return self.interval_method.describe(self)

    def restrict_to_measured(self, blocks: Iterable[str]) -> Self:
        """Return a view that scores only the samples that have all of ``blocks``."""
        return self

    def require(self, keys: Iterable[ScoreKey]) -> None:
        """Compute together whatever is missing, so that the work can be shared."""
        missing = [key for key in dict.fromkeys(keys) if key not in self._results]
        if missing:
            self._results.update(self.compute_results(missing))

    def get_result(self, key: ScoreKey) -> np.ndarray:
        """Return what is stored for ``key``, computing it on first use."""
        self.require([key])
        return self._results[key]

    def get_score(self, key: ScoreKey) -> float:
        """Return the overall score."""
        return float(self.get_result(key).mean())

    def combine_scores(self, weights: Weights) -> float:
        """Return a linear combination of overall scores."""
        total = sum(weight * self.get_score(key) for key, weight in weights.items())
        return round(total, SCORE_DECIMALS) + 0.0  # a true zero shows as 0.0

    def combine_by_repeat(self, weights: Weights) -> pd.Series:
        """Return a linear combination of scores in each replicate or split."""
        terms = [weight * self.get_result(key) for key, weight in weights.items()]
        return pd.Series(np.sum(terms, axis=0))

    def compute_row(self, weights: Weights) -> dict[str, float]:
        """Return the estimate, confidence limits and SE of a linear combination."""
        self.require(weights)
        value = self.combine_scores(weights)
        interval = self.interval_method.compute(self, weights)
        if interval is None:
            return {"estimate": value, "low": np.nan, "high": np.nan, "se": np.nan}
        minimum, maximum = self.metric.limits
        if len(weights) > 1:
            maximum -= minimum
            minimum = -maximum
        return {
            "estimate": value,
            "low": float(np.clip(value - interval.below, minimum, maximum)),
            "high": float(np.clip(value + interval.above, minimum, maximum)),
            "se": float(interval.se),
        }

    def estimate(self, weights: Weights, quantity: str) -> Estimate:
        """Estimate a linear combination, which the sentence ``quantity`` describes."""
        row = self.compute_row(weights)
        values = self.combine_by_repeat(weights).rename_axis(self.repeat_name)
        is_difference = len(weights) > 1
        values.attrs["axis"] = (
            f"Difference in {self.label}" if is_difference else self.label
        )
        description = self.describe(quantity)
        return Estimate(**row, values=values, description=description, level=self.level)

    def tabulate(
        self, rows: Mapping[str, Weights], index_name: str, quantity: str, axis: str
    ) -> Table:
        """Return a table of estimates; ``axis`` is the label for a plot of it."""
        self.require(key for weights in rows.values() for key in weights)
        estimates = {name: self.compute_row(weights) for name, weights in rows.items()}
        frame = pd.DataFrame.from_dict(estimates, orient="index")
        caption = self.describe(quantity)
        return make_table(frame.rename_axis(index_name), caption, axis=axis)

    def tabulate_contrasts(self, rows: Mapping[str, Weights], quantity: str) -> Table:
        """Return a table with a contrast for each block."""
        return self.tabulate(rows, "block", quantity, f"Improvement in {self.label}")

    def describe(self, quantity: str) -> str:
        """Return a whole caption: ``quantity``, the design and the interval."""
        return join_sentences(quantity, self.design, self.interval)


class ReplicateInterval(IntervalMethod[ScoreStore]):
    """The t interval of a mean over independent replicates."""

    name = "t"

    def compute(self, store: ScoreStore, weights: Weights) -> Interval:
        """Use the spread of the paired values."""
        values = store.combine_by_repeat(weights).to_numpy()
        se = values.std(ddof=1) / len(values) ** 0.5
        return Interval.from_se(se, len(values), store.level)

    def describe(self, store: ScoreStore) -> str:
        """Name the replicates."""
        return describe_interval(store.level, "replicates (Monte Carlo error)")


class Result:
    """What subsets and comparisons share: a store of scores."""

    source: ScoreStore

    def with_interval(
        self, method: str | None = None, level: float | None = None
    ) -> Self:
        """Change the confidence intervals, with no refit.

        Args:
            method: In cross-validation, ``"wilson"`` (the default) or
                ``"nadeau-bengio"``. Other designs have only ``"t"``.
            level: The confidence level, which is 0.95 at first.

        Returns:
            A copy of this result with the new intervals.

        Raises:
            ValueError: If the design lacks ``method``, or ``level`` is not in (0, 1).
        """
        source = copy(self.source)  # shares the fits
        if method is not None:
            methods = {each.name: each for each in source.interval_methods}
            check_choice("For this design, method", method, methods)
            source.interval_method = methods[method]
        if level is not None:
            check_number("level", level, 0, 1, strict=True)
            source.level = level
        result = copy(self)
        result.source = source
        return result


def list_blocks(keys: Iterable[ScoreKey]) -> set[str]:
    """Return the blocks that any of the models uses."""
    return {block for key in keys for block in key.blocks}
