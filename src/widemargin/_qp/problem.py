"""The one problem behind every model."""

from dataclasses import dataclass

from .._util.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class Problem:
    """minimise 1/2 b'Kb - p'b + epsilon |b|_1 subject to lower <= b <= upper, and each group's sum being its total.

    The arrays are contiguous, with one item for each variable, and the problem is feasible.
    """

    rows: Indices  # each variable's row of the data
    p: Floats
    lower: Floats
    upper: Floats
    tol: float
    epsilon: float = 0.0
    split: int | None = None  # the variables from here on form a second group
    totals: tuple[float, float] = (0.0, 0.0)
    relative: bool = True  # whether tol follows the spread of the scores, as csrc/solver/tolerance.h describes
    relative_to_margin: bool = (
        False  # the targets are plus and minus half of the second group's multiplier less the first's
    )
    offset: float = 0.0  # what was taken off the targets to give p, and belongs to the bias

    start: Floats | None = None  # need not be feasible
    # The gradient at `start` and its error bound, from an earlier solution. They spare the solver computing it.
    start_gradient: Floats | None = None
    start_error: Floats | None = None
