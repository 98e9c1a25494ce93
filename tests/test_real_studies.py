"""The default workflow on public studies, against figures from plain scikit-learn.

Those figures came from other folds and median imputation, hence the tolerances. In
the labour study one shuffle of the folds moves an RMSE by about 0.9 days.
"""

import pytest
from sklearn.linear_model import RidgeCV
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import omibench_lite as ob
from benchmarks import sklearn_reference, studies

EARLY = ob.EarlyIntegration()


def score_blocks(study, metric, model=EARLY):
    subsets = ob.evaluate_subsets(study, model, metric)
    chosen = [*([block] for block in study.blocks), list(study.blocks)]
    return [subsets.score(blocks) for blocks in chosen]


def test_labour_onset(studies_dir):
    study = studies.load_labour_onset(studies_dir)
    assert score_blocks(study, "rmse")[-1] < 21
    # The reference figures clip every z-score at 5, in training too.
    clipping = FunctionTransformer(lambda z: z.clip(-5, 5))
    ridge = RidgeCV(ob.PENALTIES, scoring="neg_mean_squared_error")
    tight = ob.EarlyIntegration(make_pipeline(clipping, ridge), clip=None)
    cytof, proteomics, both = score_blocks(study, "rmse", tight)
    assert (cytof, both) == pytest.approx([24.5, 19.0], abs=1)
    assert proteomics == pytest.approx(18.6, abs=2.2)  # 3 SDs between two such means
    ungrouped = ob.Study(study.blocks, study.y)
    found = score_blocks(ungrouped, "rmse", tight)
    assert found == pytest.approx([23.8, 13.6, 15.5], abs=1)


def test_clipping_bounds_error_on_labour_study(studies_dir):
    study = studies.load_labour_onset(studies_dir)
    models = {"clipped": EARLY, "plain": ob.EarlyIntegration(clip=None)}
    shuffles = [GroupKFold(5, shuffle=True, random_state=seed) for seed in range(3)]
    tables = [
        ob.compare_strategies(study, models, "rmse", cv=cv).table() for cv in shuffles
    ]
    mean = sum(table["estimate"] for table in tables) / 3
    assert mean["clipped"] < 21 < mean["plain"]


def test_breast_subtypes(studies_dir):
    study, test = (
        studies.load_breast_subtypes(studies_dir, p) for p in ("train", "test")
    )
    subsets = ob.evaluate_subsets(study, EARLY, "balanced_accuracy")
    each = [subsets.score([block]) for block in study.blocks]
    assert each == pytest.approx([0.88, 0.95, 0.86], abs=0.03)
    with pytest.raises(ValueError, match="lack the block 'protein'"):
        ob.evaluate_subsets(study, EARLY, test=test)
    both = study.select(test.blocks)
    held_out = ob.evaluate_subsets(both, EARLY, "balanced_accuracy", test=test)
    assert held_out.score(both.blocks) == pytest.approx(0.92, abs=0.03)


def test_all_breast_blocks_match_converged_scikit_learn(studies_dir):
    study = studies.load_breast_subtypes(studies_dir)
    X, y = study.X.to_numpy(), study.y.to_numpy()
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    # These classes nearly separate, so the default tolerance stops short.
    predicted = cross_val_predict(
        sklearn_reference.make_logistic(tol=1e-8), X, y, cv=cv
    )
    unclipped = ob.EarlyIntegration(clip=None)
    subsets = ob.evaluate_subsets(study, unclipped, "balanced_accuracy", cv=cv)
    expected = balanced_accuracy_score(y, predicted)
    assert subsets.score(study.blocks) == pytest.approx(expected)


def test_linkedomics(studies_dir):
    study = studies.load_linkedomics_brca(studies_dir)
    assert len(study) == 483
    found = score_blocks(study, "balanced_accuracy")
    assert found == pytest.approx([0.75, 0.77, 0.79], abs=0.03)


def test_alzheimers():
    found = score_blocks(ob.datasets.alzheimers(), "auc")
    assert found == pytest.approx([0.66, 0.63, 0.84, 0.83, 0.89], abs=0.03)
