"""The estimators' `score`. scikit-learn's metrics check their input for longer than a small fit takes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import accuracy_score, r2_score

_UNWARNED_ROWS = 20  # scikit-learn says nothing of so few, however varied


def classifier_score(self: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The accuracy of `predict` on X, with a weight for each row if those are given."""
    predicted = self.predict(X)
    labels = _plain_targets(y, predicted, sample_weight)
    if labels is not None and labels.dtype == predicted.dtype and are_labels(labels) and are_labels(predicted):
        return float(np.count_nonzero(predicted == labels) / len(labels))
    return accuracy_score(y, predicted, sample_weight=sample_weight)


def regressor_score(self: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """R squared of `predict` on X, with a weight for each row if those are given."""
    predicted = self.predict(X)
    targets = _plain_targets(y, predicted, sample_weight)
    if targets is not None and (targets.dtype == np.float64 or targets.dtype.kind in "iu"):
        with np.errstate(all="ignore"):
            score = float(1 - np.sum((targets - predicted) ** 2) / np.sum((targets - targets.mean()) ** 2))
        if np.isfinite(score):
            return score
    return r2_score(y, predicted, sample_weight=sample_weight)


def _plain_targets(y: Any, predicted: np.ndarray, sample_weight: Any) -> np.ndarray | None:
    """y, if it is an array or a Series with an item for each prediction, and has no weights."""
    is_plain = sample_weight is None and (type(y) is np.ndarray or hasattr(y, "iloc")) and y.shape == predicted.shape
    return np.asarray(y) if is_plain else None


def are_labels(y: Any) -> bool:
    """Whether scikit-learn would take them as classes, and not warn that they are too varied for that."""
    is_whole = y.dtype.kind in "biuU" or (y.dtype.kind == "f" and (np.abs(y) < 2**53).all() and (y == np.rint(y)).all())
    return bool(is_whole) and 2 * len(np.unique(y)) <= max(len(y), _UNWARNED_ROWS)
