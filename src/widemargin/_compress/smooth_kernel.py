"""Kernel values against movable vectors, and their gradients, for sums and products of the smooth families.

Each factor is a function of one inner product: that of a row lifted to (x, 1, |x|^2) with a vector lifted to match.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from .._native.terms import Terms
from .._util.arrays import Floats

_LEAST_EXPONENT = -40  # keeps products clear of float32's subnormal numbers, which are slow


def is_smooth(terms: Terms) -> bool:
    return all(factor[0] in ("rbf", "linear", "poly", "sigmoid") for _, factors in terms for factor in factors)


def is_radial(terms: Terms) -> bool:
    return all(factor[0] == "rbf" for _, factors in terms for factor in factors)


def lifted(X: np.ndarray) -> np.ndarray:
    return np.column_stack([X, np.ones(len(X)), np.square(X).sum(axis=1)])


class SmoothKernel:
    """Takes `lifted` rows, and works in their precision. Rows and vectors are measured in `unit`."""

    def __init__(self, terms: Terms, unit: float, Z: Floats) -> None:
        self._terms = terms
        self._square_unit = unit**2
        self._Z = Z
        self._lifted = {}
        ones = np.ones(len(Z))
        for factor in {factor for _, factors in terms for factor in factors}:
            gamma = factor[1] * self._square_unit
            if factor[0] == "rbf":
                self._lifted[factor] = gamma * np.column_stack([2 * Z, -np.square(Z).sum(axis=1), -ones])
            else:
                self._lifted[factor] = np.column_stack([gamma * Z, factor[2] * ones, 0 * ones])

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.with_gradient(rows)[0]

    def with_gradient(self, rows: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], Floats]]:
        """K, and the function that takes a matrix A to the gradient of sum(A * K) in the vectors."""
        values, slopes = {}, {}
        for factor, Z in self._lifted.items():
            values[factor], slopes[factor] = _link(factor[0], factor[3], rows @ Z.T.astype(rows.dtype, copy=False))

        def gradient(A: np.ndarray) -> Floats:
            total = np.zeros_like(self._Z)
            for weight, factors in self._terms:
                for place, factor in enumerate(factors):
                    others = (values[other] for other in factors[:place] + factors[place + 1 :])
                    sums = reduce(np.multiply, others, A * slopes[factor]).T @ rows
                    direction = 2 * (sums[:, :-2] - sums[:, -2:-1] * self._Z) if factor[0] == "rbf" else sums[:, :-2]
                    total += weight * factor[1] * self._square_unit * direction
            return total

        def term(weight: float, factors: list[Any]) -> np.ndarray:
            product = reduce(np.multiply, (values[factor] for factor in factors))
            return product if weight == 1 else weight * product

        return reduce(np.add, (term(weight, factors) for weight, factors in self._terms)), gradient


def _link(family: str, degree: int, u: np.ndarray) -> tuple[np.ndarray, Any]:
    """A factor's values and slopes at the inner products u, which are overwritten."""
    if family == "rbf":
        values = np.exp(u.clip(_LEAST_EXPONENT, 0, out=u), out=u)
        return values, values
    if family == "sigmoid":
        values = np.tanh(u, out=u)
        return values, 1 - values**2
    if degree == 0:
        return np.ones_like(u), 0.0
    power = u ** (degree - 1)
    return power * u, degree * power
