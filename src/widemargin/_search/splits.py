"""A search's folds, with the blocks of their test rows and the sample that a race begins on."""

from typing import Any, NamedTuple

import numpy as np

from .._util.arrays import Indices

SAMPLE = -1  # in place of a fold's number
# The sample has this share of the first fold's training rows, if that makes this many. A smaller one costs less, and
# its best candidate lies further from that of all the rows.
_SAMPLE_SHARE = 0.25
_LEAST_SAMPLE = 400
# Fewer rows in a block would make its score too coarse for a t-test.
_LEAST_BLOCK_ROWS = 16
_GOLDEN_RATIO = 0.6180339887498949


class Split(NamedTuple):
    train: Indices
    test: Indices
    blocks: Indices | None = None  # for a race: which block each test row is in, from 0


def checked_split(train: Any, test: Any, count: int) -> Split:
    """From a splitter's two sides, which may be masks or lists."""
    sides = []
    for rows, role in (train, "training"), (test, "test"):
        sides.append(np.arange(count)[np.asarray(rows) if len(rows) else []])
        if len(sides[-1]) == 0:
            raise ValueError(f"cv gave a fold with no {role} rows.")
    return Split(*sides)


def with_blocks(split: Split, labels: Indices, groups: Any, most: int, needs_every_class: bool) -> Split:
    """Rows that may depend on one another share a block: those of a group, or else neighbours within a class.

    `labels` are all zero if there are no classes.
    """
    labels = labels[split.test]
    count = min(most, len(labels) // _LEAST_BLOCK_ROWS)
    if needs_every_class:
        count = min(count, int(np.unique(labels, return_counts=True)[1].min()))
    count = max(count, 1)
    if groups is None:
        blocks = (count * _places_in_class(labels)).astype(np.int64)
    else:
        blocks = np.unique(np.asarray(groups)[split.test], return_inverse=True)[1] % count
    return split._replace(blocks=np.unique(blocks, return_inverse=True)[1])


def sample_of(split: Split, labels: Indices) -> Split | None:
    """The fold with a part of its training rows, stratified and with every class. None if it has too few."""
    if _SAMPLE_SHARE * len(split.train) < _LEAST_SAMPLE:
        return None
    rows = split.train[np.random.default_rng(0).permutation(len(split.train))]
    is_kept = _places_in_class(labels[rows]) < _SAMPLE_SHARE
    is_kept[np.unique(labels[rows], return_index=True)[1]] = True
    return split._replace(train=np.sort(rows[is_kept]))


def _places_in_class(labels: Indices) -> np.ndarray:
    """Evenly spaced in [0, 1). Each class has an offset of its own, so that small ones do not all begin at zero."""
    order = np.argsort(labels, kind="stable")
    ranks = np.empty(len(labels))
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return (ranks + (0.5 + _GOLDEN_RATIO * labels) % 1) / np.bincount(labels)[labels]
