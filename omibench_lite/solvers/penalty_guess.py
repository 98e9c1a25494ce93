"""Where a search of the penalty grid should start, judged before any fit.

The loss is replaced by its second-order expansion around the null model, along d
orthogonal directions. Each has a curvature, and a score whose square has the curvature
as its mean if there is no signal. Penalties are in order, the strongest first.
"""

import numpy as np

# A penalty below this proportion of the smallest curvature shrinks no coefficient by
# more than that proportion, so weaker ones are not tried.
NEGLIGIBLE_SHRINKAGE = 0.003


def drop_negligible_penalties(
    penalties: np.ndarray, curvature: np.ndarray
) -> np.ndarray:
    """Keep only the strongest of the penalties that shrink next to nothing."""
    smallest = curvature.min(where=curvature > 0, initial=np.inf)
    effective_count = np.count_nonzero(penalties > NEGLIGIBLE_SHRINKAGE * smallest)
    return penalties[: effective_count + 1]


def suggest_penalties(
    penalties: np.ndarray, curvature: np.ndarray, squared_scores: np.ndarray
) -> list[int]:
    """Return the index of the likeliest penalty, and of any better one far from it."""
    curvature = curvature[:, None]
    shrunk = curvature + penalties
    explained = squared_scores[:, None] / shrunk
    deviance = (np.log(shrunk / penalties) - explained).sum(axis=0)
    # With no evidence of signal, start where the fit is about to leave the null.
    null_count = np.count_nonzero(NEGLIGIBLE_SHRINKAGE * penalties > curvature.max())
    first = max(int(deviance.argmin()), int(null_count) - 1)

    # Dominant directions with no signal, such as batches, hide signal in the others
    # from the likelihood. Mallows's Cp then rises, and falls to a lower minimum.
    fitted = curvature / shrunk
    risk = (2 * fitted - (2 - fitted) * explained).sum(axis=0)[first:]
    lowest = int(risk.argmin())
    if (np.diff(risk[: lowest + 1]) > 0).any():
        return [first, first + lowest]
    return [first]
