"""An estimator's arguments, checked and converted once. The layers below trust what they are given."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_random_state, column_or_1d, validate_data

from .._util.arrays import Floats, as_vector, is_scipy_sparse, require_finite
from .._util.remote import RemoteRows
from ..kernels._forms import as_data, is_python_callable

_SMALL_FRAME = 1 << 18  # elements
_FLOATS = {np.dtype(np.float32), np.dtype(np.float64)}


def checked_rows(estimator: Any, X: Any, kernel: object = None, *, reset: bool) -> Any:
    """X as the kernel takes it. With `reset`, the estimator records its features, and otherwise they must agree."""
    if is_python_callable(kernel):
        if reset:
            _forget_features(estimator)
        return as_data(X, kernel)
    X = checked_features(estimator, X, reset=reset)
    if isinstance(X, RemoteRows):
        return X
    with stock_refusal(estimator, X):
        return as_data(X, kernel)


def _forget_features(estimator: Any) -> None:
    for name in ("n_features_in_", "feature_names_in_"):
        vars(estimator).pop(name, None)


def checked_features(estimator: Any, X: Any, *, reset: bool) -> Any:
    """X as a two-dimensional array or SciPy matrix of numbers, which may not be finite."""
    state = vars(estimator)
    if reset:
        _forget_features(estimator)
    if isinstance(X, RemoteRows):
        state.update(X.features)
        return X
    values = _values_of_plain_frame(state, X, reset)
    if values is not None:
        return values
    # A plain matrix needs none of scikit-learn's checks, which would take most of the time of a short call.
    is_plain = (type(X) is np.ndarray or is_scipy_sparse(X)) and X.ndim == 2 and X.dtype.kind in "biuf"
    if is_plain and reset:
        state["n_features_in_"] = X.shape[1]
    if not is_plain or X.shape[1] != state.get("n_features_in_") or "feature_names_in_" in state:
        kept = [np.float64, np.float32, np.uint8, np.int8, np.bool_]
        X = validate_data(estimator, X, reset=reset, accept_sparse=["csr"], dtype=kept, ensure_all_finite=False)
    return X


def _values_of_plain_frame(state: dict[str, Any], X: Any, reset: bool) -> np.ndarray | None:
    """The values of a pandas frame of floats, whose columns are plainly those of a fit.

    All else is left to the full checks, which take some microseconds for each column.
    """
    if not (type(X).__module__.startswith("pandas") and hasattr(X, "columns") and X.size > 0):
        return None
    # A large frame is not converted on trial, since its columns may be sparse.
    if X.size > _SMALL_FRAME and not {*X.dtypes.to_numpy()} <= _FLOATS:
        return None
    values = X.to_numpy()
    if values.dtype not in _FLOATS:
        return None
    if X.columns.dtype.kind in "iu":  # numbers are not names
        features: dict[str, Any] = {"n_features_in_": X.shape[1]}
        is_known = "feature_names_in_" not in state and state.get("n_features_in_") == X.shape[1]
    else:
        names = X.columns.tolist()
        if not reset:
            return values if "feature_names_in_" in state and names == state["feature_names_in_"].tolist() else None
        if {*map(type, names)} != {str} or len({*names}) < len(names):
            return None
        features = {"n_features_in_": len(names), "feature_names_in_": np.array(names, object)}
        is_known = False
    if reset and (X.size > _SMALL_FRAME or {*X.dtypes.to_numpy()} <= _FLOATS):  # sparse columns give a sparse model
        state.update(features)
        return values
    return values if is_known else None


@contextmanager
def stock_refusal(estimator: Any, X: Any) -> Iterator[None]:
    """If the block refuses a value, a fault that scikit-learn finds in X comes first: programs may match its words."""
    try:
        yield
        return
    except ValueError as error:
        refusal = error
    if not isinstance(X, RemoteRows):
        check_array(X, accept_sparse=["csr"], input_name="X", estimator=estimator)
    raise refusal


def checked_targets(estimator: Any, y: Any, n: int) -> np.ndarray:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind == "c":
        y = column_or_1d(y, warn=True)
    if len(y) != n:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: X has {n}, y has {len(y)}.")
    return y


def checked_weights(sample_weight: Any, n: int) -> Floats:
    """Each row's weight. A negative one counts as zero."""
    return np.ones(n) if sample_weight is None else np.maximum(as_vector(sample_weight, n, "sample_weight"), 0)


def class_weights(class_weight: Any, classes: np.ndarray, y: np.ndarray) -> Floats:
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):  # "balanced"
        counts = np.bincount(classes.searchsorted(y), minlength=len(classes))
        if counts.all():
            return len(y) / (len(classes) * counts)
    return as_vector(compute_class_weight(class_weight, classes=classes, y=y), len(classes), "class_weight")


def seed_of(random_state: Any) -> int:
    return _seed_of_number(random_state) if type(random_state) is int else _draw_seed(random_state)


def _draw_seed(random_state: Any) -> int:
    return check_random_state(random_state).randint(2**31 - 1)


_seed_of_number = lru_cache(_draw_seed)  # seeding a RandomState takes as long as a small fit


def refuse_missing_labels(y: Any, name: str = "y") -> None:
    """Takes the labels as the caller gave them, since NumPy turns a NaN in a list of text into the text "nan"."""
    labels = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if labels.ndim > 0 and labels.dtype.kind in "OTMm":
        for row, label in enumerate(labels.ravel().tolist()):
            # pandas' NA is neither equal nor unequal to itself: comparing it gives NA.
            if label is None or type(label).__name__ == "NAType" or label != label:
                raise ValueError(f"Input {name} contains NaN or another missing label: {label!r}, at position {row}.")


def _two_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The commonest case, without the sort that would take as long as a linear fit."""
    if y.dtype.kind not in "biuf" or len(y) < 1000:
        return None
    classes = np.array([y.min(), y.max()], y.dtype)
    is_second = y != classes[0]
    return (classes, is_second.astype(np.int64)) if np.array_equal(is_second, y == classes[1]) else None


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, of which there must be two or more, and the index of each row's."""
    if y.dtype.kind == "f":
        require_finite(y, "y")
    if y.dtype.kind not in "biuU" and not (y.dtype.kind == "f" and (y == np.rint(y)).all()):
        check_classification_targets(y)
    classes, labels = _two_classes(y) or np.unique(y, return_inverse=True)
    if 2 * len(classes) > len(y):
        check_classification_targets(y)  # which warns that these may be regression targets
    if len(classes) < 2:
        raise ValueError(f"The number of classes has to be greater than one; got {len(classes)} class")
    return classes, labels
