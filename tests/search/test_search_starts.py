"""Whatever a search's fit starts from, it ends at the optimum for its fold's training rows alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import audit, blobs, rbf, svc_scores, svr_scores
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from widemargin import SVC, SVCCV, SVR, SVRCV

CV = KFold(4, shuffle=True, random_state=0)


def fold_models(search, X, y):
    """Each model that the search scored, with its training rows."""
    found = []

    def keep(model, X_test, y_test):
        train = ~np.isin(X[:, 0], X_test[:, 0])
        found.append((model, X[train], y[train]))
        return 0.0

    search.set_params(cv=CV, scoring=keep, refit=False).fit(X, y)
    assert len(found) == 4 * len(search.cv_results_["params"])
    return found


def targets(X):
    return 3 + np.sin(2 * X[:, 0]) + 0.3 * np.random.default_rng(1).normal(size=len(X))


def test_fold_models_match_a_qp_solver():
    X, y = blobs(60, apart=0.8)
    for model, A, labels in fold_models(SVCCV(Cs=[1, 3, 100], gammas=[0.5], tol=1e-8), X, y):
        assert_allclose(model.decision_function(A), svc_scores(rbf(A, A), labels, model.C), atol=1e-4)
    for model, A, values in fold_models(SVRCV(Cs=[1, 30], gammas=[0.5], epsilons=[0, 0.2], tol=1e-8), X, targets(X)):
        assert_allclose(model.predict(A), svr_scores(rbf(A, A), values, model.C, model.epsilon), atol=1e-4)


# The larger size takes its steps in float32, and the two gammas span from few free support vectors to few bounded.
@pytest.mark.parametrize("n", [80, 800])
@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression", "linear"])
def test_every_fold_model_is_certified(n, kind):
    X, y = blobs(n, 3 if kind == "multiclass" else 2, d=4, apart=0.8)
    search = SVCCV(Cs=[0.03, 0.1, 0.7, 10, 300], gammas=[0.05, 2], kernel="linear" if kind == "linear" else "rbf")
    if kind == "regression":
        search, y = SVRCV(Cs=[0.03, 0.7, 30], gammas=[0.05, 2], epsilons=[0.05, 0.3]), targets(X)
    for model, A, values in fold_models(search, X, y):
        assert audit(model, A, values) <= 1e-3
    assert search.cv_results_["max_kkt_violation"].max() <= 1e-3


def test_a_path_may_end_at_the_hard_margin():
    X, y = blobs(60, apart=1.0)
    for model, A, labels in fold_models(SVCCV(Cs=[0.1, 1, np.inf], gammas=[5]), X, y):
        assert audit(model, A, labels) <= 1e-3


@pytest.mark.parametrize(
    ("search", "plain", "cause"), [(SVCCV(), SVC(), "not separable"), (SVRCV(epsilons=[0.1]), SVR(), "infeasible")]
)
def test_an_infinite_c_with_no_solution_fails_alone(search, plain, cause):
    X, y = blobs(60, apart=0.2)
    with pytest.warns(FitFailedWarning, match=f"4 of 8 fits failed.*{cause}"):
        search.set_params(Cs=[1, np.inf], kernel="linear", cv=CV, tol=1e-6).fit(X, y)
    expected = cross_val_score(plain.set_params(kernel="linear", tol=1e-6), X, y, cv=CV).mean()
    assert_allclose(search.cv_results_["mean_test_score"], [expected, np.nan], atol=1e-4)


@pytest.mark.parametrize("offset", [100, 1000])
def test_a_stalled_fit_gives_no_start_to_the_next(offset):
    # Each fit stalls, and falls back on a far smaller C, at which this loose tol is reached.
    X = blobs(80)[0]
    X, y = X + offset, targets(X)
    shared, Cs = {"kernel": "poly", "degree": 4, "tol": 0.1}, [1, 10, 100]
    with pytest.warns(ConvergenceWarning):
        plain = GridSearchCV(SVR(gamma=1, **shared), {"C": Cs}, cv=CV, refit=False).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="12 of 12 fits"):
        search = SVRCV(Cs=Cs, gammas=[1], epsilons=[0.1], cv=CV, refit=False, **shared).fit(X, y)
    assert_allclose(search.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"], atol=1e-9)


@pytest.mark.parametrize(("Cs", "share"), [([0.1, 0.3, 1, 3], 0.7), ([1], 0.9)], ids=["along C", "across folds"])
def test_starts_save_steps(Cs, share):
    found = []
    for seed in range(4):  # one problem's steps vary by a tenth with the rounding of its path
        found += fold_models(SVCCV(Cs=Cs, gammas=[0.05]), *blobs(1500, d=4, apart=0.8, seed=seed))
    cold = sum(clone(model).fit(A, labels).n_iter_[0] for model, A, labels in found)
    assert sum(model.n_iter_[0] for model, _, _ in found) < share * cold
