"""What a metric is: a function of predictions, with its direction and units."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..utils.validation import check_choice
from .base import OUTCOME_TYPES

# Enough for a standard error within about 5%.
BOOTSTRAP_RESAMPLE_COUNT = 200
# With fewer valid resamples than this, the metric fails on too many to be trusted.
MIN_VALID_RESAMPLE_COUNT = 50

#: For each prediction, the index of the fitted model that made it; ``None`` for one.
type SplitIndex = np.ndarray | None


@dataclass(frozen=True)
class Metric:
    """A metric of your own. It is computed within each split, and averaged.

    See :doc:`/notebooks/10_binary_outcomes`.

    Args:
        name: The name for captions. It has no effect on any number.
        function: Takes ``(y, prediction)`` and returns one number, as scikit-learn's
            metrics do. For classes, ``y`` holds codes in the sorted order of the
            labels, and ``prediction`` the probability of code 1 or, past two classes,
            a column for each. For survival, they hold records of event and time, and
            risk scores.
        greater_is_better: The direction of the metric.
        outcome: ``"continuous"``, ``"classes"`` or ``"survival"``.
        units: The units for captions; ``{}`` stands for the outcome's units.
        limits: The lowest and highest possible scores.

    Raises:
        ValueError: If ``outcome`` is not one of those types.

    Example:
        >>> import omibench_lite as ob
        >>> from sklearn.metrics import median_absolute_error
        >>> ob.Metric("median error", median_absolute_error, False).greater_is_better
        False
    """

    name: str
    function: Callable[..., float | np.ndarray]
    greater_is_better: bool
    outcome: str = "continuous"
    units: str = "its own units"
    limits: tuple[float, float] = (-np.inf, np.inf)

    def __post_init__(self) -> None:
        check_choice("outcome", self.outcome, OUTCOME_TYPES)

    @property
    def sign(self) -> int:
        """The factor that makes "with a block minus without" positive if it helps."""
        return 1 if self.greater_is_better else -1

    def score(
        self, y: np.ndarray, predicted: np.ndarray, split: SplitIndex = None
    ) -> float:
        """Score predictions, (n, k), of which ``split`` tells the fitted model."""
        y, predicted = OUTCOME_TYPES[self.outcome].format_for_user_metric(y, predicted)
        parts = group_rows_by_split(split, len(y))
        try:
            scores = [float(self.function(y[rows], predicted[rows])) for rows in parts]
        except Exception as error:
            raise ValueError(
                f"The metric {self.name!r} failed: {error!r}. It is given one split's "
                f"outcomes (such as {y[0]}) and predictions (such as "
                f"{predicted[0].round(3)}), and must return one number; see Metric."
            ) from error
        return float(np.average(scores, weights=[len(rows) for rows in parts]))

    def compute_deviations(
        self, y: np.ndarray, predicted: np.ndarray, split: np.ndarray, unit: np.ndarray
    ) -> np.ndarray:
        """Return a vector whose norm is the standard error, by resampling units."""
        generator = np.random.default_rng(0)  # the same resamples for every model
        scores = np.full(BOOTSTRAP_RESAMPLE_COUNT, np.nan)
        for resample in range(BOOTSTRAP_RESAMPLE_COUNT):
            counts = generator.poisson(1, unit.max() + 1)
            rows = np.arange(len(y)).repeat(counts[unit])
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                scores[resample] = self.score(y[rows], predicted[rows], split[rows])
        valid_count = np.isfinite(scores).sum()
        if valid_count < MIN_VALID_RESAMPLE_COUNT:
            raise ValueError(f"{self.name} needs larger splits. Use fewer folds.")
        return np.nan_to_num(scores - np.nanmean(scores)) / valid_count**0.5


@dataclass(frozen=True, kw_only=True)
class BuiltInMetric(Metric):
    """A metric whose ``function(y, predicted, split)`` gives each prediction a term.

    The mean term is the score, and the terms' spread gives its standard error. They
    are the individual losses if there are any, and otherwise the influence function.

    Attributes:
        variance_slope: (a, b) if, as for a smooth loss, an estimated gain has the
            variance gain × (a × score + b) / n.
        is_mean_loss: Whether each term depends on its own sample alone.
        is_thresholded: Whether it scores the most probable class, not probabilities.
    """

    variance_slope: tuple[float, float] | None = None
    is_mean_loss: bool = False
    is_thresholded: bool = False

    def __post_init__(self) -> None:
        pass  # it is created before its outcome type is registered

    def compute_terms(
        self, y: np.ndarray, predicted: np.ndarray, split: SplitIndex = None
    ) -> np.ndarray:
        """Return each prediction's term."""
        with np.errstate(invalid="ignore", divide="ignore"):  # a class may be absent
            return np.asarray(self.function(y, predicted, split))

    def score(
        self, y: np.ndarray, predicted: np.ndarray, split: SplitIndex = None
    ) -> float:
        """Return the mean term."""
        return float(self.compute_terms(y, predicted, split).mean())

    def compute_deviations(
        self, y: np.ndarray, predicted: np.ndarray, split: np.ndarray, unit: np.ndarray
    ) -> np.ndarray:
        """Return a vector whose norm is the standard error, from the terms."""
        return compute_unit_deviations(self.compute_terms(y, predicted, split), unit)


def compute_unit_deviations(terms: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Return a vector whose norm is the SE of a mean over independent units."""
    totals = np.bincount(unit, terms - terms.mean())
    return totals / len(terms) * np.sqrt(len(totals) / (len(totals) - 1))


def group_rows_by_split(split: SplitIndex, row_count: int) -> list[np.ndarray]:
    """Return the indices of each split's predictions, which are consecutive."""
    if split is None:
        return [np.arange(row_count)]
    return np.split(np.arange(row_count), np.flatnonzero(np.diff(split)) + 1)


def linearize_ratio(
    numerator: np.ndarray, denominator: np.ndarray, samples_per_term: int = 1
) -> np.ndarray:
    """Return the terms of a ratio of sums, whose summands may involve two samples."""
    ratio = numerator.sum() / denominator.sum()
    influence = (numerator - ratio * denominator) / denominator.mean()
    return ratio + samples_per_term * influence
