"""What a model is to learn from its rows."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._util.arrays import Floats, Indices
from ..kernels._forms import AnyKernel
from .probability import Calibration, calibration_of


@dataclass(frozen=True, eq=False)
class Targets:
    weights: Floats  # the factors on C; a row whose weight is not positive is left out
    y: Floats | None = None
    labels: Indices | None = None
    classes: int = 1
    calibration: Calibration | None = None
    wanted: np.ndarray | None = None  # a byte for each pair, if only some are to be solved

    @property
    def outputs(self) -> int:
        return math.comb(self.classes, 2) or 1

    def among(self, rows: Indices, count: int) -> Self:
        """The same problem on `count` rows, with all but these distinct ones left out. It has no calibration."""

        def spread(values: Any) -> Any:
            if values is None:
                return None
            whole = np.zeros(count, values.dtype)
            whole[rows] = values
            return whole

        return replace(self, weights=spread(self.weights), y=spread(self.y), labels=spread(self.labels))


def class_targets(
    X: Any, kernel: AnyKernel, labels: Indices, weights: Floats, class_weights: Floats, seed: int | None
) -> Targets:
    """For one function for each pair of classes. `labels` run from 0, and a class may have no weight.

    With a `seed` for their folds there are probabilities too. Class weights scale C, and leave their priors alone.
    """
    combined = np.maximum(weights, 0) * np.maximum(class_weights, 0)[labels]
    labels = labels.astype(np.int64, copy=False)
    calibration = None
    if seed is not None:
        calibration = calibration_of(X, kernel, labels, np.where(combined > 0, weights, 0.0), seed)
    return Targets(combined, None, labels, len(class_weights), calibration)
