"""Fits of one model as C rises, each of which starts from a neighbour's solution (alpha seeding)."""

from typing import Any, NamedTuple

import numpy as np

from .._qp.solver import Options
from .._util.arrays import Floats, Indices
from ..kernels import Kernel
from .formulations import Formulation
from .targets import Targets
from .training import Fit, Job, Trainer
from .warm_start import WarmStart

# While fewer than this share of the support vectors are at a bound, a solution changes little with C.
_FEW_BOUNDED = 1 / 3
# While more than this share are, it grows almost in proportion to C.
_MOST_BOUNDED = 3 / 4


class Seed(NamedTuple):
    """A fitted model's coefficients, positive for each pair's first class, by rows of the whole data."""

    rows: Indices
    coefficients: Floats
    formulation: Formulation
    bounded_share: float  # of those that are not zero


class Path:
    """On a trainer's rows, which are `rows` among the `count` of the whole data.

    Paths on other rows of that data may share `seeds`, in which each keeps its solutions by formulation and by C.
    """

    def __init__(self, trainer: Trainer, targets: Targets, rows: Indices, count: int, seeds: dict[Any, Seed]) -> None:
        self._trainer = trainer
        self._targets = targets
        self._rows = rows
        self._count = count
        self._seeds = seeds
        self._last: Seed | None = None
        self._has_ended = False

    def repeats(self, formulation: Formulation) -> bool:
        """Whether the last fit's model is this one's too, because none of its coefficients is held by a bound."""
        return self._has_ended and self._last_below(formulation) is not None

    def fit(self, formulation: Formulation, options: Options, fits_left: int) -> Fit:
        start = self._start(formulation)
        self._last = None
        self._trainer.options = options
        fit = self._trainer.fit(Job(self._targets, formulation, start), fits_left)
        model = fit.model
        # With an indefinite kernel the start may decide the model. A stalled fit may have run far off.
        may_be_indefinite = isinstance(model.kernel, Kernel) and not model.kernel.is_always_valid()
        if fit.report.status == "stalled" or may_be_indefinite or not formulation.has_C:
            return fit
        b = model.in_pair_signs(model.coefficients)
        bounds = formulation.C * self._targets.weights[model.support]
        bounded = np.count_nonzero(np.abs(b) >= bounds * (1 - 1e-12))
        self._last = Seed(self._rows[model.support], b, formulation, float(bounded) / (np.count_nonzero(b) or 1))
        self._seeds[formulation] = self._seeds[formulation.C] = self._last
        # A nu-SVR's totals grow with C, and a calibration's folds have bounded vectors of their own.
        follows_box = not formulation.has_nu and self._targets.calibration is None
        self._has_ended = bounded == 0 and fit.report.status == "converged" and follows_box
        return fit

    def _last_below(self, formulation: Formulation) -> Seed | None:
        last = self._last
        is_below = last and last.formulation.epsilon == formulation.epsilon and last.formulation.C < formulation.C
        return last if is_below else None

    def _start(self, formulation: Formulation) -> WarmStart | None:
        last = self._last_below(formulation)
        if last and not formulation.has_nu and (last.bounded_share < _FEW_BOUNDED or formulation.is_hard):
            return self._start_at(last, 1.0)
        if neighbour := self._seeds.get(formulation) or self._seeds.get(formulation.C):
            return self._start_at(neighbour, 1.0)
        if not last:
            return None
        grows = formulation.has_nu or last.bounded_share > _MOST_BOUNDED
        return self._start_at(last, formulation.C / last.formulation.C if grows else 1.0)

    def _start_at(self, seed: Seed, factor: float) -> WarmStart | None:
        if len(seed.coefficients) != max(self._targets.classes - 1, 1):  # one of the folds lacks a class
            return None
        whole = np.zeros((len(seed.coefficients), self._count))
        whole[:, seed.rows] = factor * seed.coefficients
        return WarmStart(whole.take(self._rows, axis=1))
