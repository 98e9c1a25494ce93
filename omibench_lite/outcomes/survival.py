"""Outcomes that are times to an event, some of which were censored."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from ..solvers.concordance import count_concordant_pairs
from ..solvers.losses import MAX_EXPONENT, TINY, CoxLoss, Loss
from .base import ALL_COLUMNS, ColumnIndex, Outcome, OutcomeType
from .metrics import BuiltInMetric, SplitIndex, group_rows_by_split, linearize_ratio
from .survival_table import Survival

#: An encoded survival outcome, as scikit-survival has it.
RECORD_DTYPE = np.dtype([("event", bool), ("time", float)])
# Past this quantile of the follow-up times, too few samples remain to judge by.
HORIZON_QUANTILE = 0.9
SCORING_TIME_COUNT = 20


def make_records(event: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Combine event indicators and times into an encoded outcome."""
    records = np.empty(time.shape, RECORD_DTYPE)
    records["event"] = event
    records["time"] = time
    return records


def estimate_kaplan_meier(
    y: np.ndarray, times: np.ndarray, *, of_censoring: bool = False
) -> np.ndarray:
    """Return the probability of no event, or of no censoring, by each of ``times``."""
    distinct_times, time_index = np.unique(y["time"], return_inverse=True)
    exit_count = np.bincount(time_index)
    event_count = np.bincount(time_index, y["event"])
    at_risk = exit_count[::-1].cumsum()[::-1]
    if of_censoring:  # at a tie, the events came first
        hazard = (exit_count - event_count) / (at_risk - event_count).clip(1)
    else:
        hazard = event_count / at_risk
    return _evaluate_curve(distinct_times, np.cumprod(1 - hazard), times)


def _evaluate_curve(
    step_times: np.ndarray, survival: np.ndarray, times: np.ndarray
) -> np.ndarray:
    return np.append(1.0, survival)[step_times.searchsorted(times, "right")]


def _compute_concordance_terms(
    y: np.ndarray, risk: np.ndarray, weight: np.ndarray, split: SplitIndex
) -> np.ndarray:
    counts = [
        count_concordant_pairs(y["time"][i], y["event"][i], risk[i], weight[i])
        for i in group_rows_by_split(split, len(y))
    ]
    concordant_count, pair_count = np.hstack(counts)
    return linearize_ratio(concordant_count, pair_count, samples_per_term=2)


def _compute_harrell_terms(
    y: np.ndarray, predicted: np.ndarray, split: SplitIndex
) -> np.ndarray:
    return _compute_concordance_terms(y, predicted[:, 0], np.ones(len(y)), split)


def _compute_uno_terms(
    y: np.ndarray, predicted: np.ndarray, split: SplitIndex
) -> np.ndarray:
    return _compute_concordance_terms(y, predicted[:, 0], y["weight"] ** 2, split)


def _compute_integrated_brier_losses(
    y: np.ndarray, predicted: np.ndarray, split: SplitIndex
) -> np.ndarray:
    curves = predicted[:, 1:]
    losses = y["dead"] * curves**2 + y["alive"] * (1 - curves) ** 2
    return np.trapezoid(losses) / (curves.shape[1] - 1)


_make_concordance_metric = partial(
    BuiltInMetric,
    greater_is_better=True,
    outcome="survival",
    units="proportion of pairs",
    limits=(0, 1),
)


@dataclass(frozen=True, eq=False)
class SurvivalOutcome(OutcomeType):
    """Predicted as a risk score, then the probability of no event by each time."""

    times: np.ndarray

    name = "survival"
    regression_name = "Cox regression"
    default_metric = "c_index"
    headline_metric = "c_index"
    is_stratified = True
    has_curves = True
    metrics = {
        "c_index": _make_concordance_metric("Harrell's C", _compute_harrell_terms),
        "uno_c": _make_concordance_metric("Uno's C", _compute_uno_terms),
        "integrated_brier": BuiltInMetric(
            "integrated Brier",
            _compute_integrated_brier_losses,
            greater_is_better=False,
            outcome="survival",
            units="squared probability",
            limits=(0, np.inf),
            variance_slope=(4, 0),
            is_mean_loss=True,
        ),
    }

    @classmethod
    def matches(cls, y: Outcome) -> bool:
        """Match a ``Survival`` table."""
        return isinstance(y, Survival)

    @classmethod
    def from_outcome(cls, y: Outcome) -> Self:
        """Learn the event times."""
        return cls(np.unique(y["time"][y["event"]]))

    @property
    def column_names(self) -> list[str]:
        """The risk score, then the survival curve."""
        return ["risk", *(f"S({time:.4g})" for time in self.times)]

    @property
    def point_columns(self) -> ColumnIndex:
        """The risk score alone, since curves take memory for every event time."""
        return slice(1)

    def encode(self, y: Outcome) -> np.ndarray:
        """Convert the table to records."""
        if not isinstance(y, Survival):
            raise ValueError("Both outcomes must be Survival(time, event), or neither.")
        return make_records(y["event"].to_numpy(bool), y["time"].to_numpy())

    def make_loss(self, y: np.ndarray) -> Loss:
        """Return Cox's partial likelihood."""
        return CoxLoss(y)

    def score(self, y: Outcome, decoded: np.ndarray) -> float:
        """Return Harrell's C."""
        return self.metrics["c_index"].score(self.encode(y), decoded[:, None])

    def predict_with_estimator(
        self, fitted: BaseEstimator, X: object, columns: ColumnIndex = ALL_COLUMNS
    ) -> np.ndarray:
        """Return the risk and the curves, which are missing if the model has none."""
        risk = super().predict_with_estimator(fitted, X)
        times = np.append(np.nan, self.times)[columns][1:]
        curves = np.full((len(risk), len(times)), np.nan)
        if len(times) == 0:
            return risk
        if hasattr(fitted, "predict_survival"):  # one of the package's strategies
            curves = fitted.predict_survival(X, times).to_numpy()
        elif hasattr(fitted, "predict_survival_function"):  # one of scikit-survival's
            if getattr(fitted, "fit_baseline_model", True):
                for row, curve in enumerate(fitted.predict_survival_function(X)):
                    curves[row] = _evaluate_curve(curve.x, curve.y, times)
        return np.hstack([risk, curves])

    def compute_targets(self, y: np.ndarray) -> np.ndarray:
        """Return the martingale residuals: events seen minus events expected."""
        return CoxLoss(y).compute_residuals(np.zeros((len(y), 1)))

    def predict_null(self, y: np.ndarray) -> np.ndarray:
        """Return a risk of zero and the Kaplan-Meier curve."""
        return np.append(0.0, estimate_kaplan_meier(y, self.times))[None]

    def apply_link(self, predicted: np.ndarray) -> np.ndarray:
        """Return the risk and the log cumulative hazards."""
        hazard = -np.log(predicted[:, 1:].clip(TINY))
        return np.hstack([predicted[:, :1], np.log(hazard.clip(1e-15))])

    def invert_link(self, linear: np.ndarray) -> np.ndarray:
        """Return the risk and a survival curve that never rises."""
        hazard = np.exp(linear[:, 1:].clip(max=MAX_EXPONENT))
        curves = np.exp(-np.maximum.accumulate(hazard, axis=1))
        return np.hstack([linear[:, :1], curves])

    def extract_linear_predictor(self, predicted: np.ndarray) -> np.ndarray:
        """Return the risk score."""
        return predicted[:, :1]

    def estimate_baseline(self, y: np.ndarray, linear: np.ndarray) -> np.ndarray:
        """Return the log cumulative hazard at a risk of zero, with Efron's ties."""
        cumulative_hazard = CoxLoss(y).compute_cumulative_hazard(linear[:, 0])
        event_count = np.sort(y["time"][y["event"]]).searchsorted(self.times, "right")
        return np.append(0.0, np.log(cumulative_hazard[event_count].clip(TINY)))[None]

    def restrict_for_scoring(self, y: np.ndarray) -> Self:
        """Keep equally spaced times up to the horizon."""
        horizon = np.quantile(y["time"], HORIZON_QUANTILE)
        steps = np.arange(1, SCORING_TIME_COUNT + 1)
        return replace(self, times=horizon * steps / SCORING_TIME_COUNT)

    def prepare_test_outcome(
        self, training: np.ndarray, test: np.ndarray
    ) -> np.ndarray:
        """Add inverse probability of censoring weights, from the training rows."""
        # "weight" is for Uno's C; "dead" and "alive" are for each of the times.
        shape = self.times.shape
        fields = [("weight", float), ("dead", float, shape), ("alive", float, shape)]
        weighted = np.empty(len(test), RECORD_DTYPE.descr + fields)
        weighted["event"] = test["event"]
        weighted["time"] = test["time"]
        times = np.append(test["time"], self.times)
        followed = estimate_kaplan_meier(training, times, of_censoring=True)
        weights = 1 / followed.clip(1 / len(training))
        sample_weights, time_weights = np.split(weights, [len(test)])
        has_ended = test["time"][:, None] <= self.times
        is_dead = has_ended & test["event"][:, None]
        weighted["weight"] = np.where(test["time"] < self.times[-1], sample_weights, 0)
        weighted["dead"] = np.where(is_dead, sample_weights[:, None], 0)
        weighted["alive"] = np.where(has_ended, 0, time_weights)
        return weighted

    @staticmethod
    def format_for_user_metric(
        y: np.ndarray, predicted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Follow scikit-survival: records of event and time, and risk scores."""
        return make_records(y["event"], y["time"]), predicted[:, 0]

    def estimate_liability(self, y: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
        """Rescale martingale residuals to the covariances of the generator's scale."""
        event_proportion = float(y["event"].mean())
        # Fitted to simulations of the generator, which it matches within 5%.
        attenuation = 0.95 * event_proportion**0.8
        liability = self.compute_targets(y)[:, 0] / attenuation
        return liability, {"event_share": event_proportion}

    def get_strata(self, y: np.ndarray) -> np.ndarray:
        """Return the event indicator."""
        return y["event"].astype(int)

    def find_required_samples(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """Require events."""
        return {"the event": y["event"]}
