"""Whether two results may be compared."""

from dataclasses import replace

import pandas as pd

from ..results.score_store import Result
from ..utils.tables import Table, make_table
from ..utils.validation import check_type

_REMEDIES = {
    "individuals": "Evaluate both on the same study, or the same seed and replicates.",
    "outcome": "Use one definition of the outcome.",
    "splits": "Use the same cv and random_state, or the same sample sizes.",
    "metric": "Use one metric.",
}


def check_matched(first: Result, second: Result) -> Table:
    """Check that two results share their individuals, outcome, splits and metric.

    See :doc:`/notebooks/08_diagnostics`.

    Args:
        first: A ``Subsets`` or a ``Comparison``.
        second: Another.

    Returns:
        A row for each of the four, with ``passed`` and, if it failed, a ``cure``.

    Raises:
        TypeError: If either is only a table or an estimate from a result.

    Example:
        >>> import omibench_lite as ob
        >>> study = ob.BASELINE.sample(50, random_state=0)
        >>> first = ob.evaluate_subsets(study, ob.EarlyIntegration())
        >>> second = ob.evaluate_subsets(study, ob.LateIntegration(), random_state=1)
        >>> ob.check_matched(first, second).query("not passed").index.tolist()
        ['splits']
    """
    check_type("first", first, Result, "a whole result")
    check_type("second", second, Result, "a whole result")
    first_properties = _collect_properties(first)
    second_properties = _collect_properties(second)
    rows = []
    for name, remedy in _REMEDIES.items():
        is_equal = first_properties[name] == second_properties[name]
        rows.append({"passed": is_equal, "cure": "" if is_equal else remedy})
    frame = pd.DataFrame(rows, pd.Index(list(_REMEDIES), name="same"))
    return make_table(frame, "Two results compare only if all pass.")


def _collect_properties(result: Result) -> dict[str, object]:
    unlabelled_metric = replace(result.source.metric, name="", units="")
    return vars(result.source.get_identity()) | {"metric": unlabelled_metric}
