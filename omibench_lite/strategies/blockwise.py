"""Ridge regression with a penalty for each block."""

from dataclasses import dataclass, field

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..learners.base import Learner
from ..learners.ridge import BlockwiseRidgeLearner, LinearModel
from .early import EarlyIntegration


@dataclass(eq=False, repr=False)
class BlockwiseRidge(EarlyIntegration):
    """Ridge regression that learns a penalty for each block from the training data.

    The penalties maximise the marginal likelihood. For classes, survival, grouped
    samples or given ``penalties``, that sets their ratios, and tuning sets their
    common level.

    It takes the parameters of :class:`Strategy`, except ``learner``. See
    :doc:`/notebooks/12_wide_data`.

    Example:
        >>> import omibench_lite as ob
        >>> study = ob.BASELINE.sample(200, random_state=0)
        >>> ob.BlockwiseRidge().fit(study.X, study.y).penalties_.idxmin()
        'A'
    """

    learner: None = field(default=None, init=False)

    @property
    def penalties_(self) -> pd.Series:
        """The fitted penalty of each block."""
        check_is_fitted(self)
        model = self.model_.get_base_model()
        penalties = model.penalties if isinstance(model, LinearModel) else {}
        return pd.Series({name: float(value) for name, value in penalties.items()})

    def make_learner(self) -> Learner:
        """Return the blockwise learner."""
        return BlockwiseRidgeLearner(self.get_penalty_grid())
