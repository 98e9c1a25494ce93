"""Run the code blocks of book/your-data.md on small files."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import omibench_lite as ob

PAGE = Path(__file__).resolve().parents[1] / "book" / "your-data.md"
MUTATIONS = """#version 2.4
Hugo_Symbol,Variant_Classification,Tumor_Sample_Barcode
TP53,Missense_Mutation,01
TP53,Nonsense_Mutation,01
KRAS,Missense_Mutation,02
TP53,Silent,03
"""


@pytest.fixture
def run_recipe(tmp_path, monkeypatch):
    """Return a function that writes files and executes the code of one section.

    The files are given with commas, which become tabs unless the file is a CSV.
    """
    monkeypatch.chdir(tmp_path)

    def run_recipe(heading, files):
        for name, text in files.items():
            Path(name).write_text(text if ".csv" in name else text.replace(",", "\t"))
        section = PAGE.read_text(encoding="utf-8").split(f"### {heading}\n")[1]
        variables = {"ob": ob, "pd": pd}
        for code in re.findall(r"```python\n(.*?)```", section.split("\n##")[0], re.S):
            exec(code, variables)
        return variables

    return run_recipe


def test_samples_argument_selects_columns_and_rows(run_recipe):
    variables = run_recipe(
        "Choosing the samples",
        {
            "proteinGroups.txt": "Protein IDs,Score,LFQ intensity A,iBAQ A\nP1,9,5,6\n",
            "npx.csv": "Study,\nNPX,\nPanel,Heart\nAssay,IL6\nUniprot,P05231\n"
            "P01,1.5\nP02,2.5\nLOD,0.5\n",
        },
    )
    assert variables["protein"].to_dict() == {"P1": {"A": 5}}
    assert variables["npx"].to_dict() == {"IL6": {"P01": 1.5, "P02": 2.5}}


def test_long_table_is_pivoted_with_text_ids(run_recipe):
    files = {"long.tsv": "gene,sample,value\ng,007,1\nh,007,2\ng,7,3\n"}
    np.testing.assert_equal(
        run_recipe("Long tables", files)["block"].to_dict(),
        {"g": {"007": 1, "7": 3}, "h": {"007": 2, "7": np.nan}},
    )


def test_mutation_lists_keep_samples_without_mutations(run_recipe):
    sequenced = "sample\n01\n02\n03\n04\n"
    files = {"mutations.maf": MUTATIONS, "sequenced.tsv": sequenced}
    assert run_recipe("Mutation lists", files)["mutated"].to_dict() == {
        "KRAS": {"01": 0, "02": 1, "03": 0, "04": 0},
        "TP53": {"01": 1, "02": 0, "03": 0, "04": 0},
    }


def test_mutation_list_with_mismatched_ids_raises(run_recipe):
    files = {"mutations.maf": MUTATIONS, "sequenced.tsv": "sample\nS01\n"}
    with pytest.raises(AssertionError, match="spell the IDs differently"):
        run_recipe("Mutation lists", files)


def test_barcodes_are_reduced_to_patient_and_tissue(run_recipe):
    a = "TCGA-AA-0001"
    b = "TCGA-AA-0002"
    variables = run_recipe(
        "Patient and sample barcodes",
        {
            "tcga_rna.tsv": f"gene,{a}-01A-11R,{a}-01B-21R,{a}-11A-11R,{b}-01A-11R,"
            f"{b}-06A-11R\ng,2,4,100,7,50\n",
            "patients.tsv": f"PATIENT_ID,STAGE\n{a},I\n{b},II\n",
        },
    )
    by_patient = variables["by_patient"]
    by_sample = variables["by_sample"]
    assert by_patient.X["rna", "g"].to_dict() == {a: 3, b: 7}
    assert by_patient.y.to_dict() == {a: "I", b: "II"}
    assert by_sample.y.to_dict() == {
        f"{a}-01": "tumour",
        f"{a}-11": "normal",
        f"{b}-01": "tumour",
    }
    assert list(by_sample.groups) == [a, a, b]


def test_geo_characteristics_are_parsed_by_key(run_recipe):
    text = (
        '!Series_title,"A study"\n\n'
        '!Sample_geo_accession,"GSM7","GSM8","GSM9"\n'
        '!Sample_characteristics_ch1,"age: 30","arm: drug: low","age: 52"\n'
        '!Sample_characteristics_ch1,"arm: placebo","","arm: placebo"\n'
        "!series_matrix_table_begin\n"
        '"ID_REF","GSM7","GSM8","GSM9"\n"probe",1.5,2.5,3.5\n'
        "!series_matrix_table_end\n"
    )
    variables = run_recipe("GEO characteristics", {"series_matrix.txt": text})
    values = ob.read_table("series_matrix.txt", features_in_rows=True)
    assert values["probe"].to_dict() == {"GSM7": 1.5, "GSM8": 2.5, "GSM9": 3.5}
    assert variables["traits"].index.tolist() == values.index.tolist()
    assert variables["traits"]["arm"].tolist() == ["placebo", "drug: low", "placebo"]
    np.testing.assert_array_equal(variables["age"], [30, np.nan, 52])


def test_somascan_headers_are_merged_and_controls_excluded(run_recipe):
    text = (
        "^HEADER\n!Version,1.2\n^COL_DATA\n!Name,SeqId,Target\n^TABLE_BEGIN\n"
        ",,,SeqId,10-1,20-2\n,,,Target,IL6,TNF\n"
        "PlateId,SampleId,SampleType\n"
        "P1,007,Sample,,1.5,2.5\nP1,QC,Calibrator,,9,9\n,008,Sample,,3.5,4.5\n"
    )
    assert run_recipe("SomaScan", {"plate.adat": text})["protein"].to_dict() == {
        "10-1": {"007": 1.5, "008": 3.5},
        "20-2": {"007": 2.5, "008": 4.5},
    }


def test_mwtab_measurements_are_extracted(run_recipe):
    text = (
        "#METABOLOMICS WORKBENCH\nMS_METABOLITE_DATA:UNITS,uM\n"
        "MS_METABOLITE_DATA_START\nSamples,A,B\nFactors,Diet:fat,Diet:chow\n"
        "alanine,1.5,\nserine,3.5,4.5\nMS_METABOLITE_DATA_END\n"
        "METABOLITES_START\nmetabolite_name,mz\nalanine,90\nMETABOLITES_END\n#END\n"
    )
    variables = run_recipe("Metabolomics Workbench", {"mwtab.txt": text})
    np.testing.assert_equal(
        variables["metabolites"].to_dict(),
        {"alanine": {"A": 1.5, "B": np.nan}, "serine": {"A": 3.5, "B": 4.5}},
    )


def test_gdc_rows_are_combined_into_survival_outcome(run_recipe):
    text = (
        "cases.submitter_id,demographic.vital_status,demographic.days_to_death,"
        "diagnoses.days_to_last_follow_up,treatments.treatment_type\n"
        "A,Dead,400,100,Surgery\nA,Dead,400,100,Radiation\n"
        "B,Alive,'--,'--,Surgery\nB,Alive,'--,900,Radiation\n"
        "C,Dead,'--,50,Surgery\n"
    )
    outcome = run_recipe("GDC clinical tables", {"clinical.tsv": text})["outcome"]
    np.testing.assert_equal(
        outcome["time"].to_dict(), {"A": 400, "B": 900, "C": np.nan}
    )
    assert outcome["event"].tolist() == [True, False, True]


# From "Building a study" on, each block continues from those before it.


def write_cohort(prefix, sample_count, seed):
    """The last sample repeats the first, and the second has an unknown status."""
    rng = np.random.default_rng(seed)
    rows = np.arange(sample_count) % (sample_count - 1)
    ids = [f"{prefix}S{i}" for i in range(sample_count)]
    signal = rng.normal(size=sample_count)
    rna = pd.DataFrame(
        8 + signal[:, None] + rng.normal(size=(sample_count, 12))
    ).assign(flat=1)
    clinical = pd.DataFrame(
        {
            "age": rng.integers(30, 80, sample_count),
            "sex": rng.choice(["f", "m"], sample_count),
            "score": 3 * signal + rng.normal(size=sample_count),
            "days": rng.exponential(500 * np.exp(-signal)).round(),
            "status": [
                "dead",
                "unknown",
                *rng.choice(["dead", "alive"], sample_count - 2),
            ],
            "patient": [f"P{i // 2}" for i in range(sample_count)],
            "hospital": np.where(signal > 0, "north", "south"),
        }
    )
    clinical = clinical.iloc[rows].set_axis(ids).rename_axis("sample")
    rna = rna.iloc[rows].set_axis(ids).add_prefix("g").rename_axis(columns="gene")
    clinical.to_csv(f"{prefix}clinical.csv")
    rna.T.to_csv(f"{prefix}rna.tsv", sep="\t")
    return clinical, rna


def extract_code_blocks(with_mudata):
    text = PAGE.read_text(encoding="utf-8").partition("## Building a study\n")[2]
    blocks = re.findall(r"```python\n(.*?)```", text, re.S)
    return [code for code in blocks if ("mdata" in code) == with_mudata]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """Return the variables that the page's examples define."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("page"))
        write_cohort("", 60, 0)
        write_cohort("new_", 30, 1)
        pd.Series(["a", "b"] * 30, name="subtype").to_csv("subtypes.csv")
        variables = {"ob": ob, "pd": pd}
        for code in extract_code_blocks(with_mudata=False):
            exec(code, variables)
    return SimpleNamespace(**variables)


def test_unknown_status_is_excluded(examples):
    assert len(examples.study) == 60 and len(examples.survival) == 59
    assert (
        examples.survival.y["event"].sum()
        == (examples.clinical["status"] == "dead").sum()
    )


def test_duplicate_samples_are_listed_and_reported(examples):
    assert list(examples.copies) == ["S0", "S59"]
    assert "entered twice" in examples.gains.caption


def test_arrays_are_matched_by_order(examples):
    assert list(examples.by_order.y[["S0", "S1"]]) == ["a", "b"]
    assert "row order" in repr(examples.by_order)


@pytest.mark.filterwarnings("ignore:::mudata")
def test_anndata_and_mudata(examples):
    anndata = pytest.importorskip("anndata")
    mudata = pytest.importorskip("mudata")
    rna = anndata.AnnData(examples.rna, obs=examples.clinical[["score", "patient"]])
    rna.layers["logged"] = np.log1p(rna.X)
    variables = vars(examples) | {"mdata": mudata.MuData({"rna": rna})}
    (code,) = extract_code_blocks(with_mudata=True)
    exec(code, variables)
    assert variables["from_mudata"].size == examples.visits.size
    np.testing.assert_allclose(variables["from_anndata"].X, examples.rna)
    np.testing.assert_allclose(variables["from_layer"].X, np.log1p(examples.rna))


def test_check_study_detects_site_effect(examples):
    assert list(examples.checks.query("not passed").index) == [("site", "outcome")]


def test_keep_and_prepare_are_applied(examples):
    for table in (examples.gains, examples.filtered, examples.held_out):
        assert list(table.index) == ["rna"] and table.low["rna"] > 0
    assert examples.tests.p_adjusted["rna"] < 0.05
    assert "Every model holds clinical" in examples.comparison.table().caption
    assert (
        len(examples.largest) == 10
        and ("rna", "gflat") not in examples.model.coef_.index
    )


def test_loaded_model_reproduces_predictions(examples):
    assert examples.predicted.corr(examples.new_clinical["score"]) > 0.8
    assert examples.loaded.predict(examples.new).equals(examples.predicted)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rna: 2**rna, "'rna'"),
        (lambda rna: rna.drop(columns="g0"), "'rna'.*'g0'"),
        (lambda rna: rna[1:], "'new_S0'"),
    ],
)
def test_predict_rejects_mismatched_samples(examples, change, message):
    with pytest.raises(ValueError, match=message):
        examples.model.predict(examples.new | {"rna": change(examples.new_rna)})


def test_many_outcomes_recipe_finds_the_informative_block(run_recipe):
    rng = np.random.default_rng(0)
    samples = [f"P{index}" for index in range(80)]
    rna, protein, noise = (
        pd.DataFrame(rng.normal(size=(80, 3)), samples, ["a", "b", "c"])
        for _ in range(3)
    )
    responses = (noise + 2 * rna * [1, 0, 0] + 2 * protein * [0, 1, 0]).iloc[:, :2]
    responses.iloc[:5, 0] = np.nan
    tables = {"rna": rna, "protein": protein, "responses": responses}
    files = {f"{k}.csv": v.to_csv(index_label="sample") for k, v in tables.items()}
    fdr = run_recipe("Many outcomes", files)["fdr"]
    assert (fdr < 0.01).to_numpy().tolist() == [[True, False], [False, True]]
