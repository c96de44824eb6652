"""Moving the vectors by L-BFGS, with the coefficients solved for at each step (variable projection)."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from .._native._widemargin import Coefficients
from .._svm.model import Model
from .._util.arrays import Floats, Indices, as_dense
from .._util.csr import Csr
from ..kernels import Kernel
from .least_squares import Block, LeastSquares
from .smooth_kernel import SmoothKernel, is_radial, lifted

_LEAST_STEPS, _MOST_STEPS = 25, 500
_WORK = 2.5e11  # multiply-adds, roughly. Between those limits a large problem gets the steps that this pays for.
_OUTPUT_WORK = 2e6  # what Python spends on each output in a step
# Moving ends sooner if this many steps gain less than this share of the rows' squared error.
_PATIENCE, _LEAST_GAIN = 10, 0.01
_FLOAT32_EXPONENT = 200  # gamma |x|^2 up to which float32 leaves a kernel value five digits or so
_FLOAT32_DISTANCE = 1e12  # of the vectors' spread. The square of a larger one might overflow.
_HARMLESS_ROUNDING = 1e-5  # of the vectors' spread


def move(problem: LeastSquares, model: Model, start: Floats, owners: Indices, effort: float = 1.0) -> Floats:
    """Vectors near `start` that serve the problem better. `effort` is the share of the usual steps to take."""
    assert isinstance(model.kernel, Kernel)
    terms = model.kernel.terms()
    unit = math.sqrt(model.vectors.var(axis=0).sum()) or 1.0
    # Only a kernel of distances allows the change of origin that makes float32 safe.
    origin = model.vectors.mean(axis=0) if is_radial(terms) else 0.0
    exponent = unit**2 * max(factor[1] for _, factors in terms for factor in factors)
    dtype = np.float32 if is_radial(terms) and exponent < _FLOAT32_EXPONENT else np.float64
    problem = copy.copy(problem)
    farthest = _FLOAT32_DISTANCE if dtype is np.float32 else math.inf

    def prepared(rows: Any) -> np.ndarray:
        return lifted(np.clip((as_dense(rows) - origin) / unit, -farthest, farthest)).astype(dtype)

    problem.blocks = [replace(block, rows=prepared(block.rows)) for block in problem.blocks]
    sizes = np.bincount(owners, minlength=len(model.class_sizes))
    error = math.inf
    history = []

    def objective_and_gradient(flat: Floats) -> tuple[float, Floats]:
        nonlocal error
        Z = flat.reshape(start.shape)
        kernel = SmoothKernel(terms, unit, Z)
        among, gradient_among = kernel.with_gradient(lifted(Z))
        coefficients, shifts, objective = problem.solve(problem.equations(kernel, among, owners), owners)
        B = Csr.from_rows(list(Coefficients(sizes, coefficients).terms()), len(Z)).to_scipy()

        # The coefficients are optimal, so their own change adds nothing to the gradient.
        def part(block: Block) -> tuple[Floats, float]:
            K, gradient = kernel.with_gradient(block.rows)
            b = B[block.outputs].toarray().astype(dtype)
            if block.weights is None:
                return gradient(np.dot((-problem.penalty * block.targets).astype(dtype), b)), 0.0
            residuals = K @ b.T + shifts[block.outputs] - block.targets
            weighted = block.weights * residuals
            return gradient(np.dot(weighted.astype(dtype), b)), np.vdot(weighted, residuals)

        total = gradient_among(problem.penalty * (B.T @ B).toarray())
        error = 0.0
        for gradient, squares in problem.map(part):
            total += gradient
            error += squares
        return objective, 2 * total.ravel()

    def stop_if_slow(intermediate_result: Any) -> None:
        history.append(intermediate_result.fun)
        if len(history) > _PATIENCE and history[-1 - _PATIENCE] - history[-1] < _LEAST_GAIN * error:
            raise StopIteration

    # A kernel value costs a product over the features, its share of the normal equations, and the link and weights.
    values = len(start) * sum(len(block.rows) for block in problem.blocks)
    steps = _WORK / (values * (start.shape[1] + len(start) / len(sizes) + 50) + _OUTPUT_WORK * len(model.intercepts))
    evaluations = int(np.clip(effort * min(steps, _MOST_STEPS), _LEAST_STEPS, _MOST_STEPS))
    result = minimize(
        objective_and_gradient,
        ((start - origin) / unit).ravel(),
        jac=True,
        method="L-BFGS-B",
        callback=stop_if_slow,
        options={"maxfun": evaluations, "ftol": 0, "gtol": 0},
    )
    moved = origin + unit * result.x.reshape(start.shape)
    # Values that float32 holds take half the room in a file, and pass unchanged into ONNX.
    with np.errstate(over="ignore"):
        rounded = moved.astype(np.float32).astype(np.float64)
    return rounded if np.abs(rounded - moved).max() <= _HARMLESS_ROUNDING * unit else moved
