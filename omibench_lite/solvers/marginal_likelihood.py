"""One ridge penalty for each block, by marginal likelihood.

Ridge regression is the model y ~ Normal(0, σ² (I + Σ w_b K_b)), where K_b is the Gram
matrix of block b and its weight w_b is one over its penalty. The weights that make the
outcome most probable (REML) are found by Newton's method, with no grid and no folds.

Shapes: n samples, k outcome columns, c variance components, r = the rank of the data.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs
from scipy.optimize import nnls

from .decomposition import Columns
from .losses import TINY
from .reduced_problem import BlockSet, ReducedProblem, average_groups, reduce_problem

# Bounds on a component's variance over the noise variance. At the lower one a block
# has no effect on the fit, and at the upper one the fit interpolates.
MIN_VARIANCE_RATIO = np.exp(-14)
MAX_VARIANCE_RATIO = np.exp(9)
# The search ends when Newton's step promises to lower the deviance by less than this.
DEVIANCE_TOLERANCE = 5e-3
MAX_ITERATION_COUNT = 100
MAX_STEP_HALVINGS = 8
# A step is stretched by at most this factor, since its correction is approximate.
MAX_STEP_FACTOR = 10
# The average information is rescaled, within this range, to match the true curvature.
DAMPING_RANGE = (0.6, 1.5)
# Fewer group means than this say too little about the weights.
MIN_GROUP_COUNT = 10


class _Evaluation(NamedTuple):
    deviance: float
    cholesky: np.ndarray
    dual_coef: np.ndarray  # V⁻¹y
    misfit: float  # yᵀV⁻¹y


def estimate_relative_weights(
    block_sets: Sequence[BlockSet], y: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """Return weights as ``estimate_weights`` does, scaled so that the largest is 1."""
    candidates = [estimate_weights(block_sets, y, groups)]
    # A block may also earn its weight on the groups' means. Otherwise precise repeats
    # of each person would outweigh what the block predicts about new people.
    if groups is not None and len(np.unique(groups)) >= MIN_GROUP_COUNT:
        means = [
            [Columns(_center(average_groups(b.values, groups))) for b in block_set]
            for block_set in block_sets
        ]
        candidates.append(estimate_weights(means, average_groups(y, groups), None))
    return np.max([weights / weights.max(axis=0) for weights in candidates], axis=0)


def estimate_weights(
    block_sets: Sequence[BlockSet],
    y: np.ndarray,
    groups: np.ndarray | None,
    fixed_effect_count: int = 0,
) -> np.ndarray:
    """Estimate one over each block's penalty.

    Args:
        block_sets: The blocks, in sets that share a weight.
        y: The outcome as columns of numbers, (..., n, k).
        groups: Adds a variance between groups, so that no block is rewarded for
            recognising a person.
        fixed_effect_count: The directions, besides the mean, removed from ``y``.

    Returns:
        The weights, (blocks, ..., 1, 1).
    """
    y = _center(y)
    weights = np.empty((len(block_sets), *y.shape[:-2], 1, 1))
    for replicate in np.ndindex(y.shape[:-2]):
        problem = reduce_problem(block_sets, y[replicate], groups, replicate)
        freedom = problem.degrees_of_freedom - fixed_effect_count
        best = maximize_likelihood(problem._replace(degrees_of_freedom=freedom))
        weights[:, *replicate, 0, 0] = best[: len(block_sets)]
    return weights.repeat([len(block_set) for block_set in block_sets], axis=0)


def maximize_likelihood(
    problem: ReducedProblem, start: np.ndarray | None = None
) -> np.ndarray:
    """Return the weight of each variance component, (c,), searching from ``start``."""
    traces = np.array([gram.trace(dtype=float) for gram in problem.grams])
    mean_variance = traces / problem.degrees_of_freedom
    is_constant = mean_variance <= 0
    mean_variance[is_constant] = 1e30  # a constant block gets no weight
    lower = MIN_VARIANCE_RATIO / mean_variance
    upper = MAX_VARIANCE_RATIO / mean_variance
    weights = 1 / (max(np.count_nonzero(~is_constant), 1) * mean_variance)
    if start is not None:
        weights = start
    if problem.sum_of_squares == 0:
        return lower
    current = _evaluate(problem, weights)
    damping = 1.0
    for iteration in range(MAX_ITERATION_COUNT):
        min_noise = (weights / upper).max()
        step, saturation, expected_gain = _compute_step(
            problem, weights, current, min_noise, damping
        )
        if expected_gain < DEVIANCE_TOLERANCE:
            break
        for fraction in 0.5 ** np.arange(MAX_STEP_HALVINGS):
            change = fraction * step
            change /= np.maximum(1 - saturation * change, 1 / MAX_STEP_FACTOR)
            variances = weights + change[:-1]
            proposal = variances / max(1 + change[-1], (variances / upper).max())
            proposal[proposal < lower] = 0  # such a component then costs no time
            candidate = _evaluate(problem, proposal)
            if candidate.deviance < current.deviance:
                break
        else:
            break
        gain = current.deviance - candidate.deviance
        weights = proposal
        current = candidate
        if gain < DEVIANCE_TOLERANCE:
            break
        # Near the optimum, a full step's gain shows how far off the curvature was.
        if iteration > 0 and fraction == 1:
            damping = np.clip(damping * (2 - gain / expected_gain), *DAMPING_RANGE)
        else:
            damping = 1.0
    return np.maximum(weights, lower)


def factor_covariance(
    problem: ReducedProblem, weights: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return the lower Cholesky factor of I + Σ w_b K_b, and LAPACK's error code."""
    covariance = np.eye(len(problem.y), dtype=problem.grams[0].dtype)
    axpy = get_blas_funcs("axpy", dtype=covariance.dtype)
    for index in np.flatnonzero(weights).tolist():
        axpy(problem.grams[index].ravel(), covariance.ravel(), a=weights[index])
    potrf = get_lapack_funcs("potrf", dtype=covariance.dtype)
    # The transpose is the same matrix, in LAPACK's memory order.
    return potrf(covariance.T, lower=True, overwrite_a=True)


def whiten(cholesky: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Solve by a lower Cholesky factor in its own precision, and return float64."""
    trsm = get_blas_funcs("trsm", dtype=cholesky.dtype)
    return trsm(1.0, cholesky, columns, lower=True).astype(float, copy=False)


def _evaluate(problem: ReducedProblem, weights: np.ndarray) -> _Evaluation:
    cholesky, failure = factor_covariance(problem, weights)
    if failure:  # only at huge weights in float32, whose rounding then shows
        return _Evaluation(np.inf, cholesky, problem.y, np.inf)
    potrs = get_lapack_funcs("potrs", dtype=cholesky.dtype)
    dual_coef, _ = potrs(cholesky, problem.y, lower=True)
    outside_span = max(problem.sum_of_squares - np.vdot(problem.y, problem.y), 0)
    misfit = float(np.vdot(problem.y, dual_coef) + outside_span)
    log_determinant = 2 * np.log(cholesky.diagonal(), dtype=float).sum()
    deviance = problem.degrees_of_freedom * np.log(misfit) + log_determinant
    return _Evaluation(float(deviance), cholesky, dual_coef, misfit)


def _compute_step(
    problem: ReducedProblem,
    weights: np.ndarray,
    current: _Evaluation,
    min_noise: float,
    damping: float,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Compute a Newton step on the average information (Gilmour et al. 1995).

    The step is in the variances, of which the noise's comes last and starts at 1. A
    step in their ratios would approach a fit that interpolates only slowly.

    Returns:
        The step, (c + 1,); each component's saturation s, such that
        step / (1 - s × step) is exact if its eigenvalues are equal; and the expected
        fall in deviance.
    """
    inverse_noise = problem.degrees_of_freedom / current.misfit
    gradient = _compute_gradient(problem, current, inverse_noise)
    free = np.flatnonzero((weights > 0) | (gradient < 0)).tolist()
    step = np.zeros(len(weights) + 1)
    saturation = np.zeros(len(weights) + 1)
    if len(free) == 0:
        return step, saturation, 0.0
    weights = weights[free]
    images = np.hstack([problem.grams[index] @ current.dual_coef for index in free])
    explained = images.T.reshape(len(free), -1) @ current.dual_coef.T.ravel()
    whitened = whiten(current.cholesky, images).T.reshape(len(free), -1)
    products = whitened @ whitened.T
    saturation[free] = products.diagonal() / np.maximum(explained, TINY, dtype=float)

    # The noise's terms follow from the others', since V - Σ w_b K_b is the identity.
    information = np.empty((len(free) + 1, len(free) + 1))
    information[:-1, :-1] = products
    information[-1, :-1] = information[:-1, -1] = explained - products @ weights
    information[-1, -1] = current.misfit - weights @ (explained + information[-1, :-1])
    information *= inverse_noise * damping
    gradient = np.append(gradient[free], -weights @ gradient[free])
    step_to_zero = -weights / np.maximum(1 - saturation[free] * weights, 1e-6)
    change = _minimize_quadratic(
        information, gradient, np.append(step_to_zero, min_noise - 1)
    )
    step[[*free, -1]] = change
    expected_gain = -gradient @ change - change @ information @ change / 2
    return step, saturation, float(expected_gain)


def _compute_gradient(
    problem: ReducedProblem, current: _Evaluation, inverse_noise: float
) -> np.ndarray:
    """Return the deviance's derivatives, tr(K_b V⁻¹) - yᵀV⁻¹K_b V⁻¹y / σ², (c,)."""
    dtype = current.cholesky.dtype
    # Both routines fill only the lower half of their symmetric result.
    precision, _ = get_lapack_funcs("potri", dtype=dtype)(current.cholesky, lower=True)
    difference = get_blas_funcs("syrk", dtype=dtype)(
        -inverse_noise, current.dual_coef, 1.0, precision, lower=True, overwrite_c=True
    )
    np.fill_diagonal(difference, difference.diagonal() / 2)
    return 2 * np.array([np.vdot(gram, difference.T) for gram in problem.grams], float)


def _minimize_quadratic(
    hessian: np.ndarray, gradient: np.ndarray, lower: np.ndarray
) -> np.ndarray:
    """Minimise xᵀHx/2 + gᵀx subject to x ≥ lower."""
    step = np.where(gradient > 0, lower, 0.0)
    free = hessian.diagonal() > 0
    if not free.any():
        return step
    scale = np.sqrt(hessian.diagonal()[free])
    correlation = hessian[free][:, free] / np.outer(scale, scale)
    # Duplicate blocks make the matrix singular, and the floor splits their step evenly.
    eigenvalues, vectors = np.linalg.eigh(correlation)
    roots = np.sqrt(eigenvalues.clip(1e-6))
    factor = (vectors * roots).T
    bound = lower[free] * scale
    target = -(gradient[free] / scale) @ vectors / roots - factor @ bound
    excess, _ = nnls(factor, target, maxiter=100 * len(scale))
    step[free] = (bound + excess) / scale
    return step


def _center(values: np.ndarray) -> np.ndarray:
    return values - values.mean(axis=-2, keepdims=True)
