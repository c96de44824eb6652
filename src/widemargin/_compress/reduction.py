"""A reduced set of vectors for a `Model`: select some of its own, and then move them if that can be done."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from .._geometry.hyperplane import Task
from .._native.predictor import Predictor
from .._svm.model import Model
from .._util.arrays import Floats, Indices, take_rows
from ..kernels import Kernel, Linear
from ..kernels._forms import AnyKernel, call_kernel
from ..kernels._gram import check_gram
from .least_squares import LeastSquares, NormalEquations, owners_of
from .moving import move
from .selection import select
from .smooth_kernel import is_smooth

# The normal equations grow with the square of the vectors, and there is a set for each pair of classes.
MOST_VECTORS, MOST_CLASSES = 4096, 256

_ROWS_PER_VECTOR, _LEAST_ROWS = 256, 2**13  # more rows than these only slow the moves down
_CANDIDATES_TO_MOVE, _CANDIDATES_TO_KEEP = 512, 2048  # at least. Selection's time grows with their square.
_MOST_SPARE = 1024  # candidates beyond those that are kept
_PROBES = 256  # rows that show the size of the kernel's values
# The weight of the distance in feature space, where a row on the boundary has 1. It grows with the unknowns for each
# row: while those are few the rows are the better guide, since they show where the data lie.
_LEAST_PENALTY, _MOST_PENALTY = 0.003, 2.0


def reduced(
    model: Model, X: Any, rows: Indices, is_held: np.ndarray, count: int, task: Task, threads: int, effort: float
) -> Model:
    """A model of at most `count` vectors that imitates this one on the given rows, which are in random order.

    `is_held` marks the model's vectors that are held-out rows, and `effort` is as for `move`.
    """
    kernel = model.kernel
    if isinstance(kernel, Linear) and model.class_sizes.all():
        exact = replace(model, primal_weights=model.weights).without_primal_weights()
        if len(exact.support) <= min(count, len(model.support)):
            return exact
    if len(model.support) <= count:
        return model
    can_move = isinstance(kernel, Kernel) and isinstance(model.vectors, np.ndarray) and is_smooth(kernel.terms())
    if can_move:
        rows = rows[: max(_ROWS_PER_VECTOR * count, _LEAST_ROWS)]
    least = _CANDIDATES_TO_MOVE if can_move else _CANDIDATES_TO_KEEP
    places = _candidates(model, is_held, count, max(count + min(count, _MOST_SPARE), least))
    vectors = take_rows(vectors_of(model), places)
    owners = owners_of(model)[places]

    def equations(vectors: Any, owners: Indices) -> list[NormalEquations]:
        values = values_against(kernel, vectors)
        return problem.equations(values, values(vectors) if problem.penalty else None, owners)

    # BLAS rounds differently with each number of threads, so the threads share out whole blocks instead.
    with threadpool_limits(1, "blas"):
        source, some = (X, rows) if model.vectors is None else (model.vectors, places)
        probes = take_rows(source, some[:: 1 + len(some) // _PROBES])
        size = float(np.abs(values_against(kernel, vectors)(probes)).max(axis=1).mean()) or 1.0
        unknowns = count * (1 + vectors.shape[1]) if can_move else len(places)
        penalty = np.clip((unknowns / len(rows)) ** 2 / 2, _LEAST_PENALTY, _MOST_PENALTY)
        problem = LeastSquares(model, X, rows, task, penalty * _has_feature_space(kernel, vectors), size, threads)
        chosen = select(problem, equations(vectors, owners), owners, count)
        vectors = take_rows(vectors, chosen)
        owners = owners[chosen]
        support = model.support[places[chosen]]
        if can_move:
            vectors = move(problem, model, vectors, owners, effort)
        coefficients, shifts, _ = problem.solve(equations(vectors, owners), owners)
    vectors = None if model.vectors is None else vectors
    sizes = np.bincount(owners, minlength=len(model.class_sizes))
    return Model(kernel, support, vectors, sizes, coefficients, model.intercepts + shifts, balanced=False)


def vectors_of(model: Model) -> Any:
    """A precomputed kernel's vectors are columns of X."""
    return model.support if model.vectors is None else model.vectors


def values_against(kernel: AnyKernel, vectors: Any) -> Callable[[Any], Floats]:
    """The function that takes rows to the kernel's values between them and these `vectors_of` a model."""
    if isinstance(kernel, Kernel):
        predictor = Predictor(vectors, kernel.terms(), [], None, 1)
        return lambda X: predictor(X, "scores", np.zeros(len(vectors)), 1)
    if isinstance(kernel, str):
        return lambda X: X[:, vectors]
    return lambda X: call_kernel(kernel, X, vectors)


def _has_feature_space(kernel: AnyKernel, vectors: Any) -> bool:
    """Whether distances between models can be measured. A precomputed kernel lacks the values among its vectors."""
    if isinstance(kernel, Kernel):
        return kernel.is_always_valid()
    return callable(kernel) and check_gram(kernel, vectors).passed


def _candidates(model: Model, is_held: np.ndarray, least: int, most: int) -> Indices:
    """A random sample of the model's vectors, in their order, with a like share of each class and at least one.

    Held-out rows are a last resort. No fitted row shows what such a vector does to its own score, so on wide data it
    would be favoured, and get a huge coefficient.
    """
    rng = np.random.default_rng(0)
    ranks = []
    for held in np.split(is_held, np.cumsum(model.class_sizes)[:-1]):
        places = np.argsort(np.argsort(rng.random(len(held)) + held))
        # Ranks run from 0 to 1 in each class. Those of held-out rows are 1 higher, but for a class's first vector.
        ranks.append(places / max(len(held), 1) + (held & (places > 0)))
    order = np.concatenate(ranks)
    count = np.clip(np.count_nonzero(order < 1), least, most)
    return np.sort(np.argsort(order, kind="stable")[:count])
