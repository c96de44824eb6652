"""Gram matrices that a search stores: they are computed once, and the models are those of the kernel itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import audit, blobs, rbf
from routes import takes
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import FunctionTransformer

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
