"""Independent tasks, run through joblib with a progress bar in interactive use."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cache

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

#: Work that ends sooner than this shows no progress bar.
PROGRESS_DELAY_SECONDS = 2

_get_thread_controller = cache(ThreadpoolController)


def limit_blas_threads() -> AbstractContextManager[object]:
    """Keep linear algebra on one thread, so that rounding is reproducible."""
    return _get_thread_controller().limit(limits=1, user_api="blas")


def track_progress[Step](steps: Iterable[Step], total: int) -> Iterable[Step]:
    """Wrap ``steps`` in a progress bar if the session is interactive."""
    if not _is_interactive():
        return steps
    return tqdm(steps, total=total, delay=PROGRESS_DELAY_SECONDS, leave=False)


def run_tasks[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int
) -> list[Result]:
    """Call ``function`` on each task, and return the results in order."""
    backend, _ = get_active_backend()
    return_as = "generator" if backend.supports_return_generator else "list"
    # Unlike joblib's own, this Parallel passes scikit-learn's configuration on.
    pool = Parallel(n_jobs, return_as=return_as)
    with limit_blas_threads():
        results = pool(delayed(_run_task)(function, task) for task in tasks)
        return list(track_progress(results, len(tasks)))


# Not generic: the multiprocessing backend cannot pickle type parameters.
def _run_task(function: Callable[..., object], task: object) -> object:
    with limit_blas_threads():
        return function(task)


def _is_interactive() -> bool:
    # A live notebook accepts keyboard input; one run to store its outputs does not.
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    kernel = getattr(shell, "kernel", None)
    return getattr(kernel, "_allow_stdin", False) or sys.stderr.isatty()
