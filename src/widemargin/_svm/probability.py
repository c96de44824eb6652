"""Class probabilities. csrc/train/calibration.cpp fits each pair's sigmoid, and csrc/predict/coupling.cpp joins them.

A pair's first class has probability 1 / (1 + exp(A s + B)), where s is the score that is positive for that class.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._native._widemargin import assign_folds, project_rows
from .._util.arrays import Floats, Indices, take_rows
from .._util.remote import RemoteRows
from ..kernels._forms import AnyKernel, call_kernel, is_python_callable

CERTAIN = 40.0  # log odds at which a sigmoid is 0 or 1 in float64
_LEAST_PROBABILITY = 1e-7  # keeps every logarithm finite
# Without features, a row is known by its kernel values against at most this many rows. More tell rows apart under a
# narrower kernel, and cost more.
_STORED_LANDMARKS, _CALLED_LANDMARKS = 128, 32


class Calibration(NamedTuple):
    """See csrc/train/folds.h."""

    folds: Indices
    weights: Floats
    prior_rows: float


def calibration_of(X: Any, kernel: AnyKernel, labels: Indices, weights: Floats, seed: int) -> Calibration:
    n = len(labels)
    if isinstance(X, RemoteRows):
        projections, features = np.ascontiguousarray(X.map(project_rows)[np.arange(n)]), X.sample()
    elif isinstance(kernel, str):
        projections, features = project_rows(X[:, :: math.ceil(n / _STORED_LANDMARKS)]), None
    elif is_python_callable(kernel):
        landmarks = take_rows(X, np.arange(0, n, math.ceil(n / _CALLED_LANDMARKS)))
        projections, features = project_rows(call_kernel(kernel, take_rows(X, np.arange(n)), landmarks)), None
    else:
        projections, features = project_rows(X), X
    return Calibration(*assign_folds(projections, features, labels, weights, seed))


def pair_probabilities(scores: Floats, A: Floats, B: Floats) -> Floats:
    return np.clip(1 / (1 + np.exp(np.minimum(A * scores + B, CERTAIN))), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
