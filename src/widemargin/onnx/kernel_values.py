"""A kernel's values as a graph: a line for each of some fixed vectors, and a column for each row of X."""

from collections.abc import Callable
from functools import cache, reduce
from operator import add, mul
from typing import Any

import numpy as np

from .._native.terms import Factor, Terms
from .._util.arrays import Matrix, as_dense
from .._util.csr import Csr
from .graph import Value

# Below this share of entries, gathering the features of each vector is quicker than a dense product, and far smaller.
_SPARSE_SHARE = 1 / 64
_WITHOUT_PRODUCT = {"laplacian", "chi2", "intersection"}


class KernelValues:
    """With `subtracts`, the RBF kernel takes each difference. That is slow, and has no large terms that cancel."""

    def __init__(self, terms: Terms, vectors: Matrix, subtracts: bool) -> None:
        self._terms = terms
        self._subtracts = subtracts
        count, width = vectors.shape
        self._is_sparse = isinstance(vectors, Csr) and 0 < len(vectors.data) < _SPARSE_SHARE * count * width
        self._vectors: Any = vectors if self._is_sparse else as_dense(vectors).astype(np.float64)
        families = {family for _, factors in terms for family, *_ in factors}
        is_by_entry = bool(families & _WITHOUT_PRODUCT) or subtracts
        self.items = count * width if is_by_entry else count  # that a row takes at once
        if self._is_sparse:
            self.items = max(len(vectors.data), width)

    def __call__(self, X: Value) -> Value:
        values = cache(lambda factor: self._factor(X, factor))
        products = ((weight, reduce(mul, map(values, factors))) for weight, factors in self._terms)
        return reduce(add, (product if weight == 1 else product * float(weight) for weight, product in products))

    def _factor(self, X: Value, factor: Factor) -> Value:
        g = X.graph
        family, gamma, coef0, degree = factor
        gamma = float(gamma)
        tiny = np.finfo(g.dtype).tiny
        match family:
            case "linear":
                return self._dots(X)
            case "poly":
                return _power(self._dots(X, gamma) + float(coef0), degree)
            case "sigmoid":
                return g("Tanh", self._dots(X, gamma) + float(coef0))
            case "rbf" if self._subtracts:
                return g("Exp", self._sums(X, lambda x, z: _power(x - z, 2)) * -gamma)
            case "rbf":
                return g("Exp", self._exponents(X, gamma))
            case "laplacian":
                return g("Exp", self._sums(X, lambda x, z: g("Abs", x - z)) * -gamma)
            case "chi2":
                return g("Exp", self._sums(X, lambda x, z: _power(x - z, 2) / (x + (z + tiny))) * -gamma)
            case "intersection":
                return self._sums(X, lambda x, z: g("Min", x, z))
            case "tanimoto":  # which is 1 between two rows of zeros
                dots = self._dots(X) + tiny
                return dots / ((self._squared_norms() + 2 * tiny) - dots + _squared_norms(X).T)
            case "cosine":
                norms = np.sqrt(self._squared_norms())
                return self._dots(X / g("Sqrt", _squared_norms(X) + tiny), 1 / np.where(norms > 0, norms, 1))
        raise TypeError(f"There is no ONNX form of the kernel {family!r}.")

    def _squared_norms(self) -> np.ndarray:
        Z = self._vectors
        return (np.bincount(Z.entry_rows, Z.data**2, len(Z)) if self._is_sparse else (Z**2).sum(axis=1))[:, None]

    def _dots(self, X: Value, factors: Any = 1.0) -> Value:
        """Times a number, or one for each vector."""
        if self._is_sparse:
            return self._over_entries(X, lambda x, z: z.transpose(0, 2, 1) @ x) * factors
        return X.graph("Gemm", self._vectors * factors, X, transB=1)

    def _exponents(self, X: Value, gamma: float) -> Value:
        """-gamma |x - z|^2 = (2 gamma z, -gamma, -gamma |z|^2) . (x, |x|^2, 1), about the vectors' centre."""
        g = X.graph
        if self._is_sparse:
            return self._dots(X, 2 * gamma) - gamma * self._squared_norms() - _squared_norms(X).T * gamma
        centre = np.median(self._vectors, axis=0).astype(g.dtype)
        Z = self._vectors - centre
        X = X - centre
        left = np.column_stack([2 * gamma * Z, np.full(len(Z), -gamma), -gamma * (Z**2).sum(axis=1)])
        right = g.concatenate([X, g("Pad", _squared_norms(X), np.array([0, 0, 0, 1]), 1.0)], axis=1)
        return g("Gemm", left, right, transB=1)

    def _sums(self, X: Value, term: Callable[[Value, Any], Value]) -> Value:
        """The sum of term(x, z) over the features."""
        if self._is_sparse:
            changes = self._over_entries(X, lambda x, z: (term(x, z) - term(x, 0.0)).sum(1, keepdims=True))
            return changes + term(X, 0.0).sum(1, keepdims=True).T
        ones = np.ones(self._vectors.shape[1])
        return (ones @ term(X.unsqueeze(2), self._vectors.T)).T

    def _over_entries(self, X: Value, total: Callable[[Value, np.ndarray], Value]) -> Value:
        """total(x, z) takes (vectors, entries, rows) and (vectors, entries, 1), and gives (vectors, 1, rows).

        Vectors of about one length go together, and are filled up with zeros.
        """
        Z = self._vectors
        columns = X.T
        groups = np.ceil(2 * np.log2(Z.counts + 1))
        order = np.argsort(groups, kind="stable")
        parts = []
        for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            offsets = np.arange(max(Z.counts[members].max(), 1))
            is_entry = offsets < Z.counts[members, None]
            places = np.where(is_entry, Z.indptr[members, None] + offsets, 0)
            parts.append(total(columns.take(Z.indices[places]), (Z.data[places] * is_entry)[..., None]))
        return X.graph("Flatten", X.graph.concatenate(parts), axis=1).take(np.argsort(order))


def _squared_norms(X: Value) -> Value:
    return (X * X).sum(1, keepdims=True)


def _power(base: Value, exponent: int) -> Value:
    """By squaring, since ONNX's own operator is slow."""
    if exponent == 0:
        return base * 0.0 + 1.0
    if exponent == 1:
        return base
    half = _power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half
