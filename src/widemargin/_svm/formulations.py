"""Each model as an instance of the one problem: its dual, and the decision function that a solution gives."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from .._qp.problem import Problem
from .._qp.solution import Solution, duality_gap, multipliers, recover_bias, slopes
from .._util.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class DecisionFunction:
    """One function f(x) = sum of coefficients[i] K(rows[i], x) + bias, and the solution that certifies it."""

    rows: Indices
    coefficients: Floats
    bias: float
    violation: float  # in the units of f
    gap: float
    solution: Solution

    def fitted(self) -> Floats:
        """f on the function's own rows, those of weight zero included. Accurate to `solution.gradient_error`."""
        return (self.solution.p - self.solution.gradient)[: len(self.rows)] + self.bias


class Formulation:
    """Builds the dual problem on some rows, and turns its solution into a decision function.

    A row of weight zero takes no part, but its value of f is still found, which is how folds are held out.
    For classification `y` is +1 or -1, and the positive rows come first. `start` holds coefficients to begin at.
    """

    is_balanced: ClassVar[bool] = True  # whether the coefficients sum to zero

    def dual_problem(
        self, rows: Indices, y: Floats, weights: Floats, tol: float, start: Floats | None = None
    ) -> Problem:
        raise NotImplementedError

    def decision_function(self, problem: Problem, solution: Solution) -> DecisionFunction:
        bias = recover_bias(solution)
        gap = duality_gap(solution, bias)
        return DecisionFunction(
            problem.rows, solution.coefficients, bias + problem.offset, solution.violation, gap, solution
        )

    def no_solution(self) -> str:
        """What to say if an infinite C leaves the problem without one."""
        raise NotImplementedError


@dataclass(frozen=True)
class Classification(Formulation):
    """C-SVC."""

    C: float

    def dual_problem(
        self, rows: Indices, y: Floats, weights: Floats, tol: float, start: Floats | None = None
    ) -> Problem:
        bound = y * _box(self.C, weights)
        return Problem(rows, y, np.minimum(bound, 0), np.maximum(bound, 0), tol, start=start)

    def no_solution(self) -> str:
        return (
            "C=inf asks for a hard margin, but the classes are not separable in the kernel's feature space. "
            "Use a finite C."
        )


@dataclass(frozen=True)
class NuClassification(Formulation):
    """nu-SVC. Its result carries the solution of the C-SVC that it equals, with C = 1 / margin."""

    nu: float

    def dual_problem(
        self, rows: Indices, y: Floats, weights: Floats, tol: float, start: Floats | None = None
    ) -> Problem:
        total = self.nu * weights.sum() / 2
        if start is not None and start.any():
            start = start * (2 * total / np.abs(start).sum())
        bound = y * weights
        return Problem(
            rows,
            np.zeros(len(rows)),
            np.minimum(bound, 0),
            np.maximum(bound, 0),
            tol,
            split=int(np.count_nonzero(y > 0)),
            totals=(total, -total),
            relative_to_margin=True,
            start=start,
        )

    def decision_function(self, problem: Problem, solution: Solution) -> DecisionFunction:
        assert solution.groups is not None
        positive, negative = multipliers(solution)
        margin = (negative - positive) / 2
        if solution.status in ("max_iter", "max_time"):
            # The multipliers mean little yet. At the optimum, |w|^2 / |b|_1 is a lower bound on the margin.
            margin = max(margin, solution.objective / problem.totals[0])
        elif margin <= solution.violation + solution.rounding:
            margin = 0
        if not margin > 0:
            raise ValueError(
                f"With nu={self.nu} the margin is zero, as far as float64 can tell: the classes overlap too much for "
                "so few support vectors, and the model would be noise. Raise nu, and scale the features if their "
                "ranges differ widely."
            )
        y = np.where(solution.groups, -1.0, 1.0)
        scaled = replace(
            solution,
            coefficients=solution.coefficients / margin,
            gradient=y + solution.gradient / margin,
            gradient_error=solution.gradient_error / margin,
            rounding=solution.rounding / margin,
            tolerance=2 * solution.tolerance / margin,
            p=y,
            lower=solution.lower / margin,
            upper=solution.upper / margin,
            groups=None,
        )
        bias = (positive + negative) / 2 / margin
        up, down = slopes(scaled)
        violation = max(up.max() - down.min(), up.max() - bias, bias - down.min(), 0.0)
        violation = violation if math.isfinite(solution.violation) else math.inf
        return DecisionFunction(
            problem.rows, scaled.coefficients, bias, float(violation), duality_gap(scaled, bias), scaled
        )


@dataclass(frozen=True)
class Regression(Formulation):
    """epsilon-SVR."""

    C: float
    epsilon: float

    def dual_problem(
        self, rows: Indices, y: Floats, weights: Floats, tol: float, start: Floats | None = None
    ) -> Problem:
        bound = _box(self.C, weights)
        offset = _middle(y[weights > 0])
        return Problem(rows, y - offset, -bound, bound, tol, self.epsilon, offset=offset, start=start)

    def no_solution(self) -> str:
        return "C=inf is infeasible: no function of this kernel comes within epsilon of every target. Use a finite C."


@dataclass(frozen=True)
class NuRegression(Formulation):
    """nu-SVR, with a positive and a negative variable for each row."""

    C: float
    nu: float

    def dual_problem(
        self, rows: Indices, y: Floats, weights: Floats, tol: float, start: Floats | None = None
    ) -> Problem:
        if math.isinf(self.C):
            raise ValueError("NuSVR needs a finite C, since its coefficients add up to C * nu for each row.")
        bound, zeros = self.C * weights, np.zeros(len(rows))
        total = self.nu * bound.sum() / 2
        offset = _middle(y[weights > 0])
        return Problem(
            np.tile(rows, 2),
            np.tile(y - offset, 2),
            np.concatenate([zeros, -bound]),
            np.concatenate([bound, zeros]),
            tol,
            split=len(rows),
            totals=(total, -total),
            offset=offset,
            start=None if start is None else np.tile(start, 2),
        )

    def decision_function(self, problem: Problem, solution: Solution) -> DecisionFunction:
        n = len(problem.rows) // 2
        above, below = multipliers(solution)
        gap = duality_gap(solution, np.repeat([above, below], n))
        coefficients = solution.coefficients[:n] + solution.coefficients[n:]
        bias = (above + below) / 2 + problem.offset
        return DecisionFunction(problem.rows[:n], coefficients, bias, solution.violation, gap, solution)


@dataclass(frozen=True)
class OneClass(Formulation):
    """The one-class SVM."""

    nu: float
    is_balanced: ClassVar[bool] = False

    def dual_problem(
        self, rows: Indices, y: Floats, weights: Floats, tol: float, start: Floats | None = None
    ) -> Problem:
        total, zeros = self.nu * weights.sum(), np.zeros(len(rows))
        return Problem(rows, zeros, zeros, weights, tol, totals=(total, 0.0), start=start)

    def decision_function(self, problem: Problem, solution: Solution) -> DecisionFunction:
        # Every row below its bound must score above zero. Those at it weigh at most nu, so no more can be outliers.
        error = solution.gradient_error
        bias = float((slopes(solution)[0] + np.where(np.isinf(error), 0, error)).max())
        if math.isinf(bias):
            bias = recover_bias(solution)
        guard = 8 * solution.rounding + 2.0**-42 * abs(bias) + np.finfo(float).tiny  # for the rounding of prediction
        spare = solution.tolerance - solution.violation - solution.rounding
        bias += min(guard, spare) if spare > 0 else guard if math.isfinite(guard) else 0
        gap = duality_gap(solution, bias)
        return DecisionFunction(problem.rows, solution.coefficients, bias, solution.violation, gap, solution)


def formulation_of(svm_type: int, C: float, nu: float, epsilon: float) -> Formulation:
    """By LIBSVM's number for it."""
    return (Classification(C), NuClassification(nu), OneClass(nu), Regression(C, epsilon), NuRegression(C, nu))[
        svm_type
    ]


def _box(C: float, weights: Floats) -> Floats:
    return C * weights if math.isfinite(C) else np.where(weights > 0, C, 0.0)


def _middle(y: Floats) -> float:
    return float(np.partition(y, len(y) // 2)[len(y) // 2])
