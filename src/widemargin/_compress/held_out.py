"""The rows that measure a smaller model, with the scores that they would have if they were new.

A held-out row that is a support vector has moved the original's score f by some s, which `leave_one_out` estimates.
The smaller model g imitates f, and so has taken over a part of s: nearly all if the kernel is wide and the vectors are
many, and none if it is narrow. The rest, a share q, is a part of f - g that no new row has. So a new row's scores
are like f - s and g - (1 - q) s. The share is found by regressing f - g on s, as a linear function of the kernel's
value between the row and the nearest of g's vectors.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._native._widemargin import outputs_of_classes
from .._svm.model import Model
from .._util.arrays import Floats, Indices, count_rows, take_rows
from .copies import group_copies
from .least_squares import deciding_scores, score_blocks
from .leave_one_out import own_effects
from .reduction import values_against, vectors_of

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 5000
# A row with this many copies, which are this share of X, will come again.
_COMMON_COPIES, _COMMON_SHARE = 10, 0.01
_VECTORS_FOR_SLOPE = 30  # with fewer held-out vectors q is a constant, since a slope would fit their noise


class HeldOut:
    """Splits X, which has been through `validated`. The copies of a row stay on one side, unless it is common.

    `rows` are distinct, and `weights` counts their copies. `fitted_rows` are the others, in random order.
    """

    def __init__(self, model: Model, X: Any, threads: int) -> None:
        self._model = model
        self._X = X
        self._threads = threads
        row_groups, vector_groups = group_copies(model, X, threads)
        # A row of X that equals each vector, or -1.
        rows_of_groups = np.full(max(row_groups.max(), vector_groups.max(initial=0)) + 1, -1)
        rows_of_groups[row_groups] = np.arange(len(row_groups))
        self._rows_of_vectors = rows_of_groups[vector_groups]
        # The vectors that can be scored. A precomputed kernel has only those that X holds.
        is_known = (self._rows_of_vectors >= 0) | (model.vectors is not None)
        self.known_vectors = np.flatnonzero(is_known)

        row_groups = _without_common(row_groups, len(rows_of_groups))
        _, first, inverse, copies = np.unique(row_groups, return_index=True, return_inverse=True, return_counts=True)
        order = np.random.default_rng(0).permutation(count_rows(X))
        distinct = order[np.isin(order, first)]
        self.rows = distinct[: min(math.ceil(_HELD_OUT_SHARE * len(distinct)), _MOST_HELD_OUT)]
        self.weights = copies[inverse[self.rows]].astype(np.float64)
        held_groups = row_groups[self.rows]
        self.fitted_rows = order[~np.isin(row_groups[order], held_groups)]
        self.is_held_vector = np.isin(vector_groups, held_groups)

        effects = own_effects(model, vector_groups, self.is_held_vector, is_known, self._gram)
        self._effects = _by_row(list(effects), held_groups)
        self._affected = np.flatnonzero(np.diff(self._effects.indptr))  # places in `rows`

    def vector_rows(self, vectors: Indices) -> Any:
        """Known vectors of the original, as rows that a model can score."""
        if self._model.vectors is None:
            return take_rows(self._X, self._rows_of_vectors[vectors])
        return take_rows(self._model.vectors, vectors)

    def scores(self, small: Model) -> Iterator[tuple[Floats, Floats]]:
        """All scores of the original and of the smaller model, for one block of `rows` after another."""
        missed_shares = np.zeros(len(self.rows))
        if len(self._affected) and small is not self._model:
            missed_shares[self._affected] = self._missed_shares(small)
        for part in score_blocks(self._model, len(self.rows)):
            rows = take_rows(self._X, self.rows[part])
            effects = self._effects[part].toarray()
            original = self._model.scores(rows, self._threads) - effects
            yield original, small.scores(rows, self._threads) - (1 - missed_shares[part, None]) * effects

    def _missed_shares(self, small: Model) -> Floats:
        """q for each affected row."""
        rows = self.rows[self._affected]
        original, winners = deciding_scores(self._model, self._X, rows, self._threads)
        differences = original - deciding_scores(small, self._X, rows, self._threads, winners)[0]
        outputs = outputs_of_classes(len(small.class_sizes))[winners]
        effects = self._effects[self._affected[:, None], outputs].toarray()
        features = np.ones((len(rows), 1))
        if len(rows) >= _VECTORS_FOR_SLOPE:
            values = values_against(small.kernel, vectors_of(small))
            nearest = [values(take_rows(self._X, rows[part])).max(axis=1) for part in score_blocks(small, len(rows))]
            nearness = np.concatenate(nearest)
            features = np.column_stack([features, (nearness - nearness.mean()) / (nearness.std() or 1.0)])
        design = (effects[:, :, None] * features[:, None, :]).reshape(effects.size, -1)
        return np.clip(features @ np.linalg.lstsq(design, differences.ravel(), rcond=None)[0], 0, 1)

    def _gram(self, first: Indices, second: Indices) -> Floats:
        values = values_against(self._model.kernel, take_rows(vectors_of(self._model), second))
        return np.array(values(self.vector_rows(first)), np.float64)


def _without_common(groups: Indices, unused: int) -> Indices:
    """Gives each copy of a common row a number of its own, from `unused` upwards. So too if all rows are equal."""
    copies = np.bincount(groups)[groups]
    is_common = (copies >= max(_COMMON_COPIES, _COMMON_SHARE * len(groups))) | (copies == len(groups))
    return np.where(is_common, unused + np.arange(len(groups)), groups)


def _by_row(effects: list[tuple[Indices, Floats]], groups: Indices) -> Any:
    """Each output's groups and their effects, as a sparse matrix with a row for each of `groups`."""
    numbers, values = zip(*effects, strict=True)
    order = np.argsort(groups)
    rows = order[np.searchsorted(groups, np.concatenate(numbers), sorter=order)]
    outputs = np.repeat(np.arange(len(effects)), [len(each) for each in numbers])
    return sp.csr_array((np.concatenate(values), (rows, outputs)), shape=(len(groups), len(effects)))
