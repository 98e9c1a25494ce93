"""Compare the time and peak memory of read_table with those of pandas.read_csv."""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from omibench_lite import read_table

SAMPLE_COUNT = 500
FEATURE_COUNT = 20_000
REPEAT_COUNT = 3
#: The unit of ``ru_maxrss``, in bytes.
RSS_UNIT = 1 if sys.platform == "darwin" else 1024
#: Whether each layout has features in rows, and whether it has annotation columns.
LAYOUTS = {
    "samples in rows": (False, False),
    "features in rows": (True, False),
    "features in rows, annotated": (True, True),
}


def simulate_block() -> pd.DataFrame:
    """Return values with four decimals, of which 1% are missing."""
    rng = np.random.default_rng(0)
    values = rng.normal(8, 2, (SAMPLE_COUNT, FEATURE_COUNT)).round(4)
    values[rng.random(values.shape) < 0.01] = np.nan
    return pd.DataFrame(values).add_prefix("gene").add_prefix("S", axis=0)


def write_block(path: Path, features_in_rows: bool, is_annotated: bool) -> None:
    """Write the block, and check that read_table returns its values."""
    block = simulate_block()
    table = block.T if features_in_rows else block
    if is_annotated:
        table.insert(0, "Length", 1_000)
        table.insert(0, "Description", "kinase, putative")  # a quoted cell
    table.to_csv(path, na_rep="NA")
    np.testing.assert_array_equal(read_table(path, features_in_rows), block)


def measure_reader(read_file: Callable[[], pd.DataFrame]) -> tuple[float, float]:
    """Return the processor seconds, and the added peak memory in table sizes."""
    initial_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start = time.process_time()
    read_file()
    seconds = time.process_time() - start
    added_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_peak
    table_size = SAMPLE_COUNT * FEATURE_COUNT * np.dtype(float).itemsize
    return seconds, added_peak * RSS_UNIT / table_size


def run_in_new_process[Result](function: Callable[[], Result]) -> Result:
    """Call a function in a process whose peak memory no earlier call has raised."""
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        return executor.submit(function).result()


def compare_readers(path: Path, features_in_rows: bool) -> dict[str, float]:
    """Return each reader's shortest time and largest peak memory on one file."""
    readers = {
        "read_csv": partial(pd.read_csv, path, index_col=0),
        "read_table": partial(read_table, path, features_in_rows),
    }
    runs = pd.DataFrame(
        [
            (name, *run_in_new_process(partial(measure_reader, read_file)))
            for _ in range(REPEAT_COUNT)
            for name, read_file in readers.items()
        ],
        columns=["reader", "seconds", "memory"],
    ).groupby("reader")
    seconds = runs["seconds"].min()
    return {
        **seconds.add_suffix("_seconds"),
        "time_ratio": seconds["read_table"] / seconds["read_csv"],
        **runs["memory"].max().add_suffix("_peak"),
    }


def main() -> None:
    """Print the comparison for each layout."""
    results = {}
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "block.csv"
        for layout, (features_in_rows, is_annotated) in LAYOUTS.items():
            write_file = partial(write_block, path, features_in_rows, is_annotated)
            run_in_new_process(write_file)
            results[layout] = compare_readers(path, features_in_rows)
    print("Peak memory is in multiples of the table, as float64.")
    print(pd.DataFrame(results).T.round(2).to_string())


if __name__ == "__main__":
    main()
