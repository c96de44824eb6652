"""The fits of a search, in tasks that may run on other machines: every C and epsilon, for one gamma and a few folds."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from joblib.parallel import get_active_backend
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import _check_method_params, column_or_1d

from .._base.estimator import BaseSVM
from .._svm.training import Fit
from .._util.arrays import Floats, Indices, count_rows
from .._util.threads import thread_count, worker_thread_count
from .fitter import Fitter
from .gram import FoldGram, Grams, between, is_worth_storing
from .grid import Candidate
from .metadata import Metadata, evaluate, reads_only_predictions
from .preprocessing import preprocess, resamples, transform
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
    classes: np.ndarray | None

    def __sizeof__(self) -> int:
        # Dask sends an object that looks small again with each task.
        values = self.X.data if sp.issparse(self.X) else self.X
        indices = sum(train.nbytes + test.nbytes for train, test in self.folds)
        return max(getattr(values, "nbytes", 0), sys.getsizeof(values)) + self.y.nbytes + indices

    def take(self, rows: Indices, train: Indices) -> tuple[Any, Any, Metadata]:
        if self.is_pairwise:
            X = (self.X if sp.issparse(self.X) else np.asarray(self.X))[np.ix_(rows, train)]
        else:
            X = _take(self.X, rows)
        metadata = Metadata(*(_check_method_params(self.X, params, rows) for params in self.metadata))
        return X, _take(self.y, rows), metadata


def _take(X: Any, rows: Indices) -> Any:
    return X[rows] if type(X) is np.ndarray else _safe_indexing(X, rows)  # whose checks outlast a small fit


@dataclass(frozen=True, eq=False)
class Plan:
    """What the tasks of one setting have in common, apart from the data."""

    model: type[BaseSVM]
    parameters: dict[str, Any]
    preprocessor: Any
    scorer: Callable[..., Any] | None  # None if only the outputs are wanted
    is_accuracy: bool  # whether that is all that the scorer finds
    keeps_outputs: bool
    grams: Grams  # of all the rows as they are given, and the same for every setting


class Trial(NamedTuple):
    """One model on one fold."""

    candidate: Candidate
    fold: int
    score: Any = math.nan  # or a dict of them
    fit_time: float = 0.0
    score_time: float = 0.0
    violation: float = math.nan
    status: str = "failed"
    error: ValueError | None = None
    outputs: Floats | None = None  # the decision function, or a regression's prediction, on the test rows


def run_search(
    data: Data, plans: list[Plan], candidates: list[Candidate], n_jobs: int | None, verbose: bool
) -> list[Trial]:
    """Each candidate's trial on each fold. There is a plan for each setting."""
    count = len(data.folds)
    edges = np.linspace(0, count, math.ceil(count / _FOLDS_PER_TASK) + 1).round().astype(int)
    groups: dict[tuple[int, Any], list[Candidate]] = {}
    # A large gamma costs the most, and going first lets the workers finish together.
    for each in sorted(candidates, key=lambda c: (c.setting, -c.gamma if isinstance(c.gamma, float) else 0)):
        groups.setdefault((each.setting, each.gamma), []).append(each)
    tasks = [(plans[key[0]], group, range(*ends)) for key, group in groups.items() for ends in pairwise(edges)]
    # The core releases the GIL, so threads do as well as processes, with nothing to start or copy.
    backend = get_active_backend(prefer="threads")[0]
    is_local = n_jobs == 1 or getattr(backend, "uses_threads", False)
    workers = backend.effective_n_jobs(thread_count(n_jobs) if is_local else n_jobs or -1)
    busy = min(workers, len(tasks))
    threads = max(1, thread_count(n_jobs) // busy) if is_local else None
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
    folds: range,
    threads: int | None,
    workers: int,
    progress: SearchProgress,
    task: int,
) -> tuple[int, list[Trial]]:
    """Each path along C is seeded by the same path on the fold before or, failing that, by that of the last epsilon."""
    ordered = sorted(candidates, key=lambda each: (-(each.epsilon or 0), each.C))
    paths = [list(path) for _, path in groupby(ordered, lambda each: each.epsilon)]
    trials: list[Trial] = []
    seeds: dict[int, dict[float, Seed | None]] = {}
    with progress.task():
        for index in folds:
            fold = _Fold(data, plan, index, threads or worker_thread_count(workers), progress.raise_if_closed)
            if error := fold.prepare(candidates):
                trials += [Trial(each, index, error=error) for each in candidates]
                continue
            if fold.is_resampled:  # its rows are not those of any other fold
                seeds.clear()
            for k, path in enumerate(paths):
                neighbours, seeds[k] = seeds.get(k) or seeds.get(k - 1) or {}, {}
                for trial, seed in fold.path(path, neighbours):
                    seeds[k][trial.candidate.C] = seed
                    trials.append(trial)
                    progress.count(task, len(trials))
    return task, trials


class _Fold:
    """A fold's two sets of rows, as the preprocessor gives them after seeing the training rows alone."""

    def __init__(self, data: Data, plan: Plan, index: int, threads: int, callback: Callable[[], None]) -> None:
        self._data, self._plan, self._index, self._threads, self._callback = data, plan, index, threads, callback

    def _preprocess(self) -> None:
        data = self._data
        train, test = data.folds[self._index]
        self._training = preprocess(self._plan.preprocessor, *data.take(train, train))
        X_test, self._y_test, test_params = data.take(test, train)
        self._X_test = transform(self._training.steps, X_test, test_params.transform)
        self._score_params = test_params.scorer
        self.is_resampled = resamples(self._training.steps)
        # What seeds call the training rows, and how many such numbers there are.
        count = len(self._training.y if self.is_resampled else data.y)
        self._rows = np.arange(count) if self.is_resampled else train, count

    def prepare(self, candidates: list[Candidate]) -> ValueError | None:
        """For candidates with one gamma. Returns the error that every fit would raise, if there is one."""
        svm = self._plan.model(**self._plan.parameters, **candidates[0].parameters, n_jobs=self._threads)
        self._is_scaled = candidates[0].gamma == "scale"
        try:
            self._preprocess()
            _, X, y, weights = self._training
            self._fitter = Fitter(svm, X, y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y), weights)
            self._test_rows = self._fitter.checked(self._X_test)
            self._gram = self._stored_values(len(candidates))
        except ValueError as error:
            return error.with_traceback(None)
        return None

    def _stored_values(self, fits: int) -> FoldGram | None:
        fitter, data, grams = self._fitter, self._data, self._plan.grams
        kernel, megabytes = fitter.kernel, fitter.svm.cache_size
        # Platt's folds are drawn by position, so for them the matrix must have the fold's rows in the fold's order.
        keeps_order = getattr(fitter.svm, "probability", False) is True
        # gamma="scale" gives each fold a kernel of its own.
        shared = fits * (1 if self._is_scaled else len(data.folds))
        share = (count_rows(fitter.X) / len(data.y)) ** 2
        room = megabytes * share / (1 + share * keeps_order)
        if self._plan.preprocessor is None and is_worth_storing(kernel, fitter.X, shared * share, room):
            if not (found := grams.of(kernel, data.X, self._threads)):
                return None
            values, (train, test) = found[0], (found[1][rows] for rows in data.folds[self._index])
            test_values = values.take(test, axis=0).take(train, axis=1)
            if keeps_order:
                values, train = values[np.ix_(train, train)], np.arange(len(train))
            return FoldGram(values, train, test_values)
        room = megabytes * count_rows(fitter.X) / (count_rows(fitter.X) + len(self._y_test))
        if is_worth_storing(kernel, fitter.X, fits, room):
            found = Grams(None if keeps_order else fitter.labels).of(kernel, fitter.X, self._threads)
            return found and FoldGram(*found, between(kernel, self._test_rows, fitter.X, self._threads))
        return None

    def path(self, path: list[Candidate], seeds: dict[float, Seed | None]) -> Iterator[tuple[Trial, Seed | None]]:
        """Fits and scores each C in turn, rising."""
        fitter, last, last_C = self._fitter, None, math.inf
        for candidate in path:
            began, C, svm = time.perf_counter(), candidate.C, fitter.copy(candidate.parameters)
            start = start_from(*self._rows, C / last_C, last, seeds.get(C), seeds.get(last_C))
            last, last_C = None, C
            try:
                fit = fitter.fit(svm, replace(svm._options(), callback=self._callback), start, self._gram)
            except ValueError as error:  # such as a hard margin that this fold does not allow
                yield Trial(candidate, self._index, error=error.with_traceback(None)), None
                continue
            # A stalled fit may have run far towards an optimum that does not exist.
            if fit.report.status != "stalled":
                last = Seed.of(fit.model, self._rows[0], np.where(fitter.factors > 0, C, 0) * fitter.factors)
            fitted = time.perf_counter()
            score, outputs = self._score(svm, fit)
            times, report = (fitted - began, time.perf_counter() - fitted), fit.report
            yield Trial(candidate, self._index, score, *times, report.violation, report.status, None, outputs), last

    def _score(self, svm: Any, fit: Fit) -> tuple[Any, Floats | None]:
        plan, model, threads, classes = self._plan, fit.model, self._threads, self._data.classes
        gram = None if model.kernel is self._fitter.kernel else self._gram
        rows = gram.test_values if gram else self._test_rows
        outputs, is_binary = None, len(model.class_sizes) == 2
        if plan.keeps_outputs and (classes is None or np.array_equal(svm.classes_, classes)):
            by_class = len(model.class_sizes) > 2 and svm.decision_function_shape == "ovr"
            outputs = model.class_scores(rows, threads) if by_class else model.scores(rows, threads)
        if plan.scorer is None:
            return math.nan, outputs
        if plan.is_accuracy and not svm.break_ties:  # scikit-learn's checks would take longer than a small fit
            places = outputs[:, 0] >= 0 if is_binary and outputs is not None else model.classes(rows, threads)
            is_right = svm.classes_.take(places) == np.asarray(self._y_test)
            return float(np.average(is_right, weights=self._score_params.get("sample_weight"))), outputs
        takes_rows = not (gram and reads_only_predictions(plan.scorer))
        svm = self._fitter.fitted(svm, fit, takes_rows)
        score = evaluate(plan.scorer, svm, self._X_test if takes_rows else rows, self._y_test, self._score_params)
        if not all(isinstance(value, Real) for value in (score.values() if isinstance(score, dict) else [score])):
            raise ValueError(f"scoring must return a number, or a dict of numbers, but returned {score!r}.")
        return score, outputs
