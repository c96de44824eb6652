"""Ways to choose the solver's route, and to prove that it was taken."""

import os
from contextlib import contextmanager
from unittest import mock

import numpy as np
from numpy.testing import assert_array_equal
from reference import dense

from widemargin import record_route, solve_dual


@contextmanager
def takes(*methods, avoids=()):
    """Fails unless the fits in the block use all these methods, and none of those. Gives the route."""
    with record_route() as route:
        yield route
    counts = route.counts
    assert not [method for method in methods if not counts[method]], counts
    assert not [method for method in avoids if counts[method]], counts


def switched_off(*heuristics):
    """A context without these heuristics, beside those that are off already."""
    names = [os.getenv("WIDEMARGIN_SWITCH_OFF", ""), *heuristics]
    return mock.patch.dict(os.environ, WIDEMARGIN_SWITCH_OFF=" ".join(names))


def solver_product(kernel, X, weights, *methods, avoids=(), exact_gradient=False, n_jobs=1):
    """K @ weights, its bounds and the kernel values computed, as the gradient of variables that cannot move.

    The route must have `methods`, and none of `avoids`.
    """
    weights = np.asarray(weights, float)
    options = {"kernel": kernel, "total": weights.sum(), "exact_gradient": exact_gradient, "n_jobs": n_jobs}
    with switched_off("small_problem"), takes("shards", *methods, avoids=["rounds", *avoids]):
        solution = solve_dual(X, 0, weights, weights, start=weights, **options)
    assert_array_equal(solution.coefficients, weights)
    return -solution.gradient, solution.gradient_error, solution.kernel_values


def assert_same_model(found, expected):
    for name in ("support_", "dual_coef_", "intercept_", "n_iter_", "n_kernel_values_", "kkt_violation_"):
        assert_array_equal(dense(getattr(found, name)), dense(getattr(expected, name)), name)
    if getattr(expected, "probability", False):
        assert_array_equal([found.probA_, found.probB_], [expected.probA_, expected.probB_])
