"""read_table: accepted layouts, refusals, and the remedies that its errors suggest."""

import ast
import doctest
import gzip
import re
import sys
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest

from omibench_lite import Survival, read_table
from omibench_lite.io.parsing import cells as cells_module
from omibench_lite.io.parsing import delimited

EXPECTED = pd.DataFrame(
    {"g1": [1.5, np.nan, 3], "g2": [-2, 0.25, 4]},
    index=pd.Index(["007", "NA", "1e5"], name="sample"),
)
PLAIN = "id,g1,g2\n007,1.5,-2\nNA,,0.25\n1e5,3,4\n"
ROWS = {"features_in_rows": True}
MAX_MESSAGE_LENGTH = 450

each_orientation = pytest.mark.parametrize("features_in_rows", [False, True])


@pytest.fixture
def read_text(tmp_path):
    """Return a function that writes text to block.csv and reads that file."""

    def read_text(text, **options):
        path = tmp_path / "block.csv"
        path.write_bytes(text.encode(options.get("encoding", "utf-8")))
        return read_table(path, **options)

    return read_text


@pytest.fixture
def get_error(read_text):
    """Return a function that returns the error message for a text."""

    def get_error(text, **options):
        with pytest.raises(ValueError, match="block.csv") as error:
            read_text(text, **options)
        assert len(str(error.value)) <= MAX_MESSAGE_LENGTH
        return str(error.value)

    return get_error


def parse_remedy(message, parameter=r"\w+"):
    """Return the first keyword arguments in a message, as a reader would paste them."""
    source = message[re.search(rf"\b{parameter}=", message).start() :]
    for end in range(len(source), 0, -1):
        try:
            call = ast.parse(f"dict({source[:end].rstrip('.')})", mode="eval").body
            return {item.arg: ast.literal_eval(item.value) for item in call.keywords}
        except SyntaxError, ValueError:
            continue
    raise AssertionError(f"No valid argument in {message!r}")


def set_batch_cell_count(monkeypatch, cell_count):
    for module in cells_module, delimited:
        monkeypatch.setattr(module, "BATCH_CELL_COUNT", cell_count)


def save_workbook(path, rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(path)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (PLAIN, {}),
        ("\ufeff" + PLAIN.replace("\n", ",\r\n") + ",,,\r\n", {}),
        (PLAIN.replace(",", " , "), {}),
        (PLAIN.replace(",", "\t"), {}),
        (PLAIN.replace(",", ";").replace(".", ","), {}),
        (PLAIN.replace("-", "−"), {}),
        (PLAIN, {"encoding": "utf-16"}),
        ("# run 1, plate 2, raw\nMy study,,\n\n" + PLAIN, {}),
        ("# made by a tool\n#OTU " + PLAIN, {}),
        ("#OTU " + PLAIN.replace("\n", ",\n"), {}),
        ("#Who,Gene one,Gene two\n#TEXT,REAL,REAL\nPATIENT_" + PLAIN, {}),
        ("!Sample_name,a,b\n" + PLAIN.replace("id", "ID_REF"), {}),
        (PLAIN.replace("g2\n", "g2\n#q2:types,numeric,numeric\n"), {}),
        (PLAIN.replace(",,", ",[Not Available],"), {}),
        (PLAIN.replace(",,", ",'--,"), {}),
        (PLAIN.replace("\n", "\r"), {}),
        ('# a 5" plate, "unclosed\n' + PLAIN + "!table_end,,\n", {}),
        ("title\n" * 300 + PLAIN + "blank,,\n" * 400, {"samples": "[^b].*"}),
        (PLAIN + "blank,low,\n", {"samples": ["1e5", "NA", "007"]}),
        (PLAIN + "blank,low,\n", {"samples": r"\d.*|NA"}),
        (PLAIN.replace(",,", ",<LOD,"), {"na_values": "<LOD"}),
        (PLAIN.replace(",,", ",-999.0,"), {"na_values": [-999]}),
        (PLAIN.replace(",,", ",-Inf,"), {"na_values": ["Inf", "-Inf"]}),
        ('"g1" "g2"\n"007" 1.5 -2\n"NA" NA 0.25\n"1e5" 3 4\n', {}),
        (",g1,id,g2\n1,1.5,007,-2\n2,NA,NA,0.25\n3,3,1e5,4\n", {"id_column": "id"}),
        ("007,NA,1e5,x\n1.5,,3,g1\n-2,0.25,4,g2\n", {**ROWS, "id_column": "x"}),
        ("007\tNA\t1e5\ng1\t1.5\tNA\t3\ng2\t-2\t0.25\t4\n", ROWS),
        (
            "Geneid,Entrez_Gene_Id,Chr,Start,End,Length,note,007,NA,1e5\n"
            "g1,7157,1,10,20,11,kinase,1.5,,3\ng2,672,X,5;9,7;12,7,,-2,0.25,4\n",
            ROWS,
        ),
        (
            "gene,EG,007,NA,1e5\ng1,7157,1.5,,3\ng2,672,-2,0.25,4\n",
            {**ROWS, "annotation_columns": ["EG"]},
        ),
        (
            "Group,Genes,NCBI_tax_id,N.Sequences,007,NA,1e5\n"
            "g1,TP53,2,5,1.5,,3\ng2,7157,2|976,5,-2,0.25,4\n",
            {**ROWS, "id_column": "Group"},
        ),
        (
            "gene,007,NA,1e5\nN_unmapped,9,9,9\ng1,1.5,,3\ng2,-2,0.25,4\n"
            "__too_low_aQual,8,8,8\n",
            ROWS,
        ),
        (
            "#1.3\n2,3,1,2\nid,symbol,007,NA,1e5\nsex,na,F,M,F\ndose,na,1,2,3\n"
            "g1,A,1.5,,3\ng2,B,-2,0.25,4\n",
            ROWS,
        ),
        (
            "Protein,Score,LFQ 007,LFQ NA,Flag,LFQ 1e5,Top LFQ 007\n"
            "g1,9.5,1.5,,+,3,1\ng2,8.5,-2,0.25,,4,1\n",
            {**ROWS, "samples": "LFQ (.*)"},
        ),
    ],
)
@pytest.mark.parametrize("batch_cell_count", [1, delimited.BATCH_CELL_COUNT])
def test_layouts_give_identical_table(
    read_text, monkeypatch, text, options, batch_cell_count
):
    set_batch_cell_count(monkeypatch, batch_cell_count)
    pd.testing.assert_frame_equal(read_text(text, **options), EXPECTED)


@pytest.mark.parametrize(
    ("text", "options", "pattern"),
    [
        ("", {}, "no table"),
        ("id,a,b\n", {}, "empty.*line 1"),
        ('!title\tx\n"ID_REF"\t"A"\t"B"\n!end\n', ROWS, "empty.*GEO.*supplementary"),
        (PLAIN + "007,1,2\n", {}, "'007'.*lines 2 and 5"),
        (PLAIN + "007,1.5,-2\n", {}, "'007'.*lines 2 and 5"),
        ("id,a,b\nA,x,1\nA,y,1\n", {"annotation_columns": ["b"]}, "'A'.*lines 2 and 3"),
        ("gene,A,A\ng,1,2\n", ROWS, "'A'.*columns 2 and 3"),
        (PLAIN + ",1,2\n", {}, "line 5"),
        (PLAIN + "Total,1,2\n", {}, "'Total'"),
        (PLAIN + "x,1,2\ny,1,2\nz,1\n", {}, "line 7 has 2"),
        (PLAIN + "x,1,2\ny,1,2\nz,1,2,3\n", {}, "line 7 has 4"),
        ('id,a,b\nx,"one\ntwo",1\ny,a,2\nw,b,3\nz,1\n', {}, "line 6 has 2"),
        (PLAIN + 'x,1,2\ny,1,"2\n', {}, "line 6.*quote"),
        ('id,site,a\nw,lung,1\nx,",2\ny,",3\nz,gut,4\n', {}, "line 3.*quote"),
        (PLAIN + "x,low,2\n", {}, "'g1'.*'low'.*'x'.*na_values"),
        ("gene,A,B,C\ng,1,2,low\nh,1,2,3\n", ROWS, "'g'.*'low'.*'C'"),
        ("gene,A,B,C\ng,1,fail,3\nh,1,fail,3\n", ROWS, "'fail'.*'B'"),
        ("id,a\nx,(2.5)\ny,1.5\n", {}, r"'a'.*'\(2.5\)'.*plain number"),
        ("id,a\nx,TRUE\ny,2\n", {}, "'a'.*'TRUE'.*'x'"),
        (PLAIN + "x,-Inf,2\n", {}, "'g1'.*infinite.*'x'"),
        ("id;a\nx;1.234\ny;12\n", {}, "'1.234'.*decimal="),
        ("id\ta\nx\t1,234\ny\t12\n", {}, "'1,234'.*decimal="),
        ("id\ta\tb\nx\t1,234\t0.5\n", {}, "'a'.*'1,234'.*thousands"),
        ("gene,A,B\ng,1,2\nTotal,1,2\n", ROWS, "'Total'.*line 3"),
        ("gene,A,B\n,mg,mg\ng,1,2\n", ROWS, "line 2"),
        ("id,a,,b\nx,1,2,3\n", {}, "column 3"),
        ("id,a,b,c\nx,1,2\ny,1,2\n", {}, "line 1 has 4"),
        ("x,1.5,2\ny,2.5,3\n", {}, "header_line=1"),
        ("TP53,tumour protein,4,0,9\nESR1,receptor,1,7,2\n", ROWS, "header_line=1"),
        ("TP53\t4\nESR1\t1\n", ROWS, "header_line=1"),
        ("S1,S2\n1.5,2.5\n1.1,2.2\n", ROWS, "'S1'.*1.5.*feature names"),
        ("S1,S2\n15,25\n11,22\n", ROWS, "'S1'.*15.*feature names"),
        ("ill,well\n1.5,2.5\n1.1,2.2\n", ROWS, "'ill'.*1.5.*feature names"),
        ("Length,A\n2512,1.5\n630,2.5\n", ROWS, "'Length'.*feature names"),
        ("ill,well\n0,25\n0,22\n7,1\n", ROWS, "'ill'.*feature names"),
        ("TP53,ESR1\n1.532,2.5\n1.1,2.2\n", {}, "'TP53'.*1.532.*sample IDs"),
        (PLAIN, {"samples": ["007", "7"]}, "samples.*'7'"),
        (PLAIN, {"samples": "00"}, "samples='00'"),
        (PLAIN, {"samples": "(0)(07)"}, r"samples='\(0\)\(07\)'"),
        (PLAIN, {"samples": "(007"}, r"samples='\(007'"),
        (PLAIN, {"samples": []}, "0 samples.*samples="),
        ("gene,A_1,A_2\ng,1,2\n", {**ROWS, "samples": "(.)_."}, "'A'.*columns 2 and 3"),
        (PLAIN, {"id_column": "ID"}, "id_column.*'ID'"),
        (PLAIN, {"text_columns": ["g3"]}, "text_columns.*'g3'"),
        (PLAIN, {"annotation_columns": ["g3"]}, "annotation_columns.*'g3'"),
        (PLAIN, {"header_line": 9}, "header_line=9"),
        (PLAIN, {"header_line": 0}, "header_line.*0"),
        (PLAIN, {"decimal": ";"}, "decimal.*';'"),
    ],
)
def test_invalid_input_raises(get_error, text, options, pattern):
    assert re.search(pattern, get_error(text, **options))


CODES = "id,who\nA,7.1\nB,7.10\n"
CENSORED = "drug,link,A,B,C\nd,see table,<1,2,3\n"
FIRST = r"\w+"


@pytest.mark.parametrize(
    ("text", "options", "parameter", "expected"),
    [
        (CODES, {}, FIRST, {"who": {"A": "7.1", "B": "7.10"}}),
        (CODES, {}, "decimal", {"who": {"A": 7.1, "B": 7.1}}),
        ("x,A,B\nv,7.1,7.10\n", ROWS, FIRST, {"v": {"A": "7.1", "B": "7.10"}}),
        (CENSORED, ROWS, FIRST, {"d": {"A": np.nan, "B": 2.0, "C": 3.0}}),
        ("id;a\nA;1,234\n", {}, FIRST, {"a": {"A": 1.234}}),
        ("id,a\nA,-inf\n", {}, FIRST, {"a": {"A": np.nan}}),
        ("row,11,12\ng,1,2\n", ROWS, FIRST, {"g": {"11": 1.0, "12": 2.0}}),
        ("gene,A,B\ng,1,2.5\n", ROWS, "annotation_columns", {"g": {"A": 1, "B": 2.5}}),
        (
            "id,a,a\nA,1,1\nB,2,2b\n",
            {},
            FIRST,
            {"a": {"A": 1.0, "B": 2.0}, "a.1": {"A": "1", "B": "2b"}},
        ),
        (
            "id,a\nA,1\nB,nd\nC,?\n",
            {"na_values": ["?"]},
            FIRST,
            {"a": {"A": 1.0, "B": np.nan, "C": np.nan}},
        ),
        (
            "panel,lipid,lipid\nid,TG,LDL\nA,1,2\n",
            {},
            FIRST,
            {"TG": {"A": 1.0}, "LDL": {"A": 2.0}},
        ),
        (
            "gene,A,A_pval,B,B_pval\ng,0.4,0.01,0.5,0.02\n",
            ROWS,
            FIRST,
            {"g": {"A": 0.4, "B": 0.5}},
        ),
        (
            "id,Total Count,A Count,B Count,A Intensity,B Intensity\np,7,3,4,1.5,2.5\n",
            ROWS,
            FIRST,
            {"p": {"A": 1.5, "B": 2.5}},
        ),
        (
            ",patient,score\n1,2,20.5\n2,1,10.5\n",
            {},
            FIRST,
            {"score": {"2": 20.5, "1": 10.5}},
        ),
        (
            "case,days,treatment\nA,410,drug\nA,410,surgery\nB,'--,drug\nB,'--,none\n",
            {},
            FIRST,
            {"days": {"A": 410.0, "B": np.nan}},
        ),
    ],
)
def test_suggested_argument_gives_expected_values(
    read_text, get_error, text, options, parameter, expected
):
    remedy = parse_remedy(get_error(text, **options), parameter)
    table = read_text(text, **options | remedy)
    np.testing.assert_equal(table.to_dict(), expected)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("protein,hits,A\np,3,1.5\nq,3,2\n", ROWS, ["A"]),
        ("A,B,x\n1.5,2,g\n2.5,3,h\n", ROWS, ["A", "B"]),
        ("study,id,a\nx,A,1\nx,B,2\n", {}, ["A", "B"]),
        ("patient,id,a\nx,A,1\nx,B,2\ny,C,1\ny,D,2\n", {}, ["A", "B", "C", "D"]),
        ("gene,A,B\ng,1,2\ng,3,4\nh,5,6\n", {}, ["A", "B"]),
        ("x,A,B\nage,61,50\nsex,F,M\nbmi,20,30\n", {}, ["A", "B"]),
        ("#SampleID,site\n#q2:types,text\nA,gut\n", {}, ["A"]),
        ("#Code,Place\nwho,site\nA,gut\n", {}, ["A"]),
        ("#gene,ill,well\ngene,1,2\ng,3,4\n", ROWS, ["ill", "well"]),
        ("id,a,b\n,mg,mM\nA,1,2\n", {}, ["A"]),
        ("id,a,b\nunit,mg,mM\nA,1,2\n", {}, ["A"]),
        (PLAIN + "Total,1,2\n", {}, ["007", "NA", "1e5"]),
        # Row numbers: from 0, with gaps, beside large IDs, and beside an unknown name
        (",id,a\n0,1,5\n1,2,5\n", {}, ["1", "2"]),
        ("subject,a\n1,4,5\n5,1,5\n", {}, ["4", "1"]),
        ("X,a,CaseID\n1,5,1002\n2,5,1001\n", {}, ["1002", "1001"]),
        (",Nr,a\n1,2,5\n2,7,5\n", {}, ["2", "7"]),
        # Names of both samples and annotations
        ("gene,NEG,POS,RT\ng,1.5,2.5,3.5\n", ROWS, ["NEG", "POS", "RT"]),
        ("gene,Start,Mid,End\ng,1,2,3\n", ROWS, ["Start", "Mid", "End"]),
        ("snp,chr,pos,NEG,POS\nrs1,1,500,0,2\n", ROWS, ["NEG", "POS"]),
        ("metabolite,RT,A,B\nm,3.2,1.5,2.5\n", ROWS, ["A", "B"]),
        # Statistics and several measures
        ("peptide,Score,A,B,class\np,48.2,1.5,2.5,H\n", ROWS, ["A", "B"]),
        ("gene,A,B,logFC,adj.P.Val\ng,1.5,2.5,0.7,0.01\n", ROWS, ["A", "B"]),
        ("id,A,Detection Pval,B,Detection Pval\ng,1.5,0.1,2.5,0.2\n", ROWS, ["A", "B"]),
        ("id,iBAQ A,iBAQ B,LFQ A,LFQ B\np,1,2,3,4\n", ROWS, ["A", "B"]),
        ("id,A_wert,A_anzahl,B_wert,B_anzahl\np,1.5,2,3.5,4\n", ROWS, ["A", "B"]),
    ],
)
def test_first_remedy_gives_expected_samples(
    read_text, get_error, text, options, expected
):
    remedy = parse_remedy(get_error(text, **options))
    assert read_text(text, **options | remedy).index.tolist() == expected


@pytest.mark.parametrize(
    ("text", "options", "remedy", "expected"),
    [
        ("gene,alias,A\ng,p53,1\nh,672,2\n", ROWS, {"samples": "A"}, "A"),
        ("gene,A,B\ng,1,2\ng,1,2\nh,3,4\nh,3,4\n", ROWS, {"samples": "."}, "AB"),
        ("#gene,ill,well\ngene,1,2\ng,3,4\n", ROWS, {"header_line": 2}, "12"),
        ("A,B\n1.5,2\n2.5,3\n", ROWS, {"id_column": "A"}, "B"),
        (",patient,a\n1,2,5\n2,1,5\n", {}, {"id_column": ""}, "12"),
        (
            "Plate,one,one\nAssay,IL6,TNF\nCode,c1,c2\n,,\nA,1,2\nB,3,4\n,,\nLOD,1,1\n",
            {},
            {"header_line": 2, "samples": ["A", "B"]},
            "AB",
        ),
    ],
)
def test_alternative_remedy_gives_expected_samples(
    read_text, get_error, text, options, remedy, expected
):
    message = get_error(text, **options)
    assert all(f"{parameter}=" in message for parameter in remedy)
    assert read_text(text, **options, **remedy).index.tolist() == list(expected)


@pytest.mark.parametrize(
    "templates",
    [
        ["{}", "{}_pval"],
        ["{}", "Detection Pval"],
        ["{}.AVG_Beta", "{}.Detection Pval"],
        ["{} Intensity", "{} Spectral Count", "{} Unique Spectral Count"],
        ["LFQ intensity {}", "Intensity {}", "Peptides {}"],
    ],
)
def test_suggested_samples_is_short_for_many_samples(read_text, get_error, templates):
    rng = np.random.default_rng(0)
    ids = ["".join(rng.choice(list("ABCDEFGH"), 5)) + str(i) for i in range(300)]
    names = [template.format(name) for name in ids for template in templates]
    values = ["1.5", *["0.5"] * (len(templates) - 1)] * len(ids)
    text = f"gene,Length,{','.join(names)}\ng,9,{','.join(values)}\n"
    table = read_text(text, **ROWS, **parse_remedy(get_error(text, **ROWS)))
    assert table["g"].to_dict() == dict.fromkeys(ids, 1.5)


@each_orientation
def test_one_remedy_resolves_every_mixed_feature(
    read_text, get_error, features_in_rows
):
    cells = pd.DataFrame(
        {
            "age": [61, ">89"],
            "bmi": [20, 30],
            "stage": [1, "2b"],
            "who": ["4.1", "4.10"],
        },
        index=["A", "B"],
    )
    text = (cells.T if features_in_rows else cells).to_csv()
    remedy = parse_remedy(get_error(text, features_in_rows=features_in_rows))
    assert remedy == {"na_values": [">89"], "text_columns": ["stage", "who"]}
    table = read_text(text, features_in_rows=features_in_rows, **remedy)
    np.testing.assert_equal(table.loc["B"].tolist(), [np.nan, 30, "2b", "4.10"])


@pytest.mark.parametrize(
    ("word", "pattern"), [("below", r"samples=\['A'\]"), ("<", "'<0'.*na_values=")]
)
def test_message_is_short_when_every_feature_is_mixed(get_error, word, pattern):
    rows = "".join(f"gene{i},1,{word}{i}\n" for i in range(1000))
    assert re.search(pattern, get_error("gene,A,B\nfirst,1,2\n" + rows, **ROWS))


@each_orientation
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "gene,mouse,level\ng,A,1\nh,A,2\ng,B,3\nh,B,4\n",
            "pivot(index='mouse', columns='gene', values='level')",
        ),
        (
            "SampleID,assay,NPX,LOD,plate\nA,g,1,0,1\nA,h,2,0,1\nB,g,3,0,1\nB,h,4,0,1\n",
            "pivot(index='SampleID', columns='assay', values='NPX')",
        ),
        (
            "gene,Tumor_Sample_Barcode,depth\ng,A,9\nh,A,8\ni,B,7\ng,B,9\n",
            "pivot(index='Tumor_Sample_Barcode', columns='gene', values='depth')",
        ),
        ("gene,sample,change\ng,A,x\ng,A,y\nh,B,x\ng,B,z\n", "crosstab"),
    ],
)
def test_long_table_error_suggests_pivot(get_error, text, expected, features_in_rows):
    message = get_error(text, features_in_rows=features_in_rows)
    assert expected in message
    assert "features_in_rows" not in message


@pytest.mark.parametrize(
    ("text", "options", "shape"),
    [
        ("id,arm\n#1,drug\n#2,placebo\n", {}, (2, 1)),
        ("sample,101,102\nA,1,2\n", {}, (1, 2)),
        (",101,102\ng,1,2\n", ROWS, (2, 1)),
        ("id,a,b\nA,3.10,3.1\nB,3.20,3.2\n", {"text_columns": ["id"]}, (2, 2)),
        ("gene,A,B\ng,0,1.5\nh,0,2\n", ROWS, (2, 2)),
        ("gene,symbol,A,B\ng,,1,2\nh,H,3,4\n", ROWS, (2, 2)),
        ("x,description,A\nsex,,F\nage,,6\nbmi,at entry,20\n", ROWS, (1, 3)),
        ("x,A,B,C\nage,NA,61,50\ndrug,taxol,NA,NA\n", ROWS, (3, 2)),
        ("x,unit,A\nsex,,F\nage,years,6\n", {**ROWS, "samples": ["A"]}, (1, 2)),
        (
            "gene,site,A,B,C\ng,S1,1,2,3\ng,S2,1,2,3\nh,S1,1,2,3\nh,S2,1,2,3\n",
            ROWS,
            (3, 4),
        ),
        # Annotations whose neighbour confirms them
        ("feature,mz,rt,A,B\nf,101.5,3.2,1,2\n", ROWS, (2, 1)),
        ("snp,CHR,POS,A,B\nrs1,1,500,0,2\n", ROWS, (2, 1)),
        ("peak,A,B,chr,start,end\np,1,2,X,10,20\n", ROWS, (2, 1)),
        # Samples whose names resemble measures
        ("gene,P1_pre,P1_post,P2_pre,P2_post\ng,1.5,2.5,3.5,4.5\n", ROWS, (4, 1)),
        ("gene,D1_alpha,D1_beta,D2_alpha,D2_beta\ng,1,2,3,4\n", ROWS, (4, 1)),
        ("gene,Alpha,Beta,Delta\ng,1,2,3\n", ROWS, (3, 1)),
        ("gene,Intensity A,Intensity B\ng,1,2\n", ROWS, (2, 1)),
        ("gene,count\ng,1\n", ROWS, (1, 1)),
        # Numbers as names
        ("ppm,A,B\n0.52,1,2\n0.56,3,4\n", ROWS, (2, 2)),
        ("EG,A,B\n7157,1,2\n672,3,4\n", ROWS, (2, 2)),
        ("x,A\n" + "".join(f"{i}.5,1\n" for i in range(10)), ROWS, (1, 10)),
        ("who,age\n7.1,40\n7.10,12\n", {}, (2, 1)),
        # Row numbers with no other numeric IDs
        (",x\n1,LumA\n2,Her2\n", {}, (2, 1)),
        (",days\n1,410\n2,95\n", {}, (2, 1)),
        (",patient,age\n1,1,40\n2,2,12\n", {}, (2, 2)),
        (",a,b,c,d\n1,0,2,5,7\n2,1,9,1,2\n", {}, (2, 4)),
    ],
)
def test_valid_table_resembling_invalid_one_is_read(read_text, text, options, shape):
    assert read_text(text, **options).shape == shape


def test_left_out_lists_omitted_rows_and_columns(read_text):
    text = "id,symbol,A\ntissue,,lung\ng,G,1\n__ambiguous,,5\n"
    expected = ["symbol", "tissue", "__ambiguous"]
    assert read_text(text, **ROWS).attrs["left_out"] == expected
    assert read_text(PLAIN, samples=["NA"]).attrs["left_out"] == ["007", "1e5"]


def test_transposed_clinical_table_has_feature_dtypes(read_text):
    text = "x,A,B\nage,61,NA\ndrug,None,taxol\nstage,01,2b\nill,TRUE,unsure\n"
    table = read_text(text, text_columns=["stage"], **ROWS)
    assert table.loc["A"].tolist() == [61, "None", "01", "TRUE"]
    assert table.dtypes.tolist() == [float, "str", "category", "str"]


@each_orientation
@pytest.mark.parametrize(("true", "false"), [("TRUE", "FALSE"), ("True", "false")])
def test_boolean_feature_is_survival_event(read_text, features_in_rows, true, false):
    cells = pd.DataFrame({"days": [9, 30, 4], "event": [true, false, "NA"]}, [*"ABC"])
    text = (cells.T if features_in_rows else cells).to_csv()
    table = read_text(text, features_in_rows=features_in_rows)
    np.testing.assert_array_equal(table["event"], [1, 0, np.nan])
    assert Survival(table["days"], table["event"])["event"].sum() == 1
    as_text = read_text(text, features_in_rows=features_in_rows, text_columns=["event"])
    assert as_text["event"].tolist()[:2] == [true, false]


@pytest.mark.parametrize(
    ("last_row", "pattern"),
    [(f"low{',1' * 299}", "'last'.*'low'.*'S0'"), ("1,1", "line 2502 has 3")],
    ids=["word", "short row"],
)
def test_invalid_row_after_preview_raises(get_error, last_row, pattern):
    header = ",".join(f"S{i}" for i in range(300))
    rows = "".join(f"g{i}{',1.5' * 300}\n" for i in range(2500))
    message = get_error(f"gene,{header}\n{rows}last,{last_row}\n", **ROWS)
    assert re.search(pattern, message)


def test_codes_in_different_batches_raise(get_error, monkeypatch):
    set_batch_cell_count(monkeypatch, 1)
    assert parse_remedy(get_error(CODES)) == {"text_columns": ["who"]}


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('"one,\ntwo"', "one,\ntwo"),
        ('"one\n\n# two"', "one\n\n# two"),
        ('"a ""b"", c"', 'a "b", c'),
        ("5'11\"", "5'11\""),
    ],
)
def test_quotes_follow_csv_rules(read_text, cell, expected):
    table = read_text(f"id,note,a\nx,{cell},1\ny,{cell},2\nz,ok,3\n")
    assert table["note"].tolist() == [expected, expected, "ok"]
    assert table["a"].tolist() == [1, 2, 3]


def test_semicolon_lists_do_not_change_separator(read_text):
    for cell in "a;b", '"a;b"':
        table = read_text(f"id,alias,n\nx,{cell},1\ny,{cell},2\n")
        assert table.loc["x"].tolist() == ["a;b", 1]


def test_single_column_from_r_write_table(read_text):
    table = read_text('"x"\n"a" "LumA"\n"b" "Her2"\n')
    assert table["x"].tolist() == ["LumA", "Her2"]


def test_duplicate_feature_names_get_suffixes(read_text):
    table = read_text("gene,Length,A\ng,9,1\ng,9,2\ng.1,9,3\nh,9,4\nh,9,5\n", **ROWS)
    assert table.loc["A"].to_dict() == {"g": 1, "g.2": 2, "g.1": 3, "h": 4, "h.1": 5}
    assert table.attrs["left_out"] == ["Length"]


@each_orientation
def test_numeric_table_is_one_writable_array(read_text, features_in_rows):
    table = read_text(PLAIN, features_in_rows=features_in_rows)
    assert np.shares_memory(table.to_numpy(), table.to_numpy())
    table.iloc[0, 0] = 7
    assert table.iloc[0, 0] == 7


@each_orientation
def test_peak_allocation_is_bounded(tmp_path, monkeypatch, features_in_rows):
    # The fixed costs are scaled down with the table.
    set_batch_cell_count(monkeypatch, 10_000)
    monkeypatch.setattr(delimited, "MAX_PREAMBLE_LENGTH", 10_000)
    block = pd.DataFrame(np.random.default_rng(0).random((500, 1000)))
    block = block.add_prefix("g").add_prefix("S", axis=0)
    path = tmp_path / "block.csv"
    (block.T if features_in_rows else block).to_csv(path)
    tracemalloc.start()
    try:
        table = read_table(path, features_in_rows, samples=r"S(?!7$)\d+")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(table, block.drop("S7"), rtol=1e-10)
    assert peak < 2.5 * block.to_numpy().nbytes


def test_gzip_with_other_encoding(tmp_path):
    path = tmp_path / "block.csv.gz"
    path.write_bytes(gzip.compress(PLAIN.encode()))
    pd.testing.assert_frame_equal(read_table(path), EXPECTED)
    path.write_bytes(gzip.compress(("é" + PLAIN).encode("cp1252")))
    with pytest.raises(ValueError) as error:
        read_table(path)
    remedy = parse_remedy(str(error.value))
    pd.testing.assert_frame_equal(read_table(path, **remedy), EXPECTED)


@pytest.mark.parametrize(
    ("name", "content", "pattern"),
    [
        ("block.csv.gz", gzip.compress(PLAIN.encode())[:-12], "decompress"),
        ("block.zip", b"PK\x03\x04" + bytes(30), "archive"),
        ("block.xls", bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504), r"\.xlsx"),
        ("block.parquet", b"PAR1\x15\x04", "pandas.read_parquet"),
    ],
    ids=["truncated gzip", "zip", "xls", "parquet"],
)
def test_unsupported_binary_file_raises(tmp_path, monkeypatch, name, content, pattern):
    monkeypatch.setitem(sys.modules, "xlrd", None)
    path = tmp_path / name
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}.*{pattern}"):
        read_table(path)


def test_text_file_with_xls_suffix(tmp_path):
    path = tmp_path / "block.xls"
    path.write_text(PLAIN.replace(",", "\t"))
    pd.testing.assert_frame_equal(read_table(path), EXPECTED)


def test_worksheet_with_title_and_margin(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        EXPECTED.T.to_excel(book, sheet_name="other")
        EXPECTED.to_excel(book, sheet_name="rna", startrow=2, startcol=1)
        book.sheets["rna"]["A1"] = "Table S1"
    pd.testing.assert_frame_equal(read_table(path, sheet="rna"), EXPECTED)
    pd.testing.assert_frame_equal(read_table(path, True, sheet="other"), EXPECTED)
    with pytest.raises(ValueError, match="'rna'.*sheet="):
        read_table(path)


def test_worksheet_rows_and_columns_are_numbered_as_in_excel(tmp_path):
    path = tmp_path / "book.xlsx"
    rows = [
        [],
        [None, "A title\non two lines"],
        [None, "Panel", "lipid", "status"],
        [None, "id", "TG", "dead"],
        [None, "A", 1.25, True],
        [None, "B", 2.5, False],
    ]
    save_workbook(path, rows)
    table = read_table(path, header_line=4)
    assert table.to_dict("list") == {"TG": [1.25, 2.5], "dead": [1, 0]}
    save_workbook(path, [*rows, [], [None, "A", 3.5, True]])
    with pytest.raises(ValueError, match="'A'.*lines 5 and 8"):
        read_table(path, header_line=4)
    save_workbook(path, [[None, "gene", "A", "A"], [None, "g", 1, 2]])
    with pytest.raises(ValueError, match="'A'.*columns 3 and 4"):
        read_table(path, features_in_rows=True)


def test_suggested_sheet_is_largest(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.Series(["Notes"]).to_excel(book, sheet_name="Read me")
        EXPECTED.to_excel(book, sheet_name="rna")
    with pytest.raises(ValueError) as error:
        read_table(path)
    assert parse_remedy(str(error.value)) == {"sheet": "rna"}


def test_empty_worksheet_raises(tmp_path):
    save_workbook(tmp_path / "book.xlsx", [])
    with pytest.raises(ValueError, match="book.xlsx.*no table"):
        read_table(tmp_path / "book.xlsx")


def test_docstring_example():
    results = doctest.testmod(sys.modules[read_table.__module__])
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize(
    ("pattern", "shape", "missing_count"),
    [
        ("labour_onset/Training/CyTOF.csv", (150, 1502), 186),
        ("labour_onset/Training/Proteomics.csv", (150, 1317), 0),
        ("labour_onset/Validation/Proteomics*", (21, 1317), 0),
        ("breast_subtypes/data.train/mrna.csv", (150, 200), 0),
        ("breast_subtypes/data.train/mirna.csv", (150, 184), 0),
        ("breast_subtypes/data.train/protein.csv", (150, 142), 0),
        ("breast_subtypes/data.test/mrna.csv", (70, 200), 0),
        ("gut_families/genera.counts.tsv", (90, 508), 0),
        ("gut_families/mtb.tsv", (90, 4626), 0),
        ("linkedomics_brca/*miRNA*", (755, 823), 0),
        ("linkedomics_brca/*RPPA*", (887, 175), 1354),
    ],
)
def test_real_block_shape_and_missing_count(studies_dir, pattern, shape, missing_count):
    (path,) = studies_dir.glob(pattern)
    table = read_table(path, features_in_rows="linkedomics" in pattern)
    assert table.shape == shape
    assert np.isnan(table.to_numpy()).sum() == missing_count


def test_real_metadata_with_ids_in_second_column(studies_dir):
    table = read_table(studies_dir / "gut_families/metadata.tsv", id_column="Sample")
    assert table.shape == (90, 10)
    assert (table["Family_ID"].nunique(), table["Age"].count()) == (21, 48)


def test_real_transposed_clinical_table(studies_dir):
    clinical, mirna, protein = (
        read_table(next(studies_dir.glob(f"linkedomics_brca/*{name}*")), True)
        for name in ("Clinical", "miRNA", "RPPA")
    )
    both = mirna.index.intersection(protein.index)
    assert clinical.shape == (1097, 20)
    assert clinical["years_to_birth"].dtype == float
    assert (len(both), clinical["PAM50"].reindex(both).count()) == (635, 483)
