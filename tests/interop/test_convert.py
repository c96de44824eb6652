import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, dense, rbf, scores
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin as wm
from widemargin import kernels

pytestmark = pytest.mark.filterwarnings("ignore:.*probability:FutureWarning")
MODELS = [("SVC", 2), ("SVC", 4), ("NuSVC", 3), ("SVR", 3), ("NuSVR", 3), ("OneClassSVM", 3)]
FORMS = [
    *((kernel, form) for kernel in ("linear", "poly", "rbf", "sigmoid", rbf) for form in (np.asarray, sp.csr_matrix)),
    ("precomputed", lambda X: rbf(X, blobs(48, 3)[0])),
]


def assert_same_predictions(a, b, X):
    assert_allclose(scores(a, X), scores(b, X), atol=1e-9)
    assert_allclose(a.predict(X), b.predict(X), atol=1e-9)


@pytest.mark.parametrize("kernel, form", FORMS)
@pytest.mark.parametrize("name, classes", MODELS)
@pytest.mark.parametrize("there, back", [(wm.to_sklearn, wm.from_sklearn), (wm.from_sklearn, wm.to_sklearn)])
def test_predictions_survive_both_ways(there, back, name, classes, kernel, form):
    home, away = (wm, svm) if there is wm.to_sklearn else (svm, wm)
    X, y = form(blobs(48, 3)[0]), np.arange(48) % classes
    queries = form(blobs(30, 3, seed=1)[0])
    gamma, nu = 0.01 if kernel == "sigmoid" else "scale", {"nu": 0.99} if name == "NuSVC" else {}
    model = getattr(home, name)(kernel=kernel, gamma=gamma, degree=2, coef0=0.3, **nu).fit(X, y)
    converted = there(model)
    assert type(converted) is getattr(away, name)
    assert_same_predictions(pickle.loads(pickle.dumps(converted)), model, queries)
    assert_same_predictions(back(converted), model, queries)
    assert back(converted).get_params() == model.get_params()
    assert_array_equal(converted.support_, model.support_)
    assert_array_equal(converted.n_iter_, model.n_iter_)
    assert_array_equal(dense(converted.dual_coef_), dense(model.dual_coef_))
    if kernel == "linear":
        assert_allclose(dense(converted.coef_), dense(model.coef_), atol=1e-9)


@pytest.mark.parametrize(
    "kernel, name",
    [
        (kernels.RBF(sigma=2), "rbf"),
        (kernels.Polynomial(2, 0.5, 3), "poly"),
        (kernels.Linear(), "linear"),
        (kernels.Laplacian(), None),
        (kernels.RBF() + 2 * kernels.Linear(), None),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_kernel_object_becomes_a_name_if_it_has_one(kernel, name, form):
    X, y = blobs(classes=3)
    model = wm.SVC(kernel=kernel, tol=1e-8).fit(form(X), y)
    stock = wm.to_sklearn(model)
    assert stock.kernel == (name or kernel)
    assert_same_predictions(stock, model, form(X))
    assert_same_predictions(wm.from_sklearn(stock), model, form(X))
    assert_allclose(scores(clone(stock).fit(X, y), X), scores(model, X), atol=1e-3)


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_labels_and_names_carry_over(classes):
    X, y = blobs(120, classes)
    X, y = pd.DataFrame(X, columns=["a", "b"]), np.array(list("wxyz"))[y]
    for home, convert in (wm, wm.to_sklearn), (svm, wm.from_sklearn):
        model = home.SVC(probability=True, random_state=0).fit(X, y)
        converted = convert(model)
        assert_array_equal(converted.predict(X), model.predict(X))
        assert_array_equal(converted.feature_names_in_, ["a", "b"])
        assert_allclose(converted.predict_proba(X), model.predict_proba(X), atol=0.01)  # LIBSVM stops coupling early


def test_a_class_of_weight_zero():
    X, y = blobs(classes=3)
    model = wm.SVC(probability=True, random_state=0).fit(X, y, y != 1)
    assert_same_predictions(wm.to_sklearn(model), model, X)
    assert_allclose(wm.to_sklearn(model).predict_proba(X), model.predict_proba(X), atol=0.01)
    with pytest.raises(ValueError, match="dropped a class"):
        wm.from_sklearn(svm.SVC().fit(X, y, y != 1))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_a_model_without_support_vectors(form):
    X, y = form(np.eye(3)), [1, 1.02, 1.1]
    assert_allclose(wm.to_sklearn(wm.SVR().fit(X, y)).predict(X), 1.05)
    assert_allclose(wm.from_sklearn(svm.SVR().fit(X, y)).predict(X), 1.05)


def test_no_array_is_shared():
    X, y = blobs(classes=3)
    for model, convert in (wm.SVC().fit(X, y), wm.to_sklearn), (svm.SVC().fit(X, y), wm.from_sklearn):
        ours, theirs = ([a for a in vars(m).values() if isinstance(a, np.ndarray)] for m in (model, convert(model)))
        assert not any(np.shares_memory(a, b) for a in ours for b in theirs)


def test_a_pipeline_is_converted_step_by_step():
    X, y = blobs()
    pipeline = make_pipeline(StandardScaler(), wm.SVC()).fit(X, y)
    stock = wm.to_sklearn(pipeline)
    assert [type(each[-1]) for each in (pipeline, stock, wm.from_sklearn(stock))] == [wm.SVC, svm.SVC, wm.SVC]
    assert_same_predictions(stock, pipeline, X)


def test_a_search_gives_its_best_estimator():
    X, y = blobs()
    search = wm.SVCCV().fit(X, y)
    assert_same_predictions(wm.to_sklearn(search), search, X)


def test_a_model_from_a_file_converts(tmp_path):
    X, y = blobs(classes=3)
    model = wm.SVC().fit(X, y)
    for save, load in (wm.save, wm.load), (wm.save_libsvm, wm.load_libsvm):
        save(model, tmp_path / "model")
        assert_allclose(scores(wm.to_sklearn(load(tmp_path / "model")), X), scores(model, X), atol=1e-6)


def test_a_converted_model_has_no_certificate_until_it_is_refined():
    X, y = blobs(200)
    model = wm.from_sklearn(svm.SVC(tol=1e-6).fit(X, y))
    assert np.isnan(model.kkt_violation_)
    assert model.set_params(warm_start=True).fit(X, y).kkt_violation_ <= 1e-3
    assert model.n_iter_ == 0


def test_other_objects_are_refused():
    with pytest.raises(NotFittedError):
        wm.to_sklearn(wm.SVC())
    with pytest.raises(TypeError, match=r"from widemargin.*Got sklearn"):
        wm.to_sklearn(svm.SVC())
    with pytest.raises(TypeError, match=r"Got widemargin.*LinearSVC"):
        wm.from_sklearn(wm.LinearSVC())


@pytest.mark.parametrize("through_file", [False, True])
@pytest.mark.parametrize(("name", "excess"), [("OneClassSVM", 0), *product(["SVC", "SVR"], [0, 5e-12, 1e-4])])
def test_linear_coefficients_need_not_sum_to_zero_far_from_the_origin(name, excess, through_file, tmp_path):
    X, y = blobs(apart=1)
    X += 1000
    stock = getattr(svm, name)(kernel="linear").fit(X, y)
    b = stock.dual_coef_[0].copy()
    b[0] += excess * np.abs(b).sum()  # as rounding them would
    stock._dual_coef_ = (-b if name == "SVC" else b)[None]
    ours = wm.from_sklearn(stock)
    if through_file:
        wm.save_libsvm(ours, tmp_path / "model")
        ours = wm.load_libsvm(tmp_path / "model")
    K = X @ stock.support_vectors_.T
    assert_allclose(scores(ours, X), K @ b + stock.intercept_, rtol=0, atol=1e-14 * (K @ np.abs(b)).max())
