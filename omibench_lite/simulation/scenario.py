"""A scenario: the rules by which studies are simulated."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..data.study import Study
from ..outcomes.base import OutcomeType
from ..utils.tables import Table, make_table
from ..utils.validation import (
    check_blocks,
    check_choice,
    check_count,
    check_number,
    check_type,
    check_value_count,
    resolve_seed,
)
from .latent_model import Factor, LatentModel, MarkerFactor, NoExactAnswer
from .modifiers import FrozenDict, ScenarioModifier
from .outcome_models import OutcomeModel, check_outcome_settings, make_outcome_model
from .pilot import estimate_scenario_settings
from .sampling import Draw, fill_draw, format_feature_name, make_feature_tables

#: A number for each of some pairs of blocks.
type PairValues = Mapping[tuple[str, str], float]

# A quantile of this many outcomes gives a prevalence within about 0.001.
REFERENCE_SAMPLE_COUNT = 400_000
# A correlation matrix with a smaller eigenvalue is singular up to rounding error.
MIN_CORRELATION_EIGENVALUE = 1e-10
# ``changes`` compares and shows values at this precision.
DISPLAY_DECIMALS = 4


class _PropertyKey(NamedTuple):
    """What one row of ``Scenario.changes`` is about."""

    name: str
    subject: str


type _Properties = dict[_PropertyKey, float | str]


@dataclass(frozen=True)
class Scenario:
    """Blocks of noisy features around latent signals, and an outcome made from those.

    Feature j of block b is √ρ U_b + √(1 - ρ) ε_bj, and the outcome is the sum of
    signal_b × U_b, plus noise. Every U and ε is standard normal.

    See :doc:`/notebooks/01_blocks`.

    Args:
        sizes: The number of features in each block.
        signal: The outcome's coefficient on each block's latent signal.
        rho: The correlation between two features of a block: one value, or one a block.
        noise_sd: The SD of the outcome's own noise.
        latent_corr: Correlations between latent signals, as in ``{("A", "B"): 0.9}``.
        interactions: Coefficients of products of two latent signals, in the same form.
        prevalence: Makes the outcome 1 for this top proportion of its values, else 0.
        parts: Modifiers, such as :class:`MissingValues`; see :meth:`add`.
        event_share: Makes the outcome a survival time, shorter for a higher value. This
            proportion of the events is observed, and the rest are censored at random.
        origin: The default reference of :meth:`changes`, which :meth:`vary` sets.

    Raises:
        TypeError: If a setting has the wrong type.
        ValueError: If a setting is out of range or names an unknown block, or if
            ``latent_corr`` does not form a correlation matrix.

    Example:
        >>> import omibench_lite as ob
        >>> scenario = ob.Scenario({"rna": 12, "lipid": 4}, {"rna": 0.5, "lipid": 1})
        >>> scenario.sample(100, random_state=0).X.shape
        (100, 16)
        >>> round(scenario.best_score("r2", ["lipid"]), 3)
        0.41
    """

    sizes: Mapping[str, int]
    signal: Mapping[str, float]
    rho: float | Mapping[str, float] = 0.75
    noise_sd: float = 1.0
    latent_corr: PairValues = field(default_factory=dict)
    interactions: PairValues = field(default_factory=dict)
    prevalence: float | None = None
    parts: Sequence[ScenarioModifier] = ()
    event_share: float | None = None
    origin: Scenario | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        check_type("sizes", self.sizes, Mapping, "a dictionary like {'A': 4}")
        if not self.sizes or not all(isinstance(block, str) for block in self.sizes):
            raise ValueError(f"sizes must have strings as keys; got {self.sizes!r}.")
        for block, size in self.sizes.items():
            check_count(f"sizes[{block!r}]", size, 1)
        self._check_block_values("signal", self.signal, -np.inf, np.inf)
        self._check_block_values("rho", self.rho, 0, 1)
        check_number("noise_sd", self.noise_sd, 0)
        check_outcome_settings(self.prevalence, self.event_share)
        pair_values = {
            "latent_corr": _normalize_pairs("latent_corr", self.latent_corr, limit=1),
            "interactions": _normalize_pairs("interactions", self.interactions),
        }
        for name, pairs in pair_values.items():
            check_blocks(name, [block for pair in pairs for block in pair], self.sizes)
        immutable = {
            "sizes": FrozenDict(self.sizes),
            "signal": FrozenDict(self._broadcast_to_blocks(self.signal)),
            "rho": FrozenDict(self.rho) if isinstance(self.rho, Mapping) else self.rho,
            "parts": self._validate_modifiers(),
            **pair_values,
        }
        for name, value in immutable.items():
            object.__setattr__(self, name, value)
        eigenvalues = np.linalg.eigvalsh(self.latent_model.correlation)
        if eigenvalues[0] <= MIN_CORRELATION_EIGENVALUE:
            raise ValueError(
                "latent_corr must form a positive definite correlation matrix; got "
                f"{self.latent_corr}. Move the correlations towards zero."
            )

    @classmethod
    def from_study(cls, pilot: Study, *, outcome: str | None = None) -> Self:
        """Fit a scenario to a pilot's block sizes, redundancy, overlap and signal.

        A block's latent signal stands for all that the block predicts, along its first
        principal component or, by cross-validation, in any other direction. The Bayes
        risk is therefore close to what a linear model achieves in the pilot, and a
        larger study may achieve more. To plan for another signal, use :meth:`vary`.

        Args:
            pilot: A study of at least 20 samples.
            outcome: ``"continuous"``, ``"classes"`` or ``"survival"``; by default it
                is inferred from the values.

        Returns:
            The fitted scenario.

        Raises:
            TypeError: If ``pilot`` is not a :class:`Study`.
            ValueError: If it is too small, has a constant block, or has more than two
                classes.
        """
        return cls(**estimate_scenario_settings(pilot, outcome))

    def vary(self, **changes: Any) -> Self:
        """Make a variant. Blocks and pairs that a change omits keep their values.

        Args:
            **changes: New values for the arguments of :class:`Scenario`.

        Returns:
            The variant, which shares the random draws that the changes do not affect.

        Raises:
            ValueError: If a name is unknown, or a value is invalid.
        """
        for name, value in changes.items():
            check_choice("A property to vary", name, _SETTING_NAMES)
            current = getattr(self, name)
            if name in ("latent_corr", "interactions"):
                changes[name] = {**current, **_normalize_pairs(name, value)}
            elif name in ("sizes", "signal", "rho") and isinstance(value, Mapping):
                changes[name] = {**self._broadcast_to_blocks(current), **value}
            elif name == "sizes":
                changes[name] = self._broadcast_to_blocks(value)
        return replace(self, origin=self.origin or self, **changes)

    def add(self, *parts: ScenarioModifier) -> Self:
        """Make a variant with more modifiers.

        Args:
            *parts: Modifiers, such as ``MissingValues({"A": 0.2})``.

        Returns:
            The variant.

        Raises:
            ValueError: If a modifier names an unknown block, or repeats a type that
                does not append features.
        """
        return self.vary(parts=(*self.parts, *parts))

    def sample(self, n: int, random_state: int | None = None) -> Study:
        """Simulate one study from the training population.

        Args:
            n: The number of samples.
            random_state: The seed, or ``None`` for a new one.

        Returns:
            The study.

        Raises:
            ValueError: If ``n`` is not a positive integer, or the study is too large.
        """
        check_count("n", n, 1)
        draw = self.draw_replicates(random_state, [0], n, 0)
        return self._make_study(draw, is_test=False)

    def train_test(
        self,
        n_train: int,
        n_test: int,
        random_state: int | None = None,
        replicate: int = 0,
    ) -> tuple[Study, Study]:
        """Simulate the training and test studies of one replicate of a benchmark.

        Args:
            n_train: The number of training samples.
            n_test: The number of test samples.
            random_state: The seed, or ``None`` for a new one.
            replicate: The index of the replicate of :func:`benchmark` with that seed.

        Returns:
            The training study and the test study.

        Raises:
            ValueError: If a count is invalid, or the studies are too large.
        """
        check_count("n_train", n_train, 1)
        check_count("n_test", n_test, 1)
        check_count("replicate", replicate, 0)
        draw = self.draw_replicates(random_state, [replicate], n_train, n_test)
        training = self._make_study(draw, is_test=False)
        return training, self._make_study(draw, is_test=True)

    def describe(self) -> Table:
        """Tabulate the factors.

        Returns:
            A row for each factor, indexed by block, with its ``size``, ``rho``,
            ``signal`` and reliability (``recovered``).
        """
        factors = self.latent_model.factors
        frame = pd.DataFrame(map(vars, factors))
        frame["recovered"] = [factor.reliability for factor in factors]
        caption = (
            "Recovered is the reliability: the proportion of a latent signal's "
            "variance that its features explain."
        )
        if len(self.list_markers()) > 0:
            caption += " In a row of markers, signal is each one's coefficient × √size."
        return make_table(frame.set_index("block"), caption)

    def list_markers(self) -> pd.MultiIndex:
        """Name the features that :class:`SparseSignal` added.

        Returns:
            Pairs of (block, feature), which index the columns of ``study.X`` and a
            fitted strategy's ``coef_``. It is empty if there are no markers.
        """
        model = self.latent_model
        factor_columns = zip(model.factors, model.list_factor_columns(), strict=True)
        markers = [
            (factor.block, format_feature_name(factor.block, column))
            for factor, columns in factor_columns
            if isinstance(factor, MarkerFactor)
            for column in columns
        ]
        return pd.MultiIndex.from_tuples(markers, names=["block", "feature"])

    def changes(self, reference: Scenario | None = None) -> Table:
        """Tabulate the settings that were changed, and their consequences.

        Args:
            reference: The scenario to compare with; by default, the one from which
                the first :meth:`vary` started.

        Returns:
            The values ``before`` and ``after``, indexed by ``role`` ("changed" or
            "follows"), ``property`` and ``of``.
        """
        reference = reference or self.origin or self
        settings = _find_differences(reference._list_settings(), self._list_settings())
        consequences = _find_differences(
            reference._list_consequences(), self._list_consequences()
        )
        names = list(dict.fromkeys(key.name for key in settings))
        caption = "Nothing changed."
        if len(names) == 1:
            caption = f"One property changed: {names[0]}."
        elif names:
            caption = (
                f"{len(names)} properties changed at once ({', '.join(names)}), so "
                "a different result cannot be attributed to any one of them."
            )
        rows = [("changed", *key, *values) for key, values in settings.items()]
        rows += [("follows", *key, *values) for key, values in consequences.items()]
        columns = ["role", "property", "of", "before", "after"]
        frame = pd.DataFrame(rows, columns=columns, dtype=object)  # 12 is not 12.0
        return make_table(frame.set_index(columns[:3]), caption)

    def best_score(self, metric: str, blocks: Collection[str] | None = None) -> float:
        """Compute the Bayes risk: the score of the optimal predictor.

        Args:
            metric: ``"mse"``, ``"rmse"`` or ``"r2"``; for a binary outcome,
                ``"log_loss"`` or ``"brier"``; for survival, ``"c_index"``.
            blocks: The blocks that the predictor may use; by default, all.

        Returns:
            The score in the test population.

        Raises:
            NoExactAnswer: If this scenario has no closed form.
            ValueError: If the metric or a block is unknown.
        """
        selected = self.sizes if blocks is None else blocks
        selected = check_blocks("blocks", selected, self.sizes)
        return self.outcome_model.compute_bayes_risk(metric, selected)

    @cached_property
    def latent_model(self) -> LatentModel:
        """The Gaussian model, with every modifier applied.

        :meta private:
        """
        rho = self._broadcast_to_blocks(self.rho)
        factors = [
            Factor(block, size, rho[block], self.signal[block])
            for block, size in self.sizes.items()
        ]
        for modifier in self.parts:
            factors += modifier.make_factors()
        model = LatentModel(factors, self.noise_sd)
        for pair, correlation in self.latent_corr.items():
            indices = [model.get_factor_index(block) for block in pair]
            model.correlation[indices, indices[::-1]] = correlation
        for pair, coefficient in self.interactions.items():
            indices = [model.get_factor_index(block) for block in pair]
            model.quadratic[indices, indices[::-1]] = coefficient / 2
        for modifier in sorted(self.parts, key=lambda each: each.reads_modified_model):
            modifier.modify_model(model)
        return model

    @cached_property
    def outcome_model(self) -> OutcomeModel:
        """How the continuous outcome is observed.

        :meta private:
        """
        return make_outcome_model(
            self.prevalence,
            self.event_share,
            self.latent_model,
            self._simulate_reference_sample,
        )

    @property
    def outcome_type(self) -> OutcomeType:
        """The type with which strategies fit and score the outcome.

        :meta private:
        """
        return self.outcome_model.outcome_type

    @property
    def feature_count(self) -> int:
        """The number of features in all blocks, with those that modifiers append."""
        return sum(factor.size for factor in self.latent_model.factors)

    def draw_replicates(
        self, seed: int | None, replicates: Sequence[int], n_train: int, n_test: int
    ) -> Draw:
        """Simulate several replicates at once, as arrays.

        :meta private:

        Returns:
            The features and the encoded outcome, with replicates on the first axis.
        """
        check_value_count((n_train + n_test) * self.feature_count)
        draw = Draw(resolve_seed(seed), replicates, n_train, n_test)
        fill_draw(draw, self.latent_model, self.parts)
        draw.y = self.outcome_model.observe_outcome(draw)
        return draw

    def _simulate_reference_sample(self) -> Draw:
        """Draw many continuous outcomes, with as few features as possible."""
        modifiers = [each for part in self.parts for each in part.minimize_features()]
        minimal = self.vary(sizes=1, parts=modifiers)
        draw = Draw(0, [0], REFERENCE_SAMPLE_COUNT, 0)
        fill_draw(draw, minimal.latent_model, modifiers)
        return draw

    def _make_study(self, draw: Draw, *, is_test: bool) -> Study:
        """Convert the training or test samples of the first replicate to a study."""
        rows = slice(draw.n_train, None) if is_test else slice(draw.n_train)
        # Samples of different seeds, replicates or roles never share an ID.
        prefix = f"s{draw.seed}r{draw.replicates[0]}{'t' if is_test else ''}"
        y = draw.y[0, rows]
        ids = pd.Index([f"{prefix}-{row:04d}" for row in range(len(y))], name="sample")
        tables = make_feature_tables(draw, 0)
        metadata = {name: values[0, rows] for name, values in draw.metadata.items()}
        # Row-major, as in any other study, since splits copy rows.
        blocks = {
            name: pd.DataFrame(
                table.to_numpy()[rows].copy(), ids, table.columns, copy=False
            )
            for name, table in tables.items()
        }
        study = Study.unchecked(
            blocks=blocks,
            y=self.outcome_model.format_outcome(y, ids),
            metadata=pd.DataFrame(metadata, ids),
        )
        if draw.groups is not None:
            people = [f"{prefix}-p{person:04d}" for person in draw.groups[rows]]
            study.groups = pd.Series(people, ids, name="person")
        return study

    def _broadcast_to_blocks(
        self, value: float | Mapping[str, float]
    ) -> Mapping[str, float]:
        return value if isinstance(value, Mapping) else dict.fromkeys(self.sizes, value)

    def _check_block_values(
        self, name: str, value: float | Mapping[str, float], low: float, high: float
    ) -> None:
        if not isinstance(value, Mapping):
            check_number(name, value, low, high)
            return
        check_blocks(name, value, self.sizes)
        for block in self.sizes:
            if block not in value:
                raise ValueError(
                    f"{name} must have a value for every block in sizes; got none for "
                    f"{block!r}."
                )
            check_number(f"{name}[{block!r}]", value[block], low, high)

    def _validate_modifiers(self) -> tuple[ScenarioModifier, ...]:
        given = self.parts if isinstance(self.parts, Iterable) else [self.parts]
        modifiers: list[ScenarioModifier] = []
        for modifier in given:
            expected = "a modifier, such as Shift({'A': 1})"
            check_type("Each item of parts", modifier, ScenarioModifier, expected)
            name = type(modifier).__name__
            check_blocks(name, modifier.blocks(), self.sizes)
            if not modifier.is_repeatable and type(modifier) in map(type, modifiers):
                raise ValueError(
                    f"parts may hold one {name}; got a second, {modifier!r}. Name all "
                    "its blocks in one."
                )
            modifiers.append(modifier)
        return tuple(modifiers)

    def _list_settings(self) -> _Properties:
        settings: _Properties = {}
        values = {name: getattr(self, name) for name in _SETTING_NAMES}
        values["rho"] = self._broadcast_to_blocks(self.rho)
        for name, value in values.items():
            if isinstance(value, Mapping):
                for key, entry in value.items():
                    subject = key if isinstance(key, str) else ", ".join(key)
                    settings[_PropertyKey(name, subject)] = round(
                        entry, DISPLAY_DECIMALS
                    )
            elif isinstance(value, tuple):
                for modifier in value:
                    subject = modifier.format_settings()
                    settings[_PropertyKey(type(modifier).__name__, subject)] = "on"
            elif value is not None:
                settings[_PropertyKey(name, "outcome")] = round(value, DISPLAY_DECIMALS)
        return settings

    def _list_consequences(self) -> _Properties:
        consequences: _Properties = {}
        for factor in self.latent_model.factors[: len(self.sizes)]:
            key = _PropertyKey("recovered signal", factor.block)
            consequences[key] = round(factor.reliability, DISPLAY_DECIMALS)
        metric = self.outcome_type.headline_metric
        for subject, blocks in (("no blocks", []), ("all blocks", list(self.sizes))):
            key = _PropertyKey(self.outcome_model.bayes_risk_label, subject)
            try:
                risk = self.best_score(metric, blocks)
                consequences[key] = round(risk, DISPLAY_DECIMALS)
            except NoExactAnswer:
                consequences[key] = "not known"
        return consequences


def _normalize_pairs(name: str, pairs: PairValues, limit: float = np.inf) -> PairValues:
    """Validate values within ±``limit``, and sort the two blocks of each key."""
    check_type(name, pairs, Mapping, "a dictionary like {('A', 'B'): 0.5}")
    normalized: dict[tuple[str, str], float] = {}
    for pair, value in pairs.items():
        if not isinstance(pair, tuple) or len(pair) != 2 or pair[0] == pair[1]:
            raise ValueError(
                f"Each key of {name} must be two different blocks; got {pair!r}."
            )
        check_number(f"{name}[{pair!r}]", value, -limit, limit, strict=True)
        first, second = sorted(pair, key=str)
        previous = normalized.setdefault((first, second), value)
        if previous != value:
            raise ValueError(
                f"{name} must give the pair {pair!r} one value; got {previous!r} and "
                f"{value!r}."
            )
    return FrozenDict(normalized)


def _find_differences(
    before: _Properties, after: _Properties
) -> dict[_PropertyKey, tuple[float | str, float | str]]:
    return {
        key: (before.get(key, "none"), after.get(key, "none"))
        for key in before | after
        if before.get(key) != after.get(key)
    }


_SETTING_NAMES = [setting.name for setting in fields(Scenario) if setting.compare]

#: Three blocks: A small and strong, B large and redundant, C small and weak.
BASELINE = Scenario({"A": 4, "B": 12, "C": 2}, {"A": 0.90, "B": 0.55, "C": 0.25}, 0.75)
