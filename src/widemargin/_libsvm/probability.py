"""Probabilities as LIBSVM computes them, so that `predict -b 1` writes what svm-predict does."""

import warnings

import numpy as np

from .._native._widemargin import couple_as_libsvm
from .._util.arrays import Floats
from .model import DENSITY_MARKS

_SIDE = DENSITY_MARKS // 2
_LEVELS = np.clip(np.arange(DENSITY_MARKS + 1) / DENSITY_MARKS, 0.001, 0.999)


def class_probabilities(scores: Floats, A: Floats, B: Floats, k: int) -> Floats:
    """From scores that are positive for each pair's first class. `predict_proba` solves the same equations exactly."""
    return couple_as_libsvm(np.ascontiguousarray(scores), A, B, k) if k > 1 else np.ones((len(scores), 1))


def density_marks(scores: Floats) -> Floats | None:
    """For a one-class model, the midpoints of bins that split the outliers, and the inliers, into equal shares."""
    outliers = np.sort(scores[scores < 0])
    inliers = np.sort(scores[scores >= 0])
    if min(len(outliers), len(inliers)) < _SIDE:
        warnings.warn(
            f"-b 1 needs {_SIDE} outliers and {_SIDE} inliers among the training rows, but there are {len(outliers)} "
            f"and {len(inliers)}. So the model has no probabilities.",
            stacklevel=1,
        )
        return None
    steps = np.arange(_SIDE)
    edges = np.r_[outliers[steps * len(outliers) // _SIDE], 0, inliers[(steps + 1) * len(inliers) // _SIDE - 1]]
    return (edges[:-1] + edges[1:]) / 2


def inlier_probability(scores: Floats, marks: Floats) -> Floats:
    return _LEVELS[marks.searchsorted(scores, side="right")]


def laplace_scale(errors: Floats) -> float:
    """The mean absolute error, without errors beyond five standard deviations (Lin and Weng, 2004)."""
    sizes = np.abs(errors)
    return float(sizes[sizes <= 5 * np.sqrt(2) * sizes.mean()].mean())
