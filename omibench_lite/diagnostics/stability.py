"""Whether block contrasts survive arbitrary choices of splits and settings."""

from collections.abc import Iterable, Mapping
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from ..data.study import Study
from ..evaluation.study import evaluate_subsets
from ..outcomes.metrics import Metric
from ..solvers.ridge import PENALTIES
from ..strategies.base import Strategy
from ..utils.splitting import CrossValidation
from ..utils.tables import Table, make_table
from ..utils.validation import check_count, resolve_seed

# The default alternatives: a third of the penalties, and a bound that often binds.
COARSE_GRID_STEP = 3
TIGHT_CLIP_SD = 2.0


class EvaluationOptions(TypedDict, total=False):
    """The keyword arguments that are passed on to ``evaluate_subsets``."""

    test: Study | None
    cv: CrossValidation
    keep: Iterable[str]
    n_jobs: int


def stability(
    study: Study,
    model: BaseEstimator,
    metric: str | Metric | None = None,
    *,
    alternatives: Mapping[str, BaseEstimator] | None = None,
    reshuffles: int = 2,
    random_state: int = 0,
    **options: Unpack[EvaluationOptions],
) -> Table:
    """Repeat each block's ablation with other splits, tuning and preprocessing.

    A row fails if its sign differs from the first run's, and the confidence interval
    of either excludes zero. A gain that cannot be told from zero may change its sign.
    See :doc:`/notebooks/08_diagnostics`.

    Args:
        study: The study to evaluate.
        model: A strategy, or any scikit-learn estimator that takes ``study.X``.
        metric: A name or a ``Metric``, as in :func:`evaluate_subsets`.
        alternatives: Names mapped to models to try on the first splits. For a
            strategy, the default is a coarser penalty grid and tighter clipping.
        reshuffles: The number of runs on other random partitions. A ``test`` set or a
            splitter of your own is not repartitioned.
        random_state: The seed of the first run's folds.
        **options: ``test``, ``cv``, ``keep`` or ``n_jobs`` of :func:`evaluate_subsets`.

    Returns:
        ``estimate``, ``low``, ``high``, ``se`` and ``passed``, by block and run.

    Raises:
        ValueError: If ``reshuffles`` is negative, or the evaluation is invalid.

    Example:
        >>> import omibench_lite as ob
        >>> study = ob.BASELINE.sample(100, random_state=0).select(["A"])
        >>> bool(ob.stability(study, ob.EarlyIntegration())["passed"].all())
        True
    """
    check_count("reshuffles", reshuffles, 0)
    seed = resolve_seed(random_state)
    subsets = evaluate_subsets(study, model, metric, random_state=seed, **options)
    first = subsets.ablation()
    runs = {}
    if subsets.source.plan.repeat_count is not None:
        runs = {
            f"other splits {i}": (model, seed + i) for i in range(1, reshuffles + 1)
        }
    if alternatives is None:
        alternatives = _make_default_alternatives(model)
    runs |= {name: (alternative, seed) for name, alternative in alternatives.items()}
    tables = {"as given": first}
    for name, (run_model, run_seed) in runs.items():
        tables[name] = evaluate_subsets(
            study, run_model, metric, random_state=run_seed, **options
        ).ablation()
    checked = {
        name: table.assign(passed=~find_sign_changes(first, table))
        for name, table in tables.items()
    }
    frame = pd.concat(checked, names=["run"]).swaplevel().loc[first.index]
    return make_table(frame, first.caption, axis=first.attrs["axis"])


def find_sign_changes(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    """Mark the gains that differ in sign, and are significant in either table."""
    first, second = first.align(second, join="left", axis=0)
    has_opposite_signs = first["estimate"] * second["estimate"] < 0
    is_significant = [(t["low"] > 0) | (t["high"] < 0) for t in (first, second)]
    return has_opposite_signs & np.any(is_significant, axis=0)


def _make_default_alternatives(model: BaseEstimator) -> dict[str, BaseEstimator]:
    if not isinstance(model, Strategy):
        return {}
    alternatives = {}
    if model.learner is None and "penalties" in model.get_params():
        grid = (model.get_penalty_grid() or PENALTIES)[::COARSE_GRID_STEP]
        alternatives["coarser tuning"] = clone(model).set_params(penalties=grid)
    alternatives["tighter clipping"] = clone(model).set_params(clip=TIGHT_CLIP_SD)
    return alternatives
