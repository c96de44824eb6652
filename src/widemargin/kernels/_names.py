"""The kernel that an estimator's `kernel`, `gamma`, `degree` and `coef0` stand for."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._native._widemargin import variance
from .._util.arrays import Floats, Matrix, used_columns
from .._util.csr import Csr
from .._util.remote import RemoteRows
from . import RBF, Chi2, Cosine, Intersection, Kernel, Laplacian, Linear, Polynomial, Sigmoid, Tanimoto
from ._forms import AnyKernel, require_square

# The parameters that go with a kernel's name, as they are when left out.
UNSET: dict[str, Any] = {"gamma": "scale", "degree": 3, "coef0": 0.0}
_BLOCK = 2**15  # elements, which stay in cache
# The kernels whose gamma="scale" is set by a mean distance, which adds up term(x, z). Where x is zero that is |z|.
DISTANCE_TERMS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "laplacian": lambda x, z: np.abs(x - z),
    "chi2": lambda x, z: (x - z) * ((x - z) / np.maximum(x + z, np.finfo(float).tiny)),
}
_WITHOUT_GAMMA = {"linear": Linear, "tanimoto": Tanimoto, "intersection": Intersection, "cosine": Cosine}


def resolve_kernel(kernel: Any, X: Any, gamma: float | str, degree: int, coef0: float) -> AnyKernel:
    """The kernel that scikit-learn's parameters name, for training data that has been through `as_data`."""
    if isinstance(kernel, Kernel):
        for name, value in zip(UNSET, (gamma, degree, coef0), strict=True):
            if value not in (UNSET[name], getattr(kernel, name, None)):  # it would be ignored
                raise ValueError(
                    f"{name}={value!r} applies to a kernel given by name, and {kernel!r} has its own parameters. Leave "
                    f"{name} out, and set the kernel's. In a search, their names begin with 'kernel__'."
                )
        return copy.deepcopy(kernel)  # a later `set_params` must not reach into a fitted model
    if kernel == "precomputed":
        require_square(X)
    if kernel == "precomputed" or callable(kernel):
        return kernel
    if kernel in _WITHOUT_GAMMA:
        return _WITHOUT_GAMMA[kernel]()
    if isinstance(gamma, str):
        spread = _spread(kernel, X) if gamma == "scale" else X.shape[1]
        gamma = 1 / spread if spread != 0 else 1.0
        if not 0 < gamma < math.inf:
            raise ValueError(
                "The dual coefficients or intercepts are not finite, because gamma='scale' overflows float64 on this "
                "data. Scale the features."
            )
    if kernel == "poly":
        return Polynomial(int(degree), float(gamma), float(coef0))
    if kernel == "sigmoid":
        return Sigmoid(float(gamma), float(coef0))
    return {"rbf": RBF, "laplacian": Laplacian, "chi2": Chi2}[kernel](float(gamma))


def _spread(kernel: str, X: Matrix) -> float:
    """The reciprocal of gamma="scale"."""
    if isinstance(X, RemoteRows):
        return X.spread(kernel)
    if kernel not in DISTANCE_TERMS:
        return X.shape[1] * variance(X)
    X = used_columns(X)[0]
    with np.errstate(over="ignore", invalid="ignore"):
        sums = np.bincount(X.indices, X.data, X.columns) if isinstance(X, Csr) else X.sum(axis=0, dtype=np.float64)
    return total_distance(kernel, X, sums / len(X)) / len(X)


@np.errstate(over="ignore", invalid="ignore")
def total_distance(kernel: str, X: Matrix, mean: Floats) -> float:
    """Of the rows from their mean."""
    n = len(X)
    if isinstance(X, Csr):
        total = float(np.abs(mean) @ (n - np.bincount(X.indices, minlength=X.columns)))
        blocks = ((X.data[i : i + _BLOCK], mean[X.indices[i : i + _BLOCK]]) for i in range(0, len(X.data), _BLOCK))
    else:
        total = 0.0
        step = max(1, _BLOCK // X.shape[1])
        blocks = ((X[i : i + step], mean) for i in range(0, n, step))
    return float(total + sum(DISTANCE_TERMS[kernel](x, z).sum() for x, z in blocks))
