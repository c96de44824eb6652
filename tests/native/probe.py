"""Sums and error bounds that no public call returns, from probe.cpp."""

import ctypes
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int64, c_void_p
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from native import compiler

from widemargin._native import _widemargin

SOURCES = [
    "common/*.cpp",
    "parallel/*.cpp",
    "simd/*.cpp",
    "kernel/*.cpp",
    "kernel/caches/*.cpp",
    "kernel/tiles/*.cpp",
    "kernel/tree/*.cpp",
    "model/*expansion.cpp",
    "model/coupling.cpp",
    "model/one_vs_one.cpp",
    "model/weights.cpp",
]
# The first test that calls the probe may have to compile it.
timeout = pytest.mark.timeout(600)
# conftest.py clears this if tests/native is ignored, as it is where there is no compiler for the platform under test.
may_compile = True


class Matrix(ctypes.Structure):
    _fields_ = (
        ("rows", c_int64),
        ("columns", c_int64),
        ("values", c_void_p),
        ("row_starts", c_void_p),
        ("column_of", c_void_p),
    )

    def __init__(self, X):
        if sp.issparse(X):
            self.arrays = [X.data.astype(np.float64), X.indptr.astype(np.int64), X.indices.astype(np.int32)]
        else:
            self.arrays = [np.ascontiguousarray(X, np.float64)]
        super().__init__(*X.shape, *(array.ctypes.data for array in self.arrays))


class Factor(ctypes.Structure):
    _fields_ = (
        ("term", c_int64),
        ("weight", c_double),
        ("family", c_char_p),
        ("gamma", c_double),
        ("coef0", c_double),
        ("degree", c_int64),
    )


class Task(ctypes.Structure):
    _fields_ = (
        ("X", Matrix),
        ("queries", Matrix),
        ("factors", POINTER(Factor)),
        ("factor_count", c_int64),
        ("weights", c_void_p),
        ("sums", c_void_p),
        ("errors", c_void_p),
    )


def build():
    return compiler.build("probe", SOURCES, "-shared", "-fno-access-control")


@cache
def library():
    if not may_compile:
        pytest.skip("tests/native is ignored")
    loaded = ctypes.CDLL(str(build()))
    loaded.choose_instruction_set(_widemargin.instruction_set().encode())
    return loaded


def call(name, kernel, X, weights, queries, option):
    factors = [
        Factor(term, weight, family.encode(), gamma, coef0, degree)
        for term, (weight, of_term) in enumerate(kernel.terms())
        for family, gamma, coef0, degree in of_term
    ]
    matrices, table = (Matrix(X), Matrix(queries)), (Factor * len(factors))(*factors)
    weights = np.ascontiguousarray(weights, np.float64)
    sums, bounds = np.zeros((2, queries.shape[0]))
    task = Task(*matrices, table, len(table), weights.ctypes.data, sums.ctypes.data, bounds.ctypes.data)
    function = getattr(library(), name)
    function.restype = c_int64
    result = function(ctypes.byref(task), option)
    if result < 0:
        raise ValueError("The kernel has no float32 form on this data.")
    return sums, bounds, result


def float32_product(kernel, X, weights, is_cached):
    """K @ weights from float32 tiles, with or without the row cache, and its bounds."""
    return call("float32_product", kernel, X, weights, X, c_bool(is_cached))[:2]


def float64_product(kernel, X, weights, allowance=0):
    """K @ weights as a certificate takes it, its bounds, and how many kernel values were computed."""
    return call("float64_product", kernel, X, weights, X, c_double(allowance))


def float32_scores(kernel, X, weights, queries, classes=2):
    """K(queries, X) @ weights as `predict` finds it for the first pair of classes, and its bounds."""
    coefficients = np.r_[weights, weights / 2] if classes == 3 else weights
    return call("float32_scores", kernel, X, coefficients, queries, c_int64(classes))[:2]
