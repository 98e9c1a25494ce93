"""The scikit-learn code that a user would write: a reference for speed and answers."""

import numpy as np
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from omibench_lite import PENALTIES

# Weaker penalties make scikit-learn's iterative solvers slow, and are seldom chosen.
TEN_PENALTIES = np.logspace(4.5, 0, 10)
STRONG_PENALTIES = np.logspace(6, 1.5, 10)
INNER_FOLDS = KFold(5, shuffle=True, random_state=0)
STRATIFIED_INNER_FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def make_ridge(cv=None):
    scoring = None if cv is None else "neg_mean_squared_error"
    return make_pipeline(StandardScaler(), RidgeCV(PENALTIES, cv=cv, scoring=scoring))


def make_logistic(penalties=PENALTIES, **options):
    learner = LogisticRegressionCV(
        alphas=penalties,
        cv=STRATIFIED_INNER_FOLDS,
        scoring="neg_log_loss",
        max_iter=1000,
        **options,
    )
    return make_pipeline(StandardScaler(), learner)


def make_early(blocks, groups=None):
    if groups is None:
        return make_ridge()
    splitter = GroupKFold(5, shuffle=True, random_state=0)
    return make_ridge(list(splitter.split(groups, groups=groups)))


def make_stacking(blocks, groups=None):
    edges = np.cumsum([0, *(block.shape[1] for block in blocks)]).tolist()
    pipelines = []
    for index in range(len(blocks)):
        columns = slice(edges[index], edges[index + 1])
        selector = make_column_transformer(("passthrough", columns))
        pipelines.append((f"block{index}", make_pipeline(selector, make_ridge())))
    return StackingRegressor(pipelines, LinearRegression(), cv=INNER_FOLDS)


def predict_coxnet_risks(X, y, X_new):
    """Fit Coxnet near the ridge end, tuned on five folds by one path for each."""
    from sksurv.linear_model import CoxnetSurvivalAnalysis

    scaler = StandardScaler().fit(X)
    X = scaler.transform(X)
    alphas = np.logspace(4.5, 1.5, 10) / len(y)  # weaker ones take 7 times as long
    path = CoxnetSurvivalAnalysis(l1_ratio=1e-4, alphas=alphas)

    def compute_log_likelihood(risk, y):
        at_risk = y["time"] >= y["time"][:, None]
        return y["event"] @ (risk - np.log(at_risk @ np.exp(risk)))

    totals = np.zeros(len(alphas))
    for train, _ in STRATIFIED_INNER_FOLDS.split(X, y["event"]):
        risks = X @ clone(path).fit(X[train], y[train]).coef_
        fitted_count = risks.shape[1]
        totals[fitted_count:] = -np.inf  # the path stopped early
        totals[:fitted_count] += compute_log_likelihood(risks, y)
        totals[:fitted_count] -= compute_log_likelihood(risks[train], y[train])
    best = path.set_params(alphas=alphas[: totals.argmax() + 1]).fit(X, y)
    return best.predict(scaler.transform(X_new))


def predict_three_strategies(train_blocks, y, test_blocks):
    """Return early, intermediate and late predictions, with one fit for each block."""
    early = make_ridge().fit(np.hstack(train_blocks), y).predict(np.hstack(test_blocks))
    pairs = zip(train_blocks, test_blocks, strict=True)
    by_block = np.column_stack(
        [make_ridge().fit(X, y).predict(new) for X, new in pairs]
    )
    out_of_fold = np.column_stack(
        [cross_val_predict(make_ridge(), X, y, cv=INNER_FOLDS) for X in train_blocks]
    )
    stacked = LinearRegression().fit(out_of_fold, y).predict(by_block)
    return early, stacked, by_block.mean(axis=1)


def score_subsets(study, make_model, subsets, splits, classes=False):
    """Return each subset's MSE or log loss with ``make_model(blocks, groups)``."""
    y = study.y.to_numpy()
    observed = np.concatenate([y[test] for _, test in splits])
    metric = log_loss if classes else mean_squared_error
    null_model = DummyClassifier() if classes else DummyRegressor()
    scores = []
    for subset in subsets:
        blocks = [study.blocks[name].to_numpy() for name in subset]
        X = np.hstack(blocks or [np.zeros((len(y), 1))])
        predictions = []
        for train, test in splits:
            groups = None if study.groups is None else study.groups.to_numpy()[train]
            model = clone(make_model(blocks, groups) if subset else null_model)
            model.fit(X[train], y[train])
            predict = model.predict_proba if classes else model.predict
            predictions.append(predict(X[test]))
        scores.append(metric(observed, np.concatenate(predictions)))
    return np.array(scores)
