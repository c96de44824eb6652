"""Data whose scale or position would cost a careless solver its digits. Each case runs small and large."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from reference import audit, blobs, linear_optimum, rbf, scores

import widemargin
from widemargin import SVC, SVR, NuSVR

sizes = pytest.mark.parametrize("n", [60, 600])
forms = pytest.mark.parametrize("form", [np.asarray, sp.csr_array], ids=["dense", "sparse"])


def exact_blobs(n, classes=2):
    """Multiples of 1/16, which a shift does not round."""
    X, y = blobs(n, classes, apart=1.5)
    return np.round(X * 16) / 16, y


@sizes
@forms
@pytest.mark.parametrize("dtype, shift", [("float32", 1e4), ("float64", 1.7e9)])
@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
def test_rbf_ignores_a_shift(name, dtype, shift, form, n):
    X, y = exact_blobs(n)
    shifted = form((X + shift).astype(dtype))
    model = getattr(widemargin, name)(gamma=0.5).fit(shifted, y)
    assert audit(model, X, y) <= 1e-3
    expected = rbf(X, X[model.support_]) @ sp.csr_array(model.dual_coef_).toarray()[0] + model.intercept_
    assert_allclose(scores(model, shifted), expected, atol=1e-10)


@sizes
@forms
@pytest.mark.parametrize("distance", [30, 1e4, 1e9, 1e30])
@pytest.mark.parametrize("far", [slice(1), slice(30)], ids=["outlier", "cluster"])
def test_distant_rows_do_not_blur_the_near_ones(far, distance, form, n):
    X, y = blobs(n)
    X[far] += distance
    assert audit(SVC(gamma=0.5).fit(form(X), y), X, y) <= 1e-3


@sizes
@pytest.mark.parametrize("shift", [1e3, 1e7])
def test_linear_ignores_a_shift(shift, n):
    X, y = exact_blobs(n)
    model = SVC(kernel="linear", tol=1e-7).fit(X + shift, y)
    assert_allclose(model.decision_function(X + shift), linear_optimum(X, y)[0], atol=1e-4)


@sizes
@forms
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("scale", [1e-60, 1e-20, 1e20, 1e60])
def test_the_default_gamma_undoes_any_scale(scale, kernel, form, n):
    X, y = blobs(n)
    X -= 1
    expected = SVC(kernel=kernel, tol=1e-8).fit(X, y).decision_function(X)
    model = SVC(kernel=kernel, tol=1e-8).fit(form(X * scale), y)
    assert_allclose(model.decision_function(form(X * scale)), expected, atol=1e-5)
    assert (model.predict(form(X * scale)) == (expected >= 0)).all()


def test_isolated_points_all_become_support_vectors():
    X, y = blobs(5000, d=20, apart=0)
    model = SVC(gamma=100).fit(X, y)
    assert len(model.support_) == len(y)
    assert_allclose(np.abs(model.dual_coef_), 1, atol=1e-3)


@sizes
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("distinct", [1, 5])
def test_equal_rows_with_both_labels(distinct, kernel, n):
    X, y = blobs(n)
    X = X[np.arange(n) % distinct]
    assert audit(SVC(kernel=kernel, gamma=0.5).fit(X, y), X, y) <= 1e-3


@sizes
@pytest.mark.parametrize("scale", [1e-6, 1e-50])
@pytest.mark.parametrize("make", [lambda s: SVR(C=s, epsilon=s / 10), lambda s: NuSVR(C=s)], ids=["SVR", "NuSVR"])
def test_tiny_targets_are_fitted_like_ordinary_ones(make, scale, n):
    X, _ = blobs(n)
    y = np.sin(X[:, 0]) + X[:, 1] % 0.5
    assert_allclose(make(scale).fit(X, y * scale).predict(X) / scale, make(1).fit(X, y).predict(X), atol=2e-2)


@sizes
def test_regression_ignores_an_offset_of_the_targets(n):
    X, _ = exact_blobs(n)
    assert_allclose(SVR().fit(X, X[:, 0] + 1e12).predict(X) - 1e12, SVR().fit(X, X[:, 0]).predict(X), atol=1e-3)


@forms
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_regression_without_support_vectors(kernel, form):
    model = SVR(kernel=kernel).fit(form(np.eye(3)), [1, 1.02, 1.1])
    assert len(model.support_) == 0
    assert_allclose(model.predict(form(np.eye(3))), 1.05)


@forms
@pytest.mark.parametrize(
    "options, scale",
    [({"kernel": "poly", "degree": 90, "gamma": 1}, 100), ({"kernel": "linear"}, 1e160), ({}, 1e160), ({}, 1e-160)],
)
def test_overflow_is_named(options, scale, form):
    X, y = blobs()
    with pytest.raises(ValueError, match="overflow"):
        SVC(**options).fit(form(X * scale), y)
