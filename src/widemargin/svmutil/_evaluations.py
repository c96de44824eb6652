"""`evaluations`."""

import math
from operator import eq, mul
from typing import Any

import numpy as np

_FEW_ROWS = 64  # below which Python's own arithmetic is faster than NumPy's calls


def evaluations(ty: Any, pv: Any, useScipy: bool = True) -> tuple[float, float, float]:
    """The accuracy in percent, the mean squared error and the squared correlation of true and predicted values."""
    if (count := len(ty)) != len(pv):
        raise ValueError(f"len(ty) must be equal to len(pv), but they are {count} and {len(pv)}.")
    if count == 0:
        return math.nan, math.nan, math.nan
    if count < _FEW_ROWS:
        ty, pv = _as_list(ty), _as_list(pv)
    if count == 1:  # as in a loop of predictions
        error = float(ty[0] - pv[0])
        return 100.0 * (error == 0), error * error, math.nan
    dot: Any
    errors: Any
    if count < _FEW_ROWS:
        y, v = ty, pv
        right, errors = sum(map(eq, y, v)), [a - b for a, b in zip(y, v, strict=True)]
        y_mean, v_mean = sum(y) / count, sum(v) / count
        y, v, dot = [a - y_mean for a in y], [b - v_mean for b in v], lambda a, b: sum(map(mul, a, b))
    else:
        y, v = np.asarray(ty, np.float64).ravel(), np.asarray(pv, np.float64).ravel()
        right, errors = np.count_nonzero(y == v), y - v
        y, v, dot = y - y.sum() / count, v - v.sum() / count, np.dot
    spread, shared = float(dot(y, y)) * float(dot(v, v)), float(dot(y, v))
    return (
        float(100 * right / count),
        float(dot(errors, errors) / count),
        shared * shared / spread if spread else math.nan,
    )


def _as_list(values: Any) -> list[Any]:
    return values if isinstance(values, list) else np.asarray(values).ravel().tolist()
