"""`svm_model`, and its files."""

import sys
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._libsvm.model import KERNEL_TYPES, SVM_TYPES, LibsvmModel, read_model, write_model
from .._native._widemargin import LibsvmPredictor
from .._util.arrays import Indices
from .._util.atomic import PathLike
from .._util.parameters import check_parameters
from ._data import as_dicts
from ._nodes import as_nodes
from ._parameter import svm_parameter

# The fields whose values may be changed, with their names in a `LibsvmModel`.
_ARRAYS = {
    "rho": "rho",
    "label": "labels",
    "sv_coef": "coefficients",
    "probA": "probA",
    "probB": "probB",
    "prob_density_marks": "density_marks",
}
_LISTS = "rho", "label", "nSV", "sv_indices", "probA", "probB", "prob_density_marks"


class _Pointer(list[Any]):
    """A list that can also be read as the ctypes pointer that LIBSVM has in its place."""

    @property
    def contents(self) -> Any:
        if not self:
            raise ValueError("NULL pointer access")
        return _FirstNumber(self) if isinstance(self[0], int | float) else self[0]


class _FirstNumber:
    def __init__(self, numbers: list[Any]) -> None:
        self._numbers = numbers

    @property
    def value(self) -> Any:
        return self._numbers[0]

    @value.setter
    def value(self, number: Any) -> None:
        self._numbers[0] = number


class svm_model:
    """A trained or loaded model, with the fields of LIBSVM's structure as lists. It can be pickled.

    A change to a field applies from the next prediction or save on, which raises a ValueError if it cannot.
    """

    def __init__(self, saved: LibsvmModel, param: svm_parameter, support: Indices | None = None) -> None:
        self._saved, self.param = saved, param
        self.l = len(saved.vectors)
        self.nr_class = 2 if saved.labels is None else len(saved.labels)
        self.sv_indices = [0] * self.l if support is None else (support + 1).tolist()
        self.rho = saved.rho.tolist()
        self.label = _as_list(saved.labels)
        self.nSV = [] if saved.labels is None else saved.class_sizes.tolist()
        self.probA, self.probB, self.prob_density_marks = map(_as_list, (saved.probA, saved.probB, saved.density_marks))
        self.__setstate__({})

    @property
    def contents(self) -> Self:
        """A model also stands for a pointer to it."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        self._apply_changes()
        derived = "_predictor", "_applied", "sv_coef", "SV"
        state = {name: value for name, value in vars(self).items() if name not in derived}
        return state | {name: list(state[name]) for name in _LISTS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self).update({name: _Pointer(getattr(self, name)) for name in _LISTS})
        self._applied = self._fields()

    def _fields(self) -> dict[str, Any]:
        """A copy of all that LIBSVM reads to predict. `sv_coef` and `SV` are None until the caller asks for them."""
        state = vars(self)
        param = self.param
        return {
            "rho": list(self.rho),
            "label": list(self.label),
            "probA": list(self.probA),
            "probB": list(self.probB),
            "prob_density_marks": list(self.prob_density_marks),
            "sv_coef": list(map(list, self.sv_coef)) if "sv_coef" in state else None,
            "SV": b"".join(self.SV) if "SV" in state else None,
            "kernel": (param.kernel_type, param.degree, param.gamma, param.coef0),
            "l, nr_class, nSV or svm_type": (self.l, self.nr_class, list(self.nSV), param.svm_type),
        }

    def _apply_changes(self) -> None:
        fields = self._fields()
        if fields == self._applied:
            return
        changes: dict[str, Any] = {}
        for name, value in fields.items():
            if value == self._applied[name]:
                continue
            if name == "kernel":
                changes["kernel"] = _changed_kernel(self._saved, *value)
            elif name in _ARRAYS:
                changes[_ARRAYS[name]] = _changed_array(name, value, getattr(self._saved, _ARRAYS[name]))
            else:
                raise ValueError(f"A model's {name} cannot be changed. Edit its file, and load that.")
        self._saved = replace(self._saved, **changes)
        vars(self).pop("_predictor", None)
        self._applied = fields

    @cached_property
    def _predictor(self) -> LibsvmPredictor:
        return self._saved.predictor()

    @cached_property
    def sv_coef(self) -> list[list[float]]:
        self._applied["sv_coef"] = self._saved.coefficients.tolist()
        return _Pointer(map(_Pointer, self._saved.coefficients.tolist()))

    @cached_property
    def SV(self) -> list[Any]:
        rows = [as_nodes(row.items()) for row in self.get_SV()]
        self._applied["SV"] = b"".join(rows)
        return rows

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
        return list(zip(*vars(self).get("sv_coef") or self._saved.coefficients.tolist(), strict=True))

    def get_SV(self) -> list[dict[int, float]]:
        return as_dicts(self._saved.vectors)


def _as_list(values: np.ndarray | None) -> list[Any]:
    return [] if values is None else values.tolist()


def _changed_array(name: str, values: Any, old: np.ndarray | None) -> np.ndarray:
    if old is None:
        raise ValueError(f"This model has no {name} to change.")
    new = np.array(values, np.float64)
    if new.shape != old.shape or not np.isfinite(new).all() or (new != new.astype(old.dtype)).any():
        raise ValueError(f"The model's {name} must stay finite {old.dtype} values, of shape {old.shape}.")
    return new.astype(old.dtype)


def _changed_kernel(saved: LibsvmModel, kernel_type: int, degree: float, gamma: float, coef0: float) -> dict[str, Any]:
    name = dict(enumerate(KERNEL_TYPES.values())).get(kernel_type)
    if name is None or (name == "precomputed") != saved.is_precomputed:
        raise ValueError(f"This model's kernel_type cannot be changed to {kernel_type}.")
    degree = int(degree) if float(degree).is_integer() else degree
    kernel = {"kernel": name, "degree": degree, "gamma": gamma, "coef0": coef0}
    check_parameters("svm_model", kernel)
    return kernel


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
    model._apply_changes()
    write_model(model._saved, model_file_name)
