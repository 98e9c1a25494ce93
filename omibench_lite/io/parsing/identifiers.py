"""Check that the column which names the rows holds IDs, and that they are unique."""

import re

import numpy as np
import pandas as pd

from .cells import FRACTION, NUMBER_LIKE, Cells
from .names import (
    is_annotation_name,
    is_identifier_name,
    is_sample_id_name,
    mask_digits,
    normalize_name,
)
from .options import ReadOptions
from .remedies import format_list

#: What R, readr, data.table and pandas call a column of row numbers.
_ROW_NUMBER_NAMES = {"", "X", "...1", "V1", "Unnamed: 0", "index"}
#: Annotations that cannot identify a feature.
_FEATURE_SIZE_NAMES = {"length", "genelength", "effectivelength", "width"}
#: Axes of a spectrum, whose values are valid feature names.
_AXIS_NAME = re.compile(r".*(ppm|mass|mz|shift|wavelength|wavenumber).*|bins?|nm|time")
#: A table with more columns of distinct integers than this is a matrix of counts.
MAX_ID_CANDIDATE_COUNT = 3
#: Measurements are not sorted by chance: 10 values are, once in 1.8 million tables.
MIN_SORTED_AXIS_LENGTH = 10
#: Enough rows to tell names from measurements.
INSPECTED_ROW_COUNT = 1_000
#: Long exports have a value, its limits and a few quality scores in each row.
MAX_LONG_TABLE_NUMERIC_COUNT = 20
#: With repeated feature names, this many numeric columns may be a sample and a value.
MAX_KEYED_NUMERIC_COUNT = 2
#: Advice on duplicate IDs inspects this many columns, enough for a clinical table.
INSPECTED_COLUMN_COUNT = 300


def check_not_row_numbers(id_name: str, columns: pd.Series, cells: Cells) -> None:
    """Refuse row numbers beside numeric sample IDs, which they would match wrongly."""
    if id_name not in _ROW_NUMBER_NAMES:
        return
    if not cells.ids.str.fullmatch(r"0|[1-9]\d*").all():
        return
    row_numbers = cells.ids.astype(float).to_numpy()
    if len(row_numbers) < 2 or row_numbers.min() > len(row_numbers):
        return
    first_row = cells.numbers.iloc[0][columns.index]
    candidates = {}
    for column in first_row.index[first_row == first_row.round()]:
        values = cells.numbers[column].to_numpy()
        is_distinct = len(pd.unique(values)) == len(values)
        if is_distinct and (values == values.round()).all():
            candidates[columns[column]] = values
    differing = [n for n, values in candidates.items() if (values != row_numbers).any()]
    suspects = [name for name in differing if is_identifier_name(name)]
    if not suspects and len(candidates) <= MAX_ID_CANDIDATE_COUNT:
        suspects = [n for n in differing if np.isin(candidates[n], row_numbers).any()]
    if suspects:
        raise ValueError(
            f"the first column holds row numbers, and {suspects[0]!r} holds other "
            f"numbers that may be the sample IDs. Pass id_column={suspects[0]!r}, or "
            f"id_column={id_name!r} if the row numbers are the IDs."
        )


def check_not_measurements(
    id_name: str, columns: pd.Series, cells: Cells, features_in_rows: bool
) -> None:
    """Refuse a first column that holds measurements, and so does not name the rows."""
    ids = cells.ids.iloc[:INSPECTED_ROW_COUNT]
    ids = ids[ids != ""]
    if ids.empty or not all(map(NUMBER_LIKE.fullmatch, ids)):
        return
    is_label = (
        not id_name
        or is_annotation_name(id_name)
        or is_identifier_name(id_name)
        or _AXIS_NAME.fullmatch(normalize_name(id_name))
    )
    has_similar_name = any(map(re.compile(mask_digits(id_name)).fullmatch, columns))
    is_size = normalize_name(id_name) in _FEATURE_SIZE_NAMES
    if not (is_size or (id_name and has_similar_name)):
        if is_label or not _resemble_measurements(ids, features_in_rows):
            return
    text_columns = columns[columns.index.isin(cells.words["column"])]
    unique = [columns[c] for c in text_columns.index if cells.get_column(c).is_unique]
    row_names = "feature names" if features_in_rows else "sample IDs"
    if unique:
        remedy = f"Pass id_column={unique[0]!r}"
    else:
        remedy = f"Add a column of {row_names} to the file"
    raise ValueError(
        f"the first column, {id_name!r}, holds values such as {ids.iloc[0]}, not "
        f"{row_names}. {remedy}, or pass id_column={id_name!r} if they are the "
        f"{row_names}."
    )


def _resemble_measurements(ids: pd.Series, features_in_rows: bool) -> bool:
    if not features_in_rows:  # a sample ID may be 7.10, for family 7 and person 10
        return bool(ids.str.contains(r"[.,]\d{3}|^-").any())
    if (ids == "0").sum() > 1:
        return True
    values = pd.to_numeric(ids.str.replace(",", "."), errors="coerce")
    is_sorted = values.is_monotonic_increasing or values.is_monotonic_decreasing
    is_axis = is_sorted and len(values) >= MIN_SORTED_AXIS_LENGTH
    return any(map(FRACTION.fullmatch, ids)) and not is_axis


def check_feature_ids(id_name: str, columns: pd.Series, cells: Cells) -> None:
    """Refuse a long table that is read with ``features_in_rows=True``."""
    if cells.ids.is_unique:
        return
    numeric_count = len(columns.index.difference(pd.Index(cells.words["column"])))
    keys = [cells.get_column(c) for c in columns.index if is_sample_id_name(columns[c])]
    if is_sample_id_name(id_name) or numeric_count <= MAX_KEYED_NUMERIC_COUNT:
        keys.append(cells.ids)
    if not any(map(_is_grouping_key, keys)):
        return
    pivot = _format_pivot(_build_frame(id_name, columns, cells))
    raise ValueError(
        f"{cells.ids.mode()[0]!r} names several rows. If each row is one measurement, "
        f"load the file with pandas and call {pivot}. If the columns are samples, "
        "list them in samples=."
    )


def check_sample_ids(
    id_name: str, ids: pd.Series, columns: pd.Series, cells: Cells, options: ReadOptions
) -> None:
    """Refuse a sample ID that names several rows, with the remedy for its cause."""
    duplicates = ids[ids.duplicated()]
    if duplicates.empty:
        return
    name = duplicates.iloc[0]
    first, second, *_ = ids.index[ids == name]
    frame = _build_frame(id_name, columns, cells).loc[ids.index]
    remedy = _diagnose_duplicates(frame, ids, options)
    raise ValueError(f"sample ID {name!r} is in lines {first} and {second}. {remedy}")


def find_repeated_lines(ids: pd.Series, columns: pd.Series, cells: Cells) -> pd.Index:
    """Return the lines that repeat an earlier line in the ID and in every value."""
    lines = ids.index[ids.duplicated(keep=False)]
    if lines.empty:
        return lines
    text = cells.text[cells.text["line"].isin(lines)]
    spellings = text.groupby("line")[["column", "text"]].agg(tuple).reindex(lines)
    keys = spellings.assign(id=ids)
    numbers = cells.numbers.loc[lines, columns.index].to_numpy()
    keys["numbers"] = [row.tobytes() for row in numbers]
    return lines[keys.duplicated()]


def _is_grouping_key(values: pd.Series) -> bool:
    return 1 < values.nunique() <= len(values) / 2


def _build_frame(id_name: str, columns: pd.Series, cells: Cells) -> pd.DataFrame:
    """Return the IDs and the first columns that are not empty, by name."""
    frame = {id_name: cells.ids}
    for column in columns.index[:INSPECTED_COLUMN_COUNT]:
        frame.setdefault(columns[column], cells.get_column(column))
    return pd.DataFrame(frame).dropna(axis=1, how="all").infer_objects()


def _diagnose_duplicates(
    frame: pd.DataFrame, ids: pd.Series, options: ReadOptions
) -> str:
    """Return the remedy for duplicate IDs, which are the first column of ``frame``."""
    id_name, *names = frame.columns
    numeric = frame.select_dtypes("number").columns
    has_sample_key = any(
        is_sample_id_name(name) and _is_grouping_key(frame[name]) for name in names
    )
    if options.id_column is None and not has_sample_key:
        candidates = _find_id_candidates(frame[names], ids.nunique() == 1)
        if candidates:
            return f"Pass id_column={candidates[0]!r} if that column holds the IDs."

    is_varying = frame[names].groupby(ids).nunique(dropna=False) > 1
    varying = is_varying.columns[is_varying.any()]
    is_narrow = len(numeric) <= MAX_LONG_TABLE_NUMERIC_COUNT
    has_measurements = (is_varying[numeric].mean() > 0.5).any()
    is_long = has_sample_key or (has_measurements and _is_grouping_key(ids))
    if _is_feature_id_name(id_name) and not has_sample_key:
        if len(numeric) > MAX_KEYED_NUMERIC_COUNT or not is_long:
            return "Pass features_in_rows=True if the rows are features."
    if is_long and is_narrow:
        return (
            "If each row is one measurement, load the file with pandas and call "
            f"{_format_pivot(frame)}. If the rows are visits, give each its own ID."
        )
    # Replicates differ in most numbers; a patient's treatments differ in a few.
    if not has_measurements and 2 * varying.isin(numeric).sum() <= len(numeric):
        if 0 < len(varying) < len(names):
            return _format_repeated_rows(varying, options)
    return (
        "Give each sample its own ID, or delete the extra row. Pass id_column= if "
        "another column holds the IDs, or features_in_rows=True if the rows are "
        "features."
    )


def _is_feature_id_name(name: str) -> bool:
    return is_annotation_name(name) and normalize_name(name) not in {"id", "name"}


def _find_id_candidates(frame: pd.DataFrame, is_first_constant: bool) -> list[str]:
    """Return the columns that may hold the sample IDs, the most likely first."""
    complete = frame.dropna(axis=1)
    unique = [name for name in complete.columns if complete[name].is_unique]
    named = [
        n
        for n in complete.columns
        if is_identifier_name(n) and not _is_feature_id_name(n)
    ]
    candidates = [name for name in named if name in unique]
    if is_first_constant:  # it cannot hold the IDs, so a weaker candidate will do
        candidates += named
        candidates += complete[unique].select_dtypes(exclude="number").columns.tolist()
    return candidates


def _format_repeated_rows(varying: pd.Index, options: ReadOptions) -> str:
    excluded = [*(options.annotation_columns or []), *varying]
    argument = format_list("annotation_columns", excluded)
    if argument is None:
        return (
            f"The rows of a sample differ in {len(varying)} columns. Load the file "
            "with pandas and combine them with .groupby(), as the recipe for GDC "
            "clinical tables does."
        )
    return (
        f"Pass {argument} to omit the columns in which the rows of a sample differ, "
        "and so get one row for each sample."
    )


def _format_pivot(frame: pd.DataFrame) -> str:
    """Return the call that reshapes a long table, with its column names if possible."""
    numeric = frame.select_dtypes("number")
    keys = [name for name in frame.columns if not frame[name].is_unique]
    samples = [name for name in keys if is_sample_id_name(name)]
    samples += [n for n in keys if is_identifier_name(n) and not _is_feature_id_name(n)]
    samples += [name for name in keys if not _is_feature_id_name(name)]
    if samples:
        # Text keys come first, since a numeric column may repeat by chance.
        for feature in sorted(keys, key=lambda name: name in numeric):
            values = numeric.drop(columns=[samples[0], feature], errors="ignore")
            if values.size and not frame.duplicated([samples[0], feature]).any():
                return (
                    f".pivot(index={samples[0]!r}, columns={feature!r}, "
                    f"values={_choose_value_column(values)!r})"
                )
    return ".pivot_table() or, for a list of mutations, pandas.crosstab()"


def _choose_value_column(numeric: pd.DataFrame) -> str:
    """Return the column with the most distinct values, preferring fractions."""
    is_fractional = (numeric % 1 > 0).any()
    return max(
        numeric.columns, key=lambda name: (is_fractional[name], numeric[name].nunique())
    )
