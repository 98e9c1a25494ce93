"""How often the 95% confidence interval of an ablation covers the truth.

Usage: python -m benchmarks.coverage [--studies N] [ridge | sparse | DESIGN ...]

The truth is the workflow's expected result at the training size of a fold. It comes
from twice as many separate simulations, with fresh training and test sets.
"""

import argparse
import logging
import os
from contextlib import suppress

import pandas as pd

import omibench_lite as ob

from .designs import BLOCKS, Design

FIRST_SEED = 10_000
TEST_SAMPLE_COUNT = 400
LOSSES = ["mse", "log_loss", "integrated_brier"]
DESIGN_SETS = {
    # The interval's one constant was calibrated on the first 16.
    "ridge": """
        few-60-continuous-early few-150-continuous-early few-1000-continuous-early
        single-80-continuous-early many-60-continuous-early diffuse-60-continuous-early
        diffuse-60-continuous-intermediate many-60-continuous-intermediate
        many-70-continuous-blockwise real-100-continuous-blockwise few-90-grouped-early
        few-64-clustered-early few-60-binary-early few-120-rare-early
        many-60-binary-intermediate few-100-survival-early
        unequal-80-continuous-blockwise unequal-250-continuous-intermediate
        unequal-1000-continuous-blockwise shared-70-continuous-early
        shared-100-continuous-factor messy-100-continuous-late
        messy-120-clustered-blockwise real-150-continuous-early
        unequal-120-binary-intermediate shared-80-binary-blockwise
        unequal-200-rare-blockwise unequal-100-families-early real-120-binary-blockwise
        shared-100-survival-blockwise unequal-200-censored-early
    """.split(),
    "sparse": ["markers-100-continuous-sparse", "unequal-80-continuous-sparse"],
}


def compute_intervals(subsets, metric):
    """Yield the method, block and row of each ablation's interval, rivals included."""
    for block in BLOCKS:
        contrast = subsets.contrast(block)
        estimates = {"default": contrast}
        if metric in LOSSES:
            estimates |= {
                "Nadeau-Bengio": subsets.with_interval("nadeau-bengio").contrast(block),
                "over individuals": ob.Estimate.from_replicates(
                    subsets.differences(block), block
                ),
                "over folds": ob.Estimate.from_replicates(contrast.values, block),
            }
        for method, estimate in estimates.items():
            yield {"method": method, "block": block, **estimate.row()}


def evaluate_metrics(design, study, **options):
    """Yield each metric that the study allows, with its subsets."""
    # A study with too few cases for the folds, or with folds too unbalanced for
    # accuracy, is refused. That counts as an interval not given.
    with suppress(ValueError):
        subsets = ob.evaluate_subsets(study, design.model, design.metrics[0], **options)
        subsets.ablation()
        for metric in design.metrics:
            with suppress(ValueError):
                yield metric, subsets.with_metric(metric)


def simulate_truth(design, replicate_count):
    rows = []
    for seed in range(replicate_count):
        train, test = design.draw(design.sample_count * 4 // 5, TEST_SAMPLE_COUNT, seed)
        for metric, subsets in evaluate_metrics(design, train, test=test):
            gains = subsets.ablation()["estimate"]
            rows += [(metric, block, gain) for block, gain in gains.items()]
    table = pd.DataFrame(rows, columns=["metric", "block", "gain"])
    return table.groupby(["metric", "block"])["gain"].mean()


def measure_design(name, study_count):
    """Return a row for each metric, block and method."""
    design = Design(name)
    truth = simulate_truth(design, 2 * study_count)
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + study_count):
        study, _ = design.draw(design.sample_count, 2, seed)
        for metric, subsets in evaluate_metrics(design, study, random_state=seed):
            rows += [{"metric": metric} | r for r in compute_intervals(subsets, metric)]
    cells = []
    grouped = pd.DataFrame(rows).groupby(["metric", "block", "method"])
    for (metric, block, method), cell in grouped:
        true_gain = truth[metric, block]
        sd = cell["estimate"].std()
        given = cell.dropna()
        is_covered = (given["low"] <= true_gain) & (true_gain <= given["high"])
        cells.append(
            {
                "design": name,
                "metric": metric,
                "block": block,
                "method": method,
                "given": len(given) / study_count,
                "coverage": is_covered.mean(),
                # The ideal interval reaches 1.96 SDs of the estimate to each side.
                "width": (given["high"] - given["low"]).median() / (3.92 * sd),
                "above zero": (given["low"] > 0).mean(),
                "is_real": true_gain > sd,
            }
        )
    return pd.DataFrame(cells)


def summarize_cells(cells):
    real = cells[cells["is_real"]]
    return pd.Series(
        {
            "cells": len(cells),
            "lowest": cells["coverage"].min(),
            "mean": cells["coverage"].mean(),
            "width": cells["width"].median(),
            "width if real": real["width"].median(),
            "power": real["above zero"].mean(),
            "noise": cells.loc[cells["block"] == "null", "above zero"].max(),
            "given": cells["given"].min(),
        }
    )


def print_summaries(cells):
    losses = cells[cells["metric"].isin(LOSSES)]
    groupings = [
        (losses, "method"),
        (losses[losses["method"] == "default"], ["design", "block"]),
        (cells[cells["method"] == "default"], "metric"),
    ]
    for part, key in groupings:
        summary = part.groupby(key)[list(part)].apply(summarize_cells)
        print(summary.round(3).to_string(), "\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGN_SETS))
    parser.add_argument("--studies", type=int, default=400)
    arguments = parser.parse_args()
    logging.disable()
    has_data = "OMIBENCH_STUDIES_DIR" in os.environ
    for choice in arguments.designs:
        names = DESIGN_SETS.get(choice, [choice])
        usable = [name for name in names if has_data or not Design(name).is_real]
        cells = [measure_design(name, arguments.studies) for name in usable]
        print_summaries(pd.concat(cells, ignore_index=True))


if __name__ == "__main__":
    main()
