"""Training on sharded rows: large problems one after another on all the workers, and small pairs side by side."""

import functools
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._native import _widemargin
from .._qp.solver import Options, Solver
from .._svm.model import Model
from .._util.arrays import Floats, Matrix
from .._util.csr import Csr
from ..kernels import Kernel, Linear
from ._pairs import Assembly, spread_pairs

if TYPE_CHECKING:
    from ._rows import ShardedRows


class ClusterSolver(Solver):
    def __init__(self, X: "ShardedRows", kernel: Kernel, options: Options, balanced: bool, problems: int) -> None:
        self._centre = _centre_of(X.sample()) if isinstance(kernel, Linear) and balanced else None
        self._X = X if self._centre is None else X.map(functools.partial(_shifted, self._centre))
        self._kernel = kernel
        self._connection = ExitStack()
        self._spread = 0  # the pairs that tasks have solved
        # The driver's threads would spin while they wait, and may share their cores with workers.
        options = replace(options, n_jobs=options.n_jobs or 1, started=X.workers.started)
        super().__init__(self._X, kernel, options, balanced, problems)

    def _bind(self, X: Any, kernel: Any, balanced: bool) -> _widemargin.Kernel:
        return self._connection.enter_context(X.connect(kernel.terms()))

    def __exit__(self, *_: object) -> None:
        self._connection.close()
        super().__exit__()

    def train(self, targets: Any, formulation: Any, start: Any, may_reduce_C: bool) -> dict[str, Any]:
        if targets.classes <= 2:
            return self._uncentred(super().train(targets, formulation, start, may_reduce_C), start)
        assembly = Assembly(targets)
        job = self._kernel, self._options, formulation, may_reduce_C
        for done in spread_pairs(self._X, targets, start, job, assembly):
            self._spread = done
            self._poll(assembly.violation, 0)
        rest = replace(targets, wanted=assembly.unsolved.astype(np.uint8))
        assembly.add_rest(super().train(rest, formulation, start, may_reduce_C))
        self._finish(assembly.violation)
        return self._uncentred(assembly.found(), start)

    def _poll(self, violation: float, finished: int) -> None:
        super()._poll(violation, self._spread + finished)

    def _uncentred(self, found: dict[str, Any], start: Any) -> dict[str, Any]:
        if self._centre is None or len(support := found["support"]) == 0:
            return found
        arrays = found["class_sizes"], found["coefficients"], found["intercepts"]
        model = Model.from_pairs(self._kernel, support, self._X[support], *arrays)
        # A pair that there was no time to solve has kept its start's intercept.
        is_new = found["intercepts"] != getattr(start, "intercepts", None)
        return found | {"intercepts": found["intercepts"] - is_new * model.in_pair_signs(model.weights @ self._centre)}


def _centre_of(sample: Matrix) -> Floats | None:
    """If the coefficients sum to zero, a linear kernel may be centred. Far from the origin that saves many digits."""
    is_far = not isinstance(sample, Csr) and _widemargin.is_far_from_origin(sample)
    return sample.mean(axis=0, dtype=np.float64) if is_far else None


def _shifted(centre: Floats, X: Floats) -> Floats:
    return X - centre
