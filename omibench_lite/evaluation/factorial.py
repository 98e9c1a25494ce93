"""One-at-a-time and full factorial designs over a scenario."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..results.comparison import Comparison
from ..results.estimate import Estimate
from ..simulation.scenario import Scenario
from ..utils.tables import Table, make_table
from ..utils.validation import check_type, format_items, resolve_seed
from .replicates import benchmark

#: Each factor's levels: a list of values, or a mapping from labels to values.
type Factors = Mapping[str, Sequence[object] | Mapping[Hashable, object]]
#: One level's label for each factor.
type Cell = tuple[Hashable, ...]
type _LabelledLevels = dict[str, dict[Hashable, object]]

# At a second or more for each benchmark, a larger design is probably a mistake.
MAX_CELL_COUNT = 1000


@dataclass(repr=False, eq=False)
class Design:
    """Benchmarks of several variants, which share their random draws.

    :func:`factorial` and :func:`one_at_a_time` return it. A cell is a tuple with one
    level of each factor.

    Args:
        levels: The labels of each factor's levels, the reference level first.
        scenarios: The :class:`Scenario` of each cell.
        cells: The :class:`Comparison` of each cell.
    """

    levels: dict[str, list[Hashable]]
    scenarios: dict[Cell, Scenario]
    cells: dict[Cell, Comparison]

    @property
    def scores(self) -> Table:
        """One tidy table, with a row for each cell, replicate and strategy."""
        by_cell = {cell: result.scores.stack() for cell, result in self.cells.items()}
        scores = pd.Series(pd.concat(by_cell, names=list(self.levels)), name="score")
        return self._add_caption(scores.reset_index(), self._reference.heading)

    def table(self) -> Table:
        """Tabulate the mean scores.

        Returns:
            A row for each cell, and a column for each strategy.
        """
        frame = pd.DataFrame([result.scores.mean() for result in self.cells.values()])
        return self._add_caption(self._index_by_cell(frame), self._reference.heading)

    def compare(self, first: str, second: str) -> Table:
        """Estimate the paired difference between two strategies in each cell.

        Args:
            first: The name of a strategy.
            second: The name of the strategy whose score is subtracted.

        Returns:
            For each cell, the ``estimate``, its confidence interval and its ``se``.

        Raises:
            ValueError: If a name is unknown, or the two are the same.
        """
        rows = [result.compare(first, second).row() for result in self.cells.values()]
        frame = self._index_by_cell(pd.DataFrame(rows))
        quantity = self._reference.describe_difference(first, second)
        return self._add_caption(frame, quantity, "Difference in ", has_interval=True)

    def leaders(self) -> Table:
        """Find the best strategy in each cell.

        Returns:
            For each cell, the ``leader``, the ``next`` best strategy, the ``lead`` over
            it with its ``se``, and whether the leader's difference from every other
            strategy is statistically significant (``resolved``).

        Raises:
            ValueError: If the design has only one strategy.
        """
        source = self._reference.source
        rows = []
        for result in self.cells.values():
            ranked = (source.metric.sign * result.scores.mean()).sort_values()
            leader, *others = ranked.index[::-1]
            if not others:
                raise ValueError("leaders needs at least 2 strategies; got 1.")
            differences = [result.compare(leader, other) for other in others]
            rows.append(
                {
                    "leader": leader,
                    "next": others[0],
                    "lead": abs(differences[0].estimate),
                    "se": differences[0].se,
                    "resolved": all(each.resolved for each in differences),
                }
            )
        frame = self._index_by_cell(pd.DataFrame(rows))
        quantity = (
            f"The best strategy, and its lead in {source.label}; resolved means that "
            "its lead over every other strategy is statistically significant."
        )
        return self._add_caption(frame, quantity, "Lead in ", has_interval=True)

    def effects(self, first: str, second: str) -> Table:
        """Estimate how each level, against its factor's first, moves a difference.

        In a factorial design a main effect is averaged over the other factors, and
        an interaction is how much one factor's effect changes with another's level.

        Args:
            first: The name of a strategy.
            second: The name of the strategy whose score is subtracted.

        Returns:
            For each effect, the ``estimate``, its confidence interval and its ``se``.

        Raises:
            ValueError: If a name is unknown, or the two are the same.
        """
        by_cell = [each.compare(first, second).values for each in self.cells.values()]
        differences = pd.concat(by_cell, axis=1)
        rows = {}
        for term in self._list_terms():
            label = " × ".join(
                f"{name}: {self.levels[name][0]} → {level}"
                for name, level in term.items()
            )
            weights = [self._compute_contrast_weight(cell, term) for cell in self.cells]
            values = differences @ np.array(weights)
            rows[label] = Estimate.from_replicates(values, "").row()
        frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis("effect")
        difference = self._reference.describe_difference(first, second)
        return self._add_caption(
            frame,
            f"The change in this difference: {difference}",
            "Change in the difference in ",
            has_interval=True,
        )

    @property
    def _reference(self) -> Comparison:
        return next(iter(self.cells.values()))

    @property
    def _is_full_factorial(self) -> bool:
        return len(self.cells) == prod(map(len, self.levels.values()))

    def _list_terms(self) -> list[dict[str, Hashable]]:
        """Return the main effects and the estimable interactions, as their levels."""
        max_order = len(self.levels) if self._is_full_factorial else 1
        return [
            dict(zip(names, chosen, strict=True))
            for order in range(1, max_order + 1)
            for names in combinations(self.levels, order)
            for chosen in product(*(self.levels[name][1:] for name in names))
        ]

    def _compute_contrast_weight(self, cell: Cell, term: dict[str, Hashable]) -> float:
        weight = 1.0
        for level, (name, levels) in zip(cell, self.levels.items(), strict=True):
            is_reference = level == levels[0]
            if name in term:
                if is_reference:
                    weight = -weight
                elif level != term[name]:
                    return 0.0
            elif self._is_full_factorial:
                weight /= len(levels)
            elif not is_reference:
                return 0.0
        return weight

    def _index_by_cell(self, frame: pd.DataFrame) -> pd.DataFrame:
        index = pd.MultiIndex.from_tuples(list(self.cells), names=list(self.levels))
        return frame.set_axis(index)

    def _add_caption(
        self,
        frame: pd.DataFrame,
        quantity: str,
        axis_prefix: str = "",
        *,
        has_interval: bool = False,
    ) -> Table:
        source = self._reference.source
        design = source.design
        if "n_train" in self.levels:  # the cells' own captions differ in sample size
            design = f"{len(self._reference.scores):,} paired replicates."
        caption = f"{quantity} In each cell: {design}"
        if has_interval:
            caption += f" {source.interval}"
        return make_table(frame, caption, axis=axis_prefix + source.label)

    def __repr__(self) -> str:
        return repr(self.table().round(4))


def factorial(
    scenario: Scenario,
    factors: Factors,
    strategies: Mapping[str, BaseEstimator],
    **options: Any,
) -> Design:
    """Benchmark every combination of the factors' levels.

    See :doc:`/notebooks/16_factorial_designs`.

    Args:
        scenario: The scenario to vary.
        factors: The levels of each factor, as a list or as a mapping from labels to
            values. A factor is ``"n_train"``, a property of the scenario (``"rho"``),
            or one block's (``"sizes.B"``).
        strategies: The scikit-learn estimators to compare, by name.
        **options: Further arguments of :func:`benchmark`.

    Returns:
        The benchmark of each cell.

    Raises:
        TypeError: If ``scenario`` is not a :class:`Scenario`.
        ValueError: If a factor is unknown or has fewer than 2 levels, a level is
            invalid, the cells differ in outcome type, or there are over 1,000 cells.

    Example:
        >>> import omibench_lite as ob
        >>> factors = {"rho": [0.75, 0.3], "sizes.B": [12, 4]}
        >>> strategies = {"early": ob.EarlyIntegration()}
        >>> list(ob.factorial(ob.BASELINE, factors, strategies, replicates=2).cells)
        [(0.75, 12), (0.75, 4), (0.3, 12), (0.3, 4)]
    """
    levels = _label_levels(factors)
    cell_count = prod(map(len, levels.values()))
    if cell_count > MAX_CELL_COUNT:
        raise ValueError(
            f"factors may give at most {MAX_CELL_COUNT} cells; got {cell_count:,}. Use "
            "fewer levels, or one_at_a_time."
        )
    return _run_design(scenario, levels, product(*levels.values()), strategies, options)


def one_at_a_time(
    scenario: Scenario,
    factors: Factors,
    strategies: Mapping[str, BaseEstimator],
    **options: Any,
) -> Design:
    """Benchmark the factors' first levels, and every change of a single factor.

    See :doc:`/notebooks/16_factorial_designs`.

    Args:
        scenario: The scenario to vary.
        factors: The levels of each factor, as in :func:`factorial`.
        strategies: The scikit-learn estimators to compare, by name.
        **options: Further arguments of :func:`benchmark`.

    Returns:
        The benchmark of each cell.

    Raises:
        TypeError: If ``scenario`` is not a :class:`Scenario`.
        ValueError: If a factor is unknown or has fewer than 2 levels, a level is
            invalid, or the cells differ in outcome type.

    Example:
        >>> import omibench_lite as ob
        >>> factors = {"rho": [0.75, 0.3], "sizes.B": [12, 4]}
        >>> strategies = {"early": ob.EarlyIntegration()}
        >>> list(ob.one_at_a_time(ob.BASELINE, factors, strategies, replicates=2).cells)
        [(0.75, 12), (0.3, 12), (0.75, 4)]
    """
    levels = _label_levels(factors)
    reference = {name: next(iter(labels)) for name, labels in levels.items()}
    cells = [
        tuple((reference | {name: label}).values())
        for name, labels in levels.items()
        for label in labels
    ]
    return _run_design(scenario, levels, dict.fromkeys(cells), strategies, options)


def _label_levels(factors: Factors) -> _LabelledLevels:
    if not factors:
        raise ValueError(
            f"factors must be non-empty, as in {{'rho': [0.75, 0.3]}}; got {factors!r}."
        )
    levels = {}
    for name, given in factors.items():
        labelled: dict[Hashable, object] = {}
        if isinstance(given, Mapping):
            labelled = dict(given)
        elif pd.api.types.is_list_like(given):
            labelled = {_make_label(value): value for value in given}
        if len(labelled) < 2:
            raise ValueError(
                f"factors[{name!r}] needs at least 2 distinct levels; got {given!r}."
            )
        # pandas would take None in an index as a missing value.
        levels[name] = {
            "None" if label is None else label: value
            for label, value in labelled.items()
        }
    return levels


def _make_label(value: object) -> Hashable:
    return value if pd.api.types.is_scalar(value) else str(value)


def _apply_levels(scenario: Scenario, values: Mapping[str, object]) -> Scenario:
    # One block's setting goes last, so that a setting for all blocks cannot undo it.
    for name in sorted(values, key=lambda name: "." in name):
        setting, _, block = name.partition(".")
        value = {block: values[name]} if block else values[name]
        scenario = scenario.vary(**{setting: value})
    return scenario


def _run_design(
    scenario: Scenario,
    levels: _LabelledLevels,
    cells: Iterable[Cell],
    strategies: Mapping[str, BaseEstimator],
    options: dict[str, Any],
) -> Design:
    check_type("scenario", scenario, Scenario, "a Scenario, such as BASELINE")
    options = options | {"random_state": resolve_seed(options.get("random_state", 0))}
    scenarios = {}
    cell_options = {}
    for cell in cells:  # all are built first, so that an invalid level fails at once
        labels = zip(levels, cell, strict=True)
        values = {name: levels[name][label] for name, label in labels}
        cell_options[cell] = dict(options)
        if "n_train" in values:
            cell_options[cell]["n_train"] = values.pop("n_train")
        scenarios[cell] = _apply_levels(scenario, values)
    outcome_types = sorted({each.outcome_type.name for each in scenarios.values()})
    if len(outcome_types) > 1:
        raise ValueError(
            "factors must give every cell the same outcome type, so that one metric "
            f"applies; got {format_items(outcome_types)}. Run a design for each."
        )
    results = {
        cell: benchmark(variant, strategies, **cell_options[cell])
        for cell, variant in scenarios.items()
    }
    return Design({name: list(levels[name]) for name in levels}, scenarios, results)
