import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, rbf
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

import widemargin as wm
from widemargin import svmutil
from widemargin._svm import targets
from widemargin._svm.model import Model
from widemargin._svm.probability import Calibration, calibration_of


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
    w, side = np.random.RandomState(0).choice([1.0, 2.0, 3.0, 3.0, 3.0], rows), y == 0  # too many 3s to be trimmed
    monkeypatch.setattr(targets, "calibration_of", lambda *_: Calibration(np.full(rows, -1), w, 0.5))  # no folds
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
    for seed in range(12):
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


def noisy_sum(rows, classes=2, d=5, seed=0):
    """The class is a quantile of the first two features' sum, with noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, d))
    sums = X[:, 0] + X[:, 1] + 0.6 * rng.normal(size=rows)
    return X, np.digitize(sums, np.quantile(sums, np.arange(1, classes) / classes))


def calibrated(X, y, weights=None, **parameters):
    return wm.SVC(probability=True, random_state=0, **parameters).fit(X, y, weights)


def excess_loss(model, X, y):
    """The worst pair's log loss, less that of a logistic regression on its scores and the very rows that judge it."""
    scores = model.set_params(decision_function_shape="ovo").decision_function(X)
    scores = -scores[:, None] if scores.ndim == 1 else scores
    excess = []
    for pair, (first, second) in enumerate(combinations(model.classes_, 2)):
        rows = np.isin(y, (first, second))
        own, is_first = scores[rows, pair, None], y[rows] == first
        best = LogisticRegression(C=1e6).fit(scale(own), is_first).predict_proba(scale(own))
        found = expit(-model.probA_[pair] * own - model.probB_[pair])
        excess.append(log_loss(is_first, found) - log_loss(is_first, best))
    return max(excess)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("cells", [[9999], [-9999], [-999999], [3e4, -2e4, 1e4]], ids=str)
def test_wild_cells_leave_the_scores_well_calibrated(kernel, classes, cells):
    X, y = noisy_sum(1600, classes)
    X[np.flatnonzero(y == classes - 1)[: len(cells)], range(len(cells))] = cells
    own = {"gamma": 0.2, "degree": 2, "coef0": 1} if kernel == "poly" else {}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # of values too large to certify
        model = calibrated(X[:600], y[:600], kernel=kernel, max_iter=20_000, **own)
    assert excess_loss(model, X[600:], y[600:]) < 0.08


def test_a_code_in_most_rows_of_a_class_does_not_flatten_the_others():
    X, y = noisy_sum(400)
    X[np.flatnonzero(y == 0)[:120], 0] = -999999
    model, clean = calibrated(X, y, kernel="linear"), X[:, 0] > -1e5
    assert excess_loss(model, X[clean], y[clean]) < 0.03


@pytest.mark.parametrize("wrong", [0, 1])
def test_a_few_coded_rows_do_not_make_a_weak_model_sure(wrong):
    X, y = (
        np.random.default_rng(0).normal(size=(54, 5)),
        np.r_[np.ones(wrong), np.zeros(7 - wrong), np.arange(47) % 3 > 0],
    )
    X[:7, 0] = -999999
    assert calibrated(100 * X, y, C=10, gamma=1e-14).predict_proba(100 * X[:1]).min() > 0.01


def test_outliers_that_are_often_wrong_are_not_trusted():
    X, y = noisy_sum(1400)
    flagged = np.random.default_rng(1).random(1400) < 0.2
    y = np.where(flagged, np.arange(1400) % 3 > 0, X[:, 0] > 0.8)
    X = np.c_[1e-2 * X, flagged]
    model = calibrated(X[:400], y[:400], kernel="linear")
    assert log_loss(y[400:], model.predict_proba(X[400:])) < log_loss(y[400:], np.full(1000, y.mean()))


FORMS = {
    "dense": lambda X, gamma: (X, {"gamma": gamma}),
    "float32": lambda X, gamma: (X.astype(np.float32), {"gamma": gamma}),
    "sparse": lambda X, gamma: (sparse.csr_array(X), {"gamma": gamma}),
    "precomputed": lambda X, gamma: (rbf_kernel(X, gamma=gamma), {"kernel": "precomputed"}),
    "precomputed32": lambda X, gamma: (rbf_kernel(X.astype(np.float32), gamma=gamma), {"kernel": "precomputed"}),
    "callable": lambda X, gamma: (X, {"kernel": partial(rbf_kernel, gamma=gamma)}),
    "objects": lambda X, gamma: (list(map(tuple, X)), {"kernel": partial(rbf_kernel, gamma=gamma)}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("classes, gamma", [(2, 0.1), (3, 0.1), (2, 1.0)])
@pytest.mark.parametrize("relabelled", [0, 15])
def test_copies_give_the_probabilities_of_the_equivalent_weights(form, classes, gamma, relabelled):
    X, y = noisy_sum(150, classes, d=10)
    X, y = np.r_[X, X[:relabelled]], np.r_[y, (y[:relabelled] + 1) % classes]
    counts = np.random.default_rng(0).integers(1, 6, len(y))
    rows = np.r_[: len(y), np.random.default_rng(1).permutation(np.arange(len(y)).repeat(counts - 1))]
    given, parameters = FORMS[form](X[rows], gamma)
    repeated = calibrated(given, y[rows], tol=1e-6, **parameters)
    weighted = calibrated(X, y, counts, tol=1e-6, gamma=gamma)
    assert_allclose([repeated.probA_, repeated.probB_], [weighted.probA_, weighted.probB_], rtol=5e-3, atol=5e-3)


def test_libsvms_interface_keeps_copies_together_too():
    X, y = noisy_sum(80, d=10)
    repeated = svmutil.svm_train(np.tile(y, 4), np.tile(X, (4, 1)), "-q -b 1 -c 1 -e 1e-6")
    single = svmutil.svm_train(y, X, "-q -b 1 -c 4 -e 1e-6")
    found, expected = (svmutil.svm_predict(y, X, model, "-q -b 1")[2] for model in (repeated, single))
    assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("distinct", [60, 2000])
@pytest.mark.parametrize("jitter", [0, 1e-9, 1e-4, 5e-3])
def test_copies_and_near_copies_share_a_fold(distinct, jitter):
    X, y = noisy_sum(distinct, d=10)
    copies = np.tile(X, (4, 1)) + jitter * np.random.default_rng(1).normal(size=(4 * distinct, 10))
    folds, weights, _ = calibration_of(copies, wm.kernels.Linear(), np.tile(y, 4), np.ones(4 * distinct), 0)
    assert (folds.reshape(4, -1) == folds[:distinct]).all(axis=0).mean() > (0.99 if jitter else 1 - 1e-9)
    assert np.ptp(np.bincount(folds[:distinct])) <= 1 + 0.01 * distinct
    assert weights.sum() == 4 * distinct


@pytest.mark.parametrize("d, codes", [(1, 0), (2, 0), (10, 0), (10, 0.1), (10, 0.5)])
def test_neighbours_and_rows_that_share_a_code_are_not_copies(d, codes):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((2000, d)) < codes, -999999, rng.normal(size=(2000, d)))
    _, weights, _ = calibration_of(X, wm.kernels.Linear(), rng.integers(2, size=2000), np.ones(2000), 0)
    assert np.count_nonzero(weights) > 1980


@pytest.mark.parametrize("levels, form", [(30, "dense"), (30, "sparse"), (8, "precomputed")])
def test_categories_that_new_rows_repeat_are_not_held_out_whole(levels, form):
    rng = np.random.default_rng(0)
    category = rng.integers(levels, size=400)
    X, parameters = FORMS[form](np.eye(levels)[category], 1.0)
    y = (category % 2 == 1) ^ (rng.random(400) < 0.1)
    found = calibrated(X, y, **parameters).predict_proba(X)
    assert found[range(400), category % 2].mean() == pytest.approx(0.9, abs=0.04)


def test_a_class_of_one_repeated_row_is_never_held_out():
    X, y = classes_of((20, 1))
    rows = np.r_[:21, 20, 20, 20]
    folds, weights, _ = calibration_of(X[rows], wm.kernels.Linear(), y[rows], np.ones(24), 0)
    assert_array_equal(folds[20:], -1)
    assert_array_equal(weights[20:], [4, 0, 0, 0])


def test_classes_of_one_row_claim_little_on_noise():
    X = np.random.default_rng(0).normal(size=(430, 3))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that y looks like a regression's
        found = calibrated(X[:30], np.arange(30), C=100).predict_proba(X[30:])
    assert -np.log(found).mean() < np.log(30) + 0.2


def test_a_few_heavy_rows_do_not_decide_the_sigmoid():
    excess = []
    for seed in range(8):
        X, y = noisy_sum(1300, seed=seed)
        weights = np.exp(3 * np.random.default_rng(seed + 100).normal(size=300))
        model = calibrated(X[:300], y[:300], weights / weights.mean(), kernel="linear")
        excess.append(excess_loss(model, X[300:], y[300:]))
    assert np.mean(excess) < 0.035


def test_weights_set_the_classes_shares_and_tiny_ones_leave_rows_out():
    X, y = blobs(400, apart=0)
    assert calibrated(X, y, np.where(y, 4, 1)).predict_proba(X)[:, 1].mean() == pytest.approx(0.8, abs=0.03)
    X, y = noisy_sum(1400)
    is_kept = np.arange(400) < 40
    model = calibrated(X[:400], np.where(is_kept, y[:400], 1 - y[:400]), np.where(is_kept, 1, 1e-9), kernel="linear")
    assert excess_loss(model, X[400:], y[400:]) < 0.08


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
