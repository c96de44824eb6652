"""A fitted model as plain arrays, and prediction from it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from .._native import _widemargin
from .._native.predictor import Predictor
from .._util.arrays import Floats, Indices, Matrix, count_rows, take_rows, used_columns
from ..kernels import Kernel, Linear
from ..kernels._choice import AnyKernel, call_kernel
from .one_vs_one import count_votes, pair_terms

# Given kernel values are read, or asked for, this many at a time.
_BLOCK_VALUES = 2**20
# Shares of the coefficients' total size, within which their sum counts as zero. The first allows for a long solve. The
# second is lost in the rounding of scores, so a model from another program keeps the scores that it has there.
SOLVER_DRIFT, SCORE_ROUNDING = 1e-11, 2.0**-50


@dataclass(frozen=True, eq=False)
class Model:
    """The arrays follow scikit-learn's public attributes: a binary score is positive for the second class, and a
    one-vs-one score for the pair's first. They are not copied, and must not change. Threads may share a model.
    """

    kernel: AnyKernel
    support: np.ndarray  # the training rows that are support vectors, grouped by class
    vectors: Any  # those rows: a `Matrix`, whatever a callable kernel takes, or None for a precomputed one
    class_sizes: np.ndarray  # the support vectors of each class; one item if there are no classes
    coefficients: Floats  # (max(classes - 1, 1), support vectors)
    intercepts: Floats  # one for each output
    balanced: bool = True  # whether each output's coefficients sum to zero
    primal_weights: Matrix | None = None  # (outputs, features): a linear model's, where its expansion cancels

    def __post_init__(self) -> None:
        count, classes = len(self.support), len(self.class_sizes)
        holds = (
            self.class_sizes.sum() == count
            and (self.class_sizes >= 0).all()
            and self.coefficients.shape == (max(classes - 1, 1), count)
            and self.intercepts.shape == (max(math.comb(classes, 2), 1),)
            and (self.vectors is None or count_rows(self.vectors) == count)
            and (self.primal_weights is None or self.primal_weights.shape == self._weights_shape)
        )
        if not holds:
            raise ValueError("The model's support vectors, class sizes, coefficients and intercepts do not agree.")

    def with_checked_balance(self, share: float = SOLVER_DRIFT) -> Self:
        """A linear model's weights rely on its coefficients summing to zero, which edited or rounded ones may not."""
        if not (self.balanced and isinstance(self.kernel, Linear)):
            return self
        holds = all(abs(b.sum()) <= share * np.abs(b).sum() for _, b in pair_terms(self.class_sizes, self.coefficients))
        return self if holds else replace(self, balanced=False)

    def scores(self, X: Any, threads: int) -> Floats:
        """(rows, outputs), in float64. X has been through `as_data`."""
        if len(self.support) == 0:
            return np.tile(self.intercepts, (count_rows(X), 1))
        if isinstance(self.kernel, Kernel):
            return self._predictor(threads).scores(X, self.intercepts, threads)
        step = max(1, _BLOCK_VALUES // len(self.support))
        blocks = (self._given_values(X, first, step) for first in range(0, count_rows(X), step))
        return np.concatenate([(self._by_output @ block.T).T for block in blocks]) + self.intercepts

    def decisions(self, X: Any, threads: int) -> Indices:
        """The class with the most votes, where there are more than two. Otherwise the sign of the score."""
        if len(self.support) and isinstance(self.kernel, Kernel):
            return self._predictor(threads).decisions(X, self.intercepts, threads)
        scores, classes = self.scores(X, threads), len(self.class_sizes)
        return count_votes(scores, classes).argmax(axis=1) if classes > 2 else np.sign(scores[:, 0]).astype(np.int64)

    @cached_property
    def weights(self) -> Matrix:
        """For the linear kernel, each output's weight vector. Sparse if the support vectors are."""
        if self.primal_weights is not None:
            return self.primal_weights
        shape = self._weights_shape
        if len(self.support) == 0:
            return sp.csr_array(shape) if sp.issparse(self.vectors) else np.zeros(shape)
        vectors, columns = used_columns(self.vectors)
        sums = _widemargin.weighted_sums(vectors, pair_terms(self.class_sizes, self.coefficients), self.balanced, 1)
        if not sp.issparse(vectors):
            return np.array(list(sums))
        used = [(nonzero := np.flatnonzero(w != 0), w[nonzero]) for w in sums]
        return _from_rows([(where if columns is None else columns[where], w) for where, w in used], shape)

    def without_primal_weights(self) -> Self:
        """The same functions, for a reader that knows only expansions. If that of the support vectors cancels, each
        output's weights w stand in for them: w / 2 as a vector of its first class, and -w / 2 of its second.
        """
        if self.primal_weights is None:
            return self
        classes = len(self.class_sizes)
        first, second = np.triu_indices(max(classes, 2), 1)
        owners, others = np.concatenate([first, second]), np.concatenate([second, first])
        order = np.argsort(owners, kind="stable")
        signs = np.where(owners < others, 1.0, -1.0)[order]
        coefficients = np.zeros((max(classes - 1, 1), len(order)))
        coefficients[(others - (others > owners))[order], np.arange(len(order))] = signs
        vectors = sp.diags_array(signs / 2) @ self.primal_weights[order % len(first)]
        return replace(
            self,
            support=np.arange(len(order)),
            vectors=vectors.tocsr().sorted_indices() if sp.issparse(vectors) else np.ascontiguousarray(vectors),
            class_sizes=np.full(classes, len(order) // classes),
            coefficients=coefficients,
            primal_weights=None,
        )

    @property
    def _weights_shape(self) -> tuple[int, ...]:
        return len(self.intercepts), *np.shape(self.vectors)[1:]

    @cached_property
    def _by_output(self) -> sp.csr_array:
        return _from_rows(
            list(pair_terms(self.class_sizes, self.coefficients)), (len(self.intercepts), len(self.support))
        )

    def _given_values(self, X: Any, first: int, count: int) -> np.ndarray:
        if isinstance(self.kernel, str):
            return X[first : first + count, self.support]
        return call_kernel(self.kernel, take_rows(X, np.arange(first, min(first + count, count_rows(X)))), self.vectors)

    def _predictor(self, threads: int) -> Predictor:
        assert isinstance(self.kernel, Kernel)
        if "_packed" not in self.__dict__:
            vectors, coefficients = (
                (self.weights, None) if isinstance(self.kernel, Linear) else (self.vectors, self.coefficients)
            )
            sizes = self.class_sizes.tolist()
            self.__dict__["_packed"] = Predictor(vectors, self.kernel.terms(), sizes, coefficients, threads)
        return self.__dict__["_packed"]


def _from_rows(rows: list[tuple[np.ndarray, Floats]], shape: tuple[int, ...]) -> sp.csr_array:
    columns, values = zip(*rows, strict=True)
    starts = np.cumsum([0, *map(len, values)])
    return sp.csr_array((np.concatenate(values), np.concatenate(columns), starts), shape=shape)
