"""The strategies as scikit-learn estimators, and against plain scikit-learn."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import omibench_lite as ob
from benchmarks import sklearn_reference
from omibench_lite.learners.base import Learner
from omibench_lite.learners.ridge import fit_ridge

STRATEGY_CLASSES = [
    ob.EarlyIntegration,
    ob.IntermediateIntegration,
    ob.LateIntegration,
    ob.BlockwiseRidge,
    ob.FactorIntegration,
]
WIDE = ob.BASELINE.vary(sizes={"B": 150}, rho=0.4)
BINARY = ob.BASELINE.vary(prevalence=0.4)
each_strategy_class = pytest.mark.parametrize("strategy_class", STRATEGY_CLASSES)
narrow_and_wide = pytest.mark.parametrize("scenario", [ob.BASELINE, WIDE])


def get_arrays(study):
    return [frame.to_numpy() for frame in study.blocks.values()]


def fit_and_predict(model, train, test):
    model.fit(train.X, train.y)
    return (model.predict_proba if hasattr(model, "classes_") else model.predict)(
        test.X
    )


@narrow_and_wide
@pytest.mark.parametrize("learner", [None, RidgeCV(ob.PENALTIES)])
def test_three_strategies_match_plain_scikit_learn(scenario, learner):
    train, test = scenario.train_test(80, 30, 0)
    expected = sklearn_reference.predict_three_strategies(
        get_arrays(train), train.y.to_numpy(), get_arrays(test)
    )
    for strategy_class, values in zip(STRATEGY_CLASSES, expected, strict=False):
        actual = fit_and_predict(strategy_class(learner, clip=None), train, test)
        np.testing.assert_allclose(actual, values, atol=1e-7)


def test_early_for_classes_matches_logistic_regression_cv():
    train, test = BINARY.train_test(80, 30, 0)
    expected = (
        sklearn_reference.make_logistic(tol=1e-9)
        .fit(train.X, train.y)
        .predict_proba(test.X)
    )
    actual = fit_and_predict(ob.EarlyIntegration(), train, test)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_missing_values_take_the_training_mean():
    train, test = ob.BASELINE.add(ob.MissingValues({"A": 0.3})).train_test(80, 30, 0)
    expected = make_pipeline(SimpleImputer(), sklearn_reference.make_ridge()).fit(
        train.X, train.y
    )
    actual = fit_and_predict(ob.EarlyIntegration(), train, test)
    np.testing.assert_allclose(actual, expected.predict(test.X))


@each_strategy_class
def test_works_with_the_scikit_learn_tools(strategy_class):
    study = ob.BASELINE.sample(90, 0)
    assert cross_val_score(strategy_class(), study.X, study.y, cv=3).mean() > 0.1
    grid = {"penalties": [[1e12], None], "clip": [4.0]}
    search = GridSearchCV(strategy_class(), grid, cv=3).fit(study.X, study.y)
    restored = pickle.loads(pickle.dumps(search.best_estimator_))
    np.testing.assert_array_equal(restored.predict(study.X), search.predict(study.X))
    assert clone(restored).get_params() == restored.get_params()


@each_strategy_class
def test_predicts_named_classes_with_probabilities(strategy_class):
    study = ob.BASELINE.sample(150, 0)
    y = pd.qcut(study.y, 3, labels=["low", "mid", "high"]).astype(str)
    model = strategy_class().fit(study.X, y)
    probabilities = model.predict_proba(study.X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert list(model.classes_) == ["high", "low", "mid"]
    assert (model.predict(study.X) == y).mean() > 0.5
    assert (
        cross_val_score(
            strategy_class(), study.X, y == "high", cv=3, scoring="roc_auc"
        ).mean()
        > 0.7
    )


@each_strategy_class
@pytest.mark.parametrize("scenario", [ob.BASELINE, WIDE, BINARY])
def test_predictions_are_invariant_to_units_offset_and_order(strategy_class, scenario):
    train, test = scenario.train_test(60, 20, 1)
    scale, offset = (1, 0) if scenario.prevalence else (1e-3, 1e3)

    def recode_study(study):
        blocks = {name: study.blocks[name].iloc[:, ::-1] for name in "CAB"}
        blocks["A"], blocks["B"] = blocks["A"] * 1e9 + 1e10, blocks["B"] * 1e-9
        return ob.Study(blocks, study.y * scale + offset)

    actual = (
        fit_and_predict(strategy_class(), recode_study(train), recode_study(test))
        - offset
    ) / scale
    np.testing.assert_allclose(
        actual, fit_and_predict(strategy_class(), train, test), atol=1e-4
    )


@each_strategy_class
@pytest.mark.parametrize("scenario", [ob.BASELINE, BINARY])
def test_constant_and_empty_columns_change_nothing(strategy_class, scenario):
    train, test = scenario.train_test(60, 20, 0)
    X = train.X
    new = test.X
    X["A", "constant"], X["A", "empty"], X["D", "constant"] = 0.1, np.nan, 7.0
    new["A", "constant"], new["A", "empty"], new["D", "constant"] = 5.0, 1.0, 8.0
    if strategy_class in (ob.LateIntegration, ob.IntermediateIntegration):
        assert np.isfinite(strategy_class().fit(X, train.y).predict(new)).all()
        X, new = X.drop(columns="D", level=0), new.drop(columns="D", level=0)
    model = strategy_class().fit(X, train.y)
    actual = model.predict_proba(new) if scenario.prevalence else model.predict(new)
    np.testing.assert_allclose(
        actual, fit_and_predict(strategy_class(), train, test), atol=5e-3
    )


@each_strategy_class
@pytest.mark.parametrize("scenario", [ob.BASELINE, WIDE, BINARY])
def test_order_does_not_matter_with_groups_and_collinear_columns(
    strategy_class, scenario
):
    study = scenario.add(ob.RepeatedMeasures(2)).sample(60, 0)
    X = study.X
    X["C", "smoker"] = np.where(X["C", "C1"] > 0, "yes", "no")  # two opposite columns
    X["A", "again"] = X["A", "A1"]
    actual = []
    for ordered in (X, X.iloc[:, ::-1]):
        model = strategy_class().fit(ordered, study.y, study.groups)
        predict = model.predict_proba if scenario.prevalence else model.predict
        actual.append(predict(ordered))
    np.testing.assert_allclose(*actual, atol=1e-6)


def test_predict_clips_near_constant_feature():
    train, test = ob.BASELINE.train_test(60, 20, 0)
    X = train.X
    new = test.X
    X["A", "A1"] *= np.where(np.arange(60) < 4, 1e-6, 0)  # zero but for four traces
    new.loc[new.index[3:], ("A", "A1")] = 0.0
    plain_scaling = ob.EarlyIntegration(clip=None).fit(X, train.y)
    assert np.abs(plain_scaling.predict(new)).max() > 1e3
    model = ob.EarlyIntegration().fit(X, train.y)
    others = model.predict(new[3:])
    furthest = 10 * abs(model.coef_["A", "A1"]) + 2 * np.abs(others).max()
    assert np.abs(model.predict(new)).max() < furthest


def test_text_columns_are_one_hot_encoded_from_the_training_levels():
    train, test = ob.BASELINE.train_test(60, 20, 0)
    X = train.X
    new = test.X
    X["C", "site"] = np.where(train.y > 1, "north", "south")
    new["C", "site"] = ["north", "south", "north", "south"] * 5

    def encode_manually(frame):
        site = frame["C", "site"].to_numpy()[:, None] == np.array(["north", "south"])
        numeric = frame.iloc[:, :-1]
        z = (numeric - train.X.mean()) / train.X.std(ddof=0)
        return np.hstack([z, 2 * site])  # an indicator is divided by 0.5

    expected = RidgeCV(ob.PENALTIES).fit(encode_manually(X), train.y)
    expected = expected.predict(encode_manually(new))
    np.testing.assert_allclose(
        ob.EarlyIntegration().fit(X, train.y).predict(new), expected
    )


def test_new_features_are_matched_by_name():
    train, test = ob.BASELINE.train_test(60, 20, 0)
    model = ob.EarlyIntegration().fit(train.X, train.y)
    np.testing.assert_allclose(
        model.predict(test.X.iloc[:, ::-1]), model.predict(test.X)
    )
    with pytest.raises(ValueError, match="lack the block 'C'"):
        model.predict(test.select(["A", "B"]).X)
    with pytest.raises(ValueError, match="lacks 1 features .'A1'"):
        model.predict(test.X.iloc[:, 1:])


@pytest.mark.parametrize(
    ("rule", "combine"),
    [
        ("median", lambda each, mean: np.median(each, axis=0)),
        ("sum", lambda each, mean: each.sum(axis=0) - 2 * mean),
        ({"A": 2, "B": 1, "C": 1}, lambda each, mean: [0.5, 0.25, 0.25] @ each),
        (lambda each: each.max(axis=0), lambda each, mean: each.max(axis=0)),
    ],
)
def test_late_rules(rule, combine):
    train, test = ob.BASELINE.train_test(60, 20, 0)
    pairs = zip(get_arrays(train), get_arrays(test), strict=True)
    each = np.array(
        [
            sklearn_reference.make_ridge().fit(X, train.y).predict(new)
            for X, new in pairs
        ]
    )
    actual = fit_and_predict(ob.LateIntegration(rule=rule), train, test)
    np.testing.assert_allclose(actual, combine(each, train.y.mean()))


def test_sum_rule_multiplies_odds_for_classes():
    train, test = BINARY.train_test(80, 20, 0)
    prior = train.y.mean() / (1 - train.y.mean())
    each = [
        fit_and_predict(ob.EarlyIntegration(), train.select(b), test.select(b))
        for b in "ABC"
    ]
    odds = prior * np.prod([p[:, 1] / p[:, 0] / prior for p in each], axis=0)
    actual = fit_and_predict(ob.LateIntegration(rule="sum"), train, test)
    np.testing.assert_allclose(actual[:, 1], odds / (1 + odds))


@narrow_and_wide
def test_blockwise_is_ridge_with_its_reported_penalties(scenario):
    train, test = scenario.train_test(80, 30, 0)
    model = ob.BlockwiseRidge(clip=None).fit(train.X, train.y)
    penalty = model.penalties_[train.X.columns.get_level_values(0)].to_numpy()
    mean, scale = train.X.mean(), train.X.std(ddof=0) * np.sqrt(penalty)
    expected = (
        Ridge(1).fit((train.X - mean) / scale, train.y).predict((test.X - mean) / scale)
    )
    np.testing.assert_allclose(model.predict(test.X), expected, atol=1e-7)
    assert model.penalties_.idxmin() == "A"


def test_factor_counts_the_factors_and_regresses_on_them():
    scenario = WIDE.add(ob.ExtraFactor("B", 40), ob.ExtraFactor("B", 30))
    train, test = scenario.train_test(120, 30, 0)
    model = ob.FactorIntegration(clip=None).fit(train.X, train.y)
    assert model.n_factors_.to_dict() == {"A": 1, "B": 3, "C": 1}
    scores = []
    for X, new, count in zip(
        get_arrays(train), get_arrays(test), [1, 3, 1], strict=True
    ):
        z = (np.vstack([X, new]) - X.mean(axis=0)) / X.std(axis=0)
        scores.append(z @ np.linalg.svd(z[:120])[2][:count].T)
    scores = np.hstack(scores)
    expected = (
        sklearn_reference.make_ridge().fit(scores[:120], train.y).predict(scores[120:])
    )
    np.testing.assert_allclose(model.predict(test.X), expected)


def test_grouped_tuning_matches_scikit_learn_on_grouped_folds():
    train, test = WIDE.add(ob.RepeatedMeasures(4, 0.9)).train_test(80, 20, 0)
    expected = sklearn_reference.make_early(None, train.groups.to_numpy()).fit(
        train.X, train.y
    )
    assert (
        expected[-1].alpha_
        > sklearn_reference.make_ridge().fit(train.X, train.y)[-1].alpha_
    )
    for learner in (None, RidgeCV(ob.PENALTIES, scoring="neg_mean_squared_error")):
        model = ob.EarlyIntegration(learner, clip=None).fit(
            train.X, train.y, train.groups
        )
        np.testing.assert_allclose(model.predict(test.X), expected.predict(test.X))


class LeakDetector(RegressorMixin, BaseEstimator):
    """Refuses to predict anyone that it was trained on."""

    def fit(self, X, y):
        self.seen_ = set(X[:, 0].round(9))
        return self

    def predict(self, X):
        if self.seen_ & set(X[:, 0].round(9)):
            raise RuntimeError("seen before")
        return X[:, 0]


def test_stacking_folds_keep_groups_whole():
    study = ob.BASELINE.add(ob.RepeatedMeasures(3, 1.0)).sample(60, 0)
    model = ob.IntermediateIntegration(LeakDetector())
    assert model.fit(study.X, study.y, study.groups) is model
    with pytest.raises(RuntimeError, match="seen before"):
        model.fit(study.X, study.y)


def test_integer_outcome_requires_a_declared_type():
    study = ob.BASELINE.sample(60, 0)
    codes = pd.qcut(study.y, 3, labels=False)
    with pytest.raises(ValueError, match="outcome='classes'"):
        ob.EarlyIntegration().fit(study.X, codes)
    for model in (
        ob.EarlyIntegration(outcome="classes"),
        ob.EarlyIntegration(LogisticRegression()),
    ):
        assert model.fit(study.X, codes).predict_proba(study.X).shape == (60, 3)
    amounts = (
        ob.EarlyIntegration(outcome="continuous").fit(study.X, codes).predict(study.X)
    )
    assert len(set(amounts)) == 60


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ob.LateIntegration(rule="vote"), "rule must be one of .*'vote'"),
        (ob.LateIntegration(rule={"A": 1}), r"rule\['B'\] must be"),
        (ob.EarlyIntegration(penalties=[0, 1]), "penalties must be .* above 0"),
        (ob.EarlyIntegration(penalties=[]), "penalties must be"),
        (ob.EarlyIntegration(clip=-1), "clip must be"),
        (ob.FactorIntegration(max_factors=0), "max_factors must be"),
        (ob.EarlyIntegration(LinearSVC()), "LinearSVC.*predict_proba"),
        (
            ob.EarlyIntegration(LogisticRegression(), penalties=[1]),
            "penalties.*learner",
        ),
        (ob.EarlyIntegration(keep=["D"]), "keep.*'D'"),
    ],
)
def test_invalid_parameter_is_named(model, message):
    study = BINARY.sample(40, 0)
    with pytest.raises(ValueError, match=message):
        model.fit(study.X, study.y)


def test_misaligned_or_flat_input_is_refused():
    study = ob.BASELINE.sample(40, 0)
    with pytest.raises(ValueError, match="same order"):
        ob.EarlyIntegration().fit(study.X, study.y[::-1])
    with pytest.raises(ValueError, match="two-level columns"):
        ob.EarlyIntegration().fit(study.X.to_numpy(), study.y)


def test_stacking_does_not_magnify_a_null_block():
    """Replicate 444 is one where plain least squares gives the null block -4."""
    scenario = ob.Scenario(
        dict.fromkeys(["strong", "weak", "null"], 8),
        {"strong": 0.9, "weak": 0.3, "null": 0},
    ).add(ob.RepeatedMeasures(3, 0.6))
    train, test = scenario.train_test(72, 300, 0, replicate=444)
    model = ob.IntermediateIntegration().fit(train.X, train.y, train.groups)
    assert model.model_.combiner.weights[-1] < -4
    assert np.mean((test.y - model.predict(test.X)) ** 2) < 1.5 * test.y.var()


@pytest.mark.parametrize("reuses_estimator", [False, True])
def test_fit_cache_never_returns_another_learners_model(reuses_estimator):
    alphas = np.logspace(-3, 6, 20).tolist()
    shared = Ridge()
    fitted_alphas = []

    class Search(ob.Strategy):
        def integrate(self, training, blocks):
            for alpha in alphas:
                learner = shared if reuses_estimator else Ridge()
                strategy = ob.EarlyIntegration(learner.set_params(alpha=alpha))
                model = strategy.train(training, blocks[:1])
                fitted_alphas.append(model.learner.alpha)
            return model

    study = ob.BASELINE.sample(40, 0)
    Search().fit(study.X, study.y)
    assert fitted_alphas == alphas


@dataclass(frozen=True)
class FixedPenaltyLearner(Learner):
    penalty: float

    def fit_blocks(self, training, blocks):
        return fit_ridge(training, blocks, None, np.array([self.penalty]))


@pytest.mark.parametrize("strategy_class", STRATEGY_CLASSES[:3])
def test_new_learner_is_one_class(strategy_class):
    train, test = ob.BASELINE.train_test(60, 20, 0)
    actual = fit_and_predict(strategy_class(FixedPenaltyLearner(7.0)), train, test)
    expected = fit_and_predict(strategy_class(Ridge(7.0)), train, test)
    np.testing.assert_allclose(actual, expected)


def test_methods_and_attributes_follow_scikit_learn_conventions():
    study = ob.BASELINE.sample(40, 0)
    regressor = ob.EarlyIntegration().fit(study.X, study.y)
    for model in (regressor, ob.EarlyIntegration(Ridge())):
        assert not hasattr(model, "predict_proba")
        assert not hasattr(model, "predict_survival")
    for model, attribute in [
        (ob.EarlyIntegration(), "coef_"),
        (ob.BlockwiseRidge(), "penalties_"),
        (ob.FactorIntegration(), "n_factors_"),
    ]:
        with pytest.raises(NotFittedError):
            getattr(model, attribute)


@pytest.mark.parametrize("rule", ["mean", "median", "sum", lambda each: each.mean(0)])
def test_late_integration_ignores_a_block_that_a_sample_lacks(rule):
    train, test = ob.BASELINE.train_test(80, 20, 0)
    X = test.X
    X["A"] = np.nan
    actual = ob.LateIntegration(rule=rule).fit(train.X, train.y).predict(X)
    expected = fit_and_predict(
        ob.LateIntegration(rule=rule), train.select(["B", "C"]), test
    )
    np.testing.assert_allclose(actual, expected)


def test_intermediate_integration_uses_the_blocks_that_a_sample_has():
    scenario = ob.BASELINE.vary(latent_corr={("A", "B"): 0.95})
    train, test = scenario.add(ob.MissingBlocks({"A": 0.4})).train_test(600, 400, 0)
    lacks_a = test.take(test.blocks["A"].isna().all(axis=1))
    model = ob.IntermediateIntegration()
    actual = fit_and_predict(model, train, lacks_a)
    expected = fit_and_predict(model, train.select(["B", "C"]), lacks_a)
    np.testing.assert_allclose(actual, expected)
