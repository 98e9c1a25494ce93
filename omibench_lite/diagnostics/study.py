"""Checks of a study for technical patterns that would pass for signal, or hide it."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..data.encoding import convert_to_floats, select_numeric
from ..data.study import Study
from ..data.validation import extract_column, iterate_column_chunks, strip_text
from ..evaluation.study_splits import encode_study
from ..utils.alignment import label_samples
from ..utils.tables import Table, make_table
from ..utils.validation import check_blocks, format_items
from .association import (
    compute_chernoff_p,
    compute_permutation_p,
    compute_rank_scores,
    compute_truncation_p,
    make_indicator_matrix,
)

#: The largest probability that one check fails by chance.
SIGNIFICANCE_LEVEL = 0.001
#: Narrower blocks are covariates, whose scales and totals mean nothing jointly.
MIN_ASSAY_FEATURE_COUNT = 10
#: Fewer features than this do not show the shape of a distribution's tail.
MIN_SELECTION_FEATURE_COUNT = 40
#: In a larger cohort, ranking the features would take longer than all other checks.
MAX_RANKED_SAMPLE_COUNT = 5000
#: The shape of a block is judged on at most this many evenly spaced rows and features.
MAX_INSPECTED_ROW_COUNT = 1000
MAX_INSPECTED_FEATURE_COUNT = 500
#: Whole numbers up to this are genotypes, copy numbers or ratings, and not counts.
MAX_CODE = 10
#: Logarithms stay below this, so a block with larger values needs less skew to be raw.
MAX_LOG_VALUE = 100
MAX_SKEWNESS = 1.0
MAX_SKEWNESS_OF_LOGS = 1.5
#: Logged counts are recognised by this many of their smallest distinct values, which
#: must transform back to within this tolerance of whole numbers.
INSPECTED_COUNT_LEVELS = 20
COUNT_TOLERANCE = 0.1
#: Fewer distinct values than this could transform to whole numbers by chance.
MIN_COUNT_LEVELS = 6
#: Above this, the rounding error of a single-precision log exceeds the tolerance.
MAX_EXACT_COUNT = 1e6
#: Totals within this proportion of each other were made equal, and then rounded.
EQUAL_TOTALS_TOLERANCE = 0.01
#: Values up to 100 are percentages if this proportion of them exceeds 90.
MIN_HIGH_PERCENTAGE_PROPORTION = 0.01
#: A feature that fewer samples lack adds only to each sample's count of missing values.
MIN_MISSING_COUNT = 5
#: Of the features whose gaps correlate most with the outcome, this many get a p-value.
MISSINGNESS_CANDIDATE_COUNT = 20

_REMEDIES = {
    "skew": "Take logs, after correcting any failed totals. The values look raw.",
    "totals": "Drop rare features, or thin all samples to one depth; then take centred "
    "log ratios. Depth or loading may pass for biology, and logs alone keep it.",
    "missingness": "If values fell below a detection limit, fill in half the limit; if "
    "a batch lacks them, drop those features. Filling in the mean hides the pattern.",
    "selection": "Start from the unfiltered table, and select features inside the "
    "folds with prepare=. These features look selected on this outcome, so every "
    "cross-validated score is too good; only new samples can test them.",
    "site": "Put the site, as a category, in a block named in keep=, and see whether "
    "results hold when whole sites are left out. Any feature that reveals the site "
    "will seem to predict.",
    "censoring": "Use ob.Survival(time, event), and take the event out of the blocks. "
    "The outcome looks like a follow-up time, which is a lower bound for some samples.",
}

# The words of column names, as in "OS_MONTHS", "days_to_death" and "vital status".
_ENDPOINT_WORDS = {"survival", "surv", "os", "pfs", "dfs", "rfs", "dss", "efs", "pfi"}
_FOLLOW_UP_WORDS = {"follow", "followup", "futime"}
_EVENT_WORDS = {
    *("event", "death", "dead", "died", "deceased", "vital", "alive", "fustat"),
    *("censor", "censored", "censoring", "relapse", "recurrence", "progression"),
}
_TIME_WORDS = {
    *("time", "duration", "day", "days", "weeks", "month", "months", "year", "years"),
}
_QUALIFIER_WORDS = {
    *("overall", "disease", "free", "specific", "to", "up", "last", "in", "of"),
    *("status", "indicator", "observed", "is"),
}
_SURVIVAL_VOCABULARY = (
    _ENDPOINT_WORDS | _FOLLOW_UP_WORDS | _EVENT_WORDS | _TIME_WORDS | _QUALIFIER_WORDS
)


class Finding(NamedTuple):
    """The result of one check."""

    found: str
    passed: bool


def check_study(
    study: Study,
    site: pd.Series | Mapping | ArrayLike | None = None,
    *,
    keep: Iterable[str] = (),
) -> Table:
    """Look for technical patterns that would pass for signal, or hide it.

    Each block is checked for raw values (``skew``), for sample totals and missing
    values that follow the outcome (``totals``, ``missingness``), and for features that
    were all selected on the outcome (``selection``). The outcome is checked for
    differences between sites (``site``) and for being a follow-up time
    (``censoring``). A check that does not apply has no row.

    See :doc:`/notebooks/13_preparing_assays`.

    Args:
        study: The study, before any transformation that would hide raw values.
        site: Each sample's site or batch. A simulated study's batches are the default.
        keep: The blocks that every model will hold. The site check passes if they hold
            the site as a category.

    Returns:
        A table indexed by ``check`` and ``of`` (a block, or the outcome), with the
        columns ``found``, ``passed`` and, where a check failed, ``cure``.

    Raises:
        TypeError: If ``study`` is not a Study.
        ValueError: If ``site`` cannot be matched to the samples, or ``keep`` names an
            unknown block.

    Example:
        >>> import omibench_lite as ob
        >>> study = ob.BASELINE.sample(100, random_state=0)
        >>> checks = ob.check_study(study, site=study.y > 0)
        >>> checks.query("not passed").index.tolist()
        [('site', 'outcome')]
    """  # noqa: DOC502
    training = encode_study(study, None, allow_ambiguous=True)
    kept = check_blocks("keep", keep, study.blocks)
    targets = training.targets
    groups = None if training.groups is None else pd.factorize(training.groups)[0]
    findings: dict[tuple[str, str], Finding | None] = {}
    for name, frame in study.blocks.items():
        numeric = select_numeric(frame)
        for check, finding in _check_scale(numeric, targets, groups).items():
            findings[check, name] = finding
        findings["missingness", name] = _check_missingness(frame, targets, groups)
        findings["selection", name] = _check_selection(numeric, targets, groups)
    if site is None:
        site = study.metadata.get("batch")
    if site is not None:
        covariates = [training.raw[name] for name in kept]
        codes = _encode_site(study, site)
        findings["site", "outcome"] = _check_site(codes, covariates, targets, groups)
    if training.outcome_type.has_normal_errors:
        findings["censoring", "outcome"] = _check_censoring(study)
    rows = {
        (check, subject): (*finding, "" if finding.passed else _REMEDIES[check])
        for (check, subject), finding in findings.items()
        if finding is not None
    }
    index = pd.MultiIndex.from_tuples(rows, names=["check", "of"])
    return make_table(
        pd.DataFrame(list(rows.values()), index, ["found", "passed", "cure"]),
        f"Checks of {study.size} for raw values, for sample totals, missing values or "
        "sites that follow the outcome, for features selected on the outcome, and for "
        "a censored time taken as a number.",
    )


def _report_p(p: float) -> Finding:
    if p < SIGNIFICANCE_LEVEL:
        return Finding(f"p < {SIGNIFICANCE_LEVEL}", False)
    return Finding(f"p = {p:.1g}", True)


def _subsample_features(numeric: pd.DataFrame) -> pd.DataFrame:
    return numeric.iloc[:, :: (numeric.shape[1] - 1) // MAX_INSPECTED_FEATURE_COUNT + 1]


def _check_scale(
    numeric: pd.DataFrame, targets: np.ndarray, groups: np.ndarray | None
) -> dict[str, Finding]:
    """Check the skew of a non-negative assay and, unless normalised, its totals."""
    if numeric.shape[1] < MIN_ASSAY_FEATURE_COUNT:
        return {}
    row_step = len(numeric) // MAX_INSPECTED_ROW_COUNT + 1
    sample = _subsample_features(numeric).iloc[::row_step].to_numpy(float)
    levels = np.unique(sample[~np.isnan(sample)])
    if len(levels) == 0 or levels[0] < 0:
        return {}
    is_whole = not (levels % 1).any()
    if is_whole and levels[-1] <= MAX_CODE:
        return {}
    log_base = _find_log_base(levels)
    totals = _compute_totals(numeric, log_base)
    if log_base is None and _are_fractions(sample, totals):
        return {}
    skewness = pd.DataFrame(np.where(sample > 0, sample, np.nan)).skew().median()
    limit = MAX_SKEWNESS if levels[-1] > MAX_LOG_VALUE else MAX_SKEWNESS_OF_LOGS
    is_raw = bool(skewness > limit) and log_base is None
    findings = {"skew": Finding(f"median skewness {skewness:.1f}", not is_raw)}
    # Other data are taken as normalised, and their totals may be biology.
    if is_raw or is_whole or log_base is not None:
        findings["totals"] = _check_totals(totals, targets, groups)
    return findings


def _check_totals(
    totals: np.ndarray, targets: np.ndarray, groups: np.ndarray | None
) -> Finding:
    measured = totals[totals > 0]
    if np.ptp(measured) < EQUAL_TOTALS_TOLERANCE * measured.max():
        return _report_p(1.0)
    scores = compute_rank_scores(np.where(totals > 0, totals, np.median(measured)))
    design = scores[None] / np.sqrt(len(scores))
    return _report_p(compute_permutation_p(design, targets, groups))


def _compute_totals(numeric: pd.DataFrame, log_base: float | None) -> np.ndarray:
    """Sum each row on the raw scale: a sum of logs measures diversity, not depth."""
    totals = np.zeros(len(numeric))
    for _, chunk in iterate_column_chunks(numeric):
        values = convert_to_floats(chunk)
        if log_base is not None:
            values = np.expm1(values * np.log(log_base))
        totals += np.nansum(values, axis=1, dtype=float)
    return totals


def _find_log_base(levels: np.ndarray) -> float | None:
    """Return the base in which sorted values are logs of distinct counts, if any."""
    if len(levels) < MIN_COUNT_LEVELS or levels[-1] > MAX_LOG_VALUE:
        return None
    if not (levels % 1).any():
        return None
    for base in (2, np.e, 10):
        counts = base ** levels[:INSPECTED_COUNT_LEVELS]
        rounded = counts.round()
        is_whole = np.abs(counts - rounded).max() < COUNT_TOLERANCE
        if is_whole and counts[-1] < MAX_EXACT_COUNT and (np.diff(rounded) > 0).all():
            return base
    return None


def _are_fractions(sample: np.ndarray, totals: np.ndarray) -> bool:
    """Tell whether each value is a fraction of its own, as a methylation beta is."""
    largest = np.nanmax(sample)
    is_percentage = np.mean(sample > 90) > MIN_HIGH_PERCENTAGE_PROPORTION
    scale = 100 if is_percentage else 1
    # Relative abundances are parts of one total, so they sum to at most the scale.
    return bool(
        largest <= scale and totals.max() > scale * (1 + EQUAL_TOTALS_TOLERANCE)
    )


def _check_missingness(
    frame: pd.DataFrame, targets: np.ndarray, groups: np.ndarray | None
) -> Finding:
    """Test each sample's number of missing values, and each feature's gaps."""
    sample_count = len(frame)
    scores = compute_rank_scores(targets)
    if scores.shape[1] == 2:  # the columns of two classes mirror each other
        scores = scores[:, :1]
    row_counts = np.zeros(sample_count)
    strengths = np.full(frame.shape[1], -np.inf)
    for columns, chunk in iterate_column_chunks(frame):
        is_missing = chunk.isna().to_numpy()
        if not is_missing.any():
            continue
        indicators = is_missing.astype(np.float32)
        row_counts += indicators.sum(axis=1)
        counts = indicators.sum(axis=0)
        covariances = np.abs(scores.T.astype(np.float32) @ indicators).max(axis=0)
        sd = np.sqrt(np.maximum(counts * (sample_count - counts), 1))
        strengths[columns] = np.where(
            counts >= MIN_MISSING_COUNT, covariances / sd, -np.inf
        )
    tested_count = int(np.isfinite(strengths).sum())
    strongest = np.argsort(-strengths)[: min(tested_count, MISSINGNESS_CANDIDATE_COUNT)]
    # Half of the significance level goes to the counts, and half to the features.
    patterns = [(row_counts, 2)]
    patterns += [
        (frame.iloc[:, i].isna().to_numpy(), 2 * tested_count) for i in strongest
    ]
    p = 1.0
    for pattern, multiplier in patterns:
        pattern_scores = compute_rank_scores(pattern)
        target = scores[:, np.abs(pattern_scores @ scores).argmax()]
        bound = compute_chernoff_p(pattern_scores, target, groups)
        p = min(p, bound * multiplier * scores.shape[1])
    return _report_p(p)


def _check_selection(
    numeric: pd.DataFrame, targets: np.ndarray, groups: np.ndarray | None
) -> Finding | None:
    if numeric.shape[1] < MIN_SELECTION_FEATURE_COUNT:
        return None
    values = np.ascontiguousarray(convert_to_floats(_subsample_features(numeric)))
    varies = np.fmax.reduce(values) > np.fmin.reduce(values)
    if varies.sum() < MIN_SELECTION_FEATURE_COUNT:
        return None
    values = values.compress(varies, axis=1).astype(float, copy=False)
    p = compute_truncation_p(values, targets, groups)
    if len(values) <= MAX_RANKED_SAMPLE_COUNT:
        # Selection by a rank test truncates the ranks' statistics, not the values'.
        # Each test can fail only at its smallest p-value, which is half the level.
        ranks = pd.DataFrame(values).rank().to_numpy()
        p = min(p, compute_truncation_p(ranks, targets, groups))
    return _report_p(p)


def _encode_site(study: Study, site: pd.Series | Mapping | ArrayLike) -> np.ndarray:
    """Return a code for each sample's site, or -1 where it is unknown."""
    tables = label_samples({"the study": study.y, "site": extract_column("site", site)})
    aligned = pd.Series(tables["site"]).reindex(tables["the study"].index)
    if aligned.isna().all():
        raise ValueError(
            "site must have a value for the study's samples; it is missing for all "
            f"({format_items(aligned.index, 3)})."
        )
    return pd.factorize(strip_text(aligned))[0]


def _check_site(
    codes: np.ndarray,
    covariates: list[np.ndarray],
    targets: np.ndarray,
    groups: np.ndarray | None,
) -> Finding:
    indicators = make_indicator_matrix(pd.factorize(codes)[0])
    design = indicators.multiply(1 / np.sqrt(indicators.sum(axis=1))[:, None]).tocsr()
    finding = _report_p(compute_permutation_p(design, targets, groups))
    if not finding.passed and _spans_site(covariates, codes):
        return Finding(f"{finding.found}; a kept block holds the site", True)
    return finding


def _spans_site(covariates: list[np.ndarray], codes: np.ndarray) -> bool:
    """Tell whether two-valued covariates let a linear model fit every site's mean."""
    is_known = codes >= 0
    columns = [np.ones(is_known.sum())]
    for block in covariates:
        largest = np.fmax.reduce(block)
        is_extreme = (block == largest) | (block == np.fmin.reduce(block))
        is_two_valued = (is_extreme | np.isnan(block)).all(axis=0)
        columns += list((block[:, is_two_valued] == largest[is_two_valued])[is_known].T)
    design = np.column_stack(columns)
    # Random site means lie in the span only if every site's indicator does.
    means = np.random.default_rng(0).normal(size=codes.max() + 1)[codes[is_known]]
    coefficients, _, rank, _ = np.linalg.lstsq(design, means)
    return bool(rank < len(design) and np.allclose(design @ coefficients, means))


def _split_words(name: object) -> set[str]:
    """Return the lower-case words of a name in snake case, camel case or prose."""
    return {
        word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))
    }


def _check_censoring(study: Study) -> Finding:
    """Look for an outcome named as a survival time, or a duration beside an event."""
    y = pd.Series(study.y)
    if y.min() < 0 or y.max() <= 1:
        return Finding("no sign", True)
    words = _split_words(y.name) if isinstance(y.name, str) else set()
    if words <= _SURVIVAL_VOCABULARY and words - _TIME_WORDS - _QUALIFIER_WORDS:
        return Finding("a time", False)
    described = words | _split_words(study.units)
    is_duration = described & (_TIME_WORDS | _ENDPOINT_WORDS) and "age" not in words
    is_unnamed_count = not words and not (y.to_numpy(float) % 1).any()
    if (is_duration or is_unnamed_count) and _has_event_feature(study):
        return Finding("a time", False)
    return Finding("no sign", True)


def _has_event_feature(study: Study) -> bool:
    """Tell whether a two-valued feature has a name like "status" or "OS_event"."""
    markers = _EVENT_WORDS | _ENDPOINT_WORDS | {"status"}
    for frame in study.blocks.values():
        for feature in frame.columns.tolist():
            words = _split_words(feature)
            is_named = words <= _SURVIVAL_VOCABULARY and words & markers
            if is_named and frame[feature].nunique() == 2:
                return True
    return False
