"""`evaluations`."""

import math
from operator import eq, mul
from typing import Any

import numpy as np

_FEW_ROWS = 64  # below which Python's own arithmetic is faster than NumPy's calls


def evaluations(ty: Any, pv: Any, useScipy: bool = True) -> tuple[float, float, float]:
    """The accuracy in percent, the mean squared error and the squared correlation of true and predicted values."""
    count = len(ty)
    if count != len(pv):
        raise ValueError(f"len(ty) must be equal to len(pv), but they are {count} and {len(pv)}.")
    if count == 0:
        return math.nan, math.nan, math.nan
    if count < _FEW_ROWS:
        ty, pv = _as_list(ty), _as_list(pv)
    if count == 1:  # as in a loop of predictions
        error = float(ty[0] - pv[0])
        return 100.0 * (error == 0), error * error, math.nan
    right, squared_error, yy, vv, yv = _sums_of_lists(ty, pv) if count < _FEW_ROWS else _sums_of_arrays(ty, pv)
    spread = float(yy) * float(vv)
    correlation = float(yv) * float(yv) / spread if spread else math.nan
    return float(100 * right / count), float(squared_error / count), correlation


def _sums_of_lists(y: list[Any], v: list[Any]) -> tuple[Any, ...]:
    """The number of equal items and |y - v|^2, and then y.y, v.v and y.v with the means taken off."""
    right = sum(map(eq, y, v))
    errors = [a - b for a, b in zip(y, v, strict=True)]
    y_mean, v_mean = sum(y) / len(y), sum(v) / len(v)
    y = [a - y_mean for a in y]
    v = [b - v_mean for b in v]
    return right, sum(map(mul, errors, errors)), sum(map(mul, y, y)), sum(map(mul, v, v)), sum(map(mul, y, v))


def _sums_of_arrays(ty: Any, pv: Any) -> tuple[Any, ...]:
    """As `_sums_of_lists`."""
    y = np.asarray(ty, np.float64).ravel()
    v = np.asarray(pv, np.float64).ravel()
    right = np.count_nonzero(y == v)
    errors = y - v
    y = y - y.sum() / len(ty)
    v = v - v.sum() / len(ty)
    return right, np.dot(errors, errors), np.dot(y, y), np.dot(v, v), np.dot(y, v)


def _as_list(values: Any) -> list[Any]:
    return values if isinstance(values, list) else np.asarray(values).ravel().tolist()
