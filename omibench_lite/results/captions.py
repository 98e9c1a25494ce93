"""The phrases that captions share."""

from collections.abc import Iterable

from ..outcomes.metrics import Metric


def describe_metric(metric: Metric, outcome_units: str) -> str:
    """Return a metric's name with its units, as in "RMSE (days)"."""
    return f"{metric.name} ({metric.units.replace('{}', outcome_units)})"


def describe_direction(metric: Metric) -> str:
    """Return which scores are better."""
    return "higher is better" if metric.greater_is_better else "lower is better"


def describe_panel(blocks: Iterable[str], empty: str = "no blocks") -> str:
    """Return the name of a set of blocks, as in "rna + protein"."""
    return " + ".join(blocks) or empty


def describe_interval(level: float, population: str) -> str:
    """Return the sentence that says what a confidence interval is over."""
    return f"The {level * 100:g}% confidence interval is over {population}."


def join_sentences(*sentences: str) -> str:
    """Join the sentences that are not empty."""
    return " ".join(filter(None, sentences))


def join_names(names: Iterable[str], conjunction: str = "and") -> str:
    """Return a list in prose, as in "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} {conjunction} {last}" if others else last
