"""Split delimited text into records, and detect its separator."""

import csv
import re
from collections.abc import Iterable, Iterator
from statistics import mode
from typing import NamedTuple

from .header import COMMENT_PREFIXES

#: Delimits the cells of a record. Python's text mode never returns this character.
CELL_DELIMITER = "\r"
#: In order of precedence: a table with tabs often has commas or spaces in its cells.
SEPARATORS = "\t;, "

_CONTENT = re.compile(r'[^\s,;"]')
_QUOTED = re.compile(r'"[^"]*"')


class Record(NamedTuple):
    """One row of a text file, which a quoted cell can extend over several lines.

    Attributes:
        line: The number of its first line.
        text: Its cells, unquoted and joined by ``CELL_DELIMITER``.
        source: Its lines, as the file has them.
        is_complete: False if one of its quoted cells is never closed.
    """

    line: int
    text: str
    source: list[str]
    is_complete: bool = True

    def count_cells(self) -> int:
        """Return the number of cells, without splitting them."""
        return self.text.count(CELL_DELIMITER) + 1

    def split_cells(self) -> list[str]:
        """Return the cells."""
        return self.text.split(CELL_DELIMITER)


def is_content_line(line: str) -> bool:
    """Test for a line that is neither blank nor a comment."""
    return not line.lstrip(' "').startswith(COMMENT_PREFIXES) and bool(
        _CONTENT.search(line)
    )


def iterate_records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """Yield the records that are not blank.

    ``csv.reader`` interprets the quotes. It receives each line only up to the last
    quote, because creating a string for every number would double the reading time.

    Args:
        lines: The lines of a file, from its first.
        separator: The character between cells.

    Yields:
        Each record, in the order of the file.
    """
    line_iterator = iter(lines)
    line_number = 1
    for line in line_iterator:
        if '"' in line:
            record = _read_quoted_record(line_number, line, line_iterator, separator)
        else:
            text = _delimit_cells(line.strip(" \n"), separator)
            record = Record(line_number, text, [line])
        line_number += len(record.source)
        if _CONTENT.search(record.text):
            yield record


def detect_separator(lines: list[str], header_line: int | None) -> tuple[str, int]:
    """Return the separator and the number of columns, from the top of a file."""
    unquoted = _QUOTED.sub("_", "".join(filter(is_content_line, lines)))
    for separator in SEPARATORS:
        if separator not in unquoted:
            continue
        records = [
            record
            for record in iterate_records(lines, separator)
            if is_content_line(record.source[0])
        ]
        body = [record for record in records if record.line > (header_line or 0)]
        body = body or records
        if not body:
            continue
        # The second half is data, whatever precedes the header. Ties go to the end.
        data = body[len(body) // 2 :][::-1]
        width = mode(record.count_cells() for record in data)
        example = next(record for record in data if record.count_cells() == width)
        if separator not in _remove_quoted(example).strip(" \n"):
            continue
        if separator == ";" and _has_semicolon_lists(body[0], body[-1]):
            continue
        if width > 1:
            return separator, width
    raise ValueError(
        "it holds no table: it is empty, or most of its lines have no tab, comma, "
        "semicolon or space. If it holds notes or several tables, save one table alone."
    )


def _read_quoted_record(
    line_number: int, first_line: str, later_lines: Iterator[str], separator: str
) -> Record:
    """Read a record with quotes, consuming as many ``later_lines`` as it spans."""
    end = first_line.rindex('"') + 1
    try:
        reader = csv.reader(
            [first_line[:end], ""], delimiter=separator, skipinitialspace=True
        )
        cells = next(reader)
        if reader.line_num == 1:  # the last quote is not within an open cell
            rest = _delimit_cells(first_line[end:].rstrip(" \n"), separator)
            return Record(line_number, CELL_DELIMITER.join(cells) + rest, [first_line])
        if first_line.startswith(COMMENT_PREFIXES):  # a comment ends with its line
            return Record(line_number, first_line.rstrip("\n"), [first_line])
        return _read_multiline_record(line_number, first_line, later_lines, separator)
    except csv.Error:  # the open cell has exceeded csv.field_size_limit()
        return Record(line_number, first_line, [first_line], is_complete=False)


def _read_multiline_record(
    line_number: int, first_line: str, later_lines: Iterator[str], separator: str
) -> Record:
    source = [first_line]

    def generate_lines() -> Iterator[str]:
        yield first_line
        for line in later_lines:
            source.append(line)
            yield line.rstrip(" \n") + "\n"
        yield ""  # requested only if the cell is still open

    reader = csv.reader(generate_lines(), delimiter=separator, skipinitialspace=True)
    text = CELL_DELIMITER.join(next(reader))
    return Record(line_number, text, source, reader.line_num == len(source))


def _delimit_cells(unquoted: str, separator: str) -> str:
    if separator == " " and "  " in unquoted:
        return re.sub(" +", CELL_DELIMITER, unquoted)
    return unquoted.replace(separator, CELL_DELIMITER)


def _remove_quoted(record: Record) -> str:
    return _QUOTED.sub("_", "".join(record.source))


def _has_semicolon_lists(first: Record, last: Record) -> bool:
    """Test for a comma-separated table that lists synonyms as "A;B" in its rows."""
    first_text = _remove_quoted(first)
    comma_count = first_text.count(",")
    return ";" not in first_text and 0 < comma_count == _remove_quoted(last).count(",")
