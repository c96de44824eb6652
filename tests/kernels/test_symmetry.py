"""Values that are computed once and used both ways are those of the whole matrix, at every edge of the tiling."""

import numpy as np
import pytest
import scipy.sparse as sp
from duals import classification
from reference import violation
from routes import solver_product, switched_off, takes
from sklearn.metrics.pairwise import laplacian_kernel, polynomial_kernel, rbf_kernel

import widemargin
from widemargin.kernels import RBF, Laplacian, Polynomial

KERNELS = {
    "rbf": (RBF(0.7), lambda X: rbf_kernel(X, gamma=0.7)),
    "laplacian": (Laplacian(0.1), lambda X: laplacian_kernel(X, gamma=0.1)),
    "product": (
        RBF(0.7) * Polynomial(2, 0.5, 1.0),
        lambda X: rbf_kernel(X, gamma=0.7) * polynomial_kernel(X, degree=2, gamma=0.5, coef0=1),
    ),
}


def dense(n, d):
    return np.random.RandomState(0).randn(n, d) / np.sqrt(d)


def text(n, d):
    """A few features in most rows, and most in few. Some rows are empty."""
    random = np.random.RandomState(0)
    rows, columns = random.randint(n, size=5 * n), (d ** random.rand(5 * n)).astype(int)
    return sp.csr_matrix((random.randn(5 * n) / 2, (rows, columns)), shape=(n, d))


SHAPES = {
    "several panels": lambda: dense(1301, 5),
    "several batches": lambda: dense(701, 1500),
    "short strips": lambda: dense(521, 4001),
    "sparse table": lambda: text(601, 40),
    "sparse lists": lambda: text(601, 3000),
    "hashed lists in two panels": lambda: text(2501, 200_000),
}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_gradient_is_that_of_the_whole_matrix(shape, kernel):
    X, (ours, theirs) = SHAPES[shape](), KERNELS[kernel]
    y = np.random.RandomState(1).randint(2, size=X.shape[0])
    dual = classification(X, y, kernel=ours)
    K = theirs(X)
    for exact_gradient in (True, False):
        with switched_off("pruning"), takes(*["symmetric_product"] if exact_gradient else []):
            solution = dual.solve(exact_gradient=exact_gradient)
        b = solution.coefficients
        r = dual.p - K @ b
        assert solution.status == "converged"
        assert violation(b, r, dual.lower, dual.upper) <= 1e-3
        assert (np.abs(r - solution.gradient) <= solution.gradient_error + 1e-14 * (np.abs(K) @ np.abs(b))).all()
        assert not exact_gradient or solution.gradient_error.max() < 1e-9


@pytest.mark.parametrize("shape", SHAPES)
def test_threads_do_not_change_a_bit(shape):
    X = SHAPES[shape]()
    y = np.random.RandomState(1).randn(X.shape[0])
    one, three = (widemargin.NuSVR(gamma=0.7, nu=0.9, n_jobs=n).fit(X, y) for n in (1, 3))
    assert one.fit_status_ == 0
    assert (one.dual_coef_ != three.dual_coef_).sum() == 0
    assert (one.intercept_, one.kkt_violation_) == (three.intercept_, three.kkt_violation_)
    sums = [solver_product(RBF(0.7), X, y, "symmetric_product", exact_gradient=True, n_jobs=n)[:2] for n in (1, 3)]
    assert np.array_equal(*sums)


def test_a_gradient_among_support_vectors_takes_half_the_values():
    X = dense(1301, 5)
    dual = classification(X, np.arange(1301) % 2, kernel="rbf", gamma=1e6)  # K is the identity, so every row is one
    solution = dual.solve(exact_gradient=True)
    with switched_off("pruning"), takes("symmetric_product"):
        rough = dual.solve(exact_gradient=False, start=solution.coefficients)
    assert solution.coefficients.all()
    assert rough.steps == 0
    assert rough.kernel_values <= 1.51 * 1301**2  # one pass in float32, and half of one in float64
