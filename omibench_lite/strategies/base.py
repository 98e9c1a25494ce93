"""What all strategies share: their parameters, and the route to the base learner."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from ..learners.base import ConstantModel, Learner, Model
from ..learners.block_data import TrainingData
from ..learners.cache import CacheKey, EstimatorKey
from ..learners.preparation import PrepareStep, check_step, depends_on_outcome
from ..learners.ridge import RidgeLearner
from ..learners.scaling import DEFAULT_CLIP_SD, ScaledBlock, mark_as_kept, scale_block
from ..learners.sklearn_adapter import SklearnLearner, get_estimator_outcome
from ..utils.validation import check_blocks, check_number, check_type
from .estimator_interface import BlockEstimator
from .stacking import Fitter, stack_models

# Tuning needs two folds, each with some of every class, and residuals to spare.
MIN_STRATUM_SIZE = 2
MIN_TRAINING_SIZE = 3


@dataclass(frozen=True)
class _ScaledBlockKey(CacheKey[ScaledBlock]):
    name: str
    clip: float | None
    step: EstimatorKey


@dataclass(frozen=True)
class _KeptBlockKey(CacheKey[ScaledBlock]):
    block: ScaledBlock


@dataclass(frozen=True)
class _SupervisionKey(CacheKey[bool]):
    block: ScaledBlock


@dataclass(frozen=True)
class _ModelKey(CacheKey[Model]):
    learner: Learner
    blocks: tuple[ScaledBlock, ...]


@dataclass(eq=False, repr=False)
class Strategy(BlockEstimator):
    """A way to predict an outcome from several blocks. Subclasses write ``integrate``.

    See :doc:`/notebooks/03_strategies` and :doc:`/notebooks/17_your_own_strategy`.

    Args:
        learner: Any scikit-learn estimator. The default is linear, logistic or Cox
            regression with a tuned ridge penalty.
        penalties: The default learner's grid; by default 23 values from 0.01 to 10⁹.
            It cannot be given beside a ``learner``.
        clip: A new sample's z-scores are held within ±clip, or within the most
            extreme training value if that is further out. ``None`` sets no bound.
        outcome: ``"continuous"``, ``"classes"`` or ``"survival"``. It is needed for a
            few whole numbers, and for classes in scikit-learn's cross-validation.
        prepare: Block names mapped to scikit-learn transformers, or to functions such
            as ``np.log1p``. Each is fitted to its block's training rows, as a table,
            before imputation and scaling.
        keep: Blocks of mandatory covariates. They are in every model, with their own
            penalty, and with a spline for any covariate whose effect is curved.

    Example:
        >>> import omibench_lite as ob
        >>> class FirstBlock(ob.Strategy):
        ...     def integrate(self, training, blocks):
        ...         return self.fit_learner(training, blocks[:1])
        >>> study = ob.BASELINE.sample(100, random_state=0)
        >>> FirstBlock().fit(study.X, study.y).coef_.index.unique("block").tolist()
        ['A']
    """

    learner: BaseEstimator | Learner | None = None
    _: KW_ONLY
    penalties: Sequence[float] | np.ndarray | None = None
    clip: float | None = DEFAULT_CLIP_SD
    outcome: str | None = None
    prepare: Mapping[str, PrepareStep] | None = None
    keep: Sequence[str] = ()

    #: Whether ``integrate`` takes a leading axis of replicates. A class that overrides
    #: ``integrate`` must declare this again.
    integrates_batches: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if "integrate" in vars(cls) and "integrates_batches" not in vars(cls):
            cls.integrates_batches = False

    @abstractmethod
    def integrate(self, training: TrainingData, blocks: Sequence[str]) -> Model:
        """Fit a model to some blocks. This is the method that a subclass writes.

        Args:
            training: The training rows, with ``y``, ``groups`` and inner ``splits``.
            blocks: One or more block names, none of them kept.

        Returns:
            The fitted model.
        """

    def train(self, training: TrainingData, blocks: Sequence[str]) -> Model:
        """Check the parameters, and fit to some blocks and any kept ones.

        Args:
            training: The training rows.
            blocks: Any block names, or none.

        Returns:
            The fitted model.

        Raises:
            ValueError: If a parameter is invalid, or there are too few samples.
        """
        self.check_parameters(list(training.raw))
        scarcest = training.outcome_type.find_scarcest(training.y, None)
        is_tiny = len(training.rows) < MIN_TRAINING_SIZE
        if is_tiny or scarcest.unit_count < MIN_STRATUM_SIZE:
            raise ValueError(
                f"In a training set, {scarcest.description} has only "
                f"{scarcest.unit_count} samples. Use the default folds or more "
                "samples, or merge or drop a rare class."
            )
        kept = self.get_kept_blocks(training)
        others = [block for block in blocks if block not in kept]
        if others:
            return self.integrate(training, others)
        return self.fit_learner(training, [])

    def fit_learner(self, training: TrainingData, blocks: Sequence[str]) -> Model:
        """Fit the base learner to some blocks and any kept ones, side by side.

        Args:
            training: The training rows.
            blocks: Block names, none of them kept.

        Returns:
            The fitted model.
        """
        return self.guard_selection(training, blocks, self._fit_beside_kept_blocks)

    def declared_outcome(self) -> str | None:
        """Tell which type of outcome the parameters require.

        Returns:
            ``outcome``, or the type that the ``learner`` is for, or ``None``.
        """
        if self.outcome is not None or isinstance(self.learner, Learner | None):
            return self.outcome
        return get_estimator_outcome(self.learner)

    def check_parameters(self, block_names: Sequence[str]) -> None:
        """Validate the parameters against a study's blocks, without fitting."""
        if self.clip is not None:
            check_number("clip", self.clip, 0, strict=True)
        if self.penalties is not None and self.learner is not None:
            raise ValueError(
                "penalties is the default learner's grid, but the learner is "
                f"{self.learner!r}. Set the penalty on it, and leave penalties out."
            )
        self.get_penalty_grid()
        check_blocks("keep", self.keep, block_names)
        if self.prepare is not None:
            expected = "a dictionary of block names and transformers"
            check_type("prepare", self.prepare, Mapping, expected)
            for name in check_blocks("prepare", self.prepare, block_names):
                if self.prepare[name] is not None:
                    check_step(name, self.prepare[name])

    def guard_selection(
        self,
        training: TrainingData,
        blocks: Sequence[str],
        fit: Callable[[Sequence[str], TrainingData], Model],
    ) -> Model:
        """Call ``fit``, within a stack if a step of ``prepare`` uses the outcome."""
        unselected = [
            name for name in blocks if not self._is_supervised(training, name)
        ]
        if len(unselected) == len(blocks):
            return fit(blocks, training)
        # Features that were selected on the training outcomes mislead any tuning on
        # those outcomes. Stacking repeats the selection in each inner fold, and weighs
        # the result against a model without the selected blocks.
        fitters: list[Fitter] = [partial(fit, blocks)]
        if unselected or self.get_kept_blocks(training):
            fitters.insert(0, partial(fit, unselected))
        return stack_models(fitters, training, is_anchored=len(fitters) > 1)

    def make_learner(self) -> Learner:
        """Return the base learner. A strategy with its own solver overrides this."""
        if self.learner is None:
            return RidgeLearner(self.get_penalty_grid())
        if isinstance(self.learner, Learner):
            return self.learner
        return SklearnLearner(self.learner)

    def make_fitter(self, blocks: Sequence[str]) -> Fitter:
        """Return a function that fits the learner to these blocks and the kept ones."""
        return partial(self._fit_cached, self.make_learner(), blocks)

    def make_anchor_fitter(self) -> Fitter:
        """Return a function that fits the kept blocks alone."""
        learner = (
            self.make_learner() if self.separates_kept_blocks() else RidgeLearner()
        )
        return partial(self._fit_cached, learner, [])

    def separates_kept_blocks(self) -> bool:
        """Tell whether the learner gives kept blocks a penalty of their own."""
        return self.make_learner().separates_kept_blocks

    def accepts_batches(self, data: TrainingData) -> bool:
        """Tell whether ``train`` can fit all the replicates of ``data`` at once."""
        return (
            self.integrates_batches
            and self.make_learner().accepts_batches
            and data.outcome_type.has_normal_errors
            and not self.prepare
            and not self.get_kept_blocks(data)
            and all(data.find_measured(name).all() for name in data.raw)
        )

    def get_kept_blocks(self, training: TrainingData) -> tuple[str, ...]:
        """Return the names in ``keep``, in the order of the data."""
        return check_blocks("keep", self.keep, training.raw)

    def get_scaled_block(self, training: TrainingData, name: str) -> ScaledBlock:
        """Return a block's training rows, prepared and scaled once for each split."""
        step = (self.prepare or {}).get(name)
        key = _ScaledBlockKey(name, self.clip, EstimatorKey(step))
        compute = partial(scale_block, training, name, self.clip, step)
        return training.cache.get_or_compute(key, compute)

    def get_penalty_grid(self) -> tuple[float, ...] | None:
        """Return ``penalties``, strongest first, or ``None`` for the default grid."""
        if self.penalties is None:
            return None
        grid = np.unique(self.penalties)[::-1].tolist()
        for penalty in grid or [self.penalties]:
            check_number("Each value in penalties", penalty, 0, strict=True)
        return tuple(map(float, grid))

    def _fit_beside_kept_blocks(
        self, blocks: Sequence[str], training: TrainingData
    ) -> Model:
        has_kept_blocks = bool(self.get_kept_blocks(training))
        if not blocks and not has_kept_blocks:
            return ConstantModel(training.null_prediction)
        if not blocks:
            return self.make_anchor_fitter()(training)
        if not has_kept_blocks or self.separates_kept_blocks():
            return self.make_fitter(blocks)(training)
        # One penalty for all columns would shrink a covariate away. Stacked beside the
        # covariates' own model, such a learner can only add to it.
        fitters = [self.make_anchor_fitter(), self.make_fitter(blocks)]
        return stack_models(fitters, training, is_anchored=True)

    def _fit_cached(
        self, learner: Learner, names: Sequence[str], training: TrainingData
    ) -> Model:
        blocks = []
        for name in self.get_kept_blocks(training):
            block = self.get_scaled_block(training, name)
            mark = partial(mark_as_kept, block, training)
            blocks.append(training.cache.get_or_compute(_KeptBlockKey(block), mark))
        blocks += [self.get_scaled_block(training, name) for name in names]
        fit = partial(learner.fit_blocks, training, blocks)
        if len(names) > 1:  # only one block's model serves many subsets and strategies
            return fit()
        return training.cache.get_or_compute(_ModelKey(learner, tuple(blocks)), fit)

    def _is_supervised(self, training: TrainingData, name: str) -> bool:
        step = (self.prepare or {}).get(name)
        if step is None:
            return False
        block = self.get_scaled_block(training, name)

        def compute() -> bool:
            table = training.tables[name].iloc[training.rows]
            fitted = block.scaling.transformer
            return depends_on_outcome(name, step, table, training.y, fitted)

        return training.cache.get_or_compute(_SupervisionKey(block), compute)
