"""Whether the sample size that a pilot recommends has the power that it promises.

Usage: python -m benchmarks.planning [real] [simulated] [width]

Pilots and planned studies are subsamples of real cohorts, which need
OMIBENCH_STUDIES_DIR. The target is a true power of at least 70% for nine in ten real
assays, with a median of at most 92%, when 80% is asked for.
"""

import os
import sys
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import omibench_lite as ob

from .designs import make_real_signal

PILOT_SAMPLE_COUNT = 100
PILOT_COUNT = 5
#: The planned studies of one assay, which are divided equally among its pilots.
STUDY_COUNT = 60
#: Larger subsamples overlap so much that they are nearly the same study every time.
MAX_COHORT_PROPORTION = 2 / 3
#: A smaller cross-validated gain is mostly noise, and needs more than any cohort here.
MIN_PARTIAL_R2 = 0.02
#: The drugs that are outcomes are every eighth of the table, whatever their results.
DRUG_STRIDE = 8
#: Likewise for the proteins that are outcomes.
PROTEIN_STRIDE = 35
MAX_DISTINCT_CORRELATION = 0.999
#: Simulated outcomes have this many signals a block, each on 30 random features.
SIGNAL_COUNT = 1
#: The size of the studies whose confidence interval is predicted.
WIDTH_SAMPLE_COUNT = 200
WIDTH_PILOT_COUNT = 3
WIDTH_STUDIES_PER_PILOT = 2


@dataclass
class Assay:
    """A block of a cohort, to be tested beyond the cohort's other blocks."""

    cohort: ob.Study
    block: str
    keep: tuple[str, ...] = ()


@cache
def read_tables():
    root = Path(os.environ["OMIBENCH_STUDIES_DIR"])
    tumour_files = {"mirna": "*miRNASeq*", "protein": "*RPPA*", "tumour": "*Clinical*"}
    tables = {
        name: ob.read_table(next((root / "linkedomics_brca").glob(pattern)), True)
        for name, pattern in tumour_files.items()
    }
    for name in ("clinical", "genetics", "viability"):
        tables[name] = ob.read_table(root / "cll_drugs" / f"{name}.csv")
    return tables


def build_tumour_assays():
    tables = read_tables()
    tumour = tables["tumour"]
    omics = {name: tables[name] for name in ("mirna", "protein")}
    clinical = {"clinical": tumour[["years_to_birth", "pathologic_stage"]]}
    subtype = tumour["PAM50"].dropna()
    histology = tumour["histological_type"].dropna()
    outcomes = {
        "subtype": subtype,
        "luminal A": subtype == "LumA",
        "luminal B": subtype == "LumB",
        "lobular": histology == "infiltratinglobularcarcinoma",
        "purity": tumour["Tumor_purity"],
        "age": tumour["years_to_birth"],
    }
    for label, y in outcomes.items():
        both = ob.Study(omics, y)
        for name, table in omics.items():
            yield f"{label}: {name} alone", Assay(ob.Study({name: table}, y), name)
            yield f"{label}: {name} beyond the other", Assay(both, name)
    survival = ob.Survival(tumour["overall_survival"], tumour["status"])
    yield "survival: clinical", Assay(ob.Study(clinical, survival), "clinical")
    for name, table in omics.items():
        cohort = ob.Study(clinical | {name: table}, survival)
        yield f"survival: {name} beyond clinical", Assay(cohort, name, ("clinical",))


def build_alzheimers_assays():
    study = ob.datasets.alzheimers()
    covariates = ("age_sex", "apoe")
    for name in ("core_csf", "proteins"):
        cohort = study.select([*covariates, name])
        yield f"impairment: {name} beyond covariates", Assay(cohort, name, covariates)
        yield f"impairment: {name} beyond all", Assay(study, name, covariates)
    for marker in ("tau", "Ab_42"):
        for name in ("apoe", "proteins"):
            blocks = study.select(["age_sex", name]).blocks
            cohort = ob.Study(blocks, study.blocks["core_csf"][marker])
            yield f"{marker}: {name}", Assay(cohort, name, ("age_sex",))
    age = study.blocks["age_sex"]["age"]
    yield (
        "age: proteins",
        Assay(ob.Study(study.select(["proteins"]).blocks, age), "proteins"),
    )


def build_leukaemia_assays():
    tables = read_tables()
    clinical = tables["clinical"]
    blocks = {
        "clinical": clinical[["Gender", "Age4Main"]],
        "ighv": clinical[["IGHV"]],
        "genetics": tables["genetics"],
        "viability": tables["viability"],
    }
    outcomes = dict(tables["viability"].iloc[:, ::DRUG_STRIDE].items())
    outcomes["treatment"] = ob.Survival(clinical["T5"], clinical["treatedAfter"])
    for label, y in outcomes.items():
        names = ["ighv", "genetics"]
        if label == "treatment":
            names.append("viability")
        for name in names:
            cohort = ob.Study({"clinical": blocks["clinical"], name: blocks[name]}, y)
            yield f"{label}: {name}", Assay(cohort, name, ("clinical",))


def build_protein_assays():
    tables = read_tables()
    proteins = tables["protein"]
    for label, y in proteins.iloc[:, ::PROTEIN_STRIDE].items():
        # One antibody may be listed under several genes.
        others = proteins.loc[:, proteins.corrwith(y) < MAX_DISTINCT_CORRELATION]
        blocks = {"mirna": tables["mirna"], "protein": others}
        for name, table in blocks.items():
            yield f"{label}: {name} alone", Assay(ob.Study({name: table}, y), name)


def build_labour_assays():
    study = ob.datasets.labour_onset()
    for name in study.blocks:
        yield f"labour: {name} alone", Assay(study.select([name]), name)
        yield f"labour: {name} beyond the other", Assay(study, name)


def subsample(cohort, sample_count, generator):
    """Draw about ``sample_count`` samples without replacement, as whole groups."""
    if cohort.groups is None:
        return cohort.take(generator.permutation(len(cohort))[:sample_count])
    sizes = cohort.groups.value_counts().sample(frac=1, random_state=generator)
    chosen = sizes.index[sizes.cumsum() - sizes < sample_count]
    return cohort.take(cohort.groups.isin(chosen))


def compute_cox_loss(risk, time, event):
    """Return the negative log partial likelihood for each event."""
    at_risk = time[event, None] <= time
    return special.logsumexp(risk, b=at_risk, axis=1) - risk[event]


def measure_partial_r2(assay):
    """Cross-validate blockwise ridge on the whole cohort, with and without a block."""
    cohort = assay.cohort
    others = [name for name in cohort.blocks if name != assay.block]
    if cohort.y.ndim == 2:
        gain = measure_cox_loss(assay, others) - measure_cox_loss(assay, cohort.blocks)
        return 1 - np.exp(-2 * gain)
    is_continuous = cohort.y.dtype.kind == "f"
    model = ob.BlockwiseRidge(keep=assay.keep)
    subsets = ob.evaluate_subsets(cohort, model, "mse" if is_continuous else "log_loss")
    gain = subsets.score(others) - subsets.score(list(cohort.blocks))
    return gain / subsets.score(others) if is_continuous else 1 - np.exp(-2 * gain)


def measure_cox_loss(assay, names):
    cohort = assay.cohort
    time = cohort.y["time"].to_numpy()
    event = cohort.y["event"].to_numpy(dtype=bool)
    folds = np.random.default_rng(0).permutation(len(cohort)) % 5
    losses = []
    for fold in range(5):
        is_test = folds == fold
        risk = np.zeros(is_test.sum())
        if names:
            X = cohort.select(names).X
            model = ob.BlockwiseRidge(keep=assay.keep if len(names) > 1 else ())
            risk = model.fit(X[~is_test], cohort.y[~is_test]).predict(X[is_test])
        losses.append(compute_cox_loss(np.asarray(risk), time[is_test], event[is_test]))
    return np.concatenate(losses).mean()


def measure_power(draw_study, block, keep, partial_r2, cohort_size):
    """Plan from several pilots, and test studies of the sizes that they recommend."""
    generator = np.random.default_rng(0)
    sizes = [
        ob.estimate_sample_size(
            draw_study(PILOT_SAMPLE_COUNT, generator),
            block,
            partial_r2=partial_r2,
            keep=keep,
        )
        for _ in range(PILOT_COUNT)
    ]
    row = {"least_n": min(sizes), "n": np.median(sizes), "most_n": max(sizes)}
    if row["n"] > MAX_COHORT_PROPORTION * cohort_size:
        return row
    p_values = []
    for seed, size in enumerate(np.resize(sizes, STUDY_COUNT)):
        study = draw_study(size, generator)
        baseline = [name for name in study.blocks if name != block]
        p_values.append(ob.added_information(study, keep, baseline, seed)["p"].item())
    return row | {"power": np.mean(np.array(p_values) <= 0.05)}


def simulate_outcome(form, signal, generator):
    """Draw an outcome whose only cause is ``signal``, which has variance 1."""
    if form == "survival":
        event_time = generator.exponential(np.exp(-0.5 * signal))
        censoring_time = generator.exponential(0.7, len(signal))
        time = np.minimum(event_time, censoring_time)
        return ob.Survival(time, event_time <= censoring_time)
    logits = compute_logits(form, signal)
    codes = (logits + generator.gumbel(size=logits.shape)).argmax(axis=1)
    return np.array(["low", "middle", "high"])[codes]


def compute_logits(form, signal):
    if form == "binary":
        return np.column_stack([np.zeros_like(signal), signal - 1])
    return np.outer(signal, [-0.6, 0, 0.6])


def compute_true_partial_r2(form, signal):
    if form == "groups":
        return 0.5**2 / (0.5**2 + 1)
    if form == "survival":
        signal = np.tile(signal, 10)
        y = simulate_outcome(form, signal, np.random.default_rng(0))
        follow_up = (y["time"].to_numpy(), y["event"].to_numpy(dtype=bool))
        null_loss = compute_cox_loss(np.zeros_like(signal), *follow_up)
        gain = (null_loss - compute_cox_loss(0.5 * signal, *follow_up)).mean()
    else:
        probabilities = special.softmax(compute_logits(form, signal), axis=1)
        null_loss = special.entr(probabilities.mean(axis=0)).sum()
        gain = null_loss - special.entr(probabilities).sum(axis=1).mean()
    return 1 - np.exp(-2 * gain)


def draw_simulated_study(values, signal, form, sample_count, generator):
    rows = generator.permutation(len(values))[:sample_count]
    if form != "groups":
        y = simulate_outcome(form, signal[rows], generator)
        return ob.Study({"assay": values[rows]}, y)
    # Two samples of each tumour differ by assay noise, and share half of their error.
    groups = np.arange(sample_count) // 2
    errors = generator.normal(size=(2, sample_count))
    y = 0.5 * signal[rows[groups]] + (errors[0] + errors[1, groups]) / np.sqrt(2)
    noise = generator.normal(0, 0.2, (sample_count, values.shape[1]))
    features = values[rows[groups]] + noise * np.nanstd(values, axis=0)
    return ob.Study({"assay": features}, y, groups)


def print_summary(label, powers):
    print(
        f"{label}: {len(powers)} assays; power of at least 70% in "
        f"{(powers >= 0.7).sum()}; median {powers.median():.0%}, "
        f"lowest {powers.min():.0%}"
    )


def report_real():
    """Report the power on real outcomes, apart for those that tuned the formula."""
    tuning = (build_tumour_assays, build_alzheimers_assays)
    validation = (build_protein_assays, build_leukaemia_assays, build_labour_assays)
    rows = {}
    for build_assays in tuning + validation:
        for name, assay in build_assays():
            partial_r2 = measure_partial_r2(assay)
            rows[name] = {
                "tuning": build_assays in tuning,
                "features": assay.cohort.blocks[assay.block].shape[1],
                "cohort": len(assay.cohort),
                "partial_r2": partial_r2,
            }
            if partial_r2 >= MIN_PARTIAL_R2:
                rows[name] |= measure_power(
                    partial(subsample, assay.cohort),
                    assay.block,
                    assay.keep,
                    partial_r2,
                    len(assay.cohort),
                )
            print(name, *(f"{k}={v:.3g}" for k, v in rows[name].items()), flush=True)
    table = pd.DataFrame.from_dict(rows, orient="index")
    measured = table.dropna(subset="power")
    print(f"{len(table) - len(measured)} assays need more than their cohort can show.")
    print_summary("All", measured["power"])
    print_summary("Not used for tuning", measured.loc[~measured["tuning"], "power"])
    print_summary("Over 50 features", measured.loc[measured["features"] > 50, "power"])


def report_simulated():
    """Report the power on real features, with outcomes of a known partial R²."""
    rows = {}
    for block in ("mirna", "protein"):
        table = read_tables()[block]
        table = table.loc[:, table.std() > 0]
        for seed in range(SIGNAL_COUNT):
            signal = make_real_signal(table, seed).to_numpy()
            for form in ("binary", "three classes", "survival", "groups"):
                partial_r2 = compute_true_partial_r2(form, signal)
                rows[form, block, seed] = {"partial_r2": partial_r2} | measure_power(
                    partial(draw_simulated_study, table.to_numpy(), signal, form),
                    "assay",
                    (),
                    partial_r2,
                    len(table),
                )
    table = pd.DataFrame.from_dict(rows, orient="index").sort_index()
    print(table.round(3).to_string())
    print_summary("Simulated outcomes", table["power"].dropna())


def measure_width(study, assay):
    """Return the width of the block's cross-validation interval for its ablation."""
    metric = "r2" if study.y.dtype.kind == "f" else "log_loss"
    subsets = ob.evaluate_subsets(study, ob.BlockwiseRidge(keep=assay.keep), metric)
    estimate = subsets.contrast(assay.block)
    return estimate.high - estimate.low


def report_width():
    """Compare the interval's width in subsamples with that in a pilot's scenario."""
    assays = dict(build_tumour_assays()) | dict(build_alzheimers_assays())
    names = [
        "purity: mirna beyond the other",
        "age: protein alone",
        "impairment: core_csf beyond covariates",
        "impairment: proteins beyond all",
        "Ab_42: proteins",
    ]
    generator = np.random.default_rng(0)
    for name in names:
        assay = assays[name]
        draw_study = partial(subsample, assay.cohort, generator=generator)
        actual = np.median(
            [
                measure_width(draw_study(WIDTH_SAMPLE_COUNT), assay)
                for _ in range(WIDTH_PILOT_COUNT * WIDTH_STUDIES_PER_PILOT)
            ]
        )
        ratios = []
        for _ in range(WIDTH_PILOT_COUNT):
            scenario = ob.Scenario.from_study(draw_study(PILOT_SAMPLE_COUNT))
            seeds = generator.integers(2**31, size=WIDTH_STUDIES_PER_PILOT).tolist()
            studies = (scenario.sample(WIDTH_SAMPLE_COUNT, seed) for seed in seeds)
            ratios.append(
                np.median([measure_width(s, assay) for s in studies]) / actual
            )
        print(
            f"{name:40} width {actual:.3f}; predicted / actual",
            np.sort(ratios).round(2),
        )


REPORTS = {"real": report_real, "simulated": report_simulated, "width": report_width}

if __name__ == "__main__":
    for report_name in sys.argv[1:] or REPORTS:
        REPORTS[report_name]()
