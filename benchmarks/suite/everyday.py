"""Short calls through each interface, where overhead shows, and the data that has a quicker path of its own."""

import pickle

import numpy as np
from sklearn import svm
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

import widemargin
from widemargin import SVC, SVR

from .base import _Counted, _Timed
from .data import clusters, surface


class Shapes(_Counted):
    params = (["200-classes", "precomputed", "callable", "pixels", "narrow-kernel", "large-C"],)
    param_names = ("shape",)

    def setup(self, shape: str) -> None:
        self.model, (self.X, self.y) = {
            "200-classes": lambda: (SVC(), clusters(1000, 64, 200)),
            "precomputed": lambda: (SVC(kernel="precomputed"), clusters(2000, 10)),
            "callable": lambda: (SVC(kernel=rbf_kernel), clusters(2000, 10)),
            "pixels": lambda: (SVC(), clusters(5000, 400)),
            "narrow-kernel": lambda: (SVC(C=10, gamma=100), clusters(30_000, 2)),
            "large-C": lambda: (SVR(C=1e4, gamma=0.5, epsilon=0.01), surface(4000, 5)),
        }[shape]()
        if shape == "precomputed":
            self.X = rbf_kernel(self.X)
        if shape == "pixels":
            self.X = np.clip(np.rint(128 + 40 * self.X), 0, 255) / 255


class Small(_Timed):
    def setup(self) -> None:
        self.X, self.y = clusters(150, 4)
        self.model, self.stock = SVC().fit(self.X, self.y), svm.SVC().fit(self.X, self.y)
        self.signs = 2.0 * self.y - 1
        widemargin.patch_sklearn()

    def teardown(self) -> None:
        widemargin.unpatch_sklearn()

    def time_clone(self) -> None:
        clone(self.model)

    def time_pickle_and_predict(self) -> None:
        pickle.loads(pickle.dumps(self.model)).predict(self.X[:1])

    def time_margins(self) -> None:
        widemargin.margins(self.model, self.X, self.y)

    def time_solve_dual(self) -> None:
        widemargin.solve_dual(self.X, self.signs, np.minimum(self.signs, 0), np.maximum(self.signs, 0), kernel="rbf")

    def time_patched_fit(self) -> None:
        svm.SVC().fit(self.X, self.y)

    def time_patched_row(self) -> None:
        self.stock.predict(self.X[:1])
