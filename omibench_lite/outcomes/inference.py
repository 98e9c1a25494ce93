"""Which type an outcome is, and which metric a name stands for."""

import numpy as np

from ..utils.validation import check_choice, format_items
from .base import OUTCOME_TYPES, Outcome, OutcomeType
from .metrics import Metric


def infer_outcome_type(
    y: Outcome, declared: str | None, *, allow_ambiguous: bool = False
) -> OutcomeType:
    """Return the ``declared`` type or, for ``None``, the one that the values imply.

    Args:
        y: A validated outcome.
        declared: The name of a type, from ``outcome=``, a metric or a learner.
        allow_ambiguous: Take a few whole numbers as classes instead of refusing them.

    Returns:
        The type, with the outcome's labels or event times.

    Raises:
        ValueError: If the outcome is constant, ambiguous or not of the declared type.
    """
    check_choice("outcome", declared, [None, *OUTCOME_TYPES])
    is_table = y.ndim > 1
    if declared is not None and OUTCOME_TYPES[declared].has_curves != is_table:
        raise ValueError(
            f"The metric or learner is for outcome={declared!r}, which this is not. "
            "Survival(time, event) takes 'c_index', 'uno_c' or 'integrated_brier', "
            "and the default learner or one from scikit-survival."
        )
    if not is_table and y.nunique() < 2:
        value = format_items(np.asarray(y)[:1])
        raise ValueError(f"The outcome must vary; every sample has {value}.")
    if declared is not None:
        return OUTCOME_TYPES[declared].from_outcome(y)
    candidates = [each for each in OUTCOME_TYPES.values() if each.matches(y)]
    if len(candidates) > 1 and not allow_ambiguous:
        raise ValueError(
            f"The outcome holds a few whole numbers ({format_items(np.unique(y))}), "
            "which could be classes or amounts. Name a metric (such as 'log_loss' or "
            "'mse'), or give outcome='classes' or 'continuous'."
        )
    return max(candidates, key=lambda each: each.is_classification).from_outcome(y)


def get_metric(metric: str | Metric | None, outcome: str | None = None) -> Metric:
    """Look up a metric by name, and require it to suit ``outcome``, if given."""
    if callable(metric):
        raise ValueError(
            f"metric must say which direction is better; got {metric!r}. Wrap it in "
            "ob.Metric."
        )
    if not isinstance(metric, Metric):
        built_in = {
            name: each
            for outcome_type in OUTCOME_TYPES.values()
            for name, each in outcome_type.metrics.items()
        }
        check_choice("metric", metric, built_in)
        metric = built_in[str(metric)]
    if outcome not in (None, metric.outcome):
        suitable = format_items(OUTCOME_TYPES[str(outcome)].metrics)
        raise ValueError(
            f"metric must suit the outcome ({suitable}); got {metric.name}."
        )
    return metric
