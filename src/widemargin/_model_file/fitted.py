"""Giving an estimator its fitted attributes, once they are shown to agree with each other."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import decomposition, feature_selection, multiclass, preprocessing
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline

from .. import kernels
from .._base.estimator import BaseSVM
from .._linear import BaseLinearSVM
from .._search.base import BaseSearch
from .._several import WRAPPERS
from .._subgradient import SubgradientSVC
from .._svm.model import Model
from .._util.arrays import as_matrix, is_finite
from .._util.csr import Csr
from .._util.parameters import check_parameters
from ..kernels._forms import is_python_callable

# Those whose whole state is public, with the arrays that they transform by. Each has a last axis of the features.
TRANSFORMERS: dict[Any, tuple[str, ...]] = {
    preprocessing.StandardScaler: ("mean_", "scale_"),
    preprocessing.MinMaxScaler: ("min_", "scale_"),
    preprocessing.MaxAbsScaler: ("scale_",),
    preprocessing.RobustScaler: ("center_", "scale_"),
    preprocessing.Normalizer: (),
    preprocessing.QuantileTransformer: ("quantiles_",),
    decomposition.PCA: ("mean_", "components_"),
    decomposition.TruncatedSVD: ("components_",),
    feature_selection.VarianceThreshold: ("variances_",),
}
# The fitted attributes that a file must hold as arrays, unless they are sparse or single numbers.
ARRAYS = {"classes_", "class_weight_", "coef_", "intercept_", "probA_", "probB_", "feature_names_in_"}.union(
    *TRANSFORMERS.values()
)
_REAL = "biuf"  # the kinds of dtype that prediction converts by itself


@dataclass(frozen=True)
class Record:
    name: str
    parameters: dict[str, Any]
    fitted: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)  # what the estimator needs, and no public attribute shows


def require(holds: object, cause: str) -> None:
    if not holds:
        raise ValueError(cause)


def restore(value: Any, record: Record) -> None:
    if not record.fitted and not isinstance(value, Pipeline):  # such as the estimator that a search was given
        return
    if isinstance(value, BaseSVM):
        _restore_kernel_model(value, record)
    elif isinstance(value, BaseLinearSVM):
        _restore_linear(value, record)
    elif isinstance(value, SubgradientSVC):
        _restore_subgradient(value, record)
    else:
        vars(value).update(record.fitted)
    if isinstance(value, BaseSearch):
        _restore_search(value, record)
    elif isinstance(value, WRAPPERS):
        _check_wrapper(value, record)
    elif isinstance(value, Pipeline):
        is_chain = all(hasattr(step, "fit") for step in _steps(value))
        require(is_chain and len(value.steps) > 0, "a Pipeline has no steps, or one that is not an estimator")
    elif type(value) in TRANSFORMERS:
        _check_transformer(TRANSFORMERS[type(value)], record)


def _array(record: Record, name: str, kinds: str, *shape: int | None, may_hold_nan: bool = False) -> np.ndarray:
    """An attribute, checked. `kinds` are NumPy's, or "d" for float64 alone. None in the shape stands for any length."""
    array = (record.fitted | record.state).get(name)
    what = f"{record.name}'s {name}"
    if not isinstance(array, np.ndarray) or isinstance(array, np.ma.MaskedArray):
        raise ValueError(f"{what} is missing, or is not an array")
    require(array.dtype == np.float64 if kinds == "d" else array.dtype.kind in kinds, f"{what} has dtype {array.dtype}")
    fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
    require(fits, f"{what} has shape {array.shape}, but the rest of the model needs {shape}".replace("None", "any"))
    require(kinds not in ("d", "f", _REAL) or may_hold_nan or is_finite(array), f"{what} holds NaN or infinity")
    return array


def _matrix(record: Record, name: str, kinds: str, rows: int, columns: int) -> Any:
    matrix: Any = (record.fitted | record.state).get(name)
    if sp.issparse(matrix):
        require(matrix.shape == (rows, columns), f"{name} has shape {matrix.shape}")
        require(is_finite(matrix.data), f"{name} holds NaN or infinity")
        return as_matrix(matrix, name) if rows else Csr.of(matrix)
    return _array(record, name, kinds, rows, columns)


def _feature_count(record: Record) -> int:
    count: Any = record.fitted.get("n_features_in_")
    require(isinstance(count, int | np.integer) and count > 0, f"{record.name}'s n_features_in_ is {count!r}")
    if "feature_names_in_" in record.fitted:
        _array(record, "feature_names_in_", "OU", count)
    return count


def _classes(record: Record, count: int | None) -> np.ndarray:
    classes = _array(record, "classes_", "biufSUMmOT", count)
    require(len(classes) > 1 and (classes[:-1] < classes[1:]).all(), "classes_ is not two or more sorted labels")
    return classes


def _restore_kernel_model(estimator: BaseSVM, record: Record) -> None:
    kernel: Any = record.fitted.get("kernel_")
    # A callable may take rows that have no features, such as strings.
    has_features = "n_features_in_" in record.fitted or not is_python_callable(kernel)
    features = _feature_count(record) if has_features else 0
    vectors: Any = record.fitted.get("support_vectors_")
    support = _array(record, "support_", "i", None)
    sizes = _array(record, "n_support_", "i", None if is_classifier(estimator) else 1)
    is_counted = ((sizes >= 0) & (sizes <= len(support))).all() and sizes.sum() == len(support)
    require(is_counted, f"n_support_ does not add up to the {len(support)} rows in support_")
    pairs = math.comb(len(sizes), 2)
    last_row = 2**31 - 1
    coefficients = _array(record, "dual_coef_", "d", max(len(sizes) - 1, 1), len(support))
    intercepts = _array(record, "intercept_", "d", max(pairs, 1))
    if isinstance(kernel, kernels.Kernel):
        kernel.terms()
        vectors = _matrix(record, "support_vectors_", "f", len(support), features)
    elif callable(kernel):
        is_sequence = sp.issparse(vectors) or isinstance(vectors, list | tuple) or hasattr(vectors, "__array__")
        require(is_sequence, "support_vectors_ is not a sequence of rows")
    else:
        is_precomputed = isinstance(kernel, str) and kernel == "precomputed" and vectors is None
        require(is_precomputed, "kernel_ is neither a kernel, nor 'precomputed' with no support_vectors_")
        last_row = min(last_row, features - 1)
    require(((support >= 0) & (support <= last_row)).all(), f"support_ has a row outside 0 to {last_row}")
    if is_classifier(estimator):
        _classes(record, len(sizes))
        count = pairs if np.size(record.fitted.get("probA_", ())) else 0
        _array(record, "probA_", _REAL, count)
        _array(record, "probB_", _REAL, count)
    if "tie_order_" in record.fitted:
        order = _array(record, "tie_order_", "i", len(sizes))
        require((np.sort(order) == np.arange(len(sizes))).all(), "tie_order_ is not an order of the classes")
    balanced: Any = record.state.get("balanced")
    require(isinstance(balanced, bool), "balanced is neither true nor false")
    weights = record.state.get("primal_weights")
    if weights is not None:
        require(isinstance(kernel, kernels.Linear), "a model that is not linear has primal weights")
        weights = _matrix(record, "primal_weights", "d", len(intercepts), features)
    model = Model(kernel, support, vectors, sizes, coefficients, intercepts, balanced, weights)
    estimator._adopt(model)
    for name, value in record.fitted.items():
        estimator.__dict__.setdefault(name, value)
    if "n_iter_" in record.fitted:  # which a model from a LIBSVM file lacks, as it does its C
        C = record.state.get("C", record.parameters.get("C", 1.0))
        check_parameters(f"the fit of {record.name}", {"C": C})
        estimator._fitted_C = float(C)


def _restore_linear(estimator: BaseLinearSVM, record: Record) -> None:
    features = _feature_count(record)
    models = 1
    if is_classifier(estimator):
        count = len(_classes(record, None))
        models = 1 if count == 2 else count
        _matrix(record, "coef_", _REAL, models, features)
        if "class_weight_" in record.fitted:  # which a model from scikit-learn lacks
            _array(record, "class_weight_", _REAL, count)
    else:
        _array(record, "coef_", _REAL, features)
    intercept = record.fitted.get("intercept_")
    if not (isinstance(intercept, int | float) and math.isfinite(intercept)):
        _array(record, "intercept_", _REAL, models)
    estimator.__dict__.update(record.fitted)


def _restore_subgradient(estimator: SubgradientSVC, record: Record) -> None:
    classes = _classes(record, None)
    estimator.n_features_in_ = _feature_count(record)
    models = 1 if len(classes) == 2 else len(classes)
    _array(record, "coef_", _REAL, models, estimator.n_features_in_)
    _array(record, "intercept_", _REAL, models)
    estimator._start(classes)
    estimator._state = {name: _array(record, name, "d", *blank.shape) for name, blank in estimator._state.items()}
    count = record.state.get("n_samples")
    require(count is None or (type(count) is int and count > 0), "n_samples is not a count of rows")
    estimator._n_samples = count
    estimator.__dict__.update(record.fitted)
    require(isinstance(estimator.loss_curve_, list), "loss_curve_ is not a list")


def _restore_search(search: BaseSearch, record: Record) -> None:
    require(isinstance(record.fitted.get("cv_results_"), dict), f"{record.name} has no cv_results_")
    if "n_features_in_" in record.fitted:
        require("best_estimator_" in record.fitted, f"{record.name} has no best_estimator_")
    if "best_estimator_" in record.fitted:
        steps = _steps(search.best_estimator_) or [None]
        *transformers, svm = steps
        is_chain = type(svm) is search._model and hasattr(svm, "intercept_")
        require(is_chain, f"best_estimator_ does not end in a fitted {search._model.__name__}")
        if hasattr(svm, "n_features_in_") and all(type(step) in TRANSFORMERS for step in transformers):
            _check_widths(steps, record)
    search.__dict__["scorer_"] = check_scoring(search._svm(), search.scoring)


def _check_wrapper(wrapper: Any, record: Record) -> None:
    estimators = record.fitted.get("estimators_")
    is_list = isinstance(estimators, list) and len(estimators) > 0 and all(hasattr(each, "fit") for each in estimators)
    require(is_list, f"{record.name}'s estimators_ is not a list of estimators")
    if isinstance(wrapper, multiclass.OneVsRestClassifier):
        binarizer = record.fitted.get("label_binarizer_")
        require(hasattr(binarizer, "y_type_"), f"{record.name} has no fitted label_binarizer_")
        count = len(_array(record, "classes_", "biufSUMmOT", None))
        is_binary = count <= 2 and len(wrapper.estimators_) == 1
        require(is_binary or count == len(wrapper.estimators_), f"{record.name} has not one model for each class")


def _check_widths(steps: list[Any], search: Record) -> None:
    require(all(hasattr(step, "n_features_in_") for step in steps), "a step of best_estimator_ is not fitted")
    if "n_features_in_" in search.fitted:
        require(_feature_count(search) == steps[0].n_features_in_, "best_estimator_ has another number of features")
    for step, following in pairwise(steps):
        require(_width_after(step) == following.n_features_in_, "the steps of best_estimator_ differ in width")
        # Version 1 does not record set_output, but nothing else gives the next step names.
        if hasattr(following, "feature_names_in_") and not hasattr(step, "_sklearn_output_config"):
            step.set_output(transform="pandas")


def _steps(model: Any) -> list[Any]:
    """The estimators that a row passes through."""
    if isinstance(model, Pipeline):
        return [step for _, part in model.steps for step in _steps(part)]
    return [] if model is None or model == "passthrough" else [model]


def _width_after(transformer: Any) -> int:
    if hasattr(transformer, "get_support"):
        return transformer.get_support().sum()
    return len(transformer.components_) if hasattr(transformer, "components_") else transformer.n_features_in_


def _check_transformer(names: tuple[str, ...], record: Record) -> None:
    features = _feature_count(record)
    for name in names:
        require(name in record.fitted, f"{record.name}'s {name} is missing")
        # A scaler has None for what with_std=False, or the like, leaves out.
        if record.fitted[name] is not None or not any(key.startswith("with_") for key in record.parameters):
            rows = [None] if name in ("components_", "quantiles_") else []
            array = _array(record, name, _REAL, *rows, features, may_hold_nan=True)
            require(not np.isinf(array).any(), f"{record.name}'s {name} holds infinity")
