"""Tests of association with the outcome that hold for rare classes and for groups.

``targets`` is the outcome as columns of numbers, (samples, k). ``groups`` holds an
integer code for each sample, or is ``None`` for independent samples.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse, special, stats

#: With this many resamples the smallest p-value is 0.0005.
MAX_RESAMPLE_COUNT = 1999
#: A permutation test stops at this many exceedances, when p is clearly not small.
MAX_EXCEEDANCE_COUNT = 10
#: Ranks are rounded to this many steps, so that a bound's cost is independent of n.
RANK_STEP_COUNT = 50
#: Multiples of the normal theory's best exponent. The bound is valid for each one.
EXPONENT_MULTIPLES = np.geomspace(0.02, 4, 40)
#: The quantiles of the features' statistics whose distance measures the lower tail.
TAIL_QUANTILES = (0.02, 0.3)
#: A block has unselected features if its lowest quantile has a p-value above this.
MAX_SELECTED_P = 0.2


def compute_permutation_p(
    design: np.ndarray | sparse.csr_array,
    targets: np.ndarray,
    groups: np.ndarray | None,
) -> float:
    """Test whether the orthonormal rows of ``design`` explain the targets' ranks."""
    ranks = stats.rankdata(targets, axis=0)
    basis = linalg.orth(ranks - ranks.mean(axis=0))
    observed = np.square(design @ basis).sum()
    exceedance_count = 0
    for count, order in enumerate(_generate_permutations(len(basis), groups), start=1):
        statistic = np.square(design @ basis.take(order, axis=0)).sum()
        if statistic >= observed * (1 - 1e-9) - 1e-12:  # a tie, up to rounding error
            exceedance_count += 1
            if exceedance_count == MAX_EXCEEDANCE_COUNT:
                return exceedance_count / count
    return (exceedance_count + 1) / (MAX_RESAMPLE_COUNT + 1)


def compute_rank_scores(values: np.ndarray) -> np.ndarray:
    """Return each column's rounded ranks, standardised unless they are constant."""
    steps = np.round(stats.rankdata(values, axis=0) * RANK_STEP_COUNT / len(values))
    sd = steps.std(axis=0)
    return (steps - steps.mean(axis=0)) / np.where(sd > 0, sd, 1)


def compute_chernoff_p(
    first: np.ndarray, second: np.ndarray, groups: np.ndarray | None
) -> float:
    """Bound the two-sided p-value of the correlation of two columns of rank scores."""
    # The normal approximation is far too small when both are rare indicators.
    statistic = first @ second
    first_values, first_counts = np.unique(first, return_counts=True)
    second_values, second_counts = np.unique(second, return_counts=True)
    exponents = EXPONENT_MULTIPLES * statistic / len(first)
    products = exponents[:, None, None] * np.outer(second_values, first_values)
    log_moments = special.logsumexp(products, axis=2, b=first_counts / len(first))
    rate = (exponents * statistic - log_moments @ second_counts).max()
    if groups is not None:
        # Either variable's design effect bounds that of their product.
        design_effects = [
            np.square(np.bincount(groups, scores)).sum() / len(scores)
            for scores in (first, second)
        ]
        rate /= max(min(design_effects), 1)
    return float(min(2 * np.exp(-rate), 1))


def compute_truncation_p(
    values: np.ndarray, targets: np.ndarray, groups: np.ndarray | None
) -> float:
    """Test whether the features' associations with the outcome end at a threshold.

    However strong the true effects, sampling error gives the features' statistics a
    lower tail, and equal effects give the shortest. Selection cuts that tail off.

    Args:
        values: Non-constant features, (samples, features), with gaps as NaN.
        targets: The outcome as columns of numbers.
        groups: The group codes, if any.

    Returns:
        The multiplier-bootstrap p-value of so short a tail under equal effects, or 1
        if some features are unrelated to the outcome.
    """
    basis = linalg.orth(targets - targets.mean(axis=0))
    centred = np.nan_to_num(values - np.nanmean(values, axis=0), copy=False)
    effects = basis.T @ centred
    residuals = centred - basis @ effects
    residual_sd = np.maximum(residuals.std(axis=0), np.finfo(np.float32).tiny)
    effect_sizes = np.linalg.norm(effects, axis=0)
    low, high = np.quantile(effect_sizes / residual_sd, TAIL_QUANTILES)
    if stats.chi.sf(low, basis.shape[1]) > MAX_SELECTED_P:
        return 1.0
    directions = effects / np.where(effect_sizes > 0, effect_sizes, 1)
    influence = (basis @ directions) * residuals / residual_sd
    if groups is not None:
        influence = make_indicator_matrix(groups) @ influence
    factor = np.linalg.qr(influence, mode="r")
    multipliers = np.random.default_rng(0).normal(
        size=(MAX_RESAMPLE_COUNT, len(factor))
    )
    null_low, null_high = np.quantile(multipliers @ factor, TAIL_QUANTILES, axis=1)
    exceedance_count = np.count_nonzero(null_high - null_low <= high - low)
    return (int(exceedance_count) + 1) / (MAX_RESAMPLE_COUNT + 1)


def make_indicator_matrix(codes: np.ndarray) -> sparse.csr_array:
    """Return a 0/1 matrix with a row for each code and a column for each sample."""
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


def _generate_permutations(
    sample_count: int, groups: np.ndarray | None
) -> Iterator[np.ndarray]:
    """Exchange whole groups of equal size, and samples within each group."""
    rng = np.random.default_rng(0)
    if groups is None:
        for _ in range(MAX_RESAMPLE_COUNT):
            yield rng.permutation(sample_count)
        return
    sizes = np.bincount(groups)[groups]
    by_group = np.argsort(groups, kind="stable")
    strata = [
        by_group[sizes[by_group] == size].reshape(-1, size) for size in np.unique(sizes)
    ]
    for _ in range(MAX_RESAMPLE_COUNT):
        order = np.empty(sample_count, dtype=int)
        for members in strata:
            exchanged = members.take(rng.permutation(len(members)), axis=0)
            order[members] = rng.permuted(exchanged, axis=1)
        yield order
