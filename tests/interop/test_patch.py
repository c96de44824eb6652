import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, dense, has_our_solver, rbf, scores
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import _base, _libsvm, _libsvm_sparse

import widemargin as wm

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
pytestmark = pytest.mark.filterwarnings("ignore:.*probability:FutureWarning")


@pytest.fixture(autouse=True)
def end_unpatched():
    yield
    wm.unpatch_sklearn()


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", rbf])
@pytest.mark.parametrize("name, classes", [("SVC", 2), *((name, 3) for name in NAMES)])
def test_a_patched_model_is_ours_in_a_stock_object(name, classes, kernel, container):
    X, y = blobs(45, classes, d=3)
    X, weights = container(X), np.arange(45) % 4
    parameters = {"kernel": kernel, "gamma": 0.02, "coef0": 0.1, "degree": 2, "tol": 1e-9}
    ours = getattr(wm, name)(**parameters).fit(X, y, weights)
    queries = container(blobs(30, 3, d=3, seed=1)[0] * [1, 1, 0])
    with wm.patch_sklearn():
        patched = getattr(svm, name)(**parameters).fit(X, y, weights)
        found, predicted, saved = scores(patched, queries), patched.predict(queries), pickle.dumps(patched)
    assert_array_equal(patched.support_, ours.support_)
    assert_array_equal(patched.n_support_, ours.n_support_)
    assert_allclose(dense(patched.dual_coef_), dense(ours.dual_coef_), rtol=1e-9)
    assert_allclose(found, scores(ours, queries), atol=1e-9)
    # LIBSVM itself now reads the same arrays.
    assert b"widemargin" not in saved
    assert_allclose(scores(pickle.loads(saved), queries), found, atol=1e-9)
    assert_allclose(pickle.loads(saved).predict(queries), predicted, atol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("name", NAMES)
def test_a_model_fitted_by_libsvm_predicts_the_same_under_the_patch(name, container):
    X, y = blobs(classes=3)
    model, queries = getattr(svm, name)().fit(container(X), y), container(np.r_[X + 0.1, [[0, 0]]])
    expected = scores(model, queries), model.predict(queries)
    with wm.patch_sklearn():
        assert_allclose(scores(model, queries), expected[0], atol=1e-10)
        assert_allclose(model.predict(queries), expected[1], atol=1e-10)
        assert_allclose(model.predict(queries[-1:]), expected[1][-1:], atol=1e-10)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_a_model_without_support_vectors_predicts(container):
    X = container(np.eye(3))
    with wm.patch_sklearn():
        assert_allclose(svm.SVR().fit(X, [1, 1.02, 1.1]).predict(X), 1.05)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_ours(classes, container):
    X, y = blobs(90, classes)
    X, parameters = container(X), {"probability": True, "random_state": 0, "class_weight": {0: 3}, "gamma": 0.5}
    with wm.patch_sklearn():
        model = svm.SVC(**parameters).fit(X, y)
        found = model.predict_proba(X)
    assert_allclose(found, wm.SVC(**parameters).fit(X, y).predict_proba(X), atol=1e-9)
    assert_allclose(model.predict_proba(X), found, atol=0.01)  # LIBSVM stops its coupling early


@pytest.mark.parametrize("container, kernel", [(np.asarray, "rbf"), (sp.csr_matrix, "rbf"), (np.asarray, rbf)])
def test_copies_give_the_probabilities_of_weights(container, kernel):
    X, y = blobs(90, d=8, apart=0.5)
    model = svm.SVC(kernel=kernel, gamma=0.2, tol=1e-6, probability=True, random_state=0)
    with wm.patch_sklearn():
        repeated = model.fit(container(np.tile(X, (3, 1))), np.tile(y, 3)).predict_proba(container(X))
        assert_allclose(repeated, model.fit(container(X), y, np.full(90, 3)).predict_proba(container(X)), atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_edited_coefficients_need_not_sum_to_zero(classes):
    X, y = blobs(classes=classes)
    X += 1000
    stock = svm.SVC(kernel="linear", decision_function_shape="ovo").fit(X, y)
    ours = wm.from_sklearn(stock)
    stock._dual_coef_[0, 0] += 0.5
    ours.dual_coef_[0, 0] += 0.5 if classes > 2 else -0.5
    expected = stock.decision_function(X)
    assert_allclose(ours.decision_function(X), expected, atol=1e-6)
    with wm.patch_sklearn():
        assert_allclose(stock.decision_function(X), expected, atol=1e-6)


def test_the_stock_nusvc_still_ignores_class_weight():
    X, y = blobs()
    with wm.patch_sklearn():
        assert_array_equal(scores(svm.NuSVC(class_weight={0: 2}).fit(X, y), X), scores(svm.NuSVC().fit(X, y), X))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(
    "model, cause",
    [
        (svm.SVC(max_iter=1), r"max_iter=1\).*KKT violation"),
        (svm.SVC(tol=1e-300), "float64 cannot resolve"),
        (svm.NuSVC(kernel="linear", nu=0.1, probability=True), "margin is zero"),
    ],
)
def test_one_warning_gives_the_real_cause(model, cause, container):
    X, y = blobs(apart=0)
    with wm.patch_sklearn(), pytest.warns(ConvergenceWarning, match=cause) as caught:
        model.fit(container(X), y)
    (message,) = [str(each.message) for each in caught if each.category is ConvergenceWarning]
    assert "warm_start" not in message and "max_iter=-1" not in message
    assert model.fit_status_ == 1


def test_a_kernel_of_the_wrong_shape_is_named():
    with wm.patch_sklearn(), pytest.warns(UserWarning, match="1x1 matrix for 2 rows"):
        svm.SVR(kernel=lambda A, B: np.ones((1, 1))).fit([[0], [1]], [0, 1])


def test_patching_nests_and_repeats():
    assert not has_our_solver()
    with wm.patch_sklearn():
        with wm.patch_sklearn():
            assert has_our_solver()
        with wm.unpatch_sklearn():
            assert not has_our_solver()
        assert has_our_solver()
    assert not has_our_solver()
    wm.patch_sklearn()
    wm.patch_sklearn()
    assert has_our_solver()
    wm.unpatch_sklearn()
    assert (_base.libsvm, _base.libsvm_sparse) == (_libsvm, _libsvm_sparse)
    with pytest.warns(ConvergenceWarning, match="MinMaxScaler.$"):
        svm.SVC(max_iter=1).fit(*blobs())


def test_an_error_in_the_block_ends_the_patch():
    with pytest.raises(ValueError, match="largest feasible"), wm.patch_sklearn():
        svm.NuSVC().fit(blobs()[0], np.arange(60) < 6)
    assert not has_our_solver()


@pytest.mark.parametrize("train, cause", [(lambda X, y: None, r"takes \(X, y\)"), (None, "is missing")])
def test_an_unknown_backend_is_refused_whole(train, cause, monkeypatch):
    changed = SimpleNamespace(**vars(_libsvm_sparse) | {"libsvm_sparse_train": train})
    if train is None:
        del changed.libsvm_sparse_train
    monkeypatch.setattr(_base, "libsvm_sparse", changed)
    with pytest.raises(RuntimeError, match=f"libsvm_sparse_train {cause}"):
        wm.patch_sklearn()
    assert not has_our_solver()
