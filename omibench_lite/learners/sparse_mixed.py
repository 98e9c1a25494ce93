"""Blockwise ridge, plus individual effects for the few features that earn them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..solvers.decomposition import decompose_symmetric, multiply, split_rows
from ..solvers.marginal_likelihood import estimate_relative_weights
from ..solvers.ridge import PENALTIES
from ..solvers.sparse_effects import estimate_sparse_effects
from .base import Model
from .block_data import TrainingData
from .ridge import RidgeLearner, fit_ridge
from .scaling import ScaledBlock

#: The variance of a 0/1 column for balanced classes, on which the slab was chosen.
BALANCED_VARIANCE = 0.25
#: The largest prior variance of an effect in log odds or log hazard. On real
#: diagnoses, larger ones gave confident errors.
MAX_LINK_VARIANCE = 1.0


@dataclass(frozen=True)
class SparseMixedLearner(RidgeLearner):
    """A variance component for each block, and a spike-and-slab prior on features."""

    accepts_batches = False

    def fit_blocks(
        self, training: TrainingData, blocks: Sequence[ScaledBlock]
    ) -> Model:
        """Estimate the individual effects, then fit the ridge part around them."""
        targets = _linearize_outcome(training)
        is_normal = training.outcome_type.has_normal_errors
        variance = float(np.square(targets).mean())
        scale = np.sqrt(variance) or 1.0
        if not is_normal:
            # With a rare class or few events, a given log odds moves the targets less.
            scale *= np.sqrt(min(variance / BALANCED_VARIANCE, 1))
        effects = estimate_sparse_effects(
            blocks, targets, training.groups, scale=scale, allows_outlier=is_normal
        )
        sizes = [block.column_count for block in blocks]
        block_coef = split_rows(effects.coef, sizes)
        offset = effects.outlier_shift + sum(
            multiply(block.values, coef)
            for block, coef in zip(blocks, block_coef, strict=True)
        )

        # An approximate likelihood gives only the weights' ratios, as in ridge.
        weights = effects.weights[:, None, None]
        penalties = np.ones(1)
        if not is_normal or training.groups is not None or self.penalties is not None:
            weights = weights / weights.max()
            penalties = (
                PENALTIES if self.penalties is None else np.array(self.penalties)
            )
        if training.groups is not None and len(blocks) > 1:
            block_sets = [[block] for block in blocks]
            residuals = targets - offset
            weights = estimate_relative_weights(block_sets, residuals, training.groups)

        scalings = [block.scaling for block in blocks]
        if is_normal and training.groups is None:
            model = fit_ridge(training, blocks, weights, penalties, offset=offset)
            for scaling, coef in zip(scalings, block_coef, strict=True):
                model.coef[scaling] = model.coef[scaling] + coef
        else:
            # An effect on the targets, over their variance, is one Newton step on the
            # link scale. It sets only the prior's width; the true loss sets the size.
            # Groups need this too: a slope within people may not predict new people.
            link_variances = np.square(effects.coef / variance).mean(axis=1)
            if is_normal:  # squared error is not divided by the noise variance
                link_variances *= variance
            link_variances = np.minimum(link_variances, MAX_LINK_VARIANCE)
            model = fit_ridge(
                training, blocks, weights, penalties, extra_variances=link_variances
            )
        probabilities = split_rows(effects.inclusion_probabilities[:, None], sizes)
        model.inclusion_probabilities = dict(zip(scalings, probabilities, strict=True))
        return model


def _linearize_outcome(training: TrainingData) -> np.ndarray:
    """Return the null model's residuals, as linearly independent columns."""
    null_linear = np.tile(training.loss.null_intercept, (len(training.rows), 1))
    residuals = training.loss.compute_residuals(null_linear)
    if residuals.shape[1] == 1:
        return residuals
    # The residuals of three or more classes sum to zero in each sample.
    eigenvalues, vectors = decompose_symmetric(residuals.T @ residuals)
    return residuals @ vectors[:, eigenvalues > 0]
