"""The score test's statistics, and their null distribution by resampling.

A feature's score is its inner product with the residuals. Three statistics combine the
scores, each for one kind of signal:

- their sum of squares, for signal along the block's leading components;
- the same after decorrelation by ridge, for signal along its minor components;
- their largest standardised square, for signal in one feature.

Shapes: n samples, p features of the tested block, and k residuals a sample.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..solvers.decomposition import decompose_symmetric
from ..solvers.projection import sum_squares
from .score_null_model import AdjustedData

#: The most draws of one resampling scheme, so that the smallest p-value is 0.0005.
MAX_DRAW_COUNT = 1999
#: The draws made at once, which bounds the memory.
BATCH_DRAW_COUNT = 200
#: Drawing stops once this many draws are as extreme as the data (Besag and Clifford's
#: rule). The p-value is then above 0.05, with a relative standard error under 10%.
STOPPING_EXCEEDANCE_COUNT = 101
#: The weights of the three statistics' p-values. The sum does best on simulated
#: factors, and the decorrelated sum on real outcomes. The maximum needs little weight,
#: since one strong feature gives a very small p-value.
STATISTIC_WEIGHTS = np.array([0.55, 0.35, 0.1])
#: One permutation yields a cyclic shift for every this many samples. Shifts are much
#: cheaper than permutations, and nearly independent of each other when this sparse.
SAMPLES_PER_SHIFT = 200
#: Added to a feature's sum of squares before its score is standardised. It equals five
#: carriers of a scaled 0/1 call, so that rarer calls cannot dominate the maximum.
NORM_REGULARIZATION = 20.0
#: From this many independent units, the draws' residual variances differ by about 1% or
#: less, so the mean over a few draws of a batch stands for all of it.
MIN_UNITS_FOR_CONSTANT_VARIANCE = 5000
VARIANCE_DRAW_COUNT = 10
#: Statistics that differ by less than this proportion are ties in float32.
TIE_TOLERANCE = 1e-5


def compute_p_value(data: AdjustedData, block: np.ndarray, seed: int) -> float:
    """Return the larger of the p-values by permutation and by sign flips.

    Permutation is valid for a skewed outcome, and sign flips are valid for unequal
    variances and for groups. A block must pass both.

    Args:
        data: The residuals of the null model.
        block: The tested features, adjusted as the residuals were, (n, p).
        seed: The seed of the draws.

    Returns:
        The p-value of the least weighted p-value of the three statistics.
    """
    generator = np.random.default_rng(seed)
    residuals = (data.residuals.T / np.linalg.norm(data.residuals)).astype(np.float32)
    block = block.astype(np.float32, copy=False)
    basis = data.basis.astype(np.float32)
    feature_weights = 1 / (sum_squares(block) + NORM_REGULARIZATION)
    is_variance_constant = data.unit_codes.max() >= MIN_UNITS_FOR_CONSTANT_VARIANCE
    is_wide = block.shape[1] > len(block)
    decorrelation = _compute_decorrelation(block, is_wide, data.degrees_of_freedom)

    def compute_statistics(draws: np.ndarray) -> np.ndarray:
        """Map (k, draws, n) residuals to statistics, (3, draws)."""
        scores = draws @ block
        squared_scores = np.square(scores).sum(axis=0)
        decorrelated = (draws if is_wide else scores) @ decorrelation
        statistics = [
            squared_scores.sum(axis=1),
            np.square(decorrelated).sum(axis=(0, 2)),
            (squared_scores * feature_weights).max(axis=1),
        ]
        # Unlike the residuals, a draw has a component along the fixed effects.
        measured = draws[:, :VARIANCE_DRAW_COUNT] if is_variance_constant else draws
        variance = 1 - np.square(measured @ basis).sum(axis=(0, 2))
        if is_variance_constant:
            variance = variance.mean()
        return np.stack(statistics) / variance.clip(TIE_TOLERANCE)

    observed = compute_statistics(residuals[:, None]) * (1 - TIE_TOLERANCE)
    permuted = flipped = observed
    for start in range(0, MAX_DRAW_COUNT, BATCH_DRAW_COUNT):
        count = min(BATCH_DRAW_COUNT, MAX_DRAW_COUNT - start)
        draws = _draw_permutations(residuals, count, generator)
        permuted = np.hstack([permuted, compute_statistics(draws)])
        draws = _draw_sign_flips(residuals, data.unit_codes, count, generator)
        flipped = np.hstack([flipped, compute_statistics(draws)])
        exceedance_count = max(map(_count_exceedances, (permuted, flipped)))
        if exceedance_count >= STOPPING_EXCEEDANCE_COUNT:
            break
    return exceedance_count / permuted.shape[1]


def _compute_decorrelation(
    block: np.ndarray, is_wide: bool, degrees_of_freedom: int
) -> np.ndarray:
    """Return the map from scores, or residuals if wide, to decorrelated scores."""
    # Their sum of squares is eᵀX(XᵀX + cI)⁻¹Xᵀe, where c is the mean eigenvalue.
    products = block @ block.T if is_wide else block.T @ block
    eigenvalues, vectors = decompose_symmetric(products)
    penalty = eigenvalues.sum() / min(block.shape[1], degrees_of_freedom)
    numerator = eigenvalues if is_wide else 1
    return vectors * np.sqrt(numerator / (eigenvalues + penalty))


def _count_exceedances(statistics: np.ndarray) -> int:
    """Count the columns whose least weighted p-value is at most that of column 0."""
    # A rank counts the values that are at least as large, so ties are conservative.
    observed_ranks = np.count_nonzero(statistics >= statistics[:, :1], axis=1)
    least = (observed_ranks / STATISTIC_WEIGHTS).min()
    max_ranks = (least * STATISTIC_WEIGHTS + TIE_TOLERANCE).astype(int)
    if max_ranks.max() >= statistics.shape[1]:
        return statistics.shape[1]
    # A value has a rank of at most r if it exceeds the (r + 1)th largest.
    bounds = np.take_along_axis(np.sort(statistics), -1 - max_ranks[:, None], axis=1)
    return int(np.count_nonzero((statistics > bounds).any(axis=0)))


def _draw_permutations(
    residuals: np.ndarray, count: int, generator: np.random.Generator
) -> np.ndarray:
    """Permute the samples of (k, n) residuals, giving (k, count, n)."""
    column_count, sample_count = residuals.shape
    shift_count = min(max(sample_count // SAMPLES_PER_SHIFT, 1), count)
    indices = np.tile(np.arange(sample_count), (-(-count // shift_count), 1))
    permuted = residuals.take(generator.permuted(indices, axis=1), axis=1)
    if shift_count == 1:
        return permuted
    wrapped = np.concatenate([permuted, permuted[..., : shift_count - 1]], axis=-1)
    shifted = sliding_window_view(wrapped, sample_count, axis=-1)
    draws = shifted.reshape(column_count, -1, sample_count)[:, :count]
    # Without this reordering, shifts would be correlated for sorted features.
    return draws.take(generator.permutation(sample_count), axis=-1)


def _draw_sign_flips(
    residuals: np.ndarray,
    unit_codes: np.ndarray,
    count: int,
    generator: np.random.Generator,
) -> np.ndarray:
    """Give each independent unit's (k, n) residuals a random sign: (k, count, n)."""
    bits = generator.integers(2, size=(count, unit_codes.max() + 1), dtype=bool)
    signs = 2 * bits.view(np.int8) - 1
    if signs.shape[1] < len(unit_codes):
        signs = signs.take(unit_codes, axis=1)
    return residuals[:, None] * signs
