"""From data to a `Model`, for every formulation."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from .._qp.problem import Problem
from .._qp.solver import Options, Solver
from .._util.arrays import Floats, Indices, take_rows
from .._util.csr import Csr
from ..kernels import Linear
from ..kernels._forms import AnyKernel, is_python_callable
from .formulations import DecisionFunction, Formulation, NuClassification
from .model import Model
from .one_vs_one import pair_terms
from .probability import CERTAIN, FOLDS, Calibration
from .report import Report
from .rescaling import Rescaling
from .stalls import resolve_stall

# Pairs are built and solved in batches of about this many variables, so that memory does not grow with their number.
_BATCH_VARIABLES = 2**18
_NO_WEIGHT = "Invalid input - all samples have zero or negative weights."


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    report: Report
    sigmoids: Floats | None = None  # (2, pairs): Platt's A and B


@dataclass(frozen=True, eq=False)
class WarmStart:
    """An earlier model on the same rows, and the factor to apply to its coefficients."""

    model: Model
    scale: float = 1.0

    def coefficients(self, count: int) -> Iterator[Floats]:
        """For each output, the coefficient of every training row, positive for a pair's first class."""
        model = self.model
        scale = model.in_pair_signs(self.scale)
        for positions, weights in pair_terms(model.class_sizes, model.coefficients):
            dense = np.zeros(count)
            dense[model.support[positions]] = scale * weights
            yield dense


@dataclass(frozen=True, eq=False)
class Setup:
    """Everything about a fit but its data."""

    formulation: Formulation
    kernel: AnyKernel
    options: Options
    warm: WarmStart | None = None


def solve_functions(
    solver: Solver, formulation: Formulation, problems: list[Problem], class_of: Indices | None = None
) -> list[DecisionFunction]:
    solutions = solver.solve(problems, class_of)
    return [
        resolve_stall(solver, formulation, p, s) if s.status == "stalled" else formulation.decision_function(p, s)
        for p, s in zip(problems, solutions, strict=True)
    ]


def train(X: Any, y: Floats, weights: Floats, setup: Setup) -> Fit:
    """Fits a model with one output. Rows whose weight is not positive are left out."""
    formulation, kernel, options, warm = setup.formulation, setup.kernel, setup.options, setup.warm
    rows = np.flatnonzero(weights > 0)
    if len(rows) == 0:
        raise ValueError(_NO_WEIGHT)
    start = next(warm.coefficients(len(y)))[rows] if warm else None
    problem = formulation.dual_problem(rows, y[rows], weights[rows], options.tol, start)

    def fit(X: Any) -> Fit:
        with Solver(X, kernel, options, balanced=formulation.is_balanced) as solver:
            (function,) = solve_functions(solver, formulation, [problem])
        report = Report()
        report.add(function)
        used = np.flatnonzero(function.coefficients)
        support, coefficients = rows[used], function.coefficients[None, used]
        vectors, sizes = _vectors(X, kernel, support), np.array([len(used)])
        model = Model(kernel, support, vectors, sizes, coefficients, np.array([function.bias]), formulation.is_balanced)
        return Fit(model, report)

    return _or_rescaled(fit, X, y, setup)


def train_classifier(
    X: Any, labels: Indices, weights: Floats, class_weights: Floats, setup: Setup, seed: int | None
) -> Fit:
    """Fits one function for each pair of classes. `labels` run from 0, and a class may have no weight.

    With a `seed` for their folds it fits probabilities too. Class weights scale C, and leave their priors alone.
    """
    combined, classes = np.maximum(weights, 0) * class_weights[labels], len(class_weights)
    calibration = None if seed is None else Calibration(labels, np.where(combined > 0, weights, 0.0), seed)
    if setup.warm and len(setup.warm.model.class_sizes) != classes:
        setup = replace(setup, warm=None)
    return _or_rescaled(
        lambda X: _train_pairs(X, labels, classes, combined, setup, calibration), X, np.array([0.0, 1.0]), setup
    )


def _or_rescaled(fit: Callable[[Any], Fit], X: Any, y: Floats, setup: Setup) -> Fit:
    """`fit(X)`, unless it is a linear fit that stalls on huge columns. Those are then rescaled."""
    formulation, kernel = setup.formulation, setup.kernel
    C = getattr(formulation, "C", math.inf)
    rescaling = Rescaling.of(X, y, C) if isinstance(kernel, Linear) and formulation.is_balanced else None
    if not rescaling:
        return fit(X)
    rescaled = functools.cache(lambda: fit(rescaling.apply(X)))
    # A stall takes long, so it is foreseen from the size of the coefficients where that can be done.
    if not (rescaling.is_needed(C) and rescaling.is_needed(np.abs(rescaled().model.coefficients).max(initial=0))):
        with suppress(ValueError):  # rounding can make NuSVC's margin seem zero
            if (first := fit(X)).report.status != "stalled":
                return first
    second = rescaled()
    report = replace(second.report, violation=math.inf, gap=math.inf, rescaled_columns=rescaling.columns.tolist())
    report.status = "stalled" if report.status == "converged" else report.status
    return Fit(rescaling.undo(second.model, _vectors(X, kernel, second.model.support)), report, second.sigmoids)


def _train_pairs(
    X: Any, labels: Indices, classes: int, weights: Floats, setup: Setup, calibration: Calibration | None
) -> Fit:
    formulation, kernel, options, warm = setup.formulation, setup.kernel, setup.options, setup.warm
    class_of = np.where(weights > 0, labels, -1)
    members = [np.flatnonzero(class_of == c) for c in range(classes)]
    _require_trainable(formulation, [weights[rows].sum() for rows in members if len(rows)])
    pairs = list(combinations(range(classes), 2))
    is_solved = [len(members[i]) > 0 and len(members[j]) > 0 for i, j in pairs]

    def problems() -> Iterator[Problem]:
        starts = warm.coefficients(len(labels)) if warm else [None] * len(pairs)
        for (i, j), wanted, start in zip(pairs, is_solved, starts, strict=True):
            if wanted:
                rows = np.concatenate([members[i], members[j]])
                y = np.ones(len(rows))
                y[len(members[i]) :] = -1
                yield formulation.dual_problem(
                    rows, y, weights[rows], options.tol, None if start is None else start[rows]
                )

    report, terms, biases, fitted_sigmoids = Report(), [], [], []
    shared = class_of if classes > 2 else None
    rounds = 1 + FOLDS if calibration else 1
    with Solver(X, kernel, options, balanced=True, problems=sum(is_solved) * rounds) as solver:
        for batch in _batches(problems(), _BATCH_VARIABLES // rounds):
            functions = solve_functions(solver, formulation, batch, shared)
            for function in functions:
                report.add(function)
                used = np.flatnonzero(function.coefficients != 0)
                terms.append((function.rows[used], function.coefficients[used]))
                biases.append(function.bias)
            if calibration:
                fitted_sigmoids += calibration.fit(solver, functions, shared, report)

    # A class with no weight loses each of its pairs by a constant score.
    intercepts = np.array([1.0 if len(members[i]) else -1.0 for i, _ in pairs])
    intercepts[is_solved] = biases
    steps, sigmoids = np.zeros(len(pairs), np.int64), np.zeros((2, len(pairs)))
    steps[is_solved] = report.steps
    report.steps = steps.tolist()
    if calibration:
        sigmoids[1] = -CERTAIN * intercepts  # certainty, for programs that do not know that the class has no weight
        sigmoids[:, is_solved] = np.transpose(fitted_sigmoids)
    solved_pairs = [pair for pair, wanted in zip(pairs, is_solved, strict=True) if wanted]
    support, coefficients = _dual_coef_layout(labels, members, solved_pairs, terms)
    sizes = np.bincount(labels[support], minlength=classes)
    model = Model.from_pairs(kernel, support, _vectors(X, kernel, support), sizes, coefficients, intercepts)
    return Fit(model, report, sigmoids if calibration else None)


def _require_trainable(formulation: Formulation, class_weights: list[float]) -> None:
    hence = ", so the specified nu is infeasible" if isinstance(formulation, NuClassification) else ""
    if not class_weights:
        raise ValueError(f"{_NO_WEIGHT.removesuffix('.')}{hence}.")
    if len(class_weights) == 1:
        raise ValueError(f"Invalid input - all samples with positive weights belong to the same class{hence}.")
    largest = 2 * min(class_weights) / (min(class_weights) + max(class_weights))
    if isinstance(formulation, NuClassification) and formulation.nu > largest * (1 + 1e-14):
        unit = 10.0 ** (math.floor(math.log10(largest)) - 3)  # shown to four digits, rounded down
        raise ValueError(
            f"The specified nu is infeasible: with classes of these sizes and weights the largest feasible value is "
            f"{math.floor(largest / unit * (1 + 1e-15)) * unit:.4g}, but nu={formulation.nu}."
        )


def _batches(problems: Iterable[Problem], variables: int) -> Iterator[list[Problem]]:
    batch, size = [], 0
    for problem in problems:
        batch.append(problem)
        size += len(problem.rows)
        if size >= variables:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _dual_coef_layout(
    labels: Indices, members: list[Indices], pairs: list[tuple[int, int]], terms: list[tuple[Indices, Floats]]
) -> tuple[Indices, Floats]:
    """The support vectors grouped by class, and their coefficients with one row for each other class."""
    is_support = np.zeros(len(labels), bool)
    for rows, _ in terms:
        is_support[rows] = True
    support = np.concatenate([rows[is_support[rows]] for rows in members])
    position = np.zeros(len(labels), np.int64)
    position[support] = np.arange(len(support))
    coefficients = np.zeros((len(members) - 1, len(support)))
    for (i, j), (rows, values) in zip(pairs, terms, strict=True):
        coefficients[np.where(labels[rows] == i, j - 1, i), position[rows]] = values
    return support, coefficients


def _vectors(X: Any, kernel: AnyKernel, support: Indices) -> Any:
    if isinstance(kernel, str):
        return None
    rows = take_rows(X, support)
    return rows if is_python_callable(kernel) or isinstance(rows, Csr) else np.ascontiguousarray(rows, np.float64)
