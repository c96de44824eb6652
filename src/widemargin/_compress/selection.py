"""Selection by orthogonal least squares: forward to twice the number of vectors, and then backward.

Adding a vector is a pivot in the Cholesky factorisation of the normal equations. Dropping one is a pivot in that of
their inverse, with the coefficients as the right-hand side.
"""

import numpy as np

from .._util.arrays import Floats, Indices
from .least_squares import LeastSquares, NormalEquations

_MOST_ROUNDS = 8


def select(problem: LeastSquares, systems: list[NormalEquations], owners: Indices, count: int) -> Indices:
    """`count` of the candidates, in ascending order. Each class keeps one, since with none it would count as absent.

    While there are candidates enough, further rounds go forward from the last choice, and backward again.
    """
    if 2 * count >= len(owners):
        return _backward(problem, systems, owners, np.ones(len(owners), bool), count)
    chosen = np.empty(0, np.int64)
    for _ in range(min(len(owners) // (2 * count), _MOST_ROUNDS)):
        is_added = _forward(problem, systems, owners, chosen, 2 * count)
        last = chosen
        chosen = _backward(problem, systems, owners, is_added, count)
        if np.array_equal(chosen, last):
            break
    return chosen


def _forward(
    problem: LeastSquares, systems: list[NormalEquations], owners: Indices, first: Indices, count: int
) -> np.ndarray:
    """A mask of `count` candidates: the first ones, and then each time the best."""
    is_added = np.zeros(len(owners), bool)
    is_unserved = np.ones(len(owners), bool)
    forward = _Pivoting(problem, owners, [_Cholesky(s.matrix, s.right, count) for s in systems])
    for step in range(count):
        is_open = is_unserved if is_unserved.any() else ~is_added
        best = first[step] if step < len(first) else np.where(is_open, forward.changes, -np.inf).argmax()
        forward.pivot(best)
        is_added[best] = True
        is_unserved &= owners != owners[best]
    return is_added


def _backward(
    problem: LeastSquares, systems: list[NormalEquations], owners: Indices, is_added: np.ndarray, count: int
) -> Indices:
    steps = int(is_added.sum()) - count
    inverses = []
    for system, used in zip(systems, problem.columns(owners), strict=True):
        inverse = np.linalg.inv(system.matrix[np.ix_(is_added[used], is_added[used])])
        inverses.append(_Cholesky(inverse, inverse @ system.right[is_added[used]], steps))
    owners = owners[is_added]
    is_kept = np.ones(steps + count, bool)
    backward = _Pivoting(problem, owners, inverses)
    for _ in range(steps):
        is_spare = is_kept & (np.bincount(owners, is_kept)[owners] > 1)
        worst = np.where(is_spare, backward.changes, np.inf).argmin()
        backward.pivot(worst)
        is_kept[worst] = False
    return np.flatnonzero(is_added)[is_kept]


class _Cholesky:
    """Holds the diagonal and the right-hand side that remain after at most `steps` pivots."""

    def __init__(self, matrix: Floats, right: Floats, steps: int) -> None:
        self._matrix = matrix
        self._diagonal = np.abs(matrix.diagonal())
        self._right = right.copy()
        self._rounding = 1e-12 * self._diagonal
        self._factor = np.empty((min(steps, len(right)), len(right)))
        self._rank = 0

    def changes(self) -> Floats:
        return self._right**2 / self._diagonal

    def pivot(self, column: int) -> None:
        known = self._factor[: self._rank]
        root = np.sqrt(self._diagonal[column])
        row = (self._matrix[column] - known[:, column] @ known) / root
        self._factor[self._rank] = row
        self._rank += 1
        self._right -= self._right[column] / root * row
        self._diagonal = np.maximum(self._diagonal - row**2, self._rounding)


class _Pivoting:
    """One factorisation for each output. `changes` holds how far each vector's pivots would move the objective."""

    def __init__(self, problem: LeastSquares, owners: Indices, factorisations: list[_Cholesky]) -> None:
        self._outputs = problem.outputs[owners]
        self._columns = problem.columns(owners)
        self._factorisations = factorisations
        self.changes = np.zeros(len(owners))
        for used, factorisation in zip(self._columns, factorisations, strict=True):
            self.changes[used] += factorisation.changes()

    def pivot(self, vector: np.intp) -> None:
        for output in self._outputs[vector]:
            used, factorisation = self._columns[output], self._factorisations[output]
            self.changes[used] -= factorisation.changes()
            factorisation.pivot(int(np.searchsorted(used, vector)))
            self.changes[used] += factorisation.changes()
