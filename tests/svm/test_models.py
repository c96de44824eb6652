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
