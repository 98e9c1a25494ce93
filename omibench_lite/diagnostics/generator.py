"""Checks that simulated data have the properties that their scenario specifies."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from ..data.study import Study
from ..outcomes.metrics import compute_unit_deviations
from ..simulation.latent_model import MarkerFactor
from ..simulation.modifiers import (
    BatchEffects,
    MissingBlocks,
    MissingValues,
    RepeatedMeasures,
    ScenarioModifier,
    Shift,
    Subgroups,
)
from ..simulation.scenario import Scenario
from ..utils.tables import Table, make_table
from ..utils.validation import check_type

# A correct row fails with a probability of about 7 in a million.
TOLERANCE_IN_SE = 4.5
# Absorbs rounding error in a quantity that has no sampling error.
ABSOLUTE_TOLERANCE = 1e-9
# Keeps the table readable. A factor's own row checks the mean of all its markers.
MAX_MARKER_ROW_COUNT = 20


def check_generator(
    scenario: Scenario,
    study: Study | None = None,
    test: Study | None = None,
    *,
    n: int = 5000,
    random_state: int = 0,
) -> Table:
    """Compare variances, correlations and outcome associations with their targets.

    Each modifier of the scenario adds its own rows. With interactions or curvature, a
    study of a few hundred samples can fail by chance.

    See :doc:`/notebooks/01_blocks`.

    Args:
        scenario: The scenario that gives the targets.
        study: The data to check; by default, a newly simulated study.
        test: The test study, which is needed with ``study`` to check a :class:`Shift`.
        n: The number of samples to simulate if there is no ``study``.
        random_state: The seed of that simulation.

    Returns:
        The ``target``, ``observed`` value, ``tolerance`` and ``passed`` flag of each
        check, indexed by ``check`` and ``of``.

    Raises:
        TypeError: If ``scenario`` is not a :class:`Scenario`.
        ValueError: If the study lacks features, metadata or a test study that the
            scenario implies.

    Example:
        >>> import omibench_lite as ob
        >>> bool(ob.check_generator(ob.BASELINE)["passed"].all())
        True
    """
    check_type("scenario", scenario, Scenario, "a Scenario, such as BASELINE")
    if study is None:
        study, test = scenario.train_test(n, n, random_state)
    checker = _GeneratorChecker(scenario, study)
    rows = [*checker.check_features(), *checker.check_outcome()]
    rows += checker.check_markers()
    for modifier in scenario.parts:
        rows += checker.check_modifier(modifier, test)
    frame = pd.DataFrame(rows, columns=list(_CheckRow._fields))
    frame["passed"] = (frame["observed"] - frame["target"]).abs() <= frame["tolerance"]
    return make_table(
        frame.set_index(["check", "of"]),
        f"Generator checks on {study.size}; the tolerance is {TOLERANCE_IN_SE} SE. "
        "Variances and correlations are about the intended mean 0 and variance 1.",
    )


class _CheckRow(NamedTuple):
    check: str
    of: str
    target: float
    observed: float
    tolerance: float


class _GeneratorChecker:
    """Yields the rows, from features with the differences between batches removed."""

    def __init__(self, scenario: Scenario, study: Study) -> None:
        self.scenario = scenario
        self.study = study
        # A latent model describes the test population, and a study the training one.
        unshifted = [part for part in scenario.parts if not isinstance(part, Shift)]
        self.outcome_model = scenario.vary(parts=unshifted).outcome_model
        self.model = self.outcome_model.latent_model
        self.batch_effects = next(
            (part for part in scenario.parts if isinstance(part, BatchEffects)),
            BatchEffects({}),
        )
        self.response = self.outcome_model.extract_response(study.y)
        self._check_feature_counts()
        # One entry for each factor.
        self.names: list[str] = []
        self.features: list[pd.DataFrame] = []
        factor_columns = self.model.list_factor_columns()
        for factor, columns in zip(self.model.factors, factor_columns, strict=True):
            suffix = f"{columns.start + 1}–{columns.stop}" if columns.start > 0 else ""
            self.names.append(factor.block + suffix)
            self.features.append(self._extract_features(factor.block, columns))

    def check_features(self) -> Iterator[_CheckRow]:
        for index, name in enumerate(self.names):
            features = self.features[index]
            squares = (features**2).sum(axis=1)
            count = features.count(axis=1)
            yield from self._check_mean("variance", name, squares / count, 1.0)
            products = (features.sum(axis=1) ** 2 - squares).where(count > 1)
            mean_product = products / (count**2 - count)
            rho = self.model.factors[index].rho
            yield from self._check_mean("correlation within", name, mean_product, rho)
        for first, second in combinations(range(len(self.scenario.sizes)), 2):
            yield from self._check_mean(
                "latent correlation",
                f"{self.names[first]}, {self.names[second]}",
                self._estimate_latent(first) * self._estimate_latent(second),
                self.model.correlation[first, second],
            )

    def check_outcome(self) -> Iterator[_CheckRow]:
        model = self.model
        for check, proportion in self.outcome_model.expected_proportions.items():
            yield from self._check_mean(
                check, "outcome", self.response, proportion, trial_count=1
            )
        for index, target in enumerate(self._compute_feature_covariances()):
            values = self.features[index].mean(axis=1) * self.response
            name = self.names[index]
            yield from self._check_mean("covariance with outcome", name, values, target)
        if not self.outcome_model.is_directly_observed:
            return
        centered = self.response - np.trace(model.quadratic @ model.correlation)
        variance = model.outcome_variance + self.batch_effects.confounding**2
        yield from self._check_mean(
            "outcome variance", "outcome", centered**2, variance
        )
        third_moments = 2 * model.correlation @ model.quadratic @ model.correlation
        for first, second in np.argwhere(np.triu(model.quadratic)).tolist():
            yield from self._check_mean(
                "curvature" if first == second else "interaction",
                f"{self.names[first]} × {self.names[second]}",
                self._estimate_latent(first) * self._estimate_latent(second) * centered,
                third_moments[first, second],
            )

    def check_markers(self) -> Iterator[_CheckRow]:
        for index, target in enumerate(self._compute_feature_covariances()):
            if isinstance(self.model.factors[index], MarkerFactor):
                markers = self.features[index].iloc[:, :MAX_MARKER_ROW_COUNT]
                for name, marker in markers.items():
                    yield from self._check_mean(
                        "marker covariance", str(name), marker * self.response, target
                    )

    def check_modifier(
        self, modifier: ScenarioModifier, test: Study | None
    ) -> Iterator[_CheckRow]:
        match modifier:
            case MissingValues():
                yield from self._check_missing_values(modifier)
            case MissingBlocks():
                yield from self._check_missing_blocks(modifier)
            case BatchEffects():
                yield from self._check_batch_effects(modifier)
            case RepeatedMeasures():
                yield from self._check_repeated_measures(modifier)
            case Shift():
                yield from self._check_shift(modifier, test)
            case Subgroups():
                yield from self._check_subgroups(modifier)

    def _check_missing_values(self, modifier: MissingValues) -> Iterator[_CheckRow]:
        for block, value_rate in modifier.rates.items():
            block_rate = self.model.missing_block_rates.get(block, 0)
            is_missing = self.study.blocks[block].isna()
            yield from self._check_mean(
                "missing values",
                block,
                is_missing.mean(axis=1),
                block_rate + (1 - block_rate) * value_rate,
                trial_count=is_missing.shape[1],
            )

    def _check_missing_blocks(self, modifier: MissingBlocks) -> Iterator[_CheckRow]:
        for block, block_rate in modifier.rates.items():
            value_rate = self.model.missing_value_rates.get(block, 0)
            is_missing = self.study.blocks[block].isna()
            yield from self._check_mean(
                "missing block",
                block,
                is_missing.all(axis=1),
                block_rate + (1 - block_rate) * value_rate ** is_missing.shape[1],
                trial_count=1,
            )

    def _check_batch_effects(self, modifier: BatchEffects) -> Iterator[_CheckRow]:
        batch = self._get_metadata("batch")
        for block, sd in modifier.sd.items():
            yield self._check_batch_variance(block, sd, batch)
        if self.outcome_model.is_directly_observed:
            offsets = modifier.compute_outcome_offsets()[batch % modifier.batches]
            yield from self._check_mean(
                "confounding", "outcome", self.response * offsets, modifier.confounding
            )

    def _check_batch_variance(
        self, block: str, sd: float, batch: pd.Series
    ) -> _CheckRow:
        """Use a chi-square tolerance, as batch means are too few for a normal one."""
        by_batch = self.study.blocks[block].groupby(batch)
        means = by_batch.mean()
        counts = by_batch.count()
        sampling_variance = (1 / counts[counts > 0]).mean().mean()
        target = sd**2 + sampling_variance
        observed = means.var().mean()
        # Correlated features share sampling error, which lowers the degrees of freedom.
        rho = max(each.rho for each in self.model.factors if each.block == block)
        batch_count, feature_count = means.shape
        design_effect = (
            1 + (feature_count - 1) * (rho * sampling_variance / target) ** 2
        )
        freedom = (batch_count - 1) * feature_count / design_effect
        probability = stats.norm.cdf(TOLERANCE_IN_SE * np.sign(observed - target))
        tolerance = abs(np.log(stats.chi2.ppf(probability, freedom) / freedom))
        return _CheckRow(
            "log batch variance", block, np.log(target), np.log(observed), tolerance
        )

    def _check_repeated_measures(
        self, modifier: RepeatedMeasures
    ) -> Iterator[_CheckRow]:
        for name, features in zip(self.names, self.features, strict=True):
            if self.study.groups is None:  # no second visits, so the correlation is 0
                previous = features.where(features.isna(), 0.0)
            else:
                previous = features.groupby(self.study.groups).shift()
            values = (features * previous).mean(axis=1)
            yield from self._check_mean(
                "correlation between visits", name, values, modifier.shared
            )

    def _check_shift(self, modifier: Shift, test: Study | None) -> Iterator[_CheckRow]:
        if test is None:
            raise ValueError(
                "test must be the test study if the scenario has a Shift; got None."
            )
        for block in dict.fromkeys(modifier.blocks()):
            factor = self.model.factors[self.model.get_factor_index(block)]
            target = factor.loading * modifier.latent.get(block, 0)
            target += modifier.features.get(block, 0)
            values = test.blocks[block].iloc[:, : factor.size].mean(axis=1)
            batch_shift_count = factor.size * self.batch_effects.batches
            batch_variance = (
                self.batch_effects.sd.get(block, 0) ** 2 / batch_shift_count
            )
            yield from _compare_mean(
                "test mean", block, values, target, test.groups, 0, batch_variance
            )

    def _check_subgroups(self, modifier: Subgroups) -> Iterator[_CheckRow]:
        is_member = self._get_metadata("subgroup")
        yield from self._check_mean(
            "subgroup share", "samples", is_member, modifier.share, trial_count=1
        )
        if not self.outcome_model.is_directly_observed:
            return
        difference = modifier.compute_signal_difference(self.model)
        subgroup_signal = self.model.signal + (1 - modifier.share) * difference
        for block in modifier.signal:
            index = self.model.get_factor_index(block)
            values = (self._estimate_latent(index) * self.response)[is_member]
            target = self.model.correlation[index] @ subgroup_signal
            yield from self._check_mean("signal in subgroup", block, values, target)

    def _check_mean(
        self,
        check: str,
        subject: str,
        values: pd.Series,
        target: float,
        trial_count: int = 0,
    ) -> Iterator[_CheckRow]:
        groups = self.study.groups
        return _compare_mean(check, subject, values, target, groups, trial_count)

    def _compute_feature_covariances(self) -> list[float]:
        """Return, by factor, a feature's covariance with the response, if known."""
        scale = self.outcome_model.covariance_scale
        if scale is None:
            return []
        loadings = np.array([factor.loading for factor in self.model.factors])
        return list(scale * loadings * (self.model.correlation @ self.model.signal))

    def _estimate_latent(self, index: int) -> pd.Series:
        """Return a factor's latent signal plus noise, or NaN if nothing measures it."""
        loading = self.model.factors[index].loading
        return self.features[index].mean(axis=1) / (loading or np.nan)

    def _extract_features(self, block: str, columns: range) -> pd.DataFrame:
        features = self.study.blocks[block].iloc[:, columns.start : columns.stop]
        if block not in self.batch_effects.sd:
            return features
        by_batch = features.groupby(self._get_metadata("batch"))
        residual_sd = (1 - 1 / by_batch.transform("count")) ** 0.5
        return (features - by_batch.transform("mean")) / residual_sd

    def _check_feature_counts(self) -> None:
        for block in self.scenario.sizes:
            expected = sum(f.size for f in self.model.factors if f.block == block)
            blocks = self.study.blocks
            actual = blocks[block].shape[1] if block in blocks else 0
            if actual != expected:
                raise ValueError(
                    f"study must have {expected} features in block {block!r}; got "
                    f"{actual}. Check it against the scenario that generated it."
                )

    def _get_metadata(self, name: str) -> pd.Series:
        if name not in self.study.metadata:
            raise ValueError(
                f"study.metadata must have the column {name!r} for this scenario; got "
                f"{list(self.study.metadata)}."
            )
        return self.study.metadata[name]


def _compare_mean(
    check: str,
    subject: str,
    values: pd.Series,
    target: float,
    groups: pd.Series | None,
    trial_count: int,
    extra_variance: float = 0.0,
) -> Iterator[_CheckRow]:
    """Compare the mean of one value per sample with its target.

    Args:
        check: The name of the check.
        subject: What it is applied to.
        values: One value per sample, or NaN.
        target: The expected mean.
        groups: The independent units, if they are not the samples.
        trial_count: If positive, each value is a proportion of this many trials.
        extra_variance: Variance of the mean that the spread of ``values`` omits.

    Yields:
        One row, or none if fewer than two units have a value.
    """
    values = values.dropna()
    unit_index, units = pd.factorize(
        values.index if groups is None else groups[values.index]
    )
    if len(units) < 2:
        return
    deviations = compute_unit_deviations(values.to_numpy(float), unit_index)
    variance = deviations @ deviations + extra_variance
    if trial_count > 0:  # a rare event may not occur at all, and leave no spread
        variance = max(variance, target * (1 - target) / (trial_count * len(values)))
    tolerance = TOLERANCE_IN_SE * np.sqrt(variance) + ABSOLUTE_TOLERANCE
    yield _CheckRow(check, subject, target, values.mean(), tolerance)
