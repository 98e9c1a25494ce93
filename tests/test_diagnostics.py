"""Every diagnostic passes what is sound and fails what was broken on purpose."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import omibench_lite as ob
from omibench_lite import BASELINE

EARLY = ob.EarlyIntegration()
STUDY = BASELINE.sample(80, random_state=0)
BINARY = BASELINE.vary(prevalence=0.3)
RICH = BASELINE.vary(latent_corr={("A", "B"): 0.5}, interactions={("A", "B"): 0.8})


def list_failures(table):
    return set(table.index.get_level_values(0)[~table["passed"]])


@pytest.mark.parametrize("scenario", [BASELINE, RICH, BINARY, BASELINE.vary(rho=0)])
def test_generator_passes_on_any_seed(scenario):
    for seed in range(4):
        assert not list_failures(
            ob.check_generator(scenario, n=1000, random_state=seed)
        )


@pytest.mark.parametrize(
    ("scenario", "fault", "check"),
    [
        (BASELINE, {"rho": {"B": 0.55}}, "correlation within"),
        (BASELINE, {"signal": {"C": 0}}, "covariance with outcome"),
        (BASELINE, {"noise_sd": 1.3}, "outcome variance"),
        (BASELINE, {"latent_corr": {("A", "C"): 0.2}}, "latent correlation"),
        (RICH, {"interactions": {("A", "B"): 0}}, "interaction"),
        (BINARY, {"prevalence": 0.4}, "prevalence"),
        (BINARY, {"signal": {"A": 0}}, "covariance with outcome"),
    ],
)
def test_faulty_generator_fails(scenario, fault, check):
    study = scenario.vary(**fault).sample(5000, 0)
    assert check in list_failures(ob.check_generator(scenario, study))


def test_wrong_variance_fails():
    study = BASELINE.sample(5000, 0)
    study.blocks["C"] *= 1.1
    assert not ob.check_generator(BASELINE, study).loc[("variance", "C"), "passed"]


def make_workflow(leak):
    def run(train, test):
        X, y = pd.concat([train.X, test.X]), pd.concat([train.y, test.y])
        scale = (X if leak == "scaling" else train.X).std()
        centre = (y if leak == "centring" else train.y).mean()
        fit = (X, y) if leak == "fitting" else (train.X, train.y)
        model = Ridge(10, fit_intercept=False).fit(fit[0] / scale, fit[1] - centre)
        noise = np.random.default_rng().normal() * (leak == "unseeded")
        return model.predict(test.X / scale) + centre + noise

    return run


@pytest.mark.parametrize(
    ("leak", "spoiled"),
    [
        (None, set()),
        ("scaling", {"held-out features"}),
        ("centring", {"held-out outcomes"}),
        ("fitting", {"held-out features", "held-out outcomes"}),
        ("unseeded", {"nothing", "held-out features", "held-out outcomes"}),
    ],
)
@pytest.mark.parametrize("study", [STUDY, BINARY.sample(80, 0)], ids=["y", "classes"])
def test_audit_identifies_leak_type(study, leak, spoiled):
    for seed in range(2):
        table = ob.audit_leakage(make_workflow(leak), study, random_state=seed)
        assert list_failures(table) == spoiled


def test_audit_finds_tuning_on_the_test_set():
    def tune_on_test(train, test):
        fits = [Ridge(penalty).fit(train.X, train.y) for penalty in (1, 10, 100)]
        return max(fits, key=lambda fit: fit.score(test.X, test.y)).predict(test.X)

    for seed in range(10):
        table = ob.audit_leakage(tune_on_test, BASELINE.sample(200, seed))
        assert "held-out outcomes" in list_failures(table)


def test_audit_finds_selection_before_the_split():
    def select_then_fit(train, test):
        X, y = pd.concat([train.X, test.X]), pd.concat([train.y, test.y])
        best = X.corrwith(y).abs().nlargest(10).index
        return Ridge().fit(train.X[best], train.y).predict(test.X[best])

    noise = ob.Scenario({"A": 100}, {"A": 0}, rho=0).sample(60, 0)
    assert "held-out outcomes" in list_failures(
        ob.audit_leakage(select_then_fit, noise)
    )


@pytest.mark.parametrize(
    "model",
    [EARLY, ob.IntermediateIntegration(), ob.BlockwiseRidge(), ob.FactorIntegration()],
)
def test_strategies_pass_audit_with_missing_and_text_values(model):
    made = BINARY.add(ob.MissingValues({"A": 0.2}), ob.RepeatedMeasures()).sample(90, 0)
    clinic = pd.DataFrame({"site": list("pqr") * 30, "smoker": made.X["C", "C1"] > 0})
    y = made.y.map({0: "well", 1: "ill"})
    study = ob.Study({**made.blocks, "clinic": clinic}, y, made.groups)
    assert not list_failures(ob.audit_leakage(model, study))


def test_audit_finds_an_estimator_that_scales_by_the_test_set():
    class Rescaling(Ridge):
        def predict(self, X):
            return super().predict(X / X.std())

    assert list_failures(ob.audit_leakage(Rescaling(), STUDY)) == {"held-out features"}


def test_workflow_may_edit_its_studies_but_must_return_numbers():
    def edit_studies(train, test):
        for study in (train, test):
            study.blocks["A"] += 1
        return Ridge(fit_intercept=False).fit(train.X, train.y).predict(test.X)

    assert not list_failures(ob.audit_leakage(edit_studies, STUDY))
    assert STUDY.X.equals(BASELINE.sample(80, 0).X)
    with pytest.raises(ValueError, match="for each of the 16 test samples"):
        ob.audit_leakage(lambda train, test: 0.5, STUDY)


@pytest.mark.parametrize(
    ("study", "options", "differs"),
    [
        (STUDY.select(["A"]), {}, set()),
        (STUDY, {"random_state": 1}, {"splits"}),
        (STUDY, {"metric": "mae"}, {"metric"}),
        (ob.Study(STUDY.blocks, 2 * STUDY.y), {}, {"outcome"}),
        (STUDY.take(slice(1, None)), {}, {"individuals", "outcome", "splits"}),
    ],
)
def test_matching_names_what_differs(study, options, differs):
    other = ob.evaluate_subsets(study, ob.LateIntegration(), **options)
    table = ob.check_matched(ob.evaluate_subsets(STUDY, EARLY), other)
    assert list_failures(table) == differs == set(table.index[table["cure"] != ""])


def test_matching_of_simulations():
    def run(seed, n=30):
        return ob.benchmark(BASELINE, {"early": EARLY}, n, 30, 2, random_state=seed)

    assert not list_failures(ob.check_matched(run(0), run(0)))
    assert "individuals" in list_failures(ob.check_matched(run(0), run(1)))
    assert "splits" in list_failures(ob.check_matched(run(0), run(0, n=40)))
    with pytest.raises(TypeError, match="a whole result; got a Table"):
        ob.check_matched(run(0), run(0).scores)


@pytest.mark.parametrize("n", [10, 15, 200])
def test_influence_fails_only_a_planted_outlier(n):
    for seed in range(15):
        values = pd.Series(np.random.default_rng(seed).normal(5, 1, n))
        assert not list_failures(ob.influence(values))
    values[3] = 60
    table = ob.influence(values)
    assert list_failures(table) == {3} and table.index[0] == 3
    assert table.loc[3, "mean without"] == pytest.approx(values.drop(3).mean())


def test_influence_fails_outlying_group():
    values = pd.Series([-1.0, -2] * 10 + [30, 30])
    groups = pd.Series(np.arange(22) // 2)[::-1]
    table = ob.influence(values, groups)
    assert list_failures(table) == {10}
    assert table.loc[10, "mean without"] == pytest.approx(-1.5)
    with pytest.raises(TypeError, match="one comparison or contrast; got a Table"):
        ob.influence(table)


def test_stability_passes_a_real_contribution_and_fails_a_fragile_one():
    study = BASELINE.vary(signal={"B": 0.9}).sample(150, 0).select(["A", "B"])
    table = ob.stability(study, EARLY, reshuffles=1)
    assert not list_failures(table) and table.loc["A", "estimate"].nunique() == 4
    plain = ob.evaluate_subsets(study, EARLY).ablation()["estimate"]
    assert np.allclose(table.xs("as given", level="run")["estimate"], plain)
    overfit = {"no shrinkage": ob.EarlyIntegration(penalties=[1e-3])}
    wide = BASELINE.vary(sizes={"B": 74}, signal={"B": 0.9}).sample(100, 0)
    table = ob.stability(wide, EARLY, alternatives=overfit, reshuffles=0)
    assert table.loc["B", "passed"].tolist() == [True, False]


def test_stability_omits_inapplicable_runs():
    model = ob.EarlyIntegration(Ridge())
    table = ob.stability(STUDY.select(["A"]), model, cv=KFold(2))
    assert table.loc["A"].index.tolist() == ["as given", "tighter clipping"]
