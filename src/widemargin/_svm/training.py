"""From data to a `Model`, for every formulation, and for any number of models on one kernel."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from .._native import _widemargin
from .._qp.solver import Options, Solver
from .._util.arrays import Floats, Indices, Matrix, count_rows, take_rows
from .._util.csr import Csr
from .._util.remote import RemoteRows
from ..kernels import Kernel
from ..kernels._forms import AnyKernel, is_python_callable
from .formulations import Formulation
from .model import Model
from .targets import Targets
from .warm_start import WarmStart


class Fit(NamedTuple):
    """A model, and its certificate over all of its problems."""

    model: Model
    sigmoids: Floats | None  # (2, pairs): Platt's A and B
    steps: Indices  # for each output
    # That of the first problem that fell short, as in `Solution`, or "no_margin" for a nu-SVC without one.
    status: str
    warning: str  # why the fit is not certified, and what to try. Empty if it is certified
    certificate: dict[str, Any]  # the `Report` of csrc/train/training.h


class Job(NamedTuple):
    """One model to train: see csrc/train/training.h."""

    targets: Targets
    formulation: Formulation
    start: WarmStart | None = None
    may_reduce_C: bool = True


def train(X: Any, kernel: AnyKernel, options: Options, job: Job) -> Fit:
    if isinstance(X, RemoteRows):
        assert isinstance(kernel, Kernel)
        rows = _widemargin.RemoteRows(_RemoteJob(X, kernel, options, job), kernel.terms())
        return _fit_of(X, kernel, job, rows.fit(options, 1, None, [job], 1, None)[0])
    with closing(Trainer(X, kernel, options)) as trainer:
        return trainer.fit([job], 1)[0]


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

    def fit(self, jobs: Sequence[Job], fits_left: int, path: _widemargin.Path | None = None) -> list[Fit]:
        """`fits_left` is how many like these are expected, with them. A path gives its one job a start."""
        if not self._solver:
            self._solver = _solver_for(self._X, self._kernel, self.options, jobs[0])
            self._solver.native.values_per_fit = self.values_per_fit
        self._solver.options = self.options
        results = self._solver.fit(jobs, fits_left, path)
        self.values_per_fit = self._solver.native.values_per_fit
        return [_fit_of(self._X, self._kernel, job, found) for job, found in zip(jobs, results, strict=True)]

    def stored_values(self, rows: Indices) -> Floats | None:
        """The kernel's values between these rows and all of X, if the fits so far have stored them in float64."""
        return self._solver.stored_values(rows, count_rows(self._X)) if self._solver else None


class _RemoteJob:
    """What the core calls to solve a job on a cluster: see csrc/train/training_rows.h."""

    def __init__(self, X: RemoteRows, kernel: Kernel, options: Options, job: Job) -> None:
        self.sample = X.sample
        self.fetch = X.__getitem__
        self._X = X
        self._kernel = kernel
        self._options = options
        self._job = job

    def solve(self, rescale: Callable[[Matrix], Matrix] | None, may_reduce_C: bool) -> dict[str, Any]:
        X = self._X.map(rescale) if rescale else self._X
        with _solver_for(X, self._kernel, self._options, self._job) as solver:
            return solver.train([self._job._replace(may_reduce_C=may_reduce_C)])[0]


def _solver_for(X: Any, kernel: AnyKernel, options: Options, job: Job) -> Solver:
    arguments = kernel, options, job.formulation.is_balanced, job.targets.outputs
    return X.solver(*arguments) if isinstance(X, RemoteRows) else Solver(X, *arguments)


def _fit_of(X: Any, kernel: AnyKernel, job: Job, found: dict[str, Any]) -> Fit:
    support = found["support"]
    arrays = found["class_sizes"], found["coefficients"], found["intercepts"]
    vectors = support_rows(X, kernel, support)
    model = Model.from_pairs(kernel, support, vectors, *arrays, job.formulation.is_balanced, found["weights"])
    return Fit(model, found["sigmoids"], found["steps"], found["status"], found["warning"], found["certificate"])


def support_rows(X: Any, kernel: AnyKernel, support: Indices) -> Any:
    if isinstance(kernel, str):
        return None
    rows = take_rows(X, support)
    return rows if is_python_callable(kernel) or isinstance(rows, Csr) else np.ascontiguousarray(rows, np.float64)
