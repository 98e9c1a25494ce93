"""Outcomes that are amounts."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from ..solvers.losses import TINY, Loss, SquaredLoss
from ..utils.validation import format_items
from .base import Outcome, OutcomeType
from .metrics import BuiltInMetric, SplitIndex, linearize_ratio


def _compute_squared_errors(
    y: np.ndarray, predicted: np.ndarray, split: SplitIndex
) -> np.ndarray:
    return np.square(y - predicted[:, 0])


def _compute_absolute_errors(
    y: np.ndarray, predicted: np.ndarray, split: SplitIndex
) -> np.ndarray:
    return np.abs(y - predicted[:, 0])


def _compute_rmse_terms(
    y: np.ndarray, predicted: np.ndarray, split: SplitIndex
) -> np.ndarray:
    squares = _compute_squared_errors(y, predicted, split)
    rmse = np.sqrt(squares.mean()) + TINY
    return (rmse + squares / rmse) / 2


def _compute_r2_terms(
    y: np.ndarray, predicted: np.ndarray, split: SplitIndex
) -> np.ndarray:
    squares = _compute_squared_errors(y, predicted, split)
    return 1 - linearize_ratio(squares, np.square(y - y.mean()))


_make_error_metric = partial(
    BuiltInMetric, greater_is_better=False, units="{}", limits=(0, np.inf)
)


@dataclass(frozen=True, eq=False)
class ContinuousOutcome(OutcomeType):
    """Numbers, predicted as one column."""

    name = "continuous"
    regression_name = "linear regression"
    default_metric = "mse"
    headline_metric = "rmse"
    has_normal_errors = True
    metrics = {
        "mse": _make_error_metric(
            "MSE",
            _compute_squared_errors,
            units="squared {}",
            variance_slope=(4, 0),
            is_mean_loss=True,
        ),
        "rmse": _make_error_metric("RMSE", _compute_rmse_terms, variance_slope=(2, 0)),
        "mae": _make_error_metric(
            "MAE",
            _compute_absolute_errors,
            variance_slope=(np.pi, 0),
            is_mean_loss=True,
        ),
        "r2": BuiltInMetric(
            "R²",
            _compute_r2_terms,
            greater_is_better=True,
            units="proportion of variance",
            limits=(-np.inf, 1),
            variance_slope=(-4, 4),
        ),
    }

    @classmethod
    def matches(cls, y: Outcome) -> bool:
        """Match numbers with more than two distinct values."""
        return pd.api.types.is_numeric_dtype(y) and len(np.unique(y)) > 2

    @classmethod
    def from_outcome(cls, y: Outcome) -> Self:
        """Return the type, which has nothing to learn."""
        return cls()

    def encode(self, y: Outcome) -> np.ndarray:
        """Convert the outcome to floats."""
        if not pd.api.types.is_numeric_dtype(y):
            raise ValueError(
                f"The outcome holds classes ({format_items(np.unique(y))}), but the "
                "metric or learner needs numbers. Choose one for classes, such as "
                "'log_loss'."
            )
        return y.to_numpy(dtype=float, copy=True)

    def make_loss(self, y: np.ndarray) -> Loss:
        """Return the squared loss."""
        return SquaredLoss(y)

    def score(self, y: Outcome, decoded: np.ndarray) -> float:
        """Return R²."""
        return float(r2_score(y, decoded))
