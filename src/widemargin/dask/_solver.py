"""Training on sharded rows: large problems one after another on all the workers, and small pairs side by side."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._native import _widemargin
from .._qp.solver import Options, Solver
from .._svm.model import Model
from .._util.arrays import Floats, Matrix
from .._util.csr import Csr
from ..kernels import Kernel, Linear
from ._channel import connect
from ._pairs import Assembly, Job, solve_small_pairs
from ._shards import Shards


class ClusterSolver(Solver):
    def __init__(self, X: Shards, kernel: Kernel, options: Options, balanced: bool, problems: int) -> None:
        self._centre = _centre_of(X.sample()) if isinstance(kernel, Linear) and balanced else None
        self._X = X if self._centre is None else X.map(functools.partial(_shifted, self._centre))
        self._kernel = kernel
        self._small_pairs_done = 0
        super().__init__(self._X, kernel, replace(options, started=X.workers.started), balanced, problems)

    def _bind(self, X: Any, kernel: Any, balanced: bool) -> Any:
        """Nothing yet: the rows need no actors, and no tree, if every pair is small."""

    def train(self, jobs: Sequence[Any]) -> list[dict[str, Any]]:
        return [self._train(*job) for job in jobs]

    def _train(self, targets: Any, formulation: Any, start: Any, may_reduce_C: bool) -> dict[str, Any]:
        job = Job(targets, start, self._kernel, self.options, formulation, may_reduce_C)
        found = self._train_sharded(job) if targets.classes <= 2 else self._train_pairs(job)
        self._finish(found["certificate"]["violation"])
        return self._uncentred(found, start)

    def _train_sharded(self, job: Job) -> dict[str, Any]:
        with connect(self._X, self._kernel.terms()) as cluster:
            return cluster.train(*self._context(), [job])[0]

    def _train_pairs(self, job: Job) -> dict[str, Any]:
        assembly = Assembly(job.targets)
        for done in solve_small_pairs(self._X, job, assembly):
            self._small_pairs_done = done
            self._poll(assembly.violation, 0)
        if assembly.unsolved.any():
            rest = assembly.rest()
            targets = replace(job.targets, wanted=rest.wanted.astype(np.uint8))
            assembly.add(rest, np.arange(self._X.shape[0]), self._train_sharded(job.with_data(targets, job.start)))
        return assembly.found()

    def _poll(self, violation: float, finished: int) -> None:
        super()._poll(violation, self._small_pairs_done + finished)

    def _uncentred(self, found: dict[str, Any], start: Any) -> dict[str, Any]:
        support = found["support"]
        if self._centre is None or len(support) == 0:
            return found
        arrays = found["class_sizes"], found["coefficients"], found["intercepts"]
        model = Model.from_pairs(self._kernel, support, self._X.fetch(support), *arrays)
        # A pair that there was no time to solve has kept its start's intercept.
        is_new = found["intercepts"] != getattr(start, "intercepts", None)
        return found | {"intercepts": found["intercepts"] - is_new * model.in_pair_signs(model.weights @ self._centre)}


def _centre_of(sample: Matrix) -> Floats | None:
    """If the coefficients sum to zero, a linear kernel may be centred. Far from the origin that saves many digits."""
    is_far = not isinstance(sample, Csr) and _widemargin.is_far_from_origin(sample)
    return sample.mean(axis=0, dtype=np.float64) if is_far else None


def _shifted(centre: Floats, X: Floats) -> Floats:
    return X - centre
