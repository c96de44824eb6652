"""Fits along a rising C on one fold's training rows, each of which starts from what the earlier ones have left."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from .._base.validation import checked_features, checked_weights
from .._native._widemargin import Path
from .._svm.training import Job, Trainer
from .._util.arrays import Floats, Indices, count_rows
from .common_rows import CommonRows
from .preprocessing import Preprocessed


class Fitted(NamedTuple):
    svm: Any
    status: str
    certificate: float  # the KKT violation, or a linear model's relative duality gap


@dataclass
class History:
    """What the folds of one task pass on to one another."""

    path: Path = field(default_factory=Path)
    values_per_fit: int = 0
    later_fits: int = 0  # on the folds after this one
    common: CommonRows | None = None


class Fitter:
    """Takes over an unfitted estimator, whose copies may then differ in C, epsilon and `n_jobs`.

    The training rows are `rows` among the `count` of the whole data. `callback` may cancel a fit by raising.
    """

    def __init__(
        self,
        svm: Any,
        training: Preprocessed,
        rows: Indices,
        count: int,
        history: History,
        callback: Callable[[], None],
    ) -> None:
        self._svm = svm
        self._training = training
        self._history = history
        self._callback = callback
        self._prepare(rows, count)

    def repeats(self, parameters: dict[str, Any]) -> bool:
        """Whether these parameters are known to give the last fit's predictions."""
        return False

    def fit(self, parameters: dict[str, Any], fits_left: int) -> Fitted:
        raise NotImplementedError

    def for_testing(self, svm: Any, X: Any, rows: Indices) -> tuple[Any, Any]:
        """The fitted model and its test rows X, which are `rows` of the whole data, or a quicker equivalent of both."""
        return svm, X

    def _prepare(self, rows: Indices, count: int) -> None:
        raise NotImplementedError

    def _copy(self, parameters: dict[str, Any]) -> Any:
        svm = copy.copy(self._svm)
        vars(svm).update(parameters)
        return svm


class KernelFitter(Fitter):
    def _prepare(self, rows: Indices, count: int) -> None:
        svm = self._svm
        history = self._history
        _, X, y, weights = self._training
        X, kernel = svm._rows_and_kernel(X)
        self._targets = svm._targets(X, kernel, y, checked_weights(weights, count_rows(X)))
        self._test_values: Floats | None = None
        self._common = history.common if self._targets.calibration is None else None
        if common := self._common:
            if not common.trainer:
                X = svm._rows_and_kernel(common.X)[0]
                common.trainer = Trainer(X, kernel, svm._options(), history.values_per_fit)
            self._trainer = common.trainer
            self._targets = self._targets.among(common.place_of[rows], count)
            rows = np.arange(count)
        else:
            self._trainer = Trainer(X, kernel, svm._options(), history.values_per_fit)
        history.path.begin_fold(rows, count)

    def for_testing(self, svm: Any, X: Any, rows: Indices) -> tuple[Any, Any]:
        if self._common and self._test_values is None:
            self._test_values = self._trainer.stored_values(self._common.place_of[rows])
        if self._test_values is None:
            return svm, X
        model = replace(svm._model(), kernel="precomputed", vectors=None)
        svm.kernel = model.kernel
        checked_features(svm, self._test_values, reset=True)
        svm._adopt(model)
        return svm, self._test_values

    def repeats(self, parameters: dict[str, Any]) -> bool:
        return self._history.path.repeats(self._copy(parameters)._formulation())

    def fit(self, parameters: dict[str, Any], fits_left: int) -> Fitted:
        svm = self._copy(parameters)
        self._trainer.options = replace(svm._options(), callback=self._callback)
        if self._common:
            fits_left += self._history.later_fits
        (fit,) = self._trainer.fit([Job(self._targets, svm._formulation())], fits_left, self._history.path)
        self._history.values_per_fit = self._trainer.values_per_fit
        svm._record(fit)
        return Fitted(svm, fit.status, fit.certificate["violation"])


class LinearFitter(Fitter):
    """Coordinate descent goes on from the last fit's dual point, and the other methods from its weights."""

    def _prepare(self, rows: Indices, count: int) -> None:
        self._last: Any = None
        self._duals = None
        objective = self._svm._objective()
        if not (objective.l1 or objective.crammer_singer):
            classes = len(np.unique(self._training.y)) if is_classifier(self._svm) else 1
            self._duals = np.zeros((classes if classes > 2 else 1, len(rows)))

    def fit(self, parameters: dict[str, Any], fits_left: int) -> Fitted:
        svm = self._copy(parameters)
        # A dual point lies within the box of every larger C.
        earlier = self._last if self._last and self._last.C < svm.C else None
        if not earlier and self._duals is not None:
            self._duals.fill(0)
        self._last = None
        _, X, y, weights = self._training
        fit = svm._solve(X, y, weights, replace(svm._options(), callback=self._callback), earlier, self._duals)
        self._last = svm
        return Fitted(svm, fit.status, fit.error)
