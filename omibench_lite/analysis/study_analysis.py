"""One call from a study to a decision on each assay."""

import math
import platform
from collections.abc import Iterable, Mapping
from importlib import import_module
from numbers import Integral

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from ..data.study import Study
from ..data.validation import extract_column, strip_text
from ..diagnostics.study import check_study
from ..evaluation.score_test import added_information
from ..evaluation.study import StudySubsets, make_subsets
from ..evaluation.study_scores import StudySettings
from ..learners.preparation import PrepareStep
from ..outcomes.metrics import Metric
from ..strategies.base import Strategy
from ..strategies.sparse_mixed import SparseMixedModel
from ..utils.alignment import label_samples
from ..utils.splitting import CrossValidation
from ..utils.validation import (
    check_blocks,
    check_number,
    check_type,
    format_items,
    resolve_seed,
)
from .checks import (
    Check,
    check_external,
    check_leakage,
    check_minimum_gain,
    check_worthwhile_assays,
    evaluate_external,
    evaluate_new_sites,
    tabulate_checks,
)
from .decisions import (
    Decisions,
    Overlap,
    Panel,
    decide_assays,
    find_overlaps,
    get_perfect_score,
)
from .findings import (
    describe_comparator,
    describe_recommendation,
    describe_threshold,
    tabulate_blocks,
)
from .methods_text import describe_analysis
from .panels import tabulate_panels
from .study_report import StudyReport

_RECORDED_MODULES = ("omibench_lite", "numpy", "scipy", "pandas", "sklearn")


def analyze_study(
    study: Study,
    *,
    metric: str | Metric | None = None,
    keep: Iterable[str] = (),
    baseline: Iterable[str] | None = None,
    minimum_gain: float | None = None,
    prices: Mapping[str, float] | None = None,
    site: pd.Series | ArrayLike | None = None,
    external: Study | None = None,
    strategy: BaseEstimator | None = None,
    prepare: Mapping[str, PrepareStep] | None = None,
    cv: CrossValidation = None,
    outcome: str | None = None,
    random_state: int | None = 0,
    n_jobs: int = 1,
) -> StudyReport:
    """Decide which of a study's assays are worth measuring, and check that decision.

    An assay is worthwhile if the 95% confidence interval of its cross-validated gain
    lies above ``minimum_gain``, not worthwhile if it lies below, and otherwise
    undecided. Assays that can replace one another are undecided, and named together.
    See :doc:`/notebooks/22_your_own_study`.

    Args:
        study: The blocks, the outcome and any groups.
        metric: A name or a ``Metric``, as in :func:`evaluate_subsets`. The default is
            MSE, log loss or Harrell's C.
        keep: Blocks of mandatory covariates, which are in every model.
        baseline: Assays that you run already. Each other assay's gain is then its
            addition to these. By default it is its gain beyond all other blocks.
        minimum_gain: The smallest gain that would justify an assay, in the metric's
            units. The default is 5% of the distance to a perfect score that remains
            with ``keep`` and ``baseline``; for MSE, that is a partial R² of 0.05.
        prices: The price of each assay for one sample. It chooses among overlapping
            assays, and with up to 5 assays every panel is scored.
        site: Each sample's hospital, laboratory or batch, by sample ID. The gains are
            then also estimated at sites that were left out of training.
        external: Another cohort, in which the gains are also estimated. It needs the
            ``keep`` and ``baseline`` blocks, and may lack some of the others.
        strategy: A strategy, or any scikit-learn estimator that takes ``study.X``. The
            default is :class:`SparseMixedModel`.
        prepare: Block names mapped to transformers or functions, as in ``Strategy``.
        cv: As in :func:`evaluate_subsets`. An assay's 3 repeats double, up to 24,
            while other partitions could change its decision.
        outcome: ``"continuous"``, ``"classes"`` or ``"survival"``. It is needed only
            for a few whole numbers, if no ``metric`` is given.
        random_state: The seed of the folds and permutations; ``None`` draws one.
        n_jobs: The number of processes, among which the splits are shared.

    Returns:
        The report.

    Raises:
        TypeError: If an argument has the wrong type.
        ValueError: If an argument is out of range, names an unknown block or does not
            suit the outcome. Arguments are checked before the cross-validation starts.

    Example:
        >>> import omibench_lite as ob
        >>> scenario = ob.Scenario({"rna": 10, "lipid": 10}, {"rna": 1, "lipid": 0})
        >>> report = ob.analyze_study(scenario.sample(400, random_state=0))
        >>> report.blocks["decision"].to_dict()
        {'rna': 'worthwhile', 'lipid': 'not worthwhile'}
    """
    check_type("study", study, Study, "a Study")
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(
            f"n_jobs must be a number of processes, or -1; got {n_jobs!r}."
        )
    model = _make_model(strategy, prepare)
    settings = StudySettings(
        metric=metric,
        cv=cv,
        keep=check_blocks("keep", keep, study.blocks),
        seed=resolve_seed(random_state),
        n_jobs=n_jobs,
        outcome=outcome,
    )
    subsets = make_subsets(study, model, settings)
    subsets.source.models[subsets.name].check_parameters(list(study.blocks))
    subsets.source.restrict_to_measured(study.blocks)  # raises if none has them all
    baseline = _check_baseline(baseline, subsets)
    _check_minimum_gain(minimum_gain, subsets.source.metric)
    prices = _check_prices(prices, subsets, baseline)
    site = None if site is None else _align_site(site, study)
    external_gains = None
    if external is not None:
        _check_external(external, subsets, baseline)
        external_gains = evaluate_external(study, model, settings, baseline, external)
        external_gains.attrs["setting"] = f"In an external cohort of {external.size}"

    data_checks = check_study(study, site, keep=subsets.keep)
    checks = []
    if strategy is not None or prepare:  # the tests audit the default workflow
        checks.append(check_leakage(subsets, settings))
    p_values, test_checks = _test_information(subsets, baseline)
    decisions = decide_assays(subsets, baseline, minimum_gain)
    overlaps = find_overlaps(decisions, p_values["p_alone"], prices)
    checks += [*test_checks, check_minimum_gain(decisions)]
    checks += check_worthwhile_assays(decisions)
    site_gains = None
    if site is not None:
        site_gains, site_checks = evaluate_new_sites(decisions, model, settings, site)
        checks += site_checks
    if external_gains is not None:
        checks += check_external(decisions, external_gains)

    threshold = describe_threshold(decisions, is_default=minimum_gain is None)
    blocks = tabulate_blocks(decisions, p_values, overlaps, prices, threshold)
    panels = tabulate_panels(decisions, prices)
    check_table = tabulate_checks(data_checks, checks)
    validations = [table for table in (site_gains, external_gains) if table is not None]
    methods = describe_analysis(decisions, blocks, check_table, threshold, validations)
    versions = _get_versions()
    model_blocks = _list_model_blocks(decisions, overlaps)
    return StudyReport(
        blocks=blocks,
        panel=decisions.panel,
        recommendation=describe_recommendation(decisions, overlaps, prices),
        minimum_gain=decisions.minimum_gain,
        panels=panels,
        checks=check_table,
        sites=site_gains,
        external=external_gains,
        methods=(
            f"{methods} We used omibench_lite {versions['omibench_lite']}, with random "
            f"seed {settings.seed}."
        ),
        model_blocks=model_blocks,
        settings={
            "study": repr(study).splitlines(),
            "outcome": subsets.source.outcome_type.name,
            "metric": subsets.source.label,
            "keep": subsets.keep,
            "baseline": baseline,
            "minimum_gain": float(decisions.minimum_gain),
            "prices": prices,
            "site": None if site is None else f"{site.nunique()} sites",
            "external": None if external is None else external.size,
            "strategy": " ".join(repr(model).split()),
            "cv": decisions.subsets.source.design,
            "random_state": settings.seed,
            "model_blocks": model_blocks,
            "versions": versions,
        },
        subsets=decisions.subsets,
        _comparator=describe_comparator(decisions),
    )


def _make_model(
    strategy: BaseEstimator | None, prepare: Mapping[str, PrepareStep] | None
) -> BaseEstimator:
    if strategy is None:
        return SparseMixedModel(prepare=prepare)
    expected = "an estimator object, such as ob.BlockwiseRidge()"
    check_type("strategy", strategy, BaseEstimator, expected)
    if prepare is None:
        return strategy
    if not isinstance(strategy, Strategy) or strategy.prepare:
        raise ValueError(
            f"prepare cannot be added to strategy={strategy!r}. Put every step within "
            "the strategy, and leave prepare out."
        )
    return clone(strategy).set_params(prepare=prepare)


def _check_baseline(
    baseline: Iterable[str] | None, subsets: StudySubsets
) -> Panel | None:
    if baseline is None:
        return None
    names = check_blocks("baseline", baseline, subsets.all_blocks)
    assays = tuple(block for block in subsets.blocks if block in names)
    if assays == subsets.blocks:
        raise ValueError(f"baseline must leave a block to add; got {list(names)}.")
    return assays


def _check_minimum_gain(minimum_gain: float | None, metric: Metric) -> None:
    if minimum_gain is not None:
        lowest, highest = metric.limits
        check_number("minimum_gain", minimum_gain, 0, highest - lowest, strict=True)
    elif math.isinf(get_perfect_score(metric)):
        raise ValueError(
            f"minimum_gain has no default for the metric {metric.name!r}, whose limits "
            f"{metric.limits} hold no perfect score. Give minimum_gain, or the limits."
        )


def _check_prices(
    prices: Mapping[str, float] | None, subsets: StudySubsets, baseline: Panel | None
) -> dict[str, float] | None:
    if prices is None:
        return None
    check_type(
        "prices", prices, Mapping | pd.Series, "a dictionary of assays and prices"
    )
    prices = dict(prices)
    check_blocks("prices", prices, subsets.all_blocks)
    unpriced = [b for b in subsets.blocks if b not in [*prices, *(baseline or ())]]
    if unpriced:
        raise ValueError(
            f"prices must cover every assay; it lacks {format_items(unpriced)}."
        )
    for name, price in prices.items():
        check_number(f"prices[{name!r}]", price, 0)
    return {name: float(price) for name, price in prices.items()}


def _align_site(site: pd.Series | ArrayLike, study: Study) -> pd.Series:
    tables = label_samples({"the study": study.y, "site": extract_column("site", site)})
    aligned = tables["site"].reindex(tables["the study"].index).set_axis(study.y.index)
    if aligned.hasnans:
        raise ValueError(
            f"site is missing for {aligned.isna().sum()} samples "
            f"({format_items(aligned.index[aligned.isna()], 3)}). Give every sample a "
            "site, as with .fillna('unknown')."
        )
    aligned = strip_text(aligned)
    if aligned.nunique() < 2:
        raise ValueError(
            f"site must have at least 2 values; got only "
            f"{format_items(aligned.unique())}. Leave site out."
        )
    return aligned


def _check_external(
    external: Study, subsets: StudySubsets, baseline: Panel | None
) -> None:
    check_type("external", external, Study, "a Study")
    required = [*subsets.keep, *(baseline or ())]
    assays = [block for block in subsets.blocks if block not in required]
    absent = [block for block in required if block not in external.blocks]
    if absent:
        raise ValueError(
            "external must have the blocks of keep and baseline; it lacks "
            f"{format_items(absent)}."
        )
    if not any(assay in external.blocks for assay in assays):
        raise ValueError(
            f"external must have one of the assays {format_items(assays)}; got "
            f"{format_items(external.blocks)}."
        )


def _test_information(
    subsets: StudySubsets, baseline: Panel | None
) -> tuple[pd.DataFrame, list[Check]]:
    """Return p, p_adjusted and p_alone, or NaN and the reason for it."""
    source = subsets.source

    def test_beyond(blocks: Panel | None) -> pd.DataFrame:
        outcome = source.outcome_type.name
        return added_information(
            source.study, subsets.keep, blocks, source.seed, outcome=outcome
        )

    try:
        table = test_beyond(baseline)
        is_alone = baseline == () or len(subsets.blocks) == 1
        return table.assign(p_alone=(table if is_alone else test_beyond(()))["p"]), []
    except ValueError as error:  # too few or too many samples; the gains do not need it
        columns = ["p", "p_adjusted", "p_alone"]
        table = pd.DataFrame(math.nan, list(subsets.blocks), columns)
        return table, [Check("score test", "study", "no p-values", False, str(error))]


def _list_model_blocks(decisions: Decisions, overlaps: Iterable[Overlap]) -> Panel:
    subsets = decisions.subsets
    assays = list(decisions.panel)
    for overlap in overlaps:
        if overlap.is_needed:
            assays += overlap.sufficient[:1] or overlap.members
    return subsets.make_key(assays).blocks or subsets.all_blocks


def _get_versions() -> dict[str, str]:
    versions = {name: import_module(name).__version__ for name in _RECORDED_MODULES}
    return versions | {"python": platform.python_version()}
