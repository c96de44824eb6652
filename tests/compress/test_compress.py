"""`compress` as users meet it."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, dense, rbf, scores
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import widemargin as wm
from widemargin import kernels
from widemargin._util.object_graph import ObjectGraph

pytestmark = pytest.mark.filterwarnings("ignore:.*prob:FutureWarning")


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr("widemargin._compress.moving._MOST_STEPS", 15)


def data(classes=2, n=400, seed=0):
    """Overlapping sectors of the plane, or with no classes a smooth target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    if not classes:
        return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=n)
    angles = np.arctan2(*(X + 0.4 * rng.normal(size=X.shape)).T)
    return X, (classes * (angles / (2 * np.pi) + 0.5)).astype(int)


QUERIES = data(n=2000, seed=1)[0]


def rms(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def changed(a, b, X=QUERIES):
    return np.mean(a.predict(X) != b.predict(X))


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (wm.SVC(probability=True, random_state=0), 2),
        (wm.NuSVC(probability=True, random_state=0), 4),
        (wm.SVR(), 0),
        (wm.NuSVR(), 0),
        (wm.OneClassSVM(nu=0.3), 0),
    ],
)
def test_a_small_model_imitates_the_original_and_travels_like_any_other(model, classes, tmp_path):
    X, y = data(classes)
    before = pickle.dumps(model.fit(X, y), protocol=4)  # 5 also records which arrays are read-only
    small = wm.compress(model, X, n_vectors=20)
    assert pickle.dumps(model, protocol=4) == before
    assert type(small) is type(model) and small.get_params() == model.get_params()
    assert len(small.support_vectors_) == small.n_support_.sum() == 20 < len(model.support_) / 5
    if isinstance(model, wm.SVR | wm.NuSVR):
        assert rms(small.predict(QUERIES), model.predict(QUERIES)) < 0.03
    else:
        assert changed(small, model) < 0.015
    if classes:
        assert np.abs(small.predict_proba(QUERIES) - model.predict_proba(QUERIES)).mean() < 0.01

    wm.save(small, tmp_path / "small.wm")
    wm.save_libsvm(small, tmp_path / "small.txt")
    copies = wm.load(tmp_path / "small.wm"), pickle.loads(pickle.dumps(small))
    assert all(each.compression_ == small.compression_ for each in copies)
    for other in (*copies, wm.load_libsvm(tmp_path / "small.txt"), wm.to_sklearn(small)):
        assert_allclose(scores(other, QUERIES), scores(small, QUERIES), atol=1e-8)


@pytest.mark.parametrize(
    "kernel",
    [kernels.Polynomial(3, 0.5), kernels.Sigmoid(0.1), kernels.RBF(1) + 0.1 * kernels.RBF(0.2) * kernels.Linear()],
)
def test_smooth_kernels_gain_from_moving(kernel):
    X, y = data(0)
    model = wm.SVR(kernel=kernel).fit(X, y)
    selected = wm.compress(clone(model).fit(sp.csr_array(X), y), X, n_vectors=2)
    moved, wanted = wm.compress(model, X, n_vectors=2), model.predict(X)
    assert rms(moved.predict(X), wanted) < 0.95 * rms(selected.predict(X), wanted)


@pytest.mark.parametrize("form", ["sparse", "precomputed", "callable", "objects", "laplacian"])
def test_vectors_that_cannot_move_are_selected(form):
    X, y = data(3)
    rows, queries, kernel = X + 6, QUERIES + 6, form
    if form == "sparse":
        rows, queries, kernel = sp.csr_array(X), sp.csr_array(QUERIES), "rbf"
    elif form == "precomputed":
        rows, queries = rbf(X, X), rbf(QUERIES, X)
    elif form == "callable":
        kernel = rbf
    elif form == "objects":
        rows, queries = ([complex(*x) for x in each] for each in (X, QUERIES))
        kernel = lambda A, B: np.exp(-(np.abs(np.subtract.outer(A, B)) ** 2))  # noqa: E731
    model = wm.SVC(kernel=kernel).fit(rows, y)
    small = wm.compress(model, rows, n_vectors=30)
    assert len(set(small.support_) & set(model.support_)) == 30
    assert_array_equal(y[small.support_], np.repeat(range(3), small.n_support_))
    if small.support_vectors_.size:
        assert_array_equal(dense(small.support_vectors_), dense(rows)[small.support_])
    assert changed(small, model, queries) < 0.04
    assert changed(small, wm.to_sklearn(small), queries[:50]) == 0


def counts(n, seed):
    """Noisy histograms of two kinds, as bytes."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    return rng.poisson(np.where(y[:, None], [9, 5, 1, 6], [6, 7, 2, 6])).astype(np.uint8), y


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "kernel", ["tanimoto", "chi2", "intersection", "cosine", kernels.Tanimoto() + kernels.RBF(0.02)]
)
def test_kernels_for_counts_select_among_rows_of_bytes(kernel, form, tmp_path):
    (X, y), queries = counts(400, 0), form(counts(1000, 1)[0])
    model = wm.SVC(kernel=kernel, tol=1e-9).fit(form(X), y)  # or the solver's path would sway the selection
    small = wm.compress(model, form(X), n_vectors=25)
    assert len(small.support_) == 25 < len(model.support_) / 5
    assert_array_equal(dense(small.support_vectors_), X[small.support_])
    assert changed(small, model, queries) < 0.03
    wm.save(small, tmp_path / "small.wm")
    for other in wm.load(tmp_path / "small.wm"), pickle.loads(pickle.dumps(small)), wm.to_sklearn(small):
        assert_allclose(other.decision_function(queries), small.decision_function(queries), atol=1e-8)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_rows_of_bytes_move_to_values_that_float32_holds(kernel):
    (X, y), queries = counts(400, 0), 15 * counts(1000, 1)[0].clip(0, 17)
    X = 15 * X.clip(0, 17)  # whose squares and sums would overflow as bytes
    model = wm.SVC(kernel=kernel).fit(X, y)
    small = wm.compress(model, X, n_vectors=10)
    Z = small.support_vectors_
    assert (np.rint(Z) != Z).any() and (Z.astype(np.float32) == Z).all()
    assert changed(small, model, queries) < 0.02


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("classes", "needed"), [(2, 2), (3, 6)])
def test_a_linear_model_loses_nothing(form, classes, needed):
    X, y = data(classes)
    model = wm.SVC(kernel="linear").fit(form(X), y)
    small = wm.compress(model, form(X), n_vectors=10)
    assert small.n_support_.sum() == needed
    assert_allclose(dense(small.coef_), dense(model.coef_), atol=1e-10)
    assert_allclose(small.intercept_, model.intercept_)


def test_wide_rows_are_not_learnt_by_heart():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 60))
    model = wm.SVC(C=10).fit(X[:300], X[:300, 0] + rng.normal(size=300) > 0)
    small = wm.compress(model, X[:300], n_vectors=10)
    wanted = model.decision_function(X[300:])
    assert rms(small.decision_function(X[300:]), wanted) < 0.3 * wanted.std()


@pytest.mark.parametrize("form", ["training", "fresh", "precomputed"])
def test_nearly_orthogonal_vectors_get_no_wild_coefficients(form):
    rng = np.random.default_rng(0)
    X = sp.csr_array(1.0 * (rng.random((600, 3000)) < 0.01))
    y, kernel = X @ rng.normal(size=3000) > 0, kernels.RBF(0.03)
    rows = kernel(X[:300]) if form == "precomputed" else X[:300]
    model = wm.SVC(C=10, kernel=form if form == "precomputed" else kernel).fit(rows, y[:300])
    small = wm.compress(model, X[300:] if form == "fresh" else rows, n_vectors=15)
    assert np.abs(small.decision_function(rows)).max() < 2 * np.abs(model.decision_function(rows)).max()


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e6)])
def test_the_units_of_rows_and_targets_do_not_matter(scale, shift):
    X, y = data(0)
    model = wm.SVR(gamma=0.5 / scale**2, C=scale, epsilon=0.1 * scale).fit(X * scale + shift, y * scale + shift)
    small, queries = wm.compress(model, X * scale + shift, n_vectors=20), QUERIES * scale + shift
    assert rms(small.predict(queries), model.predict(queries)) < 0.03 * scale


def test_far_rows_stay_outliers():
    X, _ = data()
    model = wm.OneClassSVM(nu=0.2).fit(X)
    small, far = wm.compress(model, X, n_vectors=4), 5 * QUERIES[np.hypot(*QUERIES.T) > 0.8]
    assert small.offset_ == model.offset_ and (small.predict(far) == -1).all()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_each_class_keeps_a_vector_unless_it_had_no_weight(kernel):
    X, y = blobs(200, classes=5)
    model = wm.SVC(kernel=kernel, probability=True, random_state=0, class_weight={1: 0, 3: 0}).fit(X, y)
    small = wm.compress(model, X, n_vectors=3)
    assert small.n_support_.tolist() == [1, 0, 1, 0, 1]
    assert (small.predict_proba(X) > 0).any(axis=0).tolist() == [True, False, True, False, True]
    assert set(small.predict(X)) == {0, 2, 4}


def test_classes_that_x_lacks_are_still_predicted():
    X, y = data(4)
    model = wm.SVC().fit(X, y)
    assert changed(wm.compress(model, X[model.predict(X) < 2], n_vectors=24), model) < 0.03


def test_the_report_is_of_rows_that_were_not_fitted():
    X, y = data()
    K = rbf(X, X, gamma=2)
    model = wm.SVC(kernel="precomputed").fit(K, y)
    small = wm.compress(model, K[:5], n_vectors=6)  # which fits four rows exactly
    errors = np.abs(small.decision_function(K[:5]) - model.decision_function(K[:5]))
    report = small.compression_
    assert (report["n_vectors"], report["n_original_vectors"], report["n_held_out"]) == (6, len(model.support_), 1)
    assert report["max_score_error"] == pytest.approx(errors.max()) == report["rms_score_error"]

    model = wm.SVC(gamma=2).fit(X, y)
    small = wm.compress(model, QUERIES, n_vectors=2)
    assert small.compression_["label_error"] == pytest.approx(changed(small, model), abs=0.02)
    assert small.compression_["rms_score_error"] == pytest.approx(rms(scores(small, X), scores(model, X)), rel=0.2)


def test_max_error_keeps_about_the_fewest_vectors_that_meet_it():
    X, y = data(0)
    model = wm.SVR().fit(X, y)
    small = wm.compress(model, X, max_error=0.05)
    assert small.compression_["rms_score_error"] <= 0.05
    assert wm.compress(model, X, n_vectors=len(small.support_) // 2).compression_["rms_score_error"] > 0.05

    model = wm.SVC().fit(*data())
    small = wm.compress(model, QUERIES[:500], max_error=0.02)
    assert small.compression_["label_error"] <= 0.02 and len(small.support_) < 20


@pytest.mark.parametrize("wish", [{"n_vectors": 1000}, {"max_error": 0}])
def test_a_model_that_cannot_be_smaller_keeps_its_scores(wish):
    X, y = data(0, n=30)
    model = wm.SVR().fit(X, y)
    small = wm.compress(model, X, **wish)
    assert_array_equal(small.predict(QUERIES), model.predict(QUERIES))
    assert small.compression_["max_score_error"] == 0


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), wm.SVC()),
        wm.SVCCV(Cs=[1], gammas=[0.5], cv=2, preprocessor=StandardScaler()),
        GridSearchCV(make_pipeline(StandardScaler(), wm.SVC()), {"svc__C": [1]}, cv=2),
    ],
)
def test_pipelines_and_searches(model):
    X, y = data(3)
    X, y = pd.DataFrame(100 * X, columns=["a", "b"]), np.array(["x", "y", "z"])[y]
    small = wm.compress(model.fit(X, y), X, n_vectors=12)
    ours, theirs = (getattr(each, "best_estimator_", each) for each in (small, model))
    assert type(small) is type(model) and len(ours[-1].support_) == 12 < len(theirs[-1].support_)
    assert ours[0] is not theirs[0] and changed(small, model, X) < 0.03


def fitted_svms(model):
    return ObjectGraph(model, lambda part: isinstance(part, wm.SVC | wm.SVR) and hasattr(part, "support_")).found


def test_every_svm_in_a_meta_estimator_is_compressed():
    X, y = data(3)
    X, target, inner = 100 * X, 1000 * data(0)[1], make_pipeline(StandardScaler(), "passthrough", wm.SVC())
    scaled = TransformedTargetRegressor(make_pipeline(StandardScaler(), wm.SVR()), transformer=StandardScaler())
    with pytest.warns(UserWarning, match="present in all"):
        labels = OneVsRestClassifier(inner).fit(X, np.column_stack([y == 0, y == 1, y < 0]))
    for model, count in [
        (clone(scaled).fit(X, target), 1),
        (MultiOutputRegressor(scaled).fit(X, np.column_stack([target, -target])), 2),
        (make_pipeline(StandardScaler(), CalibratedClassifierCV(wm.SVC(), cv=2)).fit(X, y), 2),
        (CalibratedClassifierCV(FrozenEstimator(clone(inner).fit(X, y)), ensemble=True, cv=2).fit(X, y), 1),
        (labels, 2),
    ]:
        small = wm.compress(model, X, n_vectors=20)
        assert [len(svm.support_) for svm in fitted_svms(small)] == [20] * count
        assert all(svm.compression_["n_original_vectors"] > 50 for svm in fitted_svms(small))
        assert all(len(svm.support_) > 50 for svm in fitted_svms(model))
        found, wanted = (getattr(each, "predict_proba", each.predict)(X) for each in (small, model))
        assert np.abs(found - wanted).mean() < 0.05 * wanted.std()


def test_the_limits_are_kept(monkeypatch):
    X, y = data(0)
    model = wm.SVR().fit(X, y)
    for module in "widemargin._compress", "widemargin._compress.trial":
        monkeypatch.setattr(f"{module}.MOST_VECTORS", 4)
    with pytest.raises(ValueError, match="at most 4 vectors, but n_vectors is 5"):
        wm.compress(model, X, n_vectors=5)
    for wish in {"n_vectors": 1000}, {"max_error": 0.05}:
        assert_array_equal(wm.compress(model, X, **wish).support_, model.support_)
    with pytest.raises(ValueError, match="at most 256 classes, and this model has 257"):
        wm.compress(wm.SVC().fit(QUERIES[:514], np.arange(514) // 2), X, max_error=0.1)


def test_only_a_bounded_sample_of_a_large_x_is_read(monkeypatch):
    monkeypatch.setattr("widemargin._compress._MOST_ROWS", 500)
    model = wm.SVC().fit(*data())
    small = wm.compress(model, QUERIES[np.argsort(QUERIES[:, 0])], n_vectors=8)
    assert small.compression_["n_held_out"] == 100 and changed(small, model) < 0.02


def test_threads_do_not_change_the_result():
    X, y = data(n=1500)
    model, found = wm.SVC().fit(X, y), []
    for threads in (1, 3):
        with threadpool_limits(threads):
            small = wm.compress(model.set_params(n_jobs=threads), X, n_vectors=30)
        found.append(np.vstack([small.support_vectors_.T, small.dual_coef_]))
    assert_array_equal(*found)


@pytest.mark.parametrize("model", [wm.SVC(warm_start=True), wm.NuSVR(warm_start=True)])
def test_no_certificate_is_claimed(model):
    X, y = sp.csr_array(data()[0]), data()[1]
    small = wm.compress(model.fit(X, y), X, n_vectors=10)
    assert small.fit_status_ == 1 and np.isnan([small.kkt_violation_, small.duality_gap_]).all()
    report = wm.margins(small, X, y)
    assert np.isnan([report.primal_objective, report.dual_objective, *report.dual_coef]).all()
    assert "compressed" in report.notes[0]
    b, Z = dense(small.dual_coef_)[0], small.support_vectors_
    assert report.w_norm == pytest.approx(np.sqrt(b @ small.kernel_(Z) @ b))

    small.fit(X, y)
    assert_array_equal(dense(small.dual_coef_), dense(model.dual_coef_))
    assert small.fit_status_ == 0 and not hasattr(small, "compression_")


def test_bad_input():
    X, y = data(3, n=60)
    model = wm.SVC().fit(X, y)
    for arguments, error, message in [
        ({"n_vectors": None}, ValueError, "either n_vectors or max_error"),
        ({"max_error": 0.1}, ValueError, "either n_vectors or max_error"),
        ({"n_vectors": 0.5}, ValueError, "'n_vectors' parameter"),
        ({"n_vectors": None, "max_error": -1}, ValueError, "'max_error' parameter"),
        ({"n_vectors": 2}, ValueError, "3 classes needs a vector"),
        ({"X": X[:1]}, ValueError, "X has 1"),
        ({"X": X[:, :1]}, ValueError, "1 features"),
        ({"X": X * np.nan}, ValueError, "NaN"),
        ({"model": wm.SVC()}, NotFittedError, "not fitted"),
        ({"model": wm.to_sklearn(model)}, TypeError, "from_sklearn"),
        ({"model": wm.SubgradientSVC().fit(X, y)}, TypeError, "no support vectors"),
        ({"model": wm.LinearSVC().fit(X, y)}, TypeError, "LinearSVC has no support vectors.*serve it as it is"),
        ({"model": wm.LinearSVR().fit(X, y)}, TypeError, "LinearSVR has no support vectors"),
        ({"model": CalibratedClassifierCV(model)}, NotFittedError, "not fitted"),
        ({"model": make_pipeline(StandardScaler(), wm.SVC())}, NotFittedError, "not fitted"),
    ]:
        with pytest.raises(error, match=message):
            wm.compress(**{"model": model, "X": X, "n_vectors": 5} | arguments)
