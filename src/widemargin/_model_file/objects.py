"""The classes that a file holds in a form of its own, each as its parameters and public attributes.

The names here are part of the format. Those of scikit-learn's classes are the ones that version 1 had, and they need no
skops. Any other goes to `foreign`.
"""

import inspect
import re
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import LabelBinarizer

from .. import kernels
from .._base.estimator import BaseSVM
from .._base.requests import get_requests, set_requests
from .._classifiers import SVC, NuSVC
from .._linear import LinearSVC, LinearSVR
from .._one_class import OneClassSVM
from .._regressors import SVR, NuSVR
from .._search import SVCCV, SVRCV, LinearSVCCV, LinearSVRCV
from .._search.base import BaseSearch
from .._several import MultiOutputClassifier, MultiOutputRegressor, OneVsRestClassifier
from .._subgradient import SubgradientSVC
from .._util.parameters import RULES, check_parameters
from .fitted import ARRAYS, TRANSFORMERS, Record, require, restore

ESTIMATORS = (
    *(SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR, SubgradientSVC),
    *(SVCCV, SVRCV, LinearSVCCV, LinearSVRCV, OneVsRestClassifier, MultiOutputClassifier, MultiOutputRegressor),
)
_KERNELS = "Linear", "Polynomial", "RBF", "Sigmoid", "Laplacian", "Chi2", "Intersection", "Tanimoto", "Cosine"
_COMBINATIONS = "Sum", "Product", "Scaled"
_SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit"),
    *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit"),
    *("LeaveOneOut", "LeavePOut", "LeaveOneGroupOut", "LeavePGroupsOut", "PredefinedSplit"),
)
_CLASSES: dict[str, Any] = (
    {kind.__name__: kind for kind in ESTIMATORS}
    | {f"kernels.{name}": getattr(kernels, name) for name in _KERNELS + _COMBINATIONS}
    | {f"sklearn.{name}": getattr(model_selection, name) for name in _SPLITTERS}
    | {f"sklearn.{kind.__name__}": kind for kind in (Pipeline, LabelBinarizer, *TRANSFORMERS)}
)
_NAMES = {kind: name for name, kind in _CLASSES.items()}
_FITTED_NAME = re.compile(r"[A-Za-z]\w*_")


class UnsavableError(ValueError):
    """The format has no place for an object."""

    @classmethod
    def of(cls, names: list[str]) -> "UnsavableError":
        return cls(
            f"a model file cannot hold {', '.join(names)}. It holds no code, and only known types of widemargin, "
            "scikit-learn, imbalanced-learn, NumPy and SciPy. Use one of those, or else pickle the model"
        )


def is_ours(value: Any) -> bool:
    return isinstance(value, (*ESTIMATORS, kernels.Kernel))


def has_record(value: Any) -> bool:
    """Whether `describe` is the one to take the value, or to refuse it."""
    return type(value) in _NAMES or is_ours(value)


def describe(value: Any) -> Record:
    if type(value) not in _NAMES:
        raise UnsavableError.of([type(value).__name__])
    name = _NAMES[type(value)]
    signature = inspect.signature(type(value)).parameters
    parameters = {key: getattr(value, key) for key in signature}
    if name.startswith("sklearn."):  # without defaults, since another version of scikit-learn may lack the parameter
        parameters = {key: given for key, given in parameters.items() if not _is_same(given, signature[key].default)}
    fitted = {key: given for key, given in vars(value).items() if _FITTED_NAME.fullmatch(key) and key != "scorer_"}
    # These may have been assigned in another form. A MultiOutputClassifier has a list of classes for each model.
    for key in fitted.keys() & ARRAYS if not isinstance(value, MultiOutputClassifier) else ():
        if isinstance(fitted[key], list | tuple) or (hasattr(fitted[key], "__array__") and np.ndim(fitted[key])):
            fitted[key] = np.asarray(fitted[key])
    state: dict[str, Any] = {}
    if isinstance(value, BaseSVM) and fitted:
        model = value._model()
        fitted |= {"dual_coef_": model.coefficients, "intercept_": model.intercepts, "support_vectors_": model.vectors}
        state["balanced"] = model.balanced
        if hasattr(value, "_fitted_C"):
            state["C"] = value._fitted_C
        if model.primal_weights is not None:
            state["primal_weights"] = model.primal_weights
    elif isinstance(value, SubgradientSVC) and fitted:
        state = {"n_samples": value._n_samples, **value._state}
    if requests := get_requests(value):
        state["requests"] = requests
    if output := getattr(value, "_sklearn_output_config", {}).get("transform"):
        state["output"] = output
    return Record(name, parameters, fitted, state)


def _is_same(given: Any, default: Any) -> bool:
    return type(given) is type(default) and repr(given) == repr(default)


def build(record: Record) -> Any:
    require(record.name in _CLASSES, f"it holds a {record.name!r}, which this version of widemargin does not know")
    kind = _CLASSES[record.name]
    unknown = record.parameters.keys() - inspect.signature(kind).parameters.keys()
    require(not unknown, f"the installed {record.name} has no parameter {sorted(unknown)}; upgrade it")
    require(all(map(_FITTED_NAME.fullmatch, record.fitted)), f"{record.name} has an attribute that is not public")
    value = kind(**record.parameters)
    if kind in ESTIMATORS:
        # A search's own parameters may be ones that the file could not hold.
        model_kind = kind._model if issubclass(kind, BaseSearch) else kind
        check_parameters(record.name, record.parameters, getattr(model_kind, "_rules", RULES))
    restore(value, record)
    if "output" in record.state:
        require(hasattr(value, "set_output"), f"{record.name} has no output to set")
        value.set_output(transform=record.state["output"])
    set_requests(value, record.state.get("requests", {}))
    return value
