"""With thousands of free variables and a narrow kernel, a round solves several working sets side by side."""

import numpy as np
import pytest
import scipy.sparse as sp
from duals import classification, widened
from reference import audit, rbf, ring, violation
from routes import assert_same_model, switched_off, takes
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVC, SVR, NuSVR, OneClassSVM

ROWS = 4000


def scattered():
    """Points of the plane at about the kernel's width from one another, so that nearly all are free."""
    rng = np.random.default_rng(0)
    return rng.uniform(0, 45, size=(ROWS, 2)), rng.normal(size=ROWS)


def coupled():
    """Pair steps cannot fit noise on these points."""
    return ring(3000), np.random.default_rng(0).normal(size=3000)


# With so small a cache, the free variables do not fit one float64 block.
NEWTON = {"gamma": 0.2, "cache_size": 0.01}
CASES = {
    "pair steps, SVC": (SVC(C=10, gamma=10), scattered),
    "pair steps, SVR": (SVR(C=10, gamma=10), scattered),
    "pair steps, NuSVR": (NuSVR(C=10, gamma=10), scattered),
    "pair steps, one class": (OneClassSVM(nu=0.1, gamma=10), scattered),
    "Newton steps, SVC": (SVC(C=1e9, **NEWTON | {"gamma": 0.15}), coupled),
    "Newton steps, SVR": (SVR(C=1e7, **NEWTON), coupled),
    "Newton steps, NuSVR": (NuSVR(C=1e5, nu=0.9, **NEWTON), coupled),
    "Newton steps, one class": (OneClassSVM(nu=0.3, tol=1e-9, **NEWTON), coupled),
}


def case(name):
    """The model, X, y and the method that the route must have."""
    model, make = CASES[name]
    X, y = make()
    y = y > 0 if isinstance(model, SVC) else y
    return clone(model), X, y, "several_newton_sets" if make is coupled else "several_working_sets"


@pytest.mark.parametrize(
    "name, form",
    [
        *((name, np.asarray) for name in CASES),
        *((name, sp.csr_array) for name in CASES if name.startswith("pair") or name == "Newton steps, SVR"),
    ],
)
def test_the_model_passes_the_audit(name, form):
    model, X, y, method = case(name)
    with takes(method):
        model.fit(form(X), y)
    assert audit(model, X, y) <= model.tol


@pytest.mark.parametrize(
    "name, form",
    [
        *((name, np.asarray) for name in CASES if name.startswith("pair")),
        ("pair steps, SVC", sp.csr_array),
        ("Newton steps, SVR", np.asarray),
    ],
)
def test_the_model_is_the_same_for_any_thread_count(name, form):
    model, X, y, method = case(name)
    with takes(method) as expected:
        one = clone(model).set_params(n_jobs=1).fit(form(X), y)
    for n_jobs in (2, 5, 32) if name.startswith("pair") else (5,):
        with takes() as found:
            assert_same_model(model.set_params(n_jobs=n_jobs).fit(form(X), y), one)
        assert found.counts == expected.counts


@pytest.mark.slow_with_sanitizer
def test_threads_read_the_blocks_of_several_sets_from_one_cache():
    X, y = scattered()
    y = y > 0
    model = SVC(C=10, gamma=10, cache_size=20)
    with switched_off("pruning"), takes("several_working_sets", "row_cache"):
        one, five = (clone(model).set_params(n_jobs=n_jobs).fit(widened(X), y) for n_jobs in (1, 5))
    assert audit(one, X, y) <= 1e-3
    assert_same_model(five, one)


def test_sets_that_overshoot_together_give_way_to_the_best_one():
    X, y = scattered()
    with takes("rejected_sets"):
        model = OneClassSVM(nu=0.01, gamma=2, tol=1e-10).fit(X)
    assert audit(model, X, y) <= model.tol


@pytest.mark.parametrize("name", ["pair steps, SVC", "pair steps, NuSVR", "Newton steps, SVR"])
def test_max_iter_holds_for_all_the_sets_and_changes_nothing_until_it_is_reached(name):
    model, X, y, method = case(name)
    free = clone(model).fit(X, y)
    steps = int(np.max(free.n_iter_))
    with takes(method) as route:
        assert_same_model(model.set_params(max_iter=steps + 1).fit(X, y), free)
    last_steps = route.counts["newton_steps" if name.startswith("Newton") else "pair_steps"]
    with takes(method), pytest.warns(ConvergenceWarning, match="max_iter"):
        model.set_params(max_iter=steps - last_steps // 3).fit(X, y)
    assert model.n_iter_ == model.max_iter


def test_a_solve_that_is_cut_short_is_feasible_and_gives_the_true_violation():
    X, y = scattered()
    dual, K = classification(X, y > 0, 10.0, kernel="rbf", gamma=10), rbf(X, X, 10)
    steps, objectives = dual.solve().steps, []
    for max_iter in np.linspace(0.4 * steps, 0.7 * steps, 8).astype(int):
        with takes("several_working_sets"):
            solution = dual.solve(max_iter=int(max_iter), exact_gradient=False)
        b = solution.coefficients
        assert (solution.status, solution.steps) == ("max_iter", max_iter)
        assert solution.violation == pytest.approx(violation(b, dual.p - K @ b, dual.lower, dual.upper), abs=1e-9)
        objectives.append(b @ K @ b / 2 - dual.p @ b)
    assert objectives[-1] < objectives[0]
