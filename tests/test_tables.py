"""Captions, saved tables and the methods paragraph keep users' text as text."""

import html
import pickle
import re

import pandas as pd
import pytest
from markdown_it import MarkdownIt

import omibench_lite as ob
from omibench_lite.utils.tables import make_table

NAMES = ["$5 or $6", "<b>x</b>", "_a_ *b*", "a|b", "=1+1", "[a](b)", "`c`", "&amp;"]
NAMES += ["# top", "- item", "12. item", r"\(x\)", "~~gone~~", "Aβ42"]


def render_text(markdown):
    """The text of a paragraph; any markup in it stays behind as tags."""
    page = MarkdownIt("commonmark").enable("strikethrough").render(markdown)
    body = re.fullmatch(r"<p>(.*)</p>\n", page)[1]
    body = re.sub(r'<span class="mathjax_ignore">(.)</span>', r"\1", body)
    assert "<" not in body
    return html.unescape(body)


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text_in_markdown(name):
    escaped = ob.escape_markdown(name)
    assert render_text(escaped) == name and not set(escaped) & set("$|\\")


def test_names_stay_text_in_html():
    name = "<script>$x$"
    page = make_table(pd.DataFrame({name: [name]}, [name]), name)._repr_html_()
    assert "<script>" not in page and page.count(html.escape(name)) == 4
    assert page.startswith('<div class="tex2jax_ignore mathjax_ignore">')


def test_caption_survives_rounding_slicing_and_pickling():
    table = ob.exact_subsets(ob.BASELINE).ablation()
    later = pickle.loads(pickle.dumps(table.round(2).loc[["A"], ["estimate"]]))
    assert later.caption == table.caption and repr(later).startswith("Ablation")


def test_saved_table_holds_no_formula_and_loses_nothing(tmp_path):
    index = pd.Index(["=1+1", "@x", "Aβ42, *a|b*"], name="+block")
    frame = pd.DataFrame({"-x": [-1 / 3, 0, 2], "description": ["-a", "$", "<"]}, index)
    ob.save_table(make_table(frame, "=caption"), tmp_path / "t.csv")
    saved = pd.read_csv(tmp_path / "t.csv")
    assert saved.to_dict("list") == {
        "'+block": ["'=1+1", "'@x", "Aβ42, *a|b*"],
        "'-x": [-1 / 3, 0, 2],
        "description": ["'-a", "$", "<"],
        "description.1": ["'=caption"] * 3,
    }


def test_only_csv_is_saved_and_row_numbers_are_not(tmp_path):
    ob.save_table(pd.DataFrame({"a": [5]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text("utf-8-sig") == "a\n5\n"
    with pytest.raises(ValueError, match="'.csv'; got '.xlsx'"):
        ob.save_table(pd.DataFrame(), tmp_path / "t.xlsx")


def test_methods_paragraph_states_the_design():
    made = ob.BASELINE.add(ob.RepeatedMeasures()).sample(30, 0)
    blocks = dict(zip(NAMES, made.blocks.values(), strict=False))
    study = ob.Study(blocks, made.y.rename("*cost*"), made.groups, units="$")
    subsets = ob.evaluate_subsets(study, ob.EarlyIntegration(), "rmse", keep=NAMES[:1])
    text = render_text(ob.methods_paragraph(subsets, baseline=[NAMES[1]]))
    for phrase in (
        "*cost* from $5 or $6 (4 features), <b>x</b> (12 features)",
        "Holm (1979)",
        "For <b>x</b>, adjusted p was",
        "30 samples in 10 groups",
        "RMSE ($), for which lower is better",
        "against a model of $5 or $6 + <b>x</b>",
        "Every model held $5 or $6",
        "95% confidence interval",
        "Neither a gain nor a p-value shows that a block causes",
    ):
        assert phrase in text


def test_methods_paragraph_does_not_claim_ids_for_arrays():
    made = ob.BASELINE.vary(prevalence=0.5).sample(30, 0)
    study = ob.Study(made.blocks, made.y.to_numpy())
    text = ob.methods_paragraph(
        ob.evaluate_subsets(study, ob.EarlyIntegration(), "auc")
    )
    assert "matched by row order" in text and "higher is better" in text


def test_methods_paragraph_can_be_plain_text():
    made = ob.BASELINE.sample(30, 0)
    study = ob.Study({"H&E [%]": made.blocks["A"], "R&D": made.blocks["C"]}, made.y)
    subsets = ob.evaluate_subsets(study, ob.EarlyIntegration())
    assert "H&E [%]" in ob.methods_paragraph(subsets, markdown=False)
    assert "R&D" in ob.methods_paragraph(subsets)


def test_rounding_shows_no_negative_zero():
    table = ob.Table({"estimate": [-1e-5], "passed": [False]})
    assert "-" not in repr(table.round(3)) and "False" in repr(table.round(3))
