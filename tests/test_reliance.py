"""Permutation, zeroing and coefficients against plain scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import mean_squared_error, roc_auc_score
from sklearn.preprocessing import scale

import omibench_lite as ob

TRAIN, TEST = ob.BASELINE.train_test(200, 2000, random_state=0)
FITTED = ob.EarlyIntegration(penalties=[10]).fit(TRAIN.X, TRAIN.y)


def predict_zeroed(X, block):
    return X * (X.columns.get_level_values("block") != block)


@pytest.mark.parametrize("model", [FITTED, LinearRegression().fit(TRAIN.X, TRAIN.y)])
def test_zeroing_is_the_rise_in_error(model):
    table = ob.zero_blocks(model, TEST)
    intact = mean_squared_error(TEST.y, model.predict(TEST.X))
    for block in "ABC":
        error = mean_squared_error(TEST.y, model.predict(predict_zeroed(TEST.X, block)))
        assert table.loc[block, "estimate"] == pytest.approx(error - intact)
    assert "Zeroing" in table.caption and "with no refit" in table.caption


def test_permutation_costs_twice_the_covariance_with_what_the_block_must_explain():
    table = ob.permute_blocks(FITTED, TEST, repeats=5)
    for block in "ABC":
        rest = FITTED.predict(predict_zeroed(TEST.X, block))
        expected = 2 * np.cov(FITTED.predict(TEST.X) - rest, TEST.y - rest)[0, 1]
        row = table.loc[block]
        assert row["estimate"] == pytest.approx(expected, abs=2 * row["se"])
    assert table.equals(ob.permute_blocks(FITTED, TEST, repeats=5))
    assert not table.equals(ob.permute_blocks(FITTED, TEST, repeats=5, random_state=1))


def test_positive_means_reliance_for_a_score_too():
    made = ob.BASELINE.vary(prevalence=0.4).sample(300, 0)
    site = pd.Series(list("pqr") * 100, made.y.index, name="site")
    study = ob.Study(
        {"A": made.blocks["A"], "clinic": site}, made.y.map("ny".__getitem__)
    )
    train, test = study.take(slice(150)), study.take(slice(150, None))
    model = ob.EarlyIntegration().fit(train.X, train.y)
    blank = test.X
    blank["A"] = 0.0
    areas = [
        roc_auc_score(test.y, model.predict_proba(X)[:, 1]) for X in (test.X, blank)
    ]
    table = ob.zero_blocks(model, test, "auc")
    assert table.loc["A", "estimate"] == pytest.approx(areas[0] - areas[1])
    assert ob.permute_blocks(model, test, repeats=2).loc["A", "low"] > 0
    with pytest.raises(ValueError, match="suit the outcome.*got MSE"):
        ob.zero_blocks(model, test, "mse")


def test_coefficients_are_ridge_on_z_scores():
    b = np.abs(Ridge(10).fit(scale(TRAIN.X), TRAIN.y).coef_[4:16])
    row = ob.coefficient_summary(FITTED).loc["B"]
    assert row.tolist() == pytest.approx([12, b.sum(), b.mean(), np.linalg.norm(b)])


@pytest.mark.parametrize(
    "model",
    [ob.EarlyIntegration(), ob.LateIntegration(rule="median").fit(TRAIN.X, TRAIN.y)],
)
def test_coefficients_need_a_fitted_linear_model(model):
    with pytest.raises(ValueError, match="must be a fitted, linear strategy"):
        ob.coefficient_summary(model)
