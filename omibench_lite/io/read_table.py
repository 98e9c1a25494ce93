"""Read a text file or a worksheet as a table with a row for each sample."""

import math
import re
import zlib
from collections.abc import Sequence
from gzip import BadGzipFile
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from .parsing.cells import CellFormat, detect_decimal
from .parsing.delimited import DelimitedFile
from .parsing.features import MAX_CODED_FEATURE_COUNT, build_table
from .parsing.names import is_annotation_name, locate_names, number_duplicates
from .parsing.options import ReadOptions, compile_samples, convert_to_strings
from .parsing.selection import (
    match_samples,
    select_samples_in_columns,
    select_samples_in_rows,
)
from .parsing.worksheet import Worksheet

#: The cells that decide the decimal mark. Another mark elsewhere is refused later.
DECIMAL_PROBE_CELL_COUNT = 10_000

_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_XLSX_SIGNATURE = b"PK\x03\x04"
_PARQUET_SIGNATURE = b"PAR1\x15"

type Source = DelimitedFile | Worksheet


def read_table(
    path: str | PathLike[str],
    features_in_rows: bool = False,
    *,
    samples: str | Sequence[str] | None = None,
    id_column: str | None = None,
    annotation_columns: Sequence[str] | None = None,
    text_columns: Sequence[str] = (),
    na_values: Sequence[str | float] = (),
    header_line: int | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    r"""Read a delimited text file, gzipped or not, or an Excel worksheet.

    The options after ``features_in_rows`` are seldom needed: where a file is
    ambiguous, the error suggests the argument that resolves it.
    See :doc:`/book/your-data` and :doc:`/notebooks/22_your_own_study`.

    Args:
        path: The file. Its separator, and any titles or comments, are detected.
        features_in_rows: Whether the file has a row per feature, a column per sample.
        samples: The samples to read: a list of names, or a regular expression that
            matches whole names. Its group, if it has one, becomes the sample ID.
        id_column: The column that names the rows of the file. By default the first.
        annotation_columns: Columns to omit. Rows of a sample that differ only in these
            columns are read as one. With features in rows, familiar annotations and
            columns of text beside numeric samples are omitted too.
        text_columns: Features to read as categories even where they hold numbers.
        na_values: Values that mean missing, besides an empty cell, ``NA`` and the like.
        header_line: The line or worksheet row that holds the column names, from 1.
        decimal: The decimal mark, ``"."`` or ``","``. By default it is detected.
        sheet: The name of the worksheet, if the workbook has several.
        encoding: The encoding of a text file.

    Returns:
        A row per sample, indexed by its ID as text. Columns are float64 or text, and a
        feature of ``TRUE`` and ``FALSE`` becomes 1 and 0. ``attrs["left_out"]`` names
        the columns and rows that were not read.

    Raises:
        FileNotFoundError: If ``path`` does not exist.
        ValueError: If the file is malformed or ambiguous, or an option does not match
            it. The message names the cause and the remedy.

    Example:
        >>> import tempfile
        >>> from pathlib import Path
        >>> import omibench_lite as ob
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = Path(directory) / "counts.csv"
        ...     _ = path.write_text("gene,Length,S1,S2\nTP53,2512,40,7\n")
        ...     counts = ob.read_table(path, features_in_rows=True)
        >>> counts["TP53"].to_dict()
        {'S1': 40.0, 'S2': 7.0}
        >>> counts.attrs["left_out"]
        ['Length']
    """
    path = Path(path).expanduser()
    try:
        if annotation_columns is not None:
            annotation_columns = convert_to_strings(annotation_columns)
        options = ReadOptions(
            features_in_rows=features_in_rows,
            samples=compile_samples(samples),
            id_column=None if id_column is None else str(id_column),
            annotation_columns=annotation_columns,
            text_columns=convert_to_strings(text_columns),
            na_values=convert_to_strings(na_values),
            header_line=header_line,
            decimal=decimal,
            sheet=sheet,
            encoding=encoding,
        )
        return _read_source(_open_source(path, options), options)
    except UnicodeError:
        cause = (
            f"it is not text in the encoding {encoding!r}. Pass encoding='cp1252' "
            "for CSV from Excel on Windows, or encoding='utf-16' for Unicode Text."
        )
    except (BadGzipFile, BadZipFile, EOFError, zlib.error) as error:
        cause = f"it cannot be decompressed ({error}). Download or export it again."
    except ValueError as error:
        cause = str(error)
    raise ValueError(f"Cannot read {path.name}: {cause}")


def _open_source(path: Path, options: ReadOptions) -> Source:
    """Choose a reader by the first bytes, since tools also name text files ".xls"."""
    with path.open("rb") as file:
        signature = file.read(len(_PARQUET_SIGNATURE))
    if signature == _PARQUET_SIGNATURE:
        raise ValueError("it is a Parquet file. Load it with pandas.read_parquet.")
    if signature.startswith(_XLS_SIGNATURE) and not find_spec("xlrd"):
        raise ValueError("it is a binary .xls file. Save it as .xlsx.")
    if not signature.startswith((_XLS_SIGNATURE, _XLSX_SIGNATURE)):
        return DelimitedFile(path, options)
    if ".xls" not in path.suffix.lower():
        raise ValueError(
            "it is an archive or a workbook. Extract the table, or rename a workbook "
            "to end in .xlsx."
        )
    return Worksheet(path, options)


def _read_source(source: Source, options: ReadOptions) -> pd.DataFrame:
    header = source.header
    id_column = header.index[0]
    if options.id_column:
        id_column = locate_names([options.id_column], header, "id_column")[0]
    excluded = options.annotation_columns or []
    columns = header.drop(locate_names(excluded, header, "annotation_columns"))
    columns = columns.drop(id_column, errors="ignore")

    cells = source.read_cells(_choose_cell_format(source, id_column, columns, options))
    id_name = header[id_column]
    if options.features_in_rows:
        selection = select_samples_in_columns(id_name, columns, cells, options)
        read_lines = selection.features.index
        read_columns = selection.samples.index
    else:
        selection = select_samples_in_rows(id_name, columns, cells, options)
        read_lines = selection.samples.index.union(selection.repeated_lines)
        read_columns = selection.features.index
    if options.text_columns:
        names = pd.concat([selection.features, header])
        locate_names(options.text_columns, names, "text_columns")

    table = build_table(cells, selection, options)
    omitted = [*header.drop(read_columns).drop(id_column), *cells.ids.drop(read_lines)]
    table.attrs["left_out"] = [name for name in omitted if name]
    return table


def _choose_cell_format(
    source: Source, id_column: int, columns: pd.Series, options: ReadOptions
) -> CellFormat:
    """Decide, from the header and the preview, which cells to read and how."""
    value_columns = columns.index
    read_columns = columns.index
    verbatim_columns = columns.index[:0]
    verbatim_ids = []
    if options.features_in_rows:
        annotations = columns.index[columns.map(is_annotation_name).astype(bool)]
        value_columns = columns.index.drop(annotations)
        if options.samples is not None:
            value_columns = match_samples(options.samples, columns).index
            read_columns = value_columns.union(annotations)
        # "stage.1" may be the second row that is named "stage".
        unnumbered = [re.sub(r"\.\d+$", "", name) for name in options.text_columns]
        verbatim_ids = [*options.text_columns, *unnumbered]
        # The factor allows for blank lines and for rows that are not features.
        last_code_line: float = source.header_line + 2 * MAX_CODED_FEATURE_COUNT
    else:
        if options.text_columns:
            is_verbatim = number_duplicates(columns).isin(options.text_columns)
            verbatim_columns = columns.index[is_verbatim]
        is_narrow = (columns != "").sum() <= MAX_CODED_FEATURE_COUNT
        last_code_line = math.inf if is_narrow else 0
    return CellFormat(
        id_column=id_column,
        columns=read_columns,
        missing_markers=options.missing_markers,
        decimal=options.decimal or _probe_decimal(source, value_columns),
        verbatim_columns=verbatim_columns,
        verbatim_ids=verbatim_ids,
        last_code_line=0 if options.decimal else last_code_line,
    )


def _probe_decimal(source: Source, columns: pd.Index) -> str:
    indices = source.header.index.get_indexer(columns).tolist()
    step = len(source.preview) * len(indices) // DECIMAL_PROBE_CELL_COUNT + 1
    cells = (row[index] for row in source.preview[::step] for index in indices)
    return detect_decimal(cells, source.separator)
