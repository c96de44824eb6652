"""The three forms that a kernel takes: a native formula, a precomputed matrix, or a Python callable."""

import copy
import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.sparse as sp

from .._native import _widemargin
from .._util.arrays import Floats, as_matrix, count_rows, take_rows, used_columns, variance
from . import RBF, Kernel, Linear, Polynomial, Sigmoid

AnyKernel: TypeAlias = Kernel | Literal["precomputed"] | Callable[[Any, Any], Any]

# The parameters that go with a kernel's name, as they are when left out.
UNSET: dict[str, Any] = {"gamma": "scale", "degree": 3, "coef0": 0.0}


def is_python_callable(kernel: object) -> bool:
    return callable(kernel) and not isinstance(kernel, Kernel)


def as_data(X: Any, kernel: object) -> Any:
    """X in the form that the kernel takes: a `Matrix`, or for a callable anything whose rows can be picked."""
    if is_python_callable(kernel):
        if count_rows(X) == 0:
            raise ValueError("X must have at least one row.")
        return X.tocsr() if sp.issparse(X) else X
    if kernel == "precomputed" and sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported.")
    return as_matrix(X)


def refuse_numbers_beside(kernel: Kernel, **given: Any) -> None:
    """A kernel object would ignore them, unless they repeat its own."""
    for name, value in given.items():
        if value not in (UNSET[name], getattr(kernel, name, None)):
            raise ValueError(
                f"{name}={value!r} applies to a kernel given by name, and {kernel!r} has its own parameters. Leave "
                f"{name} out, and set the kernel's. In a search, their names begin with 'kernel__'."
            )


def resolve_kernel(kernel: Any, X: Any, gamma: float | str, degree: int, coef0: float) -> AnyKernel:
    """The kernel that scikit-learn's parameters name, for training data that has been through `as_data`."""
    if isinstance(kernel, Kernel):
        refuse_numbers_beside(kernel, gamma=gamma, degree=degree, coef0=coef0)
        return copy.deepcopy(kernel)  # a later `set_params` must not reach into a fitted model
    if kernel == "precomputed" and X.shape[0] != X.shape[1]:
        raise ValueError(f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} matrix.")
    if kernel == "precomputed" or callable(kernel):
        return kernel
    if kernel == "linear":
        return Linear()
    if isinstance(gamma, str):
        spread = variance(X) if gamma == "scale" else 1.0
        gamma = 1 / (X.shape[1] * spread) if spread != 0 else 1.0
        if not 0 < gamma < math.inf:
            raise ValueError(
                "The dual coefficients or intercepts are not finite, because gamma='scale' overflows float64 on this "
                "data. Scale the features."
            )
    if kernel == "poly":
        return Polynomial(int(degree), float(gamma), float(coef0))
    return RBF(float(gamma)) if kernel == "rbf" else Sigmoid(float(gamma), float(coef0))


def call_kernel(kernel: Callable[[Any, Any], Any], A: Any, B: Any) -> Floats:
    """A callable's block of values, checked."""
    block = kernel(A, B)
    block = np.asarray(block.toarray() if sp.issparse(block) else block)
    shape = count_rows(A), count_rows(B)
    if block.shape != shape:
        raise ValueError(f"The kernel returned shape {block.shape} for {shape[0]} rows against {shape[1]}.")
    return np.ascontiguousarray(as_matrix(block, "kernel matrix"), np.float64)


def bind_kernel(kernel: AnyKernel, X: Any, balanced: bool, threads: int) -> _widemargin.Kernel:
    """The core's kernel on X. `balanced` promises that the coefficients of every problem sum to zero."""
    if isinstance(kernel, Kernel):
        data = used_columns(X)[0] if isinstance(kernel, Linear) else X
        return _widemargin.Kernel.from_formula(data, kernel.terms(), balanced, threads)
    if isinstance(kernel, str):
        return _widemargin.Kernel.from_matrix(X)
    return _widemargin.Kernel.from_callback(lambda i, j: call_kernel(kernel, take_rows(X, i), take_rows(X, j)))
