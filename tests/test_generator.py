"""Scenarios: their distribution, random streams and validation."""

import pickle

import numpy as np
import pytest

import omibench_lite as ob
from omibench_lite import BASELINE


def test_sample_covariance_matches_closed_form():
    rho = np.array([0.75, 0.3, 0.0])
    sizes = [4, 12, 2]
    scenario = BASELINE.vary(
        rho=dict(zip("ABC", rho, strict=True)),
        latent_corr={("B", "A"): -0.6},
        noise_sd=0.5,
    )
    latent = np.array([[1, -0.6, 0], [-0.6, 1, 0], [0, 0, 1]])
    loadings = np.vstack([np.diag(rho**0.5).repeat(sizes, axis=0), [0.9, 0.55, 0.25]])
    noise = np.diag([*(1 - rho).repeat(sizes), 0.25])
    study = scenario.sample(40_000, random_state=0)
    observed = np.cov(np.column_stack([study.X, study.y]).T)
    assert observed == pytest.approx(loadings @ latent @ loadings.T + noise, abs=0.03)


def test_seed_determines_study():
    first, again, other = (BASELINE.sample(15, seed) for seed in (1, 1, 2))
    assert first.X.equals(again.X) and first.y.equals(again.y)
    assert not np.isin(first.y, other.y).any()
    assert first.y.index.intersection(other.y.index).empty
    assert not np.isin(BASELINE.sample(15).y, BASELINE.sample(15).y).any()


def test_simulated_study_equals_validated_study():
    study = BASELINE.add(ob.RepeatedMeasures()).sample(15, random_state=0)
    built = ob.Study(study.blocks, study.y, study.groups)
    assert repr(study) == repr(built) and study.account().equals(built.account())
    assert study.X.equals(built.X) and study.X.columns[4] == ("B", "B1")


def test_smaller_block_retains_samples():
    full = BASELINE.sample(50, 0)
    reduced = BASELINE.vary(sizes={"B": 4}).sample(50, 0)
    assert reduced.X.equals(full.X[reduced.X.columns]) and reduced.y.equals(full.y)
    assert reduced.X.shape == (50, 10)


@pytest.mark.parametrize(
    ("change", "same"),
    [
        ({"rho": {"B": 0.3}}, "ACy"),
        ({"signal": {"A": 0}}, "ABC"),
        ({"interactions": {("A", "B"): 1}}, "ABC"),
        ({"latent_corr": {("A", "B"): 0.5}}, "AC"),
        ({"prevalence": 0.3}, "ABC"),
        ({"sizes": {"D": 5}, "signal": {"D": 0}}, "ABCy"),
        ({"parts": [ob.MissingValues({"A": 0.5})]}, "BCy"),
        ({"parts": ob.BatchEffects({"C": 1})}, "ABy"),
    ],
)
def test_variants_share_unaffected_random_streams(change, same):
    studies = [each.sample(30, 0) for each in (BASELINE, BASELINE.vary(**change))]
    before, after = ({**study.blocks, "y": study.y} for study in studies)
    assert "".join(name for name in before if before[name].equals(after[name])) == same


def test_replicate_is_independent_of_batch():
    scenario = BASELINE.add(ob.MissingValues({"A": 0.3}), ob.Subgroups({"A": 0}))
    batch = scenario.draw_replicates(5, range(4), 20, 10)
    train, test = scenario.train_test(20, 10, random_state=5, replicate=2)
    assert np.array_equal(batch.y[2], [*train.y, *test.y])
    assert np.array_equal(batch.features["A"][2].T[20:], test.X["A"], equal_nan=True)
    assert train.y.index.intersection(test.y.index).empty


@pytest.mark.parametrize("interaction", [0, 1.5])
def test_binary_outcome_has_requested_prevalence(interaction):
    scenario = BASELINE.vary(prevalence=0.2, interactions={("A", "B"): interaction})
    assert scenario.draw_replicates(1, [0], 50_000, 0).y.mean() == pytest.approx(
        0.2, abs=0.007
    )


def test_changes_lists_settings_and_consequences():
    changes = BASELINE.vary(sizes={"B": 4}).changes()
    assert changes.caption == "One property changed: sizes."
    assert dict(zip(changes.index, changes.to_numpy().tolist(), strict=True)) == {
        ("changed", "sizes", "B"): [12, 4],
        ("follows", "recovered signal", "B"): [0.973, 0.9231],
        ("follows", "best RMSE", "all blocks"): [1.0389, 1.0462],
    }


def test_changes_caption_counts_changed_properties():
    first = BASELINE.vary(rho=0.3)
    second = first.add(ob.BatchEffects({"A": 1}))
    assert "2 properties changed at once (rho, Batch" in second.changes().caption
    assert second.changes(first).caption == "One property changed: BatchEffects."
    assert "not known" in second.changes()["after"].tolist()
    assert first.vary(rho=0.75).changes().caption == "Nothing changed."


def test_scenario_is_immutable_and_hashable():
    sizes = {"A": 4, "B": 12, "C": 2}
    scenario = ob.Scenario(sizes, {"A": 0.90, "B": 0.55, "C": 0.25})
    sizes["A"] = 1
    assert {scenario, pickle.loads(pickle.dumps(scenario))} == {BASELINE}
    with pytest.raises(TypeError, match="vary"):
        scenario.sizes["A"] = 1


INDEFINITE_CORRELATIONS = {("A", "B"): 0.9, ("A", "C"): 0.9, ("B", "C"): -0.9}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rho": 1.2}, "rho.*got 1.2"),
        ({"rho": {"B": -0.1}}, r"rho\['B'\].*got -0.1"),
        ({"rho": {"Z": 0.1}}, "rho.*got 'Z'"),
        ({"sizes": {"B": 0}}, r"sizes\['B'\].*got 0"),
        ({"sizes": {"b": 4}}, "signal.*'b'"),
        ({"sizes": {1: 4}}, "sizes.*1: 4"),
        ({"signal": {"A": np.nan}}, r"signal\['A'\].*got nan"),
        ({"noise_sd": -1}, "noise_sd.*got -1"),
        ({"prevalence": 1}, "prevalence.*got 1"),
        ({"latent_corr": INDEFINITE_CORRELATIONS}, "latent_corr.*-0.9"),
        ({"latent_corr": 0.9}, "latent_corr.*got 0.9"),
        ({"latent_corr": {("A", "B"): 0.1, ("B", "A"): 0.2}}, "latent_corr.*0.1.*0.2"),
        ({"interactions": {("A", "A"): 1}}, "interactions.*'A', 'A'"),
        ({"interactions": {("A", "Z"): 1}}, "interactions.*got 'Z'"),
        ({"prevalence": 0.2, "event_share": 0.5}, "prevalence=0.2.*event_share=0.5"),
        ({"size": 4}, "'sizes'.*got 'size'"),
    ],
)
def test_vary_rejects_invalid_setting(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        BASELINE.vary(**change)


@pytest.mark.parametrize(
    ("n", "seed", "message"),
    [
        (0, 0, "^n .*got 0"),
        (5, -1, "random_state.*got -1"),
        (10**9, 0, "got 18,000,000,000"),
    ],
)
def test_sample_rejects_invalid_argument(n, seed, message):
    with pytest.raises(ValueError, match=message):
        BASELINE.sample(n, seed)


@pytest.mark.parametrize("setting", ["prevalence", "event_share"])
def test_pickled_scenario_with_cached_threshold_gives_same_study(setting):
    scenario = BASELINE.vary(**{setting: 0.3})
    expected = scenario.sample(20, 0)
    assert pickle.loads(pickle.dumps(scenario)).sample(20, 0).y.equals(expected.y)
