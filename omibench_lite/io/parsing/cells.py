"""The data rows of a table, converted to numbers and text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

#: A batch of this size needs about 15 MB, and amortises the cost of a pandas call.
BATCH_CELL_COUNT = 2**18

#: A number in any notation, or a detection limit such as "<LOD".
NUMBER_LIKE = re.compile(r"[-−+]?[\d.,]*\d([eE][-+]?\d+)?|NA|NaN|[<>]=? ?[\w.]+")
FRACTION = re.compile(r"[-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?")
GROUPED_DIGITS = re.compile(r"[-+]?[1-9]\d{0,2}(?:[.,'’\s]\d{3})+(?:[.,]\d+)?")
#: The end of a value such as 3.10, which as a code differs from 3.1.
TRAILING_ZERO = re.compile(r"\.[1-9]0\b")


@dataclass(frozen=True, kw_only=True)
class CellFormat:
    """Which cells of the data rows to read, and how.

    Attributes:
        id_column: The number of the column that names the rows.
        columns: The numbers of the other columns to read.
        missing_markers: Every spelling of a missing value.
        decimal: The decimal mark.
        verbatim_columns: The columns whose numbers keep their spelling.
        verbatim_ids: The names of the rows whose numbers keep their spelling.
        last_code_line: The last line on which a trailing zero is recorded.
    """

    id_column: int
    columns: pd.Index
    missing_markers: list[str]
    decimal: str
    verbatim_columns: pd.Index
    verbatim_ids: list[str]
    last_code_line: float

    @cached_property
    def missing_numbers(self) -> np.ndarray:
        """The markers as numbers, so that -999 also matches "-999.0"."""
        return _parse_numbers(pd.Series(self.missing_markers), ".")


@dataclass(frozen=True)
class Cells:
    """The data rows, labelled by line and column number as in the file.

    Attributes:
        id_column: The number of the column that names the rows.
        ids: The name of each row.
        numbers: The value of each cell, or NaN if it is missing or not a number.
        text: The ``line``, ``column``, ``text`` and ``value`` of each cell that is not
            a number, or whose spelling ``CellFormat`` asks for.
    """

    id_column: int
    ids: pd.Series
    numbers: pd.DataFrame
    text: pd.DataFrame

    @cached_property
    def words(self) -> pd.DataFrame:
        """The rows of ``text`` that are not numbers."""
        return self.text[self.text["value"].isna()]

    def get_column(self, column: int) -> pd.Series:
        """Return the numbers and words of one column, by line."""
        words = self.words[self.words["column"] == column]
        if words.empty:
            return self.numbers[column]
        values = self.numbers[column].astype(object)
        values.loc[words["line"].to_numpy()] = words["text"].to_numpy()
        return values

    def extract_numbers(self, lines: pd.Index, columns: pd.Index) -> np.ndarray:
        """Return the numbers in ascending lines and columns, consuming ``numbers``."""
        values = self.numbers.to_numpy()
        values.flags.writeable = True  # pandas returns a read-only view
        row_indices = self.numbers.index.get_indexer(lines)
        column_indices = self.numbers.columns.get_indexer(columns)
        size = len(lines) * len(columns)
        if size == values.size:
            return values
        if 2 * size <= values.size:
            return values[np.ix_(row_indices, column_indices)]
        # A copy would double the peak memory, so the selection moves to the start of
        # the same array. Each batch is written before the rows that are still unread.
        compacted = values.reshape(-1)[:size].reshape(len(lines), len(columns))
        batch_size = BATCH_CELL_COUNT // values.shape[1] + 1
        for start in range(0, len(lines), batch_size):
            batch = slice(start, start + batch_size)
            compacted[batch] = values[row_indices[batch]].take(column_indices, axis=1)
        return compacted

    def select_words(self, lines: pd.Index, columns: pd.Index) -> pd.DataFrame:
        """Return the rows of ``words`` that lie in the given lines and columns."""
        words = self.words
        return words[words["line"].isin(lines) & words["column"].isin(columns)]


def detect_decimal(cells: Iterable[str], separator: str | None) -> str:
    """Return the decimal mark of a sample of cells, or refuse an ambiguous one."""
    marks = {}
    for cell in cells:
        match = FRACTION.fullmatch(cell.strip())
        if match:
            marks[match[0]] = match[1]
    examples = {mark: cell for cell, mark in marks.items()}
    if not examples or ("." in examples and separator != ";"):
        return "."
    is_grouped = all(map(GROUPED_DIGITS.fullmatch, marks))
    if len(examples) == 1 and separator != "," and not is_grouped:
        return next(iter(examples))
    mark = "," if "," in examples else "."
    raise ValueError(
        f"the decimal mark is ambiguous in {list(examples.values())}. Pass "
        f"decimal={mark!r} if that is the decimal mark, and remove any thousands "
        "separators from the file."
    )


def convert_text(
    text: np.ndarray, ids: pd.Series, columns: pd.Index, cell_format: CellFormat
) -> tuple[np.ndarray, pd.DataFrame]:
    """Convert a rectangle of strings.

    Args:
        text: The cells, of shape ``(len(ids), len(columns))``.
        ids: The name of each row, by line.
        columns: The number of each column.
        cell_format: How to convert the cells.

    Returns:
        The numbers, in the shape of ``text``, and the rows for ``Cells.text``.
    """
    codes, distinct = pd.factorize(text.ravel(), use_na_sentinel=False)
    codes = codes.reshape(text.shape)
    spellings = pd.Series(distinct, dtype=str).fillna("").str.strip()
    values = _parse_numbers(spellings, cell_format.decimal)
    is_marker = spellings.isin(cell_format.missing_markers).to_numpy()
    is_word = np.isnan(values) & ~is_marker
    is_missing = is_marker | np.isin(values, cell_format.missing_numbers)
    values = np.where(is_missing, np.nan, values)

    is_verbatim = ids.isin(cell_format.verbatim_ids).to_numpy()[:, None]
    is_verbatim = is_verbatim | columns.isin(cell_format.verbatim_columns)
    is_recorded = is_word[codes] | (is_verbatim & ~is_marker[codes])
    if ids.index[0] <= cell_format.last_code_line:
        is_code = spellings.str.fullmatch(r"\d+\.[1-9]0").to_numpy()
        is_recorded |= (is_code & ~np.isnan(values))[codes]

    row_indices, column_indices = np.nonzero(is_recorded)
    recorded_codes = codes[is_recorded]
    recorded = {
        "line": ids.index[row_indices],
        "column": columns[column_indices],
        "text": spellings.array[recorded_codes],
        "value": values[recorded_codes],
    }
    return values[codes], pd.DataFrame(recorded)


def create_empty_text() -> pd.DataFrame:
    """Return ``Cells.text`` for a table that holds only numbers."""
    dtypes = {"line": int, "column": int, "text": str, "value": float}
    return pd.DataFrame(columns=list(dtypes)).astype(dtypes)


def _parse_numbers(spellings: pd.Series, decimal: str) -> np.ndarray:
    """Return the value of each string, or NaN where it is not a number."""
    spellings = spellings.str.replace("−", "-")
    if decimal == ",":
        has_point = spellings.str.contains(".", regex=False)
        spellings = spellings.mask(has_point).str.replace(",", ".")
    return pd.to_numeric(spellings.astype(object), errors="coerce").to_numpy(float)
