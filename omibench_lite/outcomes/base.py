"""The interface of an outcome type, so that no other code asks which type it has.

Shapes: an encoded outcome is (..., n), and a prediction (..., n, k).
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..solvers.losses import Loss
from ..utils.splitting import Split, make_shuffled_folds

if TYPE_CHECKING:
    from .metrics import BuiltInMetric

#: An outcome as a study holds it: a Series or, for survival, a table.
type Outcome = pd.Series | pd.DataFrame
#: Which columns of a prediction to compute.
type ColumnIndex = np.ndarray | slice

ALL_COLUMNS = slice(None)

#: Every outcome type, by the name that ``outcome=`` takes.
OUTCOME_TYPES: dict[str, type[OutcomeType]] = {}


class ScarcestStratum(NamedTuple):
    """The kind of sample that a model needs and has the fewest of."""

    unit_count: int
    description: str


class OutcomeType(ABC):
    """The encoding, link, loss, null model and metrics of one type of outcome."""

    name: ClassVar[str]
    metrics: ClassVar[Mapping[str, BuiltInMetric]]
    #: The unpenalised model, as a methods section would name it.
    regression_name: ClassVar[str]
    #: The default for block contrasts.
    default_metric: ClassVar[str]
    #: The default for reporting a model's score.
    headline_metric: ClassVar[str]
    #: Whether folds are balanced over ``get_strata``.
    is_stratified: ClassVar[bool] = False
    #: Whether the loss is squared error, so that ridge has a closed form.
    has_normal_errors: ClassVar[bool] = False
    #: Whether scikit-learn calls a model of this outcome a classifier.
    is_classification: ClassVar[bool] = False
    #: Whether a prediction's first column is followed by a survival curve.
    has_curves: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        OUTCOME_TYPES[cls.name] = cls

    @classmethod
    @abstractmethod
    def matches(cls, y: Outcome) -> bool:
        """Tell whether the values alone could be meant as this type."""

    @classmethod
    @abstractmethod
    def from_outcome(cls, y: Outcome) -> Self:
        """Learn the labels or times from an outcome, or refuse it."""

    @abstractmethod
    def encode(self, y: Outcome) -> np.ndarray:
        """Convert an outcome to the array that losses and metrics take."""

    @abstractmethod
    def make_loss(self, y: np.ndarray) -> Loss:
        """Return the loss that the default learner minimises."""

    @abstractmethod
    def score(self, y: Outcome, decoded: np.ndarray) -> float:
        """Return the result of a strategy's ``score``."""

    @property
    def column_names(self) -> list[str]:
        """The names of a prediction's columns."""
        return ["predicted"]

    @property
    def point_columns(self) -> ColumnIndex:
        """The columns that ``decode`` and ``extract_linear_predictor`` read."""
        return ALL_COLUMNS

    def decode(self, predicted: np.ndarray) -> np.ndarray:
        """Return the result of a strategy's ``predict``."""
        return predicted[:, 0]

    def check_estimator(self, estimator: BaseEstimator) -> None:  # noqa: B027
        """Refuse a scikit-learn estimator that cannot predict this type."""

    def predict_with_estimator(
        self, fitted: BaseEstimator, X: object, columns: ColumnIndex = ALL_COLUMNS
    ) -> np.ndarray:
        """Return a fitted scikit-learn estimator's prediction in this type's form."""
        return np.asarray(fitted.predict(X), dtype=float).reshape(-1, 1)

    def compute_targets(self, y: np.ndarray) -> np.ndarray:
        """Express the outcome as columns of numbers, for linear algebra."""
        return y[..., None]

    def predict_null(self, y: np.ndarray) -> np.ndarray:
        """Return the prediction from no features, (..., 1, k)."""
        return self.compute_targets(y).mean(axis=-2, keepdims=True)

    def apply_link(self, predicted: np.ndarray) -> np.ndarray:
        """Map a prediction to the scale on which effects add."""
        return predicted

    def invert_link(self, linear: np.ndarray) -> np.ndarray:
        """Map values on the link scale to a prediction."""
        return linear

    def extract_linear_predictor(self, predicted: np.ndarray) -> np.ndarray:
        """Return the columns of the link that a model's coefficients produce."""
        return self.apply_link(predicted)

    def estimate_baseline(
        self, y: np.ndarray, linear: np.ndarray
    ) -> np.ndarray | float:
        """Return what must be added to a fitted linear predictor to give the link."""
        return 0.0

    def normalize(self, combined: np.ndarray) -> np.ndarray:
        """Turn any combination of predictions into a valid prediction."""
        return combined

    def restrict_for_scoring(self, y: np.ndarray) -> Self:
        """Return this type with no more prediction columns than a metric needs."""
        return self

    def prepare_test_outcome(
        self, training: np.ndarray, test: np.ndarray
    ) -> np.ndarray:
        """Return the test outcome in the form that the built-in metrics take."""
        return test

    @staticmethod
    def format_for_user_metric(
        y: np.ndarray, predicted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the arguments of a user's metric function."""
        return y, predicted[:, 0]

    def estimate_liability(self, y: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
        """Return the latent continuous outcome, and the scenario settings to match."""
        return y, {}

    def get_strata(self, y: np.ndarray) -> np.ndarray:
        """Return what a splitter sees of the outcome."""
        return y

    def find_required_samples(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """Return a mask for each kind of sample that a model needs, by description."""
        return {"the study": np.ones(y.shape[-1], dtype=bool)}

    def find_scarcest(
        self, y: np.ndarray, groups: np.ndarray | None
    ) -> ScarcestStratum:
        """Return the rarest required kind of sample, counted in groups if given."""
        strata = []
        for description, mask in self.find_required_samples(y).items():
            count = mask.sum() if groups is None else len(pd.unique(groups[mask]))
            strata.append(ScarcestStratum(int(count), description))
        return min(strata)

    def make_folds(
        self, y: np.ndarray, groups: np.ndarray | None, fold_count: int, seed: int = 0
    ) -> list[Split]:
        """Partition the samples into shuffled folds, stratified where that applies."""
        scarcest = self.find_scarcest(y, groups)
        if scarcest.unit_count < fold_count:
            unit = "samples" if groups is None else "groups"
            raise ValueError(
                f"{fold_count} folds need at least {fold_count} {unit}, but "
                f"{scarcest.description} has only {scarcest.unit_count}. Merge or drop "
                f"a rare class, collect more {unit}, or use fewer folds, as in cv=3."
            )
        strata = self.get_strata(y) if self.is_stratified else None
        return make_shuffled_folds(y.shape[-1], strata, groups, fold_count, seed)
