"""The certificate bounds the weights and the scores, at any scale of X, y and C."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from linear_models import MODELS, noisy_classes, optimum_near, weights_of
from numpy.testing import assert_allclose
from sklearn.base import clone

import widemargin as wm

pytestmark = pytest.mark.filterwarnings("error")

L2_MODELS = [name for name in MODELS if name != "l1"]


def clouds(n, d, classes=2):
    """Classes of one size, whose means differ in three features."""
    X, y = np.random.default_rng(0).normal(size=(n, d)), np.arange(n) % classes
    X[:, :3] += y[:, None]
    return X, y


def scores_of(W, X, model):
    return X @ W[:, :-1].T + model.intercept_scaling * W[:, -1]


def assert_near(found, expected, share=0.01):
    """The default share is the root of the default tol."""
    assert np.linalg.norm(found - expected) <= share * np.linalg.norm(expected)


def assert_near_the_optimum(model, X, y, weights=1.0):
    found, best = weights_of(model), optimum_near(model, X, y, weights)
    assert_near(found[:, :-1], best[:, :-1])
    assert_near(scores_of(found, X, model), scores_of(best, X, model))


@pytest.mark.parametrize("unit, C", [(1e-8, 1e8), (1e-4, 1), (1e-2, 1e-3), (1, 1e-8), (1, 1), (1e4, 1e-6), (1e8, 1e-8)])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", L2_MODELS)
def test_weights_and_scores_are_those_of_a_qp_solver(name, classes, unit, C):
    X, y = noisy_classes(200, 6, classes)
    model = clone(MODELS[name]).set_params(C=C)
    y = y + X[:, 0] if isinstance(model, wm.LinearSVR) else y
    assert_near_the_optimum(model.fit(unit * X, y), unit * X, y)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("intercept", [{"fit_intercept": False}, {"intercept_scaling": 30.0}])
@pytest.mark.parametrize("name", L2_MODELS)
def test_small_features_with_weights_and_a_warm_start(name, intercept, container):
    X, y = noisy_classes(200, 8, 3, density=0.6)
    weights = np.random.default_rng(0).integers(0, 4, len(y)) / 2
    model = clone(MODELS[name]).set_params(warm_start=True, **intercept)
    if isinstance(model, wm.LinearSVC):
        model.set_params(class_weight={0: 4.0, 1: 0.3})
    small = container(1e-3 * X)
    assert_near_the_optimum(model.fit(X, y).fit(small, y, weights), small, y, weights)


@pytest.mark.parametrize("unit, offset", [(1e-6, 0), (1e5, 0), (1e5, 2), (1, 50)])
@pytest.mark.parametrize("name", ["tube", "absolute", "squared tube"])
def test_targets_of_any_size(name, unit, offset):
    rng = np.random.default_rng(0)
    X = rng.normal(0.2, 1, (300, 5))
    y = unit * (offset + X @ rng.normal(size=5) + rng.normal(size=300))
    model = clone(MODELS[name]).set_params(epsilon=unit * MODELS[name].epsilon)
    assert_near_the_optimum(model.fit(X, y), X, y)


@pytest.mark.parametrize("unit, C", [(1e-5, 1), (1e-7, 1), (1, 1e-12), (1e8, 1e-28)])
@pytest.mark.parametrize("shape", [(80, 20), (3000, 4), (600, 900)])
@pytest.mark.parametrize("name, slope", [("hinge", 1), ("squared hinge", 2), ("crammer-singer", 2)])
def test_the_intercept_does_not_swamp_tiny_scores(name, slope, shape, unit, C):
    """Every row is far inside the margin, where its loss has a constant slope. The classes balance the intercept."""
    X, y = clouds(*shape)
    X = unit * (X - X.mean(axis=0))
    coef, model = slope * C * (2 * y - 1) @ X, clone(MODELS[name]).set_params(C=C).fit(X, y)
    assert_near(model.coef_[0], coef)
    assert_near(model.decision_function(X), X @ coef, 0.03)


@pytest.mark.parametrize("C", [1e-100, 1e-170, 1e-300])
@pytest.mark.parametrize("name, slope", [("hinge", 1), ("squared hinge", 2)])
def test_a_gap_that_underflows_does_not_certify_zeros(name, slope, C):
    X, y = clouds(80, 20)
    assert_near(clone(MODELS[name]).set_params(C=C).fit(X, y).coef_[0] / C, slope * (2 * y - 1) @ X)


@pytest.mark.parametrize("unit", [1e4, 1e6, 1e8])
@pytest.mark.parametrize("shape", [(60, 150), (50, 30)])
@pytest.mark.parametrize("name", ["hinge", "squared hinge", "crammer-singer"])
def test_large_separable_features_give_the_hard_margin(name, shape, unit):
    X, y = noisy_classes(*shape, 3)
    model = clone(MODELS[name]).set_params(fit_intercept=False)
    hard = clone(model).set_params(loss="hinge", C=1e3).fit(X, y)
    assert_near(unit * model.fit(unit * X, y).coef_, optimum_near(hard, X, y)[:, :-1])


def test_one_huge_column_does_not_hide_many_tiny_ones():
    """The huge column's penalty is negligible, so its size changes only its own weight."""
    X, y = clouds(60, 6000)
    X, missing = 1e-5 * X, np.arange(60) % 7 == 0
    with wm.record_route() as route:
        huge = wm.LinearSVC(loss="hinge", C=20).fit(np.column_stack([X, -999999 * missing]), y)
    moderate = wm.LinearSVC(loss="hinge", C=20).fit(np.column_stack([X, -100 * missing]), y)
    assert route.counts["gram_matrix"] and route.counts["dominant_columns"]
    assert_near(huge.coef_[0, :-1], moderate.coef_[0, :-1], 0.02)


@pytest.mark.parametrize("factor", [1.0001, 1.01])
@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_the_first_l1_weight_is_exact_just_above_l1_min_c(unit, factor):
    X, y = clouds(200, 10)
    X = unit * (X - X.mean(axis=0))
    C, sums = factor * wm.l1_min_c(X, y), (2 * y - 1) @ X
    first, expected = np.abs(sums).argmax(), np.zeros(10)
    expected[first] = (2 * C * sums[first] - np.sign(sums[first])) / (2 * C * X[:, first] @ X[:, first])
    assert_allclose(wm.LinearSVC("l1", C=C).fit(X, y).coef_[0], expected, rtol=0.01)


@pytest.mark.parametrize("unit, C", [(1e-8, 1e8), (1e-3, 30), (1, 1), (1e8, 1e-9)])
def test_l1_scores_are_those_of_a_qp_solver_beside_a_large_intercept(unit, C):
    X, y = noisy_classes(400, 6, 3)
    X, y = unit * X, y == 0
    model = wm.LinearSVC("l1", C=C, intercept_scaling=100 * unit).fit(X, y)
    assert_near(model.coef_, optimum_near(model, X, y)[:, :-1], 0.02)


@pytest.mark.parametrize("unit", [0, 1e-6, 1, 1e3])
@pytest.mark.parametrize("name", MODELS)
def test_an_optimum_of_zero_is_certified(name, unit):
    """Each row comes with every label, so no feature says anything."""
    rows = np.random.default_rng(0).normal(size=(150, 5))
    X, y = unit * np.repeat(rows - rows.mean(axis=0), 3, axis=0), np.tile([-1, 0, 1], 150)
    model = clone(MODELS[name]).fit(X, y)
    assert model.fit_status_ == 0 and np.abs(X @ model.coef_.T).max() < 1e-6


@pytest.mark.parametrize("seed", range(8))
def test_an_l1_optimum_that_is_not_unique_does_not_follow_the_rounding(seed):
    """Two distinct rows have a loss, and the penalty is level along the line of weights that keeps their scores."""
    X, y = np.repeat([[1.0, 3], [2, 1], [3, 3], [4, 1]], 4, axis=0), np.repeat([0, 1, 0, 1], 4)
    order, model = np.random.default_rng(seed).permutation(32), wm.LinearSVC("l1", tol=1e-12)
    padded = clone(model).fit(np.tile(X, (2, 1))[order], np.r_[y, 1 - y][order], order < 16)
    assert_allclose(weights_of(padded), weights_of(model.fit(X, y)), atol=1e-9)


@pytest.mark.parametrize("weight", [1, 4])
@pytest.mark.parametrize("C", [1e300, 1e308])
@pytest.mark.parametrize("name", MODELS)
def test_a_huge_c_gives_a_finite_model_or_an_error(name, C, weight):
    X, y = noisy_classes(40, 3, 3)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solver")
        try:
            model = clone(MODELS[name]).set_params(C=C).fit(X, y, np.full(40, weight))
        except ValueError as error:
            assert "too large for float64" in str(error)
            return
    assert np.isfinite(weights_of(model)).all()


@pytest.mark.parametrize("name", MODELS)
def test_empty_columns_change_nothing(name):
    X, y = noisy_classes(100, 20, 3, density=0.6)
    X = sp.csr_array(X)
    spread = sp.csr_array((X.data, 5000 * X.indices + 7, X.indptr), shape=(100, 100_000))
    model = clone(MODELS[name]).set_params(warm_start=True)
    plain, other = (weights_of(clone(model).fit(each, y).set_params(C=0.3).fit(each, y)) for each in (X, spread))
    assert_allclose(other[:, np.r_[7:100_000:5000, -1]], plain, atol=1e-12)
    assert np.count_nonzero(other) == np.count_nonzero(plain)
