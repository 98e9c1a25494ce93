"""Whether each assay is worthwhile, from the confidence intervals of its gain."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, partial

import pandas as pd
from scipy import special

from ..evaluation.study import StudySubsets
from ..evaluation.study_scores import MIN_INDEPENDENT_UNITS
from ..outcomes.metrics import Metric
from ..results.intervals import DEFAULT_LEVEL, compute_t_quantile
from ..results.score_store import list_blocks

#: The default minimum worthwhile gain, as a proportion of the error that remains with
#: the covariates and the baseline. For MSE it is a partial R².
DEFAULT_ERROR_PROPORTION = 0.05
#: A borderline assay's repeats double up to this many, which leaves about a third of
#: the Monte Carlo error of the default three.
MAX_REPEAT_COUNT = 24
#: The confidence with which more repeats must be unable to change a decision.
MONTE_CARLO_LEVEL = 0.9
#: An assay overlaps with others if they leave it less than this proportion of its gain.
OVERLAP_PROPORTION = 0.5
#: The level at which the score test shows that an assay is informative by itself.
SIGNIFICANCE_LEVEL = 0.05
#: The probability with which the suggested sample size should reach a decision.
DECISION_POWER = 0.8

type Panel = tuple[str, ...]


class Decision(StrEnum):
    """Where an assay's gain lies in relation to the minimum worthwhile gain."""

    WORTHWHILE = "worthwhile"
    NOT_WORTHWHILE = "not worthwhile"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Gain:
    """What some blocks add to others. The limits are NaN if there is no interval.

    Attributes:
        estimate: The gain; positive means that the blocks help.
        low: The lower confidence limit.
        high: The upper confidence limit.
        se: The standard error.
        by_partition: The gain in each repeat of the cross-validation.
        unit_count: The number of independent samples or groups that were scored.
        scarcest_count: How many of them have the event, or are in the rarest class.
    """

    estimate: float
    low: float
    high: float
    se: float
    by_partition: tuple[float, ...]
    unit_count: int
    scarcest_count: int

    @property
    def monte_carlo_margin(self) -> float:
        """How far unlimited repeats could move the estimate and its limits."""
        count = len(self.by_partition)
        if count < 2:
            return 0.0
        se = statistics.stdev(self.by_partition) / count**0.5
        return compute_t_quantile(count, MONTE_CARLO_LEVEL) * se

    def estimate_units_needed(self, minimum_gain: float) -> float:
        """Return the size at which the interval would exclude ``minimum_gain``."""
        if math.isnan(self.low):
            multiple = MIN_INDEPENDENT_UNITS / max(self.scarcest_count, 1)
            return self.unit_count * multiple
        if not self.low <= minimum_gain <= self.high:
            return self.unit_count
        distance = minimum_gain - self.estimate
        if distance == 0:
            return math.inf
        # As in compute_wilson_interval, the variance has a part that is proportional to
        # the gain and falls as 1 / n, and fitted noise, which falls as 1 / n².
        t = compute_t_quantile(self.unit_count, DEFAULT_LEVEL)
        above = self.high - self.estimate
        half_slope = max((above / t) ** 2 - self.se**2, 0) / above
        gain = max(self.estimate, 0)
        noise_variance = max(self.se**2 - 2 * half_slope * gain, 0)
        gain_variance = half_slope * (gain + minimum_gain)
        # Solve noise_variance / m² + gain_variance / m = target for the multiple m.
        target = (distance / (t + special.ndtri(DECISION_POWER))) ** 2
        root = math.sqrt(gain_variance**2 + 4 * target * noise_variance)
        return max(
            self.unit_count * (gain_variance + root) / (2 * target), self.unit_count + 1
        )


@dataclass(frozen=True)
class Assessment:
    """The evidence on one assay.

    Attributes:
        gain: The reported gain: beyond all other assays, or added to the baseline.
        unique: Its gain beyond every assay that could replace it.
        added: Its gain when added to the worthwhile assays, if it is not one of them.
        decision: What follows from these.
    """

    gain: Gain
    unique: Gain
    added: Gain
    decision: Decision

    def is_borderline(self, minimum_gain: float) -> bool:
        """Tell whether other partitions of these samples could change the decision."""
        for gain in (self.gain, self.unique):
            if abs(gain.low - minimum_gain) < gain.monte_carlo_margin:
                return True
        # The larger of the two upper limits decides against an assay.
        gains = (self.unique, self.added)
        return all(g.high - g.monte_carlo_margin < minimum_gain for g in gains) and any(
            g.high + g.monte_carlo_margin > minimum_gain for g in gains
        )

    def is_overlapping(self, minimum_gain: float, p_alone: float) -> bool:
        """Tell whether it would improve the panel, but other assays can replace it."""
        return (
            self.decision is Decision.UNDECIDED
            and self.added.estimate > minimum_gain
            and (self.added.low > 0 or p_alone < SIGNIFICANCE_LEVEL)
            and self.unique.estimate < OVERLAP_PROPORTION * self.added.estimate
        )

    def estimate_units_needed(self, minimum_gain: float) -> float:
        """Return the study size that would settle the gains behind the decision."""
        gains = [self.unique]
        if self.unique.estimate < minimum_gain:
            gains.append(self.added)
        return max(gain.estimate_units_needed(minimum_gain) for gain in gains)


@dataclass(frozen=True)
class Overlap:
    """Undecided assays that carry much of the same information.

    Attributes:
        members: The assays, in the study's order.
        is_needed: Whether their joint gain over the panel is worthwhile.
        sufficient: The members that are estimated to fall short of the whole group by
            less than the minimum gain, the preferred one first: the cheapest or,
            without prices, the one with the largest gain.
    """

    members: Panel
    is_needed: bool
    sufficient: Panel


@dataclass(frozen=True)
class Decisions:
    """The assessment of every assay.

    Attributes:
        subsets: The evaluation, without the extra repeats of borderline assays.
        baseline: The assays that every other one is added to, or ``None`` for ablation.
        minimum_gain: The threshold, in the metric's units.
        assessments: Each assay that is neither kept nor in the baseline.
        alone: Each one's gain beyond the kept blocks only.
    """

    subsets: StudySubsets
    baseline: Panel | None
    minimum_gain: float
    assessments: Mapping[str, Assessment]
    alone: Mapping[str, Gain]

    def list_assays(self, decision: Decision) -> Panel:
        """Return the assays with this decision, in the study's order."""
        return tuple(b for b, a in self.assessments.items() if a.decision is decision)

    @property
    def panel(self) -> Panel:
        """The baseline and the worthwhile assays, in the study's order."""
        selected = (*(self.baseline or ()), *self.list_assays(Decision.WORTHWHILE))
        return tuple(block for block in self.subsets.blocks if block in selected)


def decide_assays(
    subsets: StudySubsets, baseline: Panel | None, minimum_gain: float | None
) -> Decisions:
    """Assess each assay, adding repeats while they could change a decision."""
    fixed = baseline or ()
    assays = [block for block in subsets.blocks if block not in fixed]
    # Fitted in one pass, these share each split's scaled blocks and decompositions.
    subsets.source.require(
        key
        for others in ((), assays if baseline is None else fixed)
        for assay in assays
        for key in subsets.make_addition_weights(assay, others)
    )
    if minimum_gain is None:
        remaining_error = compute_remaining_error(subsets, fixed)
        minimum_gain = DEFAULT_ERROR_PROPORTION * remaining_error
    evaluations = dict.fromkeys(assays, subsets)
    double_repeats = cache(_double_repeats)  # borderline assays share their fits
    while True:
        assessments = _assess_assays(evaluations, baseline, minimum_gain)
        # The user's own splits cannot be repeated, and a large cohort's need not be.
        borderline = [
            assay
            for assay, assessment in assessments.items()
            if 1 < _count_repeats(evaluations[assay]) < MAX_REPEAT_COUNT
            and assessment.is_borderline(minimum_gain)
        ]
        if not borderline:
            alone = _estimate_additions(evaluations, assays, ())
            return Decisions(subsets, baseline, minimum_gain, assessments, alone)
        for assay in borderline:
            evaluations[assay] = double_repeats(evaluations[assay])


def _count_repeats(subsets: StudySubsets) -> int:
    return subsets.source.plan.repeat_count or 1


def _double_repeats(subsets: StudySubsets) -> StudySubsets:
    extended = copy(subsets)
    extended.source = subsets.source.with_repeats(2 * _count_repeats(subsets))
    return extended


def estimate_gains[Name](
    subsets: StudySubsets, contrasts: Mapping[Name, tuple[Sequence[str], Iterable[str]]]
) -> dict[Name, Gain]:
    """Estimate, for each pair (blocks, others), what ``blocks`` add to ``others``."""
    rows = {}
    for name, (blocks, others) in contrasts.items():
        comparator = [other for other in others if other not in blocks]
        rows[name] = subsets.make_weights([*blocks, *comparator], comparator)
    subsets.source.require(key for weights in rows.values() for key in weights)
    plan = subsets.source.plan
    gains = {}
    for name, weights in rows.items():
        source = subsets.source.restrict_to_measured(list_blocks(weights))
        row = source.compute_row(weights)
        by_partition = (row["estimate"],)
        if plan.repeat_count is not None and plan.repeat_count > 1:
            by_split = source.combine_by_repeat(weights)
            partition = by_split.index // (len(plan.splits) // plan.repeat_count)
            by_partition = tuple(by_split.groupby(partition).mean().dropna())
        gains[name] = Gain(
            row["estimate"],
            row["low"],
            row["high"],
            row["se"],
            by_partition,
            source.samples.unit_count,
            source.find_scarcest().unit_count,
        )
    return gains


def _estimate_additions(
    evaluations: Mapping[str, StudySubsets],
    assays: Sequence[str],
    others: Sequence[str],
) -> dict[str, Gain]:
    """Estimate what each assay adds to ``others``, in that assay's evaluation."""
    gains: dict[str, Gain] = {}
    for subsets in dict.fromkeys(evaluations.values()):
        contrasts = {a: ([a], others) for a in assays if evaluations[a] is subsets}
        gains |= estimate_gains(subsets, contrasts)
    return gains


def get_perfect_score(metric: Metric) -> float:
    """Return the best score that the metric allows, which may be infinite."""
    return metric.limits[1] if metric.greater_is_better else metric.limits[0]


def compute_remaining_error(subsets: StudySubsets, baseline: Panel) -> float:
    """Return the distance to a perfect score, with the kept blocks and ``baseline``."""
    key = subsets.make_key(baseline)
    score = subsets.source.restrict_to_measured(key.blocks).get_score(key)
    return abs(get_perfect_score(subsets.source.metric) - score)


def find_overlaps(
    decisions: Decisions, p_alone: pd.Series, prices: Mapping[str, float] | None
) -> list[Overlap]:
    """Group the undecided assays that can replace one another."""
    assessments = decisions.assessments
    undecided = decisions.list_assays(Decision.UNDECIDED)
    panel = decisions.panel
    overlapping = [
        assay
        for assay in undecided
        if assessments[assay].is_overlapping(decisions.minimum_gain, p_alone[assay])
    ]
    pair_gains = estimate_gains(
        decisions.subsets,
        {
            (assay, other): ([assay], [*panel, other])
            for assay in overlapping
            for other in undecided
            if other != assay
        },
    )
    groups: list[set[str]] = []
    for assay in overlapping:
        remaining = {
            other: gain.estimate
            for (name, other), gain in pair_gains.items()
            if name == assay
        }
        if not remaining:
            continue
        # If only several assays together replace it, the nearest one is its partner.
        added = assessments[assay].added.estimate
        limit = max(OVERLAP_PROPORTION * added, min(remaining.values()))
        group = {assay, *(other for other in remaining if remaining[other] <= limit)}
        connected = [each for each in groups if each & group]
        groups = [each for each in groups if not each & group]
        groups.append(group.union(*connected))
    return [
        _describe_overlap(decisions, tuple(b for b in undecided if b in group), prices)
        for group in groups
    ]


def _describe_overlap(
    decisions: Decisions, members: Panel, prices: Mapping[str, float] | None
) -> Overlap:
    panel = decisions.panel
    joint = estimate_gains(decisions.subsets, {members: (members, panel)})[members]
    shortfalls = estimate_gains(
        decisions.subsets,
        {
            member: ([other for other in members if other != member], [*panel, member])
            for member in members
        },
    )
    sufficient = [
        member
        for member in sorted(members, key=lambda name: shortfalls[name].estimate)
        if shortfalls[member].estimate < decisions.minimum_gain
    ]
    if prices is not None:
        sufficient.sort(key=prices.__getitem__)
    return Overlap(members, joint.low > decisions.minimum_gain, tuple(sufficient))


def _assess_assays(
    evaluations: Mapping[str, StudySubsets], baseline: Panel | None, minimum_gain: float
) -> dict[str, Assessment]:
    fixed = baseline or ()
    assays = list(evaluations)
    estimate_additions = partial(_estimate_additions, evaluations)
    gains = estimate_additions(assays, assays if baseline is None else fixed)
    candidates = [assay for assay in assays if gains[assay].low > minimum_gain]
    if baseline is None:
        unique = gains
        worthwhile = candidates
        # An ablation is also small if another assay merely stands in for this one.
        replaceable = [assay for assay in assays if assay not in worthwhile]
    else:
        # Two assays may each add the same information to the baseline.
        unique = gains | estimate_additions(candidates, [*fixed, *candidates])
        replaceable = [
            assay
            for assay in candidates
            if unique[assay].low <= minimum_gain
            and unique[assay].estimate < OVERLAP_PROPORTION * gains[assay].estimate
        ]
        worthwhile = [assay for assay in candidates if assay not in replaceable]
    added = gains | estimate_additions(replaceable, [*fixed, *worthwhile])
    assessments = {}
    for assay in assays:
        if assay in worthwhile:
            decision = Decision.WORTHWHILE
        elif unique[assay].high < minimum_gain and added[assay].high < minimum_gain:
            decision = Decision.NOT_WORTHWHILE
        else:
            decision = Decision.UNDECIDED
        assessments[assay] = Assessment(
            gains[assay], unique[assay], added[assay], decision
        )
    return assessments
