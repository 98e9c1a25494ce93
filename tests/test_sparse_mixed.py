"""The sparse mixed model, its sampler and its use of the ridge solvers."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.metrics import log_loss, mean_squared_error

import omibench_lite as ob
from omibench_lite.solvers import sparse_effects
from omibench_lite.solvers.conjugate_gradient import (
    ConjugateGradientSolver,
)
from omibench_lite.solvers.feature_matrix import FeatureMatrix
from omibench_lite.solvers.losses import LogisticLoss
from omibench_lite.solvers.spike_and_slab import (
    EFFECT_COUNT_RATIO,
    SLAB_VARIANCES,
    SufficientStatistics,
    sample_posterior,
)

MARKER = ("rna", "f3")


def make_features(sample_count, seed=0, **sizes):
    """Return independent standard normal blocks in the form of ``Study.X``."""
    generator = np.random.default_rng(seed)
    blocks = {
        name: pd.DataFrame(generator.normal(size=(sample_count, size))).add_prefix("f")
        for name, size in (sizes or {"rna": 300, "protein": 40}).items()
    }
    return pd.concat(blocks, axis=1, names=["block", "feature"])


def draw_noise(sample_count):
    return np.random.default_rng(1).normal(size=sample_count)


def draw_outcome(outcome, signal):
    generator = np.random.default_rng(2)
    if outcome == "continuous":
        return signal + generator.normal(size=len(signal))
    if outcome == "survival":
        event_time = generator.exponential(size=len(signal)) / np.exp(signal)
        return ob.Survival(event_time.clip(upper=2), event_time < 2)
    liability = 2.5 * signal + generator.logistic(size=len(signal))
    if outcome == "binary":
        return liability > 0
    return pd.cut(liability, [-np.inf, -1, 1, np.inf], labels=list("abc")).astype(str)


def test_sampler_matches_enumerated_posterior():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(30, 3))
    X[:, 1] = X[:, 0] + 0.3 * X[:, 1]
    y = 0.4 * X[:, :1] + 0.25 * X[:, 2:] + generator.normal(size=(30, 2))
    dense = generator.normal(size=(30, 20))
    covariances = np.array([np.eye(30), np.eye(30) + 0.02 * dense @ dense.T])
    block_indices = np.array([0, 0, 1])
    block_sizes = np.array([10, 4])

    masses = []
    values = []
    noise_variances = np.geomspace(0.2, 3, 40)[:, None, None]
    for slabs in map(np.array, itertools.product([0, *SLAB_VARIANCES], repeat=3)):
        counts = np.bincount(block_indices[slabs > 0], minlength=2)
        odds = EFFECT_COUNT_RATIO / len(SLAB_VARIANCES) / block_sizes
        prior = np.prod(odds**counts * [math.factorial(count) for count in counts])
        for index, covariance in enumerate(covariances):
            total = noise_variances * covariance + (X * slabs) @ X.T
            dual = np.linalg.solve(total, y)
            deviances = 2 * np.linalg.slogdet(total)[1] + (y * dual).sum(axis=(1, 2))
            masses.extend(prior * np.exp(-deviances / 2))
            for coef in slabs[:, None] * (X.T @ dual):
                values.append([*(slabs > 0), index, *coef.ravel()])
    expected = np.average(values, axis=0, weights=masses)

    precisions = np.linalg.inv(covariances)
    statistics = SufficientStatistics(
        X.T @ precisions @ X,
        X.T @ precisions @ y,
        (y * (precisions @ y)).sum(axis=(1, 2)),
        np.linalg.slogdet(covariances)[1],
        30,
    )
    actual = sample_posterior(statistics, block_indices, block_sizes, 5, 200)
    assert actual.inclusion_probabilities == pytest.approx(expected[:3], abs=0.03)
    assert actual.covariance_probabilities[1] == pytest.approx(expected[3], abs=0.03)
    assert actual.coef.ravel() == pytest.approx(expected[4:], abs=0.015)


def test_solver_keeps_unit_penalty_on_untuned_columns():
    X = make_features(60, rna=5).to_numpy()
    X = X - X.mean(axis=0)
    y = (X[:, 4] + draw_noise(60) > 0).astype(int)
    penalties = np.array([0, 50, 50, 50, 1, 1])

    def compute_objective(coef):
        linear = coef[0] + X @ coef[1:]
        return (np.logaddexp(0, linear) - y * linear).sum() + penalties @ coef**2 / 2

    features = FeatureMatrix([X[:, :3]]).append_columns(X[:, 3:])
    solver = ConjugateGradientSolver(features, LogisticLoss(y), untuned_count=2)
    expected = minimize(compute_objective, np.zeros(6)).x
    assert solver.fit(50).ravel() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("outcome", ["continuous", "binary", "classes", "survival"])
def test_single_marker_is_found_and_beats_ridge(outcome):
    X = make_features(700)
    study = ob.Study(
        {b: X[b] for b in ("rna", "protein")}, draw_outcome(outcome, X[MARKER])
    )
    train = study.take(np.arange(120))
    test = study.take(np.arange(120, 700))
    model = ob.SparseMixedModel().fit(train.X, train.y)
    ridge = ob.BlockwiseRidge().fit(train.X, train.y)
    probabilities = model.inclusion_probabilities_
    assert probabilities.index.equals(model.coef_.index)
    assert probabilities.between(0, 1).all()
    assert probabilities[MARKER] > 0.99
    assert probabilities.drop(MARKER).sum() < 2
    assert model.score(test.X, test.y) > ridge.score(test.X, test.y) + 0.1


@pytest.mark.parametrize(
    ("outcome", "expected"), [("continuous", 1), ("binary", 2.5), ("survival", 1)]
)
def test_marker_coefficient_is_on_link_scale(outcome, expected):
    X = make_features(3000, rna=30)
    model = ob.SparseMixedModel().fit(X, draw_outcome(outcome, X[MARKER]))
    assert model.coef_[MARKER] == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize("outcome", ["continuous", "binary"])
def test_dense_signal_error_matches_blockwise_ridge(outcome):
    X = make_features(1200)
    y = draw_outcome(outcome, X["rna"].sum(axis=1) / np.sqrt(300))
    errors = []
    for model in ob.SparseMixedModel(), ob.BlockwiseRidge():
        model.fit(X[:200], y[:200])
        if outcome == "binary":
            errors.append(log_loss(y[200:], model.predict_proba(X[200:])))
        else:
            errors.append(mean_squared_error(y[200:], model.predict(X[200:])))
    assert errors[0] < 1.05 * errors[1]


def test_marker_block_gets_stronger_ridge_penalty_than_dense_block():
    X = make_features(250)
    y = X[MARKER] + X["protein"].sum(axis=1) / np.sqrt(40) + 0.7 * draw_noise(250)
    penalties = ob.SparseMixedModel().fit(X, y).penalties_
    ridge_penalties = ob.BlockwiseRidge().fit(X, y).penalties_
    assert penalties["rna"] > 5 * ridge_penalties["rna"]
    assert penalties["protein"] == pytest.approx(40 * 0.7**2, rel=0.75)


def test_more_markers_than_minimum_slot_count_are_found():
    X = make_features(800, rna=200)
    y = X.iloc[:, :20].sum(axis=1) + 2 * draw_noise(800)
    probabilities = ob.SparseMixedModel().fit(X, y).inclusion_probabilities_
    assert np.flatnonzero(probabilities > 0.9).tolist() == list(range(20))


def test_duplicate_markers_share_inclusion_probability():
    X = make_features(150)
    X["rna", "f4"] = X[MARKER]
    model = ob.SparseMixedModel().fit(X, X[MARKER] + draw_noise(150))
    shared = model.inclusion_probabilities_["rna"][["f3", "f4"]]
    assert shared.tolist() == pytest.approx([0.5, 0.5], abs=0.15)


def test_rare_driver_is_found_but_single_outlier_selects_no_mutation():
    calls = (make_features(150, genetics=80) > 2).astype(float)
    calls["genetics", "f0"] = calls.index < 6
    calls["genetics", "f1"] = calls.index.isin([10, 11])
    calls = calls.astype(float)
    y = 4 * calls["genetics", "f0"] + draw_noise(150)
    y[10] += 10
    probabilities = ob.SparseMixedModel().fit(calls, y).inclusion_probabilities_
    assert probabilities["genetics", "f0"] > 0.95
    assert probabilities["genetics", "f1"] < 0.2


@pytest.mark.parametrize("feature_count", [20, 400])
@pytest.mark.parametrize("max_indicator_count", [0, 1000])
def test_groups_prevent_selection_of_features_that_identify_people(
    feature_count, max_indicator_count, monkeypatch
):
    monkeypatch.setattr(
        sparse_effects, "MAX_GROUP_INDICATOR_COUNT", max_indicator_count
    )
    groups = np.repeat(np.arange(40), 8)
    X = make_features(40, rna=feature_count).iloc[groups].reset_index(drop=True)
    X += 0.1 * make_features(320, seed=3, rna=feature_count)
    X[MARKER] = np.random.default_rng(4).normal(size=320)
    y = X[MARKER] + np.random.default_rng(5).normal(size=40)[groups]
    model = ob.SparseMixedModel().fit(X, y + 0.3 * draw_noise(320), groups=groups)
    assert model.inclusion_probabilities_[MARKER] > 0.99
    assert model.inclusion_probabilities_.drop(MARKER).max() < 0.5
    assert np.square(model.coef_.drop(MARKER)).sum() < 0.1


@pytest.mark.parametrize("sample_count", [60, 500])
def test_noise_free_outcome_is_recovered(sample_count):
    X = make_features(sample_count + 50)
    y = 2 * X[MARKER] - X["protein", "f0"]
    model = ob.SparseMixedModel().fit(X[50:], y[50:])
    assert model.predict(X[:50]) == pytest.approx(y[:50].to_numpy(), abs=0.01)


def test_constant_features_have_zero_probability():
    X = make_features(80, rna=10, empty=3)
    X["empty"] = 1.0
    X["rna", "f0"] = np.nan
    y = X[MARKER] + draw_noise(80)
    probabilities = ob.SparseMixedModel().fit(X, y).inclusion_probabilities_
    assert probabilities["rna", "f0"] == 0
    assert (probabilities["empty"] == 0).all()
    only_constants = ob.SparseMixedModel().fit(X[["empty"]], y)
    assert only_constants.predict(X[["empty"]]) == pytest.approx(y.mean())


def test_fit_is_invariant_to_units_and_feature_order():
    X = make_features(100)
    y = X[MARKER] + draw_noise(100)
    expected = ob.SparseMixedModel().fit(X, y).predict(X)
    changed = 10 * X.iloc[:, ::-1] + 3
    actual = ob.SparseMixedModel().fit(changed, 1000 * y + 5).predict(changed)
    assert (actual - 5) / 1000 == pytest.approx(expected, abs=1e-4)


def test_kept_curved_covariate_and_prepared_block_are_labelled():
    X = make_features(200, clinical=2, rna=100)
    y = X["clinical", "f0"] ** 2 + X[MARKER] + 0.5 * draw_noise(200)
    prepare = {"rna": SelectKBest(f_regression, k=10)}
    model = clone(ob.SparseMixedModel(keep=["clinical"], prepare=prepare)).fit(X, y)
    probabilities = model.inclusion_probabilities_
    assert probabilities.index.equals(model.coef_.index)
    assert ("clinical", "f0 (spline 1)") in probabilities.index
    assert len(probabilities["rna"]) == 10
    assert probabilities[MARKER] > 0.99


def test_penalties_set_level_of_ridge_part_only():
    X = make_features(100)
    model = ob.SparseMixedModel(penalties=[1e9]).fit(X, X[MARKER] + draw_noise(100))
    assert model.penalties_.min() == pytest.approx(1e9)
    assert model.coef_[MARKER] == pytest.approx(1, abs=0.25)


def test_ablation_credits_block_with_single_marker():
    X = make_features(150)
    study = ob.Study({b: X[b] for b in ("rna", "protein")}, X[MARKER] + draw_noise(150))
    gains = ob.evaluate_subsets(study, ob.SparseMixedModel(), "r2").ablation()
    assert gains["estimate"].tolist() == pytest.approx([0.5, 0], abs=0.12)


def test_inclusion_probabilities_require_fit():
    with pytest.raises(NotFittedError):
        _ = ob.SparseMixedModel().inclusion_probabilities_


def test_grouped_fit_uses_slope_that_predicts_new_people():
    groups = np.repeat(np.arange(100), 4)
    X = make_features(400, rna=10)
    y = X[MARKER] + 0.1 * draw_noise(400)
    # A baseline for each person halves the pooled slope, but not that within people.
    X[MARKER] += np.random.default_rng(6).normal(size=100)[groups]
    model = ob.SparseMixedModel().fit(X, y, groups=groups)
    expected = np.polyfit(X[MARKER], y, 1)[0] * X[MARKER].std()
    assert model.coef_[MARKER] == pytest.approx(expected, rel=0.1)
