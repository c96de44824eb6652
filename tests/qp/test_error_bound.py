"""The float32 error bound is the one that docs/error-bound.md derives, and holds where roundings line up."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from widemargin._native import _widemargin
from widemargin.kernels import RBF, Laplacian, Linear, Polynomial, Sigmoid

U = 2.0**-24
LANES = {"avx2": 8, "avx512": 16}.get(_widemargin.instruction_set(), 4)
RADIAL = ("rbf", "laplacian")
LN2 = np.log(2)

forms = pytest.mark.parametrize("form", [np.asarray, sp.csr_array], ids=["dense", "sparse"])
routes = pytest.mark.parametrize("route", ["tiles", "cache", "prediction", "pairs"])


def computed(route, kernel, X, weights, form, queries=None):
    """The float32 sums K(queries, X) @ weights and their bounds. Only predictions take queries other than X."""
    if route in ("tiles", "cache"):
        return _widemargin.float32_product(form(X), kernel.terms(), weights, 1e8 if route == "cache" else 0)
    sizes = [len(X), 0, 0] if route == "pairs" else [len(X), 0]
    coefficients = np.r_[weights, weights / 2] if route == "pairs" else weights
    rows = form(X if queries is None else queries)
    sums, bounds = _widemargin.float32_outputs(rows, kernel.terms(), form(X), sizes, coefficients)
    return sums[:, 0], bounds[:, 0]


def exact(kernel, A, B):
    def values(family, gamma, coef0, degree):
        if family in RADIAL:
            return np.exp(-gamma * cdist(A, B, "sqeuclidean" if family == "rbf" else "cityblock"))
        dots = A @ B.T
        if family == "linear":
            return dots
        return np.tanh(gamma * dots + coef0) if family == "sigmoid" else (gamma * dots + coef0) ** degree

    return sum(weight * np.prod([values(*f) for f in factors], axis=0) for weight, factors in kernel.terms())


def g(roundings):
    return roundings * U * (1 + roundings * U)


def panel_width(family, X, sparse):
    if not sparse:
        return 512
    return 128 if family != "laplacian" and np.count_nonzero(X) * 32 >= X.size else 2048


def documented_factor(factor, rows, X, sparse):
    """The squares of m and e for each row. X has at most 512 rows, so that the centre is its mean."""
    family, gamma, coef0, degree = factor
    d = X.shape[1]
    c = max(panel_width(family, X, sparse) / LANES, 32) + 16
    T = np.count_nonzero(rows, axis=1) if sparse else min(d, 128) + d // 128
    if family in RADIAL and not sparse:
        rows, X = rows - X.mean(axis=0), X - X.mean(axis=0)
    squares, of_vectors = (rows**2).sum(axis=1), (X**2).sum(axis=1)
    a = gamma * squares + abs(coef0)
    if family == "sigmoid":
        return np.ones(len(rows)), g(T + 5) * a + c * U
    if family not in RADIAL:
        M = np.maximum(squares if family == "linear" else a**degree, 2.0**-64)
        return M, M * g(c + (T + 2 if family == "linear" else degree * (T + 6)))

    def share(norm, T):
        h = gamma / LN2 * norm
        if sparse:
            exponent_error = g(T + 6) * np.minimum(h, 512)
        elif family == "laplacian":
            exponent_error = g(T + 4) * np.minimum(h, 35) + U * h
        elif gamma / LN2 * of_vectors.max() > 512:
            exponent_error = g(T + 4) * np.minimum(2 * h, 35) + 2 * U * np.sqrt(35 * h)
        else:
            exponent_error = g(T + 6) * h
        return 0.71 * exponent_error + c * U / 2

    entries = max(np.count_nonzero(X) / len(X), 1) if sparse else d
    norms, typical = squares, of_vectors.mean()
    if family == "laplacian":
        norms, typical = np.abs(rows).sum(axis=1) if sparse else np.sqrt(d * squares), np.sqrt(entries * typical)
    s, pivot = share(norms, T), share(typical, entries if sparse else T)
    return np.ones(len(rows)), np.where(s < 0.01, s**2 / pivot + pivot, 2.0**42)


def documented_errors(kernel, rows, X, sparse):
    """Each row's error factor e."""
    terms = kernel.terms()
    every = [factor for _, factors in terms for factor in factors]
    if len(every) == 1 and terms[0][0] == 1:
        return np.sqrt(documented_factor(every[0], rows, X, sparse)[1])
    total, error = 2.0**-64, 0
    for weight, factors in terms:
        M, E = 1, 0
        for factor in factors:
            m2, e2 = documented_factor(factor, rows, X, sparse)
            M, E = np.maximum(M * m2, 2.0**-64), E * (m2 + e2) + M * e2
        total, error = total + weight * M, error + weight * E
    widths = [panel_width(factor[0], X, sparse) for factor in every]
    return np.sqrt(error + g(len(every) + 1 + (widths[0] - min(widths)) / LANES) * (total + error))


def assert_bound_is_as_documented(route, kernel, X, form, queries=None):
    weights = np.random.default_rng(1).normal(size=len(X)) * 1e3
    sums, bounds = computed(route, kernel, X, weights, form, queries)
    rows, sparse = X if queries is None else queries, form is sp.csr_array
    K, relative = exact(kernel, rows, X), isinstance(kernel, RBF | Laplacian)
    magnitudes = np.abs(weights) * documented_errors(kernel, X, X, sparse)
    mass = (K + 2.0**-40) @ magnitudes if relative else magnitudes.sum()
    expected = documented_errors(kernel, rows, X, sparse) * mass * (3 if route == "pairs" else 1)
    # The relative form is made of the float32 values themselves.
    assert_allclose(bounds, expected, rtol=3e-4 if relative else 1e-10)
    assert (np.abs(sums - K @ weights) <= bounds).all()


def scattered(d=6, density=0.7):
    """Rows of many lengths, and one of zeros."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, d)) * (rng.random((40, d)) < density) / np.sqrt(d * density)
    return X * np.r_[0, np.geomspace(0.01, 2, 39)][:, None]


KERNELS = {
    "linear": Linear(),
    "poly": Polynomial(3, 0.5, -1.0),
    "homogeneous": Polynomial(7, 2.0, 0.0),
    "sigmoid": Sigmoid(3.0, -0.5),
    "wide rbf": RBF(0.1),
    "rbf": RBF(20.0),
    "narrow rbf": RBF(500.0),
    "laplacian": Laplacian(5.0),
    "sum": Laplacian(1.0) * 0.5 + RBF(1.0) * Polynomial(2, 1.0, 1.0) * 3.0,
    "product": Linear() * Polynomial(5, 1.0, 0.0) * Sigmoid(1.0, 0.0) * 1e-3,
}
kernels = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


@forms
@kernels
def test_the_bound_is_as_documented(kernel, form):
    for route in ["tiles", "cache", "prediction", "pairs"]:
        for X in scattered(), scattered(d=300, density=0.02):
            assert_bound_is_as_documented(route, kernel, X, form)


@forms
@kernels
def test_the_bound_is_as_documented_beyond_the_support_vectors(kernel, form):
    X = scattered()
    assert_bound_is_as_documented("prediction", kernel, X, form, queries=np.r_[X * 1.2, X * 4])


ALMOST_U = U * (1 - 2.0**-10)


def absorbed(first, power=2):
    """A row of 128 whose later entries, to this power, are each just too small to change a sum begun by the first."""
    return first * np.r_[1, np.full(127, ALMOST_U ** (1 / power))]


def used_share(route, kernel, X, weights, form=np.asarray):
    """The largest error, as a share of its bound."""
    X, weights = np.array(X), np.array(weights, float)
    sums, bounds = computed(route, kernel, X, weights, form)
    return np.max(np.abs(sums - exact(kernel, X, X) @ weights) / bounds)


@routes
@forms
@pytest.mark.parametrize(
    ("kernel", "least"),
    [(Linear(), 0.4), (Polynomial(16, 1.0, 0.0), 0.85), (Sigmoid(1.0, -1.0), 0.25), (RBF(128 * LN2), 0.85)],
    ids=["linear", "poly", "sigmoid", "rbf"],
)
def test_a_dot_product_that_loses_every_term(kernel, least, form, route):
    share = used_share(route, kernel, [absorbed(1), -absorbed(1)], [1, 0], form)
    assert least / (3 if route == "pairs" else 1) < share <= 1


@pytest.mark.parametrize(("family", "power"), [(RBF, 2), (Laplacian, 1)])
@pytest.mark.parametrize("exponent", [20, 32, 35.5, 38, 50, 63.9, 64.1])
def test_a_distance_that_loses_every_term(exponent, family, power):
    x, far = absorbed(1, power), np.eye(128)[0] * 8
    X = np.array([0 * x, x, -x, far, -far])
    sums, bounds = computed("tiles", family(exponent * LN2), X, np.eye(5)[1], np.asarray)
    error = abs(sums[0] - exact(family(exponent * LN2), X[:1], X[1:2]).item())
    assert error <= bounds[0]


@pytest.mark.parametrize("family", [RBF, Laplacian])
@pytest.mark.parametrize("offset", [2.0**8, 2.0**12, 2.0**16, 2.0**24])
@pytest.mark.parametrize(("gamma", "gap"), [(LN2, 0), (LN2, 4), (100.0, 0)])
def test_rows_that_are_rounded_apart(gamma, gap, offset, family):
    pair = offset * (1 + U * np.array([1 - 2.0**-20, 1 + 2.0**-20])) + [0, gap]
    assert used_share("tiles", family(gamma), np.r_[pair, -pair][:, None], [1, 0, 0, 0]) <= 1


@routes
@forms
@pytest.mark.parametrize("kernel", [RBF(1e-6), Laplacian(1e-6), Laplacian(1.0) * 1e-6 + RBF(1e-6)], ids=repr)
def test_a_weighted_sum_that_loses_every_term(kernel, form, route):
    X = np.full((2048, 1), 1e-3)
    X[0] = 0
    weights = np.where(np.arange(len(X)) < (1 if route in ("cache", "pairs") else LANES), 1, ALMOST_U)
    sums, bounds = computed(route, kernel, X, weights, form, queries=X[-1:])
    assert 0.01 < abs(sums[-1] - exact(kernel, X[-1:], X)[0] @ weights) / bounds[-1] <= 1


def test_the_links_are_within_seven_roundings():
    t = np.arange(1, 2**15)[:, None] / 2.0**11
    ends = np.array([[1.0], [-1.0]])
    values = computed("prediction", Laplacian(LN2), ends, np.array([1.0, 0.0]), np.asarray, 1 + t)[0]
    assert_allclose(values, np.exp2(-t[:, 0]), rtol=7 * U)
    values = computed("prediction", Sigmoid(1.0, 0.0), ends, np.array([1.0, 0.0]), np.asarray, t)[0]
    assert_allclose(values, np.tanh(t[:, 0]), rtol=0, atol=7 * U)


@routes
@pytest.mark.parametrize(
    "kernel", [Linear(), Polynomial(1, 1e14, 0.0), Linear() * Linear() * Linear() * 1e14], ids=repr
)
def test_values_that_underflow(kernel, route):
    X = np.geomspace(1e-46, 1e-4, 200)[:, None] * np.ones(100)
    assert all(used_share(route, kernel, X, np.eye(200)[j]) <= 1 for j in (0, 60, 110, 170))


def test_a_tiny_weight_on_a_huge_product_is_left_to_float64():
    with pytest.raises(ValueError, match="no float32 form"):
        computed("tiles", Linear() * Linear() * Linear() * 1e-30, np.array([[1e7], [1.0]]), np.ones(2), np.asarray)
