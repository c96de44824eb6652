"""Alpha seeding: where each fit of a search begins. It changes how soon the optimum is reached, and never which."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._qp.problem import Problem
from .._qp.solution import Solution, support_vectors
from .._svm.formulations import DecisionFunction, Formulation
from .._util.arrays import Floats, Indices

# While fewer than this share of the support vectors are free, a solution grows almost in proportion to C.
_FEW_FREE = 0.25
# While fewer than this share are at a bound, it hardly changes.
_FEW_BOUNDED = 0.05
_ROUNDOFF = float(np.finfo(float).eps)

Pair: TypeAlias = tuple[Any, Any]  # a function's two classes


class Support(NamedTuple):
    """A function's non-zero coefficients, by rows of the whole data."""

    rows: Indices
    coefficients: Floats


Seed: TypeAlias = dict[Pair, Support]


@dataclass(frozen=True, eq=False)
class Seeded(Formulation):
    """Builds the problem of `plain`, with a start from up to three neighbours, and keeps the solutions for later fits.

    `last` has the same rows and a C that is smaller by the factor `ratio`. `seed` has the same C, and another fold or
    epsilon. `last_seed` is to `seed` what `last` is to this fit. Any of them may be empty.
    """

    plain: Formulation
    train: Indices  # each training row's place in the whole data
    labels: np.ndarray  # each training row's class, which for regression is the same for all
    scratch: Floats  # a zero for each row of the whole data
    ratio: float
    last: dict[Pair, Solution]
    seed: Seed
    last_seed: Seed
    solutions: dict[Pair, Solution] = field(default_factory=dict)
    next_seed: Seed = field(default_factory=dict)

    def dual_problem(
        self, rows: Indices, y: Floats, weights: Floats, tol: float, start: Floats | None = None
    ) -> Problem:
        problem, pair = self.plain.dual_problem(rows, y, weights, tol), self._pair(rows)
        if pair not in self.last:
            return replace(problem, start=self._on(rows, self.seed[pair])) if pair in self.seed else problem
        last = self.last[pair]
        b = last.coefficients
        support, free = support_vectors(last)
        bounded = support[~free]
        if math.isinf(self.ratio) or len(bounded) == 0:
            return _scaled(problem, last, 1.0, b)
        pushed = b.copy()
        pushed[bounded] = np.where(b > 0, problem.upper, problem.lower)[bounded]
        if free.mean() < _FEW_FREE:
            pushed[support[free]] *= self.ratio
            return _scaled(problem, last, self.ratio, pushed)
        if pair in self.seed and pair in self.last_seed and len(self.last_seed[pair].rows):
            # Correct the seed by how the two fits differed at the last C, scaled by the growth of its coefficients.
            seed, last_seed = self.seed[pair], self.last_seed[pair]
            growth = np.abs(seed.coefficients).sum() / np.abs(last_seed.coefficients).sum()
            return replace(problem, start=self._on(rows, seed) + growth * (b - self._on(rows, last_seed)))
        if len(bounded) < _FEW_BOUNDED * len(support):
            return _scaled(problem, last, 1.0, b)
        return replace(problem, start=pushed)

    def decision_function(self, problem: Problem, solution: Solution) -> DecisionFunction:
        if solution.status != "stalled":  # which may have run far towards an optimum that does not exist
            pair, used = self._pair(problem.rows), np.flatnonzero(solution.coefficients)
            self.solutions[pair] = solution
            self.next_seed[pair] = Support(self.train[problem.rows[used]], solution.coefficients[used])
        return self.plain.decision_function(problem, solution)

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
