"""Read the table in an Excel worksheet."""

from pathlib import Path

import pandas as pd

from .cells import CellFormat, Cells, convert_text
from .header import check_has_data, find_header_line, is_comment_row
from .options import ReadOptions


class Worksheet:
    """The table in a worksheet, with rows and columns numbered as in Excel.

    Attributes:
        separator: ``None``, because the cells are already separate.
        header_line: The number of the row that holds the column names.
        header: The name of each column, by column number.
        preview: The cells of the data rows.
    """

    separator = None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        sheet = _load_sheet(path, options.sheet)
        rows = dict(zip(sheet.index, sheet.to_numpy().tolist(), strict=True))
        width = sheet.shape[1]
        self.header_line = find_header_line(rows, width, options)
        self.header = pd.Series(rows[self.header_line], sheet.columns).str.strip()
        lines = [
            line
            for line, cells in rows.items()
            if line > self.header_line and not is_comment_row(cells, width)
        ]
        check_has_data(len(lines), self.header_line)
        self.preview = [rows[line] for line in lines]
        self._data = sheet.loc[lines]

    def read_cells(self, cell_format: CellFormat) -> Cells:
        """Convert the data rows."""
        ids = self._data[cell_format.id_column].str.strip()
        columns = cell_format.columns
        values = self._data[columns].to_numpy(object)
        numbers, text = convert_text(values, ids, columns, cell_format)
        frame = pd.DataFrame(numbers, ids.index, columns, copy=False)
        return Cells(cell_format.id_column, ids, frame, text)


def _load_sheet(path: Path, name: str | None) -> pd.DataFrame:
    """Return the cells of a worksheet as strings, without blank rows and margins."""
    with pd.ExcelFile(path) as workbook:
        names = workbook.sheet_names
        if name not in names and (name is not None or len(names) > 1):
            sheets = pd.read_excel(workbook, sheet_name=None)
            largest = max(sheets, key=lambda other: sheets[other].size)
            raise ValueError(
                f"sheet must be one of {names}; got {name!r}. Pass sheet={largest!r} "
                "to read the largest."
            )
        sheet = pd.read_excel(
            workbook, name or 0, header=None, dtype=str, na_filter=False
        )
    sheet = sheet.fillna("")  # a cell with an error, such as #DIV/0!
    sheet.index += 1
    sheet.columns = pd.RangeIndex(1, sheet.shape[1] + 1)
    is_filled = sheet.apply(lambda column: column.str.strip() != "")
    # A margin is a column that is empty, or that holds only a title.
    is_table_column = is_filled[is_filled.sum(axis=1) > 1].any()
    if not is_table_column.any():
        raise ValueError("it holds no table. It needs a header, IDs and values.")
    is_table_row = is_filled.loc[:, is_table_column].any(axis=1)
    return sheet.loc[is_table_row, is_table_column]
