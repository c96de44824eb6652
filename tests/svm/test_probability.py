from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, rbf
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

import widemargin as wm
from widemargin._svm import training
from widemargin._svm.model import Model
from widemargin._svm.probability import Calibration


def classes_of(sizes, apart=2, seed=0):
    y = np.repeat(range(len(sizes)), sizes)
    return np.random.RandomState(seed).randn(len(y), 4) + apart * y[:, None], y


@pytest.mark.parametrize("cls", [wm.SVC, wm.NuSVC])
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_come_close_to_the_true_ones(cls, classes):
    X, y = blobs(1800, classes, apart=1.5)
    truth = softmax(-0.5 * ((X[900:, None] - 1.5 * np.arange(classes)[:, None]) ** 2).sum(axis=2), axis=1)
    model = cls(probability=True, gamma=0.1, random_state=0).fit(X[:900], y[:900])
    found = model.predict_proba(X[900:])
    assert log_loss(y[900:], found) < log_loss(y[900:], truth) + 0.05
    assert_allclose(found.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(X[900:])), found)


def test_the_sigmoid_is_fitted_on_scores_that_were_held_out():
    X, y = blobs(200, d=20, apart=0)
    model = wm.SVC(C=100, probability=True, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert_allclose(model.predict_proba(X), 0.5, atol=0.2)


@pytest.mark.parametrize("seed", range(6))
def test_probability_rises_with_the_score_even_on_noise(seed):
    X, y = blobs(40, d=20, apart=0, seed=seed)
    model = wm.SVC(probability=True, random_state=seed).fit(X, y)
    _, order = np.unique(model.decision_function(X).round(9), return_index=True)  # free vectors tie
    assert (np.diff(model.predict_proba(X)[order, 1]) > 0).all()


@pytest.mark.parametrize("rows, apart, C", [(200, 1, 1), (30, 4, 1), (500, 1, 1e-4), (60, 1, 100)])
def test_the_sigmoid_has_the_greatest_likelihood(rows, apart, C, monkeypatch):
    X, y = blobs(rows, apart=apart)
    w, side = np.random.RandomState(0).randint(1, 4, rows) * 1.0, y == 0
    monkeypatch.setattr(training, "calibration_of", lambda *_: Calibration(np.full(rows, -1), w, 0.5))  # no folds
    model = wm.SVC(C=C, probability=True).fit(X, y)
    scores = -model.decision_function(X)
    above, below = w[side].sum() / w.mean(), w[~side].sum() / w.mean()
    target = np.where(side, (above + 0.5) / (above + 1), 0.5 / (below + 1))

    def loss(ab):
        z = ab[0] * (scores - scores.mean()) / scores.std() + ab[1]
        return w @ (target * np.logaddexp(0, z) + (1 - target) * np.logaddexp(0, -z))

    A, B = model.probA_[0], model.probB_[0]
    assert_allclose([A * scores.std(), B + A * scores.mean()], minimize(loss, [0, 0], tol=1e-14).x, atol=5e-3)


@pytest.mark.parametrize("classes", [3, 5, 40])
def test_coupling_recovers_probabilities_that_the_pairs_agree_on(classes):
    truth = np.random.RandomState(0).dirichlet(np.full(classes, 3), 20)
    first, second = np.triu_indices(classes, 1)
    identity, zeros = np.eye(classes), np.zeros(len(first))
    arrays = np.arange(classes), identity, np.ones(classes, int), np.ones((classes - 1, classes)), zeros
    differences = Model(wm.kernels.Linear(), *arrays, primal_weights=identity[first] - identity[second])
    assert_allclose(differences.probabilities(np.log(truth), 1, zeros - 1, zeros), truth, atol=1e-9)


def test_only_the_seed_decides_the_probabilities():
    X, y = blobs(240, classes=6)

    def fit(seed, n_jobs=None):
        return wm.SVC(probability=True, random_state=seed, n_jobs=n_jobs).fit(X, y).predict_proba(X).tobytes()

    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(fit, [0] * 6)) == {fit(0, n_jobs=1)} != {fit(1)}


def test_a_heavily_regularised_model_is_not_overconfident():
    # Every coefficient is at its bound, so the scores grow with the number of rows, which a fold has fewer of.
    X, y = blobs(4000, apart=1)
    model = wm.SVC(C=1e-4, kernel="linear", probability=True, random_state=0).fit(X[:1000], y[:1000])
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, expit(X.sum(axis=1) - 1)) + 0.02


@pytest.mark.parametrize("sizes", [(15, 15), (16, 16), (51, 51), (13, 22), (16, 17, 18)])
@pytest.mark.parametrize("C", [1e-2, 1e-6])
def test_a_weak_fit_is_calibrated_whatever_the_folds_biases(sizes, C):
    X, y = classes_of(sizes)
    fresh, truth = classes_of(10 * np.array(sizes), seed=1)
    model = wm.SVC(C=C, probability=True, random_state=0).fit(X, y)
    assert log_loss(truth, model.predict_proba(fresh)) < 0.25


def test_a_rare_class_among_many_features_gets_its_share():
    shares = []
    for seed in range(4):
        X, y = make_classification(700, 500, n_informative=10, class_sep=2, weights=[0.9], flip_y=0, random_state=seed)
        model = wm.SVC(probability=True, random_state=seed).fit(X[:200], y[:200])
        shares.append(model.predict_proba(X[200:])[:, 1].mean() / y[:200].mean())
    assert np.mean(shares) == pytest.approx(1, abs=0.2)


def test_the_doubt_of_many_small_classes_does_not_add_up():
    X, y = classes_of([6] * 12, apart=5)
    model = wm.SVC(kernel="linear", probability=True, random_state=0).fit(X, y)
    assert model.predict_proba(X)[range(len(y)), y].mean() > 0.8


def test_a_wild_row_does_not_move_its_folds_scores():
    X, y = blobs(200, apart=2)
    plain, disturbed = (wm.SVC(kernel="linear", probability=True, random_state=0) for _ in range(2))
    plain.fit(X, y)
    disturbed.fit(np.r_[X, np.full_like(X[:1], 1e6)], np.r_[y, 1], np.r_[np.ones(200), 1e-12])
    assert log_loss(y, disturbed.predict_proba(X)) < log_loss(y, plain.predict_proba(X)) + 0.02


@pytest.mark.parametrize("model, spread", [(wm.SVC(), 0), (wm.SVC(kernel="linear"), 0), (wm.SVC(gamma=1e6), 1)])
def test_scores_that_say_nothing_give_the_classes_shares(model, spread):
    X, y = classes_of((61, 19))
    model.set_params(probability=True, random_state=0).fit(1 + spread * X, y)
    assert_allclose(model.predict_proba(1 + spread * (X + 0.1))[:, 1], y.mean(), atol=0.02)


@pytest.mark.parametrize("classes, most_fits", [(2, 3.5), (20, 3)])
def test_calibration_changes_no_score_and_reuses_the_fit(classes, most_fits):
    X, y = blobs(2000, classes, 5, apart=0.67)
    plain, calibrated = (wm.SVC(probability=flag, random_state=0).fit(X, y) for flag in (False, True))
    assert_array_equal(calibrated.decision_function(X), plain.decision_function(X))
    assert calibrated.n_kernel_values_ <= most_fits * plain.n_kernel_values_


@pytest.mark.parametrize("model", [wm.SVC(), wm.SVC(C=np.inf), wm.SVC(kernel=rbf), wm.NuSVC(nu=0.1)], ids=repr)
@pytest.mark.parametrize("sizes", [(1, 1), (1, 9), (2, 2), (1, 1, 1), (2, 3, 1)])
def test_classes_smaller_than_the_folds_are_ranked_first_on_their_own_rows(model, sizes):
    X, y = classes_of(sizes, apart=9)
    found = model.set_params(probability=True, random_state=0).fit(X, y).predict_proba(X)
    assert (found > 0).all()
    assert_array_equal(found.argmax(axis=1), y)
    assert_allclose(found.sum(axis=1), 1)


@pytest.mark.parametrize("off", [False, "deprecated"])
def test_probabilities_exist_only_when_asked_for(off):
    X, y = blobs()
    model = wm.SVC(probability=off).fit(X, y)
    assert not hasattr(model, "predict_proba") and not hasattr(model, "predict_log_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)
