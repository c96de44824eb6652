"""How far a support vector moves its own score, which no new row does.

Without the vector x, and if no other one reaches or leaves a bound, the score at x would be f(x) - b S^2. Here b is
its coefficient, and S is its distance in feature space from the span of the other free vectors (Vapnik and Chapelle's
span rule; Opper and Winther). A training row that is no support vector leaves the model as it is.
"""

from collections.abc import Callable, Iterator

import numpy as np

from .._svm.model import Model
from .._util.arrays import Floats, Indices

Gram = Callable[[Indices, Indices], Floats]  # the kernel's values between two lists of the model's vectors

_MOST_FREE = 1024  # vectors in one span. The work grows with their cube, and those far from x add little.
_MOST_LEFT_OUT = 256  # vectors that share such a span
_NEIGHBOURS = 8  # the kernel's value at this neighbour is the unit of nearness to a vector
_RIDGE = 1e-9  # of k(x, x), since the free vectors may be dependent
_SAME_BOUND = 1e-12


def own_effects(
    model: Model, groups: Indices, is_left_out: np.ndarray, is_known: np.ndarray, gram: Gram
) -> Iterator[tuple[Indices, Floats]]:
    """For each output: the groups that are left out, and b S^2 for each.

    Copies of a vector have one number in `groups`, and are left out together. `gram` takes only known vectors.
    """
    most_free = round(_MOST_FREE / len(model.intercepts) ** 0.25)  # smaller spans where there are many pairs
    for used, b in model.terms():
        numbers, first, inverse = np.unique(groups[used], return_index=True, return_inverse=True)
        vectors = used[first]
        totals = np.bincount(inverse, b)
        is_free = (np.bincount(inverse, _is_free(b)) > 0) & is_known[vectors]
        is_wanted = is_left_out[vectors]
        squares = _squared_spans(vectors[is_wanted], vectors[is_free], gram, most_free)
        yield numbers[is_wanted], totals[is_wanted] * squares


def _is_free(b: Floats) -> np.ndarray:
    """A model does not keep its rows' bounds, but coefficients of the same size are at one."""
    order = np.argsort(np.abs(b))
    sizes = np.abs(b[order])
    is_tied = np.diff(sizes) <= _SAME_BOUND * sizes[1:]
    is_free = np.ones(len(b), bool)
    is_free[order[1:][is_tied]] = False
    is_free[order[:-1][is_tied]] = False
    return is_free


def _squared_spans(vectors: Indices, free: Indices, gram: Gram, most_free: int) -> Floats:
    squares = np.empty(len(vectors))
    most = min(_MOST_LEFT_OUT, most_free // 2) if len(free) > most_free else _MOST_FREE
    for part in _neighbourhoods(np.arange(len(vectors)), vectors, gram, most):
        some = vectors[part]
        squares[part] = _squared_distances(some, _nearest(some, free, gram, most_free), gram)
    return squares


def _neighbourhoods(places: Indices, vectors: Indices, gram: Gram, most: int) -> Iterator[Indices]:
    """Halves the places until there are at `most` so many, by which of two distant vectors each is nearer to."""
    if len(places) > most:
        some = vectors[places]
        first = gram(some, some[:1])[:, 0]
        second = gram(some, some[[first.argmin()]])[:, 0]
        for half in np.array_split(places[np.argsort(first - second, kind="stable")], 2):
            yield from _neighbourhoods(half, vectors, gram, most)
    elif len(places):
        yield places


def _nearest(vectors: Indices, free: Indices, gram: Gram, most: int) -> Indices:
    """The free vectors for one span. Each of `vectors` gets its share of them, however isolated it is."""
    if len(free) <= most:
        return free
    values = gram(free, vectors)
    levels = np.partition(values, -_NEIGHBOURS, axis=0)[-_NEIGHBOURS]
    scaled = values / np.maximum(np.abs(levels), np.finfo(np.float32).tiny)
    priorities = np.where(np.isin(free, vectors), np.inf, scaled.max(axis=1))
    return free[np.argsort(-priorities, kind="stable")[:most]]


def _squared_distances(vectors: Indices, free: Indices, gram: Gram) -> Floats:
    """S^2 is k(x, x) - k' K^-1 k for a vector outside the free ones, and 1 / (K^-1)_xx for one of them."""
    is_free = np.isin(vectors, free)
    free = np.sort(free)
    both = np.concatenate([free, vectors[~is_free]])
    values = gram(both, both)
    places = np.where(is_free, np.searchsorted(free, vectors), len(free) + np.cumsum(~is_free) - 1)
    own = np.abs(values[places, places])
    K = values[: len(free), : len(free)]
    K[np.diag_indices(len(K))] += _RIDGE * (own.mean() or 1.0)
    right = np.where(is_free, np.arange(len(free))[:, None] == places, values[: len(free), places])
    products = np.einsum("ij,ij->j", right, np.linalg.solve(K, right))
    squares = np.divide(1, products, out=own - products, where=is_free & (products != 0))
    return np.clip(squares, 0, own)
