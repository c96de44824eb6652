"""The kernel algebra against brute-force NumPy and a QP solver."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from reference import audit, blobs, gram, one_class_scores, rbf, scores, svc_scores, svr_scores
from sklearn.model_selection import GridSearchCV, cross_val_score

from widemargin import SVC, SVR, OneClassSVM, kernels
from widemargin.kernels import (
    RBF,
    Cosine,
    Laplacian,
    Linear,
    Polynomial,
    Product,
    Scaled,
    Sigmoid,
    Sum,
    Tanimoto,
    check_gram,
)


def brute(kernel, A, B):
    match kernel:
        case Sum():
            return brute(kernel.left, A, B) + brute(kernel.right, A, B)
        case Product():
            return brute(kernel.left, A, B) * brute(kernel.right, A, B)
        case Scaled():
            return kernel.weight * brute(kernel.kernel, A, B)
        case Laplacian():
            return gram(A, B, "laplacian", kernel.gamma)
        case Tanimoto() | Cosine():
            return gram(A, B, type(kernel).__name__.lower())
        case RBF():
            return rbf(A, B, kernel.gamma if kernel.sigma is None else 1 / (2 * kernel.sigma**2))
    name = {Linear: "linear", Polynomial: "poly", Sigmoid: "sigmoid"}[type(kernel)]
    return gram(A, B, name, **kernel.get_params())


def with_zeros(n, d, seed=0):
    random = np.random.RandomState(seed)
    return random.randn(n, d) * (random.rand(n, d) < 0.4) / np.sqrt(d)


numbers = st.sampled_from([0, 0.1, 0.7, 2])
families = st.one_of(
    st.builds(Linear),
    st.builds(Polynomial, st.integers(0, 4), numbers, st.sampled_from([-1, 0, 1.5])),
    st.builds(RBF, numbers),
    st.builds(RBF, sigma=st.sampled_from([0.3, 2])),
    st.builds(Sigmoid, numbers, st.sampled_from([-1, 0, 0.5])),
    st.builds(Laplacian, numbers),
    st.builds(Tanimoto),
    st.builds(Cosine),
)
formulas = st.recursive(
    families,
    lambda parts: st.builds(Sum, parts, parts) | st.builds(Product, parts, parts) | st.builds(Scaled, numbers, parts),
    max_leaves=6,
)
FORMS = {"dense": np.asarray, "sparse": sp.csr_array}
COMBINED = [
    Laplacian(0.4),
    3 * RBF(sigma=1.5),
    0.5 * Linear() + RBF(0.5),
    (Polynomial(2, 0.3) + 2 * Laplacian(0.2)) * RBF(0.1) + 0.1 * Linear(),
]


@pytest.mark.parametrize("left", FORMS)
@pytest.mark.parametrize("right", FORMS)
@given(kernel=formulas, n=st.sampled_from([1, 7, 70]), m=st.sampled_from([1, 33, 300]), d=st.sampled_from([1, 5, 130]))
def test_values_match_numpy(left, right, kernel, n, m, d):
    A, B = with_zeros(n, d), with_zeros(m, d, seed=1)
    expected = brute(kernel, A, B)
    found = kernel(FORMS[left](A), FORMS[right](B))
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12 * max(1, np.abs(expected).max()))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kernel", [RBF(0.5), RBF(0.5) * Laplacian(0.1), RBF(0.5) + 1e-12 * Linear()], ids=repr)
def test_values_hold_far_from_the_origin(kernel, form):
    X = blobs(40, d=3)[0] + 1e6
    np.testing.assert_allclose(kernel(FORMS[form](X)), brute(kernel, X, X), atol=1e-8)


@pytest.mark.parametrize("kernel", COMBINED, ids=repr)
@pytest.mark.parametrize("n", [80, 420], ids=["one block", "float32 steps"])
@pytest.mark.parametrize("estimator", [SVC, SVR, OneClassSVM])
def test_fits_reach_the_optimum_of_a_qp_solver(estimator, n, kernel):
    X, y = blobs(n, d=4, apart=1.0)
    X[np.abs(X) < 0.5] = 0
    K = brute(kernel, X, X)
    y = np.sin(X[:, 0]) + y if estimator is SVR else y
    expected = (
        one_class_scores(K) if estimator is OneClassSVM else (svc_scores if estimator is SVC else svr_scores)(K, y)
    )
    for form in FORMS.values():
        model = estimator(kernel=kernel, tol=1e-7).fit(form(X), y)
        assert audit(model, X, y, K) <= 1e-7
        found = scores(model, form(X))
        if estimator is OneClassSVM:  # whose offset is not unique if no support vector is free
            found += np.mean(expected - found)
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kernel", [*COMBINED, Sigmoid(0.1) + RBF(1), 0 * Linear()], ids=repr)
def test_large_fits_are_certified(kernel, form):
    X, y = blobs(1500, classes=3, d=6, apart=0.7)
    X[np.abs(X) < 0.7] = 0
    assert audit(SVC(kernel=kernel, C=20).fit(FORMS[form](X), y), X, y, brute(kernel, X, X)) <= 1e-3


def test_a_grid_search_reaches_every_part():
    X, y = blobs(90, apart=1.0)
    model = SVC(kernel=2 * RBF() + Linear())
    grid = {"kernel__left__kernel__sigma": [0.05, 2.0], "kernel__left__weight": [0.1, 30.0]}
    results = GridSearchCV(model, grid, cv=3).fit(X, y).cv_results_
    for params, score in zip(results["params"], results["mean_test_score"], strict=True):
        sigma, weight = (params[name] for name in grid)
        K = weight * rbf(X, X, 0.5 / sigma**2) + X @ X.T
        assert score == pytest.approx(cross_val_score(SVC(kernel="precomputed"), K, y, cv=3).mean())
    assert len(set(results["mean_test_score"])) > 1
    assert model.kernel == 2 * RBF() + Linear()


def test_parts_are_not_shared():
    base = RBF(1.0)
    combined = (base + base).set_params(left__gamma=5.0)
    assert (base.gamma, combined.left.gamma, combined.right.gamma) == (1, 5, 1)


def test_a_fitted_model_keeps_its_kernel():
    X, y = blobs()
    model = SVC(kernel=RBF(1.0) + Linear()).fit(X, y)
    before = model.decision_function(X)
    model.set_params(kernel__left__gamma=9.0)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(X), before)


@given(formulas)
def test_the_text_reads_back_as_the_same_tree(kernel):
    assert eval(repr(kernel), vars(kernels).copy()) == kernel


def test_sum_and_numpy_weights():
    X, weights = with_zeros(9, 3), np.array([0.25, 2], np.float32)
    kernel = sum(weight * RBF(gamma) for weight, gamma in zip(weights, [1, 3], strict=True))
    np.testing.assert_allclose(kernel(X), 0.25 * rbf(X, X, 1) + 2 * rbf(X, X, 3))


def test_like_terms_merge_and_too_many_are_refused():
    X, base = with_zeros(9, 3), RBF(1) + Linear()
    power = base
    for _ in range(19):
        power *= base
    assert len(power.terms()) == 21
    np.testing.assert_allclose(power(X), brute(base, X, X) ** 20, atol=1e-9)
    for gamma in range(2, 40):
        base *= RBF(gamma) + Laplacian(gamma)
    with pytest.raises(ValueError, match="limit is 1024"):
        base(X)


def test_a_term_of_weight_zero_is_not_evaluated():
    X = 1e3 * with_zeros(9, 3)
    np.testing.assert_array_equal((0 * Polynomial(200) + RBF(1))(X), RBF(1)(X))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: -0.5 * RBF(), "not negative"),
        (lambda: RBF() * np.nan, "finite"),
        (lambda: RBF() - Linear(), "negative weight"),
        (lambda: -RBF(), "negative weight"),
        (lambda: RBF(1, sigma=1), "both"),
        (lambda: RBF(sigma=0), "sigma"),
        (lambda: Laplacian(-1), "gamma"),
        (lambda: Polynomial(2.5), "degree"),
        (lambda: RBF(sigma=1e-200)([[0.0]]), "overflows"),
        (lambda: (1e200 * (1e200 * RBF()))([[0.0]]), "overflows"),
        (lambda: RBF().set_params(degree=2), "Invalid parameter 'degree'"),
        (lambda: SVC(kernel=2 * RBF()).set_params(kernel__weight=-1).fit(*blobs()), "not negative"),
        (lambda: RBF()([[1, 2]], [[1]]), "features"),
        (lambda: RBF()([[np.nan]]), "NaN"),
        (lambda: check_gram("precomputed", np.ones((2, 3))), "square"),
        (lambda: check_gram(RBF(), [[1]], n_samples=0), "n_samples"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RBF() + np.dot, r"lambda A, B: native\(A, B\) \+"),
        (lambda: np.dot + RBF(), r"lambda A, B: native\(A, B\) \+"),
        (lambda: np.dot * RBF(), r"lambda A, B: native\(A, B\) \*"),
        (lambda: RBF() + 1, r"1 \* Polynomial\(degree=0\)"),
        (lambda: type("Mine", (kernels.Kernel,), {})(), "Mine derives from Kernel.*Remove that base class"),
        (lambda: type("Mine", (RBF,), {"__call__": lambda _, A, B: A @ B.T})(), "Remove that base class"),
        (lambda: type("Mine", (RBF,), {"__call__": lambda _, A, B: A @ B.T})() + RBF(), "Remove that base class"),
    ],
)
def test_what_the_core_cannot_run_says_what_to_do(make, message):
    with pytest.raises(TypeError, match=message):
        SVC(kernel=make()).fit(*blobs())


def test_a_subclass_may_fix_parameters():
    class Quadratic(Polynomial):
        def __init__(self, gamma=1.0):
            super().__init__(2, gamma)

    X, y = blobs()
    found, expected = (cross_val_score(SVC(kernel=kernel), X, y) for kernel in (Quadratic(0.5), Polynomial(2, 0.5)))
    np.testing.assert_array_equal(found, expected)


@given(formulas)
def test_kernels_that_theory_calls_valid_pass(kernel):
    assert check_gram(kernel, with_zeros(60, 3)).passed or not kernel.is_always_valid()


@pytest.mark.parametrize("form", ["native", "callable", "precomputed"])
def test_check_gram_finds_the_smallest_eigenvalue(form):
    X = blobs()[0]
    K = np.tanh(X @ X.T)
    arguments = {"native": (Sigmoid(), X), "callable": (lambda A, B: np.tanh(A @ B.T), X), "precomputed": (form, K)}
    check = check_gram(*arguments[form])
    assert check.smallest_eigenvalue == pytest.approx(np.linalg.eigvalsh(K)[0])
    assert check.symmetric and not check and "Failed" in str(check)


def test_check_gram_finds_asymmetry():
    check = check_gram("precomputed", [[2, 1], [0.5, 2]])
    assert check.asymmetry == 0.5 and check.positive_semidefinite and not check.passed


def test_check_gram_allows_for_float32_and_says_what_passing_means():
    X = blobs(300)[0].astype(np.float32)
    check = check_gram("precomputed", X @ X.T, n_samples=100)
    assert check.passed and check.n_samples == 100 and check.smallest_eigenvalue < 0
    assert "does not prove" in str(check)


def test_check_gram_refuses_a_name():
    with pytest.raises(TypeError, match="kernel_"):
        check_gram("sigmoid", [[1.0]])
