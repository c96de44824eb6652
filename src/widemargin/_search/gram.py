"""A callable kernel's Gram matrix, computed once for all the folds of a search and for its refit."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._util.arrays import Floats, count_rows, take_rows
from ..kernels._forms import as_data, call_kernel

_STRIP = 128  # rows in one call, which bounds the callable's temporaries


def gram_matrix(kernel: Any, X: Any) -> Floats:
    X = as_data(X, kernel)
    rows = np.arange(count_rows(X))
    every_row = take_rows(X, rows)
    # The core reads a column for each support vector, so those lie along memory.
    K = np.empty((len(rows), len(rows)), order="F")
    for first in range(0, len(rows), _STRIP):
        K[:, first : first + _STRIP] = call_kernel(kernel, every_row, take_rows(X, rows[first : first + _STRIP]))
    return K


def fit_from_gram(svm: Any, K: Floats, X: Any, y: Any, sample_weight: Any) -> None:
    """As `svm.fit(X, y, sample_weight)`, with no call of its kernel."""
    kernel = svm.kernel
    model = svm.set_params(kernel="precomputed").fit(K, y, sample_weight)._model()
    X = svm.set_params(kernel=kernel)._rows_and_kernel(X)[0]
    svm._adopt(replace(model, kernel=kernel, vectors=take_rows(X, model.support)))
