"""`svm_model`, and its files."""

import sys
from functools import cached_property
from typing import Any

import numpy as np

from .._libsvm.model import KERNEL_TYPES, SVM_TYPES, LibsvmModel
from .._libsvm.model_text import read_model, write_model
from .._libsvm.prediction import RowPredictor
from .._util.arrays import Indices
from .._util.atomic import PathLike
from ._data import as_dicts
from ._nodes import as_nodes
from ._parameter import svm_parameter


class svm_model:
    """A trained or loaded model. The fields of LIBSVM's structure are here to be read, as lists. It can be pickled."""

    def __init__(self, saved: LibsvmModel, param: svm_parameter, support: Indices | None = None) -> None:
        self._saved, self.param = saved, param
        self.l = len(saved.vectors)
        self.nr_class = 2 if saved.labels is None else len(saved.labels)
        self.sv_indices = [0] * self.l if support is None else (support + 1).tolist()
        self.rho, self.label = saved.rho.tolist(), _as_list(saved.labels)
        self.nSV = [] if saved.labels is None else saved.class_sizes.tolist()
        self.probA, self.probB, self.prob_density_marks = map(_as_list, (saved.probA, saved.probB, saved.density_marks))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_predictor", "sv_coef", "SV")}

    @cached_property
    def _predictor(self) -> RowPredictor:
        return RowPredictor(self._saved)

    @cached_property
    def sv_coef(self) -> list[list[float]]:
        return self._saved.coefficients.tolist()

    @cached_property
    def SV(self) -> list[Any]:
        return [as_nodes(row.items()) for row in self.get_SV()]

    def get_svm_type(self) -> int:
        return SVM_TYPES.index(self._saved.svm_type)

    def get_nr_class(self) -> int:
        return self.nr_class

    def get_svr_probability(self) -> float:
        """The scale of the errors' Laplace distribution, or 0 if the model has none."""
        return self.probA[0] if self._saved.is_regression and self.probA else 0.0

    def get_labels(self) -> list[int]:
        return self.label.copy() or [0, 0]

    def get_sv_indices(self) -> list[int]:
        """The support vectors' places among the training rows, from 1. A file does not hold them, which gives zeros."""
        return self.sv_indices.copy()

    def get_nr_sv(self) -> int:
        return self.l

    def is_probability_model(self) -> bool:
        return self._saved.probA is not None or self._saved.density_marks is not None

    def get_sv_coef(self) -> list[tuple[float, ...]]:
        return list(zip(*self.sv_coef, strict=True))

    def get_SV(self) -> list[dict[int, float]]:
        return as_dicts(self._saved.vectors)


def _as_list(values: np.ndarray | None) -> list[Any]:
    return [] if values is None else values.tolist()


def svm_load_model(model_file_name: PathLike) -> svm_model | None:
    """The model in a file. As in LIBSVM, one that cannot be read gives a printed message and None."""
    try:
        saved = read_model(model_file_name)
    except (OSError, ValueError) as error:
        print(error, file=sys.stderr)
        print(f"can't open model file {model_file_name}")
        return None
    kernel = {name: value for name, value in saved.kernel.items() if not isinstance(value, str)}
    kernel_type = list(KERNEL_TYPES.values()).index(saved.kernel["kernel"])
    param = svm_parameter()
    vars(param).update(kernel, svm_type=SVM_TYPES.index(saved.svm_type), kernel_type=kernel_type)
    return svm_model(saved, param)


def svm_save_model(model_file_name: PathLike, model: svm_model) -> None:
    """Writes the model in LIBSVM's format, whole or not at all."""
    write_model(model._saved, model_file_name)
