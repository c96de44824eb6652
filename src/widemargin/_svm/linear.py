"""Linear models whose intercept is one more penalised weight: their problem, its solution, and their scores."""

import math
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._native._widemargin import fit_linear_model, linear_scores
from .._native.threads import thread_count
from .._qp.solution import Status
from .._qp.solver import Options
from .._util.arrays import Floats, Indices, as_matrix, is_scipy_sparse, require_finite, stored_values
from .._util.csr import MAX_COLUMNS, Csr
from .._util.progress import ProgressBar
from .._util.remote import RemoteRows

# A `Matrix` whose values and indices the core has yet to check. If sparse it may be float32, and in any order.
UncheckedMatrix: TypeAlias = Any

# On so few entries a step costs far less than the call does, so further digits are had for nothing.
_TINY_ENTRIES, _TINY_TOL = 1024, 1e-12


def as_unchecked_matrix(X: Any) -> UncheckedMatrix:
    """A two-dimensional array or SciPy matrix for the core, with neither a copy nor a pass if its form allows."""
    if isinstance(X, RemoteRows):
        return X
    is_float = X.dtype in (np.float64, np.float32)
    if 0 in X.shape or not is_scipy_sparse(X):
        return X if is_float and X.size and X.flags.aligned else as_matrix(X)
    X = X.tocsr()
    is_consistent = len(X.indptr) == X.shape[0] + 1 and X.indptr[-1] <= len(X.indices) == len(X.data)
    if not is_consistent or X.shape[1] > MAX_COLUMNS:
        return as_matrix(X)
    return Csr(X.indptr, X.indices, X.data if is_float else X.data.astype(np.float64), X.shape[1])


@dataclass(frozen=True)
class Objective:
    constant: float  # the feature whose weight gives the intercept, or zero for none
    squared: bool = False
    l1: bool = False
    crammer_singer: bool = False


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """A row whose score falls short of p by u has the loss upper (u - epsilon) or lower (u + epsilon), whichever is
    positive. A squared loss has the square of the bracket.

    With `labels` there is a model for each class. In its own, a row has p and its bounds mirrored, and those multiplied
    by the class's weight. With `targets` there is a model for each of their rows, which is its p. If those are
    classifiers, each has a class weight for the rows whose p is 1, and a rest weight for the others.
    """

    p: Floats
    lower: Floats
    upper: Floats
    epsilon: float = 0.0
    labels: Indices | None = None
    class_weights: Floats | None = None
    targets: Floats | None = None
    rest_weights: Floats | None = None

    @property
    def models(self) -> int:
        if self.targets is not None:
            return len(self.targets)
        return 1 if self.class_weights is None else len(self.class_weights)


def classification_problem(labels: Indices, C: Floats, class_weights: Floats, crammer_singer: bool) -> LinearProblem:
    """C has an item for each row."""
    if len(class_weights) == 2:
        # Crammer and Singer's two models are opposites. Their difference is the hinge's model at twice the C.
        bound = C * (class_weights * [-1, 1] * (2 if crammer_singer else 1)).take(labels)
        return LinearProblem(2.0 * labels - 1, np.minimum(bound, 0), np.maximum(bound, 0))
    lower = -C * class_weights[labels] if crammer_singer else -C
    return LinearProblem(np.full(len(C), -1.0), lower, np.zeros(len(C)), 0.0, labels, class_weights)


class Outcome(NamedTuple):
    """How one problem has ended."""

    status: Status
    steps: int
    objective: float
    gap: float
    error: float  # the least tol that it meets


@dataclass(frozen=True, eq=False)
class LinearFit:
    weights: Floats  # (features + 1, models), with the constant's last
    outcomes: list[Outcome]  # for each model, or one for Crammer and Singer's

    @property
    def status(self) -> Status:
        """That of the first problem that fell short."""
        return next((each.status for each in self.outcomes if each.status != "converged"), "converged")

    @property
    def error(self) -> float:
        return max(each.error for each in self.outcomes)

    def of_model(self, m: int) -> "LinearFit":
        return LinearFit(self.weights[:, m : m + 1], self.outcomes[m : m + 1])

    def warning(self, options: Options) -> str | None:
        """Why the fit is not certified, and what to try. None if it is."""
        if self.status == "converged":
            return None
        reached = f"The duality gap certifies a tolerance of {self.error:.3g}, and tol={options.tol:g}."
        if self.status == "stalled":
            return (
                f"Solver stalled: float64 cannot resolve this problem to tol. {reached} The model is the best that was "
                "found. Scale the features (for example with StandardScaler), lower C, or raise tol."
            )
        return (
            f"Solver failed to converge within {self.status}={getattr(options, self.status)}. {reached} "
            f"Raise {self.status}, or lower C."
        )


def fit_linear(
    X: UncheckedMatrix,
    problem: LinearProblem,
    objective: Objective,
    options: Options,
    start: Floats | None,
    duals: Floats | None = None,
) -> LinearFit:
    """Solves each problem to `tol`, as csrc/linear/certificate.h has it.

    `start` has weights, and may be overwritten. `duals` has a start within its box for each model, and is overwritten.
    """
    used = _columns_in_use(X)
    if used is None:
        return _fit_all_columns(X, problem, objective, options, start, duals)
    # An empty column's weight is zero, and would only lengthen every step.
    places = np.empty(X.shape[1], np.int32)
    places[used] = np.arange(len(used))
    narrow = Csr(X.indptr, places[X.indices], X.data, len(used))
    kept = np.append(used, X.shape[1])
    fit = _fit_all_columns(narrow, problem, objective, options, None if start is None else start[kept], duals)
    weights = np.zeros((X.shape[1] + 1, problem.models))
    weights[kept] = fit.weights
    return replace(fit, weights=weights)


def _columns_in_use(X: UncheckedMatrix) -> Indices | None:
    """Those of a sparse X that has fewer entries than columns. Indices out of range are left for the core to refuse."""
    if not (isinstance(X, Csr) and 0 < len(X.indices) < X.shape[1]):
        return None
    if X.indices.min() < 0 or X.indices.max() >= X.shape[1]:
        return None
    is_used = np.zeros(X.shape[1], bool)
    is_used[X.indices] = True
    return np.flatnonzero(is_used)


def _fit_all_columns(
    X: UncheckedMatrix,
    problem: LinearProblem,
    objective: Objective,
    options: Options,
    start: Floats | None,
    duals: Floats | None,
) -> LinearFit:
    weights = np.zeros((X.shape[1] + 1, problem.models)) if start is None else start
    count = 1 if objective.crammer_singer else problem.models
    is_remote = isinstance(X, RemoteRows)
    entries = math.prod(X.shape) if is_remote else stored_values(X).size
    with (
        X.connect(()) if is_remote else nullcontext(X) as rows,
        closing(ProgressBar(options.tol, count, "gap")) if options.verbose else nullcontext() as bar,
    ):

        def poll(error: float, finished: int) -> None:
            if options.callback:
                options.callback()
            if bar:
                bar.update(error, finished)

        found = fit_linear_model(
            rows,
            problem,
            objective,
            weights,
            thread_count(options.n_jobs),
            options.seconds_left(),
            poll if bar or options.callback else None,
            tol=min(options.tol, _TINY_TOL) if entries <= _TINY_ENTRIES else options.tol,
            is_warm=start is not None,
            max_steps=min(options.max_iter, 2**62),
            duals=duals,
        )
        share = 0.5 if objective.crammer_singer and problem.models == 1 else 1.0
        outcomes = []
        for ending, steps, primal, dual, error in found:
            gap = max(primal - max(dual, 0), 0)  # no objective is below zero
            outcomes.append(
                Outcome("converged" if error <= options.tol else ending, steps, share * primal, share * gap, error)
            )
        fit = LinearFit(weights, outcomes)
        if bar:
            bar.update(min(fit.error, 1.0), count)
    if not (math.isfinite(sum(each.objective for each in outcomes)) and np.isfinite(weights).all()):
        raise ValueError("The objective is too large for float64. Scale the features and the targets, or lower C.")
    return fit


def scores_of(X: UncheckedMatrix, coef: Any, intercept: Any, threads: int, *, best: bool = False) -> np.ndarray:
    """X @ coef.T + intercept, with a column for each model, or with `best` the column of each row's highest score."""
    coef = np.atleast_2d(np.asarray(coef, np.float64))
    if coef.shape[1:] != X.shape[1:]:
        raise ValueError(f"coef_ has shape {coef.shape}, but X has {X.shape[1]} features.")
    intercepts = np.empty(len(coef))
    intercepts[:] = intercept
    if not (coef.flags.forc and coef.flags.aligned):
        coef = coef.copy("K")
    result, is_finite = linear_scores(X, coef, intercepts, best, threads)
    if not is_finite:  # which any NaN or infinity in X brings about
        require_finite(stored_values(X), "X")
    return result
