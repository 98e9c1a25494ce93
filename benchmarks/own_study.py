"""Measure analyze_study: decisions, agreement over seeds, checks and time.

Run ``python -m benchmarks.own_study``, or name some of its parts: decisions,
diagnostics, patients, seeds, time. The last two read OMIBENCH_STUDIES_DIR.
"""

import argparse
import logging
import os
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import omibench_lite as ob

from .studies import breast_subtypes

SAMPLE_COUNT = 250
STUDIES_PER_DESIGN = 12
CLEAN_STUDIES_PER_DESIGN = 20
SEED_COUNT = 10
PILOT_COUNT = 12
MAX_FOLLOW_UP_SIZE = 5000
# A true gain is clearly on one side if it is below a third of the minimum gain, or
# above three times it.
CLEAR_RATIO = 3

SIZES = {"A": 12, "B": 30, "C": 8}
INDEPENDENT = ob.Scenario(SIZES, {"A": 0.9, "B": 0.4, "C": 0}, rho=0.5)
DESIGNS = {
    "independent": INDEPENDENT,
    "proxy": INDEPENDENT.vary(signal={"A": 1.2, "B": 0}, latent_corr={("A", "B"): 0.6}),
    "copies": INDEPENDENT.vary(
        signal={"A": 0.5, "B": 0.5}, latent_corr={("A", "B"): 0.99}
    ),
    "partial overlap": INDEPENDENT.vary(latent_corr={("A", "B"): 0.8}),
    "binary": INDEPENDENT.vary(signal={"A": 1.2, "B": 0}, prevalence=0.4),
}


def classify_true_gains(scenario, minimum_gain):
    """Return each assay's decision by the Bayes risk, and whether it is clear."""
    exact = ob.exact_subsets(scenario)
    unique = exact.ablation()["estimate"]
    worthwhile = list(unique.index[unique > minimum_gain])
    truth = {}
    for assay, gain in unique.items():
        if assay in worthwhile:
            truth[assay] = ("worthwhile", gain > CLEAR_RATIO * minimum_gain)
            continue
        added = exact.contrast(assay, worthwhile).estimate
        is_small = gain < minimum_gain / CLEAR_RATIO
        if added > minimum_gain:
            truth[assay] = (
                "overlapping",
                is_small and added > CLEAR_RATIO * minimum_gain,
            )
        else:
            truth[assay] = (
                "not worthwhile",
                is_small and added < minimum_gain / CLEAR_RATIO,
            )
    return truth


def measure_decisions():
    rows = []
    flagged = []
    for design, scenario in DESIGNS.items():
        for seed in range(STUDIES_PER_DESIGN):
            study = scenario.sample(SAMPLE_COUNT, seed)
            report = ob.analyze_study(study, site=np.arange(SAMPLE_COUNT) % 3)
            flagged.append(not report.checks["passed"].all())
            truth = classify_true_gains(scenario, report.minimum_gain)
            for assay, (expected, is_clear) in truth.items():
                row = report.blocks.loc[assay]
                found = "overlapping" if row["overlaps_with"] else row["decision"]
                is_decided = row["decision"] != "undecided"
                rows.append(
                    {
                        "design": design,
                        "assay": assay,
                        "truth": expected,
                        "clear": is_clear,
                        "right": found == expected,
                        "wrong": is_decided and found != expected,
                    }
                )
    table = pd.DataFrame(rows)
    print(table.groupby(["design", "assay", "truth"], sort=False).mean().round(2))
    clear = table[table["clear"]]
    print(f"wrong decisions: {table['wrong'].sum()} of {len(table)}")
    print(f"right where the truth is clear: {clear['right'].sum()} of {len(clear)}")
    print(f"clean studies with a failed check: {sum(flagged)} of {len(flagged)}")


def measure_diagnostics():
    model = ob.EarlyIntegration()
    scenarios = {
        "continuous": INDEPENDENT,
        "binary": DESIGNS["binary"],
        "grouped": INDEPENDENT.add(ob.RepeatedMeasures(3)),
    }
    for name, scenario in scenarios.items():
        counts = Counter(influence=0, stability=0)
        for seed in range(CLEAN_STUDIES_PER_DESIGN):
            study = scenario.sample(120, seed)
            subsets = ob.evaluate_subsets(study, model)
            tables = [ob.influence(subsets.differences(b), study.groups) for b in SIZES]
            counts["influence"] += not pd.concat(tables)["passed"].all()
            counts["stability"] += not ob.stability(study, model)["passed"].all()
        print(
            f"{name}: {dict(counts)} flagged of {CLEAN_STUDIES_PER_DESIGN}", flush=True
        )


def measure_patients_needed():
    """Follow the advice of undecided pilots, and count the studies that decide."""
    scenario = INDEPENDENT.vary(signal={"A": 0.5, "B": 0})
    options = {"strategy": ob.EarlyIntegration(), "minimum_gain": 0.07}
    settled = []
    for seed in range(PILOT_COUNT):
        pilot = ob.analyze_study(scenario.sample(100, seed), **options)
        counts = pilot.blocks["patients_needed"]
        for assay, count in counts[counts <= MAX_FOLLOW_UP_SIZE].items():
            study = scenario.sample(int(count), PILOT_COUNT + seed)
            decision = ob.analyze_study(study, **options).blocks["decision"][assay]
            settled.append(decision != "undecided")
    print(f"settled at the suggested size: {sum(settled)} of {len(settled)}")


def load_time_to_treatment(root):
    clinical, genetics, viability = (
        ob.read_table(root / "cll_drugs" / f"{name}.csv")
        for name in ("clinical", "genetics", "viability")
    )
    blocks = {
        "clinical": clinical[["Gender", "Age4Main", "IC50beforeTreatment"]],
        "ighv": clinical[["IGHV"]],
        "methylation": clinical[["ConsClust"]],
        "genetics": genetics,
        "drugs": viability,
    }
    return ob.Study(blocks, ob.Survival(clinical["T5"], clinical["treatedAfter"]))


def measure_seed_agreement():
    root = Path(os.environ["OMIBENCH_STUDIES_DIR"])
    cases = {
        "CLL time to treatment": (load_time_to_treatment(root), ["clinical"]),
        "breast subtypes": (breast_subtypes(root), []),
    }
    for name, (study, keep) in cases.items():
        panels = Counter()
        decisions = Counter()
        overlaps = Counter()
        for seed in range(SEED_COUNT):
            report = ob.analyze_study(study, keep=keep, random_state=seed)
            panels[report.panel] += 1
            decisions[tuple(report.blocks["decision"])] += 1
            overlaps[tuple(report.blocks.query("overlaps_with != ''").index)] += 1
        print(f"{name}\n  panels: {dict(panels)}\n  decisions: {dict(decisions)}")
        print(f"  overlapping assays: {dict(overlaps)}", flush=True)


def measure_time():
    directory = Path(os.environ["OMIBENCH_STUDIES_DIR"], "linkedomics_brca")
    mirna, protein, clinical = (
        ob.read_table(next(directory.glob(pattern)), features_in_rows=True)
        for pattern in ("*miRNASeq*", "*RPPA*", "*Clinical*")
    )
    covariates = clinical[["years_to_birth", "pathologic_stage"]]
    blocks = {"mirna": mirna, "protein": protein, "clinical": covariates}
    site = clinical.index.to_series().str[5:7]
    outcomes = {
        "PAM50": clinical["PAM50"],
        "survival": ob.Survival(clinical["overall_survival"], clinical["status"]),
    }
    for name, outcome in outcomes.items():
        study = ob.Study(blocks, outcome)
        start = time.process_time()
        report = ob.analyze_study(study, keep=["clinical"], site=site)
        seconds = time.process_time() - start
        repeats = report.blocks["repeats"].to_dict()
        print(f"{name}: {seconds:.1f} processor seconds; repeats {repeats}", flush=True)


PARTS = {
    "decisions": measure_decisions,
    "diagnostics": measure_diagnostics,
    "patients": measure_patients_needed,
    "seeds": measure_seed_agreement,
    "time": measure_time,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    logging.getLogger("omibench_lite").setLevel(logging.ERROR)
    for part in parser.parse_args().parts or PARTS:
        start = time.process_time()
        PARTS[part]()
        print(f"({part}: {time.process_time() - start:.0f} processor seconds)\n")


if __name__ == "__main__":
    main()
