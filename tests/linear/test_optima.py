"""Every loss and penalty against a QP solver, on data that calls for each of the methods."""

import numpy as np
import pytest
import scipy.sparse as sp
from linear_models import MODELS, assert_certified, noisy_classes, objective, optimum, weights_of
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm

pytestmark = pytest.mark.filterwarnings("error")


def text_like(n, d, classes, entries=12):
    rng = np.random.default_rng(1)
    y = np.arange(n) % classes
    columns = (rng.zipf(1.3, (n, entries)) + (rng.random((n, entries)) < 0.3) * 7 * y[:, None]) % d
    return sp.csr_array((rng.random(columns.size), columns.ravel(), np.arange(n + 1) * entries), shape=(n, d)), y


def word_counts():
    """Rows of very unequal length."""
    X, y = text_like(300, 400, 3)
    return sp.csr_array(X.multiply(np.random.default_rng(0).lognormal(0, 1.5, (300, 1)))), y


def text_and_lengths():
    """Two columns dwarf the words, and one of them tells of the class."""
    X, y = text_like(300, 1500, 3)
    rng = np.random.default_rng(0)
    return sp.hstack([X, np.column_stack([rng.lognormal(3 + y / 2), rng.integers(1990, 2025, 300)])], "csr"), y


def wide_and_raw():
    X, y = noisy_classes(60, 150, 3)
    return 50 * X + 300, y


DATA = {
    "tiny": lambda: noisy_classes(40, 3, 3),
    "tall": lambda: noisy_classes(2800, 2),  # starts from a sample, and has working sets
    "raw": lambda: load_breast_cancer(return_X_y=True),
    "raw classes": lambda: load_wine(return_X_y=True),
    "wide": wide_and_raw,
    "text": lambda: text_like(200, 1500, 2),  # with columns out of order, and repeated
    "counts": word_counts,
    "text and lengths": text_and_lengths,
    "many wide classes": lambda: noisy_classes(48, 40, 12),
    "few words": lambda: text_like(200, 300, 2),
    "text classes": lambda: text_like(120, 1500, 5),
}


def fit_by(methods, model, X, y):
    """Fits the model, and checks that it used each of the methods."""
    with wm.record_route() as route:
        model.fit(X, y)
    assert set(methods.split()) <= set(route.counts)
    return model


@pytest.mark.parametrize(
    "name, data, methods",
    [
        ("squared hinge", "tiny", "semismooth_newton normal_matrix"),
        ("squared hinge", "wide", "semismooth_newton gram_matrix"),
        ("squared hinge", "text", "coordinate_descent"),
        ("squared hinge", "few words", "semismooth_newton conjugate_gradients"),
        ("hinge", "raw", "semismooth_newton proximal_point"),
        ("hinge", "tall", "newton_sampled_start newton_working_sets"),
        ("hinge", "text", "coordinate_descent"),
        ("l1", "tall", "proximal_newton lasso_by_matrix"),
        ("l1", "text", "proximal_newton lasso_by_columns"),
        ("l1", "wide", "homotopy_stages"),
        ("crammer-singer", "counts", "crammer_singer_descent partial_sweeps"),
        ("crammer-singer", "many wide classes", "crammer_singer_descent"),
        ("crammer-singer", "text classes", "crammer_singer_descent"),
        ("crammer-singer", "raw classes", "crammer_singer_newton normal_matrix"),
        ("crammer-singer", "wide", "crammer_singer_newton conjugate_gradients"),
    ],
)
def test_each_method_reaches_the_optimum(name, data, methods):
    X, y = DATA[data]()
    assert_certified(fit_by(methods, clone(MODELS[name]), X, y), X, y)


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("name", MODELS)
def test_the_defaults_reach_the_optimum(name, data):
    X, y = DATA[data]()
    assert_certified(clone(MODELS[name]).fit(X, y), X, y)


@pytest.mark.parametrize("data", ["tiny", "text", "text classes"])
@pytest.mark.parametrize("intercept", [{"fit_intercept": False}, {"intercept_scaling": 7.0}])
@pytest.mark.parametrize("name", MODELS)
def test_weights_and_intercepts(name, intercept, data):
    X, y = DATA[data]()
    weights = np.random.default_rng(0).integers(0, 4, len(y)) / 2
    model = clone(MODELS[name]).set_params(C=3.0, tol=1e-7, **intercept)
    if isinstance(model, wm.LinearSVC):
        model.set_params(class_weight={0: 4.0, 1: 0.3})
    assert_certified(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("name", ["squared hinge", "hinge", "l1"])
def test_a_class_among_many_gets_the_model_that_it_has_alone(name):
    X, y = text_like(700, 3000, 35)
    method = "proximal_newton" if name == "l1" else "problems_in_lanes"
    model = fit_by(method, clone(MODELS[name]).set_params(tol=1e-6), X, y)
    alone = sum(clone(model).fit(X, y == c).objective_ for c in range(35))
    assert objective(model, X, y) == pytest.approx(alone, rel=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_a_large_c_on_text_reaches_the_optimum(name):
    X, y = text_like(500, 700, 3, entries=5)
    assert_certified(clone(MODELS[name]).set_params(C=300.0).fit(X, y), X, y)


@pytest.mark.parametrize("name", MODELS)
def test_a_timestamp_column_costs_nothing(name):
    X, y = noisy_classes(300, 4, 3)
    stamped = np.column_stack([X, 1.7e9 + 3e7 * np.random.default_rng(0).random(len(y))])
    model = clone(MODELS[name]).fit(stamped, y)
    assert model.fit_status_ == 0
    assert objective(model, stamped, y) <= optimum(model, X, y) * (1 + model.tol)


@pytest.mark.parametrize("form", [sp.csr_array, sp.csr_array.toarray])
@pytest.mark.parametrize("name", ["squared hinge", "hinge", "tube", "squared tube"])
def test_sweeps_on_scaled_columns_lead_to_the_optimum_of_the_given_ones(name, form):
    X, y = text_and_lengths()
    weights = np.arange(len(y)) % 4
    with wm.record_route() as route:
        model = clone(MODELS[name]).fit(form(X), y, weights)
    assert route.counts["equilibration"] and route.counts["semismooth_newton"]
    assert_certified(model, X, y, weights)


def test_one_wild_cell_costs_no_copy():
    X, y = text_like(300, 1500, 2)
    X.data[0] = 1e4
    with wm.record_route() as route:
        model = wm.LinearSVC().fit(X, y)
    assert route.counts["coordinate_descent"] and not route.counts["equilibration"]
    assert_certified(model, X, y)


@pytest.mark.parametrize("steps", [0, 1, 3])
@pytest.mark.parametrize("data", ["raw classes", "text classes", "text and lengths"])
@pytest.mark.parametrize("name", ["hinge", "l1", "crammer-singer", "tube"])
def test_a_fit_that_is_cut_short_says_so_and_has_a_true_gap(name, data, steps):
    X, y = DATA[data]()
    with pytest.warns(ConvergenceWarning, match=f"max_iter={steps}"):
        model = clone(MODELS[name]).set_params(max_iter=steps).fit(X, y)
    assert model.fit_status_ == 1 and model.n_iter_ == steps
    assert model.objective_ == pytest.approx(objective(model, X, y))
    assert model.objective_ - model.duality_gap_ <= optimum(model, X, y) * (1 + 1e-8)


@pytest.mark.parametrize("data", ["tall", "text classes"])
def test_l1_zeros_are_exact(data):
    X, y = DATA[data]()
    X = np.column_stack([X, np.random.default_rng(3).normal(size=(len(y), 20))]) if data == "tall" else X
    sizes = np.abs(wm.LinearSVC(penalty="l1", C=0.01 if data == "tall" else 1).fit(X, y).coef_)
    assert (sizes == 0).sum() >= 3 and sizes[sizes > 0].min() > 1e-7


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("intercept", [{"fit_intercept": False}, {"intercept_scaling": 30.0}, {}])
@pytest.mark.parametrize("classes", [2, 4])
def test_l1_min_c_is_where_the_first_weight_appears(classes, intercept, container):
    X, y = noisy_classes(80, 5, classes)
    C = wm.l1_min_c(container(X), y, **intercept)
    below, above = (wm.LinearSVC("l1", C=C * factor, **intercept).fit(X, y) for factor in (0.999, 1.01))
    assert not weights_of(below).any() and weights_of(above).any()
    assert wm.l1_min_c(X, y, loss="log", **intercept) == pytest.approx(svm.l1_min_c(X, y, loss="log", **intercept))


@pytest.mark.parametrize("name", ["squared hinge", "hinge", "l1", "crammer-singer"])
def test_a_class_of_weight_zero_is_never_predicted(name):
    X, y = noisy_classes(200, 4, 3)
    predicted = clone(MODELS[name]).fit(X, y, y != 0).predict(X)
    assert (predicted != 0).all() and (predicted == y)[y != 0].mean() > 0.7


def test_balanced_weights_count_sample_weights():
    X, y = noisy_classes(80, 3, 3)
    counts, model = np.arange(80) % 4 + 3 * (y == 1), wm.LinearSVC(class_weight="balanced")
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(model.fit(X, y, counts).coef_, repeated.coef_, atol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_a_first_step_that_is_far_too_long_is_cut_back(seed):
    """With many rows or a large C, the hinge's first minimum lies a million times nearer than the Newton step."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 4))
    y = X @ [1, 2, -1, 0.5] + rng.normal(size=len(X)) > 0
    model = fit_by("semismooth_newton", wm.LinearSVC(loss="hinge", C=1e4), X, y)
    assert model.fit_status_ == 0 and model.n_iter_ < 30
    assert model.objective_ == pytest.approx(objective(model, X, y))
    assert fit_by("semismooth_newton", wm.SVC(kernel="linear", C=1e4, max_iter=500), X, y).fit_status_ == 0


@pytest.mark.parametrize("seed", range(3))
def test_crammer_singer_does_not_give_up_on_noisy_features_of_many_scales(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(600, 30)) * 10 ** rng.uniform(-2, 4, 30), rng.integers(0, 7, 600)
    model = fit_by("crammer_singer_newton", wm.LinearSVC(multi_class="crammer_singer"), X, y)
    assert model.fit_status_ == 0 and model.objective_ == pytest.approx(objective(model, X, y))


@pytest.mark.parametrize("name", ["squared hinge", "hinge", "tube"])
def test_rows_that_are_nearly_alike_converge_within_max_iter(name):
    """Without sweeps of their own, the slow variables of a few such pairs would hold back all the others."""
    X = sp.random_array((3000, 30_000), density=1e-3, format="lil", random_state=np.random.default_rng(0))
    X[:30] = X[30:60] + 0.1 * X[60:90]
    y = np.arange(3000) // 30 % 2
    model = fit_by("coordinate_descent partial_sweeps", clone(MODELS[name]).set_params(C=100.0), X.tocsr(), y)
    assert model.fit_status_ == 0 and model.objective_ == pytest.approx(objective(model, X.tocsr(), y))


def test_the_hinge_at_a_small_c_needs_few_sweeps():
    """Every variable is at a bound long before the intercept has come."""
    X = sp.random_array((1000, 20_000), density=1e-3, format="csr", random_state=np.random.default_rng(0))
    y = np.arange(1000) % 4 == 0
    with wm.record_route() as route:
        model = wm.LinearSVC(loss="hinge", C=0.001).fit(X, y)
    assert model.fit_status_ == 0 and model.objective_ == pytest.approx(objective(model, X, y))
    assert not route.counts["semismooth_newton"] and model.n_iter_ < 20


@pytest.mark.parametrize("seed", range(3))
def test_the_l1_penalty_reaches_a_hard_margin_by_stages(seed):
    rng = np.random.default_rng(seed)
    X, y = sp.random_array((300, 2000), density=0.02, format="csr", random_state=rng), rng.random(300) < 0.5
    with wm.record_route() as route:
        model = wm.LinearSVC(penalty="l1", C=1e5).fit(X, y)
    assert_certified(model, X, y)
    assert route.counts["homotopy_stages"] > 5


@pytest.mark.parametrize("name", ["squared hinge", "squared tube"])
def test_tiny_wide_rows_need_neither_sweeps_nor_a_factor(name):
    X, y = noisy_classes(200, 400)
    with wm.record_route() as route:
        model = clone(MODELS[name]).fit(1e-5 * X, y)
    assert set(route.counts) == {"semismooth_newton", "conjugate_gradients"}
    assert_certified(model, 1e-5 * X, y)


@pytest.mark.parametrize("seed", range(5))
def test_steps_that_are_shorter_than_the_rounding_of_the_weights_are_not_repeated(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2800, 16))
    X[:, 3] = 1.7e9 + 3e7 * rng.random(2800)
    with wm.record_route() as route:
        model = wm.OneClassSVM(kernel="linear", nu=0.05).fit(X)
    assert np.array_equal(model.support_[model.dual_coef_[0] > 0.5], np.sort(np.argsort(X[:, 3])[:140]))
    assert 0 < route.counts["conjugate_gradients"] < 60
