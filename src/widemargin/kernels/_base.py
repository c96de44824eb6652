"""What makes a kernel native: the core can evaluate its formula."""

from typing import Any, ClassVar

import numpy as np

from .._native.predictor import Predictor
from .._native.terms import Terms
from .._native.threads import thread_count
from .._util.arrays import Floats, Matrix, as_matrix, stored_values

_FOR_HISTOGRAMS = {"chi2", "intersection"}


class NativeKernel:
    _family: ClassVar[str | None] = None  # its name in the core, unless it is a combination

    def terms(self) -> Terms:
        raise NotImplementedError

    def __call__(self, X: Any, Y: Any = None) -> Floats:
        """K[i, j] = k(X[i], Y[j]), for dense or sparse rows. Y is X by default."""
        X = as_rows(X, self)
        Y = X if Y is None else as_rows(Y, self, "Y")
        threads = thread_count()
        return Predictor(Y, self.terms(), [], None, threads)(X, "scores", np.zeros(len(Y)), threads)


def _families(kernel: object) -> set[str]:
    if not isinstance(kernel, NativeKernel):
        return {kernel} if isinstance(kernel, str) else set()
    return {kernel._family} if kernel._family else set().union(*map(_families, vars(kernel).values()))


def refuses_negatives(kernel: object) -> bool:
    """For a kernel in any form, or its name."""
    return bool(_families(kernel) & _FOR_HISTOGRAMS)


def as_rows(X: Any, kernel: object, name: str = "X") -> Matrix:
    """X as a `Matrix` on which the kernel, or the one of that name, is defined."""
    families = _families(kernel)
    X = as_matrix(X, name, keep_bytes=not families <= {"linear", "precomputed"}, keep_layout="precomputed" in families)
    strict = families & _FOR_HISTOGRAMS
    least = stored_values(X).min(initial=0) if strict else 0
    if least < 0:
        raise ValueError(
            f"Negative values in data passed to the {min(strict)} kernel, which is defined for counts and histograms: "
            f"{name} has {least:g}. Scale with MinMaxScaler(clip=True), or use a kernel such as 'laplacian'."
        )
    return X
