"""From a block's values to z-scores, by a rule learned from the training rows only."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.base import BaseEstimator

from ..data.encoding import Encoder
from ..solvers.conjugate_gradient import ConjugateGradientSolver
from ..solvers.decomposition import (
    CACHED_VALUE_COUNT,
    Columns,
    is_too_large_to_decompose,
)
from ..solvers.feature_matrix import FeatureMatrix
from ..solvers.splines import MIN_SAMPLES_PER_TERM, Spline, select_splines
from ..utils.validation import format_items
from .block_data import BlockData, TrainingData
from .cache import CacheKey
from .preparation import PrepareStep, apply_step, fit_step

#: Real features seldom lie further from the training mean than this.
DEFAULT_CLIP_SD = 10.0
# An SD below this many machine epsilons of the mean is rounding error.
CONSTANT_SD_EPSILONS = {np.dtype("float32"): 4, np.dtype("float64"): 5000}
# Rows are converted and summed in chunks, which bounds memory and rounding error.
CHUNK_ROW_COUNT = 2000
# The rows on which columns are screened for holding only a few distinct values.
SCREENING_ROW_COUNT = 6

# A block is on another scale if over this proportion of it, and more than a few
# values, lie beyond DEFAULT_CLIP_SD ...
MAX_EXTREME_PROPORTION = 0.1
MAX_EXTREME_COUNT = 5
# ... or if, with enough samples and features to tell, its SDs shrink by this factor.
MIN_RELATIVE_SD = 0.1
MIN_SPREAD_SHAPE = (10, 5)
# One value is in the wrong units if it lies this far out in a feature whose training
# values are evenly spread: their mean |z| is 0.8 if normal, and less if skewed. No
# value in the course's real studies comes near, and an age in days lies at over 1,000.
IMPOSSIBLE_Z = 200.0
MIN_EVEN_MEAN_ABSOLUTE_Z = 0.7


@dataclass(eq=False)
class Scaling:
    """One block's rule: its transformer, if any, then centring, scaling and splines.

    Missing values take the training mean, and constant columns become zero.

    Attributes:
        name: The block.
        mean: The training means, (..., 1, p).
        inverse_scale: One over the SD or, for a rare call, over half its step.
        scaled_sd: The SD after scaling: 1, less for a rare call, or 0 if constant.
        bound: The largest absolute value that a new row may take after scaling.
        is_evenly_spread: The columns in which an extreme value must be an error.
        transformer: The fitted step of ``prepare``.
        feature_names: The names of the transformer's columns, if it has any.
        splines: The nonlinear terms, whose columns follow the block's own.
    """

    name: str
    mean: np.ndarray
    inverse_scale: np.ndarray
    scaled_sd: np.ndarray
    bound: np.ndarray | float
    is_evenly_spread: np.ndarray
    transformer: BaseEstimator | None = None
    feature_names: list[str] | None = None
    splines: tuple[Spline, ...] = ()

    @property
    def is_varying(self) -> np.ndarray:
        """Marks the output columns that vary in training, (..., columns)."""
        term_count = sum(spline.term_count for spline in self.splines)
        is_varying = self.inverse_scale[..., 0, :] > 0
        if term_count == 0:
            return is_varying
        return np.append(is_varying, np.ones(term_count, dtype=bool))

    def transform(self, new: BlockData) -> np.ndarray:
        """Scale new rows, once for all the models that use this rule."""
        return new.cache.get_or_compute(_ScaledRowsKey(self), lambda: self._scale(new))

    def name_columns(self, encoded_names: list[Hashable]) -> list[Hashable]:
        """Name the output columns, given the names of the block's encoded features."""
        names: list = encoded_names
        if self.transformer is not None:
            names = self.feature_names or list(range(self.mean.shape[-1]))
        return names + [
            f"{names[spline.column]} (spline {term + 1})"
            for spline in self.splines
            for term in range(spline.term_count)
        ]

    def convert_to_sd_units(self, coef: np.ndarray) -> np.ndarray:
        """Turn coefficients of the output columns into changes for one SD."""
        converted = coef.astype(float)
        converted[: self.scaled_sd.shape[-1]] *= self.scaled_sd.T
        return converted

    def _scale(self, new: BlockData) -> np.ndarray:
        if self.transformer is None:
            values = _copy_rows(new.raw[self.name], new.rows, self.mean.dtype)
        else:
            table = new.tables[self.name].iloc[new.rows]
            values = apply_step(self.name, self.transformer, table, self.feature_names)
        # A block of zeros was switched off on purpose, as by zero_blocks.
        must_check = new.is_external and bool(np.any(values, where=~np.isnan(values)))
        values -= self.mean
        values *= self.inverse_scale
        if np.isnan(values.max()):
            values[np.isnan(values)] = 0.0
        if must_check and np.isfinite(self.bound).all():
            self._check_block_scale(values)
            self._check_single_values(values, new)
        values.clip(-self.bound, self.bound, out=values)
        return _append_splines(values, self.splines)

    def _check_block_scale(self, z: np.ndarray) -> None:
        is_varying = self.inverse_scale[0] > 0
        value_count = len(z) * np.count_nonzero(is_varying)
        extreme_count = np.count_nonzero(np.abs(z) > DEFAULT_CLIP_SD)
        sd = z.std(axis=0)
        relative_sd = sd[sd > 1e-6] / self.scaled_sd[0, sd > 1e-6]
        min_sample_count, min_feature_count = MIN_SPREAD_SHAPE
        if extreme_count > max(MAX_EXTREME_PROPORTION * value_count, MAX_EXTREME_COUNT):
            evidence = (
                f"{extreme_count / value_count:.0%} of it lies over "
                f"{DEFAULT_CLIP_SD:g} SDs from the mean"
            )
        elif (
            len(z) >= min_sample_count
            and len(relative_sd) >= min_feature_count
            and np.median(relative_sd) < MIN_RELATIVE_SD
        ):
            evidence = "it varies less than a tenth as much"
        else:
            return
        raise ValueError(
            f"Block {self.name!r} is on another scale than in training: {evidence}. "
            "Give it the same units and transform, such as logs. If the samples truly "
            "differ this much, the strategy needs clip=None."
        )

    def _check_single_values(self, z: np.ndarray, new: BlockData) -> None:
        is_impossible = (np.abs(z) > IMPOSSIBLE_Z) & self.is_evenly_spread
        if not is_impossible.any():
            return
        row, column = np.argwhere(is_impossible)[0]
        table = new.tables[self.name]
        encoded_names = Encoder.from_table(self.name, table).columns
        feature = self.name_columns(encoded_names)[column]
        value = self.mean[0, column] + z[row, column] / self.inverse_scale[0, column]
        raise ValueError(
            f"Sample {format_items([table.index[new.rows[row]]])} has {value:.6g} for "
            f"feature {format_items([feature])} of block {self.name!r}, which is "
            f"{abs(z[row, column]):,.0f} SDs from the training mean of "
            f"{self.mean[0, column]:.3g}. Check its units, and correct the value or "
            "make it missing. If it is real, the strategy needs clip=None."
        )


@dataclass(frozen=True)
class _ScaledRowsKey(CacheKey[np.ndarray]):
    scaling: Scaling


@dataclass(eq=False)
class ScaledBlock(Columns):
    """The training rows of one block after scaling, and the rule that scaled them."""

    scaling: Scaling
    is_kept: bool = field(default=False, kw_only=True)


def scale_block(
    training: TrainingData,
    name: str,
    clip: float | None = None,
    step: PrepareStep | None = None,
) -> ScaledBlock:
    """Learn a block's scaling from the training rows, and apply it to them."""
    if step is None:
        dtype = _choose_dtype(training, name)
        return _standardize(
            name, _copy_rows(training.raw[name], training.rows, dtype), clip
        )
    table = training.tables[name].iloc[training.rows]
    prepared = fit_step(name, step, table, training.y)
    block = _standardize(name, prepared.values, clip)
    block.scaling.transformer = prepared.transformer
    block.scaling.feature_names = prepared.feature_names
    return block


def mark_as_kept(block: ScaledBlock, training: TrainingData) -> ScaledBlock:
    """Return a block of covariates, with splines for those whose effect is curved."""
    # If the model could not bend, any assay that follows the curve would get credit.
    splines: tuple[Spline, ...] = ()
    sample_count = len(training.rows)
    if MIN_SAMPLES_PER_TERM <= sample_count >= 2 * block.column_count:
        features = FeatureMatrix([block.values])
        coef = ConjugateGradientSolver(features, training.loss).fit(penalty=1e-2)
        linear = features.multiply(coef[1:].T).T + coef[0]
        splines = select_splines(block.values, training.loss.compute_residuals(linear))
    values = _append_splines(block.values, splines)
    return ScaledBlock(values, replace(block.scaling, splines=splines), is_kept=True)


def _append_splines(values: np.ndarray, splines: tuple[Spline, ...]) -> np.ndarray:
    if not splines:
        return values
    return np.hstack([values, *(spline.transform(values) for spline in splines)])


def _choose_dtype(training: TrainingData, name: str) -> np.dtype:
    """Use float32, at half the time and memory, where no subset will be decomposed."""
    sample_count = len(training.rows)
    raw = training.raw[name]
    total_count = sum(values.shape[-1] for values in training.raw.values())
    is_iterative = raw.ndim == 2 and all(
        is_too_large_to_decompose(sample_count, feature_count)
        for feature_count in (raw.shape[-1], total_count)
    )
    if is_iterative and raw.dtype != np.float32:
        # Rounding must not erase the variation of a feature with a large offset.
        head = raw[training.rows[:CHUNK_ROW_COUNT]]
        spread = np.fmax.reduce(head) - np.fmin.reduce(head)
        offset = np.fmax.reduce(np.abs(head))
        is_iterative = not np.any((spread > 0) & (offset > 1000 * spread))
    return np.dtype("float32" if is_iterative else "float64")


def _copy_rows(raw: np.ndarray, rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Copy rows of (..., n, p), keeping the memory layout, on which speed depends."""
    is_row_major = raw.flags.c_contiguous
    if raw.dtype == dtype:
        return (
            raw.take(rows, axis=-2) if is_row_major else raw.mT.take(rows, axis=-1).mT
        )
    values = np.empty_like(raw, dtype, shape=(len(rows), raw.shape[1]))
    for start in range(0, len(rows), CHUNK_ROW_COUNT):
        chunk = slice(start, start + CHUNK_ROW_COUNT)
        values[chunk] = _copy_rows(raw, rows[chunk], raw.dtype)
    return values


def _standardize(name: str, values: np.ndarray, clip: float | None) -> ScaledBlock:
    """Impute, centre and scale ``values`` in place."""
    sample_count = values.shape[-2]
    high = np.fmax.reduce(values, axis=-2, keepdims=True)
    low = np.fmin.reduce(values, axis=-2, keepdims=True)
    step = _find_call_steps(values, low, high)
    mean = values.sum(axis=-2, keepdims=True, dtype=float) / sample_count
    if np.isnan(mean).any():
        is_observed = ~np.isnan(values)
        observed_count = is_observed.sum(axis=-2, keepdims=True).clip(min=1)
        total = values.sum(axis=-2, keepdims=True, where=is_observed, dtype=float)
        mean = total / observed_count
        np.copyto(values, mean, where=~is_observed)
    mean = mean.astype(values.dtype)
    values -= mean
    squares = np.einsum("...ij,...ij->...j", values, values)[..., None, :]
    sd = np.sqrt(squares / sample_count)
    rounding_error = CONSTANT_SD_EPSILONS[values.dtype] * np.finfo(values.dtype).eps
    varies = (high > low) & (sd > rounding_error * np.abs(mean))
    # Dividing a rare call by its tiny SD would inflate it, and hide the common ones.
    # Half a step is the SD of a call that half of the samples carry.
    inverse_scale = 1 / np.where(varies, np.maximum(sd, step / 2), np.inf)
    values *= inverse_scale

    # A column that is nearly constant here could give a new sample a z-score in the
    # thousands. Values within the training range are never clipped.
    bound: np.ndarray | float = np.inf
    if clip is not None:
        extreme = np.where(varies, np.maximum(high - mean, mean - low), 0)
        bound = np.maximum(extreme * inverse_scale, clip)
        if bound.max() == clip:
            bound = clip
    head = values[..., :CHUNK_ROW_COUNT, :]
    chunks = np.array_split(head, head.size // CACHED_VALUE_COUNT + 1, axis=-2)
    absolute_sum = sum(np.abs(chunk).sum(axis=-2) for chunk in chunks)
    is_evenly_spread = absolute_sum > MIN_EVEN_MEAN_ABSOLUTE_Z * head.shape[-2]
    scaling = Scaling(
        name, mean, inverse_scale, sd * inverse_scale, bound, is_evenly_spread
    )
    return ScaledBlock(values, scaling)


def _find_call_steps(
    values: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Return the step of each column of calls (0/1 or 0/1/2, in any units), else 0."""
    steps = np.zeros_like(low)
    middle = (low + high) / 2

    def find_calls(x: np.ndarray, *levels: np.ndarray) -> np.ndarray:
        return np.any([np.isnan(x), *(x == level for level in levels)], axis=0).all(-2)

    is_candidate = find_calls(values[..., :SCREENING_ROW_COUNT, :], low, middle, high)
    if is_candidate.any():
        columns = values.mT[is_candidate].T
        ends = [limit[..., 0, :][is_candidate] for limit in (low, high)]
        has_two_levels = find_calls(columns, *ends)
        has_three_levels = find_calls(columns, *ends, middle[..., 0, :][is_candidate])
        span = ends[1] - ends[0]
        found = np.select([has_two_levels, has_three_levels], [span, span / 2])
        steps[..., 0, :][is_candidate] = found
    return steps
