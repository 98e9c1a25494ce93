"""Departures from the plain generator; add them with ``Scenario.add``."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import ClassVar, NoReturn

import numpy as np

from ..utils.validation import check_count, check_number, check_type
from .latent_model import Factor, LatentModel, MarkerFactor
from .sampling import Draw

#: Takes a parameter's name and value, and raises if the value is invalid.
type Validator = Callable[[str, object], None]

_check_positive_count = partial(check_count, minimum=1)
_check_plural_count = partial(check_count, minimum=2)
_check_non_negative = partial(check_number, low=0)
_check_proportion = partial(check_number, low=0, high=1)


class FrozenDict[Key, Value](dict[Key, Value]):
    """An immutable, hashable dictionary, so that a scenario is a value."""

    def _refuse_mutation(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("A Scenario is immutable; make a variant with .vary().")

    __setitem__ = __delitem__ = __ior__ = _refuse_mutation
    clear = pop = popitem = setdefault = update = _refuse_mutation

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type, tuple[dict[Key, Value]]]:
        return FrozenDict, (dict(self),)


@dataclass(frozen=True)
class ScenarioModifier:
    """One departure from the plain generator. A subclass overrides some hooks."""

    #: Whether a scenario may hold several modifiers of this type.
    is_repeatable: ClassVar[bool] = False
    #: Whether ``modify_model`` reads what other modifiers set, and so must run last.
    reads_modified_model: ClassVar[bool] = False

    def blocks(self) -> list[str]:
        """Return the blocks that this modifier names."""
        settings = [getattr(self, setting.name) for setting in fields(self)]
        mappings = [setting for setting in settings if isinstance(setting, Mapping)]
        return [block for mapping in mappings for block in mapping]

    def format_settings(self) -> str:
        """Return the settings as keyword arguments."""
        names = [setting.name for setting in fields(self)]
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)

    def make_factors(self) -> list[Factor]:
        """Return further factors, whose features follow their block's own."""
        return []

    def minimize_features(self) -> list[ScenarioModifier]:
        """Return modifiers that give the same outcome distribution, at least cost."""
        return [self]

    def modify_model(self, model: LatentModel) -> None:
        """Change the model, which gives both the samples and the Bayes risks."""

    def modify_noise(self, draw: Draw, stream: str, noise: np.ndarray) -> None:
        """Change the standard normal draws of ``stream`` before they are used."""

    def modify_sample(self, draw: Draw, model: LatentModel) -> None:
        """Change the finished features and continuous outcome."""

    def _validate_scalar(self, name: str, validate: Validator = check_number) -> None:
        validate(f"{type(self).__name__} {name}", getattr(self, name))

    def _validate_and_freeze_mapping(
        self, name: str, validate: Validator = check_number
    ) -> None:
        label = f"{type(self).__name__} {name}"
        mapping = getattr(self, name)
        check_type(label, mapping, Mapping, "a dictionary from block names to numbers")
        for block, value in mapping.items():
            validate(f"{label}[{block!r}]", value)
        object.__setattr__(self, name, FrozenDict(mapping))


@dataclass(frozen=True)
class NoiseFeatures(ScenarioModifier):
    """Append independent features that carry no signal.

    Args:
        counts: The number of features to append, by block, as in ``{"B": 100}``.

    Raises:
        ValueError: If a count is not a positive integer.
    """

    counts: Mapping[str, int]

    is_repeatable = True

    def __post_init__(self) -> None:
        self._validate_and_freeze_mapping("counts", _check_positive_count)

    def make_factors(self) -> list[Factor]:
        """Return one uncorrelated factor without signal for each block."""
        return [Factor(block, count, 0, 0) for block, count in self.counts.items()]

    def minimize_features(self) -> list[ScenarioModifier]:
        """Return nothing, since these features do not affect the outcome."""
        return []


@dataclass(frozen=True)
class ExtraFactor(ScenarioModifier):
    """Append features that measure another, independent latent signal.

    Args:
        block: The block to extend.
        size: The number of features to append.
        signal: The outcome's coefficient on the new latent signal.
        rho: The correlation between two of the new features.

    Raises:
        ValueError: If ``size`` is not a positive integer, or ``rho`` not in [0, 1].
    """

    block: str
    size: int
    signal: float = 0.0
    rho: float = 0.75

    is_repeatable = True

    def __post_init__(self) -> None:
        self._validate_scalar("size", _check_positive_count)
        self._validate_scalar("signal")
        self._validate_scalar("rho", _check_proportion)

    def blocks(self) -> list[str]:
        """Return the extended block."""
        return [self.block]

    def make_factors(self) -> list[Factor]:
        """Return the new factor."""
        return [Factor(self.block, self.size, self.rho, self.signal)]

    def minimize_features(self) -> list[ScenarioModifier]:
        """Return the same factor with one feature."""
        return [replace(self, size=1)]


@dataclass(frozen=True)
class SparseSignal(ScenarioModifier):
    """Append markers: single features that each have their own effect on the outcome.

    A marker is standard normal and independent of every other feature, so it adds
    ``signal ** 2`` to the outcome's variance, and no other feature can replace it.
    :meth:`Scenario.list_markers` gives the markers' names. Many markers with a small
    ``signal`` make a dense signal of the same total variance.

    Args:
        counts: The number of markers to append, by block, as in ``{"B": 3}``.
        signal: The outcome's coefficient on each marker.

    Raises:
        ValueError: If a count is not a positive integer, or ``signal`` is not finite.

    Example:
        >>> import omibench_lite as ob
        >>> wide = ob.Scenario({"B": 497}, {"B": 0.0}, rho=0.3)
        >>> sparse = wide.add(ob.SparseSignal({"B": 3}, signal=0.6))
        >>> sparse.list_markers().tolist()
        [('B', 'B498'), ('B', 'B499'), ('B', 'B500')]
        >>> round(sparse.best_score("r2"), 3)
        0.519
    """

    counts: Mapping[str, int]
    signal: float = 0.5

    is_repeatable = True

    def __post_init__(self) -> None:
        self._validate_and_freeze_mapping("counts", _check_positive_count)
        self._validate_scalar("signal")

    def make_factors(self) -> list[Factor]:
        """Return one factor for the markers of each block."""
        return [
            MarkerFactor(block, count, 0, self.signal * count**0.5)
            for block, count in self.counts.items()
        ]

    def minimize_features(self) -> list[ScenarioModifier]:
        """Return one marker for each block, with the variance of all its markers."""
        return [SparseSignal({f.block: 1}, f.signal) for f in self.make_factors()]


@dataclass(frozen=True)
class MissingValues(ScenarioModifier):
    """Make single values missing completely at random.

    Args:
        rates: The probability that a value is missing, by block, as in ``{"A": 0.2}``.

    Raises:
        ValueError: If a rate is not in [0, 1].
    """

    rates: Mapping[str, float]

    def __post_init__(self) -> None:
        self._validate_and_freeze_mapping("rates", _check_proportion)

    def modify_model(self, model: LatentModel) -> None:
        """Record the rates."""
        model.missing_value_rates.update(self.rates)

    def modify_sample(self, draw: Draw, model: LatentModel) -> None:
        """Replace random values by NaN."""
        for block, rate in self.rates.items():
            values = draw.features[block]
            mask = draw.sample_bernoulli(f"missing/{block}", values.shape[1], rate)
            values[mask] = np.nan


@dataclass(frozen=True)
class MissingBlocks(ScenarioModifier):
    """Make a whole block missing in a random proportion of the samples.

    Args:
        rates: The probability that a sample lacks the block, by block.

    Raises:
        ValueError: If a rate is not in [0, 1].
    """

    rates: Mapping[str, float]

    def __post_init__(self) -> None:
        self._validate_and_freeze_mapping("rates", _check_proportion)

    def modify_model(self, model: LatentModel) -> None:
        """Record the rates."""
        model.missing_block_rates.update(self.rates)

    def modify_sample(self, draw: Draw, model: LatentModel) -> None:
        """Replace the block of random samples by NaN."""
        for block, rate in self.rates.items():
            is_absent = draw.sample_bernoulli(f"absent/{block}", 1, rate)
            np.copyto(draw.features[block], np.nan, where=is_absent)


@dataclass(frozen=True)
class BatchEffects(ScenarioModifier):
    """Shift each feature of a block by a normal draw for each batch.

    A sample's batch is in ``study.metadata["batch"]``. There are no exact answers.

    Args:
        sd: The SD of the shifts, by block.
        confounding: The SD of the outcome's differences between batches.
        batches: The number of batches in a study.
        new_in_test: Whether the test samples come from new batches.

    Raises:
        ValueError: If an SD is negative, or ``batches`` is below 2.
    """

    sd: Mapping[str, float]
    confounding: float = 0.0
    batches: int = 4
    new_in_test: bool = True

    def __post_init__(self) -> None:
        self._validate_and_freeze_mapping("sd", _check_non_negative)
        self._validate_scalar("confounding", _check_non_negative)
        self._validate_scalar("batches", _check_plural_count)

    def modify_model(self, model: LatentModel) -> None:
        """Mark the Bayes risk as intractable."""
        model.intractable_cause = "batch effects, which differ from study to study"
        if self.confounding > 0:
            model.has_normal_noise = False

    def modify_sample(self, draw: Draw, model: LatentModel) -> None:
        """Assign samples to batches in rotation, and add the shifts."""
        index_in_study = np.arange(draw.sample_count) % self.batches
        batch = index_in_study.copy()
        if self.new_in_test:
            batch[draw.is_test] += self.batches
        for block, sd in self.sd.items():
            values = draw.features[block]
            stream = f"batch/{block}"
            shifts = draw.sample_normal(stream, values.shape[1], 2 * self.batches)
            values += sd * shifts[..., batch]
        draw.y += self.confounding * self.compute_outcome_offsets()[index_in_study]
        draw.metadata["batch"] = np.broadcast_to(batch, draw.y.shape)

    def compute_outcome_offsets(self) -> np.ndarray:
        """Return each batch's mean outcome, per unit of ``confounding``."""
        offsets = np.linspace(-1, 1, self.batches)
        return offsets / offsets.std()


@dataclass(frozen=True)
class Curvature(ScenarioModifier):
    """Make a signal nonlinear: the outcome gains strength × U².

    Args:
        strength: The coefficient on the squared latent signal, by block.

    Raises:
        ValueError: If a strength is not finite.
    """

    strength: Mapping[str, float]

    def __post_init__(self) -> None:
        self._validate_and_freeze_mapping("strength")

    def modify_model(self, model: LatentModel) -> None:
        """Set the diagonal of the quadratic form."""
        for block, strength in self.strength.items():
            index = model.get_factor_index(block)
            model.quadratic[index, index] = strength


@dataclass(frozen=True)
class RepeatedMeasures(ScenarioModifier):
    """Take several correlated samples from each person, named in ``study.groups``.

    Sample sizes still count samples. Exact answers are for predicting a new person's
    sample from that sample alone.

    Args:
        visits: The number of samples from each person.
        shared: The correlation between a person's values at two visits.

    Raises:
        ValueError: If ``visits`` is below 2, or ``shared`` is not in [0, 1].
    """

    visits: int = 3
    shared: float = 0.7

    def __post_init__(self) -> None:
        self._validate_scalar("visits", _check_plural_count)
        self._validate_scalar("shared", _check_proportion)

    def modify_noise(self, draw: Draw, stream: str, noise: np.ndarray) -> None:
        """Mix in one draw for each person, keeping the variance at 1."""
        train_groups = np.arange(draw.n_train) // self.visits
        test_groups = train_groups[-1] + 1 + np.arange(draw.n_test) // self.visits
        groups = np.concatenate([train_groups, test_groups])
        group_count = int(groups[-1]) + 1
        effects = draw.sample_normal(f"person/{stream}", noise.shape[1], group_count)
        noise *= np.sqrt(1 - self.shared)
        noise += np.sqrt(self.shared) * effects[..., groups]
        draw.groups = groups


@dataclass(frozen=True)
class Shift(ScenarioModifier):
    """Make the test population differ from the training population.

    Exact answers are for a predictor that knows the test population.

    Args:
        latent: The test mean of the latent signal, by block. The outcome moves with
            it, as in another population.
        features: The offset of the test measurements alone, by block, as with another
            instrument.

    Raises:
        ValueError: If a shift is not finite.
    """

    latent: Mapping[str, float] = field(default_factory=dict)
    features: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._validate_and_freeze_mapping("latent")
        self._validate_and_freeze_mapping("features")

    def modify_model(self, model: LatentModel) -> None:
        """Set the test means of the latent signals."""
        for block, mean in self.latent.items():
            model.test_mean[model.get_factor_index(block)] = mean

    def modify_sample(self, draw: Draw, model: LatentModel) -> None:
        """Add the offsets to the test features."""
        for block, offset in self.features.items():
            draw.features[block][..., draw.n_train :] += offset


@dataclass(frozen=True)
class Subgroups(ScenarioModifier):
    """Give other signals to a subgroup of the samples, which no feature identifies.

    Membership is in ``study.metadata["subgroup"]``.

    Args:
        signal: The outcome's coefficient in the subgroup, by block.
        share: The proportion of samples in the subgroup.

    Raises:
        ValueError: If ``share`` is not strictly between 0 and 1.
    """

    signal: Mapping[str, float]
    share: float = 0.25

    reads_modified_model = True  # the added noise depends on a Shift's test means

    def __post_init__(self) -> None:
        self._validate_and_freeze_mapping("signal")
        self._validate_scalar("share", partial(_check_proportion, strict=True))

    def modify_model(self, model: LatentModel) -> None:
        """Use the average signal and more noise, which is what a predictor sees."""
        difference = self.compute_signal_difference(model)
        mean_square = difference @ model.correlation @ difference
        mean_square += (difference @ model.test_mean) ** 2
        model.signal += self.share * difference
        model.noise_variance += self.share * (1 - self.share) * mean_square
        model.has_normal_noise = False

    def modify_sample(self, draw: Draw, model: LatentModel) -> None:
        """Move each outcome from the average signal to that of its own group."""
        is_member = draw.sample_bernoulli("subgroup", 1, self.share)[:, 0]
        difference = self.compute_signal_difference(model) @ draw.latents
        draw.y += np.where(is_member, 1 - self.share, -self.share) * difference
        draw.metadata["subgroup"] = is_member

    def compute_signal_difference(self, model: LatentModel) -> np.ndarray:
        """Return the subgroup's coefficients minus those of the other samples."""
        difference = np.zeros(len(model.factors))
        for block, signal in self.signal.items():
            index = model.get_factor_index(block)
            difference[index] = signal - model.factors[index].signal
        return difference
