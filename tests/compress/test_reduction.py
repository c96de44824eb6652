"""The parts of compression, against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import blobs

import widemargin as wm
from widemargin import kernels
from widemargin._compress import moving
from widemargin._compress.least_squares import LeastSquares, owners_of
from widemargin._compress.selection import select
from widemargin._compress.smooth_kernel import SmoothKernel, lifted

KERNELS = [
    kernels.RBF(0.3),
    kernels.Sigmoid(0.2, -0.5),
    kernels.Polynomial(0) + kernels.Polynomial(4, 0.2, 0.7),
    2 * kernels.RBF(0.3) * kernels.RBF(0.3) * (kernels.Linear() + kernels.RBF(0.1)),
]


def differences(function, Z, step=1e-5):
    moves = step * np.eye(Z.size).reshape(-1, *Z.shape)
    return np.reshape([(function(Z + move) - function(Z - move)) / (2 * step) for move in moves], Z.shape)


def posed(kernel):
    X, y = blobs(60, classes=3, apart=1.0)
    model = wm.SVC(kernel=kernel).fit(X, y)._model()
    return model, LeastSquares(model, X, np.arange(len(X)), "classification", 0.1, 1.0, 1)


def equations(model, problem, Z, owners):
    return problem.equations(lambda rows: model.kernel(rows, Z), model.kernel(Z), owners)


@pytest.mark.parametrize("kernel", KERNELS)
def test_values_and_gradients_are_those_of_the_native_kernel(kernel):
    rng = np.random.default_rng(0)
    X, Z, A = rng.normal(size=(7, 3)), rng.normal(size=(4, 3)), rng.normal(size=(7, 4))
    K, gradient = SmoothKernel(kernel.terms(), 2.0, Z).with_gradient(lifted(X))
    assert_allclose(K, kernel(2 * X, 2 * Z), atol=1e-12)
    assert_allclose(gradient(A), differences(lambda Z: np.sum(A * kernel(2 * X, 2 * Z)), Z), atol=1e-6)


def test_the_optimiser_gets_the_gradient_of_its_objective(monkeypatch):
    model, problem = posed(kernels.RBF(0.5) + kernels.Linear())
    calls, minimize = [], moving.minimize
    monkeypatch.setattr(moving, "minimize", lambda *call, **_: calls.append(call) or minimize(np.sum, call[1], tol=9))
    moving.move(problem, model, model.vectors[::6], owners_of(model)[::6])
    ((function, start),) = calls
    assert_allclose(function(start)[1], differences(lambda z: function(z)[0], start), atol=1e-5)


def test_with_all_of_its_vectors_the_solution_is_the_model():
    model, problem = posed(kernels.Laplacian())
    owners = owners_of(model)
    coefficients, shifts, _ = problem.solve(equations(model, problem, model.vectors, owners), owners)
    assert_allclose(coefficients, model.coefficients, atol=1e-4)
    assert_allclose(shifts, 0, atol=1e-4)


def test_selection_takes_the_steps_that_trying_each_vector_would():
    model, problem = posed(kernels.RBF(0.5))
    Z, owners = model.vectors[::2], owners_of(model)[::2]

    def objective(chosen):
        chosen = sorted(chosen)
        return problem.solve(equations(model, problem, Z[chosen], owners[chosen]), owners[chosen])[2]

    chosen, found = set(), []
    for _ in range(len(Z) // 8):
        while len(chosen) < 8:
            served = owners[list(chosen)] if len(chosen) < 3 else []
            allowed = [i for i in range(len(Z)) if i not in chosen and owners[i] not in served]
            chosen = min((chosen | {i} for i in allowed), key=objective)
        while len(chosen) > 4:
            chosen = min((chosen - {i} for i in chosen if len(set(owners[list(chosen - {i})])) == 3), key=objective)
        found.append(sorted(chosen))
    assert len(found) > 1
    assert select(problem, equations(model, problem, Z, owners), owners, 4).tolist() == found[-1]
