"""What a model is to learn from its rows, checked against its formulation."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._util.arrays import Floats, Indices
from ..kernels._forms import AnyKernel
from .formulations import NU_SVC, Formulation
from .probability import Calibration, calibration_of

# The model has a coefficient for each support vector and class, so at this count it takes a gigabyte at the very least.
MAX_CLASSES = 10_000
_NO_WEIGHT = "Invalid input - all samples have zero or negative weights."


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


def value_targets(y: Floats, weights: Floats) -> Targets:
    """For a model with one output and no classes."""
    if not weights.max() > 0:
        raise ValueError(_NO_WEIGHT)
    return Targets(weights, y)


def class_targets(
    X: Any,
    kernel: AnyKernel,
    formulation: Formulation,
    labels: Indices,
    weights: Floats,
    class_weights: Floats,
    seed: int | None,
) -> Targets:
    """For one function for each pair of classes. `labels` run from 0, and a class may have no weight.

    With a `seed` for their folds there are probabilities too. Class weights scale C, and leave their priors alone.
    """
    classes = len(class_weights)
    if classes > MAX_CLASSES:
        raise ValueError(
            f"y has {classes} classes, and one-vs-one takes at most {MAX_CLASSES}. If these are the targets of a "
            "regression, use SVR."
        )
    combined = np.maximum(weights, 0) * np.maximum(class_weights, 0)[labels]
    _require_trainable(formulation, np.bincount(labels, combined).astype(np.float64))
    labels = labels.astype(np.int64, copy=False)
    calibration = None
    if seed is not None:
        calibration = calibration_of(X, kernel, labels, np.where(combined > 0, weights, 0.0), seed)
    return Targets(combined, None, labels, classes, calibration)


def _require_trainable(formulation: Formulation, class_weights: Floats) -> None:
    is_nu = formulation.svm_type == NU_SVC
    present = class_weights[class_weights > 0]
    hence = ", so the specified nu is infeasible" if is_nu else ""
    if len(present) == 0:
        raise ValueError(f"{_NO_WEIGHT.removesuffix('.')}{hence}.")
    if len(present) == 1:
        raise ValueError(f"Invalid input - all samples with positive weights belong to the same class{hence}.")
    if not is_nu:
        return
    largest = 2 * present.min() / (present.min() + present.max())
    if formulation.nu > largest * (1 + 1e-13):
        unit = 10.0 ** (math.floor(math.log10(largest)) - 3)  # shown to four digits, rounded down
        raise ValueError(
            f"The specified nu is infeasible: with classes of these sizes and weights the largest feasible value is "
            f"{math.floor(largest / unit * (1 + 1e-15)) * unit:.4g}, but nu={formulation.nu}."
        )
