"""solve_dual, recover_bias and support_vectors, against Clarabel."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from duals import LARGE, Dual, classification, duals
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, linear_optimum, rbf

from widemargin import recover_bias, solve_dual, support_vectors
from widemargin.kernels import RBF


def assert_agrees_with_clarabel(dual):
    solution, optimum, K = dual.certified(1e-7), dual.optimum(), dual.matrix()
    b = solution.coefficients
    assert solution.objective == pytest.approx(b @ K @ b / 2 - dual.p @ b + dual.epsilon * np.abs(b).sum(), abs=1e-8)
    # An interior point stops a little above the optimum.
    assert -1e-7 <= (optimum.objective - solution.objective) / (1 + abs(optimum.objective)) <= 1e-5
    assert_allclose(solution.gradient, dual.p - K @ optimum.coefficients, atol=1e-3, rtol=1e-6)
    return solution, optimum


@settings(max_examples=5 * settings().max_examples)
@given(duals())
def test_small_problems_agree_with_clarabel(dual):
    solution, optimum = assert_agrees_with_clarabel(dual)
    indices, free = support_vectors(solution)
    b = solution.coefficients
    assert_array_equal(indices, np.flatnonzero(b))
    assert_array_equal(free, ((b != dual.lower) & (b != dual.upper))[indices])
    # Only a coefficient well inside its box makes the multiplier of its group unique.
    inside = np.min([b - dual.lower, dual.upper - b, np.abs(b)], axis=0) > 1e-3
    groups = np.zeros(len(b)) if dual.groups is None else dual.groups
    if set(groups[inside]) == set(groups):
        assert recover_bias(solution) == pytest.approx(optimum.levels.mean(), abs=1e-3, rel=1e-6)


@settings(max_examples=settings().max_examples // 3)
@given(duals(LARGE[:30]))
def test_large_problems_agree_with_clarabel(dual):
    assert_agrees_with_clarabel(dual)


@pytest.mark.parametrize("shape", [(1000, 5), (450, 300)], ids=["tall", "wide"])
def test_a_linear_kernel_reaches_the_primal_optimum(shape):
    X, y = blobs(shape[0], d=shape[1], apart=0.3)
    X[np.random.RandomState(1).rand(*shape) * shape[1] > 10] = 0
    solution = classification(X, y, kernel="linear").certified(1e-7)
    expected, objective = linear_optimum(X, y)
    assert -solution.objective == pytest.approx(objective, rel=1e-7)
    assert_allclose(X @ (X.T @ solution.coefficients) + recover_bias(solution), expected, atol=1e-4)


def test_two_points_by_hand():
    solution = solve_dual([[0.0], [2.0], [5.0]], [-1, 1, 1], [-np.inf, 0, 0], [0, np.inf, np.inf], kernel="linear")
    assert_allclose(solution.coefficients, [-0.5, 0.5, 0])
    assert_allclose([solution.objective, recover_bias(solution)], [-0.5, -1])
    found = support_vectors(solution)
    assert (found.indices.tolist(), found.free.tolist(), found.bounded.tolist()) == ([0, 1], [True] * 2, [False] * 2)


def test_with_no_free_vector_the_bias_is_the_middle_of_its_interval():
    solution = solve_dual([[0.0], [2.0]], [-1, 1], [-0.1, 0], [0, 0.1], kernel="linear")
    assert support_vectors(solution).bounded.tolist() == [True, True]
    assert recover_bias(solution) == pytest.approx((-1 + 0.6) / 2)


def test_with_an_open_interval_the_bias_is_its_finite_end():
    solution = solve_dual(np.diag([1.0, 3.0]), 0, 0, 1, total=2, kernel="precomputed")
    assert recover_bias(solution) == -3


def test_one_variable():
    solution = solve_dual([[2.0]], 1, 0, 5, total=3, kernel="linear")
    assert (solution.status, solution.coefficients.tolist(), recover_bias(solution)) == ("converged", [3], -11)


@pytest.mark.parametrize("n", [60, 600])
def test_starting_at_the_optimum_takes_no_step(n):
    dual = classification(*blobs(n, apart=1), kernel="rbf", gamma=0.5)
    first = dual.certified(1e-6)
    again = dual.certified(start=first.coefficients)
    assert first.steps > again.steps == 0
    assert_array_equal(again.coefficients, first.coefficients)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("size", [1e12, 1e20])
@pytest.mark.parametrize("n", [60, 600])
def test_a_huge_start_leaves_no_trace(n, size, kernel):
    X, _ = blobs(n)
    dual = Dual(X, X[:, 0], np.zeros(n), np.full(n, np.inf), {"kernel": kernel, "gamma": 0.5}, total=1.0)
    dual.certified(start=size * np.random.RandomState(0).randn(n))


@pytest.mark.parametrize("n", [60, 600])
def test_every_form_of_kernel_gives_the_same_optimum(n):
    X, y = blobs(n, apart=1)
    dual, K = classification(X, y, kernel="rbf", gamma=0.5), rbf(X, X)
    expected = dual.certified(1e-8).gradient
    by_number = lambda i, j: K[np.ix_(i, j)]  # noqa: E731
    for data, kernel in [(X, RBF(0.5)), (K, "precomputed"), (K.T, "precomputed"), (X, rbf), (range(n), by_number)]:
        assert_allclose(replace(dual, X=data).solve(kernel=kernel, tol=1e-8).gradient, expected, atol=1e-6)


@settings(max_examples=settings().max_examples // 3)
@given(duals(LARGE))
def test_the_callers_arrays_are_neither_changed_nor_shared(dual):
    X = dual.X if isinstance(dual.X, np.ndarray) else dual.X.data
    given_arrays = [a for a in (X, *vars(dual).values()) if isinstance(a, np.ndarray)]
    copies = [a.copy() for a in given_arrays]
    returned = [a for a in vars(dual.solve()).values() if isinstance(a, np.ndarray)]
    for array, copy in zip(given_arrays, copies, strict=True):
        assert_array_equal(array, copy)
        assert not any(np.shares_memory(array, other) for other in returned)


def test_the_solver_does_not_import_scikit_learn():
    code = """
import sys
from widemargin import recover_bias, solve_dual, support_vectors
solution = solve_dual([[0.0], [2.0]], [-1, 1], [-9, 0], [0, 9], kernel="linear", verbose=True)
print(recover_bias(solution), len(support_vectors(solution).indices), "sklearn" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["-1.0", "2", "False"]
