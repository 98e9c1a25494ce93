"""Subset scores, contrasts and intervals on a study."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics, model_selection
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import omibench_lite as ob
from benchmarks import sklearn_reference
from omibench_lite.outcomes.base import OUTCOME_TYPES

METRICS = {k: v for kind in OUTCOME_TYPES.values() for k, v in kind.metrics.items()}
EARLY = ob.EarlyIntegration(clip=None)
STUDY = ob.BASELINE.sample(100, 0)
BINARY = ob.BASELINE.vary(prevalence=0.3)
GROUPED = ob.BASELINE.add(ob.RepeatedMeasures(4, 0.9))
SUBSETS = [[], ["A"], ["B", "C"], ["A", "B", "C"]]


class CountingModel(RegressorMixin, BaseEstimator):
    fits = []

    def fit(self, X, y):
        self.fits.append(tuple(X.columns.unique(level=0)))
        return self

    def predict(self, X):
        return X.mean(axis=1)


def make_many_blocks(count):
    names = [f"block{i}" for i in range(count)]
    return ob.Scenario(dict.fromkeys(names, 2), dict.fromkeys(names, 0.3)).sample(30, 0)


@pytest.mark.parametrize("size", [12, 200])
@pytest.mark.parametrize(
    ("model", "make_plain"),
    [
        (EARLY, sklearn_reference.make_early),
        (ob.IntermediateIntegration(clip=None), sklearn_reference.make_stacking),
    ],
)
def test_subset_scores_match_a_scikit_learn_loop(size, model, make_plain):
    study = ob.BASELINE.vary(sizes={"B": size}).sample(90, 0)
    splits = list(KFold(3, shuffle=True, random_state=0).split(study.y))
    subsets = ob.evaluate_subsets(study, model, cv=splits)
    expected = sklearn_reference.score_subsets(study, make_plain, SUBSETS, splits)
    np.testing.assert_allclose([subsets.score(s) for s in SUBSETS], expected)


def test_contrasts_are_arithmetic_on_the_scores():
    subsets = ob.evaluate_subsets(STUDY, EARLY)
    score = subsets.score
    assert subsets.alone().loc["B", "estimate"] == pytest.approx(score([]) - score("B"))
    added = subsets.addition(["A"])
    assert list(added.index) == ["B", "C"]
    assert added.loc["B", "estimate"] == pytest.approx(score("A") - score(["A", "B"]))
    removed = score(["A", "C"]) - score(["C", "B", "A"])
    assert subsets.ablation().loc["B", "estimate"] == pytest.approx(removed)
    assert subsets.differences("B").mean() == pytest.approx(removed)
    assert subsets.contrast("B").values.mean() == pytest.approx(removed)
    steps = [
        score(order[: order.index("B")]) - score(order[: order.index("B") + 1])
        for order in permutations("ABC")
    ]
    assert subsets.shapley().loc["B", "estimate"] == pytest.approx(np.mean(steps))
    assert subsets.table().loc["A + C", "score"] == score(["A", "C"])


@pytest.mark.parametrize("name", METRICS)
def test_positive_means_that_the_block_helps(name):
    scenario = {"classes": BINARY, "survival": ob.BASELINE.vary(event_share=0.6)}.get(
        METRICS[name].outcome, ob.BASELINE
    )
    train, test = scenario.train_test(300, 1000, 0)
    table = ob.evaluate_subsets(train, EARLY, name, test=test).ablation()
    assert (
        0 < table.loc["A", "low"] < table.loc["A", "estimate"] < table.loc["A", "high"]
    )
    for words in (
        METRICS[name].name,
        "positive means",
        "held-out",
        "these fitted models",
    ):
        assert words in " ".join(repr(table.round(3)).split())


def test_custom_metric_matches_built_in():
    for scenario, name, own in [
        (ob.BASELINE, "r2", ob.Metric("mine", metrics.r2_score, True)),
        (
            BINARY,
            "brier",
            ob.Metric("mine", metrics.brier_score_loss, False, "classes"),
        ),
    ]:
        train, test = scenario.train_test(100, 300, 0)
        subsets = ob.evaluate_subsets(train.select(["A"]), EARLY, name, test=test)
        found, expected = subsets.with_metric(own).contrast("A"), subsets.contrast("A")
        assert found.estimate == pytest.approx(expected.estimate)
        assert found.se == pytest.approx(expected.se, rel=0.15)  # 200 resamples: 3 SEs


def test_each_subset_is_fitted_once_and_only_when_needed():
    CountingModel.fits.clear()
    subsets = ob.evaluate_subsets(make_many_blocks(12), CountingModel(), cv=KFold(2))
    assert CountingModel.fits == []
    subsets.ablation(), subsets.ablation(), subsets.with_metric("mae").ablation()
    assert len(CountingModel.fits) == 2 * len(set(CountingModel.fits)) == 2 * 13


def test_too_many_blocks_for_all_subsets_are_refused_before_any_fit():
    CountingModel.fits.clear()
    subsets = ob.evaluate_subsets(make_many_blocks(13), CountingModel())
    for method in (subsets.table, subsets.shapley):
        with pytest.raises(ValueError, match="limit is 12 blocks. Use ablation"):
            method()
    assert CountingModel.fits == []


def test_kept_blocks_are_in_every_model():
    plain_run, kept = (ob.evaluate_subsets(STUDY, EARLY, keep=k) for k in ([], ["A"]))
    assert kept.score([]) == plain_run.score(["A"])
    assert kept.alone().equals(kept.addition(["A"]))
    assert list(kept.table().index) == ["A", "A + B", "A + C", "A + B + C"]


def test_no_block_model_predicts_training_frequencies():
    train, test = BINARY.train_test(50, 20, 0)
    table = ob.evaluate_subsets(train, EARLY, test=test).predictions([])
    np.testing.assert_allclose(table["p(1)"], train.y.mean())
    assert list(table.index) == list(test.y.index)


def test_default_splits_are_repeated_shuffled_stratified_and_grouped():
    study = BINARY.sample(100, 0)
    study = study.take(np.argsort(study.y.to_numpy()))
    table = ob.evaluate_subsets(study, EARLY).predictions([])
    assert (table.index.value_counts() == 3).all()
    cases = table.groupby("split")["observed"].sum()
    assert len(cases) == 15 and cases.max() - cases.min() <= 1
    for scenario in (GROUPED, GROUPED.vary(prevalence=0.4)):
        study = scenario.sample(100, 0)
        split = ob.evaluate_subsets(study, EARLY).predictions([])["split"]
        assert (
            split.groupby(study.groups.loc[split.index].to_numpy()).nunique() == 3
        ).all()


@pytest.mark.parametrize("cv", [KFold(4, shuffle=True), ShuffleSplit(3, test_size=0.3)])
def test_unseeded_splitter_is_drawn_once(cv):
    subsets = ob.evaluate_subsets(STUDY, EARLY, cv=cv)
    first, second = subsets.predictions(["A"]), subsets.predictions(["B"])
    pd.testing.assert_series_equal(first["split"], second["split"])
    split = first[first["split"] == 0]
    train = STUDY.take(~STUDY.y.index.isin(split.index))
    model = sklearn_reference.make_ridge().fit(train.blocks["B"], train.y)
    expected = model.predict(STUDY.blocks["B"].loc[split.index])
    np.testing.assert_allclose(second.loc[second["split"] == 0, "predicted"], expected)


def test_workers_and_an_unseeded_learner_do_not_change_results():
    model = ob.LateIntegration(RandomForestRegressor(3))
    one, two = (
        ob.evaluate_subsets(STUDY, model, cv=2, n_jobs=n).ablation() for n in (1, 2)
    )
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_held_out_interval_is_the_t_interval_over_samples_or_groups():
    for scenario in (ob.BASELINE, GROUPED):
        train, test = scenario.train_test(80, 120, 0)
        subsets = ob.evaluate_subsets(train, EARLY, test=test)
        each = subsets.differences("A")
        each = each if test.groups is None else each.groupby(test.groups).mean()
        found, expected = subsets.contrast("A"), stats.ttest_1samp(each, 0)
        assert (found.low, found.high) == pytest.approx(
            tuple(expected.confidence_interval())
        )


def test_held_out_rmse_interval_resamples_groups_in_pairs():
    train, test = GROUPED.train_test(80, 800, 0)
    subsets = ob.evaluate_subsets(train, EARLY, "rmse", test=test)
    squares = [
        ((t["observed"] - t["predicted"]) ** 2).groupby(test.groups).mean()
        for t in (subsets.predictions(["B", "C"]), subsets.predictions())
    ]
    linearised = squares[0] / (2 * squares[0].mean() ** 0.5) - squares[1] / (
        2 * squares[1].mean() ** 0.5
    )
    assert subsets.contrast("A").se == pytest.approx(linearised.sem(), rel=0.12)
    with pytest.raises(ValueError, match="RMSE is not a mean of individual losses"):
        subsets.differences("A")


def test_strategies_are_compared_on_the_same_splits():
    models = {"early": EARLY, "late": ob.LateIntegration()}
    result = ob.compare_strategies(STUDY, models, "rmse", random_state=3)
    early, late = (
        ob.evaluate_subsets(STUDY, model, "rmse", random_state=3).score(STUDY.blocks)
        for model in models.values()
    )
    assert result.compare("early", "late").estimate == pytest.approx(early - late)
    assert result.scores.shape == (15, 2)


def test_metric_determines_type_of_integer_outcome():
    study = ob.Study(STUDY.blocks, pd.qcut(STUDY.y, 3, labels=False))
    with pytest.raises(ValueError, match="Name a metric"):
        ob.evaluate_subsets(study, EARLY)
    assert "predicted" in ob.evaluate_subsets(study, EARLY, "mse").predictions([])
    assert "p(2)" in ob.evaluate_subsets(study, EARLY, "auc").predictions([])


def test_test_features_may_come_in_another_order():
    train, test = ob.BASELINE.train_test(60, 40, 0)
    shuffled = ob.Study({b: test.blocks[b].iloc[::-1, ::-1] for b in "CBA"}, test.y)
    first, second = (
        ob.evaluate_subsets(train, EARLY, test=t).ablation() for t in (test, shuffled)
    )
    pd.testing.assert_frame_equal(first, second)


def convert_to_arrays(study):
    return ob.Study(
        {b: f.to_numpy() for b, f in study.blocks.items()}, study.y.to_numpy()
    )


def test_row_numbers_are_not_taken_for_shared_samples():
    train, test = ob.BASELINE.train_test(60, 40, 0)
    found = ob.evaluate_subsets(
        convert_to_arrays(train), EARLY, test=convert_to_arrays(test)
    ).score("A")
    assert found == pytest.approx(
        ob.evaluate_subsets(train, EARLY, test=test).score("A")
    )


def list_invalid_designs():
    grouped, binary = GROUPED.sample(60, 0), BINARY.sample(60, 0)
    rare = ob.Study(
        STUDY.blocks, pd.Series(["rare"] * 3 + ["common"] * 97, STUDY.y.index)
    )
    sorted_rows = binary.take(np.argsort(binary.y.to_numpy()))
    return [
        (grouped, {"cv": KFold(5, shuffle=True)}, "puts the group .* on both sides"),
        (STUDY, {"cv": [(np.arange(60), np.arange(50, 100))]}, "row .* on both sides"),
        (STUDY, {"cv": GroupKFold(3)}, "needs groups"),
        (grouped.take(slice(16)), {}, "at least 5 groups, but the study has only 4"),
        (rare, {}, "class 'rare' has only 3"),
        (sorted_rows, {"cv": KFold(2)}, "class '1' has only 0 samples"),
        (
            binary.take(slice(25)),
            {"cv": LeaveOneOut(), "metric": "auc"},
            "AUC is undefined",
        ),
        (STUDY, {"test": STUDY.take(slice(10))}, "shares 10 samples"),
        (
            convert_to_arrays(STUDY),
            {"test": convert_to_arrays(STUDY.take(slice(90, 100)))},
            "shares 10 samples",
        ),
        (
            grouped.take(slice(30)),
            {"test": grouped.take(slice(30, 60))},
            "shares 1 group",
        ),
        (
            STUDY,
            {"test": ob.BASELINE.sample(9, 1).select(["A"])},
            r"lack the block 'B'.*select\(\['A'\]",
        ),
        (STUDY, {"test": STUDY, "cv": 5}, "either test or cv"),
        (STUDY, {"keep": ["D"]}, "keep must be one of 'A', 'B', 'C'; got 'D'"),
        (STUDY, {"metric": "auc"}, "classes are limited to 20"),
        (rare, {"metric": "mse"}, "needs numbers"),
    ]


@pytest.mark.parametrize(("study", "options", "message"), list_invalid_designs())
def test_unsound_designs_are_refused(study, options, message):
    with pytest.raises(ValueError, match=message):
        ob.evaluate_subsets(study, EARLY, **options).ablation()


@pytest.mark.parametrize(
    "name", ["GroupKFold", "GroupShuffleSplit", "LeaveOneGroupOut"]
)
def test_group_splitters_get_the_groups(name):
    study = GROUPED.sample(40, 0)
    table = ob.evaluate_subsets(
        study, EARLY, cv=getattr(model_selection, name)()
    ).predictions()
    people = study.groups.loc[table.index].to_numpy()
    assert (table.groupby(["split", people]).size() == 4).all()


@pytest.mark.parametrize("scenario", [ob.BASELINE, BINARY, GROUPED])
def test_results_do_not_depend_on_the_order_of_rows_or_blocks(scenario):
    study, model = scenario.sample(60, 0), ob.IntermediateIntegration()
    blocks = {b: study.blocks[b].sample(frac=1, random_state=ord(b)) for b in "CBA"}
    shuffled = ob.Study(blocks, study.y[::-1], study.groups)
    first, second = (
        ob.evaluate_subsets(s, model).ablation() for s in (study, shuffled)
    )
    pd.testing.assert_frame_equal(first, second.loc[first.index], atol=1e-6)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("metric", ["mse", "log_loss"])
def test_pipeline_or_a_search_with_one_candidate_equals_its_strategy(metric, grouped):
    """The kind of outcome, the groups and the kept blocks must reach the strategy."""
    study = (GROUPED if grouped else ob.BASELINE).sample(120, 0)
    study = ob.Study(study.blocks, pd.qcut(study.y, 3, labels=False), study.groups)
    stacking = ob.IntermediateIntegration()
    search = model_selection.GridSearchCV(stacking, {"clip": [5.0]}, cv=2)
    models = {"plain": stacking, "searched": search}
    for name in list(models):
        models[f"{name} in a pipeline"] = make_pipeline(
            FunctionTransformer(), models[name]
        )
    scores = ob.compare_strategies(study, models, metric, cv=2, keep=["C"]).scores
    for name in models:
        np.testing.assert_allclose(scores[name], scores["plain"], rtol=1e-6)
    assert stacking.outcome is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ob.evaluate_subsets(STUDY, EARLY, cv="5"), "cv must be a whole.*'5'"),
        (lambda: ob.evaluate_subsets(STUDY, EARLY, cv=0.2), "cv must be a whole.*0.2"),
        (lambda: ob.benchmark(STUDY, {"early": EARLY}), "use compare_strategies"),
        (lambda: ob.benchmark_subsets(STUDY, EARLY), "or evaluate_subsets"),
        (lambda: ob.factorial(STUDY, {"rho": [0, 0.5]}, {}), "must be a Scenario"),
        (lambda: ob.EarlyIntegration().fit(STUDY.X[:0], STUDY.y[:0]), "no samples"),
    ],
)
def test_invalid_argument_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
