"""The solver's public entry, over NumPy buffers."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Floats, Indices, as_vector, count_rows
from .._util.parameters import check_parameters
from ..kernels._forms import as_data
from ..kernels._names import resolve_kernel
from .solution import Solution
from .solver import Options, Solver

_LARGEST_COEFFICIENT = 1e100  # what the core puts in place of an infinite bound
_SUM_ROUNDING = 1e-12  # a total may miss the box by this share of the bounds' sizes


def solve_dual(
    X: Any,
    p: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    kernel: Any,
    epsilon: float = 0.0,
    total: ArrayLike = 0.0,
    groups: ArrayLike | None = None,
    rows: ArrayLike | None = None,
    start: ArrayLike | None = None,
    tol: float = 1e-3,
    gamma: float | str = "scale",
    degree: int = 3,
    coef0: float = 0.0,
    max_iter: int = -1,
    max_time: float | None = None,
    shrinking: bool = True,
    cache_size: float = 200,
    exact_gradient: bool = True,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Solution:
    """Minimise `1/2 b'Kb - p'b + epsilon |b|_1` subject to `lower <= b <= upper` and `sum(b) = total`.

    Bad input raises ValueError. What happens while solving is reported in the solution's `status`, with no warning.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_rows, n_features)
        The data; the kernel matrix if `kernel="precomputed"`; or any sequence that a callable kernel takes.
    p, lower, upper : float or array of shape (n_variables,)
        The linear term and the box. Bounds may be infinite.
    kernel : widemargin.kernels.Kernel, str or callable
        A name is read as in `SVC`, with `gamma`, `degree` and `coef0`.
    epsilon : float
        The weight of `|b|_1`.
    total : float, or a pair with `groups`
        What the coefficients of each group sum to.
    groups : array of 0 and 1, optional
        Each variable's group. Each group has its own sum, and is solved to half of `tol`.
    rows : array of int, optional
        Each variable's row of X. Variables may share a row. By default there is one variable for each row.
    start : array, optional
        Where to begin. It is first moved into the box and onto the totals.
    tol : float
        The largest KKT violation that counts as converged.
    exact_gradient : bool
        Whether all of the returned gradient is float64. If False, rows that cannot affect the certificate or the bias
        may keep their float32 value, which saves up to one float64 pass over the kernel.
    max_iter, max_time, shrinking, cache_size, n_jobs, verbose
        As in `SVC`.
    """
    check_parameters("solve_dual", locals())
    options = Options(tol, max_iter, max_time, shrinking, cache_size, n_jobs, verbose, exact_gradient)
    X = as_data(X, kernel)
    kernel = resolve_kernel(kernel, X, gamma, degree, coef0)
    rows = _as_rows(rows, count_rows(X))
    n = len(rows)
    p = as_vector(p, n, "p")
    lower = as_vector(lower, n, "lower", finite=False)
    upper = as_vector(upper, n, "upper", finite=False)
    second = np.zeros(n, bool) if groups is None else _as_groups(groups, n)
    totals = as_vector(total, 1 if groups is None else 2, "total")
    _require_feasible(lower, upper, second, totals)

    order = np.argsort(second, kind="stable")  # the core wants each group in one piece
    with Solver(X, kernel, options, balanced=totals.sum() == 0) as solver:
        solution = solver.solve(
            rows[order],
            p[order],
            lower[order],
            upper[order],
            epsilon,
            split=None if groups is None else int(n - second.sum()),
            totals=(totals[0], totals[1:].sum()),
            start=None if start is None else as_vector(start, n, "start")[order],
        )
    back = np.argsort(order, kind="stable")
    arrays: dict[str, Any] = {name: v[back] for name, v in vars(solution).items() if isinstance(v, np.ndarray)}
    return replace(solution, **arrays)


def _as_rows(rows: ArrayLike | None, count: int) -> Indices:
    array = np.arange(count) if rows is None else np.asarray(rows)
    if array.ndim != 1 or not array.size or array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= count:
        raise ValueError(f"rows must be a non-empty list of integers from 0 to {count - 1}.")
    return array.astype(np.int64, copy=False)


def _as_groups(groups: ArrayLike, n: int) -> np.ndarray:
    labels = as_vector(groups, n, "groups")
    if np.unique(labels).tolist() != [0, 1]:
        raise ValueError(f"groups must hold both 0 and 1 and nothing else, but holds {np.unique(labels)}.")
    return labels == 1


def _require_feasible(lower: Floats, upper: Floats, second: np.ndarray, totals: Floats) -> None:
    empty = np.flatnonzero((lower > upper) | (lower == np.inf) | (upper == -np.inf))
    if len(empty):
        i = empty[0]
        raise ValueError(f"The problem is infeasible: variable {i} has lower={lower[i]} and upper={upper[i]}.")
    forced = max(lower.max(), -upper.min(), np.abs(totals).max())
    if forced >= _LARGEST_COEFFICIENT:
        raise ValueError(
            f"Coefficients must stay below {_LARGEST_COEFFICIENT:g} in size, but the box or the total asks for "
            f"{forced:g}. Rescale the problem."
        )
    for members, total in zip((~second, second), totals, strict=False):
        least, most = lower[members].sum(), upper[members].sum()
        below = _SUM_ROUNDING * np.abs(lower[members]).sum()
        above = _SUM_ROUNDING * np.abs(upper[members]).sum()
        if not least - below <= total <= most + above:
            raise ValueError(f"The problem is infeasible: total={total}, but the box allows {least} to {most}.")
