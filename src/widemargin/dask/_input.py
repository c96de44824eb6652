"""The caller's Dask collections, computed so that each row of X stays with its label and its weight.

A task need not give the same result twice: an unseeded shuffle does not. So a task that X and a vector (y or the
weights) have in common must run once for both.
"""

import zlib
from collections.abc import Mapping
from typing import Any

import dask
import numpy as np
from dask.core import get_dependencies
from dask.highlevelgraph import HighLevelGraph
from distributed import Future
from sklearn.base import clone

from .._base.validation import checked_rows
from .._util.arrays import Matrix
from .._util.csr import Csr
from ._workers import Workers, release


def row_blocks(X: Any, *, optimize: bool) -> list[Any]:
    """A Dask collection's blocks of whole rows, delayed. Optimising renames the tasks that it shares with others."""
    if not hasattr(X, "to_delayed") or not hasattr(X, "ndim"):
        raise TypeError(f"A Dask collection must be an array, a DataFrame or a Series, but got {type(X).__name__}.")
    if hasattr(X, "rechunk"):
        return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed(optimize_graph=optimize).ravel())
    return X.to_delayed(optimize_graph=optimize)


def checked(estimator: Any, X: Any) -> tuple[Matrix, dict[str, Any]]:
    """X as the estimator's own `fit` would have it, and what that records of its features."""
    draft = clone(estimator)
    X = checked_rows(draft, X, getattr(draft, "kernel", None), reset=True)
    return X, {name: value for name, value in vars(draft).items() if name in ("n_features_in_", "feature_names_in_")}


def checksum(X: Matrix) -> int:
    total = 0
    for array in (X.indptr, X.indices, X.data) if isinstance(X, Csr) else (X,):
        total = zlib.crc32(np.ascontiguousarray(array).data, total)
    return total


class Input:
    """One graph for those of X and the vectors that are Dask collections."""

    def __init__(self, workers: Workers, estimator: Any, X: Any, vectors: tuple[Any, ...]) -> None:
        self._workers = workers
        self._estimator = estimator
        self._vectors = vectors
        lazy = {place: each for place, each in enumerate((X, *vectors)) if dask.is_dask_collection(each)}
        blocks = {place: row_blocks(each, optimize=len(lazy) == 1) for place, each in lazy.items()}
        graphs = {place: each[0].dask for place, each in blocks.items()}
        self._graph = HighLevelGraph.merge(*graphs.values())
        self._row_keys, *self._vector_keys = (
            [block.key for block in blocks.get(place, [])] for place in range(1 + len(vectors))
        )
        self._shared_keys = _first_shared(self._graph, self._vector_keys, graphs[0]) if 0 in graphs else []

    def compute(self) -> tuple[list[Future], list[Any]]:
        """A future of `checked` for each block of a Dask X, and the vectors in memory."""
        # While these futures are held, Dask does not run the shared tasks again.
        unchecked, shared = self._futures([self._row_keys, self._shared_keys])
        blocks = self._checked_blocks(unchecked)
        vectors = self._gather_vectors()
        # Dask copies a shared step into each collection when it optimises them apart, as `to_dask_array` does. If that
        # step is random, a vector comes out differently from the same shared results, and X does not repeat either.
        if blocks and not self._are_repeated(vectors):
            first = self._checksums(blocks)
            self._workers.forget(blocks + shared)
            blocks = self._checked_blocks(self._futures([self._row_keys])[0])
            if self._checksums(blocks) != first:
                raise ValueError(
                    "X has a random step, and y or sample_weight has one of its own, so their rows may not match. "
                    "to_dask_array() and .values copy a DataFrame's unseeded shuffle in this way. Pass the DataFrame's "
                    "columns themselves, or persist() it before taking them, or seed the step."
                )
        release(shared)
        return blocks, vectors

    def _futures(self, keys: list[list[Any]]) -> list[list[Future]]:
        if not any(keys):
            return [[] for _ in keys]
        return [self._workers.own(each) for each in self._workers.client.get(self._graph, keys, sync=False)]

    def _checked_blocks(self, unchecked: list[Future]) -> list[Future]:
        blocks = [self._workers.submit(_check_block, self._estimator, block) for block in unchecked]
        release(unchecked)
        return blocks

    def _checksums(self, blocks: list[Future]) -> list[int]:
        return self._workers.client.gather([self._workers.submit(_block_checksum, block) for block in blocks])

    def _gather_vectors(self) -> list[Any]:
        futures = self._futures(self._vector_keys)
        gathered = self._workers.client.gather(futures)
        self._workers.forget([future for each in futures for future in each])
        return [
            np.concatenate([np.asarray(block) for block in blocks]) if blocks else vector
            for blocks, vector in zip(gathered, self._vectors, strict=True)
        ]

    def _are_repeated(self, vectors: list[Any]) -> bool:
        again = self._gather_vectors()
        return all(map(_are_equal, vectors, again))


def _first_shared(graph: Mapping[Any, Any], outputs: list[list[Any]], other: Mapping[Any, Any]) -> list[Any]:
    """The keys at which the paths from `outputs` to their inputs first meet the other graph."""
    waiting = [key for keys in outputs for key in keys]
    if not waiting:
        return []
    tasks, others = dict(graph), set(other)
    seen = set(waiting)
    while waiting:
        key = waiting.pop()
        if key in tasks and key not in others:
            inputs = get_dependencies(tasks, key) - seen
            seen |= inputs
            waiting.extend(inputs)
    return list(seen & others)


def _are_equal(first: Any, second: Any) -> bool:
    # A missing label is unequal to itself, or cannot be compared, and the fit refuses it in its own words.
    try:
        return first is second or np.array_equal(first, second, equal_nan=first.dtype.kind == "f")
    except TypeError:
        return True


def _check_block(estimator: Any, block: Any) -> tuple[Matrix, dict[str, Any]]:
    return checked(estimator, block) if block.shape[0] > 0 else (np.empty((0, 0)), {})


def _block_checksum(block: tuple[Matrix, dict[str, Any]]) -> int:
    return checksum(block[0])
