"""The least-squares problem of imitating a model with other vectors. For each of its outputs f, that is to

    minimise  sum of weight(x) (g(x) - f(x))^2 over the rows  +  penalty |w_g - w_f|^2  +  ridge |b|^2

over the coefficients b and the intercept of g. The distance in feature space, which is all that Burges's reduced sets
minimise, keeps g from learning the rows by heart, and holds it to f where there are none.

In the one-vs-one layout a vector belongs to one class, and serves only that class's pairs. Likewise a row's label is
settled by the pairs of the class that wins it, so each row is fitted on those alone.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._geometry.hyperplane import Task
from .._native._widemargin import outputs_of_classes
from .._svm.model import Model
from .._util.arrays import Floats, Indices, take_rows
from ..kernels._forms import is_python_callable

_BLOCK_ROWS = 1024  # fixed, so that sums do not depend on the number of threads
_HELD_SCORES = 2**21  # at one time, since a row has one for each pair of classes
# A score f has the weight 1 / (1 + (f / near)^2), where this share of the rows have some |f| below `near`.
_NEAR_SHARE = 0.05
_LEAST_WEIGHT = 0.1  # lighter rows are sampled
_RIDGE = 1e-9  # a larger one costs accuracy, and a smaller one lets terms cancel beyond what float32 can serve


def owners_of(model: Model) -> Indices:
    """The class of each vector."""
    return np.repeat(np.arange(len(model.class_sizes)), model.class_sizes)


def score_blocks(model: Model, count: int) -> list[Indices]:
    """The numbers below `count`, in blocks of rows whose scores take little memory."""
    return _split(np.arange(count), min(_BLOCK_ROWS, 1 + _HELD_SCORES // len(model.intercepts)))


def deciding_scores(
    model: Model, X: Any, rows: Indices, threads: int, winners: Indices | None = None
) -> tuple[Floats, Indices]:
    """The rows' scores in the pairs of their winning class, and that class, which is 0 if there is only one output."""
    classes = len(model.class_sizes)
    table = outputs_of_classes(classes)
    deciding = np.empty((len(rows), table.shape[1]))
    found = np.zeros_like(rows) if winners is None else winners
    for part in score_blocks(model, len(rows)):
        some = take_rows(X, rows[part])
        if winners is None and classes > 2:
            found[part] = model.classes(some, threads)
        deciding[part] = np.take_along_axis(model.scores(some, threads), table[found[part]], axis=1)
    return deciding, found


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of X, or vectors of the model, that bear on the same outputs."""

    rows: Any
    outputs: Indices
    targets: Floats  # (rows, outputs): the scores without their intercepts, or the vectors' coefficients
    weights: Floats | None  # None for vectors


@dataclass(eq=False)
class NormalEquations:
    """One output's, with the intercept eliminated."""

    matrix: Floats
    right: Floats
    means: Floats  # of the kernel values, and last of the targets


class LeastSquares:
    """The problem, whatever the new vectors. `owners` is always the class of each of those."""

    def __init__(
        self, model: Model, X: Any, rows: Indices, task: Task, penalty: float, size: float, threads: int
    ) -> None:
        """`size` is that of a large kernel value."""
        self.outputs = outputs_of_classes(len(model.class_sizes))
        self.penalty = penalty * size
        self._output_count = len(model.intercepts)
        # Far from its data a one-class score is the intercept, which must go on saying "outlier".
        self._keeps_intercepts = task == "novelty"
        # A Python kernel may not be safe to call from several threads.
        self._threads = 1 if is_python_callable(model.kernel) else threads

        scores, winners = deciding_scores(model, X, rows, threads)
        weights = np.ones_like(scores)
        if task != "regression":
            near = np.quantile(np.abs(scores).min(axis=1), _NEAR_SHARE)
            if near > 0:
                weights = (near / np.hypot(near, scores)) ** 2
        self._ridge = _RIDGE * size**2 * weights.sum() / self._output_count
        # Of the rows far from the boundary, a few stand in for the rest.
        chances = np.minimum(weights.max(axis=1) / _LEAST_WEIGHT, 1)
        is_kept = np.random.default_rng(0).random(len(rows)) < chances
        self.blocks = []
        owners = owners_of(model)
        for label, outputs in enumerate(self.outputs):
            for part in _split(np.flatnonzero(is_kept & (winners == label))):
                targets = scores[part] - model.intercepts[outputs]
                scaled = weights[part] / chances[part, None]
                self.blocks.append(Block(take_rows(X, rows[part]), outputs, targets, scaled))
            if not penalty:
                continue
            for part in _split(np.flatnonzero(owners == label)):
                self.blocks.append(Block(take_rows(model.vectors, part), outputs, model.coefficients.T[part], None))

    def columns(self, owners: Indices) -> list[Indices]:
        """For each output, the vectors of its classes, in ascending order."""
        outputs = self.outputs[owners]
        order = np.argsort(outputs, axis=None, kind="stable") // outputs.shape[1]
        return np.split(order, np.cumsum(np.bincount(outputs.ravel(), minlength=self._output_count))[:-1])

    def map(self, function: Callable[[Block], Any]) -> Iterator[Any]:
        """The function of each block, in order. Unlike `Executor.map`, it holds only a few results at a time."""
        with ThreadPoolExecutor(self._threads) as pool:
            pending: deque[Future[Any]] = deque()
            for block in self.blocks:
                pending.append(pool.submit(function, block))
                if len(pending) > self._threads:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def equations(self, values: Callable[[Any], np.ndarray], among: Any, owners: Indices) -> list[NormalEquations]:
        """From the kernel's `values` of any rows against the vectors, and those `among` the vectors."""
        columns = self.columns(owners)

        def products(block: Block) -> list[Floats]:
            K = values(block.rows)
            found = []
            for place, output in enumerate(block.outputs):
                used = columns[output]
                own = K if len(used) == K.shape[1] else K[:, used]
                targets = block.targets[:, place]
                if block.weights is None:
                    found.append(targets @ own)
                else:
                    A = np.column_stack([own, targets, np.ones(len(K))])
                    A *= np.sqrt(block.weights[:, place, None])
                    found.append(A.T @ A)
            return found

        grams = [np.zeros((len(used) + 2, len(used) + 2)) for used in columns]
        at_vectors = [np.zeros(len(used)) for used in columns]
        for block, found in zip(self.blocks, self.map(products), strict=True):
            totals = at_vectors if block.weights is None else grams
            for output, part in zip(block.outputs, found, strict=True):
                totals[output] += part
        systems = []
        for gram, scores, used in zip(grams, at_vectors, columns, strict=True):
            sums, weight = gram[-1, :-1], gram[-1, -1]
            means = np.zeros_like(sums) if self._keeps_intercepts or weight == 0 else sums / weight
            gram[:-1, :-1] -= np.outer(sums, means)
            gram[np.diag_indices(len(used))] += self._ridge
            if self.penalty:
                gram[:-2, :-2] += self.penalty * among[np.ix_(used, used)]
            systems.append(NormalEquations(gram[:-2, :-2], gram[:-2, -2] + self.penalty * scores, means))
        return systems

    def solve(self, systems: list[NormalEquations], owners: Indices) -> tuple[Floats, Floats, float]:
        """`dual_coef_`, the changes to the intercepts, and the objective less a constant."""
        coefficients = np.zeros((self.outputs.shape[1], len(owners)))
        shifts = []
        objective = 0.0
        for output, (system, used) in enumerate(zip(systems, self.columns(owners), strict=True)):
            b = np.linalg.solve(system.matrix, system.right)
            lines = (self.outputs[owners[used]] == output).argmax(axis=1)
            coefficients[lines, used] = b
            shifts.append(system.means[-1] - system.means[:-1] @ b)
            objective -= float(system.right @ b)
        return coefficients, np.array(shifts), objective


def _split(items: Indices, size: int = _BLOCK_ROWS) -> list[Indices]:
    return [items[first : first + size] for first in range(0, len(items), size)]
