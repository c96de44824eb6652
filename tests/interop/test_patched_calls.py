"""What keeps patched calls on few rows quick changes no result, error or warning."""

import gc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from reference import blobs, dense
from sklearn import svm

import widemargin as wm
from widemargin._interop import backend

X, Y = blobs(60, 3, d=3)


def stored(matrix):
    return matrix.data if sp.issparse(matrix) else matrix


EDITS = {
    "vector": lambda model: np.put(stored(model.support_vectors_), -1, 9.0),
    "coefficient": lambda model: np.put(stored(model._dual_coef_), -1, 9.0),
    "intercept": lambda model: np.put(model._intercept_, 0, 9.0),
    "gamma": lambda model: setattr(model, "_gamma", 0.01),
    "kernel": lambda model: model.set_params(kernel="poly"),
}


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_in_place_reaches_the_next_prediction(edit, form):
    model = svm.SVC(decision_function_shape="ovo").fit(form(X), Y)
    with wm.patch_sklearn():
        before = model.decision_function(form(X))
        EDITS[edit](model)
        after = model.decision_function(form(X))
    assert np.abs(after - before).max() > 1e-3
    assert_allclose(after, model.decision_function(form(X)), atol=1e-10)


def test_a_kept_model_goes_with_its_estimator():
    gc.collect()
    before = len(backend._kept)
    with wm.patch_sklearn():
        model = svm.SVC().fit(X, Y)
        model.predict(X)
    assert len(backend._kept) == before + 1
    del model
    assert len(backend._kept) == before


def with_value(array, value):
    array = array.astype(float)
    array.flat[5] = value
    return array


def wide_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


FRAME = pd.DataFrame(X, columns=list("abc"))
ROWS = [X, X[:0], X[:, :2].copy(), X[0], X.astype(np.float32), np.asfortranarray(X), FRAME, sp.csr_array(X)]
ROWS += [with_value(X, np.nan), sp.csr_array(with_value(X, np.inf)), wide_indices(X)]
LABELS = [Y, Y[:-1], Y[:, None], Y + 0.5, with_value(Y, np.nan), np.arange(60), Y * 0, None, Y.astype(str)]


def outcome(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = dense(call()).tolist()
        except (ValueError, TypeError) as error:
            result = repr(error)
    return result, [str(each.message) for each in caught]


def assert_as_without_the_patch(call):
    with wm.patch_sklearn():
        patched = outcome(call)
    assert patched == outcome(call)


@pytest.mark.parametrize("rows", ROWS)
def test_rows_are_judged_as_without_the_patch(rows):
    for first in X, FRAME:
        model = svm.SVC().fit(first, Y)
        assert_as_without_the_patch(lambda model=model: model.predict(rows))
        assert_as_without_the_patch(lambda first=first: svm.SVC().fit(first, Y).fit(rows, Y).predict(X))


@pytest.mark.parametrize("labels", LABELS)
def test_labels_are_judged_as_without_the_patch(labels):
    assert_as_without_the_patch(lambda: svm.SVC().fit(X, labels).classes_)


@pytest.mark.parametrize("kind", [svm.SVC, svm.LinearSVC])
@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ({"C": 1}, {"C": -1}),
        ({"max_iter": 1000}, {"max_iter": 1000.0}),
        ({}, {"class_weight": {7: 2.0}}),
        ({}, {"tol": "0.1"}),
    ],
)
def test_parameters_that_passed_once_let_no_others_pass(kind, good, bad):
    with wm.patch_sklearn():
        kind(**good).fit(X, Y)
    for _ in range(2):
        assert_as_without_the_patch(lambda: kind(**bad).fit(X, Y).classes_)
    with pytest.raises(ValueError, match=r"must be|not in class_weight"):
        kind(**bad).fit(X, Y)
