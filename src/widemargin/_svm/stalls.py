"""After the solver has stalled: an error if the problem has no solution, and otherwise the best model."""

from dataclasses import replace

import numpy as np

from .._qp.problem import Problem
from .._qp.solution import Solution, duality_gap, multipliers, slopes
from .._qp.solver import Solver
from .._util.arrays import Floats, Matrix, used_columns
from .._util.csr import Csr
from ..kernels import Kernel, Linear, Polynomial
from .formulations import DecisionFunction, Formulation

# Scores that are uncertain by more than this share of the targets' range make a poor model.
_NOISY = 1e-2
_MOST_REDUCTIONS_OF_C = 4


def resolve_stall(solver: Solver, formulation: Formulation, problem: Problem, stalled: Solution) -> DecisionFunction:
    # Every further solve begins at zero: the start belongs to this box, and has led to the stall.
    problem = replace(problem, start=None, start_gradient=None, start_error=None)
    if _is_unlimited(problem) and _has_no_solution(solver, problem):
        raise ValueError(formulation.no_solution())
    spread = float(np.ptp(problem.p))
    if spread == 0:  # the box only sets the scale of the scores, so a smaller one is no easier
        return formulation.decision_function(problem, stalled)

    # Rounding grows with the coefficients. A smaller C may give a model that is better even by the measure of this one.
    largest = float(np.abs(stalled.coefficients).max())
    finite = replace(problem, lower=_finite(problem.lower, largest), upper=_finite(problem.upper, largest))
    best = problem, stalled
    smaller, solution = finite, stalled
    for _ in range(_MOST_REDUCTIONS_OF_C):
        noise = min(solution.violation, 10 * solution.rounding) + solution.rounding
        if not noise > _NOISY * spread or not solution.coefficients.any():
            break
        used = np.abs(solution.coefficients).max() / (smaller.upper - smaller.lower).max()
        smaller = _scaled(smaller, used * _NOISY * spread / noise / 4)
        (solution,) = solver.solve([smaller])
        if not _worst_primal(finite, solution) >= _worst_primal(finite, best[1]):
            best = smaller, solution
    smaller, solution = best
    if solution is stalled:
        return formulation.decision_function(problem, stalled)

    # Whatever it reached in its own box, it does not solve this problem, so its status and certificate must say so.
    solution = replace(solution, status="stalled", rounding=stalled.rounding, steps=stalled.steps + solution.steps)
    judged, level = replace(solution, lower=problem.lower, upper=problem.upper), _multiplier_of_each(solution)
    up, down = slopes(judged)
    violation = float((up - level).max() + (level - down).max())
    return replace(
        formulation.decision_function(smaller, solution), violation=violation, gap=duality_gap(judged, level)
    )


def _is_unlimited(problem: Problem) -> bool:
    return bool(np.isinf(problem.upper).any() or np.isinf(problem.lower).any())


def _finite(bounds: Floats, size: float) -> Floats:
    return np.where(np.isinf(bounds), np.sign(bounds) * size, bounds)


def _scaled(problem: Problem, factor: float) -> Problem:
    totals = problem.totals[0] * factor, problem.totals[1] * factor
    return replace(problem, lower=problem.lower * factor, upper=problem.upper * factor, totals=totals)


def _multiplier_of_each(solution: Solution) -> Floats:
    found = multipliers(solution)
    return np.where(False if solution.groups is None else solution.groups, found[-1], found[0])


def _worst_primal(problem: Problem, solution: Solution) -> float:
    """The problem's primal objective at the solution's model, plus a bound on its rounding error."""
    excess = solution.gradient - _multiplier_of_each(solution)
    beyond = np.maximum(np.abs(excess) - problem.epsilon, 0) * np.where(excess > 0, problem.upper, -problem.lower)
    doubt = solution.gradient_error * (problem.upper - problem.lower) / 8
    squared_norm = abs((solution.coefficients * (solution.p - solution.gradient)).sum())
    budget = sum(level * total for level, total in zip(multipliers(solution), problem.totals, strict=False))
    return float(squared_norm / 2 + (beyond + doubt).sum() + budget)


def _has_no_solution(solver: Solver, problem: Problem) -> bool:
    """Whether a problem with infinite C, on which the solver has stalled, is unbounded and not merely ill-scaled."""
    if not isinstance(solver.kernel, Kernel):
        return _diverges(solver, problem)
    factors = [factor for weight, product in solver.kernel.terms() if weight > 0 for factor in product]
    if any(family in ("rbf", "laplacian", "chi2") and gamma > 0 for family, gamma, _, _ in factors):
        return _has_conflicting_duplicates(solver.X, problem)  # these kernels fit any distinct rows
    kernel, X = solver.kernel, used_columns(solver.X[problem.rows])[0]
    if not isinstance(kernel, Linear | Polynomial) or getattr(kernel, "coef0", 0) < 0:
        return _diverges(solver, problem)
    # The functions of these kernels are the same on rescaled features, where float64 can tell.
    if isinstance(X, Csr):
        sizes = np.zeros(X.columns)
        np.maximum.at(sizes, X.indices, np.abs(X.data))
        X = replace(X, data=X.data * (1 / np.where(sizes > 0, sizes, 1.0))[X.indices])
    else:
        X = X - X.mean(axis=0, dtype=np.float64) if isinstance(kernel, Linear) or kernel.coef0 > 0 else X
        sizes = np.abs(X).max(axis=0).astype(np.float64)
        X = X * (1 / np.where(sizes > 0, sizes, 1.0))
    if isinstance(kernel, Polynomial):
        kernel = Polynomial(kernel.degree, float(kernel.gamma > 0), float(kernel.coef0 > 0))
    with Solver(X, kernel, replace(solver.options, verbose=False), balanced=True) as rescaled:
        return _diverges(rescaled, replace(problem, rows=np.arange(len(problem.rows))))


def _diverges(solver: Solver, problem: Problem) -> bool:
    """Whether the coefficients grow until rounding swamps even a very loose tolerance."""
    spread = float(np.ptp(problem.p))
    (solution,) = solver.solve([replace(problem, tol=_NOISY * spread, relative=False)])
    return solution.status == "stalled" and solution.objective != 0


def _has_conflicting_duplicates(X: Matrix, problem: Problem) -> bool:
    """Whether two equal rows ask for values that no function gives."""
    X = X[problem.rows]
    if isinstance(X, Csr):
        X = X.where(X.data != 0)
        spans = zip(X.indptr[:-1], X.indptr[1:], strict=True)
        keys = np.array([X.indices[a:b].tobytes() + X.data[a:b].tobytes() for a, b in spans], dtype=object)
        distinct_row = np.unique(keys, return_inverse=True)[1]
    else:
        distinct_row = np.unique(X, axis=0, return_inverse=True)[1].ravel()
    # A row that can rise without limit needs f >= p - epsilon, and one that can fall needs f <= p + epsilon.
    floor, ceiling = np.full(len(distinct_row), -np.inf), np.full(len(distinct_row), np.inf)
    np.maximum.at(floor, distinct_row, np.where(np.isinf(problem.upper), problem.p - problem.epsilon, -np.inf))
    np.minimum.at(ceiling, distinct_row, np.where(np.isinf(problem.lower), problem.p + problem.epsilon, np.inf))
    return bool((floor > ceiling).any())
