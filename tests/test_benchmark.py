"""Paired simulations: reference values, reproducibility and parallel runs."""

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import log_loss, root_mean_squared_error

import omibench_lite as ob
from benchmarks import sklearn_reference
from omibench_lite.utils import parallel

THREE = {
    "early": ob.EarlyIntegration(),
    "intermediate": ob.IntermediateIntegration(),
    "late": ob.LateIntegration(),
}
FIVE = THREE | {"blockwise": ob.BlockwiseRidge(), "factor": ob.FactorIntegration()}


@pytest.fixture(scope="module")
def result():
    return ob.benchmark(ob.BASELINE, THREE, n_train=200, n_test=1000, replicates=2000)


def test_baseline_reference_values(result):
    # Both the reference and this run have Monte Carlo error: allow 3 joint SEs.
    table, gap = result.table(), result.compare("early", "intermediate")
    allowed = 3 * np.sqrt(2) * table["se"] + 0.0005
    assert (abs(table["estimate"] - [1.061, 1.072, 1.273]) < allowed).all()
    assert gap.estimate == pytest.approx(-0.0109, abs=3 * np.sqrt(2) * gap.se)
    assert round(gap.se, 4) == 0.0004
    assert round(np.hypot(*table["se"][:2]), 4) == 0.0009


def test_averaging_loses_even_with_much_data_and_summing_repairs_it():
    rules = {rule: ob.LateIntegration(rule=rule) for rule in ("mean", "sum")}
    table = ob.benchmark(ob.BASELINE, rules, 40_000, 40_000, 12).table()
    assert (abs(table["estimate"] - [1.2515, 1.038948]) < 4 * table["se"]).all()
    shared = ob.BASELINE.vary(
        latent_corr=dict.fromkeys([("A", "B"), ("A", "C"), ("B", "C")], 0.9)
    )
    assert ob.benchmark(shared, rules, replicates=20).compare("sum", "mean").low > 0


def test_compare_is_the_paired_t_interval(result):
    gap = result.compare("early", "late")
    expected = stats.ttest_rel(result.scores["early"], result.scores["late"])
    assert (gap.low, gap.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert gap.replicates_needed(1.96 * gap.se / 2) in (8000, 8001)
    for word in (
        "RMSE",
        "outcome units",
        "early minus late",
        "negative favours early",
        "replicates",
    ):
        assert word in gap.description


@pytest.mark.parametrize(
    "scenario",
    [
        ob.BASELINE,
        ob.BASELINE.vary(sizes={"B": 90}).add(ob.MissingValues({"A": 0.2})),
        ob.BASELINE.add(ob.RepeatedMeasures()),
        ob.BASELINE.vary(sizes={"B": 90}).add(ob.RepeatedMeasures()),
        ob.BASELINE.vary(prevalence=0.4),
    ],
)
def test_replicate_is_what_fitting_by_hand_gives(scenario):
    scores = ob.benchmark(scenario, FIVE, 60, 50, 3, random_state=4).scores
    train, test = scenario.train_test(60, 50, random_state=4, replicate=2)
    for name, model in FIVE.items():
        model.fit(train.X, train.y, train.groups)
        if scenario.prevalence:
            expected = log_loss(test.y, model.predict_proba(test.X))
        else:
            expected = root_mean_squared_error(test.y, model.predict(test.X))
        assert scores.loc[2, name] == pytest.approx(expected, rel=1e-5)


def test_plain_estimator_sees_the_same_data():
    models = {
        "ours": ob.EarlyIntegration(clip=None),
        "plain": sklearn_reference.make_ridge(),
    }
    scores = ob.benchmark(ob.BASELINE, models, replicates=4).scores
    np.testing.assert_allclose(scores["ours"], scores["plain"])


def test_replicates_do_not_depend_on_their_number_or_the_workers(result):
    for options in ({"replicates": 3}, {"replicates": 170, "n_jobs": 2}):
        scores = ob.benchmark(ob.BASELINE, THREE, **options).scores
        np.testing.assert_array_equal(scores, result.scores[: len(scores)])


def test_multiprocessing_backend_gives_identical_results(result):
    with joblib.parallel_config("multiprocessing"):
        scores = ob.benchmark(ob.BASELINE, THREE, replicates=200, n_jobs=2).scores
    pd.testing.assert_frame_equal(scores, result.scores[:200], check_exact=True)


def test_dask_gives_identical_results(result):
    distributed = pytest.importorskip("distributed")
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with distributed.LocalCluster(dashboard_address=None, **local) as cluster:
        with distributed.Client(cluster) as client, joblib.parallel_config("dask"):
            scores = ob.benchmark(ob.BASELINE, THREE, replicates=200, n_jobs=-1).scores
            done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(done.values()) > 0
    pd.testing.assert_frame_equal(scores, result.scores[:200], check_exact=True)


def test_averaged_contrasts_approach_the_exact_ones():
    scenario = ob.BASELINE.vary(latent_corr={("A", "B"): 0.9})
    found = ob.benchmark_subsets(scenario, THREE["early"], 5000, 2000, 40)
    for method in ("alone", "ablation", "shapley"):
        table = getattr(found, method)()
        exact = getattr(ob.exact_subsets(scenario), method)()["estimate"]
        assert (abs(table["estimate"] - exact) < 4 * table["se"] + 0.003).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replicates": 1}, "replicates must be .* at least 2; got 1"),
        ({"n_train": 2.5}, "n_train must be a whole number"),
        ({"metric": "auc"}, "metric must suit the outcome.*'mse'"),
        ({"metric": "error"}, "metric must be one of"),
    ],
)
def test_impossible_benchmarks_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ob.benchmark(ob.BASELINE, THREE, **options)


def test_unknown_strategy_is_named(result):
    with pytest.raises(ValueError, match="'early', 'intermediate', 'late'; got 'erly'"):
        result.compare("erly", "late")


@pytest.mark.parametrize("watched", [True, False])
def test_progress_bar_requires_interactive_session(watched, monkeypatch, capsys):
    bar = parallel.tqdm
    monkeypatch.setattr(parallel, "tqdm", lambda *a, **k: bar(*a, **k | {"delay": 0}))
    monkeypatch.setattr("sys.stderr.isatty", lambda: watched)
    assert parallel.run_tasks(abs, [-1, -2], n_jobs=1) == [1, 2]
    assert ("0/2" in capsys.readouterr().err) == watched
