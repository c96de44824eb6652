"""LIBSVM's C functions, as Python programs call them."""

import os
import sys
from collections.abc import Callable
from typing import Any

from .._libsvm.flags import FOLDS
from ._data import as_rows, svm_problem
from ._functions import predict, train, trainer_of
from ._model import svm_load_model, svm_model, svm_save_model
from ._nodes import nodes_as_pairs
from ._parameter import svm_parameter


def toPyModel(model_ptr: svm_model) -> svm_model:
    """What `libsvm.svm_train` returns needs no conversion."""
    return model_ptr


def _fill(out: Any, values: list[Any]) -> None:
    for place, value in enumerate(values):  # a ctypes pointer takes no slice
        out[place] = value


def _leave_to_python(pointer: Any) -> None:
    """Python frees what is no longer used."""


class libsvm:
    """A row is an array of `svm_node`, a path is bytes, and `out` is filled."""

    _print_func: Callable[[bytes], None] | None = None

    svm_get_svm_type = staticmethod(svm_model.get_svm_type)
    svm_get_nr_class = staticmethod(svm_model.get_nr_class)
    svm_get_nr_sv = staticmethod(svm_model.get_nr_sv)
    svm_get_svr_probability = staticmethod(svm_model.get_svr_probability)
    svm_free_model_content = staticmethod(_leave_to_python)
    svm_free_and_destroy_model = staticmethod(_leave_to_python)
    svm_destroy_param = staticmethod(_leave_to_python)

    @classmethod
    def svm_set_print_string_function(cls, print_func: Callable[[bytes], None] | None) -> None:
        cls._print_func = print_func

    @classmethod
    def svm_train(cls, problem: svm_problem, param: svm_parameter) -> svm_model:
        return train(problem, param, param.print_func or cls._print_func)

    @staticmethod
    def svm_cross_validation(problem: svm_problem, param: svm_parameter, nr_fold: int, out: Any) -> None:
        _fill(out, trainer_of(problem, param).held_out(FOLDS.for_flag("nr_fold", nr_fold)).tolist())

    @staticmethod
    def svm_check_parameter(problem: svm_problem, param: svm_parameter) -> bytes | None:
        try:
            as_rows(problem._pairs, problem.y).require_feasible_nu(param._checked())
        except ValueError as error:
            return str(error).encode()
        return None

    @staticmethod
    def svm_save_model(path: bytes, model: svm_model) -> int:
        try:
            svm_save_model(os.fsdecode(path), model)
        except OSError as error:
            print(error, file=sys.stderr)
            return -1
        return 0

    @staticmethod
    def svm_load_model(path: bytes) -> svm_model | None:
        return svm_load_model(os.fsdecode(path))

    @staticmethod
    def svm_get_labels(model: svm_model, out: Any) -> None:
        _fill(out, model.label)

    @staticmethod
    def svm_get_sv_indices(model: svm_model, out: Any) -> None:
        _fill(out, model.sv_indices)

    @staticmethod
    def svm_check_probability_model(model: svm_model) -> int:
        return int(model.is_probability_model())

    @staticmethod
    def svm_predict(model: svm_model, row: Any) -> float:
        return predict(model, nodes_as_pairs(row), False)[0][0]

    @staticmethod
    def svm_predict_values(model: svm_model, row: Any, out: Any) -> float:
        (label,), (values,) = predict(model, nodes_as_pairs(row), False)
        _fill(out, values)
        return label

    @staticmethod
    def svm_predict_probability(model: svm_model, row: Any, out: Any) -> float:
        if not model.is_probability_model():
            return libsvm.svm_predict(model, row)
        (label,), (values,) = predict(model, nodes_as_pairs(row), True)
        _fill(out, values)
        return label
