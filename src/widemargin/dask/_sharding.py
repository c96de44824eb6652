"""From the caller's X to shards on the workers."""

import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import dask
import numpy as np
from distributed import Client, Future
from sklearn.base import clone

from .._base.validation import checked_rows
from .._util.arrays import Matrix
from .._util.csr import Csr
from ._layout import Layout, stacked
from ._rows import ShardedRows
from ._workers import WorkerLost, Workers, new_key, release


@contextmanager
def sharded(client: Client, estimator: Any, X: Any, *vectors: Any) -> Iterator[tuple[Any, ...]]:
    """X as `ShardedRows`, and then each vector in memory. The block's end frees the cluster of them."""
    with closing(Workers(client, estimator.max_time)) as workers:
        workers.present()
        blank = clone(estimator)
        rows = _from_blocks(workers, blank, X) if dask.is_dask_collection(X) else _from_memory(workers, blank, X)
        yield rows, *(_gathered(workers, vector) for vector in vectors)


def row_blocks(X: Any) -> list[Any]:
    """A Dask collection's blocks of whole rows, delayed."""
    if not hasattr(X, "to_delayed") or not hasattr(X, "ndim"):
        raise TypeError(f"A Dask collection must be an array, a DataFrame or a Series, but got {type(X).__name__}.")
    if hasattr(X, "rechunk"):
        return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed().ravel())
    return X.to_delayed()


def _gathered(workers: Workers, vector: Any) -> Any:
    if not dask.is_dask_collection(vector):
        return vector
    blocks = workers.client.gather(workers.own(workers.client.compute(row_blocks(vector))))
    return np.concatenate([np.asarray(block) for block in blocks])


def _checked(blank: Any, X: Any) -> tuple[Matrix, dict[str, Any]]:
    """X as the estimator's own `fit` would have it, and what that records of its features."""
    draft = clone(blank)
    X = checked_rows(draft, X, getattr(draft, "kernel", None), reset=True)
    return X, {name: value for name, value in vars(draft).items() if name in ("n_features_in_", "feature_names_in_")}


def _from_memory(workers: Workers, blank: Any, X: Any) -> ShardedRows:
    X, features = _checked(blank, X)
    layout = Layout(len(X))

    def scatter() -> list[Future]:
        shards = []
        for shard, home in enumerate(layout.homes(list(workers.present()))):
            rows = stacked([X[layout.rows_of(shard, 0, len(X))]])
            try:
                shards += workers.own(workers.client.scatter([rows], workers=[home], hash=False, timeout=2))
            except OSError as error:
                raise WorkerLost from error
        return shards

    return ShardedRows(workers, layout, features, scatter, X)


def _from_blocks(workers: Workers, blank: Any, X: Any) -> ShardedRows:
    if getattr(X, "ndim", 2) != 2:
        raise ValueError(f"X must have two dimensions, but has {X.ndim}.")
    client, blank = workers.client, dask.delayed(blank, new_key("estimator"), traverse=False)
    tasks = [dask.delayed(_check_block)(blank, block, dask_key_name=new_key("check")) for block in row_blocks(X)]
    blocks = workers.own(client.compute(tasks))
    sizes, features = zip(*client.gather([workers.submit(_describe, block) for block in blocks]), strict=True)
    if sum(sizes) == 0:
        raise ValueError("X must have at least one row.")
    described = [each for each in features if each]
    if len(widths := {each["n_features_in_"] for each in described}) > 1:
        raise ValueError(f"The blocks of X have different numbers of features: {sorted(widths)}.")

    layout, ends = Layout(sum(sizes)), np.cumsum(sizes).tolist()
    shards = []
    for shard, home in enumerate(layout.homes(list(workers.present()))):
        pieces = [
            workers.submit(_deal, block, layout, shard, end - size)
            for block, size, end in zip(blocks, sizes, ends, strict=True)
            if size > 0
        ]
        shards.append(workers.submit(stacked, pieces, near=home))
    release(blocks)
    checksums = client.gather([workers.submit(_checksum, shard) for shard in shards])
    verified = [workers.submit(_verified, *both) for both in zip(shards, checksums, strict=True)]
    return ShardedRows(workers, layout, described[0], lambda: verified)


def _check_block(blank: Any, block: Any) -> tuple[Matrix, dict[str, Any]]:
    return _checked(blank, block) if block.shape[0] > 0 else ((), {})


def _describe(block: tuple[Matrix, dict[str, Any]]) -> tuple[int, dict[str, Any]]:
    return len(block[0]), block[1]


def _deal(block: tuple[Matrix, dict[str, Any]], layout: Layout, shard: int, first: int) -> Matrix:
    return block[0][layout.rows_of(shard, first, first + len(block[0])) - first]


def _checksum(X: Matrix) -> int:
    checksum = 0
    for array in (X.indptr, X.indices, X.data) if isinstance(X, Csr) else (X,):
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum


def _verified(X: Matrix, checksum: int) -> Matrix:
    """Dask computes a lost shard again. If it came out otherwise, the certificate would be false."""
    if _checksum(X) != checksum:
        raise RuntimeError(
            "A worker was lost, and X came out differently when Dask computed it again. Seed whatever is random in it, "
            "or write it to files first."
        )
    return X
