"""Which shard has which row, and which worker which shard. The shards never depend on the workers or the chunks."""

import functools
import math
from typing import Self

import numpy as np

from .._util.arrays import Indices, Matrix
from .._util.csr import Csr, row_starts

# More shards admit more workers, but each adds a little to every round.
MAX_SHARDS = 128


class Layout:
    """Row i is in shard `shard_of[i]`, where the rows keep their order."""

    def __init__(self, shard_of: np.ndarray, shards: int) -> None:
        self.shard_of = shard_of
        self.shards = shards
        self.starts = row_starts(np.bincount(shard_of, minlength=shards))  # of each shard, if they were stacked

    @classmethod
    def dealt(cls, rows: int) -> Self:
        """Each run of as many rows as there are shards is dealt out, from a shard that a hash picks.

        So the shards are alike however the rows were sorted.
        """
        power = max(math.ceil(math.log2(math.sqrt(rows) / 32)), 1)
        shards = min(2**power, MAX_SHARDS, rows)
        first_shards = (_hashed(np.arange(math.ceil(rows / shards))) % shards).astype(np.uint8)
        shard_of = (first_shards[:, None] + np.arange(shards, dtype=np.uint8)) % shards
        return cls(shard_of.ravel()[:rows], shards)

    def rows_of(self, shards: range) -> Indices:
        """The rows of consecutive shards, one shard after another."""
        return self._order[self.starts[shards.start] : self.starts[shards.stop]]

    def places_of(self, rows: Indices) -> Indices:
        """Where each of the rows is in its shard."""
        return self._ranks[rows] - self.starts[self.shard_of[rows]]

    def shares(self, workers: list[str]) -> dict[str, range]:
        """Consecutive shards for each worker, as far as there are enough."""
        used = workers[: self.shards]
        ends = [k * self.shards // len(used) for k in range(len(used) + 1)]
        return {address: range(ends[k], ends[k + 1]) for k, address in enumerate(used)}

    def homes(self, workers: list[str]) -> list[str]:
        """The worker of each shard."""
        return [address for address, share in self.shares(workers).items() for _ in share]

    @functools.cached_property
    def _order(self) -> Indices:
        return np.argsort(self.shard_of, kind="stable")

    @functools.cached_property
    def _ranks(self) -> Indices:
        ranks = np.empty_like(self._order)
        ranks[self._order] = np.arange(len(ranks))
        return ranks


def dealt_rows(shard: int, shards: int, first: int, last: int) -> Indices:
    """The rows from `first` to before `last` that `Layout.dealt` gives to a shard."""
    runs = np.arange(first // shards, math.ceil(last / shards))
    rows = runs * shards + (shard - _hashed(runs)) % shards
    return rows[(first <= rows) & (rows < last)]


def _hashed(runs: Indices) -> Indices:
    bits = runs.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return (bits >> np.uint64(40)).astype(np.int64)


def stacked(pieces: list[Matrix], order: Indices | None = None) -> Matrix:
    """The pieces' rows in one matrix, which is sparse if any of them is."""
    X: Matrix
    if any(isinstance(piece, Csr) for piece in pieces):
        sparse = [Csr.of(piece) for piece in pieces]
        counts = np.concatenate([piece.counts for piece in sparse])
        indices = np.concatenate([piece.indices for piece in sparse])
        data = np.concatenate([piece.data for piece in sparse])
        X = Csr(row_starts(counts), indices, data, sparse[0].columns)
    else:
        X = np.ascontiguousarray(np.concatenate(pieces))
    return X if order is None else X[order]


def contiguous(X: Matrix) -> Matrix:
    """X with its rows one after another in memory. Sums over it then round alike, whatever form it came in."""
    return X if isinstance(X, Csr) else np.require(X, requirements=["C", "A"])
