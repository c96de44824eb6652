"""The shards of X: where they are kept, how they reach the workers, and how lost ones are replaced."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from distributed import Future

from .._native._widemargin import shards_by_position
from .._native.terms import Terms
from .._util.arrays import Indices, Matrix
from ._layout import Layout, contiguous, stacked
from ._workers import Workers

# Of a sample that shows the scale of each feature.
_SAMPLE_ROWS = 4096
# Of the sample whose k-d tree divides the rows. Rows so wide that the second limit binds are never pruned.
_TREE_SAMPLE_ROWS, _TREE_SAMPLE_ENTRIES = 16_384, 2**22
# A round's work lies in a few regions. With smaller shards than dealt ones, every worker has a part of each region.
_TREE_SHARDS, _TREE_SHARDS_PER_DEALT = 64, 4


class Shards(ABC):
    """Both kinds give the same results to the last bit."""

    local: Matrix | None = None  # X, if the client has it

    def __init__(self, workers: Workers, layout: Layout, features: int) -> None:
        self.workers = workers
        self.layout = layout
        self.shape = len(layout.shard_of), features

    @abstractmethod
    def futures(self) -> list[Future]:
        """One for each shard. After the loss of a worker they must be asked for again."""

    @abstractmethod
    def fetch(self, rows: Indices) -> Matrix:
        """Some of the rows, on the client."""

    @abstractmethod
    def map(self, function: Callable[[Matrix], Matrix]) -> "Shards":
        """The rows after a function that treats each by itself."""

    @abstractmethod
    def on_each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(shard, *arguments)` for each shard."""

    @abstractmethod
    def _positions(self, sample: Indices, terms: Terms, shards: int) -> np.ndarray | None:
        """`shards_by_position` for all the rows."""

    @abstractmethod
    def _change_layout(self, layout: Layout) -> None: ...

    def sample(self) -> Matrix:
        """Enough rows to show the scale of each feature."""
        return self.fetch(self._random_rows(min((self.shape[0] + 3) // 4, _SAMPLE_ROWS)))

    def follow_tree(self, terms: Terms) -> None:
        """If the kernel is narrow, makes each shard a few cells of a k-d tree, so that distant shards are pruned."""
        n, d = self.shape
        sample = self._random_rows(min(n, _TREE_SAMPLE_ROWS, _TREE_SAMPLE_ENTRIES // d + 1))
        dealt = self.layout.shards
        shards = max(dealt, min(_TREE_SHARDS_PER_DEALT * dealt, _TREE_SHARDS))
        shard_of = self._positions(sample, terms, shards)
        if shard_of is not None:
            self._change_layout(Layout(shard_of, shards))

    def pieces(self, rows: Indices) -> tuple[list[Future], Indices]:
        """The arguments that make `stacked` give these rows."""
        shards = self.futures()
        shard_of = self.layout.shard_of[rows]
        by_shard = np.argsort(shard_of, kind="stable")
        places = np.split(self.layout.places_of(rows[by_shard]), np.bincount(shard_of).cumsum()[:-1])
        pieces = [
            self.workers.submit(operator.getitem, shard, some)
            for shard, some in zip(shards, places, strict=False)
            if len(some) > 0 or len(rows) == 0
        ]
        return pieces, np.argsort(by_shard)

    def _homes(self) -> list[str]:
        return self.layout.homes(list(self.workers.available()))

    def _random_rows(self, count: int) -> Indices:
        return np.sort(np.random.default_rng(0).choice(self.shape[0], count, replace=False))


class ShardsInMemory(Shards):
    """Of an X on the client. No row is sent before a worker needs it, by when the layout is final."""

    local: Matrix

    def __init__(self, workers: Workers, layout: Layout, X: Matrix) -> None:
        super().__init__(workers, layout, X.shape[1])
        self.local = X
        self._scattered: dict[tuple[str, int], Future] = {}  # by worker and shard

    def futures(self) -> list[Future]:
        places = [(address, shard) for shard, address in enumerate(self._homes())]
        kept = {place: future for place, future in self._scattered.items() if future.status == "finished"}
        self._scattered = {place: kept[place] for place in places if place in kept}
        missing = [place for place in places if place not in kept]
        futures = self.workers.scatter([(address, self._shard(shard)) for address, shard in missing])
        self._scattered.update(zip(missing, futures, strict=True))
        return [self._scattered[place] for place in places]

    def fetch(self, rows: Indices) -> Matrix:
        return contiguous(self.local[rows])

    def map(self, function: Callable[[Matrix], Matrix]) -> Shards:
        return ShardsInMemory(self.workers, self.layout, function(contiguous(self.local)))

    def on_each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [function(self._shard(shard), *arguments) for shard in range(self.layout.shards)]

    def _positions(self, sample: Indices, terms: Terms, shards: int) -> np.ndarray | None:
        return shards_by_position(self.fetch(sample), terms, shards, self.local)

    def _change_layout(self, layout: Layout) -> None:
        self.layout = layout
        self._scattered = {}

    def _shard(self, shard: int) -> Matrix:
        return self.fetch(self.layout.rows_of(range(shard, shard + 1)))


class ShardsOfCollection(Shards):
    """Of a Dask collection. Dask computes a lost one again by itself."""

    def __init__(self, workers: Workers, layout: Layout, features: int, futures: list[Future]) -> None:
        super().__init__(workers, layout, features)
        self._futures = futures

    def futures(self) -> list[Future]:
        return self._futures

    def fetch(self, rows: Indices) -> Matrix:
        def attempt() -> Matrix:
            pieces, order = self.pieces(rows)
            return stacked(self.workers.client.gather(pieces), order)

        return self.workers.retrying(attempt)

    def map(self, function: Callable[[Matrix], Matrix]) -> Shards:
        futures = [self.workers.submit(function, shard, name="map") for shard in self._futures]
        return ShardsOfCollection(self.workers, self.layout, self.shape[1], futures)

    def on_each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        def attempt() -> list[Any]:
            places = zip(self._futures, self._homes(), strict=True)
            tasks = [self.workers.submit(function, X, *arguments, near=address) for X, address in places]
            return self.workers.client.gather(tasks)

        return self.workers.retrying(attempt)

    def _positions(self, sample: Indices, terms: Terms, shards: int) -> np.ndarray | None:
        sampled = self.workers.submit(stacked, *self.pieces(sample))
        parts = self.on_each(_positions_in_shard, sampled, terms, shards)
        if parts[0] is None:
            return None
        shard_of = np.empty(self.shape[0], np.uint8)
        shard_of[self.layout.rows_of(range(self.layout.shards))] = np.concatenate(parts)
        return shard_of

    # The rows move in one piece from each old shard to each worker, which takes far fewer tasks than shard to shard.
    def _change_layout(self, layout: Layout) -> None:
        futures = []
        for address, share in layout.shares(list(self.workers.available())).items():
            pieces, order = self.pieces(layout.rows_of(share))
            together = self.workers.submit(stacked, pieces, near=address)
            orders = np.split(order, layout.starts[share.start + 1 : share.stop] - layout.starts[share.start])
            futures += [self.workers.submit(operator.getitem, together, each, near=address) for each in orders]
        self.layout = layout
        self._futures = futures


def _positions_in_shard(X: Matrix, sample: Matrix, terms: Terms, shards: int) -> np.ndarray | None:
    return shards_by_position(sample, terms, shards, X)
