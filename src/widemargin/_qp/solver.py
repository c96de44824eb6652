"""The core's solver, bound to one kernel and one data set."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._native import _widemargin
from .._util.arrays import Indices, take_rows, used_columns
from .._util.progress import ProgressBar
from .._util.threads import thread_count
from ..kernels import Kernel, Linear
from ..kernels._forms import AnyKernel, call_kernel
from .problem import Problem
from .solution import Solution


@dataclass(frozen=True)
class Options:
    """How to solve. `max_time` runs from the moment that these are made."""

    tol: float = 1e-3
    max_iter: int = -1
    max_time: float | None = None
    shrinking: bool = True
    cache_size: float = 200
    n_jobs: int | None = None
    verbose: bool = False
    # Without this, rows that cannot affect the certificate keep the gradient that float32 gave them.
    exact_gradient: bool = False
    # Called at intervals during a solve, on the calling thread. An exception from it cancels the solve.
    callback: Callable[[], None] | None = None
    started: float = field(default_factory=time.monotonic)

    def seconds_left(self) -> float:
        return math.inf if self.max_time is None else self.started + self.max_time - time.monotonic()


class Solver:
    """Solves any number of problems on the rows of X, which is prepared once. Use it in a `with` block.

    `balanced` promises that every problem's coefficients sum to zero. `problems` is how many the progress bar expects.
    """

    def __init__(self, X: Any, kernel: AnyKernel, options: Options, *, balanced: bool, problems: int = 1) -> None:
        self.X = X
        self.kernel = kernel
        self.options = options
        self._threads = thread_count(options.n_jobs)
        self._native = _bind_kernel(kernel, X, balanced, self._threads)
        self._bar = ProgressBar(options.tol, problems) if options.verbose else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.close()

    def _poll(self, violation: float, finished: int) -> None:
        if self.options.callback:
            self.options.callback()
        if self._bar:
            self._bar.update(violation, finished)

    def solve(self, problems: Sequence[Problem], class_of: Indices | None = None) -> list[Solution]:
        """Solves the problems side by side, within one memory budget.

        If each consists of two whole classes, `class_of` (each row's class, or -1) lets them share kernel values.
        """
        options = self.options
        found = self._native.solve(
            problems,
            class_of,
            self._threads,
            options.seconds_left(),
            self._poll if self._bar or options.callback else None,
            max_steps=min(options.max_iter, 2**62),
            shrinking=options.shrinking,
            exact_gradient=options.exact_gradient,
            cache_bytes=options.cache_size * 2.0**20,
        )
        if self._bar:
            self._bar.finish_batch(max(fields["violation"] for fields in found), len(found))
        return [
            Solution(
                **fields,
                p=problem.p,
                lower=problem.lower,
                upper=problem.upper,
                epsilon=problem.epsilon,
                groups=None if problem.split is None else np.arange(len(problem.p)) >= problem.split,
            )
            for problem, fields in zip(problems, found, strict=True)
        ]


def _bind_kernel(kernel: AnyKernel, X: Any, balanced: bool, threads: int) -> _widemargin.Kernel:
    if isinstance(kernel, Kernel):
        data = used_columns(X)[0] if isinstance(kernel, Linear) else X
        return _widemargin.Kernel.from_formula(data, kernel.terms(), balanced, threads)
    if isinstance(kernel, str):
        return _widemargin.Kernel.from_matrix(X)
    return _widemargin.Kernel.from_callback(lambda i, j: call_kernel(kernel, take_rows(X, i), take_rows(X, j)))
