"""Paired comparisons between strategies."""

from collections.abc import Sequence
from itertools import combinations

import pandas as pd

from ..utils.tables import Table, make_table
from ..utils.validation import check_choice
from .captions import describe_direction
from .estimate import Estimate
from .intervals import ScoreKey, Weights
from .score_store import Result, ScoreStore

DISPLAY_DECIMALS = 4


class Comparison(Result):
    """The result of ``benchmark`` or ``compare_strategies``.

    See :doc:`/notebooks/04_paired_comparison`.

    Args:
        scores: The store of scores, which those functions provide.
        names: The names of the strategies.
        blocks: The blocks that every strategy is given.
    """

    def __init__(
        self, scores: ScoreStore, names: Sequence[str], blocks: Sequence[str]
    ) -> None:
        self.source = scores
        self._keys = {name: ScoreKey(name, tuple(blocks)) for name in names}
        scores.require(self._keys.values())

    @property
    def scores(self) -> Table:
        """The score of each strategy (columns) in each replicate or split (rows)."""
        source = self.source
        columns = {
            n: source.combine_by_repeat({key: 1}) for n, key in self._keys.items()
        }
        frame = pd.DataFrame(columns)
        frame = frame.rename_axis(index=source.repeat_name, columns="strategy")
        return make_table(frame, f"{self.heading} {source.design}", axis=source.label)

    def table(self) -> Table:
        """Score each strategy. To judge a difference, use :meth:`compare`.

        Returns:
            ``estimate``, ``low``, ``high`` and ``se`` for each strategy.
        """
        rows = {name: {key: 1} for name, key in self._keys.items()}
        return self.source.tabulate(rows, "strategy", self.heading, self.source.label)

    def compare(self, first: str, second: str) -> Estimate:
        """Estimate the paired difference between two strategies.

        Args:
            first: The name of one strategy.
            second: The name of another.

        Returns:
            The first one's score minus the second one's.

        Raises:
            ValueError: If a name is unknown, or the two are the same.
        """
        weights = self._make_weights(first, second)
        return self.source.estimate(weights, self.describe_difference(first, second))

    def differences(self, reference: str | None = None) -> Table:
        """Estimate the paired differences between the strategies.

        Args:
            reference: The strategy to subtract from each other one. By default, every
                pair is compared.

        Returns:
            ``estimate``, ``low``, ``high`` and ``se`` for each pair.

        Raises:
            ValueError: If ``reference`` is unknown.
        """
        pairs = list(combinations(self._keys, 2))
        if reference is not None:
            check_choice("reference", reference, self._keys)
            pairs = [(name, reference) for name in self._keys if name != reference]
        rows = {" − ".join(map(str, pair)): self._make_weights(*pair) for pair in pairs}
        quantity = self.describe_difference("the first", "the second")
        axis = f"Difference in {self.source.label}"
        return self.source.tabulate(rows, "difference", quantity, axis)

    @property
    def heading(self) -> str:
        """The metric, its units and its direction.

        :meta private:
        """
        return f"{self.source.label}; {describe_direction(self.source.metric)}."

    def describe_difference(self, first: str, second: str) -> str:
        """Return the sentence that says which sign favours ``first``.

        :meta private:
        """
        sign = "positive" if self.source.metric.greater_is_better else "negative"
        return f"{self.source.label} of {first} minus {second}; {sign} favours {first}."

    def _make_weights(self, first: str, second: str) -> Weights:
        check_choice("first", first, self._keys)
        check_choice("second", second, [name for name in self._keys if name != first])
        return {self._keys[first]: 1, self._keys[second]: -1}

    def __repr__(self) -> str:
        return repr(self.table().round(DISPLAY_DECIMALS))

    def _repr_html_(self) -> str:
        return self.table().round(DISPLAY_DECIMALS)._repr_html_()
