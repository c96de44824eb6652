"""Fitted models to and from scikit-learn's own classes, which some exporters and model stores insist on."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.svm import _classes

from .._base.estimator import every_entry_csr, public_csr
from .._base.requests import get_requests, set_requests
from .._classifiers import SVC, BaseClassifier, NuSVC
from .._linear import BaseLinearSVM, LinearSVC, LinearSVR
from .._native._widemargin import SCORE_ROUNDING
from .._one_class import OneClassSVM
from .._regressors import SVR, NuSVR
from .._search.base import BaseSearch
from .._search.preprocessing import chain, steps_of
from .._several import WRAPPERS
from .._svm.model import Model
from .._util.arrays import as_dense, take_rows
from .._util.csr import Csr
from .._util.object_graph import ObjectGraph
from ..kernels import RBF, Kernel, Linear, Polynomial, Sigmoid
from ..kernels._forms import as_data
from ..kernels._names import UNSET, resolve_kernel
from .backend import backend_counts, backend_model

# In the order of LIBSVM's svm_type, and then the linear ones.
_OURS = (SVC, NuSVC, OneClassSVM, SVR, NuSVR, LinearSVC, LinearSVR)
_STOCK = tuple(getattr(_classes, cls.__name__) for cls in _OURS)
_STOCK_WRAPPERS = {cls.__base__: cls for cls in WRAPPERS}
_NAMED_KERNELS = (Linear, Polynomial, RBF, Sigmoid)
_SAME_ATTRIBUTES = (
    "classes_",
    "class_weight_",
    "n_features_in_",
    "feature_names_in_",
    "shape_fit_",
    "fit_status_",
    "n_iter_",
)
_TRAINING_ROWS = "_BaseLibSVM__Xfit"  # what a stock model gives its callable kernel


def to_sklearn(model: Any) -> Any:
    """A fitted `sklearn.svm` estimator that predicts as the fitted widemargin one does, and shares no array with it.

    For a Pipeline or any other meta-estimator, the result is a new one with every widemargin SVM in it converted,
    fitted or not, and the other parts shared. For one of widemargin's searches it is the best estimator, converted.

    Raises
    ------
    TypeError
        If there is nothing to convert, or a part has no counterpart in scikit-learn, as `probability=True` has none
        from version 1.11.
    """
    stock = _svms_in(model, _is_our_svm, "to_sklearn", "widemargin").replaced(_to_stock)
    # To a stock SVM, a kernel object without a name is a callable like any other.
    for part in ObjectGraph(stock, lambda part: isinstance(part, _STOCK) or _is_ours(part)).found:
        if _is_ours(part):
            raise TypeError(
                f"This {type(model).__name__} holds {part!r}, which to_sklearn cannot replace, so the result would "
                "still need widemargin. Convert only the part that predicts, such as a search's best_estimator_."
            )
    return stock


def from_sklearn(model: Any) -> Any:
    """A fitted widemargin estimator that predicts as the fitted `sklearn.svm` one does, and shares no array with it.

    It has no certificate, so `kkt_violation_` and `duality_gap_` are NaN. Meta-estimators are treated as in
    `to_sklearn`.
    """
    return _with_our_wrappers(_svms_in(model, _is_stock_svm, "from_sklearn", "sklearn.svm").replaced(_from_stock))


def _with_our_wrappers(model: Any) -> Any:
    def holds_our_svm(part: Any) -> bool:
        return type(part) in _STOCK_WRAPPERS and bool(ObjectGraph(part, _is_our_svm).found)

    return ObjectGraph(model, holds_our_svm).replaced(lambda part: _as_class(part, _STOCK_WRAPPERS[type(part)]))


def _as_class(wrapper: Any, cls: type) -> Any:
    """A copy of a meta-estimator in its namesake from the other library, whose state is the same."""
    other = copy.copy(wrapper)
    other.__class__ = cls
    return other


def _svms_in(model: Any, is_svm: Callable[[Any], bool], function: str, home: str) -> ObjectGraph:
    graph = ObjectGraph(model, is_svm)
    if not graph.found:
        raise TypeError(
            f"{function} takes an SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC or LinearSVR from {home}, or a "
            f"meta-estimator that holds one. Got {type(model).__module__}.{type(model).__name__}, with nothing to "
            "convert."
        )
    if not any(map(_is_fitted, graph.found)):
        raise NotFittedError(f"{function} takes a fitted model, and this {type(model).__name__} has no fitted SVM.")
    return graph


def _is_fitted(model: Any) -> bool:
    if isinstance(model, BaseSearch):
        return hasattr(model, "best_estimator_")
    return hasattr(model, "estimators_" if isinstance(model, WRAPPERS) else "intercept_")


def _is_our_svm(part: Any) -> bool:
    return isinstance(part, (*_OURS, BaseSearch, *WRAPPERS))


def _is_stock_svm(part: Any) -> bool:
    """Ours are instances of the stock classes too."""
    return isinstance(part, _STOCK) and not isinstance(part, _OURS)


def _is_ours(part: Any) -> bool:
    return any(cls.__module__.startswith("widemargin.") for cls in type(part).__mro__)


def _to_stock(model: Any) -> Any:
    if isinstance(model, WRAPPERS):
        stock_class = next(cls for cls in _STOCK_WRAPPERS if isinstance(model, cls))
        return ObjectGraph(_as_class(model, stock_class), _is_our_svm).replaced(_to_stock)
    if isinstance(model, BaseSearch):
        return ObjectGraph(_best_model(model), _is_our_svm).replaced(_to_stock)
    stock = _counterpart(model, _STOCK[_svm_type(model, _OURS)])
    if hasattr(model, "predict_proba") and not hasattr(stock, "predict_proba"):
        raise TypeError(
            f"This scikit-learn's {type(stock).__name__} has no probability parameter, so predict_proba would be lost. "
            "To convert without it, call set_params(probability=False). To keep it, use CalibratedClassifierCV."
        )
    if isinstance(model, BaseLinearSVM):
        vars(stock).pop("fit_status_", None)
        vars(stock).pop("class_weight_", None)
        return _with_weights(model, stock)
    if not _is_fitted(model):
        if type(model.kernel) in _NAMED_KERNELS:
            _name_kernel(stock, model.kernel)
        return stock
    fitted: Model = model._model().without_primal_weights()
    stock._gamma, stock._sparse = 0.0, False
    stock.support_ = fitted.support.astype(np.int32)
    stock.support_vectors_ = np.empty((0, 0))
    stock.dual_coef_ = fitted.coefficients.copy()
    stock.intercept_ = fitted.intercepts.copy()
    if type(fitted.kernel) in _NAMED_KERNELS:
        stock._gamma = _name_kernel(stock, fitted.kernel)
        vectors = fitted.vectors
        stock._sparse = isinstance(fitted.vectors, Csr)
        stock.support_vectors_ = public_csr(vectors).copy() if stock._sparse else np.array(vectors, float, order="C")
        if stock._sparse:
            stock.dual_coef_ = public_csr(every_entry_csr(stock.dual_coef_))
    else:
        stock.kernel = copy.deepcopy(fitted.kernel) if isinstance(fitted.kernel, Kernel) else fitted.kernel
        if callable(fitted.kernel):
            setattr(stock, _TRAINING_ROWS, _stand_in_rows(fitted, model.shape_fit_[0]))

    stock._dual_coef_, stock._intercept_ = map(fitted.in_pair_signs, (stock.dual_coef_, stock.intercept_))
    stock._n_support = backend_counts(fitted)
    stock._num_iter = np.array(getattr(model, "n_iter_", 0), np.int32, ndmin=1)
    stock._probA, stock._probB = (np.array(getattr(model, name, ()), float) for name in ("probA_", "probB_"))
    stock._effective_probability = len(stock._probA) > 0
    if isinstance(model, OneClassSVM):
        stock.offset_ = -stock.intercept_
    return stock


def _with_weights(model: Any, other: Any) -> Any:
    if _is_fitted(model):
        other.coef_, other.intercept_ = copy.deepcopy((model.coef_, model.intercept_))
    return other


def _best_model(search: BaseSearch) -> Any:
    """The model that a search has chosen, or before that the one whose parameters it would choose."""
    if _is_fitted(search):
        return search.best_estimator_
    return chain(steps_of(search.preprocessor), search._svm())


def _from_stock(model: Any) -> Any:
    svm_type = _svm_type(model, _STOCK)
    ours = _counterpart(model, _OURS[svm_type])
    if isinstance(ours, BaseLinearSVM):
        if _is_fitted(model):
            ours.objective_ = ours.duality_gap_ = math.nan
            ours.fit_status_ = int(getattr(model, "n_iter_", 0) >= model.max_iter)
        return _with_weights(model, ours)
    if isinstance(model.kernel, Kernel):
        vars(ours).update(UNSET)  # which the stock class ignores, and ours would refuse
    if not _is_fitted(model):
        return ours
    if isinstance(ours, BaseClassifier):
        if len(model._n_support) != len(model.classes_):
            raise ValueError(
                f"This {type(model).__name__} has {len(model.classes_)} classes but decision functions for "
                f"{len(model._n_support)}: scikit-learn dropped a class of weight zero, and did not record which. "
                "Fit it again with widemargin."
            )
        ours.probA_, ours.probB_ = (np.array(getattr(model, name, ()), float) for name in ("_probA", "_probB"))

    kernel = model.kernel
    vectors = None
    if callable(kernel):
        vectors = take_rows(as_data(getattr(model, _TRAINING_ROWS), kernel), model.support_)
        kernel = resolve_kernel(kernel, vectors, **UNSET)
    elif kernel != "precomputed":
        vectors = model.support_vectors_.copy()
        vectors = Csr.of(vectors) if sp.issparse(vectors) else vectors
        kernel = resolve_kernel(kernel, vectors, model._gamma, model.degree, model.coef0)
    arrays = {
        "svm_type": svm_type,
        "support": model.support_,
        "nSV": model._n_support,
        "sv_coef": as_dense(model._dual_coef_),
        "intercept": model._intercept_,
    }
    ours._adopt(backend_model(copy.deepcopy(arrays), kernel, vectors).with_checked_balance(SCORE_ROUNDING))
    ours.kkt_violation_ = ours.duality_gap_ = math.nan
    ours.n_kernel_values_ = 0
    ours._fitted_C = float(getattr(ours, "C", 1.0))
    return ours


def _svm_type(model: object, classes: tuple[type, ...]) -> int:
    return [isinstance(model, cls) for cls in classes].index(True)


def _counterpart(model: BaseEstimator, cls: type) -> Any:
    """An estimator of the other library, with the parameters and fitted attributes that mean the same in both."""
    other = cls()
    shared = {name: getattr(model, name) for name in other.get_params() if hasattr(model, name)}
    # Off is each library's own default, which in some versions of scikit-learn is a string.
    if shared.get("probability") in (False, "deprecated"):
        del shared["probability"]
    vars(other).update(shared)
    vars(other).update({name: copy.copy(getattr(model, name)) for name in _SAME_ATTRIBUTES if hasattr(model, name)})
    set_requests(other, get_requests(model))
    return other


def _name_kernel(stock: Any, kernel: Any) -> float:
    """Sets the parameters that stand for one of `_NAMED_KERNELS`, and returns its gamma."""
    _, factors = kernel.terms()[0]
    name, gamma, coef0, degree = factors[0]
    if not isinstance(stock.kernel, str) and name != "linear":
        stock.gamma = gamma
    stock.kernel = name
    if name in ("poly", "sigmoid"):
        stock.coef0 = coef0
    if name == "poly":
        stock.degree = degree
    return gamma


def _stand_in_rows(fitted: Model, count: int) -> Any:
    """Training rows with each support vector in its place. The others were not kept, and their values go unread."""
    if len(fitted.support) == 0:
        raise ValueError("scikit-learn calls a kernel on the training rows, and this constant model has kept none.")
    source = np.zeros(count, np.int64)
    source[fitted.support] = np.arange(len(fitted.support))
    return take_rows(fitted.vectors, source)
