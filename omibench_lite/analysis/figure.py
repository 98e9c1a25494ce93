"""The figure of a report: each assay's gain against the minimum worthwhile gain."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..plots import PALETTE, plain

# Inches: one text column of a page, and the height of the axis, legend and each assay.
FIGURE_WIDTH = 6.0
MARGIN_HEIGHT = 1.5
ROW_HEIGHT = 0.55
# The distance of an assay's two intervals from its tick, in rows.
SERIES_OFFSET = 0.14
# Characters that fit on one line of the figure.
LABEL_WIDTH = 55


def get_figure_size(blocks: pd.DataFrame) -> tuple[float, float]:
    """Return the width and height in inches."""
    return FIGURE_WIDTH, MARGIN_HEIGHT + ROW_HEIGHT * len(blocks)


def draw_gains(
    ax: Axes,
    blocks: pd.DataFrame,
    minimum_gain: float,
    comparator: str,
    covariates: str,
) -> None:
    """Draw a report's table of blocks, with a legend entry for every line."""
    series = {f"Gain {comparator}": ["estimate", "low", "high"]}
    series.setdefault(
        f"Gain when added to {covariates}", ["alone", "alone_low", "alone_high"]
    )
    positions = np.arange(len(blocks))
    for index, (label, columns) in enumerate(series.items()):
        estimate, low, high = blocks[columns].to_numpy().T
        ax.errorbar(
            estimate,
            positions + SERIES_OFFSET * (2 * index + 1 - len(series)),
            xerr=np.abs([estimate - low, high - estimate]),
            fmt="os"[index],
            color=PALETTE[index],
            label=_wrap_label(f"{label} (95% CI)"),
        )
    ax.axvline(0, color="0.6", linewidth=1, zorder=0, label="No gain")
    threshold_label = f"Minimum worthwhile gain ({minimum_gain:.3g})"
    ax.axvline(
        minimum_gain, color="k", linewidth=1, linestyle="--", label=threshold_label
    )
    decisions = blocks["decision"].items()
    ax.set_yticks(positions, [f"{plain(name)}\n({text})" for name, text in decisions])
    ax.set_ylim(len(blocks) - 0.5, -0.5)
    ax.set_xlabel(_wrap_label(blocks.attrs["axis"]))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, fontsize="small")


def _wrap_label(text: str) -> str:
    return plain(textwrap.fill(text, LABEL_WIDTH))
