"""Exact risks against reference values, and an oracle that sees every feature."""

import numpy as np
import pytest
from scipy import special
from sklearn.metrics import log_loss

import omibench_lite as ob
from omibench_lite import BASELINE
from omibench_lite.outcomes.survival import SurvivalOutcome

CORRELATED = BASELINE.vary(latent_corr={("A", "B"): 0.9})
INTERACTING = BASELINE.vary(interactions={("A", "B"): 0.8})
R_A = 12 / 13
R_B = 36 / 37
R_C = 6 / 7


def test_baseline_subsets_match_reference_table():
    expected = [2.175, 1.427308, 1.880676, 2.121429]
    expected += [1.132983, 1.373736, 1.827104, 1.079412]
    table = ob.exact_subsets(BASELINE).table()
    assert table["score"].tolist() == pytest.approx(expected, abs=5e-7)
    assert table.index[[0, 4]].tolist() == ["none", "A + B"]
    recovered = BASELINE.describe()["recovered"]
    assert recovered[:2].tolist() == pytest.approx([0.9231, 0.9730], abs=5e-5)


@pytest.mark.parametrize(
    ("scenario", "metric", "blocks", "expected"),
    [
        (BASELINE, "rmse", "ABC", 1.038948),
        (BASELINE.vary(sizes={"B": 4}), "rmse", "ABC", 1.046186),
        (BASELINE.vary(rho=0.3), "rmse", "ABC", 1.175295),
        (BASELINE, "r2", "ABC", 1 - 1.079412 / 2.175),
        (CORRELATED, "mse", "", 3.066),
        (CORRELATED, "mse", "B", 1.266389),
        (CORRELATED, "mse", "AC", 1.216098),
        (CORRELATED, "mse", "ABC", 1.071742),
    ],
)
def test_bayes_risk_matches_reference_value(scenario, metric, blocks, expected):
    score = ob.exact_subsets(scenario, metric).score(list(blocks))
    assert score == pytest.approx(expected, abs=5e-7)


def test_block_mean_variance_matches_reference():
    features = BASELINE.draw_replicates(0, [0], 200_000, 0).features
    variances = [features[block][0].mean(axis=0).var() for block in "AB"]
    assert variances == pytest.approx([0.8125, 0.7708], abs=0.01)


def test_addition_equals_ablation_without_interaction():
    expected = np.array([0.81 * R_A, 0.3025 * R_B, 0.0625 * R_C])
    joint = 0.64 * R_A * R_B * np.array([1, 1, 0])
    for scenario, interaction_gain in ((BASELINE, 0), (INTERACTING, joint)):
        subsets = ob.exact_subsets(scenario)
        assert np.allclose(subsets.alone()["estimate"], expected)
        assert np.allclose(subsets.ablation()["estimate"], expected + interaction_gain)
        assert np.allclose(
            subsets.shapley()["estimate"], expected + interaction_gain / 2
        )


def test_null_block_has_zero_ablation():
    table = ob.exact_subsets(BASELINE.vary(signal={"C": 0}), keep=["A"]).ablation()
    assert table.index.tolist() == ["B", "C"] and (table.loc["C"] == 0).all()


# A scenario written out in full. Its latents are A, B, C and a second factor of A.
EXPLICIT = ob.Scenario(
    {"A": 3, "B": 4, "C": 2},
    {"A": 0.9, "B": -0.5, "C": 0.3},
    {"A": 0.4, "B": 0.25, "C": 0.8},
    noise_sd=0.5,
    latent_corr={("A", "B"): 0.5, ("B", "C"): -0.3},
).add(ob.ExtraFactor("A", 2, signal=0.6, rho=0.5), ob.NoiseFeatures({"C": 1}))
SIGMA = np.array([[1, 0.5, 0, 0], [0.5, 1, -0.3, 0], [0, -0.3, 1, 0], [0, 0, 0, 1]])
BETA = np.array([0.9, -0.5, 0.3, 0.6])
RHO = np.repeat([0.4, 0.5, 0.25, 0.8, 0], [3, 2, 4, 2, 1])
LOADINGS = np.eye(4)[np.repeat([0, 3, 1, 2, 2], [3, 2, 4, 2, 1])] * RHO[:, None] ** 0.5
BLOCK = np.repeat(list("ABC"), [5, 4, 3])
SUBSETS = ["", "A", "B", "C", "AB", "AC", "BC", "ABC"]


@pytest.mark.parametrize("blocks", SUBSETS)
def test_mse_matches_gaussian_conditioning(blocks):
    observed = np.isin(BLOCK, list(blocks))
    covariance = (LOADINGS @ SIGMA @ LOADINGS.T + np.diag(1 - RHO))[observed][
        :, observed
    ]
    cross_covariance = (LOADINGS @ SIGMA @ BETA)[observed]
    expected = (
        BETA @ SIGMA @ BETA
        + 0.25
        - cross_covariance @ np.linalg.solve(covariance, cross_covariance)
    )
    assert EXPLICIT.best_score("mse", list(blocks)) == pytest.approx(
        expected, abs=1e-12
    )


def compute_posterior(X, prior_mean):
    """Each sample's mean and covariance of the latents, given its observed features."""
    weights = np.isfinite(X) / (1 - RHO)
    precision = np.linalg.inv(SIGMA)
    covariance = np.linalg.inv(precision + (LOADINGS.T * weights[:, None]) @ LOADINGS)
    evidence = (np.nan_to_num(X) * weights) @ LOADINGS + precision @ prior_mean
    return (covariance @ evidence[..., None])[..., 0], covariance


PRODUCT, SQUARE = np.zeros((2, 4, 4))
PRODUCT[0, 1] = 0.8
SQUARE[2, 2] = 0.4
PAIR = EXPLICIT.vary(interactions={("A", "B"): 0.8})
MISSINGNESS = (
    ob.MissingValues({"A": 0.4, "B": 0.3}),
    ob.MissingBlocks({"A": 0.3, "C": 0.5}),
)
SHIFT = ob.Shift({"A": 1.0}, features={"B": 2.0})
SHIFTED = {"mean": [1, 0, 0, 0], "offset": 2.0 * (BLOCK == "B")}
SUBGROUP = ob.Subgroups({"A": -0.7}, 0.25)
MIXED = {"beta": [0.5, -0.5, 0.3, 0.6]}
BINARY = EXPLICIT.vary(prevalence=0.2)
CASES = {
    "interaction": (PAIR, {"gamma": PRODUCT}),
    "curvature": (EXPLICIT.add(ob.Curvature({"C": 0.4})), {"gamma": SQUARE}),
    "missing": (EXPLICIT.add(*MISSINGNESS), {}),
    "subgroups": (EXPLICIT.add(SUBGROUP), MIXED),
    "visits": (EXPLICIT.add(ob.RepeatedMeasures(2, 0.3)), {}),
    "everything": (
        PAIR.add(SUBGROUP, SHIFT, ob.Curvature({"C": 0.4}), *MISSINGNESS),
        {"gamma": PRODUCT + SQUARE, **MIXED, **SHIFTED},
    ),
    "binary": (BINARY, {}),
    "binary, shifted, missing": (BINARY.add(SHIFT, *MISSINGNESS), SHIFTED),
}


@pytest.mark.parametrize("case", CASES)
def test_bayes_risk_matches_simulated_oracle(case):
    scenario, truth = CASES[case]
    beta = truth.get("beta", BETA)
    gamma = truth.get("gamma", np.zeros((4, 4)))
    draw = scenario.draw_replicates(0, [0], 1, 40_000)
    X = np.vstack([values[0] for values in draw.features.values()]).T[1:]
    X = X - truth.get("offset", 0)
    y = draw.y[0, 1:]
    for blocks in ([], ["B"], ["A", "C"], ["A", "B", "C"]):
        observed = np.where(np.isin(BLOCK, blocks), X, np.nan)
        mean, covariance = compute_posterior(observed, truth.get("mean", np.zeros(4)))
        predicted = mean @ beta + (mean @ gamma * mean).sum(axis=1)
        predicted += (covariance * gamma).sum(axis=(1, 2))
        losses = {"mse": (y - predicted) ** 2}
        if scenario.prevalence:
            threshold = special.ndtri(0.8) * np.sqrt(BETA @ SIGMA @ BETA + 0.25)
            residual_sd = np.sqrt(covariance @ beta @ beta + 0.25)
            p = special.ndtr((predicted - threshold) / residual_sd)
            losses = {"brier": (y - p) ** 2, "log_loss": -np.log(np.where(y, p, 1 - p))}
        for metric, loss in losses.items():
            exact = scenario.best_score(metric, blocks)
            se = loss.std() / len(y) ** 0.5
            assert exact == pytest.approx(loss.mean(), abs=4 * se)


def test_bayes_risk_at_parameter_limits():
    perfect = BASELINE.vary(rho=1, noise_sd=0)
    assert perfect.best_score("rmse") == pytest.approx(0, abs=1e-7)
    assert perfect.vary(prevalence=0.3).best_score("brier") < 0.003
    assert BASELINE.vary(rho=0).best_score("mse") == pytest.approx(2.175)
    assert BINARY.best_score("brier", []) == pytest.approx(0.2 * 0.8)
    for modifier_type in (ob.MissingValues, ob.MissingBlocks):
        without_block = BASELINE.add(modifier_type({"A": 1}))
        assert without_block.best_score("mse") == pytest.approx(1.827104)


@pytest.mark.parametrize(
    "scenario",
    [
        BASELINE.add(ob.BatchEffects({"A": 1})),
        INTERACTING.vary(prevalence=0.3),
        BASELINE.vary(prevalence=0.3).add(SUBGROUP),
    ],
)
def test_intractable_scenario_raises_no_exact_answer(scenario):
    with pytest.raises(ob.NoExactAnswer, match="Use benchmark"):
        ob.exact_subsets(scenario)


def test_unknown_metric_or_block_is_rejected():
    with pytest.raises(ValueError, match="'log_loss', 'brier'; got 'auc'"):
        ob.exact_subsets(BINARY, "auc")
    with pytest.raises(ValueError, match="'A', 'B', 'C'; got 'D'"):
        ob.exact_subsets(BASELINE).score(["D"])


SPARSE = ob.Scenario({"B": 5}, {"B": 0.0}).add(ob.SparseSignal({"B": 3}, signal=0.6))


@pytest.mark.parametrize("marker_count", [1, 3, 2000])
@pytest.mark.parametrize("missing_rate", [0, 0.3])
def test_each_observed_marker_lowers_mse_by_squared_signal(marker_count, missing_rate):
    scenario = BASELINE.add(ob.MissingValues({"B": missing_rate}))
    sparse = scenario.add(ob.SparseSignal({"B": marker_count}, signal=0.1))
    for blocks, unobserved_proportion in ((["A"], 1), (["A", "B"], missing_rate)):
        increase = sparse.best_score("mse", blocks) - scenario.best_score("mse", blocks)
        expected = unobserved_proportion * marker_count * 0.1**2
        assert increase == pytest.approx(expected, abs=1e-7)


def test_sparse_log_loss_matches_probit_oracle_with_missing_markers():
    scenario = SPARSE.vary(prevalence=0.3).add(ob.MissingValues({"B": 0.3}))
    study = scenario.sample(40_000, 0)
    markers = study.X[scenario.list_markers()]
    threshold = special.ndtri(0.7) * np.sqrt(3 * 0.36 + 1)
    residual_sd = np.sqrt(1 + 0.36 * markers.isna().sum(axis=1))
    risk = special.ndtr((0.6 * markers.sum(axis=1) - threshold) / residual_sd)
    expected = log_loss(study.y, risk)
    assert scenario.best_score("log_loss") == pytest.approx(expected, abs=0.01)


def test_sparse_concordance_matches_sum_of_markers():
    scenario = SPARSE.vary(event_share=0.5)
    study = scenario.sample(10_000, 0)
    risk = study.X[scenario.list_markers()].sum(axis=1).to_numpy()
    expected = SurvivalOutcome.from_outcome(study.y).score(study.y, risk)
    assert scenario.best_score("c_index") == pytest.approx(expected, abs=0.012)
