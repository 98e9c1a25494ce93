"""Mandatory covariates keep their effect, and a real block can still add to them."""

import numpy as np
import pytest
from sklearn.linear_model import Lasso, LogisticRegression

import omibench_lite as ob

STRATEGIES = [
    ob.EarlyIntegration,
    ob.IntermediateIntegration,
    ob.LateIntegration,
    ob.FactorIntegration,
]
NOISE = ob.Scenario(
    {"week": 1, "noise": 300}, {"week": 2, "noise": 0}, {"week": 1, "noise": 0}
)
# The assay mostly repeats the covariate, so it helps only once that is taken out.
USEFUL = NOISE.vary(
    signal={"noise": 1.5}, rho={"noise": 0.3}, latent_corr={("week", "noise"): 0.7}
)
OUTCOMES = {
    "mse": {},
    "log_loss": {"prevalence": 0.5},
    "integrated_brier": {"event_share": 0.6},
}


def make_lasso(metric):
    if metric == "integrated_brier":
        from sksurv.linear_model import CoxnetSurvivalAnalysis

        return CoxnetSurvivalAnalysis(alphas=[0.12], fit_baseline_model=True)
    if metric == "mse":
        return Lasso(0.2)
    return LogisticRegression(l1_ratio=1, alpha=3.3, tol=0.01)


def compute_loss_ratios(scenario, models, metric):
    """Each model's mean loss over that of the covariate alone."""
    scenario = scenario.vary(**OUTCOMES[metric])
    sizes = (120, 300, 8)
    kept = {i: model.set_params(keep=["week"]) for i, model in enumerate(models)}
    alone = ob.benchmark_subsets(scenario, ob.EarlyIntegration(), *sizes, metric=metric)
    return ob.benchmark(
        scenario, kept, *sizes, metric=metric
    ).scores.mean() / alone.score("week")


@pytest.mark.parametrize(
    ("metric", "sparse"),
    [
        *((metric, False) for metric in OUTCOMES),
        ("mse", True),
        ("log_loss", True),
        pytest.param("integrated_brier", True, marks=pytest.mark.scikit_survival),
    ],
)
def test_noise_costs_little_and_signal_still_helps(metric, sparse):
    models = [
        strategy_class(make_lasso(metric) if sparse else None)
        for strategy_class in STRATEGIES
    ]
    models += [] if sparse else [ob.BlockwiseRidge(), ob.LateIntegration(rule="sum")]
    assert compute_loss_ratios(NOISE, models, metric).max() < 1.05
    assert compute_loss_ratios(USEFUL, models, metric).max() < 0.95


def test_block_can_explain_variation_between_groups():
    """Within a person the covariate is almost exact, and the assay is only noise."""
    rng = np.random.default_rng(0)
    person = np.arange(180) // 3
    week = rng.normal(size=180)
    own = rng.normal(size=60)[person]
    assay = own[:, None] + rng.normal(size=(180, 1)) + rng.normal(size=(180, 200))
    y = week + own + 0.02 * rng.normal(size=180)
    study = ob.Study({"week": week, "assay": assay}, y, person)
    subsets = ob.evaluate_subsets(study, ob.EarlyIntegration(), keep=["week"])
    assert subsets.score(["assay"]) < 0.75 * subsets.score([])


def test_shared_penalty_shrinks_covariate_without_keep():
    study = NOISE.sample(120, 0)
    models = {"early": ob.EarlyIntegration(), "own": Lasso(0.7)}
    shared, kept = (
        ob.compare_strategies(study, models, keep=k) for k in ([], ["week"])
    )
    assert (shared.table()["estimate"] > 1.25 * kept.table()["estimate"]).all()
    assert "week" in kept.table().caption


def test_strategy_keep_applies_to_its_subsets():
    study = ob.BASELINE.sample(60, 0)
    own = ob.evaluate_subsets(study, ob.LateIntegration(keep=["C"]))
    given = ob.evaluate_subsets(study, ob.LateIntegration(), keep=["C"])
    assert own.ablation().equals(given.ablation())


def test_sum_rule_counts_kept_blocks_once():
    study = ob.BASELINE.sample(80, 0)

    def predict(model, blocks):
        X = study.select(blocks).X
        return model.set_params(keep=["C"]).fit(X, study.y).predict(X)

    a, b, kept = (predict(ob.EarlyIntegration(), list(s)) for s in ("AC", "BC", "C"))
    np.testing.assert_allclose(
        predict(ob.LateIntegration(rule="sum"), list("ABC")), a + b - kept
    )


def simulate_curved_study(sample_count, seed, outcome):
    """The assay is a noisy measurement of a U-shaped effect of age, and no more."""
    rng = np.random.default_rng(seed)
    age = rng.uniform(1, 80, sample_count)
    effect = (age - 40) ** 2 / 465
    assay = 0.55 * effect[:, None] + 0.84 * rng.normal(size=(sample_count, 30))
    y = effect + rng.normal(size=sample_count)
    if outcome == "log_loss":
        y = y > 1.1
    if outcome == "c_index":
        y = ob.Survival(np.exp(-y), rng.random(sample_count) < 0.7)
    return ob.Study({"age": age, "assay": assay}, y)


@pytest.mark.parametrize("metric", ["r2", "log_loss", "c_index"])
@pytest.mark.parametrize(
    "strategy_class", [*STRATEGIES, ob.BlockwiseRidge, ob.SparseMixedModel]
)
def test_assay_gets_no_credit_for_curvature_of_covariate(strategy_class, metric):
    train = simulate_curved_study(400, 0, metric)
    test = simulate_curved_study(2000, 1, metric)
    subsets = ob.evaluate_subsets(
        train, strategy_class(), metric, test=test, keep=["age"]
    )
    assert subsets.contrast("assay").estimate < 0.02


@pytest.mark.parametrize("strategy_class", [ob.EarlyIntegration, ob.FactorIntegration])
def test_coefficients_list_spline_terms_of_curved_covariates_only(strategy_class):
    study = simulate_curved_study(300, 0, "r2")
    model = strategy_class(keep=["age"])
    assert "0 (spline 1)" in model.fit(study.X, study.y).coef_["age"].index
    linear = study.blocks["age"][0] / 20 + np.random.default_rng(1).normal(size=300)
    assert len(model.fit(study.X, linear).coef_["age"]) == 1
