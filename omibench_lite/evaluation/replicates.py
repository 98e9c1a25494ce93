"""Scores from a scenario, over paired simulated studies."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from ..learners.block_data import TrainingData
from ..outcomes.inference import get_metric
from ..outcomes.metrics import Metric
from ..results.comparison import Comparison
from ..results.intervals import ScoreKey
from ..results.score_store import EvaluationIdentity, ReplicateInterval, ScoreStore
from ..results.subsets import Subsets
from ..simulation.sampling import Draw, make_feature_tables
from ..simulation.scenario import Scenario
from ..strategies.estimator_adapter import (
    adapt_estimators,
    describe_model,
    resolve_declared_outcome,
)
from ..utils.parallel import run_tasks
from ..utils.validation import check_count, check_type, resolve_seed

# Enough values and replicates to spread the overhead of each NumPy call.
VALUES_PER_BATCH = 1_000_000
MAX_BATCH_SIZE = 100
# An allowance for a sample's outcome and latent values, beside its features.
EXTRA_VALUES_PER_SAMPLE = 5
MIN_TRAINING_SAMPLE_COUNT = 5


@dataclass(frozen=True)
class ReplicateSettings:
    """The size and seed of a simulation; ``benchmark`` documents the fields."""

    n_train: int
    n_test: int
    replicates: int
    seed: int
    n_jobs: int

    def __post_init__(self) -> None:
        check_count("n_train", self.n_train, MIN_TRAINING_SAMPLE_COUNT)
        check_count("n_test", self.n_test, 1)
        check_count("replicates", self.replicates, 2)


class ReplicateScores(ScoreStore):
    """Each key's test score in each replicate."""

    def __init__(
        self,
        scenario: Scenario,
        models: Mapping[str, BaseEstimator],
        metric: str | Metric,
        keep: Iterable[str],
        settings: ReplicateSettings,
    ) -> None:
        outcome = scenario.outcome_type.name
        resolve_declared_outcome(models, outcome)
        design = (
            f"{settings.replicates:,} paired replicates, each with "
            f"{settings.n_train:,} training and {settings.n_test:,} test samples."
        )
        super().__init__(get_metric(metric, outcome), design, ReplicateInterval())
        self.scenario = scenario
        self.settings = settings
        self.models = adapt_estimators(models, outcome, keep, scenario.sizes)

    def get_identity(self) -> EvaluationIdentity:
        """Return the settings that determine the draws."""
        settings = self.settings
        return EvaluationIdentity(
            individuals=(self.scenario, settings.seed, settings.replicates),
            outcome=(self.scenario, settings.seed),
            splits=(settings.n_train, settings.n_test),
        )

    def compute_results(self, keys: list[ScoreKey]) -> dict[ScoreKey, np.ndarray]:
        """Simulate the replicates in batches, and score every key on each."""
        settings = self.settings
        sample_width = self.scenario.feature_count + EXTRA_VALUES_PER_SAMPLE
        value_count = (settings.n_train + settings.n_test) * sample_width
        batch_size = int(np.clip(VALUES_PER_BATCH // value_count, 1, MAX_BATCH_SIZE))
        indices = range(settings.replicates)
        batches = [
            indices[start : start + batch_size] for start in indices[::batch_size]
        ]
        task = partial(self._score_batch, keys, batch_size > 1)
        scores = np.hstack(run_tasks(task, batches, settings.n_jobs))
        if not np.isfinite(scores).all():
            raise ValueError(
                f"{self.metric.name} is undefined in a replicate, as when a test set "
                f"has one class or no event. Raise n_test; got {settings.n_test}."
            )
        return dict(zip(keys, scores, strict=True))

    def _score_batch(
        self, keys: list[ScoreKey], may_vectorize: bool, replicates: range
    ) -> np.ndarray:
        """Return the scores, (keys, replicates)."""
        settings = self.settings
        draw = self.scenario.draw_replicates(
            settings.seed, replicates, settings.n_train, settings.n_test
        )
        batch = self._make_training_data(draw, slice(None))
        vectorized = []
        sequential = []
        for index, key in enumerate(keys):
            if may_vectorize and self.models[key.strategy].accepts_batches(batch):
                vectorized.append(index)
            else:
                sequential.append(index)
        scores = np.empty((len(keys), len(replicates)))
        if vectorized:
            scores[vectorized] = self._score_keys([keys[i] for i in vectorized], batch)
        if sequential:
            for position in range(len(replicates)):
                data = self._make_training_data(draw, position)
                sequential_keys = [keys[i] for i in sequential]
                scores[sequential, position] = self._score_keys(sequential_keys, data)
        return scores

    def _make_training_data(self, draw: Draw, position: int | slice) -> TrainingData:
        raw = {block: values[position].mT for block, values in draw.features.items()}
        tables = (
            make_feature_tables(draw, position) if isinstance(position, int) else {}
        )
        rows = np.arange(draw.y.shape[-1])
        outcome_type = self.scenario.outcome_type
        return TrainingData(
            raw, tables, rows, draw.y[position], draw.groups, outcome_type
        )

    def _score_keys(self, keys: list[ScoreKey], data: TrainingData) -> np.ndarray:
        train_rows, test_rows = np.split(data.rows, [self.settings.n_train])
        training = data.part(train_rows)
        new = data.take(test_rows)
        test_y = data.y[..., self.settings.n_train :]
        y = data.outcome_type.prepare_test_outcome(training.y, test_y)
        batch_shape = y.shape[:-1]
        scores = np.empty((len(keys), *batch_shape))
        for index, key in enumerate(keys):
            predicted = (
                self.models[key.strategy].train(training, key.blocks).predict(new)
            )
            for position in np.ndindex(batch_shape):
                score = self.metric.score(y[position], predicted[position])
                scores[index, *position] = score
        return scores


def benchmark(
    scenario: Scenario,
    strategies: Mapping[str, BaseEstimator],
    n_train: int = 200,
    n_test: int = 1000,
    replicates: int = 1000,
    *,
    metric: str | Metric | None = None,
    random_state: int | None = 0,
    n_jobs: int = 1,
) -> Comparison:
    """Fit every strategy to the same simulated studies, and score it on new samples.

    Whatever ``n_jobs`` and ``replicates`` are, replicate r holds the data of
    ``scenario.train_test(n_train, n_test, random_state, r)``. See
    :doc:`/notebooks/03_strategies`.

    Args:
        scenario: The population to draw from.
        strategies: Names mapped to strategies or other scikit-learn estimators.
        n_train: The number of training samples in a replicate.
        n_test: The number of test samples in a replicate.
        replicates: The number of simulated studies.
        metric: A name or a ``Metric``, as in :func:`evaluate_subsets`. The default is
            RMSE, log loss or Harrell's C.
        random_state: The seed of the draws; ``None`` draws one.
        n_jobs: The number of processes, among which the replicates are shared.

    Returns:
        The scores and their paired differences.

    Raises:
        TypeError: If ``scenario`` is not a ``Scenario``.
        ValueError: If a count is too small, or the metric or a strategy does not suit
            the outcome.

    Example:
        >>> import omibench_lite as ob
        >>> strategies = {"early": ob.EarlyIntegration(), "late": ob.LateIntegration()}
        >>> result = ob.benchmark(ob.BASELINE, strategies, replicates=10)
        >>> result.compare("early", "late").high < 0
        True
    """
    _check_scenario(scenario)
    seed = resolve_seed(random_state)
    settings = ReplicateSettings(n_train, n_test, replicates, seed, n_jobs)
    metric = metric or scenario.outcome_type.headline_metric
    scores = ReplicateScores(scenario, strategies, metric, (), settings)
    return Comparison(scores, list(strategies), list(scenario.sizes))


def benchmark_subsets(
    scenario: Scenario,
    model: BaseEstimator,
    n_train: int = 200,
    n_test: int = 1000,
    replicates: int = 1000,
    *,
    metric: str | Metric | None = None,
    keep: Iterable[str] = (),
    random_state: int | None = 0,
    n_jobs: int = 1,
) -> Subsets:
    """Estimate what a strategy extracts from each block, over simulated studies.

    The replicates are those of :func:`benchmark`. See
    :doc:`/notebooks/06_ablation_addition`.

    Args:
        scenario: The population to draw from.
        model: A strategy, or any scikit-learn estimator that takes ``study.X``.
        n_train: The number of training samples in a replicate.
        n_test: The number of test samples in a replicate.
        replicates: The number of simulated studies.
        metric: A name or a ``Metric``, as in :func:`evaluate_subsets`. The default is
            MSE, log loss or Harrell's C.
        keep: Blocks of mandatory covariates, which are in every model.
        random_state: The seed of the draws; ``None`` draws one.
        n_jobs: The number of processes, among which the replicates are shared.

    Returns:
        The subsets, each of which is fitted when a contrast first needs it.

    Raises:
        TypeError: If ``scenario`` is not a ``Scenario``.
        ValueError: If a count is too small, a block is unknown, or the metric or model
            does not suit the outcome.

    Example:
        >>> import omibench_lite as ob
        >>> model = ob.EarlyIntegration()
        >>> subsets = ob.benchmark_subsets(ob.BASELINE, model, replicates=10)
        >>> subsets.ablation()["estimate"].idxmax()
        'A'
    """
    _check_scenario(scenario)
    seed = resolve_seed(random_state)
    settings = ReplicateSettings(n_train, n_test, replicates, seed, n_jobs)
    name = describe_model(model)
    metric = metric or scenario.outcome_type.default_metric
    scores = ReplicateScores(scenario, {name: model}, metric, keep, settings)
    return Subsets(scores, name, list(scenario.sizes), scores.models[name].keep)


def _check_scenario(scenario: object) -> None:
    expected = "a Scenario (for a Study, use compare_strategies or evaluate_subsets)"
    check_type("scenario", scenario, Scenario, expected)
