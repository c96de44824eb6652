"""How a fit went, and what to tell its user."""

import math
import reprlib
from dataclasses import dataclass, field

from .._qp.solver import Options
from .._util.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class Report:
    """The certificate of a fit, over all of its problems."""

    steps: Indices  # for each output
    # That of the first problem that fell short, as in `Solution`, or "no_margin" for a nu-SVC without one.
    status: str = "converged"
    violation: float = 0.0  # the worst
    gap: float = 0.0  # the sum
    rounding: float = 0.0
    tolerance: float = 0.0  # the loosest
    kernel_values: int = 0
    epsilon: float = 0.0  # that a nu-SVR has found
    squared_norms: Floats | None = None  # |w|^2 for each output
    rescaled_columns: list[int] = field(default_factory=list)

    def warning(self, options: Options) -> str | None:
        """Why the fit is not certified, and what to try. None if it is."""
        if self.status == "converged":
            return None
        reached = (
            f"The KKT violation reached {self.violation:.3g}, and tol={options.tol:g} asks for {self.tolerance:.3g}."
        )
        if self.violation == math.inf:
            reached = "The KKT violation could not be measured."
        if self.status == "stalled" and self.rescaled_columns:
            return (
                "Solver stalled: float64 cannot resolve this problem to tol, because the values in columns "
                f"{reprlib.repr(self.rescaled_columns)} (counted from 0) are too large for this C. The model was "
                "fitted with them scaled down, which only raises the tiny penalty on their weights. Scale the features "
                "(for example with StandardScaler) to have it certified."
            )
        if self.status == "stalled":
            return (
                f"Solver stalled: float64 cannot resolve this problem to tol. {reached} Rounding alone may move the "
                f"violation by {self.rounding:.3g}. The model is the best that was found. Scale the features (for "
                "example with StandardScaler), lower C, or raise tol. A kernel of your own must be symmetric."
            )
        return (
            f"Solver terminated early ({self.status}={getattr(options, self.status)}).  Consider pre-processing your "
            f"data with StandardScaler or MinMaxScaler. {reached} Raise {self.status}, or go on with warm_start=True."
        )
