"""Outcomes that are classes."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator

from ..solvers.losses import LogisticLoss, Loss, compute_probabilities
from ..utils.validation import format_items
from .base import ALL_COLUMNS, ColumnIndex, Outcome, OutcomeType
from .metrics import BuiltInMetric, SplitIndex, group_rows_by_split, linearize_ratio

#: More distinct values than this are taken as amounts.
MAX_CLASS_COUNT = 20
# Keeps the log odds of a learner that predicts 0 or 1, such as a tree, within ±14.
MIN_LINK_PROBABILITY = 1e-6
# Predictions that agree to this many decimals differ by rounding error only.
TIE_DECIMALS = 12


def _compute_log_losses(
    y: np.ndarray, predicted: np.ndarray, split: SplitIndex
) -> np.ndarray:
    return -np.log(predicted[np.arange(len(y)), y].clip(np.finfo(float).eps))


def _compute_brier_losses(
    y: np.ndarray, predicted: np.ndarray, split: SplitIndex
) -> np.ndarray:
    class_count = predicted.shape[1]
    total = np.square(predicted - np.eye(class_count)[y]).sum(axis=1)
    return total / 2 if class_count == 2 else total


def _mark_correct(
    y: np.ndarray, predicted: np.ndarray, split: SplitIndex
) -> np.ndarray:
    return (predicted.argmax(axis=1) == y).astype(float)


def _compute_recall_terms(
    y: np.ndarray, predicted: np.ndarray, split: SplitIndex
) -> np.ndarray:
    correct = _mark_correct(y, predicted, split)
    recalls = [
        linearize_ratio(np.where(y == code, correct, 0.0), y == code)
        for code in np.unique(y)
    ]
    return np.mean(recalls, axis=0)


def _compute_auc_terms(
    y: np.ndarray, predicted: np.ndarray, split: SplitIndex
) -> np.ndarray:
    """Count pairs within a split; past two classes, average each against the rest."""
    areas = []
    for code in [1] if predicted.shape[1] == 2 else np.unique(y):
        concordant_count = np.zeros(len(y))
        pair_count = np.zeros(len(y))
        for rows in group_rows_by_split(split, len(y)):
            is_case = y[rows] == code
            risk = predicted[rows, code].round(TIE_DECIMALS)
            for side, values in ((is_case, risk), (~is_case, -risk)):
                overall_rank = stats.rankdata(values)[side]
                concordant_count[rows[side]] = overall_rank - stats.rankdata(
                    values[side]
                )
                pair_count[rows[side]] = np.count_nonzero(~side)
        areas.append(linearize_ratio(concordant_count, pair_count, samples_per_term=2))
    return np.mean(areas, axis=0)


_make_loss_metric = partial(
    BuiltInMetric,
    greater_is_better=False,
    outcome="classes",
    limits=(0, np.inf),
    is_mean_loss=True,
)
_make_proportion_metric = partial(
    BuiltInMetric, greater_is_better=True, outcome="classes", limits=(0, 1)
)


@dataclass(frozen=True, eq=False)
class CategoricalOutcome(OutcomeType):
    """Labels, coded in sorted order and predicted as a probability for each."""

    labels: np.ndarray

    name = "classes"
    regression_name = "logistic regression"
    default_metric = "log_loss"
    headline_metric = "log_loss"
    is_stratified = True
    is_classification = True
    metrics = {
        "log_loss": _make_loss_metric(
            "log loss", _compute_log_losses, units="nats", variance_slope=(0, 2)
        ),
        "brier": _make_loss_metric(
            "Brier score",
            _compute_brier_losses,
            units="squared probability",
            variance_slope=(4, 0),
        ),
        "auc": _make_proportion_metric(
            "AUC", _compute_auc_terms, units="proportion of pairs"
        ),
        "accuracy": _make_proportion_metric(
            "accuracy",
            _mark_correct,
            units="proportion of samples",
            is_mean_loss=True,
            is_thresholded=True,
        ),
        "balanced_accuracy": _make_proportion_metric(
            "balanced accuracy",
            _compute_recall_terms,
            units="mean recall",
            is_thresholded=True,
        ),
    }

    @classmethod
    def matches(cls, y: Outcome) -> bool:
        """Match text, two distinct values, or a few whole numbers."""
        if y.ndim > 1:
            return False
        if not pd.api.types.is_numeric_dtype(y):
            return True
        levels = np.unique(y)
        if len(levels) <= 2:
            return True
        return len(levels) <= MAX_CLASS_COUNT and not (levels % 1).any()

    @classmethod
    def from_outcome(cls, y: Outcome) -> Self:
        """Learn the labels."""
        labels = np.unique(np.asarray(y))
        if len(labels) > MAX_CLASS_COUNT:
            raise ValueError(
                f"The outcome has {len(labels)} different values "
                f"({format_items(labels)}); classes are limited to {MAX_CLASS_COUNT}. "
                "If these are amounts, choose a metric and learner for numbers, such "
                "as 'mse'."
            )
        return cls(labels)

    @property
    def column_names(self) -> list[str]:
        """One probability for each label."""
        return [f"p({label})" for label in self.labels]

    def encode(self, y: Outcome) -> np.ndarray:
        """Convert labels to their indices."""
        values = y.to_numpy()
        codes = pd.Index(self.labels).get_indexer(pd.Index(values))
        if (codes < 0).any():
            unknown = format_items(pd.unique(values[codes < 0]))
            raise ValueError(
                f"The test set has the class {unknown}, which the training set "
                f"({format_items(self.labels)}) lacks. Code both alike."
            )
        return codes

    def make_loss(self, y: np.ndarray) -> Loss:
        """Return the logistic loss."""
        return LogisticLoss(y)

    def score(self, y: Outcome, decoded: np.ndarray) -> float:
        """Return the accuracy."""
        return float(np.mean(y.to_numpy() == decoded))

    def decode(self, predicted: np.ndarray) -> np.ndarray:
        """Return the most probable label."""
        return self.labels[predicted.argmax(axis=1)]

    def check_estimator(self, estimator: BaseEstimator) -> None:
        """Require ``predict_proba``."""
        if not hasattr(estimator, "predict_proba"):
            raise ValueError(
                f"{estimator!r} gives no class probabilities. Choose a classifier with "
                "predict_proba, or wrap this one in CalibratedClassifierCV."
            )

    def predict_with_estimator(
        self, fitted: BaseEstimator, X: object, columns: ColumnIndex = ALL_COLUMNS
    ) -> np.ndarray:
        """Return a column for each label, zero for one that training lacked."""
        known = np.asarray(fitted.predict_proba(X), dtype=float)
        if len(fitted.classes_) == len(self.labels):
            return known
        probabilities = np.zeros((len(known), len(self.labels)))
        probabilities[:, fitted.classes_] = known
        return probabilities

    def compute_targets(self, y: np.ndarray) -> np.ndarray:
        """Return one 0/1 column for each class."""
        return np.eye(len(self.labels))[y]

    def apply_link(self, predicted: np.ndarray) -> np.ndarray:
        """Return the log odds or, past two classes, centred log probabilities."""
        logs = np.log(predicted.clip(MIN_LINK_PROBABILITY))
        if logs.shape[1] == 2:
            return np.diff(logs)
        return logs - logs.mean(axis=1, keepdims=True)

    def invert_link(self, linear: np.ndarray) -> np.ndarray:
        """Return the probability of each class."""
        probabilities = compute_probabilities(linear.T).T
        if probabilities.shape[1] == 1:
            return np.hstack([1 - probabilities, probabilities])
        return probabilities

    def normalize(self, combined: np.ndarray) -> np.ndarray:
        """Make each row add up to one."""
        positive = combined.clip(1e-15)
        return positive / positive.sum(axis=1, keepdims=True)

    @staticmethod
    def format_for_user_metric(
        y: np.ndarray, predicted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Follow scikit-learn: for two classes, only the second one's probability."""
        return y, predicted[:, 1] if predicted.shape[1] == 2 else predicted

    def estimate_liability(self, y: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
        """Rescale 0/1 so that its covariances are those of a normal liability."""
        if len(self.labels) > 2:
            raise ValueError(
                f"A scenario has at most 2 classes; got {len(self.labels)}. Take one "
                f"against the rest, as in outcome == {str(self.labels[0])!r}."
            )
        prevalence = float(y.mean())
        density = stats.norm.pdf(stats.norm.ppf(prevalence))
        return y / density, {"prevalence": prevalence}

    def find_required_samples(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """Require every class."""
        labels = enumerate(self.labels)
        return {f"class {str(label)!r}": y == code for code, label in labels}
