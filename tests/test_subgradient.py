"""SubgradientSVC against the exact optimum, and against its objective written out in NumPy."""

import _thread
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from widemargin import SVC, SubgradientSVC, load


def noisy(n=2000, d=12, density=1.0, seed=0):
    """Two overlapping classes of unequal size."""
    rng = np.random.default_rng(seed)
    X = rng.normal(0.5, 1, (n, d)) * (rng.random((n, d)) < density)
    scores = scale(X @ rng.normal(size=d))
    return X, (scores + 0.5 * rng.normal(size=n) > 0.4).astype(int)


def objective(model, X, y, weights=1.0, output=0):
    w = sp.csr_array(model.coef_).toarray()[output]
    margins = np.where(y, 1, -1) * (X @ w + model.intercept_[output])
    return w @ w / 2 + model.C * np.sum(weights * np.maximum(1 - margins, 0))


def excess(model, X, y, weights=None, output=0):
    """How far the objective is above the optimum, as a share of it."""
    exact = SVC(kernel="linear", C=model.C, tol=1e-6).fit(X, y, weights)
    weights = 1.0 if weights is None else weights
    return objective(model, X, y, weights, output) / objective(exact, X, y, weights) - 1


def stream(model, X, y, epochs, size=250, weights=None, **options):
    for _ in range(epochs):
        for first in range(0, len(y), size):
            chunk = slice(first, first + size)
            model.partial_fit(X[chunk], y[chunk], np.unique(y), None if weights is None else weights[chunk], **options)
    return model


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([SubgradientSVC()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("batch_size", [1, 32, 700, 10**6])
@pytest.mark.parametrize("C", [1e-3, 1, 100])
def test_c_means_the_same_at_any_batch_size(C, batch_size):
    X, y = noisy()
    assert -1e-6 < excess(SubgradientSVC(C=C, batch_size=batch_size).fit(X, y), X, y) < 0.01


def test_defaults_on_real_data():
    X, y = load_breast_cancer(return_X_y=True)
    assert excess(SubgradientSVC().fit(scale(X), y), scale(X), y) < 0.01


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_unscaled_constant_and_empty_features(form):
    X, y = noisy()
    X = np.c_[X * np.logspace(-3, 3, X.shape[1]), np.full(len(y), 0.1), np.zeros(len(y))]
    model = SubgradientSVC().fit(form(X), y)
    assert excess(model, X, y) < 0.01
    assert_allclose(model.coef_[0, -2:], 0, atol=1e-6)


@pytest.mark.parametrize("offset", [2, 1e7])
def test_the_bias_is_not_penalised(offset):
    X, y = noisy()
    near, far = (SubgradientSVC(max_epochs=10).fit(X + shift, y) for shift in (0, offset))
    assert_allclose(far.decision_function(X + offset), near.decision_function(X), atol=1e-4)


def test_sparse_features_far_from_zero():
    X, y = noisy(n=1000, d=60, density=0.1)
    far = sp.csr_array(np.c_[X[:, 0] + 1e6, X[:, 1:], np.full(len(y), 1e6 / 3)])
    model = SubgradientSVC(C=0.1, batch_size=1).fit(far, y)
    assert objective(model, far, y) < 1.01 * objective(SVC(kernel="linear", C=0.1).fit(X, y), X, y)


def with_outliers(kind):
    X, y = noisy(n=600, density=0.5)
    rng = np.random.default_rng(1)
    if kind == "cells":  # in one class, or the optimum itself could use no feature
        X[(rng.random(X.shape) < 0.01) & (y == 0)[:, None]] = -9999
    elif kind == "rows":
        X[::100] = 9999
    elif kind == "tails":
        X[::10] *= np.exp(4 * rng.normal(size=(60, 1)))
    elif kind == "timestamps":  # which are zero where they are missing
        X = np.c_[X, (1.7e9 + 1e6 * (rng.normal(size=600) + y)) * (rng.random(600) > 0.02)]
    return X, y


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kind", ["cells", "rows", "tails"])
@pytest.mark.filterwarnings("ignore:Solver stalled")  # the exact model's, short of a tol that is finer than needed
def test_outliers_do_not_keep_a_fit_from_the_optimum(kind, form):
    X, y = with_outliers(kind)
    assert excess(SubgradientSVC().fit(form(X), y), X, y) < 0.03


def test_a_code_for_missing_values_in_both_classes():
    X, y = load_breast_cancer(return_X_y=True)
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.01, -9999, scale(X))
    assert excess(SubgradientSVC().fit(X, y), X, y) < 0.1


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_raw_timestamps_with_gaps(form):
    X, y = with_outliers("timestamps")
    dated = X[:, -1] > 0
    X, y = X[dated | (y == 0)], y[dated | (y == 0)]
    model = SubgradientSVC().fit(form(X), y)
    rescaled = np.c_[X[:, :-1], (X[:, -1] - 1.7e9) / 1e6]
    assert model.loss_curve_[-1] < 1.03 * objective(SVC(kernel="linear").fit(rescaled, y), rescaled, y)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("size", [5, 100])
@pytest.mark.parametrize("kind", ["cells", "rows", "tails"])
def test_outliers_do_not_stall_a_stream(kind, size, form):
    X, y = with_outliers(kind)
    model = SubgradientSVC().partial_fit(form(X[:100]), y[:100], [0, 1], n_samples=len(y))
    assert stream(model, form(X), y, 1, size).score(X, y) > SVC(kernel="linear").fit(X, y).score(X, y) - 0.04


def test_a_rare_feature_that_starts_small_is_no_outlier():
    X, y = noisy(n=100)
    rare = np.zeros(100)
    rare[[0, 99]] = 1e-3, 1
    model = stream(SubgradientSVC(), np.c_[X, rare], y, epochs=1, size=50)
    assert model._state["variances"][-1] == pytest.approx(rare.var())


@pytest.mark.parametrize("read", [lambda path: pickle.loads(path.with_suffix(".pickle").read_bytes()), load])
def test_a_released_model_goes_on_learning(read):
    model = read(Path(__file__).parent / "files" / "release_0.1.0" / "subgradient_svc.wm")
    X = np.random.default_rng(0).normal(size=(500, model.n_features_in_))
    y = model.classes_[(X[:, 0] > 0).astype(int)]
    X[0, 1] = -9999
    for _ in range(20):
        model.partial_fit(X, y, n_samples=len(y))
    assert model.score(X, y) > 0.9


def test_wide_sparse_rows():
    X, y = noisy(n=600, d=3000, density=0.004)
    assert excess(SubgradientSVC(C=0.1, batch_size=4).fit(sp.csr_array(X), y), X, y) < 0.01


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_matrix, np.asfortranarray, np.float32])
@pytest.mark.parametrize("batch_size", [1, 32])
def test_the_form_of_the_data_changes_nothing(form, batch_size):
    X, y = noisy(n=500, d=60, density=0.1)
    X = X.astype(np.float32).astype(float)
    plain, other = (SubgradientSVC(batch_size=batch_size, max_epochs=5).fit(data, y) for data in (X, form(X)))
    assert_allclose(other.decision_function(form(X)), X @ plain.coef_[0] + plain.intercept_, atol=1e-8)


def test_the_loss_curve_is_the_whole_objective_after_each_epoch():
    X, y = noisy()
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    fits = [SubgradientSVC(C=3, max_epochs=epochs).fit(X, y, weights) for epochs in (1, 2, 3)]
    objectives = np.array([objective(fit, X, y, weights) for fit in fits])
    assert_allclose([fit.loss_curve_[-1] for fit in fits], objectives, rtol=1e-10)
    # Only the last epoch ends with the best intercept, which gains a little.
    gains = fits[-1].loss_curve_[:2] / objectives[:2] - 1
    assert (gains >= 0).all() and (gains < 1e-3).all()
    assert fits[-1].n_iter_ == 3


@pytest.mark.parametrize("unit, C", [(1e-2, 1), (1e-5, 1), (1, 1e-8)])
def test_the_intercept_does_not_swamp_small_scores(unit, C):
    y = np.arange(80) % 2
    X = unit * (np.random.default_rng(0).normal(size=(80, 5)) + y[:, None])
    exact = SVC(kernel="linear", C=C).fit(X, y).decision_function(X)
    assert_allclose(SubgradientSVC(C=C).fit(X, y).decision_function(X), exact, atol=0.02 * np.abs(exact).max())


def test_weights_multiply_c():
    X, y = noisy()
    weights = np.random.default_rng(1).uniform(-0.01, 0.03, len(y))
    model = SubgradientSVC(class_weight={1: 5}).fit(X, y, weights)
    assert excess(model, X, y, np.maximum(weights, 0) * np.where(y, 5, 1)) < 0.01


def test_many_classes_are_one_vs_rest():
    X, y = load_wine(return_X_y=True)
    X, names = scale(X), np.array(["a", "b", "c"])[y]
    model = SubgradientSVC(C=0.1).fit(X, names)
    assert all(excess(model, X, y == k, output=k) < 0.01 for k in range(3))
    assert model.loss_curve_[-1] == pytest.approx(sum(objective(model, X, y == k, output=k) for k in range(3)))
    assert_array_equal(model.predict(X), model.classes_[(X @ model.coef_.T + model.intercept_).argmax(axis=1)])


def test_threads_and_batches_change_no_bit():
    X, _ = noisy(n=5000, d=40)
    y = X[:, :5].argmax(axis=1)
    one, three = (SubgradientSVC(max_epochs=3, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert_array_equal(one.decision_function(X), three.decision_function(X))
    assert_array_equal(one.decision_function(X[7:8]), one.decision_function(X)[7:8])
    assert not np.array_equal(one.coef_, SubgradientSVC(max_epochs=3, random_state=1).fit(X, y).coef_)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("C", [1e-3, 1])
def test_a_stream_reaches_the_optimum_of_the_whole_data(C, form):
    X, y = noisy(density=0.5)
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    model = stream(SubgradientSVC(C=C), form(X), y, epochs=10, weights=weights, n_samples=len(y))
    assert excess(model, X, y, weights) < 0.01
    assert np.mean(model.loss_curve_[-8:]) == pytest.approx(objective(model, X, y, weights), rel=0.01)


def test_a_stream_of_unknown_length_counts_the_rows_so_far():
    X, y = noisy(n=10_000)
    assert excess(stream(SubgradientSVC(C=1e-3), X, y, epochs=1), X, y) < 0.05
    assert excess(stream(SubgradientSVC(C=1e-3), X, y, epochs=1, n_samples=250), X, y) > 0.2


def test_a_stream_may_start_with_one_row_and_resume_from_a_pickle():
    X, y = noisy()
    model = SubgradientSVC(C=0.01).partial_fit(X[:1], y[:1], classes=[0, 1], n_samples=len(y))
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(stream(restored, X, y, epochs=5).coef_, stream(model, X, y, epochs=5).coef_)
    assert excess(model, X, y) < 0.01


def test_partial_fit_continues_fit_and_fit_starts_afresh():
    X, y = noisy()
    model = SubgradientSVC(max_epochs=2).fit(X, y).partial_fit(X, y, n_samples=len(y))
    assert_allclose(model.loss_curve_[-1], SubgradientSVC(max_epochs=3).fit(X, y).loss_curve_[-1], rtol=0.01)
    assert model.n_iter_ == 3
    assert_array_equal(model.fit(X, y).coef_, SubgradientSVC(max_epochs=2).fit(X, y).coef_)


def test_a_fit_that_does_not_settle_warns():
    X, y = noisy(n=40, d=3)
    with pytest.warns(ConvergenceWarning, match="had not settled"):
        SubgradientSVC(learning_rate=1e-4).fit(X, y)


@pytest.mark.parametrize(
    "bad", [{"C": np.inf}, {"batch_size": 0}, {"batch_size": 2.5}, {"learning_rate": 0}, {"max_epochs": 0}]
)
def test_bad_parameters(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        SubgradientSVC(**bad).fit(*noisy(n=20))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classes": [0, 1, 2]}, "not the same"),
        ({"y": np.full(50, 7)}, r"labels \[7\]"),
        ({"n_samples": 49}, "whole data"),
        ({"n_samples": 1e3}, "n_samples"),
        ({"X": np.ones((50, 2))}, "2 features"),
        ({"X": noisy(n=50)[0] * 1e200}, "overflowed"),
    ],
)
def test_a_refused_chunk_loses_nothing(change, message):
    X, y = noisy(n=50)
    model = SubgradientSVC().partial_fit(X, y, [0, 1], n_samples=100)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(**{"X": X, "y": y} | change)
    assert pickle.dumps(model) == before


def test_what_a_stream_cannot_know():
    X, y = noisy(n=50)
    with pytest.raises(ValueError, match="classes must be passed"):
        SubgradientSVC().partial_fit(X, y)
    with pytest.raises(ValueError, match="balanced"):
        SubgradientSVC(class_weight="balanced").partial_fit(X, y, [0, 1])


@pytest.mark.parametrize("classes", [2, 5])
def test_ctrl_c_stops_a_fit_and_keeps_the_last_model(classes):
    X, _ = noisy(n=5000)
    y = X[:, :classes].argmax(axis=1)
    model = SubgradientSVC(max_epochs=1, n_jobs=2).fit(X, y)
    before = model.decision_function(X)
    # The timer's thread runs only if the fit releases the GIL.
    timer = threading.Timer(0.2, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.set_params(max_epochs=10**12).fit(X, y)
    timer.join()
    assert_array_equal(model.decision_function(X), before)
    assert model.n_iter_ == 1
