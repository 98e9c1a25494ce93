"""Decide which rows and columns are samples, features and annotations."""

import re
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...utils.validation import format_items
from . import identifiers
from .cells import NUMBER_LIKE, Cells
from .measures import check_one_measure
from .names import (
    is_ambiguous_annotation,
    is_annotation_name,
    locate_names,
    number_duplicates,
)
from .options import ReadOptions
from .remedies import format_samples

#: The rows in which HTSeq and STAR count the reads that belong to no gene.
_UNASSIGNED_READS = r"__[a-z]\w+|N_(unmapped|multimapping|noFeature|ambiguous)"
#: How a GCT file fills the annotations of a row that describes the samples.
_ANNOTATION_PLACEHOLDERS = ["na", -666]
_SUMMARY_NAMES = {"total", "sum", "mean", "average"}
#: The leading columns in which integers, such as gene IDs, contrast with fractions.
INSPECTED_COLUMN_COUNT = 10


class Selection(NamedTuple):
    """The names of the samples and features, by line or column number.

    Attributes:
        samples: The ID of each sample.
        features: The unique name of each feature.
        available: The names that ``samples=`` is matched against.
        repeated_lines: Lines that are exact copies of a sample's line.
    """

    samples: pd.Series
    features: pd.Series
    available: pd.Series
    repeated_lines: pd.Index = pd.Index([])


def match_samples(samples: re.Pattern[str] | list[str], names: pd.Series) -> pd.Series:
    """Return the IDs of the samples that ``samples`` selects from ``names``."""
    if isinstance(samples, list):
        return names[locate_names(samples, names, "samples")]
    matches = names.map(samples.fullmatch).dropna()
    if matches.empty:
        raise ValueError(
            f"samples={samples.pattern!r} matches no whole name. The names are "
            f"{format_items(names, 8)}."
        )
    return matches.map(lambda match: match[samples.groups] or "")


def select_samples_in_rows(
    id_name: str, columns: pd.Series, cells: Cells, options: ReadOptions
) -> Selection:
    """Return the samples and features of a table that has a row for each sample."""
    features = _drop_unnamed_columns(columns, cells)
    samples = cells.ids
    if options.samples is not None:
        samples = match_samples(options.samples, cells.ids)
    _check_not_empty(samples, features)
    _check_named(features, "column")
    if options.samples is None and (samples == "").any():
        raise ValueError(
            f"line {samples.index[samples == ''][0]} has no sample ID. Add one, or "
            "pass samples='.+' to omit such lines if they hold units or totals."
        )
    _check_named(samples, "line")
    if options.id_column is None:
        identifiers.check_not_row_numbers(id_name, features, cells)
        identifiers.check_not_measurements(id_name, features, cells, False)
    repeated_lines = pd.Index([])
    if options.annotation_columns:
        repeated_lines = identifiers.find_repeated_lines(samples, features, cells)
        samples = samples.drop(repeated_lines)
    identifiers.check_sample_ids(id_name, samples, features, cells, options)
    _check_no_summary_sample(samples, cells.ids)
    return Selection(samples, number_duplicates(features), cells.ids, repeated_lines)


def select_samples_in_columns(
    id_name: str, columns: pd.Series, cells: Cells, options: ReadOptions
) -> Selection:
    """Return the samples and features of a table that has a row for each feature."""
    annotations = columns[columns.map(is_annotation_name).astype(bool)]
    if options.samples is None:
        samples = columns.drop(annotations.index)
        identifiers.check_feature_ids(id_name, columns, cells)
    else:
        samples = match_samples(options.samples, columns)
    samples = _drop_unnamed_columns(samples, cells)
    features = cells.ids.drop(_find_description_lines(samples, annotations, cells))
    features = features[~features.str.fullmatch(_UNASSIGNED_READS)]
    if options.id_column is None:
        read_columns = columns[cells.numbers.columns]
        identifiers.check_not_measurements(id_name, read_columns, cells, True)
    if options.samples is None:
        samples = _drop_text_columns(samples, features.index, cells)
        _check_ambiguous_annotations(id_name, samples, columns, cells, options)
        check_one_measure(samples, columns, cells.numbers)
        if options.annotation_columns is None:
            _check_leading_integers(samples, features.index, columns, cells)
    _check_not_empty(samples, features)
    _check_named(samples, "column")
    # A gene may lack a name, but an unnamed row below the header holds units.
    _check_named(features.iloc[:1], "line")
    _check_unique_columns(samples)
    _check_no_summary_sample(samples, columns)
    if features.iloc[-1].lower() in _SUMMARY_NAMES:
        raise ValueError(
            f"{features.iloc[-1]!r} on line {features.index[-1]} seems to be a "
            "summary. Delete the line, or rename it if it is a feature."
        )
    return Selection(samples, number_duplicates(features), columns)


def _drop_unnamed_columns(columns: pd.Series, cells: Cells) -> pd.Series:
    """Drop unnamed columns that are empty, or that are first and so number the rows."""
    unnamed = columns.index[columns == ""]
    first = min(columns.index, default=None)
    is_leading = first is not None and first < cells.id_column
    return columns.drop(
        [
            column
            for column in unnamed
            if (is_leading and column == first) or not cells.get_column(column).count()
        ]
    )


def _find_description_lines(
    samples: pd.Series, annotations: pd.Series, cells: Cells
) -> pd.Index:
    """Return the top lines that lack annotations, if one of them holds only text."""
    is_annotated = np.zeros(len(cells.ids), dtype=bool)
    for column in annotations.index:
        values = cells.get_column(column)
        is_annotated |= values.notna() & ~values.isin(_ANNOTATION_PLACEHOLDERS)
    top_count = int(np.argmax(is_annotated))
    lines = cells.ids.index[:top_count]
    if top_count <= len(cells.ids) // 2:
        words = cells.select_words(lines, samples.index)
        for line, text in words.groupby("line")["text"]:
            has_number = cells.numbers.loc[line][samples.index].notna().any()
            if not has_number and not any(map(NUMBER_LIKE.fullmatch, text)):
                return lines
    return lines[:0]


def _drop_text_columns(samples: pd.Series, lines: pd.Index, cells: Cells) -> pd.Series:
    """Drop the columns of text that precede or follow all the numeric columns."""
    words = cells.select_words(lines, samples.index)
    numeric = samples.index.difference(pd.Index(words["column"].unique()))
    if numeric.empty:
        return samples
    words = words[~words["column"].between(numeric.min(), numeric.max())]
    if words.empty:
        return samples
    has_number = cells.numbers.notna()[numeric].any(axis=1)
    dropped = []
    for column, column_words in words.groupby("column"):
        # In a clinical table, a sample has its words in rows without numbers.
        is_beside_numbers = has_number[column_words["line"]].mean() > 0.5
        is_text = not np.isfinite(cells.numbers[column][lines]).any() and not any(
            map(NUMBER_LIKE.fullmatch, column_words["text"].unique())
        )
        if is_beside_numbers and is_text:
            dropped.append(column)
    return samples.drop(dropped)


def _check_ambiguous_annotations(
    id_name: str,
    samples: pd.Series,
    columns: pd.Series,
    cells: Cells,
    options: ReadOptions,
) -> None:
    """Refuse to drop a numeric column whose name a sample could have."""
    ambiguous = []
    is_leading = True
    for is_sample, group in groupby(columns.index, samples.index.__contains__):
        run = [] if is_sample else list(group)
        for column in run:
            neighbours = [columns[other] for other in run if other != column]
            if is_leading:
                neighbours.append(id_name)
            if is_ambiguous_annotation(columns[column], neighbours):
                values = cells.get_column(column)
                if 2 * cells.numbers[column].count() > values.count():
                    ambiguous.append(column)
        is_leading = False
    if not ambiguous:
        return
    names = columns[ambiguous].tolist()
    with_ambiguous = columns[samples.index.union(ambiguous)]
    excluded = [*(options.annotation_columns or []), *names]
    remedies = [
        f"{format_samples(with_ambiguous, columns)} to read them as samples",
        f"annotation_columns={excluded!r} to omit them",
    ]
    if len(samples) and max(ambiguous) < samples.index[0]:
        remedies.reverse()  # annotations usually precede the samples
    raise ValueError(
        f"the numeric columns {names} may be samples or annotations. Pass "
        f"{remedies[0]}, or {remedies[1]}."
    )


def _check_leading_integers(
    samples: pd.Series, lines: pd.Index, available: pd.Series, cells: Cells
) -> None:
    """Refuse first columns of integers, such as gene IDs, before fractional samples."""
    if len(samples) < 2 or not cells.select_words(lines, samples.index).empty:
        return
    leading = cells.numbers[samples.index[:INSPECTED_COLUMN_COUNT]].loc[lines]
    is_fractional = (leading % 1 > 0).any().to_numpy()
    integer_count = int(is_fractional.argmax())
    if integer_count and leading.iloc[:, 0].any():
        raise ValueError(
            f"pass {format_samples(samples.iloc[integer_count:], available)} to read "
            f"only the samples. Column {samples.iloc[0]!r} holds integers, unlike "
            "later columns. If it is a sample, pass annotation_columns=[]."
        )


def _check_not_empty(samples: pd.Series, features: pd.Series) -> None:
    if samples.empty or features.empty:
        raise ValueError(
            f"it has {len(samples)} samples and {len(features)} features. Check "
            "samples=, annotation_columns= and features_in_rows=."
        )


def _check_named(names: pd.Series, unit: str) -> None:
    unnamed = names.index[names == ""]
    if len(unnamed):
        raise ValueError(
            f"{unit} {unnamed[0]} has no name. Name it or delete it. If the header "
            "spans several lines, select one with header_line= and the samples with "
            "samples=, or load the file with pandas."
        )


def _check_unique_columns(samples: pd.Series) -> None:
    duplicates = samples[samples.duplicated()]
    if len(duplicates):
        name = duplicates.iloc[0]
        first, second, *_ = samples.index[samples == name]
        raise ValueError(
            f"sample ID {name!r} is in columns {first} and {second}. Give each sample "
            "its own ID, or pass features_in_rows=False if the columns are features."
        )


def _check_no_summary_sample(samples: pd.Series, available: pd.Series) -> None:
    name = samples.iloc[-1]
    if len(samples) > 1 and name.lower() in _SUMMARY_NAMES:
        argument = format_samples(available[samples.index[:-1]], available)
        raise ValueError(
            f"{name!r} seems to be a summary. Pass {argument} to omit it, or rename "
            "it if it is a sample."
        )
