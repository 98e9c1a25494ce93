"""Each modifier has its documented effect, and its check detects a deviation."""

import numpy as np
import pytest

import omibench_lite as ob
from omibench_lite import BASELINE

# By check: a modifier, and a different one whose samples must fail that check.
MODIFIER_PAIRS = {
    "covariance with outcome": (ob.NoiseFeatures({"B": 5}), ob.ExtraFactor("B", 5, 1)),
    "correlation within": (ob.ExtraFactor("A", 3, 0.5), ob.NoiseFeatures({"A": 3})),
    "marker covariance": (ob.SparseSignal({"B": 3}, 0.6), ob.NoiseFeatures({"B": 3})),
    "missing values": (ob.MissingValues({"A": 0.2}), ob.MissingValues({"A": 0.1})),
    "missing block": (ob.MissingBlocks({"B": 0.2}), ob.MissingValues({"B": 0.2})),
    "log batch variance": (ob.BatchEffects({"B": 1}), ob.BatchEffects({"B": 0.3})),
    "confounding": (ob.BatchEffects({"C": 1}, 0.8), ob.BatchEffects({"C": 1})),
    "curvature": (ob.Curvature({"A": 0.5}), ob.Curvature({"B": 0.5})),
    "correlation between visits": (ob.RepeatedMeasures(), ob.RepeatedMeasures(3, 0.3)),
    "test mean": (ob.Shift({"A": 1}, {"B": 1}), ob.Shift({"A": 1})),
    "subgroup share": (ob.Subgroups({"A": 0}, 0.4), ob.Subgroups({"A": 0}, 0.2)),
    "signal in subgroup": (ob.Subgroups({"A": -0.9}), ob.Subgroups({"A": 0.9})),
}


def find_failed_checks(scenario, studies):
    table = ob.check_generator(scenario, *studies)
    return {check for check, _ in table.index[~table["passed"]]}


@pytest.mark.parametrize("check", MODIFIER_PAIRS)
def test_check_passes_correct_modifier_and_fails_incorrect_one(check):
    correct, incorrect = (BASELINE.add(modifier) for modifier in MODIFIER_PAIRS[check])
    for seed in range(3):
        assert not find_failed_checks(correct, correct.train_test(1500, 700, seed))
    assert check in find_failed_checks(correct, incorrect.train_test(1500, 700, 0))


@pytest.mark.parametrize("prevalence", [None, 0.3])
def test_checks_pass_with_all_modifiers(prevalence):
    modifiers = {type(correct): correct for correct, _ in MODIFIER_PAIRS.values()}
    modifiers[ob.BatchEffects] = ob.BatchEffects({"A": 1, "B": 0.5}, 0.8)
    scenario = BASELINE.vary(
        latent_corr={("A", "B"): 0.5},
        interactions={("A", "C"): 0.5},
        prevalence=prevalence,
    ).add(*modifiers.values())
    for seed in range(2):
        assert not find_failed_checks(scenario, scenario.train_test(2000, 1000, seed))


@pytest.mark.parametrize(
    "modifiers",
    [
        [ob.MissingBlocks({"A": 0.001})],
        [ob.MissingValues({"A": 0.0001})],
        [ob.MissingBlocks({"A": 1})],
        [ob.BatchEffects({"B": 0})],
        [ob.BatchEffects({"B": 1}), ob.NoiseFeatures({"B": 500})],
    ],
)
def test_checks_pass_at_extreme_settings(modifiers):
    scenario = BASELINE.add(*modifiers)
    for seed in range(3):
        assert not find_failed_checks(scenario, [scenario.sample(200, seed)])


def test_added_features_are_appended():
    unmodified = BASELINE.sample(20, 0)
    study = BASELINE.add(ob.NoiseFeatures({"A": 3})).sample(20, 0)
    assert study.X["A"].shape == (20, 7)
    assert study.X[unmodified.X.columns].equals(unmodified.X) and study.y.equals(
        unmodified.y
    )


def test_shift_changes_only_test_samples():
    before = BASELINE.train_test(20, 20, 0)
    train, test = BASELINE.add(ob.Shift({"A": 2}, {"B": 3})).train_test(20, 20, 0)
    assert train.X.equals(before[0].X) and train.y.equals(before[0].y)
    assert np.allclose(test.X - before[1].X, np.repeat([3**0.5, 3, 0], [4, 12, 2]))
    assert np.allclose(test.y - before[1].y, 1.8)


@pytest.mark.parametrize("new", [True, False])
def test_new_in_test_controls_batch_overlap(new):
    scenario = BASELINE.add(ob.BatchEffects({"A": 1}, new_in_test=new))
    studies = scenario.train_test(20, 20, 0)
    shifts = [
        set((study.X - unmodified.X)["A", "A1"].round(9))
        for study, unmodified in zip(
            studies, BASELINE.train_test(20, 20, 0), strict=True
        )
    ]
    assert len(shifts[0]) == 4 and len(shifts[0] & shifts[1]) == (0 if new else 4)


def test_train_and_test_groups_are_disjoint():
    train, test = BASELINE.add(ob.RepeatedMeasures(3, 1)).train_test(10, 6, 0)
    assert train.groups.value_counts().tolist() == [3, 3, 3, 1]
    assert train.y.round(9).nunique() == 4 and not np.isin(test.y, train.y).any()


def test_check_generator_rejects_incomplete_study():
    unmodified = BASELINE.sample(100, 0)
    for modifier, message in (
        (ob.Shift({"A": 1}), "test.*Shift.*got None"),
        (ob.Subgroups({"A": 0}), "metadata.*'subgroup'"),
        (ob.NoiseFeatures({"A": 1}), "5 .*'A'.*got 4"),
    ):
        with pytest.raises(ValueError, match=message):
            ob.check_generator(BASELINE.add(modifier), unmodified)
    visits = BASELINE.add(ob.RepeatedMeasures())
    assert find_failed_checks(visits, [unmodified]) == {"correlation between visits"}


@pytest.mark.parametrize(
    ("make_modifiers", "message"),
    [
        (lambda: [ob.MissingValues({"A": 20})], r"rates\['A'\].*got 20"),
        (lambda: [ob.MissingBlocks(0.2)], "rates.*got 0.2"),
        (lambda: [ob.NoiseFeatures({"A": 2.5})], "counts.*got 2.5"),
        (lambda: [ob.ExtraFactor("Z", 2)], "ExtraFactor.*got 'Z'"),
        (lambda: [ob.SparseSignal({"A": 0})], "counts.*got 0"),
        (lambda: [ob.SparseSignal({"Z": 1})], "SparseSignal.*got 'Z'"),
        (lambda: [ob.SparseSignal({"A": 1}, np.inf)], "signal.*got inf"),
        (lambda: [ob.Subgroups({"A": 1}, 1)], "share.*got 1"),
        (lambda: [ob.RepeatedMeasures(1)], "visits.*got 1"),
        (lambda: [ob.Shift({"A": 1}), ob.Shift({"B": 1})], "parts.*Shift.*'B': 1"),
        (lambda: [ob.Shift], "parts.*got a type"),
    ],
)
def test_invalid_modifier_is_rejected(make_modifiers, message):
    with pytest.raises((ValueError, TypeError), match=message):
        BASELINE.add(*make_modifiers())


def test_listed_markers_account_for_whole_change_in_outcome():
    scenario = BASELINE.add(ob.NoiseFeatures({"B": 5}))
    sparse = scenario.add(ob.SparseSignal({"B": 3, "C": 1}, signal=0.6))
    markers = sparse.list_markers()
    assert markers.tolist() == [("B", "B18"), ("B", "B19"), ("B", "B20"), ("C", "C3")]
    before = scenario.sample(30, 0)
    after = sparse.sample(30, 0)
    assert after.X.drop(columns=markers).equals(before.X)
    assert np.allclose(after.y - before.y, 0.6 * after.X[markers].sum(axis=1))
    assert len(scenario.list_markers()) == 0


def test_marker_check_detects_signal_concentrated_in_one_marker():
    scenario = BASELINE.add(ob.SparseSignal({"B": 2}, signal=0.6))
    study = scenario.sample(3000, 0)
    first, second = scenario.list_markers()
    y = study.y + 0.6 * (study.X[first] - study.X[second])
    table = ob.check_generator(scenario, ob.Study(study.blocks, y))
    assert not table.loc[("marker covariance", "B14"), "passed"]
    assert table.loc[("covariance with outcome", "B13–14"), "passed"]


def test_prevalence_holds_with_markers_and_non_normal_outcome():
    modifiers = [ob.SparseSignal({"B": 9}, 0.6), ob.Curvature({"A": 0.5})]
    scenario = BASELINE.vary(prevalence=0.2).add(*modifiers)
    assert scenario.sample(20_000, 1).y.mean() == pytest.approx(0.2, abs=0.012)
