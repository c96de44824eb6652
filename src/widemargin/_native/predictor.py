"""The native predictor, for rows in any form."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from .._util.arrays import Floats, Indices, Matrix
from .._util.csr import Csr
from . import _widemargin

Factor: TypeAlias = tuple[str, float, float, int]  # family, gamma, coef0, degree
Term: TypeAlias = tuple[float, list[Factor]]  # a weight, times a product
Terms: TypeAlias = list[Term]  # a sum

# Rows whose form, dense or sparse, is not that of the vectors are converted this many elements at a time.
_CONVERTED_ELEMENTS = 2**22


class Predictor:
    """Sums of kernel values against fixed vectors. Without coefficients, the values themselves."""

    def __init__(
        self, vectors: Matrix, terms: Terms, class_sizes: Sequence[int], coefficients: Floats | None, threads: int
    ) -> None:
        self._shape = vectors.shape
        self._sparse = isinstance(vectors, Csr)
        flat = None if coefficients is None else np.require(coefficients, np.float64, ["C", "A"]).ravel()
        self._native = _widemargin.Predictor(vectors, terms, class_sizes, flat, threads)

    def scores(self, X: Matrix, intercepts: Floats, threads: int) -> Floats:
        return self._run(self._native.scores, X, intercepts, threads)

    def decisions(self, X: Matrix, intercepts: Floats, threads: int) -> Indices:
        return self._run(self._native.decisions, X, intercepts, threads)

    def _run(self, method: Callable[..., np.ndarray], X: Matrix, intercepts: Floats, threads: int) -> np.ndarray:
        if X.shape[1] != self._shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but the vectors that it meets have {self._shape[1]}.")
        if isinstance(X, np.ndarray) != self._sparse:
            return method(X, intercepts, threads)
        step = max(1, _CONVERTED_ELEMENTS // X.shape[1])
        convert = Csr.of if self._sparse else Csr.toarray
        parts = [method(convert(X[i : i + step]), intercepts, threads) for i in range(0, X.shape[0], step)]
        return np.concatenate(parts)
