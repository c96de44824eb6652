"""The pairs of many classes, as Dask tasks. Which pairs share a task follows from the sizes of the classes alone."""

import copy
import math
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from distributed import Future, get_worker, wait

from .._native._widemargin import line_against, outputs_of_classes, pair_classes
from .._qp.solver import Options, Solver
from .._util.arrays import Indices, Matrix
from ..kernels import Kernel
from ._layout import stacked
from ._shards import Shards
from ._workers import POLL_SECONDS, release

# Small classes are put in groups of up to this share of the rows, and a task has the pairs between two groups. Smaller
# groups give more tasks, and each row travels once for each group.
_GROUP_SHARE = 1 / 16
# A pair with more than this share of the rows would hold up the others, so it is sharded, if it is large enough to pay.
_SHARDED_SHARE = 1 / 4
LEAST_SHARDED_ROWS = 20_000


class Job:
    """The arguments of a `Solver` and of its `train`. Dask would look into a dataclass, and take it apart."""

    def __init__(
        self, targets: Any, start: Any, kernel: Kernel, options: Options, formulation: Any, may_reduce_C: bool
    ) -> None:
        self.targets = targets
        self.start = start
        self.kernel = kernel
        self.options = options
        self.formulation = formulation
        self.may_reduce_C = may_reduce_C

    def with_data(self, targets: Any, start: Any) -> "Job":
        return Job(targets, start, self.kernel, self.options, self.formulation, self.may_reduce_C)


@dataclass(frozen=True, eq=False)
class PairSet:
    """Some of the pairs among some of the classes."""

    classes: Indices  # ascending
    wanted: np.ndarray  # for each of their pairs
    outputs: Indices  # the numbers of those among all pairs

    def lines(self) -> Indices:
        """For a row of each of its classes, where each line of its coefficients is in the whole model's."""
        table = line_against(self.classes[:, None], self.classes)
        return table[~np.eye(len(table), dtype=bool)].reshape(len(table), -1)


class _Task(NamedTuple):
    future: Future
    pieces: list[Future]  # of its rows
    pairs: PairSet
    rows: Indices


class Assembly:
    """Gathers the results of `Solver.train` on some pairs each."""

    def __init__(self, targets: Any) -> None:
        self._labels = targets.labels
        self._classes = targets.classes
        pairs = math.comb(self._classes, 2)
        self.unsolved = np.ones(pairs, bool)
        self.violation = 0.0
        self._coefficients = np.zeros((self._classes - 1, len(self._labels)))
        self._arrays: dict[str, Any] = {
            "intercepts": np.zeros(pairs),
            "squared_norms": np.zeros(pairs),
            "steps": np.zeros(pairs, np.int64),
            "statuses": np.zeros(pairs, np.uint8),
        }
        if targets.calibration is not None:
            self._arrays["sigmoids"] = np.zeros((2, pairs))
        self._certificates: list[dict[str, Any]] = []

    def rest(self) -> PairSet:
        return PairSet(np.arange(self._classes), self.unsolved.copy(), np.arange(len(self.unsolved)))

    def add(self, pairs: PairSet, rows: Indices, found: dict[str, Any]) -> None:
        """Takes what a solver has found on these rows."""
        lines = pairs.lines().repeat(found["class_sizes"], axis=0).T
        self._coefficients[lines, rows[found["support"]]] += found["coefficients"]
        outputs = pairs.outputs[pairs.wanted]
        for name, array in self._arrays.items():
            array[..., outputs] = found[name][..., pairs.wanted]
        self.unsolved[outputs] = False
        self._certificates.append(found["certificate"])
        self.violation = max(self.violation, found["certificate"]["violation"])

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
            "certificate": {name: max(values) for name, values in parts.items()} | sums,
        } | self._arrays


def solve_small_pairs(X: Shards, job: Job, assembly: Assembly) -> Iterator[int]:
    """Solves them for as long as there is time. Every so often it yields how many are done."""
    targets = job.targets
    class_of = np.where(targets.weights > 0, targets.labels, targets.classes)
    sizes = np.bincount(class_of, minlength=targets.classes + 1)
    rows_of = np.split(np.argsort(class_of, kind="stable"), sizes.cumsum()[:-1])
    waiting = sorted(_small_pairs(sizes[:-1]), key=lambda pairs: sizes[pairs.classes].sum())
    # A worker has one task at a time, so that the copies of the rows do not pile up.
    running: dict[str, _Task] = {}
    known: set[str] = set()  # the workers that were available at the last look

    def may_launch() -> bool:
        return bool(waiting) and job.options.seconds_left() > 0

    def launch(address: str) -> None:
        pairs = waiting[-1]
        rows = np.concatenate([rows_of[c] for c in pairs.classes])
        pieces, order = X.pieces(rows)
        arguments = pieces, order, _part_of(job, pairs, rows), job.options.seconds_left()
        running[address] = _Task(X.workers.submit(_train_pairs, *arguments, near=address), pieces, pairs, rows)
        waiting.pop()

    def take_back(address: str) -> None:
        task = running.pop(address)
        release([task.future, *task.pieces])
        waiting.append(task.pairs)

    def advance() -> None:
        available = X.workers.available().keys()
        # Whatever was sent to a worker that has paused may wait there for ever: any task's pieces, or its own task.
        if known - available:
            for address in [each for each, task in running.items() if not all(map(Future.done, task.pieces))]:
                take_back(address)
        known.clear()
        known.update(available)
        for address in available - running.keys():
            if not waiting and (paused := running.keys() - available):
                take_back(min(paused))
            if may_launch():
                launch(address)
        if running:
            with suppress(TimeoutError, CancelledError):
                wait([task.future for task in running.values()], POLL_SECONDS, "FIRST_COMPLETED")
        for address in [address for address, task in running.items() if task.future.done()]:
            task = running.pop(address)
            try:
                assembly.add(task.pairs, task.rows, task.future.result())
            except CancelledError:
                waiting.append(task.pairs)
                raise

    while running or may_launch():
        X.workers.retrying(advance)
        yield int(np.count_nonzero(~assembly.unsolved))


def _small_pairs(sizes: Indices) -> Iterator[PairSet]:
    """The pairs of each task, for classes of these sizes."""
    groups: list[list[int]] = []
    total = int(sizes.sum())
    room = 0.0
    for c in np.flatnonzero(sizes).tolist():
        if sizes[c] > room:
            groups.append([])
            room = _GROUP_SHARE * total
        groups[-1].append(c)
        room -= sizes[c]
    outputs = outputs_of_classes(len(sizes))
    for a, first in enumerate(groups):
        for second in groups[a:]:
            classes = np.union1d(first, second)
            i, j = (classes[side] for side in pair_classes(len(classes)))
            is_small = sizes[i] + sizes[j] <= max(_SHARDED_SHARE * total, LEAST_SHARDED_ROWS)
            wanted = (i <= first[-1]) & (j >= second[0]) & is_small
            if wanted.any():
                yield PairSet(classes, wanted, outputs[i, line_against(i, j)])


def _part_of(job: Job, pairs: PairSet, rows: Indices) -> Job:
    """The job for these pairs, on their rows alone."""
    labels = np.searchsorted(pairs.classes, job.targets.labels[rows])
    calibration = job.targets.calibration
    if calibration is not None:
        calibration = calibration._replace(folds=calibration.folds[rows], weights=calibration.weights[rows])
    start = job.start
    if start is not None:
        coefficients = np.ascontiguousarray(start.coefficients[pairs.lines()[labels].T, rows])
        start = replace(start, coefficients=coefficients, intercepts=start.intercepts[pairs.outputs])
    targets = replace(
        job.targets,
        weights=job.targets.weights[rows],
        labels=labels,
        classes=len(pairs.classes),
        calibration=calibration,
        wanted=pairs.wanted.astype(np.uint8),
    )
    return job.with_data(targets, start)


def _train_pairs(pieces: list[Matrix], order: Indices, job: Job, seconds: float) -> dict[str, Any]:
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def stop_if_cancelled() -> None:
        if task.state == "cancelled":
            raise CancelledError

    own: dict[str, Any] = {"n_jobs": worker.state.nthreads, "verbose": False, "callback": stop_if_cancelled}
    options = replace(job.options, max_time=seconds, started=time.monotonic(), **own)
    job = copy.deepcopy(job)  # arrays that came in a message may be unaligned or read-only
    with Solver(stacked(pieces, order), job.kernel, options, balanced=True) as solver:
        return solver.train([job])[0]
