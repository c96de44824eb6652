"""Where each fit of a search begins. A start changes how soon the optimum is reached, and never which one it is."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ._arrays import Floats, Indices
from ._formulations import Formulation, Machine
from ._problem import Problem
from ._solution import Solution, support_vectors

# While fewer than this share of the support vectors are free, a solution grows almost in proportion to C.
_FEW_FREE = 0.25
# While fewer than this share are at a bound, it hardly changes.
_FEW_BOUNDED = 0.05
_ROUNDOFF = float(np.finfo(float).eps)

Pair: TypeAlias = tuple[Any, Any]  # a machine's two classes


class Support(NamedTuple):
    """A machine's non-zero coefficients, by rows of the whole data."""

    rows: Indices
    coefficients: Floats


Guide: TypeAlias = dict[Pair, Support]


@dataclass(frozen=True, eq=False)
class Guided(Formulation):
    """Poses what `plain` does, with a start from up to three neighbours, and keeps the solutions for later fits.

    `below` has the same rows and a C that is smaller by the factor `ratio`. `beside` has the same C, and another fold
    or epsilon. `corner` is to `beside` what `below` is to this fit. Any of them may be empty.
    """

    plain: Formulation
    train: Indices  # each training row's place in the whole data
    labels: np.ndarray  # each training row's class, which for regression is the same for all
    scratch: Floats  # a zero for each row of the whole data
    ratio: float
    below: dict[Pair, Solution]
    beside: Guide
    corner: Guide
    solutions: dict[Pair, Solution] = field(default_factory=dict)
    guide: Guide = field(default_factory=dict)

    def pose(self, rows: Indices, y: Floats, weights: Floats, tol: float, start: Floats | None = None) -> Problem:
        problem, pair = self.plain.pose(rows, y, weights, tol), self._pair(rows)
        if pair not in self.below:
            return replace(problem, start=self._on(rows, self.beside[pair])) if pair in self.beside else problem
        below = self.below[pair]
        b = below.coefficients
        support, free = support_vectors(below)
        bounded = support[~free]
        if math.isinf(self.ratio) or len(bounded) == 0:
            return _scaled(problem, below, 1.0, b)
        pushed = b.copy()
        pushed[bounded] = np.where(b > 0, problem.upper, problem.lower)[bounded]
        if free.mean() < _FEW_FREE:
            pushed[support[free]] *= self.ratio
            return _scaled(problem, below, self.ratio, pushed)
        if pair in self.beside and pair in self.corner and len(self.corner[pair].rows):
            # The neighbour has taken this step already. Add what set the two apart before it, grown as it has grown.
            beside, corner = self.beside[pair], self.corner[pair]
            growth = np.abs(beside.coefficients).sum() / np.abs(corner.coefficients).sum()
            return replace(problem, start=self._on(rows, beside) + growth * (b - self._on(rows, corner)))
        if len(bounded) < _FEW_BOUNDED * len(support):
            return _scaled(problem, below, 1.0, b)
        return replace(problem, start=pushed)

    def read(self, problem: Problem, solution: Solution) -> Machine:
        if solution.status != "stalled":  # which may have run far towards an optimum that does not exist
            pair, used = self._pair(problem.rows), np.flatnonzero(solution.coefficients)
            self.solutions[pair] = solution
            self.guide[pair] = Support(self.train[problem.rows[used]], solution.coefficients[used])
        return self.plain.read(problem, solution)

    def no_solution(self) -> str:
        return self.plain.no_solution()

    def _pair(self, rows: Indices) -> Pair:
        return self.labels[rows[0]], self.labels[rows[-1]]

    def _on(self, rows: Indices, support: Support) -> Floats:
        self.scratch[support.rows] = support.coefficients
        found = self.scratch[self.train[rows]]
        self.scratch[support.rows] = 0
        return found


def _scaled(problem: Problem, earlier: Solution, factor: float, start: Floats) -> Problem:
    """Starts at `factor` times the earlier coefficients, where the gradient follows with no kernel value computed."""
    scores = factor * (earlier.p - earlier.gradient)
    # `start` is that product only to its last digit, which moves the gradient by less than summing it once did.
    error = 2 * factor * earlier.gradient_error + 2 * _ROUNDOFF * (np.abs(problem.p) + np.abs(scores))
    return replace(problem, start=start, start_gradient=problem.p - scores, start_error=error)
