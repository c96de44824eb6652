"""The bookkeeping of pairs of classes. Pairs run (0, 1), (0, 2), ..., and score positive for their first class."""

import functools
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from .._util.arrays import Floats, Indices
from .._util.csr import Csr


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


@functools.lru_cache(maxsize=8)
def _incidence(classes: int) -> Any:
    """(classes, pairs): +1 for a pair's first class, and -1 for its second."""
    sides = np.column_stack(np.triu_indices(classes, 1))
    return (
        Csr(2 * np.arange(len(sides) + 1), sides.ravel(), np.tile([1.0, -1.0], len(sides)), classes)
        .to_scipy()
        .T.tocsr()
    )


def count_votes(scores: Floats, classes: int) -> Floats:
    """The votes of each row for each class. A score of zero votes for the pair's second class."""
    return (_incidence(classes) @ (scores.T > 0)).T + np.arange(classes)


def one_vs_rest(scores: Floats, classes: int) -> Floats:
    """The votes, plus each class's summed scores squeezed into (-1/3, 1/3), where they only break ties."""
    confidence = (_incidence(classes) @ scores.T).T
    return count_votes(scores, classes) + confidence / (3 * (np.abs(confidence) + 1))
