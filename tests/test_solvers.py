"""The solvers against scikit-learn and closed forms."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedKFold,
    cross_val_predict,
)

from omibench_lite.solvers.concordance import count_concordant_pairs
from omibench_lite.solvers.conjugate_gradient import (
    ConjugateGradientSolver,
)
from omibench_lite.solvers.decomposition import Columns, Decomposition
from omibench_lite.solvers.feature_matrix import FeatureMatrix
from omibench_lite.solvers.losses import (
    LogisticLoss,
    SquaredLoss,
    compute_probabilities,
)
from omibench_lite.solvers.marginal_likelihood import estimate_weights
from omibench_lite.solvers.reduced_problem import sum_groups
from omibench_lite.solvers.ridge import PENALTIES, tune_ridge
from omibench_lite.solvers.splines import fit_spline, select_splines


def make_centred_data(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    y = X[:, 0] + rng.normal(size=n)
    return X - X.mean(axis=0), y - y.mean()


def make_five_folds(sample_count):
    return list(KFold(5, shuffle=True, random_state=0).split(range(sample_count)))


def decompose_both_ways(X):
    return [Decomposition.from_features(X), Decomposition.from_gram(X @ X.T)]


def map_to_features(decomposition, X, coef):
    back = decomposition.axes @ coef
    return X.T @ back if decomposition.is_dual else back


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(30, 60), st.floats(0, 0.5) | st.floats(2, 4), st.integers(0, 1000))
def test_both_forms_match_ridge_cv(n, features_per_sample, seed):
    X, y = make_centred_data(n, 1 + int(n * features_per_sample), seed)
    expected = RidgeCV(PENALTIES).fit(X, y)
    for decomposition in decompose_both_ways(X):
        coef, _ = tune_ridge(
            decomposition, y[:, None], PENALTIES, lambda: make_five_folds(n)
        )
        actual = map_to_features(decomposition, X, coef)[:, 0]
        np.testing.assert_allclose(actual, expected.coef_, atol=1e-6)


@pytest.mark.parametrize("p", [5, 90])
def test_tuning_on_splits_matches_a_grid_search(p):
    X, y = make_centred_data(41, p)
    splits = list(GroupKFold(5).split(X, groups=np.arange(41) // 3))
    expected = RidgeCV(PENALTIES, cv=splits, scoring="neg_mean_squared_error").fit(X, y)
    for decomposition in decompose_both_ways(X):
        _, penalty = tune_ridge(
            decomposition, y[:, None], PENALTIES, lambda: splits, leave_one_out=False
        )
        assert penalty == expected.alpha_


def test_batch_matches_individual_replicates():
    X, y = map(
        np.stack, zip(*(make_centred_data(30, 4, s) for s in range(6)), strict=True)
    )
    decomposition = Decomposition.from_features(X)
    coef, penalties = tune_ridge(
        decomposition, y[..., None], PENALTIES, lambda: make_five_folds(30)
    )
    for r in range(6):
        expected = RidgeCV(PENALTIES).fit(X[r], y[r])
        assert penalties[r] == expected.alpha_
        np.testing.assert_allclose((decomposition.axes @ coef)[r, :, 0], expected.coef_)


def test_duplicated_columns_match_ridge():
    X, y = make_centred_data(30, 3)
    X = np.hstack([X, X])
    for decomposition in decompose_both_ways(X):
        coef, _ = tune_ridge(decomposition, y[:, None], np.array([0.01]), list)
        expected = Ridge(0.01).fit(X, y).coef_
        np.testing.assert_allclose(
            map_to_features(decomposition, X, coef)[:, 0], expected
        )


@pytest.mark.parametrize(
    "splits", [None, list(GroupKFold(5).split(range(48), groups=np.arange(48) // 2))]
)
def test_tuning_is_stable_when_features_equal_samples(splits):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 48, 47))
    true = rng.normal(size=(400, 47, 1)) / 47**0.5
    X -= X.mean(axis=1, keepdims=True)
    y = X @ true + rng.normal(size=(400, 48, 1))
    decomposition = Decomposition.from_features(X)
    coef, _ = tune_ridge(
        decomposition,
        y - y.mean(axis=1, keepdims=True),
        PENALTIES,
        lambda: splits or make_five_folds(48),
        leave_one_out=splits is None,
    )
    risk = 1 + np.square(decomposition.axes @ coef - true).sum(axis=1)
    assert (risk / (1 + np.square(true).sum(axis=1))).max() < 2.5


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_conjugate_gradient_on_unrotated_features_matches_ridge(dtype):
    X, y = make_centred_data(80, 100)
    features = FeatureMatrix(np.hsplit(X.astype(dtype), [30]))
    coef = ConjugateGradientSolver(features, SquaredLoss(1e3 * y)).fit(30.0)
    np.testing.assert_allclose(coef[1:, 0] / 1e3, Ridge(30).fit(X, y).coef_, atol=1e-4)


def make_factor_data(sample_count, feature_count, factor_sd):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(sample_count, 12)) * factor_sd / np.arange(1, 13)
    X = rng.normal(size=(sample_count, feature_count))
    y = X @ rng.normal(size=feature_count) / feature_count**0.5
    X += factors @ rng.normal(size=(12, feature_count))
    return X - X.mean(axis=0), y + rng.normal(size=sample_count)


def test_preconditioner_is_exact_for_few_columns():
    X, _ = make_centred_data(50, 8)
    X[:, 7] = X[:, 6]
    features = FeatureMatrix(np.hsplit(X, [3]), factors=[1, 0.1])
    scaled = X * np.repeat([1, 0.1], [3, 5])
    values = np.random.default_rng(0).normal(size=(3, 2, 8))
    ridge = np.linspace(0.5, 2, 8)
    hessian = 0.25 * (scaled.T @ scaled) + np.diag(ridge)
    np.testing.assert_allclose(
        features.solve_approximately(values, 0.25, ridge),
        np.linalg.solve(hessian, values[..., None])[..., 0],
    )


def test_strong_factors_add_few_iterations(monkeypatch):
    def count_iterations(factor_sd):
        X, y = make_factor_data(600, 200, factor_sd)
        loss = SquaredLoss(y)
        monkeypatch.setattr(loss, "expand", Mock(wraps=loss.expand))
        ConjugateGradientSolver(FeatureMatrix([X]), loss).fit(200.0)
        return loss.expand.call_count

    assert count_iterations(factor_sd=5) <= 1.5 * count_iterations(factor_sd=0)


def test_factors_without_signal_do_not_end_the_penalty_search():
    X, y = make_factor_data(600, 200, factor_sd=5)
    splits = make_five_folds(600)
    expected = RidgeCV(PENALTIES, cv=splits, scoring="neg_mean_squared_error").fit(X, y)
    solver = ConjugateGradientSolver(FeatureMatrix([X]), SquaredLoss(y))
    assert solver.tune(PENALTIES, splits).penalty == expected.alpha_


@pytest.mark.parametrize("is_decomposed", [False, True])
def test_signal_behind_many_dominant_factors_is_found(is_decomposed):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 150))
    y = X @ rng.normal(size=150) / 150**0.5 + 1.5 * rng.normal(size=600)
    X += 3 * rng.normal(size=(600, 20)) @ rng.normal(size=(20, 150))
    X -= X.mean(axis=0)
    splits = make_five_folds(600)
    expected = RidgeCV(PENALTIES, cv=splits, scoring="neg_mean_squared_error").fit(X, y)
    features = FeatureMatrix([X])
    if is_decomposed:
        features = FeatureMatrix.from_decomposition(Decomposition.from_features(X))
    fit = ConjugateGradientSolver(features, SquaredLoss(y)).tune(PENALTIES, splits)
    assert fit.penalty == expected.alpha_ < 1e4


def make_class_data(p, classes):
    X, y = make_centred_data(60, p)
    return X, (stats.rankdata(y) - 1).astype(int) * classes // 60


def make_logistic_solver(decomposition, y):
    features = FeatureMatrix.from_decomposition(decomposition)
    return ConjugateGradientSolver(features, LogisticLoss(y))


def make_logistic(penalty):
    return LogisticRegression(alpha=penalty, tol=1e-10, solver="newton-cholesky")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("p", [4, 80])
@pytest.mark.parametrize("penalty", [0.01, 10.0, 1e6])
def test_logistic_fit_matches_scikit_learn(p, classes, penalty):
    X, y = make_class_data(p, classes)
    expected = make_logistic(penalty).fit(X, y).predict_proba(X)
    for decomposition in decompose_both_ways(X):
        coef = make_logistic_solver(decomposition, y).fit(penalty)
        actual = compute_probabilities((decomposition.scores @ coef[1:] + coef[0]).T).T
        np.testing.assert_allclose(actual, expected[:, classes == 2 :], atol=1e-5)


@pytest.mark.parametrize(("p", "classes"), [(4, 2), (80, 2), (10, 3)])
def test_logistic_tuning_matches_a_loop_over_the_grid(p, classes):
    X, y = make_class_data(p, classes)
    splits = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
    grid = PENALTIES[10:]
    held_out = [
        cross_val_predict(make_logistic(a), X, y, cv=splits, method="predict_proba")
        for a in grid
    ]
    best = np.argmin([log_loss(y, each) for each in held_out])
    decomposition = Decomposition.from_features(X)
    _, penalty, logits = make_logistic_solver(decomposition, y).tune(grid, splits)
    assert penalty == grid[best]
    np.testing.assert_allclose(
        compute_probabilities(logits.T).T, held_out[best][:, classes == 2 :], atol=5e-3
    )


@pytest.mark.parametrize("feature_count", [12, 70])
def test_block_weights_maximize_the_marginal_likelihood(feature_count):
    X, y = make_centred_data(40, feature_count)
    y = y + 3 * X[:, 2:].mean(axis=1)
    blocks = np.hsplit(X, [2])
    grams = np.stack([block @ block.T for block in blocks])
    contrasts = np.linalg.svd(np.ones((1, 40)))[2][1:]  # all but the mean's direction

    def compute_deviance(log_weights):
        covariance = np.eye(40) + np.tensordot(np.exp(log_weights), grams, 1)
        shape = contrasts @ covariance @ contrasts.T
        z = contrasts @ y
        noise = z @ np.linalg.solve(shape, z) / 39
        return -2 * stats.multivariate_normal(cov=noise * shape).logpdf(z)

    weights = estimate_weights([[Columns(b)] for b in blocks], y[:, None], None)
    best = optimize.minimize(compute_deviance, [-2, -2], method="Nelder-Mead")
    assert compute_deviance(np.log(weights.ravel())) == pytest.approx(
        best.fun, abs=0.02
    )


@pytest.mark.parametrize("seed", range(5))
def test_block_weights_reach_their_ratio_in_a_fit_that_interpolates(seed):
    rng = np.random.default_rng(seed)
    blocks = [make_centred_data(30, size, seed + size)[0] for size in (40, 60, 80)]
    y = blocks[0] @ rng.normal(size=40) + blocks[1] @ rng.normal(size=60) / 3
    weights = estimate_weights([[Columns(b)] for b in blocks], y[:, None], None).ravel()
    contrasts = np.linalg.svd(np.ones((1, 30)))[2][1:]
    grams = np.stack([contrasts @ b @ b.T @ contrasts.T for b in blocks])
    z = contrasts @ y

    def compute_deviance(log_weights):
        covariance = np.eye(29) + np.tensordot(np.exp(log_weights), grams, 1)
        misfit = z @ np.linalg.solve(covariance, z)
        return 29 * np.log(misfit) + np.linalg.slogdet(covariance)[1]

    start = np.log(weights)
    best = optimize.minimize(
        compute_deviance, start, method="Nelder-Mead", bounds=[(-20, 10)] * 3
    )
    assert compute_deviance(start) < best.fun + 0.02


@pytest.mark.parametrize("noise_sd", [1, 0.1, 0])
@pytest.mark.parametrize("sample_count", [100, 500])
def test_block_weights_agree_in_single_precision(sample_count, noise_sd):
    X, _ = make_centred_data(sample_count, 150)
    X[:, 4] = X[:, 3]
    noise = noise_sd * np.random.default_rng(1).normal(size=sample_count)
    y = X[:, :5].sum(axis=1) + X[:, 5::2].sum(axis=1) / 5 + noise

    def fit_with_weights(dtype):
        blocks = [[Columns(block)] for block in np.hsplit(X.astype(dtype), [5])]
        weights = estimate_weights(blocks, y[:, None], None).ravel()
        # The weights themselves are not identified once the fit interpolates.
        scaled = X * np.sqrt(weights).repeat([5, 145])
        return Ridge(1).fit(scaled, y).coef_ * np.sqrt(weights).repeat([5, 145])

    np.testing.assert_allclose(
        fit_with_weights("float32"), fit_with_weights("float64"), atol=0.01
    )


def test_group_sums_keep_the_axis_of_replicates():
    values = np.random.default_rng(0).normal(size=(2, 5, 3))
    groups = np.array(["b", "a", "c", "a", "b"], dtype=object)
    expected = np.stack([values[:, groups == g].sum(axis=1) for g in "abc"], axis=1)
    np.testing.assert_allclose(sum_groups(values, groups), expected)


def test_shallow_samples_do_not_rule_out_weak_penalties_on_wide_data():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(20, 35, 1))
    depth = np.where(np.arange(35) % 10 == 0, 0.1, 1)[:, None]
    noise = depth * rng.normal(size=(20, 35, 2000))
    X = np.concatenate([noise, signal + 0.7 * rng.normal(size=(20, 35, 80))], axis=-1)
    X -= X.mean(axis=1, keepdims=True)
    y = signal + 0.5 * rng.normal(size=signal.shape)
    y -= y.mean(axis=1, keepdims=True)
    decomposition = Decomposition.from_gram(X @ X.mT)
    _, penalties = tune_ridge(decomposition, y, PENALTIES, lambda: make_five_folds(35))
    # Typical eigenvalues are 2,000, so these penalties shrink by a third at most.
    assert np.mean(penalties <= 1000) >= 0.8


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(2, 40), st.integers(1, 50), st.integers(0, 1000))
def test_pair_counts_match_a_loop_over_pairs(sample_count, level_count, seed):
    rng = np.random.default_rng(seed)
    time, risk = rng.integers(level_count, size=(2, sample_count)).astype(float)
    event = rng.random(sample_count) < 0.6
    weight = rng.random(sample_count)
    expected = np.zeros((2, sample_count))
    for i, j in np.ndindex(sample_count, sample_count):
        if event[i] and (time[i] < time[j] or (time[i] == time[j] and not event[j])):
            expected[0, [i, j]] += weight[i] * (1 + np.sign(risk[i] - risk[j])) / 2
            expected[1, [i, j]] += weight[i]
    actual = count_concordant_pairs(time, event, risk, weight)
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_spline_terms_are_orthonormal_and_linear_beyond_the_knots():
    x = np.random.default_rng(0).normal(size=(200, 1))
    spline = fit_spline(x, 0, 5)
    terms = spline.transform(x)
    np.testing.assert_allclose(terms.T @ terms / 200, np.eye(3), atol=1e-8)
    np.testing.assert_allclose(np.c_[np.ones(200), x].T @ terms, 0, atol=1e-8)
    outside = spline.transform(np.array([[4.0], [5.0], [6.0]]))
    np.testing.assert_allclose(np.diff(outside, 2, axis=0), 0, atol=1e-8)


def test_splines_are_selected_for_curved_effects_only():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3))
    curved = X[:, 1:2] ** 2 - 1 + rng.normal(size=(150, 1))
    assert [spline.column for spline in select_splines(X, curved)] == [1]
    selected = [bool(select_splines(X, rng.normal(size=(150, 1)))) for _ in range(200)]
    assert np.mean(selected) <= 0.08
