"""What a solution says of itself is true, whatever its status."""

import warnings

import numpy as np
import pytest
from duals import COSTLY, LARGE, classification, duals
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import audit, blobs, gram, rbf, violation
from routes import takes

import widemargin
from widemargin import solve_dual

MODELS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def assert_gradient_is_within_its_error(solution, K):
    """Returns whether any row's error is beyond float64."""
    b = solution.coefficients
    error = np.abs(solution.p - K @ b - solution.gradient)
    # Here float64 judges float64, so there is room for the rounding of both sides.
    own_rounding = 1e-14 * (np.abs(K) @ np.abs(b) + np.abs(solution.p))
    assert (error <= solution.gradient_error + own_rounding).all()
    return (error > own_rounding).any()


@given(duals(LARGE, features=(1, 3, 20, COSTLY, 500)), st.booleans(), st.booleans())
def test_converged_means_that_no_row_violates_tol(dual, tight, cramped):
    tol, cache_size = 1e-7 if tight else 1e-3, 0.1 if cramped else 200
    solution = dual.certified(tol, cache_size=cache_size, exact_gradient=False)
    assert solution.violation == pytest.approx(dual.violation(solution.coefficients), abs=0.02 * tol)
    assert_gradient_is_within_its_error(solution, dual.matrix())


@pytest.mark.parametrize("max_iter", [0, 1, 7, 200])
@settings(max_examples=settings().max_examples // 3)
@given(duals(range(2, 800)))
def test_a_solution_that_stops_early_is_feasible_and_reports_its_violation(max_iter, dual):
    solution = dual.solve(max_iter=max_iter)
    reached = dual.violation(solution.coefficients)
    assert solution.steps <= max_iter
    assert reached <= 1e-3 if solution.status == "converged" else solution.status == "max_iter"
    assert solution.violation == pytest.approx(reached, rel=1e-9, abs=1e-9)
    K = dual.matrix()
    assert_gradient_is_within_its_error(solution, K)
    assert solution.gradient_error.max() < 1e-11 * (1 + np.abs(K).max() * np.abs(solution.coefficients).sum())


@pytest.mark.parametrize("d", [4, COSTLY])
def test_rows_that_stay_in_float32_carry_their_error_bound(d):
    """test_error_bound.py checks the bound of one product. Here the solver must add those up."""
    dual = classification(*blobs(1000, d=d, apart=3 / np.sqrt(d)), kernel="rbf", gamma=0.3 / d)
    with takes("row_cache" if d == COSTLY else "shards", avoids=["float64"]):
        solution = dual.certified(exact_gradient=False)
    assert assert_gradient_is_within_its_error(solution, dual.matrix())


@pytest.mark.parametrize("n", [60, 600])
def test_the_certificate_counts_every_error_against_itself(n):
    dual = classification(*blobs(n, apart=1), 1e4, kernel="rbf", gamma=0.5)
    solution = dual.certified(exact_gradient=False)
    b, r, error = solution.coefficients, solution.gradient, solution.gradient_error
    widest = (r + error)[b < dual.upper].max() - (r - error)[b > dual.lower].min()
    assert solution.rounding == pytest.approx(widest - solution.violation, rel=1e-3, abs=0)
    assert solution.rounding > 0


def test_far_from_the_origin_a_linear_gradient_is_exact_up_to_a_common_shift():
    X, y = blobs(600, apart=1)
    X = np.round(X * 16) / 16
    solution = classification(X + 1e5, y, kernel="linear").solve()
    assert np.ptp(solution.p - X @ (X.T @ solution.coefficients) - solution.gradient) < 1e-9


@pytest.mark.parametrize("n", [60, 600])
def test_a_tolerance_below_rounding_stalls_near_the_optimum(n):
    dual = classification(*blobs(n, apart=1), kernel="rbf", gamma=0.5)
    solution = dual.solve(tol=1e-300)
    assert solution.status == "stalled"
    assert dual.violation(solution.coefficients) < 1e-10


@pytest.mark.parametrize("n", [60, 600])
@pytest.mark.parametrize("kind", ["sigmoid", "poly", "random", "negative", "zero"])
def test_an_indefinite_kernel_ends_at_a_kkt_point(kind, n):
    X, y = blobs(n, d=3, apart=1)
    noise = np.random.RandomState(0).randn(n, n)
    K = {"random": noise + noise.T, "negative": -rbf(X, X), "zero": 0 * noise}.get(kind)
    named = {"kernel": kind, "gamma": 1.0, "coef0": -1.0}
    dual = classification(X, y, 10.0, **named) if K is None else classification(K, y, 10.0, kernel="precomputed")
    solution, K = dual.solve(), gram(X, X, **named) if K is None else K
    assert kind == "zero" or np.linalg.eigvalsh(K[:60, :60])[0] < -1
    assert solution.status == "converged"
    assert violation(solution.coefficients, dual.p - K @ solution.coefficients, dual.lower, dual.upper) <= 1e-3


@pytest.mark.parametrize("n", [60, 400])
@pytest.mark.parametrize("form", ["precomputed", "callable"])
def test_an_asymmetric_kernel_is_never_certified_falsely(form, n):
    X, y = blobs(n, apart=1)
    K, dual = rbf(X, X) + 0.05 * np.random.RandomState(0).rand(n, n), classification(X, y)
    data, kernel = (K, form) if form == "precomputed" else (np.arange(n), lambda i, j: K[np.ix_(i, j)])
    solution = solve_dual(data, dual.p, dual.lower, dual.upper, kernel=kernel)
    reached = violation(solution.coefficients, dual.p - K @ solution.coefficients, dual.lower, dual.upper)
    assert solution.violation == pytest.approx(reached, abs=1e-9)
    assert solution.status == ("converged" if reached <= 1e-3 else "stalled")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("noise", [0, 0.01, 0.3])
def test_a_lazy_block_is_certified_by_the_columns_as_they_are_given(noise, order):
    X, _ = blobs(300, d=4)
    random = np.random.RandomState(0)
    lengths = random.uniform(1, 1.2, 300)
    K = np.asarray(np.outer(lengths, lengths) * rbf(X, X, 0.1) + noise * random.rand(300, 300), order=order)
    with takes("lazy_block"):
        model = widemargin.OneClassSVM(kernel="precomputed", nu=0.05).fit(K)
    b = np.zeros(300)
    b[model.support_] = model.dual_coef_[0]
    reached = violation(b, -K @ b, np.zeros(300), np.ones(300), total=0.05 * 300)
    assert model.kkt_violation_ == pytest.approx(reached, abs=1e-9)
    assert (model.fit_status_ == 0) == (reached <= 1e-3)
    assert noise > 0 or reached <= 1e-3


@pytest.mark.parametrize("n", [10, 100, 600])
@pytest.mark.parametrize("fault", ["noise", "nearest ten", "triangle", "shuffled rows"])
@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR"])
def test_cycling_on_an_asymmetric_kernel_is_detected(name, fault, n):
    random = np.random.RandomState(0)
    X, y = blobs(n, d=3, apart=0)
    K = rbf(X, X, 0.5)
    K = {
        "noise": K + 0.3 * random.randn(n, n),
        "nearest ten": K * (np.sort(K)[:, [-10]] <= K),
        "triangle": np.triu(K),
        "shuffled rows": K[random.permutation(n)],
    }[fault]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = getattr(widemargin, name)(kernel="precomputed", C=100, max_iter=10**7).fit(K, y)
    assert np.max(model.n_iter_) < 10**7
    assert "must be symmetric" in str(caught[0].message) if caught else audit(model, K, y, K) <= 1e-3


@pytest.mark.parametrize("n", [5, 60, 400])
@pytest.mark.parametrize("fault", ["standardises each block", "fills half of each block", "noise"])
def test_cycling_on_a_kernel_that_depends_on_its_batch_is_detected(fault, n):
    random = np.random.RandomState(0)
    kernel = {
        "standardises each block": lambda A, B: rbf(A - A.mean(axis=0), 2 * (B - B.mean(axis=0))),
        "fills half of each block": lambda A, B: A @ B.T if len(A) == len(B) else np.triu(A @ B.T),
        "noise": lambda A, B: rbf(A, B) + (len(A) != len(B)) * random.rand(len(A), len(B)),
    }[fault]
    solution = classification(*blobs(n, apart=1), 10.0, kernel=kernel).solve(max_iter=10**6, cache_size=1e-9)
    assert solution.status in ("converged", "stalled")


def test_the_asymmetry_of_float32_does_not_stop_a_long_fit():
    X, y = blobs(2500, d=3, apart=0.3)
    K = rbf(X, X, 2) * (1 + 6e-8 * np.random.RandomState(0).rand(2500, 2500))
    model = widemargin.SVC(kernel="precomputed", C=100, cache_size=1).fit(K, y)
    assert model.fit_status_ == 0
    assert audit(model, K, y, K) <= 1e-3


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("n, d", [(90, 3), (900, 3), (900, COSTLY)])
@pytest.mark.parametrize("name", MODELS)
def test_a_fitted_model_passes_the_audit(name, n, d, kernel):
    X, y = blobs(n, classes=3, d=d, apart=2.5 / np.sqrt(d))
    large_method = "linear_start" if kernel == "linear" else "row_cache" if d == COSTLY else "shards"
    with takes("small_problem" if n == 90 else large_method):
        model = getattr(widemargin, name)(kernel=kernel).fit(X, y)
    found = audit(model, X, y)
    assert model.fit_status_ == 0
    assert found <= 1e-3
    assert model.kkt_violation_ <= 1e-3
    if name in ("SVC", "NuSVC", "SVR"):
        assert model.kkt_violation_ == pytest.approx(found, abs=2e-5)


@pytest.mark.parametrize("tol", [0.3, 1e-3])
def test_the_duality_gap_is_the_primal_less_the_dual(tol):
    X, y = blobs(500, apart=1)
    model = widemargin.SVC(C=2, gamma=0.5, tol=tol).fit(X, y)
    b, vectors = model.dual_coef_[0], model.support_vectors_
    squared_norm = b @ rbf(vectors, vectors) @ b
    hinge = np.maximum(0, 1 - (2 * y - 1) * (rbf(X, vectors) @ b + model.intercept_)).sum()
    assert model.duality_gap_ == pytest.approx(squared_norm + 2 * hinge - np.abs(b).sum(), rel=0.02)


@pytest.mark.parametrize("name", MODELS)
def test_the_audit_rejects_the_optimum_of_another_kernel(name):
    X, y = blobs(200, apart=1)
    assert audit(getattr(widemargin, name)(gamma=0.5).fit(X, y), X, y, rbf(X, X, 0.55)) > 1e-3
