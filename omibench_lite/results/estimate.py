"""An estimate with its confidence interval."""

import math
import textwrap
from dataclasses import dataclass
from typing import Self

import pandas as pd
from scipy import special

from ..utils.tables import TEXT_WIDTH
from ..utils.validation import check_number
from .intervals import DEFAULT_LEVEL, Interval

#: The name of an index that runs over simulated studies.
REPLICATE_AXIS = "replicate"
#: Scores that agree to this many decimals differ by rounding error only.
SCORE_DECIMALS = 12


@dataclass(frozen=True, eq=False)
class Estimate:
    """An estimate with its standard error and confidence interval.

    See :doc:`/notebooks/09_intervals`.

    Args:
        estimate: The estimated quantity.
        se: Its standard error.
        low: The lower confidence limit.
        high: The upper confidence limit.
        values: The same quantity in each replicate or split.
        description: The metric, units, direction, design and what the interval is over.
        level: The confidence level.
    """

    estimate: float
    se: float
    low: float
    high: float
    values: pd.Series
    description: str
    level: float = DEFAULT_LEVEL

    @classmethod
    def from_se(
        cls, estimate: float, se: float, units: int, values: pd.Series, description: str
    ) -> Self:
        """Attach a 95% t interval to an estimate.

        Args:
            estimate: The estimated quantity.
            se: Its standard error.
            units: The number of independent units behind ``se``.
            values: The quantity in each replicate or split.
            description: What was estimated.

        Returns:
            The estimate with its confidence interval.
        """
        interval = Interval.from_se(se, units, DEFAULT_LEVEL)
        low = estimate - interval.below
        return cls(estimate, se, low, estimate + interval.above, values, description)

    @classmethod
    def from_replicates(cls, values: pd.Series, description: str) -> Self:
        """Estimate the mean of independent replicates.

        Args:
            values: One value for each replicate.
            description: What was estimated.

        Returns:
            The mean with its 95% t interval.
        """
        se = float(values.sem())  # type: ignore[arg-type]  # the stubs allow any scalar
        return cls.from_se(float(values.mean()), se, len(values), values, description)

    @property
    def resolved(self) -> bool:
        """Whether the confidence interval excludes zero."""
        return self.low > 0 or self.high < 0

    def replicates_needed(self, half_width: float) -> int:
        """Count the replicates that would narrow a 95% interval to ± ``half_width``.

        Args:
            half_width: The target, in the units of the estimate.

        Returns:
            The number of replicates, at least 2.

        Raises:
            ValueError: If ``half_width`` is not positive, or this is not a simulation.
        """
        check_number("half_width", half_width, 0, strict=True)
        if self.values.index.name != REPLICATE_AXIS:
            raise ValueError(
                "Only a simulation has replicates; a study needs samples. The index of "
                f"values must be named 'replicate'; got {self.values.index.name!r}."
            )
        z = special.ndtri((1 + DEFAULT_LEVEL) / 2)
        return max(2, math.ceil((z * self.values.std() / half_width) ** 2))

    def row(self) -> dict[str, float]:
        """Express the estimate as a row for a table.

        Returns:
            ``estimate``, ``low``, ``high`` and ``se``, by name.
        """
        return {name: getattr(self, name) for name in ("estimate", "low", "high", "se")}

    def __repr__(self) -> str:
        decimals = 4
        if self.se > 10**-SCORE_DECIMALS:  # two significant digits of the SE
            decimals = max(0, 1 - math.floor(math.log10(self.se)))
        text = {name: f"{value:.{decimals}f}" for name, value in self.row().items()}
        return (
            f"{text['estimate']} ({self.level * 100:g}% confidence interval "
            f"{text['low']} to {text['high']}; SE {text['se']})\n"
            f"{textwrap.fill(self.description, TEXT_WIDTH)}"
        )
