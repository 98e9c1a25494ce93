"""Time the public functions against plain scikit-learn, and compare their answers.

Usage: python -m benchmarks.speed [CASE ...]. Both sides run on one thread, on the
same data and folds. Times are processor seconds. The case "survival" needs
scikit-survival, and runs only when it is named.
"""

import sys
import tracemalloc
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import omibench_lite as ob

from . import sklearn_reference as reference
from .timing import make_scenario, measure_runtime

MAX_RELATIVE_DIFFERENCE = 0.02
EARLY = ob.EarlyIntegration()
INTERMEDIATE = ob.IntermediateIntegration()
THREE_STRATEGIES = {
    "early": EARLY,
    "intermediate": INTERMEDIATE,
    "late": ob.LateIntegration(),
}
WIDE = make_scenario(10, 200, 1000, 5000, 10_790)
WIDE_SAMPLE_COUNT = 260
MEDIUM = make_scenario(10, 200, 1000)
TALL = make_scenario(10, 20, 20)
SQUARE = make_scenario(1500, 1500, 1500)


def compare_runtimes(run_reference, run_package, work_ratio=1):
    """``work_ratio`` is how many times more work ``run_package`` does."""
    reference_seconds, expected = measure_runtime(run_reference)
    package_seconds, actual = measure_runtime(run_package)
    relative = np.asarray(actual, dtype=float)[: len(expected)] / np.asarray(expected)
    return {
        "reference (s)": reference_seconds * work_ratio,
        "package (s)": package_seconds,
        "ratio": reference_seconds * work_ratio / package_seconds,
        "difference": np.abs(relative - 1).max(),
    }


def time_benchmark():
    def run_reference():
        scores = []
        for replicate in range(50):
            draw = ob.BASELINE.draw_replicates(0, [replicate], 200, 1000)
            blocks = [values[0].T for values in draw.features.values()]
            y_train, y_test = np.split(draw.y[0], [200])
            predictions = reference.predict_three_strategies(
                [X[:200] for X in blocks], y_train, [X[200:] for X in blocks]
            )
            scores.append([root_mean_squared_error(y_test, p) for p in predictions])
        return scores

    def run_package():
        return ob.benchmark(ob.BASELINE, THREE_STRATEGIES).scores

    return compare_runtimes(run_reference, run_package, work_ratio=20)


def make_five_folds(study, classes=False):
    splitter_class = StratifiedKFold if classes else KFold
    if study.groups is not None:
        splitter_class = GroupKFold
    splitter = splitter_class(5, shuffle=True, random_state=1)
    return list(splitter.split(study.y, study.y, study.groups))


def time_contrasts(study, strategy, make_model, method, classes=False):
    """Time one contrast method, with its intervals, against a loop over its subsets."""
    names = list(study.blocks)
    splits = make_five_folds(study, classes)
    smallest = len(names) - 1 if method == "ablation" else 0
    sizes = range(smallest, len(names) + 1)
    subsets = [subset for size in sizes for subset in combinations(names, size)]

    def run_package():
        metric = "log_loss" if classes else "mse"
        result = ob.evaluate_subsets(study, strategy, metric, cv=splits)
        getattr(result, method)()
        return [result.score(subset) for subset in subsets]

    return compare_runtimes(
        partial(reference.score_subsets, study, make_model, subsets, splits, classes),
        run_package,
    )


def time_continuous(
    scenario, sample_count, method, strategy=EARLY, make_model=reference.make_early
):
    return time_contrasts(
        scenario.sample(sample_count, 0), strategy, make_model, method
    )


def time_classes(scenario, sample_count, method, class_count=2):
    study = scenario.sample(sample_count, 0)
    study = ob.Study(study.blocks, pd.qcut(study.y, class_count, labels=False))
    logistic = reference.make_logistic(reference.TEN_PENALTIES)
    # On wide data another grid selects other penalties, and so gives other scores.
    strategy = ob.EarlyIntegration(penalties=reference.TEN_PENALTIES)
    return time_contrasts(study, strategy, lambda *_: logistic, method, classes=True)


def time_survival():
    from sksurv.metrics import concordance_index_censored
    from sksurv.util import Surv

    study = MEDIUM.vary(event_share=0.5).sample(300, 0)
    y = Surv.from_arrays(study.y["event"], study.y["time"])
    splits = list(StratifiedKFold(5, shuffle=True, random_state=1).split(y, y["event"]))
    subsets = [*combinations(study.blocks, 2), tuple(study.blocks)]

    def compute_concordance(blocks):
        X = study.select(blocks).X.to_numpy()
        pair_counts = np.zeros(2)
        for train, test in splits:
            risk = reference.predict_coxnet_risks(X[train], y[train], X[test])
            result = concordance_index_censored(y["event"][test], y["time"][test], risk)
            pair_counts += result[1:3]
        return pair_counts[0] / pair_counts.sum()

    def run_package():
        result = ob.evaluate_subsets(study, EARLY, cv=splits)
        result.ablation()
        return [result.score(subset) for subset in subsets]

    return compare_runtimes(
        lambda: list(map(compute_concordance, subsets)), run_package
    )


def time_fit(scenario, sample_count):
    """Time one fit, and its loss on new samples."""
    train, test = scenario.train_test(sample_count, min(sample_count, 1000), 0)
    is_binary = scenario.prevalence is not None
    pipeline = reference.make_ridge()
    if is_binary:
        pipeline = reference.make_logistic(reference.TEN_PENALTIES)

    def compute_loss(model, X_train, X_test):
        model.fit(X_train, train.y)
        if is_binary:
            return [log_loss(test.y, model.predict_proba(X_test))]
        return [root_mean_squared_error(test.y, model.predict(X_test))]

    return compare_runtimes(
        partial(compute_loss, pipeline, train.X.to_numpy(), test.X.to_numpy()),
        partial(compute_loss, ob.EarlyIntegration(), train.X, test.X),
    )


def time_forest():
    forest = RandomForestRegressor(30, max_features="sqrt", random_state=0)
    pipeline = make_pipeline(StandardScaler(), forest)
    strategy = ob.EarlyIntegration(forest)
    return time_continuous(MEDIUM, 300, "ablation", strategy, lambda *_: pipeline)


def time_hidimstat():
    from hidimstat import LOCOCV

    study = WIDE.sample(WIDE_SAMPLE_COUNT, 0)
    X = study.X.to_numpy()
    y = study.y.to_numpy()
    block_names = study.X.columns.get_level_values(0)
    columns = {b: np.flatnonzero(block_names == b).tolist() for b in study.blocks}
    cv = KFold(5, shuffle=True, random_state=1)

    # Both add 1, since a relative difference means nothing for a contrast near zero.
    def run_reference():
        loco = LOCOCV(reference.make_ridge(), cv, features_groups=columns).fit(X, y)
        loco.importance(X, y)
        return 1 + loco.importances_.mean(axis=1)

    def run_package():
        return 1 + ob.evaluate_subsets(study, EARLY, cv=cv).ablation()["estimate"]

    return compare_runtimes(run_reference, run_package)


time_wide = partial(time_continuous, WIDE, WIDE_SAMPLE_COUNT)
CASES = {
    "baseline": time_benchmark,
    "wide": partial(time_wide, "table"),
    "wide-binary": partial(time_classes, WIDE, WIDE_SAMPLE_COUNT, "table"),
    "wide-intermediate": partial(
        time_wide, "table", INTERMEDIATE, reference.make_stacking
    ),
    "hidimstat": time_hidimstat,
    "medium-binary": partial(time_classes, MEDIUM, 300, "ablation"),
    "medium-multiclass": partial(time_classes, MEDIUM, 300, "ablation", 4),
    "medium-groups": partial(
        time_continuous, MEDIUM.add(ob.RepeatedMeasures()), 300, "ablation"
    ),
    "medium-forest": time_forest,
    "tall": partial(time_continuous, TALL, 20_000, "ablation"),
    "tall-binary": partial(time_classes, TALL, 20_000, "ablation"),
    "twelve-blocks": partial(
        time_continuous, make_scenario(*[500] * 12), 300, "ablation"
    ),
    "square": partial(time_fit, SQUARE, 4000),
    "square-binary": partial(time_fit, SQUARE.vary(prevalence=0.4), 4000),
    "fit-small": partial(time_fit, ob.BASELINE, 200),
}
OPTIONAL_CASES = {"survival": time_survival}


def measure_peak_bytes(function):
    tracemalloc.start()
    function()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


def print_memory():
    study = make_scenario(100, 10_000, 90_000).sample(300, 0)
    data_bytes = study.X.to_numpy().nbytes
    for strategy in (EARLY, INTERMEDIATE, ob.SparseMixedModel()):
        subsets = ob.evaluate_subsets(study, strategy, cv=make_five_folds(study))
        ratio = 1 + measure_peak_bytes(subsets.ablation) / data_bytes
        print(f"memory, {strategy}: {ratio:.2f} times the data, data included")


def main(names):
    with threadpool_limits(1):
        for name in names or [*CASES, "memory"]:
            if name == "memory":
                print_memory()
                continue
            row = (CASES | OPTIONAL_CASES)[name]()
            cells = [f"{label} {value:<9.3g}" for label, value in row.items()]
            print(f"{name:18}", *cells, flush=True)
            if not row["difference"] < MAX_RELATIVE_DIFFERENCE:
                raise SystemExit(f"{name}: the answers differ by more than 2%.")


if __name__ == "__main__":
    main(sys.argv[1:])
