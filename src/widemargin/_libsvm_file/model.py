"""A model in LIBSVM's own terms: its label order, its signs and its feature indices."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from .._arrays import Floats, Indices, Matrix
from .._classifiers import SVC, NuSVC
from .._estimator import BaseSVM
from .._kernel_choice import resolve_kernel
from .._model import SCORE_ROUNDING, Model
from .._one_class import OneClassSVM
from .._one_vs_one import first_class_sign
from .._regressors import SVR, NuSVR
from ..kernels import Kernel, Linear

# Both in the order of svm-train's -s and -t.
SVM_TYPES: dict[str, Any] = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}
KERNEL_TYPES = {
    "linear": "linear",
    "polynomial": "poly",
    "rbf": "rbf",
    "sigmoid": "sigmoid",
    "precomputed": "precomputed",
}
CLASSIFIERS = "c_svc", "nu_svc"
DENSITY_MARKS = 10
_CERTAIN = 40.0  # log odds at which a sigmoid is 0 or 1 in float64


@dataclass(frozen=True, eq=False)
class LibsvmModel:
    """Every score, a binary one too, is positive for the first label of its pair."""

    svm_type: str
    kernel: dict[str, Any]  # kernel, degree, gamma and coef0, as an estimator's parameters
    vectors: sp.csr_array  # column j holds index j. For a precomputed kernel, column 0 is the serial number
    class_sizes: Indices
    coefficients: Floats
    rho: Floats
    labels: Indices | None = None
    probA: Floats | None = None  # for regression, the scale of the errors' Laplace distribution
    probB: Floats | None = None
    density_marks: Floats | None = None

    @property
    def is_precomputed(self) -> bool:
        return self.kernel["kernel"] == "precomputed"

    @property
    def serial_numbers(self) -> Floats:
        return first_column(self.vectors)

    def as_model(self, vectors: Matrix | None) -> Model:
        """The model for prediction, given its vectors in the columns of the rows that they will meet."""
        if self.is_precomputed:
            kernel: Any = "precomputed"
            support = self.serial_numbers.astype(np.int64) - 1
        else:
            kernel = resolve_kernel(X=vectors, **self.kernel)
            support = np.arange(self.vectors.shape[0])
        sign = first_class_sign(len(self.class_sizes))
        coefficients, intercepts = sign * self.coefficients, -sign * self.rho
        model = Model(kernel, support, vectors, self.class_sizes, coefficients, intercepts, isinstance(kernel, Linear))
        # Another program's coefficients may be rounded, and then do not quite sum to zero.
        return model.with_checked_balance(SCORE_ROUNDING)

    def reordered(self, order: Indices) -> Self:
        """The same machines, with `labels[order]` for labels."""
        assert self.labels is not None
        count = len(order)
        spans = np.split(np.arange(self.vectors.shape[0]), np.cumsum(self.class_sizes)[:-1])
        blocks = []
        for place, own in enumerate(order):
            others = np.delete(order, place)
            is_swapped = (np.arange(count - 1) >= place) != (others > own)
            block = self.coefficients[np.ix_(others - (others > own), spans[own])]
            blocks.append(np.where(is_swapped[:, None], -block, block))
        first, second = np.triu_indices(count, 1)
        pair_of = np.zeros((count, count), np.int64)
        pair_of[first, second] = pair_of[second, first] = np.arange(len(first))
        pairs, signs = pair_of[order[first], order[second]], np.sign(order[second] - order[first])
        return replace(
            self,
            labels=self.labels[order],
            class_sizes=self.class_sizes[order],
            vectors=self.vectors[np.concatenate([spans[own] for own in order])],
            coefficients=np.hstack(blocks),
            rho=signs * self.rho[pairs],
            probA=None if self.probA is None else self.probA[pairs],
            probB=None if self.probB is None else signs * self.probB[pairs],
        )


def from_estimator(estimator: BaseSVM, vectors: sp.csr_array, labels: Indices | None) -> LibsvmModel:
    """`vectors` are its support vectors as the file will hold them, and `labels` stand for its classes."""
    model, state = estimator._model(), vars(estimator)
    kernel, weight = _one_formula(model.kernel)
    sign = first_class_sign(len(model.class_sizes))
    probA, probB = np.atleast_1d(state.get("laplace_scale_", state.get("probA_", []))), state.get("probB_", [])
    if len(probB) and model.class_sizes.any():
        # A class of weight zero has probability zero, which LIBSVM can learn only from the sigmoids.
        first, second = (model.class_sizes[side] == 0 for side in np.triu_indices(len(model.class_sizes), 1))
        probB = probB + _CERTAIN * (first.astype(float) - second)
    return LibsvmModel(
        next(name for name, kind in SVM_TYPES.items() if isinstance(estimator, kind)),
        kernel,
        vectors,
        model.class_sizes.astype(np.int64),
        sign * weight * model.coefficients,
        -sign * model.intercepts,
        labels,
        probA if len(probA) else None,
        probB if len(probB) else None,
        state.get("density_marks_"),
    )


def is_label(values: np.ndarray) -> np.ndarray:
    """Which values LIBSVM can hold as the label of a class."""
    return (values == np.rint(values)) & (values >= -(2**31)) & (values < 2**31)


def first_column(X: sp.csr_array) -> Floats:
    return X[:, :1].toarray()[:, 0]


def as_serial_numbers(serials: np.ndarray) -> sp.csr_array:
    return sp.csr_array(serials.astype(np.float64)[:, None])


def _one_formula(kernel: object) -> tuple[dict[str, Any], float]:
    """The parameters of a kernel that LIBSVM has, and the weight on it."""
    if isinstance(kernel, str):
        return {"kernel": kernel}, 1.0
    match kernel.terms() if isinstance(kernel, Kernel) else None:
        case [(weight, [(family, gamma, coef0, degree)])] if family in KERNEL_TYPES.values():
            return {"kernel": family, "degree": degree, "gamma": gamma, "coef0": coef0}, weight
    raise ValueError(f"LIBSVM's format cannot hold the kernel {kernel!r}. It has {', '.join(KERNEL_TYPES)}.")
