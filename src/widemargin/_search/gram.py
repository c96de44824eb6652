"""Gram matrices that are computed once for many fits, where that is quicker than each fit's own kernel values."""

import threading
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from .._native.predictor import Predictor
from .._util.arrays import Floats, Indices, count_rows, is_finite, stored_values, take_rows
from .._util.csr import Csr
from ..kernels import RBF, Chi2, Kernel, Laplacian, Linear
from ..kernels._forms import as_data, call_kernel
from ..kernels._names import resolve_kernel

# Those of the form exp(-gamma * distance).
_EXPONENTIAL = {RBF: "rbf", Laplacian: "laplacian", Chi2: "chi2"}
_BLOCK = 256  # rows that are computed together

# Costs of a kernel value, in units of one feature of a float32 product. They choose the way, and never the result.
_READING = 60  # a stored value, over and above the part of a computed one that does not grow with the features
_STORING = 100  # its function in float64, and new memory
_SPARSE_ENTRY = 4
_NOT_A_PRODUCT = {"laplacian": 2, "intersection": 2, "chi2": 6}  # for each feature


class FoldGram(NamedTuple):
    """A fold's kernel values."""

    values: Floats  # square, and perhaps with other rows too
    places: Indices  # of the training rows in `values`
    test_values: Floats  # (test rows, training rows)


def is_worth_storing(kernel: Any, X: Any, fits: float, megabytes: float) -> bool:
    """Whether the matrix of the rows X fits, and saves time over so many fits. Each needs about all of its values."""
    if isinstance(kernel, str) or 8 * count_rows(X) ** 2 > megabytes * 2**20:
        return False
    if not isinstance(kernel, Kernel):
        return True
    width = stored_values(X).size / len(X) * (_SPARSE_ENTRY if isinstance(X, Csr) else 1)
    if isinstance(kernel, Linear) and width < len(X):  # then a method on the weights needs few kernel values
        return False
    cost = width * max(_NOT_A_PRODUCT.get(factor[0], 1) for _, factors in kernel.terms() for factor in factors)
    return fits * (cost - _READING) > cost + _STORING


class Grams:
    """The matrices of one set of rows, for the threads of a process. A copy in another process begins empty.

    Each lives while it is in use or is the latest. With `labels` its rows are grouped by class, so that a pair of
    classes reads whole runs of memory.
    """

    def __init__(self, labels: np.ndarray | None, shares_distances: bool = False) -> None:
        self._labels, self._shares_distances = labels, shares_distances
        self._lock = threading.Lock()
        self._known: WeakValueDictionary[Any, Floats] = WeakValueDictionary()
        self._latest: Floats | None = None
        self._logarithms: dict[type, tuple[float, Floats | None]] = {}  # for one family at most

    def __reduce__(self) -> tuple[Any, ...]:
        return Grams, (self._labels, self._shares_distances)

    def of(self, kernel: Any, X: Any, threads: int) -> tuple[Floats, Indices] | None:
        """The matrix, and where each row is in it. None if it overflows."""
        order = np.arange(count_rows(X)) if self._labels is None else self._labels.argsort(kind="stable")
        key = repr(kernel.terms()) if isinstance(kernel, Kernel) else id(kernel)
        with self._lock:
            if (values := self._known.get(key)) is None:
                self._latest = None
                values = self._compute(kernel, X, order, threads)
                if not is_finite(values):
                    return None
            self._latest = self._known[key] = values
        return values, order.argsort()

    def _compute(self, kernel: Any, X: Any, order: Indices, threads: int) -> Floats:
        if self._shares_distances and type(kernel) in _EXPONENTIAL:
            if type(kernel) not in self._logarithms:
                self._logarithms.clear()
                # At gamma="scale" the exponents are near 1, so the logarithm gives them back with all their digits.
                usual: Any = resolve_kernel(_EXPONENTIAL[type(kernel)], as_data(X, kernel), "scale", 0, 0.0)
                values = _square(usual, X, order, threads)
                underflows = values.min() < np.finfo(float).tiny
                self._logarithms[type(kernel)] = usual.gamma, None if underflows else np.log(values, out=values)
            gamma, logarithms = self._logarithms[type(kernel)]
            if logarithms is not None:
                values = logarithms * (kernel.gamma / gamma)
                return np.exp(values, out=values)
        return _square(kernel, X, order, threads)


def between(kernel: Any, A: Any, B: Any, threads: int) -> Floats:
    """K[i, j] = k(A[i], B[j]), for rows that have been through `as_data`."""
    if not isinstance(kernel, Kernel):
        return call_kernel(kernel, A, B)
    return Predictor(B, kernel.terms(), [], None, threads)(A, "scores", np.zeros(len(B)), threads)


def _square(kernel: Any, X: Any, order: Indices, threads: int) -> Floats:
    X, n = take_rows(as_data(X, kernel), order), len(order)
    values = np.empty((n, n))
    for first in range(0, n, _BLOCK):
        last = min(first + _BLOCK, n)
        if isinstance(kernel, Kernel):  # which is symmetric
            values[first:, first:last] = block = between(kernel, X[first:n], X[first:last], threads)
            values[first:last, first:] = block.T
        else:
            values[first:last] = between(kernel, take_rows(X, np.arange(first, last)), X, threads)
    return values
