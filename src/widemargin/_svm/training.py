"""From data to a `Model`, for every formulation, and for any number of models on one kernel."""

import functools
import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._native._widemargin import STATUSES
from .._qp.solver import Options, Solver
from .._util.arrays import Floats, Indices, take_rows
from .._util.csr import Csr
from .._util.remote import RemoteRows
from ..kernels import Linear
from ..kernels._forms import AnyKernel, is_python_callable
from .formulations import Formulation
from .hard_margin import has_no_solution
from .model import Model
from .one_vs_one import pair_classes
from .report import Report
from .rescaling import Rescaling
from .targets import Targets
from .warm_start import WarmStart

_LABELS = np.array([0.0, 1.0])  # which stand for a classifier's targets where only their spread matters


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    report: Report
    sigmoids: Floats | None = None  # (2, pairs): Platt's A and B


class Job(NamedTuple):
    """One model to train: see csrc/train/training.h."""

    targets: Targets
    formulation: Formulation
    start: WarmStart | None = None
    may_reduce_C: bool = True


def train(X: Any, kernel: AnyKernel, options: Options, job: Job) -> Fit:
    with closing(Trainer(X, kernel, options)) as trainer:
        return trainer.fit(job)


class Trainer:
    """Fits models of one type on the rows of X. Their kernel is prepared once, and its values are stored if that pays.

    `options` may be replaced between fits. `values_per_fit` is what the last one computed, if it had to.
    """

    def __init__(self, X: Any, kernel: AnyKernel, options: Options, values_per_fit: int = 0) -> None:
        self.options = options
        self.values_per_fit = values_per_fit
        self._X = X
        self._kernel = kernel
        self._solver: Solver | None = None

    def close(self) -> None:
        if self._solver:
            self._solver.close()

    def fit(self, job: Job, fits_left: int = 1) -> Fit:
        """`fits_left` is how many like it are expected, with this one."""
        return self._fit_or_rescale(job, fits_left) if self._may_rescale(job) else self._solve([job], fits_left)[0]

    def fit_all(self, jobs: Sequence[Job], fits_left: int) -> list[Fit]:
        """Side by side, after a first one has shown what storing the kernel's values would save."""
        if any(self._may_rescale(job) and Rescaling.of(*self._scales_of(job)) for job in jobs):
            return [self.fit(job) for job in jobs]
        fits = [] if self._solver else self._solve(jobs[:1], fits_left)
        rest = jobs[len(fits) :]
        return fits + self._solve(rest, fits_left - len(fits)) if rest else fits

    def _may_rescale(self, job: Job) -> bool:
        return isinstance(self._kernel, Linear) and job.formulation.is_balanced

    def _scales_of(self, job: Job) -> tuple[Any, Floats, float]:
        """The rows, the targets and the bound, from which a `Rescaling` follows."""
        X = self._X.sample() if isinstance(self._X, RemoteRows) else self._X
        return X, _LABELS if job.targets.y is None else job.targets.y, job.formulation.bound

    def _fit_or_rescale(self, job: Job, fits_left: int) -> Fit:
        """The fit on the rows as they are, unless that stalls on their huge columns."""
        X = self._X
        scales = self._scales_of(job)
        find_rescaling = functools.cache(lambda: Rescaling.of(*scales))

        @functools.cache
        def rescaled(rescaling: Rescaling) -> Fit:
            rows = X.map(rescaling.apply) if isinstance(X, RemoteRows) else rescaling.apply(X)
            with closing(Trainer(rows, self._kernel, self.options)) as trainer:
                return trainer._solve([job], 1)[0]

        # A stall takes long, so it is foreseen from the size of the coefficients where that can be done.
        rescaling = find_rescaling() if Rescaling.may_be_needed(*scales) else None
        will_stall = (
            rescaling
            and rescaling.is_needed(job.formulation.bound)
            and rescaling.is_needed(np.abs(rescaled(rescaling).model.coefficients).max(initial=0))
        )
        if not will_stall:
            try:
                first = self._solve([job], fits_left)[0]
                if first.report.status not in ("stalled", "no_margin") or not find_rescaling():
                    return first
            except ValueError:  # rounding can make NuSVC's margin seem zero
                if not find_rescaling():
                    raise
        rescaling = find_rescaling()
        assert rescaling is not None
        second = rescaled(rescaling)
        report = replace(second.report, violation=math.inf, gap=math.inf, rescaled_columns=rescaling.columns.tolist())
        if report.status == "converged":
            report = replace(report, status="stalled")
        vectors = support_rows(X, self._kernel, second.model.support)
        return Fit(rescaling.undo(second.model, vectors), report, second.sigmoids)

    def _solve(self, jobs: Sequence[Job], fits_left: int) -> list[Fit]:
        if not self._solver:
            solver_on_X = self._X.solver if isinstance(self._X, RemoteRows) else functools.partial(Solver, self._X)
            first = jobs[0]
            self._solver = solver_on_X(self._kernel, self.options, first.formulation.is_balanced, first.targets.outputs)
        solver = self._solver
        solver.options = self.options
        if self.values_per_fit:
            solver.store_if_worthwhile(fits_left * self.values_per_fit)
        # A stall is first taken as a sign that a hard margin has no solution, and only then as one of rounding.
        results = solver.train([job._replace(may_reduce_C=not job.formulation.is_hard) for job in jobs])
        fits = []
        for job, found in zip(jobs, results, strict=True):
            if job.formulation.is_hard and STATUSES.index("stalled") in found["statuses"]:
                self._require_solutions(job, found)
                found = solver.train([job])[0]
            fits.append(self._fit_of(job.formulation, found))
        if not solver.is_stored:
            self.values_per_fit = fits[-1].report.kernel_values
        return fits

    def _fit_of(self, formulation: Formulation, found: dict[str, Any]) -> Fit:
        status = "converged"
        if found["uncertified"]:
            short = found["statuses"][found["statuses"] != 0]
            status = "no_margin" if STATUSES[short.max()] == "no_margin" else STATUSES[short[0]]
        if status == "no_margin" and formulation.needs_margin:
            raise ValueError(formulation.no_margin())
        support = found["support"]
        vectors = support_rows(self._X, self._kernel, support)
        arrays = found["class_sizes"], found["coefficients"], found["intercepts"]
        model = Model.from_pairs(self._kernel, support, vectors, *arrays, formulation.is_balanced)
        report = Report(found["steps"], status, squared_norms=found["squared_norms"], **found["certificate"])
        return Fit(model, report, found["sigmoids"])

    def _require_solutions(self, job: Job, found: dict[str, Any]) -> None:
        """Raises if an output of a hard margin has stalled because it has no solution."""
        for output in np.flatnonzero(found["statuses"] == STATUSES.index("stalled")).tolist():
            X = self._X
            rows, least, most = _hard_problem(job, output)
            if isinstance(X, RemoteRows):  # the coefficients have run off on rows that conflict, so those are enough
                kept = np.isin(rows, found["support"])
                X = X[rows[kept]]
                rows = np.arange(np.count_nonzero(kept))
                least = least[kept]
                most = most[kept]
            if len(rows) > 0 and has_no_solution(X, self._kernel, self.options, rows, least, most):
                raise ValueError(job.formulation.no_solution())


def _hard_problem(job: Job, output: int) -> tuple[Indices, Floats, Floats]:
    """The rows of one output, and the least and the greatest value that its function may take on each."""
    targets = job.targets
    if targets.y is not None:
        rows = np.flatnonzero(targets.weights > 0)
        return rows, targets.y[rows] - job.formulation.epsilon, targets.y[rows] + job.formulation.epsilon
    assert targets.labels is not None
    first, second = (side[output] for side in pair_classes(targets.classes))
    rows = np.flatnonzero((targets.weights > 0) & np.isin(targets.labels, (first, second)))
    is_first = targets.labels[rows] == first
    return rows, np.where(is_first, 1.0, -np.inf), np.where(is_first, np.inf, -1.0)


def support_rows(X: Any, kernel: AnyKernel, support: Indices) -> Any:
    if isinstance(kernel, str):
        return None
    rows = take_rows(X, support)
    return rows if is_python_callable(kernel) or isinstance(rows, Csr) else np.ascontiguousarray(rows, np.float64)
