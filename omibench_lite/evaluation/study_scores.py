"""Refitting models on every split of a study, and the intervals of cross-validation."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..data.study import Study
from ..learners.block_data import BlockData, TrainingData
from ..outcomes.base import OUTCOME_TYPES, ScarcestStratum
from ..outcomes.inference import get_metric
from ..outcomes.metrics import BuiltInMetric, Metric
from ..results.captions import describe_interval
from ..results.intervals import (
    Interval,
    IntervalMethod,
    ScoreKey,
    Weights,
    compute_t_quantile,
    compute_wilson_interval,
)
from ..results.prediction_scores import HeldOutInterval, PredictionScores, SplitOutcomes
from ..results.score_store import EvaluationIdentity
from ..solvers.losses import TINY
from ..strategies.base import Strategy
from ..strategies.estimator_adapter import adapt_estimators, resolve_declared_outcome
from ..utils.alignment import argsort_ids
from ..utils.parallel import run_tasks
from ..utils.splitting import CrossValidation, Split
from ..utils.validation import check_choice
from .study_splits import (
    SplitPlan,
    encode_study,
    encode_test_set,
    plan_cross_validation,
)

#: The fewest samples, groups or events with which coverage has been measured.
MIN_INDEPENDENT_UNITS = 8
# Splits are unbalanced if the training sets' class proportions, used as predictions,
# score worse than one constant prediction by this proportion of its score.
MAX_NULL_SCORE_DEFICIT = 0.15
_POPULATION = "studies of this size, for the expected result of the workflow"


@dataclass(frozen=True, kw_only=True)
class StudySettings:
    """How a study is evaluated; ``evaluate_subsets`` documents the fields."""

    metric: str | Metric | None = None
    test: Study | None = None
    cv: CrossValidation = None
    keep: Iterable[str] = ()
    seed: int = 0
    n_jobs: int = 1
    outcome: str | None = None


class StudyScores(PredictionScores):
    """The predictions of strategies that are refitted on each split of a study."""

    #: The store that holds the first of this one's splits, if any.
    _parent: StudyScores | None = None

    def __init__(
        self, study: Study, models: Mapping[str, BaseEstimator], settings: StudySettings
    ) -> None:
        test = settings.test
        if test is not None and settings.cv is not None:
            raise ValueError("Give either test or cv; got both.")
        declared = settings.outcome
        check_choice("outcome", declared, [None, *OUTCOME_TYPES])
        if settings.metric:
            declared = get_metric(settings.metric, declared).outcome
        self.training = encode_study(study, resolve_declared_outcome(models, declared))
        outcome_type = self.training.outcome_type
        self.study = study.select(study.blocks)
        self.seed = settings.seed
        self.n_jobs = settings.n_jobs
        self.models = adapt_estimators(
            models, outcome_type.name, settings.keep, study.blocks
        )
        methods: list[IntervalMethod]
        if test is None:
            self.test = self.training.take(self.training.rows)
            self._test_y = self.training.y
            self._test_groups = self.training.groups
            plan = plan_cross_validation(study, self.training, settings.cv, self.seed)
            methods = [WilsonInterval(), NadeauBengioInterval()]
        else:
            self.test = encode_test_set(study, self.training, test)
            self._test_y = outcome_type.encode(test.y)
            self._test_groups = None if test.groups is None else test.groups.to_numpy()
            plan = SplitPlan(
                [(argsort_ids(study.y.index), self.test.rows)],
                f"Trained on {study.size}, tested on a held-out set of {test.size}.",
            )
            methods = [HeldOutInterval(test.groups is not None)]
        tested = study if test is None else test
        super().__init__(tested, outcome_type, settings.metric, "", *methods)
        for block in study.blocks:
            is_measured = self.test.find_measured(block)
            if not is_measured.all():
                self.measured[block] = is_measured
        self._set_plan(plan)
        self._check_class_balance()

    def get_identity(self) -> EvaluationIdentity:
        """Return the tested IDs, their outcomes, and the IDs in each split."""
        rows = self.samples.rows
        training_ids = self.study.y.index
        test_ids = self.y.index
        return EvaluationIdentity(
            individuals=set(test_ids[rows]),
            outcome=set(pd.DataFrame(self.y).iloc[rows].itertuples()),
            splits=[
                (set(training_ids[train]), set(test_ids[test]))
                for train, test in self.plan.splits
            ],
        )

    def predict_splits(self, keys: list[ScoreKey]) -> list[list[np.ndarray]]:
        """Fit each key's model on each split, and predict the test rows."""
        task = partial(_predict_split, self.models, keys, self.training, self.test)
        if self._parent is None:
            return run_tasks(task, self.plan.splits, self.n_jobs)
        self._parent.require(keys)
        earlier = [self._parent.get_result(key) for key in keys]
        added_splits = self.plan.splits[len(self._parent.plan.splits) :]
        return [earlier, *run_tasks(task, added_splits, self.n_jobs)]

    def with_metric(self, metric: str | Metric | None) -> Self:
        """Return a copy that shares the predictions, and scores them by ``metric``."""
        store = super().with_metric(metric)
        store._check_class_balance()
        return store

    def with_repeats(self, repeat_count: int) -> Self:
        """Return a copy with more random partitions, which reuses this store's fits."""
        fold_count = len(self.plan.splits) // (self.plan.repeat_count or 1)
        store = copy(self)
        store._parent = self
        store._results = {}
        store._set_plan(
            plan_cross_validation(
                self.study, self.training, fold_count, self.seed, repeat_count
            )
        )
        return store

    def find_scarcest(self) -> ScarcestStratum:
        """Return the rarest required kind of sample among those that are scored."""
        rows = np.flatnonzero(np.bincount(self.samples.rows))  # np.unique, but faster
        groups = None if self._test_groups is None else self._test_groups[rows]
        return self.outcome_type.find_scarcest(self._test_y[rows], groups)

    def _set_plan(self, plan: SplitPlan) -> None:
        self.plan = plan
        self.design = plan.description
        outcomes = [
            SplitOutcomes(self.training.y[train], self._test_y[test], test)
            for train, test in plan.splits
        ]
        self.set_samples(outcomes, self._test_groups)

    def _check_class_balance(self) -> None:
        metric = self.metric
        samples = self.samples
        is_safe = isinstance(metric, BuiltInMetric) and not metric.is_thresholded
        if (
            is_safe
            or not self.outcome_type.is_classification
            or not samples.split.any()
        ):
            return
        # The commonest class in a training set is the one that its test fold lacks.
        null = samples.null_prediction
        constant = np.broadcast_to(null.mean(axis=0), null.shape)
        constant_score = metric.score(samples.observed, constant, samples.split)
        null_score = metric.score(samples.observed, null, samples.split)
        deficit = metric.sign * (constant_score - null_score)
        class_counts = pd.Series(samples.observed).groupby(samples.split).nunique()
        has_pure_folds = class_counts.median() == 1
        if has_pure_folds or deficit > MAX_NULL_SCORE_DEFICIT * abs(constant_score):
            raise ValueError(
                f"These splits do not balance the classes, so by {metric.name} even "
                "noise would seem to help. Use metric='log_loss', or the default folds "
                "if there are no groups."
            )


def _predict_split(
    models: Mapping[str, Strategy],
    keys: list[ScoreKey],
    study_data: TrainingData,
    test_data: BlockData,
    split: Split,
) -> list[np.ndarray]:
    train_rows, test_rows = split
    training = study_data.part(train_rows)
    new = test_data.take(test_rows)
    return [
        models[key.strategy].train(training, key.blocks).predict(new) for key in keys
    ]


class NadeauBengioInterval(IntervalMethod[StudyScores]):
    """The corrected resampled t interval of Nadeau and Bengio (2003)."""

    name = "nadeau-bengio"

    def compute(self, store: StudyScores, weights: Weights) -> Interval:
        """Inflate the variance between splits for their shared training rows."""
        by_split = store.combine_by_repeat(weights).to_numpy()
        ratio = np.mean([len(test) / len(train) for train, test in store.plan.splits])
        se = by_split.std(ddof=1) * (1 / len(by_split) + ratio) ** 0.5
        return Interval.from_se(se, len(by_split), store.level)

    def describe(self, store: StudyScores) -> str:
        """Name the source."""
        sentence = describe_interval(store.level, _POPULATION)
        return f"{sentence} It is Nadeau and Bengio's (2003)."


class WilsonInterval(IntervalMethod[StudyScores]):
    """An interval whose variance grows with the gain, after Wilson (1927)."""

    name = "wilson"

    def compute(self, store: StudyScores, weights: Weights) -> Interval | None:
        """Return the interval, or ``None`` with too few independent units."""
        if store.find_scarcest().unit_count < MIN_INDEPENDENT_UNITS:
            return None
        variance = store.compute_variance(weights)
        t = compute_t_quantile(store.samples.unit_count, store.level)
        slope = self._estimate_slope(store, weights, variance)
        by_size = sorted(weights, key=lambda key: len(key.blocks))
        smallest = by_size[0]
        largest = by_size[-1]
        is_nested = smallest.strategy == largest.strategy and (
            set(smallest.blocks) < set(largest.blocks)
        )
        # The law of the variance holds for a smooth loss, and for nested models.
        if not is_nested or _get_variance_slope(store.metric) is None:
            return compute_wilson_interval(variance, slope, 0, t)
        direction = np.sign(weights[largest]) * store.metric.sign
        gain = max(direction * store.combine_scores(weights), 0)
        interval = compute_wilson_interval(variance, slope, gain, t)
        return interval if direction > 0 else interval.mirror()

    def describe(self, store: StudyScores) -> str:
        """Say what the interval is over, or why there is none."""
        scarcest = store.find_scarcest()
        if scarcest.unit_count >= MIN_INDEPENDENT_UNITS:
            return describe_interval(store.level, _POPULATION)
        return (
            f"No confidence interval is given: {scarcest.description} has "
            f"{scarcest.unit_count} independent samples or groups, and a valid one "
            f"needs {MIN_INDEPENDENT_UNITS}."
        )

    @staticmethod
    def _estimate_slope(store: StudyScores, weights: Weights, variance: float) -> float:
        """Return the variance of an estimated gain per unit of true gain."""
        samples = store.samples
        magnitudes = np.abs(list(weights.values()))
        scores = [store.get_summary(key).score for key in weights]
        score = float(np.average(scores, weights=magnitudes))
        effective_size: float = samples.unit_count
        is_grouped = samples.unit_count < samples.sample_count
        if is_grouped and isinstance(store.metric, BuiltInMetric):
            ungrouped = store.compute_variance(weights, by_sample=True)
            size = samples.sample_count * ungrouped / max(variance, TINY)
            effective_size = np.clip(size, samples.unit_count, samples.sample_count)
        coefficients = _get_variance_slope(store.metric)
        if coefficients is not None:
            return float(coefficients[0] * score + coefficients[1]) / effective_size
        # A proportion of pairs or samples moves with the root of the information.
        variances = [store.compute_variance({key: 1}) for key in weights]
        score_variance = float(np.average(variances, weights=magnitudes))
        if store.outcome_type.is_stratified:
            score_variance = max(score_variance, score * (1 - score) / effective_size)
        lead = store.metric.sign * (score - store.get_null_score())
        lead = max(np.nan_to_num(lead), 0)
        return float(2 * score_variance / (lead + 2 * score_variance**0.5 + TINY))


def _get_variance_slope(metric: Metric) -> tuple[float, float] | None:
    return metric.variance_slope if isinstance(metric, BuiltInMetric) else None
