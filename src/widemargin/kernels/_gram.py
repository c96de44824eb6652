"""Mercer's condition, tried on a sample of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._util.arrays import count_rows, take_rows
from .._util.parameters import NON_NEGATIVE, NONE, check_parameters, either, whole_from
from ._forms import as_data, call_kernel, is_python_callable, require_square

# Native values are float64 throughout. Given ones may have passed through float32 or a text file.
_NATIVE_TOL, _GIVEN_TOL = 1e-10, 1e-6


@dataclass(frozen=True, repr=False)
class GramCheck:
    """What `check_gram` found. It is true if the sample passed.

    Attributes
    ----------
    n_samples : int
        The rows that were tried.
    asymmetry : float
        The largest `|K[i, j] - K[j, i]|`.
    smallest_eigenvalue, largest_eigenvalue : float
        Those of (K + K') / 2.
    symmetric, positive_semidefinite : bool
        Whether each holds, to within `tol`.
    """

    n_samples: int
    asymmetry: float
    smallest_eigenvalue: float
    largest_eigenvalue: float
    symmetric: bool
    positive_semidefinite: bool

    @property
    def passed(self) -> bool:
        return self.symmetric and self.positive_semidefinite

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        verdict = (
            "Passed. That does not prove the kernel valid: other rows may fail."
            if self.passed
            else "Failed. This is not a valid kernel."
        )
        return (
            f"Gram matrix of {self.n_samples} rows\n"
            f"  symmetric               {'yes' if self.symmetric else 'no'} (largest difference {self.asymmetry:.3g})\n"
            f"  positive semi-definite  {'yes' if self.positive_semidefinite else 'no'} "
            f"(smallest eigenvalue {self.smallest_eigenvalue:.3g}, largest {self.largest_eigenvalue:.3g})\n{verdict}"
        )


def check_gram(
    kernel: Any, X: Any, *, n_samples: int = 500, tol: float | None = None, random_state: int | None = 0
) -> GramCheck:
    """Whether a kernel's Gram matrix on a sample of rows is symmetric and positive semi-definite.

    A failure proves the kernel invalid. Passing does not prove it valid, since other rows may fail.

    Parameters
    ----------
    kernel : Kernel, callable or "precomputed"
        A fitted model's is its `kernel_`.
    X : array, sparse matrix or sequence
        The rows, or the square matrix of a precomputed kernel.
    n_samples : int
        How many rows to draw, if there are more. The time grows with its cube.
    tol : float, optional
        The relative error in each kernel value that is put down to rounding. By default 1e-10 for a kernel from
        `widemargin.kernels`, and 1e-6 for the others, which allows for float32.
    random_state : int or None
        The seed of the sample.
    """
    check_parameters("check_gram", locals(), {"n_samples": whole_from(1), "tol": either(NONE, NON_NEGATIVE)})
    is_known = kernel == "precomputed" if isinstance(kernel, str) else callable(kernel)
    if not is_known:
        raise TypeError(
            "check_gram takes a kernel from widemargin.kernels, a callable, or 'precomputed' with the matrix as X. "
            f"For a kernel given by name, pass the fitted model's kernel_. Got {kernel!r:.60} instead."
        )
    X = as_data(X, kernel)
    if tol is None:
        tol = _GIVEN_TOL if isinstance(kernel, str) or is_python_callable(kernel) else _NATIVE_TOL
    count = count_rows(X)
    rows = np.sort(np.random.default_rng(random_state).choice(count, min(count, n_samples), replace=False))
    if isinstance(kernel, str):
        require_square(X)
        K = X[np.ix_(rows, rows)].astype(np.float64)
    else:
        K = call_kernel(kernel, take_rows(X, rows), take_rows(X, rows))
    asymmetry = float(np.abs(K - K.T).max())
    eigenvalues = np.linalg.eigvalsh(K / 2 + K.T / 2)
    # A relative error of tol in each value moves no eigenvalue by more than tol times the Frobenius norm.
    allowed = tol * np.hypot.reduce(np.abs(eigenvalues))
    return GramCheck(
        n_samples=len(rows),
        asymmetry=asymmetry,
        smallest_eigenvalue=float(eigenvalues[0]),
        largest_eigenvalue=float(eigenvalues[-1]),
        symmetric=bool(asymmetry <= tol * np.abs(K).max()),
        positive_semidefinite=bool(eigenvalues[0] >= -allowed),
    )
