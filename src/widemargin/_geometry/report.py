"""What `margins` returns."""

import math
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._util.arrays import Floats, Indices

if TYPE_CHECKING:
    import pandas as pd

# In order from the safe side outwards.
ROLES = {
    "classification": ("beyond margin", "on margin", "inside margin", "misclassified"),
    "regression": ("inside tube", "on tube", "outside tube"),
    "novelty": ("inside boundary", "on boundary", "outside boundary"),
}
_COLUMNS = ("score", "functional_margin", "distance", "slack", "role", "dual_coef")


@dataclass(frozen=True, eq=False, repr=False)
class Margins:
    """The geometry of a model f(x) = <w, phi(x)> + bias. A figure that does not exist is NaN, and `notes` says why.

    Attributes
    ----------
    rows : ndarray
        The positions in X of the rows reported on: all of them, or those of the pair's two classes.
    score : ndarray
        f(x). For a classifier it is positive for `pair[1]`.
    functional_margin : ndarray
        y f(x) with y = -1 or 1; the residual y - f(x) for regression; f(x) for a one-class model.
    distance : ndarray
        The functional margin over |w|: the signed distance in feature space.
    slack : ndarray
        The hinge or the epsilon-insensitive loss.
    role : ndarray of str
        Where the row lies. `counts` has every possible value.
    dual_coef : ndarray
        The signed coefficient of each training row, which is 0 unless it is a support vector. NaN for other rows.
    total_slack : float
        The sum of the slacks, each times its row's weight.
    w_norm, margin_width : float
        |w| and 2 / |w|. For a one-class model the width is the distance from the origin to the hyperplane.
    primal_objective, dual_objective : float
        Those of the training problem. The optimum lies between them.
    C, epsilon : float
        For a nu model, those of the SVC or SVR with the same solution. `epsilon` is None but for regression.
    lambda_ : float
        1 / (n C), the weight of |w|^2 / 2 against the mean loss. n is the total weight of the training rows.
    tolerance : float
        How near the margin or the tube a row must score to count as on it.
    pair : tuple or None
        The negative and the positive class.
    notes : tuple of str
    """

    model_name: str
    task: str
    pair: tuple[Any, Any] | None
    rows: Indices
    index: Any  # the labels of those rows, if X had any
    score: Floats
    functional_margin: Floats
    distance: Floats
    slack: Floats
    role: np.ndarray
    dual_coef: Floats
    total_slack: float
    w_norm: float
    margin_width: float
    primal_objective: float
    dual_objective: float
    C: float
    epsilon: float | None
    lambda_: float
    tolerance: float
    notes: tuple[str, ...]

    @property
    def duality_gap(self) -> float:
        return self.primal_objective - self.dual_objective

    @property
    def counts(self) -> dict[str, int]:
        """The number of rows in each role."""
        return {role: int(np.count_nonzero(self.role == role)) for role in ROLES[self.task]}

    def to_frame(self) -> "pd.DataFrame":
        """A DataFrame of the per-row figures, under the index of X, with the model's figures in its `attrs`."""
        import pandas as pd

        frame = pd.DataFrame({name: getattr(self, name) for name in _COLUMNS}, index=self.index)
        frame["role"] = pd.Categorical(self.role, ROLES[self.task], ordered=True)
        frame.attrs = self._figures()
        return frame

    def _figures(self) -> dict[str, float]:
        names = "w_norm margin_width total_slack primal_objective dual_objective duality_gap C epsilon lambda_"
        figures = {name: getattr(self, name) for name in names.split()}
        return {name: value for name, value in figures.items() if value is not None}

    def __repr__(self) -> str:
        sides = f", {self.pair[0]!r} (-) against {self.pair[1]!r} (+)" if self.pair else ""
        lines = [f"{self.model_name} on {len(self.rows)} rows{sides}"]
        lines += [f"  {role:<18}{count}" for role, count in self.counts.items()]
        for name, value in self._figures().items():
            text = "NaN" if math.isnan(value) else f"{value:.6g}"
            lines.append(f"  {name:<18}{text}")
        return "\n".join(lines + [textwrap.fill(note, 100) for note in self.notes])
