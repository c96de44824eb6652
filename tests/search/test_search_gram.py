"""Gram matrices that a search stores: they are computed once, and the models are those of the kernel itself."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from reference import audit, blobs, rbf
from routes import takes
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing

from widemargin import SVC, SVCCV, SVR, SVRCV

CV = KFold(3, shuffle=True, random_state=0)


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


@pytest.mark.parametrize("preprocessor", [None, FunctionTransformer()])
@pytest.mark.parametrize("classes", [2, 3])
def test_models_from_a_stored_matrix_are_certified_for_the_kernel(preprocessor, classes):
    X, y = wide(500, classes)
    found = []

    def keep(model, X_test, y_test):
        found.append(model)
        return 0.0

    train, test = np.arange(10, 500), np.arange(10)
    search = SVCCV(Cs=[0.1, 0.3, 1, 3], gammas=[1], cv=[(train, test)] * 2, scoring=keep, refit=False, tol=1e-6)
    with takes("stored_gram"):
        search.set_params(preprocessor=preprocessor).fit(X, y)
    for model in found:
        assert audit(model, X[train], y[train]) <= 1e-6


def test_weights_repeated_rows_and_probabilities_on_a_stored_matrix():
    X, y = wide(500, apart=0.07)
    rng = np.random.default_rng(0)
    weights, cv = rng.integers(3, size=500), [(rng.integers(450, size=600), np.arange(450, 500)), *CV.split(X)]
    for scoring, model in (("roc_auc", {}), ("neg_log_loss", {"probability": True, "random_state": 0})):
        ours = SVCCV(Cs=[0.3, 3, 0.1, 0.03], gammas=[1], cv=cv, scoring=scoring, tol=1e-8, **model)
        with takes("stored_gram"):
            ours.fit(X, y, weights)
        for fold, (train, test) in enumerate(cv):
            svm = SVC(C=3, gamma=1, tol=1e-8, **model).fit(X[train], y[train], weights[train])
            expected = ours.scorer_(svm, X[test], y[test], sample_weight=weights[test])
            assert ours.cv_results_[f"split{fold}_test_score"][1] == pytest.approx(expected, abs=1e-5)


def with_columns(X):
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, with_columns])
@pytest.mark.parametrize(
    ("search", "model", "classes", "parameters"),
    [
        (SVCCV(), SVC(), 2, {"class_weight": "balanced"}),
        (SVCCV(scoring="roc_auc"), SVC(), 2, {"kernel": "poly", "coef0": 1}),
        (SVCCV(scoring="f1_macro"), SVC(), 4, {}),
        (SVRCV(epsilons=[0.1]), SVR(), 3, {}),
    ],
)
def test_folds_that_share_one_matrix_have_the_scores_of_separate_fits(search, model, classes, parameters, form):
    X, y = wide(400, classes)
    X = form(X)
    weights = np.random.default_rng(0).integers(3, size=400)
    cv = KFold(4, shuffle=True, random_state=0)
    Cs = [0.3, 1, 3]
    search = clone(search).set_params(Cs=Cs, gammas=[1], cv=cv, tol=1e-8, **parameters)
    with takes("stored_gram") as route:
        search.fit(X, y, weights)
    assert route.counts["stored_gram"] == 1
    model = clone(model).set_params(gamma=1, tol=1e-8, **parameters)
    method = "predict" if isinstance(search, SVRCV) else "decision_function"
    for fold, (train, test) in enumerate(cv.split(y)):
        for k, C in enumerate(Cs):
            model.set_params(C=C).fit(_safe_indexing(X, train), y[train], weights[train])
            X_test = _safe_indexing(X, test)
            expected = search.scorer_(model, X_test, y[test], sample_weight=weights[test])
            assert search.cv_results_[f"split{fold}_test_score"][k] == pytest.approx(expected, abs=1e-6)
            if k == search.best_index_:
                assert_allclose(search.oof_scores_[test], getattr(model, method)(X_test), atol=1e-6)


def test_a_class_that_a_fold_lacks_is_not_learnt_from_the_shared_rows():
    X, y = wide(400, 3, apart=0.5)
    y[:20] = 3
    X[:20] += 1
    cv = KFold(4)
    with takes("stored_gram"):
        ours = SVCCV(Cs=[1, 2, 4], gammas=[1], cv=cv, tol=1e-8).fit(X, y)
    theirs = GridSearchCV(SVC(gamma=1, tol=1e-8), {"C": [1, 2, 4]}, cv=cv).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert ours.cv_results_["split0_test_score"].max() <= 0.8


def test_a_gamma_that_follows_the_rows_is_each_folds_own():
    X, y = wide(400)
    X[:100] *= 3
    ours = SVRCV(Cs=[1, 2, 4], epsilons=[0.1], gammas=["scale"], cv=4, tol=1e-8).fit(X, y)
    theirs = GridSearchCV(SVR(tol=1e-8), {"C": [1, 2, 4]}, cv=4).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-6)
