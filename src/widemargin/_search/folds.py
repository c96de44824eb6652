"""One fold of a search: its rows, its fits, and their scores."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import _check_method_params

from .._util.arrays import Floats, Indices
from .common_rows import is_common_kernel, is_worth_sharing
from .fitter import Fitter, History
from .grid import Candidate
from .metadata import Metadata, reads_only_predictions
from .preprocessing import preprocess, resamples, transform
from .scoring import Score, Scoring, TestSet, score, take
from .splits import SAMPLE, Split


@dataclass(frozen=True, eq=False)
class Data:
    """A search's large inputs. Every task gets this same object, which lets Dask send it once to each worker."""

    X: Any
    y: Any
    metadata: Metadata
    folds: list[Split]
    sample: Split | None  # that a race begins on
    is_pairwise: bool  # whether the columns of X stand for rows too
    classes: np.ndarray | None
    labels: Indices  # from 0, and all zero if there are no classes

    def __sizeof__(self) -> int:
        # Dask sends an object that looks small again with each task.
        values = self.X.data if sp.issparse(self.X) else self.X
        indices = sum(split.train.nbytes + split.test.nbytes for split in self.folds)
        return max(getattr(values, "nbytes", 0), sys.getsizeof(values)) + self.y.nbytes + indices

    def split(self, fold: int) -> Split:
        return self.sample if self.sample and fold == SAMPLE else self.folds[fold]

    def take(self, rows: Indices, train: Indices) -> tuple[Any, Any, Metadata]:
        if self.is_pairwise:
            X = (self.X if sp.issparse(self.X) else np.asarray(self.X))[np.ix_(rows, train)]
        else:
            X = take(self.X, rows)
        metadata = Metadata(*(_check_method_params(self.X, params, rows) for params in self.metadata))
        return X, take(self.y, rows), metadata


@dataclass(frozen=True, eq=False)
class Plan:
    """What the tasks of one setting have in common, apart from the data."""

    model: type
    fitter: type[Fitter]
    parameters: dict[str, Any]
    preprocessor: Any
    scoring: Scoring | None  # None if only the outputs are wanted
    keeps_outputs: bool = False

    @cached_property
    def needs_only_predictions(self) -> bool:
        return self.scoring is None or reads_only_predictions(self.scoring.scorer)


class Trial(NamedTuple):
    """One model on one fold."""

    candidate: Candidate
    fold: int
    score: Any = math.nan  # or a dict of them
    blocks: Floats | None = None  # see `Score`
    fit_time: float = 0.0
    score_time: float = 0.0
    certificate: float = math.nan  # see `Fitted`
    status: str = "failed"
    error: ValueError | None = None
    outputs: Floats | None = None  # the decision function, or a regression's prediction, on the test rows


def may_share_kernel(data: Data, plan: Plan, candidate: Candidate, folds: Sequence[int]) -> bool:
    parameters = plan.parameters | candidate.parameters
    if plan.preprocessor is not None or not is_common_kernel(parameters.get("kernel"), parameters.get("gamma")):
        return False
    splits = [data.split(fold) for fold in folds]
    return plan.needs_only_predictions and is_worth_sharing(data.X, splits, plan.parameters["cache_size"])


def trials_on_fold(
    data: Data,
    plan: Plan,
    fold: int,
    candidates: list[Candidate],
    history: History,
    threads: Callable[[], int],
    callback: Callable[[], None],
) -> Iterator[Trial]:
    """For candidates with one gamma, in paths along a rising C. The preprocessor sees the training rows alone."""
    train, test_rows, blocks = data.split(fold)
    svm = plan.model(**plan.parameters, **candidates[0].parameters, n_jobs=threads())
    try:
        training = preprocess(plan.preprocessor, *data.take(train, train))
        X, y, metadata = data.take(test_rows, train)
        test = TestSet(transform(training.steps, X, metadata.transform), y, metadata.scorer, blocks)
        rows = train, len(data.y)
        if resamples(training.steps):  # then its rows are not those of any other fold
            history = History()
            rows = np.arange(len(training.y)), len(training.y)
        fitter = plan.fitter(svm, training, *rows, history, callback)
    except ValueError as error:
        yield from (Trial(each, fold, error=error.with_traceback(None)) for each in candidates)
        return

    trial = Trial(candidates[0], fold)
    for done, candidate in enumerate(candidates):
        if plan.needs_only_predictions and fitter.repeats(candidate.parameters):
            yield trial._replace(candidate=candidate, fit_time=0.0, score_time=0.0)
            continue
        began = time.perf_counter()
        try:
            svm, status, certificate = fitter.fit(candidate.parameters | {"n_jobs": threads()}, len(candidates) - done)
        except ValueError as error:  # such as a hard margin that this fold does not allow
            yield Trial(candidate, fold, error=error.with_traceback(None))
            continue
        fitted = time.perf_counter()
        svm, X = fitter.for_testing(svm, test.X, test_rows)
        seen = test._replace(X=X)
        found = score(svm, plan.scoring, seen) if plan.scoring else Score(math.nan)
        outputs = _outputs(svm, seen, found, data.classes) if plan.keeps_outputs else None
        times = fitted - began, time.perf_counter() - fitted
        trial = Trial(candidate, fold, found.value, found.blocks, *times, certificate, status, None, outputs)
        yield trial


def _outputs(svm: Any, test: TestSet, found: Score, classes: np.ndarray | None) -> Floats | None:
    """A row for each test row. None if the fold was trained without some class."""
    if classes is None:
        return (svm.predict(test.X) if found.predictions is None else found.predictions)[:, None]
    return svm.decision_function(test.X).reshape(len(test.y), -1) if len(svm.classes_) == len(classes) else None
