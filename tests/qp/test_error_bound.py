"""The float32 error bound is the one that docs/error-bound.md derives, and holds where roundings line up."""

import numpy as np
import pytest
import scipy.sparse as sp
from native import probe
from numpy.testing import assert_allclose
from reference import gram
from routes import solver_product, switched_off

from widemargin._native import _widemargin
from widemargin.kernels import RBF, Chi2, Cosine, Intersection, Laplacian, Linear, Polynomial, Sigmoid, Tanimoto

U = 2.0**-24
LANES = {"avx2": 8, "avx512": 16}.get(_widemargin.instruction_set(), 4)
RADIAL, IN_L1 = {"rbf", "laplacian", "chi2"}, {"laplacian", "chi2", "intersection"}
LN2 = np.log(2)

pytestmark = probe.timeout
forms = pytest.mark.parametrize("form", [np.asarray, sp.csr_array], ids=["dense", "sparse"])
routes = pytest.mark.parametrize("route", ["tiles", "cache", "prediction", "pairs"])


def computed(route, kernel, X, weights, form, queries=None):
    """The float32 sums K(queries, X) @ weights and their bounds. Only predictions take queries other than X."""
    if route == "solver":
        with switched_off("pruning", "integer_products"):
            return solver_product(kernel, form(X), weights)[:2]
    if route in ("tiles", "cache"):
        return probe.float32_product(kernel, form(X), weights, is_cached=route == "cache")
    rows = form(X if queries is None else queries)
    return probe.float32_scores(kernel, form(X), weights, rows, classes=3 if route == "pairs" else 2)


def exact(kernel, A, B):
    def values(family, gamma, coef0, degree):
        return gram(A, B, family, gamma, degree, coef0)

    return sum(weight * np.prod([values(*f) for f in factors], axis=0) for weight, factors in kernel.terms())


def g(roundings):
    return roundings * U * (1 + roundings * U)


def factors_of(kernel):
    return [factor for _, factors in kernel.terms() for factor in factors]


def families_of(kernel):
    return {factor[0] for factor in factors_of(kernel)}


def is_sole(kernel):
    return len(factors_of(kernel)) == 1 and kernel.terms()[0][0] == 1


def largest_exponent(kernel, X, entries):
    """The largest h of any radial factor."""
    square = (X**2).sum(axis=1).max()
    norms = {"rbf": square} | dict.fromkeys(RADIAL & IN_L1, np.sqrt(entries * square))
    return max(gamma / LN2 * norms.get(family, 0) for family, gamma, _, _ in factors_of(kernel))


def is_subtracted(kernel, X):
    """For dense rows."""
    centre = X.mean(axis=0) if families_of(kernel) <= {"rbf", "laplacian"} else 0
    return bool(families_of(kernel) & RADIAL & IN_L1) or largest_exponent(kernel, X - centre, X.shape[1]) > 512


def is_copied_to_sparse(kernel, X):
    is_empty = X.shape[1] >= 128 and np.count_nonzero(X) <= X.size / (3 if "chi2" in families_of(kernel) else 8)
    return is_empty and kernel != Linear() and largest_exponent(kernel, X, np.count_nonzero(X) / len(X)) <= 256


def is_copied_to_dense(kernel, X):
    """For fewer than 2^22 items."""
    powers = {"rbf": 2, "laplacian": 1}
    radial = [(gamma, powers[name]) for _, factors in kernel.terms() for name, gamma, _, _ in factors if name in powers]
    is_far = any(gamma * np.abs(X).max() ** power > 128 for gamma, power in radial)
    return bool(radial) and np.count_nonzero(X) >= (1 / 32 if is_far else 2 / 3) * X.size


def documented_factor(factor, kernel, rows, X, sparse):
    """The squares of m and e for each row. X has at most 512 rows, so that the centre is its mean."""
    family, gamma, coef0, degree = factor
    d, families = X.shape[1], families_of(kernel)
    W = 512 if not sparse else 128 if not families & IN_L1 and np.count_nonzero(X) * 32 >= X.size else 2048
    c = max(8 + W / LANES / 8, 16) + 16
    T = np.count_nonzero(rows, axis=1) if sparse else min(d, 128) + d // 128
    if families <= {"rbf", "laplacian"} and not sparse:
        rows, X = rows - X.mean(axis=0), X - X.mean(axis=0)
    entries = max(np.count_nonzero(X) / len(X), 1) if sparse else d
    norms, typical, ones = (rows**2).sum(axis=1), (X**2).sum(axis=1).mean(), np.ones(len(rows))
    if family in IN_L1:
        norms, typical = np.abs(rows).sum(axis=1) if sparse else np.sqrt(d * norms), np.sqrt(entries * typical)
    a = gamma * norms + abs(coef0)
    if family == "sigmoid":
        return ones, g(T + 5) * a + c * U
    if family in ("tanimoto", "cosine"):
        return ones, ones * g(c + (T + 6 if family == "cosine" else 2 * T + 10))
    if family not in RADIAL:
        M = np.maximum(a**degree if family == "poly" else norms, 2.0**-64)
        return M, M * g(c + (degree * (T + 6) if family == "poly" else T + 2))

    def share(norm, T):
        h = gamma / LN2 * norm
        if sparse:
            return 0.71 * g(T + 9) * np.minimum(h, 512) + c * U / 2
        if not is_subtracted(kernel, X):
            return 0.71 * g(T + (6 if is_sole(kernel) else 9)) * h + c * U / 2
        of_inputs = U * (h if family == "laplacian" else np.sqrt(2 * h))
        return max(0.71 * g(T + (6 if family == "chi2" else 4)), c * U / 2) + 0.71 * of_inputs

    s, pivot = share(norms, T), share(typical, entries if sparse else T)
    largest_share = 0.01 / 33 if not sparse and is_subtracted(kernel, X) else 0.01
    return ones, np.where(s < largest_share, s**2 / pivot + pivot, 2.0**42)


def documented_errors(kernel, rows, X, sparse):
    """Each row's error factor e."""
    every = factors_of(kernel)
    if is_sole(kernel):
        return np.sqrt(documented_factor(every[0], kernel, rows, X, sparse)[1])
    total, error = 2.0**-64, 0
    for weight, factors in kernel.terms():
        M, E = 1, 0
        for factor in factors:
            m2, e2 = documented_factor(factor, kernel, rows, X, sparse)
            M, E = np.maximum(M * m2, 2.0**-64), E * (m2 + e2) + M * e2
        total, error = total + weight * M, error + weight * E
    return np.sqrt(error + g(len(every) + 1) * (total + error))


def assert_bound_is_as_documented(route, kernel, X, form, queries=None):
    if families_of(kernel) & {"chi2", "intersection"}:
        X, queries = np.abs(X), None if queries is None else np.abs(queries)
    weights = np.random.default_rng(1).normal(size=len(X)) * 1e3
    sums, bounds = computed(route, kernel, X, weights, form, queries)
    rows = X if queries is None else queries
    stays_sparse = form is sp.csr_array and not (route == "solver" and is_copied_to_dense(kernel, X))
    sparse = stays_sparse or is_copied_to_sparse(kernel, X)
    K, relative = exact(kernel, rows, X), isinstance(kernel, RBF | Laplacian | Chi2)
    magnitudes = np.abs(weights) * documented_errors(kernel, X, X, sparse)
    mass = (K + 2.0**-40) @ magnitudes if relative else magnitudes.sum()
    expected = documented_errors(kernel, rows, X, sparse) * mass
    # The relative form is made of the float32 values themselves.
    if relative and not sparse and is_subtracted(kernel, X):
        mean_exponent = np.log2(magnitudes.sum() / mass)
        assert (bounds >= expected * (1 + mean_exponent / 2) * (1 - 3e-4)).all()
        assert (bounds <= expected * (1 + (mean_exponent + 0.18) / 2) * (1 + 3e-4)).all()
    else:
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
    "chi2": Chi2(5.0),
    "narrow chi2": Chi2(300.0),
    "intersection": Intersection(),
    "tanimoto": Tanimoto(),
    "cosine": Cosine(),
    "widths": RBF(0.1) + RBF(20.0),
    "histograms": Chi2(1.0) * Tanimoto() + Intersection() * Cosine() * 0.1 + RBF(1.0),
    "sum": Laplacian(1.0) * 0.5 + RBF(1.0) * Polynomial(2, 1.0, 1.0) * 3.0,
    "product": Linear() * Polynomial(5, 1.0, 0.0) * Sigmoid(1.0, 0.0) * 1e-3,
}
kernels = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


@forms
@kernels
def test_the_bound_is_as_documented(kernel, form):
    for route in ["tiles", "cache", "prediction", "pairs"]:
        for X in scattered(), scattered(d=300, density=0.02), scattered(d=300, density=0.4):
            assert_bound_is_as_documented(route, kernel, X, form)


@forms
@pytest.mark.parametrize("name", [name for name in KERNELS if name != "linear"])  # that goes by its weight vector
def test_the_solver_reports_the_documented_bound(name, form):
    for X in scattered(), scattered(d=300, density=0.02), scattered(d=300, density=0.4):
        assert_bound_is_as_documented("solver", KERNELS[name], X, form)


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
    [
        (Linear(), 0.4),
        (Polynomial(16, 1.0, 0.0), 0.85),
        (Sigmoid(1.0, -1.0), 0.25),
        (RBF(128 * LN2), 0.85),
        (Tanimoto(), 0.45),
        (Cosine(), 0.3),
    ],
    ids=["linear", "poly", "sigmoid", "rbf", "tanimoto", "cosine"],
)
def test_a_dot_product_that_loses_every_term(kernel, least, form, route):
    share = used_share(route, kernel, [absorbed(1), -absorbed(1)], [1, 0], form)
    assert least < share <= 1


@routes
@forms
def test_an_overlap_that_loses_every_term(form, route):
    share = used_share(route, Intersection(), [absorbed(1, power=1)], [1], form)
    assert (0.18 if form is sp.csr_array else 0.035) / (3 if route == "pairs" else 1) < share <= 1


@forms
@pytest.mark.parametrize("exponent", [1, 20, 35.5, 63.9])
def test_a_chi2_distance_that_loses_every_term(exponent, form):
    x = absorbed(1, power=1)
    assert used_share("tiles", Chi2(exponent * LN2), [0 * x, x, 2 * x], [0, 1, 0], form) <= 1


@forms
@pytest.mark.parametrize("offset", [2.0**8, 2.0**12, 2.0**16, 2.0**24])
def test_histograms_that_are_rounded_apart(offset, form):
    pair = offset * (1 + U * np.array([1 - 2.0**-20, 1 + 2.0**-20])) + [0, 4 * offset**0.5]
    assert used_share("tiles", Chi2(LN2), pair[:, None], [1, 0], form) <= 1


@forms
@pytest.mark.parametrize("kernel", [Tanimoto(), Cosine()], ids=repr)
def test_rows_out_of_range_for_a_ratio(kernel, form):
    X, weights = scattered(), np.ones(40)
    queries = X[-1] * np.geomspace(1e-50, 1e50, 101)[:, None]
    sums, bounds = computed("prediction", kernel, X, weights, form, queries)
    assert (~np.isfinite(sums) | (np.abs(sums - exact(kernel, queries, X) @ weights) <= bounds)).all()
    with pytest.raises(ValueError, match="no float32 form"):
        computed("tiles", kernel, np.r_[X[1:], queries[:1]], weights, form)


@pytest.mark.parametrize(("family", "power"), [(RBF, 2), (Laplacian, 1)])
@pytest.mark.parametrize("exponent", [20, 32, 35.5, 38, 50, 63.9, 64.1])
def test_a_distance_that_loses_every_term(exponent, family, power):
    x, far = absorbed(1, power), np.eye(128)[0] * 8
    X = np.array([0 * x, x, -x, far, -far])
    sums, bounds = computed("tiles", family(exponent * LN2), X, np.eye(5)[1], np.asarray)
    error = abs(sums[0] - exact(family(exponent * LN2), X[:1], X[1:2]).item())
    assert error <= bounds[0]


@pytest.mark.parametrize("route", ["tiles", "cache", "prediction", "pairs"])
@pytest.mark.parametrize("exponent", [1, 4, 16, 32])
def test_far_values_whose_errors_outweigh_a_near_one(exponent, route):
    """The bound takes the mean exponent by Jensen's inequality, which is tight if all the exponents are equal."""
    x, far = absorbed(1), np.eye(128)[0] * 64
    X = [0 * x, x, -x, far, -far]
    assert 0.25 < used_share(route, RBF(exponent * LN2), X, [0, 1, 1, 0, 0]) <= 1
    for near in 2.0**-exponent, 1:
        assert used_share(route, RBF(exponent * LN2), X, [near, 1, 1, 0, 0]) <= 1


@pytest.mark.parametrize("family", [RBF, Laplacian])
@pytest.mark.parametrize("offset", [2.0**8, 2.0**12, 2.0**16, 2.0**24])
@pytest.mark.parametrize(("gamma", "gap"), [(LN2, 0), (LN2, 4), (100.0, 0)])
def test_rows_that_are_rounded_apart(gamma, gap, offset, family):
    pair = offset * (1 + U * np.array([1 - 2.0**-20, 1 + 2.0**-20])) + [0, gap]
    assert used_share("tiles", family(gamma), np.r_[pair, -pair][:, None], [1, 0, 0, 0]) <= 1


@pytest.mark.parametrize("route", ["tiles", "cache", "prediction"])
@forms
@pytest.mark.parametrize("kernel", [RBF(1e-6), Laplacian(1e-6), Laplacian(1.0) * 1e-6 + RBF(1e-6)], ids=repr)
def test_a_weighted_sum_that_loses_every_term(kernel, form, route):
    X = np.full((2048, 1), 1e-3)
    X[0] = 0
    weights = np.where(np.arange(len(X)) < (1 if route == "cache" else LANES), 1, ALMOST_U)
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
