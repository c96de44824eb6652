"""How a smaller model differs from the original on the held-out rows: the report, and the bound for `max_error`.

A row's class is the one that the original gives it. A class's error is the number of rows that it loses, or that it
gains if that is more, over the number that it had.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._util.arrays import Floats, Indices
from .readout import Readout

# Standard errors to spare, since the first model to pass is apt to be a lucky one. A mean of changes needs more than a
# count: a few rows make most of it, and a sample that lacks those also understates its own spread.
_COUNT_MARGIN, _MEAN_MARGIN = 2, 3
_CHANGES_TO_COUNT = 16  # at the limit. With fewer, a count says little about a rate.
_MOST_MAGNIFIED_ERROR = 1 / 3  # beyond this share of a class, changes no longer grow in proportion to the differences
_LEAST_ERROR = 1e-6  # a smaller limit would magnify rounding


class Comparison:
    """Of a classifier or a one-class model, or with no readout of a regressor.

    A small class has too few rows to show a small error: 50 rows often show none where it is 3%. But a row changes its
    label if it is nearer to the boundary than the difference in its score, so t times the differences change about t
    times as many labels. For a given `max_error`, each class is also judged at a t that gives enough changes to count.
    """

    def __init__(
        self, blocks: Iterable[tuple[Floats, Floats]], weights: Floats, readout: Readout | None, max_error: float | None
    ) -> None:
        """`blocks` has the two models' scores, and `weights` the number of copies of each row."""
        self._weights = weights
        self._readout = readout
        self._max_error = max_error or 0.0
        self._factors = _magnifications(max_error)
        parts = [self._compare(original, small) for original, small in blocks]
        self._rows = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _compare(self, original: Floats, small: Floats) -> dict[str, np.ndarray]:
        """What is kept of each row, since all of its scores would take too much memory."""
        differences = small - original
        rows = {}
        deciding = differences
        if self._readout is not None:
            rows["class"] = self._readout.labels(original)
            rows["labels"] = np.column_stack([self._readout.labels(original + t * differences) for t in self._factors])
            before = self._readout.probabilities(original)
            after = self._readout.probabilities(small)
            if before is not None and after is not None:
                rows["probability"] = np.abs(after - before).max(axis=1)
            if differences.shape[1] > 1:
                deciding = np.take_along_axis(differences, self._readout.pairs_of(rows["class"]), axis=1)
        return rows | {"square": np.mean(deciding**2, axis=1), "largest": np.abs(deciding).max(axis=1)}

    def class_sizes(self) -> Indices:
        """The number of distinct rows in each class."""
        return self._by_class(self._rows["class"], None)

    def report(self) -> dict[str, Any]:
        rows = self._rows
        report: dict[str, Any] = {
            "rms_score_error": math.sqrt(np.average(rows["square"], weights=self._weights)),
            "max_score_error": float(rows["largest"].max()),
        }
        if self._readout is None:
            return report
        report["label_error"] = self._label_error()
        changes = self._changes(rows["labels"][:, 0], 0)
        sizes = self._by_class(rows["class"], self._weights)
        report["class_errors"] = [float(c / size) if size else None for c, size in zip(changes, sizes, strict=True)]
        if "probability" in rows:
            report["probability_error"] = float(np.average(rows["probability"], weights=self._weights))
        return report

    def bound(self) -> float:
        """What the error on new rows is unlikely to exceed, in the worst class."""
        rows = self._rows
        if self._readout is None:
            return math.sqrt(_mean_bound(rows["square"], self._weights))
        counts = self.class_sizes()
        sizes = np.maximum(self._by_class(rows["class"], self._weights), 1)
        # Each class has a last factor t: the first with t * max_error * rows >= _CHANGES_TO_COUNT. There its changes,
        # plus _COUNT_MARGIN standard errors, must be within t * max_error of its size. At a smaller t, the changes less
        # one standard error must be.
        is_enough = np.outer(self._factors, self._max_error * counts) >= _CHANGES_TO_COUNT
        last = np.where(is_enough.any(axis=0), is_enough.argmax(axis=0), len(self._factors) - 1)
        bounds = [self._label_error()]
        for place, factor in enumerate(self._factors):
            changes = self._changes(rows["labels"][:, place], np.where(place == last, _COUNT_MARGIN, -1))
            bounds += (changes / (factor * sizes))[place <= last].tolist()
        if "probability" in rows:
            for label in np.flatnonzero(counts):
                is_member = rows["class"] == label
                bounds.append(_mean_bound(rows["probability"][is_member], self._weights[is_member]))
        return max(bounds)

    def largest_loss(self) -> float:
        """For rows of one class: the largest share that it loses at any factor, over that factor."""
        is_lost = self._rows["labels"] != self._rows["class"][:, None]
        return float((np.average(is_lost, axis=0, weights=self._weights) / self._factors).max())

    def _label_error(self) -> float:
        return float(np.average(self._rows["labels"][:, 0] != self._rows["class"], weights=self._weights))

    def _changes(self, labels: Indices, standard_errors: Any) -> np.ndarray:
        """For each class, the rows that it loses or gains, whichever are more, plus standard errors of that count."""
        weights = self._weights * (labels != self._rows["class"])

        def count(classes: Indices) -> np.ndarray:
            return self._by_class(classes, weights) + standard_errors * np.sqrt(self._by_class(classes, weights**2))

        lost = count(self._rows["class"])
        gained = count(labels)
        return np.maximum(lost, gained)

    def _by_class(self, labels: Indices, values: Floats | None) -> np.ndarray:
        assert self._readout is not None
        return np.bincount(labels, values, self._readout.class_count)


def _magnifications(max_error: float | None) -> np.ndarray:
    """1, 2, 4 and so on."""
    most = 1 if max_error is None else _MOST_MAGNIFIED_ERROR / max(max_error, _LEAST_ERROR)
    return 2.0 ** np.arange(1 + int(math.log2(max(most, 1))))


def _mean_bound(values: Floats, weights: Floats) -> float:
    mean = np.average(values, weights=weights)
    return float(mean + _MEAN_MARGIN * np.linalg.norm(weights * (values - mean)) / weights.sum())
