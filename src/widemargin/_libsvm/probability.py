"""Probabilities as LIBSVM computes them, so that `predict -b 1` writes what svm-predict does."""

import warnings

import numpy as np

from .._svm.probability import pair_probabilities
from .._util.arrays import Floats
from .model import DENSITY_MARKS

_SIDE = DENSITY_MARKS // 2
_COUPLING_TOL = 0.005  # over the number of classes


def class_probabilities(scores: Floats, A: Floats, B: Floats, k: int) -> Floats:
    """Algorithm 2 of Wu, Lin and Weng (2004), from scores that are positive for each pair's first class.

    `predict_proba` solves the same equations exactly. Where two classes nearly tie, the point at which the iteration
    stops decides the label.
    """
    if k == 1:
        return np.ones((len(scores), 1))
    pairwise = pair_probabilities(scores, A, B)
    if k == 2:
        return np.hstack([pairwise, 1 - pairwise])
    Q, p = _coupling_matrices(pairwise, k), np.full((len(scores), k), 1 / k)
    for _ in range(max(100, k)):
        Qp = np.einsum("nij,nj->ni", Q, p)
        is_open = np.abs(Qp - (p * Qp).sum(axis=1, keepdims=True)).max(axis=1) >= _COUPLING_TOL / k
        if not is_open.any():
            break
        for t in range(k):
            step = (is_open * ((p * Qp).sum(axis=1) - Qp[:, t]) / Q[:, t, t])[:, None]
            p[:, [t]] += step
            p, Qp = p / (1 + step), (Qp + step * Q[:, t]) / (1 + step)
    return p


def _coupling_matrices(pairwise: Floats, k: int) -> Floats:
    r = np.zeros((len(pairwise), k, k))
    first, second = np.triu_indices(k, 1)
    r[:, first, second], r[:, second, first] = pairwise, 1 - pairwise
    Q = -r * r.transpose(0, 2, 1)
    Q[:, range(k), range(k)] = (r * r).sum(axis=1)
    return Q


def density_marks(scores: Floats) -> Floats | None:
    """For a one-class model, the midpoints of bins that split the outliers, and the inliers, into equal shares."""
    outliers, inliers = np.sort(scores[scores < 0]), np.sort(scores[scores >= 0])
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
    return np.clip(np.searchsorted(marks, scores, side="right") / DENSITY_MARKS, 0.001, 0.999)


def laplace_scale(errors: Floats) -> float:
    """The mean absolute error, without errors beyond five standard deviations (Lin and Weng, 2004)."""
    sizes = np.abs(errors)
    return float(sizes[sizes <= 5 * np.sqrt(2) * sizes.mean()].mean())
