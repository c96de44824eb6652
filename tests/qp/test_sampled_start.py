"""Totals that force many variables off zero get a start from a sample, where that helps."""

import numpy as np
import pytest
from duals import COSTLY
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from routes import switched_off, takes
from sklearn.exceptions import ConvergenceWarning

from widemargin import NuSVR, OneClassSVM, solve_dual


@pytest.mark.parametrize(("lower", "is_sampled"), [(0, True), (-1, False)])
def test_boxes_with_zero_inside_get_no_start_from_a_sample(lower, is_sampled):
    X = np.random.default_rng(0).normal(size=(3000, 4))

    def solve():
        return solve_dual(X, X[:, 0], lower, 1, total=900, epsilon=0.5, kernel="rbf")

    with takes() as route:
        usual = solve()
    with switched_off("sampled_start"):
        plain = solve()
    assert_allclose(usual.gradient, plain.gradient, atol=0.05)
    assert (route.counts["sampled_start"] > 0) == is_sampled


def test_a_step_limit_does_not_change_the_path():
    X = np.random.default_rng(0).normal(size=(3000, 4))
    with takes("sampled_start"):
        free = OneClassSVM().fit(X)
    assert_array_equal(OneClassSVM(max_iter=free.n_iter_ + 1).fit(X).dual_coef_, free.dual_coef_)


@pytest.mark.parametrize("max_iter", [1, 20])
def test_a_limit_that_the_sample_uses_up_ends_the_fit(max_iter):
    X = np.random.default_rng(0).normal(size=(3000, 4))
    with takes("sampled_start"), pytest.warns(ConvergenceWarning, match="max_iter"):
        assert OneClassSVM(max_iter=max_iter).fit(X).n_iter_ == max_iter


@pytest.mark.parametrize(("shift", "degree", "C"), [(1e4, 2, 1), (1e3, 3, 1), (100, 3, 1e3)])
def test_a_sample_after_a_stall_leaves_the_cached_rows_right(shift, degree, C):
    """A stalled problem is solved again with a smaller C, and the sample for that start borrows the cache's memory."""
    X, y = blobs(2000, d=3, apart=1)
    X = np.pad(X, ((0, 0), (0, COSTLY - 3))) + shift
    model = NuSVR(kernel="poly", degree=degree, gamma=1, coef0=1, C=C)
    with takes("row_cache") as route, pytest.warns(ConvergenceWarning, match="float64 cannot resolve"):
        model.fit(X, y)
    assert route.counts["sampled_start"] >= 2
    assert model.score(X, y) >= NuSVR(kernel="linear").fit(X, y).score(X, y) - 0.05
