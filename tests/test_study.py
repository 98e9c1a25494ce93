"""Study aligns tables by sample ID, reports exclusions and rejects invalid input."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import omibench_lite as ob
from omibench_lite.data import validation
from omibench_lite.data.duplicates import find_duplicate_indices
from omibench_lite.data.encoding import Encoder
from omibench_lite.data.study import split_blocks
from omibench_lite.outcomes.inference import infer_outcome_type

SAMPLE_COUNT = 40
IDS = [f"TCGA-A{i}" for i in range(SAMPLE_COUNT)]


def make_block(ids=IDS, columns=("g1", "g2", "g3"), seed=0):
    values = np.random.default_rng(seed).normal(size=(len(ids), len(columns)))
    return pd.DataFrame(values, ids, list(columns))


def make_outcome(ids=IDS):
    return make_block(ids, ["age"], seed=1)["age"]


def make_classes(*labels):
    return pd.Series(np.resize(labels, SAMPLE_COUNT), IDS, name="status")


def compute_score(study):
    return ob.evaluate_subsets(study, ob.EarlyIntegration(), cv=2).score(study.blocks)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.permutations(IDS[:8]), min_size=4, max_size=4), st.integers(5, 8))
def test_alignment_ignores_row_order(orders, size):
    rna = make_block()
    protein = make_block(seed=2)
    y = make_outcome()
    person = pd.Series(np.arange(SAMPLE_COUNT) // 2, IDS)
    listed = [order[:size] for order in orders[:2]] + orders[2:]
    study = ob.Study(
        {"rna": rna.loc[listed[0]], "protein": protein.loc[listed[1]]},
        y[listed[2]],
        person[listed[3]],
    )
    ids = study.y.index
    assert set(ids) == set(listed[0]) & set(listed[1])
    assert study.X["rna"].equals(rna.loc[ids])
    assert study.X["protein"].equals(protein.loc[ids])
    assert study.y.equals(y[ids]) and study.groups.equals(person[ids])
    assert sorted(study.account(by_sample=True).index) == IDS[:8]


def test_account_counts_exclusions_by_reason(caplog):
    rna = make_block()
    y = make_outcome()
    rna.iloc[0] = np.nan
    rna.iloc[1, 0] = np.nan
    y.iloc[[2, -1]] = np.nan
    person = pd.Series(IDS, IDS).replace(IDS[3], " ")
    study = ob.Study({"rna": rna, "protein": make_block(IDS[:-3])}, y, person)
    assert study.account()["samples"].to_dict() == {
        "kept": 34,
        "no block 'protein'": 2,
        "no block 'protein', no outcome": 1,
        "no block 'rna'": 1,
        "no outcome": 1,
        "no groups": 1,
    }
    assert "34 of 40 samples" in caplog.text
    assert "left out: 1 with no outcome" in repr(study)
    assert "rna: 3 features, 1 missing values" in repr(study)


def test_incomplete_keep_requires_one_block():
    flags = make_block(IDS[5:-2]) > 0
    study = ob.Study(
        {"a": make_block(IDS[:30]), "b": flags}, make_outcome(), incomplete="keep"
    )
    assert study.account()["samples"].to_dict() == {"kept": 38, "no block at all": 2}
    assert study.blocks["b"].loc[IDS[:5]].isna().all(axis=None)
    assert np.isfinite(compute_score(study))


@pytest.mark.parametrize("wrap", [np.asarray, partial(pd.DataFrame, copy=False)])
def test_study_and_results_are_isolated_from_input_mutation(wrap):
    values = make_block().to_numpy(copy=True)
    y = make_outcome().to_numpy(copy=True)
    study = ob.Study({"rna": wrap(values)}, y)
    expected = compute_score(study)
    values[:] = values[::-1].copy()
    y[:] = 0
    assert compute_score(study) == expected
    unfitted = ob.evaluate_subsets(study, ob.EarlyIntegration(), cv=2)
    study.blocks["rna"].iloc[:5] = 9.0
    study.y.iloc[:5] = 9.0
    assert unfitted.score(["rna"]) == expected


def test_arrays_are_matched_by_row_order():
    study = ob.Study({"rna": make_block().to_numpy()}, make_outcome().tolist())
    assert compute_score(study) == pytest.approx(
        compute_score(ob.Study({"rna": make_block()}, make_outcome()))
    )
    assert "matched by row order: the outcome" in repr(study)
    assert "row order" not in repr(ob.Study({"rna": make_block()}, make_outcome()))


def make_numbered_outcome(ids):
    return make_outcome(pd.Index(ids, name="patient"))


DOTTED = [i.replace("-", ".") for i in IDS]
REFUSED = {
    "transposed": (make_block().T, make_outcome(), "^Transpose block 'x'"),
    "dots": (
        make_block(DOTTED),
        make_outcome(),
        "spelled differently.*'TCGA.A0' and 'TCGA-A0'",
    ),
    "one dot": (
        make_block(DOTTED[:1] + IDS[1:]),
        make_outcome(),
        "spelled differently",
    ),
    "R's X": (make_block(["X4", "X2"]), make_outcome([4, 2]), r"removeprefix\('X'\)"),
    "lost zeros": (
        make_block(["007", "008"]),
        make_outcome([7, 8]),
        "spelled differently",
    ),
    "other IDs": (make_block(["p", "q"]), make_outcome(), "no sample IDs in common"),
    "row numbers": (
        make_block(range(SAMPLE_COUNT)),
        make_outcome(),
        "block 'x' holds row numbers",
    ),
    "R's rows": (
        make_block(),
        make_outcome(list(map(str, range(1, 41)))),
        "holds row numbers",
    ),
    "rows, IDs from 1": (
        make_block(range(SAMPLE_COUNT)),
        make_numbered_outcome(range(1, 41)),
        "row numbers",
    ),
    "rows, small IDs": (
        make_block(range(SAMPLE_COUNT)),
        make_numbered_outcome([7, 3, 9, 1]),
        "row numbers",
    ),
    "fewer rows": (
        make_block(range(SAMPLE_COUNT)),
        make_outcome(range(30)),
        "row numbers",
    ),
    "duplicates": (
        make_block(IDS[:3] * 2),
        make_outcome(),
        "'TCGA-A0'.*more than once.*groups",
    ),
    "padded duplicate": (make_block(["a", "a "]), make_outcome(), "more than once"),
    "missing IDs": (make_block([None, None, *IDS]), make_outcome(), "ID is missing"),
    "blank ID": (make_block(["", *IDS]), make_outcome(["", *IDS]), "ID is missing"),
    "no rows": (make_block([]), make_outcome(), "one sample ID for each row"),
    "short array": (make_block(), np.arange(39.0), "the outcome an index"),
    "sparse": (sparse.eye(SAMPLE_COUNT, format="csr"), make_outcome(), "dense array"),
    "file name": ("rna.csv", make_outcome(), "DataFrame.*got str"),
    "no features": (make_block(columns=[]), make_outcome(), "has no features"),
    "two-level": (pd.concat({"a": make_block()}, axis=1), make_outcome(), "one level"),
    "ID column": (make_block().assign(id=IDS), make_outcome(), "make them the index"),
    "word": (
        make_block().assign(g1=["n.d.", *range(39)]),
        make_outcome(),
        "'g1'.*'n.d.'",
    ),
    "infinity": (
        make_block().assign(g2=[-np.inf, *range(39)]),
        make_outcome(),
        "'g2'.*infinite",
    ),
    "word outcome": (make_block(), pd.Series(["?", *range(39)], IDS), r"also '\?'"),
    "infinite outcome": (
        make_block(),
        pd.Series([np.inf, *range(39)], IDS),
        "infinite",
    ),
    "no outcome": (
        make_block(),
        make_outcome() * np.nan,
        "No sample is complete.*no outcome",
    ),
    "two outcomes": (make_block(), make_block(), r"outcome.*\(40, 3\)"),
    "date outcome": (
        make_block(),
        pd.Series(pd.date_range("2020", periods=SAMPLE_COUNT), IDS),
        "days",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_invalid_tables_raise(case):
    block, y, message = REFUSED[case]
    with pytest.raises(ValueError, match=message):
        ob.Study({"x": block}, y)


def test_array_raises_when_table_orders_differ():
    with pytest.raises(ValueError, match="the outcome an index"):
        ob.Study(
            {"a": make_block(), "b": make_block()[::-1]}, make_outcome().to_numpy()
        )


@pytest.mark.parametrize(
    "blocks", [make_block(), [make_block()], {}, {1: make_block()}]
)
def test_blocks_must_be_named(blocks):
    with pytest.raises(ValueError, match="must map names to tables"):
        ob.Study(blocks, make_outcome())


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        (["1-10", "2-1", "3-1"], ["11-0", "2-1", "3-1"], 2),
        ([11, 2, 3, 4], [5, 4, 3, 2], 3),
        (pd.RangeIndex(4, name="id"), pd.RangeIndex(2, 9, name="id"), 2),
        (range(6), [5, 0, 2], 3),
        ([1.0, 2.0, 3.0], ["3", " 2", "1"], 3),
        (pd.Index([1, 2, 3], dtype="Int64"), pd.Index([3.0, 2], "double[pyarrow]"), 2),
        (["D1-", "D2+", "D2-"], ["D1+", "D2+", "D2-"], 2),
        (pd.CategoricalIndex(["a", "b"]), pd.Index(["b", "a"], "string[pyarrow]"), 2),
    ],
)
def test_valid_ids_are_accepted(first, second, kept):
    assert len(ob.Study({"x": make_block(first)}, make_outcome(second))) == kept


Y = make_outcome()
STATUS = make_classes("ill", "well")
SUBTYPE = make_classes("a", "b", "c")


@pytest.mark.parametrize(
    ("y", "feature"),
    [
        (Y, Y),
        (Y, 7 - 365 * Y),
        (Y, np.exp(Y)),
        (Y, Y.round(1)),
        (Y, Y.astype("float32").mask(Y > 0.5)),
        (Y.convert_dtypes(dtype_backend="pyarrow"), Y),
        (STATUS, STATUS == "ill"),
        (STATUS.astype("category"), STATUS.str.upper()),
        (SUBTYPE, SUBTYPE.map({"a": 2, "b": 0, "c": 1})),
        (SUBTYPE, SUBTYPE == "b"),
        (STATUS[:6].rename("leak"), STATUS),
    ],
)
def test_outcome_copy_in_block_raises(y, feature):
    with pytest.raises(ValueError, match=r"drop\(columns=\['leak'\]\)"):
        ob.Study({"x": make_block().assign(leak=feature)}, y)


def test_features_correlated_with_outcome_are_accepted():
    marker = (STATUS == "ill").astype(int)
    marker.iloc[17] = 1 - marker.iloc[17]
    block = make_block().assign(
        marker=marker, text=marker.map({0: "-", 1: "+"}), flat=1
    )
    block["separates"] = 10 * (STATUS == "ill") + block["g1"]
    assert len(ob.Study({"x": block}, STATUS)) == SAMPLE_COUNT
    assert (
        len(ob.Study({"x": make_block().assign(near=Y + make_block()["g1"] / 10)}, Y))
        == SAMPLE_COUNT
    )


@pytest.mark.parametrize("n", [3, 10, 15, 20, 21])
def test_small_studies_are_accepted(n):
    assert len(ob.Study({"x": make_block(IDS[:n])}, make_outcome(IDS[:n]))) == n


@pytest.mark.parametrize("carriers", [2, 3, 8])
def test_binary_feature_separating_continuous_outcome_is_accepted(carriers):
    driver = (Y.rank(ascending=False) <= carriers).astype(int)
    block = make_block().assign(
        driver=driver, call=driver.map({0: "wild", 1: "mutant"})
    )
    assert len(ob.Study({"x": block}, Y + 5 * driver)) == SAMPLE_COUNT


def test_similar_ids_within_one_table_are_distinct():
    ids = ["a.1", "a_1", "b", "c"]
    blocks = {"x": make_block(ids[1:]), "z": make_block([ids[0], *ids[2:]])}
    assert len(ob.Study(blocks, make_outcome(ids))) == 2


def test_size_limit_raises_before_copy():
    huge = np.broadcast_to(np.float32(0), (1000, 500_001))
    with pytest.raises(ValueError, match="at most 500,000,000 values"):
        ob.Study({"x": huge}, np.arange(1000.0))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_outcome_is_read_from_modality_obs():
    mudata = pytest.importorskip("mudata")
    anndata = pytest.importorskip("anndata")
    rna = anndata.AnnData(make_block(), obs=STATUS.to_frame())
    modalities = {"rna": rna, "protein": anndata.AnnData(make_block(seed=3))}
    for blocks in (modalities, mudata.MuData(modalities)):
        study = ob.Study(blocks, "status")
        assert study.y.to_dict() == STATUS.to_dict()
        assert np.array_equal(study.blocks["rna"], make_block())


def test_chance_match_with_outcome_is_accepted():
    variants = np.random.default_rng(0).integers(2, size=(12, 20_000))
    y = np.arange(12) % 2
    assert (variants == y[:, None]).all(axis=0).any()
    assert len(ob.Study({"snp": variants}, y)) == 12
    person = np.arange(SAMPLE_COUNT) // 10
    sex = pd.DataFrame({"sex": person % 2, "age": 30 + 7 * person}, IDS)
    assert len(ob.Study({"x": sex}, person % 2, person)) == SAMPLE_COUNT


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
@pytest.mark.parametrize("y", [Y, STATUS, STATUS == "ill"])
def test_nullable_dtypes_give_the_same_result(backend, y):
    block = make_block().assign(
        count=range(SAMPLE_COUNT), smoker=make_block()["g1"] > 0, site=SUBTYPE
    )
    block.iloc[0, 0] = block.iloc[1, -1] = np.nan
    plain = [
        block,
        y.mask(y.index == IDS[5]),
        pd.Series(np.arange(SAMPLE_COUNT) // 2, IDS),
    ]
    studies = [
        ob.Study({"x": tables[0]}, *tables[1:])
        for tables in (plain, [t.convert_dtypes(dtype_backend=backend) for t in plain])
    ]
    assert len(studies[1]) == SAMPLE_COUNT - 1
    assert compute_score(studies[1]) == pytest.approx(compute_score(studies[0]))


@pytest.mark.parametrize(
    "y",
    [
        STATUS.astype(pd.CategoricalDtype(["well", "unused", "ill"])),
        STATUS.astype(pd.ArrowDtype(pa.string())),
        STATUS.astype(pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
        make_classes("ill", "well ", " ill", "well"),
        STATUS.to_frame(),
        STATUS.to_dict(),
    ],
)
def test_class_outcome_dtypes_encode_equally(y):
    cleaned = ob.Study({"x": make_block()}, y).y
    outcome_type = infer_outcome_type(cleaned, None)
    assert list(outcome_type.labels) == ["ill", "well"]
    assert list(outcome_type.encode(cleaned)) == [0, 1] * 20


def test_ambiguous_integer_outcome_raises():
    with pytest.raises(ValueError, match="could be classes or amounts"):
        infer_outcome_type(make_classes(1, 2, 3), None)
    assert infer_outcome_type(make_classes(1, 2, 3), "continuous").name == "continuous"
    categories = ob.Study(
        {"x": make_block()}, make_classes(1, 2, 3).astype("category")
    ).y
    assert list(infer_outcome_type(categories, None).labels) == [1, 2, 3]


def test_series_block_and_numeric_text_outcome_are_converted():
    study = ob.Study({"age": make_block()["g1"][::-1], "site": SUBTYPE}, Y.astype(str))
    assert study.X.columns.tolist() == [("age", "g1"), ("site", "status")]
    assert np.allclose(study.y, Y[::-1]) and np.isfinite(compute_score(study))


def test_text_columns_stay_categorical(tmp_path):
    make_block().assign(site=make_classes(1, 2, 3)).to_csv(tmp_path / "clinic.csv")
    clinic = ob.read_table(tmp_path / "clinic.csv", text_columns=["site"])
    study = ob.Study({"clinic": clinic}, Y, groups=clinic["site"])
    model = ob.EarlyIntegration().fit(study.X, study.y, study.groups)
    assert list(model.coef_["clinic"].index[3:]) == ["site=1", "site=2", "site=3"]


def test_group_labels_are_normalized():
    person = pd.Series([1, "1 ", "b", " b"] * 10, IDS)
    assert ob.Study({"x": make_block()}, Y, person).groups.nunique() == 2


@pytest.mark.parametrize("dtype", [bool, "boolean", "bool[pyarrow]"])
def test_take_aligns_boolean_series_by_id(dtype):
    study = ob.Study({"a": make_block(), "b": make_block()}, Y)
    part = study.take((Y > 0)[::-1].astype(dtype)).select(["b"])
    assert part.y.equals(Y[Y > 0]) and part.X["b"].equals(make_block()[Y > 0])
    assert part.size == f"{(Y > 0).sum()} samples" and list(study.blocks) == ["a", "b"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_mudata_with_sparse_and_partly_overlapping_modalities():
    mudata = pytest.importorskip("mudata")
    anndata = pytest.importorskip("anndata")
    rna = make_block(IDS[:35]).clip(lower=0)
    protein = make_block(IDS[:4:-1], ["p1", "p2"])
    modalities = {"rna": anndata.AnnData(rna), "protein": anndata.AnnData(protein)}
    modalities["rna"].X = sparse.csr_matrix(rna.to_numpy())
    data = mudata.MuData(modalities)
    data.obs["status"] = STATUS.astype("category")
    data.obs["person"] = Y.rank() // 2
    study = ob.Study(data, "status", "person")
    assert study.y.to_dict() == STATUS[5:35].to_dict()
    assert np.array_equal(study.X, pd.concat([rna, protein], axis=1).loc[IDS[5:35]])
    assert np.isfinite(compute_score(study))
    with pytest.raises(ValueError, match="one of.*'status'.*got 'Status'"):
        ob.Study(data, "Status")


def test_rare_class_and_single_group_raise():
    with pytest.raises(ValueError, match="class 'rare' has only 1. Merge or drop"):
        compute_score(ob.Study({"x": make_block()}, STATUS.mask(Y == Y.max(), "rare")))
    with pytest.raises(ValueError, match="at least 2 groups.*only 1"):
        compute_score(ob.Study({"x": make_block()}, Y, np.zeros(SAMPLE_COUNT)))


def test_test_set_is_matched_by_feature_and_block():
    train, test = ob.BASELINE.train_test(30, 30, random_state=0)
    reversed_test = ob.Study({b: test.blocks[b].iloc[:, ::-1] for b in "CBA"}, test.y)

    def score_test_set(test):
        return ob.evaluate_subsets(train, ob.EarlyIntegration(), test=test).score("A")

    assert score_test_set(reversed_test) == pytest.approx(score_test_set(test))
    with pytest.raises(ValueError, match=r"lack the block 'C'.*select\(\['A', 'B'\]"):
        score_test_set(test.select(["A", "B"]))


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("dtype", [int, str])
@pytest.mark.parametrize("index_name", [None, "Unnamed: 0"])
def test_row_numbers_beside_numeric_ids_raise(start, dtype, index_name):
    numbers = np.arange(start, start + SAMPLE_COUNT)
    patients = np.random.default_rng(0).permutation(numbers)
    clinical = pd.DataFrame({"patient": patients, "score": Y.to_numpy()})
    clinical.index = pd.Index(numbers, name=index_name).astype(dtype)
    rna = make_block(pd.Index(numbers, name="patient"))
    with pytest.raises(ValueError, match="^Use id_column=.*the outcome"):
        ob.Study({"rna": rna}, clinical["score"])
    corrected = clinical.set_index("patient")["score"]
    with pytest.raises(ValueError, match="^Use id_column='patient'.*'clinical'"):
        ob.Study({"clinical": clinical[["patient"]], "rna": rna}, corrected)
    assert ob.Study({"rna": rna}, corrected).y.equals(corrected[numbers])


def test_row_numbers_matching_feature_names_suggest_id_column():
    block = make_block(IDS[:3], ["2", "3", "5793"])
    metadata = pd.DataFrame({"id": IDS[:3], "age": [50.0, 61, 47]}, ["1", "2", "3"])
    with pytest.raises(ValueError, match="^Use id_column=") as error:
        ob.Study({"x": block}, metadata["age"])
    assert "Transpose" not in str(error.value)


@pytest.mark.parametrize(
    ("actual", "expected", "method"),
    [
        ("a.1", "a-1", "replace('.', '-')"),
        ("7", "007", "zfill(3)"),
        ("a", "A", "upper()"),
    ],
)
def test_misspelled_ids_name_the_correcting_method(actual, expected, method):
    with pytest.raises(ValueError) as error:
        ob.Study({"x": make_block([actual, "Z"])}, make_outcome([expected, "Z"]))
    assert f"{method} for block 'x'" in str(error.value)


def test_predict_accepts_incomplete_blocks_but_not_absent_ids():
    blocks = {"a": make_block(IDS[10:]), "b": make_block(seed=2)}
    study = ob.Study(blocks, Y, incomplete="keep")
    model = ob.EarlyIntegration().fit(study.X, study.y)
    np.testing.assert_allclose(model.predict(study.blocks), model.predict(study.X))
    with pytest.raises(ValueError, match="'TCGA-A0'.*block 'a'"):
        model.predict(blocks)
    empty = {name: t.reindex([*IDS, "blank"]) for name, t in blocks.items()}
    with pytest.raises(ValueError, match="'blank'"):
        model.predict(empty)


@pytest.mark.parametrize("chunk_value_count", [50, 10**6])
def test_float32_is_copied_once_and_then_shared(monkeypatch, chunk_value_count):
    monkeypatch.setattr(validation, "CHUNK_VALUE_COUNT", chunk_value_count)
    rna = make_block(IDS[:4:-1]).astype("float32")
    other = make_block(columns="abcd")
    study = ob.Study({"rna": rna, "other": other}, Y, incomplete="keep")
    pd.testing.assert_frame_equal(study.blocks["rna"], rna.reindex(IDS))
    frame = split_blocks(study.X)["rna"]
    encoded = Encoder.from_table("rna", frame).encode(frame)
    assert encoded.dtype == np.float32
    assert np.shares_memory(encoded, study.blocks["rna"].to_numpy())


def test_find_duplicate_indices_ignores_chance_agreement():
    rng = np.random.default_rng(0)
    y = np.arange(SAMPLE_COUNT) % 2
    expected = np.arange(SAMPLE_COUNT)
    calls = rng.integers(2, size=(SAMPLE_COUNT, 3)).astype(float)
    np.testing.assert_array_equal(find_duplicate_indices([calls], y), expected)
    values = rng.normal(size=(SAMPLE_COUNT, 20))
    values[[6, 7]] = values[2]  # sample 7 has another outcome
    expected[6] = 2
    np.testing.assert_array_equal(find_duplicate_indices([values], y), expected)
