"""The labels and probabilities that an estimator would give for any scores."""

import copy
from typing import Any

import numpy as np

from .._base.estimator import BaseSVM
from .._geometry.hyperplane import task_of
from .._native._widemargin import outputs_of_classes
from .._svm.model import Model
from .._util.arrays import Floats, Indices


def replace_model(svm: BaseSVM, model: Model) -> None:
    """Unlike a fit, this keeps the other public attributes, such as a LIBSVM file's order for ties."""
    public = {name: value for name, value in vars(svm).items() if name.endswith("_")}
    svm._adopt(model)
    svm.__dict__ = public | vars(svm)


class Readout:
    """For a classifier or a one-class model. A label is a place in `classes_`, or 0 for outliers and 1 for inliers.

    A classifier's votes, ties and sigmoids are applied by a copy of it, whose precomputed kernel is the scores.
    """

    def __init__(self, svm: Any, calibration: Any) -> None:
        """`calibration` is the fold of a `CalibratedClassifierCV` that reads this SVM's scores, or None."""
        self._svm, self._calibration = None, None
        self.class_count = 2
        if task_of(svm) == "novelty":
            return
        model = svm._model()
        self.class_count = len(model.class_sizes)
        self._intercepts = model.intercepts
        self._pairs = outputs_of_classes(self.class_count)
        self._svm = copy.copy(svm)
        replace_model(self._svm, _identity(model))
        self._svm.__dict__.pop("feature_names_in_", None)
        outputs = len(model.intercepts)
        self._svm.__dict__.update(kernel="precomputed", n_features_in_=outputs, shape_fit_=(outputs, outputs))
        if calibration is not None:
            self._calibration = copy.copy(calibration)
            self._calibration.estimator = self._svm
            self.class_count = len(calibration.classes)
            # A fold may have lacked a class, which it then never predicts.
            places = np.searchsorted(svm.classes_, calibration.classes)
            self._pairs = self._pairs.take(places, axis=0, mode="clip")

    def pairs_of(self, labels: Indices) -> Indices:
        """The outputs that each label's class takes part in."""
        return self._pairs[labels]

    def labels(self, scores: Floats) -> Indices:
        if self._svm is None:
            return (scores[:, 0] > 0).astype(np.int64)
        if self._calibration is not None:
            return self._calibration.predict_proba(scores - self._intercepts).argmax(axis=1)
        return np.searchsorted(self._svm.classes_, self._svm.predict(scores - self._intercepts))

    def probabilities(self, scores: Floats) -> Floats | None:
        if self._calibration is not None:
            return self._calibration.predict_proba(scores - self._intercepts)
        if self._svm is None or not hasattr(self._svm, "predict_proba") or len(self._svm.probA_) == 0:
            return None
        return self._svm.predict_proba(scores - self._intercepts)


def _identity(model: Model) -> Model:
    """The model whose score j is column j plus intercept j. Each of a pair's classes supplies half of the column.

    A class with no vectors counts as absent, and so gets none here. Its pairs are constant, and their columns zero.
    """
    is_present = model.class_sizes > 0
    columns = outputs_of_classes(len(is_present))[is_present]
    coefficients = np.tile(np.eye(columns.shape[1]) / 2, len(columns))
    return Model("precomputed", columns.ravel(), None, is_present * columns.shape[1], coefficients, model.intercepts)
