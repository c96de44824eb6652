"""Data files whose values are a kernel's: index j is the value against training row j, and index 0 names the row."""

import numpy as np

from .._arrays import Floats, Indices
from .._libsvm_file.model import first_column, is_label
from .._libsvm_file.text import Rows


def serial_numbers(rows: Rows, path: str) -> Indices:
    serials, count = first_column(rows.X), rows.X.shape[1] - 1
    if len(bad := np.flatnonzero(~is_label(serials) | (serials < 1) | (serials > count))):
        raise ValueError(
            f"{path}, line {rows.line_numbers[bad[0]]}: with -t 4, a row's first pair must be 0:n, where n is its "
            f"number among the kernel's rows, from 1 to {count}."
        )
    return serials.astype(np.int64)


def kernel_values(rows: Rows, path: str, needed: int) -> Floats:
    """The values against training rows 1 to `needed`, in columns from 0. Each line must reach that far."""
    X = rows.X
    last = np.append(0, X.indices)[X.indptr[1:]] * (np.diff(X.indptr) > 0)
    if len(short := np.flatnonzero(last < needed)):
        raise ValueError(
            f"{path}, line {rows.line_numbers[short[0]]}: the precomputed kernel needs a value at each index up to "
            f"{needed}, zeros included, but this row ends at {last[short[0]]}."
        )
    if needed > X.nnz:
        raise ValueError(f"{path} has {X.nnz} values, too few for a precomputed kernel with {needed} columns.")
    return X[:, 1 : needed + 1].toarray()
