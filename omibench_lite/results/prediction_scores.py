"""Scores of held-out or cross-validated predictions.

Each score comes with a vector of deviations whose norm is its standard error. The
deviations of paired scores subtract as the scores do, so every contrast gets its
paired standard error from the same arithmetic.
"""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ..data.study import Study
from ..outcomes.base import OutcomeType
from ..outcomes.inference import get_metric
from ..outcomes.metrics import (
    BuiltInMetric,
    Metric,
    compute_unit_deviations,
    group_rows_by_split,
)
from ..utils.tables import Table, make_table
from .captions import describe_interval, describe_panel, join_sentences
from .intervals import Interval, IntervalMethod, ScoreKey, Weights, compute_t_quantile
from .score_store import ScoreStore, list_blocks


class SplitOutcomes(NamedTuple):
    """The encoded outcomes on both sides of a split, and the rows that are tested."""

    training: np.ndarray
    test: np.ndarray
    test_rows: np.ndarray


@dataclass(eq=False)
class ScoredSamples:
    """The predictions that are scored. Each array has an entry for each prediction.

    Attributes:
        positions: Which of all the splits' predictions these are.
        observed: The outcome, as metrics take it.
        null_prediction: The prediction from no features.
        rows: The sample's row in the tested study.
        split: The index of the split.
        unit: The index of the independent unit: the sample, or its group.
    """

    positions: np.ndarray | slice
    observed: np.ndarray
    null_prediction: np.ndarray
    rows: np.ndarray
    split: np.ndarray
    unit: np.ndarray

    @classmethod
    def from_splits(
        cls,
        splits: Sequence[SplitOutcomes],
        outcome_type: OutcomeType,
        groups: np.ndarray | None,
    ) -> Self:
        """Concatenate the test samples of all the splits."""
        rows = np.concatenate([each.test_rows for each in splits])
        split = np.arange(len(splits)).repeat([len(each.test_rows) for each in splits])
        observed = [
            outcome_type.prepare_test_outcome(s.training, s.test) for s in splits
        ]
        null = np.vstack([outcome_type.predict_null(each.training) for each in splits])
        unit = pd.factorize(rows if groups is None else groups[rows])[0]
        return cls(
            slice(None), np.concatenate(observed), null[split], rows, split, unit
        )

    def select(self, is_selected: np.ndarray) -> ScoredSamples:
        """Return the predictions of the study's rows that a mask selects."""
        positions = np.flatnonzero(is_selected[self.rows])
        return ScoredSamples(
            positions,
            self.observed[positions],
            self.null_prediction[positions],
            self.rows[positions],
            self.split[positions],
            pd.factorize(self.unit[positions])[0],
        )

    @cached_property
    def unit_count(self) -> int:
        """The number of independent units."""
        return int(self.unit.max(initial=-1)) + 1

    @cached_property
    def sample_count(self) -> int:
        """The number of distinct samples."""
        return len(np.unique(self.rows))


@dataclass(eq=False)
class ScoreSummary:
    """One model's score on some samples, from a single pass of the metric.

    Attributes:
        score: The overall score.
        deviations: A vector over independent units, whose norm is the SE.
        sample_deviations: The same as if grouped samples were independent, for a
            built-in metric.
        by_split: The score within each split, once it has been asked for.
    """

    score: float
    deviations: np.ndarray
    sample_deviations: np.ndarray
    by_split: np.ndarray | None = field(default=None, init=False)


class PredictionScores(ScoreStore):
    """Keeps every test prediction, so that contrasts are paired sample by sample.

    Attributes:
        y: The outcome of the tested study.
        samples: The predictions that this view scores.
        measured: For each block that some test samples lack, a mask of the others.
    """

    repeat_name = "split"

    def __init__(
        self,
        tested: Study,
        outcome_type: OutcomeType,
        metric: str | Metric | None,
        design: str,
        *methods: IntervalMethod,
    ) -> None:
        metric = get_metric(metric or outcome_type.default_metric, outcome_type.name)
        super().__init__(metric, design, *methods)
        self.y = tested.y.copy()
        self.units = tested.units
        self.outcome_type = outcome_type
        self.measured: dict[str, np.ndarray] = {}

    @abstractmethod
    def predict_splits(self, keys: list[ScoreKey]) -> list[list[np.ndarray]]:
        """Return, for each split, the test predictions of each key."""

    def set_samples(
        self, splits: Sequence[SplitOutcomes], groups: np.ndarray | None
    ) -> None:
        """Define the test samples of every split, and discard the scores of others."""
        self.samples = ScoredSamples.from_splits(splits, self.outcome_type, groups)
        self._samples_by_blocks = {tuple[str, ...](): self.samples}
        self._summaries: dict[tuple[ScoredSamples, ScoreKey], ScoreSummary] = {}
        self._null_scores: dict[ScoredSamples, float] = {}
        if self.samples.unit_count < 2:
            raise ValueError(
                "A confidence interval needs at least 2 test samples or groups; got "
                f"{self.samples.unit_count}."
            )

    def with_metric(self, metric: str | Metric | None) -> Self:
        """Return a copy that shares the predictions, and scores them by ``metric``."""
        store = copy(self)
        default = self.outcome_type.default_metric
        store.metric = get_metric(metric or default, self.outcome_type.name)
        store._summaries = {}
        store._null_scores = {}
        return store

    def restrict_to_measured(self, blocks: Iterable[str]) -> Self:
        """Return a view that scores only the samples that have all of ``blocks``."""
        required = set(blocks)
        incomplete = tuple(block for block in self.measured if block in required)
        if not incomplete:
            return self
        if incomplete not in self._samples_by_blocks:
            is_measured = np.all([self.measured[block] for block in incomplete], axis=0)
            everyone = self._samples_by_blocks[()]
            self._samples_by_blocks[incomplete] = everyone.select(is_measured)
        view = copy(self)
        view.samples = self._samples_by_blocks[incomplete]
        count = view.samples.sample_count
        if view.samples.unit_count < 2:
            raise ValueError(
                "A contrast is scored on the samples that have all its blocks, but "
                f"only {count} have {describe_panel(incomplete)}. Use alone() or "
                "addition(), or leave out one of these blocks."
            )
        view.design += (
            f" Scored on the {count:,} samples that have {describe_panel(incomplete)}."
        )
        return view

    def tabulate_contrasts(self, rows: Mapping[str, Weights], quantity: str) -> Table:
        """Score each contrast on the samples that have the blocks of its models."""
        views = {
            block: self.restrict_to_measured(list_blocks(weights))
            for block, weights in rows.items()
        }
        first_view = next(iter(views.values()))
        axis = f"Improvement in {self.label}"
        if all(view.samples is first_view.samples for view in views.values()):
            return first_view.tabulate(rows, "block", quantity, axis)
        self.require(key for weights in rows.values() for key in weights)
        frame = pd.DataFrame(
            [
                view.compute_row(rows[block]) | {"samples": view.samples.sample_count}
                for block, view in views.items()
            ],
            pd.Index(list(views), name="block"),
        )
        caption = join_sentences(
            quantity,
            self.design,
            "Each row is scored on the samples that have the blocks of its models.",
            *dict.fromkeys(view.interval for view in views.values()),
        )
        return make_table(frame, caption, axis=axis)

    def compute_results(self, keys: list[ScoreKey]) -> dict[ScoreKey, np.ndarray]:
        """Return each key's predictions, concatenated over the splits."""
        by_key = zip(*self.predict_splits(keys), strict=True)
        return dict(zip(keys, map(np.concatenate, by_key), strict=True))

    def get_predictions(self, key: ScoreKey) -> np.ndarray:
        """Return the predictions that this view scores."""
        return self.get_result(key)[self.samples.positions]

    def get_score(self, key: ScoreKey) -> float:
        """Return the score over all splits."""
        if isinstance(self.metric, BuiltInMetric):
            return self.get_summary(key).score
        return self._compute_score(key)  # without the bootstrap of a user's metric

    def get_null_score(self) -> float:
        """Return the score of predictions from no features, which may be NaN."""
        samples = self.samples
        if samples not in self._null_scores:
            self._null_scores[samples] = self.metric.score(
                samples.observed, samples.null_prediction, samples.split
            )
        return self._null_scores[samples]

    def get_summary(self, key: ScoreKey) -> ScoreSummary:
        """Return a score with its deviations, computing them on first use."""
        if (self.samples, key) not in self._summaries:
            self._summaries[self.samples, key] = self._compute_summary(key)
        return self._summaries[self.samples, key]

    def combine_by_repeat(self, weights: Weights) -> pd.Series:
        """Return a linear combination of scores within each split."""
        terms = [weight * self._score_splits(key) for key, weight in weights.items()]
        return pd.Series(np.sum(terms, axis=0), np.unique(self.samples.split))

    def compute_variance(self, weights: Weights, *, by_sample: bool = False) -> float:
        """Return a combination's variance over independent units, or ``by_sample``."""
        total = np.zeros(1)
        for key, weight in weights.items():
            summary = self.get_summary(key)
            deviations = summary.sample_deviations if by_sample else summary.deviations
            total = total + weight * deviations
        return float(total @ total)

    def combine_by_sample(self, weights: Weights) -> pd.Series | None:
        """Combine each sample's mean term, or return ``None`` for a user's metric."""
        metric = self.metric
        if not isinstance(metric, BuiltInMetric):
            return None
        samples = self.samples
        terms = [
            weight
            * metric.compute_terms(
                samples.observed, self.get_predictions(key), samples.split
            )
            for key, weight in weights.items()
        ]
        means = pd.Series(np.sum(terms, axis=0)).groupby(samples.rows).mean()
        return means.set_axis(self.y.index[means.index].rename("sample"))

    def _compute_score(self, key: ScoreKey) -> float:
        predicted = self.get_predictions(key)
        score = self.metric.score(self.samples.observed, predicted, self.samples.split)
        return self._check_defined(score)

    def _compute_summary(self, key: ScoreKey) -> ScoreSummary:
        samples = self.samples
        arguments = (samples.observed, self.get_predictions(key), samples.split)
        if not isinstance(self.metric, BuiltInMetric):
            score = self._compute_score(key)
            deviations = self.metric.compute_deviations(*arguments, samples.unit)
            return ScoreSummary(score, deviations, deviations)
        terms = self.metric.compute_terms(*arguments)
        score = self._check_defined(float(terms.mean()))
        deviations = compute_unit_deviations(terms, samples.unit)
        if samples.unit_count == samples.sample_count:
            return ScoreSummary(score, deviations, deviations)
        by_sample = compute_unit_deviations(terms, pd.factorize(samples.rows)[0])
        return ScoreSummary(score, deviations, by_sample)

    def _score_splits(self, key: ScoreKey) -> np.ndarray:
        summary = self.get_summary(key)
        if summary.by_split is None:
            observed = self.samples.observed
            predicted = self.get_predictions(key)
            parts = group_rows_by_split(self.samples.split, len(observed))
            scores = [self.metric.score(observed[i], predicted[i]) for i in parts]
            summary.by_split = np.array(scores)
        return summary.by_split

    def _check_defined(self, score: float) -> float:
        if not np.isfinite(score):
            raise ValueError(
                f"{self.metric.name} is undefined in these splits. It may need "
                "different outcomes within each split (use the default folds), a "
                "value for constant predictions, or a learner with survival curves."
            )
        return score


@dataclass(frozen=True)
class HeldOutInterval(IntervalMethod[PredictionScores]):
    """The t interval over test samples or groups, for models that stay fixed."""

    is_grouped: bool
    name = "t"

    def compute(self, store: PredictionScores, weights: Weights) -> Interval:
        """Use the paired deviations."""
        se = store.compute_variance(weights) ** 0.5
        unit_count = store.samples.unit_count
        t = compute_t_quantile(unit_count, store.level)
        half_width = t * se
        if isinstance(store.metric, BuiltInMetric) and store.metric.is_thresholded:
            # No changed prediction is compatible with some: Wilson's bound on 0 of n.
            half_width = max(half_width, t**2 / (unit_count + t**2))
        return Interval(se, half_width, half_width)

    def describe(self, store: PredictionScores) -> str:
        """Say that the training set is fixed."""
        units = "groups" if self.is_grouped else "samples"
        return describe_interval(
            store.level,
            f"test {units}: it is about these fitted models, and leaves out the "
            "variation between training sets",
        )
