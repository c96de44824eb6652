"""A model in LIBSVM's own terms: its label order, its signs and its feature indices."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._svm.model import SCORE_ROUNDING, Model
from .._svm.one_vs_one import line_against, outputs_of_classes, pair_classes
from .._svm.probability import CERTAIN
from .._util.arrays import Floats, Indices, Matrix
from ..kernels import Kernel, Linear
from ..kernels._names import resolve_kernel
from .rows import Pairs

# Both in the order of svm-train's -s and -t.
SVM_TYPES = "c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"
KERNEL_TYPES = {
    "linear": "linear",
    "polynomial": "poly",
    "rbf": "rbf",
    "sigmoid": "sigmoid",
    "precomputed": "precomputed",
}
CLASSIFIERS = "c_svc", "nu_svc"
DENSITY_MARKS = 10


@dataclass(frozen=True, eq=False)
class LibsvmModel:
    """Every score, a binary one too, is positive for the first label of its pair."""

    svm_type: str
    kernel: dict[str, Any]  # kernel, degree, gamma and coef0, as an estimator's parameters
    vectors: Pairs  # for a precomputed kernel, index 0 holds the serial number
    class_sizes: Indices
    coefficients: Floats
    rho: Floats  # finite. A model of one class has one, which no file holds
    labels: Indices | None = None
    probA: Floats | None = None  # for regression, the scale of the errors' Laplace distribution
    probB: Floats | None = None
    density_marks: Floats | None = None

    @property
    def is_precomputed(self) -> bool:
        return self.kernel["kernel"] == "precomputed"

    @property
    def is_regression(self) -> bool:
        return self.svm_type.endswith("svr")

    @property
    def width(self) -> int:
        """One more than the largest index that the model reads in a row."""
        return int(self.serial_numbers.max(initial=0)) + 1 if self.is_precomputed else self.vectors.width

    @property
    def serial_numbers(self) -> Indices:
        return self.vectors.data[self.vectors.indices == 0].astype(np.int64)

    def as_model(self, vectors: Matrix | None) -> Model:
        """The model for prediction, given its vectors in the columns of the rows that they will meet."""
        if self.is_precomputed:
            kernel: Any = "precomputed"
            support = self.serial_numbers - 1
        else:
            kernel = resolve_kernel(X=vectors, **self.kernel)
            support = np.arange(len(self.vectors))
        sizes = self.class_sizes
        balanced = isinstance(kernel, Linear)
        model = Model.from_pairs(kernel, support, vectors, sizes, self.coefficients, -self.rho, balanced)
        # Another program's coefficients may be rounded, and then do not quite sum to zero.
        return model.with_checked_balance(SCORE_ROUNDING)

    def reordered(self, order: Indices) -> Self:
        """The same functions, with `labels[order]` for labels."""
        assert self.labels is not None
        count = len(order)
        spans = np.split(np.arange(len(self.vectors)), np.cumsum(self.class_sizes)[:-1])
        blocks = []
        for place, own in enumerate(order):
            others = np.delete(order, place)
            is_swapped = (np.arange(count - 1) >= place) != (others > own)
            block = self.coefficients[np.ix_(line_against(own, others), spans[own])]
            blocks.append(np.where(is_swapped[:, None], -block, block))
        first, second = pair_classes(count)
        old_first, old_second = order[first], order[second]
        pairs = outputs_of_classes(count)[old_first, line_against(old_first, old_second)]
        signs = np.sign(old_second - old_first)
        return replace(
            self,
            labels=self.labels[order],
            class_sizes=self.class_sizes[order],
            vectors=self.vectors[np.concatenate([spans[own] for own in order])],
            coefficients=np.hstack(blocks),
            # A score of zero goes to a pair's second label. One step of rho keeps it with that label after a swap.
            rho=np.where(signs > 0, self.rho[pairs], np.nextafter(-self.rho[pairs], -np.inf)),
            probA=None if self.probA is None else self.probA[pairs],
            probB=None if self.probB is None else signs * self.probB[pairs],
        )


def from_model(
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
