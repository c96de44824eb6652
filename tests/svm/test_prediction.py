"""Scores are float64, labels follow them exactly, and neither depends on the batch or on other threads."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, dense, model_gram, rbf, scores

from widemargin import SVC, SVR, OneClassSVM

kernels = pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
forms = pytest.mark.parametrize("form", [np.asarray, sp.csr_array], ids=["dense", "sparse"])


def fitted(kernel, classes, form, n=600, d=6):
    X, y = blobs(n, classes, d, apart=2 / np.sqrt(d))
    X -= X.mean()
    model = SVC(kernel=kernel, gamma=(0.1 if kernel == "sigmoid" else 1) / d, decision_function_shape="ovo")
    return model.fit(form(X), y), X


def pair_scores(model, K):
    """From the kernel values against the support vectors, in the documented layout of `dual_coef_`."""
    owner, b = np.repeat(range(len(model.classes_)), model.n_support_), dense(model.dual_coef_)
    pairs = combinations(range(len(model.classes_)), 2)
    return np.transpose([K @ (b[j - 1] * (owner == i) + b[i] * (owner == j)) for i, j in pairs]) + model.intercept_


def labels_of(model, found):
    if found.ndim == 1:
        return model.classes_[(found >= 0).astype(int)]
    first, second = np.triu_indices(len(model.classes_), 1)
    winners = np.where(found > 0, first, second)
    return model.classes_[(winners[:, :, None] == range(len(model.classes_))).sum(axis=1).argmax(axis=1)]


def boundary_rows(model, X, form):
    """Rows that close in on the boundary from both sides, until they are a rounding apart."""
    label = lambda rows: labels_of(model, model.decision_function(form(rows)))  # noqa: E731
    differ = np.flatnonzero(label(X[:-1]) != label(X[1:]))[:30]
    near, far, visited = X[differ], X[differ + 1], []
    side = label(near)
    for _ in range(56):
        visited.append((near + far) / 2)
        same = (label(visited[-1]) == side)[:, None]
        near, far = np.where(same, visited[-1], near), np.where(same, far, visited[-1])
    return np.concatenate(visited)


@kernels
@forms
@pytest.mark.parametrize("classes, n, d", [(2, 1500, 6), (4, 400, 150), (19, 190, 3)])
def test_scores_are_accurate_to_float64(kernel, form, classes, n, d):
    model, X = fitted(kernel, classes, form, n, d)
    queries = dense(np.float32(blobs(101, d=d, seed=1)[0]))
    K = model_gram(model, queries, X)[:, model.support_]
    accuracy = 1e-14 * np.abs(K).max() * np.abs(dense(model.dual_coef_)).sum()
    for given in (queries, np.float32(queries), np.asfortranarray(queries), sp.csr_array(queries)):
        assert_allclose(model.decision_function(given).reshape(101, -1), pair_scores(model, K), atol=accuracy, rtol=0)


@kernels
@forms
@pytest.mark.parametrize("classes, d", [(2, 6), (2, 150), (4, 6)])
def test_labels_follow_the_scores_on_the_boundary(kernel, form, classes, d):
    model, X = fitted(kernel, classes, form, n=300, d=d)
    rows = form(boundary_rows(model, X, form))
    found = model.decision_function(rows)
    assert np.abs(found).min() < 1e-12
    assert_array_equal(model.predict(rows), labels_of(model, found))


@kernels
@forms
@pytest.mark.parametrize("classes", [2, 3])
def test_labels_follow_the_scores_beyond_the_range_of_float32(kernel, form, classes):
    model, X = fitted(kernel, classes, form, n=150)
    for intercept in (model.intercept_, 0 * model.intercept_):
        model.intercept_ = intercept
        rows = form(np.concatenate([X[:20] * 10.0**power for power in (-60, -40, -15, 0.7, 1, 5, 13, 19, 38, 60)]))
        assert_array_equal(model.predict(rows), labels_of(model, model.decision_function(rows)))


@forms
def test_one_class_labels_follow_the_scores(form):
    X = form(blobs(800)[0])
    model = OneClassSVM(nu=0.2, gamma=2, tol=1e-9).fit(X)
    found = model.decision_function(X)
    assert np.abs(found).min() < 1e-8  # the free support vectors
    assert_array_equal(model.predict(X), np.where(found > 0, 1, -1))


def test_a_score_of_zero_gives_the_second_class():
    model = SVC(kernel="linear").fit([[-1.0], [1.0]], ["a", "b"])
    assert (model.decision_function([[0.0]]), model.predict([[0.0]])) == (0, "b")


@kernels
@forms
@pytest.mark.parametrize("classes", [2, 4])
def test_a_row_does_not_depend_on_its_batch(kernel, form, classes):
    model, X = fitted(kernel, classes, form)
    X[::7] *= 1e3  # distant rows take another route to their kernel values
    whole, order = model.decision_function(form(X)), np.random.RandomState(0).permutation(len(X))
    for rows in np.split(order, np.cumsum([1, 1, 1, 2, 3, 5, 6, 7, 13, 48, 49, 100])):
        assert_array_equal(model.decision_function(form(X[rows])), whole[rows])


@pytest.mark.parametrize("kernel", ["precomputed", rbf], ids=["precomputed", "callable"])
def test_given_kernels_predict_in_blocks_like_whole(kernel):
    X, y = blobs(600, classes=3, apart=0.5)
    queries = blobs(3000, seed=1)[0]
    train, test = (rbf(X, X), rbf(queries, X)) if kernel == "precomputed" else (X, queries)
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(train, y)
    found = model.decision_function(test)
    assert_allclose(found, pair_scores(model, rbf(queries, X[model.support_])), atol=1e-11)
    assert_array_equal(model.decision_function(test[2999:]), found[2999:])
    assert_array_equal(model.predict(test), labels_of(model, found))


@pytest.mark.parametrize("make", [SVC, SVR, lambda: SVC(kernel="linear")], ids=["SVC", "SVR", "linear"])
def test_threads_share_a_model_from_its_first_prediction(make):
    X, y = blobs(1500, classes=3, d=10, apart=0.5)
    original = make().fit(X, y)
    expected = original.predict(X), scores(original, X)
    together = threading.Barrier(4)

    def predict(model):
        together.wait()
        return model.predict(X), scores(model, X)

    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            for labels, found in pool.map(predict, [copy.deepcopy(original)] * 4):
                assert_array_equal(labels, expected[0])
                assert_array_equal(found, expected[1])
