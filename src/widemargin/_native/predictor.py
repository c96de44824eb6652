"""The native predictor, for rows in any form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from .._util.arrays import Floats, Indices, Matrix, count_rows
from .._util.csr import Csr
from . import _widemargin
from .terms import Terms

Output: TypeAlias = Literal["scores", "class_scores", "probabilities", "decisions"]

# Rows that must be converted, or turned into kernel values, are taken this many elements at a time.
_BLOCK_ELEMENTS = 2**20
# Each thread holds one row's scores, and together they hold at most this many.
_HELD_SCORES = 2**22


@dataclass(frozen=True, eq=False)
class Given:
    """Kernel values that come from outside: each vector has one of the `columns` of `values(X, first row, count)`.

    Without `values`, X holds them itself.
    """

    columns: Indices
    values: Callable[[Any, int, int], Matrix] | None = None


class Predictor:
    """Sums of kernel values against fixed vectors. Without coefficients, the values themselves.

    Sparse coefficients have a row for each output, and no classes. `balanced` promises that each output's sum to zero.
    """

    def __init__(
        self,
        vectors: Matrix | Given,
        terms: Terms,
        class_sizes: Sequence[int],
        coefficients: Floats | Csr | None,
        threads: int,
        balanced: bool = False,
    ) -> None:
        self._vectors = vectors
        self._classes = len(class_sizes)
        if isinstance(coefficients, np.ndarray):
            coefficients = np.require(coefficients, np.float64, ["C", "A"]).ravel()
        if isinstance(vectors, Given):
            self._width = int(vectors.columns.max()) + 1
            if vectors.columns.min() < 0:
                raise ValueError("A support vector has a negative index.")
            self._native = _widemargin.Predictor(
                None, vectors.columns, [], class_sizes, coefficients, balanced, threads
            )
        else:
            self._width = vectors.shape[1]
            self._native = _widemargin.Predictor(vectors, None, terms, class_sizes, coefficients, balanced, threads)

    def __call__(
        self,
        X: Any,
        output: Output,
        intercepts: Floats,
        threads: int,
        sigmoids: tuple[Floats, Floats] | tuple[None, None] = (None, None),
        rank: Indices | None = None,
    ) -> np.ndarray:
        """See csrc/model/predictor.h. The class scores and the probabilities need three classes."""
        count, width = count_rows(X), len(intercepts) if output == "scores" else self._classes
        out = np.empty(count, np.int64) if output == "decisions" else np.empty((count, width))
        threads = min(threads, max(1, _HELD_SCORES // len(intercepts)))
        convert, (A, B) = self._conversion(X), sigmoids
        if convert is None:
            self._native.run(X, output, intercepts, A, B, rank, out, threads)
            return out
        step = max(1, _BLOCK_ELEMENTS // self._width)
        for first in range(0, count, step):
            part = out[first : first + step]
            self._native.run(convert(X, first, len(part)), output, intercepts, A, B, rank, part, threads)
        return out

    def _conversion(self, X: Any) -> Callable[[Any, int, int], Matrix] | None:
        """What brings some rows of X into the form that the core needs, unless they have it."""
        vectors = self._vectors
        if isinstance(vectors, Given):
            if vectors.values is None and X.shape[1] < self._width:
                raise ValueError(f"X has {X.shape[1]} columns, but the support vectors need {self._width}.")
            return vectors.values
        if X.shape[1] != self._width:
            raise ValueError(f"X has {X.shape[1]} features, but the vectors that it meets have {self._width}.")
        is_sparse = self._native.takes_sparse_rows
        if isinstance(X, Csr) == is_sparse:
            return None
        convert = Csr.of if is_sparse else Csr.toarray
        return lambda X, first, count: convert(X[first : first + count])
