"""A short way through scikit-learn's checks, which take most of the time of a patched call on few rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from .._base.scores import are_labels
from .._util.arrays import is_finite

_OPTIONS = {"dtype": np.float64, "order": "C", "accept_sparse": "csr", "accept_large_sparse": False}
_PLAIN_TYPES = {type(None), bool, int, float, str, np.float64, np.int64}
_MOST_REMEMBERED = 1000
_valid_parameters: set[tuple[Any, ...]] = set()


def validate_data(
    stock: Callable[..., Any], estimator: Any, X: Any, *y: Any, reset: bool = True, **options: Any
) -> Any:
    """What `stock` returns. It is called unless it would clearly pass the input as it is."""
    state = vars(estimator)
    is_plain = options == _OPTIONS and len(y) == int(reset) and "feature_names_in_" not in state and _is_plain(X)
    if is_plain and not reset and X.shape[1] == state.get("n_features_in_"):
        return X
    if is_plain and reset and _are_plain_targets(y[0], X.shape[0]):
        state["n_features_in_"] = X.shape[1]
        return X, y[0]
    return stock(estimator, X, *y, reset=reset, **options)


def check_classification_targets(stock: Callable[[Any], None], y: Any) -> None:
    """Whole numbers pass, unless they are so varied that `stock` would warn of a regression's targets."""
    if not (type(y) is np.ndarray and y.ndim == 1 and len(y) > 0 and are_labels(y)):
        stock(y)


def column_or_1d(stock: Callable[..., Any], y: Any, **options: Any) -> Any:
    is_plain = options == {"warn": True} and type(y) is np.ndarray and y.size > 0 and _are_plain_targets(y, y.size)
    return y if is_plain else stock(y, **options)


def compute_class_weight(stock: Callable[..., Any], class_weight: Any, *, classes: Any, **options: Any) -> Any:
    """The SVMs take their classes from y, so those need no check."""
    return np.ones(len(classes)) if class_weight is None else stock(class_weight, classes=classes, **options)


def validate_params(estimator: Any) -> None:
    """Plain values that have passed once, for this class, are not checked again."""
    values = [getattr(estimator, name) for name in estimator._get_param_names()]
    types = tuple(map(type, values))
    key = type(estimator), id(estimator._parameter_constraints), types, *values
    is_plain = _PLAIN_TYPES.issuperset(types)
    if is_plain and key in _valid_parameters:
        return
    BaseEstimator._validate_params(estimator)
    if len(_valid_parameters) >= _MOST_REMEMBERED:
        _valid_parameters.clear()
    if is_plain:
        _valid_parameters.add(key)


def _is_plain(X: Any) -> bool:
    if type(X) is np.ndarray:
        return X.ndim == 2 and X.dtype == np.float64 and X.flags.c_contiguous and X.size > 0 and is_finite(X)
    is_csr = type(X) in (sp.csr_array, sp.csr_matrix) and X.ndim == 2 and 0 not in X.shape
    return is_csr and X.dtype == np.float64 and X.indices.dtype == X.indptr.dtype == np.int32 and is_finite(X.data)


def _are_plain_targets(y: Any, n: int) -> bool:
    is_vector = type(y) is np.ndarray and y.shape == (n,) and y.flags.c_contiguous
    return is_vector and y.dtype.kind in "biuf" and is_finite(y)
