"""Our solver and predictor behind the calls that scikit-learn's estimators make to LIBSVM and LIBLINEAR.

Each function takes its call's arguments by name. The estimator's arrays stay the whole model, whoever fitted it and
however they are changed: a model that is kept between calls serves only while they equal its own copies.
"""

import math
import threading
import warnings
import weakref
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from .._base.estimator import public_csr
from .._linear import LinearSVC, LinearSVR
from .._native._widemargin import variance
from .._native.threads import thread_count
from .._qp.solver import Options
from .._svm.formulations import C_SVC, EPSILON_SVR, NU_SVC, NU_SVR, ONE_CLASS, Formulation
from .._svm.model import Model
from .._svm.targets import Targets, class_targets
from .._svm.training import Fit, Job, train
from .._util.arrays import Floats, Matrix, as_matrix, as_vector
from .._util.csr import Csr
from ..kernels._forms import AnyKernel
from ..kernels._names import resolve_kernel

Call: TypeAlias = dict[str, Any]

_KERNEL_NAMES = ("linear", "poly", "rbf", "sigmoid", "precomputed")
_thread = threading.local()  # verbosity arrives in a call of its own, just before the fit
_MODEL_NUMBERS = "svm_type", "kernel", "kernel_type", "gamma", "degree", "coef0"


class _Kept(NamedTuple):
    """A model that is ready to predict, and what it was made from."""

    lifetime: weakref.ref[np.ndarray]  # of the estimator's coefficients
    numbers: list[Any]
    width: int
    copies: list[bytes]
    model: Model


_kept: dict[int, _Kept] = {}  # by the identity of those coefficients


def backend_counts(model: Model) -> np.ndarray:
    """LIBSVM's support vectors for each class. A model without classes has its count twice."""
    return np.resize(model.class_sizes, max(len(model.class_sizes), 2)).astype(np.int32)


def backend_model(call: Call, kernel: AnyKernel, vectors: Any) -> Model:
    """The model whose arrays, in LIBSVM's signs, are the call's `support`, `nSV`, `sv_coef` and `intercept`."""
    support, svm_type = call["support"], call["svm_type"]
    sizes = call["nSV"] if svm_type in (C_SVC, NU_SVC) else np.array([len(support)])
    coefficients = np.asarray(call["sv_coef"]).reshape(max(len(sizes) - 1, 1), -1)
    model = Model.from_pairs(
        kernel, support, vectors, sizes, coefficients, np.asarray(call["intercept"]), svm_type != ONE_CLASS
    )
    return model.with_checked_balance()


def set_verbosity(call: Call) -> None:
    _thread.verbose = bool(call["verbosity"])


def dense_fit(call: Call) -> tuple[Any, ...]:
    fit = _fit(as_matrix(call["X"]), call)
    model = fit.model.without_primal_weights()
    return (
        model.support.astype(np.int32),
        np.empty((0, 0)) if model.vectors is None else model.vectors,
        backend_counts(model),
        model.in_pair_signs(model.coefficients),
        model.in_pair_signs(model.intercepts),
        *(np.empty((2, 0)) if fit.sigmoids is None else fit.sigmoids),
        int(fit.status != "converged"),
        np.minimum(fit.steps, 2**31 - 1).astype(np.int32),
    )


def sparse_fit(call: Call) -> tuple[Any, ...]:
    shape = len(call["indptr"]) - 1, call["n_features"]
    X = sp.csr_array((call["values"], call["indices"], call["indptr"]), shape=shape)
    renamed = {"X": X, "kernel": _KERNEL_NAMES[call["kernel_type"]], "tol": call["eps"], "epsilon": call["p"]}
    support, vectors, counts, coefficients, intercepts, *rest = dense_fit(call | renamed)
    return support, public_csr(vectors), coefficients.ravel(), intercepts, counts, *rest


def _fit(X: Matrix, call: Call) -> Fit:
    # An overflowing gamma="scale" arrives as 0 or NaN.
    if call["kernel"] in ("poly", "rbf", "sigmoid") and not call["gamma"] > 0 and not math.isfinite(variance(X)):
        raise ValueError("The dual coefficients or intercepts are not finite: gamma overflows. Scale the features.")
    verbose = getattr(_thread, "verbose", False)
    options = Options(call["tol"], call["max_iter"], None, bool(call["shrinking"]), call["cache_size"], None, verbose)
    y, weights = _targets_and_weights(call, X.shape[0])
    svm_type = call["svm_type"]
    C = float(call["C"])
    nu = float(call["nu"])
    epsilon = float(call["epsilon"])
    formulation = Formulation(svm_type, C, nu, epsilon, needs_margin=False)  # as for the stock NuSVC
    kernel = _kernel(call, X)
    if svm_type in (C_SVC, NU_SVC):
        labels = y.astype(np.int64)
        classes = int(np.max(call["Y"])) + 1
        # scikit-learn's NuSVC ignores its class weights.
        applies = svm_type == C_SVC and len(call["class_weight"]) > 0
        by_class = as_vector(call["class_weight"] if applies else 1.0, classes, "class_weight")
        seed = call["random_seed"] if call["probability"] else None
        targets = class_targets(X, kernel, labels, weights, by_class, seed)
    else:
        targets = Targets(weights, y)
    fit = train(X, kernel, options, Job(targets, formulation))
    if fit.warning:
        _warn(fit.warning)
    return fit


def _warn(message: str) -> None:
    # The stock estimators have no warm start to go on with.
    warnings.warn(message.replace(", or go on with warm_start=True", ""), ConvergenceWarning, stacklevel=3)


def linear_fit(call: Call) -> tuple[Any, ...]:
    model = LinearSVR() if "epsilon" in call["loss"] else LinearSVC()
    model.__dict__.update({name: call[name] for name in model.__dict__.keys() & call.keys()})
    if message := model._fit(call["X"], call["y"], call["sample_weight"]):
        _warn(message)
    coef = np.atleast_2d(model.coef_)
    intercept = model.intercept_
    if call["multi_class"] == "crammer_singer" and len(coef) == 1:  # the stock class takes the difference of two models
        coef = coef * [[-0.5], [0.5]]
        intercept = intercept * np.array([-0.5, 0.5]) if model.fit_intercept else 0.0
    return coef, intercept, np.array([model.n_iter_])


def _targets_and_weights(call: Call, n: int) -> tuple[Floats, Floats]:
    y, weights = call["Y"], call["sample_weight"]
    if len(y) > n:
        # scikit-learn promises to fit in this case, and to refuse at `predict`.
        warnings.warn(
            f"The kernel returned a {n}x{n} matrix for {len(y)} rows, so this model is useless.", stacklevel=2
        )
        y, weights = y[:n], weights[:n]
    return as_vector(y, n, "y"), as_vector(weights if len(weights) else 1.0, n, "sample_weight")


def _kernel(call: Call, X: Matrix) -> AnyKernel:
    name: Any = call["kernel"] if "kernel" in call else _KERNEL_NAMES[call["kernel_type"]]
    if name == "precomputed":
        return "precomputed"
    return resolve_kernel(name, X, call["gamma"], call["degree"], call["coef0"])


def _model_and_rows(call: Call) -> tuple[Model, Matrix]:
    if "X" in call:
        X = as_matrix(call["X"])
        return _kept_model(call, ("support", "SV"), X), X
    # The sparse calls leave out the width, and columns past the last entry change no kernel value.
    known = _kept.get(id(call["sv_coef"]))
    width = 1 + max(int(call[f"{name}_indices"].max(initial=0)) for name in ("T", "SV"))
    if known:
        width = max(width, known.width)
    X = _sparse_rows(call, "T", width)
    return _kept_model(call, ("SV_data", "SV_indices", "SV_indptr"), X), X


def _kept_model(call: Call, vector_names: tuple[str, ...], X: Matrix) -> Model:
    arrays = {name: np.ascontiguousarray(call[name]) for name in ("sv_coef", "intercept", "nSV", *vector_names)}
    numbers = [call.get(name) for name in _MODEL_NUMBERS] + [(each.shape, each.dtype) for each in arrays.values()]
    key = id(call["sv_coef"])
    width = X.shape[1]
    known = _kept.get(key)
    is_alike = known and (known.numbers, known.width) == (numbers, width)
    # `startswith` compares memory in place, several times as fast as NumPy's test of equality.
    if known and is_alike and all(map(bytes.startswith, known.copies, arrays.values())):  # type: ignore[arg-type]
        return known.model
    copies = [array.tobytes() for array in arrays.values()]
    own = call | {
        name: np.frombuffer(data, array.dtype).reshape(array.shape)
        for (name, array), data in zip(arrays.items(), copies, strict=True)
    }
    kernel = _kernel(call, X)
    if "SV" in call:
        model = backend_model(own, kernel, None if kernel == "precomputed" else own["SV"])
    else:
        vectors = _sparse_rows(own, "SV", width)
        model = backend_model(own | {"support": np.arange(len(vectors))}, kernel, vectors)
    lifetime = weakref.ref(call["sv_coef"], lambda _: _kept.pop(key, None))
    _kept[key] = _Kept(lifetime, numbers, width, copies, model)
    return model


def _sparse_rows(call: Call, name: str, width: int) -> Matrix:
    starts = call[f"{name}_indptr"]
    rows = sp.csr_array((call[f"{name}_data"], call[f"{name}_indices"], starts), shape=(len(starts) - 1, width))
    return as_matrix(rows) if len(starts) > 1 else Csr.of(rows)


def _threads(X: Matrix) -> int:
    return thread_count() if X.shape[0] > 1 else 1


def decision_function(call: Call) -> Floats:
    model, X = _model_and_rows(call)
    return model.in_pair_signs(model.scores(X, _threads(X)))


def predict(call: Call) -> Floats:
    model, X = _model_and_rows(call)
    if call["svm_type"] in (EPSILON_SVR, NU_SVR):
        return model.scores(X, _threads(X))[:, 0]
    if call["svm_type"] == ONE_CLASS:
        return np.where(model.decisions(X, _threads(X)) > 0, 1.0, -1.0)
    return model.classes(X, _threads(X)).astype(np.float64)


def predict_proba(call: Call) -> Floats:
    model, X = _model_and_rows(call)
    return model.probabilities(X, _threads(X), call["probA"], call["probB"])
