"""Alpha seeding: where each fit of a search begins. It changes how soon the optimum is reached, and never which."""

import math
from typing import NamedTuple, Self

import numpy as np

from .._svm.model import Model
from .._svm.training import WarmStart
from .._util.arrays import Floats, Indices

# While fewer than this share of the support vectors are free, a solution grows almost in proportion to C.
_FEW_FREE = 0.25
# While fewer than this share are at a bound, it hardly changes.
_FEW_BOUNDED = 0.05


class Seed(NamedTuple):
    """A fitted model's coefficients, positive for each pair's first class, by rows of the whole data."""

    rows: Indices
    coefficients: Floats
    is_bounded: np.ndarray

    @classmethod
    def of(cls, model: Model, train: Indices, bounds: Floats) -> Self:
        b = model.in_pair_signs(model.coefficients)
        return cls(train[model.support], b, np.abs(b) >= bounds[model.support] * (1 - 1e-12))

    def on(self, train: Indices, count: int, coefficients: Floats | None = None) -> Floats:
        whole = np.zeros((len(self.coefficients), count))
        whole[:, self.rows] = self.coefficients if coefficients is None else coefficients
        return whole.take(train, axis=1)


def start_from(
    train: Indices, count: int, ratio: float, last: Seed | None, seed: Seed | None, last_seed: Seed | None
) -> WarmStart | None:
    """From up to three neighbours, for the `train` rows among `count`.

    `last` has the same rows and a C that is smaller by the factor `ratio`. `seed` has the same C, and another fold or
    epsilon. `last_seed` is to `seed` what `last` is to this fit.
    """
    if last is None:
        return None if seed is None else WarmStart(seed.on(train, count))
    b = last.coefficients
    support, bounded = np.count_nonzero(b), np.count_nonzero(last.is_bounded)
    if math.isinf(ratio) or bounded == 0:
        return WarmStart(last.on(train, count))
    if support - bounded < _FEW_FREE * support:
        return WarmStart(last.on(train, count, ratio * b))
    if seed and last_seed and last_seed.coefficients.any() and len(seed.coefficients) == len(b):
        # Correct the seed by how the two fits differed at the last C, scaled by the growth of its coefficients.
        growth = np.abs(seed.coefficients).sum() / np.abs(last_seed.coefficients).sum()
        return WarmStart(seed.on(train, count) + growth * (last.on(train, count) - last_seed.on(train, count)))
    pushed = b if bounded < _FEW_BOUNDED * support else np.where(last.is_bounded, ratio * b, b)
    return WarmStart(last.on(train, count, pushed))
