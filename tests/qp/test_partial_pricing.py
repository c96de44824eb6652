"""With thousands of violators, most bounded variables wait in a queue while their gradient lags behind."""

import numpy as np
import pytest
import scipy.sparse as sp
from duals import classification
from reference import audit, blobs, rbf, violation
from routes import assert_same_model, switched_off, takes

import widemargin

ROWS = 6000
MODELS = {"SVC": {"C": 10}, "SVR": {"C": 3}, "NuSVR": {"C": 3}}


def overlapping(order="shuffled"):
    X, y = blobs(ROWS, d=6, apart=0.5)
    rows = np.argsort(y, kind="stable") if order == "sorted" else np.random.RandomState(0).permutation(ROWS)
    return X[rows], y[rows]


@pytest.fixture(autouse=True)
def plain_products():
    """Cached and pruned problems are not priced, and which those are would depend on the instruction set."""
    with switched_off("row_cache", "pruning"):
        yield


@pytest.mark.parametrize("order, form", [("shuffled", np.asarray), ("sorted", sp.csr_array)])
@pytest.mark.parametrize("name", MODELS)
def test_the_model_passes_the_audit_on_any_number_of_threads(name, order, form):
    X, y = overlapping(order)
    kind = getattr(widemargin, name)
    with takes("partial_pricing"):
        one, three = (kind(gamma=0.3, n_jobs=n_jobs, **MODELS[name]).fit(form(X), y) for n_jobs in (1, 3))
    assert one.fit_status_ == 0
    assert audit(one, form(X), y) <= 1e-3
    assert_same_model(three, one)


@pytest.mark.slow_with_sanitizer
def test_it_saves_kernel_values_and_keeps_the_optimum():
    dual = classification(*blobs(2 * ROWS, d=6, apart=0.5), 10.0, kernel="rbf", gamma=0.3)
    with takes("partial_pricing"):
        priced = dual.solve(exact_gradient=False)
    with switched_off("partial_pricing"), takes(avoids=["partial_pricing"]):
        without = dual.solve(exact_gradient=False)
    assert priced.objective == pytest.approx(without.objective, rel=1e-6)
    assert priced.kernel_values < 0.9 * without.kernel_values


@pytest.mark.parametrize("max_iter", [1500, 6000])
def test_stopping_while_variables_wait_gives_the_true_violation(max_iter):
    X, y = overlapping()
    dual = classification(X, y, 10.0, kernel="rbf", gamma=0.3)
    with takes("partial_pricing"):
        solution = dual.solve(max_iter=max_iter, exact_gradient=False)
    b = solution.coefficients
    r = dual.p - rbf(X, X[b != 0], 0.3) @ b[b != 0]
    assert solution.status == "max_iter"
    assert (np.abs(r - solution.gradient) <= solution.gradient_error + 1e-10).all()
    assert solution.violation == pytest.approx(violation(b, r, dual.lower, dual.upper), abs=1e-9)


@pytest.mark.slow_with_sanitizer
def test_the_certificate_holds_after_the_journal_has_been_cleared():
    """The many rotations fill the journal, and the tight tolerance has float64 gradients refer to it beforehand."""
    dual = classification(*blobs(4000, d=4, apart=0.3), 300.0, kernel="rbf", gamma=3)
    with switched_off("neighbourhoods"), takes("partial_pricing", "refinement", "journal_cleared"):
        dual.certified(1e-10, exact_gradient=False)
