"""OneVsRestClassifier, MultiOutputClassifier and MultiOutputRegressor."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from joblib import parallel_config
from sklearn import multiclass, multioutput
from sklearn.base import is_classifier
from sklearn.utils.metaestimators import available_if

from .._util.arrays import Floats
from .fitting import JointFit
from .prediction import joint_responses, joint_scores

# The base of both, whose `fit` leaves the classes for after the models have been solved.
_MULTI_OUTPUT = multioutput._MultiOutputEstimator


def _as_in(stock: type, method: str) -> Callable[[Any], bool]:
    """Says whether an estimator has the method, by the stock class's own rule."""
    return lambda estimator: bool(vars(stock)[method].__get__(estimator, stock))


def _fit_jointly(wrapper: Any, stock_fit: Callable[..., Any], X: Any, y: Any, params: dict[str, Any]) -> None:
    """The stock method checks the input, routes the metadata and goes through the columns, but for a stand-in."""
    joint = JointFit.around(wrapper, params)
    if joint is None:
        stock_fit(wrapper, X, y, **params)
        return
    draft = copy.copy(wrapper)
    draft.estimator = joint.stand_in()
    with parallel_config("sequential"):
        stock_fit(draft, X, y, **params)
    draft.estimators_ = joint.finish(draft.estimators_)
    draft.estimator = wrapper.estimator
    for name in ("n_features_in_", "feature_names_in_"):
        vars(draft).pop(name, None)
        if hasattr(draft.estimators_[0], name):
            setattr(draft, name, getattr(draft.estimators_[0], name))
    wrapper.__dict__ = draft.__dict__


class OneVsRestClassifier(multiclass.OneVsRestClassifier):
    """scikit-learn's class: a binary model for each class or label.

    Around widemargin's models, or pipelines that end in one, they are fitted together, and a prediction computes each
    kernel value once. Around any other estimator it is the stock class.

    Parameters
    ----------
    estimator : estimator
        The binary classifier, which is cloned for each class.
    n_jobs : int, optional
        As in scikit-learn. widemargin's models use every thread that is allowed, unless they have an `n_jobs` of their
        own. This is then a factor on that.
    verbose : int, default=0
        As in scikit-learn.

    Attributes
    ----------
    estimators_ : list
        An ordinary fitted model for each class.
    classes_, n_classes_, label_binarizer_, multilabel_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit a model for each class in `y`, or for each column of an indicator matrix."""
        _fit_jointly(self, multiclass.OneVsRestClassifier.fit, X, y, fit_params)
        return self

    def predict(self, X: Any) -> Any:
        """The class of each row of X, or an indicator of its labels."""
        scores = self._joint_scores(X)
        if scores is None:
            return super().predict(X)
        if self.label_binarizer_.y_type_ == "multiclass":
            return self.classes_[scores.argmax(axis=1)]
        indicator = (scores > 0).astype(int)
        if self.label_binarizer_.sparse_input_:
            return self.label_binarizer_.inverse_transform(sp.csc_array(indicator))
        return indicator

    @available_if(_as_in(multiclass.OneVsRestClassifier, "decision_function"))
    def decision_function(self, X: Any) -> Floats:
        """Each model's score for each row of X."""
        scores = self._joint_scores(X)
        return super().decision_function(X) if scores is None else scores

    @available_if(_as_in(multiclass.OneVsRestClassifier, "predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        """Each model's probability for each row of X. With one class for each row, they are made to add up to 1."""
        found = joint_responses(self, X, "predict_proba")
        if found is None:
            return super().predict_proba(X)
        probabilities = np.column_stack([each[:, 1] for each in found])
        return probabilities if self.multilabel_ else probabilities / probabilities.sum(axis=1, keepdims=True)

    def _joint_scores(self, X: Any) -> Floats | None:
        return joint_scores(self, X, "decision_function") if is_classifier(self.estimator) else None


class MultiOutputRegressor(multioutput.MultiOutputRegressor):
    """scikit-learn's class: a model for each column of the targets.

    Around widemargin's models, or pipelines that end in one, they are fitted together, and a prediction computes each
    kernel value once. Around any other estimator it is the stock class.

    Parameters
    ----------
    estimator, n_jobs
        As in `OneVsRestClassifier`.

    Attributes
    ----------
    estimators_ : list
        An ordinary fitted model for each target.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit a model for each column of `y`."""
        _fit_jointly(self, _MULTI_OUTPUT.fit, X, y, fit_params | {"sample_weight": sample_weight})
        return self

    def predict(self, X: Any) -> Floats:
        """Each model's estimate for each row of X."""
        return _predict_outputs(self, X)


class MultiOutputClassifier(multioutput.MultiOutputClassifier):
    """scikit-learn's class: a classifier for each column of the labels, which may have any number of classes.

    Around widemargin's models, or pipelines that end in one, they are fitted together, and a prediction computes each
    kernel value once. Around any other estimator it is the stock class.

    Parameters
    ----------
    estimator, n_jobs
        As in `OneVsRestClassifier`.

    Attributes
    ----------
    estimators_ : list
        An ordinary fitted model for each column.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def fit(self, X: Any, Y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit a model for each column of `Y`."""
        _fit_jointly(self, _MULTI_OUTPUT.fit, X, Y, fit_params | {"sample_weight": sample_weight})
        self.classes_ = [each.classes_ for each in self.estimators_]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each model's class for each row of X."""
        return _predict_outputs(self, X)

    @available_if(_as_in(multioutput.MultiOutputClassifier, "predict_proba"))
    def predict_proba(self, X: Any) -> list[Floats]:
        """For each model, the probability of each of its classes for each row of X."""
        return joint_responses(self, X, "predict_proba") or super().predict_proba(X)


def _predict_outputs(wrapper: Any, X: Any) -> np.ndarray:
    found = joint_responses(wrapper, X, "predict")
    return _MULTI_OUTPUT.predict(wrapper, X) if found is None else np.asarray(found).T
