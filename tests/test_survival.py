"""Survival outcomes, against brute force, closed forms and scikit-survival."""

import importlib
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.preprocessing import scale

import omibench_lite as ob

SCENARIO = ob.BASELINE.vary(event_share=0.6)
STRATEGIES = {
    "early": ob.EarlyIntegration(),
    "intermediate": ob.IntermediateIntegration(),
    "late": ob.LateIntegration(),
    "sum": ob.LateIntegration(rule="sum"),
    "blockwise": ob.BlockwiseRidge(),
    "factor": ob.FactorIntegration(),
}


@pytest.fixture
def sksurv():
    for name in ("ensemble", "linear_model", "metrics", "nonparametric", "util"):
        importlib.import_module(f"sksurv.{name}")
    return importlib.import_module("sksurv")


def round_times(study):
    time = study.y["time"] // 300  # some are zero
    return ob.Study(study.blocks, ob.Survival(time, study.y["event"]))


def convert_to_records(sksurv, study):
    return sksurv.util.Surv.from_dataframe("event", "time", pd.DataFrame(study.y))


@pytest.mark.scikit_survival
@pytest.mark.parametrize("size", [12, 150])
@pytest.mark.parametrize("penalty", [1.0, 100.0])
def test_coefficients_match_scikit_survival(sksurv, size, penalty):
    study = round_times(SCENARIO.vary(sizes={"B": size}).sample(90, 0))
    assert (study.y["time"] == 0).any()
    X = scale(study.X.to_numpy())
    cox = sksurv.linear_model.CoxPHSurvivalAnalysis(penalty, ties="efron", tol=1e-14)
    cox.fit(X, convert_to_records(sksurv, study))
    model = ob.EarlyIntegration(penalties=[penalty]).fit(study.X, study.y)
    np.testing.assert_allclose(model.coef_, cox.coef_, atol=1e-4)
    np.testing.assert_allclose(model.predict(study.X), cox.predict(X), atol=1e-4)


def compute_efron_terms(risk, y):
    """Return each event time, and the denominator of one of its events, by a loop."""
    for time in np.unique(y["time"][y["event"]]):
        is_tied = y["event"] & (y["time"] == time)
        at_risk = np.exp(risk[y["time"] >= time]).sum()
        for rank in range(is_tied.sum()):
            yield time, at_risk - rank / is_tied.sum() * np.exp(risk[is_tied]).sum()


def compute_efron_loss(risk, y):
    totals = [total for _, total in compute_efron_terms(risk, y)]
    return np.log(totals).sum() - risk[y["event"]].sum()


def fit_cox_by_brute_force(X, y, penalty):
    def compute_objective(coef):
        return compute_efron_loss(X @ coef, y) + penalty / 2 * coef @ coef

    return optimize.minimize(compute_objective, np.zeros(X.shape[1]), tol=1e-7).x


def compute_kaplan_meier(y, time, of_censoring=False):
    probability = 1.0
    for step in np.unique(y["time"][y["time"] <= time]):
        event_count = np.sum(y["event"] & (y["time"] == step))
        at_risk = np.sum(y["time"] >= step)
        if of_censoring:  # at a tie, the events came first
            censored_count = np.sum(y["time"] == step) - event_count
            probability *= 1 - censored_count / max(at_risk - event_count, 1)
        else:
            probability *= 1 - event_count / at_risk
    return probability


def get_records(study):
    return pd.DataFrame(study.y).to_records(index=False)


with_and_without_ties = pytest.mark.parametrize(
    "prepare", [round_times, lambda study: study]
)


@with_and_without_ties
def test_coefficients_and_curves_match_brute_force(prepare):
    study = prepare(SCENARIO.sample(50, 0).select(["A"]))
    X = scale(study.X.to_numpy())
    y = get_records(study)
    model = ob.EarlyIntegration(penalties=[3]).fit(study.X, study.y)
    coef = fit_cox_by_brute_force(X, y, 3)
    np.testing.assert_allclose(model.coef_, coef, atol=1e-5)
    terms = list(compute_efron_terms(X @ coef, y))
    times = [*np.unique(y["time"])[::3], 0.0, 1e9]
    hazard = [sum(1 / total for t, total in terms if t <= time) for time in times]
    expected = np.exp(-np.outer(np.exp(X @ coef), hazard))
    np.testing.assert_allclose(
        model.predict_survival(study.X, times), expected, atol=1e-4
    )


@with_and_without_ties
def test_penalty_maximizes_cross_validated_partial_likelihood(prepare):
    study = prepare(SCENARIO.sample(40, 0).select(["A"]))
    X = scale(study.X.to_numpy())
    y = get_records(study)
    grid = [1000, 10, 0.1]

    def compute_held_out_loss(penalty):
        total = 0
        folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y["event"])
        for train, _ in folds:
            risk = X @ fit_cox_by_brute_force(X[train], y[train], penalty)
            total += compute_efron_loss(risk, y) - compute_efron_loss(
                risk[train], y[train]
            )
        return total

    model = ob.BlockwiseRidge(penalties=grid).fit(study.X, study.y)
    assert model.penalties_["A"] == min(grid, key=compute_held_out_loss)


@with_and_without_ties
def test_metrics_match_brute_force(prepare):
    train, test = map(prepare, SCENARIO.train_test(80, 40, 0))
    subsets = ob.evaluate_subsets(train, ob.EarlyIntegration(), test=test)
    risk = subsets.predictions()["risk"].to_numpy()
    curves = subsets.predictions().filter(like="S(").to_numpy()
    y = get_records(test)
    horizon = train.y["time"].quantile(0.9)
    times = horizon * np.arange(1, 21) / 20

    def compute_weight(time):
        return 1 / max(compute_kaplan_meier(get_records(train), time, True), 1 / 80)

    own_weight = np.array([compute_weight(time) for time in y["time"]])
    is_later = (y["time"] > y["time"][:, None]) | (
        (y["time"] == y["time"][:, None]) & ~y["event"]
    )
    is_comparable = y["event"][:, None] & is_later
    concordance = (1 + np.sign(risk[:, None] - risk)) / 2
    uno_weight = np.where(y["time"] < horizon, own_weight**2, 0)[:, None]
    brier = []
    for time, survival in zip(times, curves.T, strict=True):
        dead = np.where(y["event"], own_weight * survival**2, 0)
        alive = compute_weight(time) * (1 - survival) ** 2
        brier.append(np.where(y["time"] <= time, dead, alive).mean())
    expected = {
        "c_index": concordance[is_comparable].mean(),
        "uno_c": np.average(concordance, weights=is_comparable * uno_weight),
        "integrated_brier": np.trapezoid(brier, times) / np.ptp(times),
    }
    actual = {name: subsets.with_metric(name).score(train.blocks) for name in expected}
    assert actual == pytest.approx(expected)
    null_curve = subsets.predictions([]).filter(like="S(").iloc[0]
    kaplan_meier = [compute_kaplan_meier(get_records(train), time) for time in times]
    np.testing.assert_allclose(null_curve, kaplan_meier)


def test_follow_up_in_whole_years_gives_unbiased_hazard_and_curves():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    years = np.ceil(rng.exponential(3 * np.exp(-0.7 * x)))
    model = ob.EarlyIntegration().fit(
        {"x": x}, ob.Survival(years.clip(max=8), years <= 8)
    )
    assert model.coef_.item() == pytest.approx(0.7, abs=0.06)
    curves = model.predict_survival({"x": x}, [2])
    assert curves[2].mean() == pytest.approx(np.mean(years > 2), abs=0.01)


@pytest.mark.parametrize("name", STRATEGIES)
def test_predict_allocates_no_curves(name):
    study = SCENARIO.sample(2000, 0)
    model = STRATEGIES[name].fit(study.X, study.y)
    X = study.X
    tracemalloc.start()
    model.predict(X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    curve_bytes = 8 * len(study) * study.y["event"].sum()
    assert peak_bytes < curve_bytes / 5


def test_durations_become_days_and_dates_are_refused():
    end = pd.Series(pd.to_datetime(["2021-10-28", "2021-02-10", None]))
    outcome = ob.Survival(end - pd.Timestamp("2021-01-01"), [0, 1, 1])
    np.testing.assert_array_equal(outcome["time"], [300, 40, np.nan])
    with pytest.raises(ValueError, match="time.*2021-10-28"):
        ob.Survival(end, [0, 1, 1])


@pytest.mark.scikit_survival
@pytest.mark.parametrize("prepare", [round_times, lambda study: study])
def test_metrics_match_scikit_survival(sksurv, prepare):
    train, test = map(prepare, SCENARIO.train_test(300, 100, 0))
    test = test.take(test.y["time"] < train.y["time"].quantile(0.97))
    fit, y = convert_to_records(sksurv, train), convert_to_records(sksurv, test)
    subsets = ob.evaluate_subsets(train, ob.EarlyIntegration(), test=test)
    predicted, last = subsets.predictions(), train.y["time"].quantile(0.9)
    risk, curves = predicted["risk"], predicted.filter(like="S(")
    times, metrics = last * np.arange(1, 21) / 20, sksurv.metrics
    expected = {
        "c_index": metrics.concordance_index_censored(y["event"], y["time"], risk)[0],
        "uno_c": metrics.concordance_index_ipcw(fit, y, risk, tau=last)[0],
        "integrated_brier": metrics.integrated_brier_score(fit, y, curves, times),
    }
    actual = {name: subsets.with_metric(name).score(train.blocks) for name in expected}
    assert actual == pytest.approx(expected)

    steps, free = sksurv.nonparametric.kaplan_meier_estimator(fit["event"], fit["time"])
    no_blocks = subsets.predictions([]).filter(like="S(").iloc[0]
    np.testing.assert_allclose(no_blocks, free[steps.searchsorted(times, "right") - 1])


@pytest.mark.scikit_survival
def test_records_and_learners_of_scikit_survival_work(sksurv):
    study = SCENARIO.add(ob.RepeatedMeasures(2)).sample(80, 0)
    from_records = ob.Study(
        study.blocks, convert_to_records(sksurv, study), study.groups
    )
    assert from_records.y.equals(study.y)
    cox = sksurv.linear_model.CoxPHSurvivalAnalysis(10.0)
    forest = sksurv.ensemble.RandomSurvivalForest(10, min_samples_leaf=5)
    models = {
        "package": ob.EarlyIntegration(penalties=[10]),
        "cox": ob.EarlyIntegration(cox),
        "stacked forests": ob.IntermediateIntegration(forest),
        "bare": cox,
    }
    for metric in ("integrated_brier", "c_index"):
        scores = ob.compare_strategies(from_records, models, metric, cv=2).table()
        assert scores.loc["cox", "estimate"] == pytest.approx(
            scores.loc["package", "estimate"]
        )
    assert (scores["estimate"] > 0.55).all()


@pytest.mark.parametrize("name", STRATEGIES)
def test_every_strategy_ranks_well_and_gives_valid_curves(name):
    train, test = SCENARIO.train_test(300, 600, 0)
    model = STRATEGIES[name].fit(train.X, train.y)
    assert model.score(test.X, test.y) > SCENARIO.best_score("c_index") - 0.04
    curves = model.predict_survival(test.blocks)
    assert curves.index.equals(test.y.index) and curves.stack().between(0, 1).all()
    assert (np.diff(curves) <= 1e-12).all()
    assert cross_val_score(model, train.X, train.y, cv=KFold(2)).min() > 0.65


@pytest.mark.parametrize("share", [0.15, 0.8])
def test_generator_matches_event_proportion_and_exact_c(share):
    scenario = SCENARIO.vary(event_share=share)
    assert ob.check_generator(scenario)["passed"].all()
    actual = ob.benchmark_subsets(scenario, ob.EarlyIntegration(), 3000, 1000, 12)
    exact = ob.exact_subsets(scenario)
    for blocks in (["A"], ["A", "B", "C"]):
        assert actual.score(blocks) == pytest.approx(exact.score(blocks), abs=0.012)
    assert exact.score([]) == pytest.approx(0.5)


def test_exact_c_without_censoring_matches_kendall():
    scenario = SCENARIO.vary(event_share=1 - 1e-9)
    correlation = ob.BASELINE.best_score("r2") ** 0.5
    expected = 0.5 + np.arcsin(correlation) / np.pi
    assert scenario.best_score("c_index") == pytest.approx(expected, abs=1e-4)


def test_folds_are_stratified_by_event_and_diagnostics_run():
    study, model = SCENARIO.vary(event_share=0.2).sample(100, 0), ob.BlockwiseRidge()
    subsets = ob.evaluate_subsets(study, model, "integrated_brier")
    events = subsets.predictions().groupby("split")["event"].sum()
    assert events.max() - events.min() <= 1
    assert ob.audit_leakage(model, study)["passed"].all()
    assert ob.influence(subsets.differences("A"))["passed"].all()
    assert ob.permute_blocks(model.fit(study.X, study.y), study).loc["A", "low"] > 0
    assert f"{study.y['event'].sum()} " in ob.methods_paragraph(subsets)


IDS = [f"S{i}" for i in range(12)]
TIME, EVENT = pd.Series(np.arange(12.0), IDS), pd.Series([1, 0, 0] * 4, IDS)
BLOCK = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), IDS)


def test_times_and_events_are_matched_by_id_and_gaps_are_accounted_for():
    outcome = ob.Survival(TIME.drop("S1"), EVENT[::-1].mask(TIME == 2))
    study = ob.Study({"x": BLOCK}, outcome)
    assert study.account()["samples"].to_dict() == {"kept": 10, "no outcome": 2}
    assert study.y.loc["S3"].tolist() == [3, True]


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        (lambda: ob.Survival(TIME - 1, EVENT), "at least 0; got '-1.0' .sample 'S0'"),
        (lambda: ob.Survival(TIME.astype(str) + " d", EVENT), "must be a number"),
        (lambda: ob.Survival(TIME, EVENT + 1), "got '2', '1'. Say which"),
        (lambda: ob.Survival(TIME, EVENT.map({0: "alive", 1: "dead"})), "Say which"),
        (lambda: ob.Survival(EVENT, TIME), "event must be true or 1"),
        (lambda: ob.Survival(TIME, 0 * EVENT), "event"),
        (lambda: ob.Survival(TIME, EVENT), "the event has only 4.*cv=3"),
        (lambda: pd.DataFrame({"time": TIME, "event": EVENT == 1}), "use ob.Survival"),
    ],
)
def test_invalid_survival_outcome_is_named(outcome, message):
    with pytest.raises(ValueError, match=message):
        ob.evaluate_subsets(ob.Study({"x": BLOCK}, outcome()), ob.EarlyIntegration())


def test_wrong_metric_and_copied_outcome_are_refused():
    study = SCENARIO.sample(60, 0)
    with pytest.raises(ValueError, match="takes 'c_index'"):
        ob.evaluate_subsets(study, ob.EarlyIntegration(), "rmse")
    for column in ("time", "event"):
        with pytest.raises(ValueError, match="is the outcome itself"):
            ob.Study({"x": (1.0 * study.y[column]).rename("copy")}, study.y)
