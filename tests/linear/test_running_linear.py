"""The forms of input, threads, limits, memory and prediction of LinearSVC and LinearSVR."""

import _thread
import subprocess
import sys
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from linear_models import MODELS, assert_certified, noisy_classes, objective, weights_of
from numpy.testing import assert_allclose, assert_array_equal
from reference import dense
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm


def with_wide_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def with_split_entries(X):
    """Each entry as two halves, and each row's in descending order of column."""
    X = sp.csr_array(X[:, ::-1])
    return sp.csr_array((X.data.repeat(2) / 2, X.shape[1] - 1 - X.indices.repeat(2), 2 * X.indptr), shape=X.shape)


FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: X.astype(np.int64),
    "fortran": np.asfortranarray,
    "fortran float32": lambda X: np.asfortranarray(X, np.float32),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "frame": pd.DataFrame,
    "csr": sp.csr_array,
    "csr float32": lambda X: sp.csr_matrix(X, dtype=np.float32),
    "csr integers": lambda X: sp.csr_array(X, dtype=np.int64),
    "csc": sp.csc_array,
    "wide indices": with_wide_indices,
    "split entries": with_split_entries,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["squared hinge", "l1", "crammer-singer", "tube"])
def test_every_form_of_x_gives_the_same_model(name, form):
    X, y = noisy_classes(150, 13, 5, density=0.3)
    X = np.rint(3 * X)
    plain, other = (clone(MODELS[name]).set_params(tol=1e-8).fit(each, y) for each in (X, FORMS[form](X)))
    assert objective(other, X, y) == pytest.approx(plain.objective_, rel=2e-8)
    assert_allclose(other.predict(FORMS[form](X)), other.predict(X), atol=1e-12)


@pytest.mark.parametrize("form", ["csr", "csr float32", "wide indices", "split entries"])
@pytest.mark.parametrize("density", [0.25, 0.9])
def test_only_a_nearly_full_sparse_x_is_copied(density, form):
    X, y = noisy_classes(150, 13, 3, density=density)
    X = np.rint(8 * X)
    with wm.record_route() as route:
        model = wm.LinearSVC(tol=1e-8).fit(FORMS[form](X), y)
    assert bool(route.counts["dense_copy"]) == (density > 2 / 3)
    assert objective(model, X, y) == pytest.approx(clone(model).fit(X, y).objective_, rel=2e-8)


@pytest.mark.parametrize("form", ["float32", "integers", "fortran", "strided"])
@pytest.mark.parametrize("density", [0, 0.1, 0.4])
def test_only_a_nearly_empty_dense_x_is_copied(density, form):
    rng = np.random.default_rng(0)
    X, y = rng.integers(1, 5, (150, 70)) * (rng.random((150, 70)) < density), np.arange(150) % 3
    with wm.record_route() as route:
        model = wm.LinearSVC(tol=1e-8).fit(FORMS[form](X), y)
    assert bool(route.counts["sparse_copy"]) == (density < 1 / 5)
    assert objective(model, X, y) == pytest.approx(clone(model).fit(sp.csr_array(X), y).objective_, rel=2e-8)


@pytest.mark.parametrize("form", ["float32", "fortran", "strided", "csr float32", "wide indices", "split entries"])
@pytest.mark.parametrize("d", [1, 4, 11])
@pytest.mark.parametrize("classes", [2, 3, 8, 43])
def test_scores_are_the_product_and_do_not_depend_on_the_batch(classes, d, form):
    X, y = np.random.default_rng(0).integers(-3, 4, (301, d)) / 2, np.arange(301) % classes
    model = wm.LinearSVC().fit(X, y)
    for order in "FC":
        model.coef_ = np.array(model.coef_, order=order)
        scores = model.decision_function(FORMS[form](X))
        assert_allclose(scores, np.squeeze(X @ model.coef_.T + model.intercept_), atol=1e-13)
        assert_array_equal(model.decision_function(FORMS[form](X[7:8]))[0], scores[7])
        assert_array_equal(model.predict(FORMS[form](X)), scores > 0 if classes == 2 else scores.argmax(axis=1))


@pytest.mark.parametrize("shape", [(12_000, 12, 2, 1.0), (900, 300, 2, 1.0), (1500, 1500, 6, 0.01)])
@pytest.mark.parametrize("name", ["squared hinge", "hinge", "l1", "crammer-singer"])
def test_threads_seeds_and_dual_do_not_change_the_model(name, shape):
    X, y = noisy_classes(*shape)
    X, model = X if shape[-1] == 1 else sp.csr_array(X), clone(MODELS[name]).set_params(C=0.1)
    other = clone(model).set_params(n_jobs=3, random_state=5, dual=name != "l1")
    assert_array_equal(weights_of(model.set_params(n_jobs=1).fit(X, y)), weights_of(other.fit(X, y)))


@pytest.mark.parametrize("shape, method", [((3000, 60, 5), "normal_matrix"), ((200, 600, 5), "gram_matrix")])
def test_threads_that_help_within_problems_do_not_change_the_model(shape, method):
    """There are more threads than classes, so the loops of several problems share them."""
    X, y = noisy_classes(*shape)
    X = X if method == "normal_matrix" else 50 * X + 300
    with wm.record_route() as route:
        many = wm.LinearSVC(loss="hinge", n_jobs=8).fit(X, y)
    assert route.counts[method] and route.seconds["semismooth_newton"] > 0
    assert_array_equal(weights_of(many), weights_of(wm.LinearSVC(loss="hinge", n_jobs=1).fit(X, y)))


@pytest.mark.parametrize("name", MODELS)
def test_a_warm_start_reaches_the_new_optimum(name):
    X, y = noisy_classes(300, 8, 3)
    model = clone(MODELS[name]).set_params(warm_start=True).fit(X, y)
    assert_certified(model.set_params(C=0.2).fit(X, y), X, y)
    if "squared" in model.loss and name != "crammer-singer":
        assert model.fit(X, y).n_iter_ == 0
    assert_certified(model.fit(X[:, :5], y), X[:, :5], y)


@pytest.mark.parametrize("name", MODELS)
def test_max_time_ends_the_fit_with_a_model(name):
    X, y = noisy_classes(300, 8, 3)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = clone(MODELS[name]).set_params(max_time=1e-9).fit(X, y)
    assert model.fit_status_ == 1 and model.objective_ == pytest.approx(objective(model, X, y))


@pytest.mark.parametrize("name", ["hinge", "l1", "crammer-singer"])
def test_ctrl_c_leaves_the_estimator_as_it_was(name):
    X, y = noisy_classes(4000, 500, 200)
    model, timer = clone(MODELS[name]).set_params(tol=1e-12, C=100.0), threading.Timer(0.1, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt), warnings.catch_warnings(action="ignore"):
        timer.start()
        model.fit(X, y)
    assert not hasattr(model, "coef_") and not hasattr(model, "classes_")


def test_the_progress_bar_ends_full(capsys):
    wm.LinearSVC(verbose=1).fit(*noisy_classes(50, 3, 4))
    assert "4/4 problems, gap" in capsys.readouterr().err


def test_sparsify_and_densify_keep_the_scores():
    X, y = noisy_classes(100, 20, 3)
    model = wm.LinearSVC("l1", C=0.05).fit(X, y)
    coef, scores = model.coef_, model.decision_function(X)
    assert model.sparsify().coef_.nnz == np.count_nonzero(coef) < coef.size
    for rows in X, sp.csr_array(X):
        assert_allclose(model.decision_function(rows), scores, atol=1e-13)
        assert_array_equal(model.predict(rows), scores.argmax(axis=1))
    assert_array_equal(model.densify().coef_, coef)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("value, words", [(np.nan, "contains NaN"), (np.inf, "contains infinity")])
def test_values_that_are_not_finite_are_refused_even_where_the_weight_is_zero(value, words, container):
    X, y = noisy_classes(50, 6, 5)
    model = wm.LinearSVC("l1", C=1e-4).fit(X, y)
    X[31, 5] = value
    for call in (lambda X: model.fit(X, y), model.predict, model.decision_function):
        with pytest.raises(ValueError, match=words):
            call(container(X))


@pytest.mark.parametrize("form", ["csr", "wide indices"])
@pytest.mark.parametrize("index", [-1, 6])
def test_an_index_out_of_range_is_refused(index, form):
    X, y = noisy_classes(50, 6)
    model, X = wm.LinearSVC().fit(X, y), FORMS[form](X)
    X.indices[40] = index
    for call in (lambda X: model.fit(X, y), model.predict):
        with pytest.raises(ValueError, match="out of range"):
            call(X)


@pytest.mark.parametrize("size", [1e-200, 1e30, 1e100, 1e200])
@pytest.mark.parametrize("name", MODELS)
def test_an_extreme_feature_ends_with_a_true_certificate_a_warning_or_an_error(name, size):
    X, y = noisy_classes(30, 2, 3)
    X[:, 0] *= size
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            model = clone(MODELS[name]).fit(X, y)
        except ValueError as error:
            assert size > 1 and "too large for float64" in str(error)
            return
    assert bool(caught) == bool(model.fit_status_)
    if not caught:
        assert objective(model, X, y) <= clone(model).fit(dense(X)[:, 1:], y).objective_ * (1 + model.tol)


@pytest.mark.no_sanitizer
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("rows", ["X", "sp.csr_array((X.ravel(), columns, np.arange(n + 1) * d), shape=(n, d))"])
def test_a_mapped_float32_x_is_not_copied(rows, tmp_path):
    script = f"""
import numpy as np, scipy.sparse as sp, widemargin as wm
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
n, d = 40_000, 100
X = np.memmap("X", np.float32, "w+", shape=(n, d))
np.random.default_rng(0).random(out=X, dtype=np.float32)
columns = np.tile(np.arange(d), n)
y, X, model = X[:, 0] > X[:, 1], {rows}, wm.LinearSVC(C=0.01, n_jobs=1)
before = peak()
model.fit(X, y).predict(X)
print((peak() - before) / (4 * n * d))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert float(done.stdout) < 0.7


def test_a_costly_newton_step_counts_as_several_iterations():
    X, y = noisy_classes(2200, 1900, density=0.02)
    X = sp.csr_array(X * np.geomspace(1, 1000, 1900))
    with wm.record_route() as route, pytest.warns(ConvergenceWarning, match="max_iter=60"):
        model = wm.LinearSVR(C=100, max_iter=60).fit(X, y)
    systems = sum(route.counts[name] for name in ("normal_matrix", "gram_matrix", "conjugate_gradients"))
    assert model.n_iter_ == 60 and 0 < systems < 15  # 30 of the iterations are left to Newton's method
