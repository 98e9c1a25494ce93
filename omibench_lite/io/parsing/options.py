"""The arguments of ``read_table``, validated and normalised."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from ...utils.validation import check_choice, check_count

#: pandas' usual markers, then those of TCGA and the GDC. "None" is excluded, because
#: it is a category in clinical tables.
DEFAULT_NA_VALUES = (
    *("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"),
    *("[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Unknown]", "'--"),
)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The arguments of ``read_table``, which documents them."""

    features_in_rows: bool
    samples: re.Pattern[str] | list[str] | None
    id_column: str | None
    annotation_columns: list[str] | None
    text_columns: list[str]
    na_values: list[str]
    header_line: int | None
    decimal: str | None
    sheet: str | None
    encoding: str

    def __post_init__(self) -> None:
        if self.header_line is not None:
            check_count("header_line", self.header_line, 1)
        if self.decimal is not None:
            check_choice("decimal", self.decimal, [".", ","])

    @property
    def missing_markers(self) -> list[str]:
        """Every spelling of a missing value."""
        return [*DEFAULT_NA_VALUES, *self.na_values]


def convert_to_strings(values: str | float | Iterable[str | float]) -> list[str]:
    """Return one value, or each of several values, as a list of strings."""
    return pd.Series(values, dtype=object).map(str).tolist()


def compile_samples(
    samples: str | re.Pattern[str] | Iterable[str] | None,
) -> re.Pattern[str] | list[str] | None:
    """Return ``samples`` as a compiled pattern or a list of names."""
    if samples is None:
        return None
    if not isinstance(samples, str | re.Pattern):
        return convert_to_strings(list(samples))
    try:
        pattern = re.compile(samples)
    except re.error as error:
        raise ValueError(
            f"samples={samples!r} is not a valid regular expression: {error}."
        ) from None
    if pattern.groups > 1:
        raise ValueError(
            f"samples={samples!r} has {pattern.groups} groups, but only one can be "
            "the sample ID. Write the others as (?:...)."
        )
    return pattern
