"""Integration through a few latent factors for each block."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from ..learners.base import Coefficients, Model
from ..learners.block_data import BlockData, TrainingData
from ..learners.cache import CacheKey
from ..learners.scaling import ScaledBlock, Scaling
from ..solvers.decomposition import (
    Decomposition,
    compute_marchenko_pastur_bound,
    is_too_large_to_decompose,
    multiply,
)
from ..utils.validation import check_count
from .base import Strategy


def compute_loadings(block: ScaledBlock, max_factor_count: int) -> np.ndarray:
    """Return the leading principal axes, (..., p, factors); zero if they are noise."""
    if block.values.ndim == 2 and is_too_large_to_decompose(*block.values.shape):
        _, norms, right_vectors = randomized_svd(
            block.values, max_factor_count, random_state=0
        )
        axes = right_vectors.T
        eigenvalues = norms**2
    else:
        decomposition = Decomposition.from_blocks([block])
        rank = decomposition.eigenvalues.shape[-1]
        selection = np.eye(rank)[:, ::-1][:, :max_factor_count]
        eigenvalues = decomposition.eigenvalues @ selection
        (axes,) = decomposition.map_to_blocks(selection, [block])
    varying_count = np.count_nonzero(block.scaling.inverse_scale, axis=-1)
    bound = compute_marchenko_pastur_bound(block.values.shape[-2], varying_count)
    is_retained = eigenvalues > bound
    is_retained[..., 0] = True
    return np.where(is_retained[..., None, :], axes, 0.0)


@dataclass(frozen=True)
class _LoadingsKey(CacheKey[np.ndarray]):
    block: ScaledBlock
    max_factor_count: int


@dataclass(eq=False)
class FactorModel(Model):
    """Each block's loadings, and a model of the factor scores and the kept blocks."""

    loadings: Coefficients
    kept: list[Scaling]
    score_model: Model

    def predict(self, new: BlockData) -> np.ndarray:
        """Compute the factor scores, and predict from them."""
        scores = {
            scaling.name: multiply(scaling.transform(new), axes)
            for scaling, axes in self.loadings.items()
        }
        scores |= {scaling.name: scaling.transform(new) for scaling in self.kept}
        reduced = BlockData(scores, {}, np.arange(len(new.rows)))
        return self.score_model.predict(reduced.select_output(new.output_columns))

    def compute_coefficients(self) -> Coefficients:
        """Map the coefficients of the scores back to the features."""
        by_name = {
            scaling.name: (scaling, coef)
            for scaling, coef in self.score_model.compute_coefficients().items()
        }
        coefficients = {}
        for scaling, axes in self.loadings.items():
            inner, coef = by_name[scaling.name]
            coefficients[scaling] = axes @ (coef * inner.inverse_scale.T)
        for scaling in self.kept:  # scaling twice changes nothing, but may add splines
            inner, coef = by_name[scaling.name]
            coefficients[replace(scaling, splines=inner.splines)] = coef
        return coefficients


@dataclass(eq=False, repr=False)
class FactorIntegration(Strategy):
    """Reduce each block to a few principal components, then fit one model to them.

    A block retains the components that are larger than pure noise would give (the
    Marchenko-Pastur bound), and at least one. Kept blocks are not reduced. It takes
    the parameters of :class:`Strategy` too. See :doc:`/notebooks/12_wide_data`.

    Args:
        max_factors: The most components that a block may retain.

    Example:
        >>> import omibench_lite as ob
        >>> study = ob.BASELINE.sample(200, random_state=0)
        >>> ob.FactorIntegration().fit(study.X, study.y).n_factors_.to_dict()
        {'A': 1, 'B': 1, 'C': 1}
    """

    max_factors: int = field(default=10, kw_only=True)

    integrates_batches = True

    @property
    def n_factors_(self) -> pd.Series:
        """The number of factors that each block retained."""
        check_is_fitted(self)
        model = self.model_.get_base_model()
        loadings = model.loadings if isinstance(model, FactorModel) else {}
        return pd.Series(
            {s.name: axes.any(axis=0).sum() for s, axes in loadings.items()}
        )

    def integrate(self, training: TrainingData, blocks: Sequence[str]) -> Model:
        """Fit the learner to each block's factor scores."""
        check_count("max_factors", self.max_factors, 1)
        return self.guard_selection(training, blocks, self._fit_factors)

    def _fit_factors(self, blocks: Sequence[str], training: TrainingData) -> Model:
        kept_names = self.get_kept_blocks(training)
        kept = [self.get_scaled_block(training, name) for name in kept_names]
        scores = {block.scaling.name: block.values for block in kept}
        loadings = {}
        for name in blocks:
            block = self.get_scaled_block(training, name)
            loadings[block.scaling] = training.cache.get_or_compute(
                _LoadingsKey(block, self.max_factors),
                partial(compute_loadings, block, self.max_factors),
            )
            scores[name] = multiply(block.values, loadings[block.scaling])
        reduced = replace(training, raw=scores, rows=np.arange(len(training.rows)))
        second_stage = copy(self)
        second_stage.prepare = None  # already applied
        score_model = second_stage.fit_learner(reduced, blocks)
        return FactorModel(loadings, [block.scaling for block in kept], score_model)
