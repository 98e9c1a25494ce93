"""Result tables that describe their contents, on screen and on disk."""

import html
import re
import textwrap
from pathlib import Path
from typing import Any

import pandas as pd

from .validation import check_choice

#: The width of wrapped text, which is the width of a lesson's code cell.
TEXT_WIDTH = 76

_MARKDOWN_SYNTAX = re.compile(
    r"""
    [\\`*\[\]<>\#|~{}$]              # markup characters
    | &(?=\#?\w+;)                   # the start of an HTML entity
    | (?<![^\W_])_ | _(?![^\W_])     # an underscore that is not inside a word
    | ^[-+=:%] | ^\d(?=\d*[.)][ ])   # the start of a list or another block
    """,
    re.VERBOSE,
)
_FORMULA_PREFIXES = ("=", "+", "-", "@")


class Table(pd.DataFrame):
    """A DataFrame that shows a caption: metric, units, direction and design.

    It takes the arguments of ``pandas.DataFrame``.
    """

    @property
    def _constructor(self) -> type[Table]:
        return Table

    @property
    def caption(self) -> str:
        """The sentences shown above the table."""
        return self.attrs.get("caption", "")

    def round(self, *args: Any, **kwargs: Any) -> Table:
        """Round as pandas does, except that -0.0 becomes 0.0.

        Args:
            *args: The arguments of ``pandas.DataFrame.round``.
            **kwargs: Its keyword arguments.

        Returns:
            The rounded table, with its caption.
        """
        rounded = super().round(*args, **kwargs)
        rounded[rounded.select_dtypes(float).columns] += 0.0
        return rounded

    def __repr__(self) -> str:
        caption = textwrap.fill(self.caption, TEXT_WIDTH)
        return f"{caption}\n{super().__repr__()}".lstrip("\n")

    def _repr_html_(self) -> str:
        body = super()._repr_html_()  # type: ignore[misc]  # absent from the stubs
        caption = f'<p class="omibench-caption">{html.escape(self.caption)}</p>'
        # The classes stop MathJax from reading a "$" in a name as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{caption}{body}</div>'


def make_table(frame: pd.DataFrame, caption: str, **attrs: str) -> Table:
    """Attach a caption, and other attributes such as ``axis``, to a DataFrame."""
    table = Table(frame)
    table.attrs.update(attrs, caption=caption)
    return table


def escape_markdown(text: object) -> str:
    """Escape a name, so that Markdown shows it as typed.

    Args:
        text: Any value. It is converted to a single line of text.

    Returns:
        The text, with Markdown and MathJax syntax replaced by HTML entities.
    """
    line = " ".join(str(text).split())
    escaped = _MARKDOWN_SYNTAX.sub(lambda match: f"&#{ord(match[0])};", line)
    # MathJax reads the finished page, where "$" or "\(" would open a formula.
    return re.sub("&#(36|92);", r'<span class="mathjax_ignore">\g<0></span>', escaped)


def save_table(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table as CSV, with its caption in a ``description`` column.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Args:
        table: A result table, or any DataFrame.
        path: The file to write.

    Raises:
        ValueError: If ``path`` does not end in ``.csv``.
    """
    check_choice("The ending of path", Path(path).suffix.lower(), [".csv"])
    is_numbered = isinstance(table.index, pd.RangeIndex) and table.index.name is None
    flat = pd.DataFrame(table).reset_index(drop=is_numbered, allow_duplicates=True)
    caption = table.attrs.get("caption")
    if caption:
        flat.insert(flat.shape[1], "description", caption, allow_duplicates=True)
    flat = flat.map(_escape_formula).rename(columns=_escape_formula)
    flat.to_csv(path, index=False, encoding="utf-8-sig")  # so Excel reads it as UTF-8


def _escape_formula[Value](value: Value) -> Value | str:
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return value
