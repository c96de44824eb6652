"""A parameter, an edit or a label takes effect, or is refused by name."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, dense, rbf
from sklearn import svm
from sklearn.base import clone

import widemargin as wm
from widemargin.kernels import RBF, Laplacian, Linear

X, y = blobs(40)


@pytest.mark.parametrize("name, value", [("gamma", 0.01), ("gamma", "auto"), ("degree", 2), ("coef0", 1.0)])
@pytest.mark.parametrize("kind", [wm.SVC, wm.NuSVC, wm.SVR, wm.NuSVR, wm.OneClassSVM])
def test_a_number_beside_a_kernel_object_is_refused(kind, name, value):
    model = clone(kind(kernel=Laplacian(), **{name: value}))
    with pytest.raises(ValueError, match=f"{name}={value!r}.*Laplacian"):
        model.fit(X, y)


@pytest.mark.parametrize("kind", [wm.SVCCV, wm.SVRCV])
def test_a_search_refuses_it_too(kind):
    with pytest.raises(ValueError, match="degree=2 applies"):
        kind(kernel=Laplacian(), degree=2, Cs=[1], cv=2).fit(X, y)


def test_a_number_that_repeats_the_kernels_own_is_taken():
    assert wm.SVC(kernel=RBF(0.5), gamma=0.5).fit(X, y).kernel_ == RBF(0.5)


def test_a_fitted_model_with_such_a_number_still_travels(tmp_path):
    model = wm.SVC(kernel=Laplacian()).fit(X, y).set_params(gamma=0.01)
    wm.save(model, tmp_path / "model")
    back = wm.from_sklearn(wm.to_sklearn(wm.load(tmp_path / "model")))
    assert_allclose(back.decision_function(X), model.decision_function(X))
    assert_allclose(back.fit(X, y).decision_function(X), model.decision_function(X))


def expansion(model, gamma=0.5, linear=0.0):
    vectors = dense(model.support_vectors_)
    return (rbf(X, vectors, gamma) + linear * X @ vectors.T) @ dense(model.dual_coef_)[0] + model.intercept_


def test_an_edit_to_the_kernel_takes_effect():
    model = wm.SVR(kernel=RBF(0.5) + 1.0 * Linear()).fit(X, y)
    assert_allclose(model.predict(X), expansion(model, 0.5, 1), atol=1e-10)
    model.kernel_.left.gamma *= 10
    assert_allclose(model.predict(X), expansion(model, 5, 1), atol=1e-10)
    model.kernel_.set_params(right__weight=3)
    assert_allclose(model.predict(X), expansion(model, 5, 3), atol=1e-10)
    model.kernel_.left.gamma = -1
    with pytest.raises(ValueError, match="gamma"):
        model.predict(X)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", ["support_vectors_", "dual_coef_", "n_support_"])
def test_an_edit_to_a_packed_array_raises(name, form):
    model = wm.SVC().fit(form(X), y)
    model.predict(X)
    value = getattr(model, name)
    for array in (value.data, value.indices, value.indptr) if sp.issparse(value) else (value,):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def test_new_entries_of_a_sparse_matrix_take_effect():
    model = wm.SVR(gamma=0.5).fit(sp.csr_array(X), y)
    model.predict(X)
    for matrix in model.support_vectors_, model.dual_coef_:
        matrix.data = 2 * matrix.data
        assert_allclose(model.predict(X), expansion(model), atol=1e-10)


@pytest.mark.parametrize("intercept", [[1], np.ones(1, np.float32), np.ones(1)])
def test_an_edit_to_the_intercept_takes_effect(intercept):
    model = wm.SVR(gamma=0.5).fit(X, y)
    model.intercept_ = intercept
    before = model.predict(X)
    model.intercept_[0] += 2
    assert_allclose(model.predict(X), before + 2)


def test_the_offset_moves_the_boundary_and_not_the_scores():
    model = wm.OneClassSVM().fit(X)
    before = model.score_samples(X)
    model.offset_ = np.quantile(before, 0.1)
    assert_allclose(model.score_samples(X), before)
    assert_array_equal(model.predict(X) < 0, before < np.quantile(before, 0.1))
    with pytest.raises(ValueError, match="read-only"):
        model.offset_[0] = 0


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA])
@pytest.mark.parametrize(
    "form",
    [list, lambda y: np.array(y, object), lambda y: pd.Series(y, dtype="string"), pd.Categorical],
    ids=["list", "array", "string", "category"],
)
@pytest.mark.parametrize("kind", [wm.SVC, wm.NuSVC, wm.SubgradientSVC, wm.SVCCV])
def test_a_missing_label_is_named(kind, form, missing):
    with pytest.raises(ValueError, match=r"missing label.*position 2"):
        kind().fit(X, form(["cat", "dog", missing, "cat"] * 10))


def test_a_missing_class_is_named():
    with pytest.raises(ValueError, match=r"classes contains.*missing label"):
        wm.SubgradientSVC().partial_fit(X, ["a", "b"] * 20, classes=["a", "b", np.nan])


@pytest.mark.parametrize("travel", ["file", "conversion"])
def test_a_model_remembers_the_c_of_its_fit(travel, tmp_path):
    model = wm.SVC(C=0.1, tol=1e-8).fit(X, y)
    if travel == "file":
        wm.save(model.set_params(C=0.2), tmp_path / "model")
        other = wm.load(tmp_path / "model")
    else:
        other = wm.from_sklearn(svm.SVC(C=0.1, tol=1e-8).fit(X, y)).set_params(C=0.2)
    assert wm.margins(other, X, y).C == 0.1


@pytest.mark.filterwarnings("ignore:Solver stalled")
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", ["dual_coef_", "support_vectors_", "kernel_"])
def test_an_edit_to_the_expansion_ends_the_use_of_primal_weights(form, name):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=60), 1.7e12 + 1e10 * rng.normal(size=60)])
    model = wm.SVC(kernel="linear").fit(form(rows), rows[:, 0] + rng.normal(size=60) > 0)
    copied = pickle.loads(pickle.dumps(model))
    assert model._model().primal_weights is not None
    assert_array_equal(copied.decision_function(rows), model.decision_function(rows))
    setattr(model, name, 0 * getattr(model, name))
    assert_array_equal(model.decision_function(rows), np.full(60, model.intercept_[0]))


def test_partial_fit_goes_on_from_edited_coefficients():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    labels = rows[:, 0] > 0
    model = wm.SubgradientSVC(max_epochs=5).fit(rows, labels).set_params(learning_rate=1e-9)
    model.coef_[0], model.intercept_ = [1, 2, 3], np.array([4.0])
    model.partial_fit(rows, labels)
    assert_allclose([*model.coef_[0], *model.intercept_], [1, 2, 3, 4], rtol=1e-4)
    model.coef_ = np.ones((1, 2))
    with pytest.raises(ValueError, match="coef_ has shape"):
        model.partial_fit(rows, labels)
