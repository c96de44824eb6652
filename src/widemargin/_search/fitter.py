"""Many fits on one set of rows, which is checked and converted once."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._base.validation import checked_rows, checked_weights, class_weights, encode_labels
from .._qp.solver import Options
from .._svm.training import Fit, Setup, WarmStart, support_rows, train, train_classifier
from .._util.arrays import Floats, as_vector, count_rows, take_rows
from ..kernels._forms import is_python_callable
from ..kernels._names import resolve_kernel
from .gram import FoldGram

_PILOT_ROWS = 256
_PILOT_STEPS = 20 * _PILOT_ROWS
# Beside the support vectors' own rows of the matrix, a fit computes those of others that it tries, and blocks.
_VALUES_PER_SUPPORT = 2


class Fitter:
    """Takes over an unfitted `SVC` or `SVR`, whose copies may then differ in C and epsilon."""

    def __init__(self, svm: Any, X: Any, y: np.ndarray, sample_weight: Any) -> None:
        self.svm = svm
        self.X = checked_rows(svm, X, svm.kernel, reset=True)
        n = count_rows(self.X)
        svm.shape_fit_ = tuple(getattr(self.X, "shape", (n,)))
        self.kernel = resolve_kernel(svm.kernel, self.X, svm.gamma, svm.degree, svm.coef0)
        self.factors = self._weights = checked_weights(sample_weight, n)  # on each row's C
        self.labels = None
        # Platt's folds are drawn by position, so for them a stored matrix must have just these rows, in this order.
        self.keeps_order = is_classifier(svm) and svm._wants_probability()
        if is_classifier(svm):
            svm.classes_, self.labels = encode_labels(y)
            svm.class_weight_ = class_weights(svm.class_weight, svm.classes_, y)
            self.factors = self._weights * svm.class_weight_[self.labels]
        self.classes = 1 if self.labels is None else len(svm.classes_)
        self._y = as_vector(y, n, "y") if self.labels is None else self.labels

    def checked(self, X: Any) -> Any:
        """Test rows, as a model takes them."""
        return checked_rows(self.svm, X, self.kernel, reset=False)

    def copy(self, parameters: dict[str, Any]) -> Any:
        svm = copy.copy(self.svm)
        vars(svm).update(parameters)
        return svm

    def fit(self, svm: Any, options: Options, start: WarmStart | None, gram: FoldGram | None) -> Fit:
        """With `gram`, the model's kernel may be "precomputed". `svm` is not changed."""
        setup = Setup(svm._formulation(), self.kernel, options, start)
        if gram is not None:
            fit = self._fit_stored(gram, setup)
            # A formula can be centred or rescaled, which its values cannot.
            if fit.report.status != "stalled" or is_python_callable(self.kernel):
                return fit
        return self._train(self.X, self._y, self._weights, setup)

    def reach(self, svm: Any, options: Options) -> float:
        """About what share of the Gram matrix a fit would compute, judged by a fit on a small sample."""
        n = len(self._y)
        if n < 4 * _PILOT_ROWS:
            return 1.0
        rows = np.random.default_rng(0).choice(n, _PILOT_ROWS, replace=False)
        setup = Setup(svm._formulation(), self.kernel, replace(options, max_iter=_PILOT_STEPS))
        X = take_rows(self.X, rows)
        y = self._y[rows]
        weights = self._weights[rows] * (n / _PILOT_ROWS)
        try:
            fit = self._train(X, y, weights, setup, calibrates=False)
        except ValueError:  # the sample may have missed a rare class
            return 1.0
        return min(1.0, _VALUES_PER_SUPPORT * len(fit.model.support) / _PILOT_ROWS)

    def fitted(self, svm: Any, fit: Fit, gram: FoldGram | None = None) -> Any:
        """`svm` with the fit as its own. With `gram` it takes that one's test values in place of rows."""
        model = fit.model
        if gram:
            model = gram.reader_of(model)
            vars(svm).pop("feature_names_in_", None)
            svm.n_features_in_ = len(gram.values)
        elif model.kernel is not self.kernel:
            model = replace(model, kernel=self.kernel, vectors=support_rows(self.X, self.kernel, model.support))
        svm._adopt(model)
        svm._record(fit)
        return svm

    def _fit_stored(self, gram: FoldGram, setup: Setup) -> Fit:
        """The matrix is read in place: its other rows get no weight, and a repeated row the sum of its weights."""
        count = len(gram.values)
        rows = np.zeros(count, np.int64)
        rows[gram.places] = np.arange(len(gram.places))
        start = setup.warm and WarmStart(setup.warm.coefficients.take(rows, axis=1))
        weights = np.bincount(gram.places, self._weights, count).astype(np.float64, copy=False)
        fit = self._train(gram.values, self._y[rows], weights, replace(setup, kernel="precomputed", warm=start))
        return replace(fit, model=replace(fit.model, support=rows[fit.model.support]))

    def _train(self, X: Any, y: np.ndarray, weights: Floats, setup: Setup, calibrates: bool = True) -> Fit:
        if self.labels is None:
            return train(X, y, weights, setup)
        seed = self.svm._calibration_seed() if calibrates else None
        return train_classifier(X, y, weights, self.svm.class_weight_, setup, seed)
