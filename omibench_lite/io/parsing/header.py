"""Locate the header among the titles and comments at the top of a table."""

import re
from collections.abc import Mapping

from .cells import NUMBER_LIKE
from .names import is_annotation_name, is_sample_id_name
from .options import ReadOptions

#: The cells of each row that is not blank, by line number.
type Rows = Mapping[int, list[str]]

COMMENT_PREFIXES = ("#", "!")
#: Enough cells to tell names from numbers, past the usual annotation columns.
INSPECTED_CELL_COUNT = 20

_DIRECTIVE = re.compile(r"#[a-z]\w*:")


def is_comment_row(cells: list[str], width: int) -> bool:
    """Test whether a row below the header is a comment, since "#2" may be a sample."""
    if not cells[0].startswith(COMMENT_PREFIXES):
        return False
    if len(cells) != width or _DIRECTIVE.match(cells[0]):  # such as "#q2:types"
        return True
    return cells[0].startswith(("# ", "!")) and not any(cells[1:])


def find_header_line(rows: Rows, width: int, options: ReadOptions) -> int:
    """Return ``header_line``, or else the first line that names half of the columns."""
    if options.header_line is None:
        return _detect_header_line(rows, width, options.id_column)
    if options.header_line not in rows:
        raise ValueError(
            f"header_line={options.header_line} is blank or past the end. Count the "
            "lines from 1, including blank ones."
        )
    return options.header_line


def check_has_data(row_count: int, header_line: int) -> None:
    """Refuse a table that has no rows below its header."""
    if row_count == 0:
        raise ValueError(
            f"the table is empty: no rows follow the header on line {header_line}. "
            "If this is a GEO series matrix, its data are in the supplementary files "
            "of the series."
        )


def _detect_header_line(rows: Rows, width: int, id_column: str | None) -> int:
    commented_header = None  # a comment that starts with an ID name, as "#OTU ID" does
    possible_header = None  # a preceding line that is a title or the header
    for line, raw_cells in rows.items():
        cells = [cell.strip() for cell in raw_cells]
        has_id_name = (
            is_annotation_name(cells[0])
            or is_sample_id_name(cells[0])
            or id_column in cells
        )
        if cells[0].startswith(COMMENT_PREFIXES):
            is_full = len(cells) == width and all(cells[:-1]) and bool(cells[1])
            if is_full and has_id_name and cells[0].startswith("#"):
                commented_header = line
            possible_header = line if is_full and re.match(r"#\w", cells[0]) else None
        elif width == 2 and len(cells) == 1 and line + 1 in rows:
            possible_header = line
        elif not _is_preamble(rows, line, cells, width):
            break
    else:
        raise ValueError(
            "no line names at least half of the columns. Pass header_line= with the "
            "line of the header, counting from 1."
        )

    inspected = [cell for cell in cells[1 : INSPECTED_CELL_COUNT + 1] if cell]
    number_count = sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in inspected)
    if commented_header and number_count and not has_id_name:
        return commented_header
    earlier_line = commented_header or possible_header
    if earlier_line and (number_count or not has_id_name):
        first, second = sorted([earlier_line, line], reverse=not commented_header)
        raise ValueError(
            f"the header is ambiguous. Pass header_line={first} if that line holds "
            f"the column names, or else header_line={second}."
        )
    has_row_name = len(cells) == width and cells[0] and not has_id_name
    if has_row_name and 2 * number_count > len(inspected):
        raise ValueError(
            f"line {line} holds numbers, so there seems to be no header. Add one, or "
            f"pass header_line={line} if the numbers are the column names."
        )
    return line


def _is_preamble(rows: Rows, line: int, cells: list[str], width: int) -> bool:
    """Test for a title, or for the dimensions that follow a version such as "#1.2"."""
    if len(cells) < width and line + 1 not in rows:
        return True
    previous_cell = rows.get(line - 1, [""])[0]
    if "".join(cells).isdigit() and re.match(r"#\d", previous_cell):
        return True
    # R writes no name for the column of row names, so its header is one cell short.
    required_count = width - 2 if len(cells) == width - 1 else width - 1
    return 2 * sum(map(bool, cells[1:])) < required_count
