"""Drawing features and a continuous outcome from a latent model."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .latent_model import LatentModel

if TYPE_CHECKING:
    from .modifiers import ScenarioModifier


@dataclass
class Draw:
    """Training samples, then test samples, along the last axis of every array.

    Each purpose has its own named random stream in each replicate. A replicate
    therefore does not depend on its batch, and variants of a scenario share whatever
    they do not change.
    """

    seed: int
    replicates: Sequence[int]
    n_train: int
    n_test: int
    latents: np.ndarray = field(init=False)  # (replicates, factors, samples)
    y: np.ndarray = field(init=False)  # (replicates, samples)
    features: dict[str, np.ndarray] = field(default_factory=dict)  # like latents
    metadata: dict[str, np.ndarray] = field(default_factory=dict)  # like y
    groups: np.ndarray | None = None

    @property
    def sample_count(self) -> int:
        """The number of training and test samples in one replicate."""
        return self.n_train + self.n_test

    @property
    def is_test(self) -> np.ndarray:
        """The mask of the test samples."""
        return np.arange(self.sample_count) >= self.n_train

    def sample_normal(
        self, stream: str, row_count: int, column_count: int | None = None
    ) -> np.ndarray:
        """Draw standard normals by row, so that fewer rows are a prefix of more."""
        shape = (len(self.replicates), row_count, column_count or self.sample_count)
        values = np.empty(shape)
        for generator, out in zip(self._make_generators(stream), values, strict=True):
            generator.standard_normal(out=out)
        return values

    def sample_bernoulli(
        self, stream: str, row_count: int, probability: float
    ) -> np.ndarray:
        """Draw a mask, (replicates, rows, samples), true with ``probability``."""
        shape = (row_count, self.sample_count)
        uniform = [each.random(shape) for each in self._make_generators(stream)]
        return np.stack(uniform) < probability

    def _make_generators(self, stream: str) -> Iterator[np.random.Generator]:
        key = zlib.crc32(stream.encode())
        for replicate in self.replicates:
            seed = np.random.SeedSequence(self.seed, spawn_key=(replicate, key))
            yield np.random.Generator(np.random.SFC64(seed))


def fill_draw(
    draw: Draw, model: LatentModel, modifiers: Sequence[ScenarioModifier]
) -> None:
    """Set the latent signals, the features and the continuous outcome of ``draw``."""

    def sample_noise(stream: str, row_count: int) -> np.ndarray:
        noise = draw.sample_normal(stream, row_count)
        for modifier in modifiers:
            modifier.modify_noise(draw, stream, noise)
        return noise

    factor_counts: Counter[str] = Counter()
    normals = []
    independent_latents = []
    for factor in model.factors:
        factor_counts[factor.block] += 1
        stream = f"{factor.block}/{factor_counts[factor.block]}"
        normals.append(sample_noise(stream, 1 + factor.size))
        independent_latents.append(factor.make_latent(normals[-1]))
    latents = np.stack(independent_latents, axis=1)
    if np.triu(model.correlation, 1).any():
        latents = np.linalg.cholesky(model.correlation) @ latents
    if model.test_mean.any():
        latents[..., draw.n_train :] += model.test_mean[:, None]
    draw.latents = latents

    for index, factor in enumerate(model.factors):
        values = factor.make_features(normals[index], latents[:, index])
        if factor.block in draw.features:
            values = np.concatenate([draw.features[factor.block], values], axis=1)
        draw.features[factor.block] = values

    # Unlike a matrix product, this rounds alike when a factor without signal is added.
    draw.y = np.einsum("f,rfn->rn", model.signal, latents)
    draw.y += model.noise_sd * sample_noise("outcome", 1)[:, 0]
    if model.quadratic.any():
        draw.y += (latents * (model.quadratic @ latents)).sum(axis=1)
    for modifier in modifiers:
        modifier.modify_sample(draw, model)


def format_feature_name(block: str, column_index: int) -> str:
    """Name a simulated feature, counting from 1 within its block."""
    return f"{block}{column_index + 1}"


def make_feature_tables(draw: Draw, replicate_index: int) -> dict[str, pd.DataFrame]:
    """Return each block of one replicate as a table, with samples in rows."""
    tables = {}
    for block, values in draw.features.items():
        names = [format_feature_name(block, index) for index in range(values.shape[1])]
        tables[block] = pd.DataFrame(values[replicate_index].T, columns=names)
    return tables
