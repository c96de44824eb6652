"""Class probabilities: Platt's sigmoid for each pair, fitted on held-out scores, and the coupling of the pairs.

A pair's first class has probability 1 / (1 + exp(A s + B)), where s is the score that is positive for that class.
"""

from itertools import islice

import numpy as np

from .._qp.problem import Problem
from .._qp.solver import Solver
from .._util.arrays import Floats, Indices
from .formulations import DecisionFunction
from .model import Model
from .report import Report

FOLDS = 5  # fewer leave a rare class too few rows to learn from, and ten gain little
# The rows of the other class that Platt's targets add to each class. His 1 leaves separable classes underconfident.
_PRIOR_ROWS = 0.75
CERTAIN = 40.0  # log odds at which a sigmoid is 0 or 1 in float64
_MOST_RESCALING = FOLDS / (FOLDS - 1)  # what a fold's scores lack when every coefficient is at its bound
_LARGEST_SHIFT = 4.0  # twice the distance between the margins, which is about the most that holding out moves a score
_LEAST_PROBABILITY = 1e-7  # keeps the coupling's equations regular, and every logarithm finite
_COUPLED_ELEMENTS = 2**20


class Calibration:
    """Stratified folds over the rows of positive weight, and the sigmoids fitted on them."""

    def __init__(self, labels: Indices, weights: Floats, seed: int) -> None:
        self._weights = weights
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(weights > 0))
        sizes = np.bincount(labels[rows])
        rows = rows[sizes[labels[rows]] > 1]  # a class's only row is in no fold, since nothing could stand in for it
        self._fold_of = np.full(len(labels), -1)
        self._fold_of[rows[np.argsort(labels[rows], kind="stable")]] = np.arange(len(rows)) % FOLDS
        # Coupling adds up the doubt that a class has in each of its pairs, so they share one prior.
        self._prior_rows = _PRIOR_ROWS / max(1, len(np.flatnonzero(sizes)) - 1)

    def fit(
        self, solver: Solver, functions: list[DecisionFunction], class_of: Indices | None, report: Report
    ) -> list[tuple[float, float]]:
        """(A, B) for each function. Each fold starts from the function's own solution and its gradient."""
        tol = solver.options.tol
        masks = [self._fold_of[function.rows] == np.arange(FOLDS)[:, None] for function in functions]
        problems = [
            _without(function, held, tol) for function, folds in zip(functions, masks, strict=True) for held in folds
        ]
        solutions = iter(solver.solve(problems, class_of))
        scores, spreads = [], []
        for function, held in zip(functions, masks, strict=True):
            folds = [
                DecisionFunction(function.rows, s.coefficients, 0.0, 0.0, 0.0, s) for s in islice(solutions, FOLDS)
            ]
            for fold in folds:
                report.add_work(fold)
            whole = function.fitted()
            aligned = _aligned(np.array([fold.fitted() for fold in folds]), whole)
            scores.append(np.where(held.any(axis=0), aligned.sum(axis=0, where=held), whole))
            spreads.append(whole.std())
        positive = np.concatenate([function.solution.p for function in functions]) > 0
        weights = self._weights[np.concatenate([function.rows for function in functions])]
        sizes = np.array([len(each) for each in scores])
        # About one standard error of the slope. The folds cannot tell less from zero, and zero would lose the ranking.
        least_slope = 2 / (np.sqrt(sizes) * np.maximum(spreads, tol))
        A, B = fit_sigmoids(np.concatenate(scores), positive, weights, sizes, self._prior_rows, least_slope)
        return list(zip(A.tolist(), B.tolist(), strict=True))


def _without(function: DecisionFunction, held: np.ndarray, tol: float) -> Problem:
    """The function's problem without the held rows."""
    whole = function.solution
    return Problem(
        function.rows,
        whole.p,
        np.where(held, 0.0, whole.lower),
        np.where(held, 0.0, whole.upper),
        tol,
        start=whole.coefficients,
        start_gradient=whole.gradient,
        start_error=whole.gradient_error,
    )


def _aligned(folds: Floats, whole: Floats) -> Floats:
    """Each fold's scores on all the rows, scaled and shifted to the spread and level of the `whole` function's.

    The sigmoid will be applied to that function. A fold's own bias is of no use: in a weak fit, one row more of either
    class moves it by more than the scores vary. Scale and shift are bounded, so that one outlier sets neither.
    """
    ratio = whole.std() / np.maximum(folds.std(axis=1, keepdims=True), 1e-100)
    scaled = folds * ratio.clip(1 / _MOST_RESCALING, _MOST_RESCALING)
    shifts = whole - scaled
    typical = np.median(shifts, axis=1, keepdims=True)
    return scaled + shifts.clip(typical - _LARGEST_SHIFT, typical + _LARGEST_SHIFT).mean(axis=1, keepdims=True)


def fit_sigmoids(
    scores: Floats, positive: np.ndarray, weights: Floats, sizes: Indices, prior_rows: float, least_slope: Floats
) -> tuple[Floats, Floats]:
    """The A and B of greatest likelihood, with Platt's smoothed targets, for each run of `sizes` items.

    A sigmoid with -A below `least_slope` is turned about the mean score until it has that slope.
    Newton's method takes all the runs at once, since one small pair's steps would cost more than its solve.
    """
    starts = np.cumsum(sizes) - sizes

    def total(values: Floats) -> Floats:
        return np.add.reduceat(values, starts)

    def each(values: Floats) -> Floats:
        return values.repeat(sizes)

    weights = weights * each(sizes / total(weights))
    above = total(weights * positive)
    doubt_above, doubt_below = (each(prior_rows / (rows + 2 * prior_rows)) for rows in (above, sizes - above))
    target = weights * np.where(positive, 1 - doubt_above, doubt_below)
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
    A = np.minimum(a / spread, -least_slope)
    return A, b - A * centre


def model_probabilities(model: Model, scores: Floats, A: Floats, B: Floats) -> Floats:
    """`probabilities` for a model's own scores."""
    # Only a class of weight zero has no support vector, unless the fit was stopped before its first step.
    present = (model.class_sizes > 0) | (not model.class_sizes.any())
    return probabilities(model.in_pair_signs(scores), A, B, present)


def pair_probabilities(scores: Floats, A: Floats, B: Floats) -> Floats:
    return np.clip(1 / (1 + np.exp(np.minimum(A * scores + B, CERTAIN))), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)


def probabilities(scores: Floats, A: Floats, B: Floats, present: np.ndarray) -> Floats:
    """(rows, classes), from one-vs-one scores that are positive for each pair's first class.

    Pairs are coupled by the second method of Wu, Lin and Weng (2004). A class that is not `present` gets zero.
    """
    first, second = np.triu_indices(len(present), 1)
    wanted = present[first] & present[second]
    pairwise = pair_probabilities(scores, A, B)[:, wanted]
    k = int(present.sum())
    out = np.zeros((len(scores), len(present)))
    step = max(1, _COUPLED_ELEMENTS // k**2)
    for start in range(0, len(scores), step):
        out[start : start + step, present] = _couple(pairwise[start : start + step], k)
    return out


def coupling_matrices(pairwise: Floats, k: int) -> Floats:
    """For each row the Q of Wu, Lin and Weng: p minimises p'Qp, the sum of (r_ji p_i - r_ij p_j)^2, with sum(p) = 1."""
    first, second = np.triu_indices(k, 1)
    r = np.zeros((len(pairwise), k, k))
    r[:, first, second], r[:, second, first] = pairwise, 1 - pairwise
    Q = -r * r.transpose(0, 2, 1)
    Q[:, range(k), range(k)] = (r**2).sum(axis=1)
    return Q


def _couple(pairwise: Floats, k: int) -> Floats:
    if k == 2:
        return np.hstack([pairwise, 1 - pairwise])
    Q = coupling_matrices(pairwise, k) + 1  # which makes it regular, and leaves the minimum where it is
    p = np.maximum(np.linalg.solve(Q, np.ones((len(Q), k, 1)))[..., 0], np.finfo(float).tiny)
    return p / p.sum(axis=1, keepdims=True)
