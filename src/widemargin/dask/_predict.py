"""Predictions as Dask arrays."""

import copy
import math
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._util.arrays import is_scipy_sparse
from ._input import row_blocks
from ._workers import new_key

# Of a block of an X that is in memory. Against many support vectors this is about a second of work.
_BLOCK_ROWS = 2**15


def predict(model: Any, X: Any) -> da.Array:
    """`model.predict(X)` as a Dask array, with a block for each of X's. Nothing is computed until that is.

    X may be a Dask array or DataFrame, an array, a sparse matrix or a pandas DataFrame.
    """
    return _by_blocks(model, "predict", X)


def decision_function(model: Any, X: Any) -> da.Array:
    """`model.decision_function(X)`, as `predict` gives it."""
    return _by_blocks(model, "decision_function", X)


def predict_proba(model: Any, X: Any) -> da.Array:
    """`model.predict_proba(X)`, as `predict` gives it."""
    return _by_blocks(model, "predict_proba", X)


def _by_blocks(model: Any, method: str, X: Any) -> da.Array:
    if not hasattr(X, "ndim"):
        X = np.asarray(X)
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, but has {X.ndim}.")
    # One row shows the form of the result, and raises now what every block would raise later.
    empty = getattr(model, method)(_zero_row(X))[:0]
    blocks, sizes = _blocks_and_sizes(X)
    model = dask.delayed(copy.copy(model), new_key("model"), traverse=False)  # a later fit must not change this one
    results = [dask.delayed(_on_block)(model, method, block, empty, dask_key_name=new_key(method)) for block in blocks]
    shapes = [(size, *empty.shape[1:]) for size in sizes]
    return da.concatenate([da.from_delayed(*each, meta=empty) for each in zip(results, shapes, strict=True)])


def _zero_row(X: Any) -> Any:
    if hasattr(X, "columns"):
        import pandas

        return pandas.DataFrame(0.0, [0], X.columns)
    return np.zeros((1, X.shape[1]))


def _blocks_and_sizes(X: Any) -> tuple[list[Any], Any]:
    if dask.is_dask_collection(X):
        # An array keeps its keys, so that the result shares one computation with whatever else is made from it.
        blocks = row_blocks(X, optimize=not isinstance(X, da.Array))
        return blocks, X.chunks[0] if isinstance(X, da.Array) else [math.nan] * len(blocks)
    rows = X.tocsr() if is_scipy_sparse(X) else getattr(X, "iloc", X)
    parts = [rows[first : first + _BLOCK_ROWS] for first in range(0, max(X.shape[0], 1), _BLOCK_ROWS)]
    return [dask.delayed(part, new_key("rows"), traverse=False) for part in parts], [part.shape[0] for part in parts]


def _on_block(model: Any, method: str, block: Any, empty: np.ndarray) -> np.ndarray:
    return getattr(model, method)(block) if block.shape[0] > 0 else empty
