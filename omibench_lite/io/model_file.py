"""The file format of a fitted strategy.

Version 2 is a ZIP archive. ``model.json`` holds the settings and a list of records,
each with a type tag and named fields, and ``arrays/`` holds NumPy arrays. Only a user's
own objects, such as scikit-learn steps, are pickled, under ``objects/``. Version 1 was
a joblib file, which ``migrations`` reads.

Type tags and field names are part of the format: renaming one needs a migration.
"""

import io
import json
import pickle
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path

import numpy as np
import sklearn
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.utils.validation import check_is_fitted

from ..data.encoding import Encoder
from ..learners.base import ConstantModel
from ..learners.ridge import LinearModel
from ..learners.scaling import Scaling
from ..learners.sklearn_adapter import SklearnModel
from ..outcomes.base import OUTCOME_TYPES
from ..solvers.splines import Spline
from ..strategies.base import Strategy
from ..strategies.blockwise import BlockwiseRidge
from ..strategies.early import EarlyIntegration
from ..strategies.factor import FactorIntegration, FactorModel
from ..strategies.intermediate import IntermediateIntegration
from ..strategies.late import (
    CustomRuleModel,
    LateIntegration,
    MeanModel,
    MedianModel,
    SumModel,
)
from ..strategies.sparse_mixed import SparseMixedModel
from ..strategies.stacking import Combiner, StackedModel
from ..utils.validation import check_type
from .migrations import read_version_1

type Json = None | bool | int | float | str | list[Json] | dict[str, Json]

FORMAT_VERSION = 2
MANIFEST_NAME = "model.json"

_RECORD_CLASSES: dict[str, type] = {
    "early_integration": EarlyIntegration,
    "intermediate_integration": IntermediateIntegration,
    "late_integration": LateIntegration,
    "blockwise_ridge": BlockwiseRidge,
    "factor_integration": FactorIntegration,
    "sparse_mixed_model": SparseMixedModel,
    "constant": ConstantModel,
    "linear": LinearModel,
    "estimator": SklearnModel,
    "stack": StackedModel,
    "combiner": Combiner,
    "mean_rule": MeanModel,
    "median_rule": MedianModel,
    "sum_rule": SumModel,
    "custom_rule": CustomRuleModel,
    "factors": FactorModel,
    "encoder": Encoder,
    "scaling": Scaling,
    "spline": Spline,
    **OUTCOME_TYPES,
}
_RECORD_TAGS = {cls: tag for tag, cls in _RECORD_CLASSES.items()}
_FITTED_ATTRIBUTES = ("model_", "encoders_", "outcome_type_")


def save_model(model: Strategy, path: str | Path) -> None:
    """Save a fitted strategy in a format that later releases will open.

    The file holds coefficients, scaling rules and settings, and no training rows,
    unless a scikit-learn step of your own stores them. Such steps are pickled, and stay
    tied to scikit-learn's version. See :doc:`/notebooks/22_your_own_study`.

    Args:
        model: A fitted strategy.
        path: The file to write, such as ``"model.zip"``. An existing file is replaced
            only once the new one is complete.

    Raises:
        TypeError: If ``model`` is not a strategy, or holds an object that cannot be
            pickled, such as a lambda.
        NotFittedError: If it has not been fitted.
        FileNotFoundError: If the directory of ``path`` does not exist.

    Example:
        >>> import pathlib, tempfile
        >>> import omibench_lite as ob
        >>> study = ob.BASELINE.sample(100, random_state=0)
        >>> model = ob.BlockwiseRidge().fit(study.X, study.y)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = pathlib.Path(directory, "model.zip")
        ...     ob.save_model(model, path)
        ...     ob.load_model(path).coef_.equals(model.coef_)
        True
    """
    check_type("model", model, Strategy, "a fitted strategy")
    check_is_fitted(model)
    path = Path(path).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The directory of path={str(path)!r} does not exist.")
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        draft = Path(directory, path.name)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            _Writer(archive).write_model(model)
        draft.replace(path)


def load_model(path: str | Path) -> Strategy:
    """Load a strategy from ``save_model``, or a ``model.joblib`` of release 0.2.

    Load only files that you trust, since pickled steps can run code. If the model holds
    scikit-learn steps from another version of scikit-learn, a warning says so. See
    :doc:`/notebooks/22_your_own_study`.

    Args:
        path: The file.

    Returns:
        The fitted strategy.

    Raises:
        ValueError: If the file is not a model, is damaged, comes from a newer release
            or needs a class or function that cannot be imported.
        OSError: If the file cannot be read.
    """
    path = Path(path).expanduser()
    with path.open("rb") as file, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InconsistentVersionWarning)
        try:
            if zipfile.is_zipfile(file):
                model = _Reader(zipfile.ZipFile(file)).read_model()
            else:
                file.seek(0)
                model = read_version_1(file)
        except (ImportError, AttributeError) as error:
            raise ValueError(
                f"Cannot load {path.name}: {error}. Import or define the classes and "
                "functions of your own that the model uses, and install the versions "
                "of the libraries with which it was saved."
            ) from error
        except Exception as error:  # unpickling damaged data can raise anything
            raise ValueError(
                f"Cannot load {path.name}: {error}. path must name an intact file from "
                "ob.save_model, or a model.joblib of release 0.2."
            ) from error
    _report_warnings(caught, path)
    return model


def _report_warnings(caught: list[warnings.WarningMessage], path: Path) -> None:
    """Replace scikit-learn's warnings by one that names the remedy."""
    saved_versions = set()
    for entry in caught:
        if isinstance(entry.message, InconsistentVersionWarning):
            saved_versions.add(entry.message.original_sklearn_version)
        else:
            warnings.warn(entry.message, stacklevel=3)
    for version in saved_versions:
        warnings.warn(
            f"{path.name} holds scikit-learn steps that were saved with version "
            f"{version}, and this is {sklearn.__version__}. Check a few predictions, "
            f"or install scikit-learn=={version}. The rest of the model is unaffected.",
            UserWarning,
            stacklevel=3,
        )


class _Pickler(pickle.Pickler):
    """Pickles a user's object, and leaves the package's records to the manifest."""

    def __init__(self, file: io.BytesIO, encode: Callable[[object], Json]) -> None:
        super().__init__(file)
        self._encode = encode

    def persistent_id(self, value: object) -> Json:
        return self._encode(value) if type(value) in _RECORD_TAGS else None


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, decode: Callable[[Json], object]) -> None:
        super().__init__(io.BytesIO(content))
        self._decode = decode

    def persistent_load(self, reference: Json) -> object:
        return self._decode(reference)


class _Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._records: list[Json] = []
        # The model being written keeps every object alive, so its id is unique.
        self._record_indices: dict[int, int] = {}

    def write_model(self, model: Strategy) -> None:
        root = self._encode(model)
        manifest = {
            "format_version": FORMAT_VERSION,
            "model": root,
            "records": self._records,
        }
        self._archive.writestr(MANIFEST_NAME, json.dumps(manifest))

    def _encode(self, value: object) -> Json:
        if type(value) in _RECORD_TAGS:
            return {"record": self._add_record(value)}
        match value:
            case np.number() | np.bool_() | np.str_():
                return self._encode(value.item())
            case None | bool() | int() | float() | str():
                return value
            case list():
                return [self._encode(item) for item in value]
            case tuple():
                return {"tuple": self._encode(list(value))}
            case Mapping():
                return {"dict": self._encode([list(item) for item in value.items()])}
            case np.ndarray() if value.dtype == object:
                return {"object_array": self._encode(value.tolist())}
            case np.ndarray():
                buffer = io.BytesIO()
                np.save(buffer, value, allow_pickle=False)
                return {"array": self._add_file("arrays/{}.npy", buffer)}
        buffer = io.BytesIO()
        try:
            _Pickler(buffer, self._encode).dump(value)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise TypeError(
                f"model holds {value!r}, which cannot be saved ({error}). Replace each "
                "lambda or nested function by a function defined in a module."
            ) from error
        return {"pickle": self._add_file("objects/{}.pickle", buffer)}

    def _add_record(self, value: object) -> int:
        if id(value) not in self._record_indices:
            names = [field.name for field in fields(value) if field.init]  # type: ignore[arg-type]
            fitted = [name for name in _FITTED_ATTRIBUTES if hasattr(value, name)]
            record: dict[str, Json] = {
                "type": _RECORD_TAGS[type(value)],
                "fields": {name: self._encode(getattr(value, name)) for name in names},
                "fitted": {name: self._encode(getattr(value, name)) for name in fitted},
            }
            self._record_indices[id(value)] = len(self._records)
            self._records.append(record)
        return self._record_indices[id(value)]

    def _add_file(self, pattern: str, content: io.BytesIO) -> str:
        name = pattern.format(len(self._archive.filelist))
        self._archive.writestr(name, content.getvalue())
        return name


class _Reader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._records: list[object] = []

    def read_model(self) -> Strategy:
        manifest = json.loads(self._archive.read(MANIFEST_NAME))
        if manifest["format_version"] > FORMAT_VERSION:
            raise ValueError(
                f"it has format version {manifest['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}. Upgrade omibench_lite"
            )
        for record in manifest["records"]:  # each refers only to earlier ones
            arguments = {k: self._decode(v) for k, v in record["fields"].items()}
            instance = _RECORD_CLASSES[record["type"]](**arguments)
            for name, value in record["fitted"].items():
                setattr(instance, name, self._decode(value))
            self._records.append(instance)
        model = self._decode(manifest["model"])
        if not isinstance(model, Strategy):
            raise TypeError(f"it holds a {type(model).__name__}, not a strategy")
        return model

    def _decode(self, value: Json) -> object:
        match value:
            case list():
                return [self._decode(item) for item in value]
            case {"record": int(index)}:
                return self._records[index]
            case {"tuple": list(items)}:
                return tuple(map(self._decode, items))
            case {"dict": list(items)}:
                return dict(map(self._decode, items))  # type: ignore[arg-type]
            case {"object_array": list(items)}:
                return np.array(self._decode(items), dtype=object)
            case {"array": str(name)}:
                return np.load(io.BytesIO(self._archive.read(name)), allow_pickle=False)
            case {"pickle": str(name)}:
                return _Unpickler(self._archive.read(name), self._decode).load()
        return value
