"""A study as arrays, and its splits: a held-out set, or cross-validation."""

from dataclasses import dataclass
from numbers import Number

import numpy as np
import pandas as pd

from ..data.duplicates import find_duplicate_indices
from ..data.study import Study
from ..learners.block_data import BlockData, TrainingData
from ..outcomes.inference import infer_outcome_type
from ..utils.alignment import argsort_ids
from ..utils.splitting import DEFAULT_FOLD_COUNT, CrossValidation, Split, collect_splits
from ..utils.validation import check_count, check_type, format_items

DEFAULT_REPEAT_COUNT = 3
# In a cohort with this many independent units, and this many of them with the event
# or in the rarest class, another partition changes little and costs minutes.
LARGE_COHORT_UNIT_COUNT = 5000
LARGE_COHORT_STRATUM_COUNT = 100
# Enough features of a block to recognise a sample by.
DUPLICATE_SEARCH_COLUMN_COUNT = 500


@dataclass(frozen=True)
class SplitPlan:
    """The splits of an evaluation.

    Attributes:
        splits: The training and test rows of each split.
        description: The sentence for captions.
        repeat_count: The number of random partitions, which have equally many splits
            and follow one another. It is ``None`` for splits that the user fixed.
    """

    splits: list[Split]
    description: str
    repeat_count: int | None = None


def encode_study(
    study: Study, declared: str | None, *, allow_ambiguous: bool = False
) -> TrainingData:
    """Convert a study to arrays. Duplicated samples are put in one group."""
    check_type("study", study, Study, "a Study")
    outcome_type = infer_outcome_type(
        study.y, declared, allow_ambiguous=allow_ambiguous
    )
    data = BlockData.from_reference(study.blocks, study.blocks)
    y = outcome_type.encode(study.y)
    units = (
        data.rows.copy() if study.groups is None else study.groups.to_numpy(copy=True)
    )
    for block in data.raw.values():
        original = find_duplicate_indices([block], y)
        for row in np.flatnonzero(units[original] != units):
            units[units == units[row]] = units[original[row]]
    is_independent = study.groups is None and (units == data.rows).all()
    return TrainingData(
        data.raw,
        data.tables,
        data.rows,
        y,
        None if is_independent else units,
        outcome_type.restrict_for_scoring(y),
    )


def is_large_cohort(training: TrainingData) -> bool:
    """Tell whether one partition of the samples is enough."""
    groups = training.groups
    unit_count = len(training.rows) if groups is None else len(pd.unique(groups))
    scarcest = training.outcome_type.find_scarcest(training.y, groups)
    return (
        unit_count >= LARGE_COHORT_UNIT_COUNT
        and scarcest.unit_count >= LARGE_COHORT_STRATUM_COUNT
    )


def plan_cross_validation(
    study: Study,
    training: TrainingData,
    cv: CrossValidation,
    seed: int,
    repeat_count: int | None = None,
) -> SplitPlan:
    """Split a study. A larger ``repeat_count`` extends the same random partitions."""
    outcome_type = training.outcome_type
    groups = training.groups
    if cv is None or isinstance(cv, int | np.integer | Number | str):
        check_count("cv", DEFAULT_FOLD_COUNT if cv is None else cv, 2)
        fold_count = int(cv) if isinstance(cv, int | np.integer) else DEFAULT_FOLD_COUNT
        if repeat_count is None:
            repeat_count = 1 if is_large_cohort(training) else DEFAULT_REPEAT_COUNT
        splits = _make_partitions(study, training, fold_count, repeat_count, seed)
        method = f"{fold_count} folds"
        if repeat_count > 1:
            method = f"{repeat_count} × {method}"
        if outcome_type.is_stratified:
            method += ", stratified"
        if study.groups is not None:
            method += ", by group"
    else:
        repeat_count = None
        splits = collect_splits(cv, outcome_type.get_strata(training.y), groups)
        origin = type(cv).__name__ if hasattr(cv, "split") else "your own"
        method = f"{len(splits)} splits: {origin}"
    if groups is not None and (study.groups is None or any(groups != study.groups)):
        method += "; samples that were entered twice stay together"
    return SplitPlan(
        splits, f"Cross-validated on {study.size} ({method}).", repeat_count
    )


def _make_partitions(
    study: Study, training: TrainingData, fold_count: int, repeat_count: int, seed: int
) -> list[Split]:
    # Folds follow the sorted IDs, so that the order of rows does not matter.
    ordered = training.part(argsort_ids(study.y.index))
    splits = []
    for partition_seed in np.random.default_rng(seed).integers(
        2**32, size=repeat_count
    ):
        folds = training.outcome_type.make_folds(
            ordered.y, ordered.groups, fold_count, int(partition_seed)
        )
        splits += [(ordered.rows[train], ordered.rows[test]) for train, test in folds]
    return splits


def encode_test_set(study: Study, training: TrainingData, test: Study) -> BlockData:
    """Convert a test set to arrays; refuse one that shares samples or groups."""
    check_type("test", test, Study, "a Study")
    data = BlockData.from_reference(study.blocks, test.blocks)
    ids = test.y.index
    shared = ids[ids.isin(study.y.index)]
    unit_name = "sample"
    if not len(shared) or {ids.dtype.kind, study.y.index.dtype.kind} <= {"i", "u"}:
        # Integer IDs may be row numbers, and any ID may be renamed: compare the values.
        columns = slice(DUPLICATE_SEARCH_COLUMN_COUNT)
        stacked = [
            np.vstack([training.raw[block][:, columns], values[:, columns]])
            for block, values in data.raw.items()
        ]
        y = np.append(training.y, training.outcome_type.encode(test.y))
        shared = ids[find_duplicate_indices(stacked, y)[len(study) :] < len(study)]
    if not len(shared) and study.groups is not None and test.groups is not None:
        shared = pd.Index(set(study.groups) & set(test.groups))
        unit_name = "group"
    if len(shared):
        raise ValueError(
            f"The test set shares {len(shared)} {unit_name}s with the training set "
            f"({format_items(shared.sort_values(), 3)}). Remove them from one or, if "
            "they are different people, give them different IDs."
        )
    return data
