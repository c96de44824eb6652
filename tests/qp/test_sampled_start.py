"""Totals that force many variables off zero get a start from a sample, where that helps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from widemargin import solve_dual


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
