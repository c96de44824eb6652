"""Class probabilities. csrc/train/calibration.cpp fits each pair's sigmoid, and csrc/model/coupling.cpp joins them.

A pair's first class has probability 1 / (1 + exp(A s + B)), where s is the score that is positive for that class.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._native._widemargin import CERTAIN, assign_folds, project_rows
from .._util.arrays import Floats, Indices, Matrix, as_matrix, count_rows, is_finite, take_rows
from .._util.remote import RemoteRows
from ..kernels._forms import AnyKernel, call_kernel, is_python_callable

LEAST_PROBABILITY = 1e-7  # keeps every logarithm finite
# Without features, a row is known by its kernel values against at most this many rows. More tell rows apart under a
# narrower kernel, and cost more.
_CALLED_LANDMARKS = 32


class Calibration(NamedTuple):
    """See csrc/train/folds.h."""

    folds: Indices
    weights: Floats
    prior_rows: float


def calibration_of(X: Any, kernel: AnyKernel, labels: Indices, weights: Floats, seed: int) -> Calibration:
    return Calibration(*assign_folds(*_projections_and_features(X, kernel), labels, weights, seed))


def projections_of(X: Matrix | RemoteRows) -> Floats:
    """A few numbers for each row, which depend on its features alone."""
    if isinstance(X, RemoteRows):
        return np.ascontiguousarray(X.map(project_rows)[np.arange(X.shape[0])])
    return project_rows(X)


def _projections_and_features(X: Any, kernel: AnyKernel) -> tuple[Floats, Matrix | None]:
    """What the core finds copies by: a few numbers for each row, and some or all of the rows if they have features."""
    n = count_rows(X)
    if isinstance(X, RemoteRows):
        return projections_of(X), X.sample()
    if isinstance(kernel, str):
        return project_rows(X, is_kernel=True), None
    if not is_python_callable(kernel):
        return project_rows(X), X
    # A single column is often an index into the callable's own data.
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] > 1 and X.dtype.kind == "f" and is_finite(X):
        features = as_matrix(X)
        return project_rows(features), features
    landmarks = take_rows(X, np.arange(0, n, math.ceil(n / _CALLED_LANDMARKS)))
    return project_rows(call_kernel(kernel, take_rows(X, np.arange(n)), landmarks)), None


def pair_probabilities(scores: Floats, A: Floats, B: Floats) -> Floats:
    return np.clip(1 / (1 + np.exp(np.minimum(A * scores + B, CERTAIN))), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)


def two_class_probabilities(scores: Floats, A: Floats, B: Floats) -> Floats:
    first = pair_probabilities(scores, A, B)
    return np.hstack([first, 1 - first])
