"""The decisions as a table with next steps, and as a recommendation in words."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd

from ..results.captions import join_names, join_sentences
from ..utils.tables import Table, make_table
from .decisions import (
    DEFAULT_ERROR_PROPORTION,
    Assessment,
    Decision,
    Decisions,
    Overlap,
)

#: A study that is this many times larger than the present one counts as infeasible.
MAX_FEASIBLE_MULTIPLE = 50


def tabulate_blocks(
    decisions: Decisions,
    p_values: pd.DataFrame,
    overlaps: Sequence[Overlap],
    prices: Mapping[str, float] | None,
    threshold_sentence: str,
) -> Table:
    """Return a row for each assay; ``p_values`` has p, p_adjusted and p_alone."""
    subsets = decisions.subsets
    alone = decisions.alone
    rows = {}
    for assay, assessment in decisions.assessments.items():
        overlap = next((each for each in overlaps if assay in each.members), None)
        partners = [] if overlap is None else [b for b in overlap.members if b != assay]
        patients_needed = math.nan
        if assessment.decision is Decision.UNDECIDED:
            patients_needed = _count_patients_needed(assessment, decisions.minimum_gain)
        rows[assay] = {
            "decision": assessment.decision.value,
            "estimate": assessment.gain.estimate,
            "low": assessment.gain.low,
            "high": assessment.gain.high,
            "p": p_values["p"][assay],
            "p_adjusted": p_values["p_adjusted"][assay],
            "alone": alone[assay].estimate,
            "alone_low": alone[assay].low,
            "alone_high": alone[assay].high,
            "p_alone": p_values["p_alone"][assay],
            "overlaps_with": ", ".join(partners),
            "repeats": len(assessment.gain.by_partition),
            "patients": assessment.gain.unit_count,
            "patients_needed": patients_needed,
            "next_step": _describe_next_step(decisions, assay, overlap, prices),
        }
    frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis("block")
    source = subsets.source
    quantity = (
        f"Each assay's gain in {source.label} of {subsets.name} "
        f"{describe_comparator(decisions)}; positive means that it helps. The columns "
        f"named alone are against {subsets.panel([])}. {threshold_sentence}"
    )
    caption = join_sentences(
        source.describe(quantity), describe_extra_repeats(decisions)
    )
    if source.measured:
        caption += (
            " A gain is scored on the patients who have the blocks of its models."
        )
    return make_table(frame, caption, axis=f"Improvement in {source.label}")


def describe_comparator(decisions: Decisions) -> str:
    """Return the phrase that says what each reported gain is measured against."""
    if decisions.baseline is None:
        return "beyond all other blocks"
    return f"when added to {decisions.subsets.panel(decisions.baseline)}"


def describe_extra_repeats(decisions: Decisions) -> str:
    """Return the sentence that names the assays with extra repeats, if any."""
    default_count = decisions.subsets.source.plan.repeat_count or 1
    counts = [
        f"{len(assessment.gain.by_partition)} for {assay}"
        for assay, assessment in decisions.assessments.items()
        if len(assessment.gain.by_partition) > default_count
    ]
    if not counts:
        return ""
    return (
        "Where a confidence limit was within Monte Carlo error of the minimum gain, "
        f"the repeats were raised: to {join_names(counts)}."
    )


def describe_threshold(decisions: Decisions, is_default: bool) -> str:
    """Return the sentence that states the minimum worthwhile gain and its origin."""
    sentence = f"The minimum worthwhile gain was set to {decisions.minimum_gain:.3g}"
    if not is_default:
        return f"{sentence}."
    return (
        f"{sentence}, which is {DEFAULT_ERROR_PROPORTION:.0%} of the distance to a "
        f"perfect score with {decisions.subsets.panel(decisions.baseline or ())}."
    )


def describe_recommendation(
    decisions: Decisions,
    overlaps: Sequence[Overlap],
    prices: Mapping[str, float] | None,
) -> str:
    """Return the panel, then the assays that are undecided or not worthwhile."""
    if decisions.list_assays(Decision.WORTHWHILE):
        panel = f"Recommended panel: {' + '.join(decisions.panel)}"
        if prices is not None:
            price = sum(prices.get(assay, 0) for assay in decisions.panel)
            panel += f", at a price of {price:,g}"
    elif decisions.baseline:
        panel = (
            f"No assay is shown to be worth adding to {join_names(decisions.baseline)}"
        )
    else:
        panel = "No single assay is shown to be worthwhile"
    sentences = [f"{panel}."]
    for decision in (Decision.UNDECIDED, Decision.NOT_WORTHWHILE):
        assays = decisions.list_assays(decision)
        if assays:
            sentences.append(f"{decision.capitalize()}: {', '.join(assays)}.")
    sentences += [_describe_overlap(overlap, prices) for overlap in overlaps]
    return join_sentences(*sentences)


def _describe_overlap(overlap: Overlap, prices: Mapping[str, float] | None) -> str:
    advice = _advise_on_overlap(overlap, prices)
    sentence = f"The assays {join_names(overlap.members)} overlap. {advice}"
    if len(overlap.sufficient) > 1:
        names = join_names(
            [b for b in overlap.members if b in overlap.sufficient], "or"
        )
        sentence += f" By the estimates, {names} would do about equally well."
    return sentence


def _advise_on_overlap(overlap: Overlap, prices: Mapping[str, float] | None) -> str:
    need = "is needed" if overlap.is_needed else "may be needed"
    if not overlap.sufficient:
        return f"At least one of them {need}, and none does as well by itself."
    preferred = overlap.sufficient[0]
    if len(overlap.sufficient) == 1:
        return f"One of them {need}; by the estimates, only {preferred} would do alone."
    if prices is None:
        return f"One of them {need}; give prices to choose."
    return (
        f"One of them {need}; the cheapest that would do is {preferred}, at "
        f"{prices[preferred]:,g}."
    )


def _count_patients_needed(assessment: Assessment, minimum_gain: float) -> float:
    """Round a larger study's size up to two significant digits."""
    count = assessment.estimate_units_needed(minimum_gain)
    if math.isinf(count) or count <= assessment.unique.unit_count:
        return count
    step = 10 ** max(math.floor(math.log10(count)) - 1, 0)
    return math.ceil(count / step) * step


def _describe_next_step(
    decisions: Decisions,
    assay: str,
    overlap: Overlap | None,
    prices: Mapping[str, float] | None,
) -> str:
    assessment = decisions.assessments[assay]
    if assessment.decision is Decision.WORTHWHILE:
        return "Include it in the panel."
    if assessment.decision is Decision.NOT_WORTHWHILE:
        if assessment.gain.low > decisions.minimum_gain:
            panel = join_names(decisions.panel)
            return f"Leave it out: it adds too little once the panel holds {panel}."
        return "Leave it out."
    size = _describe_study_size(assessment, decisions.minimum_gain)
    if overlap is None:
        return size
    partners = join_names(member for member in overlap.members if member != assay)
    return f"It overlaps with {partners}. {_advise_on_overlap(overlap, prices)} {size}"


def _describe_study_size(assessment: Assessment, minimum_gain: float) -> str:
    count = _count_patients_needed(assessment, minimum_gain)
    current_count = assessment.unique.unit_count
    if math.isnan(assessment.unique.low):
        return (
            "The study is too small for a confidence interval, which needs about "
            f"{count:,.0f} patients."
        )
    if count <= current_count:
        return (
            f"No more than the present {current_count:,} patients are needed: it is "
            "useful only in place of another assay."
        )
    feasible_count = MAX_FEASIBLE_MULTIPLE * current_count
    if count > feasible_count:
        return (
            "Its gain is so near the minimum that no feasible study would settle it "
            f"(over {feasible_count:,} patients); choose by price or convenience."
        )
    return f"About {count:,.0f} patients in all would settle it, if the estimate holds."
