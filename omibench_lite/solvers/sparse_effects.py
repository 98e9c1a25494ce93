"""The individual effects of a sparse linear mixed model.

The model is that of ``marginal_likelihood`` plus a few features with effects of their
own (Zhou, Carbonetto and Stephens 2013). Greedy selection screens the features. A
Gibbs sampler then averages over subsets of the candidates, and over a few sets of
block weights, since a block's weight and its individual effects compete for the same
variance.

Shapes: n samples, p features, m candidates, k outcome columns and r = the data's rank.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, get_lapack_funcs

from .decomposition import Columns
from .marginal_likelihood import factor_covariance, maximize_likelihood, whiten
from .projection import sum_squares
from .reduced_problem import ReducedProblem, reduce_problem
from .spike_and_slab import (
    MIN_NOISE_VARIANCE,
    SLAB_VARIANCES,
    SufficientStatistics,
    compute_prior_odds,
    sample_posterior,
)

# These were chosen on simulated and real outcomes; see benchmarks/sparse.py.
#: Screening scales the block weights by this, since they have absorbed any marker.
SCREENING_WEIGHT_FACTOR = 0.1
#: Each row mixes the weights estimated without and with the greedy selection.
WEIGHT_MIXTURES = np.array([[1.0, 0.0], [0.3, 0.2], [0.0, 1.0], [0.0, 0.2]])
#: The candidates and slots when greedy selection keeps nothing. Both grow with it.
MIN_CANDIDATE_COUNT = 60
MIN_SLOT_COUNT = 6
#: Greedy selection ends after this many steps with no better model, or at the maximum.
LOOKAHEAD_STEP_COUNT = 4
MAX_SELECTED_COUNT = 40
#: The value of the outlier's indicator column, whose effect must span several SDs.
OUTLIER_INDICATOR_VALUE = 4.0
#: Up to this many groups, indicator columns give their variance component exactly.
MAX_GROUP_INDICATOR_COUNT = 1000


class SparseEffects(NamedTuple):
    """Posterior means, in the units of the targets."""

    coef: np.ndarray  # (p, k)
    inclusion_probabilities: np.ndarray  # (p,)
    weights: np.ndarray  # one over each block's ridge penalty, (blocks,)
    outlier_shift: np.ndarray  # the centred part of the targets due to an outlier


class _Screening(NamedTuple):
    candidates: np.ndarray  # feature indices, the selected ones first
    selected_count: int
    block_sizes: np.ndarray  # each block's number of features that vary, at least 1


def estimate_sparse_effects(
    blocks: Sequence[Columns],
    targets: np.ndarray,
    groups: np.ndarray | None,
    *,
    scale: float,
    allows_outlier: bool,
) -> SparseEffects:
    """Estimate which features have an effect of their own, and its size.

    Args:
        blocks: The scaled features, with no replicate axis.
        targets: The outcome as centred, linearly independent columns, (n, k).
        groups: Adds a variance between groups, so that no feature is selected for
            recognising a person.
        scale: The unit of the targets to which ``SLAB_VARIANCES`` refers.
        allows_outlier: Whether the most extreme sample may have an effect of its own,
            so that no feature is selected for that sample alone.

    Returns:
        The posterior means. A feature that screening removed has zeros.
    """
    column_count = targets.shape[1]
    indicators = _make_outlier_indicators(targets, int(allows_outlier))
    responses = np.hstack([targets / scale, indicators])
    reduced = _reduce(blocks, responses, groups)
    features = reduced.features[: len(blocks)]
    y = reduced.y[:, :column_count]
    sum_of_squares = float(np.vdot(targets, targets)) / scale**2
    problem = reduced._replace(y=y, sum_of_squares=sum_of_squares)
    dense_weights = maximize_likelihood(problem)

    sizes = [block.column_count for block in blocks]
    block_indices = np.repeat(np.arange(len(blocks)), sizes)
    is_block = np.arange(len(dense_weights)) < len(blocks)  # the groups come last
    cholesky, _ = factor_covariance(
        problem, dense_weights * np.where(is_block, SCREENING_WEIGHT_FACTOR, 1)
    )
    candidates, selected_count, block_sizes = _screen_features(
        problem, cholesky, features, block_indices
    )
    candidate_columns = _take_columns(features, candidates)
    selected = candidate_columns[:, :selected_count]
    sparse_weights = _refit_weights(problem, cholesky, selected, dense_weights)
    weight_sets = WEIGHT_MIXTURES @ [dense_weights, sparse_weights]
    weight_sets[:, ~is_block] /= WEIGHT_MIXTURES.sum(axis=1, keepdims=True)

    # The outlier's indicator is one more candidate, from a block with one per sample.
    outside_span = responses.T @ responses - reduced.y.T @ reduced.y
    posterior = sample_posterior(
        _compute_statistics(
            reduced, weight_sets, candidate_columns, outside_span, column_count
        ),
        np.append(block_indices[candidates], [len(blocks)] * allows_outlier).astype(
            int
        ),
        np.append(block_sizes, len(targets)),
        selected_count + MIN_SLOT_COUNT,
    )
    coef = np.zeros((len(block_indices), column_count))
    coef[candidates], outlier_coef = np.split(posterior.coef * scale, [len(candidates)])
    probabilities = np.zeros(len(block_indices))
    probabilities[candidates] = posterior.inclusion_probabilities[: len(candidates)]
    weights = np.exp(posterior.covariance_probabilities @ np.log(weight_sets))
    return SparseEffects(
        coef, probabilities, weights[is_block], indicators @ outlier_coef
    )


def _make_outlier_indicators(targets: np.ndarray, outlier_count: int) -> np.ndarray:
    """Return a centred indicator column for each of the most extreme samples."""
    extremes = np.argsort(-np.abs(targets).max(axis=1), kind="stable")[:outlier_count]
    is_extreme = np.arange(len(targets))[:, None] == extremes
    return OUTLIER_INDICATOR_VALUE * (is_extreme - 1 / len(targets))


def _reduce(
    blocks: Sequence[Columns], responses: np.ndarray, groups: np.ndarray | None
) -> ReducedProblem:
    """Return the model in r dimensions, with any groups as its last component."""
    block_sets = [[block] for block in blocks]
    if groups is not None:
        labels = np.unique(groups)
        if len(labels) <= MAX_GROUP_INDICATOR_COUNT:
            indicators = (groups[:, None] == labels).astype(blocks[0].values.dtype)
            block_sets.append([Columns(indicators - indicators.mean(axis=0))])
            groups = None
    return reduce_problem(block_sets, responses, groups)


def _take_columns(blocks: Sequence[np.ndarray], indices: np.ndarray) -> np.ndarray:
    """Index the columns of blocks side by side, without joining the blocks."""
    columns = np.empty((len(blocks[0]), len(indices)))
    start = 0
    for block in blocks:
        is_inside = (start <= indices) & (indices < start + block.shape[1])
        columns[:, is_inside] = block[:, indices[is_inside] - start]
        start += block.shape[1]
    return columns


def _screen_features(
    problem: ReducedProblem,
    cholesky: np.ndarray,
    features: Sequence[np.ndarray],
    block_indices: np.ndarray,
) -> _Screening:
    """Select greedily by posterior odds, and rank the rest by their best odds."""
    # Single precision is enough to rank, and halves the cost of the largest product.
    inverse_root, _ = get_lapack_funcs("trtri", [cholesky])(cholesky, lower=True)
    joined = np.empty((len(cholesky), len(block_indices)), np.float32)
    np.concatenate(features, axis=1, out=joined)
    whitened = blas.strmm(  # inverse_root @ joined, in place
        1.0, inverse_root, joined.T, side=1, lower=True, trans_a=True, overwrite_b=True
    ).T
    y = whiten(cholesky, problem.y)
    scores = (y.T.astype(np.float32) @ whitened).astype(float)
    information = sum_squares(whitened).astype(float)
    misfit = problem.sum_of_squares - np.vdot(problem.y, problem.y) + np.vdot(y, y)
    value_count = problem.degrees_of_freedom * len(scores)
    min_misfit = max(MIN_NOISE_VARIANCE * value_count, 1e-5 * misfit)

    is_eligible = information > 0
    block_sizes = np.bincount(block_indices, is_eligible).clip(min=1)
    eligible_count = int(is_eligible.sum())
    best_log_odds = np.full(len(information), -np.inf)
    effect_counts = np.zeros(len(block_sizes))
    factor_rows = np.zeros((0, len(information)))  # of the selection's Cholesky factor
    path: list[int] = []
    log_posteriors = [0.0]
    while len(path) < min(
        int(np.argmax(log_posteriors)) + LOOKAHEAD_STEP_COUNT,
        MAX_SELECTED_COUNT,
        eligible_count,
    ):
        misfit = max(misfit, min_misfit)
        penalty = misfit / value_count / np.median(SLAB_VARIANCES)
        precision = information + penalty
        gains = np.square(scores).sum(axis=0) / precision
        log_odds = value_count / 2 * np.log(misfit / (misfit - gains).clip(min_misfit))
        log_odds += len(scores) / 2 * np.log(penalty / precision)
        log_odds += np.log(compute_prior_odds(effect_counts, block_sizes))[
            block_indices
        ]
        log_odds[~is_eligible] = -np.inf
        np.maximum(best_log_odds, log_odds, out=best_log_odds)

        best = int(log_odds.argmax())
        root = np.sqrt(precision[best])
        row = (whitened[:, best] @ whitened - factor_rows[:, best] @ factor_rows) / root
        scores -= np.outer(scores[:, best] / root, row)
        information = (information - np.square(row)).clip(0)
        misfit -= gains[best]
        factor_rows = np.vstack([factor_rows, row])
        is_eligible[best] = False
        effect_counts[block_indices[best]] += 1
        path.append(best)
        log_posteriors.append(log_posteriors[-1] + log_odds[best])

    selected_count = int(np.argmax(log_posteriors))
    best_log_odds[path] = -np.inf
    ranking = np.concatenate([path, np.argsort(-best_log_odds, kind="stable")])
    candidate_count = min(MIN_CANDIDATE_COUNT + 2 * selected_count, eligible_count)
    return _Screening(
        ranking[:candidate_count].astype(int), selected_count, block_sizes
    )


def _refit_weights(
    problem: ReducedProblem,
    cholesky: np.ndarray,
    selected: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Estimate the weights again, on what the ``selected`` features leave."""
    if selected.size == 0:
        return weights
    coef = np.linalg.lstsq(whiten(cholesky, selected), whiten(cholesky, problem.y))[0]
    residuals = problem.y - selected @ coef
    explained = np.vdot(problem.y, problem.y) - np.vdot(residuals, residuals)
    sum_of_squares = max(problem.sum_of_squares - explained, 0)
    return maximize_likelihood(
        problem._replace(y=residuals, sum_of_squares=sum_of_squares), start=weights
    )


def _compute_statistics(
    reduced: ReducedProblem,
    weight_sets: np.ndarray,
    candidates: np.ndarray,
    outside_span: np.ndarray,
    column_count: int,
) -> SufficientStatistics:
    """Whiten the candidates and ``reduced.y``: k outcome columns, then indicators."""
    # outside_span holds the cross products of what the basis omits of reduced.y.
    eigenvalues, vectors = np.linalg.eigh(
        outside_span
    )  # rounding can make one negative
    outside_span = (vectors * eigenvalues.clip(0)) @ vectors.T
    columns = np.hstack([candidates, reduced.y])
    first = candidates.shape[1]
    products = np.empty((len(weight_sets), columns.shape[1], columns.shape[1]))
    log_determinants = np.empty(len(weight_sets))
    for index, weights in enumerate(weight_sets):
        cholesky, _ = factor_covariance(reduced, weights)
        whitened = whiten(cholesky, columns)
        products[index] = whitened.T @ whitened
        log_determinants[index] = 2 * np.log(cholesky.diagonal(), dtype=float).sum()
    products[:, first:, first:] += outside_span
    outcomes = np.arange(first, first + column_count)
    predictors = np.delete(np.arange(columns.shape[1]), outcomes)[:, None]
    return SufficientStatistics(
        products[:, predictors, predictors.T],
        products[:, predictors, outcomes],
        products[:, outcomes, outcomes].sum(axis=1),
        log_determinants,
        reduced.degrees_of_freedom,
    )
