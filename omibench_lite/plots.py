"""Figures. Each takes a result and an optional ``ax``, and returns the Axes."""

from collections.abc import Collection, Hashable, Iterable, Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle

from .outcomes.categorical import CategoricalOutcome
from .results.estimate import Estimate
from .utils.validation import check_count, format_items

#: Blocks and strategies keep these colours (Okabe and Ito's, and Paul Tol's).
COLOURS = {
    "A": "#0072B2",
    "B": "#E69F00",
    "C": "#009E73",
    "D": "#CC79A7",
    "early": "#332288",
    "intermediate": "#44AA99",
    "late": "#CC6677",
    "blockwise": "#999933",
    "factor": "#882255",
    "sparse mixed": "#EE7733",
    "late, mean": "#CC6677",
    "late, sum": "#8C510A",
}
#: For everything else, in this order.
PALETTE = ["#444444", "#D55E00", "#56B4E9", "#AA4499", "#999999", "#117733"]
MARKERS = "osD^vP"

# In inches: matplotlib's default width, which fits the book's text column.
FIGURE_WIDTH = 6.4
DEFAULT_FIGURE_HEIGHT = 3.2
# The proportion of a row's height over which several tables' intervals are spread.
ROW_SPREAD = 0.7


def plain(text: object) -> str:
    """Escape a name, so that matplotlib shows it literally and not as mathematics.

    Args:
        text: Any value. The items of a tuple are joined by commas.

    Returns:
        The escaped text.
    """
    label = ", ".join(map(str, text)) if isinstance(text, tuple) else str(text)
    return label.replace("$", r"\$")


def colours[Name: Hashable](names: Iterable[Name]) -> dict[Name, str]:
    """Assign each name its colour in the course, or else the next one of the palette.

    Args:
        names: Names of blocks, strategies or anything else.

    Returns:
        A hexadecimal colour for each distinct name.
    """
    assigned: dict[Name, str] = {}
    palette_index = 0
    for name in dict.fromkeys(names):
        if name in COLOURS:
            assigned[name] = COLOURS[str(name)]
        else:
            assigned[name] = PALETTE[palette_index % len(PALETTE)]
            palette_index += 1
    return assigned


def intervals(
    tables: pd.DataFrame | Mapping[str, pd.DataFrame],
    ax: Axes | None = None,
    *,
    exact: pd.DataFrame | None = None,
    reference: float | None = 0.0,
) -> Axes:
    """Plot estimates with their confidence intervals.

    See :doc:`/notebooks/06_ablation_addition`.

    Args:
        tables: A table with the columns ``estimate``, ``low`` and ``high``, or several
            by name.
        ax: The Axes to draw on; by default, those of a new figure.
        exact: A table whose ``estimate`` holds the true values, drawn as crosses.
        reference: The position of a vertical line, or ``None`` for no line.

    Returns:
        The Axes.

    Example:
        >>> import omibench_lite as ob
        >>> ax = ob.plots.intervals(ob.exact_subsets(ob.BASELINE).ablation())
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['A', 'B', 'C']
    """
    is_single = isinstance(tables, pd.DataFrame)
    named = {"": tables} if isinstance(tables, pd.DataFrame) else tables
    rows = list(dict.fromkeys(row for table in named.values() for row in table.index))
    ax = ax or _make_axes(height=1.1 + len(rows) * (0.22 + 0.16 * len(named)))
    table_colours = colours(named)
    handles: dict[str, Artist] = {}
    for index, (name, table) in enumerate(named.items()):
        offset = ROW_SPREAD * (index - (len(named) - 1) / 2) / len(named)
        y = np.array([rows.index(row) for row in table.index]) + offset
        row_colours = [
            COLOURS.get(row, PALETTE[0]) if is_single else table_colours[name]
            for row in table.index
        ]
        ax.hlines(y, table["low"], table["high"], colors=row_colours, linewidth=2)
        points = ax.scatter(
            table["estimate"], y, c=row_colours, marker=_get_marker(index), zorder=3
        )
        if not is_single:
            handles[plain(name)] = points
    if exact is not None:
        true_values = [exact["estimate"].get(row, np.nan) for row in rows]
        handles["exact"] = ax.scatter(
            true_values, range(len(rows)), s=70, c="k", marker="x", zorder=4
        )
    if reference is not None:
        ax.axvline(reference, color="0.6", linewidth=1, zorder=0)
    _label_rows(ax, rows)
    ax.set_xlabel(plain(next(iter(named.values())).attrs.get("axis", "Estimate")))
    _add_legend(ax, handles)
    return ax


def scores(
    table: pd.DataFrame, ax: Axes | None = None, *, best: float | None = None
) -> Axes:
    """Draw a box plot of each strategy's scores.

    Args:
        table: A column of scores for each strategy, such as ``Comparison.scores``.
        ax: The Axes to draw on; by default, those of a new figure.
        best: The Bayes risk, drawn as a dashed line.

    Returns:
        The Axes.
    """
    ax = ax or _make_axes(height=1.2 + 0.45 * table.shape[1])
    artists = ax.boxplot(
        [table[name].dropna() for name in table],
        tick_labels=[plain(name) for name in table],
        orientation="horizontal",
        patch_artist=True,
        widths=0.6,
        medianprops={"color": "k"},
        flierprops={"markersize": 2},
    )
    for box, colour in zip(artists["boxes"], colours(table).values(), strict=True):
        box.set_facecolor(to_rgba(colour, 0.7))
    if best is not None:
        _add_legend(ax, {"Bayes risk": ax.axvline(best, color="k", linestyle="--")})
    ax.invert_yaxis()
    ax.set_xlabel(plain(table.attrs.get("axis", "Score")))
    return ax


def differences(
    values: Estimate | pd.Series, ax: Axes | None = None, *, label: str | None = None
) -> Axes:
    """Draw a histogram of paired differences.

    Args:
        values: An estimate, or differences by replicate, split or sample.
        ax: The Axes to draw on; by default, those of a new figure.
        label: The label of the x axis; by default, the metric and its units.

    Returns:
        The Axes.
    """
    series = values.values if isinstance(values, Estimate) else values
    ax = ax or _make_axes()
    bin_count = int(np.clip(len(series) // 3, 5, 40))
    ax.hist(series.dropna(), bins=bin_count, color=COLOURS.get(str(series.name), "0.7"))
    zero_line = ax.axvline(0, color="0.3", linewidth=1)
    mean_line = ax.axvline(series.mean(), color="k", linestyle="--")
    _add_legend(ax, {"no difference": zero_line, "mean": mean_line})
    ax.set_xlabel(plain(label or series.attrs.get("axis", "Paired difference")))
    ax.set_ylabel(plain(f"Number of {series.index.name or 'value'}s"))
    return ax


def leader_map(leaders: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Map the best strategy in each cell, hatched where its lead is not significant.

    Args:
        leaders: The result of :meth:`~omibench_lite.Design.leaders`. Its last factor
            runs along the x axis, and the others along the y axis.
        ax: The Axes to draw on; by default, those of a new figure.

    Returns:
        The Axes.
    """
    cells = [cell if isinstance(cell, tuple) else (cell,) for cell in leaders.index]
    rows = list(dict.fromkeys(cell[:-1] for cell in cells))
    columns = list(dict.fromkeys(cell[-1] for cell in cells))
    ax = ax or _make_axes(height=1.2 + 0.55 * len(rows))
    leader_colours = colours(leaders["leader"])
    for cell, record in zip(cells, leaders.to_dict("records"), strict=True):
        x = columns.index(cell[-1])
        y = rows.index(cell[:-1])
        is_significant = record["resolved"]
        opacity = 0.45 if is_significant else 0.2
        tile = Rectangle(
            (x - 0.5, y - 0.5),
            width=1,
            height=1,
            facecolor=to_rgba(leader_colours[record["leader"]], opacity),
            edgecolor="white",
            hatch="" if is_significant else "//",
            linewidth=2,
        )
        ax.add_patch(tile)
        lead = f"by {record['lead']:.2g}" if is_significant else "not significant"
        text = f"{plain(record['leader'])}\n{lead}"
        ax.text(x, y, text, ha="center", va="center", size="small")
    ax.set_xticks(range(len(columns)), map(plain, columns))
    ax.set_xlim(-0.5, len(columns) - 0.5)
    _label_rows(ax, rows)
    *row_factors, column_factor = leaders.index.names
    ax.set(xlabel=plain(column_factor), ylabel=plain(tuple(row_factors)))
    ax.set_title(plain(leaders.attrs.get("axis", "")))
    return ax


def calibration(
    predictions: Mapping[str, pd.DataFrame], ax: Axes | None = None, *, bins: int = 10
) -> Axes:
    """Plot the observed frequency of the last class against its predicted probability.

    Args:
        predictions: Tables from ``subsets.predictions()``, by name.
        ax: The Axes to draw on; by default, those of a new figure.
        bins: The number of bins, which hold equally many predictions.

    Returns:
        The Axes.

    Raises:
        ValueError: If a table lacks the probability of an observed class, or ``bins``
            is not a positive integer.
    """
    check_count("bins", bins, 1)
    is_case = {name: _mark_last_class(name, each) for name, each in predictions.items()}
    ax = ax or _make_axes(height=4)
    diagonal = ax.axline((0, 0), slope=1, color="0.6", linestyle="--")
    handles: dict[str, Artist] = {"calibrated": diagonal}
    line_colours = colours(predictions)
    for index, (name, table) in enumerate(predictions.items()):
        risk = table.iloc[:, -1]
        # Equal predictions share a bin; split by row order they would show a slope.
        bin_index = ((risk.rank(method="min") - 1) * bins // len(risk)).to_numpy()
        lines = ax.plot(
            risk.groupby(bin_index).mean(),
            is_case[name].groupby(bin_index).mean(),
            color=line_colours[name],
            marker=_get_marker(index),
        )
        handles[plain(name)] = lines[0]
    ax.set(xlabel="Predicted probability", ylabel="Observed frequency")
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    _add_legend(ax, handles)
    return ax


def checks(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot each generator check's distance from its target, in tolerances.

    Args:
        table: The result of :func:`~omibench_lite.check_generator`.
        ax: The Axes to draw on; by default, those of a new figure.

    Returns:
        The Axes.
    """
    ax = ax or _make_axes(height=1.1 + 0.25 * len(table))
    distance = (table["observed"] - table["target"]) / table["tolerance"]
    ax.axvspan(-1, 1, color="0.9")
    for passed, colour, marker in ((True, PALETTE[0], "o"), (False, PALETTE[1], "X")):
        rows = np.flatnonzero(table["passed"] == passed)
        ax.scatter(distance.iloc[rows], rows, color=colour, marker=marker)
    _label_rows(ax, table.index)
    ax.set_xlabel("Observed minus target (tolerances; grey passes)")
    return ax


def _mark_last_class(name: str, table: pd.DataFrame) -> pd.Series:
    """Mark the samples observed in the class whose probability is the last column."""
    if "observed" in table:
        labels, codes = np.unique(table["observed"], return_inverse=True)
        columns = pd.Index(CategoricalOutcome(labels).column_names)
        if columns.isin(table.columns).all():
            return pd.Series(columns[codes] == table.columns[-1])
    raise ValueError(
        f"predictions[{name!r}] must have the column 'observed' and a probability for "
        f"each class in it; got the columns {format_items(table.columns)}. Use "
        "subsets.predictions() of a study whose outcome is classes."
    )


def _get_marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def _make_axes(height: float = DEFAULT_FIGURE_HEIGHT) -> Axes:
    _, ax = plt.subplots(figsize=(FIGURE_WIDTH, height), layout="constrained")
    return ax


def _label_rows(ax: Axes, names: Collection[object]) -> None:
    ax.set_yticks(range(len(names)), map(plain, names))
    ax.set_ylim(len(names) - 0.5, -0.5)


def _add_legend(ax: Axes, handles: Mapping[str, Artist]) -> None:
    if handles:
        ax.legend(handles.values(), handles, loc="upper left", bbox_to_anchor=(1, 1))
