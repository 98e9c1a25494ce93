"""Category levels match by value, and unknown levels raise."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score

import omibench_lite as ob
from omibench_lite.data.encoding import Encoder

IDS = [f"P{index}" for index in range(60)]
STAGE = pd.Series([1, 2, 3] * 20, IDS, name="stage")
Y = (10 * STAGE + np.random.default_rng(0).normal(size=60)).rename("y")
GRADE = STAGE.map({1: "Low", 2: "Mid", 3: "High"})


def fit_model(column):
    study = ob.Study({"clinical": column}, Y)
    return ob.EarlyIntegration().fit(study.X, study.y)


def predict_values(model, values):
    return model.predict({"clinical": pd.DataFrame({"stage": values}, list("abc"))})


@pytest.mark.parametrize(
    ("training", "new"),
    [
        (STAGE.astype(str).astype("category"), [1.0, 2.0, 3.0]),
        (STAGE.astype(float).astype("category"), pd.Categorical([1, 2, 3])),
        (STAGE.astype("category"), ["1.0", " 2", "03"]),
        (GRADE, ["LOW", "mid", "High "]),
        (STAGE, pd.Categorical(["1", "2", "3"])),
    ],
)
def test_equal_values_match_in_new_data(training, new):
    predicted = predict_values(fit_model(training), new)
    np.testing.assert_allclose(predicted, [10, 20, 30], atol=1)


@pytest.mark.parametrize(
    ("training", "new", "value"),
    [
        (GRADE, ["Low", "M", "High"], "'M'"),
        (GRADE, [np.nan, 2.0, np.nan], "'2.0'"),
        (STAGE.astype("category"), [1, 4, 3], "'4'"),
        (STAGE.astype(pd.CategoricalDtype([1, 2, 3, 4])), [1, 4, 3], "'4'"),
        (STAGE, [None, "II", None], "'II'"),
    ],
)
def test_unknown_value_raises_with_feature_and_sample(training, new, value):
    new = pd.Series(new, list("abc"))
    model = fit_model(training)
    clinical = pd.DataFrame({"stage": new, "unused": 1.0})
    with pytest.raises(ValueError, match=f"'stage'.*'clinical'.*{value}.*'b'"):
        model.predict({"clinical": clinical})


def test_unknown_level_in_test_study_raises():
    train = ob.Study({"clinical": GRADE[:30]}, Y[:30])
    test = ob.Study({"clinical": GRADE[30:].str[0]}, Y[30:])
    with pytest.raises(ValueError, match="'stage'.*'L'"):
        ob.evaluate_subsets(train, ob.EarlyIntegration(), test=test)


def test_training_spellings_merge_to_the_most_frequent():
    frame = pd.DataFrame({"sex": ["male", "Male", "Male ", "F", " ", None]})
    encoder = Encoder.from_table("clinical", frame)
    assert encoder.columns == ["sex=F", "sex=Male"]
    expected = [[0, 1]] * 3 + [[1, 0]] + [[np.nan, np.nan]] * 2
    np.testing.assert_array_equal(encoder.encode(frame), expected)


def test_genotype_case_is_preserved():
    frame = pd.DataFrame({"locus": ["AA", "Aa", "aa"]})
    encoded = Encoder.from_table("genotypes", frame).encode(frame)
    np.testing.assert_array_equal(encoded, np.eye(3))


def test_level_absent_from_a_training_fold_is_accepted():
    study = ob.Study({"clinical": GRADE.mask(GRADE.index == "P1", "Rare")}, Y)
    model = ob.EarlyIntegration()
    assert cross_val_score(model, study.X, study.y, error_score="raise").min() > 0.9
    search = GridSearchCV(model, {"keep": [()]}, cv=2, error_score="raise")
    assert ob.evaluate_subsets(study, search, "r2", cv=2).score(["clinical"]) > 0.9
    train = study.take(np.arange(30, 60))
    assert model.fit(train.X, train.y).score(study.X, study.y) > 0.9


def test_columns_follow_stored_levels():
    encoder = Encoder("clinical", ["stage", "age"], {"stage": ["2.0", "10.0", "1.0"]})
    frame = pd.DataFrame({"age": np.float32([50, 60]), "stage": [1, 2]})
    encoded = encoder.encode(encoder.match({"clinical": frame}))
    assert encoder.columns == ["age", "stage=2.0", "stage=10.0", "stage=1.0"]
    assert encoded.dtype == np.float32
    np.testing.assert_array_equal(encoded, [[50, 0, 0, 1], [60, 1, 0, 0]])


def test_encoder_round_trips_through_json():
    frame = pd.DataFrame({"stage": STAGE.astype("category"), "grade": GRADE, "y": Y})
    encoder = Encoder.from_table("clinical", frame)
    assert Encoder(**json.loads(json.dumps(asdict(encoder)))) == encoder
