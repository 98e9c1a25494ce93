"""Whether a mean difference rests on one replicate, split, sample or group."""

import pandas as pd

from ..results.captions import join_sentences
from ..results.estimate import Estimate
from ..utils.tables import Table, make_table
from ..utils.validation import check_count, check_type

# Among fewer values, one often holds most of the variance by chance.
MIN_OUTLIER_TEST_SIZE = 10
# Differences in loss have heavy tails. In clean studies of 40 patients, one of them
# often halves the variance by its absence, but seldom cuts it to a ninth.
MAX_VARIANCE_RATIO = 9


def influence(
    values: Estimate | pd.Series, groups: pd.Series | None = None, *, top: int = 5
) -> Table:
    """Find the replicates, splits, samples or groups that move a mean difference most.

    A row fails if, among ten or more values, it more than triples their SD. A change
    of sign alone is no failure, since any value can cause one in a mean near zero.
    See :doc:`/notebooks/08_diagnostics`.

    Args:
        values: The result of ``compare``, ``contrast`` or ``differences``.
        groups: The group of each value, by the same index, to leave out whole groups.
        top: The number of rows to show.

    Returns:
        The most influential first: each one's mean ``value``, the ``mean without`` it,
        its ``share of variance`` and whether it ``passed``.

    Raises:
        TypeError: If ``values`` is a table of several contrasts.
        ValueError: If there are fewer than 3 values or groups.

    Example:
        >>> import pandas as pd
        >>> import omibench_lite as ob
        >>> gains = pd.Series([1.0, 1.2, 0.8, 1.1, 0.9] * 2 + [-30.0])
        >>> ob.influence(gains).query("not passed").index.tolist()
        [10]
    """
    check_type("values", values, (Estimate, pd.Series), "one comparison or contrast")
    check_count("top", top, 1)
    if isinstance(values, Estimate):
        series = values.values.dropna()
        description = values.description
    else:
        series = values.dropna()
        description = series.attrs.get("caption", "")
    units = series.groupby(series.index if groups is None else groups.loc[series.index])
    totals = units.sum()
    counts = units.count()
    unit_count = len(totals)
    check_count("The number of values", unit_count, 3)
    mean = series.mean()
    squares = (totals - counts * mean) ** 2
    frame = pd.DataFrame({"value": totals / counts})
    frame["mean without"] = (series.sum() - totals) / (len(series) - counts)
    frame["share of variance"] = squares / (squares.sum() or 1)
    # Leaving a value out also moves the mean, hence the factor n / (n - 1).
    remaining = 1 - frame["share of variance"] * unit_count / (unit_count - 1)
    is_outlier = remaining < 1 / MAX_VARIANCE_RATIO
    frame["passed"] = ~is_outlier | (unit_count < MIN_OUTLIER_TEST_SIZE)
    ranked = frame.sort_values("share of variance", ascending=False, kind="stable")
    summary = f"The most influential of {unit_count:,} values, with mean {mean:.3g}."
    return make_table(ranked.head(top), join_sentences(summary, description))
