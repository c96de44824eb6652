"""The report and the limit of `compress` hold on rows that neither the fit nor the compression saw."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, rbf
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import widemargin as wm
from widemargin._compress import leave_one_out
from widemargin._compress.copies import group_copies
from widemargin._compress.held_out import HeldOut
from widemargin._compress.readout import Readout
from widemargin._geometry.hyperplane import validated

pytestmark = pytest.mark.filterwarnings("ignore:.*prob:FutureWarning")


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr("widemargin._compress.moving._MOST_STEPS", 25)


def noisy(n, seed, cuts=(0,), noise=1.0):
    """Five features, and classes cut from a noisy target. With no cuts, that target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    target = X[:, 0] + np.sin(2 * X[:, 1]) + noise * rng.normal(size=n)
    return X, np.digitize(target, cuts) if cuts else target


NEW = noisy(10_000, 1)[0]


def class_errors(before, after):
    is_changed = before != after
    return [
        max(is_changed[side == c].sum() for side in (before, after)) / np.sum(before == c) for c in np.unique(before)
    ]


def assert_report_holds(model, rows, new=NEW, n_vectors=30):
    small = wm.compress(model, rows, n_vectors=n_vectors)
    report = (small[-1] if hasattr(small, "steps") else small).compression_
    if "label_error" in report:
        share = np.mean(model.predict(new) != small.predict(new))
        assert report["label_error"] == pytest.approx(share, abs=3 * np.sqrt(share / report["n_held_out"]))
    if len(getattr(model, "classes_", ())) < 3:
        before, after = (getattr(each, "decision_function", each.predict)(new) for each in (model, small))
        assert report["rms_score_error"] == pytest.approx(np.sqrt(np.mean((before - after) ** 2)), rel=0.25)


@pytest.mark.parametrize("gamma", [0.2, 3])
@pytest.mark.parametrize(
    ("model", "cuts"), [(wm.SVC(), (0,)), (wm.NuSVC(), (-1, 1)), (wm.SVR(), ()), (wm.OneClassSVM(nu=0.3), ())]
)
def test_the_report_from_training_rows_is_that_of_new_rows(model, cuts, gamma):
    X, y = noisy(1500, 0, cuts)
    assert_report_holds(clone(model).set_params(gamma=gamma).fit(X, y), X)


@pytest.mark.parametrize("form", ["shuffled", "mixed", "fresh", "repeated", "sparse", "callable", "precomputed", "pca"])
def test_the_report_holds_wherever_the_training_rows_are(form):
    (X, y), fresh = noisy(1200, 0), noisy(1200, 2)[0]
    model, new = wm.SVC(gamma=3), NEW[:4000]
    if form == "repeated":
        X, y = X.repeat(3, axis=0), y.repeat(3)
        model.set_params(C=1 / 3)  # which makes it the same problem
    elif form == "sparse":
        X, new = sp.csr_array(X), sp.csr_array(new)
    elif form == "callable":
        model = wm.SVC(kernel=lambda A, B: rbf(A, B, gamma=3))
    elif form == "precomputed":
        model, X, new = wm.SVC(kernel="precomputed"), rbf(X, X, gamma=3), rbf(new, X, gamma=3)
    elif form == "pca":
        model = make_pipeline(PCA(), model)
    rows = X
    if form == "shuffled":
        rows = X[::-1].astype(np.float32)
    elif form == "mixed":
        rows = np.vstack([fresh[:500], X[:900]])
    elif form == "fresh":
        rows = fresh
    assert_report_holds(model.fit(X, y), rows, new)


@pytest.mark.parametrize(
    ("model", "cuts"),
    [(wm.SVC(C=10), (2,)), (wm.SVC(C=10), (0, 2)), (wm.OneClassSVM(nu=0.06, gamma=0.1), ())],
    ids=["binary", "three classes", "outliers"],
)
def test_the_limit_holds_for_a_rare_class(model, cuts):
    X, y = noisy(4000, 0, cuts, noise=0.5)
    small = wm.compress(model.fit(X, y), X, max_error=0.08)
    before = model.predict(NEW)
    assert np.unique(before, return_counts=True)[1].min() < 0.08 * len(NEW)  # so the overall share would let it vanish
    assert max(class_errors(before, small.predict(NEW))) <= 0.08
    assert len(small.support_) <= len(model.support_) / 2


def test_the_limit_protects_a_class_that_x_lacks():
    X, y = noisy(1500, 0, (0, 2), noise=0.5)
    model = wm.SVC(C=10).fit(X, y)
    small = wm.compress(model, X[model.predict(X) < 2], max_error=0.1)
    assert np.mean(small.predict(NEW[model.predict(NEW) == 2]) != 2) <= 0.1


@pytest.mark.parametrize(
    "model", [wm.SVC(probability=True, random_state=0), CalibratedClassifierCV(wm.SVC(), cv=3, ensemble=False)]
)
def test_probabilities_are_reported_and_limited(model):
    X, y = noisy(1500, 0, (1.5,))
    small = wm.compress(model.fit(X, y), X, max_error=0.03)
    changes, before = np.abs(small.predict_proba(NEW) - model.predict_proba(NEW))[:, 0], model.predict(NEW)
    svm = small if isinstance(small, wm.SVC) else small.calibrated_classifiers_[0].estimator
    assert 0 < svm.compression_["probability_error"] == pytest.approx(changes.mean(), rel=0.4)
    assert max(changes[before == 0].mean(), changes[before == 1].mean()) <= 0.03
    assert max(class_errors(before, small.predict(NEW))) <= 0.03


def test_the_errors_of_classes_are_those_of_the_held_out_rows():
    model = wm.SVC(C=10).fit(*noisy(500, 0, (0, 1.5)))
    X = NEW[:2000]
    small, held = wm.compress(model, X, n_vectors=4), X[HeldOut(model._model(), X, 1).rows]
    assert min(small.compression_["class_errors"]) > 0
    assert_allclose(small.compression_["class_errors"], class_errors(model.predict(held), small.predict(held)))
    assert wm.compress(model, X[model.predict(X) < 2], n_vectors=4).compression_["class_errors"][2] is None


@pytest.mark.parametrize("most_free", [1024, 64])
@pytest.mark.parametrize(("model", "cuts"), [(wm.SVC(gamma=1), (0,)), (wm.SVC(C=3), (-1, 1)), (wm.SVR(gamma=1), ())])
def test_held_out_scores_are_near_those_of_a_fit_without_the_row(model, cuts, most_free, monkeypatch):
    monkeypatch.setattr(leave_one_out, "_MOST_FREE", most_free)
    monkeypatch.setattr(leave_one_out, "_MOST_LEFT_OUT", most_free // 8)
    X, y = noisy(200, 0, cuts)
    whole = clone(model).fit(X, y)._model()
    held = HeldOut(whole, X, 1)
    ((found, _),) = held.scores(whole)
    refits = (clone(model).fit(np.delete(X, i, axis=0), np.delete(y, i)) for i in held.rows)
    wanted = np.vstack([each._model().scores(X[[i]], 1) for each, i in zip(refits, held.rows, strict=True)])
    assert np.abs(found - wanted).mean() < 0.3 * np.abs(whole.scores(X[held.rows], 1) - wanted).mean()


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_copies_are_found_in_any_order(form):
    X, y = noisy(100, 0)
    taken = np.random.default_rng(0).integers(120, size=200)
    rows, model = np.vstack([X, NEW[:20]])[taken], wm.SVC()
    if form == "sparse":
        X, rows = sp.csr_array(X), sp.csr_array(rows)
    elif form == "precomputed":
        X, rows, model = rbf(X, X), rbf(rows, X), wm.SVC(kernel="precomputed")
    groups, vector_groups = group_copies(model.fit(X, y)._model(), validated(model, rows), 1)
    assert_array_equal(groups[:, None] == groups, taken[:, None] == taken)
    assert_array_equal(groups[:, None] == vector_groups, taken[:, None] == model.support_)


def test_copies_stay_on_one_side_unless_they_are_common():
    X, y = noisy(300, 0)
    taken = np.concatenate([np.arange(300).repeat(2), np.zeros(100, int)])
    held = HeldOut(wm.SVC().fit(X, y)._model(), X[taken], 1)
    assert set(taken[held.rows]) & set(taken[held.fitted_rows]) == {0}
    assert held.weights.sum() + len(held.fitted_rows) == len(taken)


@pytest.mark.parametrize("parameters", [{}, {"break_ties": True}, {"class_weight": {1: 0}}])
@pytest.mark.parametrize("classes", [3, 5])
def test_scores_are_read_as_the_estimator_reads_them(classes, parameters):
    X, y = blobs(200, classes=classes, apart=0.5)
    model = wm.SVC(probability=True, random_state=0, **parameters).fit(X, y)
    readout, scores = Readout(model, None), model._model().scores(X, 1)
    assert_array_equal(readout.labels(scores), model.predict(X))
    assert_allclose(readout.probabilities(scores), model.predict_proba(X), atol=1e-9)


def test_a_few_rows_do_not_pass_a_regressor_by_luck():
    model = wm.SVR().fit(*noisy(300, 0, ()))
    for first in range(0, 15, 3):
        small = wm.compress(model, NEW[first : first + 3], max_error=0.1)
        assert np.sqrt(np.mean((small.predict(NEW) - model.predict(NEW)) ** 2)) <= 0.1


def test_a_wild_row_does_not_stop_the_vectors_from_moving():
    X, y = noisy(400, 0, ())
    model, wild = wm.SVR().fit(X, y), np.vstack([X, np.full((3, 5), 1e30) * [[1], [2], [3]]])
    tame, found = (wm.compress(model, rows, n_vectors=10).predict(NEW) - model.predict(NEW) for rows in (X, wild))
    assert found.std() < 1.3 * tame.std()
