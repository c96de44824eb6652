"""What `grid` can rate its held-out predictions by."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._libsvm.scores import Tally
from .._util.arrays import Floats


class Metric(NamedTuple):
    rate: Callable[[Floats, Floats], float]  # of the predictions and the labels
    label: str
    is_for_regression: bool = False
    is_loss: bool = False
    # Whether it takes the scores of two classes, and labels that are true for the first, in place of predictions.
    takes_scores: bool = False


def _tallied(place: int) -> Callable[[Floats, Floats], float]:
    """One of those that `train -v` prints."""

    def rate(predicted: Floats, y: Floats) -> float:
        tally = Tally()
        tally.add(predicted, y)
        return tally.scores[place]

    return rate


def _class_counts(predicted: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """For each class: its rows that were predicted rightly, all its rows, and the rows that were predicted as it."""
    classes, labels = np.unique(y, return_inverse=True)
    as_class = np.bincount(np.searchsorted(classes, predicted), minlength=len(classes))
    right = np.bincount(labels, predicted == y).astype(float)
    return right, np.bincount(labels).astype(float), as_class.astype(float)


def _balanced_accuracy(predicted: Floats, y: Floats) -> float:
    right, rows, _ = _class_counts(predicted, y)
    return float(100 * np.mean(right / rows))


def _f1(predicted: Floats, y: Floats) -> float:
    right, rows, as_class = _class_counts(predicted, y)
    return float(100 * np.mean(2 * right / (rows + as_class)))


def _auc(scores: Floats, is_first: Floats) -> float:
    """The Mann-Whitney statistic, in which a tie counts half."""
    others = np.sort(scores[is_first == 0])
    own = scores[is_first != 0]
    below = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")
    return float(100 * below.mean() / (2 * len(others)))


METRICS = {
    "accuracy": Metric(_tallied(0), "accuracy, in percent"),
    "balanced_accuracy": Metric(_balanced_accuracy, "balanced accuracy, in percent"),
    "f1": Metric(_f1, "mean F1 of the classes, in percent"),
    "auc": Metric(_auc, "area under the ROC curve, in percent", takes_scores=True),
    "mse": Metric(_tallied(1), "mean squared error", is_for_regression=True, is_loss=True),
    "mae": Metric(lambda predicted, y: float(np.abs(predicted - y).mean()), "mean absolute error", True, True),
    "correlation": Metric(_tallied(2), "squared correlation", is_for_regression=True),
}
