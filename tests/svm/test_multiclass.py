from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import audit, blobs, rbf, svc_scores
from sklearn import svm

import widemargin as wm


def test_each_column_is_the_optimum_of_its_pair():
    X, y = blobs(100, classes=5, apart=1)
    found = wm.SVC(gamma=0.5, tol=1e-8, decision_function_shape="ovo").fit(X, y).decision_function(X)
    for column, (i, j) in enumerate(combinations(range(5), 2)):
        rows = np.isin(y, [i, j])
        assert_allclose(found[rows, column], svc_scores(rbf(X[rows], X[rows]), y[rows] == i), atol=1e-5)


@pytest.mark.parametrize("cls", [wm.SVC, wm.NuSVC])
def test_large_pairs_are_certified_whatever_the_threads(cls):
    X, y = blobs(1200, classes=4, d=40, apart=0.2)
    one, two = (cls(n_jobs=n_jobs, cache_size=1).fit(X, y) for n_jobs in (1, 2))
    assert audit(one, X, y) <= 1e-3
    assert_array_equal(one.dual_coef_, two.dual_coef_)
    assert_array_equal(y[one.support_], np.repeat(range(4), one.n_support_))


@pytest.mark.parametrize("break_ties", [False, True])
def test_votes_and_ties_are_settled_as_in_scikit_learn(break_ties):
    X, y = blobs(80, classes=4, apart=0.3)
    queries = np.random.RandomState(1).randn(2000, 2) * 2
    ours, stock = (home.SVC(tol=1e-10, break_ties=break_ties).fit(X, y) for home in (wm, svm))
    by_class = ours.decision_function(queries)
    assert_allclose(by_class, stock.decision_function(queries), atol=1e-4)
    assert_array_equal(ours.predict(queries), stock.predict(queries))
    assert (ours.predict(queries) == by_class.argmax(axis=1)).all() == break_ties


def test_scores_of_exactly_zero_are_read_as_in_scikit_learn():
    X, y, far = np.eye(3) * 100, [0, 1, 2], np.full((1, 3), -100.0)
    ours, stock = (home.SVC(gamma=1).fit(X, y) for home in (wm, svm))
    assert_array_equal(ours.predict(far), stock.predict(far))
    assert_allclose(ours.decision_function(far), stock.decision_function(far), atol=1e-12)


def test_break_ties_needs_one_score_for_each_class():
    X, y = blobs(classes=3)
    with pytest.raises(ValueError, match="break_ties must be False"):
        wm.SVC(break_ties=True, decision_function_shape="ovo").fit(X, y).predict(X)
