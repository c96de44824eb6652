"""The C library, called as a host calls it."""

import os
import tempfile
from ctypes import CDLL, CFUNCTYPE, POINTER, Structure, byref, c_char_p, c_double, c_int, c_void_p, cast
from pathlib import Path
from typing import Any

import widemargin
from widemargin.svmutil import gen_svm_nodearray

from .base import _Timed
from .data import clusters

PATH = Path(widemargin.__file__).parent / "lib" / "libsvm.so.4"
QUIET = CFUNCTYPE(None, c_char_p)(lambda text: None)


class _Problem(Structure):
    _fields_ = ("l", c_int), ("y", POINTER(c_double)), ("x", POINTER(c_void_p))


class _Parameter(Structure):
    _fields_ = (
        *((name, c_int) for name in ("svm_type", "kernel_type", "degree")),
        *((name, c_double) for name in ("gamma", "coef0", "cache_size", "eps", "C")),
        *(("nr_weight", c_int), ("weight_label", c_void_p), ("weight", c_void_p)),
        *(("nu", c_double), ("p", c_double), ("shrinking", c_int), ("probability", c_int)),
    )


class CLibrary(_Timed):
    params = ([30, 10_000], [2, 10])
    param_names = ("rows", "classes")

    def setup(self, rows: int, classes: int) -> None:
        if not PATH.exists():
            raise NotImplementedError  # which asv takes for a skip
        self.library = CDLL(str(PATH))
        self.library.svm_train.restype = self.library.svm_load_model.restype = c_void_p
        self.library.svm_set_print_string_function(QUIET)
        X, y = clusters(rows, 20, classes)
        self.rows = [gen_svm_nodearray(row)[0] for row in X]
        self.problem = _Problem(rows, (c_double * rows)(*y), (c_void_p * rows)(*(cast(x, c_void_p) for x in self.rows)))
        self.parameter = _Parameter(kernel_type=2, gamma=0.05, cache_size=100, eps=1e-3, C=1, shrinking=1)
        self.folder = tempfile.TemporaryDirectory()
        self.path = os.fsencode(os.path.join(self.folder.name, "model"))
        trained = self.train()
        self.library.svm_save_model(self.path, trained)
        self.library.svm_free_and_destroy_model(byref(trained))
        self.model = c_void_p(self.library.svm_load_model(self.path))

    def teardown(self, *_: Any) -> None:
        self.library.svm_free_and_destroy_model(byref(self.model))
        self.folder.cleanup()

    def train(self) -> c_void_p:
        return c_void_p(self.library.svm_train(byref(self.problem), byref(self.parameter)))

    def time_train(self, *_: Any) -> None:
        self.library.svm_free_and_destroy_model(byref(self.train()))

    def time_load(self, *_: Any) -> None:
        self.library.svm_free_and_destroy_model(byref(c_void_p(self.library.svm_load_model(self.path))))

    def time_predict_30_rows(self, *_: Any) -> None:
        for row in self.rows[:30]:
            self.library.svm_predict(self.model, row)
