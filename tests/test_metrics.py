"""The metrics against scikit-learn's."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics

from omibench_lite.outcomes.inference import get_metric

FOR_NUMBERS = {
    "mse": metrics.mean_squared_error,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
}
FOR_PROBABILITIES = {
    "log_loss": metrics.log_loss,
    "brier": metrics.brier_score_loss,
    "auc": partial(metrics.roc_auc_score, multi_class="ovr"),
}
FOR_LABELS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
}


def assert_matches(name, y, predicted, reference, reference_input):
    """The score is scikit-learn's, and its SE is that of a jackknife."""
    metric = get_metric(name)
    rows = np.arange(len(y))
    assert metric.score(y, predicted) == pytest.approx(reference(y, reference_input))
    without = [metric.score(y[rows != i], predicted[rows != i]) for i in rows]
    se = np.linalg.norm(metric.compute_deviations(y, predicted, 0 * rows, rows))
    assert se == pytest.approx(np.std(without) * (len(y) - 1) ** 0.5, rel=0.06)


@pytest.mark.parametrize("name", FOR_NUMBERS)
def test_metrics_for_numbers(name):
    y, predicted = np.random.default_rng(1).normal(5, 1, size=(2, 80))
    assert_matches(name, y, predicted[:, None], FOR_NUMBERS[name], predicted)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", [*FOR_PROBABILITIES, *FOR_LABELS])
def test_metrics_for_classes_with_ties(name, classes):
    rng = np.random.default_rng(2)
    y = rng.integers(classes, size=80)
    predicted = rng.dirichlet(np.ones(classes), size=12)[rng.integers(12, size=80)]
    reference_input = predicted[:, 1] if classes == 2 else predicted
    if name in FOR_LABELS:
        reference_input = predicted.argmax(axis=1)
    assert_matches(
        name, y, predicted, (FOR_PROBABILITIES | FOR_LABELS)[name], reference_input
    )


def test_auc_compares_only_predictions_of_one_model():
    y = np.array([0, 1, 0, 1])
    risk = np.array([0.1, 0.2, 0.8, 0.9])
    predicted = np.column_stack([1 - risk, risk])
    assert get_metric("auc").score(y, predicted) == 0.75
    assert get_metric("auc").score(y, predicted, np.array([0, 0, 1, 1])) == 1


def test_unknown_and_directionless_metrics_are_refused():
    with pytest.raises(ValueError, match="metric.*'mse'.*'msee'"):
        get_metric("msee")
    with pytest.raises(ValueError, match="max_error.*ob.Metric"):
        get_metric(metrics.max_error)
