"""The recommended sample size: against closed forms, and by the test's power."""

import numpy as np
import pytest
from scipy import stats

import omibench_lite as ob
from omibench_lite.solvers.projection import estimate_effective_dimension, project_out


def draw_study(sample_count, seed, feature_count=1, partial_r2=0.1):
    generator = np.random.default_rng(seed)
    block = generator.normal(size=(sample_count, feature_count))
    effect = np.sqrt(partial_r2 / (1 - partial_r2) / feature_count)
    return ob.Study({"A": block}, generator.normal(effect * block.sum(axis=1)))


@pytest.mark.parametrize(("power", "alpha"), [(0.8, 0.05), (0.9, 0.01)])
def test_single_feature_matches_fisher_z_formula(power, alpha):
    quantiles = stats.norm.ppf(power) + stats.norm.isf(alpha / 2)
    expected = (quantiles / np.arctanh(np.sqrt(0.05))) ** 2 + 3
    actual = ob.estimate_sample_size(draw_study(100, 0), "A", power=power, alpha=alpha)
    assert isinstance(actual, int)
    assert actual == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("feature_count", [3, 40])
def test_recommended_size_reaches_the_power(feature_count):
    pilot = draw_study(100, 0, feature_count)
    size = ob.estimate_sample_size(pilot, "A", partial_r2=0.1)
    studies = (draw_study(size, seed, feature_count) for seed in range(1, 81))
    power = np.mean([ob.added_information(s).loc["A", "p"] <= 0.05 for s in studies])
    assert 0.65 <= power <= 0.93


@pytest.mark.parametrize("rho", [0.0, 0.1, 0.5])
def test_effective_dimension_is_unbiased_when_features_outnumber_samples(rho):
    feature_count = 300
    expected = feature_count / (1 + (feature_count - 1) * rho**2)
    generator = np.random.default_rng(0)
    estimates = []
    for _ in range(200):
        factor = np.sqrt(rho) * generator.normal(size=(80, 1))
        block = generator.normal(factor, np.sqrt(1 - rho), (80, feature_count))
        basis, _ = np.linalg.qr(generator.normal(size=(80, 10)))
        adjusted = project_out(block, basis)
        estimates.append(estimate_effective_dimension(adjusted, basis, np.arange(80)))
    # The unbiased quantity, tr S², is the denominator.
    assert stats.hmean(estimates) == pytest.approx(expected, rel=0.06)


def test_censoring_divides_size_by_event_proportion():
    pilot = draw_study(100, 0)
    survival = ob.Survival(np.exp(pilot.y), np.arange(100) < 25)
    censored = ob.estimate_sample_size(ob.Study(pilot.blocks, survival), "A")
    assert censored == pytest.approx(4 * ob.estimate_sample_size(pilot, "A"), rel=0.02)


def test_each_further_class_adds_degrees_of_freedom():
    three_classes = ob.Study(draw_study(99, 0).blocks, np.arange(99) % 3)
    size = ob.estimate_sample_size(three_classes, "A", outcome="classes")
    assert size == pytest.approx(ob.estimate_sample_size(draw_study(99, 0, 2), "A"))


def test_exact_repeats_need_as_many_groups_as_independent_samples():
    pilot = draw_study(100, 0)
    person = np.arange(100).repeat(3)
    blocks = {"A": pilot.blocks["A"].to_numpy()[person]}
    repeated = ob.Study(blocks, pilot.y.to_numpy()[person], person)
    expected = 3 * ob.estimate_sample_size(pilot, "A", alpha=0.025)
    assert ob.estimate_sample_size(repeated, "A") == pytest.approx(expected, rel=0.02)


def test_each_covariate_adds_one_sample():
    pilot = draw_study(100, 0)
    covariates = np.random.default_rng(1).integers(2, size=(100, 20))
    adjusted = ob.Study(pilot.blocks | {"clinical": covariates}, pilot.y)
    actual = ob.estimate_sample_size(adjusted, "A", keep=["clinical"])
    assert actual == ob.estimate_sample_size(pilot, "A") + 20


def test_huge_effect_still_needs_enough_samples_for_the_test():
    size = ob.estimate_sample_size(draw_study(100, 0), "A", partial_r2=0.99)
    study = draw_study(size, 1, partial_r2=0.99)
    assert ob.added_information(study).loc["A", "p"] <= 0.05


@pytest.mark.parametrize(
    ("block", "options", "pattern"),
    [
        ("D", {}, "block.*'D'"),
        ("A", {"keep": ["A"]}, "'A'.*keep"),
        ("A", {"keep": ["D"]}, "keep.*'D'"),
        ("A", {"partial_r2": 5}, "partial_r2.*5"),
        ("A", {"partial_r2": 0}, "partial_r2.*0"),
        ("A", {"power": 80}, "power.*80"),
        ("A", {"power": 0.01}, "power.*0.01"),
        ("A", {"alpha": 1e-6}, "alpha.*1e-06"),
    ],
)
def test_invalid_arguments_raise(block, options, pattern):
    with pytest.raises(ValueError, match=pattern):
        ob.estimate_sample_size(ob.BASELINE.sample(50, 0), block, **options)


def test_scenario_as_pilot_raises():
    with pytest.raises(TypeError, match="pilot.*Scenario"):
        ob.estimate_sample_size(ob.BASELINE, "A")


def test_duplicate_block_raises():
    pilot = draw_study(100, 0, 3)
    study = ob.Study(pilot.blocks | {"copy": 2 * pilot.blocks["A"]}, pilot.y)
    with pytest.raises(ValueError, match="block 'copy'"):
        ob.estimate_sample_size(study, "copy")


def test_pilot_with_few_groups_raises():
    pilot = draw_study(40, 0)
    with pytest.raises(ValueError, match="pilot.*groups.*4"):
        ob.estimate_sample_size(ob.Study(pilot.blocks, pilot.y, np.arange(40) % 4), "A")
