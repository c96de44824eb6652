"""Which rows are copies of one another, or of a model's support vectors, wherever they stand in X."""

from typing import Any

import numpy as np

from .._svm.model import Model
from .._util.arrays import Floats, Indices, as_dense, count_rows, take_rows
from .._util.csr import Csr
from ..kernels._forms import is_python_callable

_PROJECTIONS = 3  # random ones, in all of which two rows must agree
# Of a projection's spread. A copy may have been through float32, a text file, or a transformer's other route.
_TOLERANCE = 1e-6
_BLOCK_ROWS = 1024
_SYMMETRY_ROWS = 256  # of a precomputed matrix, which show whether it is that of the training rows


def group_copies(model: Model, X: Any, threads: int) -> tuple[Indices, Indices]:
    """A number for each row of X and for each support vector, which is the same for those that are equal."""
    n = count_rows(X)
    count = len(model.support)
    if count == 0:
        return np.arange(n), np.empty(0, np.int64)
    if model.vectors is None:
        groups = _group_equal(_project_rows(X))
        columns = _own_columns(X)
        column_groups = n + np.arange(X.shape[1])
        column_groups[columns[columns >= 0]] = groups[columns >= 0]
        return groups, column_groups[model.support]
    if is_python_callable(model.kernel):
        projections = [_project_in_feature_space(model, rows, threads) for rows in (X, model.vectors)]
    else:
        projections = [_project_rows(rows) for rows in (X, model.vectors)]
    groups = _group_equal(np.vstack(projections))
    return groups[:n], groups[n:]


def _project_rows(X: Any) -> Floats:
    if isinstance(X, Csr):
        projections = [np.bincount(X.entry_rows, X.data * d, len(X)) for d in _directions(X.indices).T]
        return np.column_stack(projections)
    directions = _directions(np.arange(X.shape[1]))
    return np.vstack([X[first : first + _BLOCK_ROWS] @ directions for first in range(0, len(X), _BLOCK_ROWS)])


def _directions(columns: Indices) -> Floats:
    """Pseudorandom numbers in [-1, 1] that depend only on the column, since sparse rows may have 2^31 of those."""
    return np.sin(np.outer(columns + 1.0, np.random.default_rng(0).uniform(1e3, 2e3, _PROJECTIONS)) ** 2 % 1e4)


def _project_in_feature_space(model: Model, X: Any, threads: int) -> Floats:
    """For a Python kernel, whose objects need not be comparable: the scores of three classes' random pairs."""
    count = len(model.support)
    sizes = np.bincount(np.arange(count) % 3, minlength=3)
    coefficients = np.random.default_rng(0).normal(size=(2, count))
    return Model(model.kernel, model.support, model.vectors, sizes, coefficients, np.zeros(3)).scores(X, threads)


def _group_equal(projections: Floats) -> Indices:
    """Each projection in turn splits the groups, at every gap that is wider than the tolerance."""
    groups = np.zeros(len(projections), np.int64)
    for values in projections.T:
        lower, upper = np.quantile(np.unique(values), [0.25, 0.75])
        order = np.lexsort((values, groups))
        is_gap = (np.diff(groups[order]) != 0) | (np.diff(values[order]) > _TOLERANCE * (upper - lower))
        groups[order] = np.append(0, np.cumsum(is_gap))
    return groups


def _own_columns(K: Any) -> Indices:
    """The training row that each row of a precomputed kernel is, or -1.

    If the matrix begins with a symmetric block, its rows are the training rows in order. Otherwise they can be told
    only where k(x, x) is constant, and is then the largest value of all.
    """
    rows = np.arange(len(K))
    some = rows[: min(K.shape)][:: 1 + min(K.shape) // _SYMMETRY_ROWS]
    block = as_dense(take_rows(K, some))[:, some]
    if len(some) > 1 and np.abs(block - block.T).max() <= _TOLERANCE * np.abs(block).max():
        return np.where(rows < K.shape[1], rows, -1)
    columns = K.argmax(axis=1)
    largest = K[rows, columns]
    return np.where(largest >= largest.max() - _TOLERANCE * abs(largest.max()), columns, -1)
