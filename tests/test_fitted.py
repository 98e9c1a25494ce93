"""A fitted strategy: preparation, coefficients, new patients and what it holds."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_classif
from sklearn.linear_model import Lasso, RidgeCV
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

import omibench_lite as ob
from benchmarks import sklearn_reference
from omibench_lite.solvers import decomposition

STRATEGIES = [
    ob.EarlyIntegration(),
    ob.IntermediateIntegration(),
    ob.LateIntegration(rule="sum"),
    ob.BlockwiseRidge(),
    ob.FactorIntegration(),
]
WIDE = ob.BASELINE.vary(sizes={"B": 150}, signal={"C": 0.8})
OUTCOMES = [{}, {"prevalence": 0.4}, {"event_share": 0.6}]
TRAIN, TEST = WIDE.train_test(80, 30, 0)
each_strategy = pytest.mark.parametrize("model", STRATEGIES, ids=repr)


@each_strategy
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_estimators_unfitted",
        "check_mixin_order",
    ],
)
def test_scikit_learns_checks_that_need_no_plain_array(model, check):
    getattr(estimator_checks, check)(type(model).__name__, clone(model))


def test_sorted_classes_are_stratified_or_refused():
    study = ob.BASELINE.vary(prevalence=0.5).sample(90, 0)
    study = study.take(np.argsort(study.y.to_numpy()))
    remedy = "outcome='classes'"
    with (
        pytest.warns(UserWarning, match=remedy),
        pytest.raises(ValueError, match=remedy),
    ):
        cross_val_score(ob.EarlyIntegration(), study.X, study.y, error_score="raise")
    actual = cross_val_score(ob.EarlyIntegration(outcome="classes"), study.X, study.y)
    np.testing.assert_allclose(
        actual,
        cross_val_score(
            sklearn_reference.make_logistic(), study.X, study.y, scoring="accuracy"
        ),
    )
    for model in (ob.EarlyIntegration(), clone(ob.EarlyIntegration())):
        with pytest.warns(UserWarning, match=remedy):
            assert model.fit(study.X, study.y).score(study.X, study.y) > 0.6


def test_subclass_needs_only_public_names():
    class FirstBlock(ob.Strategy):
        def integrate(self, training, blocks):
            return self.fit_learner(training, blocks[:1])

    actual = ob.benchmark(ob.BASELINE, {"first": FirstBlock()}, replicates=3).scores
    alone = ob.benchmark_subsets(
        ob.BASELINE, STRATEGIES[0], replicates=3, metric="rmse"
    )
    assert actual["first"].mean() == pytest.approx(alone.score(["A"]))


@each_strategy
@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize("keep", [[], ["C"]])
def test_coefficients_give_the_predictions(model, outcome, keep):
    train, test = WIDE.vary(**outcome).train_test(150, 30, 0)
    model = clone(model).set_params(keep=keep).fit(train.X, train.y)
    linear = ((test.X - train.X.mean()) / train.X.std(ddof=0)) @ model.coef_
    actual = model.predict(test.X)
    if "prevalence" in outcome:
        actual = np.diff(np.log(model.predict_proba(test.X)))[:, 0]
    np.testing.assert_allclose(
        actual - actual.mean(), linear - linear.mean(), atol=1e-8
    )


def test_coefficients_name_levels_and_classes_and_need_a_linear_model():
    X = TRAIN.X
    X["C", "smoker"] = np.where(X["C", "C1"] > 0, "yes", "no")
    grade = pd.qcut(TRAIN.y, 3, labels=["a", "b", "c"]).astype(str)
    coef = ob.EarlyIntegration().fit(X, grade).coef_
    assert list(coef) == ["a", "b", "c"] and coef.index[-1] == ("C", "smoker=yes")
    assert (
        ob.EarlyIntegration(Lasso(0.2)).fit(X, TRAIN.y).coef_["B"] == 0
    ).mean() > 0.8
    assert not hasattr(ob.LateIntegration().fit(X, grade), "coef_")
    assert not hasattr(
        ob.EarlyIntegration(RandomForestRegressor(2)).fit(X, TRAIN.y), "coef_"
    )


@each_strategy
@pytest.mark.parametrize("outcome", OUTCOMES[:2])
def test_fitted_model_holds_no_training_rows(model, outcome):
    studies = (WIDE.vary(**outcome).sample(n, 0) for n in (60, 400))
    small, large = (len(pickle.dumps(clone(model).fit(s.X, s.y))) for s in studies)
    assert abs(large - small) < 200


def test_transformer_receives_raw_training_rows():
    steps = [VarianceThreshold(1.0), PCA(5)]
    for step in steps:
        model = ob.EarlyIntegration(prepare={"B": step}).fit(
            TRAIN.select("B").X, TRAIN.y
        )
        expected = make_pipeline(step, StandardScaler(), RidgeCV(ob.PENALTIES))
        expected.fit(TRAIN.blocks["B"], TRAIN.y)
        np.testing.assert_allclose(
            model.predict(TEST.X), expected.predict(TEST.blocks["B"])
        )
        assert list(model.coef_["B"].index) == list(step.get_feature_names_out())


@each_strategy
def test_selection_by_the_outcome_does_not_leak(model):
    noise = ob.Scenario({"A": 500, "B": 2}, {"A": 0, "B": 0}, 0, prevalence=0.5)
    model = clone(model).set_params(prepare={"A": SelectKBest(f_classif, k=10)})
    assert ob.audit_leakage(model, noise.sample(60, 0))["passed"].all()
    assert ob.evaluate_subsets(noise.sample(60, 0), model, "auc", cv=2).score("A") < 0.7


def test_stacking_refits_selection_in_inner_folds():
    scenario = ob.Scenario(
        {"A": 500, "B": 4}, {"A": 0, "B": 1}, {"A": 0, "B": 0.7}, prevalence=0.5
    )
    stacking = ob.IntermediateIntegration(prepare={"A": SelectKBest(f_classif, k=10)})
    subsets = ob.benchmark_subsets(scenario, stacking, 80, 300, 4)
    assert subsets.contrast("A").estimate > -0.05


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_invalid_prepare_step_is_named():
    with pytest.raises(ValueError, match="Each block in prepare must be one of"):
        ob.EarlyIntegration(prepare={"rna": PCA()}).fit(TRAIN.X, TRAIN.y)
    logs = FunctionTransformer(lambda table: np.log(table.clip(lower=0)))
    with pytest.raises(ValueError, match=r"prepare\['A'\].*infinite"):
        ob.EarlyIntegration(prepare={"A": logs}).fit(TRAIN.X, TRAIN.y)


def test_predict_aligns_tables_by_sample_id():
    model = ob.EarlyIntegration().fit(TRAIN.X, TRAIN.y > 0)
    new = {
        name: TEST.blocks[name].sample(frac=1, random_state=ord(name)) for name in "CAB"
    }
    ids = TEST.y.index
    np.testing.assert_array_equal(model.predict(new)[ids], model.predict(TEST.X))
    np.testing.assert_allclose(
        model.predict_proba(new).loc[ids], model.predict_proba(TEST.X)
    )
    with pytest.raises(ValueError, match="2 samples .* have no block 'A'"):
        model.predict(new | {"A": new["A"][2:]})


def test_predict_refuses_block_on_another_scale():
    logged = [ob.Study({"rna": 2 * s.blocks["B"] + 8}, s.y) for s in (TRAIN, TEST)]
    raw = [ob.Study({"rna": 2 ** s.blocks["rna"]}, s.y) for s in logged]
    for train, test in ((logged[0], raw[1]), (raw[0], logged[1])):
        model = ob.BlockwiseRidge().fit(train.X, train.y)
        with pytest.raises(ValueError, match="'rna' is on another scale"):
            model.predict(test.blocks)
        with pytest.raises(ValueError, match="'rna' is on another scale"):
            ob.evaluate_subsets(train, model, test=test).alone()
        assert (
            len(model.set_params(clip=None).fit(train.X, train.y).predict(test.X)) == 30
        )


def test_rare_carriers_and_an_older_cohort_are_not_clipped():
    rng = np.random.default_rng(0)

    def simulate_cohort(n, age):
        X = np.c_[np.arange(n) < 3, rng.normal(age, 3, n)]
        return ob.Study({"x": X}, X @ [3, 1 / 3] + rng.normal(size=n))

    train = simulate_cohort(900, 50)
    test = simulate_cohort(100, 70)  # 17 and 7 SDs from the mean
    default, unclipped = (
        ob.EarlyIntegration(clip=c).fit(train.X, train.y) for c in (10, None)
    )
    assert default.get_params() == ob.EarlyIntegration().get_params()
    np.testing.assert_allclose(
        default.predict(test.X), unclipped.predict(test.X), atol=0.05
    )


@each_strategy
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_iterative_route_matches_decomposition(model, outcome, monkeypatch):
    scenario = WIDE.vary(**outcome).add(ob.RepeatedMeasures(2, 0.1))
    train, test = scenario.train_test(240, 100, 0)

    def predict_risk():
        fitted = clone(model).fit(train.X, train.y, train.groups)
        predict = fitted.predict_proba if "prevalence" in outcome else fitted.predict
        return predict(test.X).reshape(100, -1)[:, -1]

    expected = predict_risk()
    monkeypatch.setattr(decomposition, "MAX_DECOMPOSED_RANK", 100)
    monkeypatch.setattr(decomposition, "GRAM_COST_RATIO", 1)
    assert 0 < np.std(predict_risk() - expected) < 0.005 * np.std(expected)


@pytest.mark.parametrize("model", [STRATEGIES[0], *STRATEGIES[3:]], ids=repr)
def test_selection_among_noise_costs_little(model):
    scenario = ob.Scenario({"A": 500, "B": 1}, {"A": 0, "B": 1}, {"A": 0, "B": 1})
    selecting = clone(model).set_params(prepare={"A": SelectKBest(f_classif, k=30)})
    subsets = ob.benchmark_subsets(scenario.vary(prevalence=0.5), selecting, 80, 300, 4)
    assert subsets.contrast("A").estimate > -0.05


def test_prepare_accepts_functions_and_sparse_encoders():
    counts = np.exp(TRAIN.blocks["A"])
    stage = pd.qcut(TRAIN.y, 3, labels=list("abc")).astype(str).to_frame("stage")
    prepare = {"counts": np.log1p, "stage": OneHotEncoder()}
    blocks = {"counts": counts, "stage": stage}
    actual = ob.EarlyIntegration(prepare=prepare).fit(blocks, TRAIN.y).predict(blocks)
    blocks["counts"] = np.log1p(counts)
    expected = ob.EarlyIntegration().fit(blocks, TRAIN.y).predict(blocks)
    np.testing.assert_allclose(actual, expected)
    with pytest.raises(TypeError, match=r"prepare\['counts'\].*PCA"):
        ob.EarlyIntegration(prepare={"counts": PCA}).fit(blocks, TRAIN.y)


def test_predict_refuses_one_value_in_other_units():
    rng = np.random.default_rng(0)
    clinical = pd.DataFrame(
        {"age": rng.normal(60, 10, 80), "bmi": rng.normal(26, 4, 80)}
    )
    model = ob.EarlyIntegration().fit({"clinical": clinical}, TRAIN.y.to_numpy())
    new = clinical[:20].rename(index="P{}".format)
    new.loc["P7", "age"] = 115
    assert np.isfinite(model.predict({"clinical": new})).all()
    new.loc["P7", "age"] = 60 * 365
    with pytest.raises(ValueError, match="'P7'.*21900.*'age'"):
        model.predict({"clinical": new})


def test_calls_share_one_scale_and_coefficients_are_per_sd():
    rng = np.random.default_rng(0)
    calls = (rng.random((150, 40)) < np.r_[0.4, np.full(39, 0.02)]).astype(float)
    y = calls[:, 0] + rng.normal(size=150)
    model = ob.EarlyIntegration().fit({"mutations": calls}, y)
    expected = RidgeCV(ob.PENALTIES).fit(2 * calls, y)
    np.testing.assert_allclose(
        model.predict({"mutations": calls}), expected.predict(2 * calls)
    )
    np.testing.assert_allclose(
        model.coef_, 2 * expected.coef_ * calls.std(axis=0), atol=1e-12
    )
