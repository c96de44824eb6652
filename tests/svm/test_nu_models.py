import re

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from reference import blobs, rbf, scores

import widemargin as wm


@pytest.mark.parametrize("nu", [0.3, 0.7])
def test_nu_models_reach_the_optimum(nu):
    X, y = blobs(apart=1.5)
    K, target, tight = rbf(X, X), np.sin(X[:, 0]), {"nu": nu, "gamma": 0.5, "tol": 1e-8}
    assert_allclose(scores(wm.NuSVC(**tight).fit(X, y), X), reference.nu_svc_scores(K, y, nu), atol=1e-4)
    assert_allclose(wm.NuSVR(**tight).fit(X, target).predict(X), reference.nu_svr_scores(K, target, nu=nu), atol=1e-4)
    assert_allclose(scores(wm.OneClassSVM(**tight).fit(X), X), reference.one_class_scores(K, nu), atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("nu", [1e-6, 1e-2, 0.1, 0.5, 0.99])
@pytest.mark.parametrize("n", [100, 600])
def test_one_class_flags_at_most_nu_of_the_weight(n, nu, kernel):
    X = blobs(n, apart=0)[0] + 3
    weights = np.random.RandomState(1).exponential(size=n)
    model = wm.OneClassSVM(nu=nu, kernel=kernel, gamma=0.5).fit(X, sample_weight=weights)
    assert np.average(model.predict(X) < 0, weights=weights) <= nu
    assert np.average(np.isin(np.arange(n), model.support_), weights=weights) >= nu * (1 - 1e-12)
    assert model.predict([[-9, -9]]) == -1
    assert_allclose(model.score_samples(X) - model.offset_, model.decision_function(X), atol=1e-6)


def test_nu_of_one_is_feasible():
    X, y = blobs()
    assert np.isfinite(scores(wm.OneClassSVM(nu=1).fit(X), X)).all()
    assert wm.NuSVC(nu=1).fit(X, y).score(X, y) > 0.8
    assert wm.NuSVR(nu=1).fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize("sizes, largest", [((6, 54), 0.2), ((30, 20, 5), 2 / 7)])
def test_an_infeasible_nu_is_refused_before_solving_with_one_that_works(sizes, largest):
    X, y = blobs(sum(sizes))[0], np.repeat(range(len(sizes)), sizes)
    with pytest.raises(ValueError, match="infeasible") as caught:
        wm.NuSVC(kernel=lambda A, B: pytest.fail("the kernel was called")).fit(X, y)
    named = float(re.search(r"feasible value is ([\d.]+\d)", str(caught.value))[1])
    assert largest * 0.999 <= named <= largest
    assert wm.NuSVC(nu=named, gamma=5).fit(X, y).fit_status_ == 0


def test_a_margin_of_zero_is_refused():
    with pytest.raises(ValueError, match="Raise nu"):
        wm.NuSVC(kernel="linear", nu=0.1).fit(*blobs(apart=0))
