"""`compress`: an estimator with far fewer vectors, and how far it is from the original."""

import copy
import math
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.utils import indexable
from sklearn.utils.validation import check_is_fitted

from .._base.estimator import BaseSVM
from .._geometry.hyperplane import final_step, unwrap
from .._util.arrays import count_rows, take_rows
from .._util.parameters import NON_NEGATIVE, NONE, check_parameters, either, whole_from
from .readout import replace_model
from .reduction import MOST_CLASSES, MOST_VECTORS
from .trial import Trial

_RULES = {"n_vectors": either(NONE, whole_from(1)), "max_error": either(NONE, NON_NEGATIVE)}
_MOST_ROWS = 40_000  # that are read, however large X is


def compress(model: Any, X: Any, *, n_vectors: int | None = None, max_error: float | None = None) -> Any:
    """A copy of a fitted model that has far fewer vectors, and so is smaller and predicts faster.

    Some support vectors are selected, moved if they are dense and the kernel is smooth, and given the coefficients
    that best imitate the model's scores. The result is an approximation, and has no certificate.

    Parameters
    ----------
    model : SVC, NuSVC, SVR, NuSVR or OneClassSVM
        Fitted, and not changed. It may end a pipeline, be the best of a search, or be in a
        `TransformedTargetRegressor`, `CalibratedClassifierCV`, `OneVsRestClassifier` or multi-output estimator.
        Where there are several SVMs, each is compressed.
    X : array, sparse matrix or DataFrame
        Rows like those that the model will meet, as its `predict` takes them. The training rows will do, and no labels
        are needed. A fifth of them, up to 5,000, are held out to measure the result, and scored as if they were new.
    n_vectors : int, optional
        The most vectors that an SVM keeps, over all classes. Each class needs one, and the limit is 4,096.
    max_error : float, optional
        In place of `n_vectors`, keep about the fewest that the held-out rows show to be within this error. It limits
        the share of its rows that each class loses or gains, and the mean change in their probabilities. For a
        regressor it limits the root mean square change in the SVM's predictions. If half of the vectors do not meet
        it, all are kept.

    Returns
    -------
    estimator
        Of the same class as `model`. Each SVM has the attribute `compression_`, a dict of `n_vectors`,
        `n_original_vectors`, `n_held_out`, `rms_score_error`, `max_score_error` and, unless it is a regressor,
        `label_error` and `class_errors`. A model with probabilities also has `probability_error`. The errors are
        estimates for new rows. With many classes, the scores are those of the pairs of each row's predicted class.
    """
    check_parameters("compress", {"n_vectors": n_vectors, "max_error": max_error}, _RULES)
    if (n_vectors is None) == (max_error is None):
        raise ValueError(f"compress takes either n_vectors or max_error. Got {n_vectors=} and {max_error=}.")
    for svm, _, _ in _svms(model, None):
        _check(svm, n_vectors)

    result = copy.deepcopy(model)
    # A frozen SVM may serve several folds of a calibration.
    distinct = {id(found[0]): found for found in _svms(result, _sample(X))}
    for svm, rows, calibration in distinct.values():
        trial = Trial(svm, rows, calibration)
        small = trial.reduced(n_vectors) if n_vectors else trial.fewest(_least_count(svm), max_error or 0.0)
        report = trial.report(small)
        replace_model(svm, small)
        svm.__dict__.update(compression_=report, fit_status_=1, kkt_violation_=math.nan, duality_gap_=math.nan)
    return result


def _svms(model: Any, X: Any, calibration: Any = None) -> list[tuple[Any, Any, Any]]:
    """The SVMs that a model predicts with, each with X as it reaches that one, and any calibration of its scores."""
    model, X = final_step(model, X)
    if isinstance(model, FrozenEstimator):
        return _svms(model.estimator, X, calibration)
    if hasattr(model, "fit"):
        check_is_fitted(model)
    if isinstance(model, CalibratedClassifierCV):
        return [found for fold in model.calibrated_classifiers_ for found in _svms(fold.estimator, X, fold)]
    if isinstance(model, TransformedTargetRegressor):
        parts = [model.regressor_]
    elif isinstance(model, OneVsRestClassifier | MultiOutputClassifier | MultiOutputRegressor):
        # A label that never varies has a constant in place of a model.
        parts = [each for each in model.estimators_ if type(each) is type(model.estimator)]
    else:
        return [(*unwrap(model, X), calibration)]
    return [found for part in parts for found in _svms(part, X)]


def _check(svm: Any, n_vectors: int | None) -> None:
    if not isinstance(svm, BaseSVM):
        raise TypeError(
            f"A {type(svm).__name__} has no support vectors to compress. It predicts from its weights, coef_, whose "
            "size does not grow with the training rows, so serve it as it is."
        )
    least = _least_count(svm)
    model = svm._model()
    classes = len(model.class_sizes)
    if classes > MOST_CLASSES:
        raise ValueError(f"compress takes at most {MOST_CLASSES} classes, and this model has {classes}.")
    if n_vectors is not None and n_vectors < least:
        raise ValueError(f"Each of the model's {least} classes needs a vector, but n_vectors is {n_vectors}.")
    if n_vectors is not None and MOST_VECTORS < n_vectors < len(model.support):
        raise ValueError(f"compress can fit at most {MOST_VECTORS} vectors, but n_vectors is {n_vectors}.")


def _least_count(svm: BaseSVM) -> int:
    return int(np.count_nonzero(svm.n_support_)) or 1


def _sample(X: Any) -> Any:
    (X,) = indexable(X)
    n = count_rows(X)
    if n < 2:
        raise ValueError(f"compress needs rows to fit and rows to hold out, but X has {n}.")
    if n <= _MOST_ROWS:
        return X
    chosen = np.random.default_rng(0).choice(n, _MOST_ROWS, replace=False)
    return take_rows(X, np.sort(chosen))
