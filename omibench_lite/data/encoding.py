"""Converting a block's table to an array, with an indicator for each category level."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from ..utils.validation import format_items

#: One value of a categorical feature.
type Level = str | int | float | bool

_DECIMAL_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")
_BOOLEAN_VALUES = {"true": Decimal(1), "false": Decimal(0)}


def find_text_columns(frame: pd.DataFrame) -> list[Hashable]:
    """Return the names of the columns whose dtype is neither numeric nor Boolean."""
    dtypes = frame.dtypes.to_numpy()
    text_dtypes = {dtype for dtype in set(dtypes) if not is_numeric_dtype(dtype)}
    if not text_dtypes:
        return []
    return list(frame.columns[[dtype in text_dtypes for dtype in dtypes]])


def select_numeric(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the numeric and Boolean columns."""
    text_columns = find_text_columns(frame)
    return frame.drop(columns=text_columns) if text_columns else frame


def convert_to_floats(numeric: pd.DataFrame) -> np.ndarray:
    """Return the values as floats. Single precision is kept, and a view if possible."""
    dtypes = {getattr(d, "numpy_dtype", d) for d in set(numeric.dtypes.to_numpy())}
    single = np.dtype(np.float32)
    is_single = single in dtypes and np.result_type(*dtypes) == single
    return numeric.to_numpy(single if is_single else np.float64)


def convert_to_categorical(column: pd.Series) -> pd.Series:
    """Return a categorical column with one level for each value that occurs."""
    codes, values = pd.factorize(column)
    counts = np.bincount(codes[codes >= 0], minlength=len(values))
    levels = _merge_spellings(list(values), counts)
    return _assign_levels(column, levels)[0]


@dataclass
class Encoder:
    """The features and category levels of one block in training.

    A level that is absent from a fold's training rows gives a constant column there,
    which scaling removes. Encoding once therefore equals encoding within each fold.

    Attributes:
        name: The name of the block.
        features: The feature names, in the training order.
        levels: The levels of each categorical feature, in the order of their columns.
        converts_tables: Whether ``match`` gives a table the training levels. A model
            file of version 1 stores levels as text, which its steps never saw.
    """

    name: str
    features: list[Hashable]
    levels: dict[Hashable, list[Level]]
    converts_tables: bool = True

    @classmethod
    def from_table(cls, name: str, frame: pd.DataFrame) -> Self:
        """Learn the features and levels of a training table."""
        levels = {}
        for feature in find_text_columns(frame):
            # A fold of a categorical column keeps the levels of the whole study.
            column = frame[feature].astype("category").cat
            values = list(column.categories)
            codes = column.codes.to_numpy()
            counts = np.bincount(codes[codes >= 0], minlength=len(values))
            levels[feature] = _merge_spellings(values, counts)
        features: list[Hashable] = [*frame.columns.tolist()]
        return cls(name, features, levels)

    @property
    def columns(self) -> list[Hashable]:
        """The names of the encoded columns: numeric features, then indicators."""
        numeric = [feature for feature in self.features if feature not in self.levels]
        indicators = [
            f"{feature}={level}"
            for feature, levels in self.levels.items()
            for level in levels
        ]
        return [*numeric, *indicators]

    def match(self, blocks: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """Return this block's table in the form that it had in training.

        Args:
            blocks: Block names mapped to validated tables.

        Returns:
            The training features in the training order, with the training levels.

        Raises:
            ValueError: If the block or a feature is absent, a level is unknown, or a
                numeric feature holds text.
        """
        if self.name not in blocks:
            raise ValueError(
                f"The new data lack the block {self.name!r}. Add it, or train on the "
                f"blocks that both have, as in study.select({list(blocks)})."
            )
        frame = blocks[self.name]
        available = frame.columns.tolist()
        if available != self.features:
            absent = pd.Index(self.features).difference(frame.columns, sort=False)
            if len(absent):
                raise ValueError(
                    f"Block {self.name!r} of the new data lacks {len(absent)} features "
                    f"({format_items(absent)}). Keep the same features in both."
                )
            frame = frame.loc[:, self.features]
        return self._convert_columns(frame) if self.converts_tables else frame

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """Convert a table with the training features to an array of ``columns``."""
        frame = self._convert_columns(frame)
        if not self.levels:
            values = convert_to_floats(frame)
            return values if values.flags.forc else np.ascontiguousarray(values)
        parts = [convert_to_floats(frame.drop(columns=list(self.levels)))]
        for feature, levels in self.levels.items():
            codes = frame[feature].cat.codes.to_numpy()
            indicators = codes[:, None] == np.arange(len(levels))
            parts.append(indicators.astype(parts[0].dtype))
            parts[-1][codes < 0] = np.nan
        return np.hstack(parts)

    def _convert_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Give each feature the dtype and levels that it had in training."""
        frame = frame.copy(deep=False)
        for feature in find_text_columns(frame):
            if feature not in self.levels:
                frame[feature] = self._parse_numbers(frame[feature])
        for feature, levels in self.levels.items():
            column = frame[feature]
            if column.dtype != "category" or list(column.cat.categories) != levels:
                frame[feature] = self._match_levels(column, levels)
        return frame

    def _parse_numbers(self, column: pd.Series) -> pd.Series:
        numbers = pd.to_numeric(column.astype(object), errors="coerce").astype(float)
        invalid = column[column.notna() & ~np.isfinite(numbers)]
        if len(invalid):
            raise ValueError(
                f"Code feature {column.name!r} of block {self.name!r} as numbers, as "
                "in the training data; the new data hold the text "
                f"{format_items(invalid, 1)} (sample {format_items(invalid.index, 1)})."
            )
        return numbers

    def _match_levels(self, column: pd.Series, levels: list[Level]) -> pd.Series:
        matched, is_unknown = _assign_levels(column, levels)
        if is_unknown.any():
            unknown = column[is_unknown]
            raise ValueError(
                f"Recode feature {column.name!r} of block {self.name!r} to the "
                f"training levels ({format_items(levels, 10)}), or make the value "
                f"missing: training never saw {format_items(unknown.unique())} "
                f"(sample {format_items(unknown.index, 3)}). For folds of one table, "
                "use study.X or .astype('category'), which keep every level."
            )
        return matched


def _normalize_level(value: object, is_case_sensitive: bool) -> str | Decimal:
    """Return a key that is equal for 1, 1.0 and "1", and for "Male" and " male"."""
    text = " ".join(str(value).split())
    if isinstance(value, float | np.floating) or _DECIMAL_NUMBER.fullmatch(text):
        return Decimal(text)
    folded = text.casefold()
    return _BOOLEAN_VALUES.get(folded, text if is_case_sensitive else folded)


def _has_heterozygote(values: Iterable[object]) -> bool:
    """Tell whether a value is a genotype like "Aa", whose letter case matters."""
    for value in values:
        alleles = re.sub(r"[\s/|]", "", str(value))
        if len(alleles) == 2 and alleles[0] != alleles[1] == alleles[0].swapcase():
            return True
    return False


def _merge_spellings(values: Sequence[object], counts: np.ndarray) -> list[Level]:
    """Return the most frequent spelling of each value, sorted as text."""
    spelling_counts: Counter[Level] = Counter()
    for value, count in zip(values, counts, strict=True):
        level = value.item() if isinstance(value, np.generic) else value
        is_number = isinstance(level, int | float)
        spelling_counts[level if is_number else str(level).strip()] += count  # type: ignore[index]
    is_case_sensitive = _has_heterozygote(values)
    levels: dict[str | Decimal, Level] = {}
    for level in sorted(spelling_counts, key=lambda s: (-spelling_counts[s], str(s))):
        levels.setdefault(_normalize_level(level, is_case_sensitive), level)
    levels.pop("", None)  # a blank cell is a missing value
    return sorted(levels.values(), key=str)


def _assign_levels(
    column: pd.Series, levels: list[Level]
) -> tuple[pd.Series, np.ndarray]:
    """Return the column with ``levels`` as categories, and a mask of unknown values."""
    is_case_sensitive = _has_heterozygote(levels)
    by_spelling = {str(level): index for index, level in enumerate(levels)}
    by_key = {
        _normalize_level(level, is_case_sensitive): index
        for index, level in enumerate(levels)
    }
    codes, values = pd.factorize(column)
    # The last entry serves the code -1, which marks a missing value.
    level_indices = np.full(len(values) + 1, -1)
    is_unknown = np.zeros(len(values) + 1, dtype=bool)
    for code, value in enumerate(values):
        key = _normalize_level(value, is_case_sensitive)
        level_indices[code] = by_spelling.get(str(value), by_key.get(key, -1))
        is_unknown[code] = level_indices[code] < 0 and key != ""
    dtype = pd.CategoricalDtype(pd.Index(levels))
    categorical = pd.Categorical.from_codes(level_indices[codes], dtype=dtype)
    return pd.Series(categorical, column.index, name=column.name), is_unknown[codes]
