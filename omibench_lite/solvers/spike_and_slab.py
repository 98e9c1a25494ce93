"""A Gibbs sampler for spike-and-slab regression on sufficient statistics.

The model is y ~ Normal(Xβ, σ²V), where V is one of a few equally likely covariances
and most rows of β are zero. Each non-zero row occupies a slot. One update redraws a
slot's feature and effect together, so correlated features exchange places freely.
All chains advance in the same NumPy calls.

Shapes: m candidate features, k outcome columns, g covariances, c chains and s slots.
"""

from typing import NamedTuple

import numpy as np

#: Equally likely prior variances of one effect, as proportions of the outcome's
#: variance. On real outcomes a larger one let rare features fit a few samples.
SLAB_VARIANCES = np.array([0.02, 0.08, 0.32])
#: The prior on a block's number of effects is about geometric, with this ratio.
EFFECT_COUNT_RATIO = 0.8
# Four times as many draws changed the test error by less than 1%.
CHAIN_COUNT = 16
BURN_IN_SWEEP_COUNT = 4
RECORDED_SWEEP_COUNT = 8
#: Keeps the arithmetic finite when the features determine the outcome exactly.
MIN_NOISE_VARIANCE = 1e-10


class SufficientStatistics(NamedTuple):
    """Products of the candidates X and the standardised outcome y, under each V."""

    information: np.ndarray  # XᵀV⁻¹X, (g, m, m)
    scores: np.ndarray  # XᵀV⁻¹y, (g, m, k)
    misfits: np.ndarray  # the trace of yᵀV⁻¹y, (g,)
    log_determinants: np.ndarray  # of V, (g,)
    degrees_of_freedom: int  # of one outcome column


class Posterior(NamedTuple):
    """Averages over the recorded draws."""

    coef: np.ndarray  # (m, k)
    inclusion_probabilities: np.ndarray  # (m,)
    covariance_probabilities: np.ndarray  # (g,)


def compute_prior_odds(
    effect_counts: np.ndarray, block_sizes: np.ndarray
) -> np.ndarray:
    """Return the odds of a feature's inclusion, given its block's other effects."""
    return EFFECT_COUNT_RATIO * (1 + effect_counts) / block_sizes


def sample_posterior(
    statistics: SufficientStatistics,
    block_indices: np.ndarray,
    block_sizes: np.ndarray,
    slot_count: int,
    sweep_count: int = RECORDED_SWEEP_COUNT,
) -> Posterior:
    """Estimate the posterior means, from a fixed seed.

    Args:
        statistics: The products of the candidates and the outcome.
        block_indices: The block of each candidate, (m,).
        block_sizes: Each block's number of features, candidates or not.
        slot_count: The largest number of non-zero effects.
        sweep_count: The sweeps of each chain that are recorded.

    Returns:
        The posterior means.
    """
    chains = _Chains(statistics, block_indices, block_sizes, slot_count)
    for _ in range(BURN_IN_SWEEP_COUNT):
        chains.run_sweep()
    sweeps = [chains.run_sweep() for _ in range(sweep_count)]
    mean = Posterior(*(np.mean(draws, axis=0) for draws in zip(*sweeps, strict=True)))
    # A sum of conditional probabilities can pass 1 by Monte Carlo error.
    probabilities = np.minimum(mean.inclusion_probabilities, 1)
    return mean._replace(inclusion_probabilities=probabilities)


class _Chains:
    """The state of all chains. An empty slot holds feature m, a column of zeros."""

    def __init__(
        self,
        statistics: SufficientStatistics,
        block_indices: np.ndarray,
        block_sizes: np.ndarray,
        slot_count: int,
    ) -> None:
        covariance_count, self.empty, self.column_count = statistics.scores.shape
        self.statistics = statistics
        self.information = np.pad(statistics.information, ((0, 0), (0, 1), (0, 1)))
        self.scores = np.pad(statistics.scores, ((0, 0), (0, 1), (0, 0)))
        self.block_indices = np.append(block_indices, len(block_sizes))
        self.block_sizes = np.append(block_sizes, 1)
        self.value_count = statistics.degrees_of_freedom * self.column_count
        self.generator = np.random.default_rng(0)
        self.chains = np.arange(CHAIN_COUNT)

        shape = (CHAIN_COUNT, slot_count)
        self.features = np.full(shape, self.empty)
        self.effects = np.zeros((*shape, self.column_count))
        self.slab_variances = self.generator.choice(SLAB_VARIANCES, shape)
        self.covariances = self.chains % covariance_count
        mean_squares = statistics.misfits[self.covariances] / self.value_count
        self.noise_variances = np.maximum(mean_squares, MIN_NOISE_VARIANCE)

    def run_sweep(self) -> Posterior:
        """Redraw every variable once, and return conditional means over the chains."""
        inclusion_probabilities = self._draw_features()
        slots = self.features
        information = self.information[:, slots[:, :, None], slots[:, None]]
        scores = self.scores[:, slots]
        coef = self._draw_effects(information, scores)
        covariance_probabilities = self._draw_covariances(information, scores)
        self._draw_slab_variances()
        return Posterior(
            coef[:-1], inclusion_probabilities[:-1], covariance_probabilities
        )

    def _draw_features(self) -> np.ndarray:
        """Redraw each slot given the others, and return inclusion probabilities."""
        chains = self.chains
        rows = self.information[self.covariances[:, None], self.features]
        residual_scores = self.scores[self.covariances].mT - self.effects.mT @ rows
        diagonal = self.information.diagonal(axis1=1, axis2=2)[self.covariances]
        slot_blocks = self.block_indices[self.features]
        counts = (slot_blocks[..., None] == np.arange(len(self.block_sizes))).sum(
            axis=1
        )
        noise = self.noise_variances[:, None]
        penalties = noise / self.slab_variances
        perturbations = self.generator.standard_normal(self.effects.shape)
        total = np.zeros(self.empty + 1)
        for slot in range(self.features.shape[1]):
            residual_scores += self.effects[:, slot, :, None] * rows[:, slot, None]
            counts[chains, slot_blocks[:, slot]] -= 1
            self.features[:, slot] = self.empty

            # Weighting emptiness by the number of empty slots makes the prior on a set
            # of features independent of the number of slots.
            odds = compute_prior_odds(counts, self.block_sizes)
            odds[:, -1] = counts[:, -1] + 1
            precision = diagonal + penalties[:, slot, None]
            shrinkage = penalties[:, slot, None] / precision
            squares = np.einsum("ckm,ckm->cm", residual_scores, residual_scores)
            log_weights = squares / (2 * noise * precision)
            log_weights += self.column_count / 2 * np.log(shrinkage)
            log_weights += np.log(odds)[:, self.block_indices]
            empty_log_weights = log_weights[:, -1].copy()
            log_weights[chains[:, None], self.features] = -np.inf
            log_weights[:, -1] = empty_log_weights
            drawn, probabilities = self._draw_categories(log_weights)
            total += probabilities.sum(axis=0)

            drawn_precision = precision[chains, drawn, None]
            effect = residual_scores[chains, :, drawn] / drawn_precision
            effect += np.sqrt(noise / drawn_precision) * perturbations[:, slot]
            row = self.information[self.covariances, drawn]
            residual_scores -= effect[:, :, None] * row[:, None]
            counts[chains, self.block_indices[drawn]] += 1
            self.features[:, slot] = drawn
        return total / CHAIN_COUNT

    def _draw_effects(self, information: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Redraw all effects jointly, and return their mean, (m + 1, k)."""
        penalties = self.noise_variances[:, None] / self.slab_variances
        precision = information[self.covariances, self.chains]
        precision += penalties[:, None] * np.eye(penalties.shape[1])
        inverse_root = np.linalg.inv(np.linalg.cholesky(precision))
        means = inverse_root.mT @ (inverse_root @ scores[self.covariances, self.chains])
        perturbations = inverse_root.mT @ self.generator.standard_normal(means.shape)
        self.effects = (
            means + np.sqrt(self.noise_variances)[:, None, None] * perturbations
        )
        coef = np.zeros((self.empty + 1, self.column_count))
        np.add.at(coef, self.features, means)
        return coef / CHAIN_COUNT

    def _draw_covariances(
        self, information: np.ndarray, scores: np.ndarray
    ) -> np.ndarray:
        """Redraw V with σ² integrated out, then σ²; return each V's probability."""
        explained = (2 * scores - information @ self.effects) * self.effects
        misfits = self.statistics.misfits - explained.sum(axis=(2, 3)).T
        misfits = np.maximum(misfits, MIN_NOISE_VARIANCE * self.value_count)
        deviances = self.value_count * np.log(misfits)
        deviances += self.column_count * self.statistics.log_determinants
        self.covariances, probabilities = self._draw_categories(-deviances / 2)
        chi_squares = self.generator.chisquare(self.value_count, CHAIN_COUNT)
        self.noise_variances = misfits[self.chains, self.covariances] / chi_squares
        return probabilities.mean(axis=0)

    def _draw_slab_variances(self) -> None:
        squares = np.square(self.effects).sum(axis=2, keepdims=True)
        deviances = squares / SLAB_VARIANCES + self.column_count * np.log(
            SLAB_VARIANCES
        )
        drawn, _ = self._draw_categories(-deviances / 2)
        self.slab_variances = SLAB_VARIANCES[drawn]

    def _draw_categories(
        self, log_weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return an index drawn along the last axis, and the probabilities."""
        weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
        cumulative = weights.cumsum(axis=-1)
        totals = cumulative[..., -1:]
        thresholds = self.generator.random(totals.shape) * totals
        return (cumulative > thresholds).argmax(axis=-1), weights / totals
