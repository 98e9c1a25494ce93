"""A test of whether a block carries information that other blocks lack.

It is a score test: do the block's features covary with the residuals of a null model
that holds the other blocks? ``score_design`` and ``score_null_model`` make those
residuals, and ``score_permutation`` turns the covariances into a p-value.
"""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from ..data.study import Study
from ..learners.block_data import TrainingData
from ..learners.scaling import scale_block
from ..solvers.projection import is_collinear
from ..utils.alignment import argsort_ids
from ..utils.parallel import limit_blas_threads, track_progress
from ..utils.tables import Table, make_table
from ..utils.validation import check_blocks, format_items, resolve_seed
from .score_design import BlockFeatures, build_null_design
from .score_null_model import fit_null_model, get_unit_codes
from .score_permutation import MAX_DRAW_COUNT, compute_p_value
from .study_splits import encode_study

#: Fewer samples leave the null model no degrees of freedom to spare.
MIN_SAMPLE_COUNT = 10
#: The largest side of a matrix to decompose, which takes about half a minute.
MAX_MATRIX_SIZE = 5000


def added_information(
    study: Study,
    keep: Iterable[str] = (),
    baseline: Iterable[str] | None = None,
    random_state: int | None = 0,
    *,
    outcome: str | None = None,
) -> Table:
    """Test each block for information about the outcome beyond other blocks.

    The test finds linear signal, whether it is spread over the block or held by one
    feature. A small p-value shows neither the size of the gain in prediction nor a
    cause. A block is tested on the samples that have both it and its baseline.
    See :doc:`/notebooks/09_intervals`.

    Args:
        study: The blocks, the outcome and any groups.
        keep: Blocks of mandatory covariates. They are part of every baseline, and are
            not tested.
        baseline: The blocks to adjust for, beside ``keep``; they are not tested.
            ``None`` tests each block beyond all the others, and ``[]`` beyond ``keep``
            alone.
        random_state: The seed of the permutations, or ``None`` for a new one.
        outcome: ``"continuous"``, ``"classes"`` or ``"survival"``, or ``None`` to infer
            the outcome type.

    Returns:
        A row for each tested block, with the columns ``p`` and ``p_adjusted``. The
        adjustment is by Holm's method, over the rows.

    Raises:
        TypeError: If ``study`` is not a :class:`Study`.
        ValueError: If a block name is unknown, no block is left to test, fewer than 10
            samples have a block and its baseline, their outcome is constant, or the
            samples and the features both number more than 5,000.

    Example:
        >>> import omibench_lite as ob
        >>> study = ob.BASELINE.sample(200, 0)
        >>> table = ob.added_information(study, keep=["A"])
        >>> bool(table.loc["B", "p_adjusted"] < 0.05)
        True
    """
    training = encode_study(study, outcome)
    # In the order of the sample IDs, the draws do not depend on the order of the rows.
    training = training.part(argsort_ids(study.y.index))
    kept = check_blocks("keep", keep, study.blocks)
    named = () if baseline is None else check_blocks("baseline", baseline, study.blocks)
    untested = [name for name in study.blocks if name in kept or name in named]
    tested = [name for name in study.blocks if name not in untested]
    if not tested:
        raise ValueError(
            "keep and baseline must leave a block to test; together they name "
            f"{format_items(untested)}."
        )
    seed = resolve_seed(random_state)
    p_values = pd.Series(1.0, pd.Index(tested, name="block"))
    sample_counts = {}
    unit_counts = []
    rows = np.empty(0, dtype=int)
    with limit_blas_threads():
        for block in track_progress(tested, len(tested)):
            names = list(study.blocks) if baseline is None else [*untested, block]
            block_rows = find_complete_rows(training, names)
            # Blocks that are tested on the same samples share their decompositions.
            if not np.array_equal(block_rows, rows):
                rows = block_rows
                subset = training.part(rows)
                features: dict[str, BlockFeatures] = {}
            features = {
                name: features.get(name)
                or BlockFeatures(scale_block(subset, name).values)
                for name in names
            }
            p_values[block] = _test_block(block, features, kept, subset, seed)
            sample_counts[block] = len(rows)
            unit_counts.append(get_unit_codes(subset).max() + 1)
    holm = p_values.sort_values() * np.arange(len(tested), 0, -1)
    comparator = "all the other blocks" if baseline is None else " + ".join(untested)
    min_p_value = max(1 / (MAX_DRAW_COUNT + 1), 2 * 0.5 ** min(unit_counts))
    return make_table(
        p_values.to_frame("p").assign(p_adjusted=holm.cummax().clip(upper=1)),
        "Score test of each block for linear information beyond "
        f"{comparator or 'no blocks'}, on {_describe_samples(study, sample_counts)}. "
        f"p_adjusted is by Holm's method, and p cannot go much below {min_p_value:.1g}."
        " A small p does not say how much prediction gains.",
    )


def find_complete_rows(training: TrainingData, names: Collection[str]) -> np.ndarray:
    """Find the rows of ``training`` that have every named block.

    Imputing an absent block would let another block stand in for it, and so appear to
    add information.

    Returns:
        The row indices.

    Raises:
        ValueError: If the rows are too few or too many, or their outcome is constant.
    """
    present = [training.find_measured(name) for name in names]
    rows = np.flatnonzero(np.all(present, axis=0))
    if len(rows) < MIN_SAMPLE_COUNT:
        raise ValueError(
            f"The test needs at least {MIN_SAMPLE_COUNT} samples that have all of the "
            f"blocks {format_items(names)}; got {len(rows)}. Add samples, or leave out "
            "the block that the fewest samples have."
        )
    loss = training.part(rows).loss
    linear = np.zeros((len(rows), len(loss.null_intercept)))
    if not np.ptp(loss.compute_residuals(linear), axis=0).any():
        raise ValueError(
            f"The {len(rows)} samples that have the blocks {format_items(names)} "
            "share one outcome value, or have no events. Leave out the block that the "
            "fewest samples have."
        )
    feature_count = sum(training.raw[name].shape[1] for name in names)
    if min(len(rows), feature_count) > MAX_MATRIX_SIZE:
        raise ValueError(
            f"The test takes at most {MAX_MATRIX_SIZE:,} of either samples or "
            f"features; got {len(rows):,} samples and {feature_count:,} features. "
            "Test a random subset of the samples, from study.take."
        )
    return rows


def _test_block(
    block: str,
    features: Mapping[str, BlockFeatures],
    kept: Collection[str],
    training: TrainingData,
    seed: int,
) -> float:
    """Return the p-value of ``block`` beyond the other blocks in ``features``."""
    values = features[block].values
    baseline = {name: each for name, each in features.items() if name != block}
    design = build_null_design(baseline, kept, len(values))
    p_values = []
    for data in fit_null_model(design, values, training):
        adjusted = data.adjust(values)
        if is_collinear(adjusted, values) or not data.residuals.any():
            p_values.append(1.0)
        else:
            p_values.append(compute_p_value(data, adjusted, seed))
    # Bonferroni's method, over the samples and the groups' means.
    return min(len(p_values) * min(p_values), 1.0)


def _describe_samples(study: Study, sample_counts: Mapping[str, int]) -> str:
    if set(sample_counts.values()) == {len(study)}:
        return study.size
    counts = ", ".join(f"{count} for {name}" for name, count in sample_counts.items())
    return (
        f"the samples that have the block and its baseline ({counts}) of {len(study)}"
    )
