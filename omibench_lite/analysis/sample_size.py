"""The sample size at which the test of added information reaches a given power."""

import math
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from scipy import special

from ..data.study import Study
from ..evaluation.score_design import (
    BlockFeatures,
    build_null_design,
    compute_effect_limits,
)
from ..evaluation.score_null_model import compute_residuals, get_unit_codes
from ..evaluation.score_test import MIN_SAMPLE_COUNT, find_complete_rows
from ..evaluation.study_splits import encode_study
from ..learners.scaling import scale_block
from ..solvers.marginal_likelihood import MIN_GROUP_COUNT
from ..solvers.projection import estimate_effective_dimension, is_collinear, project_out
from ..solvers.reduced_problem import sum_groups
from ..utils.alignment import argsort_ids
from ..utils.parallel import limit_blas_threads
from ..utils.validation import check_blocks, check_choice, check_number, check_type

#: The effective dimension assumes that signal follows the block's variance, but real
#: signal lies more on minor components. This many are added, as calibrated on the
#: assays that ``benchmarks/planning.py`` marks as used for tuning.
MINOR_COMPONENT_COUNT = 20
#: The test's smallest p-value with groups.
MIN_ALPHA = 0.001


def estimate_sample_size(
    pilot: Study,
    block: str,
    *,
    partial_r2: float = 0.05,
    keep: Iterable[str] = (),
    power: float = 0.8,
    alpha: float = 0.05,
    outcome: str | None = None,
) -> int:
    """Estimate how many samples :func:`added_information` needs to detect a block.

    The block is to be tested beyond all other blocks of the pilot. The pilot supplies
    the correlations among the features, the proportion of events and the structure of
    the groups; its own estimate of the gain is not used. The signal is assumed to lie
    anywhere in the block, so the true power varies around ``power`` with where it lies.
    See :doc:`/notebooks/20_panel_and_sample_size`.

    Args:
        pilot: A study like the planned one. About 100 samples are enough.
        block: The block to detect.
        partial_r2: The proportion of the remaining error that the block removes. For a
            continuous outcome it is 1 − MSE with the block / MSE without it. For
            classes it is 1 − exp(−2 × gain in log loss), and for survival the same
            with the gain in log partial likelihood for each event. Give the gain that
            cross-validation would show in several hundred samples. For a wide block
            the gain in Bayes risk is larger, and leads to too small a size.
        keep: Blocks of mandatory covariates, as in :func:`added_information`.
        power: The intended probability that the test rejects.
        alpha: The significance level of the unadjusted p-value. To allow for Holm's
            adjustment, divide it by the number of tested blocks.
        outcome: ``"continuous"``, ``"classes"`` or ``"survival"``, or ``None`` to infer
            the outcome type.

    Returns:
        The number of samples that have every block. With groups it counts samples too,
        in groups of the pilot's mean size.

    Raises:
        TypeError: If ``pilot`` is not a :class:`Study`.
        ValueError: If an argument is out of range, ``block`` is unknown or kept, fewer
            than 10 samples or groups have every block, their outcome is constant, or
            the block is constant or a linear function of the other blocks.

    Example:
        >>> import omibench_lite as ob
        >>> pilot = ob.BASELINE.sample(100, 0)
        >>> ob.estimate_sample_size(pilot, "C", partial_r2=0.05)
        205
    """
    check_type("pilot", pilot, Study, "a Study")
    check_choice("block", block, pilot.blocks)
    kept = check_blocks("keep", keep, pilot.blocks)
    if block in kept:
        raise ValueError(
            f"block {block!r} is in keep, and a kept block is never tested. Remove it "
            "from keep."
        )
    check_number("partial_r2", partial_r2, 0, 1, strict=True)
    check_number("alpha", alpha, MIN_ALPHA, 0.5)
    check_number("power", power, alpha, 1, strict=True)
    training = encode_study(pilot, outcome).part(argsort_ids(pilot.y.index))
    training = training.part(find_complete_rows(training, pilot.blocks))
    unit_codes = get_unit_codes(training)
    unit_count = unit_codes.max() + 1
    if unit_count < MIN_GROUP_COUNT:
        raise ValueError(
            f"pilot must have at least {MIN_GROUP_COUNT} groups, to estimate the "
            f"correlation within them; got {unit_count}. Use a larger pilot."
        )
    with limit_blas_threads():
        baseline = {
            name: BlockFeatures(scale_block(training, name).values)
            for name in pilot.blocks
        }
        values = baseline.pop(block).values
        design = build_null_design(baseline, kept, len(values))
        basis = design.basis
        adjusted = project_out(values, basis)
        if is_collinear(adjusted, values):
            raise ValueError(
                f"block {block!r} is constant in the pilot, or a linear function of "
                "the other blocks, so no sample size would detect it. Leave out the "
                "blocks that it duplicates, with pilot.select."
            )
        dimension = estimate_effective_dimension(adjusted, basis, unit_codes)
        residuals = compute_residuals(design, training)

    freedom = min(dimension + MINOR_COMPONENT_COUNT, values.any(axis=0).sum())
    freedom *= max(residuals.shape[1] - 1, 1)  # residuals of k classes sum to zero
    samples_per_unit = len(unit_codes) / unit_count
    # With groups, the test divides alpha between the samples and the groups' means.
    level = alpha if samples_per_unit == 1 else alpha / 2
    noncentrality = special.chndtrinc(
        special.chdtri(freedom, level), freedom, 1 - power
    )
    # Under censoring, the information grows with the events alone.
    masks = training.outcome_type.find_required_samples(training.y).values()
    informative_proportion = np.any(list(masks), axis=0).mean()
    information_per_sample = -math.log1p(-partial_r2) * informative_proportion
    design_effect = _estimate_design_effect(adjusted, residuals, unit_codes)
    required = noncentrality * design_effect / information_per_sample
    # Sign flips of g units cannot give a p-value much below 2 / 2^g.
    min_unit_count = max(MIN_SAMPLE_COUNT, 2 + math.log2(2 / level))
    required = max(required, min_unit_count * samples_per_unit)
    return _add_fixed_effects(math.ceil(required), baseline, kept)


def _estimate_design_effect(
    features: np.ndarray, residuals: np.ndarray, unit_codes: np.ndarray
) -> float:
    """Return the factor by which grouping inflates the variance of a score."""
    # The mean number of other samples in a sample's group.
    companion_count = np.bincount(unit_codes)[unit_codes].mean() - 1
    if companion_count == 0:
        return 1.0

    def estimate_intraclass_correlation(values: np.ndarray) -> float:
        inflation = (
            np.square(sum_groups(values, unit_codes)).sum() / np.square(values).sum()
        )
        return float(np.clip((inflation - 1) / companion_count, 0, 1))

    correlations = map(estimate_intraclass_correlation, (features, residuals))
    return 1 + companion_count * math.prod(correlations)


def _add_fixed_effects(
    required: int, baseline: Mapping[str, BlockFeatures], kept: Collection[str]
) -> int:
    """Return the least size that has ``required`` samples beyond its fixed effects."""
    sample_count = required
    while True:  # a larger study enters more blocks whole, so iterate to a fixed point
        effect_count = 1
        for name, limit in compute_effect_limits(baseline, kept, sample_count).items():
            feature_count = baseline[name].values.shape[1]
            if feature_count <= limit:
                effect_count += feature_count
            else:
                effect_count += baseline[name].count_fixed_components(limit)
        if sample_count >= required + effect_count:
            return sample_count
        sample_count = required + effect_count
