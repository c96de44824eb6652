"""A fitted model as plain arrays, and prediction from it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice
from typing import Any, Self

import numpy as np

from .._native import _widemargin
from .._native.predictor import Given, Output, Predictor
from .._native.terms import Terms
from .._util.arrays import Floats, Indices, Matrix, as_vector, count_rows, take_rows
from .._util.csr import Csr
from ..kernels import Kernel, Linear
from ..kernels._forms import AnyKernel, call_kernel
from .probability import two_class_probabilities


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
    primal_weights: Matrix | None = None  # (outputs, features): only after csrc/train/rescaling.h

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
        weights: Matrix | None = None,
    ) -> Self:
        """From coefficients and biases in the signs of the solver and LIBSVM: positive for each pair's first class."""
        if weights is not None:
            weights = _scaled(weights, _signed(sizes, 1.0))
        return cls(kernel, support, vectors, sizes, _signed(sizes, b), _signed(sizes, biases), balanced, weights)

    def in_pair_signs(self, values: Any) -> Any:
        """The model's coefficients, intercepts or scores, in the signs that `from_pairs` takes."""
        return _signed(self.class_sizes, values)

    def with_checked_balance(self, share: float = _widemargin.SOLVER_DRIFT) -> Self:
        """A linear model's weights rely on its coefficients summing to zero, which edited or rounded ones may not."""
        if not (self.balanced and isinstance(self.kernel, Linear)):
            return self
        return self if self._by_pair().are_balanced(share) else replace(self, balanced=False)

    def terms(self) -> Iterator[tuple[Indices, Floats]]:
        """For each output, the positions of its support vectors and their coefficients, none of them zero."""
        return self._by_pair().terms()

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
        used, coefficients = next(islice(self.terms(), output, None))
        weights = self.primal_weights
        return replace(
            self,
            support=self.support[used],
            vectors=None if self.vectors is None else take_rows(self.vectors, used),
            class_sizes=np.array([len(used)]),
            coefficients=sign * coefficients[None],
            intercepts=sign * self.intercepts[[output]],
            primal_weights=None if weights is None else _scaled(weights[np.array([output])], sign),
        )

    @cached_property
    def weights(self) -> Matrix:
        """For the linear kernel, each output's weight vector. Sparse if the support vectors are."""
        if self.primal_weights is not None:
            return self.primal_weights
        return self._by_pair().weights(self.vectors, self.balanced)

    def without_primal_weights(self) -> Self:
        """The same functions as sums over vectors, for formats that have no place for primal weights."""
        if self.primal_weights is None:
            return self
        vectors, sizes, coefficients = _widemargin.weights_as_vectors(self.primal_weights, len(self.class_sizes))
        support = np.arange(len(vectors))
        return type(self)(self.kernel, support, vectors, sizes, coefficients, self.intercepts, self.balanced)

    def _by_pair(self) -> _widemargin.Coefficients:
        return _widemargin.Coefficients(self.class_sizes, self.coefficients)

    @property
    def _weights_shape(self) -> tuple[int, ...]:
        return len(self.intercepts), *np.shape(self.vectors)[1:]

    def _predict(self, X: Any, output: Output, threads: int, **readout: Any) -> np.ndarray:
        if "_predictor" not in self.__dict__:
            self.__dict__["_predictor"] = self._pack(threads)
        return self.__dict__["_predictor"](X, output, self.intercepts, threads, **readout)

    def _pack(self, threads: int) -> Predictor:
        kernel = self.kernel
        sizes = self.class_sizes.tolist()
        count = len(self.support)
        if count == 0:  # a constant, as one vector of weight zero in each class
            zeros = Given(np.zeros(len(sizes), np.int64), lambda X, first, rows: np.zeros((rows, 1)))
            return Predictor(zeros, [], [1] * len(sizes), np.zeros((len(self.coefficients), len(sizes))), threads)
        if isinstance(kernel, Linear) and self.primal_weights is not None:
            return Predictor(self.primal_weights, kernel.terms(), sizes, None, threads)
        source, terms = source_of(kernel, self.support, self.vectors)
        return Predictor(source, terms, sizes, self.coefficients, threads, self.balanced)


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


def _scaled(X: Matrix, factor: float) -> Matrix:
    return replace(X, data=X.data * factor) if isinstance(X, Csr) else X * factor
