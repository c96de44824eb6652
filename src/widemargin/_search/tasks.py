"""The fits of a search, in tasks that may run on other machines: every C and epsilon, for one gamma and a few folds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from .._native.threads import thread_count, threads_per_worker, worker_thread_count
from .common_rows import CommonRows
from .fitter import History
from .folds import Data, Plan, Trial, may_share_kernel, trials_on_fold
from .grid import Candidate
from .progress import SearchProgress

# More folds in a task give more fits a seed, and fewer give more tasks to share out. It must not follow the number of
# workers, since a start affects the last digits of a model.
_FOLDS_PER_TASK = 3
# Each task builds its own Gram matrix, and that work divides well among threads.
_FOLDS_PER_KERNEL = 5


@dataclass
class _Threads:
    """Local workers share `total`, and the last tasks take over the threads of those that have ended."""

    total: int | None  # None if the workers are other processes
    workers: int
    unfinished: set[int]

    def share(self) -> int:
        if self.total is None:
            return worker_thread_count(self.workers)
        return threads_per_worker(self.total, min(self.workers, len(self.unfinished)))


def run_trials(
    data: Data,
    plans: list[Plan],
    wanted: Mapping[Candidate, Sequence[int]],
    n_jobs: int | None,
    progress: SearchProgress,
) -> list[Trial]:
    """Each candidate's trial on each of its folds. There is a plan for each setting."""
    groups: dict[tuple[int, Any, tuple[int, ...]], list[Candidate]] = {}
    # A large gamma costs the most, and going first lets the workers finish together.
    for each in sorted(wanted, key=lambda c: (c.setting, -c.gamma if isinstance(c.gamma, float) else 0)):
        groups.setdefault((each.setting, each.gamma, tuple(wanted[each])), []).append(each)
    tasks = []
    for (setting, _, folds), group in groups.items():
        most = _FOLDS_PER_KERNEL if may_share_kernel(data, plans[setting], group[0], folds) else _FOLDS_PER_TASK
        edges = np.linspace(0, len(folds), math.ceil(len(folds) / most) + 1).round().astype(int)
        tasks += [(plans[setting], group, folds[first:last]) for first, last in pairwise(edges)]
    # The core releases the GIL, so threads do as well as processes, with nothing to start or copy.
    backend = get_active_backend(prefer="threads")[0]
    is_local = n_jobs == 1 or getattr(backend, "uses_threads", False)
    workers = backend.effective_n_jobs(thread_count(n_jobs) if is_local else n_jobs or -1)
    busy = min(workers, len(tasks))
    threads = _Threads(thread_count(n_jobs) if is_local else None, busy, set(range(len(tasks))))
    return_as = "generator_unordered" if progress.is_shown and backend.supports_return_generator else "list"
    progress.begin_round(sum(map(len, wanted.values())))
    calls = (delayed(_run_task)(data, *task, threads, progress, k) for k, task in enumerate(tasks))
    found = {}
    parallel = Parallel(busy if is_local else workers, prefer="threads", batch_size=1, return_as=return_as)
    for k, trials in parallel(calls):
        found[k] = trials
        progress.count(k, len(trials))
    return [trial for k in sorted(found) for trial in found[k]]


def _run_task(
    data: Data,
    plan: Plan,
    candidates: list[Candidate],
    folds: Sequence[int],
    threads: _Threads,
    progress: SearchProgress,
    task: int,
) -> tuple[int, list[Trial]]:
    ordered = sorted(candidates, key=lambda each: (-(each.epsilon or 0), each.C))
    is_shared = may_share_kernel(data, plan, candidates[0], folds)
    history = History(common=CommonRows.of(data.X, data.labels) if is_shared else None)
    trials = []
    with progress.task():
        for done, fold in enumerate(folds, 1):
            history.later_fits = (len(folds) - done) * len(candidates)
            for trial in trials_on_fold(data, plan, fold, ordered, history, threads.share, progress.raise_if_closed):
                trials.append(trial)
                progress.count(task, len(trials))
    threads.unfinished.discard(task)
    return task, trials
