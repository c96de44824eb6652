"""With thousands of violators, rows take turns in the active set, and shrunk ones are woken only if they are near."""

import numpy as np
import pytest
import scipy.sparse as sp
from duals import classification
from reference import audit, blobs, rbf, violation

import widemargin

ROWS = 6000
MODELS = {"SVC": {"C": 10}, "NuSVC": {"nu": 0.7}, "SVR": {"C": 3}, "NuSVR": {"C": 3}, "OneClassSVM": {"nu": 0.3}}


def overlapping(order="shuffled"):
    X, y = blobs(ROWS, d=6, apart=0.5)
    rows = np.argsort(y, kind="stable") if order == "sorted" else np.random.RandomState(0).permutation(ROWS)
    return X[rows], y[rows]


@pytest.mark.parametrize("order, form", [("shuffled", np.asarray), ("sorted", sp.csr_array)])
@pytest.mark.parametrize("name", MODELS)
def test_the_model_passes_the_audit_on_any_number_of_threads(name, order, form):
    X, y = overlapping(order)
    one, three = (getattr(widemargin, name)(gamma=0.3, n_jobs=n, **MODELS[name]).fit(form(X), y) for n in (1, 3))
    assert one.fit_status_ == 0
    assert audit(one, form(X), y) <= 1e-3
    assert (one.dual_coef_ != three.dual_coef_).sum() == 0
    assert np.array_equal(one.intercept_, three.intercept_)


@pytest.mark.parametrize("max_iter", [1500, 6000])
def test_stopping_while_rows_rest_gives_the_true_violation(max_iter):
    X, y = overlapping()
    dual = classification(X, y, 10.0, kernel="rbf", gamma=0.3)
    solution = dual.solve(max_iter=max_iter, exact_gradient=False)
    b = solution.coefficients
    r = dual.p - rbf(X, X[b != 0], 0.3) @ b[b != 0]
    assert solution.status == "max_iter"
    assert (np.abs(r - solution.gradient) <= solution.gradient_error + 1e-10).all()
    assert solution.violation == pytest.approx(violation(b, r, dual.lower, dual.upper), abs=1e-9)
