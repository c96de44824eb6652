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

# A fold can cost most of a plain fit. With C scaled to the rows that remain, more folds calibrate no better.
FOLDS = 2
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
        masks = [self._fold_of[machine.rows] == np.arange(FOLDS)[:, None] for machine in machines]
        problems = [
            _without(machine, held, solver.options.tol)
            for machine, folds in zip(machines, masks, strict=True)
            for held in folds
        ]
        solutions = iter(solver.solve(problems, class_of))
        scores = [np.empty(len(machine.rows)) for machine in machines]
        for machine, folds, out in zip(machines, masks, scores, strict=True):
            for held, solution in zip(folds, solutions, strict=False):
                fold = Machine(machine.rows, solution.coefficients, recover_bias(solution), 0.0, 0.0, solution)
                np.copyto(out, fold.fitted(), where=held)
                report.add_work(fold)
        positive = np.concatenate([machine.solution.p for machine in machines]) > 0
        weights = self._weights[np.concatenate([machine.rows for machine in machines])]
        A, B = fit_sigmoids(np.concatenate(scores), positive, weights, np.array([len(each) for each in scores]))
        return list(zip(A.tolist(), B.tolist(), strict=True))


def _without(machine: Machine, held: np.ndarray, tol: float) -> Problem:
    """The machine's problem without the held rows. C grows to make up for them, or the scores would shrink."""
    whole, scale = machine.solution, FOLDS / (FOLDS - 1)
    sums = scale * (whole.p - whole.gradient)
    return Problem(
        machine.rows,
        whole.p,
        np.where(held, 0.0, scale * whole.lower),
        np.where(held, 0.0, scale * whole.upper),
        tol,
        start=scale * whole.coefficients,
        start_gradient=whole.p - sums,
        start_error=scale * whole.gradient_error + 2.0**-51 * (1 + np.abs(sums)),
    )


def fit_sigmoids(scores: Floats, positive: np.ndarray, weights: Floats, sizes: Indices) -> tuple[Floats, Floats]:
    """The A <= 0 and B of greatest likelihood, with Platt's smoothed targets, for each run of `sizes` items.

    Newton's method takes all the runs at once, since one small pair's steps would cost more than its solve.
    """
    starts = np.cumsum(sizes) - sizes

    def total(values: Floats) -> Floats:
        return np.add.reduceat(values, starts)

    def each(values: Floats) -> Floats:
        return values.repeat(sizes)

    weights = weights * each(sizes / total(weights))
    above = total(weights * positive)
    target = weights * np.where(positive, each((above + 1) / (above + 2)), each(1 / (sizes - above + 2)))
    centre = total(weights * scores) / sizes
    x = scores - each(centre)
    spread = np.maximum(np.maximum.reduceat(np.abs(x), starts), np.finfo(float).tiny)
    x /= each(spread)
    target_sum, target_moment = total(target), total(target * x)
    # The loss is convex, so if it rises as A falls from zero, the best sigmoid that keeps the order is flat.
    live = target_moment > 1e-12 * sizes

    def evaluate(a: Floats, b: Floats) -> tuple[Floats, Floats]:
        """Each run's loss, and each item's probability. Both unknowns enter the targets' term linearly."""
        z = each(a) * x + each(b)
        surprise = np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
        return a * target_moment + b * (target_sum - sizes) + total(weights * surprise), np.exp(-surprise)

    # Start where a unit of margin is worth 2 in log odds, as is common, unless that would saturate the sigmoid.
    a, b = -np.minimum(2 * spread, 8) * live, np.log(sizes / target_sum - 1)
    loss, p = evaluate(a, b)
    for _ in range(100):
        expected = weights * p
        curvature = expected * (1 - p) + 1e-300
        mass = total(curvature)
        pivot = total(curvature * x) / mass  # about this point the two unknowns separate
        slope_b = target_sum - total(expected)
        slope_a = target_moment - total(expected * x) - pivot * slope_b
        step_a, step_b = slope_a / (total(curvature * (x - each(pivot)) ** 2) + 1e-300), slope_b / mass
        decrease = slope_a * step_a + slope_b * step_b
        live &= decrease > 1e-8 * sizes
        if not live.any():
            break
        step_a, step_b, decrease = (np.where(live, v, 0.0) for v in (step_a, step_b - pivot * step_a, decrease))
        t = np.ones(len(sizes))
        for _ in range(40):
            trial = a - t * step_a, b - t * step_b
            value, p = evaluate(*trial)
            if not (too_long := value > loss - 1e-4 * t * decrease).any():
                break
            t[too_long] /= 2
        (a, b), loss = trial, value
    A = np.minimum(a, 0.0) / spread
    return A, b - A * centre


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
    # p minimises the sum of (r_ji p_i - r_ij p_j)^2 = p'Qp with sum(p) = 1, where adding 1 to Q changes nothing.
    first, second = np.triu_indices(k, 1)
    r = np.zeros((len(pairwise), k, k))
    r[:, first, second], r[:, second, first] = pairwise, 1 - pairwise
    Q = 1 - r * r.transpose(0, 2, 1)
    Q[:, range(k), range(k)] += (r**2).sum(axis=1)
    p = np.maximum(np.linalg.solve(Q, np.ones((len(r), k, 1)))[..., 0], np.finfo(float).tiny)
    return p / p.sum(axis=1, keepdims=True)
