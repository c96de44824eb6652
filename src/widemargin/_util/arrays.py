"""The forms of data that the core reads, and the checks on the way to them. The caller's arrays are never changed."""

import math
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .csr import MAX_COLUMNS, Csr

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
# A finite float32 or float64 array in any layout, or a finite `Csr`.
Matrix: TypeAlias = Any

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_FEW = 2**16  # elements, whose temporaries stay in cache
# The core reads rows several times, so up to this size it pays to make them contiguous first.
_CHEAP_COPY_BYTES = 2**24


def is_finite(values: np.ndarray) -> bool:
    if values.size <= _FEW:
        return np.count_nonzero(np.isfinite(values)) == values.size
    if abs(values.strides[0]) < abs(values.strides[-1]):  # so that each block lies along memory
        values = values.T
    step = max(1, 4 * _FEW * len(values) // values.size)
    return all(np.isfinite(values[first : first + step]).all() for first in range(0, len(values), step))


def is_scipy_sparse(X: object) -> bool:
    return hasattr(type(X), "tocsr")


def as_dense(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if isinstance(X, Csr) or is_scipy_sparse(X) else X)


def stored_values(X: Matrix) -> np.ndarray:
    return X.data if isinstance(X, Csr) else X


def as_matrix(X: Any, name: str = "X", *, keep_bytes: bool = False, keep_layout: bool = False) -> Matrix:
    """X as a `Matrix`, copied only if it must be. With `keep_bytes` it may be uint8, which kernel formulas can read."""
    if isinstance(X, Csr):
        return X
    if not is_scipy_sparse(X):
        X = np.asarray(X)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"{name} must be a matrix with at least one row and one column, but has shape {X.shape}.")
    is_integer = X.dtype.kind in "biu"
    if is_scipy_sparse(X):
        X = _as_csr(_as_float64(X, name), name)
    elif keep_bytes and is_integer and X.itemsize == 1 and (X.dtype.kind != "i" or X.min() >= 0):
        X = X.view(np.uint8)
    elif X.dtype not in _FLOATS:
        # float32 holds pixels and other small integers exactly, in half the memory.
        X = X.astype(np.float32) if np.can_cast(X.dtype, np.float32) else _as_float64(X, name)
    elif not X.flags.aligned or (not keep_layout and X.strides[1] != X.itemsize and X.nbytes <= _CHEAP_COPY_BYTES):
        X = X.copy()
    if not is_integer:
        require_finite(stored_values(X), name)
    return X


def _as_float64(array: Any, name: str) -> Any:
    if array.dtype.kind == "c":
        raise ValueError(f"{name} must be real, but has dtype {array.dtype}.")
    try:
        return array.astype(np.float64, copy=False)
    except ValueError as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None


def _as_csr(X: Any, name: str) -> Matrix:
    if X.shape[1] > MAX_COLUMNS:
        raise ValueError(f"{name} has {X.shape[1]} columns, and a sparse matrix may have {MAX_COLUMNS}.")
    X = X.tocsr()
    # A new object over the same arrays: the caller's cached `has_canonical_format` may be out of date.
    X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
    X.check_format(full_check=True)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return Csr.of(X)


def require_finite(values: np.ndarray, name: str) -> None:
    if not is_finite(values):
        raise ValueError(f"Input {name} contains {'NaN' if math.isnan(values.max()) else 'infinity'}.")


def as_vector(values: ArrayLike, length: int, name: str, *, finite: bool = True) -> Floats:
    """A number, or one for each of `length` items, as contiguous float64."""
    array = _as_float64(np.asarray(values), name)
    if array.shape not in ((), (length,)):
        raise ValueError(f"{name} must have shape ({length},), but has shape {array.shape}.")
    require_finite(array if finite else array[~np.isinf(array)], name)
    return np.require(array, requirements=["C", "A"]) if array.ndim else np.full(length, array)


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: Indices) -> Any:
    """Some rows of an array, a CSR matrix, a DataFrame or a sequence of objects, in a new container of that kind."""
    if hasattr(X, "iloc") or hasattr(X, "num_rows"):  # pandas and pyarrow, where X[rows] would pick columns
        return X.take(rows)
    return X[rows] if hasattr(X, "shape") else [X[i] for i in rows.tolist()]


def used_columns(X: Matrix) -> tuple[Matrix, np.ndarray | None]:
    """X without its empty columns, and which ones remain, if it has more columns than entries. Otherwise X and None."""
    if not isinstance(X, Csr) or X.columns <= len(X.data):
        return X, None
    columns, indices = np.unique(X.indices, return_inverse=True)
    if len(columns) == 0:
        columns = np.zeros(1, columns.dtype)
    return replace(X, indices=indices, columns=len(columns)), columns
