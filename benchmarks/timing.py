"""Timing, and the scenarios that the speed benchmarks share."""

import time
from itertools import chain, repeat

import omibench_lite as ob

MAX_RUN_COUNT = 5
REPEAT_BUDGET_SECONDS = 2


def make_scenario(*sizes, **options):
    """Return a scenario with a strong, a moderate and a weak block, then null ones."""
    names = [f"B{index}" for index in range(len(sizes))]
    signals = chain([0.9, 0.55, 0.25], repeat(0))
    return ob.Scenario(
        dict(zip(names, sizes, strict=True)),
        dict(zip(names, signals, strict=False)),
        rho=0.3,
        **options,
    )


def measure_runtime(function):
    """Return the least processor time of a few runs, and the function's result."""
    runtimes = []
    while len(runtimes) < MAX_RUN_COUNT and sum(runtimes) < REPEAT_BUDGET_SECONDS:
        start = time.process_time()
        result = function()
        runtimes.append(time.process_time() - start)
    return min(runtimes), result
