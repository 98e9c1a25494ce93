"""How much one fitted model relies on each block.

Nothing here refits, so nothing here says what would be lost by not measuring a block.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..data.encoding import find_text_columns
from ..data.study import Study
from ..outcomes.base import OutcomeType
from ..outcomes.categorical import CategoricalOutcome
from ..outcomes.continuous import ContinuousOutcome
from ..outcomes.inference import infer_outcome_type
from ..outcomes.metrics import Metric
from ..results.intervals import ScoreKey
from ..results.prediction_scores import HeldOutInterval, PredictionScores, SplitOutcomes
from ..results.subsets import Subsets
from ..strategies.estimator_adapter import describe_model
from ..utils.tables import Table, make_table
from ..utils.validation import check_count, check_type

type Perturbation = Callable[[pd.DataFrame], pd.DataFrame]


def permute_blocks(
    fitted: BaseEstimator,
    test: Study,
    metric: str | Metric | None = None,
    *,
    repeats: int = 10,
    random_state: int = 0,
) -> Table:
    """Measure how much a fitted model worsens when a block's rows are permuted.

    See :doc:`/notebooks/07_contributions_disagree`.

    Args:
        fitted: A fitted strategy, or an estimator that takes ``test.X``.
        test: Samples that the model was not fitted to.
        metric: A name or a ``Metric``, as in :func:`evaluate_subsets`.
        repeats: The number of permutations to average over.
        random_state: The seed of the permutations.

    Returns:
        ``estimate``, ``low``, ``high`` and ``se`` for each block.

    Raises:
        ValueError: If ``repeats`` is below 1, or the metric does not suit the outcome.

    Example:
        >>> import omibench_lite as ob
        >>> train, test = ob.BASELINE.train_test(100, 200, random_state=0)
        >>> fitted = ob.EarlyIntegration().fit(train.X, train.y)
        >>> ob.permute_blocks(fitted, test)["estimate"].idxmax()
        'A'
    """
    check_count("repeats", repeats, 1)
    generator = np.random.default_rng(random_state)
    orders = [generator.permutation(len(test)) for _ in range(repeats)]
    permutations = [partial(_permute_rows, order) for order in orders]
    scores = PerturbationScores(fitted, test, metric, permutations)
    return scores.tabulate_blocks("Permutation")


def zero_blocks(
    fitted: BaseEstimator, test: Study, metric: str | Metric | None = None
) -> Table:
    """Measure how much a fitted model worsens when a block's values are set to zero.

    Args:
        fitted: A fitted strategy, or an estimator that takes ``test.X``.
        test: Samples that the model was not fitted to.
        metric: A name or a ``Metric``, as in :func:`evaluate_subsets`.

    Returns:
        ``estimate``, ``low``, ``high`` and ``se`` for each block.

    Raises:
        ValueError: If the metric does not suit the outcome.
    """
    scores = PerturbationScores(fitted, test, metric, [_replace_with_zeros])
    return scores.tabulate_blocks("Zeroing")


def coefficient_summary(fitted: BaseEstimator) -> Table:
    """Summarise the size of a linear strategy's ``coef_``, block by block.

    Args:
        fitted: A fitted strategy with a linear learner.

    Returns:
        For each block, its number of ``features``, and the ``sum_abs``, ``mean_abs``
        and ``norm`` of their coefficients.

    Raises:
        ValueError: If ``fitted`` has no labelled coefficients.
    """
    coefficients = getattr(fitted, "coef_", None)
    if not isinstance(coefficients, pd.Series | pd.DataFrame):
        raise ValueError(f"fitted must be a fitted, linear strategy; got {fitted!r}.")
    magnitudes = (pd.DataFrame(coefficients) ** 2).sum(axis=1) ** 0.5
    summary = magnitudes.groupby("block", sort=False).agg(
        features="size", sum_abs="sum", mean_abs="mean", norm=np.linalg.norm
    )
    return make_table(
        pd.DataFrame(summary),
        "Coefficients of one fitted model, per SD of a feature, in outcome units, log "
        "odds or log hazard. They describe that fit, not a change in performance.",
    )


class PerturbationScores(PredictionScores):
    """One model's scores, when every block but those of a key is perturbed."""

    def __init__(
        self,
        fitted: BaseEstimator,
        test: Study,
        metric: str | Metric | None,
        perturbations: Sequence[Perturbation],
    ) -> None:
        check_type("test", test, Study, "a Study")
        outcome_type = _infer_fitted_outcome_type(fitted, test)
        y = outcome_type.encode(test.y)
        super().__init__(
            test,
            outcome_type.restrict_for_scoring(y),
            metric,
            f"One fitted model, with no refit, tested on {test.size}.",
            HeldOutInterval(test.groups is not None),
        )
        self.fitted = fitted
        self.blocks = test.blocks
        self.perturbations = perturbations
        outcomes = [SplitOutcomes(y, y, np.arange(len(y))) for _ in perturbations]
        self.set_samples(
            outcomes, None if test.groups is None else test.groups.to_numpy()
        )

    def predict_splits(self, keys: list[ScoreKey]) -> list[list[np.ndarray]]:
        """Treat each perturbation as a split."""
        return [
            [self._predict_perturbed(key.blocks, perturb) for key in keys]
            for perturb in self.perturbations
        ]

    def tabulate_blocks(self, perturbation_name: str) -> Table:
        """Return the loss in performance from perturbing each block."""
        name = describe_model(self.fitted)
        table = Subsets(self, name, list(self.blocks)).ablation()
        table.attrs["caption"] = self.describe(
            f"{perturbation_name}, against the intact test data: how much worse "
            f"{self.label} of {name} gets; positive means that the model relies on the "
            "block."
        )
        return table

    def _predict_perturbed(
        self, intact: Sequence[str], perturb: Perturbation
    ) -> np.ndarray:
        tables = {
            block: table if block in intact else perturb(table)
            for block, table in self.blocks.items()
        }
        X = pd.concat(tables, axis=1, names=["block", "feature"])
        return self.outcome_type.predict_with_estimator(self.fitted, X)


def _infer_fitted_outcome_type(fitted: BaseEstimator, test: Study) -> OutcomeType:
    labels = getattr(fitted, "classes_", None)
    if labels is not None:
        return CategoricalOutcome(labels)
    return ContinuousOutcome() if test.y.ndim == 1 else infer_outcome_type(test.y, None)


def _permute_rows(order: np.ndarray, table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[order].set_axis(table.index)


def _replace_with_zeros(table: pd.DataFrame) -> pd.DataFrame:
    zeros = pd.DataFrame(0.0, table.index, table.columns)
    zeros[pd.Index(find_text_columns(table))] = np.nan  # text has no zero
    return zeros
