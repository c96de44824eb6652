"""The line or plane through a model's input along which a picture is drawn."""

from collections import Counter
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import get_tags

from .._util.arrays import Floats

_BATCH_VALUES = 2**21  # of the rows that are built at once, so that a wide model's grid takes little memory


class Section:
    """Some features of X vary, and each of the others stays at its median, or if it is no number, its mode."""

    def __init__(self, estimator: Any, X: Any, features: Any) -> None:
        if getattr(estimator, "kernel", None) == "precomputed":
            raise ValueError("A picture scores new points, which a precomputed kernel cannot. Give it as a callable.")
        self._columns = list(getattr(X, "columns", ()))
        if not self._columns:
            X = sp.csc_array(X) if sp.issparse(X) else np.asarray(X)
        self._X: Any = X
        self._places = [self._place(feature) for feature in features]
        if len(set(self._places)) < len(self._places):
            raise ValueError(f"features must be different columns, but is {features!r}.")
        self.is_whole = len(self._places) == X.shape[1]
        unnamed = [""] * X.shape[1] if self.is_whole else [f"feature {j}" for j in range(X.shape[1])]
        self.names = [(self._columns or unnamed)[j] for j in self._places]
        try:
            self.points: Floats = np.column_stack([self._column(j).astype(np.float64) for j in self._places])
        except (ValueError, TypeError) as error:
            raise ValueError(f"The features that are drawn must be numbers: {error}.") from None
        # A sparse column that is mostly zeros has the median 0.
        held = np.flatnonzero(2 * np.diff(X.indptr) >= X.shape[0]).tolist() if sp.issparse(X) else range(X.shape[1])
        self._held = {j: _typical(self._column(j)) for j in held if j not in self._places}

    def evaluate(self, function: Callable[[Any], np.ndarray], points: Floats) -> np.ndarray:
        """`function` of the whole rows at these points, which it is given in the form of X."""
        step = max(_BATCH_VALUES // (len(self._held) + len(self._places)), 1)
        return np.concatenate([function(self._rows(points[i : i + step])) for i in range(0, len(points), step)])

    def _rows(self, points: Floats) -> Any:
        varied = dict(zip(self._places, points.T, strict=True))
        places = sorted([*varied, *self._held])
        columns = [varied[j] if j in varied else np.repeat(self._held[j], len(points)) for j in places]
        if self._columns:
            return type(self._X)(dict(zip(self._columns, columns, strict=True)))
        if not sp.issparse(self._X):
            return np.array(columns, object if self._X.dtype == object else np.float64).T
        rows = sp.csr_array(np.column_stack(columns))
        return sp.csr_array((rows.data, np.array(places)[rows.indices], rows.indptr), (len(points), self._X.shape[1]))

    def _place(self, feature: Any) -> int:
        width = self._X.shape[1]
        if isinstance(feature, Integral) and -width <= int(feature) < width:
            return int(feature) % width
        if feature not in self._columns:
            raise ValueError(f"X has no feature {feature!r}. Its columns are {self._columns or f'0 to {width - 1}'}.")
        return self._columns.index(feature)

    def _column(self, j: int) -> np.ndarray:
        if self._columns:
            return np.asarray(self._X[self._columns[j]])
        return self._X[:, [j]].toarray()[:, 0] if sp.issparse(self._X) else self._X[:, j]


def span(estimator: Any, values: Floats, count: int, padding: float) -> Floats:
    low = np.nanmin(values)
    high = np.nanmax(values)
    room = padding * (high - low) or 0.5
    # Below the rows, a kernel for histograms may not be defined.
    return np.linspace(low if get_tags(estimator).input_tags.positive_only else low - room, high + room, count)


def _typical(column: np.ndarray) -> Any:
    """Always a value that the column holds, since an encoder knows no others."""
    if column.dtype.kind in "iuf":
        return np.nanquantile(column, 0.5, method="lower")
    return Counter(column).most_common(1)[0][0]
