"""Exchanging estimators with LIBSVM."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from .._classifiers import SVC, NuSVC
from .._libsvm.model import KERNEL_TYPES, SVM_TYPES, LibsvmModel, read_model, write_model
from .._libsvm.rows import Pairs, is_label
from .._native._widemargin import CERTAIN, SCORE_ROUNDING, pair_classes
from .._one_class import OneClassSVM
from .._regressors import SVR, NuSVR
from .._svm.model import Model
from .._util.arrays import Indices, Matrix
from .._util.atomic import PathLike
from .._util.parameters import FLAG, NONE, check_parameters, either, one_of, whole_from
from ..kernels import Kernel, Linear
from ..kernels._names import resolve_kernel

_ESTIMATORS: dict[str, Any] = dict(zip(SVM_TYPES, (SVC, NuSVC, OneClassSVM, SVR, NuSVR), strict=True))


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
    write_model(as_libsvm(model, zero_based), path)


def as_libsvm(model: Any, zero_based: bool) -> LibsvmModel:
    svm_type = next((name for name, kind in _ESTIMATORS.items() if issubclass(type(model), kind)), None)
    if svm_type is None:
        names = ", ".join(kind.__name__ for kind in _ESTIMATORS.values())
        raise TypeError(f"save_libsvm takes one of widemargin's {names}, and then a path. Got {type(model)}.")
    check_parameters("save_libsvm", {"zero_based": zero_based}, {"zero_based": FLAG})
    fitted = model._model().without_primal_weights()
    labels = _integer_labels(model)
    if len(fitted.class_sizes) > 2 and model.break_ties:
        raise ValueError("LIBSVM cannot break ties by score, so its predictions would differ. Set break_ties=False.")
    first = int(not zero_based or not isinstance(fitted.kernel, Kernel))
    if isinstance(fitted.kernel, Kernel):
        vectors = Pairs.of_matrix(fitted.vectors, first)
    else:
        vectors = Pairs.of_matrix(fitted.support[:, None] + 1, 0)
    vectors = _with_explicit_zeros(vectors, first, first + getattr(model, "n_features_in_", 1) - 1)
    sigmoids = (model.probA_, model.probB_) if len(getattr(model, "probA_", ())) else None
    saved = _from_model(fitted, svm_type, vectors, labels, sigmoids)
    saved = replace(saved, density_marks=getattr(model, "density_marks_", None))
    if hasattr(model, "laplace_scale_"):
        saved = replace(saved, probA=np.array([model.laplace_scale_]))
    if hasattr(model, "tie_order_"):
        saved = saved.reordered(model.tie_order_)
    elif labels is not None and labels.tolist() == [-1, 1]:  # LIBSVM puts +1 first, so that its score is positive
        saved = saved.reordered(np.array([1, 0]))
    return saved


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
    if saved.labels is not None and len(saved.labels) == 1:
        raise ValueError(f"The model in {path} has only the class {saved.labels[0]}, and an estimator needs two.")
    estimator = _ESTIMATORS[saved.svm_type](**saved.kernel)
    has_zero = bool((saved.vectors.indices == 0).any())
    if has_zero and not zero_based and not saved.is_precomputed:
        raise ValueError(f"{path} has a feature of index 0, but zero_based is False.")
    starts_at_zero = has_zero if zero_based == "auto" else zero_based
    first = 0 if starts_at_zero and not saved.is_precomputed else 1
    needed = max(saved.width - first, saved.vectors.width - first, 1)
    if n_features is not None and n_features < needed:
        raise ValueError(f"n_features is {n_features}, but the model in {path} needs at least {needed}.")
    width = int(n_features or needed)

    if saved.labels is not None:
        order = np.argsort(saved.labels)
        saved = saved.reordered(order)
    vectors = None if saved.is_precomputed else saved.vectors.matrix(width, first)
    estimator._adopt(_as_model(saved, vectors))
    estimator.n_features_in_ = width
    estimator.shape_fit_ = width if saved.is_precomputed else len(saved.vectors), width
    estimator.fit_status_ = 0
    if saved.labels is not None:
        estimator.classes_ = saved.labels
        estimator.class_weight_ = np.ones(len(order))
        estimator.probability = saved.probA is not None
        estimator.probA_, estimator.probB_ = (saved.probA, saved.probB) if estimator.probability else np.empty((2, 0))
        if len(order) > 2 and (np.diff(order) < 0).any():
            estimator.tie_order_ = np.argsort(order)
    elif saved.probA is not None:
        estimator.laplace_scale_ = float(saved.probA[0])
    elif saved.density_marks is not None:
        estimator.density_marks_ = saved.density_marks
    return estimator


def _as_model(saved: LibsvmModel, vectors: Matrix | None) -> Model:
    """The model for prediction, given its vectors in the columns of the rows that they will meet."""
    if saved.is_precomputed:
        kernel: Any = "precomputed"
        support = saved.serial_numbers - 1
    else:
        kernel = resolve_kernel(X=vectors, **saved.kernel)
        support = np.arange(len(saved.vectors))
    sizes = saved.class_sizes
    balanced = isinstance(kernel, Linear)
    model = Model.from_pairs(kernel, support, vectors, sizes, saved.coefficients, -saved.rho, balanced)
    # Another program's coefficients may be rounded, and then do not quite sum to zero.
    return model.with_checked_balance(SCORE_ROUNDING)


def _from_model(
    model: Model, svm_type: str, vectors: Pairs, labels: Indices | None = None, sigmoids: Any = None
) -> LibsvmModel:
    """`vectors` are its support vectors as the file will hold them, and `labels` stand for its classes."""
    kernel, weight = _one_formula(model.kernel)
    sizes = model.class_sizes.astype(np.int64)
    probA, probB = (None, None) if sigmoids is None else sigmoids
    if probB is not None and sizes.any():
        # A class of weight zero has probability zero, which LIBSVM can learn only from the sigmoids.
        first, second = (sizes[side] == 0 for side in pair_classes(len(sizes)))
        probB = probB + CERTAIN * (first.astype(float) - second)
    coefficients = weight * model.in_pair_signs(model.coefficients)
    rho = -model.in_pair_signs(model.intercepts)
    return LibsvmModel(svm_type, kernel, vectors, sizes, coefficients, rho, labels, probA, probB)


def _one_formula(kernel: object) -> tuple[dict[str, Any], float]:
    """The parameters of a kernel that LIBSVM has, and the weight on it."""
    if isinstance(kernel, str):
        return {"kernel": kernel}, 1.0
    match kernel.terms() if isinstance(kernel, Kernel) else None:
        case [(weight, [(family, gamma, coef0, degree)])] if family in KERNEL_TYPES.values():
            return {"kernel": family, "degree": degree, "gamma": gamma, "coef0": coef0}, weight
    raise ValueError(f"LIBSVM's format cannot hold the kernel {kernel!r}. It has {', '.join(KERNEL_TYPES)}.")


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


def _with_explicit_zeros(vectors: Pairs, first: int, last: int) -> Pairs:
    """The format has no count of features. So an unused last index, or index 0, is written once with the value 0."""
    for index in {last, 0} if first == 0 else {last}:
        if len(vectors) and index not in vectors.indices:
            place = vectors.indptr[1] if index else 0
            starts = np.append(0, vectors.indptr[1:] + 1)
            vectors = Pairs(starts, np.insert(vectors.indices, place, index), np.insert(vectors.data, place, 0))
    return vectors
