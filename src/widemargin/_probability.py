"""Class probabilities: Platt's sigmoid for each pair, fitted on held-out scores, and the coupling of the pairs.

A pair's first class has probability 1 / (1 + exp(A s + B)), where s is the score that is positive for that class.
"""

import numpy as np
from scipy.special import expit

from ._arrays import Floats, Indices
from ._formulations import Machine
from ._problem import Problem
from ._report import Report
from ._solution import recover_bias
from ._solver import Solver

FOLDS = 5
_LEAST_PROBABILITY = 1e-7  # keeps the coupling's equations regular, and every logarithm finite
_COUPLED_ELEMENTS = 2**20


class Calibration:
    """Stratified folds over the rows of positive weight, and the sigmoids fitted on them."""

    def __init__(self, labels: Indices, weights: Floats, seed: int) -> None:
        self._weights = weights
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(weights > 0))
        self._fold_of = np.zeros(len(labels), np.int64)
        self._fold_of[rows[np.argsort(labels[rows], kind="stable")]] = np.arange(len(rows)) % FOLDS

    def fit(
        self, solver: Solver, machines: list[Machine], class_of: Indices | None, report: Report
    ) -> list[tuple[float, float]]:
        """(A, B) for each machine. Each fold starts from the machine's own solution and its gradient."""
        masks = [[self._fold_of[machine.rows] == fold for fold in range(FOLDS)] for machine in machines]
        problems = [
            _without(machine, held, solver.options.tol)
            for machine, folds in zip(machines, masks, strict=True)
            for held in folds
        ]
        solutions = iter(solver.solve(problems, class_of))
        sigmoids = []
        for machine, folds in zip(machines, masks, strict=True):
            scores = np.empty(len(machine.rows))
            for held, solution in zip(folds, solutions, strict=False):
                fold = Machine(machine.rows, solution.coefficients, recover_bias(solution), 0.0, 0.0, solution)
                scores[held] = fold.fitted()[held]
                report.add_work(fold)
            sigmoids.append(fit_sigmoid(scores, machine.solution.p > 0, self._weights[machine.rows]))
        return sigmoids


def _without(machine: Machine, held: np.ndarray, tol: float) -> Problem:
    whole = machine.solution
    return Problem(
        machine.rows,
        whole.p,
        np.where(held, 0.0, whole.lower),
        np.where(held, 0.0, whole.upper),
        tol,
        start=whole.coefficients,
        start_gradient=whole.gradient,
        start_error=whole.gradient_error,
    )


def fit_sigmoid(scores: Floats, positive: np.ndarray, weights: Floats) -> tuple[float, float]:
    """The A <= 0 and B of greatest likelihood, with Platt's smoothed targets, by Newton's method."""
    weights = weights / weights.mean()
    above, below = weights[positive].sum(), weights[~positive].sum()
    target = np.where(positive, (above + 1) / (above + 2), 1 / (below + 2))
    mean = np.average(target, weights=weights)
    flat = float(np.log((1 - mean) / mean))
    centre = np.average(scores, weights=weights)
    spread = np.abs(scores - centre).max()
    x = (scores - centre) / (spread or 1.0)
    # The loss is convex, so if it rises as A falls from zero, the best sigmoid that keeps the order is flat.
    if (weights * x * (target - mean)).sum() <= 1e-12 * len(x):
        return 0.0, flat

    def loss(a: float, b: float) -> float:
        z = a * x + b
        return float((weights * (np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))) - (1 - target) * z)).sum())

    a, b = 0.0, flat
    current = loss(a, b)
    for _ in range(100):
        p = expit(-(a * x + b))
        residual, curvature = weights * (target - p), weights * p * (1 - p) + 1e-300
        pivot = (curvature * x).sum() / curvature.sum()  # about this point the two unknowns separate
        slope_a, slope_b = (residual * (x - pivot)).sum(), residual.sum()
        step_a, step_b = slope_a / (curvature * (x - pivot) ** 2).sum(), slope_b / curvature.sum()
        decrease = slope_a * step_a + slope_b * step_b
        if decrease < 1e-10 * len(x):
            break
        for t in 0.5 ** np.arange(40):
            trial = a - t * step_a, b - t * (step_b - pivot * step_a)
            if (value := loss(*trial)) <= current - 1e-4 * t * decrease:
                break
        (a, b), current = trial, value
    a = min(a, 0.0) / spread
    return float(a), float(b - a * centre)


def model_probabilities(scores: Floats, A: Floats, B: Floats, class_sizes: np.ndarray) -> Floats:
    """`probabilities` for the scores of a `Model` with so many support vectors in each class."""
    # Only a class of weight zero has no support vector, unless the fit was stopped before its first step.
    present = (class_sizes > 0) | (not class_sizes.any())
    return probabilities(-scores if len(class_sizes) == 2 else scores, A, B, present)


def probabilities(scores: Floats, A: Floats, B: Floats, present: np.ndarray) -> Floats:
    """(rows, classes), from one-vs-one scores that are positive for each pair's first class.

    Pairs are coupled by the second method of Wu, Lin and Weng (2004). A class that is not `present` gets zero.
    """
    first, second = np.triu_indices(len(present), 1)
    wanted = present[first] & present[second]
    pairwise = np.clip(expit(-(A * scores + B))[:, wanted], _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    k = int(present.sum())
    out = np.zeros((len(scores), len(present)))
    step = max(1, _COUPLED_ELEMENTS // k**2)
    for start in range(0, len(scores), step):
        out[start : start + step, present] = _couple(pairwise[start : start + step], k)
    return out


def _couple(pairwise: Floats, k: int) -> Floats:
    if k == 2:
        return np.hstack([pairwise, 1 - pairwise])
    # p minimises the sum of (r_ji p_i - r_ij p_j)^2 = p'Qp with sum(p) = 1. There, adding 1 to all of Q changes nothing.
    first, second = np.triu_indices(k, 1)
    r = np.zeros((len(pairwise), k, k))
    r[:, first, second], r[:, second, first] = pairwise, 1 - pairwise
    Q = 1 - r * r.transpose(0, 2, 1)
    Q[:, range(k), range(k)] += (r**2).sum(axis=1)
    p = np.maximum(np.linalg.solve(Q, np.ones((len(r), k, 1)))[..., 0], np.finfo(float).tiny)
    return p / p.sum(axis=1, keepdims=True)
