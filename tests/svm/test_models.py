"""Each of the five models, with weights, against its own quadratic programme as Clarabel solves it."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose

import widemargin

OPTIMA = {
    "SVC": lambda K, y, w: reference.svc_scores(K, y, w),
    "NuSVC": lambda K, y, w: reference.nu_svc_scores(K, y, weights=w),
    "SVR": lambda K, y, w: reference.svr_scores(K, y, w),
    "NuSVR": lambda K, y, w: reference.nu_svr_scores(K, y, w),
    "OneClassSVM": lambda K, y, w: reference.one_class_scores(K, weights=w),
}


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("name", OPTIMA)
def test_scores_are_those_of_the_optimum(name, kernel):
    X, y = reference.blobs(80, d=3, apart=1.5)
    y = y if name.endswith("SVC") else np.sin(X).sum(axis=1)
    weights = np.random.RandomState(1).uniform(0.2, 3, len(y))
    model = getattr(widemargin, name)(kernel=kernel, gamma=0.3, coef0=1, tol=1e-8).fit(X, y, sample_weight=weights)
    expected = OPTIMA[name](reference.model_gram(model, X, X), y, weights)
    assert_allclose(reference.scores(model, X), expected, atol=1e-5)


@pytest.mark.parametrize("shape, density", [((500, 100), 0.1), ((30, 3000), 0.01), ((30, 100), 0)])
@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("classes", [2, 4])
def test_a_linear_kernel_on_an_array_of_mostly_zeros(shape, density, offset, classes):
    rng = np.random.default_rng(0)
    X, y = rng.random(shape) * (rng.random(shape) < density), np.arange(shape[0]) % classes
    moved = X + offset * (np.arange(shape[1]) == 0)
    options = {"tol": 1e-6, "decision_function_shape": "ovo", "class_weight": {0: 3}}
    model = widemargin.SVC(kernel="linear", **options).fit(moved, y)
    given = widemargin.SVC(kernel="precomputed", **options).fit(X @ X.T, y)
    assert type(model.coef_) is np.ndarray and model.fit_status_ == 0
    assert_allclose(model.decision_function(moved), given.decision_function(X @ X.T), atol=1e-4)
