"""A user's transformer for one block, as given in ``prepare``."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import FunctionTransformer

from ..utils.validation import format_items

#: A scikit-learn transformer, or a function of a table such as ``np.log1p``.
type PrepareStep = BaseEstimator | Callable[[pd.DataFrame], pd.DataFrame | np.ndarray]


class PreparedBlock(NamedTuple):
    """A fitted transformer, and what it made of the training rows."""

    transformer: BaseEstimator
    values: np.ndarray
    feature_names: list[str] | None


def clone_with_seed(estimator: BaseEstimator) -> BaseEstimator:
    """Return an unfitted copy, with ``random_state=0`` wherever it was ``None``."""
    seeds = {
        name: 0
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    }
    return clone(estimator).set_params(**seeds)


def check_step(block: str, step: object) -> None:
    """Require a transformer or a function."""
    is_transformer = hasattr(step, "fit_transform") and hasattr(step, "transform")
    if isinstance(step, type) or not (is_transformer or callable(step)):
        raise TypeError(
            f"prepare[{block!r}] must be a scikit-learn transformer, such as "
            f"VarianceThreshold(), or a function, such as np.log1p; got {step!r}."
        )


def fit_step(
    block: str, step: PrepareStep, table: pd.DataFrame, y: np.ndarray
) -> PreparedBlock:
    """Fit a copy of ``step`` to the training rows of a block."""
    if hasattr(step, "fit_transform"):
        transformer = clone_with_seed(step)
    else:
        transformer = FunctionTransformer(step)
    output = transformer.fit_transform(table, y)
    names = getattr(output, "columns", None)
    if names is None and np.shape(output) == table.shape:
        names = table.columns
    with suppress(AttributeError):  # some steps do not name their columns
        names = transformer.get_feature_names_out()
    feature_names = None if names is None else list(names)
    values = _convert_output(block, output, table.index, feature_names)
    return PreparedBlock(transformer, values, feature_names)


def apply_step(
    block: str,
    transformer: BaseEstimator,
    table: pd.DataFrame,
    feature_names: list[str] | None,
) -> np.ndarray:
    """Apply a fitted transformer to new rows."""
    output = transformer.transform(table)
    return _convert_output(block, output, table.index, feature_names)


def depends_on_outcome(
    block: str,
    step: PrepareStep,
    table: pd.DataFrame,
    y: np.ndarray,
    fitted: BaseEstimator,
) -> bool:
    """Tell whether a shuffled outcome changes what the ``fitted`` step returns."""
    # Tags and signatures do not say this reliably, least of all for a user's own step.
    with warnings.catch_warnings(action="ignore"):
        shuffled = fit_step(block, step, table, np.random.default_rng(0).permutation(y))
    actual = apply_step(block, fitted, table, None)
    if actual.shape != shuffled.values.shape:
        return True
    # fit_transform may differ from transform by more than rounding error.
    other = apply_step(block, shuffled.transformer, table, None)
    return not np.allclose(actual, other, equal_nan=True)


def _convert_output(
    block: str, output: object, samples: pd.Index, feature_names: list[str] | None
) -> np.ndarray:
    dense = (
        output.toarray()
        if isinstance(output, sparse.sparray | sparse.spmatrix)
        else output
    )
    try:
        values = np.array(dense, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"prepare[{block!r}] must return numbers ({error}). Encode text in the "
            "same step, or move the text columns to a block of their own."
        ) from error
    if values.ndim != 2 or len(values) != len(samples):
        raise ValueError(
            f"prepare[{block!r}] must return a table with a row for each of the "
            f"{len(samples)} samples; got shape {values.shape}."
        )
    is_infinite = np.isinf(values)
    if is_infinite.any():
        row, column = np.argwhere(is_infinite)[0].tolist()
        feature = column if feature_names is None else feature_names[column]
        raise ValueError(
            f"prepare[{block!r}] returned {is_infinite.sum()} infinite values; the "
            f"first is for sample {format_items([samples[row]])}, feature "
            f"{format_items([feature])}. If this is the log of zero, use np.log1p."
        )
    return values
