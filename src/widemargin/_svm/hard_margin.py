"""Whether a problem with an infinite C, on which the solver has stalled, has no solution or is merely ill-scaled."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._qp.solver import Options, Solver
from .._util.arrays import Floats, Indices, Matrix, used_columns
from .._util.csr import Csr
from ..kernels import Kernel, Linear, Polynomial
from ..kernels._forms import AnyKernel

# A tolerance, as a share of the targets' range, that only a problem without a solution should miss.
_LOOSE = 1e-2


def has_no_solution(X: Any, kernel: AnyKernel, options: Options, rows: Indices, least: Floats, most: Floats) -> bool:
    """Whether no function of the kernel lies between `least` and `most` on these rows."""
    if not isinstance(kernel, Kernel):
        return _diverges(X, kernel, options, rows, least, most)
    factors = [factor for weight, product in kernel.terms() if weight > 0 for factor in product]
    if any(family in ("rbf", "laplacian", "chi2") and gamma > 0 for family, gamma, _, _ in factors):
        return _has_conflicting_duplicates(X[rows], least, most)  # these kernels fit any distinct rows
    if not isinstance(kernel, Linear | Polynomial) or getattr(kernel, "coef0", 0) < 0:
        return _diverges(X, kernel, options, rows, least, most)
    X = used_columns(X[rows])[0]
    # The functions of these kernels are the same on rescaled features, where float64 can tell.
    if isinstance(X, Csr):
        sizes = np.zeros(X.columns)
        np.maximum.at(sizes, X.indices, np.abs(X.data))
        X = replace(X, data=X.data * (1 / np.where(sizes > 0, sizes, 1.0))[X.indices])
    else:
        if isinstance(kernel, Linear) or kernel.coef0 > 0:
            X = X - X.mean(axis=0, dtype=np.float64)
        sizes = np.abs(X).max(axis=0).astype(np.float64)
        X = X * (1 / np.where(sizes > 0, sizes, 1.0))
    if isinstance(kernel, Polynomial):
        kernel = Polynomial(kernel.degree, float(kernel.gamma > 0), float(kernel.coef0 > 0))
    return _diverges(X, kernel, options, np.arange(len(rows)), least, most)


def _diverges(X: Any, kernel: AnyKernel, options: Options, rows: Indices, least: Floats, most: Floats) -> bool:
    """Whether the coefficients grow until rounding swamps even a very loose tolerance."""
    may_rise, may_fall = np.isfinite(least), np.isfinite(most)
    p = (np.where(may_rise, least, most) + np.where(may_fall, most, least)) / 2
    epsilon = float(most[0] - least[0]) / 2 if may_rise[0] and may_fall[0] else 0.0
    with Solver(X, kernel, replace(options, tol=_LOOSE * float(np.ptp(p)), verbose=False), balanced=True) as solver:
        box = np.where(may_fall, -np.inf, 0.0), np.where(may_rise, np.inf, 0.0)
        solution = solver.solve(rows, p - np.median(p), *box, epsilon)
    return solution.status == "stalled" and solution.objective != 0


def _has_conflicting_duplicates(X: Matrix, least: Floats, most: Floats) -> bool:
    """Whether two equal rows ask for values that no function gives."""
    if isinstance(X, Csr):
        X = X.where(X.data != 0)
        spans = zip(X.indptr[:-1], X.indptr[1:], strict=True)
        keys = np.array([X.indices[a:b].tobytes() + X.data[a:b].tobytes() for a, b in spans], dtype=object)
        distinct_row = np.unique(keys, return_inverse=True)[1]
    else:
        distinct_row = np.unique(X, axis=0, return_inverse=True)[1].ravel()
    floor = np.full(len(distinct_row), -np.inf)
    ceiling = np.full(len(distinct_row), np.inf)
    np.maximum.at(floor, distinct_row, least)
    np.minimum.at(ceiling, distinct_row, most)
    return bool((floor > ceiling).any())
