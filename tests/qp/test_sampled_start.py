"""Totals that force many variables off zero get a start from a sample, where that helps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from widemargin import OneClassSVM, solve_dual


@pytest.mark.parametrize(("lower", "is_sampled"), [(0, True), (-1, False)])
def test_boxes_with_zero_inside_get_no_start_from_a_sample(lower, is_sampled, monkeypatch):
    X = np.random.default_rng(0).normal(size=(3000, 4))

    def solve():
        return solve_dual(X, X[:, 0], lower, 1, total=900, epsilon=0.5, kernel="rbf")

    usual = solve()
    monkeypatch.setenv("WIDEMARGIN_SWITCH_OFF", "sampled_start")
    plain = solve()
    assert_allclose(usual.gradient, plain.gradient, atol=0.05)
    assert (usual.kernel_values != plain.kernel_values) == is_sampled


def test_a_step_limit_does_not_change_the_path():
    X = np.random.default_rng(0).normal(size=(3000, 4))
    free = OneClassSVM().fit(X)
    assert_array_equal(OneClassSVM(max_iter=free.n_iter_ + 1).fit(X).dual_coef_, free.dual_coef_)


@pytest.mark.parametrize("max_iter", [1, 20])
def test_a_limit_that_the_sample_uses_up_ends_the_fit(max_iter):
    X = np.random.default_rng(0).normal(size=(3000, 4))
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert OneClassSVM(max_iter=max_iter).fit(X).n_iter_ == max_iter
