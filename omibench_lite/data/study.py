"""A study: blocks, an outcome and groups, aligned by sample ID."""

import logging
from collections.abc import Iterable, Mapping
from copy import copy
from typing import Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..outcomes.base import Outcome
from ..utils.alignment import Labelled, label_samples
from ..utils.tables import Table, make_table
from ..utils.validation import (
    check_blocks,
    check_choice,
    check_value_count,
    format_items,
)
from .duplicates import check_outcome_absent
from .encoding import convert_to_categorical, find_text_columns
from .validation import (
    clean_block,
    clean_outcome,
    extract_column,
    iterate_column_chunks,
    strip_text,
)


@runtime_checkable
class AnnotatedData(Protocol):
    """The part of AnnData that a study reads."""

    @property
    def obs(self) -> pd.DataFrame:
        """The annotations of the samples."""

    def to_df(self) -> pd.DataFrame:
        """Return the measurements, with samples in rows."""


class MultimodalData(Protocol):
    """The part of MuData that a study reads."""

    @property
    def obs(self) -> pd.DataFrame:
        """The annotations of the samples."""

    @property
    def mod(self) -> Mapping[str, AnnotatedData]:
        """The modalities, by name."""


type Block = Labelled | ArrayLike | AnnotatedData
#: One value for each sample, or the name of a column of ``obs``.
type Column = Outcome | Mapping | ArrayLike | str

_NO_EXCLUSIONS = pd.Series(dtype=str)
_LOG = logging.getLogger("omibench_lite")


class Study:
    """Blocks of features and an outcome, measured on the same samples.

    A sample is kept if it has the outcome, its group and at least one value in every
    block, so that all subsets of blocks are compared on the same samples.
    :meth:`account` lists the samples that were left out, with the reasons.

    Text features become categorical. Spellings of one value (``1`` and ``1.0``,
    ``"Male"`` and ``" male"``) become one level, and a blank becomes missing.

    See :doc:`/notebooks/22_your_own_study`.

    Args:
        blocks: Names mapped to DataFrames, arrays or AnnData objects, or a MuData
            object. An array's rows must be in the order that all tables share.
        outcome: Numbers, class labels or a :class:`Survival`. With MuData or AnnData,
            it may name a column of ``obs``.
        groups: Who each sample comes from, when people were measured more than once.
        units: The outcome's units, such as ``"days"``, for captions and axes.
        incomplete: ``"drop"`` leaves out samples that lack a block. ``"keep"`` keeps
            those that have at least one block, and models impute the rest.

    Attributes:
        blocks: Block names mapped to aligned copies of the tables.
        y: The aligned outcome.
        groups: The aligned groups, or ``None``.
        units: The outcome's units.
        metadata: A simulated study's batch or subgroup, which no model sees.
        without_ids: The tables that had no sample IDs and were matched by row order.

    Raises:
        ValueError: If the sample IDs cannot be matched safely, no sample is complete,
            a value is infinite, numbers are mixed with text, or a feature is a copy of
            the outcome.

    Example:
        >>> import pandas as pd
        >>> import omibench_lite as ob
        >>> rna = pd.DataFrame({"TP53": [2.1, 0.4, 1.3]}, index=["S1", "S2", "S3"])
        >>> age = pd.Series({"S3": 71, "S1": 54, "S2": 62}, name="age")
        >>> study = ob.Study({"rna": rna}, age, units="years")
        >>> study
        Study of 3 samples; outcome age
          rna: 1 feature
        >>> study.y.index.equals(study.X.index)
        True
    """

    blocks: dict[str, pd.DataFrame]
    y: Outcome
    metadata: pd.DataFrame
    groups: pd.Series | None = None
    units = "outcome units"
    without_ids: tuple[str, ...] = ()
    _exclusion_reasons = _NO_EXCLUSIONS

    def __init__(
        self,
        blocks: Mapping[str, Block] | MultimodalData,
        outcome: Column,
        groups: Column | None = None,
        *,
        units: str = "outcome units",
        incomplete: str = "drop",
    ) -> None:
        check_choice("incomplete", incomplete, ["drop", "keep"])
        inputs = _collect_blocks(getattr(blocks, "mod", blocks))
        block_names = list(getattr(blocks, "mod", blocks))  # type: ignore[arg-type]
        inputs["the outcome"] = _resolve_column("outcome", outcome, blocks)
        if groups is not None:
            inputs["the groups"] = _resolve_column("groups", groups, blocks)
        tables = label_samples(inputs)
        block_tables = {name: tables[_describe_block(name)] for name in block_names}
        columns = {"outcome": tables["the outcome"]}
        if groups is not None:
            columns["groups"] = tables["the groups"]

        ids = _collect_ids(tables)
        reasons = _find_exclusion_reasons(ids, block_tables, columns, incomplete)
        is_excluded = reasons != ""
        if is_excluded.any():
            self._exclusion_reasons = pd.Series(reasons[is_excluded], ids[is_excluded])
            ids = ids[~is_excluded]
        if len(ids) == 0:
            counts = self._exclusion_reasons.value_counts().to_dict()
            raise ValueError(
                f"No sample is complete: {counts}. Supply what is missing, leave out "
                "the block that the fewest samples have, or use incomplete='keep'."
            )
        check_value_count(len(ids) * sum(t.size // len(t) for t in tables.values()))

        self.y = clean_outcome(_copy_rows(columns["outcome"], ids))
        if groups is not None:
            self.groups = strip_text(_copy_rows(columns["groups"], ids))  # type: ignore[arg-type]
        self.blocks = {
            name: _copy_block(name, table, ids) for name, table in block_tables.items()
        }
        self.units = units
        self.metadata = pd.DataFrame(index=ids)
        self.without_ids = tuple(
            description
            for description, table in inputs.items()
            if not isinstance(table, pd.DataFrame | pd.Series)
        )
        if isinstance(self.y, pd.Series):
            check_outcome_absent(self.blocks, self.y, self.groups)
        else:
            for _, column in self.y.items():
                check_outcome_absent(self.blocks, column, self.groups)
        if is_excluded.any():
            _LOG.warning("Study keeps %s; study.account() says why.", self.size)

    @classmethod
    def unchecked(cls, **attributes: object) -> Self:
        """Make a study with no alignment or validation, as for simulated tables.

        Args:
            **attributes: ``blocks``, ``y`` and ``metadata``, and optionally ``groups``
                and ``units``. All must already share one index.

        Returns:
            A study that holds these objects, not copies.
        """
        study = cls.__new__(cls)
        study.__dict__.update(attributes)
        return study

    @property
    def X(self) -> pd.DataFrame:
        """All blocks concatenated, with the column levels block and feature."""
        return pd.concat(self.blocks, axis=1, names=["block", "feature"])

    @property
    def size(self) -> str:
        """The number of samples as text, with the total and the number of groups."""
        text = str(len(self))
        if len(self._exclusion_reasons):
            text += f" of {len(self) + len(self._exclusion_reasons)}"
        text += " samples"
        if self.groups is not None:
            text += f" in {self.groups.nunique()} groups"
        return text

    def account(self, by_sample: bool = False) -> Table:
        """Count the samples that were kept, and those left out for each reason.

        Args:
            by_sample: List each sample ID with its status, instead of the counts.

        Returns:
            A table with the column ``samples`` or, by sample, ``status``.
        """
        status = pd.concat([pd.Series("kept", self.y.index), self._exclusion_reasons])
        frame = status.rename_axis("sample").to_frame("status")
        if not by_sample:
            frame = frame["status"].value_counts().to_frame("samples")
        return make_table(frame, f"Every sample ID in any table; {self.size} are kept.")

    def select(self, blocks: Iterable[str]) -> Self:
        """Select some of the blocks.

        Args:
            blocks: The names of the blocks to keep.

        Returns:
            A study of the same samples, with these blocks in their original order.

        Raises:
            ValueError: If ``blocks`` is empty or holds an unknown name.
        """
        names = check_blocks("blocks", blocks, self.blocks)
        if not names:
            raise ValueError("blocks must name at least one block; got none.")
        study = copy(self)
        study.blocks = {name: self.blocks[name] for name in names}
        return study

    def take(self, rows: ArrayLike | slice) -> Self:
        """Select some of the samples.

        Args:
            rows: Row indices, a slice or a Boolean mask. A Boolean Series is matched
                by sample ID. To select by ID, pass ``study.y.index.isin(ids)``.

        Returns:
            A study of these samples. Categorical features keep all their levels.
        """
        if isinstance(rows, pd.Series) and rows.dtype.kind == "b":
            rows = rows.loc[self.y.index].to_numpy(dtype=bool, na_value=False)
        indexer = rows if isinstance(rows, slice) else np.asarray(rows)
        study = copy(self)
        study.blocks = {name: t.iloc[indexer] for name, t in self.blocks.items()}
        study.y = self.y.iloc[indexer]
        study.metadata = self.metadata.iloc[indexer]
        study.groups = None if self.groups is None else self.groups.iloc[indexer]
        study._exclusion_reasons = _NO_EXCLUSIONS
        return study

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        outcome = self.y.name if self.y.ndim == 1 else "time and event"
        lines = [f"Study of {self.size}; outcome {outcome or 'unnamed'}"]
        for name, frame in self.blocks.items():
            missing_count = np.count_nonzero(frame.isna().to_numpy())
            suffix = f", {missing_count:,} missing values" if missing_count else ""
            lines.append(f"  {name}: {format_feature_count(frame)}{suffix}")
        for reason, count in self._exclusion_reasons.value_counts().items():
            lines.append(f"  left out: {count} with {reason}")
        lines += [f"  matched by row order: {table}" for table in self.without_ids]
        return "\n".join(lines)


def format_feature_count(frame: pd.DataFrame) -> str:
    """Return the number of features as text, such as "1,317 features"."""
    return "1 feature" if frame.shape[1] == 1 else f"{frame.shape[1]:,} features"


def split_blocks(X: pd.DataFrame | Mapping[str, Block]) -> dict[str, pd.DataFrame]:
    """Return the validated blocks of ``Study.X``, or of a dictionary of tables."""
    if isinstance(X, Mapping):
        frames = _align_blocks(X)
    elif not isinstance(X, pd.DataFrame) or X.columns.nlevels != 2:
        raise ValueError(
            "X must be a dictionary of tables, as in {'rna': rna}, or a study's X, "
            "which has two-level columns: (block, feature)."
        )
    elif len(X) == 0:
        raise ValueError("X has no samples. Check the filter that selected its rows.")
    else:
        frames = {name: X[name] for name in X.columns.unique(level=0)}
    return {name: clean_block(name, pd.DataFrame(t)) for name, t in frames.items()}


def _describe_block(name: str) -> str:
    return f"block {name!r}"


def _collect_blocks(blocks: object) -> dict[str, Labelled | ArrayLike]:
    """Return the blocks' tables, under the descriptions that messages use."""
    names = list(blocks) if isinstance(blocks, Mapping) else []
    if not isinstance(blocks, Mapping) or {isinstance(n, str) for n in names} != {True}:
        actual = names or type(blocks).__name__
        raise ValueError(f"blocks must map names to tables, in a dict; got {actual}.")
    return {
        _describe_block(name): t.to_df() if isinstance(t, AnnotatedData) else t
        for name, t in blocks.items()
    }


def _resolve_column(
    name: str, column: Column, blocks: Mapping[str, Block] | MultimodalData
) -> Labelled | ArrayLike:
    """Return the values of ``column``, which may name an annotation of the blocks."""
    if not isinstance(column, str):
        return extract_column(name, column)
    tables = [blocks.obs] if hasattr(blocks, "obs") and hasattr(blocks, "mod") else []
    modalities = getattr(blocks, "mod", blocks).values()  # type: ignore[union-attr]
    tables += [block.obs for block in modalities if isinstance(block, AnnotatedData)]
    if not tables:
        raise ValueError(
            f"Give {name} as the column itself, as in table[{column!r}]; a name works "
            "only with AnnData or MuData."
        )
    available = dict.fromkeys(label for table in tables for label in table)
    check_choice(f"{name}, as a column of obs,", column, available)
    values = pd.concat([table[column] for table in tables if column in table]).dropna()
    # Modalities that disagree leave a repeated ID, which label_samples refuses.
    return values[~values.reset_index(allow_duplicates=True).duplicated().to_numpy()]


def _collect_ids(tables: Mapping[str, Labelled]) -> pd.Index:
    """Return every sample ID, in the order of the largest table."""
    largest = max(sorted(tables), key=lambda description: tables[description].size)
    ids = tables[largest].index
    others = [table.index for table in tables.values() if not table.index.equals(ids)]
    return ids.append(others).unique() if others else ids


def _find_empty_rows(table: Labelled) -> np.ndarray:
    """Mark the rows that have no value, or only blank text in a single column."""
    if isinstance(table, pd.Series):
        is_empty = table.isna().to_numpy()
        if table.dtype.kind in "OU":
            return is_empty | (table.astype(str).str.strip() == "").to_numpy()
        return is_empty
    if table.shape[1] == 0:  # clean_block has the more specific error
        return np.zeros(len(table), dtype=bool)
    # Only rows that lack the first feature need a look at the others.
    rows = np.flatnonzero(pd.isna(table.iloc[:, 0].array))
    for _, chunk in iterate_column_chunks(table):
        if len(rows) == 0:
            break
        rows = rows[chunk.take(rows).isna().to_numpy().all(axis=1)]
    is_empty = np.zeros(len(table), dtype=bool)
    is_empty[rows] = True
    return is_empty


def _find_absent_ids(
    ids: pd.Index, table: Labelled, is_empty: np.ndarray
) -> np.ndarray:
    """Mark the IDs that ``table`` lacks, or whose row ``is_empty``."""
    if table.index.equals(ids):
        return is_empty
    rows = table.index.get_indexer(ids)
    return (rows < 0) | is_empty[rows]


def _find_exclusion_reasons(
    ids: pd.Index,
    blocks: Mapping[str, Labelled],
    columns: Mapping[str, Labelled],
    incomplete: str,
) -> np.ndarray:
    """Return the reason to leave out each sample, which is "" for those to keep."""
    lacks_block = {
        _describe_block(name): _find_absent_ids(ids, table, _find_empty_rows(table))
        for name, table in blocks.items()
    }
    lacks_column = {}
    for name, table in columns.items():
        if isinstance(table, pd.Series):
            is_empty = _find_empty_rows(table)
        else:  # a survival outcome needs both the time and the event
            is_empty = table.isna().to_numpy().any(axis=1)
        lacks_column[name] = _find_absent_ids(ids, table, is_empty)
    if incomplete == "keep":
        lacks_all = np.all(list(lacks_block.values()), axis=0)
        lacks = lacks_column | {"block at all": lacks_all}
    else:
        lacks = lacks_block | lacks_column
    reasons = np.full(len(ids), "", dtype=object)
    for description, is_absent in lacks.items():
        reasons[is_absent & (reasons != "")] += ", "
        reasons[is_absent] += f"no {description}"
    return reasons


def _copy_rows(table: Labelled, ids: pd.Index) -> Labelled:
    """Copy the rows once. The input may be a view of an array that is edited later."""
    if table.index.equals(ids):
        return table.copy().set_axis(ids)
    return table.reindex(ids)


def _copy_block(name: str, table: Labelled, ids: pd.Index) -> pd.DataFrame:
    """Return an aligned, validated copy, in which text features are categorical."""
    frame = pd.DataFrame(table)
    dtypes = set(frame.dtypes.to_numpy())
    if dtypes in ({np.dtype(np.float32)}, {np.dtype(np.float64)}):
        return clean_block(name, _copy_float_rows(frame, ids, dtypes.pop()))
    frame = clean_block(name, pd.DataFrame(_copy_rows(frame, ids)))
    for feature in find_text_columns(frame):
        frame[feature] = convert_to_categorical(frame[feature])
    return frame


def _copy_float_rows(
    frame: pd.DataFrame, ids: pd.Index, dtype: np.dtype
) -> pd.DataFrame:
    """Copy into one row-major array, which models can then read with no copy."""
    values = np.empty((len(ids), frame.shape[1]), dtype)
    rows = None if frame.index.equals(ids) else frame.index.get_indexer(ids)
    for columns, chunk in iterate_column_chunks(frame):
        values[:, columns] = (
            chunk.to_numpy() if rows is None else chunk.to_numpy()[rows]
        )
    if rows is not None:
        values[rows < 0] = np.nan
    return pd.DataFrame(values, ids, frame.columns, copy=False)


def _align_blocks(blocks: Mapping[str, Block]) -> dict[str, Labelled]:
    """Put tables of the same samples in the row order of the first."""
    tables = label_samples(_collect_blocks(blocks))
    all_ids = _collect_ids(tables)
    for description, table in tables.items():
        if len(table) < len(all_ids):
            absent = all_ids.difference(table.index, sort=False)
            raise ValueError(
                f"Give each table the same samples: {len(absent)} samples "
                f"({format_items(absent, 3)}) have no {description}. To impute a block "
                "that was not measured, add their rows with .reindex(ids)."
            )
    ids = next(iter(tables.values())).index
    aligned = [table.reindex(ids) for table in tables.values()]
    is_empty = np.ones(len(ids), dtype=bool)
    for table in aligned:
        if is_empty.any():
            is_empty &= _find_empty_rows(table)
    if is_empty.any():
        raise ValueError(
            f"Leave out the {is_empty.sum()} samples that have no value in any block "
            f"({format_items(ids[is_empty], 3)})."
        )
    return dict(zip(blocks, aligned, strict=True))
