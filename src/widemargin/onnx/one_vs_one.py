"""Votes and probabilities from the scores of pairs, as csrc/model/ finds them. Each has a column for each row."""

import numpy as np

from .._native._widemargin import outputs_of_classes, pair_classes
from .._svm.probability import LEAST_PROBABILITY
from .._util.arrays import Floats, Indices
from .graph import Value

_RESIDUAL = {"float32": 1e-5, "float64": 1e-9}


def winners(scores: Value, classes: int, order: Indices | None) -> Value:
    """The class with the most votes. Of tied ones it is the first, in `order` if that is given."""
    order = np.arange(classes) if order is None else order
    places = scores.graph("ArgMax", _votes(scores > 0.0, classes).take(order), axis=0)
    return scores.graph("Gather", order.astype(np.int64), places)


def class_scores(scores: Value, classes: int) -> Value:
    sums = _by_class(scores, classes)
    return _votes(scores >= 0.0, classes) + sums / ((scores.graph("Abs", sums) + 1.0) * 3.0)


def _votes(first_wins: Value, classes: int) -> Value:
    """Class c is the second one of c pairs."""
    return _by_class(first_wins.astype(first_wins.graph.dtype), classes) + np.arange(float(classes))[:, None]


def _by_class(of_pairs: Value, classes: int) -> Value:
    """For each class, the sum over the pairs in which it is first, less that over those in which it is second."""
    outputs = outputs_of_classes(classes)
    signs = np.where(np.arange(classes - 1) >= np.arange(classes)[:, None], 1.0, -1.0)
    return of_pairs.graph("Flatten", signs[:, None] @ of_pairs.take(outputs), axis=1)


def pair_probabilities(scores: Value, A: Floats, B: Floats) -> Value:
    """That of each pair's first class."""
    g = scores.graph
    return g("Clip", g("Sigmoid", scores * -A[:, None] - B[:, None]), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)


def coupled(first: Value, class_sizes: np.ndarray) -> Value:
    """Solves (Q + 11')p = 1 by conjugate gradients, as csrc/model/coupling.cpp does."""
    g = first.graph
    classes = len(class_sizes)
    present = (class_sizes > 0) | (not class_sizes.any())
    i, j = pair_classes(classes)
    # r[c, o] is the probability of class o in its pair with class c, or else the zero that follows all of those.
    places = np.full((classes, classes), 2 * len(i))
    both = np.flatnonzero(present[i] & present[j])
    places[j[both], i[both]] = both
    places[i[both], j[both]] = len(i) + both
    table = g.concatenate([first, 1.0 - first, first.take([0]) * 0.0])
    r = table.take(places)
    crossed = r * table.take(places.T)
    ones = 1.0 * present[:, None]
    squares = (r * r).sum(1)
    diagonal = squares + 1.0
    info = np.finfo(g.dtype)

    def dot(a: Value, b: Value) -> Value:
        return (a * b).sum(0, keepdims=True) + info.tiny

    def step(_: Value, __: Value, p: Value, residual: Value, direction: Value, last: Value) -> list[Value]:
        scaled = residual / diagonal
        size = dot(residual, scaled)
        direction = scaled + direction * (size / last)
        image = squares * direction - (crossed * direction).sum(1) + direction.sum(0, keepdims=True) * ones
        length = size / dot(direction, image)
        goes_on = g("ReduceMax", size, keepdims=0) > _RESIDUAL[g.dtype.name] ** 2
        return [goes_on, p + direction * length, residual - image * length, direction, size]

    zeros = squares * 0.0
    body = g.body([(np.int64, 0), (bool, 0), *4 * [(g.dtype, 2)]], step)
    start = zeros, zeros + ones, zeros, dot(diagonal, diagonal)
    solution = g.several("Loop", 4, np.array(2 * classes), True, *start, body=body)[0]
    p = (
        g("Max", g("Reshape", solution, np.array([classes, -1])), info.tiny) * ones
    )  # a loop's results have no known rank
    return p / p.sum(0, keepdims=True)
