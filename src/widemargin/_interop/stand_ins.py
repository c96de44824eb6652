"""Our solver in the place of LIBSVM and LIBLINEAR, in this process.

scikit-learn's estimators reach LIBSVM through two names in `sklearn.svm._base`, which they look up at every call.
The linear ones reach LIBLINEAR through a name in `sklearn.svm._classes`, which LogisticRegression does not use.
Replacing those changes every estimator, whenever it was imported or made.
"""

import functools
import inspect
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.svm import _base, _classes

from .._base.scores import classifier_score, regressor_score
from . import backend, plain_input

_DENSE_FIT = (
    "X Y svm_type kernel degree gamma coef0 tol C nu epsilon class_weight sample_weight shrinking probability "
    "cache_size max_iter random_seed"
)
_DENSE_QUERY = (
    "X support SV nSV sv_coef intercept probA probB svm_type kernel degree gamma coef0 class_weight sample_weight "
    "cache_size"
)
_SPARSE_FIT = (
    "n_features values indices indptr Y svm_type kernel_type degree gamma coef0 eps C class_weight sample_weight nu "
    "cache_size p shrinking probability max_iter random_seed"
)
_SPARSE_QUERY = (
    "T_data T_indices T_indptr SV_data SV_indices SV_indptr sv_coef intercept svm_type kernel_type degree gamma coef0 "
    "eps C class_weight nu p shrinking probability nSV probA probB"
)
_LINEAR_FIT = (
    "X y C fit_intercept intercept_scaling class_weight penalty dual verbose max_iter tol random_state multi_class "
    "loss epsilon sample_weight"
)
# For each function of each module: what stands in for it, and the parameters that it must have for that to be right.
_FUNCTIONS: dict[str, dict[str, tuple[Callable[[backend.Call], Any], str]]] = {
    "libsvm": {
        "fit": (backend.dense_fit, _DENSE_FIT),
        "predict": (backend.predict, _DENSE_QUERY),
        "decision_function": (backend.decision_function, _DENSE_QUERY),
        "predict_proba": (backend.predict_proba, _DENSE_QUERY),
        "set_verbosity_wrap": (backend.set_verbosity, "verbosity"),
    },
    "libsvm_sparse": {
        "libsvm_sparse_train": (backend.sparse_fit, _SPARSE_FIT),
        "libsvm_sparse_predict": (backend.predict, _SPARSE_QUERY),
        "libsvm_sparse_decision_function": (backend.decision_function, _SPARSE_QUERY),
        "libsvm_sparse_predict_proba": (backend.predict_proba, _SPARSE_QUERY),
        "set_verbosity_wrap": (backend.set_verbosity, "verbosity"),
    },
    "_classes": {"_fit_liblinear": (backend.linear_fit, _LINEAR_FIT)},
}
# scikit-learn 1.11 removes probabilities. These parameters may go with them, and so may each `predict_proba`.
_FOR_PROBABILITIES = {"probability": False, "random_seed": 0, "probA": None, "probB": None}
_STOCK_WARNING = "_warn_from_fit_status"

# What the patch has replaced, by owner and name. Empty while it is off.
_replaced: dict[tuple[object, str], object] = {}
_INHERITED = object()  # stands for what a class did not have itself
_switching = threading.Lock()


def is_patched() -> bool:
    return bool(_replaced)


def set_patched(patched: bool) -> bool:
    """Returns what held before."""
    with _switching:
        was_patched = is_patched()
        if patched and not was_patched:
            for (owner, name), value in _replacements().items():
                _replaced[owner, name] = vars(owner).get(name, _INHERITED)
                setattr(owner, name, value)
        elif not patched:
            while _replaced:
                (owner, name), value = _replaced.popitem()
                if value is _INHERITED:
                    delattr(owner, name)
                else:
                    setattr(owner, name, value)
        return was_patched


def _replacements() -> dict[tuple[object, str], object]:
    """By owner and name. Raises if this scikit-learn is not as expected."""
    ours: dict[tuple[object, str], object] = {}
    for name in "libsvm", "libsvm_sparse":
        ours[_base, name] = _stand_in_module(name)
    for name in _FUNCTIONS["_classes"]:
        ours[_classes, name] = _stand_in("_classes", name, getattr(_classes, name, None))
    ours |= _shortcuts()
    if not hasattr(_base.BaseLibSVM, _STOCK_WARNING):
        raise _refusal(f"BaseLibSVM.{_STOCK_WARNING} is missing")
    # The stock warning blames max_iter for any early stop. The backend gives one with the real cause.
    ours[_base.BaseLibSVM, _STOCK_WARNING] = lambda _: None
    return ours


def _shortcuts() -> dict[tuple[object, str], object]:
    """Quicker ways to the stock results, for the steps that take most of a call on few rows."""
    ours: dict[tuple[object, str], object] = {}
    for module in _base, _classes:
        for name in "validate_data", "check_classification_targets", "column_or_1d", "compute_class_weight":
            if stock_check := getattr(module, name, None):
                ours[module, name] = functools.partial(getattr(plain_input, name), stock_check)
    for kind in _base.BaseLibSVM, _classes.LinearSVC, _classes.LinearSVR:
        ours[kind, "_get_param_names"] = classmethod(_get_param_names)
        ours[kind, "_validate_params"] = plain_input.validate_params
    for kind in _base.BaseSVC, _classes.LinearSVC:
        ours[kind, "score"] = classifier_score
    for kind in _classes.SVR, _classes.NuSVR, _classes.LinearSVR:
        ours[kind, "score"] = regressor_score
    return ours


def _get_param_names(cls: Any) -> list[str]:
    return list(_parameter_names(cls, cls.__init__))


@functools.lru_cache(maxsize=64)
def _parameter_names(cls: Any, constructor: object) -> list[str]:
    """The constructor is part of the key, since a program may replace it."""
    return vars(BaseEstimator)["_get_param_names"].__func__(cls)


def _stand_in_module(module_name: str) -> SimpleNamespace:
    module = getattr(_base, module_name, None)
    names = [name for name in _FUNCTIONS[module_name] if hasattr(module, name) or not name.endswith("predict_proba")]
    functions = {name: _stand_in(module_name, name, getattr(module, name, None)) for name in names}
    return SimpleNamespace(**vars(module) | functions)


@functools.cache  # a worker process is patched anew for each task
def _stand_in(module_name: str, name: str, stock: Any) -> Callable[..., Any]:
    ours, expected = _FUNCTIONS[module_name][name]
    try:
        parameters = inspect.signature(stock).parameters
    except (TypeError, ValueError):
        raise _refusal(f"{module_name}.{name} is missing, or has no signature") from None
    gone = {key: value for key, value in _FOR_PROBABILITIES.items() if key not in parameters}
    names = [key for key in expected.split() if key not in gone]
    if list(parameters) != names:
        raise _refusal(f"{module_name}.{name} takes ({', '.join(parameters)})")
    if "probability" in gone and "Y" in names and not _fit_returns_sigmoids():
        ours = functools.partial(_without_sigmoids, ours)
    defaults = gone | {key: each.default for key, each in parameters.items() if each.default is not each.empty}
    return lambda *args, **named: ours(defaults | dict(zip(names, args, strict=False)) | named)


def _fit_returns_sigmoids() -> bool:
    """No signature tells, so LIBSVM fits two rows."""
    _base.libsvm.set_verbosity_wrap(0)
    count = len(_base.libsvm.fit(np.eye(2), np.arange(2.0)))
    if count not in (7, 9):
        raise _refusal(f"libsvm.fit returns {count} values")
    return count == 9


def _without_sigmoids(fit: Callable[[backend.Call], Any], call: backend.Call) -> tuple[Any, ...]:
    *model, _, _, status, steps = fit(call)
    return *model, status, steps


def _refusal(reason: str) -> RuntimeError:
    return RuntimeError(
        f"widemargin does not know the SVM backend of scikit-learn {sklearn.__version__}: {reason}. Nothing was "
        "patched. Upgrade widemargin, or import the estimators from widemargin, which needs no patch."
    )
