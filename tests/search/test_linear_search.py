"""LinearSVCCV and LinearSVRCV, against GridSearchCV."""

import io

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from sklearn import svm
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from widemargin import LinearSVC, LinearSVCCV, LinearSVR, LinearSVRCV, l1_min_c, load, save, to_sklearn

CS = [1, 0.003, 0.05, 20]


def margin(model, X, y):
    """A score that shows any change in the weights."""
    return np.abs(model.decision_function(X)).mean()


def wide(n, classes):
    """Sparse rows with more features than rows, which coordinate descent takes."""
    X = sp.random(n, 3000, 0.02, "csr", random_state=0)
    return X, (X @ np.random.RandomState(0).randn(3000, classes)).argmax(axis=1)


@pytest.mark.parametrize("make", [lambda n, classes: blobs(n, classes, d=5, apart=0.5), wide], ids=["dense", "wide"])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "model", [{}, {"loss": "hinge", "class_weight": "balanced"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}]
)
def test_a_path_gives_the_scores_of_fits_from_zero(model, classes, make):
    X, y = make(120, classes)
    model = model | {"tol": 1e-10}
    ours = LinearSVCCV(Cs=CS, cv=2, scoring=margin, **model).fit(X, y)
    theirs = GridSearchCV(LinearSVC(**model), {"C": CS}, cv=2, scoring=margin).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-3)
    assert ours.cv_results_["max_relative_gap"].max() <= 1e-10
    assert_allclose(ours.coef_, theirs.best_estimator_.coef_, atol=1e-4)


@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive"])
def test_regression_matches_a_grid_search(loss):
    X, y = blobs(90, 5, d=4)
    weights = 1 + np.arange(90) % 3
    ours = LinearSVRCV(Cs=CS, epsilons=[0, 0.3], loss=loss, tol=1e-10, cv=3).fit(X, y, weights)
    theirs = GridSearchCV(LinearSVR(loss=loss, tol=1e-10), {"C": CS, "epsilon": [0, 0.3]}, cv=3)
    pytest.importorskip("sklearn", "1.7", reason="an old GridSearchCV does not weight its scores")
    theirs.fit(X, y, sample_weight=weights)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-4)


def test_default_grids_follow_the_units_of_the_data():
    X, y = blobs(90, d=4, apart=0.7)
    plain, small = (LinearSVCCV(race=False, fit_intercept=False, scoring=margin).fit(k * X, y) for k in (1, 1e-3))
    assert_allclose(small.Cs_, 1e6 * np.array(plain.Cs_))
    assert_allclose(small.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"], rtol=0.02)
    assert LinearSVRCV().fit(1e3 * X, 1e-3 * X[:, 0]).best_score_ > 0.99


def test_the_l1_path_begins_where_the_weights_do():
    X, y = blobs(90, d=4, apart=0.7)
    search = LinearSVCCV(penalty="l1", preprocessor=StandardScaler()).fit(X, y)
    assert pytest.approx(l1_min_c(StandardScaler().fit_transform(X), y)) in search.Cs_[:3]
    assert search.best_score_ > 0.7 and search.coef_.shape == (1, 4)


def test_a_search_is_saved_and_converted():
    X, y = blobs(60, 3)
    search = LinearSVCCV(preprocessor=StandardScaler()).fit(X, y)
    save(search, file := io.BytesIO())
    assert_array_equal(load(io.BytesIO(file.getvalue())).decision_function(X), search.decision_function(X))
    stock = to_sklearn(search)
    assert type(stock[-1]) is svm.LinearSVC
    assert_allclose(stock.decision_function(X), search.decision_function(X))


def test_a_model_that_does_not_exist_is_refused_at_once():
    with pytest.raises(ValueError, match="hinge"):
        LinearSVCCV(penalty="l1", loss="hinge").fit(*blobs())


CHECKED = {"Cs": [0.1, 1], "cv": 2, "tol": 1e-14}


@parametrize_with_checks([LinearSVCCV(**CHECKED), LinearSVRCV(**CHECKED, epsilons=[0.1])])
def test_estimator_checks(estimator, check):
    check(estimator)
