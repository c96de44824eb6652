"""The pairs of many classes, as Dask tasks. Which pairs share a task follows from the sizes of the classes alone."""

import copy
import math
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from distributed import Future, get_worker, wait

from .._qp.solver import Solver
from .._util.arrays import Indices, Matrix
from ._layout import stacked
from ._workers import POLL_SECONDS

if TYPE_CHECKING:
    from ._rows import ShardedRows

# Small classes are put in groups of up to this share of the rows, and a task has the pairs between two groups. Smaller
# groups give more tasks, and each row travels once for each group.
_GROUP_SHARE = 1 / 16
# A pair with more than this share of the rows would hold up the others, so it is sharded, if it is large enough to pay.
_SHARDED_SHARE, LEAST_SHARDED_ROWS = 1 / 4, 20_000


@dataclass(frozen=True, eq=False)
class _Task:
    classes: Indices  # ascending
    wanted: np.ndarray  # for each of their pairs
    outputs: Indices  # the numbers of those among all pairs

    def lines(self) -> Indices:
        """For a row of each of its classes, where each line of its coefficients is in the whole model's."""
        own = np.arange(len(self.classes))[:, None]
        others = self.classes[own[:-1].T + (own <= own[:-1].T)]
        return others - (others > self.classes[own])


class Assembly:
    """Gathers the results of `Solver.train` on some pairs each."""

    def __init__(self, targets: Any) -> None:
        self._labels, self._classes = targets.labels, targets.classes
        pairs = math.comb(self._classes, 2)
        self.unsolved = np.ones(pairs, bool)
        self.violation = 0.0
        self._coefficients = np.zeros((self._classes - 1, len(self._labels)))
        self._arrays: dict[str, Any] = {
            "intercepts": np.zeros(pairs),
            "squared_norms": np.zeros(pairs),
            "steps": np.zeros(pairs, np.int64),
            "statuses": np.zeros(pairs, np.uint8),
        } | ({} if targets.calibration is None else {"sigmoids": np.zeros((2, pairs))})
        self._certificates: list[dict[str, Any]] = []

    def add(self, task: _Task, rows: Indices, found: dict[str, Any]) -> None:
        lines = task.lines().repeat(found["class_sizes"], axis=0).T
        self._coefficients[lines, rows[found["support"]]] += found["coefficients"]
        self._record(task.outputs[task.wanted], task.wanted, found)

    def add_rest(self, found: dict[str, Any]) -> None:
        """From a solver on all the rows, for which the unsolved pairs were the wanted ones."""
        self._coefficients[:, found["support"]] += found["coefficients"]
        outputs = np.flatnonzero(self.unsolved)
        self._record(outputs, outputs, found)

    def found(self) -> dict[str, Any]:
        support = np.flatnonzero(self._coefficients.any(axis=0))
        support = support[np.argsort(self._labels[support], kind="stable")]
        parts = {name: [each[name] for each in self._certificates] for name in self._certificates[0]}
        # An exact sum does not depend on the order in which the tasks ended.
        sums = {"gap": math.fsum(parts["gap"]), "kernel_values": sum(parts["kernel_values"])}
        return {
            "support": support,
            "class_sizes": np.bincount(self._labels[support], minlength=self._classes),
            "coefficients": self._coefficients.take(support, axis=1),
            "sigmoids": None,
            "uncertified": np.count_nonzero(self._arrays["statuses"]),
            "certificate": {name: max(values) for name, values in parts.items()} | sums,
        } | self._arrays

    def _record(self, outputs: Indices, places: np.ndarray, found: dict[str, Any]) -> None:
        for name, array in self._arrays.items():
            array[..., outputs] = found[name][..., places]
        self.unsolved[outputs] = False
        self._certificates.append(found["certificate"])
        self.violation = max(self.violation, found["certificate"]["violation"])


def spread_pairs(X: "ShardedRows", targets: Any, start: Any, job: tuple[Any, ...], assembly: Assembly) -> Iterator[int]:
    """Solves the small pairs, for as long as there is time. Every so often it yields how many are done."""
    workers, (_, options, *_) = X.workers, job
    class_of = np.where(targets.weights > 0, targets.labels, targets.classes)
    sizes = np.bincount(class_of, minlength=targets.classes + 1)
    rows_of = np.split(np.argsort(class_of, kind="stable"), sizes.cumsum()[:-1])
    waiting = sorted(_tasks(sizes[:-1]), key=lambda task: sizes[task.classes].sum())
    running: dict[Future, tuple[_Task, Indices, str]] = {}

    def launch(address: str) -> None:
        task = waiting[-1]
        rows = np.concatenate([rows_of[c] for c in task.classes])
        part = _Part(*_part_of(targets, start, task, rows), options.seconds_left(), job)
        running[workers.submit(_train_pairs, *X.pieces(rows), part, near=address)] = waiting.pop(), rows, address

    # A worker has one task at a time, so that the copies of the rows do not pile up.
    def advance() -> None:
        for address in workers.present().keys() - {address for *_, address in running.values()}:
            if waiting and options.seconds_left() > 0:
                launch(address)
        if running:
            with suppress(TimeoutError, CancelledError):
                wait(list(running), POLL_SECONDS, "FIRST_COMPLETED")
        for future in [future for future in running if future.done()]:
            task, rows, _ = running.pop(future)
            try:
                assembly.add(task, rows, future.result())
            except CancelledError:
                waiting.append(task)
                raise

    while running or (waiting and options.seconds_left() > 0):
        workers.retrying(advance)
        yield int(np.count_nonzero(~assembly.unsolved))


def _tasks(sizes: Indices) -> Iterator[_Task]:
    groups: list[list[int]] = []
    total, room = int(sizes.sum()), 0.0
    for c in np.flatnonzero(sizes).tolist():
        if sizes[c] > room:
            groups.append([])
            room = _GROUP_SHARE * total
        groups[-1].append(c)
        room -= sizes[c]
    for a, first in enumerate(groups):
        for second in groups[a:]:
            classes = np.union1d(first, second)
            i, j = (classes[side] for side in np.triu_indices(len(classes), 1))
            is_small = sizes[i] + sizes[j] <= max(_SHARDED_SHARE * total, LEAST_SHARDED_ROWS)
            wanted = (i <= first[-1]) & (j >= second[0]) & is_small
            if wanted.any():
                yield _Task(classes, wanted, i * (2 * len(sizes) - i - 1) // 2 + j - i - 1)


def _part_of(targets: Any, start: Any, task: _Task, rows: Indices) -> tuple[Any, Any]:
    """The targets and the start of a task's rows."""
    labels, calibration = np.searchsorted(task.classes, targets.labels[rows]), targets.calibration
    if calibration is not None:
        calibration = calibration._replace(folds=calibration.folds[rows], weights=calibration.weights[rows])
    if start is not None:
        coefficients = np.ascontiguousarray(start.coefficients[task.lines()[labels].T, rows])
        start = replace(start, coefficients=coefficients, intercepts=start.intercepts[task.outputs])
    own = {"labels": labels, "classes": len(task.classes), "wanted": task.wanted.astype(np.uint8)}
    return replace(targets, weights=targets.weights[rows], calibration=calibration, **own), start


class _Part:
    """A task's arguments, in a class that Dask does not look into."""

    def __init__(self, targets: Any, start: Any, seconds: float, job: tuple[Any, ...]) -> None:
        self.targets, self.start, self.seconds, self.job = targets, start, seconds, job


def _train_pairs(pieces: list[Matrix], order: Indices, part: _Part) -> dict[str, Any]:
    kernel, options, formulation, may_reduce_C = part.job
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def stop_if_cancelled() -> None:
        if task.state == "cancelled":
            raise CancelledError

    own = {"n_jobs": worker.state.nthreads, "verbose": False, "callback": stop_if_cancelled}
    options = replace(options, max_time=part.seconds, started=time.monotonic(), **own)
    with Solver(stacked(pieces, order), kernel, options, balanced=True) as solver:
        return solver.train(copy.deepcopy(part.targets), formulation, copy.deepcopy(part.start), may_reduce_C)
