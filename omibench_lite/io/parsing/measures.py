"""Detect columns that hold further measures of a sample, or statistics of a feature."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from .names import split_words
from .remedies import format_samples

#: Words for the abundance of a feature. The first is preferred where several occur.
_ABUNDANCE_WORDS = (
    *("maxlfq", "lfq", "intensity", "abundance", "quantity", "area", "signal", "beta"),
    *("ibaq", "tpm", "fpkm", "rpkm", "cpm", "ratio", "height"),
    *("count", "counts", "reads", "numreads"),
)
#: Words for the quality or the significance of a value.
_STATISTIC_WORDS = {
    *("pval", "pvalue", "qval", "qvalue", "padj", "fdr", "probability", "score"),
    *("detection", "coverage", "peptides", "psms", "nbeads", "stderr", "stdev"),
    *("logfc", "log2fc", "log2foldchange", "basemean", "mass", "charge", "mw"),
}
#: Words that describe a measure, but that can also be the whole name of a sample.
_MODIFIER_WORDS = {
    *("beta", "area", "avg", "sd", "se", "cv", "call", "flag", "raw", "norm"),
    *("normalized", "normalised", "spectral", "unique", "razor", "total"),
    *("methylated", "unmethylated"),
}
_MEASURE_WORDS = {*_ABUNDANCE_WORDS, *_STATISTIC_WORDS, *_MODIFIER_WORDS}
#: Enough rows to tell counts, proportions and other amounts apart.
INSPECTED_ROW_COUNT = 1_000


class _ColumnName(NamedTuple):
    """The words of a column name that identify the sample, and the other words."""

    sample: tuple[str, ...]
    measure: tuple[str, ...]


def check_one_measure(
    columns: pd.Series, available: pd.Series, numbers: pd.DataFrame
) -> None:
    """Refuse a table in which not every numeric column is a different sample.

    Args:
        columns: The names of the columns that would be samples, by column number.
        available: The names that ``samples=`` would be matched against.
        numbers: The values, by line and column number.

    Raises:
        ValueError: If samples have several measures, or a column is a statistic.
    """
    if len(columns) < 2:
        return
    groups = _group_columns(columns, _split_at_measure_words)
    repeated = _select_repeated_measures(groups)
    if repeated:
        _refuse_measures(repeated, columns, available)
    _check_statistics(groups, columns, available)

    # Without a known word, "S1_a" and "S1_b" are measures only if their values differ
    # in type. Otherwise they are replicates or visits.
    for split_name in _split_at_last_word, _split_at_first_word:
        repeated = _select_repeated_measures(_group_columns(columns, split_name))
        if repeated and _have_different_value_types(repeated, numbers):
            _refuse_measures(repeated, columns, available)


#: For each measure, the sample of each of its columns.
type _Groups = dict[tuple[str, ...], dict[int, tuple[str, ...]]]


def _split_at_measure_words(name: str) -> _ColumnName:
    words = split_words(re.sub(r"(?i)(?<![^\W_])([pq])[\W_](?=val)", r"\1", name))
    return _ColumnName(
        sample=tuple(word for word in words if word not in _MEASURE_WORDS),
        measure=tuple(word for word in words if word in _MEASURE_WORDS),
    )


def _split_at_last_word(name: str) -> _ColumnName:
    words = tuple(split_words(name))
    if len(words) < 2:
        return _ColumnName(sample=words, measure=())
    return _ColumnName(sample=words[:-1], measure=words[-1:])


def _split_at_first_word(name: str) -> _ColumnName:
    words = tuple(split_words(name))
    if len(words) < 2:
        return _ColumnName(sample=words, measure=())
    return _ColumnName(sample=words[1:], measure=words[:1])


def _group_columns(
    columns: pd.Series, split_name: Callable[[str], _ColumnName]
) -> _Groups:
    groups: _Groups = defaultdict(dict)
    for column, name in zip(columns.index, columns, strict=True):
        sample, measure = split_name(name)
        groups[measure][column] = sample
    return groups


def _select_repeated_measures(groups: _Groups) -> _Groups:
    """Return the measures for which most samples also have another measure."""
    measure_counts = Counter(
        sample for group in groups.values() for sample in set(group.values()) if sample
    )
    repeated = {}
    for measure, group in groups.items():
        shared = {c: s for c, s in group.items() if measure_counts[s] > 1}
        if len(shared) > 1 and 2 * len(shared) >= len(group):
            # A numbered column with only this measure is a sample too.
            repeated[measure] = {
                column: sample
                for column, sample in group.items()
                if column in shared or _has_digit(sample)
            }
    return repeated if len(repeated) > 1 else {}


def _has_digit(words: tuple[str, ...]) -> bool:
    return any(map(str.isdigit, "".join(words)))


def _have_different_value_types(groups: _Groups, numbers: pd.DataFrame) -> bool:
    """Test whether each measure has one type of value, and the types are not equal."""
    top_rows = numbers.iloc[:INSPECTED_ROW_COUNT]
    group_types = set()
    for group in groups.values():
        values = np.nan_to_num(top_rows[list(group)].to_numpy())
        is_integer = (values == values.round()).all(axis=0)
        is_proportion = ((values >= 0) & (values <= 1)).all(axis=0) & ~is_integer
        types = set(zip(is_integer, is_proportion, strict=True))
        if len(types) > 1 or not values.any():
            return False
        group_types |= types
    return len(group_types) > 1


def _rank_measure(measure: tuple[str, ...]) -> tuple[bool, int, int]:
    """Return a sort key that puts the most likely measure of abundance first."""
    ranks = [_ABUNDANCE_WORDS.index(w) for w in measure if w in _ABUNDANCE_WORDS]
    default_rank = len(_ABUNDANCE_WORDS) if measure else -1
    is_statistic = not _STATISTIC_WORDS.isdisjoint(measure)
    return is_statistic, min(ranks, default=default_rank), len(measure)


def _refuse_measures(groups: _Groups, columns: pd.Series, available: pd.Series) -> None:
    preferred, other, *_ = (groups[key] for key in sorted(groups, key=_rank_measure))
    selected = columns[list(preferred)]
    raise ValueError(
        f"pass {format_samples(selected, available, strip_affixes=True)} to read one "
        f"column for each sample. The columns hold {len(groups)} measures of each "
        f"sample, such as {selected.iloc[0]!r} and {columns[next(iter(other))]!r}. "
        f"If they are different samples, pass {format_samples(columns, available)}."
    )


def _check_statistics(
    groups: _Groups, columns: pd.Series, available: pd.Series
) -> None:
    """Refuse columns that are named after a measure alone, as "Score" is."""
    statistics = [
        column
        for measure, group in groups.items()
        if not _MODIFIER_WORDS.issuperset(measure)
        for column, sample in group.items()
        if not sample or (len(group) == 1 and not _has_digit(sample))
    ]
    if not statistics:
        return
    selected = columns.drop(statistics)
    if selected.empty:  # the file describes one sample
        selected = columns[list(groups[min(groups, key=_rank_measure)])[:1]]
    raise ValueError(
        f"pass {format_samples(selected, available)} to read only the samples. Column "
        f"{columns.drop(selected.index).iloc[0]!r} is named like a measure, not a "
        f"sample. If it is a sample, pass {format_samples(columns, available)}."
    )
