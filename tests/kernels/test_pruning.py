"""Sums of a narrow radial kernel leave out far cells, and what they leave out is within their error bound."""

import numpy as np
import pytest
from native import probe
from numpy.testing import assert_allclose, assert_array_equal
from routes import assert_same_model, solver_product, switched_off, takes
from scipy.spatial.distance import cdist

from widemargin import SVC, SVR, OneClassSVM
from widemargin.kernels import RBF, Laplacian

N = 2000
pytestmark = probe.timeout


def exact(kernel, A, B):
    metric = "sqeuclidean" if isinstance(kernel, RBF) else "cityblock"
    return np.exp(-kernel.gamma * cdist(A.astype(float), B.astype(float), metric))


def pruned_product(kernel, X, weights, **options):
    return solver_product(kernel, X, weights, "pruning", **options)


def plane(rng):
    return rng.uniform(size=(N, 2))


def table(rng):
    """Three numbers and two categories, one-hot."""
    return np.c_[rng.uniform(size=(N, 3)), np.eye(7)[rng.integers(7, size=N)], np.eye(2)[rng.integers(2, size=N)]]


def islands(rng):
    """Tight clusters whose values for one another lie just under the cutoff, where the bound has no slack to spare."""
    return np.eye(8)[rng.integers(8, size=N)] + rng.normal(size=(N, 8)) * 1e-9


def duplicates(rng):
    return np.eye(8)[rng.integers(8, size=N)]


def wild(rng):
    """Far from the origin, with a few rows much further still."""
    X = plane(rng) + 1e5
    X[::97] *= rng.uniform(1, 10, size=(len(X[::97]), 1))
    return X


CUTOFF = 20 * np.log(2) / 2
CASES = [
    (plane, RBF(2000)),
    (plane, Laplacian(200)),
    (table, RBF(8)),
    (table, RBF(7)),
    (table, Laplacian(8)),
    (islands, RBF(CUTOFF * 1.0001)),
    (islands, Laplacian(CUTOFF * 1.0001)),
    (duplicates, RBF(CUTOFF * 1.0001)),
    (wild, RBF(2000)),
]
cases = pytest.mark.parametrize(
    ("make", "kernel"), CASES, ids=lambda item: getattr(item, "__name__", None) or repr(item)
)


@cases
@pytest.mark.parametrize(("in_f64", "allowance"), [(False, 0), (True, 0), (True, 1e-3)])
def test_a_product_is_within_its_bound(make, kernel, in_f64, allowance):
    rng = np.random.default_rng(0)
    X = make(rng)
    K = exact(kernel, X, X)
    # With weight on one side only and of one sign, nothing cancels, and far rows have nothing but what is left out.
    for weights in (
        rng.normal(size=N) * 10.0 ** rng.integers(-3, 4, size=N),
        (X[:, 0] > np.quantile(X[:, 0], 0.9) - 1e-6) * 1.0,
    ):
        if in_f64:
            sums, bounds, _ = probe.float64_product(kernel, X, weights, allowance)
        else:
            sums, bounds, _ = pruned_product(kernel, X, weights)
        mass = K @ np.abs(weights)
        assert (np.abs(sums - K @ weights) <= bounds + 1e-14 * mass).all()
        rounding, cutoff = (1e-13, 2.0**-51) if in_f64 else (np.inf if make is wild else 1e-3, 2.0**-19)
        assert (bounds <= rounding * (mass + 1e-300) + cutoff * np.abs(weights).sum() + allowance).all()


@pytest.mark.parametrize("kernel", [RBF(CUTOFF * 1.0001), Laplacian(CUTOFF * 1.0001)])
def test_the_bound_on_what_is_left_out_is_tight(kernel):
    X = islands(np.random.default_rng(0))
    weights = (X[:, 0] > 0.5) * 1.0
    sums, bounds, computed = pruned_product(kernel, X, weights)
    far, truth = (weights == 0) & (sums == 0), exact(kernel, X, X) @ weights
    assert computed < N * N / 4 and far.sum() > N / 2
    assert_allclose(bounds[far], truth[far], rtol=0.01)


@cases
def test_threads_and_the_form_of_the_rows_change_no_sum(make, kernel):
    rng = np.random.default_rng(1)
    X, weights = make(rng).astype(np.float32), rng.normal(size=N)
    one = pruned_product(kernel, X.astype(float), weights)
    three = pruned_product(kernel, np.asfortranarray(X), weights, n_jobs=3)
    assert_array_equal(one[:2], three[:2])


@cases
def test_a_prediction_is_within_its_bound(make, kernel):
    rng = np.random.default_rng(2)
    X, weights = make(rng), np.abs(rng.normal(size=N))
    queries = np.r_[make(rng)[:200], X[:100] + rng.normal(size=X[:100].shape) * 0.05, X[:5] * 1e6]
    sums, bounds = probe.float32_scores(kernel, X, weights, queries)
    assert (np.abs(sums - exact(kernel, queries, X) @ weights) <= bounds).all()


@pytest.mark.parametrize("kernel", [RBF(CUTOFF * 1.0001), Laplacian(CUTOFF * 1.0001)])
def test_the_bound_on_what_a_prediction_leaves_out_is_tight(kernel):
    X = islands(np.random.default_rng(0))
    weights = (X[:, 0] > 0.5) * 1.0
    sums, bounds = probe.float32_scores(kernel, X, weights, X)
    far, truth = (weights == 0) & (sums == 0), exact(kernel, X, X) @ weights
    assert far.sum() > N / 2
    assert (truth[far] <= bounds[far]).all()
    assert_allclose(bounds[far], truth[far], rtol=0.01)


@pytest.mark.parametrize(("make", "kernel"), [(plane, RBF(2000)), (table, RBF(8)), (table, Laplacian(8))])
@pytest.mark.parametrize("kind", [SVC, SVR, OneClassSVM])
def test_a_pruned_fit_is_optimal_and_predicts_exactly(kind, make, kernel):
    rng = np.random.default_rng(3)
    X = np.r_[make(rng), make(rng)]
    y = np.sin(9 * X[:, 0]) + rng.normal(size=len(X))
    y = y if kind is SVR else np.sign(y)
    with takes("pruning"):
        model = kind(kernel=kernel, n_jobs=1).fit(X, y)
    b = np.zeros(len(X))
    b[model.support_] = model.dual_coef_[0]
    scores = exact(kernel, X, model.support_vectors_) @ model.dual_coef_[0]
    r, epsilon = (0 if kind is OneClassSVM else y) - scores, getattr(model, "epsilon", 0) if kind is SVR else 0
    lower = -1 if kind is SVR else np.minimum(y, 0) if kind is SVC else 0
    up, down = r - np.where(b < 0, -epsilon, epsilon), r + np.where(b > 0, -epsilon, epsilon)
    upper = np.maximum(y, 0) if kind is SVC else 1
    assert up[b < upper].max() - down[b > lower].min() <= model.tol

    score = model.predict if kind is SVR else model.decision_function
    assert_allclose(score(X), scores + model.intercept_, atol=1e-11)
    assert_array_equal(score(X)[:7], np.concatenate([score(row[None]) for row in X[:7]]))
    assert_array_equal(np.sign(model.predict(X)), np.sign(score(X)))
    assert_same_model(kind(kernel=kernel, n_jobs=3).fit(X, y), model)
    with switched_off("pruning"), takes(avoids=["pruning"]):
        assert model.n_kernel_values_ < kind(kernel=kernel).fit(X, y).n_kernel_values_ * 0.7


@pytest.mark.parametrize("kernel", [RBF(2000), Laplacian(200)])
def test_an_outlier_costs_the_rows_of_its_cell_no_digits(kernel):
    X = plane(np.random.default_rng(4))
    X[[5, 777, 1234], 0] = -999_999
    truth = exact(kernel, X, X).sum(axis=1)
    sums, bounds, computed = pruned_product(kernel, X, np.ones(N))
    assert computed < N * N
    assert (np.abs(sums - truth) <= bounds).all() and (bounds <= 1e-3 * truth).all()


def test_tiny_values_decide_the_label_if_the_intercept_is_zero():
    X = np.mgrid[:60, :60].reshape(2, -1).T * 1.0
    y = np.where(X[:, 0] < 30, -1, 1)
    model = SVC(C=0.5, gamma=400).fit(X, y)
    assert model.intercept_ == 0
    queries = X[::7] - 0.3
    scores = exact(RBF(400), queries, model.support_vectors_) @ model.dual_coef_[0]
    assert_array_equal(model.predict(queries), y[::7])
    assert_allclose(model.decision_function(queries), scores, rtol=1e-9)


def test_cuts_that_take_off_one_row_each_give_way_to_halving():
    """Below the 160 cuts that the large values use up, only the order of the other rows can tell them apart."""
    line = np.random.default_rng(5).uniform(size=20_000)
    counts = []
    for rest in (np.sort(line), line):
        X = np.r_[3.0 ** np.arange(200, 0, -1), rest][:, None]
        sums, _, computed = probe.float64_product(RBF(1e5), X, np.ones(len(X)))
        assert_allclose(sums[::101], exact(RBF(1e5), X[::101], X).sum(axis=1), rtol=1e-12)
        counts.append(computed)
    assert counts[0] < counts[1] / 4
