"""Exchanging models with LIBSVM."""

from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from .._arrays import Indices
from .._atomic import PathLike
from .._parameters import FLAG, NONE, check_parameters, either, one_of, whole_from
from .model import SVM_TYPES, as_serial_numbers, from_estimator, is_label
from .model_text import read_model, write_model
from .text import fastest_form, with_columns


def save_libsvm(model: Any, path: PathLike, *, zero_based: bool = False) -> None:
    """Write a fitted model in LIBSVM's text format, with 17 digits. The file is written whole or not at all.

    Parameters
    ----------
    model : SVC, NuSVC, OneClassSVM, SVR or NuSVR
        Its kernel must be one of LIBSVM's five, and its labels integers.
    path : str or path
    zero_based : bool, default=False
        Whether the first feature has index 0, and not 1, in the data files that the model will meet.
    """
    if not issubclass(type(model), tuple(SVM_TYPES.values())):
        names = ", ".join(kind.__name__ for kind in SVM_TYPES.values())
        raise TypeError(f"save_libsvm takes one of widemargin's {names}, and then a path. Got {type(model)}.")
    check_parameters("save_libsvm", {"zero_based": zero_based}, {"zero_based": FLAG})
    fitted, labels = model._model(), _integer_labels(model)
    if len(fitted.class_sizes) > 2 and model.break_ties:
        raise ValueError("LIBSVM cannot break ties by score, so its predictions would differ. Set break_ties=False.")
    if isinstance(fitted.vectors, np.ndarray) or sp.issparse(fitted.vectors):
        width = np.shape(fitted.vectors)[-1] + (not zero_based)
        vectors = with_columns(sp.csr_array(model.support_vectors_), width, int(not zero_based))
    else:
        vectors = with_columns(as_serial_numbers(fitted.support + 1), getattr(model, "n_features_in_", 0) + 1)
    saved = from_estimator(model, _showing_ends(vectors, zero_based), labels)
    if hasattr(model, "tie_order_"):
        saved = saved.reordered(model.tie_order_)
    elif labels is not None and labels.tolist() == [-1, 1]:  # LIBSVM puts +1 first, so that its score is positive
        saved = saved.reordered(np.array([1, 0]))
    write_model(saved, path)


def load_libsvm(path: PathLike, *, n_features: int | None = None, zero_based: bool | Literal["auto"] = "auto") -> Any:
    """Read a LIBSVM model as a fitted SVC, NuSVC, OneClassSVM, SVR or NuSVR.

    The file does not hold C, nu or epsilon, so those have their defaults. Prediction does not use them.

    Parameters
    ----------
    path : str or path
    n_features : int, optional
        The number of features or, for a precomputed kernel, of training rows. By default, the least that the support
        vectors need.
    zero_based : bool or "auto", default="auto"
        Whether the first feature has index 0, and not 1. "auto" takes it to be so if a support vector has index 0.
    """
    rules = {"n_features": either(NONE, whole_from(1)), "zero_based": either(FLAG, one_of("auto"))}
    check_parameters("load_libsvm", {"n_features": n_features, "zero_based": zero_based}, rules)
    saved = read_model(path)
    estimator = SVM_TYPES[saved.svm_type](**saved.kernel)
    has_zero = bool((saved.vectors.indices == 0).any())
    if has_zero and not zero_based and not saved.is_precomputed:
        raise ValueError(f"{path} has a feature of index 0, but zero_based is False.")
    first = int(saved.is_precomputed or not (has_zero if zero_based == "auto" else zero_based))
    needed = max(saved.vectors.shape[1] - first, int(saved.serial_numbers.max(initial=0)) * saved.is_precomputed, 1)
    if n_features is not None and n_features < needed:
        raise ValueError(f"n_features is {n_features}, but the model in {path} needs at least {needed}.")
    width = int(n_features or needed)

    if saved.labels is not None:
        order = np.argsort(saved.labels)
        saved = saved.reordered(order)
    vectors = None if saved.is_precomputed else fastest_form(with_columns(saved.vectors, width, -first))
    estimator._adopt(saved.as_model(vectors), sp.issparse(vectors))
    estimator.n_features_in_ = width
    estimator.shape_fit_ = width if saved.is_precomputed else saved.vectors.shape[0], width
    estimator.fit_status_ = 0
    if saved.labels is not None:
        estimator.classes_, estimator.class_weight_ = saved.labels, np.ones(len(order))
        estimator.probability = saved.probA is not None
        estimator.probA_, estimator.probB_ = (saved.probA, saved.probB) if estimator.probability else np.empty((2, 0))
        if len(order) > 2 and (np.diff(order) < 0).any():
            estimator.tie_order_ = np.argsort(order)
    elif saved.probA is not None:
        estimator.laplace_scale_ = float(saved.probA[0])
    elif saved.density_marks is not None:
        estimator.density_marks_ = saved.density_marks
    return estimator


def _integer_labels(model: Any) -> Indices | None:
    if not hasattr(model, "classes_"):
        return None
    classes = np.array(model.classes_.tolist())
    if classes.dtype.kind not in "biuf" or not is_label(classes.astype(np.float64)).all():
        raise ValueError(
            f"LIBSVM's labels are 32-bit integers, but this model's classes are {classes}. Fit it on such labels, or "
            "use widemargin.save."
        )
    return classes.astype(np.int64)


def _showing_ends(vectors: sp.csr_array, zero_based: bool) -> sp.csr_array:
    """The format has no count of features. So an unused last index, or index 0, is written once with the value 0."""
    ends = {vectors.shape[1] - 1, 0} if zero_based else {vectors.shape[1] - 1}
    missing = [end for end in ends if not (vectors.indices == end).any()]
    if not missing or vectors.shape[0] == 0:
        return vectors
    data, indices = np.append(np.zeros(len(missing)), vectors.data), np.append(missing, vectors.indices)
    starts = np.concatenate([[0], vectors.indptr[1:] + len(missing)])
    return sp.csr_array((data, indices, starts), shape=vectors.shape).sorted_indices()
