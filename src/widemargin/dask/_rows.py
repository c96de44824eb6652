"""The shards of X, as the estimators see them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .._native import _widemargin
from .._util.arrays import Floats, Indices, Matrix, stored_values
from .._util.csr import Csr
from .._util.remote import RemoteRows
from ..kernels._names import DISTANCE_TERMS, total_distance
from ._channel import connect
from ._shards import Shards
from ._solver import ClusterSolver


class ShardedRows(RemoteRows):
    def __init__(self, shards: Shards, features: dict[str, Any]) -> None:
        self.shards = shards
        self.shape = shards.shape
        self.features = features

    def __getitem__(self, rows: Indices) -> Matrix:
        return self.shards.fetch(rows)

    def sample(self) -> Matrix:
        return self.shards.sample()

    def map(self, function: Callable[[Matrix], Matrix]) -> "ShardedRows":
        return ShardedRows(self.shards.map(function), self.features)

    @np.errstate(over="ignore", invalid="ignore")
    def spread(self, kernel: str) -> float:
        n, d = self.shape
        if kernel in DISTANCE_TERMS:
            columns, sums = map(np.concatenate, zip(*self.shards.on_each(_column_sums), strict=True))
            columns, places = np.unique(columns, return_inverse=True)
            mean = np.bincount(places, sums) / n
            return sum(self.shards.on_each(_distance, kernel, columns, mean)) / n
        counts, means, variances = np.transpose(self.shards.on_each(_moments))
        means -= means[0]
        return d * float(counts @ (variances + (means - counts @ means / n) ** 2)) / n

    def solver(self, kernel: Any, options: Any, balanced: bool, problems: int) -> ClusterSolver:
        return ClusterSolver(self.shards, kernel, options, balanced, problems)

    def connect(self, terms: Any) -> AbstractContextManager[_widemargin.Cluster]:
        return connect(self.shards, terms)


@np.errstate(over="ignore", invalid="ignore")
def _moments(X: Matrix) -> tuple[int, float, float]:
    return len(X), stored_values(X).sum(dtype=np.float64) / len(X) / X.shape[1], _widemargin.variance(X)


def _column_sums(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The columns that have entries, and their sums."""
    if not isinstance(X, Csr):
        return np.arange(X.shape[1]), X.sum(axis=0, dtype=np.float64)
    columns, places = np.unique(X.indices, return_inverse=True)
    return columns, np.bincount(places, X.data)


def _distance(X: Matrix, kernel: str, columns: Indices, mean: Floats) -> float:
    return total_distance(kernel, X.select(columns) if isinstance(X, Csr) else X, mean)
