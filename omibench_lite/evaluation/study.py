"""Evaluating strategies and block subsets on a study."""

from collections.abc import Mapping
from copy import copy
from typing import Self

import pandas as pd
from sklearn.base import BaseEstimator

from ..data.study import Study
from ..outcomes.metrics import BuiltInMetric, Metric
from ..results.captions import describe_panel
from ..results.comparison import Comparison
from ..results.score_store import list_blocks
from ..results.subsets import BlockNames, Subsets
from ..strategies.estimator_adapter import describe_model
from ..utils.splitting import CrossValidation
from ..utils.tables import Table, make_table
from ..utils.validation import check_blocks, resolve_seed
from .study_scores import StudyScores, StudySettings


class StudySubsets(Subsets):
    """:class:`Subsets` of a study, which also keep each sample's predictions."""

    source: StudyScores

    def predictions(self, blocks: BlockNames | None = None) -> Table:
        """List every test prediction of one subset's models.

        Args:
            blocks: The blocks beside any kept ones; by default, all.

        Returns:
            The split, the outcome and the prediction, by sample ID. Classes have a
            column ``p(class)`` each. Survival has a ``risk`` score, and a column
            ``S(time)`` for the probability of no event by each of 20 times.

        Raises:
            ValueError: If a block is unknown.
        """
        source = self.source
        key = self.make_key(self.blocks if blocks is None else blocks)
        y = source.y.iloc[source.samples.rows].rename_axis("sample")
        frame = pd.DataFrame({"observed": y} if y.ndim == 1 else y)
        frame.insert(0, "split", source.samples.split)
        frame[source.outcome_type.column_names] = source.get_predictions(key)
        return make_table(frame, f"Predictions of {self.name}. {source.design}")

    def differences(self, block: str, baseline: BlockNames | None = None) -> pd.Series:
        """List the paired differences in loss behind :meth:`contrast`.

        Args:
            block: The block to add.
            baseline: The blocks to add it to; by default, all others.

        Returns:
            Each test sample's gain, averaged over the repeats of cross-validation.

        Raises:
            ValueError: If the metric is not a mean of individual losses.
        """
        weights, quantity = self._define_contrast(block, baseline)
        source = self.source.restrict_to_measured(list_blocks(weights))
        source.require(weights)
        metric = source.metric
        terms = source.combine_by_sample(weights)
        is_mean_loss = isinstance(metric, BuiltInMetric) and metric.is_mean_loss
        if terms is None or not is_mean_loss:
            raise ValueError(
                f"{metric.name} is not a mean of individual losses. Use "
                ".with_metric() with 'mse', 'log_loss' or 'integrated_brier'."
            )
        differences = terms.rename(block)
        differences.attrs["caption"] = f"{quantity} {source.design}"
        differences.attrs["axis"] = f"Improvement in {source.label}"
        return differences

    def with_metric(self, metric: str | Metric) -> Self:
        """Score the same predictions by another metric, with no refit.

        Args:
            metric: A name or a ``Metric``, as in :func:`evaluate_subsets`.

        Returns:
            A copy of this result.

        Raises:
            ValueError: If the metric does not suit the outcome.
        """
        subsets = copy(self)
        subsets.source = self.source.with_metric(metric)
        return subsets


def evaluate_subsets(
    study: Study,
    model: BaseEstimator,
    metric: str | Metric | None = None,
    *,
    test: Study | None = None,
    cv: CrossValidation = None,
    keep: BlockNames = (),
    random_state: int | None = 0,
    n_jobs: int = 1,
) -> StudySubsets:
    """Refit and retune a model on subsets of a study's blocks, to see what each adds.

    See :doc:`/notebooks/06_ablation_addition`.

    Args:
        study: The samples to train on and, without ``test``, to cross-validate.
        model: A strategy, or any scikit-learn estimator that takes ``study.X``.
        metric: For numbers, "mse", "rmse", "mae" or "r2"; for classes, "log_loss",
            "brier", "auc", "accuracy" or "balanced_accuracy"; for survival, "c_index",
            "uno_c" or "integrated_brier"; or a ``Metric``. The first is the default.
        test: A held-out study, to be used in place of cross-validation.
        cv: A number of folds (by default 5), a scikit-learn splitter or a list of
            splits. Folds are stratified by class or event, split by group and repeated
            3 times. They are not repeated with 5,000 independent samples or groups, of
            which 100 have the event or are in the rarest class.
        keep: Blocks of mandatory covariates, which are in every model.
        random_state: The seed of the folds; ``None`` draws one.
        n_jobs: The number of processes, among which the splits are shared.

    Returns:
        The subsets, each of which is fitted when a contrast first needs it.

    Raises:
        TypeError: If ``study`` or ``test`` is not a ``Study``.
        ValueError: If the metric or model does not suit the outcome, a block is
            unknown, or a sample or group is on both sides of a split.

    Example:
        >>> import omibench_lite as ob
        >>> study = ob.BASELINE.sample(100, random_state=0)
        >>> subsets = ob.evaluate_subsets(study, ob.EarlyIntegration())
        >>> subsets.ablation()["estimate"].idxmax()
        'A'
    """
    seed = resolve_seed(random_state)
    settings = StudySettings(
        metric=metric, test=test, cv=cv, keep=keep, seed=seed, n_jobs=n_jobs
    )
    return make_subsets(study, model, settings)


def make_subsets(
    study: Study, model: BaseEstimator, settings: StudySettings
) -> StudySubsets:
    """Set up the evaluation of a model's subsets, without fitting any."""
    name = describe_model(model)
    scores = StudyScores(study, {name: model}, settings)
    return StudySubsets(scores, name, list(study.blocks), scores.models[name].keep)


def compare_strategies(
    study: Study,
    strategies: Mapping[str, BaseEstimator],
    metric: str | Metric | None = None,
    *,
    test: Study | None = None,
    cv: CrossValidation = None,
    keep: BlockNames = (),
    random_state: int | None = 0,
    n_jobs: int = 1,
) -> Comparison:
    """Compare strategies on a study's blocks, all on the same splits.

    Every test sample is scored, even one that lacks a block. See
    :doc:`/notebooks/04_paired_comparison`.

    Args:
        study: The samples to train on and, without ``test``, to cross-validate.
        strategies: Names mapped to strategies or other scikit-learn estimators.
        metric: A name or a ``Metric``, as in :func:`evaluate_subsets`.
        test: A held-out study, to be used in place of cross-validation.
        cv: The cross-validation, as in :func:`evaluate_subsets`.
        keep: Blocks of mandatory covariates, which are in every model.
        random_state: The seed of the folds; ``None`` draws one.
        n_jobs: The number of processes, among which the splits are shared.

    Returns:
        The scores and their paired differences.

    Raises:
        TypeError: If ``study`` or ``test`` is not a ``Study``.
        ValueError: If the metric or a strategy does not suit the outcome, a block is
            unknown, or a sample or group is on both sides of a split.

    Example:
        >>> import omibench_lite as ob
        >>> study = ob.BASELINE.sample(200, random_state=0)
        >>> strategies = {"early": ob.EarlyIntegration(), "late": ob.LateIntegration()}
        >>> ob.compare_strategies(study, strategies).compare("early", "late").high < 0
        True
    """
    seed = resolve_seed(random_state)
    settings = StudySettings(
        metric=metric, test=test, cv=cv, keep=keep, seed=seed, n_jobs=n_jobs
    )
    scores = StudyScores(study, strategies, settings)
    kept = check_blocks("keep", keep, study.blocks)
    if kept:
        scores.design += f" Every model holds {describe_panel(kept)}."
    return Comparison(scores, list(strategies), list(study.blocks))
