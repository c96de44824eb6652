"""The scaling of a sparse matrix's columns."""

import sys
from typing import Any

import numpy as np

from .._util.arrays import Floats, as_matrix
from .._util.csr import Csr
from ._data import as_csr_matrix


def csr_find_scale_param(x: Any, lower: float = -1, upper: float = 1) -> dict[str, Floats]:
    """The factor `coef` and the `offset` that take each column to [lower, upper]. A constant column goes to zero."""
    if not lower < upper:
        raise ValueError(f"lower must be below upper, but they are {lower} and {upper}.")
    X = as_matrix(x.tocsr(), "x")
    least = np.where(np.bincount(X.indices, minlength=X.columns) < len(X), 0.0, np.inf)
    greatest = -least
    np.minimum.at(least, X.indices, X.data)
    np.maximum.at(greatest, X.indices, X.data)
    varies = least < greatest
    coef = np.divide(upper - lower, greatest - least, out=np.zeros(X.columns), where=varies)
    offset = np.where(varies, lower - least * coef, 0.0)
    if np.count_nonzero(offset) * len(X) > 3 * len(X.data):
        print("WARNING: Scaling makes this sparse data dense. If no value is negative, use lower=0.", file=sys.stderr)
    return {"coef": coef, "offset": offset}


def csr_scale(x: Any, scale_param: dict[str, Floats]) -> Any:
    """x, scaled as `csr_find_scale_param` has found. A column that it has not seen goes to zero."""
    X = as_matrix(x.tocsr(), "x")
    coef, offset = scale_param["coef"], scale_param["offset"]
    if len(coef) != X.columns:
        print(f"WARNING: x has {X.columns} columns, and the scaling is for {len(coef)}.", file=sys.stderr)
        coef, offset = (np.append(values, np.zeros(X.columns))[: X.columns] for values in (coef, offset))
    filled = np.flatnonzero(offset)
    count = len(X)
    offsets = Csr(len(filled) * np.arange(count + 1), np.tile(filled, count), np.tile(offset[filled], count), X.columns)
    scaled = Csr(X.indptr, X.indices, X.data * coef[X.indices], X.columns)
    return as_csr_matrix(scaled) + as_csr_matrix(offsets)
