"""A solved dual problem, and what the KKT conditions say of it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._native._widemargin import level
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
    steps, kernel_values, cache_hits : int
        The steps taken, the kernel values computed, and those read from the cache instead.
    p, lower, upper, epsilon, groups
        The problem, as it was given.
    """

    coefficients: Floats
    gradient: Floats
    gradient_error: Floats = field(repr=False)
    status: Status
    violation: float
    rounding: float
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
        """`1/2 b'Kb - p'b + epsilon |b|_1`."""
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
    b = solution.coefficients
    return SupportVectors(indices, ((b > solution.lower) & (b < solution.upper))[indices])


def recover_bias(solution: Solution) -> float:
    """The bias of the model f(x) = sum of b_i K(x_i, x) + bias, from the KKT conditions.

    It is the mean of `r - epsilon sign(b)` over the free support vectors. With none it is the middle of the interval
    that the other variables leave, or its finite end. With two groups it is the mean of their two values.
    """
    b = solution.coefficients
    r = solution.gradient
    lower = solution.lower
    upper = solution.upper
    groups = [np.ones(len(b), bool)] if solution.groups is None else [~solution.groups, solution.groups]
    levels = (level(b[group], r[group], lower[group], upper[group], solution.epsilon) for group in groups)
    return sum(levels) / len(groups)
