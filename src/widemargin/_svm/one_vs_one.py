"""The bookkeeping of pairs of classes. Pairs run (0, 1), (0, 2), ..., and score positive for their first class."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from .._util.arrays import Floats, Indices


def pair_terms(class_sizes: Indices, coefficients: Floats) -> Iterator[tuple[Indices, Floats]]:
    """For each output of a model, the positions of its support vectors and their coefficients, none of them zero."""
    ends = np.cumsum(class_sizes)
    spans = [np.arange(end - size, end) for end, size in zip(ends, class_sizes, strict=True)]
    if len(spans) == 1:
        yield spans[0], np.ascontiguousarray(coefficients[0])
    for i, j in combinations(range(len(spans)), 2):
        weights = np.concatenate([coefficients[j - 1, spans[i]], coefficients[i, spans[j]]])
        used = np.flatnonzero(weights)
        yield np.concatenate([spans[i], spans[j]])[used], weights[used]


def pair_sums(class_sizes: Indices, values: Floats) -> Floats:
    """For each output of a model, the sum of the values that stand in the places of its coefficients."""
    by_class = np.array([part.sum(axis=1) for part in np.split(values, np.cumsum(class_sizes)[:-1], axis=1)])
    if len(class_sizes) == 1:
        return by_class[0]
    first, second = np.triu_indices(len(class_sizes), 1)
    return by_class[first, second - 1] + by_class[second, first]
