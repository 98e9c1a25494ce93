"""Compute the numbers that the explorer shows, and write them to results.js."""

import json
from itertools import combinations, product
from pathlib import Path

import pandas as pd
from tqdm import tqdm

import omibench_lite as ob

type Json = str | float | bool | list[Json] | dict[str, Json]
type Record = dict[str, Json]

RESULTS_PATH = Path(__file__).resolve().parents[1] / "_static/explorer/results.js"
# A page with a file: URL can load a script, but cannot fetch a JSON file.
SCRIPT_PREFIX = "const explorerResults = "
# book/explorer.md states both counts.
REPLICATE_COUNT = 100
TEST_SAMPLE_COUNT = 500
SEED = 0
# The page prints all stored decimals, so that no value is rounded twice.
DECIMAL_COUNT = 4

STRATEGIES = {
    "early": ob.EarlyIntegration(),
    "intermediate": ob.IntermediateIntegration(),
    "late_mean": ob.LateIntegration(rule="mean"),
    "late_sum": ob.LateIntegration(rule="sum"),
    "blockwise": ob.BlockwiseRidge(),
    "factor": ob.FactorIntegration(),
}
# The parameters of compute_setting, which are also the query parameters of the page.
LEVELS = {
    "size": [4, 12, 100],
    "rho": [0.1, 0.3, 0.75],
    "latent_corr": [0, 0.5, 0.9],
    "n_train": [30, 80, 200, 500],
}
BASELINE = {"size": 12, "rho": 0.75, "latent_corr": 0, "n_train": 200}


def round_value(value: float) -> float:
    return round(float(value), DECIMAL_COUNT) + 0.0  # adding zero turns -0.0 into 0.0


def round_interval(row: pd.Series) -> Record:
    return {column: round_value(row[column]) for column in ("estimate", "low", "high")}


def rank_strategies(comparison: ob.Comparison) -> list[Record]:
    """Return each strategy's mean RMSE, lowest first."""
    table = comparison.table().sort_values("estimate")
    return [{"strategy": name, **round_interval(row)} for name, row in table.iterrows()]


def compute_paired_differences(comparison: ob.Comparison) -> list[Record]:
    """Return the first strategy's RMSE minus the second's, once for each pair."""
    scores = comparison.scores
    records = []
    for first, second in combinations(STRATEGIES, 2):
        difference = comparison.compare(first, second)
        records.append(
            {
                "first": first,
                "second": second,
                **round_interval(difference.row()),
                # Stored, because rounding can move a confidence limit onto zero.
                "significant": bool(difference.resolved),
                "first_wins": int((scores[first] < scores[second]).sum()),
                "second_wins": int((scores[second] < scores[first]).sum()),
            }
        )
    return records


def compute_block_contrasts(fitted: ob.Subsets, exact: ob.Subsets) -> list[Record]:
    """Return each block's addition and ablation, with the exact value of each."""
    # Scores all subsets in one pass over the replicates, in place of one per contrast.
    fitted.table()
    tables = {
        "addition": (fitted.addition(), exact.addition()),
        "ablation": (fitted.ablation(), exact.ablation()),
    }
    return [
        {
            "block": block,
            "contrast": contrast,
            **round_interval(fitted_table.loc[block]),
            "exact": round_value(exact_table.loc[block, "estimate"]),
        }
        for block in ob.BASELINE.sizes
        for contrast, (fitted_table, exact_table) in tables.items()
    ]


def compute_setting(size: int, rho: float, latent_corr: float, n_train: int) -> Record:
    """Return the data of the three charts for one combination of LEVELS."""
    scenario = ob.BASELINE.vary(
        sizes={"B": size}, rho=rho, latent_corr={("A", "B"): latent_corr}
    )
    design = {
        "n_train": n_train,
        "n_test": TEST_SAMPLE_COUNT,
        "replicates": REPLICATE_COUNT,
        "random_state": SEED,
    }
    comparison = ob.benchmark(scenario, STRATEGIES, metric="rmse", **design)
    fitted = ob.benchmark_subsets(scenario, STRATEGIES["early"], metric="mse", **design)
    return {
        "bayes_risk": round_value(scenario.best_score("rmse")),
        "ranking": rank_strategies(comparison),
        "pairs": compute_paired_differences(comparison),
        "blocks": compute_block_contrasts(fitted, ob.exact_subsets(scenario)),
    }


def make_study_grid() -> list[Record]:
    """Return every combination of LEVELS."""
    return [dict(zip(LEVELS, row, strict=True)) for row in product(*LEVELS.values())]


def make_metadata() -> Record:
    """Return the entries of results.js that do not depend on the setting."""
    # The two rules of late integration share its colour.
    colours = {
        name: ob.plots.COLOURS[name.partition("_")[0]]
        for name in [*STRATEGIES, *ob.BASELINE.sizes]
    }
    return {
        "levels": LEVELS,
        "baseline": BASELINE,
        "strategies": list(STRATEGIES),
        "colours": colours,
        "replicates": REPLICATE_COUNT,
        "decimals": DECIMAL_COUNT,
    }


def write_results() -> None:
    settings = [
        {"study": study, **compute_setting(**study)}
        for study in tqdm(make_study_grid(), disable=None)
    ]
    text = json.dumps({**make_metadata(), "settings": settings}, separators=(",", ":"))
    RESULTS_PATH.write_text(f"{SCRIPT_PREFIX}{text}\n", encoding="utf-8")


if __name__ == "__main__":
    write_results()
