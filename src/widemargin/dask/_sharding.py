"""From the caller's X to shards on the workers."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import dask
import numpy as np
from distributed import Client, Future
from sklearn.base import clone

from .._util.arrays import Matrix
from ._input import Input, checked, checksum
from ._layout import Layout, dealt_rows, stacked
from ._rows import ShardedRows
from ._shards import ShardsInMemory, ShardsOfCollection
from ._workers import Workers, release

_CHANGED = (
    "A worker was lost, and X came out differently when Dask computed it again. Seed whatever is random in it, or "
    "write it to files first."
)


@contextmanager
def sharded(client: Client, estimator: Any, X: Any, *vectors: Any) -> Iterator[tuple[Any, ...]]:
    """X as `ShardedRows`, and then each vector in memory. The block's end frees the cluster of them."""
    is_lazy = dask.is_dask_collection(X)
    if is_lazy and getattr(X, "ndim", 2) != 2:
        raise ValueError(f"X must have two dimensions, but has {X.ndim}.")
    with closing(Workers(client, estimator.max_time)) as workers:
        workers.reserve(workers.available())
        unfitted = clone(estimator)
        source = Input(workers, unfitted, X, vectors)

        def load() -> tuple[Any, ...]:
            blocks, gathered = source.compute()
            rows = _from_blocks(workers, blocks) if is_lazy else _from_memory(workers, unfitted, X)
            return rows, *gathered

        # Until the shards have their checksums, nothing would show that a part came from a second computation.
        yield workers.without_loss(load)


def _from_memory(workers: Workers, estimator: Any, X: Any) -> ShardedRows:
    X, features = checked(estimator, X)
    return ShardedRows(ShardsInMemory(workers, Layout.dealt(len(X)), X), features)


def _from_blocks(workers: Workers, blocks: list[Future]) -> ShardedRows:
    client = workers.client
    sizes, features = zip(*client.gather([workers.submit(_describe, block) for block in blocks]), strict=True)
    if sum(sizes) == 0:
        raise ValueError("X must have at least one row.")
    described = [each for each in features if each]
    widths = sorted({each["n_features_in_"] for each in described})
    if len(widths) > 1:
        raise ValueError(f"The blocks of X have different numbers of features: {widths}.")

    layout = Layout.dealt(sum(sizes))
    ends = np.cumsum(sizes).tolist()
    shards = []
    for shard, address in enumerate(layout.homes(list(workers.available()))):
        pieces = [
            workers.submit(_rows_for_shard, block, shard, layout.shards, end - size, end)
            for block, size, end in zip(blocks, sizes, ends, strict=True)
            if size > 0
        ]
        shards.append(workers.submit(stacked, pieces, near=address))
    release(blocks)
    checksums = client.gather([workers.submit(checksum, shard) for shard in shards])
    verified = [workers.submit(_verified, *both) for both in zip(shards, checksums, strict=True)]
    return ShardedRows(ShardsOfCollection(workers, layout, widths[0], verified), described[0])


def _describe(block: tuple[Matrix, dict[str, Any]]) -> tuple[int, dict[str, Any]]:
    X, features = block
    return len(X), features


def _rows_for_shard(block: tuple[Matrix, dict[str, Any]], shard: int, shards: int, first: int, last: int) -> Matrix:
    """The block has the rows of X from `first` to before `last`."""
    X, _ = block
    if len(X) != last - first:
        raise RuntimeError(_CHANGED)
    return X[dealt_rows(shard, shards, first, last) - first]


def _verified(X: Matrix, expected: int) -> Matrix:
    """Dask computes a lost shard again. Other rows would match neither the labels nor the solver's state."""
    if checksum(X) != expected:
        raise RuntimeError(_CHANGED)
    return X
