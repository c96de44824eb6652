"""The three forms that a kernel takes: a native formula, a precomputed matrix, or a Python callable."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from .._util.arrays import Floats, as_dense, as_matrix, count_rows, is_scipy_sparse
from ._base import NativeKernel, as_rows

AnyKernel: TypeAlias = NativeKernel | Literal["precomputed"] | Callable[[Any, Any], Any]


def is_python_callable(kernel: object) -> bool:
    return callable(kernel) and not isinstance(kernel, NativeKernel)


def as_data(X: Any, kernel: object) -> Any:
    """X in the form that the kernel takes: a `Matrix`, or for a callable anything whose rows can be picked."""
    if is_python_callable(kernel):
        if count_rows(X) == 0:
            raise ValueError("X must have at least one row.")
        return X.tocsr() if is_scipy_sparse(X) else X
    if kernel == "precomputed" and is_scipy_sparse(X):
        raise TypeError("Sparse precomputed kernels are not supported.")
    return as_rows(X, kernel)


def require_square(X: Any) -> None:
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} matrix.")


def call_kernel(kernel: Callable[[Any, Any], Any], A: Any, B: Any) -> Floats:
    """A callable's block of values, checked."""
    block = as_dense(kernel(A, B))
    shape = (count_rows(A), count_rows(B))
    if block.shape != shape:
        raise ValueError(f"The kernel returned shape {block.shape} for {shape[0]} rows against {shape[1]}.")
    return np.ascontiguousarray(as_matrix(block, "kernel matrix"), np.float64)
