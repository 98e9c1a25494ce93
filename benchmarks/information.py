"""How often the test of added information rejects: its size and its power.

Usage: python -m benchmarks.information [size] [power] [time]

Designs on real feature matrices run only if OMIBENCH_STUDIES_DIR is set.
"""

import os
import sys
import time
import tracemalloc
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import omibench_lite as ob

from .designs import load_real_blocks, make_real_signal

STUDY_COUNT = 200
#: Power near 100% needs fewer studies for the same standard error.
SPARSE_STUDY_COUNT = 50
FIRST_SEED = 20_000
SIGNIFICANCE_LEVEL = 0.05
OUTCOME_FORMS = ("continuous", "binary", "three classes", "survival", "groups")
SAMPLES_PER_GROUP = 3


def build_scenario(sizes, rho):
    signal = {"A": 0.8, "B": 0.5, "C": 0.3, "D": 0.0}
    return ob.Scenario(dict(zip(signal, sizes, strict=True)), signal, rho)


NARROW = build_scenario((4, 12, 2, 8), 0.75)
WIDE = build_scenario((8, 150, 400, 250), 0.25)
MEDIUM = build_scenario((5, 60, 200, 100), 0.3)
STRONG = WIDE.vary(signal={"A": 1.5, "B": 1.5})


def make_scenario_design(scenario, sample_count, make_block=None, transform=None):
    """Return a function that draws a study by seed, replacing D or the outcome."""

    def draw_study(seed):
        study = scenario.sample(sample_count, seed)
        blocks = dict(study.blocks)
        if make_block:
            blocks["D"] = make_block(study.blocks, np.random.default_rng(seed))
        y = transform(study.y) if transform else study.y
        return ob.Study(blocks, y, study.groups)

    return draw_study


def make_noisy_copy(blocks, generator):
    return blocks["B"] + 0.3 * generator.normal(size=blocks["B"].shape)


def make_summary(blocks, generator):
    mean = blocks["B"].mean(axis=1).to_numpy()
    return mean[:, None] + 0.1 * generator.normal(size=(len(mean), 3))


def make_mutations(blocks, generator):
    return generator.random((len(blocks["A"]), 10)) < 0.03


def cut_tertiles(y):
    return pd.qcut(y, 3, labels=["low", "middle", "high"]).astype(str)


def add_outlier(y):
    return y + 40 * (np.arange(len(y)) == 0)


def add_repeats(scenario, repeat_count, shared):
    return scenario.add(ob.RepeatedMeasures(repeat_count, shared))


def make_diagnosis_design(scenario, person_count, repeat_count, make_block=None):
    """Each person has one diagnosis, and samples that differ only by assay noise."""
    binary = scenario.vary(prevalence=0.4)

    def draw_study(seed):
        study = make_scenario_design(binary, person_count, make_block)(seed)
        person = np.arange(person_count).repeat(repeat_count)
        generator = np.random.default_rng([seed, 1])
        blocks = {
            name: generator.normal(table.to_numpy()[person], 0.3)
            for name, table in study.blocks.items()
        }
        return ob.Study(blocks, study.y.to_numpy()[person], person)

    return draw_study


def make_halves_design(sample_count, feature_count, transform=np.asarray):
    """The outcome comes from one half of a miRNA matrix, and D is the other half."""

    def draw_study(seed):
        _, first, second = load_real_blocks().values()
        generator = np.random.default_rng(seed)
        y = make_real_signal(first, seed, feature_count) + generator.normal(
            size=len(first)
        )
        rows = generator.permutation(len(y))[:sample_count]
        blocks = {"A": first.iloc[rows], "D": second.iloc[rows]}
        return ob.Study(blocks, transform(y.to_numpy()[rows]))

    return draw_study


def make_signal_design(draw_blocks, form="continuous", **options):
    """Add unit noise to the signal of ``draw_blocks``, and give the outcome a form."""

    def draw_study(seed):
        generator = np.random.default_rng(seed)
        blocks, signal = draw_blocks(generator, **options)
        noise = generator.normal(size=len(signal))
        groups = None
        if form == "groups":  # half of the noise variance is between groups
            groups = np.arange(len(signal)) // SAMPLES_PER_GROUP
            noise = (noise + generator.normal(size=len(signal))[groups]) / np.sqrt(2)
        y = pd.Series(signal + noise)
        if form == "binary":
            y = y > y.median()
        elif form == "three classes":
            y = cut_tertiles(y)
        elif form == "survival":
            event_time = np.exp(-y)
            censoring_time = np.exp(generator.normal(0.5, 1, len(y)))
            observed_time = np.minimum(event_time, censoring_time)
            y = ob.Survival(observed_time, event_time <= censoring_time)
        elif form == "outlier":
            y = add_outlier(y)
        return ob.Study(blocks, y, groups)

    return draw_study


def standardize(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


@cache
def read_real_genes():
    root = Path(os.environ["OMIBENCH_STUDIES_DIR"])
    path = root / "breast_subtypes" / "data.train" / "mrna.csv"
    return standardize(ob.read_table(path).to_numpy())


def draw_factor_block(generator, sample_count, feature_count):
    factor = generator.normal(size=sample_count)
    noise = generator.normal(size=(sample_count, feature_count))
    return 0.55 * factor[:, None] + 0.84 * noise, factor


def draw_gene_panel(generator, driver_count=1, effect=1.0, is_real=True):
    """D is a noisy copy of 10 genes of A, some of which drive the outcome."""
    genes = read_real_genes() if is_real else draw_factor_block(generator, 150, 200)[0]
    panel = genes[:, generator.choice(genes.shape[1], 10, replace=False)]
    signal = effect * panel[:, :driver_count].sum(axis=1) / np.sqrt(driver_count)
    return {"A": genes, "D": generator.normal(panel, 0.5)}, signal


def draw_curved_covariate(
    generator,
    curve=np.log,
    effect=1.0,
    covariate_count=1,
    sample_count=200,
    name="kept",
):
    """D only reflects a function of age, which is the first covariate."""
    age = generator.uniform(1, 80, sample_count)
    others = generator.normal(size=(sample_count, covariate_count - 1))
    curved = standardize(curve(age))
    block = generator.normal(0.55 * curved[:, None], 0.84, (sample_count, 50))
    return {name: np.column_stack([age, others]), "D": block}, effect * curved


def compute_u_shape(age):
    return (age - 40) ** 2


def draw_incomplete_blocks(generator, incomplete_block):
    """D is a noisy copy of A, and one of them is absent mostly where A is high."""
    values, factor = draw_factor_block(generator, 200, 10)
    blocks = {"A": values, "D": generator.normal(values + 3, 0.5)}
    blocks[incomplete_block][generator.normal(factor) > 0] = np.nan
    return blocks, factor


def make_incomplete_design(incomplete_block):
    def draw_study(seed):
        generator = np.random.default_rng(seed)
        blocks, signal = draw_incomplete_blocks(generator, incomplete_block)
        return ob.Study(blocks, generator.normal(signal), incomplete="keep")

    return draw_study


def draw_single_marker(generator):
    """One feature in 2,000, unrelated to the rest, explains half of the variance."""
    block, _ = draw_factor_block(generator, 100, 2000)
    block[:, 0] = generator.normal(size=100)
    return {"D": block}, block[:, 0]


def draw_dense_signal(generator):
    block, factor = draw_factor_block(generator, 100, 2000)
    return {"D": block}, 0.6 * factor


def draw_common_mutation(generator, effect=1.0):
    """One mutation that 30% carry drives the outcome, among 200 that 1% carry."""
    calls = generator.random((150, 201)) < np.append(0.3, np.full(200, 0.01))
    return {"D": calls.astype(float)}, effect * calls[:, 0]


def draw_rare_driver(generator):
    """One mutation that 6% carry drives the outcome, among 30 that 30% carry."""
    calls = generator.random((200, 31)) < np.append(0.06, np.full(30, 0.3))
    return {"D": calls.astype(float)}, 2.0 * calls[:, 0]


def make_designs_by_form(label, draw_blocks, **options):
    return {
        f"{label}, {form}": make_signal_design(draw_blocks, form, **options)
        for form in OUTCOME_FORMS
    }


#: In these designs D adds nothing. A block named "kept" is passed as ``keep``.
NULLS = {
    "noisy copy": make_scenario_design(STRONG, 80, make_noisy_copy),
    "summary": make_scenario_design(STRONG, 80, make_summary),
    "skewed outcome": make_scenario_design(WIDE, 80, transform=np.exp),
    "skewed outcome, summary": make_scenario_design(WIDE, 80, make_summary, np.exp),
    "outlier, summary": make_scenario_design(STRONG, 80, make_summary, add_outlier),
    "rare class": make_scenario_design(WIDE.vary(prevalence=0.1), 120),
    "rare class, summary": make_scenario_design(
        STRONG.vary(prevalence=0.1), 120, make_summary
    ),
    "rare class, mutations": make_scenario_design(
        NARROW.vary(prevalence=0.1), 120, make_mutations
    ),
    "three classes": make_scenario_design(WIDE, 90, make_summary, cut_tertiles),
    "8 groups": make_scenario_design(add_repeats(MEDIUM, 8, 0.6), 64),
    "12 groups": make_scenario_design(add_repeats(NARROW, 8, 0.9), 96),
    "30 groups": make_scenario_design(add_repeats(WIDE, 3, 0.8), 90),
    "20 groups, binary": make_scenario_design(
        add_repeats(MEDIUM.vary(prevalence=0.4), 4, 0.7), 80
    ),
    "15 people, one diagnosis each": make_diagnosis_design(NARROW, 15, 4),
    "60 people, one diagnosis each": make_diagnosis_design(WIDE, 60, 2, make_summary),
    "survival, few events": make_scenario_design(WIDE.vary(event_share=0.2), 100),
    "survival, summary": make_scenario_design(
        STRONG.vary(event_share=0.3), 100, make_summary
    ),
    "survival, 30 groups": make_scenario_design(
        add_repeats(MEDIUM.vary(event_share=0.5), 3, 0.7), 90
    ),
    **make_designs_by_form("log age", draw_curved_covariate),
    **make_designs_by_form(
        "U-shaped age", draw_curved_covariate, curve=compute_u_shape
    ),
    "log age, 2,000 samples": make_signal_design(
        draw_curved_covariate, sample_count=2000
    ),
    "log age among 9 baseline covariates": make_signal_design(
        draw_curved_covariate, covariate_count=9, name="A"
    ),
    "weakly U-shaped age among 9 baseline covariates": make_signal_design(
        draw_curved_covariate,
        curve=compute_u_shape,
        effect=0.2,
        covariate_count=9,
        name="A",
    ),
    "panel of simulated genes": make_signal_design(draw_gene_panel, is_real=False),
    "half lack the baseline": make_incomplete_design("A"),
    "half lack the block": make_incomplete_design("D"),
}
REAL_NULLS = {
    "real halves, 5 features": make_halves_design(100, 5),
    "real halves, 30 features": make_halves_design(100, 30),
    "real halves, 300 features": make_halves_design(100, 300),
    "real halves, binary": make_halves_design(100, 30, lambda y: y > 0.5),
    "real halves, 300 samples": make_halves_design(300, 30),
    **make_designs_by_form("gene panel, 1 driver", draw_gene_panel),
    "gene panel, 1 weak driver": make_signal_design(draw_gene_panel, effect=0.4),
    "gene panel, 3 drivers": make_signal_design(draw_gene_panel, driver_count=3),
    "gene panel, 10 drivers": make_signal_design(draw_gene_panel, driver_count=10),
}
#: In these designs B and C add information, and D does not.
ALTERNATIVES = {
    "narrow, 100": make_scenario_design(NARROW, 100),
    "wide, 70": make_scenario_design(WIDE, 70),
    "medium, 160": make_scenario_design(MEDIUM, 160),
    "medium, 160, binary": make_scenario_design(MEDIUM.vary(prevalence=0.4), 160),
    "medium, 160, survival": make_scenario_design(MEDIUM.vary(event_share=0.5), 160),
    "medium, 160, 40 groups": make_scenario_design(add_repeats(MEDIUM, 4, 0.6), 160),
    "medium, 160, binary, 2 samples each": make_diagnosis_design(MEDIUM, 160, 2),
}
#: In these designs D adds information.
SPARSE_ALTERNATIVES = {
    **make_designs_by_form("1 feature in 2,000", draw_single_marker),
    **make_designs_by_form("common mutation", draw_common_mutation),
    "rare driver": make_signal_design(draw_rare_driver),
    "dense signal": make_signal_design(draw_dense_signal),
    "dense signal, outlier": make_signal_design(draw_dense_signal, "outlier"),
}


def compute_rejection_rate(draw_study, block="D", study_count=STUDY_COUNT):
    """Return the proportion of studies in which ``block`` adds to all the others."""
    rejection_count = 0
    for seed in range(FIRST_SEED, FIRST_SEED + study_count):
        study = draw_study(seed)
        keep = {"kept"} & set(study.blocks)
        table = ob.added_information(study, keep, set(study.blocks) - {block}, seed)
        rejection_count += table["p"].item() <= SIGNIFICANCE_LEVEL
    return rejection_count / study_count


def report_rates(designs, block, study_count=STUDY_COUNT):
    for name, draw_study in designs.items():
        rate = compute_rejection_rate(draw_study, block, study_count)
        print(f"{name:50} {block} {rate:6.1%} of {study_count}", flush=True)


def report_size():
    report_rates(NULLS, "D")
    if os.environ.get("OMIBENCH_STUDIES_DIR"):
        report_rates(REAL_NULLS, "D")


def report_power():
    report_rates(SPARSE_ALTERNATIVES, "D", SPARSE_STUDY_COUNT)
    report_rates(ALTERNATIVES, "C")


def report_time():
    """Time one table in which every block has signal, so that no test stops early."""
    shapes = [
        (80, (10, 20, 300)),
        (250, (20, 10_000, 50_000)),
        (30_000, (5, 15, 25)),
        (50_000, (10, 250, 2900)),
    ]
    generator = np.random.default_rng(0)
    for sample_count, sizes in shapes:
        blocks = {}
        y = generator.normal(size=sample_count)
        for name, size in zip("ABC", sizes, strict=True):
            factor = generator.standard_normal((sample_count, 1), np.float32)
            noise = generator.standard_normal((sample_count, size), np.float32)
            blocks[name] = noise + factor / 2
            y += factor[:, 0]
        study = ob.Study(blocks, y)
        tracemalloc.start()
        start = time.process_time()
        ob.added_information(study)
        seconds = time.process_time() - start
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{sample_count} × {sizes}: {seconds:.2f} s, {peak:.0f} MB", flush=True)


REPORTS = {"size": report_size, "power": report_power, "time": report_time}

if __name__ == "__main__":
    for report_name in sys.argv[1:] or REPORTS:
        REPORTS[report_name]()
