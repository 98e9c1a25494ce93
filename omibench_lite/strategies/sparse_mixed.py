"""One strategy for sparse and dense signals."""

from dataclasses import dataclass

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..learners.base import Learner
from ..learners.ridge import LinearModel
from ..learners.sparse_mixed import SparseMixedLearner
from .blockwise import BlockwiseRidge


@dataclass(eq=False, repr=False)
class SparseMixedModel(BlockwiseRidge):
    """Blockwise ridge, plus an effect of its own for each strong marker.

    Ridge misses single markers, and the lasso misses signal that is spread over a
    block. This sparse linear mixed model has both parts, and averages over which
    features are markers. Its sampler has a fixed seed, so the same data always give
    the same model.

    It takes the parameters of :class:`Strategy`, except ``learner``; ``penalties``
    and ``penalties_`` concern the ridge part. See :doc:`/notebooks/12_wide_data`.

    Example:
        >>> import omibench_lite as ob
        >>> study = ob.Scenario({"rna": 200}, {"rna": 0.5}).sample(100, random_state=0)
        >>> marker = study.X.columns[0]
        >>> model = ob.SparseMixedModel().fit(study.X, study.y + 3 * study.X[marker])
        >>> model.inclusion_probabilities_.round(1)[marker].item()
        1.0
    """

    @property
    def inclusion_probabilities_(self) -> pd.Series:
        """The posterior probability that each feature has an effect of its own.

        It is indexed by block and feature, as ``coef_`` is. Correlated features share
        the probability of one marker, and features that screening removed have 0. A
        feature with a low probability can still contribute through the ridge part,
        which in a block of only a few features can hold even a strong marker.
        """
        check_is_fitted(self)
        model = self.model_.get_base_model()
        values = model.inclusion_probabilities if isinstance(model, LinearModel) else {}
        return pd.Series(self.label_features(values, "inclusion probability"))

    def make_learner(self) -> Learner:
        """Return the sparse mixed learner."""
        return SparseMixedLearner(self.get_penalty_grid())
