"""Scenario.from_study recovers the scenario that generated a pilot."""

import numpy as np
import pandas as pd
import pytest

import omibench_lite as ob
from omibench_lite import BASELINE

OVERLAPPING = BASELINE.vary(rho={"B": 0.4}, latent_corr={("A", "B"): 0.5})
SCENARIOS_BY_OUTCOME = {
    "continuous": OVERLAPPING,
    "binary": OVERLAPPING.vary(prevalence=0.3),
    "survival": OVERLAPPING.vary(event_share=0.5),
    "censored": OVERLAPPING.vary(event_share=0.15),
}
PILOT = BASELINE.sample(100, 0)


def fit_to_sample(scenario, n=20_000):
    return ob.Scenario.from_study(scenario.sample(n, 0))


def add_block(table):
    return ob.Study({**PILOT.blocks, "D": table}, PILOT.y)


@pytest.mark.parametrize(
    "truth", SCENARIOS_BY_OUTCOME.values(), ids=SCENARIOS_BY_OUTCOME
)
def test_large_pilot_recovers_scenario(truth):
    fitted = fit_to_sample(truth)
    assert fitted.sizes == truth.sizes and not fitted.parts
    assert dict(fitted.rho) == pytest.approx(dict(truth.rho), abs=0.02)
    overlap = dict.fromkeys(fitted.latent_corr, 0) | dict(truth.latent_corr)
    assert dict(fitted.latent_corr) == pytest.approx(overlap, abs=0.03)
    assert fitted.prevalence == pytest.approx(truth.prevalence, abs=0.01)
    assert fitted.event_share == pytest.approx(truth.event_share, abs=0.01)
    actual, expected = (ob.exact_subsets(s).table()["score"] for s in (fitted, truth))
    assert actual.to_numpy() == pytest.approx(expected.to_numpy(), rel=0.04)


def test_signal_and_noise_are_in_outcome_units():
    pilot = BASELINE.sample(20_000, 0)
    blocks = {name: 7 - 100 * table for name, table in pilot.blocks.items()}
    fitted = ob.Scenario.from_study(ob.Study(blocks, 50 + 10 * pilot.y))
    assert dict(fitted.signal) == pytest.approx({"A": 9, "B": 5.5, "C": 2.5}, abs=0.2)
    assert fitted.noise_sd == pytest.approx(10, abs=0.2)


def test_second_factor_signal_is_retained():
    truth = BASELINE.add(ob.ExtraFactor("B", 6, signal=0.5))
    fitted = fit_to_sample(truth)
    actual, expected = (ob.exact_subsets(s).table()["score"] for s in (fitted, truth))
    assert actual.to_numpy() == pytest.approx(expected.to_numpy(), rel=0.04)
    (extra,) = fitted.parts
    assert (extra.block, extra.size, extra.signal) == ("B", 6, 0)
    assert extra.rho == pytest.approx(0.75, abs=0.02)


def test_repeated_measures_are_recovered():
    (visits,) = fit_to_sample(BASELINE.add(ob.RepeatedMeasures(3, 0.6)), 6000).parts
    assert (visits.visits, visits.shared) == (3, pytest.approx(0.6, abs=0.03))


def test_missing_values_attenuate_rho():
    fitted = fit_to_sample(BASELINE.add(ob.MissingValues({"B": 0.3})))
    assert fitted.rho["B"] == pytest.approx(0.75 * 0.7, abs=0.02)


def test_rho_is_corrected_for_sampling_noise():
    """Uncorrected, the leading eigenvalue of these pilots gives 0.04."""
    wide = BASELINE.vary(sizes={"C": 400}, rho={"C": 0.03})
    fits = [ob.Scenario.from_study(wide.sample(100, seed)) for seed in range(10)]
    assert np.mean([fit.rho["C"] for fit in fits]) == pytest.approx(0.03, abs=0.004)


@pytest.mark.parametrize(
    "table",
    [
        PILOT.blocks["A"],
        PILOT.blocks["A"].iloc[:, :1],
        PILOT.blocks["A"].assign(constant=0.1),
        pd.DataFrame({"sex": ["f", "m"] * 50}, PILOT.y.index),
        PILOT.y.to_frame("the outcome") + PILOT.blocks["C"].to_numpy()[:, :1] / 100,
    ],
    ids=["copy", "one feature", "constant feature", "text", "nearly the outcome"],
)
def test_degenerate_block_gives_valid_scenario(table):
    fitted = ob.Scenario.from_study(add_block(table))
    assert 0 < fitted.best_score("mse") < PILOT.y.var()
    assert np.isfinite(fitted.sample(30, 0).X).all(axis=None)


def test_integer_outcome_requires_declared_type():
    pilot = ob.Study(PILOT.blocks, PILOT.y.round())
    with pytest.raises(ValueError, match="outcome='classes'"):
        ob.Scenario.from_study(pilot)
    assert ob.Scenario.from_study(pilot, outcome="continuous").prevalence is None


@pytest.mark.parametrize(
    ("pilot", "error", "message"),
    [
        (PILOT.X, TypeError, "pilot.*got a DataFrame"),
        (BASELINE.sample(19, 0), ValueError, "pilot.*got 19"),
        (add_block(PILOT.blocks["C"] * 0 + 0.1), ValueError, "pilot.*'D'"),
        (
            ob.Study(PILOT.blocks, pd.qcut(PILOT.y, 3, list("abc"))),
            ValueError,
            "classes.*got 3",
        ),
    ],
    ids=["no study", "too small", "constant block", "three classes"],
)
def test_invalid_pilot_is_rejected(pilot, error, message):
    with pytest.raises(error, match=message):
        ob.Scenario.from_study(pilot)


SECOND_FACTOR = ob.Scenario({"B": 60}, {"B": 0.0}).add(ob.ExtraFactor("B", 20, 1.0))


@pytest.mark.parametrize(
    ("settings", "metric"),
    [({}, "r2"), ({"prevalence": 0.3}, "log_loss"), ({"event_share": 0.5}, "c_index")],
)
def test_weaker_factor_carries_signal_when_first_has_none(settings, metric):
    truth = SECOND_FACTOR.vary(**settings)
    fitted = fit_to_sample(truth, 3000)
    assert fitted.best_score(metric) == pytest.approx(
        truth.best_score(metric), abs=0.04
    )
    assert fitted.sizes["B"] == pytest.approx(20, abs=2)
    assert fitted.feature_count == 80


def test_signal_outside_every_factor_is_retained():
    truth = ob.Scenario({"B": 20}, {"B": 0.0}).add(ob.SparseSignal({"B": 10}, 0.4))
    fitted = fit_to_sample(truth, 3000)
    assert fitted.best_score("r2") == pytest.approx(truth.best_score("r2"), abs=0.04)


def test_strong_signal_in_uncorrelated_features_is_not_capped_by_reliability():
    truth = ob.Scenario({"B": 1}, {"B": 0.0}).add(ob.SparseSignal({"B": 5}, 1.0))
    assert fit_to_sample(truth, 3000).best_score("r2") == pytest.approx(5 / 6, abs=0.03)


def test_signal_shared_by_two_blocks_is_counted_once():
    pilot = SECOND_FACTOR.sample(3000, 0)
    block = pilot.blocks["B"]
    halves = {"even": block.iloc[:, ::2], "odd": block.iloc[:, 1::2]}
    fitted = ob.Scenario.from_study(ob.Study(halves, pilot.y))
    for blocks in (["even"], ["odd"], ["even", "odd"]):
        assert fitted.best_score("r2", blocks) == pytest.approx(0.49, abs=0.05)


@pytest.mark.parametrize("modifiers", [[], [ob.RepeatedMeasures(3, 0.9)]])
def test_null_pilot_gives_negligible_r2(modifiers):
    null = BASELINE.vary(signal=0.0, sizes={"B": 200}).add(
        ob.ExtraFactor("B", 50), ob.NoiseFeatures({"C": 50}), *modifiers
    )
    fits = [ob.Scenario.from_study(null.sample(120, seed)) for seed in range(20)]
    assert np.mean([fit.best_score("r2") for fit in fits]) < 0.03


def test_single_marker_in_wide_block_is_retained():
    truth = ob.Scenario({"B": 20}, {"B": 0.0}).add(
        ob.NoiseFeatures({"B": 1000}), ob.SparseSignal({"B": 1}, 1.0)
    )
    assert fit_to_sample(truth, 200).best_score("r2") == pytest.approx(0.5, abs=0.12)
