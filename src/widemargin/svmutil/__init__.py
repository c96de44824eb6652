"""A stand-in for `libsvm.svmutil`, with its names, label order, signs and printed lines."""

from ctypes import c_double

from ._data import svm_problem, svm_read_problem
from ._evaluations import evaluations
from ._functions import svm_predict, svm_train
from ._low_level import libsvm, toPyModel
from ._model import svm_load_model, svm_model, svm_save_model
from ._nodes import gen_svm_nodearray, svm_node
from ._parameter import PRINT_STRING_FUN, kernel_names, print_null, svm_forms, svm_parameter
from ._scaling import csr_find_scale_param, csr_scale

# Older versions of LIBSVM have the members of the two enumerations as names of the module.
C_SVC, NU_SVC, ONE_CLASS, EPSILON_SVR, NU_SVR = svm_forms
LINEAR, POLY, RBF, SIGMOID, PRECOMPUTED = kernel_names

__all__ = [
    "C_SVC",
    "EPSILON_SVR",
    "LINEAR",
    "NU_SVC",
    "NU_SVR",
    "ONE_CLASS",
    "POLY",
    "PRECOMPUTED",
    "PRINT_STRING_FUN",
    "RBF",
    "SIGMOID",
    "c_double",
    "csr_find_scale_param",
    "csr_scale",
    "evaluations",
    "gen_svm_nodearray",
    "kernel_names",
    "libsvm",
    "print_null",
    "svm_forms",
    "svm_load_model",
    "svm_model",
    "svm_node",
    "svm_parameter",
    "svm_predict",
    "svm_problem",
    "svm_read_problem",
    "svm_save_model",
    "svm_train",
    "toPyModel",
]
