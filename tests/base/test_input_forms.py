import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, dense, rbf, scores, svc_scores

import widemargin as wm


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def wide_indices(X):
    A = sp.csr_array(X)
    A.indices, A.indptr = A.indices.astype(np.int64), A.indptr.astype(np.int64)
    return A


def duplicates(X):
    A = sp.csr_array(X)
    return sp.csr_array((A.data.repeat(2) / 2, A.indices.repeat(2), A.indptr * 2), shape=A.shape)


def unsorted_and_read_only(X):
    A = sp.csr_array(X[:, ::-1])
    return sp.csr_array((read_only(A.data), read_only(X.shape[1] - 1 - A.indices), A.indptr), shape=A.shape)


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda X: X[::-1].repeat(2, axis=1)[::-1, ::2],
    "float32": lambda X: X.astype(np.float32),
    "int8": lambda X: X.astype(np.int8),
    "big-endian": lambda X: X.astype(">f8"),
    "frame": pd.DataFrame,
    **{f.__name__: f for f in (read_only, wide_indices, duplicates, unsorted_and_read_only)},
    **{f.__name__: f for f in (sp.csr_matrix, sp.csc_array, sp.coo_array, sp.lil_array, sp.dok_array, sp.bsr_array)},
    "dia_array": sp.dia_array,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model_and_is_left_alone(form):
    X, y = blobs(40, d=4)
    X = np.rint(X)
    given = FORMS[form](X)
    indices = np.copy(getattr(given, "indices", 0))
    expected = svc_scores(rbf(X, X, 1 / (4 * X.var())), y)
    for training in (given, X, sp.csr_array(X)):
        model = wm.SVC(tol=1e-8).fit(training, read_only(y))
        for query in (given, X, sp.csr_array(X)):
            assert_allclose(model.decision_function(query), expected, atol=1e-5)
    assert_array_equal(dense(given), X)
    assert_array_equal(getattr(given, "indices", 0), indices)


@pytest.mark.parametrize(
    "container", [list, np.array, pd.Series, pd.Categorical, lambda y: np.array(y, object), pd.array]
)
@pytest.mark.parametrize("names", [["dog", "cat", "émeu"], [True, False], [7, -1, 2**40], [3.0, 1.0]])
def test_labels_come_back_as_given(names, container):
    X, y = blobs(30, len(names), apart=9)
    labels = [names[i] for i in y]
    if isinstance(container(labels), np.ndarray) and container(labels).dtype == object and names[0] != "dog":
        with pytest.raises(ValueError, match="Unknown label type"):
            wm.SVC().fit(X, container(labels))
    else:
        assert wm.SVC().fit(X, container(labels)).predict(X).tolist() == labels


def test_feature_names_are_kept_until_a_fit_without_them():
    X, y = blobs()
    frame = pd.DataFrame(X, columns=["width", "height"])
    model = wm.SVC().fit(frame, y)
    assert_array_equal(model.feature_names_in_, frame.columns)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["height", "width"]])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize("kernel", ["rbf", "linear", rbf])
@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_a_model_does_not_borrow_the_training_rows(kernel, container):
    X, y = blobs()
    given = container(X)
    model = wm.OneClassSVM(kernel=kernel, nu=1).fit(given, y)
    expected = scores(wm.OneClassSVM(kernel=kernel, nu=1).fit(container(X)), X)
    given *= 0
    assert_array_equal(scores(model, X), expected)


def test_a_frame_with_the_columns_of_the_fit_is_checked_like_any_other():
    X, y = blobs(40, d=3)
    frame = pd.DataFrame(X, columns=list("abc"))
    model = wm.SVC().fit(frame, y)
    assert_array_equal(model.decision_function(frame), wm.SVC().fit(X, y).decision_function(X))
    assert_array_equal(model.predict(frame.astype({"b": "Float64"})), model.predict(frame))
    for bad, cause in [(frame[list("bac")], "same order"), (frame.assign(b=np.nan), "NaN"), (frame[:0], "0 sample")]:
        with pytest.raises(ValueError, match=cause):
            model.predict(bad)


@pytest.mark.skipif(sklearn.__version__.startswith("1.6."), reason="the oldest dependencies' own checks make it dense")
def test_a_large_frame_of_sparse_columns_is_not_made_dense():
    rng = np.random.default_rng(0)
    columns = {f"x{k}": pd.arrays.SparseArray((rng.random(20_000) < 0.01) * 1.0, fill_value=0.0) for k in range(100)}
    frame = pd.DataFrame(columns)
    model = wm.SVC().fit(frame[:100], np.arange(100) % 2)
    tracemalloc.start()
    model.predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * frame.size / 2


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("shift, density", [(0, 1), (1e8, 1), (3, 0.1)])
def test_gamma_scale_is_one_over_the_features_times_the_variance(form, shift, density):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(30, 700)) + shift) * (rng.random((30, 700)) < density)
    assert wm.OneClassSVM().fit(form(X)).kernel_.gamma == pytest.approx(1 / (700 * X.var()), rel=1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_sparse_rows_with_a_timestamp_give_the_dense_model(kernel):
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 20)) * (random.random((500, 20)) < 0.2)
    X[:, 3] = 1.7e9 + 5 * random.random(500)
    model, expected = (wm.SVR(kernel=kernel, gamma=0.1).fit(form(X), X[:, 0]) for form in (sp.csr_array, np.asarray))
    assert sp.issparse(model.support_vectors_)
    np.testing.assert_array_equal(model.predict(sp.csr_array(X)), expected.predict(X))


@pytest.mark.parametrize("columns", [["a", "b"], [0, 1], [7, 3], ["a", 1], ["a", "a"], [0.5, 1.5]], ids=str)
@pytest.mark.parametrize("kind", ["float64", "float32", "Float64", "Sparse[float]", "int64"])
def test_a_frame_records_its_features_as_in_scikit_learn(columns, kind):
    X = pd.DataFrame(np.arange(24.0).reshape(12, 2) % 5).astype(kind).set_axis(columns, axis=1)
    outcomes = []
    for model in wm.SVR(), sklearn.svm.SVR():
        try:
            model.fit(X, np.arange(12))
            names = getattr(model, "feature_names_in_", np.empty(0))
            outcomes.append((model.n_features_in_, names.dtype, names.tolist(), sp.issparse(model.support_vectors_)))
        except (TypeError, ValueError) as error:
            outcomes.append(type(error))
    assert outcomes[0] == outcomes[1]
