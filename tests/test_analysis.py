"""analyze_study against known truth, and the evaluation that it builds on."""

import json
import pickle
from dataclasses import replace
from functools import partial
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import omibench_lite as ob
from omibench_lite.analysis.decisions import Gain
from omibench_lite.outcomes.metrics import BuiltInMetric
from omibench_lite.results.intervals import compute_t_quantile, compute_wilson_interval

EARLY = ob.EarlyIntegration()
SCENARIO = ob.Scenario(
    sizes={"clinical": 2, "lipid": 6, "protein": 8},
    signal={"clinical": 0.4, "lipid": 0, "protein": 1.2},
)
COPIES = ob.Scenario(
    sizes={"a": 9, "b": 9, "c": 4},
    signal={"a": 0.6, "b": 0.6, "c": 0},
    latent_corr={("a", "b"): 0.999},
)
STUDY = SCENARIO.sample(300, 0)
SMALL = ob.BASELINE.sample(60, 0)

analyze_quickly = partial(ob.analyze_study, strategy=EARLY)


def list_failed_checks(report):
    return report.checks.index[~report.checks["passed"]].tolist()


@pytest.fixture(scope="module")
def report():
    return ob.analyze_study(
        STUDY,
        keep=["clinical"],
        prices={"protein": 60, "lipid": 90},
        site=np.arange(len(STUDY)) % 3,
        external=SCENARIO.sample(150, 1).select(["clinical", "protein"]),
    )


# Decisions


def test_decisions_match_bayes_risk(report):
    assert report.blocks["decision"].to_dict() == {
        "lipid": "not worthwhile",
        "protein": "worthwhile",
    }
    assert report.blocks.index.tolist() == ["lipid", "protein"]
    assert report.panel == ("protein",)
    exact = ob.exact_subsets(SCENARIO).contrast("protein").estimate
    assert report.blocks["low"]["protein"] < exact < report.blocks["high"]["protein"]
    assert list_failed_checks(report) == []


def test_blocks_equal_public_contrasts_and_p_values():
    report = analyze_quickly(STUDY, keep=["clinical"], minimum_gain=0.4)
    subsets = ob.evaluate_subsets(STUDY, EARLY, keep=["clinical"])
    columns = ["estimate", "low", "high"]
    np.testing.assert_allclose(report.blocks[columns], subsets.ablation()[columns])
    np.testing.assert_allclose(report.blocks["alone"], subsets.alone()["estimate"])
    tests = ob.added_information(STUDY, ["clinical"])
    np.testing.assert_allclose(report.blocks[["p", "p_adjusted"]], tests)
    alone = ob.added_information(STUDY, ["clinical"], [])
    np.testing.assert_allclose(report.blocks["p_alone"], alone["p"])


def test_default_minimum_gain_is_five_percent_of_remaining_error(report):
    assert report.minimum_gain == pytest.approx(0.05 * report.subsets.score([]))
    assert f"{report.minimum_gain:.3g}" in report.blocks.caption
    by_r2 = analyze_quickly(STUDY, keep=["clinical"], metric="r2")
    assert by_r2.minimum_gain == pytest.approx(0.05 * (1 - by_r2.subsets.score([])))


def test_overlapping_assays_are_undecided_and_cheapest_is_used():
    report = analyze_quickly(COPIES.sample(300, 0), prices={"a": 50, "b": 20, "c": 1})
    blocks = report.blocks
    assert blocks["decision"].tolist() == ["undecided", "undecided", "not worthwhile"]
    assert (blocks["high"] < report.minimum_gain).all()  # ablation would drop all three
    assert blocks["overlaps_with"].tolist() == ["b", "a", ""]
    assert (blocks["alone_low"][["a", "b"]] > report.minimum_gain).all()
    assert report.panel == ()
    assert report.model_blocks == ("b",)
    assert "b, at 20" in blocks["next_step"]["a"]


def test_proxy_of_worthwhile_assay_is_not_worthwhile():
    scenario = COPIES.vary(signal={"a": 1.5, "b": 0}, latent_corr={("a", "b"): 0.6})
    blocks = analyze_quickly(scenario.sample(300, 0)).blocks
    assert blocks["decision"].tolist() == ["worthwhile", *["not worthwhile"] * 2]
    assert blocks["alone_low"]["b"] > 0


def test_baseline_gives_additions_and_joins_panel():
    report = analyze_quickly(STUDY, baseline=pd.Index(["lipid"]), minimum_gain=0.6)
    expected = ob.evaluate_subsets(STUDY, EARLY).addition(pd.Index(["lipid"]))
    pd.testing.assert_series_equal(report.blocks["estimate"], expected["estimate"])
    assert report.panel == ("lipid", "protein")


def test_baseline_does_not_recommend_both_copies():
    report = analyze_quickly(COPIES.sample(300, 0), baseline=["c"])
    assert (report.blocks["low"] > report.minimum_gain).all()
    assert report.blocks["overlaps_with"].tolist() == ["b", "a"]
    assert report.panel == ("c",)


def test_only_borderline_assay_gets_more_repeats():
    low = ob.evaluate_subsets(STUDY, EARLY).contrast("protein").low
    report = analyze_quickly(STUDY, minimum_gain=low)
    assert report.blocks["repeats"]["protein"] > 3
    assert report.blocks["repeats"]["lipid"] == 3
    fixed = analyze_quickly(STUDY, minimum_gain=low, cv=KFold(5))
    assert (fixed.blocks["repeats"] == 1).all()


def test_added_repeats_equal_evaluation_on_same_splits():
    subsets = ob.evaluate_subsets(SMALL, EARLY)
    first_splits = subsets.predictions()
    subsets.source = subsets.source.with_repeats(6)
    expected = ob.evaluate_subsets(SMALL, EARLY, cv=subsets.source.plan.splits)
    np.testing.assert_allclose(subsets.predictions(), expected.predictions())
    np.testing.assert_allclose(subsets.predictions()[: 3 * len(SMALL)], first_splits)


def test_undecided_assay_states_patients_needed():
    estimate = ob.evaluate_subsets(SMALL, EARLY).contrast("A").estimate
    row = analyze_quickly(SMALL, minimum_gain=0.6 * estimate, cv=5).blocks.loc["A"]
    assert row["decision"] == "undecided"
    assert row["patients_needed"] > len(SMALL)
    assert f"{row['patients_needed']:,.0f} patients" in row["next_step"]


@pytest.mark.parametrize("gain", [0.02, 0.15])
def test_units_needed_match_closed_form_without_fitted_noise(gain):
    slope = 4 / 100
    t = compute_t_quantile(100, 0.95)
    interval = compute_wilson_interval(slope * gain, slope, gain, t)
    limits = (gain - interval.below, gain + interval.above)
    needed = Gain(gain, *limits, interval.se, (gain,), 100, 100).estimate_units_needed(
        0.07
    )
    expected = 1.3 * 4 * (gain + 0.07) / 2 * ((t + 0.8416) / (gain - 0.07)) ** 2
    assert needed == pytest.approx(expected, rel=1e-3)


def test_study_without_intervals_is_undecided():
    study = ob.Study(SMALL.blocks, SMALL.y, np.arange(60) % 6)
    report = analyze_quickly(study, prices={"A": 1, "B": 2, "C": 3})
    assert (report.blocks["decision"] == "undecided").all()
    assert (report.blocks["patients_needed"] == 8).all()
    assert "nan" not in report.methods


def test_default_strategy_finds_single_marker():
    generator = np.random.default_rng(0)
    genes = pd.DataFrame(generator.normal(size=(120, 1000)))
    study = ob.Study({"rna": genes}, 1.5 * genes[7] + generator.normal(size=120))
    assert ob.analyze_study(study).panel == ("rna",)


@pytest.mark.parametrize(
    ("setting", "regression"),
    [({"prevalence": 0.4}, "logistic"), ({"event_share": 0.7}, "Cox")],
)
def test_classes_and_survival_are_analyzed_and_saved(setting, regression, tmp_path):
    study = SCENARIO.vary(**setting).sample(200, 0).select(["protein"])
    report = analyze_quickly(study)
    assert report.panel == ("protein",)
    assert f"{regression} regression" in report.methods
    loaded = ob.load_model(report.save(tmp_path) / "model.zip")
    np.testing.assert_allclose(loaded.predict(study.X), report.model.predict(study.X))


def test_scikit_learn_estimator_and_user_metric_are_accepted():
    metric = ob.Metric("error", mean_absolute_error, False)
    study = STUDY.select(["protein"])
    options = {"strategy": Ridge(), "metric": metric, "cv": KFold(2)}
    with pytest.raises(ValueError, match="minimum_gain.*'error'"):
        ob.analyze_study(study, **options)
    report = ob.analyze_study(study, minimum_gain=0.1, **options)
    assert report.panel == ("protein",)
    expected = Ridge().fit(study.X, study.y).predict(study.X)
    np.testing.assert_allclose(report.model.predict(study.X), expected)


# Panels, model and checks


def test_panels_are_sorted_by_price(report):
    panels = report.panels
    assert panels["price"].to_dict() == {
        "no assay": 0,
        "protein": 60,
        "lipid": 90,
        "lipid + protein": 150,
    }
    assert panels["price"].is_monotonic_increasing
    assert panels.index[panels["recommended"]].tolist() == ["protein"]
    shortfall = panels["score"] - panels["score"]["lipid + protein"]
    np.testing.assert_allclose(panels["shortfall"], shortfall, atol=1e-10)


def test_model_needs_only_covariates_and_panel():
    prepare = {"lipid": np.arcsinh}
    report = analyze_quickly(STUDY, keep=["clinical"], prepare=prepare)
    study = STUDY.select(["clinical", "protein"])
    expected = ob.EarlyIntegration(keep=["clinical"]).fit(study.X, study.y)
    np.testing.assert_allclose(
        report.model.predict(study.blocks), expected.predict(study.X)
    )
    assert "arcsinh on lipid" in report.methods


def simulate_site_marker():
    generator = np.random.default_rng(0)
    site = pd.Series(np.arange(160) % 8)
    marker = generator.normal(size=(8, 40))[site] + generator.normal(size=(160, 40))
    y = pd.Series(np.resize([3, -3], 8)[site] + generator.normal(size=160))
    return {"marker": pd.DataFrame(marker)}, y, site


def test_site_marker_fails_checks():
    blocks, y, site = simulate_site_marker()
    report = analyze_quickly(ob.Study(blocks, y), site=site)
    assert {("site", "outcome"), ("new sites", "marker")} <= set(
        list_failed_checks(report)
    )
    assert repr(report).startswith("Failed check")
    assert "new sites, marker" in report.methods


def test_kept_site_is_not_requested_again():
    blocks, y, site = simulate_site_marker()
    blocks["site"] = site.map("site {}".format).to_frame("site")
    report = analyze_quickly(ob.Study(blocks, y), site=site, keep=["site"])
    assert list_failed_checks(report) == []
    assert report.panel == ()


def test_site_with_all_cases_fails_check():
    y = pd.Series(["ill", "well"] * 30, SMALL.y.index)
    report = analyze_quickly(ob.Study(SMALL.blocks, y).select(["A"]), site=y)
    assert ("new sites", "study") in list_failed_checks(report)
    assert report.sites is None


def test_external_cohort_without_signal_fails_check():
    external = SCENARIO.vary(signal={"protein": 0}).sample(200, 1)
    report = analyze_quickly(STUDY, keep=["clinical"], external=external)
    assert list_failed_checks(report) == [("external cohort", "protein")]


def test_prepare_step_that_uses_test_rows_fails_check():
    def center_columns(table):
        return table - table.mean()

    step = FunctionTransformer(center_columns)
    report = ob.analyze_study(
        SMALL.select(["A"]), strategy=make_pipeline(step, Ridge())
    )
    assert ("leakage", "workflow") in list_failed_checks(report)


def test_unreachable_minimum_gain_fails_check():
    report = analyze_quickly(SMALL.select(["A"]), minimum_gain=50)
    assert list_failed_checks(report) == [("minimum gain", "metric")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"GROUP": None}, "GROUP"),
        ({"metric": "RMSE"}, "metric.*'RMSE'"),
        ({"metric": "auc", "outcome": "continuous"}, "metric.*AUC"),
        ({"outcome": "number"}, "outcome.*'number'"),
        ({"keep": ["age"]}, "keep.*'age'"),
        ({"keep": ["A", "B", "C"]}, "keep"),
        ({"baseline": ["rna"]}, "baseline.*'rna'"),
        ({"keep": ["A"], "baseline": ["B", "C"]}, "baseline"),
        ({"minimum_gain": -1}, "minimum_gain.*-1"),
        ({"minimum_gain": "2 days"}, "minimum_gain.*'2 days'"),
        ({"prices": [1, 2, 3]}, "prices.*list"),
        ({"prices": {"A": 1, "b": 2, "C": 3}}, "prices.*'b'"),
        ({"prices": {"A": 1, "C": 3}}, "prices.*'B'"),
        ({"prices": {"A": 1, "B": -2, "C": 3}}, "prices.*-2"),
        ({"site": ["north"] * 60}, "site.*'north'"),
        ({"site": ["north", "south", None] * 20}, "site.*20"),
        ({"external": SMALL.blocks}, "external.*dict"),
        ({"external": SMALL}, "shares 60 samples"),
        ({"external": STUDY}, "external.*'protein'"),
        ({"external": STUDY, "keep": ["A"]}, "external.*'A'"),
        ({"strategy": ob.EarlyIntegration}, "strategy"),
        ({"strategy": Ridge(), "prepare": {"A": np.log}}, "prepare.*Ridge"),
        ({"prepare": {"rna": np.log}}, "prepare.*'rna'"),
        ({"cv": 2.5}, "cv.*2.5"),
        ({"random_state": -1}, "random_state.*-1"),
        ({"n_jobs": 0}, "n_jobs.*0"),
    ],
)
def test_invalid_argument_raises_before_fitting(options, message, monkeypatch):
    monkeypatch.setattr(
        ob.Strategy, "train", lambda *_: pytest.fail("train was called")
    )
    with pytest.raises((TypeError, ValueError), match=message):
        ob.analyze_study(SMALL, **options)


# Display and saved files


def test_names_are_escaped_and_decision_is_first_column(tmp_path):
    name = "<b>*$x_{$* R&D"
    study = ob.Study({name: SMALL.blocks["A"]}, SMALL.y, units="<i>$^$")
    report = analyze_quickly(study)
    html = report._repr_html_()
    assert "<b>" not in html and "<i>" not in html
    assert html.index("<th>decision") < html.index("<th>estimate")
    assert name in (report.save(tmp_path) / "methods.txt").read_text(encoding="utf-8")


def test_plot_labels_every_line(report):
    ax = report.plot()
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    plt.close(ax.figure)
    assert len(labels) == 4
    assert any(f"{report.minimum_gain:.3g}" in label for label in labels)


def test_methods_state_exclusions():
    blocks = {"A": SMALL.blocks["A"].iloc[4:], "B": SMALL.blocks["B"]}
    methods = analyze_quickly(ob.Study(blocks, SMALL.y.iloc[:-2])).methods
    assert "excluded 6 (4 with no A data; 2 with no outcome)" in methods


def test_save_writes_new_directory(report, tmp_path):
    earlier = tmp_path / "report_1" / "blocks.csv"
    earlier.parent.mkdir()
    earlier.write_text("earlier")
    directory = report.save(tmp_path)
    assert directory == tmp_path / "report_2"
    assert earlier.read_text() == "earlier"
    tables = ("blocks", "panels", "checks", "sites", "external", "samples")
    others = ("findings.txt", "methods.txt", "settings.json", "model.zip")
    expected = {*(f"{name}.csv" for name in tables), *others, "gains.png", "gains.pdf"}
    assert {path.name for path in directory.iterdir()} == expected
    saved = pd.read_csv(directory / "blocks.csv", index_col=0)
    np.testing.assert_allclose(saved["estimate"], report.blocks["estimate"])
    settings = json.loads((directory / "settings.json").read_text(encoding="utf-8"))
    assert settings["versions"]["omibench_lite"] == ob.__version__
    assert settings["prices"] == {"protein": 60, "lipid": 90}


def test_failed_save_raises_and_leaves_no_files(report, tmp_path, monkeypatch):
    def raise_disk_full(*args, **kwargs):
        raise OSError("disk full")

    monkeypatch.setattr(Path, "write_text", raise_disk_full)
    with pytest.raises(OSError, match="disk full"):
        report.save(tmp_path)
    assert list(tmp_path.iterdir()) == []


# The evaluation


def make_incomplete_study():
    study = ob.BASELINE.sample(200, 0)
    blocks = study.blocks | {"A": study.blocks["A"].iloc[:80]}
    return ob.Study(blocks, study.y, incomplete="keep")


def test_contrast_is_scored_on_samples_with_its_blocks():
    study = make_incomplete_study()
    subsets = ob.evaluate_subsets(study, EARLY)
    measured_ids = study.blocks["A"].dropna().index

    def compute_mse(blocks, ids):
        predictions = subsets.predictions(blocks).loc[ids]
        return np.square(predictions["observed"] - predictions["predicted"]).mean()

    alone = subsets.alone()
    assert alone["samples"].tolist() == [80, 200, 200]
    for block, ids in (("A", measured_ids), ("B", study.y.index)):
        expected = compute_mse([], ids) - compute_mse([block], ids)
        assert alone["estimate"][block] == pytest.approx(expected)
    assert subsets.table()["score"]["B"] == pytest.approx(
        compute_mse(["B"], measured_ids)
    )
    assert "80 samples that have A" in subsets.ablation().caption
    assert len(subsets.differences("B")) == 80
    comparison = ob.compare_strategies(study, {"early": EARLY}).table()
    expected = compute_mse(["A", "B", "C"], study.y.index)
    assert comparison["estimate"]["early"] == pytest.approx(expected)


def test_report_counts_scored_patients():
    report = analyze_quickly(make_incomplete_study(), baseline=["C"])
    assert report.blocks["patients"].to_dict() == {"A": 80, "B": 200}


def test_contrast_of_disjoint_blocks_raises():
    blocks = {"A": SMALL.blocks["A"].iloc[:31], "B": SMALL.blocks["B"].iloc[30:]}
    subsets = ob.evaluate_subsets(ob.Study(blocks, SMALL.y, incomplete="keep"), EARLY)
    assert subsets.alone()["samples"].tolist() == [31, 30]
    with pytest.raises(ValueError, match=r"only 1 have A \+ B"):
        subsets.ablation()


@pytest.mark.parametrize(
    ("sample_count", "case_count", "split_count"),
    [(4999, 500, 15), (5000, 100, 5), (5000, 99, 15)],
)
def test_large_cohort_is_partitioned_once(sample_count, case_count, split_count):
    values = np.random.default_rng(0).normal(size=(sample_count, 1))
    study = ob.Study({"x": values}, np.arange(sample_count) < case_count)
    assert len(ob.evaluate_subsets(study, EARLY).source.plan.splits) == split_count


def test_metric_terms_are_computed_once_per_subset():
    mse = ob.evaluate_subsets(SMALL, EARLY).source.metric
    assert isinstance(mse, BuiltInMetric)
    calls = []

    def count_calls(*arguments):
        calls.append(arguments)
        return mse.function(*arguments)

    subsets = ob.evaluate_subsets(SMALL, EARLY, replace(mse, function=count_calls))
    subsets.ablation()
    subsets.table()
    assert len(calls) == 8


def test_metric_name_does_not_change_results():
    results = [
        ob.evaluate_subsets(
            SMALL.select(["A"]),
            EARLY,
            ob.Metric(name, mean_absolute_error, False),
            cv=KFold(2),
        )
        for name in ("dose error", "dose inaccuracy")
    ]
    np.testing.assert_array_equal(*(result.ablation() for result in results))
    assert ob.check_matched(*results)["passed"].all()


def test_pickled_result_matches_itself():
    subsets = ob.evaluate_subsets(SMALL, EARLY, "mae")
    assert ob.check_matched(subsets, pickle.loads(pickle.dumps(subsets)))[
        "passed"
    ].all()


def test_parallel_jobs_keep_pandas_output():
    study = SMALL.select(["A"])
    selector = ColumnTransformer([("first", "passthrough", ["A1"])])
    model = ob.EarlyIntegration(
        prepare={"A": make_pipeline(StandardScaler(), selector)}
    )
    # The configuration is local to a thread, and threads start faster than processes.
    with (
        sklearn.config_context(transform_output="pandas"),
        joblib.parallel_config(backend="threading"),
    ):
        tables = [ob.evaluate_subsets(study, model, n_jobs=n).alone() for n in (1, 2)]
    np.testing.assert_allclose(*tables)


def test_influence_passes_sign_change_of_null_gain():
    values = pd.Series([-1.0, 1.0] * 10 + [0.5])
    table = ob.influence(values, top=len(values))
    assert (table["mean without"] < 0).any()
    assert table["passed"].all()


def test_stability_passes_sign_change_of_null_gain():
    null = ob.Scenario(dict.fromkeys("abcd", 5), dict.fromkeys("abcd", 0))
    table = ob.stability(null.sample(80, 0), EARLY)
    assert np.sign(table["estimate"]).groupby("block").nunique().max() > 1
    assert table["passed"].all()
