"""Where each fit of a search begins. A start changes how soon the optimum is reached, and never which one it is."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, Self

import numpy as np

from ._arrays import Floats, Indices
from ._model import Model
from ._training import WarmStart

# While fewer than this share of the support vectors are free, a solution grows almost in proportion to C.
_FEW_FREE = 0.1


@dataclass(frozen=True, eq=False)
class Solved:
    """What later fits need of a finished one."""

    model: Model  # without its vectors, and with `support` counting rows of the whole data
    C: float
    bounds: Floats  # the bound on each row of the whole data, which is zero outside the training rows
    classes: list[Any]

    @classmethod
    def of(cls, svm: Any, train: Indices, weights: Floats, count: int) -> Self:
        """`weights` are those of the training rows with their classes' factors. The data has `count` rows."""
        bounds = np.zeros(count)
        bounds[train[weights > 0]] = svm.C * weights[weights > 0]
        model = svm._model()
        model = replace(model, vectors=None, support=train[model.support])
        return cls(model, svm.C, bounds, list(getattr(svm, "classes_", [])))

    def coefficients(self) -> Iterator[Floats]:
        return WarmStart(self.model).coefficients(len(self.bounds))


@dataclass(frozen=True, eq=False)
class Start:
    """A guess at the solution for `C` on the rows `train`, from up to three neighbours. It serves as a `WarmStart`.

    `below` has these rows and the next smaller C. `beside` has this C, and another fold or epsilon. `corner` is to
    `beside` what `below` is to this fit. At least one of the first two is given.
    """

    train: Indices
    C: float
    below: Solved | None
    beside: Solved | None
    corner: Solved | None

    @property
    def model(self) -> Model:
        nearest = self.below or self.beside
        assert nearest is not None
        return nearest.model

    def coefficients(self, count: int) -> Iterator[Floats]:
        known = [s.coefficients() if s else repeat(None) for s in (self.below, self.beside, self.corner)]
        for below, beside, corner in zip(*known, strict=False):
            yield (beside if below is None else self._step(below, beside, corner))[self.train]

    def _step(self, below: Floats, beside: Floats | None, corner: Floats | None) -> Floats:
        assert self.below is not None
        bounded = (below != 0) & (np.abs(below) >= self.below.bounds * (1 - 1e-12))
        ratio = self.C / self.below.C
        if not bounded.any() or not np.isfinite(ratio):
            return below  # with no bound in force, it is the optimum for every larger C too
        if np.count_nonzero(bounded) > (1 - _FEW_FREE) * np.count_nonzero(below):
            return ratio * below
        if self.beside is None or beside is None or corner is None or not corner.any():
            return np.where(bounded, ratio * below, below)
        # The neighbour has taken this step in C already. Add what set the two apart before, grown as it has grown.
        growth = np.abs(beside).sum() / np.abs(corner).sum()
        return beside + growth * (below - corner)
