"""The two sides of a split: rows to predict, and rows to train on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ..data.encoding import Encoder
from ..outcomes.base import ALL_COLUMNS, ColumnIndex, OutcomeType
from ..solvers.losses import Loss
from ..utils.splitting import DEFAULT_FOLD_COUNT, Split
from .cache import FitCache


@dataclass(eq=False)
class BlockData:
    """Some rows of unscaled blocks, with no outcome.

    Attributes:
        raw: Each whole block as an array, (..., samples, features), whose leading
            axis, if any, runs over replicates.
        tables: The whole blocks as the user gave them.
        rows: The indices of the rows that this object stands for.
        is_external: Whether the rows come from outside the training study, so that
            their scale must be checked.
        output_columns: The columns of a prediction that the caller needs.
        cache: Scaled values, models and predictions for these rows.
    """

    raw: Mapping[str, np.ndarray]
    tables: Mapping[str, pd.DataFrame]
    rows: np.ndarray
    is_external: bool = field(default=False, kw_only=True)
    output_columns: ColumnIndex = field(default=ALL_COLUMNS, kw_only=True)
    cache: FitCache = field(default_factory=FitCache, init=False)

    @staticmethod
    def from_tables(
        encoders: Sequence[Encoder], blocks: Mapping[str, pd.DataFrame]
    ) -> BlockData:
        """Encode all rows of some tables with the training data's encoders."""
        tables = {e.name: e.match(blocks).copy(deep=False) for e in encoders}
        raw = {e.name: e.encode(tables[e.name]) for e in encoders}
        rows = np.arange(len(raw[encoders[0].name]))
        return BlockData(raw, tables, rows, is_external=True)

    @staticmethod
    def from_reference(
        reference: Mapping[str, pd.DataFrame], blocks: Mapping[str, pd.DataFrame]
    ) -> BlockData:
        """Encode ``blocks`` with the features and levels of ``reference``."""
        encoders = [
            Encoder.from_table(name, frame) for name, frame in reference.items()
        ]
        return BlockData.from_tables(encoders, blocks)

    def take(self, positions: np.ndarray) -> BlockData:
        """Return some of these rows, for a model's ``predict``."""
        rows = self.rows[positions]
        return BlockData(self.raw, self.tables, rows, is_external=self.is_external)

    def select_output(self, columns: ColumnIndex) -> Self:
        """Return the same rows, for which only some columns will be predicted."""
        return replace(self, output_columns=columns)

    def get_table(self, blocks: Sequence[str]) -> pd.DataFrame:
        """Return these rows of some blocks, in the form of ``Study.X``."""
        selected = {
            name: table.iloc[self.rows]
            for name, table in self.tables.items()
            if name in blocks
        }
        return pd.concat(selected, axis=1, names=["block", "feature"])

    def find_measured(self, block: str) -> np.ndarray:
        """Mark the rows, (..., n), that have at least one value in ``block``."""
        raw = self.raw[block]
        is_measured = ~np.isnan(raw[..., self.rows, 0])
        if not is_measured.all():
            *replicates, positions = np.nonzero(~is_measured)
            values = raw[*replicates, self.rows[positions]]
            is_measured[~is_measured] = ~np.isnan(values).all(axis=-1)
        return is_measured


@dataclass(eq=False)
class TrainingData(BlockData):
    """Training rows with their own encoded outcome and groups, and no one else's."""

    y: np.ndarray
    groups: np.ndarray | None
    outcome_type: OutcomeType

    def part(self, positions: np.ndarray) -> Self:
        """Return some of these rows, to fit a model to."""
        return replace(
            self,
            rows=self.rows[positions],
            y=self.y.take(positions, axis=-1),
            groups=None if self.groups is None else self.groups[positions],
        )

    @cached_property
    def splits(self) -> list[Split]:
        """The folds for tuning and stacking: five, or fewer when the data are few."""
        scarcest = self.outcome_type.find_scarcest(self.y, self.groups)
        fold_count = max(min(DEFAULT_FOLD_COUNT, scarcest.unit_count), 2)
        return self.outcome_type.make_folds(self.y, self.groups, fold_count)

    @cached_property
    def out_of_fold(self) -> WeakKeyDictionary[object, np.ndarray]:
        """For each model fitted here, its refits' predictors on ``splits``."""
        return WeakKeyDictionary()

    @cached_property
    def null_prediction(self) -> np.ndarray:
        """The prediction from no features, (..., 1, k)."""
        return self.outcome_type.predict_null(self.y)

    @cached_property
    def targets(self) -> np.ndarray:
        """The outcome as columns of numbers, (..., n, k)."""
        return self.outcome_type.compute_targets(self.y)

    @cached_property
    def loss(self) -> Loss:
        """The loss of the outcome."""
        return self.outcome_type.make_loss(self.y)
