"""Read the table in a delimited text file, in batches that bound the memory."""

import csv
import gzip
import io
from array import array
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd

from .cells import (
    BATCH_CELL_COUNT,
    NUMBER_LIKE,
    TRAILING_ZERO,
    CellFormat,
    Cells,
    convert_text,
    create_empty_text,
)
from .header import COMMENT_PREFIXES, check_has_data, find_header_line, is_comment_row
from .options import ReadOptions
from .records import (
    CELL_DELIMITER,
    Record,
    detect_separator,
    is_content_line,
    iterate_records,
)

#: Titles may fill this many lines or characters, besides any comments. The preambles
#: of instrument exports have up to a few hundred lines.
MAX_PREAMBLE_LINE_COUNT = 1_000
MAX_PREAMBLE_LENGTH = 200_000
#: The rows that predict which columns hold text. A wrong prediction only costs time.
TEXT_PROBE_ROW_COUNT = 3


class DelimitedFile:
    """The table in a text file, which may be compressed with gzip.

    Attributes:
        separator: The character between cells.
        header_line: The number of the line that holds the column names.
        header: The name of each column, by column number.
        preview: The cells of the first data rows.
    """

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path = path
        self._encoding = options.encoding
        with self._open_file() as file:
            lines = _read_top_lines(file, options.header_line or 0)
        self.separator, width = detect_separator(lines, options.header_line)
        records = list(iterate_records(lines, self.separator))
        rows = {record.line: record.split_cells() for record in records}
        if width == 2:
            _name_row_name_column(rows, records)
        self.header_line = find_header_line(rows, width, options)
        self.preview = [
            cells
            for line, cells in rows.items()
            if line > self.header_line
            and len(cells) == width
            and not is_comment_row(cells, width)
        ]
        self.header = self._align_header(rows[self.header_line], width)

    def read_cells(self, cell_format: CellFormat) -> Cells:
        """Convert the data rows, in one pass over the file."""
        text_columns = self._predict_text_columns(cell_format)
        batch_size = BATCH_CELL_COUNT // len(self.header) + 1
        buffer = array("d")  # grows in place, unlike a concatenation of the batches
        ids: dict[int, str] = {}
        text_batches = [create_empty_text()]
        with self._open_file() as file:
            for records in batched(self._iterate_data(file), batch_size, strict=False):
                batch = _parse_batch(records, text_columns, cell_format)
                buffer.frombytes(batch.numbers.tobytes())
                ids |= batch.ids
                if batch.text is not None:
                    text_batches.append(batch.text)
        check_has_data(len(ids), self.header_line)
        all_ids = pd.Series(ids, dtype=str)
        values = np.frombuffer(buffer).reshape(len(ids), len(cell_format.columns))
        numbers = pd.DataFrame(values, all_ids.index, cell_format.columns, copy=False)
        text = pd.concat(text_batches, ignore_index=True)
        return Cells(cell_format.id_column, all_ids, numbers, text)

    def _open_file(self) -> TextIO:
        if self._path.suffix.lower() == ".gz":
            return gzip.open(self._path, "rt", encoding=self._encoding)
        return self._path.open(encoding=self._encoding)

    def _align_header(self, cells: list[str], width: int) -> pd.Series:
        """Return exactly one name for each column of the data."""
        names = [cell.strip() for cell in cells]
        if len(names) == width - 1:
            # Either each row ends in a separator, or R left the row names unnamed.
            has_last_column = any(row[-1] for row in self.preview)
            names = ["", *names] if has_last_column else [*names, ""]
        if len(names) < width or any(names[width:]):
            raise ValueError(
                f"the header on line {self.header_line} has {len(cells)} cells, but "
                f"the rows below it have {width}. Pass header_line= if the header is "
                "on another line; otherwise give each column one name."
            )
        return pd.Series(names[:width], pd.RangeIndex(1, width + 1))

    def _iterate_data(self, file: TextIO) -> Iterator[Record]:
        """Yield the data rows, checked here because pandas would pad a short one."""
        width = len(self.header)
        for record in iterate_records(file, self.separator):
            is_merged = len(record.source) > 1 and self._has_merged_rows(record)
            if is_merged or not record.is_complete:
                raise ValueError(
                    f"line {record.line} has a quote that opens a cell and does not "
                    "close it. Remove the quote."
                )
            if record.line <= self.header_line:
                continue
            if record.text.startswith(COMMENT_PREFIXES):
                if is_comment_row(record.split_cells(), width):
                    continue
            cell_count = record.count_cells()
            if cell_count != width:
                raise ValueError(
                    f"line {record.line} has {cell_count} cell(s), but the header on "
                    f"line {self.header_line} has {width}. Correct the line. If notes "
                    "or a second table start there, save the table without them."
                )
            yield record

    def _has_merged_rows(self, record: Record) -> bool:
        """Test for whole rows that stray quotes, such as ditto marks, have joined."""
        separator_count = len(self.header) - 1
        counts = {line.count(self.separator) for line in record.source}
        return separator_count > 1 and counts == {separator_count}

    def _predict_text_columns(self, cell_format: CellFormat) -> np.ndarray:
        """Return the columns to convert as strings, so that the rest are numeric."""
        rows = self.preview[-TEXT_PROBE_ROW_COUNT:]
        markers = set(cell_format.missing_markers)
        columns = {cell_format.id_column, *cell_format.verbatim_columns}
        for cells in rows:
            for column, cell in enumerate(map(str.strip, cells), 1):
                if cell not in markers and not NUMBER_LIKE.fullmatch(cell):
                    columns.add(column)
        return np.array(sorted(columns))


def _read_top_lines(file: TextIO, header_line: int) -> list[str]:
    """Return the longest possible preamble, and as many lines of data after it."""
    lines = []
    content_count = 0
    content_length = 0
    data_count = 0
    for line in file:
        lines.append(line)
        if len(lines) <= header_line or not is_content_line(line):
            continue
        is_preamble = (
            content_count < MAX_PREAMBLE_LINE_COUNT
            and content_length < MAX_PREAMBLE_LENGTH
        )
        if is_preamble:
            content_count += 1
            content_length += len(line)
        else:
            data_count += 1
        if data_count > content_count:
            break
    return lines


def _name_row_name_column(rows: dict[int, list[str]], records: list[Record]) -> None:
    """Complete the header that R writes for one column, which resembles a title."""
    quoted_lines = [r.line for r in records if r.source[0].startswith('"')]
    for line in quoted_lines[:1]:
        if len(rows[line]) == 1 and line + 1 in quoted_lines:
            rows[line].insert(0, "")


class _Batch(NamedTuple):
    """The parts of ``Cells`` for some consecutive records."""

    ids: dict[int, str]
    numbers: np.ndarray
    text: pd.DataFrame | None


def _parse_batch(
    records: tuple[Record, ...], text_columns: np.ndarray, cell_format: CellFormat
) -> _Batch:
    """Convert the text columns of some records as strings, and the rest in bulk."""
    all_columns = np.arange(1, records[0].count_cells() + 1)
    if _needs_spelling(records, cell_format):
        text_columns = all_columns
    strings, remainder = _extract_columns(records, (text_columns - 1).tolist())
    names = strings[:, np.searchsorted(text_columns, cell_format.id_column)]
    ids = {
        record.line: name.strip() for record, name in zip(records, names, strict=True)
    }

    values = _parse_values(remainder, cell_format).reshape(len(records), -1)
    if values.dtype == object:  # a cell outside text_columns is not a number
        values = values.copy()
        values[:, text_columns - 1] = strings
        strings = values
        text_columns = all_columns
        values = np.empty(strings.shape)

    read_columns = cell_format.columns.to_numpy()
    numbers = values.take(read_columns - 1, axis=1)
    is_read = np.isin(text_columns, read_columns)
    text = None
    if is_read.any():
        columns = text_columns[is_read]
        numbers[:, np.searchsorted(read_columns, columns)], text = convert_text(
            strings[:, is_read], pd.Series(ids), pd.Index(columns), cell_format
        )
    return _Batch(ids, numbers, text)


def _needs_spelling(records: tuple[Record, ...], cell_format: CellFormat) -> bool:
    """Test whether ``cell_format`` may ask for a spelling in any column."""
    if cell_format.verbatim_ids:
        return True
    return any(
        record.line <= cell_format.last_code_line and TRAILING_ZERO.search(record.text)
        for record in records
    )


def _extract_columns(
    records: tuple[Record, ...], indices: list[int]
) -> tuple[np.ndarray, list[str]]:
    """Return the cells at sorted ``indices``, and the records without them."""
    # Text columns lie near the ends, so the cells between them are never split.
    width = records[0].count_cells()
    leading = [index for index in indices if index < width // 2]
    trailing = [index - width for index in indices if index >= width // 2]
    leading_count = leading[-1] + 1 if leading else 0
    extracted = []
    remainder = []
    for record in records:
        cells = record.text.split(CELL_DELIMITER, leading_count)
        if trailing:
            cells += cells.pop().rsplit(CELL_DELIMITER, -trailing[0])
        for index in leading + trailing:
            extracted.append(cells[index])
            cells[index] = ""
        remainder.append(CELL_DELIMITER.join(cells))
    return np.array(extracted, dtype=object).reshape(len(records), -1), remainder


def _parse_values(rows: list[str], cell_format: CellFormat) -> np.ndarray:
    """Return all cells in one vector: floats, or strings if any is not a number.

    pandas reads the cells as a single column. Its cost for each column of each batch
    would otherwise dominate the time and the memory of a wide table.

    Args:
        rows: The text of each record.
        cell_format: The decimal mark and the markers of missing values.

    Returns:
        The cells in row-major order, with NaN for those that are missing.
    """
    # The leading float stops pandas from inferring integers or Booleans.
    text = CELL_DELIMITER.join(["0e0", *rows, ""])
    column = pd.read_csv(
        io.BytesIO(text.encode()),
        sep="\x1f",  # a control character, so that no cell is split
        lineterminator=CELL_DELIMITER,
        quoting=csv.QUOTE_NONE,
        header=None,
        decimal=cell_format.decimal,
        na_values=cell_format.missing_markers,
        keep_default_na=False,
        skipinitialspace=" " in text,  # it costs a quarter of the time
        skip_blank_lines=False,
        low_memory=False,
    )[0]
    return column.to_numpy()[1:]
