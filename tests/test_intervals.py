"""The cross-validation interval: its formula, its promises and its refusals."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import KFold, LeaveOneOut

import omibench_lite as ob
from omibench_lite.results.intervals import compute_wilson_interval

EARLY = ob.EarlyIntegration()
STUDY = ob.BASELINE.sample(100, 0)
SUBSETS = ob.evaluate_subsets(STUDY, EARLY)


def find_compatible_values(estimate, naive, slope, gain, t):
    """The ends of the set that book/methods.md defines, by brute force."""
    x = (
        np.linspace(-1, 1, 400_001)
        * 2
        * t
        * (naive**0.5 + t * slope + (slope * gain) ** 0.5)
    )
    variance = (
        2 * max(naive - slope * gain, 0) + 1.3 * slope * (gain + abs(x + gain)) / 2
    )
    kept = x[x**2 <= t**2 * variance]
    return estimate + kept[0], estimate + kept[-1]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(0, 2), st.floats(0.05, 1), st.floats(0, 8), st.floats(1.5, 3))
def test_closed_form_gives_the_compatible_values(naive, slope, gain, t):
    _, down, up = astuple(compute_wilson_interval(naive, slope, gain, t))
    assert (-down, up) == pytest.approx(
        find_compatible_values(0, naive, slope, gain, t), abs=1e-3
    )


@pytest.mark.parametrize("block", "ABC")
@pytest.mark.parametrize("metric", ["mse", "log_loss"])
def test_contrast_follows_the_methods_page(block, metric):
    study = ob.BASELINE.vary(prevalence=0.4 if metric == "log_loss" else None).sample(
        100, 0
    )
    subsets, others = ob.evaluate_subsets(study, EARLY), set("ABC") - {block}
    each, found = subsets.differences(block), subsets.contrast(block)
    mean_score = (subsets.score(others) + subsets.score(study.blocks)) / 2
    slope, gain = (4 * mean_score if metric == "mse" else 2) / 100, max(each.mean(), 0)
    expected = find_compatible_values(
        each.mean(), each.sem() ** 2, slope, gain, stats.t.ppf(0.975, 99)
    )
    assert (found.low, found.high) == pytest.approx(expected, abs=1e-4)
    assert found.se**2 == pytest.approx(
        2 * max(each.sem() ** 2 - slope * gain, 0) + 1.3 * slope * gain
    )


def test_interval_has_coverage_power_and_size():
    scenario = ob.Scenario({"A": 10, "B": 200}, {"A": 0.9, "B": 0.0}, rho=0.2)
    truth = ob.benchmark_subsets(scenario, EARLY, 64, 200, 500).ablation()["estimate"]
    runs = [ob.evaluate_subsets(scenario.sample(80, 1 + i), EARLY) for i in range(120)]
    low, high = (
        pd.DataFrame([dict(r.ablation()[end]) for r in runs]) for end in ("low", "high")
    )
    assert ((low <= truth) & (truth <= high)).mean().min() >= 0.9
    assert (low["B"] > 0).mean() <= 0.05
    assert np.mean([run.alone().loc["A", "low"] > 0 for run in runs]) > 0.65


def test_nadeau_bengio_and_other_levels():
    default = SUBSETS.contrast("A")
    found = SUBSETS.with_interval("nadeau-bengio", level=0.99).contrast("A")
    se = default.values.std() * (1 / 15 + 1 / 4) ** 0.5
    assert (found.low, found.high) == pytest.approx(
        stats.t.interval(0.99, 14, default.estimate, se)
    )
    assert "99% confidence interval" in repr(found) and "Nadeau" in found.description
    narrow = SUBSETS.with_interval(level=0.5).contrast("A")
    assert (
        default.low
        < narrow.low
        < narrow.high
        < default.high
        == SUBSETS.contrast("A").high
    )


def test_simulations_take_another_level_but_no_other_method():
    result = ob.benchmark(
        ob.BASELINE, {"a": EARLY, "b": ob.LateIntegration()}, replicates=9
    )
    gap = result.with_interval(level=0.8).compare("a", "b")
    expected = stats.ttest_rel(
        result.scores["a"], result.scores["b"]
    ).confidence_interval(0.8)
    assert (gap.low, gap.high) == pytest.approx(tuple(expected))
    with pytest.raises(ValueError, match="For this design, method must be"):
        result.with_interval("nadeau-bengio")
    with pytest.raises(
        ValueError, match="level must be strictly between 0 and 1; got 95"
    ):
        result.with_interval(level=95)


@pytest.mark.parametrize("metric", ["mse", "r2"])
def test_panels_compare_in_either_order(metric):
    subsets = SUBSETS.with_metric(metric)
    assert (
        subsets.compare(["A", "B"], ["B"]).row() == subsets.contrast("A", ["B"]).row()
    )
    for panels in ((["A", "B"], ["B"]), (["A"], ["B", "C"])):
        ahead, behind = subsets.compare(*panels), subsets.compare(*panels[::-1])
        assert ahead.estimate > 0
        assert (ahead.low, ahead.high) == pytest.approx((-behind.high, -behind.low))
    with pytest.raises(ValueError, match="must differ"):
        subsets.compare(["A"], ["A"])


@pytest.mark.parametrize("metric", ["log_loss", "auc", "accuracy"])
def test_bounds_stay_within_what_the_metric_can_take(metric):
    study = ob.BASELINE.vary(
        prevalence=0.5, noise_sd=0, signal={"A": 9}, rho=0.99
    ).sample(24, 0)
    score = ob.compare_strategies(study, {"early": EARLY}, metric).table().iloc[0]
    assert 0 <= score["low"] < score["high"] <= (np.inf if metric == "log_loss" else 1)
    assert (
        ob.evaluate_subsets(study, EARLY, metric).alone()["high"] <= 1
    ).all() or metric == "log_loss"


def test_too_few_groups_get_an_estimate_and_no_interval():
    study = ob.BASELINE.add(ob.RepeatedMeasures(10)).sample(70, 0)
    table = ob.evaluate_subsets(study, EARLY).ablation()
    assert table["estimate"].notna().all() and table[["low", "high", "se"]].isna().all(
        axis=None
    )
    assert "No confidence interval is given: the study has 7" in table.caption
    assert "nan" not in ob.methods_paragraph(ob.evaluate_subsets(study, EARLY))


def simulate_noise(seed, y):
    rng = np.random.default_rng(seed)
    return ob.Study({"a": rng.normal(size=(len(y), 10))}, rng.permutation(y))


HIT_RATE = ob.Metric("hits", lambda y, p: accuracy_score(y, p > 0.5), True, "classes")


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", HIT_RATE])
@pytest.mark.parametrize("cv", [LeaveOneOut(), KFold(10, shuffle=True, random_state=0)])
def test_splits_that_would_credit_noise_are_refused(metric, cv):
    study = simulate_noise(0, np.arange(30) % 2)
    with pytest.raises(ValueError, match="even noise would seem to help.*log_loss"):
        ob.evaluate_subsets(study, EARLY, metric, cv=cv)
    with pytest.raises(ValueError, match="even noise"):
        ob.evaluate_subsets(study, EARLY, cv=cv).with_metric(metric)


def compute_correlation(y, predicted):
    return np.corrcoef(y, predicted)[0, 1] if np.ptp(predicted) > 0 else 0.0


def test_custom_metric_is_computed_within_splits():
    study, metric = (
        simulate_noise(0, np.linspace(0, 1, 40)),
        ob.Metric("r", compute_correlation, True),
    )
    subsets = ob.evaluate_subsets(study, EARLY, metric)
    by_split = subsets.predictions().groupby("split")
    expected = np.mean(
        [compute_correlation(t["observed"], t["predicted"]) for _, t in by_split]
    )
    assert subsets.score([]) == 0 and subsets.score(["a"]) == pytest.approx(expected)


def test_failing_or_undefined_metric_is_named():
    study = simulate_noise(0, np.arange(30) % 2)
    with pytest.raises(ValueError, match="'F1' failed.*predictions .such as 0.5"):
        ob.evaluate_subsets(study, EARLY, ob.Metric("F1", f1_score, True, "classes"))
    undefined = ob.Metric("r", lambda y, p: np.nan if len(y) < 2 else 0, True)
    with pytest.raises(ValueError, match="r is undefined.*default folds"):
        ob.evaluate_subsets(STUDY, EARLY, undefined, cv=LeaveOneOut()).alone()


@pytest.mark.parametrize("groups", [None, np.arange(75) // 3])
def test_sample_entered_twice_stays_on_one_side(groups):
    rng, rows = np.random.default_rng(0), np.r_[:60, 0:45:3]
    blocks = {
        "same": rng.normal(size=(60, 10))[rows],
        "again": rng.normal(size=(75, 4)),
    }
    subsets = ob.evaluate_subsets(
        ob.Study(blocks, rng.normal(size=60)[rows], groups), EARLY
    )
    splits = subsets.predictions()["split"].groupby("sample").agg(tuple)
    assert splits[60:].tolist() == splits.iloc[rows[60:]].tolist()
    assert "entered twice stay together" in subsets.ablation().caption


def test_rows_equal_by_chance_are_not_duplicates():
    rng = np.random.default_rng(0)
    clinical = np.c_[rng.integers(50, 70, 300), rng.integers(2, size=300)]
    blocks = {"clinical": clinical, "mutations": rng.random((300, 40)) < 0.02}
    study = ob.Study(blocks, rng.integers(2, size=300))
    assert "twice" not in repr(ob.evaluate_subsets(study, EARLY))


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
def test_accuracy_interval_has_width_without_changed_predictions(metric):
    generator = np.random.default_rng(0)

    def study(n):
        y = np.arange(n) % 2
        marker = 20 * y[:, None] + generator.normal(size=(n, 2))
        return ob.Study({"marker": marker, "noise": generator.normal(size=(n, 2))}, y)

    subsets = ob.evaluate_subsets(study(60), EARLY, metric, test=study(70))
    row = subsets.ablation().loc["noise"]
    wilson_bound = stats.binomtest(0, 70).proportion_ci(method="wilson").high
    assert row.estimate == 0
    assert row.high == pytest.approx(wilson_bound, rel=0.05)
