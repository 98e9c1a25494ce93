"""Scores from a scenario's closed forms: the Bayes risk of each subset of blocks."""

from collections.abc import Iterable

import numpy as np

from ..outcomes.inference import get_metric
from ..results.intervals import Interval, IntervalMethod, ScoreKey, Weights
from ..results.score_store import EvaluationIdentity, ScoreStore
from ..results.subsets import Subsets
from ..simulation.scenario import Scenario
from ..utils.validation import check_type


class ExactInterval(IntervalMethod[ScoreStore]):
    """The limit of a t interval with no sampling error."""

    name = "t"

    def compute(self, store: ScoreStore, weights: Weights) -> Interval:
        """Return an interval of no width."""
        return Interval(0.0, 0.0, 0.0)

    def describe(self, store: ScoreStore) -> str:
        """Say why."""
        return "Nothing is estimated, so the interval has no width."


class ExactScores(ScoreStore):
    """The score of the Bayes predictor from each subset."""

    repeat_name = "exact"

    def __init__(self, scenario: Scenario, metric_name: str) -> None:
        design = "Exact values of the Bayes risk in the scenario's population."
        super().__init__(get_metric(metric_name), design, ExactInterval())
        self.scenario = scenario
        self.metric_name = metric_name

    def get_identity(self) -> EvaluationIdentity:
        """Return the scenario; there are no samples or splits."""
        return EvaluationIdentity(individuals=None, outcome=self.scenario, splits=None)

    def compute_results(self, keys: list[ScoreKey]) -> dict[ScoreKey, np.ndarray]:
        """Evaluate the closed forms."""
        return {
            key: np.array([self.scenario.best_score(self.metric_name, key.blocks)])
            for key in keys
        }


def exact_subsets(
    scenario: Scenario, metric: str | None = None, *, keep: Iterable[str] = ()
) -> Subsets:
    """Compute what the blocks contain: the Bayes risk of each subset.

    See :doc:`/notebooks/06_ablation_addition`.

    Args:
        scenario: The population.
        metric: By default MSE, log loss or Harrell's C; :meth:`Scenario.best_score`
            lists the others.
        keep: Blocks that are in every subset.

    Returns:
        The subsets, whose contrasts have no sampling error.

    Raises:
        TypeError: If ``scenario`` is not a ``Scenario``.
        NoExactAnswer: If the scenario has no closed form for the metric.

    Example:
        >>> import omibench_lite as ob
        >>> round(ob.exact_subsets(ob.BASELINE).score(["A"]), 6)
        1.427308
    """
    check_type("scenario", scenario, Scenario, "a Scenario, whose rules are known")
    metric = metric or scenario.outcome_type.default_metric
    scenario.best_score(metric, [])  # raises now if there is no closed form
    scores = ExactScores(scenario, metric)
    return Subsets(scores, "the Bayes predictor", list(scenario.sizes), keep)
