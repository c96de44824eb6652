"""A sample of a model's input, as the inputs of a graph."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from skl2onnx.common import data_types
from sklearn.compose import ColumnTransformer

from .._util.arrays import as_dense, count_rows, is_scipy_sparse, take_rows

_BATCH_ITEMS = 2**24  # of sparse rows that are made dense at a time
_TENSOR_TYPES = {
    np.dtype(np.float32): data_types.FloatTensorType,
    np.dtype(np.float64): data_types.DoubleTensorType,
    np.dtype(np.int64): data_types.Int64TensorType,
    np.dtype(object): data_types.StringTensorType,
}


class Sample:
    """A table for a `ColumnTransformer` has an input for each column. Anything else is the one input "X"."""

    def __init__(self, X: Any, first_step: Any) -> None:
        if count_rows(X) == 0:
            raise ValueError("X must have at least one row, on which the export is checked.")
        self.X = X.tocsr() if is_scipy_sparse(X) else X
        self._is_by_column = isinstance(first_step, ColumnTransformer) and hasattr(X, "columns")
        first = next(self.batches())
        self.types = {name: values.dtype for name, values in first.items()}
        self.shapes = {name: [None, *values.shape[1:]] for name, values in first.items()}

    def batches(self) -> Iterator[dict[str, np.ndarray]]:
        X = self.X
        if self._is_by_column:
            yield {str(name): _as_tensor(X[name], has_integers=True)[:, None] for name in X.columns}
            return
        if not is_scipy_sparse(X):
            yield {"X": _as_tensor(X, has_integers=False)}
            return
        step = 1 + _BATCH_ITEMS // X.shape[1]
        for first in range(0, X.shape[0], step):
            rows = take_rows(X, np.arange(first, min(first + step, X.shape[0])))
            yield {"X": _as_tensor(as_dense(rows), has_integers=False)}

    def declared(self, number_type: Any) -> list[tuple[str, Any]]:
        """For skl2onnx, with this type in place of each type of floating point."""
        types = {name: np.dtype(number_type) if dtype.kind == "f" else dtype for name, dtype in self.types.items()}
        return [(name, _TENSOR_TYPES[types[name]](shape)) for name, shape in self.shapes.items()]


def _as_tensor(values: Any, has_integers: bool) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind in "OUS" and any(isinstance(each, str | bytes) for each in array.flat):
        if not all(isinstance(each, str | bytes) for each in array.flat):
            raise ValueError("X has a missing value among text, which ONNX cannot hold. Fill in a word such as 'none'.")
        return array.astype(str).astype(object)
    if has_integers and array.dtype.kind in "biu":
        return array.astype(np.int64)
    return array if array.dtype == np.float32 else array.astype(np.float64)
