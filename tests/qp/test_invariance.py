"""Threads change nothing. The cache, shrinking, the form of the data and the CPU change nothing but rounding."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from duals import COSTLY, LARGE, classification, duals, widened
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from reference import audit, blobs, dense, model_gram, rbf, scores
from routes import assert_same_model, switched_off, takes

import widemargin
from widemargin._native import _widemargin

MB = 2**20


def assert_same_optimum(found, expected):
    assert found.objective == pytest.approx(expected.objective, rel=1e-8, abs=1e-8)
    assert_allclose(found.gradient, expected.gradient, atol=1e-4, rtol=1e-7)


@pytest.mark.parametrize(
    "name, n, d, classes, form, options, method",
    [
        ("SVC", 3000, 8, 2, np.asarray, {}, "shards"),
        ("SVC", 1000, 4, 2, np.asarray, {"C": 1e6, "gamma": 0.05}, "newton_steps"),
        ("SVC", 1500, COSTLY, 2, np.asarray, {"cache_size": 1}, "row_cache"),
        ("SVC", 1500, COSTLY, 4, np.asarray, {}, "class_store"),
        ("SVC", 1500, COSTLY, 4, sp.csr_array, {"cache_size": 1}, "row_cache"),
        ("SVC", 1200, 8, 3, np.asarray, {"probability": True, "random_state": 0}, "shards"),
        ("SVC", 1200, 8, 30, np.asarray, {"probability": True, "random_state": 0}, "class_blocks"),
        ("SVC", 6000, 40, 2, np.asarray, {"kernel": "linear"}, "linear_start"),
        ("SVC", 800, 500, 2, sp.csr_array, {"kernel": "linear"}, "linear_start"),
        ("SVC", 1000, 4, 2, lambda X: rbf(X, X), {"kernel": "precomputed"}, "small_problem"),
        ("SVC", 2000, 4, 2, lambda X: rbf(X, X), {"kernel": "precomputed"}, "shards"),
        ("NuSVC", 2000, 8, 2, np.float32, {"kernel": "poly"}, "sampled_start"),
        ("SVR", 2000, 8, 5, sp.csr_array, {}, "shards"),
        ("NuSVR", 1000, COSTLY, 5, np.asarray, {}, "row_cache"),
        ("OneClassSVM", 3000, 8, 1, np.asarray, {}, "sampled_start"),
    ],
)
def test_the_model_is_the_same_for_any_thread_count(name, n, d, classes, form, options, method):
    X, y = blobs(n, classes, d, apart=2 / np.sqrt(d))
    X = form(X)
    with takes(method):
        one, *others = (getattr(widemargin, name)(n_jobs=n_jobs, **options).fit(X, y) for n_jobs in (1, 2, 5, 32))
    for other in others:
        assert_same_model(other, one)
        assert_array_equal(scores(other, X), scores(one, X))


@settings(max_examples=settings().max_examples // 3)
@given(duals(LARGE, features=(COSTLY,), kernels=("rbf", "poly")))
@pytest.mark.slow_with_sanitizer
def test_the_optimum_is_the_same_for_any_cache_size(dual):
    expected = dual.certified(1e-8)
    row = 4 * (len(dual.p) + 16) / MB
    for cache_size in (1e-9, 2 * row, 4 * row, 100 * row):
        assert_same_optimum(dual.certified(1e-8, cache_size=cache_size), expected)


@pytest.mark.parametrize("kernel", ["rbf", lambda A, B: rbf(A, B, 0.01)], ids=["native", "callable"])
def test_a_larger_cache_computes_fewer_values(kernel):
    dual = classification(*blobs(1200, d=COSTLY, apart=0.2), 10.0, kernel=kernel, gamma=0.01)
    none, some, ample = (dual.solve(cache_size=size, exact_gradient=False) for size in (1e-9, 3, 200))
    assert none.cache_hits == 0 < some.cache_hits
    assert none.kernel_values > some.kernel_values > ample.kernel_values


@pytest.mark.parametrize("cache_size", [0.01, 1, 200])
def test_pairs_that_share_a_cache_reach_their_optima(cache_size):
    X, y = blobs(1200, classes=4, d=COSTLY, apart=0.2)
    with takes("class_store" if cache_size >= 1 else "shards"):
        assert audit(widemargin.SVC(cache_size=cache_size).fit(X, y), X, y) <= 1e-3


@settings(max_examples=settings().max_examples // 2)
@given(duals(LARGE, features=(2, 5, COSTLY)))
def test_the_optimum_is_the_same_without_shrinking_and_in_the_other_format(dual):
    expected = dual.certified(1e-8)
    assert_same_optimum(dual.certified(1e-8, shrinking=False), expected)
    other = dense(dual.X) if sp.issparse(dual.X) else sp.csr_array(dual.X)
    assert_same_optimum(replace(dual, X=other).certified(1e-8), expected)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array], ids=["dense", "sparse"])
def test_shrinking_keeps_the_optimum_and_saves_work(form):
    work = np.zeros(2)
    for seed in range(3):
        X, y = blobs(2000, d=3, apart=1.5, seed=seed)
        dual = classification(form(X), y, 300.0, kernel="rbf", gamma=1.0)
        with switched_off("pruning", "row_cache"):
            with takes("shrinking"):
                on = dual.certified(1e-8)
            with takes(avoids=["shrinking", "partial_pricing"]):
                off = dual.certified(1e-8, shrinking=False)
        assert_same_optimum(on, off)
        work += on.kernel_values, off.kernel_values
    assert work[0] < 0.95 * work[1]


def test_cached_rows_stay_right_when_they_shrink():
    X, y = blobs(2000, d=3, apart=1.5)
    dual = classification(widened(X), y, 300.0, kernel="rbf", gamma=1.0)
    with switched_off("pruning"), takes("shrinking", "row_cache"):
        on = dual.certified(1e-8, cache_size=0.5)
    assert_same_optimum(on, dual.certified(1e-8, shrinking=False))


def unaligned(X):
    shifted = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    shifted[:] = X
    return shifted


LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, 0).repeat(3, 1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda X: np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape),
    "swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("kernel, d", [("rbf", 1), ("rbf", 7), ("rbf", COSTLY), ("linear", 7), ("precomputed", 7)])
@pytest.mark.parametrize("n", [50, 450])
def test_equal_numbers_give_the_same_model_in_any_type_and_layout(n, kernel, d):
    X, y = blobs(n, d=d, apart=1 / np.sqrt(d))
    X = dense(np.float32(rbf(X, X) if kernel == "precomputed" else X))
    fit = lambda data: widemargin.SVC(kernel=kernel, gamma=1 / d).fit(data, y).decision_function(data)  # noqa: E731
    expected = fit(X)
    for dtype in (np.float32, np.float64):
        for name, layout in LAYOUTS.items():
            assert_array_equal(fit(layout(X.astype(dtype))), expected, f"{name} {dtype}")


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_empty_sparse_columns_cost_nothing(kernel):
    X, y = blobs(500, d=6, apart=1)
    narrow = sp.csr_array(X * (np.abs(X) > 1))  # some rows are empty too
    wide = sp.csr_array((narrow.data, narrow.indices * 400_000_000, narrow.indptr), shape=(500, 2**31 - 1))
    found, expected = (classification(A, y, kernel=kernel, gamma=0.2).solve(tol=1e-8) for A in (wide, narrow))
    assert_same_optimum(found, expected)


def with_instruction_set(name, code, data=b""):
    environment = os.environ | {"WIDEMARGIN_ISA": name}
    return subprocess.run([sys.executable, "-c", code], input=data, capture_output=True, env=environment)


FIT_AND_PREDICT = """
import pickle, sys
from widemargin._native import _widemargin
jobs = [(m.fit(X, y), m.decision_function(X), m.predict(X)) for m, X, y in pickle.load(sys.stdin.buffer)]
pickle.dump((_widemargin.instruction_set(), jobs), sys.stdout.buffer)
"""


@pytest.mark.parametrize("name", _widemargin.supported_instruction_sets())
def test_every_instruction_set_fits_and_predicts_rightly(name):
    jobs = []
    for kernel, gamma in [("rbf", 1), ("rbf", 300), ("linear", 1), ("poly", 1), ("sigmoid", 0.1)]:
        for n, d, form in [(37, 3, np.asarray), (451, 5, np.asarray), (403, 97, np.asarray), (451, 9, sp.csr_array)]:
            X, y = blobs(n, d=d, apart=2 / np.sqrt(d))
            jobs.append((widemargin.SVC(kernel=kernel, gamma=gamma / d, tol=1e-7), form(X * (X > -0.5)), y))
    child = with_instruction_set(name, FIT_AND_PREDICT, pickle.dumps(jobs))
    assert child.returncode == 0, child.stderr.decode()
    used, results = pickle.loads(child.stdout)
    assert used == name
    for (_, X, y), (model, found, labels) in zip(jobs, results, strict=True):
        K = model_gram(model, X, X)
        assert audit(model, X, y, K) <= 1e-7
        assert_allclose(found, K[:, model.support_] @ dense(model.dual_coef_)[0] + model.intercept_, atol=1e-10)
        assert_array_equal(labels, found >= 0)


def test_an_unknown_instruction_set_is_refused():
    child = with_instruction_set("mmx", "from widemargin import solve_dual")
    assert b"WIDEMARGIN_ISA='mmx' is not available on this CPU; choose from" in child.stderr
