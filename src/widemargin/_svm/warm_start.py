"""Where a fit begins. That changes how soon the optimum is reached, and never which."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._util.arrays import Floats, Indices, count_rows
from ..kernels import Kernel
from .model import Model
from .probability import projections_of
from .targets import Targets

# An earlier model gives a start if about this share of the rows is common to both sets. With fewer, most of its
# coefficients must move again, and their first gradient is wasted.
_LEAST_COMMON = 0.7
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, as in Fibonacci hashing


@dataclass(frozen=True, eq=False)
class WarmStart:
    """In signs that are positive for each pair's first class. It need not be feasible."""

    coefficients: Floats  # as a model's, but with a column for every training row
    intercepts: Floats | None = None  # for pairs that there is no time to solve

    @classmethod
    def of(cls, model: Model, old_count: int, X: Any, targets: Targets, scale: float) -> Self | None:
        """From a model of `old_count` rows with the same classes, and a factor on its coefficients.

        Its support vectors are looked for in X. Rows without features are known only by their places.
        """
        count = count_rows(X)
        has_features = isinstance(model.kernel, Kernel) and np.shape(model.vectors)[1:] == getattr(X, "shape", ())[1:]
        if has_features and len(model.support) > 0:
            places = _places_of_support(model, X, targets.labels)
        elif count == old_count:
            places = model.support
        else:
            return None
        found = places >= 0
        if np.count_nonzero(found) * old_count < _LEAST_COMMON * len(found) * max(count, old_count):
            return None
        coefficients = np.zeros((len(model.coefficients), count))
        coefficients[:, places[found]] = model.coefficients[:, found] * model.in_pair_signs(scale)
        return cls(coefficients, model.in_pair_signs(model.intercepts))


def _places_of_support(model: Model, X: Any, labels: Indices | None) -> Indices:
    """For each support vector, a row of its own in X with the same features and class, or else -1."""
    keys = _keys(X, labels)
    wanted = _keys(model.vectors, np.arange(len(model.class_sizes)).repeat(model.class_sizes))
    # Copies of a row may differ in their targets or weights, so a vector that is still in its place stays there.
    stays = (model.support < len(keys)) & (keys.take(model.support, mode="clip") == wanted)
    places = np.where(stays, model.support, -1).astype(np.int64)
    if stays.all():
        return places
    rows = np.delete(np.arange(len(keys)), places[stays])
    if len(rows) == 0:
        return places
    rows = rows[np.argsort(keys[rows], kind="stable")]
    moved = np.flatnonzero(~stays)
    moved = moved[np.argsort(wanted[moved], kind="stable")]
    sought = wanted[moved]
    # The k-th vector with a key takes the k-th row with it.
    ranks = np.searchsorted(keys[rows], sought) + np.arange(len(sought)) - np.searchsorted(sought, sought)
    matches = rows.take(ranks, mode="clip")
    places[moved] = np.where((ranks < len(rows)) & (keys[matches] == sought), matches, -1)
    return places


def _keys(X: Any, labels: Indices | None) -> np.ndarray:
    """A hash of each row and its label. A collision only makes the start a little worse."""
    bits = projections_of(X).view(np.uint64)
    keys = bits @ np.cumprod(np.full(bits.shape[1], _MIXER))
    return keys if labels is None else keys + labels.astype(np.uint64)
