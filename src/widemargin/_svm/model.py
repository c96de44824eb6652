"""A fitted model as plain arrays, and prediction from it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice
from typing import Any, Self

import numpy as np

from .._native import _widemargin
from .._native.forms import Terms
from .._native.predictor import Given, Output, Predictor
from .._util.arrays import Floats, Indices, Matrix, as_vector, count_rows, take_rows, used_columns
from .._util.csr import Csr
from ..kernels import Kernel, Linear
from ..kernels._forms import AnyKernel, call_kernel
from .one_vs_one import line_against, pair_classes, pair_sums, pair_terms
from .probability import two_class_probabilities

# The coefficients count as summing to zero if |sum(b)| is at most this share of |b|_1. Our fits get the first, which
# covers a long solve's drift. Other programs' models get the second, which is too small to change any score.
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
    primal_weights: Matrix | None = None  # (outputs, features): only after `Rescaling`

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

    @classmethod
    def from_pairs(
        cls,
        kernel: AnyKernel,
        support: np.ndarray,
        vectors: Any,
        sizes: np.ndarray,
        b: Floats,
        biases: Floats,
        balanced: bool = True,
    ) -> Self:
        """From coefficients and biases in the signs of the solver and LIBSVM: positive for each pair's first class."""
        return cls(kernel, support, vectors, sizes, _signed(sizes, b), _signed(sizes, biases), balanced)

    def in_pair_signs(self, values: Any) -> Any:
        """The model's coefficients, intercepts or scores, in the signs that `from_pairs` takes."""
        return _signed(self.class_sizes, values)

    def with_checked_balance(self, share: float = SOLVER_DRIFT) -> Self:
        """A linear model's weights rely on its coefficients summing to zero, which edited or rounded ones may not."""
        if not (self.balanced and isinstance(self.kernel, Linear)):
            return self
        sums = pair_sums(self.class_sizes, self.coefficients)
        sizes = pair_sums(self.class_sizes, np.abs(self.coefficients))
        return self if (np.abs(sums) <= share * sizes).all() else replace(self, balanced=False)

    def scores(self, X: Any, threads: int) -> Floats:
        """(rows, outputs), in float64. X has been through `as_data`."""
        return self._predict(X, "scores", threads)

    def class_scores(self, X: Any, threads: int) -> Floats:
        """(rows, classes), for three or more: the votes, plus summed scores that only break ties."""
        return self._predict(X, "class_scores", threads)

    def decisions(self, X: Any, threads: int, order: Indices | None = None) -> Indices:
        """The class with the most votes, where there are more than two. Otherwise the sign of the score.

        Of tied classes, the one that comes first wins: in `order`, if that is given.
        """
        rank = None if order is None else np.argsort(order).astype(np.int64)
        return self._predict(X, "decisions", threads, rank=rank)

    def classes(self, X: Any, threads: int, order: Indices | None = None) -> Indices:
        """A classifier's choice for each row. A score of zero goes to the pair's second class."""
        decisions = self.decisions(X, threads, order)
        return decisions if len(self.class_sizes) > 2 else (decisions >= 0).astype(np.int64)

    def probabilities(self, X: Any, threads: int, A: Floats, B: Floats) -> Floats:
        """(rows, classes), from each pair's sigmoid. A class of weight zero gets zero."""
        A, B = (as_vector(values, len(self.intercepts), "a sigmoid's parameters") for values in (A, B))
        if len(self.class_sizes) > 2:
            return self._predict(X, "probabilities", threads, sigmoids=(A, B))
        return two_class_probabilities(self.in_pair_signs(self.scores(X, threads)), A, B)

    def one_output(self, classes: tuple[int, int] | None) -> Self:
        """The model's only function, or that of two classes, which is then positive for the second one given."""
        output, sign = 0, 1.0
        if classes:
            output = list(combinations(range(len(self.class_sizes)), 2)).index((min(classes), max(classes)))
            sign = self.in_pair_signs(-1.0 if classes[0] < classes[1] else 1.0)
        used, coefficients = next(islice(pair_terms(self.class_sizes, self.coefficients), output, None))
        weights = self.primal_weights
        return replace(
            self,
            support=self.support[used],
            vectors=None if self.vectors is None else take_rows(self.vectors, used),
            class_sizes=np.array([len(used)]),
            coefficients=sign * coefficients[None],
            intercepts=sign * self.intercepts[[output]],
            primal_weights=None if weights is None else _scaled_rows(weights, np.array([output]), np.array([sign])),
        )

    @cached_property
    def weights(self) -> Matrix:
        """For the linear kernel, each output's weight vector. Sparse if the support vectors are."""
        if self.primal_weights is not None:
            return self.primal_weights
        shape = self._weights_shape
        if len(self.support) == 0:
            zeros = np.empty(0, np.int32), np.empty(0)
            return Csr.from_rows([zeros] * shape[0], shape[1]) if isinstance(self.vectors, Csr) else np.zeros(shape)
        vectors, columns = used_columns(self.vectors)
        sums = _widemargin.weighted_sums(vectors, pair_terms(self.class_sizes, self.coefficients), self.balanced, 1)
        if not isinstance(vectors, Csr):
            return np.array(list(sums))
        rows = []
        for w in sums:
            nonzero = np.flatnonzero(w != 0)
            rows.append((nonzero if columns is None else columns[nonzero], w[nonzero]))
        return Csr.from_rows(rows, shape[1])

    def without_primal_weights(self) -> Self:
        """The same functions as sums over vectors, for formats that have no place for primal weights. Each
        output's weights w replace the support vectors: w / 2 as a vector of its first class, and -w / 2 of its second.
        """
        if self.primal_weights is None:
            return self
        classes = len(self.class_sizes)
        first, second = pair_classes(max(classes, 2))
        owners = np.concatenate([first, second])
        others = np.concatenate([second, first])
        order = np.argsort(owners, kind="stable")
        signs = np.where(owners < others, 1.0, -1.0)[order]
        coefficients = np.zeros((max(classes - 1, 1), len(order)))
        coefficients[line_against(owners, others)[order], np.arange(len(order))] = signs
        return replace(
            self,
            support=np.arange(len(order)),
            vectors=_scaled_rows(self.primal_weights, order % len(first), signs / 2),
            class_sizes=np.full(classes, len(order) // classes),
            coefficients=coefficients,
            primal_weights=None,
        )

    @property
    def _weights_shape(self) -> tuple[int, ...]:
        return len(self.intercepts), *np.shape(self.vectors)[1:]

    def _predict(self, X: Any, output: Output, threads: int, **readout: Any) -> np.ndarray:
        if "_predictor" not in self.__dict__:
            self.__dict__["_predictor"] = self._pack(threads)
        return self.__dict__["_predictor"](X, output, self.intercepts, threads, **readout)

    def _pack(self, threads: int) -> Predictor:
        kernel = self.kernel
        vectors = self.vectors
        sizes = self.class_sizes.tolist()
        count = len(self.support)
        if count == 0:  # a constant, as one vector of weight zero in each class
            zeros = Given(np.zeros(len(sizes), np.int64), lambda X, first, rows: np.zeros((rows, 1)))
            return Predictor(zeros, [], [1] * len(sizes), np.zeros((len(self.coefficients), len(sizes))), threads)
        if isinstance(kernel, Linear):
            # With many classes, the pairs' weights would be larger and slower than the support vectors.
            if len(self.intercepts) <= count or self.primal_weights is not None:
                return Predictor(self.weights, kernel.terms(), sizes, None, threads)
            if self.balanced and not isinstance(vectors, Csr) and _widemargin.is_far_from_origin(vectors):
                vectors = vectors - vectors.mean(axis=0, dtype=np.float64)  # which coefficients that sum to zero ignore
        return Predictor(*source_of(kernel, self.support, vectors), sizes, self.coefficients, threads)


def source_of(kernel: AnyKernel, support: np.ndarray, vectors: Any) -> tuple[Matrix | Given, Terms]:
    """Where a `Predictor` gets its kernel values from, for these support vectors."""
    if isinstance(kernel, Kernel):
        return vectors, kernel.terms()
    if isinstance(kernel, str):
        return Given(support.astype(np.int64)), []

    def values(X: Any, first: int, rows: int) -> Floats:
        return call_kernel(kernel, take_rows(X, np.arange(first, first + rows)), vectors)

    return Given(np.arange(len(support), dtype=np.int64), values), []


def _signed(class_sizes: np.ndarray, values: Any) -> Any:
    """scikit-learn reverses the signs of a binary model, and of no other."""
    return -values if len(class_sizes) == 2 else values


def _scaled_rows(X: Matrix, rows: Indices, factors: Floats) -> Matrix:
    X = X[rows]
    return replace(X, data=X.data * factors.repeat(X.counts)) if isinstance(X, Csr) else X * factors[:, None]
