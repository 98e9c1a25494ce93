"""The checks behind a report: of the data, the workflow and the decisions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GroupKFold

from ..data.study import Study
from ..diagnostics.influence import influence
from ..diagnostics.leakage import audit_leakage
from ..evaluation.study import StudySubsets, make_subsets
from ..evaluation.study_scores import StudySettings
from ..results.score_store import list_blocks
from ..strategies.estimator_adapter import find_strategies
from ..utils.splitting import DEFAULT_FOLD_COUNT, Split
from ..utils.tables import Table, make_table
from .decisions import Decision, Decisions, Panel, compute_remaining_error

#: A gain fails at new sites if less than this proportion of it remains.
MIN_TRANSFERRED_PROPORTION = 0.5


class Check(NamedTuple):
    """A row of the table of checks, with the columns of ``check_study``."""

    check: str
    of: str
    found: str
    passed: bool
    cure: str


def tabulate_checks(data_checks: pd.DataFrame, checks: Sequence[Check]) -> Table:
    """Append ``checks`` to the result of ``check_study``."""
    frame = pd.DataFrame(checks, columns=list(Check._fields)).set_index(["check", "of"])
    frame["cure"] = frame["cure"].mask(frame["passed"].astype(bool), "")
    return make_table(
        pd.concat([data_checks, frame]).astype({"passed": bool}),
        "Checks of the data, the workflow and the decisions. A failed row has a cure. "
        "A pass does not rule out a problem that arose before the data were loaded.",
    )


def select_model_blocks(model: BaseEstimator, blocks: Sequence[str]) -> BaseEstimator:
    """Return a copy of a model whose ``prepare`` names only these blocks."""
    model = clone(model)
    for strategy in find_strategies(model):
        if strategy.prepare:
            steps = strategy.prepare.items()
            strategy.prepare = {name: step for name, step in steps if name in blocks}
    return model


def check_leakage(subsets: StudySubsets, settings: StudySettings) -> Check:
    """Audit the workflow on the first split."""
    source = subsets.source
    audit = audit_leakage(
        source.models[subsets.name],
        source.study,
        outcome=source.outcome_type.name,
        cv=source.plan.splits[:1],
        random_state=settings.seed,
    )
    failed = audit.index[~audit["passed"]]
    found = "no prediction moved"
    if len(failed):
        found = f"predictions moved after perturbing {', '.join(failed)}"
    cure = (
        "Seed every step of prepare and strategy, and let each one learn only in fit, "
        "never from the rows that it transforms or predicts."
    )
    return Check("leakage", "workflow", found, not len(failed), cure)


def check_minimum_gain(decisions: Decisions) -> Check:
    """Check that even a perfect assay could reach the threshold."""
    remaining = compute_remaining_error(decisions.subsets, decisions.baseline or ())
    return Check(
        "minimum gain",
        "metric",
        f"{decisions.minimum_gain:.3g} of a possible {remaining:.3g}",
        decisions.minimum_gain < remaining,
        "No assay could gain this much. Give minimum_gain in the units of "
        f"{decisions.subsets.source.label}, or leave it out.",
    )


def check_worthwhile_assays(decisions: Decisions) -> list[Check]:
    """Check that no recommendation rests on one partition or one patient."""
    subsets = decisions.subsets
    comparator = subsets.blocks if decisions.baseline is None else decisions.baseline
    checks = []
    for assay in decisions.list_assays(Decision.WORTHWHILE):
        gains = decisions.assessments[assay].gain.by_partition
        if len(gains) > 1:
            found = f"gains of {min(gains):.3g} to {max(gains):.3g} by partition"
            cure = (
                "The gain vanishes in some partitions. Look for rare features or "
                "extreme values in the block."
            )
            checks.append(Check("stability", assay, found, min(gains) > 0, cure))
        weights = subsets.make_addition_weights(assay, comparator)
        source = subsets.source.restrict_to_measured(list_blocks(weights))
        terms = source.combine_by_sample(weights)
        if terms is None:
            continue
        largest = influence(terms, source.study.groups, top=1).iloc[0]
        found = f"one patient holds {largest['share of variance']:.0%} of the variance"
        cure = (
            f"Check the records of {largest.name} and correct any error, but do not "
            "remove a patient whose data are valid."
        )
        checks.append(Check("influence", assay, found, bool(largest["passed"]), cure))
    return checks


def estimate_contrasts(subsets: StudySubsets, baseline: Panel | None) -> Table:
    """Return the ablations, or the additions to ``baseline``."""
    return subsets.ablation() if baseline is None else subsets.addition(baseline)


def evaluate_external(
    study: Study,
    model: BaseEstimator,
    settings: StudySettings,
    baseline: Panel | None,
    external: Study,
) -> Table:
    """Train on the study, and test the blocks that ``external`` shares with it."""
    shared = [block for block in study.blocks if block in external.blocks]
    test = external.select(shared)
    test.units = study.units
    subsets = make_subsets(
        study.select(shared),
        select_model_blocks(model, shared),
        replace(settings, test=test, cv=None),
    )
    return estimate_contrasts(subsets, baseline)


def check_external(decisions: Decisions, external: pd.DataFrame) -> list[Check]:
    """Fail a worthwhile assay that the external cohort shows not to be."""
    cure = (
        "The gain is below the minimum in the external cohort. Compare its patients, "
        "protocol and preprocessing with the study's before relying on the assay."
    )
    return [
        Check(
            "external cohort",
            assay,
            f"a gain of {external['estimate'][assay]:.3g}",
            bool(external["high"][assay] >= decisions.minimum_gain),
            cure,
        )
        for assay in decisions.list_assays(Decision.WORTHWHILE)
        if assay in external.index
    ]


def evaluate_new_sites(
    decisions: Decisions, model: BaseEstimator, settings: StudySettings, site: pd.Series
) -> tuple[Table | None, list[Check]]:
    """Cross-validate by site, and fail a significant gain that does not transfer."""
    source = decisions.subsets.source
    splits = _split_by_site(site, source.training.groups)
    try:
        subsets = make_subsets(source.study, model, replace(settings, cv=splits))
        subsets.source.design = (
            f"Cross-validated on {source.study.size}, with the {site.nunique()} sites "
            f"left out in {len(splits)} folds."
        )
        table = estimate_contrasts(subsets, decisions.baseline)
        table.attrs["setting"] = "At sites that were left out of training"
    except ValueError as error:  # as when one site has all the cases
        cure = f"Validate in a cohort in which every site has varied outcomes. {error}"
        found = "sites could not be left out"
        return None, [Check("new sites", "study", found, False, cure)]
    cure = (
        "The gain is much smaller at sites that the model has not seen, so the assay "
        "may be recognising the site. Validate it in an external cohort."
    )
    checks = []
    for assay, assessment in decisions.assessments.items():
        gain = assessment.gain
        if gain.low > 0 and assessment.decision is not Decision.NOT_WORTHWHILE:
            estimate = table["estimate"][assay]
            has_shrunk = (
                estimate < MIN_TRANSFERRED_PROPORTION * gain.estimate
                and table["high"][assay] < gain.estimate
            )
            found = f"a gain of {estimate:.3g}, against {gain.estimate:.3g}"
            checks.append(Check("new sites", assay, found, not has_shrunk, cure))
    return table, checks


def _split_by_site(site: pd.Series, groups: np.ndarray | None) -> list[Split]:
    """Leave out whole sites; a patient with samples at a test site does not train."""
    codes, names = pd.factorize(site.astype(str), sort=True)
    units = np.arange(len(site)) if groups is None else pd.factorize(groups)[0]
    folds = GroupKFold(min(len(names), DEFAULT_FOLD_COUNT)).split(codes, groups=codes)
    return [(np.flatnonzero(~np.isin(units, units[test])), test) for _, test in folds]
