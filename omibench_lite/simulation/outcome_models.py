"""How the continuous outcome is observed: as itself, as a class or as a survival time.

No other module branches on a scenario's ``prevalence`` or ``event_share``.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import special, stats

from ..outcomes.base import Outcome, OutcomeType
from ..outcomes.categorical import CategoricalOutcome
from ..outcomes.continuous import ContinuousOutcome
from ..outcomes.survival import SurvivalOutcome, make_records
from ..outcomes.survival_table import Survival
from ..utils.validation import check_choice, check_number
from .latent_model import LatentModel, make_no_exact_answer
from .sampling import Draw

# Quadrature nodes in SDs. The normal density beyond them is below 10⁻¹⁴ and 10⁻⁸.
BINARY_NODES = np.linspace(-8, 8, 801)
CONCORDANCE_NODES = np.linspace(-6, 6, 601)
# Avoids a division by zero when the features determine the outcome.
MIN_RESIDUAL_VARIANCE = 1e-12
# The survival time at an outcome of zero. It sets only the unit of time.
TIME_SCALE = 1000


@dataclass(eq=False)
class OutcomeModel(ABC):
    """The observed outcome of a scenario, and its Bayes risks.

    Attributes:
        latent_model: The model of the continuous outcome.
        simulate_reference_sample: Draws many continuous outcomes, for quantiles that
            have no closed form.
    """

    latent_model: LatentModel
    simulate_reference_sample: Callable[[], Draw]

    #: Whether the continuous outcome is observed, so that its moments can be checked.
    is_directly_observed: ClassVar[bool] = False
    #: The index label of the headline metric's Bayes risk in ``Scenario.changes``.
    bayes_risk_label: ClassVar[str]

    @property
    @abstractmethod
    def outcome_type(self) -> OutcomeType:
        """The type with which strategies fit and score this outcome."""

    @abstractmethod
    def observe_outcome(self, draw: Draw) -> np.ndarray:
        """Convert the continuous outcome of ``draw`` to the encoded, observed one."""

    @abstractmethod
    def compute_bayes_risk(self, metric: str, blocks: Collection[str]) -> float:
        """Return the score of the optimal predictor from ``blocks``."""

    @property
    def expected_proportions(self) -> dict[str, float]:
        """The mean of a 0/1 response, by its label in ``check_generator``."""
        return {}

    @property
    def covariance_scale(self) -> float | None:
        """Cov(feature, response) over Cov(feature, continuous outcome), if known."""
        return None

    def format_outcome(self, y: np.ndarray, ids: pd.Index) -> Outcome:
        """Convert an encoded outcome to the form that a study holds."""
        return pd.Series(y, ids, name="y")

    def extract_response(self, y: Outcome) -> pd.Series:
        """Return the one number per sample that ``check_generator`` averages."""
        return pd.Series(np.asarray(y, dtype=float), y.index)


class ContinuousOutcomeModel(OutcomeModel):
    """The continuous outcome itself."""

    is_directly_observed = True
    bayes_risk_label = "best RMSE"

    @cached_property
    def outcome_type(self) -> OutcomeType:
        """The continuous type."""
        return ContinuousOutcome()

    @property
    def covariance_scale(self) -> float:
        """One, since the response is the continuous outcome."""
        return 1.0

    def observe_outcome(self, draw: Draw) -> np.ndarray:
        """Return the outcome unchanged."""
        return draw.y

    def compute_bayes_risk(self, metric: str, blocks: Collection[str]) -> float:
        """Return the MSE, RMSE or R² of the conditional mean."""
        variance = self.latent_model.outcome_variance
        conversions: dict[str, Callable[[float], float]] = {
            "mse": lambda mse: mse,
            "rmse": lambda mse: mse**0.5,
            "r2": lambda mse: 1 - mse / variance,
        }
        check_choice("For an exact continuous score, metric", metric, conversions)
        probabilities, explained = self.latent_model.compute_explained_variances(blocks)
        mse = max(variance - float(probabilities @ explained), 0.0)
        return conversions[metric](mse)


@dataclass(eq=False)
class _ThresholdModel(OutcomeModel):
    """A case or event occurs in the ``proportion`` of samples above a threshold."""

    proportion: float

    #: The variance of the threshold between samples, over that of the outcome.
    threshold_variance_ratio: ClassVar[int]

    @cached_property
    def mean_threshold(self) -> float:
        if self.latent_model.has_normal_outcome:
            ratio = 1 + self.threshold_variance_ratio
            variance = ratio * self.latent_model.outcome_variance
            return float(stats.norm.isf(self.proportion) * variance**0.5)
        reference = self.simulate_reference_sample()
        excess = reference.y - self._sample_threshold_offsets(reference)
        return float(np.quantile(excess, 1 - self.proportion))

    def _sample_threshold_offsets(self, draw: Draw) -> np.ndarray:
        variance = self.threshold_variance_ratio * self.latent_model.outcome_variance
        return variance**0.5 * draw.sample_normal("dropout", 1)[:, 0]


#: The expected loss of predicting the true probability of a case.
_EXPECTED_BINARY_LOSSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log_loss": lambda risk: special.entr(risk) + special.entr(1 - risk),
    "brier": lambda risk: risk * (1 - risk),
}


class BinaryOutcomeModel(_ThresholdModel):
    """The liability threshold model: 1 above a fixed threshold, and 0 below it."""

    threshold_variance_ratio = 0
    bayes_risk_label = "best log loss"

    @cached_property
    def outcome_type(self) -> OutcomeType:
        """The classes 0 and 1."""
        return CategoricalOutcome(np.arange(2))

    @property
    def expected_proportions(self) -> dict[str, float]:
        """The prevalence."""
        return {"prevalence": self.proportion}

    @property
    def covariance_scale(self) -> float | None:
        """The density of a normal liability at the threshold (Stein's lemma)."""
        if not self.latent_model.has_normal_outcome:
            return None
        density = stats.norm.pdf(stats.norm.isf(self.proportion))
        return float(density / self.latent_model.outcome_variance**0.5)

    def observe_outcome(self, draw: Draw) -> np.ndarray:
        """Return 1 for a case, and 0 otherwise."""
        return (draw.y > self.mean_threshold).astype(int)

    def compute_bayes_risk(self, metric: str, blocks: Collection[str]) -> float:
        """Return the log loss or Brier score, by quadrature over the predictor."""
        model = self.latent_model
        losses = _EXPECTED_BINARY_LOSSES
        check_choice("For an exact binary score, metric", metric, losses)
        if not model.has_normal_outcome:
            cause = "classes and interactions, curvature or subgroups"
            raise make_no_exact_answer(cause)
        density = stats.norm.pdf(BINARY_NODES)
        mean_excess = model.signal @ model.test_mean - self.mean_threshold
        variance = model.outcome_variance
        probabilities, explained_variances = model.compute_explained_variances(blocks)
        pattern_losses = []
        for explained in explained_variances:
            excess = mean_excess + np.sqrt(explained) * BINARY_NODES
            residual_variance = max(variance - explained, MIN_RESIDUAL_VARIANCE)
            risk = special.ndtr(excess / np.sqrt(residual_variance))
            pattern_losses.append(density @ losses[metric](risk) / density.sum())
        return float(probabilities @ pattern_losses)


class SurvivalOutcomeModel(_ThresholdModel):
    """Log-normal event times, shorter for a higher outcome, and random censoring."""

    threshold_variance_ratio = 1
    bayes_risk_label = "best C"

    @cached_property
    def outcome_type(self) -> OutcomeType:
        """Survival, scored at times that are the same in every replicate."""
        reference = self.observe_outcome(self.simulate_reference_sample())
        return SurvivalOutcome(np.empty(0)).restrict_for_scoring(reference[0])

    @property
    def expected_proportions(self) -> dict[str, float]:
        """The proportion of samples whose event is observed."""
        return {"event share": self.proportion}

    def observe_outcome(self, draw: Draw) -> np.ndarray:
        """Return records of the event indicator and the follow-up time."""
        threshold = self._sample_threshold_offsets(draw) + self.mean_threshold
        outcome_sd = self.latent_model.outcome_variance**0.5
        log_rate = np.maximum(draw.y, threshold) / outcome_sd
        return make_records(draw.y > threshold, TIME_SCALE * np.exp(-log_rate))

    def compute_bayes_risk(self, metric: str, blocks: Collection[str]) -> float:
        """Return Harrell's C, by quadrature over the outcomes of a pair."""
        model = self.latent_model
        check_choice("For an exact survival score, metric", metric, ["c_index"])
        _, explained = model.compute_explained_variances(blocks)
        if len(explained) > 1 or not model.has_normal_outcome:
            cause = "survival and missing data, interactions, curvature or subgroups"
            raise make_no_exact_answer(cause)
        variance = model.outcome_variance
        first, second = np.meshgrid(CONCORDANCE_NODES, CONCORDANCE_NODES, sparse=True)
        # A pair is comparable if neither sample is censored before the first event.
        mean = (model.signal @ model.test_mean - self.mean_threshold) / variance**0.5
        comparable = special.ndtr(np.maximum(first, second) + mean) ** 2
        weights = np.exp(-(first**2 + second**2) / 2) * comparable
        ratio = explained[0] / max(variance - explained[0], MIN_RESIDUAL_VARIANCE)
        concordant = special.ndtr(np.abs(first - second) * np.sqrt(ratio / 2))
        return float(np.average(concordant, weights=weights))

    def format_outcome(self, y: np.ndarray, ids: pd.Index) -> Outcome:
        """Return a ``Survival`` table."""
        records = pd.DataFrame(y, ids)
        return Survival(records["time"], records["event"]).astype(records.dtypes)

    def extract_response(self, y: Outcome) -> pd.Series:
        """Return the event indicator."""
        return super().extract_response(y["event"])


def check_outcome_settings(prevalence: float | None, event_share: float | None) -> None:
    """Require at most one of the two settings, strictly between 0 and 1."""
    for name, value in (("prevalence", prevalence), ("event_share", event_share)):
        if value is not None:
            check_number(name, value, 0, 1, strict=True)
    if prevalence is not None and event_share is not None:
        raise ValueError(
            "Give either prevalence or event_share, and set the other to None; got "
            f"prevalence={prevalence!r} and event_share={event_share!r}."
        )


def make_outcome_model(
    prevalence: float | None,
    event_share: float | None,
    latent_model: LatentModel,
    simulate_reference_sample: Callable[[], Draw],
) -> OutcomeModel:
    """Return the outcome model that a scenario's settings select."""
    if prevalence is not None:
        return BinaryOutcomeModel(latent_model, simulate_reference_sample, prevalence)
    if event_share is not None:
        return SurvivalOutcomeModel(
            latent_model, simulate_reference_sample, event_share
        )
    return ContinuousOutcomeModel(latent_model, simulate_reference_sample)


def estimate_latent_variance(
    liability: np.ndarray, outcome_settings: Mapping[str, float]
) -> float:
    """Return a pilot's outcome variance, which a threshold model fixes at 1."""
    return 1.0 if outcome_settings else float(liability.var())
