"""The core's solver, bound to one kernel and one data set."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._native import _widemargin
from .._native.threads import thread_count
from .._util.arrays import Floats, Indices, count_rows, take_rows
from .._util.progress import ProgressBar
from ..kernels import Kernel
from ..kernels._forms import AnyKernel, call_kernel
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
    # With this, a solve that runs out of time spends no more on measuring its violation, since the next one will.
    will_resume: bool = False
    # Called at intervals during a solve, on the calling thread. An exception from it cancels the solve.
    callback: Callable[[], None] | None = None
    started: float = field(default_factory=time.monotonic)

    def seconds_left(self) -> float:
        return math.inf if self.max_time is None else self.started + self.max_time - time.monotonic()


class Solver:
    """The core on the rows of X, which is prepared once. Use it in a `with` block.

    `balanced` promises that every problem's coefficients sum to zero. `problems` is how many the progress bar expects.
    """

    def __init__(self, X: Any, kernel: AnyKernel, options: Options, balanced: bool, problems: int = 1) -> None:
        self.options = options
        self._problems = problems
        self.native = self._bind(X, kernel, balanced)
        self._bar = ProgressBar(options.tol, problems) if options.verbose else None

    @property
    def _threads(self) -> int:
        return thread_count(self.options.n_jobs)

    def _bind(self, X: Any, kernel: AnyKernel, balanced: bool) -> _widemargin.LocalRows:
        if isinstance(kernel, Kernel):
            return _widemargin.LocalRows.from_formula(X, kernel.terms(), balanced, self._problems > 1)
        if isinstance(kernel, str):
            return _widemargin.LocalRows.from_matrix(X)

        def block(rows: Indices, columns: Indices) -> Floats:
            A = take_rows(X, rows)
            # NumPy and scikit-learn halve their work where both arguments are one object.
            return call_kernel(kernel, A, A if np.array_equal(rows, columns) else take_rows(X, columns))

        return _widemargin.LocalRows.from_callback(block, count_rows(X), self.options.cache_size * 2.0**20)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._bar:
            self._bar.close()

    def solve(
        self,
        rows: Indices,
        p: Floats,
        lower: Floats,
        upper: Floats,
        epsilon: float = 0.0,
        split: int | None = None,
        totals: tuple[float, float] = (0.0, 0.0),
        start: Floats | None = None,
    ) -> Solution:
        """One feasible problem, with `tol` as it is given. The variables from `split` on form a second group."""
        end = len(rows) if split is None else split
        found = self.native.solve(*self._context(), rows, p, lower, upper, epsilon, end, totals, start)
        self._finish(found["violation"])
        groups = None if split is None else np.arange(len(rows)) >= split
        return Solution(**found, p=p, lower=lower, upper=upper, epsilon=epsilon, groups=groups)

    def train(self, jobs: Sequence[Any]) -> list[dict[str, Any]]:
        """The problems of whole models, side by side: see csrc/train/training.h."""
        results = self.native.train(*self._context(), jobs)
        self._finish(results[-1]["certificate"]["violation"])
        return results

    def fit(self, jobs: Sequence[Any], fits_left: int, path: _widemargin.Path | None) -> list[dict[str, Any]]:
        """Finished models: see csrc/train/fitting.h."""
        results = self.native.fit(*self._context(), jobs, fits_left, path)
        self._finish(results[-1]["certificate"]["violation"])
        return results

    def stored_values(self, rows: Indices, count: int) -> Floats | None:
        return self.native.stored_values(*self._context(), np.ascontiguousarray(rows, np.int64), count)

    def _context(self) -> tuple[Options, int, Callable[[float, int], None] | None]:
        return self.options, self._threads, self._poll if self._bar or self.options.callback else None

    def _poll(self, violation: float, finished: int) -> None:
        if self.options.callback:
            self.options.callback()
        if self._bar:
            self._bar.update(violation, finished)

    def _finish(self, violation: float) -> None:
        if self._bar:
            self._bar.update(violation, self._problems)
