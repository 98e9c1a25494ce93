"""How each baseline block enters the null model of the score test.

A tested block gives a false alarm when it is a proxy for baseline signal that the null
model left in the residuals. Shrinkage always leaves some, so as much as the degrees of
freedom allow enters as unpenalised fixed effects.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from sklearn.utils.extmath import randomized_svd

from ..solvers.decomposition import compute_marchenko_pastur_bound
from ..solvers.projection import compute_components, orthonormalize, sum_squares
from ..solvers.splines import fit_spline

#: The kept blocks together, and all baseline blocks together, may each have one fixed
#: effect for this many samples. Both values leave most degrees of freedom to the test.
SAMPLES_PER_KEPT_EFFECT = 3
SAMPLES_PER_BASELINE_EFFECT = 4
#: A block's spline terms are fixed effects if each has this many samples, which costs
#: at most 5% of the information. Otherwise they are candidates for selection.
SAMPLES_PER_SPLINE_TERM = 20
#: They are candidates too if there are more than this many, which bounds the time.
MAX_FIXED_SPLINE_TERM_COUNT = 50
#: Blocks of at most this many features, such as clinical tables, get spline terms.
MAX_SPLINE_FEATURE_COUNT = 50
#: Splines have 5 knots, or 7 from this many samples, where a misfit starts to show.
MIN_SAMPLES_FOR_SEVEN_KNOTS = 200
#: A block of more values than this is not decomposed if it can enter the null model
#: whole. The tested block is then adjusted for its leading components only.
MAX_DECOMPOSED_VALUE_COUNT = 5_000_000
LEADING_COMPONENT_COUNT = 50


@dataclass(eq=False)
class BlockFeatures:
    """A block's centred and scaled values, (n, p), and terms derived on first use."""

    values: np.ndarray

    @cached_property
    def components(self) -> np.ndarray:
        """The principal component scores, in order of decreasing variance."""
        return compute_components(self.values)

    @cached_property
    def leading_components(self) -> np.ndarray:
        """The first few component scores, found without a full decomposition."""
        vectors, singular_values, _ = randomized_svd(
            self.values, LEADING_COMPONENT_COUNT, n_iter=2, random_state=0
        )
        return vectors * singular_values

    @cached_property
    def signal_component_count(self) -> int:
        """The number of components above the Marchenko-Pastur bound for noise."""
        variances = sum_squares(self.values) / len(self.values)
        variances = variances[variances > 0]
        if not len(variances):
            return 0
        bound = compute_marchenko_pastur_bound(len(self.values), len(variances))
        return int((sum_squares(self.components) > bound * variances.mean()).sum())

    @cached_property
    def splines(self) -> list[np.ndarray]:
        """The nonlinear terms of each continuous feature's natural cubic spline."""
        sample_count, feature_count = self.values.shape
        if feature_count > MAX_SPLINE_FEATURE_COUNT:
            return []
        knot_count = 7 if sample_count >= MIN_SAMPLES_FOR_SEVEN_KNOTS else 5
        fitted = (fit_spline(self.values, j, knot_count) for j in range(feature_count))
        return [spline.transform(self.values) for spline in fitted if spline]

    def count_fixed_components(self, limit: int) -> int:
        """Count the fixed components of a block whose rank exceeds ``limit``."""
        return max(min(self.signal_component_count, limit), 1)


@dataclass
class NullDesign:
    """The baseline's columns by their role. Each list holds arrays of n rows.

    Attributes:
        fixed: Unpenalised effects, which are also projected out of the tested block.
        unprojected: Unpenalised effects that are too many to project out.
        random: Random effects, with one variance for each array.
        candidate_features: Columns that selection may make fixed effects one by one.
        candidate_splines: Arrays that selection may make fixed effects, each whole.
    """

    fixed: list[np.ndarray]
    unprojected: list[np.ndarray] = field(default_factory=list)
    random: list[np.ndarray] = field(default_factory=list)
    candidate_features: list[np.ndarray] = field(default_factory=list)
    candidate_splines: list[np.ndarray] = field(default_factory=list)

    @cached_property
    def candidates(self) -> np.ndarray:
        """All candidate columns side by side, with the splines' terms first."""
        parts = [*self.candidate_splines, *self.candidate_features]
        empty = np.empty((len(self.fixed[0]), 0))
        return np.concatenate([empty, *parts], axis=1, dtype=np.float32)

    @cached_property
    def basis(self) -> np.ndarray:
        """An orthonormal basis of the fixed effects, (n, q)."""
        return orthonormalize(np.hstack(self.fixed))

    def select_candidates(self, indices: Sequence[int]) -> None:
        """Make columns of ``candidates`` fixed effects, each with its whole spline."""
        if indices:
            vars(self).pop("basis", None)  # the cached value is now stale
        splines = [terms for terms in self.candidate_splines for _ in terms.T]
        for index in indices:
            is_spline = index < len(splines)
            self.fixed.append(
                splines[index] if is_spline else self.candidates[:, [index]]
            )


def compute_effect_limits(
    baseline: Collection[str], kept: Collection[str], sample_count: int
) -> dict[str, int]:
    """Return the most fixed effects that each baseline block may have."""
    return {
        name: sample_count // (SAMPLES_PER_KEPT_EFFECT * len(kept))
        if name in kept
        else sample_count // (SAMPLES_PER_BASELINE_EFFECT * len(baseline))
        for name in baseline
    }


def build_null_design(
    baseline: Mapping[str, BlockFeatures], kept: Collection[str], sample_count: int
) -> NullDesign:
    """Enter a small block whole, and a large one by its components above noise."""
    design = NullDesign([np.ones((sample_count, 1))])
    for name, limit in compute_effect_limits(baseline, kept, sample_count).items():
        block = baseline[name]
        is_large = block.values.size > MAX_DECOMPOSED_VALUE_COUNT
        if is_large and LEADING_COMPONENT_COUNT < block.values.shape[1] <= limit:
            design.fixed.append(block.leading_components)
            design.unprojected.append(block.values)
        elif block.components.shape[1] <= limit:
            design.fixed.append(block.components)
        else:
            count = block.count_fixed_components(limit)
            design.fixed.append(block.components[:, :count])
            design.random.append(block.components[:, count:])
            design.candidate_features.append(block.values)
        term_limit = min(
            limit, sample_count // SAMPLES_PER_SPLINE_TERM, MAX_FIXED_SPLINE_TERM_COUNT
        )
        if sum(terms.shape[1] for terms in block.splines) <= term_limit:
            design.fixed += block.splines
        else:
            design.candidate_splines += block.splines
    design.random = [columns for columns in design.random if columns.shape[1]]
    return design
