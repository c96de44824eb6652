"""Gram matrices that are computed once for many fits, where that is quicker than each fit's own kernel values."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakValueDictionary, finalize

import numpy as np

from .._native.predictor import Predictor
from .._svm.model import Model
from .._util.arrays import Floats, Indices, count_rows, is_finite, stored_values, take_rows
from .._util.csr import Csr
from ..kernels import RBF, Chi2, Kernel, Laplacian, Linear
from ..kernels._forms import as_data, call_kernel
from ..kernels._names import resolve_kernel

# Those of the form exp(-gamma * distance).
_EXPONENTIAL = {RBF: "rbf", Laplacian: "laplacian", Chi2: "chi2"}
_STRIP = 128  # columns that are computed together
_LEAST_KEPT = 1e-250  # the core flushes exponentials that are not far below this to zero

# Costs of a kernel value, in units of one feature of a float32 product. They choose the way, and never the result.
_READING = 80  # a stored value, over and above the part of a computed one that does not grow with the features
_STORING = 300  # its function in float64, and new memory
_SPARSE_ENTRY = 4
_LINEAR_PASSES = 200
_NOT_A_PRODUCT = {"laplacian": 2, "intersection": 2, "chi2": 6}  # for each feature


class FoldGram(NamedTuple):
    """A fold's kernel values."""

    values: Floats  # square, and perhaps with other rows too
    places: Indices  # of the training rows in `values`
    test_values: Floats  # with the columns of `values`

    def reader_of(self, model: Model) -> Model:
        """A model of the training rows, as one that takes `test_values`."""
        return replace(model, support=self.places[model.support])


def value_cost(kernel: Kernel, X: Any) -> float:
    width = stored_values(X).size / len(X) * (_SPARSE_ENTRY if isinstance(X, Csr) else 1)
    return width * max(_NOT_A_PRODUCT.get(factor[0], 1) for _, factors in kernel.terms() for factor in factors)


def is_costlier_than_reading(kernel: Any, X: Any) -> bool:
    """Whether a value costs more to compute than to read."""
    return value_cost(kernel, X) > _READING if isinstance(kernel, Kernel) else callable(kernel)


def is_worth_storing(kernel: Any, X: Any, megabytes: float, classes: int, fits: float) -> bool:
    """Whether the matrix of the rows X fits, and saves time over so many fits. A callable's always does."""
    if isinstance(kernel, str) or 8 * count_rows(X) ** 2 > megabytes * 2**20:
        return False
    if not isinstance(kernel, Kernel):
        return True
    cost = value_cost(kernel, X)
    if isinstance(kernel, Linear):  # whose methods pass over the rows for each pair, and need few kernel values
        cost *= min(1, _LINEAR_PASSES * max(classes - 1, 1) / len(X))
    return fits * (cost - _READING) > cost + _STORING


class Grams:
    """The matrices of one set of rows, for the threads of a process. A copy in another process begins empty.

    Each lives while it is in use or is the latest, and then its memory serves the next. With `labels` its rows are
    grouped by class, so that a pair of classes reads whole runs of memory.
    """

    def __init__(self, labels: np.ndarray | None, shares_distances: bool = False) -> None:
        self._labels, self._shares_distances = labels, shares_distances
        self._lock = threading.Lock()
        self._known: WeakValueDictionary[Any, Floats] = WeakValueDictionary()
        self._latest: Floats | None = None
        self._spare: list[Floats] = []
        self._distances: dict[type, list[tuple[int, Floats]]] = {}  # for one family at most

    def __reduce__(self) -> tuple[Any, ...]:
        return Grams, (self._labels, self._shares_distances)

    def fold(
        self, kernel: Any, X: Any, split: tuple[Indices, Indices] | None, keeps_order: bool, threads: int
    ) -> FoldGram | None:
        """For the training and test rows, or else to train on all. With `keeps_order`, `places` count from 0."""
        found = self.of(kernel, X, threads)
        if not found:
            return None
        columns = found[0].T
        places = found[1]
        train, test = (places[split[0]], places[split[1]]) if split else (places, places[:0])
        test_values = columns.take(test, axis=0) if isinstance(kernel, Kernel) else columns.take(test, axis=1).T
        if not keeps_order:
            return FoldGram(found[0], train, test_values)
        return FoldGram(columns[np.ix_(train, train)].T, np.arange(len(train)), test_values.take(train, axis=1))

    def of(self, kernel: Any, X: Any, threads: int) -> tuple[Floats, Indices] | None:
        """The matrix, and where each row is in it. None if it overflows."""
        order = np.arange(count_rows(X)) if self._labels is None else self._labels.argsort(kind="stable")
        key = repr(kernel.terms()) if isinstance(kernel, Kernel) else id(kernel)
        with self._lock:
            values = self._known.get(key)
            if values is None:
                self._latest = None
                memory = self._spare.pop() if self._spare else np.empty((len(order), len(order)))
                # The core reads a column for each support vector, so those lie along memory.
                values = memory.T
                finalize(values, self._spare.append, memory)
                if not self._fill(memory, kernel, take_rows(as_data(X, kernel), order), threads):
                    return None
            self._latest = self._known[key] = values
        return values, order.argsort()

    def _fill(self, memory: Floats, kernel: Any, X: Any, threads: int) -> bool:
        """Returns whether every value is finite."""

        def write(first: int, strip: Floats) -> bool:
            memory[first : first + len(strip), -strip.shape[1] :] = strip
            if isinstance(kernel, Kernel):
                memory[first:, first : first + len(strip)] = strip.T
            return is_finite(strip)

        if self._shares_distances and type(kernel) in _EXPONENTIAL:
            if type(kernel) not in self._distances:
                self._distances = {}
                self._distances[type(kernel)] = _distances(_EXPONENTIAL[type(kernel)], X, threads)
            if distances := self._distances[type(kernel)]:
                with ThreadPoolExecutor(threads) as pool:  # the strips write to separate places
                    return all(pool.map(lambda each: write(each[0], _exponential(-kernel.gamma, each[1])), distances))
        return all(write(*each) for each in _strips(kernel, X, threads))


def between(kernel: Any, A: Any, B: Any, threads: int) -> Floats:
    """K[i, j] = k(A[i], B[j]), for rows that have been through `as_data`."""
    if not isinstance(kernel, Kernel):
        return call_kernel(kernel, A, B)
    return Predictor(B, kernel.terms(), [], None, threads)(A, "scores", np.zeros(len(B)), threads)


def _strips(kernel: Any, X: Any, threads: int) -> Iterator[tuple[int, Floats]]:
    """A few columns at a time, transposed, with the first one's number. A formula's begin at the diagonal."""
    n = count_rows(X)
    for first in range(0, n, _STRIP):
        some = take_rows(X, np.arange(first, min(first + _STRIP, n)))
        yield first, between(kernel, X[first:n] if isinstance(kernel, Kernel) else X, some, threads).T


def _distances(name: str, X: Any, threads: int) -> list[tuple[int, Floats]]:
    """The strips of the distances in a kernel exp(-gamma * distance), or none if that loses some."""
    # At gamma="scale" the exponents are near 1, so the logarithm gives them back with all their digits.
    usual: Any = resolve_kernel(name, X, "scale", 0, 0.0)
    strips = []
    for first, strip in _strips(usual, X, threads):
        if strip.min() < _LEAST_KEPT:
            return []
        strips.append((first, np.multiply(np.log(strip, out=strip), -1 / usual.gamma, out=strip)))
    return strips


@np.errstate(over="ignore", under="ignore")
def _exponential(factor: float, distances: Floats) -> Floats:
    values = factor * distances
    return np.exp(values, out=values)
