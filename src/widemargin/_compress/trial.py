"""Smaller models of one SVM, made from some of the rows and measured on the others."""

import copy
import math
from typing import Any

import numpy as np
from sklearn.utils import indexable

from .._base.estimator import BaseSVM
from .._geometry.hyperplane import task_of, validated
from .._svm.model import Model
from .._util.arrays import Floats, count_rows, take_rows
from .._util.threads import thread_count
from .least_squares import deciding_scores
from .reduction import MOST_VECTORS, reduced

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 5000
_FIRST_COUNT = 8  # of the search for max_error
_RESOLUTION = 0.8  # that search ends once this share of the best count is known to be too few


def replace_model(svm: BaseSVM, model: Model) -> None:
    """Unlike a fit, this keeps the other public attributes, such as a LIBSVM file's order for ties."""
    public = {name: value for name, value in vars(svm).items() if name.endswith("_")}
    svm._adopt(model)
    svm.__dict__ = public | vars(svm)


class Trial:
    def __init__(self, svm: Any, X: Any) -> None:
        self._svm, self._original, self._X = svm, svm._model(), validated(svm, X)
        self._task, self._threads = task_of(svm), thread_count(svm.n_jobs)
        order = np.random.default_rng(0).permutation(count_rows(X))
        self._held, self._fitted = np.split(order, [min(math.ceil(_HELD_OUT_SHARE * len(order)), _MOST_HELD_OUT)])
        # If X only has the length of the training set, a few vectors are passed over for nothing.
        self._is_held = np.isin(self._original.support, self._held) & (len(order) == svm.shape_fit_[0])
        self._held_rows = take_rows(indexable(X)[0], self._held)
        self._predictions = svm.predict(self._held_rows)

    def reduced(self, count: int) -> Model:
        return reduced(self._original, self._X, self._fitted, self._is_held, count, self._task, self._threads)

    def fewest(self, least: int, max_error: float) -> Model:
        """Doubles the count, up to half of the vectors or the limit, until the error is met. Then it bisects."""
        best, most = self._original, min(len(self._original.support) // 2, MOST_VECTORS)
        too_few, count = least - 1, min(max(least, _FIRST_COUNT), most)
        while count > too_few:
            if self._error_bound(small := self.reduced(count)) <= max_error:
                best = small
            else:
                too_few = count
            if best is self._original:
                count = min(2 * count, most)
            else:
                enough = len(best.support)
                count = (too_few + enough) // 2 if too_few < _RESOLUTION * enough else too_few
        return best

    def report(self, small: Model) -> dict[str, Any]:
        scores, winners = deciding_scores(self._original, self._X, self._held, self._threads)
        errors = deciding_scores(small, self._X, self._held, self._threads, winners)[0] - scores
        report = {
            "n_vectors": len(small.support),
            "n_original_vectors": len(self._original.support),
            "n_held_out": len(self._held),
            "rms_score_error": math.sqrt(np.mean(errors**2)),
            "max_score_error": float(np.abs(errors).max()),
        }
        return report if self._task == "regression" else report | {"label_error": float(self._losses(small).mean())}

    def _losses(self, small: Model) -> Floats:
        """Each held-out row's squared change in prediction, or whether its label changes."""
        replace_model(svm := copy.copy(self._svm), small)
        found = svm.predict(self._held_rows)
        return (found - self._predictions) ** 2 if self._task == "regression" else 1.0 * (found != self._predictions)

    def _error_bound(self, small: Model) -> float:
        """The first model to pass is apt to be a lucky one, so a standard error is added."""
        losses = self._losses(small)
        bound = losses.mean() + losses.std() / math.sqrt(len(losses))
        return math.sqrt(bound) if self._task == "regression" else bound
