"""A solved dual problem, and what the KKT conditions say of it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._util.arrays import Floats, Indices

Status = Literal["converged", "max_iter", "max_time", "stalled"]


@dataclass(frozen=True, eq=False)
class Solution:
    """What `solve_dual` found. The arrays have one item for each variable.

    Attributes
    ----------
    coefficients : ndarray
        b, which is feasible whatever the status.
    gradient : ndarray
        r = p - Kb.
    gradient_error : ndarray
        The rounding error of each r: a worst-case bound where float32 was used, and a cautious estimate elsewhere.
    status : {"converged", "max_iter", "max_time", "stalled"}
        "converged" certifies that `violation + rounding <= tol`. "stalled" means that float64 cannot get there.
    violation : float
        The steepest gain from raising one coefficient and lowering another of its group, or 0 if none gains.
        Infinite if `max_time` ran out before it could be measured.
    rounding : float
        How far rounding may have moved `violation`.
    tolerance : float
        What each group's violation had to reach.
    steps, kernel_values, cache_hits : int
        The steps taken, the kernel values computed, and those read from the cache instead.
    """

    coefficients: Floats
    gradient: Floats
    gradient_error: Floats = field(repr=False)
    status: Status
    violation: float
    rounding: float
    tolerance: float = field(repr=False)
    steps: int
    kernel_values: int
    cache_hits: int
    p: Floats = field(repr=False)
    lower: Floats = field(repr=False)
    upper: Floats = field(repr=False)
    epsilon: float = field(repr=False)
    groups: NDArray[np.bool_] | None = field(repr=False)

    @property
    def objective(self) -> float:
        """1/2 b'Kb - p'b + epsilon |b|_1."""
        b = self.coefficients
        return float((self.epsilon * np.abs(b) - b * (self.p + self.gradient) / 2).sum())


class SupportVectors(NamedTuple):
    """The variables with a non-zero coefficient, and for each whether it is strictly inside its box or at a bound."""

    indices: Indices
    free: NDArray[np.bool_]

    @property
    def bounded(self) -> NDArray[np.bool_]:
        return ~self.free


def support_vectors(solution: Solution) -> SupportVectors:
    """The indices of the support vectors, and which of them are free or at a bound."""
    indices = np.flatnonzero(solution.coefficients)
    return SupportVectors(indices, _is_free(solution)[indices])


def recover_bias(solution: Solution) -> float:
    """The bias of the model f(x) = sum of b_i K(x_i, x) + bias, from the KKT conditions.

    It is the mean of `r - epsilon sign(b)` over the free support vectors. With none it is the middle of the interval
    that the other variables leave, or its finite end. With two groups it is the mean of their two values.
    """
    found = multipliers(solution)
    return sum(found) / len(found)


def multipliers(solution: Solution) -> list[float]:
    """The multiplier of each group's sum."""
    free = _is_free(solution)
    found = []
    for members in (True,) if solution.groups is None else (~solution.groups, solution.groups):
        chosen = np.flatnonzero(free if members is True else free & members)
        if len(chosen):
            values = solution.gradient[chosen] - solution.epsilon * np.sign(solution.coefficients[chosen])
        else:
            up, down = slopes(solution)
            values = np.array([up.max(where=members, initial=-np.inf), down.min(where=members, initial=np.inf)])
            values = values[np.isfinite(values)]
        found.append(float(values.sum()) / max(len(values), 1))
    return found


def slopes(solution: Solution) -> tuple[Floats, Floats]:
    """The gain from raising each coefficient, and the loss from lowering it. At a bound they are infinite."""
    b, r, epsilon = solution.coefficients, solution.gradient, solution.epsilon
    up = np.where(b < solution.upper, r + np.where(b < 0, epsilon, -epsilon), -np.inf)
    down = np.where(b > solution.lower, r - np.where(b > 0, epsilon, -epsilon), np.inf)
    return up, down


def duality_gap(solution: Solution, level: float | Floats) -> float:
    """The primal objective less the dual one, with `level` as the multiplier of the sums.

    An infinite bound counts as the largest coefficient, which gives the gap of the equivalent finite problem.
    """
    if solution.violation == np.inf:
        return np.inf
    b, excess, epsilon = solution.coefficients, solution.gradient - level, solution.epsilon
    bound = np.where(excess > 0, solution.upper, solution.lower)
    if np.isinf(bound).any():
        bound = np.where(np.isinf(bound), np.sign(bound) * np.abs(b).max(), bound)
    if epsilon == 0:
        return float((excess * (bound - b)).sum())
    best = np.where(np.abs(excess) > epsilon, bound, 0.0)
    return float((excess * (best - b) - epsilon * (np.abs(best) - np.abs(b))).sum())


def _is_free(solution: Solution) -> NDArray[np.bool_]:
    b = solution.coefficients
    return (b > solution.lower) & (b < solution.upper) & (b != 0)
