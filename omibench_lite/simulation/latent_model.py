"""The Gaussian model behind a scenario, and the variance that its features explain.

Latent signals are U ~ Normal(m, Σ), and the outcome is βᵀU + UᵀΓU + noise. The mean of
a factor's observed features is sufficient for its U, so every Bayes risk depends on
the features only through each factor's reliability.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import stats

# Each pattern of missing values takes a few matrices of (factors, factors) in memory.
MAX_PATTERN_COUNT = 200_000
# Less probable counts of observed features change no printed digit of a risk.
MIN_COUNT_PROBABILITY = 1e-12
# Pooling reliabilities that agree to this many decimals moves a risk by under 10⁻⁶.
POOLING_DECIMALS = 3


class NoExactAnswer(ValueError):
    """The scenario has no closed form for this quantity."""


def make_no_exact_answer(cause: str) -> NoExactAnswer:
    """Return the error for a scenario whose Bayes risk ``cause`` makes intractable."""
    return NoExactAnswer(f"There is no exact answer with {cause}. Use benchmark.")


@dataclass(frozen=True)
class Factor:
    """A latent signal U, and ``size`` features √ρ U + √(1 - ρ) ε that measure it."""

    block: str
    size: int
    rho: float
    signal: float

    @property
    def loading(self) -> float:
        """The covariance of one feature with the latent signal."""
        return self.rho**0.5

    @property
    def reliability(self) -> float:
        """The proportion of the latent signal's variance that all features explain."""
        return float(self.compute_reliability(np.array(self.size)))

    def compute_reliability(self, observed_count: np.ndarray) -> np.ndarray:
        """Return the reliability when only ``observed_count`` features are observed."""
        total = np.maximum(1 + (observed_count - 1) * self.rho, np.finfo(float).tiny)
        return observed_count * self.rho / total

    def make_latent(self, normals: np.ndarray) -> np.ndarray:
        """Make the latent signal from standard normals, (replicates, 1 + size, n)."""
        return normals[:, 0]

    def make_features(self, normals: np.ndarray, latent: np.ndarray) -> np.ndarray:
        """Make the features from the same normals and the final latent signal."""
        features = np.sqrt(1 - self.rho) * normals[:, 1:]
        features += np.sqrt(self.rho) * latent[:, None]
        return features


class MarkerFactor(Factor):
    """Independent features (ρ = 0), whose standardised sum is the latent signal.

    One factor stands for all the markers, so that the cost of an exact answer does not
    grow with their number, even with missing values.
    """

    @property
    def loading(self) -> float:
        """The covariance of one marker with the standardised sum."""
        return self.size**-0.5

    def compute_reliability(self, observed_count: np.ndarray) -> np.ndarray:
        """Return the proportion of markers observed, as each explains an equal part."""
        return observed_count / self.size

    def make_latent(self, normals: np.ndarray) -> np.ndarray:
        """Return the standardised sum of the markers."""
        return self.loading * normals[:, 1:].sum(axis=1)


class ExplainedVariances(NamedTuple):
    """For each pattern of observed features, its probability and what it explains."""

    probabilities: np.ndarray
    variances: np.ndarray


class LatentModel:
    """The parameters of the generator, which modifiers change in place.

    Arrays run over factors: first each block's own, then those that modifiers add.

    Attributes:
        signal: β.
        correlation: Σ.
        quadratic: Γ.
        test_mean: m in the test population; it is zero in the training population.
        noise_sd: The SD of the outcome's own noise.
        noise_variance: All variance of the outcome that U does not explain.
        missing_value_rates: By block, the probability that a value is missing.
        missing_block_rates: By block, the probability that a sample lacks it.
        has_normal_noise: Whether the outcome is normal, given U.
        intractable_cause: Why no Bayes risk has a closed form, if none has.
    """

    def __init__(self, factors: Sequence[Factor], noise_sd: float) -> None:
        self.factors = list(factors)
        self.signal = np.array([factor.signal for factor in factors], dtype=float)
        self.correlation = np.eye(len(factors))
        self.quadratic = np.zeros_like(self.correlation)
        self.test_mean = np.zeros(len(factors))
        self.noise_sd = noise_sd
        self.noise_variance = noise_sd**2
        self.missing_value_rates: dict[str, float] = {}
        self.missing_block_rates: dict[str, float] = {}
        self.has_normal_noise = True
        self.intractable_cause: str | None = None

    @property
    def has_normal_outcome(self) -> bool:
        """Whether the continuous outcome is normally distributed."""
        return self.has_normal_noise and not self.quadratic.any()

    @property
    def outcome_variance(self) -> float:
        """The variance of the continuous outcome in the test population."""
        signal_variance = self._compute_signal_variance(self.correlation)
        return float(signal_variance) + self.noise_variance

    def get_factor_index(self, block: str) -> int:
        """Return the index of the block's own factor."""
        return [factor.block for factor in self.factors].index(block)

    def list_factor_columns(self) -> list[range]:
        """Return, for each factor, the indices of its features within its block."""
        column_counts: dict[str, int] = {}
        columns = []
        for factor in self.factors:
            start = column_counts.get(factor.block, 0)
            column_counts[factor.block] = start + factor.size
            columns.append(range(start, start + factor.size))
        return columns

    def compute_explained_variances(
        self, blocks: Collection[str]
    ) -> ExplainedVariances:
        """Return the variance of E[outcome | features] under each missing pattern."""
        if self.intractable_cause is not None:
            raise make_no_exact_answer(self.intractable_cause)
        probabilities = []
        variances = []
        for present, block_probability in self._enumerate_present_blocks(blocks):
            count_probabilities, reliabilities = self._enumerate_reliabilities(present)
            # The covariance of E[U | features], in a form that allows reliability 0.
            root = np.sqrt(reliabilities)[:, :, None]
            observed = root * self.correlation * root.mT
            observed += np.eye(len(self.factors)) * (1 - reliabilities)[:, :, None]
            cross_covariance = root * self.correlation
            explained = cross_covariance.mT @ np.linalg.solve(
                observed, cross_covariance
            )
            probabilities.append(block_probability * count_probabilities)
            variances.append(self._compute_signal_variance(explained))
        return ExplainedVariances(np.hstack(probabilities), np.hstack(variances))

    def _compute_signal_variance(self, covariance: np.ndarray) -> np.ndarray:
        """Return the variance of βᵀV + VᵀΓV for V ~ Normal(m, covariance)."""
        slope = self.signal + 2 * self.quadratic @ self.test_mean
        weighted = self.quadratic @ covariance
        quadratic_variance = 2 * (weighted * weighted.mT).sum(axis=(-2, -1))
        return slope @ covariance @ slope + quadratic_variance

    def _enumerate_present_blocks(
        self, blocks: Collection[str]
    ) -> Iterator[tuple[set[str], float]]:
        optional = [block for block in blocks if self.missing_block_rates.get(block)]
        rates = np.array([self.missing_block_rates[block] for block in optional])
        for is_absent in product([False, True], repeat=len(optional)):
            absent = {optional[index] for index in np.flatnonzero(is_absent)}
            yield set(blocks) - absent, np.where(is_absent, rates, 1 - rates).prod()

    def _enumerate_reliabilities(
        self, blocks: set[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return probabilities, (patterns,), and reliabilities, (patterns, factors)."""
        probabilities = np.ones(1)
        reliabilities = np.empty((1, 0))
        for factor in self.factors:
            size = factor.size if factor.block in blocks else 0
            rate = self.missing_value_rates.get(factor.block, 0)
            weights, values = _compute_reliability_distribution(factor, size, rate)
            if len(probabilities) * len(values) > MAX_PATTERN_COUNT:
                cause = f"over {MAX_PATTERN_COUNT:,} patterns of missing values"
                raise make_no_exact_answer(cause)
            earlier = reliabilities.repeat(len(values), axis=0)
            reliabilities = np.c_[earlier, np.tile(values, len(probabilities))]
            probabilities = np.outer(probabilities, weights).ravel()
        return probabilities, reliabilities


def _compute_reliability_distribution(
    factor: Factor, size: int, missing_rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return probabilities and reliabilities over the count of observed features."""
    if missing_rate == 0:
        return np.ones(1), factor.compute_reliability(np.array([size]))
    probabilities = stats.binom.pmf(np.arange(size + 1), size, 1 - missing_rate)
    counts = np.flatnonzero(probabilities > MIN_COUNT_PROBABILITY)
    probabilities = probabilities[counts]
    reliabilities = factor.compute_reliability(counts)
    _, pool = np.unique(reliabilities.round(POOLING_DECIMALS), return_inverse=True)
    pooled = np.bincount(pool, probabilities)
    return pooled, np.bincount(pool, probabilities * reliabilities) / pooled
