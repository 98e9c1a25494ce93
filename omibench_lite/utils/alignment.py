"""Matching samples between tables by ID, and refusing matches that look wrong."""

import re
from collections.abc import Hashable, Mapping
from itertools import combinations, permutations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .validation import format_items

#: A table or column whose index holds sample IDs.
type Labelled = pd.DataFrame | pd.Series

#: The names of an index whose column had an empty header; the last is pandas' own.
_BLANK_INDEX_NAMES = (None, "", "Unnamed: 0")
#: Numbers within an ID are padded to this width for sorting.
_SORT_DIGIT_COUNT = 12
_DIGITS = re.compile(r"\d+")
_ADDED_PREFIXES = re.compile(r"^x(?=\d)|(?<!\d)0+(?=\d)")
_PUNCTUATION = re.compile(r"[\W_]+")


def label_samples(tables: Mapping[str, Labelled | ArrayLike]) -> dict[str, Labelled]:
    """Give every table an index of comparable sample IDs.

    Args:
        tables: Tables or arrays, by the description that error messages use. An array
            has no IDs, so all other tables must list the same samples in one order.

    Returns:
        The tables under the same keys, with no copy of their values.

    Raises:
        ValueError: If IDs are missing, repeated, spelled differently, row numbers or
            disjoint, or if the rows of an array cannot be identified.
    """
    given = {k: t for k, t in tables.items() if isinstance(t, pd.DataFrame | pd.Series)}
    labelled = _clean_indexes(given)
    for first, second in permutations(labelled, 2):
        _check_row_numbers(labelled, first, second)
    for first, second in combinations(labelled, 2):
        if not labelled[first].index.equals(labelled[second].index):
            _check_spelling(labelled, first, second)
            _check_overlap(labelled, first, second)
    for description, values in tables.items():
        if description not in given:
            labelled[description] = _label_array(description, values, labelled)
    return {description: labelled[description] for description in tables}


def attach_ids(values: ArrayLike, ids: pd.Index) -> Labelled:
    """Wrap an array in a Series or, if it has columns or fields, in a DataFrame."""
    if np.ndim(values) == 1 and not np.asarray(values).dtype.names:
        return pd.Series(values, index=ids, copy=False)  # type: ignore[arg-type]
    return pd.DataFrame(values, index=ids, copy=False)  # type: ignore[arg-type]


def argsort_ids(ids: pd.Index) -> np.ndarray:
    """Return the indices that put IDs in natural sort order, with S2 before S10."""
    keys = [
        _DIGITS.sub(lambda match: match[0].zfill(_SORT_DIGIT_COUNT), str(sample_id))
        for sample_id in ids.tolist()
    ]
    return np.argsort(keys)


def _clean_indexes(tables: Mapping[str, Labelled]) -> dict[str, Labelled]:
    as_text = any(table.index.dtype.kind not in "iuf" for table in tables.values())
    cleaned: dict[str, Labelled] = {}
    for description, table in tables.items():
        # Most tables share one index, which needs cleaning only once.
        same = (k for k in cleaned if tables[k].index.identical(table.index))
        previous = next(same, None)
        if previous is None:
            ids = _clean_ids(description, table.index, as_text)
        else:
            ids = cleaned[previous].index
        cleaned[description] = table.set_axis(ids)
    return cleaned


def _clean_ids(description: str, ids: pd.Index, as_text: bool) -> pd.Index:
    if len(ids) == 0 or ids.nlevels > 1 or ids.hasnans or "" in ids:
        raise ValueError(
            f"The index of {description} must hold one sample ID for each row. Use "
            ".set_index() with the column of IDs, and drop rows whose ID is missing."
        )
    if ids.dtype.kind == "f" and not (ids.to_numpy() % 1).any():
        ids = ids.astype(int)
    if as_text:
        ids = ids.astype(str).str.strip()
    if not ids.is_unique:
        raise ValueError(
            f"The sample IDs {format_items(ids[ids.duplicated()].unique())} occur more "
            f"than once in {description}. Average or drop technical replicates; give "
            "repeated visits their own IDs, and pass the person as groups."
        )
    return ids


def _label_array(
    description: str, values: ArrayLike, labelled: Mapping[str, Labelled]
) -> Labelled:
    shape = np.asarray(values).shape
    if len(shape) not in (1, 2):
        raise ValueError(
            f"Give a DataFrame or a dense array, with samples in rows, for "
            f"{description}; got {type(values).__name__}."
        )
    indexes = [table.index for table in labelled.values()] or [pd.RangeIndex(shape[0])]
    ids = indexes[0]
    if shape[0] != len(ids) or not all(ids.equals(other) for other in indexes):
        raise ValueError(
            f"Give {description} an index of sample IDs, with samples in rows: it has "
            f"{shape[0]} rows and no IDs, and the other tables ({len(ids)} rows) "
            "differ in length or order."
        )
    return attach_ids(values, ids)


def _counts_rows(ids: pd.Index) -> bool:
    """Tell whether the IDs count up from 0, as in pandas, or from 1, as in R."""
    for start in (0, 1):
        if str(ids[0]) == str(start) and str(ids[-1]) == str(start + len(ids) - 1):
            expected = pd.RangeIndex(start, start + len(ids))
            return ids.equals(
                expected if ids.dtype.kind in "iu" else expected.astype(str)
            )
    return False


def _check_row_numbers(tables: Mapping[str, Labelled], first: str, second: str) -> None:
    """Refuse row numbers in ``first``, which could match numeric IDs by accident."""
    ids = tables[first].index
    other_ids = tables[second].index
    if ids.name not in _BLANK_INDEX_NAMES or not _counts_rows(ids):
        return
    # They are IDs only for subsets of one table, which keep its unnamed index.
    is_unnamed = other_ids.name in _BLANK_INDEX_NAMES
    if is_unnamed and (other_ids.equals(ids) or other_ids.isin(ids).all()):
        return
    remedy = _suggest_remedy(tables, first, second)
    raise ValueError(
        f"{remedy} The index of {first} holds row numbers, not sample IDs, and "
        f"{second} has IDs of its own ({format_items(other_ids, 3)}). If the numbers "
        "are the IDs, name the index, as in .rename_axis('sample')."
    )


def _suggest_remedy(
    tables: Mapping[str, Labelled], first: str, second: str
) -> str | None:
    """Return how to give ``first`` the IDs of ``second``, if the cause is evident."""
    table = tables[first]
    other_ids = tables[second].index
    if isinstance(table, pd.DataFrame) and not _counts_rows(other_ids):
        shared = _normalize_ids(table.columns).keys() & _normalize_ids(other_ids).keys()
        if len(shared) >= min(table.shape[1], len(other_ids)) / 2 and shared:
            return (
                f"Transpose {first}, or change features_in_rows= in read_table: its "
                "samples are in the columns."
            )
    id_column = _find_id_column(table, other_ids)
    if id_column is not None:
        return (
            f"Use id_column={id_column!r} in read_table, or .set_index({id_column!r}), "
            f"for {first}."
        )
    if _counts_rows(table.index):
        return (
            f"Use id_column= in read_table, or .set_index(), with the column of sample "
            f"IDs for {first}; if its rows are in the same order, use .set_axis(ids)."
        )
    return None


def _find_id_column(table: Labelled, ids: pd.Index) -> Hashable | None:
    """Return a column whose values are distinct, and mostly among ``ids``."""
    if isinstance(table, pd.Series):
        return None
    text_ids = ids.astype(str)
    for name, column in table.items():
        if column.dtype.kind != "f" and column.is_unique:
            match_count = column.astype(str).str.strip().isin(text_ids).sum()
            if match_count > min(len(column), len(ids)) / 2:
                return name
    return None


def _normalize_ids(ids: pd.Index) -> dict[str, str]:
    """Key IDs by what programs leave intact: not punctuation, case, zeros or R's X."""
    return {
        _PUNCTUATION.sub("-", _ADDED_PREFIXES.sub("", text.lower())): text
        for text in map(str, ids.tolist())
    }


def _check_spelling(tables: Mapping[str, Labelled], first: str, second: str) -> None:
    first_ids = tables[first].index
    second_ids = tables[second].index
    first_only = _normalize_ids(first_ids[second_ids.get_indexer(first_ids) < 0])
    second_only = _normalize_ids(second_ids[first_ids.get_indexer(second_ids) < 0])
    for key in sorted(first_only.keys() & second_only.keys()):
        first_id = first_only[key]
        second_id = second_only[key]
        # No program turns a plus into a minus, and a table with both has two samples.
        differs_in_sign = first_id.replace("+", "-") == second_id.replace("+", "-")
        if differs_in_sign or any(
            first_id in table.index and second_id in table.index
            for table in tables.values()
        ):
            continue
        remedy = (
            _suggest_respelling(first, first_id, second_id)
            or _suggest_respelling(second, second_id, first_id)
            or f"Use .rename(index={ {first_id: second_id} }) for {first}"
        )
        raise ValueError(
            f"{remedy}: sample IDs are spelled differently in {first} and {second}, "
            f"such as {first_id!r} and {second_id!r}."
        )


def _suggest_respelling(description: str, actual: str, expected: str) -> str | None:
    """Return the string method that turns ``actual`` into ``expected``, if one does."""
    results = {
        "removeprefix('X')": actual.removeprefix("X"),
        f"zfill({len(expected)})": actual.zfill(len(expected)),
        "upper()": actual.upper(),
    }
    for old, new in permutations(".-_ ", 2):
        results[f"replace({old!r}, {new!r})"] = actual.replace(old, new)
    for method, result in results.items():
        if result == expected:
            statement = f"table.index = table.index.astype(str).str.{method}"
            return f"Use {statement} for {description}"
    return None


def _check_overlap(tables: Mapping[str, Labelled], first: str, second: str) -> None:
    first_ids = tables[first].index
    second_ids = tables[second].index
    if (second_ids.get_indexer(first_ids) >= 0).any():
        return
    remedy = (
        _suggest_remedy(tables, first, second)
        or _suggest_remedy(tables, second, first)
        or "Index both tables by the same kind of ID, with id_column= or .set_index()."
    )
    raise ValueError(
        f"{remedy} There are no sample IDs in common between {first} "
        f"({format_items(first_ids, 3)}) and {second} ({format_items(second_ids, 3)})."
    )
