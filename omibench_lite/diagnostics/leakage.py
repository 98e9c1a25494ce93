"""Whether anything about held-out samples reaches the fitted workflow."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from ..data.encoding import select_numeric
from ..data.study import Study
from ..evaluation.study_splits import encode_study, plan_cross_validation
from ..learners.block_data import BlockData, TrainingData
from ..strategies.base import Strategy
from ..strategies.estimator_adapter import adapt_estimators, resolve_declared_outcome
from ..utils.splitting import CrossValidation
from ..utils.tables import Table, make_table

#: Takes a training study and a test study, and returns the test predictions.
type Workflow = Callable[[Study, Study], ArrayLike]

# Large enough to move any statistic that is computed over the held-out samples.
PERTURBATION_SD = 3
# Predictions above this quantile count as high; an uneven division also moves the mean.
HIGH_PREDICTION_QUANTILE = 0.3
# A relative change below this is rounding error.
RELATIVE_TOLERANCE = 1e-9


def audit_leakage(
    workflow: BaseEstimator | Workflow,
    study: Study,
    *,
    outcome: str | None = None,
    cv: CrossValidation = None,
    random_state: int = 0,
) -> Table:
    """Perturb held-out data, and see whether predictions for untouched samples move.

    The audit cannot see what was done to the data before they became ``study``. See
    :doc:`/notebooks/08_diagnostics`.

    Args:
        workflow: An estimator, or a function ``(train, test) -> predictions`` of two
            studies that holds every step, from filtering on.
        study: The study to split.
        outcome: The type of outcome, as in :class:`Strategy`.
        cv: As in :func:`evaluate_subsets`. Only its first split is used.
        random_state: The seed of the split and of the perturbation.

    Returns:
        The ``largest change`` in a prediction, and whether it ``passed``, after
        perturbing nothing, the held-out outcomes and half of the held-out samples'
        features.

    Raises:
        ValueError: If fewer than 2 samples are held out, or ``workflow`` does not
            return numbers for each test sample.

    Example:
        >>> import omibench_lite as ob
        >>> def predict_mean(train, test):
        ...     return [(train.y.mean() + test.y.mean()) / 2] * len(test)
        >>> study = ob.BASELINE.sample(50, random_state=0)
        >>> ob.audit_leakage(predict_mean, study).query("not passed").index.tolist()
        ['held-out outcomes']
    """
    models = {"workflow": workflow} if hasattr(workflow, "fit") else {}
    declared = resolve_declared_outcome(models, outcome) if models else outcome
    data = encode_study(study, declared)
    train_rows, test_rows = plan_cross_validation(study, data, cv, random_state).splits[
        0
    ]
    if len(test_rows) < 2:
        raise ValueError(f"The audit needs 2 held-out samples; got {len(test_rows)}.")
    if models:
        strategies = adapt_estimators(models, data.outcome_type.name, (), study.blocks)
        workflow = partial(_run_strategy, strategies["workflow"], data, train_rows)
    is_perturbed = np.arange(len(test_rows)) % 2 == 1

    def predict(test: Study) -> np.ndarray:
        # Each call gets new studies, since a workflow may edit them.
        return _check_predictions(
            workflow(study.take(train_rows), test), len(test_rows)
        )

    original = predict(study.take(test_rows))

    def measure_change(test: Study) -> float:
        return float(np.abs(predict(test) - original)[~is_perturbed].max())

    changes = {"nothing": measure_change(study.take(test_rows))}

    # Outcomes that overshoot the predictions favour the least regularised model, and
    # opposite ones the most. One of the two must move a choice made on the test set.
    targets = data.outcome_type.compute_targets(data.y)[:, -1]
    is_high = original[:, -1] > np.quantile(original[:, -1], HIGH_PREDICTION_QUANTILE)
    outcome_changes = []
    for gets_maximum in (is_high, ~is_high):
        test = study.take(test_rows)
        donor_rows = np.where(gets_maximum, targets.argmax(), targets.argmin())
        test.y = study.y.iloc[donor_rows].set_axis(test.y.index)
        outcome_changes.append(measure_change(test))
    changes["held-out outcomes"] = max(outcome_changes)

    generator = np.random.default_rng(random_state)
    test = study.take(test_rows)
    for name, frame in test.blocks.items():
        test.blocks[name] = perturb_features(frame, is_perturbed, generator)
    changes["held-out features"] = measure_change(test)

    largest = pd.Series(changes).rename_axis("spoiled")
    passed = largest <= RELATIVE_TOLERANCE * np.abs(original).max()
    return make_table(
        pd.DataFrame({"largest change": largest.mask(passed, 0.0), "passed": passed}),
        "The change in predictions for held-out samples whose features were left alone."
        " Any change is a leak; if even 'nothing' fails, seed the workflow first.",
    )


def perturb_features(
    frame: pd.DataFrame, is_perturbed: np.ndarray, generator: np.random.Generator
) -> pd.DataFrame:
    """Add positive noise to the numeric features of the rows that a mask selects."""
    numeric = select_numeric(frame).astype(float)
    scale = PERTURBATION_SD * numeric.std().fillna(0).replace(0, 1).to_numpy()
    noise = scale * np.abs(generator.standard_normal(numeric.shape))
    noise[~is_perturbed] = 0
    text = frame.drop(columns=numeric.columns)
    return pd.concat([numeric + noise, text], axis=1)[frame.columns]


def _run_strategy(
    strategy: Strategy, data: TrainingData, rows: np.ndarray, train: Study, test: Study
) -> np.ndarray:
    new = BlockData.from_reference(data.tables, test.blocks)
    new.is_external = False  # its scale is perturbed on purpose
    return strategy.train(data.part(rows), list(train.blocks)).predict(new)


def _check_predictions(values: ArrayLike, sample_count: int) -> np.ndarray:
    predicted = np.asarray(values)
    if predicted.shape[:1] != (sample_count,) or predicted.dtype.kind not in "biuf":
        raise ValueError(
            "workflow must return a number or probabilities for each of the "
            f"{sample_count} test samples; got {predicted.dtype} {predicted.shape}."
        )
    return np.nan_to_num(predicted.astype(float)).reshape(sample_count, -1)
