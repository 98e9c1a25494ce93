"""Give each feature a type, numbers or text, and assemble the table."""

import re
from itertools import groupby

import numpy as np
import pandas as pd

from ...utils.validation import format_items
from .cells import FRACTION, GROUPED_DIGITS, Cells
from .names import is_identifier_name
from .options import ReadOptions
from .remedies import format_list, format_samples
from .selection import Selection

#: Up to this many features, 3.1 beside 3.10 is refused. Larger tables are assays, which
#: have no codes and may be rounded inconsistently.
MAX_CODED_FEATURE_COUNT = 200

#: A row or column with more words per number than this is a heading or an annotation.
#: An annotation has a few numbers, such as gene symbols that Excel turned into dates.
MIN_WORDS_PER_NUMBER = 4

_BOOLEANS = {"true": 1.0, "false": 0.0}
#: A level of an ordinal scale, such as "2b" or "3+", as opposed to "<LOD" or "n.d.".
_LEVEL = re.compile(r"\d.*")
#: Text with a digit that is neither a detection limit nor an error such as "#DIV/0!".
_MARKED_NUMBER = re.compile(r"(?![<>≤≥#]).*\d.*")


def build_table(
    cells: Cells, selection: Selection, options: ReadOptions
) -> pd.DataFrame:
    """Return a row for each sample, and a float or text column for each feature."""
    values, text = _orient_cells(cells, selection, options.features_in_rows)
    names = pd.Index(selection.features).rename(None)
    index = pd.Index(selection.samples, name="sample")
    is_categorical = names.isin(options.text_columns)
    has_number = ~np.isnan(values).all(axis=0)

    inferred = text[~is_categorical[text["feature"]]]
    words = inferred[inferred["value"].isna()]
    invalid = words[has_number[words["feature"]] | _is_formatted_number(words)]
    if len(names) <= MAX_CODED_FEATURE_COUNT and options.decimal is None:
        invalid = pd.concat([invalid, _find_codes(inferred, values)])
    if len(invalid):
        invalid = invalid.sort_values(["feature", "sample"])
        raise ValueError(_describe_invalid(invalid, values, selection, options))
    _check_finite(values, is_categorical, index, names)

    columns = {}
    is_text = is_categorical.copy()
    is_text[words["feature"]] = True
    spellings = dict(iter(text[is_text[text["feature"]]].groupby("feature")))
    for feature in np.flatnonzero(is_text).tolist():
        cells_of_feature = spellings.get(feature, text.iloc[:0])
        column = cells_of_feature.set_index("sample")["text"].reindex(range(len(index)))
        column = _convert_text_feature(column, is_categorical[feature])
        columns[feature] = column.set_axis(index).rename(names[feature])

    # Slices share the memory of values, whereas reordering columns would copy it.
    numbers = pd.DataFrame(values, index, names, copy=False)
    if not columns:
        return numbers
    parts: list[pd.Series | pd.DataFrame] = []
    for is_text_run, group in groupby(range(len(names)), is_text.__getitem__):
        run = list(group)
        if is_text_run:
            parts += [columns[feature] for feature in run]
        else:
            parts.append(numbers.iloc[:, run[0] : run[-1] + 1])
    return pd.concat(parts, axis=1)


def _orient_cells(
    cells: Cells, selection: Selection, features_in_rows: bool
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return the selected numbers and text, indexed by sample and feature from 0."""
    sample_axis = "column" if features_in_rows else "line"
    feature_axis = "line" if features_in_rows else "column"
    text = cells.text.assign(
        sample=selection.samples.index.get_indexer(pd.Index(cells.text[sample_axis])),
        feature=selection.features.index.get_indexer(
            pd.Index(cells.text[feature_axis])
        ),
    )
    text = text[(text["sample"] >= 0) & (text["feature"] >= 0)]
    samples = selection.samples.index
    features = selection.features.index
    if features_in_rows:
        return cells.extract_numbers(features, samples).T, text
    return cells.extract_numbers(samples, features), text


def _is_formatted_number(words: pd.DataFrame) -> pd.Series:
    """Mark the cells of features in which every word is a number such as "1,234"."""
    formatted = [w for w in words["text"].unique() if GROUPED_DIGITS.fullmatch(w)]
    return words["text"].isin(formatted).groupby(words["feature"]).transform("all")


def _find_codes(text: pd.DataFrame, values: np.ndarray) -> pd.DataFrame:
    """Return the cells such as 3.10 whose value is also spelled without the zero."""
    padded = text[text["value"].notna()]
    is_code = pd.Series(False, padded.index)
    for _, cells in padded.groupby("feature"):
        feature = cells["feature"].iloc[0]
        others = np.delete(values[:, feature], cells["sample"])
        is_code[cells.index] = cells["value"].isin(others)
    return padded[is_code]


def _convert_text_feature(column: pd.Series, is_categorical: bool) -> pd.Series:
    if is_categorical:  # so that a study does not read codes such as 1, 2 as numbers
        return column.astype("category")
    if all(word.lower() in _BOOLEANS for word in column.dropna().unique()):
        return column.str.lower().map(_BOOLEANS).astype(float)
    return column


def _check_finite(
    values: np.ndarray, is_categorical: np.ndarray, index: pd.Index, names: pd.Index
) -> None:
    is_infinite = np.isinf(values)
    is_infinite[:, is_categorical] = False
    if is_infinite.any():
        sample, feature = np.argwhere(is_infinite)[0].tolist()
        raise ValueError(
            f"{names[feature]!r} is infinite for sample {index[sample]!r}. Pass "
            "na_values=['Inf', '-Inf'] to read it as missing. If it is the log of "
            "zero, use log(x + 1) instead."
        )


def _describe_invalid(
    invalid: pd.DataFrame,
    values: np.ndarray,
    selection: Selection,
    options: ReadOptions,
) -> str:
    """Describe text among numbers, with the remedy for its most likely cause."""
    first = invalid.iloc[0]
    feature_count = invalid["feature"].nunique()
    problem = (
        f"feature {selection.features.iloc[first['feature']]!r} has {first['text']!r} "
        f"for sample {selection.samples.iloc[first['sample']]!r}, among numbers"
    )
    if feature_count > 1:
        problem += f"; {feature_count} features are affected"
    remedy = (
        _suggest_notation(invalid, options)
        or _suggest_header(invalid, selection, options)
        or _suggest_samples(invalid, values, selection, options.features_in_rows)
        or _suggest_correction(invalid, values)
        or _suggest_types(invalid, values, selection, options)
    )
    return f"{problem}. {remedy}"


def _suggest_notation(invalid: pd.DataFrame, options: ReadOptions) -> str | None:
    """Return the remedy if every invalid cell is a number in another notation."""
    words = invalid["text"].unique()
    if invalid["value"].notna().any():
        return None
    if not all(FRACTION.fullmatch(w) or GROUPED_DIGITS.fullmatch(w) for w in words):
        return None
    if any(map(GROUPED_DIGITS.fullmatch, words)):
        return (
            "Remove the thousands separators from the file, or list the feature in "
            "text_columns= if these are codes."
        )
    mark = "," if "," in words[0] else "."
    return (
        f"Pass decimal={mark!r} if that is the decimal mark throughout; otherwise "
        "write every number with the same mark."
    )


def _suggest_header(
    invalid: pd.DataFrame, selection: Selection, options: ReadOptions
) -> str | None:
    """Return the remedy if the first row of data seems to be the header."""
    words = invalid.loc[invalid["sample"] == 0, "text"]
    if options.features_in_rows or not words.is_unique:
        return None
    if 2 * len(words) <= len(selection.features):
        return None
    names = set(selection.features.tolist())
    has_repeated_name = any(f"{name}.1" in names for name in names)  # as a panel has
    if not has_repeated_name and not is_identifier_name(selection.samples.iloc[0]):
        return None
    return (
        f"Pass header_line={selection.samples.index[0]} if that line holds the column "
        "names, and omit any further headings with samples=."
    )


def _suggest_samples(
    invalid: pd.DataFrame,
    values: np.ndarray,
    selection: Selection,
    features_in_rows: bool,
) -> str | None:
    """Return the remedy if the text lies in rows or columns that are not samples."""
    words = invalid["text"]
    if words.nunique() == 1 or words.str.startswith(("<", ">")).all():
        return None  # a marker of missing values, or detection limits
    word_counts = invalid["sample"].value_counts().sort_index()
    suspects = word_counts.index.to_numpy()
    number_counts = np.isfinite(values).sum(axis=1)[suspects]
    is_text = word_counts > MIN_WORDS_PER_NUMBER * number_counts
    if not is_text.all() or len(suspects) == len(values) or values.shape[1] == 1:
        return None
    kept = np.delete(np.arange(len(values)), suspects)
    available = selection.available
    argument = format_samples(available[selection.samples.index[kept]], available)
    names = format_items(selection.samples.iloc[suspects], 3)
    # Headings and footnotes surround the samples; transposed variables alternate.
    is_interleaved = kept[-1] - kept[0] >= len(kept)
    if is_interleaved and not features_in_rows:
        return f"Pass features_in_rows=True if the rows {names} are features."
    other_content = "samples" if features_in_rows else "features"
    return (
        f"Pass {argument} to omit the text in {names}, or "
        f"features_in_rows={not features_in_rows} if the rows are {other_content}."
    )


def _suggest_correction(invalid: pd.DataFrame, values: np.ndarray) -> str | None:
    """Return the remedy for a measurement with units or marks, such as "23.5 kg"."""
    words = invalid[invalid["value"].isna()].drop_duplicates("text")
    for word, feature in zip(words["text"], words["feature"], strict=True):
        is_marked_number = _MARKED_NUMBER.fullmatch(word)
        if is_marked_number and (np.modf(values[:, feature])[0] > 0).any():
            return (
                f"Write {word!r} as a plain number in the file. If it is not a "
                "measurement, use na_values= or text_columns=."
            )
    return None


def _suggest_types(
    invalid: pd.DataFrame,
    values: np.ndarray,
    selection: Selection,
    options: ReadOptions,
) -> str:
    """Return the ``na_values`` and ``text_columns`` that resolve every feature."""
    markers: list[str] = []
    categorical: list[str] = []
    is_assay = values.shape[1] > MAX_CODED_FEATURE_COUNT
    if is_assay and invalid["feature"].nunique() > MAX_CODED_FEATURE_COUNT:
        markers = invalid["text"].unique().tolist()
    else:
        for _, cells in invalid.groupby("feature"):
            feature = cells["feature"].iloc[0]
            words = cells["text"].unique().tolist()
            number_count = pd.Series(values[:, feature]).nunique()
            if len(words) > number_count or any(map(_LEVEL.fullmatch, words)):
                categorical.append(selection.features.iloc[feature])
            else:
                markers += words

    arguments = {}
    if markers:
        argument = format_list("na_values", [*options.na_values, *markers])
        arguments["the text as missing"] = argument
    if categorical:
        argument = format_list("text_columns", [*options.text_columns, *categorical])
        arguments["those features as categories"] = argument
    if None in arguments.values():
        return (
            f"Replace the text, such as {format_items(invalid['text'].unique(), 3)}, "
            "with numbers or empty cells. Alternatively, list what means missing in "
            "na_values=, and the categorical features in text_columns=."
        )
    remedy = f"Pass {', '.join(map(str, arguments.values()))} to read "
    remedy += " and ".join(arguments) + "."
    if invalid["value"].notna().any():
        remedy += " If 3.10 and 3.1 are the same number, pass decimal='.' instead."
    if markers:
        remedy += (
            " If the text is a detection limit, replace it with a number; if it is a "
            "category, list the feature in text_columns=."
        )
    if options.features_in_rows:
        remedy += " Omit a column that is not a sample with samples=."
    return remedy
