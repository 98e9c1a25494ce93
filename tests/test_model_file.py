"""Saved models keep their predictions, in this release and from release 0.2."""

import json
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_regression
from sklearn.linear_model import Ridge

import omibench_lite as ob

VERSION_1_DIRECTORY = Path(__file__).with_name("data") / "models_v1"
VERSION_2_DIRECTORY = Path(__file__).with_name("data") / "models_v2"
STRATEGY_CLASSES = [
    ob.EarlyIntegration,
    ob.IntermediateIntegration,
    ob.LateIntegration,
    ob.BlockwiseRidge,
    ob.FactorIntegration,
    ob.SparseMixedModel,
]


class FirstBlock(ob.Strategy):
    def integrate(self, training, blocks):
        return self.fit_learner(training, blocks[:1])


def read_expected(directory):
    return json.loads((directory / "expected.json").read_text(encoding="utf-8"))


def read_new_samples():
    table = pd.read_csv(VERSION_1_DIRECTORY / "new_samples.csv", index_col=0)
    clinical = table[["age", "stage", "grade", "smoker"]]
    return {
        "clinical": clinical.astype({"grade": "category"}),
        "rna": table.filter(like="gene"),
        "protein": table.filter(like="protein"),
    }


def load_ignoring_version(path):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*scikit-learn steps")
        return ob.load_model(path)


def assert_matches_expected(model, expected):
    new = read_new_samples()
    assert model.predict(new).tolist() == pytest.approx(expected["predict"])
    if "predict_proba" in expected:
        np.testing.assert_allclose(model.predict_proba(new), expected["predict_proba"])
    if "predict_survival" in expected:
        curves = model.predict_survival(new).to_numpy()[:, ::8]
        np.testing.assert_allclose(curves, expected["predict_survival"])
    assert hasattr(model, "coef_") == ("coef" in expected)
    if "coef" in expected:
        np.testing.assert_allclose(model.coef_, expected["coef"], atol=1e-12)
        assert list(map(list, model.coef_.index)) == expected["features"]
    if "penalties" in expected:
        assert model.penalties_.to_dict() == pytest.approx(expected["penalties"])


def make_study(**changes):
    study = ob.BASELINE.vary(**changes).sample(80, 0)
    site = np.where(study.blocks["C"]["C1"] > 0, "north", "south")
    return ob.Study(study.blocks | {"C": study.blocks["C"].assign(site=site)}, study.y)


@pytest.mark.parametrize("name", read_expected(VERSION_1_DIRECTORY))
def test_version_1_file_keeps_results_and_can_be_saved_again(name, tmp_path):
    expected = read_expected(VERSION_1_DIRECTORY)[name]
    model = load_ignoring_version(VERSION_1_DIRECTORY / f"{name}.joblib")
    assert_matches_expected(model, expected)
    ob.save_model(model, tmp_path / "model.zip")
    assert_matches_expected(ob.load_model(tmp_path / "model.zip"), expected)


@pytest.mark.parametrize("name", read_expected(VERSION_2_DIRECTORY))
def test_stored_version_2_file_keeps_results(name):
    model = load_ignoring_version(VERSION_2_DIRECTORY / f"{name}.zip")
    assert_matches_expected(model, read_expected(VERSION_2_DIRECTORY)[name])


def test_load_warns_only_if_scikit_learn_steps_have_another_version(tmp_path):
    content = (VERSION_1_DIRECTORY / "early_continuous.joblib").read_bytes()
    (tmp_path / "old.joblib").write_bytes(content.replace(b"1.9.1", b"1.6.1"))
    with pytest.warns(UserWarning, match=r"scikit-learn==1\.6\.1"):
        ob.load_model(tmp_path / "old.joblib")
    with warnings.catch_warnings(action="error"):
        ob.load_model(VERSION_1_DIRECTORY / "blockwise_multiclass.joblib")


@pytest.mark.parametrize("strategy_class", STRATEGY_CLASSES)
@pytest.mark.parametrize("changes", [{}, {"prevalence": 0.4}, {"event_share": 0.6}])
def test_round_trip_is_exact_and_needs_no_pickle(strategy_class, changes, tmp_path):
    study = make_study(**changes)
    model = strategy_class(keep=["C"]).fit(study.X, study.y)
    ob.save_model(model, tmp_path / "model.zip")
    loaded = ob.load_model(tmp_path / "model.zip")
    assert type(loaded) is strategy_class
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict(study.X), model.predict(study.X))
    with zipfile.ZipFile(tmp_path / "model.zip") as archive:
        assert {Path(name).suffix for name in archive.namelist()} == {".json", ".npy"}


@pytest.mark.parametrize(
    "model",
    [
        FirstBlock(prepare={"A": VarianceThreshold()}),
        ob.EarlyIntegration(Ridge(), keep=["C"]),
        ob.BlockwiseRidge(prepare={"A": np.tanh, "B": SelectKBest(f_regression, k=3)}),
    ],
)
def test_user_objects_are_saved_without_package_class_paths(model, tmp_path):
    study = make_study()
    ob.save_model(model.fit(study.X, study.y), tmp_path / "model.zip")
    loaded = ob.load_model(tmp_path / "model.zip")
    pd.testing.assert_series_equal(loaded.coef_, model.coef_)
    np.testing.assert_array_equal(loaded.predict(study.X), model.predict(study.X))
    with zipfile.ZipFile(tmp_path / "model.zip") as archive:
        assert not any(b"omibench" in archive.read(name) for name in archive.namelist())


def test_failed_save_leaves_existing_file_intact(tmp_path):
    study = make_study()
    path = tmp_path / "model.zip"
    path.write_bytes(b"earlier")
    model = ob.LateIntegration(rule=lambda each: each[0]).fit(study.X, study.y)
    with pytest.raises(TypeError, match="lambda"):
        ob.save_model(model, path)
    with pytest.raises(NotFittedError):
        ob.save_model(ob.EarlyIntegration(), path)
    assert path.read_bytes() == b"earlier"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("content", [b"", b"sample,age\ns1,60\n", b"PK\x03\x04cut"])
def test_load_refuses_other_files(content, tmp_path):
    (tmp_path / "other.zip").write_bytes(content)
    with pytest.raises(ValueError, match=r"other\.zip"):
        ob.load_model(tmp_path / "other.zip")


def test_load_refuses_newer_format_version(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("model.json", json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match="version 99"):
        ob.load_model(tmp_path / "model.zip")
