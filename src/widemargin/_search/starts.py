"""Alpha seeding: where each fit of a search begins. It changes how soon the optimum is reached, and never which."""

import math
from typing import NamedTuple, Self

import numpy as np

from .._svm.model import Model
from .._svm.training import WarmStart
from .._util.arrays import Floats, Indices

# While fewer than this share of the support vectors are at a bound, a solution changes little with C.
_FEW_BOUNDED = 1 / 3
_HARDLY_BOUNDED = 0.05
# While more than this share are, it grows almost in proportion to C.
_MOST_BOUNDED = 3 / 4


class Seed(NamedTuple):
    """A fitted model's coefficients, positive for each pair's first class, by rows of the whole data."""

    rows: Indices
    coefficients: Floats
    bounded_share: float

    @classmethod
    def of(cls, model: Model, train: Indices, bounds: Floats) -> Self:
        b = model.in_pair_signs(model.coefficients)
        bounded = np.count_nonzero(np.abs(b) >= bounds[model.support] * (1 - 1e-12))
        return cls(train[model.support], b, float(bounded) / (np.count_nonzero(b) or 1))

    def on(self, train: Indices, count: int, factor: float = 1.0) -> WarmStart:
        whole = np.zeros((len(self.coefficients), count))
        whole[:, self.rows] = factor * self.coefficients
        return WarmStart(whole.take(train, axis=1))


def start_from(
    train: Indices, count: int, ratio: float, last: Seed | None, seed: Seed | None, is_costly: bool
) -> WarmStart | None:
    """From one of two neighbours, for the `train` rows among `count`.

    `last` has the same rows and a C that is smaller by the factor `ratio`. `seed` has the same C, and another fold or
    epsilon. If a start `is_costly`, only one that is nearly the solution is taken.
    """
    if is_costly:
        return last.on(train, count) if last and last.bounded_share < _HARDLY_BOUNDED else None
    if last and (last.bounded_share < _FEW_BOUNDED or math.isinf(ratio)):
        return last.on(train, count)
    if seed:
        return seed.on(train, count)
    if not last:
        return None
    return last.on(train, count, ratio if last.bounded_share > _MOST_BOUNDED else 1.0)
