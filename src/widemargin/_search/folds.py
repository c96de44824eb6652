"""One fold of a search: its rows, its fits, and their scores."""

import functools
import math
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import _check_method_params, column_or_1d

from .._base.estimator import BaseSVM
from .._qp.solver import Options
from .._svm.model import Model
from .._svm.training import Fit, support_rows
from .._util.arrays import Floats, Indices, count_rows, take_rows
from .fitter import Fitter
from .gram import FoldGram, Grams, between, is_costlier_than_reading, is_worth_storing
from .grid import Candidate
from .metadata import Metadata, evaluate, reads_only_predictions
from .preprocessing import preprocess, resamples, transform
from .starts import Seed, start_from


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
    is_default_score: bool  # whether the scorer finds just accuracy, or R squared
    needs_outputs: bool
    has_room: bool  # for every trial's model, or its outputs
    grams: Grams  # of all the rows as they are given, and the same for every setting
    models: dict[int, Model] = field(default_factory=dict)  # by fold: from earlier trials of the one candidate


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
    model: Model | None = None  # in place of those, and without its vectors


class Fold:
    """A fold's two sets of rows, as the preprocessor gives them after seeing the training rows alone."""

    def __init__(self, data: Data, plan: Plan, index: int, threads: int, callback: Callable[[], None]) -> None:
        self._data = data
        self._plan = plan
        self._index = index
        self._threads = threads
        self._callback = callback

    def _preprocess(self) -> None:
        data = self._data
        train, test = data.folds[self._index]
        self._training = preprocess(self._plan.preprocessor, *data.take(train, train))
        X_test, self._y_test, test_params = data.take(test, train)
        self._X_test = transform(self._training.steps, X_test, test_params.transform)
        self._score_params = test_params.scorer
        self.is_resampled = resamples(self._training.steps)
        # The numbers by which a warm start knows the training rows, and how many such numbers there are.
        count = len(self._training.y if self.is_resampled else data.y)
        self._rows = np.arange(count) if self.is_resampled else train, count

    def prepare(self, candidates: list[Candidate], all_threads: int) -> ValueError | None:
        """For candidates with one gamma. Returns the error that every fit would raise, if there is one."""
        svm = self._plan.model(**self._plan.parameters, **candidates[0].parameters, n_jobs=self._threads)
        try:
            self._preprocess()
            _, X, y, weights = self._training
            self._fitter = Fitter(svm, X, y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y), weights)
            self._test_rows = self._fitter.checked(self._X_test)
            self._gram = None if self._index in self._plan.models else self._stored_values(candidates, all_threads)
        except ValueError as error:
            return error.with_traceback(None)
        return None

    def _options(self, svm: Any) -> Options:
        return replace(svm._options(), callback=self._callback)

    def _stored_values(self, candidates: list[Candidate], all_threads: int) -> FoldGram | None:
        """From the matrix of all the rows if the folds can share it, or else from the fold's own."""
        fitter, data = self._fitter, self._data
        kernel = fitter.kernel
        n = count_rows(fitter.X)
        megabytes = fitter.svm.cache_size

        @functools.cache
        def reach() -> float:
            typical = fitter.copy(candidates[len(candidates) // 2].parameters)
            return fitter.reach(typical, self._options(typical))

        def pays(fits: float, room: float) -> bool:
            worth = functools.partial(is_worth_storing, kernel, fitter.X, room, fitter.classes)
            return worth(fits) and (worth(0) or worth(fits * reach()))

        share = (n / len(data.y)) ** 2
        # gamma="scale" gives each fold a kernel of its own.
        fits = len(candidates) * (1 if candidates[0].gamma == "scale" else len(data.folds))
        if self._plan.preprocessor is None and pays(fits * share, megabytes * share / (1 + share * fitter.keeps_order)):
            return self._plan.grams.fold(kernel, data.X, data.folds[self._index], fitter.keeps_order, all_threads)
        if not pays(len(candidates), megabytes * n / (n + len(self._y_test))):
            return None
        found = Grams(None if fitter.keeps_order else fitter.labels).of(kernel, fitter.X, self._threads)
        if not found:
            return None
        values, places = found
        test_values = between(kernel, self._test_rows, take_rows(fitter.X, places.argsort()), self._threads)
        return FoldGram(values, places, test_values)

    def path(self, path: list[Candidate], seeds: dict[float, Seed | None]) -> Iterator[tuple[Trial, Seed | None]]:
        """Fits and scores each C in turn, rising."""
        fitter = self._fitter
        last = None
        last_C = math.inf
        if model := self._plan.models.get(self._index):
            model = replace(model, vectors=support_rows(fitter.X, fitter.kernel, model.support))
            yield Trial(path[0], self._index, outputs=self._outputs(model, self._test_rows)), None
            return
        # A start's gradient takes kernel values that neither the row cache nor other pairs of classes can use again.
        is_start_costly = not self._gram and (fitter.classes > 2 or is_costlier_than_reading(fitter.kernel, fitter.X))
        for candidate in path:
            began = time.perf_counter()
            C = candidate.C
            svm = fitter.copy(candidate.parameters)
            start = start_from(*self._rows, C / last_C, last, seeds.get(C), is_start_costly)
            last = None
            last_C = C
            try:
                fit = fitter.fit(svm, self._options(svm), start, self._gram)
            except ValueError as error:  # such as a hard margin that this fold does not allow
                yield Trial(candidate, self._index, error=error.with_traceback(None)), None
                continue
            # A stalled fit may have run far towards an optimum that does not exist.
            if fit.report.status != "stalled":
                last = Seed.of(fit.model, self._rows[0], np.where(fitter.factors > 0, C, 0) * fitter.factors)
            trial = Trial(candidate, self._index, math.nan, time.perf_counter() - began, 0, fit.report.violation)
            yield self._scored(trial._replace(status=fit.report.status), svm, fit), last

    def _scored(self, trial: Trial, svm: Any, fit: Fit) -> Trial:
        began = time.perf_counter()
        plan = self._plan
        is_regression = self._data.classes is None
        gram = None if fit.model.kernel is self._fitter.kernel else self._gram
        model, rows = (gram.reader_of(fit.model), gram.test_values) if gram else (fit.model, self._test_rows)
        outputs, kept = None, None
        # A prediction of classes takes its kernel values in float32, and is far cheaper than the outputs.
        if plan.needs_outputs or (plan.has_room and (gram or (is_regression and plan.is_default_score))):
            outputs = self._outputs(model, rows)
        elif plan.has_room and plan.preprocessor is None:  # with one, the rows might not come out the same again
            kept = replace(model, vectors=None)
        score = math.nan if plan.scorer is None else self._default_score(model, rows, outputs)
        if score is None:
            if not reads_only_predictions(plan.scorer):
                gram = None
            svm = self._fitter.fitted(svm, fit, gram)
            score = evaluate(plan.scorer, svm, rows if gram else self._X_test, self._y_test, self._score_params)
            if not all(isinstance(value, Real) for value in (score.values() if isinstance(score, dict) else [score])):
                raise ValueError(f"scoring must return a number, or a dict of numbers, but returned {score!r}.")
        return trial._replace(score=score, score_time=time.perf_counter() - began, outputs=outputs, model=kept)

    def _outputs(self, model: Model, rows: Any) -> Floats | None:
        svm, classes = self._fitter.svm, self._data.classes
        if classes is not None and len(svm.classes_) != len(classes):
            return None
        by_class = len(model.class_sizes) > 2 and svm.decision_function_shape == "ovr"
        return (model.class_scores if by_class else model.scores)(rows, self._threads)

    def _default_score(self, model: Model, rows: Any, outputs: Floats | None) -> Any:
        """Spares a second prediction, and scikit-learn's checks, which outlast a small fit. None if it cannot."""
        svm = self._fitter.svm
        y = np.asarray(self._y_test)
        weights = self._score_params.get("sample_weight")
        if not self._plan.is_default_score or getattr(svm, "break_ties", False):
            return None
        if self._data.classes is None:
            y = y.astype(np.float64)
            spread = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
            if outputs is None or not spread > 0:
                return None
            return float(1 - np.average((y - outputs[:, 0]) ** 2, weights=weights) / spread)
        if outputs is not None and len(svm.classes_) == 2:
            places = np.where(outputs[:, 0] >= 0, 1, 0)
        elif outputs is not None and svm.decision_function_shape == "ovr":
            places = np.rint(outputs).argmax(axis=1)  # each output is the core's count of votes, to within 1/3
        else:
            places = model.classes(rows, self._threads)
        return float(np.average(svm.classes_.take(places) == y, weights=weights))
