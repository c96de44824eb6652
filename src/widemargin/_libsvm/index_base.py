"""Whether a data file numbers its features as a model does. Files start at 0 or at 1, and none says which."""

import math

import numpy as np

from .rows import Pairs

_DECISIVE = math.log(1000)


def likely_shift(known: Pairs, new: Pairs) -> int:
    """What must be added to the new rows' indices for them to mean what the known rows' do: 1, -1, or most often 0.

    Only two things count against an alignment: an index that no known row has, and the lack of one that all have.
    Rows that are merely sparse, or of one class, show these no less when they are shifted.
    """
    if len(known.indices) == 0 or len(new.indices) == 0:
        return 0
    sizes = len(known), len(new)
    theirs, ours = (_index_counts(pairs) for pairs in (known, new))
    extra, lacking = _conflicts(theirs, ours, 0, *sizes)
    shift = 0
    for candidate in [1] * (0 not in theirs) + [-1] * (0 not in ours):
        left = sum(_conflicts(theirs, ours, candidate, *sizes))
        # However few the rows: one file alone starts at 0, both ends disagree, and the shift mends everything.
        is_plain = (0 in theirs or 0 in ours) and lacking > 0 and left == 0
        if extra > 0 and (is_plain or extra + lacking > 2 * left + _DECISIVE):
            shift = shift or candidate
    return shift


def _index_counts(pairs: Pairs) -> dict[int, int]:
    indices, counts = np.unique(pairs.indices, return_counts=True)
    return dict(zip(indices.tolist(), counts.tolist(), strict=True))


def _conflicts(known: dict[int, int], new: dict[int, int], shift: int, m: int, n: int) -> tuple[float, float]:
    """The surprise at the commonest extra index, and at the commonest lack, among m known rows and n new ones."""
    extra = max((count for index, count in new.items() if index + shift not in known), default=0)
    lacking = max((n - new.get(index - shift, 0) for index, count in known.items() if count == m), default=0)

    def surprise(count: int) -> float:
        """Minus the log of the chance that so many rows, drawn from both sets, are all new: Fisher's exact test."""
        return float(np.log1p(m / (n - np.arange(count))).sum())

    return surprise(extra), surprise(lacking)
