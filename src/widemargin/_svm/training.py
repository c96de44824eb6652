"""From data to a `Model`, for every formulation."""

import functools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._native._widemargin import STATUSES
from .._qp.solver import Options, Solver
from .._util.arrays import Floats, Indices, take_rows
from .._util.csr import Csr
from .._util.remote import RemoteRows
from ..kernels import Linear
from ..kernels._forms import AnyKernel, is_python_callable
from .formulations import NU_SVC, Formulation
from .hard_margin import has_no_solution
from .model import Model
from .one_vs_one import pair_classes
from .probability import Calibration, calibration_of
from .report import Report
from .rescaling import Rescaling

# The model has a coefficient for each support vector and class, so at this count it takes a gigabyte at the very least.
MAX_CLASSES = 10_000
_NO_WEIGHT = "Invalid input - all samples have zero or negative weights."


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    report: Report
    sigmoids: Floats | None = None  # (2, pairs): Platt's A and B


@dataclass(frozen=True, eq=False)
class WarmStart:
    """Where a fit begins, in signs that are positive for each pair's first class. It need not be feasible."""

    coefficients: Floats  # as a model's, but with a column for every training row
    intercepts: Floats | None = None  # for pairs that there is no time to solve

    @classmethod
    def of(cls, model: Model, rows: int, scale: float = 1.0) -> Self:
        """From an earlier model on the same rows, and a factor on its coefficients."""
        coefficients = np.zeros((len(model.coefficients), rows))
        coefficients[:, model.support] = model.coefficients
        coefficients *= model.in_pair_signs(scale)
        return cls(coefficients, model.in_pair_signs(model.intercepts))


@dataclass(frozen=True, eq=False)
class Setup:
    """Everything about a fit but its data."""

    formulation: Formulation
    kernel: AnyKernel
    options: Options
    warm: WarmStart | None = None


@dataclass(frozen=True, eq=False)
class _Targets:
    weights: Floats
    y: Floats | None = None
    labels: Indices | None = None
    classes: int = 1
    calibration: Calibration | None = None
    wanted: np.ndarray | None = None  # a byte for each pair, if only some are to be solved


def train(X: Any, y: Floats, weights: Floats, setup: Setup) -> Fit:
    """Fits a model with one output. Rows whose weight is not positive are left out."""
    if not weights.max() > 0:
        raise ValueError(_NO_WEIGHT)
    return _or_rescaled(lambda X: _fit(X, _Targets(weights, y), setup), X, y, setup)


def train_classifier(
    X: Any, labels: Indices, weights: Floats, class_weights: Floats, setup: Setup, seed: int | None
) -> Fit:
    """Fits one function for each pair of classes. `labels` run from 0, and a class may have no weight.

    With a `seed` for their folds it fits probabilities too. Class weights scale C, and leave their priors alone.
    """
    classes = len(class_weights)
    if classes > MAX_CLASSES:
        raise ValueError(
            f"y has {classes} classes, and one-vs-one takes at most {MAX_CLASSES}. If these are the targets of a "
            "regression, use SVR."
        )
    combined = np.maximum(weights, 0) * np.maximum(class_weights, 0)[labels]
    _require_trainable(setup.formulation, np.bincount(labels, combined).astype(np.float64))
    labels = labels.astype(np.int64, copy=False)
    calibration = None
    if seed is not None:
        calibration = calibration_of(X, setup.kernel, labels, np.where(combined > 0, weights, 0.0), seed)
    if setup.warm and len(setup.warm.coefficients) != classes - 1:
        setup = replace(setup, warm=None)
    targets = _Targets(combined, None, labels, classes, calibration)
    return _or_rescaled(lambda X: _fit(X, targets, setup), X, np.array([0.0, 1.0]), setup)


def _or_rescaled(fit: Callable[[Any], Fit], X: Any, y: Floats, setup: Setup) -> Fit:
    """`fit(X)`, unless it is a linear fit that stalls on huge columns. Those are then rescaled."""
    formulation, kernel = setup.formulation, setup.kernel
    C = formulation.C if formulation.has_C else math.inf
    is_remote = isinstance(X, RemoteRows)
    may_rescale = isinstance(kernel, Linear) and formulation.is_balanced
    rescaling = Rescaling.of(X.sample() if is_remote else X, y, C) if may_rescale else None
    if not rescaling:
        return fit(X)
    rescaled = functools.cache(lambda: fit(X.map(rescaling.apply) if is_remote else rescaling.apply(X)))
    # A stall takes long, so it is foreseen from the size of the coefficients where that can be done.
    will_stall = rescaling.is_needed(C) and rescaling.is_needed(np.abs(rescaled().model.coefficients).max(initial=0))
    if not will_stall:
        with suppress(ValueError):  # rounding can make NuSVC's margin seem zero
            first = fit(X)
            if first.report.status not in ("stalled", "no_margin"):
                return first
    second = rescaled()
    report = replace(second.report, violation=math.inf, gap=math.inf, rescaled_columns=rescaling.columns.tolist())
    if report.status == "converged":
        report = replace(report, status="stalled")
    return Fit(rescaling.undo(second.model, support_rows(X, kernel, second.model.support)), report, second.sigmoids)


def _fit(X: Any, targets: _Targets, setup: Setup) -> Fit:
    formulation = setup.formulation
    kernel = setup.kernel
    classes = targets.classes
    is_hard = formulation.has_C and math.isinf(formulation.C)
    solver_on_X = X.solver if isinstance(X, RemoteRows) else functools.partial(Solver, X)
    with solver_on_X(kernel, setup.options, formulation.is_balanced, math.comb(classes, 2) or 1) as solver:
        # A stall is first taken as a sign that a hard margin has no solution, and only then as one of rounding.
        found = solver.train(targets, formulation, setup.warm, may_reduce_C=not is_hard)
        stalled = np.flatnonzero(found["statuses"] == STATUSES.index("stalled")).tolist() if is_hard else []
        if stalled:
            if any(_lacks_solution(X, targets, setup, output, found["support"]) for output in stalled):
                raise ValueError(formulation.no_solution())
            found = solver.train(targets, formulation, setup.warm, may_reduce_C=True)
    status = "converged"
    if found["uncertified"]:
        short = found["statuses"][found["statuses"] != 0]
        status = "no_margin" if STATUSES[short.max()] == "no_margin" else STATUSES[short[0]]
    if status == "no_margin" and formulation.needs_margin:
        raise ValueError(formulation.no_margin())
    support = found["support"]
    arrays = found["class_sizes"], found["coefficients"], found["intercepts"]
    model = Model.from_pairs(kernel, support, support_rows(X, kernel, support), *arrays, formulation.is_balanced)
    report = Report(found["steps"], status, squared_norms=found["squared_norms"], **found["certificate"])
    return Fit(model, report, found["sigmoids"])


def _lacks_solution(X: Any, targets: _Targets, setup: Setup, output: int, support: Indices) -> bool:
    rows, least, most = _hard_problem(targets, setup.formulation, output)
    if isinstance(X, RemoteRows):  # the coefficients have run off on rows that conflict, so those are enough
        kept = np.isin(rows, support)
        X = X[rows[kept]]
        rows = np.arange(np.count_nonzero(kept))
        least = least[kept]
        most = most[kept]
    return len(rows) > 0 and has_no_solution(X, setup.kernel, setup.options, rows, least, most)


def _hard_problem(targets: _Targets, formulation: Formulation, output: int) -> tuple[Indices, Floats, Floats]:
    """The rows of one output, and the least and the greatest value that its function may take on each."""
    if targets.y is not None:
        rows = np.flatnonzero(targets.weights > 0)
        return rows, targets.y[rows] - formulation.epsilon, targets.y[rows] + formulation.epsilon
    assert targets.labels is not None
    first, second = (side[output] for side in pair_classes(targets.classes))
    rows = np.flatnonzero((targets.weights > 0) & np.isin(targets.labels, (first, second)))
    is_first = targets.labels[rows] == first
    return rows, np.where(is_first, 1.0, -np.inf), np.where(is_first, np.inf, -1.0)


def _require_trainable(formulation: Formulation, class_weights: Floats) -> None:
    is_nu = formulation.svm_type == NU_SVC
    present = class_weights[class_weights > 0]
    hence = ", so the specified nu is infeasible" if is_nu else ""
    if len(present) == 0:
        raise ValueError(f"{_NO_WEIGHT.removesuffix('.')}{hence}.")
    if len(present) == 1:
        raise ValueError(f"Invalid input - all samples with positive weights belong to the same class{hence}.")
    if not is_nu:
        return
    largest = 2 * present.min() / (present.min() + present.max())
    if formulation.nu > largest * (1 + 1e-13):
        unit = 10.0 ** (math.floor(math.log10(largest)) - 3)  # shown to four digits, rounded down
        raise ValueError(
            f"The specified nu is infeasible: with classes of these sizes and weights the largest feasible value is "
            f"{math.floor(largest / unit * (1 + 1e-15)) * unit:.4g}, but nu={formulation.nu}."
        )


def support_rows(X: Any, kernel: AnyKernel, support: Indices) -> Any:
    if isinstance(kernel, str):
        return None
    rows = take_rows(X, support)
    return rows if is_python_callable(kernel) or isinstance(rows, Csr) else np.ascontiguousarray(rows, np.float64)
