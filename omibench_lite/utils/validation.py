"""Argument validation. Each error names the parameter, the rule and the value."""

import math
import secrets
from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Integral, Real
from types import UnionType

#: The largest study, in values. As float64 it takes 4 GB, and a fit needs one copy.
MAX_VALUE_COUNT = 500_000_000


def format_items(items: Iterable[object], limit: int = 5) -> str:
    """Quote the first ``limit`` items for an error message."""
    quoted = [repr(str(item)) for item in islice(items, limit + 1)]
    if len(quoted) > limit:
        quoted[limit] = "..."
    return ", ".join(quoted)


def check_count(name: str, value: object, minimum: int) -> None:
    """Require an integer of at least ``minimum``."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_integer or value < minimum:  # type: ignore[operator]
        raise ValueError(
            f"{name} must be a whole number of at least {minimum}; got {value!r}."
        )


def check_number(
    name: str,
    value: object,
    low: float = -math.inf,
    high: float = math.inf,
    strict: bool = False,
) -> None:
    """Require a finite number in [low, high], or in (low, high) if ``strict``."""
    if isinstance(value, Real) and math.isfinite(value):
        number = float(value)
        if low < number < high or (not strict and number in (low, high)):
            return
    if math.isfinite(high):
        relation = "strictly between" if strict else "between"
        rule = f"{relation} {low:g} and {high:g}"
    elif math.isfinite(low):
        relation = "above" if strict else "of at least"
        rule = f"a finite number {relation} {low:g}"
    else:
        rule = "a finite number"
    raise ValueError(f"{name} must be {rule}; got {value!r}.")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Require one of ``choices``."""
    if value not in list(choices):
        listed = format_items(choices, 20)
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")


def check_type(
    name: str, value: object, types: type | UnionType | tuple[type, ...], expected: str
) -> None:
    """Require an instance of ``types``, which the error describes as ``expected``."""
    if not isinstance(value, types):
        actual = value if isinstance(value, Real) else f"a {type(value).__name__}"
        raise TypeError(f"{name} must be {expected}; got {actual}.")


def check_blocks(
    name: str, selected: Iterable[str], available: Collection[str]
) -> tuple[str, ...]:
    """Validate block names, and return them once each in the order of ``available``."""
    check_type(name, selected, Iterable, "a list of block names")
    names = [selected] if isinstance(selected, str) else list(selected)
    for block in names:
        check_choice(f"Each block in {name}", block, available)
    return tuple(block for block in available if block in names)


def resolve_seed(random_state: int | None) -> int:
    """Return ``random_state`` as an integer, or a new random seed for ``None``."""
    if random_state is None:
        return secrets.randbits(32)
    check_count("random_state", random_state, 0)
    return int(random_state)


def check_value_count(value_count: int) -> None:
    """Refuse a study of more than ``MAX_VALUE_COUNT`` values."""
    if value_count > MAX_VALUE_COUNT:
        raise ValueError(
            f"A study may hold at most {MAX_VALUE_COUNT:,} values; got "
            f"{value_count:,}. Use fewer samples or features."
        )
