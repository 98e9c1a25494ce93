"""The explorer's stored results, and assertions that its page displays them."""

import json

import explorer
import pytest

EXPLORER_PAGE = "book/explorer.html"
RESULTS_SCRIPT = explorer.RESULTS_PATH.read_text(encoding="utf-8")
STORED_RESULTS = json.loads(RESULTS_SCRIPT.removeprefix(explorer.SCRIPT_PREFIX))
DEFAULT_CHOICES = explorer.BASELINE | {
    "strategies": ["early", "intermediate", "late_mean"],
    "first": "early",
    "second": "intermediate",
}
STRATEGY_LABELS = {
    "early": "Early",
    "intermediate": "Intermediate",
    "late_mean": "Late (mean rule)",
    "late_sum": "Late (sum rule)",
    "blockwise": "Blockwise ridge",
    "factor": "Factor",
}
# The controls that each panel has in addition to the menus of explorer.LEVELS.
PANEL_CONTROLS = {"ranking": ["strategies"], "pair": ["first", "second"], "blocks": []}

# Each panel's controls, chart and summary. The chart's scale converts pixels to data.
READ_PANELS = """() => {
  function readChart(svg) {
    const scale = svg.scale("x");
    const getMarks = (name) => [...svg.querySelectorAll(`.${name} > *`)];
    const getTransform = (node) => node.transform.baseVal.getItem(0).matrix;
    const getSortedMarks = (name) =>
      getMarks(name).sort((a, b) => getTransform(a).f - getTransform(b).f);
    const getTexts = (name) => getSortedMarks(name).map((node) => node.textContent);
    const getPositions = (name) =>
      getSortedMarks(name).map((node) => scale.invert(getTransform(node).e));
    const getEndpoints = (name, attribute) =>
      getMarks(name).map((node) => scale.invert(node[attribute].baseVal.value));
    return {
      labels: getTexts("labels"),
      numbers: getTexts("numbers"),
      exact_numbers: getTexts("exact-numbers"),
      estimate: getPositions("estimates"),
      exact: getPositions("exact"),
      low: getEndpoints("bars", "x1"),
      high: getEndpoints("bars", "x2"),
      reference: getEndpoints("reference", "x1"),
    };
  }
  const panels = {};
  for (const name of ["ranking", "pair", "blocks"]) {
    const panel = document.getElementById(`explorer-${name}`);
    const formData = new FormData(panel.querySelector("form"));
    const controls = Object.fromEntries(formData);
    if (name === "ranking") controls.strategies = formData.getAll("strategies");
    const svg = panel.querySelector("svg");
    const summary = panel.querySelector("[role=status]").textContent;
    panels[name] = { controls, chart: svg && readChart(svg), summary };
  }
  return panels;
}"""


def get_setting(**changes):
    """Return the stored results for the baseline study with `changes` applied."""
    choices = DEFAULT_CHOICES | changes
    study = {name: choices[name] for name in explorer.LEVELS}
    (setting,) = [row for row in STORED_RESULTS["settings"] if row["study"] == study]
    return setting


def get_difference(setting, first, second):
    """Return the RMSE of `first` minus that of `second`, in either stored order."""
    pairs = {(row["first"], row["second"]): row for row in setting["pairs"]}
    if (first, second) in pairs:
        return pairs[first, second]
    row = pairs[second, first]
    return {
        "estimate": -row["estimate"],
        "low": -row["high"],
        "high": -row["low"],
        "significant": row["significant"],
        "first_wins": row["second_wins"],
        "second_wins": row["first_wins"],
    }


def get_ranking_rows(setting, strategies):
    return [row for row in setting["ranking"] if row["strategy"] in strategies]


def format_number(value):
    return f"{value:z.{explorer.DECIMAL_COUNT}f}".replace("-", "−")


def format_interval(row):
    limits = f"{format_number(row['low'])} to {format_number(row['high'])}"
    return f"{format_number(row['estimate'])} ({limits})"


def check_chart(chart, rows, labels, reference):
    exact_values = [row["exact"] for row in rows if "exact" in row]
    assert chart["labels"] == labels
    assert chart["numbers"] == [format_interval(row) for row in rows]
    assert chart["exact_numbers"] == [
        f"exact {format_number(value)}" for value in exact_values
    ]
    expected_positions = {"exact": exact_values, "reference": [reference]}
    for column in ["estimate", "low", "high"]:
        expected_positions[column] = [row[column] for row in rows]
    for mark, expected in expected_positions.items():
        assert chart[mark] == pytest.approx(expected, abs=2e-5), mark


def check_panels(panels, **changes):
    """Assert that all controls and charts show the defaults with `changes` applied."""
    choices = DEFAULT_CHOICES | changes
    setting = get_setting(**changes)
    form_values = {name: str(choice) for name, choice in choices.items()}
    form_values["strategies"] = choices["strategies"]
    for panel_name, own_controls in PANEL_CONTROLS.items():
        names = [*explorer.LEVELS, *own_controls]
        expected = {name: form_values[name] for name in names}
        assert panels[panel_name]["controls"] == expected, panel_name

    rows = get_ranking_rows(setting, choices["strategies"])
    labels = [STRATEGY_LABELS[row["strategy"]] for row in rows]
    check_chart(panels["ranking"]["chart"], rows, labels, setting["bayes_risk"])

    pair = get_difference(setting, choices["first"], choices["second"])
    first_label = STRATEGY_LABELS[choices["first"]]
    second_label = STRATEGY_LABELS[choices["second"]].lower()
    labels = [f"{first_label} minus {second_label}"]
    check_chart(panels["pair"]["chart"], [pair], labels, 0)

    labels = [f"{row['block']} {row['contrast']}" for row in setting["blocks"]]
    check_chart(panels["blocks"]["chart"], setting["blocks"], labels, 0)
