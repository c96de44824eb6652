"""The fits of a search, in tasks that may run on other machines: every C and epsilon, for one gamma and a few folds."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import joblib
import numpy as np
import scipy.sparse as sp
from sklearn import config_context, get_config
from sklearn.base import ClassifierMixin, clone

from ._arrays import Floats, Indices, take_rows
from ._estimator import BaseSVM
from ._formulations import Formulation
from ._progress import SearchProgress
from ._search_starts import Guide, Guided, Pair
from ._solution import Solution
from ._threads import thread_count

# More folds in a task give more fits a guide, and fewer give more tasks to share out. It must not follow the number of
# workers, since a start affects the last digits of a model.
_FOLDS_PER_TASK = 3


@dataclass(frozen=True, eq=False)
class Data:
    """All that is large. Every task gets this same object, which lets Dask send it once to each worker."""

    X: Any
    y: np.ndarray
    weights: Floats | None
    folds: list[tuple[Indices, Indices]]
    is_square: bool  # whether the columns of X stand for rows too

    def __sizeof__(self) -> int:
        # Dask sends an object that looks small again with each task.
        values = self.X.data if sp.issparse(self.X) else self.X
        indices = sum(train.nbytes + test.nbytes for train, test in self.folds)
        return max(getattr(values, "nbytes", 0), sys.getsizeof(values)) + self.y.nbytes + indices

    def part(self, rows: Indices, train: Indices) -> tuple[Any, np.ndarray, Floats | None]:
        X = np.asarray(self.X)[np.ix_(rows, train)] if self.is_square else take_rows(self.X, rows)
        return X, self.y[rows], None if self.weights is None else self.weights[rows]


@dataclass(frozen=True, eq=False)
class Plan:
    """What the tasks have in common, apart from the data."""

    model: type[BaseSVM]
    parameters: dict[str, Any]
    preprocessor: Any
    scorer: Callable[..., Any]
    Cs: list[float]  # rising
    tubes: list[dict[str, float]]  # each epsilon as a parameter; for classification, one empty item
    n_jobs: int | None
    side_by_side: int = 1  # how many tasks share the threads of `n_jobs`
    config: dict[str, Any] = field(default_factory=get_config)  # which threads and processes do not inherit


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


def run_search(data: Data, plan: Plan, gammas: list[dict[str, Any]], verbose: bool) -> list[Trial]:
    """Every trial. `gammas` holds each gamma as a parameter, or one empty item."""
    count = len(data.folds)
    edges = np.linspace(0, count, math.ceil(count / _FOLDS_PER_TASK) + 1).round().astype(int)
    # A large gamma costs the most, and going first lets the workers finish together.
    gammas = sorted(gammas, key=lambda item: -item["gamma"] if isinstance(item.get("gamma"), Real) else 0)
    tasks = [(gamma, range(*ends)) for gamma in gammas for ends in pairwise(edges)]
    configured = joblib.effective_n_jobs(None) if plan.n_jobs is None else 1
    workers = configured if configured > 1 else thread_count(plan.n_jobs)
    plan = replace(plan, side_by_side=min(workers, len(tasks)))
    # The core releases the GIL, so threads do as well as processes, with nothing to start or copy.
    parallel = joblib.Parallel(
        workers, prefer="threads", batch_size=1, return_as="generator_unordered" if verbose else "list"
    )
    found = {}
    with closing(SearchProgress(len(gammas) * len(plan.tubes) * len(plan.Cs) * count, verbose)) as progress:
        calls = (joblib.delayed(_run_task)(data, plan, *task, progress, k) for k, task in enumerate(tasks))
        for k, trials in parallel(calls):
            found[k] = trials
            progress.count(k, len(trials))
    return [trial for k in sorted(found) for trial in found[k]]


def _run_task(
    data: Data, plan: Plan, gamma: dict[str, Any], folds: range, progress: SearchProgress, task: int
) -> tuple[int, list[Trial]]:
    """Each path along C is guided by the same path on the fold before or, failing that, by that of the last epsilon."""
    trials = []
    paths: dict[int, list[Guide]] = {}
    with progress.task(), config_context(**plan.config):
        for index in folds:
            fold = _Fold(data, plan, index, progress.raise_if_closed)
            for tube, epsilon in enumerate(plan.tubes):
                guides = paths.get(tube) or paths.get(tube - 1) or [{} for _ in plan.Cs]
                paths[tube] = []
                for trial, guide in fold.walk(gamma | epsilon, guides):
                    trials.append(trial)
                    paths[tube].append(guide)
                    progress.count(task, len(trials))
    return task, trials


class _Fold:
    """A fold's two sets of rows, as the preprocessor gives them after seeing the training rows alone."""

    def __init__(self, data: Data, plan: Plan, index: int, callback: Callable[[], None]) -> None:
        self._callback = callback
        self._plan, self._index, self._scratch = plan, index, np.zeros(len(data.y))
        self._train, test = data.folds[index]
        self._X, self._y, self._weights = data.part(self._train, self._train)
        self._X_test, self._y_test, self._test_weights = data.part(test, self._train)
        if plan.preprocessor is not None:
            preprocessor = clone(plan.preprocessor)
            self._X = preprocessor.fit_transform(self._X, self._y)
            self._X_test = preprocessor.transform(self._X_test)
        self._labels = self._y if issubclass(plan.model, ClassifierMixin) else np.zeros(len(self._y))

    def walk(self, fixed: dict[str, Any], guides: list[Guide]) -> Iterator[tuple[Trial, Guide]]:
        """Fits and scores each C in turn. `guides` has an item for each."""
        plan = self._plan
        threads = max(1, thread_count(plan.n_jobs) // plan.side_by_side)
        below: dict[Pair, Solution] = {}
        for last_C, C, corner, beside in zip([math.inf, *plan.Cs], plan.Cs, [{}, *guides], guides, strict=False):
            svm: Any = plan.model(**plan.parameters, **fixed, C=C, n_jobs=threads)
            guided = Guided(
                svm._formulation(), self._train, self._labels, self._scratch, C / last_C, below, beside, corner
            )
            yield self._try(svm, guided, {"C": C} | fixed), guided.guide
            below = guided.solutions

    def _try(self, svm: BaseSVM, formulation: Formulation, parameters: dict[str, Any]) -> Trial:
        began = time.perf_counter()
        try:
            report = svm._fit(
                self._X, self._y, self._weights, formulation, replace(svm._options(), callback=self._callback)
            )
        except ValueError as error:  # such as a hard margin that this fold does not allow
            return Trial(parameters, self._index, error=error.with_traceback(None))
        fitted = time.perf_counter()
        score = self._score(svm)
        if not all(isinstance(value, Real) for value in (score.values() if isinstance(score, dict) else [score])):
            raise ValueError(f"scoring must return a number, or a dict of numbers, but returned {score!r}.")
        times = fitted - began, time.perf_counter() - fitted
        return Trial(parameters, self._index, score, *times, report.violation, report.status)

    def _score(self, model: BaseSVM) -> Any:
        if self._test_weights is not None:
            try:
                return self._plan.scorer(model, self._X_test, self._y_test, sample_weight=self._test_weights)
            except TypeError as error:
                # A scorer's signature does not show whether the metric inside it takes weights.
                if "unexpected keyword argument 'sample_weight'" not in str(error):
                    raise
        return self._plan.scorer(model, self._X_test, self._y_test)
