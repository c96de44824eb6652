"""Gram matrices that a search stores: they are computed once, and the models are those of the kernel itself."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from reference import audit, blobs, rbf
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import FunctionTransformer

from widemargin import SVC, SVCCV, SVR, SVRCV
from widemargin._search import gram

CV = KFold(3, shuffle=True, random_state=0)


@pytest.fixture
def computed(monkeypatch):
    """The number of values in each block that goes into a stored matrix."""
    sizes, between = [], gram.between
    monkeypatch.setattr(gram, "between", lambda k, A, B, n: sizes.append(len(A) * len(B)) or between(k, A, B, n))
    return sizes


def wide(n, classes=2, d=400, apart=0.1):
    X, y = blobs(n, classes, d=d, apart=apart)
    return X / np.sqrt(d), y


@pytest.mark.parametrize(
    "search",
    [
        SVCCV(),
        SVCCV(scoring="neg_log_loss", probability=True),
        SVCCV(param_grid={"class_weight": [None, {0: 2}]}),
        SVRCV(),
    ],
)
def test_a_callable_is_asked_for_each_value_once(search):
    X, y = blobs(150, 3, apart=1.0)
    K, asked = rbf(X, X), np.zeros((150, 150), int)

    def kernel(A, B):
        np.add.at(asked, np.ix_(A, B), 1)
        return K[np.ix_(A, B)]

    search.set_params(kernel=kernel, Cs=[0.1, 1, 10], cv=CV, tol=1e-8).fit(np.arange(150), y)
    assert asked.max() == 1
    model = search.best_estimator_
    method = "predict" if isinstance(search, SVRCV) else "decision_function"
    plain = type(model)(**model.get_params() | {"kernel": "rbf", "gamma": 0.5}).fit(X, y)
    assert_allclose(getattr(search, method)(np.arange(150)), getattr(plain, method)(X), atol=1e-6)


def test_an_asymmetric_callable_is_read_as_it_is_given():
    X, y = blobs(60, apart=1.0)
    shared = {"kernel": lambda A, B: rbf(A, B) * (1 + 0.01 * np.tanh(A[:, :1])), "tol": 1e-8}
    ours = SVRCV(Cs=[0.1, 1], epsilons=[0.1], cv=CV, **shared).fit(X, y)
    theirs = GridSearchCV(SVR(**shared), {"C": [0.1, 1]}, cv=CV).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-6)


def test_one_triangle_of_distances_serves_every_gamma_fold_and_C(computed):
    SVCCV(Cs=[1, 10], gammas=[0.1, 1, 3], cv=4).fit(*wide(640))
    assert 640**2 / 2 < sum(computed) <= 0.6 * 640**2


def test_nothing_is_stored_beyond_the_cache_or_for_cheap_values_or_few_support_vectors(computed):
    grid = {"Cs": [1, 10], "gammas": [0.1], "cv": CV}
    SVCCV(**grid, cache_size=0.2).fit(*wide(300))
    SVCCV(**grid).fit(*wide(300, d=5))
    X, y = blobs(1600, d=2, apart=8)
    SVCCV(**grid).fit(np.tile(X, 200) / 100, y)
    assert computed == []


@pytest.mark.parametrize(
    ("parameters", "form"),
    [
        ({"gammas": [1e-3, 1, 1e4, "scale"]}, np.asarray),
        ({"gammas": [0.1, 1]}, lambda X: X + 1e4),
        ({"gammas": [0.1, 1]}, lambda X: np.r_[1e3 * X[:1], X[1:]]),  # whose far row's distances underflow
        ({"gammas": [0.1, 1]}, sp.csr_array),
        ({"gammas": [0.1, 1], "preprocessor": FunctionTransformer()}, np.float32),
        ({"gammas": [0.01, 0.1], "kernel": "laplacian"}, np.asarray),
        ({"gammas": [1], "kernel": "poly", "coef0": 1}, np.asarray),
        ({"kernel": "linear"}, np.asarray),
    ],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_models_from_a_stored_matrix_are_certified_for_the_kernel(parameters, form, classes, computed):
    X, y = wide(90, classes)
    X, found = form(X), []

    def keep(model, X_test, y_test):
        found.append(model)
        return 0.0

    train, test = np.arange(10, 90), np.arange(10)
    SVCCV(Cs=[0.1, 1, 10, 100], cv=[(train, test)] * 2, scoring=keep, refit=False, tol=1e-6, **parameters).fit(X, y)
    assert computed
    for model in found:
        assert audit(model, X[train], y[train]) <= 1e-6


def test_weights_repeated_rows_and_probabilities_on_a_stored_matrix(computed):
    X, y = wide(500, apart=0.07)
    rng = np.random.default_rng(0)
    weights, cv = rng.integers(3, size=500), [(rng.integers(450, size=600), np.arange(450, 500)), *CV.split(X)]
    for scoring, model in (("roc_auc", {}), ("neg_log_loss", {"probability": True, "random_state": 0})):
        ours = SVCCV(Cs=[0.3, 3], gammas=[1], cv=cv, scoring=scoring, tol=1e-8, **model).fit(X, y, weights)
        for fold, (train, test) in enumerate(cv):
            svm = SVC(C=3, gamma=1, tol=1e-8, **model).fit(X[train], y[train], weights[train])
            expected = ours.scorer_(svm, X[test], y[test], sample_weight=weights[test])
            assert ours.cv_results_[f"split{fold}_test_score"][1] == pytest.approx(expected, abs=1e-5)
    assert computed
