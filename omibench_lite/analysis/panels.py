"""The score and price of whole panels of assays."""

from collections.abc import Mapping

import pandas as pd

from ..results.captions import describe_direction, describe_panel
from ..results.subsets import list_subsets
from ..utils.tables import Table, make_table
from .decisions import Decisions, Panel

#: With prices, all 32 panels of this many assays are fitted; one more makes 64.
MAX_EXHAUSTIVE_ASSAYS = 5


def tabulate_panels(decisions: Decisions, prices: Mapping[str, float] | None) -> Table:
    """Compare panels with all the assays together, the cheapest or smallest first."""
    subsets = decisions.subsets
    source = subsets.source.restrict_to_measured(subsets.all_blocks)
    panels = _list_panels(decisions, is_priced=prices is not None)
    source.require(map(subsets.make_key, panels))
    rows = []
    for panel in panels:
        row: dict[str, float] = {"recommended": panel == decisions.panel}
        if prices is not None:
            row["price"] = sum(prices.get(assay, 0) for assay in panel)
        row["score"] = subsets.score(panel)
        gap = {"estimate": 0.0, "low": 0.0, "high": 0.0}
        if panel != subsets.blocks:
            gap = source.compute_row(subsets.make_weights(subsets.blocks, panel))
        row |= {"shortfall": gap["estimate"], "low": gap["low"], "high": gap["high"]}
        rows.append(row)
    names = [describe_panel(panel, "no assay") for panel in panels]
    frame = pd.DataFrame(rows, pd.Index(names, name="panel"))
    if prices is not None:
        frame = frame.sort_values("price", kind="stable")
    quantity = (
        f"{source.label} of {subsets.name} with each panel; "
        f"{describe_direction(source.metric)}. The shortfall, from low to high, is how "
        "much worse the panel does than all the assays together."
    )
    if subsets.keep:
        quantity += f" Every model holds {describe_panel(subsets.keep)}."
    return make_table(frame, source.describe(quantity))


def _list_panels(decisions: Decisions, is_priced: bool) -> list[Panel]:
    assays = list(decisions.assessments)
    if is_priced and len(assays) <= MAX_EXHAUSTIVE_ASSAYS:
        selections = list_subsets(assays)
    else:
        extended = [(*decisions.panel, assay) for assay in assays]
        selections = [(), decisions.panel, *extended, tuple(assays)]
    baseline = decisions.baseline or ()
    panels = dict.fromkeys(
        tuple(b for b in decisions.subsets.blocks if b in baseline or b in selection)
        for selection in selections
    )
    return sorted(panels, key=len)
