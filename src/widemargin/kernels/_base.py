"""What makes a kernel native: the core can evaluate its formula."""

from typing import Any

import numpy as np

from .._native.predictor import Predictor, Terms
from .._util.arrays import Floats, as_matrix
from .._util.threads import thread_count


class NativeKernel:
    def terms(self) -> Terms:
        raise NotImplementedError

    def __call__(self, X: Any, Y: Any = None) -> Floats:
        """K[i, j] = k(X[i], Y[j]), for dense or sparse rows. Y is X by default."""
        X = as_matrix(X)
        Y = X if Y is None else as_matrix(Y, "Y")
        threads = thread_count()
        return Predictor(Y, self.terms(), [], None, threads).scores(X, np.zeros(len(Y)), threads)
