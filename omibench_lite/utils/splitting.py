"""Cross-validation splits that keep groups whole and strata represented."""

import warnings
from collections.abc import Iterable
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, StratifiedKFold

from .validation import format_items

#: The indices of the training rows and of the test rows.
type Split = tuple[np.ndarray, np.ndarray]

DEFAULT_FOLD_COUNT = 5


@runtime_checkable
class Splitter(Protocol):
    """A scikit-learn cross-validation splitter."""

    def split(
        self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None
    ) -> Iterable[Split]:
        """Yield the training and test indices of each split."""


#: A number of folds, a splitter, explicit splits, or ``None`` for the default.
type CrossValidation = int | np.integer | Splitter | Iterable[Split] | None


def make_shuffled_folds(
    sample_count: int,
    strata: np.ndarray | None,
    groups: np.ndarray | None,
    fold_count: int,
    seed: int,
) -> list[Split]:
    """Partition samples into folds, balanced over strata and split by group."""
    if strata is None:
        splitter_class = KFold if groups is None else GroupKFold
    elif groups is None and np.bincount(strata).min() >= fold_count:
        splitter_class = StratifiedKFold
    else:
        units = np.arange(sample_count) if groups is None else groups
        fold_index = _rank_groups_by_stratum(strata, units, seed) % fold_count
        return list(PredefinedSplit(fold_index).split())
    splitter = splitter_class(fold_count, shuffle=True, random_state=seed)
    return list(splitter.split(np.empty((sample_count, 0)), strata, groups))


def _rank_groups_by_stratum(
    strata: np.ndarray, groups: np.ndarray, seed: int
) -> np.ndarray:
    """Rank each sample's group by its rarest stratum, with ties in random order."""
    # Consecutive ranks go to different folds. This takes linear time, and is many
    # times faster than StratifiedGroupKFold.
    group_index = np.unique(groups, return_inverse=True)[1]
    frequency_rank = np.bincount(strata).argsort(kind="stable").argsort()
    rarest_stratum = np.full(group_index.max() + 1, len(frequency_rank))
    np.minimum.at(rarest_stratum, group_index, frequency_rank[strata])
    tie_breaker = np.random.default_rng(seed).random(len(rarest_stratum))
    return np.lexsort((tie_breaker, rarest_stratum)).argsort()[group_index]


def collect_splits(
    cv: Splitter | Iterable[Split], labels: np.ndarray, groups: np.ndarray | None
) -> list[Split]:
    """List the splits of ``cv``; refuse any with a sample or group on both sides."""
    rows = np.arange(len(labels))
    pairs = _run_splitter(cv, labels, groups) if isinstance(cv, Splitter) else cv
    splits = [(rows[train], rows[test]) for train, test in pairs]
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise ValueError("cv must give splits with both training and test samples.")
    units = rows if groups is None else groups
    unit_name = "row" if groups is None else "group"
    for train, test in splits:
        shared = np.unique(units[test][pd.Index(units[test]).isin(units[train])])
        if len(shared):
            raise ValueError(
                f"cv puts the {unit_name} {format_items(shared, 3)} on both sides of a "
                "split, so the model would be tested on people it has seen. Leave cv "
                "out, or use a splitter such as GroupKFold."
            )
    return splits


def _run_splitter(
    splitter: Splitter, labels: np.ndarray, groups: np.ndarray | None
) -> list[Split]:
    if groups is None and _requests_groups(splitter):
        raise ValueError(f"cv={splitter!r} needs groups. Pass them to Study.")
    with warnings.catch_warnings():
        # The caller checks the splits themselves against the groups.
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        return list(splitter.split(np.empty((len(labels), 1)), labels, groups))


def _requests_groups(splitter: Splitter) -> bool:
    if not hasattr(splitter, "get_metadata_routing"):
        return False
    return bool(splitter.get_metadata_routing().consumes("split", ["groups"]))
