"""A model in LIBSVM's own terms: its label order, its signs and its feature indices."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._native import _widemargin
from .._native._widemargin import line_against, outputs_of_classes, pair_classes
from .._util.arrays import Floats, Indices
from .._util.atomic import PathLike
from .rows import Pairs
from .text import open_text, write_text

# Both in the order of svm-train's -s and -t.
SVM_TYPES = "c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"
KERNEL_TYPES = {
    "linear": "linear",
    "polynomial": "poly",
    "rbf": "rbf",
    "sigmoid": "sigmoid",
    "precomputed": "precomputed",
}
_FAMILIES = list(KERNEL_TYPES.values())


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

    @classmethod
    def from_core(cls, fields: dict[str, Any]) -> Self:
        kernel_type, degree, gamma, coef0 = fields["kernel"]
        gamma = "auto" if gamma is None else gamma
        kernel = {"kernel": _FAMILIES[kernel_type], "degree": int(degree), "gamma": gamma, "coef0": coef0}
        vectors = Pairs(fields["vectors"].indptr, fields["vectors"].indices, fields["vectors"].data)
        own: dict[str, Any] = {"svm_type": SVM_TYPES[fields["svm_type"]], "kernel": kernel, "vectors": vectors}
        return cls(**fields | own)

    def for_core(self) -> dict[str, Any]:
        given = self.kernel
        gamma = given.get("gamma", "auto")
        kernel_type = _FAMILIES.index(given["kernel"])
        kernel = kernel_type, given.get("degree", 3), None if gamma == "auto" else gamma, given.get("coef0", 0.0)
        return vars(self) | {"svm_type": SVM_TYPES.index(self.svm_type), "kernel": kernel}

    def predictor(self) -> _widemargin.LibsvmPredictor:
        return _widemargin.LibsvmPredictor(self.for_core())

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


def read_model(path: PathLike) -> LibsvmModel:
    with open_text(path, is_limited=True) as file:
        return LibsvmModel.from_core(_widemargin.read_model(file.path, file.pieces()))


def write_model(model: LibsvmModel, path: PathLike) -> None:
    write_text(path, _widemargin.model_blocks(model.for_core()))
