"""Results of the public interface that must not change by accident.

After an intended change, rewrite the stored values with
``python tests/snapshot_cases.py`` and list the change in the changelog.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import median_absolute_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import omibench_lite as ob

SNAPSHOT_PATH = Path(__file__).with_name("data") / "snapshots.json"
STRATEGIES = {
    "early": ob.EarlyIntegration,
    "intermediate": ob.IntermediateIntegration,
    "late": ob.LateIntegration,
    "late_sum": partial(ob.LateIntegration, rule="sum"),
    "blockwise": ob.BlockwiseRidge,
    "factor": ob.FactorIntegration,
}
METRICS = {
    "continuous": ["mse", "rmse", "mae", "r2"],
    "binary": ["log_loss", "brier", "auc", "accuracy", "balanced_accuracy"],
    "multiclass": ["log_loss", "brier", "auc"],
    "survival": ["c_index", "uno_c", "integrated_brier"],
}


def simulate_studies(outcome, design):
    scenario = ob.BASELINE
    if design == "wide":
        scenario = scenario.vary(sizes={"B": 150}, rho=0.4)
    if design == "grouped":
        scenario = scenario.add(ob.RepeatedMeasures(2), ob.MissingValues({"B": 0.1}))
    if outcome == "binary":
        scenario = scenario.vary(prevalence=0.4)
    if outcome == "survival":
        scenario = scenario.vary(event_share=0.6)
    studies = scenario.train_test(90, 60, random_state=1)
    if outcome != "multiclass":
        return studies
    edges = [-np.inf, -0.6, 0.6, np.inf]
    return [
        ob.Study(study.blocks, pd.cut(study.y, edges, labels=list("abc")), study.groups)
        for study in studies
    ]


def compute_predictions(outcome, design, strategy):
    train, test = simulate_studies(outcome, design)
    values = []
    for keep in ([], ["C"]):
        model = STRATEGIES[strategy](keep=keep).fit(train.X, train.y, train.groups)
        if outcome in ("binary", "multiclass"):
            values.append(model.predict_proba(test.X)[:3])
        else:
            values.append(model.predict(test.X)[:3])
        if outcome == "survival":
            values.append(model.predict_survival(test.X).iloc[0, ::20])
        if hasattr(model, "coef_"):
            values.append(model.coef_.loc["A"].iloc[:2])
    return values


def compute_contrasts(outcome, design):
    train, test = simulate_studies(outcome, design)
    values = []
    for held_out in (None, test):
        subsets = ob.evaluate_subsets(train, ob.EarlyIntegration(), test=held_out)
        for metric in METRICS[outcome]:
            values.append(subsets.with_metric(metric).ablation())
        values.append(subsets.shapley())
    return values


def compute_p_values(outcome, design):
    return [ob.added_information(simulate_studies(outcome, design)[0])]


def compute_scikit_learn_results():
    train, test = simulate_studies("continuous", "grouped")
    models = {
        "learner": ob.EarlyIntegration(Ridge(10), keep=["C"]),
        "prepared": ob.BlockwiseRidge(prepare={"A": PCA(2)}),
    }
    metric = ob.Metric("median error", median_absolute_error, False)
    comparison = ob.compare_strategies(train, models, metric)
    classes = simulate_studies("binary", "narrow")[0]
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10))
    fitted = ob.EarlyIntegration().fit(train.X, train.y)
    return [
        comparison.differences(),
        comparison.with_interval("nadeau-bengio", 0.9).table(),
        ob.evaluate_subsets(classes, pipeline, keep=["C"]).ablation(),
        ob.permute_blocks(fitted, test),
        ob.zero_blocks(fitted, test),
    ]


def compute_simulation_results():
    strategies = {name: make() for name, make in STRATEGIES.items()}
    binary = ob.BASELINE.vary(prevalence=0.3)
    return [
        ob.benchmark(ob.BASELINE, strategies, 60, 100, 10).table(),
        ob.benchmark_subsets(binary, ob.EarlyIntegration(), 60, 100, 5).ablation(),
        ob.exact_subsets(ob.BASELINE.vary(latent_corr={("A", "B"): 0.9})).shapley(),
    ]


def list_cases():
    cases = {
        "scikit_learn": compute_scikit_learn_results,
        "simulation": compute_simulation_results,
    }
    for outcome in METRICS:
        for design in ("narrow", "wide", "grouped"):
            prefix = f"{outcome}-{design}"
            cases[f"{prefix}-contrasts"] = partial(compute_contrasts, outcome, design)
            cases[f"{prefix}-p_values"] = partial(compute_p_values, outcome, design)
            for strategy in STRATEGIES:
                compute = partial(compute_predictions, outcome, design, strategy)
                cases[f"{prefix}-{strategy}"] = compute
    return cases


def flatten_values(values):
    return np.concatenate([np.asarray(value, dtype=float).ravel() for value in values])


def write_snapshots():
    lines = []
    for name, compute in list_cases().items():
        values = [float(f"{value:.7g}") for value in flatten_values(compute())]
        lines.append(f"{json.dumps(name)}: {json.dumps(values)}")
    SNAPSHOT_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    write_snapshots()
