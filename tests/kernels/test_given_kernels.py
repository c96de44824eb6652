"""Precomputed and callable kernels."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import audit, blobs, rbf, scores
from routes import takes
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score

import widemargin as wm


@pytest.mark.parametrize("cls", [wm.SVC, wm.NuSVC, wm.SVR, wm.NuSVR, wm.OneClassSVM])
def test_given_kernels_equal_the_named_one(cls):
    X, y = blobs(classes=3)
    queries = X[:9] + 0.5
    expected = scores(cls(gamma=0.5, tol=1e-9).fit(X, y), queries)
    precomputed = cls(kernel="precomputed", tol=1e-9).fit(rbf(X, X), y)
    assert_allclose(scores(precomputed, rbf(queries, X)), expected, atol=1e-6)
    for container in (np.asarray, sp.coo_matrix, pd.DataFrame, np.ndarray.tolist):
        model = cls(kernel=rbf, tol=1e-9).fit(container(X), y)
        assert_allclose(scores(model, container(queries)), expected, atol=1e-6)


@pytest.mark.parametrize("dtype, order", [("float64", "C"), ("float32", "F")])
def test_a_memory_mapped_matrix_is_read_in_place(dtype, order, tmp_path):
    X, y = blobs(1500, apart=3)
    np.save(tmp_path / "K.npy", np.asarray(rbf(X, X), dtype, order))
    K, model = np.load(tmp_path / "K.npy", mmap_mode="r"), wm.SVC(kernel="precomputed")
    tracemalloc.start()
    try:
        model.fit(K, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < K.nbytes / 10
    assert audit(model, K, y) <= 1e-3
    assert model.score(K, y) > 0.95


def test_cross_validation_cuts_a_precomputed_matrix_both_ways():
    X, y = blobs()
    found = cross_val_score(wm.SVC(kernel="precomputed"), rbf(X, X), y)
    assert_array_equal(found, cross_val_score(wm.SVC(gamma=0.5), X, y))


def test_a_precomputed_matrix_of_the_wrong_shape_is_refused():
    X, y = blobs()
    with pytest.raises(ValueError, match="square"):
        wm.SVC(kernel="precomputed").fit(X, y)
    with pytest.raises(ValueError, match="expecting 60"):
        wm.SVC(kernel="precomputed").fit(rbf(X, X), y).predict(rbf(X, X[:59]))


def test_a_callable_gets_blocks_and_then_only_support_vectors():
    X, y = blobs(3000, apart=3)
    calls = []

    def kernel(A, B):
        calls.append((len(A), B))
        return rbf(A, B)

    model = wm.SVC(kernel=kernel).fit(X, y)
    assert max(rows * len(B) for rows, B in calls) < len(X) ** 2 / 4
    calls.clear()
    model.predict(X[:7])
    ((rows, B),) = calls
    assert rows == 7
    assert_array_equal(B, X[model.support_])
    assert audit(model, X, y) <= 1e-3


@pytest.mark.parametrize("container", [list, tuple, np.array, lambda words: pd.Series(words, index=range(9, 1, -1))])
def test_a_callable_takes_any_objects(container):
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    words = container(["abc", "cab", "bad", "dab", "xyz", "zyx", "wyx", "xw"])
    model = wm.SVC(kernel=shared_letters).fit(words, ["early"] * 4 + ["late"] * 4)
    assert_array_equal(model.predict(["cad", "wz"]), ["early", "late"])


@pytest.mark.parametrize(
    "kernel, error, cause",
    [
        (lambda A, B: rbf(A, B)[:, 1:], ValueError, "returned shape"),
        (lambda A, B: rbf(A, B) * np.nan, ValueError, "NaN"),
        (lambda A, B: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_faulty_callable_is_reported(kernel, error, cause):
    with pytest.raises(error, match=cause):
        wm.SVC(kernel=kernel).fit(*blobs(classes=3))


@pytest.mark.parametrize("cls", [wm.SVC, wm.NuSVR])
def test_a_matrix_too_large_to_copy_gives_one_model_in_any_type_and_layout(cls):
    X, y = blobs(2101, apart=1)
    single = np.float32(rbf(X, X))
    K = np.float64(single)
    first, *others = (cls(kernel="precomputed").fit(each, y) for each in (K, K.T, single, single.T))
    assert audit(first, K, y) <= 1e-3
    for model in others:
        assert_array_equal(model.dual_coef_, first.dual_coef_)


def by_number(K):
    """A callable on one column of row numbers, which gives the items of K."""
    return lambda A, B: K[np.ix_(A[:, 0].astype(int), B[:, 0].astype(int))]


@pytest.mark.parametrize("n", [200, 600, 1300])
def test_a_callable_that_is_asymmetric_in_one_place_is_certified_as_it_is(n):
    X, y = blobs(n, d=5, apart=1)
    K, numbers = rbf(X, X, 0.2), np.arange(float(n))[:, None]
    first = wm.SVC(kernel="precomputed").fit(K, y)
    free = first.support_[np.abs(first.dual_coef_[0]) < 1]
    certified = 0
    for i, j in np.random.default_rng(0).choice(free, (6, 2), replace=False):
        given = K.copy()
        given[i, j] += 0.02
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model = wm.SVC(kernel=by_number(given)).fit(numbers, y)
        certified += model.fit_status_ == 0
        assert model.fit_status_ == 1 or audit(model, numbers, y, given) <= 1e-3
    assert certified > 0


@pytest.mark.no_sanitizer
def test_a_callable_with_a_huge_cache_stores_only_the_columns_in_use():
    """Its whole matrix would take 80 GB."""
    X, y = blobs(100_000, d=1, apart=12)
    with takes("stored_columns"):
        model = wm.SVC(kernel=lambda A, B: A @ B.T, cache_size=1e9).fit(X, y)
    assert model.score(X, y) == 1


def test_a_callable_gets_one_object_twice_for_a_whole_matrix():
    X, y = blobs(100, d=5, apart=1)
    calls = []
    wm.SVC(kernel=lambda A, B: calls.append(A is B) or A @ B.T).fit(X, y)
    assert calls == [True]


def test_a_hard_fit_asks_a_callable_for_the_remaining_columns_at_once():
    X, y = blobs(1500, d=5, apart=0.5)
    sizes = []
    model = wm.NuSVC(nu=0.55, kernel=lambda A, B: sizes.append(len(A) * len(B)) or rbf(A, B, 0.2)).fit(X, y)
    assert 2 < len(sizes) < 14 and sum(sizes) == len(X) ** 2
    assert audit(model, X, y, rbf(X, X, 0.2)) <= model.tol
