"""Figures show the numbers that they are given, and names as they were typed."""

import io
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import omibench_lite as ob
from omibench_lite import plots

NAMES = [r"$\bad$ <b>", "_hidden *a|b*", r"=1+\$2"]
ROWS = pd.DataFrame({"estimate": [1, 2, 3], "low": 0, "high": [4, 5, 6]}, list("ABC"))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def get_rendered_text(ax):
    file = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    return {node.text for node in ElementTree.fromstring(file.getvalue()).iter()}


def make_predictions(risk, is_case):
    observed = np.where(is_case, "yes", "no")
    return pd.DataFrame({"observed": observed, "p(no)": 1 - risk, "p(yes)": risk})


def make_leaders(names):
    index = pd.MultiIndex.from_product([[0.3], names], names=["rho", "size"])
    columns = {"leader": names, "lead": 0.25, "resolved": [True, False, True]}
    return pd.DataFrame(columns, index)


CHECKS = pd.DataFrame(
    {"target": 1, "observed": [1, 2, 7], "tolerance": 2, "passed": [True, True, False]}
)
FIGURES = {
    "rows": lambda: plots.intervals(ROWS.set_axis(NAMES)),
    "legend": lambda: plots.intervals(dict.fromkeys(NAMES, ROWS)),
    "scores": lambda: plots.scores(ROWS.set_axis(NAMES, axis=1)),
    "map": lambda: plots.leader_map(make_leaders(NAMES)),
    "checks": lambda: plots.checks(CHECKS.set_axis(NAMES)),
    "calibration": lambda: plots.calibration(
        dict.fromkeys(NAMES, make_predictions(np.array([0.2, 0.7]), [False, True]))
    ),
}


@pytest.mark.parametrize("figure", FIGURES)
def test_names_are_rendered_literally(figure):
    assert set(NAMES) <= get_rendered_text(FIGURES[figure]())


def test_intervals_plots_each_value_on_its_row():
    ax = plt.subplots()[1]
    assert plots.intervals(ROWS[:2], ax, exact=ROWS[::-1] + 0.5) is ax
    bars, points, crosses = ax.collections
    assert np.array_equal(bars.get_segments(), [[[0, 0], [4, 0]], [[0, 1], [5, 1]]])
    assert points.get_offsets().tolist() == [[1, 0], [2, 1]]
    assert crosses.get_offsets().tolist() == [[1.5, 0], [2.5, 1]]
    assert to_hex(points.get_facecolor()[1]) == plots.COLOURS["B"].lower()


def test_axis_label_has_metric_and_units():
    simulated = ob.BASELINE.sample(30, 0)
    study = ob.Study(simulated.blocks, simulated.y, units="$ or $")
    subsets = ob.evaluate_subsets(study, ob.EarlyIntegration(), "mae", cv=2)
    label = "Improvement in MAE ($ or $)"
    assert label in get_rendered_text(plots.intervals(subsets.ablation().round(2)))
    ax = plots.differences(subsets.differences("A"))
    assert {label, "Number of samples"} <= get_rendered_text(ax)
    assert sum(bar.get_height() for bar in ax.patches) == 30


def test_leader_map_hatches_non_significant_cells():
    ax = plots.leader_map(make_leaders(["early", "late", "factor"]))
    assert [bool(tile.get_hatch()) for tile in ax.patches] == [False, True, False]
    assert [t.get_text() for t in ax.texts[:2]] == [
        "early\nby 0.25",
        "late\nnot significant",
    ]


def test_checks_plots_distance_in_tolerances():
    passing, failing = plots.checks(CHECKS).collections
    assert passing.get_offsets().tolist() == [[0, 0], [0.5, 1]]
    assert failing.get_offsets().tolist() == [[3, 2]]


def test_calibration_bins_by_risk_and_pools_ties():
    is_case = [False, False, False, True]
    tables = {
        "varied": make_predictions(np.array([0.1, 0.6, 0.3, 0.8]), is_case),
        "constant": make_predictions(np.full(4, 0.25), is_case),
    }
    _, varied, constant = plots.calibration(tables, bins=2).lines
    assert np.allclose(varied.get_xydata(), [[0.2, 0], [0.7, 0.5]])
    assert np.allclose(constant.get_xydata(), [[0.25, 0.25]])
    with pytest.raises(ValueError, match="predictions.*'numbers'.*'estimate'"):
        plots.calibration({"numbers": ROWS})


def test_named_colour_is_independent_of_other_names():
    colours = plots.colours(["mine", "late", "yours"])
    assert colours["late"] == plots.COLOURS["late"] and len(set(colours.values())) == 3


def test_calibration_rejects_continuous_predictions():
    table = pd.DataFrame({"observed": [0.1, 0.9], "predicted": [0.2, 0.7]})
    with pytest.raises(ValueError, match="predictions.*'amounts'.*'predicted'"):
        plots.calibration({"amounts": table})


def test_each_strategy_has_distinct_colour():
    names = ["early", "intermediate", "late", "blockwise", "factor", "sparse mixed"]
    assert len({plots.COLOURS[name] for name in names}) == len(names)
