"""With thousands of violators, most bounded variables wait in a queue while their gradient lags behind."""

import numpy as np
import pytest
import scipy.sparse as sp
from duals import classification
from numpy.testing import assert_array_equal
from reference import audit, blobs, dense, rbf, violation

import widemargin

ROWS = 6000
MODELS = {"SVC": {"C": 10}, "SVR": {"C": 3}, "NuSVR": {"C": 3}}


def overlapping(order="shuffled"):
    X, y = blobs(ROWS, d=6, apart=0.5)
    rows = np.argsort(y, kind="stable") if order == "sorted" else np.random.RandomState(0).permutation(ROWS)
    return X[rows], y[rows]


def with_and_without(monkeypatch, solve):
    """Only uncached problems are priced, and which those are would depend on the instruction set."""
    results = []
    for switched_off in ("row_cache", "row_cache partial_pricing"):
        monkeypatch.setenv("WIDEMARGIN_SWITCH_OFF", switched_off)
        results.append(solve())
    return results


@pytest.mark.parametrize("order, form", [("shuffled", np.asarray), ("sorted", sp.csr_array)])
@pytest.mark.parametrize("name", MODELS)
def test_the_model_passes_the_audit_on_any_number_of_threads(name, order, form, monkeypatch):
    X, y = overlapping(order)
    fit = lambda n_jobs=3: getattr(widemargin, name)(gamma=0.3, n_jobs=n_jobs, **MODELS[name]).fit(form(X), y)  # noqa: E731
    three, without = with_and_without(monkeypatch, fit)
    monkeypatch.setenv("WIDEMARGIN_SWITCH_OFF", "row_cache")
    one = fit(1)
    assert one.n_kernel_values_ == three.n_kernel_values_ != without.n_kernel_values_
    assert one.fit_status_ == 0
    assert audit(one, form(X), y) <= 1e-3
    assert_array_equal(dense(one.dual_coef_), dense(three.dual_coef_))
    assert_array_equal(one.intercept_, three.intercept_)


def test_it_saves_kernel_values_and_keeps_the_optimum(monkeypatch):
    dual = classification(*blobs(2 * ROWS, d=6, apart=0.5), 10.0, kernel="rbf", gamma=0.3)
    priced, without = with_and_without(monkeypatch, lambda: dual.solve(exact_gradient=False))
    assert priced.objective == pytest.approx(without.objective, rel=1e-6)
    assert priced.kernel_values < 0.9 * without.kernel_values


@pytest.mark.parametrize("max_iter", [1500, 6000])
def test_stopping_while_variables_wait_gives_the_true_violation(max_iter, monkeypatch):
    X, y = overlapping()
    dual = classification(X, y, 10.0, kernel="rbf", gamma=0.3)
    solution, without = with_and_without(monkeypatch, lambda: dual.solve(max_iter=max_iter, exact_gradient=False))
    assert solution.kernel_values != without.kernel_values
    b = solution.coefficients
    r = dual.p - rbf(X, X[b != 0], 0.3) @ b[b != 0]
    assert solution.status == "max_iter"
    assert (np.abs(r - solution.gradient) <= solution.gradient_error + 1e-10).all()
    assert solution.violation == pytest.approx(violation(b, r, dual.lower, dual.upper), abs=1e-9)


def test_the_certificate_holds_after_the_journal_has_been_cleared():
    """The many rotations fill the journal, and the tight tolerance has float64 gradients refer to it beforehand."""
    classification(*blobs(4000, d=4, apart=0.3), 30.0, kernel="rbf", gamma=3).certified(1e-9, exact_gradient=False)
