"""The one-vs-one layout, as csrc/predict/one_vs_one.h has it.

Pairs run (0, 1), (0, 2), ..., and score positive for their first class. A model's support vectors are grouped by class,
and each has one coefficient against every other class, in a line of its own.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from .._util.arrays import Floats, Indices


def line_against(own: Any, other: Any) -> Any:
    """The line in which a vector of class `own` has its coefficient against class `other`. Both may be arrays."""
    return other - (other > own)


def pair_classes(classes: int) -> tuple[Indices, Indices]:
    """The first class of each pair, and the second."""
    numbers = np.arange(classes)
    first, second = np.nonzero(numbers[:, None] < numbers)  # several times as fast as `triu_indices` on a few classes
    return first, second


def outputs_of_classes(classes: int) -> Indices:
    """table[c, line] is the output that this line of class c's coefficients belongs to."""
    table = np.zeros((classes, max(classes - 1, 1)), np.int64)
    first, second = pair_classes(classes)
    for own, other in (first, second), (second, first):
        table[own, line_against(own, other)] = np.arange(len(first))
    return table


def by_coefficient(class_sizes: Indices, of_output: np.ndarray) -> np.ndarray:
    """Each output's value, in the places of its coefficients."""
    return of_output[outputs_of_classes(len(class_sizes)).T].repeat(class_sizes, axis=1)


def pair_terms(class_sizes: Indices, coefficients: Floats) -> Iterator[tuple[Indices, Floats]]:
    """For each output of a model, the positions of its support vectors and their coefficients, none of them zero."""
    ends = np.cumsum(class_sizes)
    spans = [np.arange(end - size, end) for end, size in zip(ends, class_sizes, strict=True)]
    if len(spans) == 1:
        yield spans[0], np.ascontiguousarray(coefficients[0])
    for i, j in combinations(range(len(spans)), 2):
        of_i = coefficients[line_against(i, j), spans[i]]
        of_j = coefficients[line_against(j, i), spans[j]]
        weights = np.concatenate([of_i, of_j])
        used = np.flatnonzero(weights)
        yield np.concatenate([spans[i], spans[j]])[used], weights[used]


def pair_sums(class_sizes: Indices, values: Floats) -> Floats:
    """For each output of a model, the sum of the values that stand in the places of its coefficients."""
    by_class = np.array([part.sum(axis=1) for part in np.split(values, np.cumsum(class_sizes)[:-1], axis=1)])
    if len(class_sizes) == 1:
        return by_class[0]
    first, second = pair_classes(len(class_sizes))
    return by_class[first, line_against(first, second)] + by_class[second, line_against(second, first)]
