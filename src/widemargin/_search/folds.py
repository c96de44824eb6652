"""The fits of a search, in tasks that may run on other machines: every C and epsilon, for one gamma and a few folds."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from joblib.parallel import get_active_backend
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import _check_method_params, column_or_1d

from .._base.estimator import BaseSVM
from .._base.validation import checked_weights
from .._svm.training import WarmStart
from .._util.arrays import Indices
from .._util.threads import thread_count, worker_thread_count
from .metadata import Metadata, evaluate
from .progress import SearchProgress
from .starts import Seed, start_from

# More folds in a task give more fits a seed, and fewer give more tasks to share out. It must not follow the number of
# workers, since a start affects the last digits of a model.
_FOLDS_PER_TASK = 3


@dataclass(frozen=True, eq=False)
class Data:
    """A search's large inputs. Every task gets this same object, which lets Dask send it once to each worker."""

    X: Any
    y: Any
    metadata: Metadata
    folds: list[tuple[Indices, Indices]]
    is_pairwise: bool  # whether the columns of X stand for rows too

    def __sizeof__(self) -> int:
        # Dask sends an object that looks small again with each task.
        values = self.X.data if sp.issparse(self.X) else self.X
        indices = sum(train.nbytes + test.nbytes for train, test in self.folds)
        return max(getattr(values, "nbytes", 0), sys.getsizeof(values)) + self.y.nbytes + indices

    def take(self, rows: Indices, train: Indices) -> tuple[Any, Any, Metadata]:
        if self.is_pairwise:
            X = (self.X if sp.issparse(self.X) else np.asarray(self.X))[np.ix_(rows, train)]
        else:
            X = _safe_indexing(self.X, rows)
        metadata = Metadata(*(_check_method_params(self.X, params, rows) for params in self.metadata))
        return X, _safe_indexing(self.y, rows), metadata


@dataclass(frozen=True, eq=False)
class Plan:
    """What the tasks have in common, apart from the data."""

    model: type[BaseSVM]
    parameters: dict[str, Any]
    preprocessor: Any
    scorer: Callable[..., Any]
    Cs: list[float]  # rising
    epsilons: list[dict[str, float]]  # each as a parameter; for classification, one empty item


class Trial(NamedTuple):
    """One model on one fold."""

    parameters: dict[str, Any]
    fold: int
    score: Any = math.nan  # or a dict of them
    fit_time: float = 0.0
    score_time: float = 0.0
    violation: float = math.nan
    status: str = "failed"
    error: ValueError | None = None


def run_search(data: Data, plan: Plan, gammas: list[dict[str, Any]], n_jobs: int | None, verbose: bool) -> list[Trial]:
    """Every trial. `gammas` holds each gamma as a parameter, or one empty item."""
    count = len(data.folds)
    edges = np.linspace(0, count, math.ceil(count / _FOLDS_PER_TASK) + 1).round().astype(int)
    # A large gamma costs the most, and going first lets the workers finish together.
    gammas = sorted(gammas, key=lambda item: -item["gamma"] if isinstance(item.get("gamma"), Real) else 0)
    tasks = [(gamma, range(*ends)) for gamma in gammas for ends in pairwise(edges)]
    # The core releases the GIL, so threads do as well as processes, with nothing to start or copy.
    backend = get_active_backend(prefer="threads")[0]
    is_local = n_jobs == 1 or getattr(backend, "uses_threads", False)
    workers = backend.effective_n_jobs(thread_count(n_jobs) if is_local else n_jobs or -1)
    busy = min(workers, len(tasks))
    threads = max(1, thread_count(n_jobs) // busy) if is_local else None
    return_as = "generator_unordered" if verbose and backend.supports_return_generator else "list"
    found = {}
    with closing(SearchProgress(len(gammas) * len(plan.epsilons) * len(plan.Cs) * count, verbose)) as progress:
        calls = (delayed(_run_task)(data, plan, *task, threads, busy, progress, k) for k, task in enumerate(tasks))
        for k, trials in Parallel(workers, prefer="threads", batch_size=1, return_as=return_as)(calls):
            found[k] = trials
            progress.count(k, len(trials))
    return [trial for k in sorted(found) for trial in found[k]]


def _run_task(
    data: Data,
    plan: Plan,
    gamma: dict[str, Any],
    folds: range,
    threads: int | None,
    workers: int,
    progress: SearchProgress,
    task: int,
) -> tuple[int, list[Trial]]:
    """Each path along C is seeded by the same path on the fold before or, failing that, by that of the last epsilon."""
    trials = []
    paths: dict[int, list[Seed | None]] = {}
    with progress.task():
        for index in folds:
            fold = _Fold(data, plan, index, threads or worker_thread_count(workers), progress.raise_if_closed)
            for k, epsilon in enumerate(plan.epsilons):
                seeds = paths.get(k) or paths.get(k - 1) or [None for _ in plan.Cs]
                paths[k] = []
                for trial, seed in fold.path(gamma | epsilon, seeds):
                    trials.append(trial)
                    paths[k].append(seed)
                    progress.count(task, len(trials))
    return task, trials


class _Fold:
    """A fold's two sets of rows, as the preprocessor gives them after seeing the training rows alone."""

    def __init__(self, data: Data, plan: Plan, index: int, threads: int, callback: Callable[[], None]) -> None:
        self._plan, self._index, self._threads, self._callback = plan, index, threads, callback
        self._count = len(data.y)
        self._train, test = data.folds[index]
        self._X, y, train_params = data.take(self._train, self._train)
        self._X_test, self._y_test, test_params = data.take(test, self._train)
        if plan.preprocessor is not None:
            preprocessor = clone(plan.preprocessor)
            self._X = preprocessor.fit_transform(self._X, y, **train_params.fit_transform)
            self._X_test = preprocessor.transform(self._X_test, **test_params.transform)
        self._y, self._weights = column_or_1d(y), train_params.svm.get("sample_weight")
        self._score_params = test_params.scorer

    def path(self, fixed: dict[str, Any], seeds: list[Seed | None]) -> Iterator[tuple[Trial, Seed | None]]:
        """Fits and scores each C in turn. `seeds` has an item for each."""
        plan, last = self._plan, None
        for last_C, C, last_seed, seed in zip([math.inf, *plan.Cs], plan.Cs, [None, *seeds], seeds, strict=False):
            svm = plan.model(**plan.parameters, **fixed, C=C, n_jobs=self._threads)
            start = start_from(self._train, self._count, C / last_C, last, seed, last_seed)
            trial = self._fit_and_score(svm, start, {"C": C} | fixed)
            # A stalled fit may have run far towards an optimum that does not exist.
            is_sound = trial.status not in ("failed", "stalled")
            last = Seed.of(svm, self._train, checked_weights(self._weights, len(self._y))) if is_sound else None
            yield trial, last

    def _fit_and_score(self, svm: BaseSVM, start: WarmStart | None, parameters: dict[str, Any]) -> Trial:
        began, options = time.perf_counter(), replace(svm._options(), callback=self._callback)
        try:
            report = svm._fit(self._X, self._y, self._weights, options, start)
        except ValueError as error:  # such as a hard margin that this fold does not allow
            return Trial(parameters, self._index, error=error.with_traceback(None))
        fitted = time.perf_counter()
        score = evaluate(self._plan.scorer, svm, self._X_test, self._y_test, self._score_params)
        if not all(isinstance(value, Real) for value in (score.values() if isinstance(score, dict) else [score])):
            raise ValueError(f"scoring must return a number, or a dict of numbers, but returned {score!r}.")
        times = fitted - began, time.perf_counter() - fitted
        return Trial(parameters, self._index, score, *times, report.violation, report.status)
