"""The fits of a search, in tasks that may run on other machines: every C and epsilon, for one gamma and a few folds."""

import math
from collections.abc import Sequence
from contextlib import closing
from itertools import groupby, pairwise
from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from .._util.threads import thread_count, threads_per_worker, worker_thread_count
from .folds import Data, Fold, Plan, Trial
from .grid import Candidate
from .progress import SearchProgress
from .starts import Seed

# More folds in a task give more fits a seed, and fewer give more tasks to share out. It must not follow the number of
# workers, since a start affects the last digits of a model.
_FOLDS_PER_TASK = 3


def run_search(
    data: Data, plans: list[Plan], candidates: list[Candidate], folds: Sequence[int], n_jobs: int | None, verbose: bool
) -> list[Trial]:
    """Each candidate's trial on each of the folds. There is a plan for each setting."""
    count = len(folds)
    edges = np.linspace(0, count, math.ceil(count / _FOLDS_PER_TASK) + 1).round().astype(int)
    groups: dict[tuple[int, Any], list[Candidate]] = {}
    # A large gamma costs the most, and going first lets the workers finish together.
    for each in sorted(candidates, key=lambda c: (c.setting, -c.gamma if isinstance(c.gamma, float) else 0)):
        groups.setdefault((each.setting, each.gamma), []).append(each)
    tasks = []
    for (setting, _), group in groups.items():
        tasks += [(plans[setting], group, folds[first:last]) for first, last in pairwise(edges)]
    # The core releases the GIL, so threads do as well as processes, with nothing to start or copy.
    backend = get_active_backend(prefer="threads")[0]
    is_local = n_jobs == 1 or getattr(backend, "uses_threads", False)
    workers = backend.effective_n_jobs(thread_count(n_jobs) if is_local else n_jobs or -1)
    busy = min(workers, len(tasks))
    threads = thread_count(n_jobs) if is_local else None
    return_as = "generator_unordered" if verbose and backend.supports_return_generator else "list"
    found = {}
    with closing(SearchProgress(len(candidates) * count, verbose)) as progress:
        calls = (delayed(_run_task)(data, *task, threads, busy, progress, k) for k, task in enumerate(tasks))
        for k, trials in Parallel(workers, prefer="threads", batch_size=1, return_as=return_as)(calls):
            found[k] = trials
            progress.count(k, len(trials))
    return [trial for k in sorted(found) for trial in found[k]]


def _run_task(
    data: Data,
    plan: Plan,
    candidates: list[Candidate],
    folds: Sequence[int],
    local_threads: int | None,
    workers: int,
    progress: SearchProgress,
    task: int,
) -> tuple[int, list[Trial]]:
    """Each path along C is seeded by the same path on the fold before or, failing that, by that of the last epsilon.

    The workers share `local_threads`, unless they are other processes.
    """
    threads = threads_per_worker(local_threads, workers) if local_threads else worker_thread_count(workers)
    ordered = sorted(candidates, key=lambda each: (-(each.epsilon or 0), each.C))
    paths = [list(path) for _, path in groupby(ordered, lambda each: each.epsilon)]
    trials: list[Trial] = []
    seeds: dict[int, dict[float, Seed | None]] = {}
    with progress.task():
        for index in folds:
            fold = Fold(data, plan, index, threads, progress.raise_if_closed)
            # The other threads soon wait for the same Gram matrix, so it may have their cores.
            if error := fold.prepare(ordered, local_threads or threads):
                trials += [Trial(each, index, error=error) for each in candidates]
                continue
            if fold.is_resampled:  # its rows are not those of any other fold
                seeds.clear()
            for k, path in enumerate(paths):
                neighbours = seeds.get(k) or seeds.get(k - 1) or {}
                seeds[k] = {}
                for trial, seed in fold.path(path, neighbours):
                    seeds[k][trial.candidate.C] = seed
                    trials.append(trial)
                    progress.count(task, len(trials))
    return task, trials
