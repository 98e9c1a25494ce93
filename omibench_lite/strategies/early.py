"""Early integration."""

from collections.abc import Sequence

from ..learners.base import Model
from ..learners.block_data import TrainingData
from .base import Strategy


class EarlyIntegration(Strategy):
    """Put the standardised blocks side by side and fit one model.

    It takes the parameters of :class:`Strategy`. See :doc:`/notebooks/03_strategies`.

    Example:
        >>> import omibench_lite as ob
        >>> train, test = ob.BASELINE.train_test(200, 1000, random_state=0)
        >>> model = ob.EarlyIntegration().fit(train.X, train.y)
        >>> round(model.score(test.X, test.y), 1)
        0.5
    """

    integrates_batches = True

    def integrate(self, training: TrainingData, blocks: Sequence[str]) -> Model:
        """Fit the learner to all the blocks."""
        return self.fit_learner(training, blocks)
