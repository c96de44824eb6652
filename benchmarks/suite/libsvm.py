"""LIBSVM's interfaces: `svmutil` on each form of rows, and `widemargin grid`."""

import io
import os
import tempfile
from contextlib import redirect_stdout
from typing import Any

import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

from widemargin import svmutil
from widemargin._cli import main

from .base import _Timed
from .data import clusters

FORMS = {
    "lists": lambda X: X.tolist(),
    "dicts": lambda X: [dict(enumerate(row, 1)) for row in X.tolist()],
    "array": lambda X: X,
    "sparse": sp.csr_matrix,
}


class Svmutil(_Timed):
    params = (list(FORMS), [30, 3000])
    param_names = ("form", "rows")

    def setup(self, form: str, rows: int) -> None:
        X, self.y = clusters(rows, 20)
        self.x, self.row = FORMS[form](X), FORMS[form](X[:1])
        self.model = svmutil.svm_train(self.y, self.x, "-q")

    def time_train(self, *_: Any) -> None:
        svmutil.svm_train(self.y, self.x, "-q")

    def time_predict(self, *_: Any) -> None:
        svmutil.svm_predict(self.y, self.x, self.model, "-q")

    def time_predict_one_row(self, *_: Any) -> None:
        svmutil.svm_predict([], self.row, self.model, "-q")


class Grid(_Timed):
    def setup(self) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.data = os.path.join(self.folder.name, "data")
        dump_svmlight_file(*clusters(500, 8), self.data, zero_based=False)

    def teardown(self) -> None:
        self.folder.cleanup()

    def time_default_grid(self) -> None:
        with redirect_stdout(io.StringIO()):
            main(["grid", "-out", "null", self.data])
