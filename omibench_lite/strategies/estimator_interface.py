"""The scikit-learn interface of a strategy: fit, predict and the fitted attributes."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..data.encoding import Encoder
from ..data.study import split_blocks
from ..data.validation import clean_outcome, extract_column
from ..learners.base import Coefficients, Model
from ..learners.block_data import BlockData, TrainingData
from ..outcomes.base import (
    ALL_COLUMNS,
    OUTCOME_TYPES,
    ColumnIndex,
    Outcome,
    OutcomeType,
)
from ..outcomes.inference import infer_outcome_type
from ..utils.alignment import attach_ids
from ..utils.parallel import limit_blas_threads

#: A study's ``X``, or block names mapped to tables.
type Features = pd.DataFrame | Mapping[str, pd.DataFrame]

# The p-value below which the classes of a test set differ from those of training.
CLASS_SHIFT_SIGNIFICANCE_LEVEL = 0.001
_SORTED_CLASSES_MESSAGE = (
    "The samples are sorted by class, and scikit-learn stratifies folds only for a "
    "declared classifier. Give the strategy outcome='classes'."
)


def _may_predict_classes(estimator: BlockEstimator) -> bool:
    outcome_class = estimator.get_outcome_class()
    return outcome_class is None or outcome_class.is_classification


def _may_predict_curves(estimator: BlockEstimator) -> bool:
    outcome_class = estimator.get_outcome_class()
    return outcome_class is None or outcome_class.has_curves


class BlockEstimator(BaseEstimator, ABC):
    """Converts tables to arrays for ``train``, and a model's predictions to tables."""

    model_: Model
    encoders_: list[Encoder]
    outcome_type_: OutcomeType
    #: The training counts of classes that came sorted and undeclared, if they did.
    _sorted_class_counts: np.ndarray | None = None

    @abstractmethod
    def train(self, training: TrainingData, blocks: Sequence[str]) -> Model:
        """Fit to some blocks of a split."""

    @abstractmethod
    def declared_outcome(self) -> str | None:
        """Return the name of the outcome type that the parameters require, if any."""

    def fit(
        self, X: Features, y: Outcome | ArrayLike, groups: ArrayLike | None = None
    ) -> Self:
        """Fit the strategy to all the given samples.

        Args:
            X: A study's ``X``, or a dictionary of tables.
            y: The outcome, in the same order.
            groups: Who each sample comes from. Tuning folds keep a group together.

        Returns:
            The fitted strategy.

        Raises:
            ValueError: If the tables do not match, or a parameter is invalid.
        """  # noqa: DOC502
        blocks = split_blocks(X)
        ids = next(iter(blocks.values())).index
        outcome = clean_outcome(_align_column("y", y, ids))
        outcome_type = infer_outcome_type(outcome, self.declared_outcome())
        encoded = outcome_type.encode(outcome)
        if groups is not None:
            groups = _align_column("groups", groups, ids).to_numpy()
        encoders = [Encoder.from_table(name, frame) for name, frame in blocks.items()]
        data = BlockData.from_tables(encoders, blocks)
        training = TrainingData(
            data.raw, data.tables, data.rows, encoded, groups, outcome_type
        )
        with limit_blas_threads():
            self.model_ = self.train(training, list(blocks))
        self.encoders_ = encoders
        self.outcome_type_ = outcome_type
        self._sorted_class_counts = None
        is_undeclared = outcome_type.is_classification and not self.declared_outcome()
        if is_undeclared and _is_sorted_by_class(encoded):
            self._sorted_class_counts = np.bincount(encoded)
            warnings.warn(_SORTED_CLASSES_MESSAGE, UserWarning, stacklevel=2)
        return self

    def predict(self, X: Features) -> np.ndarray | pd.Series:
        """Predict the outcome, the most probable class, or the risk score.

        Args:
            X: A study's ``X``, or a dictionary of tables.

        Returns:
            An array or, for a dictionary, a Series indexed by sample ID.

        Raises:
            ValueError: If a block or feature is absent, a category is unknown, or
                values are on another scale than in training.
        """  # noqa: DOC502
        predicted = self._predict_labelled(X)
        return predicted if isinstance(X, Mapping) else predicted.to_numpy()

    @available_if(_may_predict_classes)
    def predict_proba(self, X: Features) -> np.ndarray | pd.DataFrame:
        """Predict the probability of each class.

        Args:
            X: A study's ``X``, or a dictionary of tables.

        Returns:
            A column for each of ``classes_``: an array or, for a dictionary, a table.
        """
        predicted = self._predict_columns(X).set_axis(self.classes_, axis=1)
        return predicted if isinstance(X, Mapping) else predicted.to_numpy()

    @available_if(_may_predict_curves)
    def predict_survival(
        self, X: Features, times: ArrayLike | None = None
    ) -> pd.DataFrame:
        """Predict each sample's probability of no event by each time.

        Args:
            X: A study's ``X``, or a dictionary of tables.
            times: The times of interest. By default, every event time in training,
                which takes much memory in a large cohort.

        Returns:
            A row for each sample and a column for each time. The curve stays level
            after the last event in training.

        Raises:
            ValueError: If a time is negative or missing.
        """
        check_is_fitted(self)
        event_times = self.outcome_type_.times  # type: ignore[attr-defined]
        requested = np.ravel(event_times if times is None else times).astype(float)
        if not (requested >= 0).all():
            raise ValueError(f"times must be numbers of at least 0; got {times!r}.")
        # Column i of a prediction is the curve after i event times, and 0 the risk.
        steps = event_times.searchsorted(requested, "right")
        columns, positions = np.unique(np.append(0, steps), return_inverse=True)
        predicted = self._predict_columns(X, columns)
        predicted[0] = 1.0
        return predicted[positions[1:]].set_axis(requested, axis=1)

    def score(self, X: Features, y: Outcome | ArrayLike) -> float:
        """Score the predictions for some samples.

        Args:
            X: A study's ``X``, or a dictionary of tables.
            y: The outcome, in the same order.

        Returns:
            R² or accuracy, as in scikit-learn, or Harrell's C.

        Raises:
            ValueError: If these samples are an unstratified fold of sorted classes.
        """
        predicted = self._predict_labelled(X)
        outcome = clean_outcome(_align_column("y", y, predicted.index))
        if self._sorted_class_counts is not None:
            test_counts = [np.sum(outcome == label) for label in self.classes_]
            test = stats.chi2_contingency([self._sorted_class_counts, test_counts])
            if test.pvalue < CLASS_SHIFT_SIGNIFICANCE_LEVEL:
                raise ValueError(_SORTED_CLASSES_MESSAGE)
        return self.outcome_type_.score(outcome, predicted.to_numpy())

    @property
    def classes_(self) -> np.ndarray:
        """The class labels, in sorted order."""
        check_is_fitted(self)
        return self.outcome_type_.labels  # type: ignore[attr-defined]

    @property
    def coef_(self) -> pd.Series | pd.DataFrame:
        """A linear model's coefficients, indexed by block and feature.

        Each is the change for one SD of its feature, in outcome units, log odds or
        log hazard. Past two classes there is a column for each. A kept covariate whose
        effect is curved has further rows, such as ``"age (spline 1)"``.
        """
        check_is_fitted(self)
        coefficients = self.model_.compute_coefficients().items()
        per_sd = {s: s.convert_to_sd_units(coef) for s, coef in coefficients}
        return self.label_features(per_sd, "coefficient")

    def label_features(
        self, values: Coefficients, name: str
    ) -> pd.Series | pd.DataFrame:
        """Index values of each block's scaled columns by block and feature."""
        frames = {}
        for encoder in self.encoders_:
            for scaling, block_values in values.items():
                if scaling.name == encoder.name:
                    names = scaling.name_columns(encoder.columns)
                    frames[encoder.name] = pd.DataFrame(block_values, names)
        table = pd.concat(frames, names=["block", "feature"])
        if table.shape[1] == 1:
            return table[0].rename(name)
        return table.set_axis(self.classes_, axis=1)

    def get_outcome_class(self) -> type[OutcomeType] | None:
        """Return the outcome type that was fitted or, before a fit, declared."""
        if hasattr(self, "outcome_type_"):
            return type(self.outcome_type_)
        return OUTCOME_TYPES.get(self.declared_outcome() or "")

    def _predict_labelled(self, X: Features) -> pd.Series:
        check_is_fitted(self)
        predicted = self._predict_columns(X, self.outcome_type_.point_columns)
        decoded = self.outcome_type_.decode(predicted.to_numpy())
        return pd.Series(decoded, predicted.index, name="predicted")

    def _predict_columns(
        self, X: Features, columns: ColumnIndex = ALL_COLUMNS
    ) -> pd.DataFrame:
        check_is_fitted(self)
        new = BlockData.from_tables(self.encoders_, split_blocks(X))
        ids = next(iter(new.tables.values())).index
        return pd.DataFrame(self.model_.predict(new.select_output(columns)), ids)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        outcome_class = self.get_outcome_class()
        if outcome_class is not None and outcome_class.is_classification:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags()
        else:
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
        return tags


def _is_sorted_by_class(codes: np.ndarray) -> bool:
    """Tell whether the class changes less than half as often as in a random order."""
    count = len(codes)
    expected_change_count = count - np.square(np.bincount(codes)).sum() / count
    return bool(np.count_nonzero(np.diff(codes)) < expected_change_count / 2)


def _align_column(name: str, values: Outcome | ArrayLike, ids: pd.Index) -> Outcome:
    column = extract_column(name, values)
    if isinstance(column, pd.Series | pd.DataFrame):
        if column.index.equals(ids):
            return column
    elif np.shape(column)[0] == len(ids):
        return attach_ids(column, ids)
    raise ValueError(
        f"{name} must hold one value for each of the {len(ids)} samples of X, in "
        "the same order. Build a Study, which aligns them by sample ID."
    )
