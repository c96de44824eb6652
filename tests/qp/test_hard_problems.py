"""Large C, unscaled data, hard margins and the linear kernel's own methods."""

import numpy as np
import pytest
import scipy.sparse as sp
from duals import classification
from numpy.testing import assert_allclose
from reference import audit, blobs, linear_optimum, rbf, scores, svc_scores
from routes import takes
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM, solve_dual

NEAR = {"atol": 2e-2, "rtol": 0}  # in units of the margin, at the default tol


def hinge_objective(model, X, y):
    return (model.coef_**2).sum() / 2 + model.C * np.maximum(0, 1 - (2 * y - 1) * scores(model, X)).sum()


class TestIllConditioned:
    def test_very_large_c_with_duplicate_rows(self):
        X, y = blobs(100, apart=1)
        X, y = np.r_[X, X[:30]], np.r_[y, y[:15], 1 - y[15:30]]
        assert_allclose(scores(SVC(C=1e5, gamma=0.01).fit(X, y), X), svc_scores(rbf(X, X, 0.01), y, 1e5), **NEAR)

    @pytest.mark.parametrize("n", [200, 900])
    @pytest.mark.parametrize(
        "model",
        [SVC(C=1e6, gamma=0.05), NuSVC(nu=0.3, gamma=0.3), SVR(C=1e5, gamma=0.05), NuSVR(C=1e5, gamma=0.05)],
        ids=lambda model: type(model).__name__,
    )
    def test_newton_steps_finish_what_pair_steps_cannot(self, model, n):
        X, y = blobs(n, d=3, apart=1)
        with takes("newton_steps"):
            model.fit(X, y)
        assert audit(model, X, y) <= 1e-3
        assert np.sum(model.n_iter_) < 300 * n  # pair steps alone take millions

    def test_float64_may_take_over_on_an_unchanged_working_set(self):
        with takes("float64"):
            classification(*blobs(400, d=3, apart=1), 1e4, kernel="rbf", gamma=0.05).certified(shrinking=False)

    def test_float32_gives_way_when_its_certificates_keep_failing(self):
        """Coefficients of 1e5 on near copies make float32 steps reach a new false optimum each time."""
        rng = np.random.default_rng(0)
        X = rng.normal(size=(750, 30)).repeat(4, axis=0) + 1e-3 * rng.normal(size=(3000, 30))
        y = np.arange(3000) % 4
        with takes("float64") as route:
            model = SVC(C=1e9, gamma=0.3, max_iter=10**6).fit(X, y)
        assert audit(model, X, y) <= 1e-3
        assert route.counts["rounds"] < 300 * len(model.intercept_)

    def test_one_class_with_a_nearly_constant_kernel(self):
        X, _ = blobs(500, d=3)
        assert audit(OneClassSVM(gamma=1e-4, tol=1e-9).fit(X), X) <= 1e-9

    def test_polynomial_on_two_distant_points(self):
        X = np.array([[0, 3e3], [1, 3e3]])
        assert_allclose(scores(SVC(kernel="poly", degree=2, gamma=1).fit(X, [0, 1]), X), [-1, 1], **NEAR)

    @pytest.mark.parametrize("estimator", [SVC, SVR, NuSVR])
    def test_beyond_float64_the_model_is_still_good(self, estimator):
        X, y = blobs(200, d=3)
        options = {"kernel": "poly", "coef0": 1, "degree": 2}
        with pytest.warns(ConvergenceWarning, match="float64 cannot resolve.*Scale the features"):
            model = estimator(gamma=1e3, C=1e6, **options).fit(X * 1e3, y)
        assert model.fit_status_ == 1
        assert model.kkt_violation_ > model.tol
        assert model.score(X * 1e3, y) >= estimator(gamma=1, **options).fit(X, y).score(X, y) - 0.05


class TestInfiniteC:
    def test_two_points(self):
        model = SVC(kernel="linear", C=np.inf).fit([[0.0], [2.0]], [0, 1])
        assert_allclose([model.coef_[0, 0], model.intercept_[0]], [1, -1], atol=1e-9)

    @pytest.mark.parametrize("n", [80, 1500])
    def test_the_margin_is_the_widest(self, n):
        X = np.random.RandomState(0).randn(n, 4)
        y = (X[:, 0] + X[:, 1] > 0).astype(int)
        model = SVC(kernel="linear", C=np.inf).fit(X, y)
        assert ((2 * y - 1) * scores(model, X)).min() >= 1 - 1e-3
        assert (model.coef_**2).sum() / 2 == pytest.approx(linear_optimum(X, y, 1e7)[1], rel=3e-3)

    def test_rbf_separates_any_distinct_rows(self):
        X, y = blobs(200, d=5, apart=0)
        assert ((2 * y - 1) * scores(SVC(C=np.inf).fit(X, y), X)).min() >= 1 - 1e-3

    @pytest.mark.parametrize("n", [80, 600])
    @pytest.mark.parametrize("form", ["linear", "sparse", "unscaled", "poly", "precomputed"])
    def test_overlapping_classes_are_refused(self, form, n):
        X, y = blobs(n, apart=0.5)
        data = {"sparse": sp.csr_array(X), "unscaled": X * [1e-3, 1e4], "precomputed": X @ X.T}.get(form, X)
        kernel = form if form in ("poly", "precomputed") else "linear"
        with pytest.raises(ValueError, match=r"not separable.*finite C"):
            SVC(kernel=kernel, coef0=1, C=np.inf).fit(data, y)

    @pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
    def test_equal_rows_of_two_classes_are_refused(self, form):
        X, y = blobs(50, apart=6)
        with pytest.raises(ValueError, match="not separable"):
            SVC(C=np.inf).fit(form(np.r_[X, X[:1]]), np.r_[y, 1 - y[:1]])

    def test_separable_beyond_float64_is_a_warning(self):
        X = np.random.RandomState(0).randn(100, 3)
        with pytest.warns(ConvergenceWarning, match="float64"):
            SVC(kernel="linear", C=np.inf).fit(X * [1e-7, 1, 1e4], X[:, 0] > 0)

    def test_regression(self):
        X = np.random.RandomState(0).randn(100, 2)
        y = np.sin(2 * X[:, 0])
        assert np.abs(SVR(C=np.inf).fit(X, y).predict(X) - y).max() <= 0.1 + 1e-3
        with pytest.raises(ValueError, match=r"infeasible.*finite C"):
            SVR(C=np.inf, kernel="linear").fit(X, y)


class TestLinear:
    @pytest.mark.parametrize("n", [40, 2000])
    @pytest.mark.parametrize("scale", [100, 1000])
    def test_unscaled_features_reach_the_optimum(self, scale, n):
        X, y = blobs(n, apart=1)
        model = SVC(kernel="linear").fit(X * scale, y)
        assert hinge_objective(model, X * scale, y) == pytest.approx(linear_optimum(X * scale, y)[1], rel=1e-3)

    @pytest.mark.parametrize("n", [60, 1000])
    def test_a_shift_changes_nothing(self, n):
        X, y = blobs(n)
        assert_allclose(scores(SVC(kernel="linear").fit(X + 1e5, y), X + 1e5), linear_optimum(X, y)[0], **NEAR)

    @pytest.mark.parametrize("estimator", [SVC, SVR, NuSVC, NuSVR, OneClassSVM])
    @pytest.mark.parametrize("shape", ["tall", "tall sparse", "wide sparse"])
    def test_each_method_meets_the_certificate(self, estimator, shape):
        columns, density = (3000, 0.01) if shape == "wide sparse" else (30, 0.3)
        X = sp.random(1200, columns, density, "csr", random_state=0)
        y = (X @ np.random.RandomState(1).randn(columns) > 0).astype(float)
        X = X.toarray() if shape == "tall" else X
        with takes("linear_start"):
            model = estimator(kernel="linear").fit(X, y)
        assert audit(model, X, y) <= 1e-3
        assert model.n_kernel_values_ < X.shape[0] ** 2  # the kernel matrix is never formed

    def test_empty_columns_cost_nothing(self):
        X, y = blobs(500, d=3)
        wide = sp.csr_array(
            (X.ravel(), np.tile([5, 10**8, 2 * 10**9], 500), np.arange(501) * 3), shape=(500, 2**31 - 1)
        )
        model = SVC(kernel="linear").fit(wide, y)
        assert_allclose(model.coef_.data, SVC(kernel="linear").fit(X, y).coef_[0], rtol=1e-6)
        assert_allclose(scores(model, wide), linear_optimum(X, y)[0], **NEAR)


def test_a_class_that_is_wholly_at_its_bound_still_sets_the_margin():
    X, y = blobs(1500, apart=1)
    keep = (y == 0) | (np.arange(1500) < 500)
    X, y = X[keep], y[keep]
    model = NuSVC(nu=0.5, gamma=0.1).fit(X, y)  # the largest feasible nu
    assert model.n_support_[1] == 250
    assert audit(model, X, y) <= 1e-3


def test_max_time_covers_the_first_gradient():
    X, _ = blobs(20_000)
    solution = solve_dual(X, 0, 0, 1, total=10_000, kernel="rbf", max_time=1e-9)
    assert solution.status == "max_time"
    assert solution.kernel_values < len(X) * 10_000 / 4
    known = np.isfinite(solution.gradient_error)
    assert_allclose(solution.gradient[known][:50], -rbf(X[known][:50], X, 0.5 / X.var()) @ solution.coefficients, 1e-4)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = OneClassSVM(max_time=1e-9).fit(X)
    assert np.isfinite(model.decision_function(X[:10])).all()


@pytest.mark.slow_with_sanitizer
def test_a_regression_with_no_epsilon_costs_what_one_with_a_tiny_epsilon_does():
    X = np.random.RandomState(1).randn(2000, 3)
    y = np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] * X[:, 2]
    none, tiny = (SVR(gamma=0.5, C=300, epsilon=epsilon).fit(X, y) for epsilon in (0, 1e-300))
    assert audit(none, X, y) <= 1e-3
    assert none.n_kernel_values_ < 1.2 * tiny.n_kernel_values_
