"""The losses that the conjugate-gradient solver minimises.

Shapes: k linear predictors, m problems and n samples. ``linear`` is (k, m, n), and
``mask`` is (m, n): problem j uses the samples where ``mask[j]`` is 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

TINY = 1e-300  # keeps a denominator or the argument of a logarithm positive
MAX_EXPONENT = 700  # exp overflows a float64 above 709


class Expansion(NamedTuple):
    """A loss's second-order expansion around some linear predictors."""

    gradient: np.ndarray  # with respect to each linear predictor, (k, m, n)
    total_weight: np.ndarray  # about the sum of the second derivatives, (m,)
    compute_curvature: Callable[[np.ndarray], np.ndarray]  # along a direction, (m,)


class Loss(ABC):
    """A negative log likelihood of one training outcome."""

    #: The best intercepts with no features, (k,).
    null_intercept: np.ndarray
    #: The size of a large change in a linear predictor.
    scale: float = 1.0

    @abstractmethod
    def compute_total(self, linear: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return the summed loss of each problem, (m,)."""

    @abstractmethod
    def expand(self, linear: np.ndarray, mask: np.ndarray) -> Expansion:
        """Return the expansion of each problem's loss around ``linear``."""

    def compute_held_out(self, linear: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return each problem's summed loss on the samples that it leaves out, (m,)."""
        return self.compute_total(linear, 1 - mask)

    def compute_residuals(self, linear: np.ndarray) -> np.ndarray:
        """Return observed minus expected, (n, k), for one fit's (n, k) predictors."""
        mask = np.ones((1, len(linear)))
        return -self.expand(linear.T[:, None], mask).gradient[:, 0].T


class SquaredLoss(Loss):
    """Half the squared error, with which the solver fits ridge regression."""

    def __init__(self, y: np.ndarray) -> None:
        self.y = y
        self.null_intercept = y.mean(keepdims=True)
        self.scale = float(y.std()) or 1.0

    def compute_total(self, linear: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return half the sum of squares of each problem."""
        return np.vecdot(np.square(linear[0] - self.y), mask) / 2

    def expand(self, linear: np.ndarray, mask: np.ndarray) -> Expansion:
        """Return the expansion, which is exact."""

        def compute_curvature(direction: np.ndarray) -> np.ndarray:
            return sum_products(direction * mask, direction)

        return Expansion((linear - self.y) * mask, mask.sum(axis=1), compute_curvature)


class LogisticLoss(Loss):
    """Log loss of class codes: one logit for two classes, else one for each class."""

    def __init__(self, codes: np.ndarray) -> None:
        class_count = max(codes.max() + 1, 2)
        one_hot = (codes == np.arange(class_count)[:, None, None]).astype(float)
        # The floor keeps the intercept finite when an inner fold lacks a class.
        log_proportion = np.log(one_hot.mean(axis=(1, 2)).clip(1e-9))
        self.is_binary = class_count == 2
        self.targets = one_hot[1:] if self.is_binary else one_hot
        self.null_intercept = (
            np.diff(log_proportion) if self.is_binary else log_proportion
        )

    def compute_total(self, linear: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return the summed log loss of each problem."""
        # A held-out loss masks most samples, whose exponentials are not needed.
        indices = np.flatnonzero(mask > 0)
        problems, samples = np.divmod(indices, mask.shape[1])
        logits = linear.reshape(len(linear), -1).take(indices, axis=1)
        if self.is_binary:
            normalizer = np.log(1 + np.exp(np.minimum(logits[0], MAX_EXPONENT)))
        else:
            largest = logits.max(axis=0)
            normalizer = largest + np.log(np.exp(logits - largest).sum(axis=0))
        observed = (logits * self.targets[:, 0].take(samples, axis=1)).sum(axis=0)
        return np.bincount(problems, normalizer - observed, len(mask))

    def expand(self, linear: np.ndarray, mask: np.ndarray) -> Expansion:
        """Return the expansion of the log loss."""
        probabilities = compute_probabilities(linear)
        masked = probabilities * mask

        def compute_curvature(direction: np.ndarray) -> np.ndarray:
            weighted = masked * direction
            mean = weighted[0] if self.is_binary else weighted.sum(axis=0)
            return sum_products(weighted, direction) - np.vecdot(mean, mean)

        variance = masked.sum(axis=(0, 2)) - sum_products(masked, probabilities)
        gradient = probabilities - self.targets
        gradient *= mask
        return Expansion(gradient, variance / len(linear), compute_curvature)


class CoxLoss(Loss):
    """Cox's partial likelihood of event and time records, with Efron's ties.

    Internally the events are sorted with the latest first, so that each risk set is
    the previous one plus some samples.
    """

    def __init__(self, y: np.ndarray) -> None:
        self.null_intercept = np.zeros(1)
        self._is_event = y["event"].astype(float)
        order = np.argsort(-y["time"])
        self._event_samples = order[y["event"][order]]
        event_time = -y["time"][self._event_samples]
        # For each sample, the first event at which it is at risk. Sorted keys are
        # several times as quick to look up.
        self._entry_index = np.empty_like(order)
        self._entry_index[order] = event_time.searchsorted(-y["time"][order], "left")
        _, self._tie_start, self._tie_index = np.unique(
            event_time, return_index=True, return_inverse=True
        )
        self._has_ties = len(self._tie_start) < len(event_time)

    def compute_total(self, linear: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return the negative log partial likelihood of each problem."""
        return self._compute_totals(linear, [mask])[0]

    def expand(self, linear: np.ndarray, mask: np.ndarray) -> Expansion:
        """Return the expansion of the partial likelihood."""
        hazard = linear[0] - linear[0].max(axis=-1, keepdims=True)
        np.exp(hazard, out=hazard)
        hazard *= mask
        events = mask.take(self._event_samples, axis=-1)
        fractions = self._compute_tie_fractions(events)
        totals = self._sum_risk_sets(hazard, fractions) + TINY
        increments = events / totals
        exposure = _accumulate_from_zero(increments[:, ::-1])[:, ::-1]
        expected = exposure.take(self._entry_index, axis=-1)
        if self._has_ties:
            expected[:, self._event_samples] -= self._sum_ties(increments * fractions)
        expected *= hazard

        def compute_curvature(direction: np.ndarray) -> np.ndarray:
            mean = self._sum_risk_sets(hazard * direction[0], fractions) / totals
            second_moment = np.vecdot(expected * direction[0], direction[0])
            return second_moment - np.vecdot(events * mean, mean)

        gradient = self._is_event * mask
        np.subtract(expected, gradient, out=gradient)
        return Expansion(gradient[None], events.sum(axis=1), compute_curvature)

    def compute_held_out(self, linear: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return what the left-out samples add to each problem's loss."""
        # A small fold has too few events for a partial likelihood of its own.
        total, training = self._compute_totals(linear, [np.ones_like(mask[:1]), mask])
        return total - training

    def compute_cumulative_hazard(self, risk: np.ndarray) -> np.ndarray:
        """Return the baseline cumulative hazard after 0, 1, 2, ... of the events."""
        fractions = self._compute_tie_fractions(np.ones((1, len(self._event_samples))))
        totals = self._sum_risk_sets(np.exp(risk)[None], fractions)
        return _accumulate_from_zero(1 / totals[:, ::-1])[0]

    def _compute_totals(
        self, linear: np.ndarray, masks: list[np.ndarray]
    ) -> list[np.ndarray]:
        """Return the loss under each mask, from one pass of exponentials."""
        centred = linear[0] - linear[0].max(axis=-1, keepdims=True)
        own = centred.take(self._event_samples, axis=-1)
        hazard = np.exp(centred, out=centred)
        losses = []
        for mask in masks:
            events = mask.take(self._event_samples, axis=-1)
            fractions = self._compute_tie_fractions(events)
            totals = self._sum_risk_sets(hazard * mask, fractions) + TINY
            losses.append(np.vecdot(np.log(totals) - own, events))
        return losses

    def _compute_tie_fractions(self, events: np.ndarray) -> np.ndarray | float:
        """Return 0, 1/d, 2/d, ... for the d events that each problem has at a time."""
        if not self._has_ties:
            return 0.0
        preceding = events.cumsum(axis=-1) - events
        rank = preceding - preceding[:, self._tie_start[self._tie_index]]
        return events * rank / self._sum_ties(events).clip(1)

    def _sum_risk_sets(
        self, values: np.ndarray, fractions: np.ndarray | float
    ) -> np.ndarray:
        """Sum over each event's risk set, less its fraction of the tied events."""
        bin_count = len(self._event_samples) + 1  # the last is never at risk
        entering = [np.bincount(self._entry_index, row, bin_count) for row in values]
        totals = np.array(entering)[:, :-1].cumsum(axis=-1)
        if self._has_ties:
            totals -= fractions * self._sum_ties(values[:, self._event_samples])
        return totals

    def _sum_ties(self, values: np.ndarray) -> np.ndarray:
        totals = np.add.reduceat(values, self._tie_start, axis=-1)
        return totals.take(self._tie_index, axis=-1)


def _accumulate_from_zero(values: np.ndarray) -> np.ndarray:
    return np.cumulative_sum(values, axis=-1, include_initial=True)


def compute_probabilities(logits: np.ndarray) -> np.ndarray:
    """Apply the logistic function to one logit, or softmax along the first axis."""
    if len(logits) == 1:
        values = np.minimum(-logits, MAX_EXPONENT)
        np.exp(values, out=values)
        values += 1
        return np.divide(1, values, out=values)
    odds = np.exp(logits - logits.max(axis=0))
    return odds / odds.sum(axis=0)


def sum_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return one inner product for each problem, from two (k, m, ...) arrays."""
    products = np.vecdot(first, second)
    return products[0] if len(products) == 1 else products.sum(axis=0)
