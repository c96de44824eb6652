"""Smaller models of one SVM, made from some of the rows and measured on the others."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from .._geometry.hyperplane import task_of, validated
from .._native.threads import thread_count
from .._svm.model import Model
from .._util.arrays import Floats, Indices
from .comparison import Comparison
from .held_out import HeldOut
from .least_squares import score_blocks
from .readout import Readout
from .reduction import MOST_VECTORS, reduced

_FIRST_COUNT = 8  # of the search for max_error
_LEAST_GROWTH, _MOST_GROWTH = 2, 8  # of the count, while no model has passed
_RESOLUTION = 0.7  # the search ends once this share of the best count is known to be too few
_EFFORT = 0.2  # of the steps that move vectors. The later ones gain little, and the search makes about five models.
_FEW_ROWS = 20  # held-out rows, of a class or a regression


class Trial:
    def __init__(self, svm: Any, X: Any, calibration: Any) -> None:
        self._original = svm._model()
        self._X = validated(svm, X)
        self._task = task_of(svm)
        self._threads = thread_count(svm.n_jobs)
        self._readout = None if self._task == "regression" else Readout(svm, calibration)
        with threadpool_limits(1, "blas"):  # whose rounding depends on its threads
            self._held = HeldOut(self._original, self._X, self._threads)

    def reduced(self, count: int, effort: float = 1.0) -> Model:
        rows, is_held = self._held.fitted_rows, self._held.is_held_vector
        return reduced(self._original, self._X, rows, is_held, count, self._task, self._threads, effort)

    def fewest(self, least: int, max_error: float) -> Model:
        """Raises the count, up to half of the vectors or the limit, until the error is met. Then it bisects."""
        best = self._original
        most = min(len(self._original.support) // 2, MOST_VECTORS)
        too_few = least - 1
        count = min(max(least, _FIRST_COUNT), most)
        while count > too_few:
            small = self.reduced(count, _EFFORT)
            bound = self._bound(small, max_error)
            if bound <= max_error:
                best = small
            else:
                too_few = count
            if best is self._original:
                # As if the error fell in inverse proportion to the count.
                growth = bound / max_error if bound < _MOST_GROWTH * max_error else _MOST_GROWTH
                count = min(round(max(growth, _LEAST_GROWTH) * count), most)
            elif too_few < _RESOLUTION * len(best.support):
                count = min(round(math.sqrt((too_few + 1) * len(best.support))), len(best.support) - 1)
            else:
                break
        return best

    def report(self, small: Model) -> dict[str, Any]:
        counts = {
            "n_vectors": len(small.support),
            "n_original_vectors": len(self._original.support),
            "n_held_out": len(self._held.rows),
        }
        return counts | self._compare(small, None).report()

    def _compare(self, small: Model, max_error: float | None) -> Comparison:
        with threadpool_limits(1, "blas"):
            return Comparison(self._held.scores(small), self._held.weights, self._readout, max_error)

    def _bound(self, small: Model, max_error: float) -> float:
        """Where the held-out rows are too few, the original's vectors are a second test."""
        comparison = self._compare(small, max_error)
        bounds = [comparison.bound()]
        vectors = self._held.known_vectors
        # A one-class model's vectors lie on its boundary, and have no clear label.
        if self._task == "classification":
            for label in np.flatnonzero(comparison.class_sizes() < _FEW_ROWS):
                own = vectors[self._vector_labels == label]
                if len(own):
                    bounds.append(self._compare_vectors(small, own, max_error).largest_loss())
        elif self._task == "regression" and len(self._held.rows) < _FEW_ROWS and len(vectors):
            bounds.append(self._compare_vectors(small, vectors, max_error).bound())
        return max(bounds)

    def _compare_vectors(self, small: Model, vectors: Indices, max_error: float) -> Comparison:
        blocks = zip(self._scores(self._original, vectors), self._scores(small, vectors), strict=True)
        return Comparison(blocks, np.ones(len(vectors)), self._readout, max_error)

    @cached_property
    def _vector_labels(self) -> Indices:
        """The original's label for each of its known vectors."""
        assert self._readout is not None
        labels = [self._readout.labels(scores) for scores in self._scores(self._original, self._held.known_vectors)]
        return np.concatenate(labels) if labels else np.empty(0, np.int64)

    def _scores(self, model: Model, vectors: Indices) -> Iterator[Floats]:
        """At some of the original's vectors, in blocks."""
        for part in score_blocks(model, len(vectors)):
            yield model.scores(self._held.vector_rows(vectors[part]), self._threads)
