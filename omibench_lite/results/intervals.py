"""Confidence intervals, and the interface of a method that computes them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

from scipy import special

DEFAULT_LEVEL = 0.95
#: The factor on the slope of a gain's variance. It is set by simulation, to give
#: nominal coverage in benchmarks/coverage.py.
SLOPE_MARGIN = 1.3


class ScoreKey(NamedTuple):
    """The name of a strategy, and the blocks that it is given."""

    strategy: str
    blocks: tuple[str, ...]


#: A linear combination of scores.
type Weights = Mapping[ScoreKey, float]


@dataclass(frozen=True)
class Interval:
    """A standard error, and the distances from an estimate to its confidence limits."""

    se: float
    below: float
    above: float

    @classmethod
    def from_se(cls, se: float, unit_count: int, level: float) -> Self:
        """Return the t interval of a mean over ``unit_count`` independent units."""
        half_width = compute_t_quantile(unit_count, level) * se if se else 0.0
        return cls(se, half_width, half_width)

    def mirror(self) -> Interval:
        """Return the interval of the negated estimate."""
        return Interval(self.se, self.above, self.below)


class IntervalMethod[Store](ABC):
    """Computes confidence intervals from one type of score store."""

    #: The value of ``method`` in ``with_interval``.
    name: ClassVar[str]

    @abstractmethod
    def compute(self, store: Store, weights: Weights) -> Interval | None:
        """Return the interval of a combination, or ``None`` if none would be valid."""

    @abstractmethod
    def describe(self, store: Store) -> str:
        """Return the sentence that says what the interval is over."""


def compute_t_quantile(unit_count: int, level: float) -> float:
    """Return the two-sided critical value for a mean of ``unit_count`` values."""
    return float(special.stdtrit(unit_count - 1, (1 + level) / 2))


def compute_wilson_interval(
    naive_variance: float, slope: float, gain: float, t: float
) -> Interval:
    """Compute the interval of a cross-validated gain; book/methods.md derives it.

    Args:
        naive_variance: The variance of the estimate if test samples were independent.
        slope: The variance per unit of true gain. The rest of ``naive_variance`` is
            fitted noise, which counts twice, as each sample both trains and tests.
        gain: The estimated gain, at least 0.
        t: The critical value.

    Returns:
        The values within ``t`` SDs of the estimate, with the variance taken midway
        between each value and the estimate.
    """
    noise_variance = 2 * max(naive_variance - slope * gain, 0)
    half_slope = SLOPE_MARGIN * slope / 2
    variance = noise_variance + 2 * half_slope * gain

    def solve_distance(intercept: float, growth: float) -> float:
        """Solve x² = t² (intercept + growth × x)."""
        return t**2 * growth / 2 + t * math.sqrt(intercept + (t * growth / 2) ** 2)

    below = solve_distance(noise_variance, half_slope)
    if below <= gain:  # the lower limit is positive
        below = solve_distance(variance, -half_slope)
    return Interval(math.sqrt(variance), below, solve_distance(variance, half_slope))
