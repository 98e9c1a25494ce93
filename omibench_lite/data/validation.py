"""Validation of a study's blocks, outcome and groups."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_numeric_dtype

from ..outcomes.base import Outcome
from ..outcomes.survival_table import Survival
from ..utils.validation import format_items
from .encoding import convert_to_floats, find_text_columns, select_numeric

#: Text with more distinct values than this is an identifier or free text.
MAX_LEVEL_COUNT = 100
#: Up to this many levels are accepted however few the samples are.
ALWAYS_ACCEPTED_LEVEL_COUNT = 10
#: The values that one step of a pass over a table handles: 32 MB as float64.
CHUNK_VALUE_COUNT = 4_000_000


def iterate_column_chunks(frame: pd.DataFrame) -> Iterator[tuple[slice, pd.DataFrame]]:
    """Yield column slices and their views, so that temporary arrays stay small."""
    width = max(CHUNK_VALUE_COUNT // max(len(frame), 1), 1)
    if frame.shape[1] <= width:
        yield slice(0, frame.shape[1]), frame
        return
    for start in range(0, frame.shape[1], width):
        columns = slice(start, start + width)
        yield columns, frame.iloc[:, columns]


def check_finite(frame: pd.DataFrame, location: str, remedy: str) -> None:
    """Refuse an infinite value, naming its feature and sample."""
    for _, chunk in iterate_column_chunks(select_numeric(frame)):
        is_infinite = np.isinf(convert_to_floats(chunk))
        if is_infinite.any():
            row, column = map(int, np.argwhere(is_infinite)[0])
            raise ValueError(
                f"{chunk.columns[column]!r}{location} is infinite for sample "
                f"{str(chunk.index[row])!r}. If this is the log of zero, use "
                f"log(x + 1); otherwise {remedy}."
            )


def clean_block(name: str, frame: pd.DataFrame) -> pd.DataFrame:
    """Refuse what no model can use, and convert numbers stored as text to numbers."""
    if frame.shape[1] == 0:
        raise ValueError(f"Leave out block {name!r}, which has no features.")
    if frame.columns.nlevels > 1:
        raise ValueError(
            f"Give block {name!r} one level of feature names; got "
            f"{frame.columns.nlevels}."
        )
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(
            f"Make the feature names of block {name!r} unique, as read_table does; it "
            f"repeats {format_items(repeated)}."
        )
    frame = frame.copy(deep=False)
    for feature in find_text_columns(frame):
        description = f"Feature {feature!r} of block {name!r}"
        frame[feature] = _clean_text_feature(frame[feature], description)
    check_finite(frame, f" of block {name!r}", "make the value missing")
    return frame


def extract_column(
    name: str, values: Outcome | Mapping | ArrayLike
) -> Outcome | ArrayLike:
    """Return one value for each sample, from any container that holds that."""
    if isinstance(values, Survival):
        return values
    if isinstance(values, Mapping):
        return pd.Series(values)
    shape = np.shape(values)
    if shape[1:] == (1,):
        if isinstance(values, pd.DataFrame):
            return values.iloc[:, 0]
        return np.ravel(values)
    if len(shape) != 1:
        raise ValueError(
            f"{name} must hold one value for each sample; got shape {shape}. Choose "
            "one column, as in table['age'], or, for a time and an event, use "
            "ob.Survival(time, event)."
        )
    return values


def clean_outcome(y: Outcome) -> Outcome:
    """Return a Series or a Survival, and require a finite value for every sample."""
    if isinstance(y, pd.DataFrame):
        return _clean_survival(y)
    is_invalid = y.isna().to_numpy()
    if y.dtype.kind in "fO":
        is_invalid = is_invalid | np.isin(
            y.to_numpy(object, na_value=0), [np.inf, -np.inf]
        )
    _check_outcome_present(y.index, is_invalid)
    y = strip_text(y)
    _check_no_stray_text(y, "The outcome")
    parsed = pd.to_numeric(y, errors="coerce") if y.dtype == "str" else y
    return y if parsed.hasnans else parsed


def strip_text(column: pd.Series) -> pd.Series:
    """Remove the padding that would split a class or a group in two."""
    if column.dtype.kind not in "OU" or column.dtype == "category":
        return column
    column = column.infer_objects()
    return column.astype(str).str.strip() if column.dtype.kind in "OU" else column


def _clean_survival(y: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(y, Survival):
        y = Survival(y.iloc[:, 1], y.iloc[:, 0])  # scikit-survival's (event, time)
    values = y.to_numpy(float, na_value=np.nan)
    _check_outcome_present(y.index, ~np.isfinite(values).all(axis=1))
    if not y["event"].any():
        raise ValueError(
            "event must contain at least one True value; got 0 events in "
            f"{len(y)} samples. Code an observed event as True or 1."
        )
    return y.astype({"event": bool})


def _check_outcome_present(ids: pd.Index, is_invalid: np.ndarray) -> None:
    if is_invalid.any():
        raise ValueError(
            f"The outcome is missing or infinite for {format_items(ids[is_invalid])}. "
            "Correct it, or leave these samples out."
        )


def _clean_text_feature(column: pd.Series, description: str) -> pd.Series:
    if column.dtype != "category":
        _check_no_stray_text(column, description)
        parsed = pd.to_numeric(column.astype(object), errors="coerce")
        if parsed.count() == column.count():
            return parsed
    level_count = column.nunique()
    limit = max(ALWAYS_ACCEPTED_LEVEL_COUNT, column.count() / 2)
    if level_count > min(limit, MAX_LEVEL_COUNT):
        raise ValueError(
            f"{description} holds {level_count} different texts "
            f"({format_items(column.dropna().unique(), 3)}), too many for a category. "
            "If they are sample IDs, make them the index; otherwise convert them to "
            "numbers, merge rare ones or drop the column."
        )
    return column


def _check_no_stray_text(column: pd.Series, description: str) -> None:
    """Refuse numbers mixed with text, which would otherwise become categories."""
    if column.dtype == "category" or is_numeric_dtype(column):
        return
    if column.dtype.kind in "mM":
        raise ValueError(
            f"{description} holds dates or durations. Convert them to a number of "
            "days, as in (end - start).dt.days."
        )
    values = column.dropna().drop_duplicates()
    text = values[pd.to_numeric(values, errors="coerce").isna()]
    if 0 < len(text) < len(values) - len(text):
        raise ValueError(
            f"{description} holds numbers, but also {format_items(text)} (sample "
            f"{format_items(text.index, 1)}). Correct the value or make it missing; if "
            "these are categories, use .astype('category')."
        )
