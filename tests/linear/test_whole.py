"""LinearSVC and LinearSVR with scikit-learn, model files, margins and plots."""

import json
from pathlib import Path

import numpy as np
import pytest
from linear_models import MODELS, noisy_classes, objective, optimum, weights_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import widemargin as wm

FILES = Path(__file__).parents[1] / "files" / "linear"
each_model = pytest.mark.parametrize("name", MODELS)
each_shape = pytest.mark.parametrize("classes, fit_intercept", [(2, True), (2, False), (5, True), (5, False)])


def stock_of(model):
    kind = getattr(svm, type(model).__name__)
    return kind(**{name: getattr(model, name) for name in kind().get_params()})


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@estimator_checks.parametrize_with_checks([wm.LinearSVC(), wm.LinearSVR()])
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["LinearSVC", "LinearSVR"])
def test_the_parameters_and_feature_names_are_scikit_learns(name):
    stock, ours = getattr(svm, name)().get_params(), getattr(wm, name)().get_params()
    assert stock.items() <= ours.items() and set(ours) - set(stock) == {"max_time", "n_jobs", "warm_start"}
    estimator_checks.check_dataframe_column_names_consistency(name, getattr(wm, name)())


@each_shape
@each_model
def test_the_model_is_scikit_learns_and_the_patch_gives_it_too(name, classes, fit_intercept):
    X, y = noisy_classes(60, 3, classes)
    weights = 1 + np.arange(60) % 3
    ours = clone(MODELS[name]).set_params(fit_intercept=fit_intercept, intercept_scaling=2.0, C=0.1)
    if hasattr(ours, "class_weight"):
        ours.set_params(class_weight={0: 3.0})
    stock = stock_of(ours).set_params(tol=1e-9, max_iter=10**6, random_state=0).fit(X, y, weights)
    with wm.patch_sklearn():
        patched = stock_of(ours).fit(X, y, weights)
    ours.fit(X, y, weights)
    for attribute in "coef_", "intercept_":
        theirs = getattr(stock, attribute)
        for mine in getattr(ours, attribute), getattr(patched, attribute):
            assert type(mine) is type(theirs) and np.shape(mine) == np.shape(theirs)
            assert_allclose(mine, theirs, atol=2e-4)
    assert_array_equal(patched.coef_, ours.coef_)
    assert type(patched.n_iter_) is type(ours.n_iter_) is int


def test_the_patch_warns_once_and_leaves_logistic_regression_alone():
    X, y = noisy_classes(60, 3)
    logistic = LogisticRegression(solver="liblinear", random_state=0)
    before = logistic.fit(X, y).coef_
    with wm.patch_sklearn():
        assert_array_equal(logistic.fit(X, y).coef_, before)
        with pytest.warns(ConvergenceWarning, match="duality gap") as caught:
            svm.LinearSVC(loss="hinge", max_iter=1).fit(X, y)
    assert len(caught) == 1
    with pytest.warns(ConvergenceWarning, match="Liblinear"):
        svm.LinearSVC(loss="hinge", max_iter=1).fit(X, y)


@each_shape
@each_model
def test_conversions_and_files_keep_the_model(name, classes, fit_intercept, tmp_path):
    X, y = noisy_classes(60, 6, classes)
    model = make_pipeline(StandardScaler(), clone(MODELS[name]).set_params(fit_intercept=fit_intercept)).fit(X, y)
    stock = wm.to_sklearn(model)
    back = wm.from_sklearn(stock)
    assert type(stock[-1]) is type(stock_of(model[-1])) and back[-1].get_params() == model[-1].get_params()
    assert not np.shares_memory(stock[-1].coef_, model[-1].coef_) and np.isnan(back[-1].duality_gap_)
    assert_allclose(outputs(stock, X), outputs(model, X), atol=1e-12)
    for each in model[-1], back[-1]:
        wm.save(each, tmp_path / "model.wm")
        loaded = wm.load(tmp_path / "model.wm")
        assert vars(loaded).keys() == vars(each).keys()
        assert_array_equal(outputs(loaded, X), outputs(model[-1], X))


@pytest.mark.parametrize("attribute", ["coef_", "intercept_", "classes_"])
def test_a_file_whose_arrays_disagree_is_refused(attribute, tmp_path):
    model = wm.LinearSVC().fit(*noisy_classes(60, 6, 4))
    setattr(model, attribute, getattr(model, attribute)[:3])
    with pytest.raises(ValueError, match="shape"):
        wm.save(model, tmp_path / "model.wm")
        wm.load(tmp_path / "model.wm")


@pytest.mark.parametrize("name", ["linear_svc", "linear_svc_sparse", "linear_svr"])
def test_stored_files_open(name):
    """They must never be written again."""
    model, expected = wm.load(FILES / f"{name}.wm"), json.loads((FILES / "expected.json").read_text())
    assert_allclose(outputs(model, np.array(expected["rows"])), expected[name], atol=1e-12)
    assert model.fit_status_ == 0 and 0 <= model.duality_gap_ <= 1e-4 * model.objective_


@each_model
def test_margins_give_the_models_own_objectives(name):
    X, y = noisy_classes(90, 3)
    weights, model = 1 + np.arange(90) % 2, clone(MODELS[name]).set_params(intercept_scaling=3.0, C=0.5)
    report = wm.margins(model.fit(X, y, weights), X, y, sample_weight=weights)
    assert_allclose(report.score, outputs(model, X), atol=1e-12)
    assert report.w_norm == pytest.approx(np.linalg.norm(model.coef_))
    assert report.primal_objective == pytest.approx(objective(model, X, y, weights))
    assert report.dual_objective == pytest.approx(optimum(model, X, y, weights))
    assert np.isnan(wm.margins(model, X[:50], y[:50]).dual_objective)


def test_a_pair_has_a_margin_only_in_the_joint_model():
    X, y = noisy_classes(90, 3, 3)
    model = clone(MODELS["crammer-singer"]).fit(X, y)
    scores = model.decision_function(X[y != 1])
    assert_allclose(wm.margins(model, X, y, pair=(2, 0)).score, scores[:, 0] - scores[:, 2], atol=1e-12)
    with pytest.raises(ValueError, match="one-vs-rest"):
        wm.margins(wm.LinearSVC().fit(X, y), X, y, pair=(0, 1))


def test_plots():
    from matplotlib.figure import Figure

    X, y = noisy_classes(90, 2)
    model = wm.LinearSVC(loss="hinge").fit(X, y)
    boundary = wm.plot.boundary(model, X, y, resolution=20, ax=Figure().subplots())
    assert [text.get_text() for text in boundary.get_legend().get_texts()][:4] == ["0", "1", "boundary", "margins"]
    gaps = wm.plot.convergence(model, X, y, points=4, ax=Figure().subplots()).lines[0].get_ydata()
    assert gaps[0] > 1e-3 and gaps[-1] == model.duality_gap_
    regressor = wm.LinearSVR(epsilon=0.3).fit(X[:, :1], y)
    u, f = wm.plot.tube(regressor, X[:, :1], y, ax=Figure().subplots()).lines[-1].get_data()
    assert_allclose(f, np.polyval(weights_of(regressor)[0], u), atol=1e-12)
