"""Intermediate integration, which much of the literature calls stacking."""

from collections.abc import Sequence

from ..learners.base import Model
from ..learners.block_data import TrainingData
from .base import Strategy
from .stacking import stack_models


class IntermediateIntegration(Strategy):
    """Fit a model to each block, and a second one to their out-of-fold predictions.

    The second model is least squares or, for classes and survival, logistic or Cox
    regression with penalty 1. If training samples lack blocks, each pattern of missing
    blocks gets its own second model.

    It takes the parameters of :class:`Strategy`. See :doc:`/notebooks/03_strategies`.

    Example:
        >>> import omibench_lite as ob
        >>> train, test = ob.BASELINE.train_test(200, 1000, random_state=0)
        >>> model = ob.IntermediateIntegration().fit(train.X, train.y)
        >>> round(model.score(test.X, test.y), 1)
        0.5
    """

    integrates_batches = True

    def integrate(self, training: TrainingData, blocks: Sequence[str]) -> Model:
        """Stack one model for each block, after one for any kept blocks."""
        fitters = [self.make_fitter([name]) for name in blocks]
        required_blocks: list[str | None] = list(blocks)
        is_anchored = bool(self.get_kept_blocks(training))
        if is_anchored:
            fitters.insert(0, self.make_anchor_fitter())
            required_blocks.insert(0, None)
        return stack_models(
            fitters, training, is_anchored=is_anchored, required_blocks=required_blocks
        )
