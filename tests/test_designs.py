"""Designs against separate benchmarks and explicit contrasts."""

import numpy as np
import pytest
from scipy import stats

import omibench_lite as ob
from omibench_lite import BASELINE

STRATEGIES = {"early": ob.EarlyIntegration(), "late": ob.LateIntegration()}
SMALL_BENCHMARK = {"n_train": 40, "n_test": 50, "replicates": 12}
FACTORS = {"rho": [0.75, 0.3], "sizes.B": [12, 4, 2]}


@pytest.fixture(scope="module")
def design():
    return ob.factorial(BASELINE, FACTORS, STRATEGIES, **SMALL_BENCHMARK)


def compute_differences(design):
    return {c: r.scores["early"] - r.scores["late"] for c, r in design.cells.items()}


def assert_mean_and_se(row, values):
    assert row["estimate"] == pytest.approx(values.mean())
    assert row["se"] == pytest.approx(stats.sem(values))


def test_cell_equals_benchmark_of_variant(design):
    standalone = ob.benchmark(
        BASELINE.vary(rho=0.3, sizes={"B": 4}), STRATEGIES, **SMALL_BENCHMARK
    )
    assert np.allclose(design.table().loc[(0.3, 4)], standalone.scores.mean())
    assert_mean_and_se(
        design.compare(*STRATEGIES).loc[(0.3, 4)], compute_differences(design)[0.3, 4]
    )
    scores = design.scores
    assert list(scores) == ["rho", "sizes.B", "replicate", "strategy", "score"]
    cell = scores[(scores["rho"] == 0.3) & (scores["sizes.B"] == 4)]
    assert len(scores) == 144 and np.allclose(
        cell["score"], np.ravel(standalone.scores)
    )


def test_factorial_effects_match_explicit_contrasts(design):
    differences = compute_differences(design)
    effects = design.effects("early", "late")
    assert len(effects) == 1 + 2 + 2
    main = (
        sum(differences[0.3, size] - differences[0.75, size] for size in (12, 4, 2)) / 3
    )
    assert_mean_and_se(effects.loc["rho: 0.75 → 0.3"], main)
    both = (differences[0.3, 2] - differences[0.75, 2]) - (
        differences[0.3, 12] - differences[0.75, 12]
    )
    assert_mean_and_se(effects.loc["rho: 0.75 → 0.3 × sizes.B: 12 → 2"], both)


def test_one_at_a_time_has_no_interactions(design):
    single = ob.one_at_a_time(BASELINE, FACTORS, STRATEGIES, **SMALL_BENCHMARK)
    assert list(single.cells) == [(0.75, 12), (0.3, 12), (0.75, 4), (0.75, 2)]
    differences = compute_differences(design)
    effects = single.effects("early", "late")
    assert len(effects) == 3
    assert_mean_and_se(
        effects.loc["sizes.B: 12 → 4"], differences[0.75, 4] - differences[0.75, 12]
    )


@pytest.mark.parametrize("metric", ["rmse", "r2"])
def test_leaders_follow_metric_direction_and_mark_ties(metric):
    parts = {"parts": {None: [], "missing": [ob.MissingValues({"C": 0.1})]}}
    factors = {"n_train": [150, 200], **parts}
    design = ob.factorial(BASELINE, factors, STRATEGIES, replicates=8, metric=metric)
    leaders = design.leaders()
    assert (leaders["leader"] == "early").all() and leaders["resolved"].all()
    assert np.allclose(leaders["lead"], design.compare(*STRATEGIES)["estimate"].abs())
    differences = compute_differences(design)
    expected = (
        sum(differences[n, "missing"] - differences[n, "None"] for n in (150, 200)) / 2
    )
    assert_mean_and_se(
        design.effects(*STRATEGIES).loc["parts: None → missing"], expected
    )
    assert len(design.scores) == 4 * 8 * 2
    identical = {"one": ob.EarlyIntegration(), "two": ob.EarlyIntegration()}
    tied = ob.factorial(BASELINE, parts, identical, metric=metric, **SMALL_BENCHMARK)
    assert not tied.leaders()["resolved"].any()


def test_unseeded_cells_share_random_draws():
    factors = {"rho": {"a": 0.5, "b": 0.5}}
    design = ob.factorial(
        BASELINE, factors, STRATEGIES, random_state=None, **SMALL_BENCHMARK
    )
    assert (design.effects(*STRATEGIES) == 0).all(axis=None)


def test_block_setting_overrides_global_setting():
    factors = {"rho.B": [0.1, 0.2], "rho": [0.5, 0.6]}
    design = ob.one_at_a_time(BASELINE, factors, STRATEGIES, **SMALL_BENCHMARK)
    assert design.scenarios[0.2, 0.5].rho == {"A": 0.5, "B": 0.2, "C": 0.5}


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ({}, "factors.*got {}"),
        ({"rho": 0.3}, "'rho'.*got 0.3"),
        ({"rho": [0.3, 0.3]}, r"'rho'.*got \[0.3, 0.3\]"),
        ({"rho": [0.3, 3]}, "rho.*got 3"),
        ({"roh": [0.3, 0.5]}, "got 'roh'"),
        ({"prevalence": [None, 0.3]}, "factors.*'classes', 'continuous'"),
        ({"sizes.A": range(1, 40), "sizes.B": range(1, 40)}, "factors.*got 1,521"),
    ],
)
def test_invalid_factors_are_rejected(factors, message):
    with pytest.raises(ValueError, match=message):
        ob.factorial(BASELINE, factors, STRATEGIES, **SMALL_BENCHMARK)
