"""Leakage by duplication: the outcome as a feature, or a sample entered twice."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from scipy.special import gammaln

from ..outcomes.categorical import MAX_CLASS_COUNT
from .encoding import find_text_columns

#: The accepted probability that independent values pass for a duplicate.
SIGNIFICANCE_LEVEL = 0.001
#: Rows in each screening pass. An unrelated feature rarely survives the first.
SCREENING_ROW_COUNTS = (12, 200)
#: A feature with fewer values is no copy of a continuous outcome: the carriers of a
#: strong mutation can really have the highest values.
MIN_CONTINUOUS_VALUE_COUNT = 10
#: About this many evenly spaced features of a block identify a sample.
FINGERPRINT_FEATURE_COUNT = 500
#: Rows shared by more than this proportion of samples are a default, not a duplicate.
MAX_DUPLICATE_PROPORTION = 0.1


def check_outcome_absent(
    blocks: Mapping[str, pd.DataFrame], y: pd.Series, groups: pd.Series | None
) -> None:
    """Refuse a feature that is ``y`` rescaled, rounded or recoded."""
    codes, levels = pd.factorize(np.asarray(y), sort=True)
    is_continuous = y.dtype.kind in "fiu" and (
        len(levels) > MAX_CLASS_COUNT or bool((levels % 1).any())
    )
    units = np.arange(len(y)) if groups is None else groups.to_numpy()
    row_subsets = _select_screening_rows(codes, is_continuous)
    for name, frame in blocks.items():
        text_columns = find_text_columns(frame)
        numeric = frame.drop(columns=text_columns) if text_columns else frame
        candidates = _screen_features(numeric, codes, row_subsets, is_continuous)
        if not is_continuous:
            candidates += text_columns
        for feature in candidates:
            value_counts = _count_determined_values(frame[feature], codes, units)
            if len(value_counts) < 2:
                continue
            # The probability that a permuted feature follows the outcome as closely.
            ordering_count = 2 if is_continuous else len(levels)
            log_p = gammaln(value_counts + 1).sum() + gammaln(ordering_count + 1)
            log_p -= gammaln(value_counts.sum() + 1)
            is_copy = log_p < np.log(SIGNIFICANCE_LEVEL / frame.shape[1])
            if is_continuous and len(value_counts) < MIN_CONTINUOUS_VALUE_COUNT:
                is_copy = False
            if is_copy or feature == y.name:
                raise ValueError(
                    f"Use .drop(columns={[feature]}) on block {name!r}: feature "
                    f"{feature!r} is the outcome itself, so any model would look "
                    "perfect."
                )


def find_duplicate_indices(blocks: Iterable[np.ndarray], y: np.ndarray) -> np.ndarray:
    """Find the samples that were entered more than once.

    Rows of a few discrete features agree by chance, so duplicates must agree in values
    that are jointly too rare for any two independent samples.

    Args:
        blocks: Encoded blocks, each (samples, features).
        y: The encoded outcome.

    Returns:
        For each sample, the index of the first with its outcome and values. That is
        its own index unless it is a duplicate.
    """
    sample_count = len(y)
    own_indices = np.arange(sample_count)
    fields = [y[name] for name in y.dtype.names] if y.dtype.names else [y]
    outcome_codes = np.zeros(sample_count, dtype=int)
    for field in fields:
        outcome_codes = _refine_keys(outcome_codes, field)
    fingerprints = [
        block[:, :: block.shape[1] // FINGERPRINT_FEATURE_COUNT + 1] for block in blocks
    ]
    row_keys = _factorize_rows(outcome_codes, fingerprints)
    row_counts = np.bincount(row_keys)[row_keys]
    max_row_count = 2 + MAX_DUPLICATE_PROPORTION * sample_count
    candidates = np.flatnonzero((row_counts > 1) & (row_counts <= max_row_count))
    if len(candidates) == 0:
        return own_indices
    information = np.zeros(len(candidates))
    threshold = np.log(sample_count**2 / SIGNIFICANCE_LEVEL)
    for column in [outcome_codes, *(c for block in fingerprints for c in block.T)]:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        proportions = np.bincount(codes)[codes[candidates]] / sample_count
        information -= np.where(np.isnan(column[candidates]), 0, np.log(proportions))
        if information.min() > threshold:
            break
    duplicates = candidates[information > threshold]
    first_indices = np.unique(row_keys, return_index=True)[1]
    own_indices[duplicates] = first_indices[row_keys[duplicates]]
    return own_indices


def _factorize_rows(outcome_codes: np.ndarray, blocks: list[np.ndarray]) -> np.ndarray:
    """Return a key that is equal for rows with the same outcome and bytes."""
    keys = outcome_codes
    for block in blocks:
        # One column tells continuous rows apart, which saves a pass over the block.
        keys = _refine_keys(keys, block[:, 0])
        repeated = np.flatnonzero(np.bincount(keys)[keys] > 1)
        row_bytes = np.full(len(keys), None)
        row_bytes[repeated] = [row.tobytes() for row in block[repeated]]
        keys = _refine_keys(keys, row_bytes)
    return keys


def _refine_keys(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return keys that are equal where both ``keys`` and ``values`` are."""
    return pd.factorize(keys * (len(keys) + 1) + pd.factorize(values)[0] + 1)[0]


def _select_screening_rows(codes: np.ndarray, is_continuous: bool) -> list[np.ndarray]:
    """Return growing subsets of rows, each sorted by outcome and with every class."""
    order = codes.argsort()
    class_starts = codes[order].searchsorted(
        range(1 if is_continuous else codes.max() + 1)
    )
    subsets = []
    for row_count in SCREENING_ROW_COUNTS:
        evenly_spaced = np.linspace(0, len(codes) - 1, row_count).astype(int)
        subsets.append(order[np.union1d(class_starts, evenly_spaced)])
    return [*subsets, order]


def _screen_features(
    numeric: pd.DataFrame,
    codes: np.ndarray,
    row_subsets: list[np.ndarray],
    is_continuous: bool,
) -> list:
    """Return the non-constant features that may be functions of the outcome."""
    for rows in row_subsets:
        values = numeric.take(rows).to_numpy(dtype=float)
        steps = np.diff(values, axis=0)  # comparisons with a missing value are false
        is_candidate = (steps != 0).any(axis=0)
        is_candidate &= ~(np.abs(steps[np.diff(codes[rows]) == 0]) > 0).any(axis=0)
        if is_continuous:
            decreases = (np.fmax.accumulate(values) > values).any(axis=0)
            increases = (np.fmin.accumulate(values) < values).any(axis=0)
            is_candidate &= ~(decreases & increases)
        if not is_candidate.any():
            return []
        numeric = numeric.loc[:, is_candidate]
    return list(numeric.columns)


def _count_determined_values(
    feature: pd.Series, codes: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """Count the units with each value; empty unless the outcome determines it."""
    feature_codes = pd.factorize(feature)[0]
    is_present = feature_codes >= 0
    pairs = codes[is_present] * len(codes) + feature_codes[is_present]
    if len(pd.unique(pairs)) > len(pd.unique(codes[is_present])):
        return np.empty(0, dtype=int)
    table = pd.DataFrame({"value": feature_codes, "outcome": codes, "unit": units})
    return table[is_present].drop_duplicates()["value"].value_counts().to_numpy()
