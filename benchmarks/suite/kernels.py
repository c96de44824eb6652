"""The kernels for fingerprints and histograms, and a combination."""

from typing import Any

import numpy as np

from widemargin import SVC
from widemargin.kernels import RBF, Linear

from .base import _Counted
from .data import clusters, documents


class Kernels(_Counted):
    params = (["tanimoto", "cosine", "chi2", "intersection", "combined"], ["bits", "sparse", "histograms"], [300, 5000])
    param_names = ("kernel", "rows", "n")

    def setup(self, kernel: str, rows: str, n: int) -> None:
        self.model = SVC(kernel=RBF(0.1) + RBF(1.0) + 0.1 * Linear() if kernel == "combined" else kernel)
        if rows == "histograms":
            X, self.y = clusters(n, 64)
            self.X = np.exp(X) / np.exp(X).sum(axis=1, keepdims=True)
        else:
            X, self.y = documents(n, 2048)
            self.X = (X > 0).toarray() if rows == "bits" else X
        self.fit()

    def time_predict(self, *_: Any) -> None:
        self.model.predict(self.X)
