"""Which shard has which row, and which worker which shard. The shards follow from the number of rows alone."""

import math
from dataclasses import dataclass, field

import numpy as np

from .._util.arrays import Indices, Matrix
from .._util.csr import Csr, row_starts

# Each shard gives its share of a working set of about 2,000 variables, and needs a few of each kind.
MAX_SHARDS = 128


@dataclass(frozen=True)
class Layout:
    """Each run of `shards` rows is dealt out, from a shard that a hash picks. So the shards are alike however the rows
    were sorted, and row i is row `i // shards` of its own.
    """

    rows: int
    shards: int = field(init=False)

    def __post_init__(self) -> None:
        # More shards admit more workers. Fewer give each a larger sample, and so a better choice of working set.
        power = max(math.ceil(math.log2(math.sqrt(self.rows) / 32)), 1)
        object.__setattr__(self, "shards", min(2**power, MAX_SHARDS, self.rows))

    def shard_of(self, rows: Indices) -> np.ndarray:
        return ((rows + _hashed(rows // self.shards)) % self.shards).astype(np.uint8)

    def rows_of(self, shard: int, first: int, last: int) -> Indices:
        """The shard's rows among those from `first` to before `last`."""
        runs = np.arange(first // self.shards, -(-last // self.shards))
        rows = runs * self.shards + (shard - _hashed(runs)) % self.shards
        return rows[(first <= rows) & (rows < last)]

    def shares(self, workers: list[str]) -> dict[str, range]:
        """Consecutive shards for each worker, as far as there are enough."""
        used = workers[: self.shards]
        ends = [k * self.shards // len(used) for k in range(len(used) + 1)]
        return {address: range(ends[k], ends[k + 1]) for k, address in enumerate(used)}

    def homes(self, workers: list[str]) -> list[str]:
        """The worker of each shard."""
        return [address for address, share in self.shares(workers).items() for _ in share]


def _hashed(runs: Indices) -> Indices:
    bits = runs.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return (bits >> np.uint64(40)).astype(np.int64)


def stacked(pieces: list[Matrix], order: Indices | None = None) -> Matrix:
    """The pieces' rows in one matrix, which is sparse if any of them is."""
    X: Matrix
    if any(isinstance(piece, Csr) for piece in pieces):
        sparse = [Csr.of(piece) for piece in pieces]
        counts, indices, data = (
            np.concatenate([getattr(piece, name) for piece in sparse]) for name in ("counts", "indices", "data")
        )
        X = Csr(row_starts(counts), indices, data, sparse[0].columns)
    else:
        X = np.ascontiguousarray(np.concatenate(pieces))
    return X if order is None else X[order]
