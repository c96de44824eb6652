"""The shards of X, and what a fit asks of them beside its rounds."""

import operator
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
from distributed import Future

from .._native import _widemargin
from .._util.arrays import Floats, Indices, Matrix, stored_values
from .._util.csr import Csr
from .._util.remote import RemoteRows
from ..kernels._names import DISTANCE_TERMS, total_distance
from ._channel import Channel, Traffic
from ._layout import Layout, stacked
from ._solver import ClusterSolver
from ._workers import Workers

_SAMPLE_ROWS = 4096


class ShardedRows(RemoteRows):
    """`make` gives a future for each shard, and is called again if one is lost. `local` is X, if the client has it."""

    def __init__(
        self,
        workers: Workers,
        layout: Layout,
        features: dict[str, Any],
        make: Callable[[], list[Future]],
        local: Matrix | None = None,
    ) -> None:
        self.workers, self.layout, self.features = workers, layout, features
        self.shape = layout.rows, features["n_features_in_"]
        self.traffic = Traffic()
        self._make, self._local = make, local
        self._shards: list[Future] = []

    def shards(self) -> list[Future]:
        if not self._shards or any(shard.status not in ("pending", "finished") for shard in self._shards):
            self._shards = self._make()
        return self._shards

    def pieces(self, rows: Indices) -> tuple[list[Future], Indices]:
        """The arguments that make `stacked` give these rows."""
        shard_of = self.layout.shard_of(rows)
        by_shard = np.argsort(shard_of, kind="stable")
        runs = np.split(rows[by_shard] // self.layout.shards, np.bincount(shard_of).cumsum()[:-1])
        wanted = [(shard, run) for shard, run in zip(self.shards(), runs, strict=False) if len(run) or not len(rows)]
        return [self.workers.submit(operator.getitem, *each) for each in wanted], np.argsort(by_shard)

    def __getitem__(self, rows: Indices) -> Matrix:
        def fetch() -> Matrix:
            pieces, order = self.pieces(rows)
            return stacked(self.workers.client.gather(pieces), order)

        return self.workers.retrying(fetch) if self._local is None else stacked([self._local[rows]])

    def sample(self) -> Matrix:
        n = self.shape[0]
        return self[np.sort(np.random.default_rng(0).choice(n, min(-(-n // 4), _SAMPLE_ROWS), replace=False))]

    def map(self, function: Callable[[Matrix], Matrix]) -> "ShardedRows":
        def make() -> list[Future]:
            return [self.workers.submit(_apply, function, shard) for shard in self.shards()]

        mapped = ShardedRows(self.workers, self.layout, self.features, make)
        mapped.traffic = self.traffic
        return mapped

    @np.errstate(over="ignore", invalid="ignore")
    def spread(self, kernel: str) -> float:
        n, d = self.shape
        if kernel in DISTANCE_TERMS:
            columns, sums = map(np.concatenate, zip(*self._on_each(_column_sums), strict=True))
            columns, places = np.unique(columns, return_inverse=True)
            return sum(self._on_each(_distance, kernel, columns, np.bincount(places, sums) / n)) / n
        counts, means, variances = np.transpose(self._on_each(_moments))
        means -= means[0]
        return d * float(counts @ (variances + (means - counts @ means / n) ** 2)) / n

    def solver(self, kernel: Any, options: Any, balanced: bool, problems: int) -> ClusterSolver:
        return ClusterSolver(self, kernel, options, balanced, problems)

    @contextmanager
    def connect(self, terms: Any) -> Iterator[_widemargin.Kernel]:
        shard_of = self.layout.shard_of(np.arange(self.shape[0]))
        with closing(Channel(self, terms)) as channel:
            yield _widemargin.Kernel.from_channel(channel, self.layout.shards, shard_of, self.shape[1], terms)

    def _on_each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        def attempt() -> list[Any]:
            return self.workers.client.gather([self.workers.submit(function, X, *arguments) for X in self.shards()])

        return self.workers.retrying(attempt)


def _apply(function: Callable[[Matrix], Matrix], X: Matrix) -> Matrix:
    return stacked([function(X)])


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
