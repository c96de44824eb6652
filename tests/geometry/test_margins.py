"""`margins` against brute-force NumPy, a QP solver, and the identities of the theory."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from reference import blobs, dual_optimum, rbf, scores
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM, SubgradientSVC, load_libsvm, margins, save_libsvm
from widemargin.kernels import RBF, Laplacian, Linear, Polynomial

X, LABELS = blobs(90, apart=1.5)
TARGETS = np.sin(X[:, 0]) + 0.3 * np.random.RandomState(1).randn(90)
WEIGHTS = np.random.RandomState(2).choice([0, 0.5, 1, 3], 90)
K = rbf(X, X)
MODELS = {
    "svc": (SVC(C=3), LABELS),
    "class weights": (SVC(C=3, class_weight={0: 2, 1: 0.5}), LABELS),
    "nu-svc": (NuSVC(nu=0.45), LABELS),
    "svr": (SVR(C=3, epsilon=0.2), TARGETS),
    "nu-svr": (NuSVR(C=3, nu=0.4), TARGETS),
    "one-class": (OneClassSVM(nu=0.3), None),
}
each_model = pytest.mark.parametrize(("model", "y"), MODELS.values(), ids=MODELS)
each_weighting = pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])


def fitted(model, y, weights=None, data=X, **params):
    gamma = 0.5 if isinstance(params.get("kernel", model.kernel), str) else "scale"
    return clone(model).set_params(**{"gamma": gamma, "tol": 1e-8} | params).fit(data, y, sample_weight=weights)


def row_weights(model, y, weights):
    by_class = model.class_weight_[y] if hasattr(model, "classes_") else 1
    return by_class * (np.ones(len(X)) if weights is None else weights)


def test_a_case_worked_by_hand():
    model = SVC(kernel="linear", C=10, tol=1e-9).fit([[-2, 0], [2, 0], [6, 1]], ["a", "b", "b"])
    training = margins(model, [[-2, 0], [2, 0], [6, 1]], ["a", "b", "b"])
    assert (training.w_norm, training.margin_width, training.lambda_) == pytest.approx((0.5, 4, 1 / 30))
    assert (training.primal_objective, training.dual_objective) == pytest.approx((0.125, 0.125))
    report = margins(model, [[6, 0], [-2, 5], [1, 0], [1, 0], [0, 0], [0, 0]], list("babaab"))
    np.testing.assert_allclose(report.score, [3, -1, 0.5, 0.5, 0, 0], atol=1e-12)
    np.testing.assert_allclose(report.functional_margin, [3, 1, 0.5, -0.5, 0, 0], atol=1e-12)
    np.testing.assert_allclose(report.distance, [6, 2, 1, -1, 0, 0], atol=1e-12)
    np.testing.assert_allclose(report.slack, [0, 0, 0.5, 1.5, 1, 1], atol=1e-12)
    assert list(report.role[:4]) == ["beyond margin", "on margin", "inside margin", "misclassified"]
    assert list(report.role[4:] == "misclassified") == list(model.predict([[0, 0]] * 2) != ["a", "b"])


@each_model
@each_weighting
def test_strong_duality_at_the_optimum_of_a_qp_solver(model, y, weights):
    model = fitted(model, y, weights)
    report, w = margins(model, X, y, sample_weight=weights), row_weights(model, y, weights)
    bound = report.C * w
    if report.task == "classification":
        optimum = dual_optimum(K, 2.0 * y - 1, np.where(y, 0, -bound), np.where(y, bound, 0))
    elif report.task == "regression":
        optimum = dual_optimum(K, y, -bound, bound, report.epsilon)
    else:
        optimum = dual_optimum(K, 0, 0, w, total=model.nu * w.sum())
    assert report.notes == ()
    assert report.primal_objective == pytest.approx(-optimum.objective, rel=1e-6)
    assert report.dual_objective == pytest.approx(-optimum.objective, rel=1e-6)
    assert report.w_norm**2 == pytest.approx(optimum.coefficients @ K @ optimum.coefficients, rel=1e-5)
    assert report.lambda_ == pytest.approx(1 / (w.sum() * report.C))
    np.testing.assert_allclose(report.score, scores(model, X), atol=1e-12)


@each_model
@each_weighting
@pytest.mark.parametrize("tol", [1e-3, 1e-8])
def test_complementary_slackness(model, y, weights, tol):
    model = fitted(model, y, weights, tol=tol)
    report = margins(model, X, y, sample_weight=weights)
    size, bound = np.abs(report.dual_coef), report.C * row_weights(model, y, weights)
    safe, on, *violating = report.counts
    free = (size > 0) & (size < bound * (1 - 1e-9))
    assert free.any() and min(report.counts.values()) > 0
    assert (size[report.role == safe] == 0).all()
    assert (report.role[free] == on).all()
    np.testing.assert_allclose(*(v[np.isin(report.role, violating)] for v in (size, bound)), rtol=1e-9)
    if isinstance(model, NuSVR):  # whose epsilon is chosen here to make the gap least
        assert -1e-10 <= report.duality_gap <= model.duality_gap_ + 1e-10
    else:
        assert report.duality_gap == pytest.approx(model.duality_gap_, abs=1e-10)


@pytest.mark.parametrize("name", ["svc", "svr"])
@pytest.mark.parametrize("kernel", [Linear(), RBF(0.5), Polynomial(2) + Laplacian()], ids=repr)
def test_slack_never_rises_nor_the_norm_falls_as_c_grows(name, kernel):
    model, y = MODELS[name]
    reports = [margins(fitted(model, y, kernel=kernel, C=C), X, y) for C in np.logspace(-3, 2, 11)]
    slack, norm = np.transpose([(report.total_slack, report.w_norm) for report in reports])
    assert np.diff(slack).max() < 1e-5 and np.diff(norm).min() > -1e-5
    assert slack[-1] < slack[0] and norm[-1] > norm[0]


@each_model
@pytest.mark.parametrize("form", ["sparse", "precomputed", "callable", "objects"])
def test_every_form_of_a_kernel_has_one_geometry(model, y, form):
    kernel, data = {
        "sparse": ("rbf", sp.csr_array(X)),
        "precomputed": ("precomputed", K),
        "callable": (rbf, X),
        "objects": (lambda A, B: K[np.ix_([int(a) for a in A], [int(b) for b in B])], [str(i) for i in range(90)]),
    }[form]
    expected, report = margins(fitted(model, y), X, y), margins(fitted(model, y, None, data, kernel=kernel), data, y)
    pd.testing.assert_frame_equal(report.to_frame(), expected.to_frame(), atol=1e-5)
    assert report.to_frame().attrs == pytest.approx(expected.to_frame().attrs, abs=1e-5)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_linear_distances_are_euclidean_even_far_from_the_origin(form):
    report = margins(fitted(SVC(kernel="linear"), LABELS, None, form(X + 1e3), tol=1e-6), form(X + 1e3), LABELS)
    near = fitted(SVC(kernel="linear"), LABELS)
    expected = (2 * LABELS - 1) * (X @ near.coef_[0] + near.intercept_) / np.linalg.norm(near.coef_)
    np.testing.assert_allclose(report.distance, expected, atol=1e-4)


def test_the_one_class_width_is_the_distance_from_the_origin():
    model = fitted(OneClassSVM(nu=0.2, kernel="linear"), None, None, X + 10)
    report = margins(model, X + 10)
    assert report.margin_width == pytest.approx(model.offset_[0] / np.linalg.norm(model.coef_))
    np.testing.assert_array_equal(report.role == "outside boundary", model.predict(X + 10) == -1)


@pytest.mark.parametrize("model", [SVC(C=2), NuSVC(nu=0.4), SVC(kernel="linear"), SVC(kernel="precomputed")], ids=repr)
@pytest.mark.parametrize("pair", [("a", "b"), ("b", "d"), ("d", "c")])
def test_a_pair_is_the_binary_model_of_its_rows(model, pair):
    data, y = blobs(120, classes=4, apart=1.5)
    y = np.array(list("dbac"))[y]
    rows = np.flatnonzero(np.isin(y, pair))
    whole, part = data, data[rows]
    if model.kernel == "precomputed":
        whole, part = rbf(whole, whole), rbf(part, part)
    report = margins(fitted(model, y, None, whole), whole, y, pair=pair)
    expected = margins(fitted(model, y[rows] == pair[1], None, part), part, y[rows] == pair[1])
    assert report.pair == pair and report.notes == ()
    np.testing.assert_array_equal(report.rows, rows)
    np.testing.assert_allclose(report.score, expected.score, atol=1e-5)
    assert report.to_frame().attrs == pytest.approx(expected.to_frame().attrs, abs=1e-4)


def test_a_hard_margin_is_the_distance_between_the_classes():
    data, y = blobs(40, d=1, apart=8)
    report = margins(SVC(kernel="linear", C=np.inf, tol=1e-9).fit(data, y), data, y)
    assert report.margin_width == pytest.approx(data[y == 1].min() - data[y == 0].max())
    assert report.primal_objective == pytest.approx(report.w_norm**2 / 2) == report.dual_objective
    assert report.lambda_ == 0 and report.notes == ()


def test_a_tube_that_holds_everything_has_no_w():
    report = margins(SVR(epsilon=10).fit(X, TARGETS), X, TARGETS)
    assert (report.w_norm, report.margin_width, report.primal_objective, report.dual_objective) == (0, np.inf, 0, 0)
    assert report.counts["inside tube"] == len(X)


def test_roles_follow_tiny_targets():
    reports = [margins(fitted(SVR(C=s, epsilon=0.2 * s), s * TARGETS), X, s * TARGETS) for s in (1, 1e-9)]
    assert reports[0].counts == reports[1].counts


def test_an_early_stop_keeps_weak_duality():
    with pytest.warns(ConvergenceWarning):
        model = fitted(SVC(C=3), LABELS, max_iter=10)
    report, best = margins(model, X, LABELS), margins(fitted(SVC(C=3), LABELS), X, LABELS)
    assert report.dual_objective < best.dual_objective < report.primal_objective
    assert report.duality_gap == pytest.approx(model.duality_gap_)
    assert "stopped" in str(report)


@pytest.mark.parametrize(
    ("kernel", "data"),
    [
        ("sigmoid", X),
        (Polynomial(3, coef0=-1), X),
        ("precomputed", np.tanh(X @ X.T)),
        (lambda A, B: np.tanh(A @ B.T), X),
    ],
)
def test_an_indefinite_kernel_has_no_geometry(kernel, data):
    model = fitted(SVC(kernel=kernel), LABELS, None, data, tol=1e-3)
    report = margins(model, data, LABELS)
    assert np.isnan([report.w_norm, report.margin_width, report.primal_objective, *report.distance]).all()
    assert "indefinite" in str(report)
    np.testing.assert_allclose(report.slack, np.maximum(0, 1 - (2 * LABELS - 1) * scores(model, data)), atol=1e-9)


@each_model
@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_other_rows_are_told_from_as_many_training_rows(model, y, kernel):
    other = X + 0.3 * np.random.RandomState(3).randn(*X.shape)
    train, test = (X, other) if kernel == "rbf" else (K, rbf(other, X))
    model = fitted(model, y, None, train, kernel=kernel)
    training = margins(model, train, y)
    report = margins(model, test, y, training=training)
    assert (report.w_norm, report.primal_objective) == (training.w_norm, training.primal_objective)
    np.testing.assert_allclose(report.score, scores(model, test), atol=1e-12)
    if isinstance(model, NuSVR):
        with pytest.raises(ValueError, match="training="):
            margins(model, test, y)
        return
    alone = margins(model, test, y)
    assert np.isnan([alone.primal_objective, alone.dual_objective, *alone.dual_coef]).all()
    assert "not the training rows" in str(alone)
    np.testing.assert_array_equal(alone.slack, report.slack)
    np.testing.assert_equal(alone.w_norm, training.w_norm if kernel == "rbf" else np.nan)


@each_model
@pytest.mark.parametrize("scale", [1, 0.1])
def test_forgotten_weights_are_noticed(model, y, scale):
    assert "sample_weight" in str(margins(fitted(model, y, scale * WEIGHTS), X, y))


def test_subgradient_descent_has_a_primal_objective_alone():
    model = SubgradientSVC(C=2, class_weight={0: 3}).fit(X, LABELS)
    report = margins(model, X, LABELS)
    np.testing.assert_allclose(report.score, model.decision_function(X), atol=1e-12)
    assert report.w_norm == pytest.approx(np.linalg.norm(model.coef_))
    assert report.primal_objective == pytest.approx(model.loss_curve_[-1])
    assert np.isnan(report.dual_objective) and "no dual" in str(report)
    with pytest.raises(ValueError, match="one-vs-rest"):
        margins(SubgradientSVC(max_epochs=1).fit(*blobs(classes=3)), *blobs(classes=3), pair=(0, 1))


def test_what_a_libsvm_file_lacks_is_not_guessed(tmp_path):
    for name in ("svc", "svr"):
        save_libsvm(fitted(*MODELS[name]), tmp_path / name)
    report = margins(load_libsvm(tmp_path / "svc"), X, LABELS)
    assert report.w_norm == pytest.approx(margins(fitted(*MODELS["svc"]), X, LABELS).w_norm)
    assert np.isnan([report.C, report.primal_objective]).all() and "LIBSVM" in str(report)
    with pytest.raises(ValueError, match="does not hold epsilon"):
        margins(load_libsvm(tmp_path / "svr"), X, TARGETS)


def test_pipelines_searches_and_frames():
    frame = pd.DataFrame(100 * X, columns=["u", "v"], index=[f"row {i}" for i in range(90)])
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [2]}, cv=2).fit(frame, LABELS)
    scaled = StandardScaler().fit_transform(frame)
    table = margins(search, frame, pd.Series(LABELS)).to_frame()
    expected = margins(SVC(C=2).fit(scaled, LABELS), scaled, LABELS).to_frame()
    pd.testing.assert_frame_equal(table, expected.set_index(frame.index))
    assert table.attrs["C"] == 2


def test_bad_input_is_named():
    data, y = blobs(30, classes=3)
    model, regressor = SVC().fit(data, y), SVR().fit(data, y)
    for call, message in [
        (lambda: margins(model, data, y), r"pair=\(0, 1\)"),
        (lambda: margins(model, data, y, pair=(0, 7)), "pair holds 7"),
        (lambda: margins(model, data, y, pair=(1, 1)), "two different classes"),
        (lambda: margins(model, data, y + 1, pair=(0, 1)), "y holds 3"),
        (lambda: margins(model, data, y[1:], pair=(0, 1)), "inconsistent"),
        (lambda: margins(model, data[:, :1], y, pair=(0, 1)), "features"),
        (lambda: margins(regressor, data), "y is None"),
        (lambda: margins(regressor, data, y, pair=(0, 1)), "has none"),
        (lambda: margins(model, data, y, pair=(0, 1), training=margins(model, data, y, pair=(0, 2))), "same pair"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(NotFittedError):
        margins(SVC(), data, y)
    with pytest.raises(TypeError, match="from_sklearn"):
        margins(svm.SVC().fit(data, y), data, y)
