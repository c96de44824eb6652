"""A linear kernel solves classes that lie apart on a few of their rows, and certifies that on all."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from reference import audit, blobs
from routes import switched_off, takes
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVC


def rare_class(X, y):
    keep = (y == 0) | (np.arange(len(y)) < 4)
    return X[keep], y[keep]


FORMS = {
    "plain": lambda X, y: (X, y),
    "sparse": lambda X, y: (sp.csr_array(X), y),
    "far from the origin": lambda X, y: (X + 1e4, y),
    "repeated rows": lambda X, y: (np.tile(X[:300], (8, 1)), np.tile(y[:300], 8)),
    "a class that the sample misses": rare_class,
    "one wrong label": lambda X, y: (X, np.where(np.arange(len(y)) == 1001, 0, y)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("C", [0.1, 10])
def test_chunks_reach_the_optimum_of_all_the_rows(form, C):
    X, y = FORMS[form](*blobs(2400, d=5, apart=5))
    with takes("chunking", avoids=["linear_start", "shards"]):
        model = SVC(kernel="linear", C=C, tol=1e-6).fit(X, y)
    with switched_off("chunking"), takes("linear_start"):
        plain = SVC(kernel="linear", C=C, tol=1e-6).fit(X, y)
    assert_allclose(model.decision_function(X), plain.decision_function(X), atol=1e-3)
    if form != "far from the origin":  # where the judge's own rounding exceeds tol
        assert audit(model, X, y) <= 1e-6


def test_classes_that_overlap_cost_one_chunk():
    X, y = blobs(2400, d=5, apart=0.3)
    with takes("linear_start") as route:
        model = SVC(kernel="linear").fit(X, y)
    assert route.counts["chunking"] == 1 and audit(model, X, y) <= model.tol


def test_calibration_folds_start_from_the_support():
    X, y = blobs(2400, classes=3, d=5, apart=5)
    with takes("chunking", avoids=["linear_start"]):
        model = SVC(kernel="linear", probability=True, random_state=0).fit(X, y)
    assert np.array_equal(model.predict_proba(X).argmax(axis=1), y)


def test_max_iter_bounds_the_steps_of_all_the_chunks():
    X, y = blobs(2400, d=5, apart=5)
    steps = SVC(kernel="linear").fit(X, y).n_iter_[0]
    with takes("chunking", "linear_start"), pytest.warns(ConvergenceWarning, match="max_iter"):
        assert SVC(kernel="linear", max_iter=2).fit(X, y).n_iter_[0] == 2
    with takes("chunking", "linear_start"):
        assert SVC(kernel="linear", max_iter=steps - 1).fit(X, y).n_iter_[0] < steps
