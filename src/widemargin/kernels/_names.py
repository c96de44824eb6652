"""The kernel that an estimator's `kernel`, `gamma`, `degree` and `coef0` stand for."""

import copy
import math
from typing import Any

from .._util.arrays import variance
from . import RBF, Kernel, Linear, Polynomial, Sigmoid
from ._forms import AnyKernel, require_square

# The parameters that go with a kernel's name, as they are when left out.
UNSET: dict[str, Any] = {"gamma": "scale", "degree": 3, "coef0": 0.0}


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
