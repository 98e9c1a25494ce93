"""SparseMixedModel against blockwise ridge and the lasso: error, speed and calibration.

Usage: python -m benchmarks.sparse [development] [held_out] [speed] [calibration]

The method was chosen on the development tasks. The held-out tasks, a third of all,
were first run once it was fixed. The exception is "days to labour", whose result then
changed how grouped continuous outcomes are fitted. Needs OMIBENCH_STUDIES_DIR.
"""

import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV
from threadpoolctl import threadpool_limits

import omibench_lite as ob
from omibench_lite.outcomes.inference import infer_outcome_type

from . import lasso

type Blocks = dict[str, pd.DataFrame]
type TrainTestPair = tuple[ob.Study, ob.Study]

MARKER_COUNTS = (1, 3, 10, "all")
REPLICATE_COUNT = 8
# Of the drugs and of the proteins, this many are drawn, and every third is held out.
REAL_OUTCOME_COUNT = 18
CALIBRATION_REPLICATE_COUNT = 60
PROBABILITY_BIN_EDGES = [0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1]


class Task(NamedTuple):
    """One outcome, with the training and test sets over which its error is averaged."""

    family: str
    name: str
    is_held_out: bool
    make_pairs: Callable[[], Iterator[TrainTestPair]]


def find_file(pattern: str) -> Path:
    """Return the file that matches ``pattern`` in the studies' directory."""
    return next(Path(os.environ["OMIBENCH_STUDIES_DIR"]).glob(pattern))


def read_table(pattern: str, features_in_rows: bool = False) -> pd.DataFrame:
    """Read the file that matches ``pattern``."""
    return ob.read_table(find_file(pattern), features_in_rows=features_in_rows)


@cache
def load_tumour_blocks() -> Blocks:
    """Return 449 expressed miRNAs and 175 proteins of 635 breast tumours."""
    mirna = read_table("linkedomics_brca/*miRNASeq*", features_in_rows=True)
    protein = read_table("linkedomics_brca/*RPPA*", features_in_rows=True)
    mirna, protein = mirna.align(protein, join="inner", axis=0)
    return {"mirna": mirna.loc[:, (mirna > 0).mean() > 0.5], "protein": protein}


def simulate_study(
    outcome: str, marker_count: int | str, seed: list[int]
) -> tuple[ob.Study, np.ndarray]:
    """Return a simulated outcome on real features, and their true coefficients."""
    blocks = load_tumour_blocks()
    X = pd.concat(blocks, axis=1)
    z = ((X - X.mean()) / X.std()).fillna(0)
    generator = np.random.default_rng(seed)

    def draw_signal() -> tuple[pd.Series, np.ndarray]:
        count = z.shape[1] if marker_count == "all" else int(marker_count)
        coef = np.zeros(z.shape[1])
        markers = generator.choice(len(coef), count, replace=False)
        coef[markers] = generator.normal(size=count)
        return z @ coef / (z @ coef).std(), coef

    signal, coef = draw_signal()
    y: pd.Series | pd.DataFrame
    match outcome:
        case "continuous":
            y = signal + generator.normal(size=len(z))
        case "binary":
            y = 2 * signal + generator.logistic(size=len(z)) > 0
        case "three classes":
            logits = pd.DataFrame({"a": signal, "b": draw_signal()[0], "c": 0.0})
            y = (2 * logits + generator.gumbel(size=logits.shape)).idxmax(axis=1)
        case _:
            event_time = generator.exponential(size=len(z)) / np.exp(signal)
            censoring_time = generator.exponential(size=len(z))
            follow_up = event_time.clip(upper=censoring_time)
            y = ob.Survival(follow_up, event_time < censoring_time)
    return ob.Study(blocks, y), coef


def split_at_random(study: ob.Study, train_count: int, seed: int) -> TrainTestPair:
    """Return ``train_count`` random samples, and the others."""
    order = np.random.default_rng(seed).permutation(len(study))
    return study.take(order[:train_count]), study.take(order[train_count:])


def make_simulated_pairs(
    outcome: str, marker_count: int | str, train_count: int
) -> Iterator[TrainTestPair]:
    """Yield replicates, each with markers and an outcome of its own."""
    for replicate in range(REPLICATE_COUNT):
        study, _ = simulate_study(outcome, marker_count, [train_count, replicate])
        yield split_at_random(study, train_count, replicate)


def make_random_pairs(study: ob.Study, train_count: int) -> Iterator[TrainTestPair]:
    """Yield four random splits, for a study with many samples to spare."""
    for seed in range(4):
        yield split_at_random(study, train_count, seed)


def make_fold_pairs(study: ob.Study) -> Iterator[TrainTestPair]:
    """Yield two repeats of five folds."""
    outcome_type = infer_outcome_type(study.y, None)
    y = outcome_type.encode(study.y)
    for seed in range(2):
        for train, test in outcome_type.make_folds(y, get_group_codes(study), 5, seed):
            yield study.take(train), study.take(test)


def get_group_codes(study: ob.Study) -> np.ndarray | None:
    """Return each sample's group as an integer, if the study has groups."""
    return None if study.groups is None else pd.factorize(study.groups)[0]


def list_simulated_tasks() -> Iterator[Task]:
    """Yield each outcome type with each number of markers."""
    designs = [
        ("continuous", 120, False),
        ("binary", 150, False),
        ("survival", 150, False),
        ("continuous", 300, True),
        ("three classes", 200, True),
    ]
    for outcome, train_count, is_held_out in designs:
        for marker_count in MARKER_COUNTS:
            name = f"{outcome}, n = {train_count}, markers: {marker_count}"
            make_pairs = partial(
                make_simulated_pairs, outcome, marker_count, train_count
            )
            yield Task("simulated", name, is_held_out, make_pairs)


@cache
def load_leukaemia_blocks() -> Blocks:
    """Return the clinical variables and genetic lesions of the leukaemia patients."""
    clinical = read_table("cll_drugs/clinical.csv").drop(columns=["T5", "treatedAfter"])
    return {
        "clinical": pd.get_dummies(clinical).astype(float),
        "genetics": read_table("cll_drugs/genetics.csv"),
    }


def list_drug_and_protein_tasks() -> Iterator[Task]:
    """Yield drug responses, and proteins predicted from the other features."""
    generator = np.random.default_rng(0)
    viability = read_table("cll_drugs/viability.csv")
    drugs = generator.choice(viability.columns, REAL_OUTCOME_COUNT, replace=False)
    for index, drug in enumerate(drugs):
        study = ob.Study(load_leukaemia_blocks(), viability[drug])
        yield Task("drug", drug, index % 3 == 2, partial(make_fold_pairs, study))

    mirna, protein = load_tumour_blocks().values()
    complete = protein.columns[protein.notna().all()]
    names = generator.choice(complete, REAL_OUTCOME_COUNT, replace=False)
    # The table repeats some proteins exactly, under other names.
    is_repeat = protein[names].T.duplicated()
    for index, name in enumerate(names):
        if is_repeat[name]:
            continue
        others = protein.loc[:, protein.corrwith(protein[name]) < 0.999]
        study = ob.Study({"mirna": mirna, "protein": others}, protein[name])
        make_pairs = partial(make_random_pairs, study, 150)
        yield Task("protein", name, index % 3 == 2, make_pairs)


def list_clinical_tasks() -> Iterator[Task]:
    """Yield diagnoses, survival and time to labour."""
    tumours = load_tumour_blocks()
    clinical = read_table("linkedomics_brca/*Clinical*", features_in_rows=True)
    histology = clinical["histological_type"]
    histology = histology[histology.isin(histology.value_counts().index[:2])]
    deaths = ob.Survival(clinical["overall_survival"], clinical["status"])
    age = clinical[["years_to_birth"]]
    for name, study, train_count in [
        ("PAM50 subtype", ob.Study(tumours, clinical["PAM50"]), 200),
        ("histology", ob.Study(tumours, histology), 200),
        ("overall survival", ob.Study({"age": age, **tumours}, deaths), 350),
    ]:
        yield Task(
            "clinical", name, False, partial(make_random_pairs, study, train_count)
        )

    breast = {
        name: read_table(f"breast_subtypes/data.train/{name}.csv")
        for name in ("mrna", "mirna", "protein")
    }
    subtype = read_table("breast_subtypes/data.train/subtype.csv")
    subtype = subtype.set_axis(breast["mrna"].index)
    leukaemia = load_leukaemia_blocks()
    patients = read_table("cll_drugs/clinical.csv")
    treatment = ob.Survival(patients["T5"], patients["treatedAfter"])
    genetics = {"genetics": leukaemia["genetics"]}
    relatives = ob.read_table(
        find_file("gut_families/metadata.tsv"), id_column="Sample"
    )
    gut = {
        "genera": np.log1p(read_table("gut_families/genera.counts.tsv")),
        "metabolites": np.log1p(read_table("gut_families/mtb.tsv")),
    }
    is_healthy = relatives["Study.Group"] == "Normal"
    cytof, proteomics, days, women = (
        read_table(f"labour_onset/Training/{name}.csv")
        for name in ("CyTOF", "Proteomics", "DOS", "ID")
    )
    labour = {"cytof": cytof, "proteomics": proteomics}
    for name, study, is_held_out in [
        ("breast subtype", ob.Study(breast, subtype), False),
        ("IGHV status", ob.Study(genetics, patients["IGHV"]), False),
        ("time to treatment", ob.Study(leukaemia, treatment), True),
        ("bowel disease", ob.Study(gut, is_healthy, relatives["Family_ID"]), True),
        ("days to labour", ob.Study(labour, days, women), True),
    ]:
        yield Task("clinical", name, is_held_out, partial(make_fold_pairs, study))


def list_tasks() -> list[Task]:
    """Return all tasks."""
    return [
        *list_simulated_tasks(),
        *list_drug_and_protein_tasks(),
        *list_clinical_tasks(),
    ]


def compute_test_losses(train: ob.Study, test: ob.Study) -> dict[str, float]:
    """Return each model's summed squared error, log loss or Cox loss."""
    outcome_type = infer_outcome_type(train.y, None)
    y = outcome_type.encode(train.y)
    X, X_test = lasso.scale_features(train.X, test.X)
    coef = lasso.fit_lasso(X, y, get_group_codes(train), outcome_type)
    null_intercept = outcome_type.make_loss(y).null_intercept
    linear = {
        "no features": np.tile(null_intercept, (len(test), 1)),
        "lasso": coef[0] + X_test @ coef[1:],
    }
    strategies = {"ridge": ob.BlockwiseRidge(), "sparse mixed": ob.SparseMixedModel()}
    for name, strategy in strategies.items():
        strategy.set_params(outcome=outcome_type.name)
        strategy.fit(train.X, train.y, groups=train.groups)
        if outcome_type.is_classification:
            linear[name] = outcome_type.apply_link(strategy.predict_proba(test.X))
        else:
            linear[name] = np.reshape(strategy.predict(test.X), (-1, 1))
    loss = outcome_type.make_loss(outcome_type.encode(test.y))
    mask = np.ones((1, len(test)))
    return {
        name: loss.compute_total(values.T[:, None], mask).item()
        for name, values in linear.items()
    }


def measure_error(is_held_out: bool) -> pd.DataFrame:
    """Return test losses over that of the better of ridge and the lasso."""
    rows = {}
    for task in list_tasks():
        if task.is_held_out == is_held_out:
            losses = [compute_test_losses(*pair) for pair in task.make_pairs()]
            totals = pd.DataFrame(losses).sum()
            rows[task.family, task.name] = totals / totals[["ridge", "lasso"]].min()
    table = pd.DataFrame(rows).T
    real = table.drop("simulated", level=0)
    summary = {
        ("simulated", "worst"): table.loc["simulated"].max(),
        (f"{len(real)} real", "mean"): real.mean(),
        (f"{len(real)} real", "worst"): real.max(),
    }
    return pd.concat([table, pd.DataFrame(summary).T])


def measure_speed() -> pd.DataFrame:
    """Return the CPU seconds of a cross-validated ablation with each model."""
    simulated, _ = simulate_study("continuous", 3, [0])
    gefitinib = read_table("cll_drugs/viability.csv")["gefitinib"]
    studies = {
        "tumours, 150 × 624": simulated.take(np.arange(150)),
        "tumours, 400 × 624": simulated.take(np.arange(400)),
        "leukaemia, 184 × 98": ob.Study(load_leukaemia_blocks(), gefitinib),
    }
    reference = LassoCV(alphas=lasso.PENALTY_COUNT, eps=lasso.MIN_PENALTY_RATIO)
    strategies = {
        "ridge": ob.BlockwiseRidge(),
        "sparse mixed": ob.SparseMixedModel(),
        "lasso": ob.EarlyIntegration(reference),
    }
    table = pd.DataFrame(index=list(studies), columns=list(strategies), dtype=float)
    for study_name, study in studies.items():
        for name, strategy in strategies.items():
            start = time.process_time()
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                ob.evaluate_subsets(study, strategy, "mse").ablation()
            table.loc[study_name, name] = time.process_time() - start
    table["lasso / sparse mixed"] = table["lasso"] / table["sparse mixed"]
    table["sparse mixed / ridge"] = table["sparse mixed"] / table["ridge"]
    return table


def measure_calibration() -> pd.DataFrame:
    """Return the proportion of true markers by inclusion probability, at n = 150."""
    tables = []
    for outcome in ("continuous", "binary", "survival"):
        for replicate in range(CALIBRATION_REPLICATE_COUNT):
            marker_count = (1, 3, 10)[replicate % 3]
            study, coef = simulate_study(outcome, marker_count, [1, replicate])
            train, _ = split_at_random(study, 150, replicate)
            model = ob.SparseMixedModel().fit(train.X, train.y)
            table = model.inclusion_probabilities_.to_frame("probability")
            tables.append(table.assign(outcome=outcome, is_marker=coef != 0))
    features = pd.concat(tables, ignore_index=True)
    bins = pd.cut(features["probability"], PROBABILITY_BIN_EDGES, include_lowest=True)
    return features.groupby(["outcome", bins]).agg(
        feature_count=("probability", "size"),
        mean_probability=("probability", "mean"),
        marker_proportion=("is_marker", "mean"),
    )


def main(chosen: list[str]) -> None:
    """Print the chosen parts, or all of them."""
    parts: dict[str, Callable[[], pd.DataFrame]] = {
        "development": partial(measure_error, False),
        "held_out": partial(measure_error, True),
        "speed": measure_speed,
        "calibration": measure_calibration,
    }
    with threadpool_limits(1):
        for name in chosen or parts:
            print(name, parts[name]().round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
