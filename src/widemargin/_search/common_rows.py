"""One kernel for several folds. Each fold is then a problem on all the rows, in which its test rows have no weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._svm.training import Trainer
from .._util.arrays import Indices
from ..kernels import Kernel, Linear
from .scoring import take
from .splits import Split

# Values of narrower rows cost no more to compute than to read, so their Gram matrix is never stored.
_LEAST_COLUMNS = 32


@dataclass
class CommonRows:
    """The whole data, grouped by class so that a pair of classes reads its stored values in runs."""

    X: Any
    place_of: Indices  # in X, for each row of the data
    trainer: Trainer | None = None

    @classmethod
    def of(cls, X: Any, labels: Indices) -> "CommonRows":
        order = labels.argsort(kind="stable")
        return cls(take(X, order), order.argsort())


def is_common_kernel(kernel: Any, gamma: Any) -> bool:
    """Whether it is one formula on every fold, whose fits need its values and no more of the rows."""
    if isinstance(kernel, str):
        return kernel not in ("linear", "precomputed") and not isinstance(gamma, str)
    return isinstance(kernel, Kernel) and not isinstance(kernel, Linear)


def is_worth_sharing(X: Any, splits: Sequence[Split], megabytes: float) -> bool:
    """Whether the Gram matrix of all of X has room, can serve these folds, and is smaller than theirs together."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) != 2 or shape[1] < _LEAST_COLUMNS:
        return False
    values = shape[0] ** 2
    has_room = 8 * values <= megabytes * 2**20
    is_smaller = values < sum(len(split.train) ** 2 for split in splits)
    return has_room and is_smaller and all(np.bincount(split.train).max() == 1 for split in splits)
