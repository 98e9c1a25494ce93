"""Measure check_study's false alarms and power, and the cost of building a Study.

Run ``python -m benchmarks.checks [false_alarms | power | speed]``. Real blocks are
included when OMIBENCH_STUDIES_DIR is set.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.feature_selection import f_classif

import omibench_lite as ob
from omibench_lite.data.encoding import Encoder
from omibench_lite.data.study import split_blocks

FEATURE_COUNT = 200
OUTCOMES = ["continuous", "binary", "rare", "multiclass", "survival"]


def simulate_outcome(name, liability, rng):
    if name == "continuous":
        return liability
    if name == "survival":
        event_time = rng.exponential(np.exp(-liability))
        censoring_time = rng.exponential(0.5, len(liability))
        return ob.Survival(
            np.minimum(event_time, censoring_time), event_time < censoring_time
        )
    quantiles = {"binary": [0.5], "rare": [0.95], "multiclass": [0.5, 0.8]}[name]
    return np.digitize(liability, np.quantile(liability, quantiles)).astype(str)


def simulate_assays(liability, rng) -> dict[str, np.ndarray]:
    """Return a correctly prepared block of each assay type, with true signal."""
    shape = (len(liability), FEATURE_COUNT)

    def draw_latent(signal_proportion):
        effects = rng.normal(0, 0.7, FEATURE_COUNT)
        effects[rng.random(FEATURE_COUNT) > signal_proportion] = 0
        factors = rng.normal(size=(shape[0], 3)) @ rng.normal(0, 0.4, (3, shape[1]))
        return np.outer(liability, effects) + factors + rng.normal(size=shape)

    def add_gaps(values, proportion):
        return np.where(rng.random(shape) < proportion, np.nan, values)

    def draw_counts(log_mean):
        abundance = np.exp(rng.normal(log_mean, 1.5, shape[1]) + draw_latent(0.1) / 2)
        return rng.poisson(abundance * rng.lognormal(0, 0.3, (shape[0], 1)))

    reads = draw_counts(4)
    taxa = np.log(draw_counts(0) + 0.5)
    methylation_means = rng.choice([-3, -3, 0, 2.5], shape[1])
    shared = liability[:, None] + rng.normal(size=(shape[0], 1))
    return {
        "RNA, log CPM": np.log2(1e6 * reads / reads.sum(axis=1, keepdims=True) + 1),
        "microbiome, CLR": taxa - taxa.mean(axis=1, keepdims=True),
        "methylation, beta": special.expit(methylation_means + draw_latent(0.3)),
        "protein, logs with gaps": add_gaps(20 + draw_latent(1), 0.1),
        "genotypes with gaps": add_gaps(rng.binomial(2, 0.2, shape), 0.02),
        "one factor, all related": shared + rng.normal(size=shape),
    }


def read_real_blocks(root: Path) -> dict[str, pd.DataFrame]:
    """Return real blocks, prepared as the lessons advise."""

    def read_linkedomics(pattern):
        return ob.read_table(next((root / "linkedomics_brca").glob(pattern)), True)

    genera = np.log(ob.read_table(root / "gut_families/genera.counts.tsv") + 0.5)
    return {
        "mRNA": ob.read_table(root / "breast_subtypes/data.train/mrna.csv"),
        "miRNA": read_linkedomics("*miRNASeq*"),
        "protein array": read_linkedomics("*RPPA*"),
        "plasma protein": ob.read_table(root / "labour_onset/Training/Proteomics.csv"),
        "cytometry": ob.read_table(root / "labour_onset/Training/CyTOF.csv"),
        "microbiome": genera.sub(genera.mean(axis=1), axis=0),
        "metabolites": np.log1p(ob.read_table(root / "gut_families/mtb.tsv")),
        "drug viability": ob.read_table(root / "cll_drugs/viability.csv"),
        "mutations": ob.read_table(root / "cll_drugs/genetics.csv").dropna(how="all"),
    }


def generate_clean_studies(
    replicate_count: int, real_blocks: dict[str, pd.DataFrame], rng
) -> Iterator[tuple[str, ob.Study]]:
    for replicate in range(replicate_count):
        outcome = OUTCOMES[replicate % len(OUTCOMES)]
        sample_count = rng.choice([60, 120, 300])
        groups = np.arange(sample_count) // rng.choice([1, 1, 3])
        liability = rng.normal(size=sample_count)[groups]
        y = simulate_outcome(outcome, liability, rng)
        yield (
            "simulated, 6 assays",
            ob.Study(simulate_assays(liability, rng), y, groups),
        )
        if real_blocks:
            name = list(real_blocks)[replicate % len(real_blocks)]
            block = real_blocks[name]
            y = simulate_outcome(outcome, rng.normal(size=len(block)), rng)
            if isinstance(y, ob.Survival):
                y = y.set_axis(block.index)
            yield f"real {name}, random outcome", ob.Study({name: block}, y)


def measure_false_alarms(replicate_count, real_blocks) -> pd.DataFrame:
    """Count the clean studies in which any check fails."""
    rng = np.random.default_rng(0)
    rows = []
    for source, study in generate_clean_studies(replicate_count, real_blocks, rng):
        checks = ob.check_study(study, site=rng.integers(12, size=len(study)))
        failures = [" of ".join(key) for key in checks.index[~checks["passed"]]]
        rows.append((source, bool(failures), "; ".join(failures)))
    table = pd.DataFrame(rows, columns=["source", "failed", "checks"])
    return table.groupby("source").agg(
        studies=("failed", "size"),
        failed=("failed", "sum"),
        checks=("checks", lambda texts: "; ".join(sorted(set(texts) - {""}))),
    )


def measure_power(replicate_count, real_blocks) -> pd.DataFrame:
    """Return how often the top features by a test of a random outcome are flagged."""
    rng = np.random.default_rng(0)
    blocks = {"independent": pd.DataFrame(rng.normal(size=(100, 5000)))} | real_blocks
    rows = []
    for name, block in blocks.items():
        block = block.loc[:, block.nunique() > 2]
        if block.shape[1] < 800:
            continue
        filled = np.where(block.isna(), block.mean(), block)
        for _ in range(replicate_count):
            y = rng.permutation(len(block)) % 2
            p_values = {
                "t-test": f_classif(filled, y)[1],
                "rank-sum": stats.mannwhitneyu(
                    filled[y == 0], filled[y == 1], method="asymptotic"
                ).pvalue,
            }
            for test, p in p_values.items():
                study = ob.Study({name: block.iloc[:, p.argsort()[:100]]}, y)
                passed = ob.check_study(study).loc[("selection", name), "passed"]
                rows.append((name, test, not passed))
    table = pd.DataFrame(rows, columns=["block", "top 100 by", "flagged"])
    return table.pivot_table("flagged", "block", "top 100 by")


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def measure_speed(sample_count: int, widths: list[int], repeat_count: int) -> pd.Series:
    """Return the processor seconds of each step, for float32 blocks."""
    rng = np.random.default_rng(0)
    ids = pd.Index([f"S{i}" for i in range(sample_count)], name="sample")
    blocks = {
        f"block {index}": pd.DataFrame(
            rng.standard_normal((sample_count, width), np.float32), ids, copy=False
        )
        for index, width in enumerate(widths)
    }
    y = pd.Series(rng.random(sample_count) < 0.05, ids)
    site = y.astype(int) + rng.integers(10, size=sample_count)
    study = ob.Study(blocks, y)
    X = study.X
    steps = {
        "Study": lambda: ob.Study(blocks, y),
        "study.X": lambda: study.X,
        "split_blocks": lambda: split_blocks(X),
        "encode": lambda: [
            Encoder.from_table(name, frame).encode(frame)
            for name, frame in study.blocks.items()
        ],
        "check_study": lambda: ob.check_study(study),
        "check_study, failed site": lambda: ob.check_study(study, site),
    }
    return pd.Series(
        {
            name: min(measure_seconds(step) for _ in range(repeat_count))
            for name, step in steps.items()
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=["false_alarms", "power", "speed"])
    parser.add_argument("--replicates", type=int, help="default: 400, or 10 for power")
    arguments = parser.parse_args()
    if arguments.measurement == "speed":
        seconds = {
            "200 × 3 blocks of 12": measure_speed(200, [12, 12, 12], 5),
            "50,000 × 3,160": measure_speed(50_000, [10, 250, 2900], 1),
        }
        print(pd.DataFrame(seconds).round(4).to_string())
        return
    root = os.environ.get("OMIBENCH_STUDIES_DIR")
    real_blocks = read_real_blocks(Path(root)) if root else {}
    if arguments.measurement == "power":
        print(measure_power(arguments.replicates or 10, real_blocks).to_string())
    else:
        print(
            measure_false_alarms(arguments.replicates or 400, real_blocks).to_string()
        )


if __name__ == "__main__":
    main()
