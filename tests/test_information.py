"""The test of added information: against known tests, and on hard null hypotheses."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import omibench_lite as ob
from benchmarks.information import (
    ALTERNATIVES,
    NULLS,
    SPARSE_ALTERNATIVES,
    compute_rejection_rate,
)
from omibench_lite.evaluation import score_design, score_permutation
from omibench_lite.solvers.projection import orthonormalize, project_out, select_forward

# With 40 studies, a size of 5% gives at most 6 rejections in all but 3 runs in 1,000.
STUDY_COUNT = 40
MAX_NULL_REJECTION_RATE = 6 / STUDY_COUNT


@pytest.mark.parametrize(
    "name",
    [
        "summary",
        "skewed outcome",
        "rare class",
        "12 groups",
        "survival, summary",
        "log age, continuous",
        "U-shaped age, binary",
        "U-shaped age, survival",
        "log age among 9 baseline covariates",
        "panel of simulated genes",
        "half lack the baseline",
    ],
)
def test_null_rejection_rate_is_controlled(name):
    rate = compute_rejection_rate(NULLS[name], "D", STUDY_COUNT)
    assert rate <= MAX_NULL_REJECTION_RATE


def test_dense_signal_is_detected():
    assert compute_rejection_rate(ALTERNATIVES["narrow, 100"], "B", 20) >= 0.85


@pytest.mark.parametrize(
    "name",
    [
        "1 feature in 2,000, continuous",
        "1 feature in 2,000, survival",
        "common mutation, binary",
        "dense signal, outlier",
    ],
)
def test_sparse_or_contaminated_signal_is_detected(name):
    assert compute_rejection_rate(SPARSE_ALTERNATIVES[name], "D", 10) >= 0.8


def test_signal_on_minor_components_is_detected():
    generator = np.random.default_rng(0)
    noise = generator.normal(size=(150, 30))
    block = 3 * generator.normal(size=(150, 1)) + noise
    y = generator.normal(noise @ np.resize([0.2, -0.2], 30))
    assert ob.added_information(ob.Study({"A": block}, y)).loc["A", "p"] < 0.01


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sample_count", [150, 6000])
def test_single_feature_p_value_is_larger_of_t_test_and_sandwich_test(
    sample_count, seed
):
    generator = np.random.default_rng(seed)
    covariates = generator.integers(2, size=(sample_count, 3))
    # Sorted values would expose any dependence among cyclic shifts.
    feature = np.sort(generator.normal(size=sample_count))
    y = generator.normal(covariates.sum(axis=1) + 1.5 * feature / sample_count**0.5)
    design = np.column_stack([np.ones(sample_count), covariates, feature])
    coef, (misfit,), *_ = np.linalg.lstsq(design, y)
    freedom = sample_count - design.shape[1]
    variance = misfit / freedom * np.linalg.inv(design.T @ design)[-1, -1]
    t_p_value = 2 * stats.t.sf(abs(coef[-1]) / np.sqrt(variance), freedom)
    basis = np.linalg.qr(design[:, :-1])[0]
    terms = project_out(feature, basis) * project_out(y, basis)
    sandwich_p_value = 2 * stats.norm.sf(abs(terms.sum()) / np.linalg.norm(terms))
    expected = max(t_p_value, sandwich_p_value)
    study = ob.Study({"A": covariates, "B": feature[:, None]}, y)
    actual = ob.added_information(study, keep=["A"]).loc["B", "p"]
    assert actual == pytest.approx(expected, rel=0.3, abs=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_exceedance_count_matches_explicit_ranks(seed):
    statistics = np.random.default_rng(seed).integers(30, size=(3, 100))
    ranks = stats.rankdata(-statistics, method="max", axis=1)
    combined = (ranks / score_permutation.STATISTIC_WEIGHTS[:, None]).min(axis=0)
    expected = np.count_nonzero(combined <= combined[0] + 1e-9)
    assert score_permutation._count_exceedances(statistics) == expected


def test_early_stopping_leaves_small_p_values_unchanged(monkeypatch):
    scenario = ob.BASELINE.vary(signal={"A": 0.3, "B": 0.2, "C": 0.0})
    studies = [scenario.sample(100, seed) for seed in range(4)]
    stopped = pd.concat(map(ob.added_information, studies))["p"].to_numpy()
    monkeypatch.setattr(score_permutation, "STOPPING_EXCEEDANCE_COUNT", 10_000)
    complete = pd.concat(map(ob.added_information, studies))["p"].to_numpy()
    is_small = complete < 0.04
    assert 0 < is_small.sum() < len(complete)
    np.testing.assert_array_equal(stopped[is_small], complete[is_small])
    np.testing.assert_allclose(stopped, complete, rtol=0.3)


def test_undecomposed_baseline_explains_signal_on_trailing_components(monkeypatch):
    monkeypatch.setattr(score_design, "MAX_DECOMPOSED_VALUE_COUNT", 1000)
    generator = np.random.default_rng(0)
    genotypes = generator.normal(size=(2000, 150))
    risk_score = genotypes.sum(axis=1, keepdims=True) / np.sqrt(150)
    marker = generator.normal(size=(2000, 1))
    blocks = {"A": genotypes, "copy": generator.normal(risk_score, 0.3), "new": marker}
    y = generator.normal(risk_score + 0.15 * marker).ravel()
    p_values = ob.added_information(ob.Study(blocks, y), keep=["A"])["p"]
    assert p_values["copy"] > 0.05
    assert p_values["new"] < 0.01


def test_p_adjusted_follows_holms_method():
    signal = {"A": 0.5, "B": 0.2, "C": 0, "D": 0}
    scenario = ob.Scenario(dict.fromkeys(signal, 3), signal)
    table = ob.added_information(scenario.sample(100, 0)).sort_values("p")
    expected = np.minimum(np.maximum.accumulate(table["p"] * [4, 3, 2, 1]), 1)
    np.testing.assert_allclose(table["p_adjusted"], expected)


def test_baseline_and_keep_select_the_comparator():
    sample = ob.BASELINE.sample(100, 0)
    study = ob.Study({**sample.blocks, "copy": sample.blocks["A"] * 2}, sample.y)
    assert ob.added_information(study).loc["copy", "p"] == 1
    assert ob.added_information(study, baseline=[]).loc["copy", "p"] == 0.0005
    table = ob.added_information(study, keep="A", baseline=pd.Index(["C"]))
    assert list(table.index) == ["B", "copy"]
    assert table.loc["copy", "p"] == 1
    assert "beyond A + C" in table.caption


def test_incomplete_block_is_tested_on_samples_that_have_it():
    sample = ob.BASELINE.vary(signal={"B": 0.2, "C": 0.2}).sample(100, 0)
    blocks = sample.blocks | {"C": sample.blocks["C"].iloc[:60]}
    study = ob.Study(blocks, sample.y, incomplete="keep")
    table = ob.added_information(study, baseline=["A"])
    for block, sample_count in {"B": 100, "C": 60}.items():
        complete = sample.select(["A", block]).take(np.arange(sample_count))
        expected = ob.added_information(complete, baseline=["A"]).loc[block, "p"]
        assert table.loc[block, "p"] == pytest.approx(expected, abs=1e-3)
        assert f"{sample_count} for {block}" in table.caption


def test_caption_states_p_value_floor_of_few_groups():
    study = ob.BASELINE.add(ob.RepeatedMeasures(20, 0.1)).sample(80, 0)
    table = ob.added_information(study)
    assert table["p"].min() > 0.1
    assert "below 0.1." in table.caption


def test_p_values_are_invariant_to_order_units_and_labels():
    study = ob.BASELINE.vary(sizes={"B": 90}, signal={"A": 0.3, "B": 0.2}).sample(60, 0)
    labels = pd.qcut(study.y, 3, labels=False)
    blocks = {name: 1e6 * study.blocks[name].iloc[::-1, ::-1] for name in "CBA"}
    first = ob.added_information(ob.Study(study.blocks, labels), outcome="classes")
    second = ob.added_information(ob.Study(blocks, labels.map("zxy".__getitem__)))
    pd.testing.assert_frame_equal(first, second.loc[first.index], atol=1e-3)


def test_outcome_with_mostly_tied_values_keeps_its_signal():
    generator = np.random.default_rng(0)
    block = generator.normal(size=(200, 3))
    y = np.maximum(generator.normal(block[:, 0], 0.5) - 1.4, 0)
    assert np.mean(y == 0) > 0.8
    assert ob.added_information(ob.Study({"A": block}, y)).loc["A", "p"] < 0.01


def test_extreme_outlier_does_not_hide_signal_beyond_covariates():
    generator = np.random.default_rng(0)
    blocks = {name: generator.normal(size=(40, 4)) for name in "AB"}
    y = generator.normal(blocks["B"][:, 0], 0.5)
    y[0] = 1e9
    assert ob.added_information(ob.Study(blocks, y), keep="A").loc["B", "p"] < 0.01


@pytest.mark.parametrize("is_survival", [False, True])
def test_constant_outcome_among_complete_samples_raises(is_survival):
    sample = ob.BASELINE.sample(60, 0)
    is_case = np.arange(60) >= 40
    y = ob.Survival(np.exp(sample.y), is_case) if is_survival else is_case
    blocks = sample.blocks | {
        "C": sample.blocks["C"].where(pd.Series(~is_case, sample.y.index), axis=0)
    }
    with pytest.raises(ValueError, match="40 samples.*'C'"):
        ob.added_information(ob.Study(blocks, y, incomplete="keep"))


def test_constant_block_has_p_value_one_and_is_a_valid_baseline():
    sample = ob.BASELINE.sample(60, 0)
    study = ob.Study(
        {"A": sample.blocks["A"], "flat": sample.blocks["B"] * 0}, sample.y
    )
    p_values = ob.added_information(study)["p"]
    assert p_values["flat"] == 1
    assert p_values["A"] < 0.01


@pytest.mark.parametrize("transform", [np.asarray, np.sign])
def test_signal_is_detected_when_outcome_is_constant_within_groups(transform):
    people = ob.BASELINE.sample(60, 0)
    generator = np.random.default_rng(0)
    person = np.arange(60).repeat(3)
    blocks = {
        name: generator.normal(table.to_numpy()[person], 0.3)
        for name, table in people.blocks.items()
    }
    study = ob.Study(blocks, transform(people.y.to_numpy())[person], person)
    assert ob.added_information(study).loc["A", "p"] < 0.01


@pytest.mark.parametrize(
    ("sample_count", "options", "pattern"),
    [
        (9, {}, "10 samples.*9"),
        (30, {"keep": "A", "baseline": ["B", "C"]}, "keep.*baseline.*'A', 'B', 'C'"),
        (30, {"baseline": ["D"]}, "baseline.*'D'"),
        (30, {"random_state": -1}, "random_state.*-1"),
    ],
)
def test_invalid_arguments_raise(sample_count, options, pattern):
    with pytest.raises(ValueError, match=pattern):
        ob.added_information(ob.BASELINE.sample(sample_count, 0), **options)


def test_forward_selection_matches_refitting_by_least_squares():
    generator = np.random.default_rng(0)
    candidates = generator.normal(size=(50, 12)) + generator.normal(size=(50, 1))
    targets = generator.normal(candidates[:, [3, 7]] - candidates[:, [5]])

    def compute_misfit(indices):
        return np.linalg.lstsq(candidates[:, indices], targets)[1].sum()

    expected = []
    for _ in range(4):
        remaining = sorted(set(range(12)) - set(expected))
        expected.append(min(remaining, key=lambda j: compute_misfit([*expected, j])))
    assert select_forward(candidates, targets, threshold=0, limit=4) == expected
    assert select_forward(candidates, targets, threshold=20, limit=9) == expected[:3]


def test_orthonormalize_drops_collinear_columns():
    columns = np.random.default_rng(0).normal(size=(20, 3)) * [1, 1e6, 1e-6]
    basis = orthonormalize(np.column_stack([columns, 2 * columns[:, 0], np.zeros(20)]))
    np.testing.assert_allclose(basis.T @ basis, np.eye(3), atol=1e-10)
    np.testing.assert_allclose(basis @ (basis.T @ columns), columns, rtol=1e-8)
