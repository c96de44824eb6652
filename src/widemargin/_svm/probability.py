"""Class probabilities. csrc/train/calibration.cpp fits each pair's sigmoid, and csrc/predict/coupling.cpp joins them.

A pair's first class has probability 1 / (1 + exp(A s + B)), where s is the score that is positive for that class.
"""

from typing import NamedTuple

import numpy as np

from .._native._widemargin import FOLDS
from .._util.arrays import Floats, Indices

CERTAIN = 40.0  # log odds at which a sigmoid is 0 or 1 in float64
# The rows of the other class that Platt's targets add to each class. His 1 leaves separable classes underconfident.
_PRIOR_ROWS = 0.75
_LEAST_PROBABILITY = 1e-7  # keeps every logarithm finite


class Calibration(NamedTuple):
    folds: Indices  # each row's, or -1
    weights: Floats
    prior_rows: float


def calibration_of(labels: Indices, weights: Floats, seed: int) -> Calibration:
    """With stratified folds over the rows of positive weight."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weights > 0))
    sizes = np.bincount(labels[rows])
    rows = rows[sizes[labels[rows]] > 1]  # a class's only row is in no fold, since nothing could stand in for it
    folds = np.full(len(labels), -1, np.int64)
    folds[rows[np.argsort(labels[rows], kind="stable")]] = np.arange(len(rows)) % FOLDS
    # Coupling adds up the doubt that a class has in each of its pairs, so they share one prior.
    return Calibration(folds, weights, _PRIOR_ROWS / max(1, int(np.count_nonzero(sizes)) - 1))


def pair_probabilities(scores: Floats, A: Floats, B: Floats) -> Floats:
    return np.clip(1 / (1 + np.exp(np.minimum(A * scores + B, CERTAIN))), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
