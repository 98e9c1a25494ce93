"""Arguments for error messages to suggest, short and valid as Python."""

import re
from collections.abc import Iterable, Iterator

import pandas as pd

from .names import escape_pattern, mask_digits

#: A list of samples is suggested up to this length, about one line, and then a pattern.
SHORT_ARGUMENT_LENGTH = 80
#: The longest argument in a message: about 25 names of clinical variables.
MAX_ARGUMENT_LENGTH = 500

_LEADING_WORDS = re.compile(r".*[\W_]", re.DOTALL)
_TRAILING_WORDS = re.compile(r"[\W_].*", re.DOTALL)
_FIRST_WORD = re.compile(r"^[^\W_]+[\W_]")
_LAST_WORD = re.compile(r"[\W_][^\W_]+$")


def format_list(parameter: str, values: Iterable[str]) -> str | None:
    """Return ``parameter=[...]``, or ``None`` if it is too long for a message."""
    argument = f"{parameter}={list(dict.fromkeys(values))!r}"
    return argument if len(argument) <= MAX_ARGUMENT_LENGTH else None


def format_samples(
    selected: pd.Series, available: pd.Series, *, strip_affixes: bool = False
) -> str:
    """Return a ``samples=`` argument that selects exactly the given names.

    Args:
        selected: The names to select.
        available: All the names that the argument will be matched against.
        strip_affixes: Whether to prefer a pattern whose group excludes the words that
            all selected names share, such as " Intensity".

    Returns:
        The argument. It is abbreviated only if no short list or pattern exists.
    """
    names = selected.tolist()
    excluded = available[~available.isin(names)].tolist()
    as_list = f"samples={names!r}"
    patterns = list(_generate_affix_patterns(names)) if strip_affixes else []
    if len(as_list) > SHORT_ARGUMENT_LENGTH:
        patterns += sorted(_generate_patterns(names, excluded), key=len)
    for pattern in patterns:
        if len(pattern) > MAX_ARGUMENT_LENGTH:
            continue
        match_name = re.compile(pattern).fullmatch
        if all(map(match_name, names)) and not any(map(match_name, excluded)):
            is_raw = "\\" in pattern and "'" not in pattern and pattern.isprintable()
            return f"samples=r'{pattern}'" if is_raw else f"samples={pattern!r}"
    return format_list("samples", names) or f"samples=[{names[0]!r}, ...]"


def _generate_affix_patterns(names: list[str]) -> Iterator[str]:
    """Yield patterns that capture what lies between the words common to ``names``."""
    prefix_match = _LEADING_WORDS.match(_find_common_prefix(names))
    prefix = prefix_match[0] if prefix_match else ""
    reversed_rests = [name.removeprefix(prefix)[::-1] for name in names]
    suffix_match = _TRAILING_WORDS.search(_find_common_prefix(reversed_rests)[::-1])
    suffix = suffix_match[0] if suffix_match else ""
    if len(names) > 1 and (prefix or suffix):
        for group in "(.+)", r"(\S+)":
            yield escape_pattern(prefix) + group + escape_pattern(suffix)


def _find_common_prefix(names: list[str]) -> str:
    prefix = names[0]
    while not all(name.startswith(prefix) for name in names):
        prefix = prefix[:-1]
    return prefix


def _generate_patterns(names: list[str], excluded: list[str]) -> Iterator[str]:
    """Yield patterns that describe either the selected or the excluded names."""
    yield "|".join(dict.fromkeys(map(mask_digits, names)))
    excluded = [name for name in excluded if name]
    if not excluded:
        yield ".+"
        return
    for word, template in (_LAST_WORD, ".*{}"), (_FIRST_WORD, "{}.*"):
        selected_words = {found for name in names for found in word.findall(name)}
        alternatives = []
        for name in excluded:
            match = word.search(name)
            if match and match[0] not in selected_words:
                alternatives.append(template.format(escape_pattern(match[0])))
            else:
                alternatives.append(escape_pattern(name))
        yield f"(?!(?:{'|'.join(dict.fromkeys(alternatives))})$).+"
