"""check_study detects each simulated artefact, and passes studies without one."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import omibench_lite as ob
from omibench_lite.diagnostics.association import (
    compute_chernoff_p,
    compute_rank_scores,
)

SAMPLE_COUNT = 120
CASE = np.arange(SAMPLE_COUNT) % 2


def find_failed_checks(study, **options):
    table = ob.check_study(study, **options)
    assert ((table["cure"] != "") != table["passed"]).all()
    return set(table.index.get_level_values("check")[~table["passed"]])


def simulate_counts(depth_ratio):
    rng = np.random.default_rng(0)
    depth = rng.lognormal(0, 0.3, (SAMPLE_COUNT, 1)) * depth_ratio ** CASE[:, None]
    noise = rng.lognormal(0, 0.7, (SAMPLE_COUNT, 200))
    return rng.poisson(depth * rng.lognormal(3, 1.5, 200) * noise)


def compute_centred_log_ratios(values):
    logs = np.log(values + 0.5)
    return logs - logs.mean(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("depth_ratio", "transform", "expected"),
    [
        (1.5, np.asarray, {"skew", "totals"}),
        (1.5, np.log1p, {"totals"}),
        (1.5, lambda x: np.log2(x + 1).round(3), {"totals"}),
        (1.5, compute_centred_log_ratios, set()),
        (1.5, lambda x: x / x.sum(axis=1, keepdims=True), {"skew"}),
        (1, np.asarray, {"skew"}),
        (1, np.log1p, set()),
    ],
)
def test_depth_and_raw_values_fail(depth_ratio, transform, expected):
    study = ob.Study({"rna": transform(simulate_counts(depth_ratio))}, CASE)
    assert find_failed_checks(study) == expected


def test_logged_counts_of_equal_depth_and_unequal_diversity_pass():
    rng = np.random.default_rng(0)
    proportions = [rng.dirichlet(np.full(100, 0.1 if case else 1)) for case in CASE]
    study = ob.Study({"taxa": np.log1p(rng.multinomial(5000, proportions))}, CASE)
    assert not find_failed_checks(study)


@pytest.mark.parametrize("mean_logit", [0, -4])
@pytest.mark.parametrize("scale", [1, 100])
def test_methylation_betas_pass(mean_logit, scale):
    logits = np.random.default_rng(0).normal(mean_logit, 1, (SAMPLE_COUNT, 200))
    logits[:, :40] += CASE[:, None]
    logits[:, -20:] += 3 - mean_logit
    study = ob.Study({"methylation": scale * special.expit(logits)}, CASE)
    assert not find_failed_checks(study)


@pytest.mark.parametrize("outcome", [{}, {"prevalence": 0.3}, {"event_share": 0.4}])
def test_clean_grouped_studies_pass(outcome):
    scenario = ob.BASELINE.vary(sizes={"B": 60}, **outcome).add(
        ob.MissingValues({"B": 0.2}),
        ob.MissingBlocks({"C": 0.1}),
        ob.RepeatedMeasures(2),
    )
    for seed in range(5):
        sample = scenario.sample(SAMPLE_COUNT, seed)
        rng = np.random.default_rng(seed)
        blocks = sample.blocks | {
            "logs": sample.blocks["B"] + 10,
            "calls": rng.binomial(2, 0.05, (SAMPLE_COUNT, 30)),
        }
        study = ob.Study(blocks, sample.y, sample.groups, incomplete="keep")
        assert not find_failed_checks(study, site=rng.integers(5, size=len(study)))


def test_random_missingness_with_rare_cases_passes():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        values = rng.normal(size=(1000, 500))
        values[rng.random(values.shape) < 0.015] = np.nan
        assert not find_failed_checks(ob.Study({"B": values}, np.arange(1000) < 30))


@pytest.mark.parametrize("overlap", [2, 4, 8, 15])
def test_chernoff_p_bounds_hypergeometric_tail(overlap):
    is_case = np.arange(1000) < 30
    is_missing = np.roll(np.arange(1000) < 15, 30 - overlap)
    exact = stats.hypergeom.sf(overlap - 1, 1000, 30, 15)
    scores = [compute_rank_scores(values) for values in (is_missing, is_case)]
    assert exact < compute_chernoff_p(*scores, None) < 10 * exact**0.7


def test_missingness_below_detection_limit_fails():
    study = ob.BASELINE.sample(300, 0)
    block = study.blocks["A"]
    study.blocks["A"] = block.assign(A1=block["A1"].where(block["A1"] > -0.5))
    assert find_failed_checks(study) == {"missingness"}


@pytest.mark.parametrize("outcome", [{}, {"prevalence": 0.4}, {"event_share": 0.6}])
@pytest.mark.parametrize(("confounding", "expected"), [(1.5, {"site"}), (0, set())])
def test_batch_confounding_fails(outcome, confounding, expected):
    scenario = ob.BASELINE.vary(**outcome).add(ob.BatchEffects({"B": 1}, confounding))
    study = scenario.sample(SAMPLE_COUNT, 0)
    assert find_failed_checks(study) == expected
    site = study.metadata["batch"].astype(str).sample(frac=1, random_state=0)
    assert find_failed_checks(ob.Study(study.blocks, study.y), site=site) == expected


def test_paired_samples_fail_only_on_single_tissue_plates():
    patient = np.arange(60) % 30
    values = np.random.default_rng(0).normal(size=(60, 5))
    study = ob.Study({"B": values}, np.arange(60) >= 30, patient)
    assert find_failed_checks(study, site=np.arange(60) // 5) == {"site"}
    assert not find_failed_checks(study, site=patient // 3)


def test_site_passes_only_when_kept_as_category():
    site = np.arange(SAMPLE_COUNT) % 4
    y = site**2 + np.random.default_rng(0).normal(size=SAMPLE_COUNT)
    blocks = {
        "category": pd.Series(site).astype("category"),
        "indicators": pd.get_dummies(site, drop_first=True),
        "number": pd.Series(site),
        "coarser": pd.Series(site // 2).astype("category"),
    }
    study = ob.Study(blocks, y)
    for keep in ([], ["number"], ["coarser"]):
        assert find_failed_checks(study, site=site, keep=keep) == {"site"}
    for keep in (["category"], ["indicators"]):
        assert not find_failed_checks(study, site=site, keep=keep)
    with pytest.raises(ValueError, match="keep.*'hospital'"):
        ob.check_study(study, site, keep=["hospital"])


@pytest.mark.parametrize("y", [CASE, np.arange(SAMPLE_COUNT) % 3])
def test_features_selected_on_outcome_fail(y):
    values = np.random.default_rng(0).normal(size=(SAMPLE_COUNT, 3000))
    p = stats.f_oneway(*(values[y == label] for label in np.unique(y))).pvalue
    study = ob.Study({"selected": values[:, p.argsort()[:100]], "all": values}, y)
    passed = ob.check_study(study).loc["selection", "passed"]
    assert passed.to_dict() == {"selected": False, "all": True}


def test_skewed_features_selected_by_rank_test_fail():
    values = np.random.default_rng(0).lognormal(0, 2, (SAMPLE_COUNT, 3000))
    p = stats.mannwhitneyu(values[CASE == 0], values[CASE == 1]).pvalue
    study = ob.Study({"selected": values[:, p.argsort()[:100]]}, CASE)
    assert "selection" in find_failed_checks(study)


@pytest.mark.parametrize("factor_sd", [0, 1, 5])
def test_outcome_that_shifts_every_feature_passes(factor_sd):
    rng = np.random.default_rng(0)
    factor = factor_sd * rng.normal(size=SAMPLE_COUNT) + (1 + factor_sd) * CASE
    values = np.outer(factor, rng.choice([-1, 1], 200))
    study = ob.Study({"rna": values + rng.normal(size=values.shape)}, CASE)
    assert not find_failed_checks(study)


@pytest.mark.parametrize(
    ("outcome_name", "feature_name", "expected"),
    [
        ("days", "vital_status", {"censoring"}),
        ("time", "status", {"censoring"}),
        (None, "OS_event", {"censoring"}),
        ("overall_survival", "sex", {"censoring"}),
        ("OS.time", "sex", {"censoring"}),
        ("daysToLastFollowup", "sex", {"censoring"}),
        ("days", "sex", set()),
        ("days", "smoking_status", set()),
        ("MMSE", "smoking_status", set()),
        ("MMSE", "died", set()),
        ("age_years", "vital_status", set()),
        ("follow_up_MMSE", "sex", set()),
        ("cell_survival", "sex", set()),
    ],
)
def test_follow_up_time_as_continuous_outcome_fails(
    outcome_name, feature_name, expected
):
    values = np.random.default_rng(0).integers(3000, size=SAMPLE_COUNT)
    clinical = pd.DataFrame({feature_name: CASE})
    study = ob.Study({"clinical": clinical}, pd.Series(values, name=outcome_name))
    assert find_failed_checks(study) == expected
