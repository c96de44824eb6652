"""A linear model on columns that are too large for the dual, such as Unix timestamps.

The weight of such a column is a sum of huge terms that cancel, so float64 cannot find it from the coefficients. Its
penalty is negligible too. Shrinking the column leaves that penalty negligible, and gives a problem that can be solved.
The model keeps the weights of that solution, in the units of the original columns.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._util.arrays import Floats, Indices, Matrix, stored_values
from .._util.csr import Csr
from .model import Model

# A column keeps at most this spread, times sqrt(spread of y / C). Its penalty is then about a millionth of an ordinary
# column's, and its rounding a millionth of tol.
_LARGEST_SPREAD = 1e3
_NOISY = 1e-3  # of the spread of y
_OVERFLOWING = 1e100  # the solver refuses such values, and says why
_SPREAD_QUANTILE = 0.9  # of the distances from the median, so that a few wild values do not count


@dataclass(frozen=True, eq=False)
class Rescaling:
    """x -> (x - centres) * factors, in `columns`."""

    columns: Indices
    centres: Floats
    factors: Floats
    rounding: float  # of the scores, beside the spread of y, for each unit of a coefficient

    @staticmethod
    def may_be_needed(X: Matrix, y: Floats, C: float) -> bool:
        """False if `is_needed(C)` is surely false. It costs far less than the columns' spreads do."""
        size = 3 * _largest_entry(X)  # which bounds a spread plus a centre
        return not C * size * size * 2.0**-53 <= _NOISY * (_median_and_spread(y)[1] or 1.0)

    @classmethod
    def of(cls, X: Matrix, y: Floats, C: float) -> "Rescaling | None":
        """None if no column is too large."""
        unit = _median_and_spread(y)[1] or 1.0
        largest = _LARGEST_SPREAD * (math.sqrt(unit / C) if math.isfinite(C) else 1.0)
        if not largest < _largest_entry(X) < _OVERFLOWING:
            return None
        if isinstance(X, Csr):
            columns = np.unique(X.indices[np.abs(X.data) > largest])
            large = X.select(columns)
            by_column = np.split(large.indices.argsort(), np.bincount(large.indices).cumsum()[:-1])
            # Each column's values with its zeros, in no order.
            values = (np.pad(large.data[each], (0, len(X) - len(each))) for each in by_column)
        else:
            columns = np.flatnonzero(np.maximum(X.max(axis=0), -X.min(axis=0)) > largest)
            values = (X[:, j].astype(np.float64) for j in columns)
        centres, spreads = np.reshape([_median_and_spread(column) for column in values], (-1, 2)).T
        factors = largest / np.maximum(spreads, largest)
        size = float((spreads + np.abs(centres) * isinstance(X, Csr)).max())  # the solver centres only dense rows
        return cls(columns, centres, factors, size * size * 2.0**-53 / unit) if size > largest else None

    def is_needed(self, coefficient: float) -> bool:
        """Whether a coefficient of this size would leave the scores on the original columns as noise."""
        return coefficient * self.rounding > _NOISY

    def apply(self, X: Matrix) -> Matrix:
        if not isinstance(X, Csr):
            X = X.astype(np.float64)
            for j, centre, factor in zip(self.columns, self.centres, self.factors, strict=True):
                X[:, j] = (X[:, j] - centre) * factor
            return X
        # A column whose median is not zero is at least half full, so centring it adds few entries.
        centre = Csr(np.array([0, len(self.columns)]), self.columns, self.centres, X.columns).where(self.centres != 0)
        return self._scaled(Csr.of(X.to_scipy() - centre[np.zeros(len(X), np.int64)].to_scipy()))

    def undo(self, model: Model, vectors: Matrix) -> Model:
        """The same functions of the original rows, of which `vectors` are the support vectors."""
        weights = self._scaled(model.weights)
        large = weights.select(self.columns).toarray() if isinstance(weights, Csr) else weights[:, self.columns]
        intercepts = model.intercepts - large @ self.centres
        return replace(model, vectors=vectors, intercepts=intercepts, primal_weights=weights)

    def _scaled(self, X: Matrix) -> Matrix:
        if isinstance(X, Csr):
            X = replace(X, data=X.data.copy())
            entries = np.isin(X.indices, self.columns)
            X.data[entries] *= self.factors[np.searchsorted(self.columns, X.indices[entries])]
        else:
            X = X.copy()
            X[:, self.columns] *= self.factors
        return X


def _largest_entry(X: Matrix) -> float:
    entries = stored_values(X)
    return max(float(entries.max(initial=0)), -float(entries.min(initial=0)))


def _median_and_spread(values: Floats) -> tuple[float, float]:
    median = _quantile(values, 0.5)
    distances = np.abs(values[values != median] - median)
    return median, _quantile(distances, _SPREAD_QUANTILE) if len(distances) else 0.0


def _quantile(values: Floats, share: float) -> float:
    rank = int(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])
