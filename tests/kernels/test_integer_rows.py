"""Rows that are small multiples of one step are multiplied as integers, and rows that only seem so are not."""

import platform

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from reference import gram
from routes import solver_product, switched_off, takes

from widemargin import SVC
from widemargin._native import _widemargin
from widemargin.kernels import RBF, Cosine, Linear, Polynomial, Sigmoid, Tanimoto

N, D = 150, 203
HAS_INTEGER_LOOPS = platform.machine().lower() in ("x86_64", "amd64")
needs_integer_loops = pytest.mark.skipif(not HAS_INTEGER_LOOPS, reason="integer products are for x86-64")


def pixels(seed=0, low=0, high=256):
    return np.random.default_rng(seed).integers(low, high, size=(N, D))


def changed(X, value):
    """In a row that the sample for the step passes over."""
    X = X.astype(float)
    X[N - 1, D - 1] = value
    return X


MULTIPLES = {
    "bytes": pixels().astype(np.uint8),
    "scaled": pixels() / 255,
    "float32": pixels().astype(np.float32) / np.float32(255),
    "columns": np.asfortranarray(pixels() * 1e-4),
    "signed": pixels(low=-1000, high=1001) / 1000,
    "centred": pixels() / 127.5 - 1,
    "bits": pixels(high=2) * 1.0,
    "no unit": np.array([0.0, 6, 10, 15])[pixels(high=4)],
    "one beyond a byte": changed(pixels(), 256),
    "one negative": changed(pixels(), -1),
}
OTHERS = {
    "one half": changed(pixels(), 0.5),
    "one a little off": changed(pixels(), 100.01),
    "one beyond 16 bits": changed(pixels(), 40_000),
    "products beyond 32 bits": pixels(low=-30_000, high=30_000) * 1.0,
}
ROWS = MULTIPLES | OTHERS


def kernels_for(X):
    gamma = 1 / (X.shape[1] * np.mean(np.square(X, dtype=float)))
    return [
        RBF(3 * gamma),
        Polynomial(degree=3, gamma=gamma, coef0=1),
        Sigmoid(gamma=gamma),
        Cosine(),
        Tanimoto(),
        RBF(gamma) + gamma * Linear(),
    ]


def exact(kernel, X):
    X = X.astype(float)
    return sum(w * np.prod([gram(X, X, f, g, p, c) for f, g, c, p in factors], axis=0) for w, factors in kernel.terms())


@pytest.mark.parametrize("name", ROWS)
def test_products_are_within_their_bounds(name):
    X, weights = ROWS[name], np.random.default_rng(1).uniform(size=N)
    for kernel in kernels_for(X):
        K = exact(kernel, X)
        sums, bounds, _ = solver_product(kernel, X, weights)
        assert (np.abs(sums - K @ weights) <= bounds).all()
        sums, _, _ = solver_product(kernel, X, weights, exact_gradient=True)
        assert (np.abs(sums - K @ weights) <= 1e-13 * np.abs(K).max() * weights.sum()).all()


@needs_integer_loops
@pytest.mark.parametrize("name", ROWS)
def test_the_bound_is_that_of_integers_just_for_multiples(name):
    """The cosine's bound counts the terms of a dot product, and nothing else about the rows."""
    lanes = {"avx2": 8, "avx512": 16}.get(_widemargin.instruction_set(), 4)
    used, unused = (["integer_products"], []) if name in MULTIPLES else ([], ["integer_products"])
    _, bounds, _ = solver_product(Cosine(), ROWS[name], np.ones(N), *used, avoids=unused)
    terms = 19 if name in MULTIPLES else 129
    assert_allclose(bounds, N * (terms + 6 + max(8 + 64 / lanes, 16) + 16) * 2.0**-24, rtol=1e-4)


@needs_integer_loops
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_fit_agrees_with_one_on_floats(form, classes):
    rng = np.random.default_rng(2)
    X = rng.integers(256, size=(900, 70)) * (rng.random((900, 70)) < 0.4) / 255
    y = X[:, :classes].argmax(axis=1)
    with takes("integer_products"):
        model = SVC(C=3, tol=1e-7).fit(form(X), y)
    with switched_off("integer_products"), takes(avoids=["integer_products"]):
        on_floats = SVC(C=3, tol=1e-7).fit(form(X), y)
    assert_allclose(model.decision_function(X), on_floats.decision_function(X), atol=1e-5)
