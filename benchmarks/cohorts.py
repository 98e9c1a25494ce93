"""Time and memory on biobank cohorts, and how each function scales.

Usage: python -m benchmarks.cohorts [PART ...]. Each cohort measurement runs in its own
process, so that its peak memory is its own. That needs Unix.
"""

import multiprocessing
import resource
import sys
from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

import omibench_lite as ob
from omibench_lite.solvers import decomposition

from . import sklearn_reference as reference
from .timing import make_scenario, measure_runtime

BLOCK_SIZES = {"clinical": 10, "metabolites": 250, "proteins": 2900}
BLOCK_SIGNALS = {"clinical": 0.8, "metabolites": 0.3, "proteins": 0.6}
FEATURE_CORRELATION = 0.05
EVENT_PROPORTION = 0.05
# Correlated features load on factors whose variances fall as 1/rank, as in real assays.
FACTOR_COUNT = 300
COMMUNALITIES = {"clinical": 0.3, "metabolites": 0.95, "proteins": 0.6}
OUTCOMES = ("binary", "survival")
ROUTE_STUDY_COUNT = 20


def draw_weak_features(sample_count, generator):
    for size in BLOCK_SIZES.values():
        values = generator.standard_normal((sample_count, size), dtype=np.float32)
        values *= np.float32(np.sqrt(1 - FEATURE_CORRELATION))
        shared = generator.standard_normal((sample_count, 1), dtype=np.float32)
        values += np.float32(np.sqrt(FEATURE_CORRELATION)) * shared
        yield values


def draw_correlated_features(sample_count, generator):
    loading_generator = np.random.default_rng(3)  # the same population for every seed
    factors = generator.standard_normal((sample_count, FACTOR_COUNT), dtype=np.float32)
    for name, size in BLOCK_SIZES.items():
        loadings = loading_generator.normal(size=(FACTOR_COUNT, size))
        loadings /= np.sqrt(np.arange(1, FACTOR_COUNT + 1))[:, None]
        loadings *= np.sqrt(COMMUNALITIES[name]) / np.linalg.norm(loadings, axis=0)
        values = generator.standard_normal((sample_count, size), dtype=np.float32)
        values *= np.float32(np.sqrt(1 - COMMUNALITIES[name]))
        values += factors @ loadings.astype(np.float32)
        yield values


def simulate_cohort(sample_count, outcome, seed, draw_features=draw_weak_features):
    """Return a study of float32 blocks, in which events are rare."""
    effect_generator = np.random.default_rng(0)  # the same population for every seed
    generator = np.random.default_rng(seed)
    blocks = {}
    risk = np.zeros(sample_count)
    features = draw_features(sample_count, generator)
    for (name, size), values in zip(BLOCK_SIZES.items(), features, strict=True):
        effects = effect_generator.normal(size=size) * BLOCK_SIGNALS[name] / size**0.5
        risk += values @ effects.astype(np.float32)
        blocks[name] = pd.DataFrame(values, copy=False)
    event_time = generator.exponential(np.exp(-risk))
    horizon = np.quantile(event_time, EVENT_PROPORTION)
    y = ob.Survival(event_time.clip(max=horizon), event_time < horizon)
    return ob.Study(blocks, y if outcome == "survival" else y["event"])


def time_binary_fit(model, draw_features):
    study = simulate_cohort(40_000, "binary", 1, draw_features)
    test = simulate_cohort(2000, "binary", 2, draw_features)
    X = study.X
    X_test = test.X
    if not isinstance(model, ob.Strategy):
        X = X.to_numpy()
        X_test = X_test.to_numpy()
    y_train = study.y
    del study  # so that each side holds one copy of the features
    seconds, _ = measure_runtime(partial(model.fit, X, y_train))
    return {
        "seconds": seconds,
        "log loss": log_loss(test.y, model.predict_proba(X_test)),
    }


def time_cohort_ablation(outcome):
    study = simulate_cohort(50_000, outcome, seed=1)
    strategy = ob.BlockwiseRidge(keep=["clinical"])
    return {"seconds": measure_runtime(partial(run_ablation, study, strategy))[0]}


def time_cohort_analysis(outcome):
    study = simulate_cohort(50_000, outcome, seed=1)
    analyze = partial(ob.analyze_study, study, keep=["clinical"])
    return {"seconds": measure_runtime(analyze)[0]}


def run_with_peak_memory(function):
    with threadpool_limits(1):
        row = function()
    return row | {"peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}


def run_in_processes(functions):
    for name, function in functions.items():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print_row(name, pool.apply(run_with_peak_memory, [function]))


def print_row(name, row):
    print(f"{name:34}", *(f"{k} {value:<8.4g}" for k, value in row.items()), flush=True)


def run_ablation(study, strategy, **options):
    return ob.evaluate_subsets(study, strategy, **options).ablation()


def measure_fits(draw_features):
    models = {
        "LogisticRegressionCV": reference.make_logistic(reference.STRONG_PENALTIES),
        "early": ob.EarlyIntegration(),
        "blockwise": ob.BlockwiseRidge(),
        "sparse mixed": ob.SparseMixedModel(),
    }
    run_in_processes(
        {
            f"fit, {k}": partial(time_binary_fit, m, draw_features)
            for k, m in models.items()
        }
    )


def measure_ablations():
    run_in_processes(
        {f"ablation, {o}": partial(time_cohort_ablation, o) for o in OUTCOMES}
    )


def measure_analysis():
    run_in_processes(
        {f"analyze_study, {o}": partial(time_cohort_analysis, o) for o in OUTCOMES}
    )


def print_ratio(name, run_first, run_second):
    first_seconds, _ = measure_runtime(run_first)
    second_seconds, _ = measure_runtime(run_second)
    ratio = first_seconds / second_seconds
    print_row(
        name, {"first (s)": first_seconds, "second (s)": second_seconds, "ratio": ratio}
    )


def measure_scaling():
    early = ob.EarlyIntegration()
    blockwise = ob.BlockwiseRidge()
    tall = make_scenario(5, 15, 25)
    print_ratio(
        "survival / continuous, 30,000 × 45",
        partial(run_ablation, tall.vary(event_share=0.4).sample(30_000, 1), early),
        partial(run_ablation, tall.sample(30_000, 1), early),
    )
    print_ratio(
        "30 / 3 blocks of 100, n = 200",
        partial(run_ablation, make_scenario(*[100] * 30).sample(200, 1), blockwise),
        partial(run_ablation, make_scenario(*[100] * 3).sample(200, 1), blockwise),
    )
    square = make_scenario(1500, 1500, 1500).sample(4000, 1)
    print_ratio(
        "blockwise / early, 4,000 × 4,500",
        partial(blockwise.fit, square.X, square.y),
        partial(early.fit, square.X, square.y),
    )


def compare_routes(strategy, train, test):
    """Return how the iterative fit's predictions and score differ from the exact's."""
    predictions = []
    scores = []
    for max_rank in (len(train) - 1, len(train)):
        with patch.object(decomposition, "MAX_DECOMPOSED_RANK", max_rank):
            subsets = ob.evaluate_subsets(train, strategy, test=test)
            table = subsets.predictions()
        predictions.append(table["risk"] if "risk" in table else table.iloc[:, -1])
        scores.append(subsets.score(list(train.blocks)))
    iterative, exact = predictions
    return np.std(iterative - exact) / np.std(exact), scores[0] / scores[1] - 1


def measure_routes():
    """Fit by both routes, on studies just past the size at which the route changes."""
    sample_count = decomposition.MAX_DECOMPOSED_RANK + 1
    scenario = make_scenario(10, 100, sample_count)
    outcomes = {
        "continuous": {},
        "binary": {"prevalence": 0.3},
        "survival": {"event_share": 0.5},
    }
    strategies = (ob.EarlyIntegration, ob.IntermediateIntegration, ob.BlockwiseRidge)
    for (outcome, changes), strategy_class in product(outcomes.items(), strategies):
        draw_studies = partial(scenario.vary(**changes).train_test, sample_count, 2000)
        prediction_errors, score_errors = np.transpose(
            [
                compare_routes(strategy_class(), *draw_studies(seed))
                for seed in range(ROUTE_STUDY_COUNT)
            ]
        )
        row = {
            "median difference (SD)": np.median(prediction_errors),
            "largest": prediction_errors.max(),
            "mean change in score": score_errors.mean(),
            "largest change": np.abs(score_errors).max(),
        }
        print_row(f"{outcome}, {strategy_class.__name__}", row)


def measure_functions():
    """Time each function against one default blockwise ablation of the same study."""
    designs = {
        "80 × 330": (make_scenario(10, 120, 200), 80),
        "250 × 60,020": (make_scenario(20, 20_000, 40_000), 250),
        "30,000 × 45": (make_scenario(5, 15, 25), 30_000),
    }
    columns = {}
    for name, (scenario, sample_count) in designs.items():
        study = scenario.sample(sample_count, 1)
        pilot = study.take(np.arange(min(sample_count, 250)))
        calls = {
            "sparse mixed ablation": partial(
                run_ablation, study, ob.SparseMixedModel()
            ),
            "added_information": partial(ob.added_information, study),
            "analyze_study": partial(ob.analyze_study, study),
            "estimate_sample_size": partial(ob.estimate_sample_size, pilot, "B1"),
            "check_study": partial(ob.check_study, study, np.arange(sample_count) % 10),
            "Scenario.from_study": partial(ob.Scenario.from_study, study),
        }
        unit, _ = measure_runtime(partial(run_ablation, study, ob.BlockwiseRidge()))
        ratios = {key: measure_runtime(call)[0] / unit for key, call in calls.items()}
        columns[name] = {"blockwise ablation (s)": unit} | ratios
    print(pd.DataFrame(columns).round(2).to_string(), flush=True)


PARTS = {
    "scaling": measure_scaling,
    "functions": measure_functions,
    "routes": measure_routes,
    "fits": partial(measure_fits, draw_weak_features),
    "correlated": partial(measure_fits, draw_correlated_features),
    "ablations": measure_ablations,
    "analysis": measure_analysis,
}


def main(names):
    with threadpool_limits(1):
        for name in names or PARTS:
            PARTS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
