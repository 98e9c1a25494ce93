"""The interfaces of a learner and of the model that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .block_data import BlockData, TrainingData
from .cache import CacheKey
from .scaling import ScaledBlock, Scaling

#: The coefficients of each block's scaled columns, (..., p, k).
type Coefficients = dict[Scaling, np.ndarray]


class Model(ABC):
    """A fitted model. It holds coefficients and scaling rules, and no training rows.

    See :doc:`/notebooks/17_your_own_strategy`.
    """

    @abstractmethod
    def predict(self, new: BlockData) -> np.ndarray:
        """Predict new rows.

        Args:
            new: The rows, as ``training.take`` returns them.

        Returns:
            An array (samples, k) of the outcome, of class probabilities, or of a risk
            score followed by a survival curve.
        """

    def compute_coefficients(self) -> Coefficients:
        """Return the coefficients of a linear model."""
        raise AttributeError("This model is not linear, so it has no coef_.")

    def get_base_model(self) -> Model:
        """Return the learner's own model, if this one only recalibrates it."""
        return self


class Learner(ABC):
    """Fits one model to scaled blocks. Subclasses are frozen dataclasses of settings.

    Learners that compare equal share their fits.
    """

    #: Whether kept blocks get a penalty of their own. If not, the strategy stacks the
    #: learner's model beside a ridge model of those blocks.
    separates_kept_blocks: ClassVar[bool] = False
    #: Whether it takes a leading axis of replicates, for a continuous outcome.
    accepts_batches: ClassVar[bool] = False

    @abstractmethod
    def fit_blocks(
        self, training: TrainingData, blocks: Sequence[ScaledBlock]
    ) -> Model:
        """Fit to one or more blocks, of which the kept ones come first."""


@dataclass(eq=False)
class ConstantModel(Model):
    """The same prediction, (..., 1, k), for every sample."""

    prediction: np.ndarray

    def predict(self, new: BlockData) -> np.ndarray:
        """Repeat the prediction."""
        return self.prediction[..., new.output_columns].repeat(len(new.rows), axis=-2)

    def compute_coefficients(self) -> Coefficients:
        """Return no coefficients."""
        return {}


@dataclass(frozen=True)
class _PredictionKey(CacheKey[np.ndarray]):
    model: Model


def predict_cached(model: Model, new: BlockData) -> np.ndarray:
    """Return a model's prediction, made once for all the subsets that use it."""
    return new.cache.get_or_compute(_PredictionKey(model), lambda: model.predict(new))


def combine_coefficients(
    models: Sequence[Model], weights: Sequence[np.ndarray] | np.ndarray
) -> Coefficients:
    """Return the coefficients of a sum of linear models; each weight is 1 or (k, k)."""
    total: Coefficients = {}
    for model, weight in zip(models, weights, strict=True):
        for scaling, coef in model.compute_coefficients().items():
            total[scaling] = total.get(scaling, 0) + np.dot(coef, weight)
    return total
