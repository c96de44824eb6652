"""`warm_start=True` saves work, and never changes the optimum."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import audit, blobs, scores
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM, load, save

every_model = pytest.mark.parametrize(
    ("model", "classes"),
    [(SVC(), 2), (SVC(), 3), (NuSVC(nu=0.7), 2), (NuSVC(nu=0.7), 3), (SVR(), 2), (NuSVR(), 2), (OneClassSVM(), 2)],
    ids=str,
)
both_sizes = pytest.mark.parametrize("n", [120, 900])


def problem(model, n, classes=2, seed=0):
    X, y = blobs(n, classes, d=3, apart=1.0, seed=seed)
    return clone(model).set_params(gamma=0.5, warm_start=True), X, y + np.sin(X[:, 0]) if is_regressor(model) else y


def steps(model):
    return int(np.sum(model.n_iter_))


@every_model
@both_sizes
def test_a_stopped_fit_resumes(model, classes, n):
    model, X, y = problem(model, n, classes)
    cold = clone(model).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="warm_start=True"):
        model.set_params(max_iter=int(np.max(cold.n_iter_)) * 3 // 5).fit(X, y)
    model = pickle.loads(pickle.dumps(model)).set_params(max_iter=-1).fit(X, y)
    assert model.fit_status_ == 0
    assert steps(model) < steps(cold)
    assert_allclose(scores(model, X), scores(cold, X), atol=1e-2)


@every_model
@both_sizes
def test_a_finished_fit_has_nothing_left_to_do(model, classes, n):
    model, X, y = problem(model, n, classes)
    model.set_params(tol=1e-5).fit(X, y)
    assert steps(model.set_params(tol=1e-3).fit(X, y)) == 0


@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), SVR(), NuSVR()], ids=str)
@both_sizes
def test_C_may_rise_and_fall(model, n):
    model, X, y = problem(model, n)
    for C in (1, 30, 0.1, 0.3):
        assert audit(model.set_params(C=C).fit(X, y), X, y) <= 1e-3


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_nearby_C_takes_fewer_steps(form):
    model, X, y = problem(SVC(C=0.1), 900)
    model.fit(form(X), y).set_params(C=0.12).fit(form(X), y)
    assert steps(model) < 0.7 * steps(clone(model).fit(form(X), y))


def test_to_and_from_the_hard_margin():
    model, X, y = problem(SVC(), 60)
    for C in (1, np.inf, 1):
        assert audit(model.set_params(C=C, gamma=5).fit(X, y), X, y) <= 1e-3


@every_model
@pytest.mark.parametrize(("n", "more_classes"), [(120, 0), (121, 0), (120, 1)])
def test_other_data_gets_its_own_optimum(model, classes, n, more_classes):
    model, X, y = problem(model, 120, classes)
    model.set_params(tol=1e-8).fit(X, y)
    _, X, y = problem(model, n, classes + more_classes, seed=1)
    X, y, weights = X[::-1], y[::-1], np.arange(n) % 5
    assert_allclose(scores(model.fit(X, y, weights), X), scores(clone(model).fit(X, y, weights), X), atol=1e-5)


ROWS_NOW = {
    "more": np.arange(900),
    "fewer": np.arange(20, 880),
    "window": np.arange(20, 900),
    "shuffled": np.random.default_rng(0).permutation(890),
    "copies": np.r_[5:880, :10],
}


@every_model
@pytest.mark.parametrize("change", ROWS_NOW)
def test_support_vectors_are_found_among_rows_that_come_and_go(model, classes, change):
    model, X, y = problem(model, 900, classes)
    rows = ROWS_NOW[change]
    form = sp.csr_array if change == "window" else np.asarray
    model.fit(form(X[:880]), y[:880]).fit(form(X[rows]), y[rows])
    assert audit(model, X[rows], y[rows]) <= 1e-3


@pytest.mark.parametrize("model", [SVC(), SVR(), OneClassSVM()], ids=str)
def test_a_shuffle_leaves_nothing_to_do_and_other_rows_start_from_zero(model):
    model, X, y = problem(model, 300)
    X, y = np.r_[X, X[:50]], np.r_[y, y[:50]]
    order = np.random.default_rng(0).permutation(350)
    assert steps(model.set_params(tol=1e-5).fit(X, y).set_params(tol=1e-3).fit(X[order], y[order])) == 0
    assert_array_equal(model.fit(X + 0.1, y).dual_coef_, clone(model).fit(X + 0.1, y).dual_coef_)


def test_it_is_off_by_default():
    X, y = blobs(apart=1.0)
    assert_array_equal(SVC(C=5).fit(X, y).set_params(C=1).fit(X, y).dual_coef_, SVC().fit(X, y).dual_coef_)


@pytest.mark.filterwarnings("ignore:.*max_time:sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("model", [SVC(C=30), NuSVC(nu=0.45), NuSVR(C=10)], ids=str)
def test_a_fit_in_saved_stages_ends_certified(model, tmp_path):
    model, X, y = problem(model, 2000)
    for seconds in 1e-5 * 2.0 ** np.arange(30):
        save(model.set_params(max_time=seconds).fit(X, y), tmp_path / "model.wm")
        model = load(tmp_path / "model.wm")
        if model.fit_status_ == 0:
            break
        assert np.isfinite(scores(model, X)).all() and model.kkt_violation_ > 0
    assert seconds > 1e-5 and audit(model, X, y) <= 1e-3
