"""Fits that read a Gram matrix from memory are certified for the kernel itself."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import audit, blobs
from routes import takes

from widemargin import SVC, SVR, MultiOutputClassifier, MultiOutputRegressor, NuSVR

ROWS, LABELS = 420, 8


def wide(classes):
    X = np.random.default_rng(0).normal(size=(ROWS, 256)) / 16
    return X, np.argsort(X[:, :LABELS], axis=0) % classes


# The smaller cache has room only for float32 values.
@pytest.mark.parametrize("cache_size", [1.2, 200])
@pytest.mark.parametrize(
    ("parameters", "form"),
    [
        ({"gamma": 1}, np.asarray),
        ({"gamma": 1e-3, "C": 1000}, np.asarray),
        ({"gamma": 1}, lambda X: X + 1e4),
        ({"gamma": 1}, lambda X: np.r_[1e3 * X[:1], X[1:]]),  # whose far row's values underflow
        ({"gamma": 1}, sp.csr_array),
        ({"gamma": 0.1, "kernel": "laplacian"}, np.float32),
        ({"gamma": 1, "kernel": "poly", "coef0": 1}, np.asarray),
    ],
)
def test_classifiers(parameters, form, cache_size):
    X, Y = wide(2)
    X = form(X)
    with takes("stored_gram"):
        wrapper = MultiOutputClassifier(SVC(**parameters, cache_size=cache_size, tol=1e-6)).fit(X, Y)
    for k in 1, -1:
        assert audit(wrapper.estimators_[k], X, Y[:, k]) <= 1e-6


@pytest.mark.parametrize("cache_size", [1.2, 200])
@pytest.mark.parametrize("model", [SVC(), SVC(probability=True), SVR(), NuSVR()], ids=str)
def test_every_kind_of_model(model, cache_size):
    X, Y = wide(3)
    cls = MultiOutputClassifier if isinstance(model, SVC) else MultiOutputRegressor
    with takes("stored_gram"):
        last = cls(model.set_params(cache_size=cache_size)).fit(X, Y).estimators_[-1]
    assert audit(last, X, Y[:, -1]) <= last.tol


def test_nothing_is_stored_beyond_the_cache_or_for_cheap_values_or_few_support_vectors():
    X, Y = wide(2)
    apart, y = blobs(1500, d=200, apart=3)
    with takes(avoids=["stored_gram"]):
        MultiOutputClassifier(SVC(cache_size=0.5)).fit(X, Y)
        MultiOutputClassifier(SVC()).fit(X[:, :2], Y)
        MultiOutputClassifier(SVC()).fit(apart, np.c_[y, 1 - y])
