"""Whether a data file numbers its features as a model does. Files start at 0 or at 1, and none says which."""

import math
from typing import NamedTuple

import numpy as np

from .rows import Pairs

_DECISIVE = math.log(1000)  # a significance level of 1 in 1,000
_FAR_BETTER = 3  # a shift must divide the misfit by this, so that rows from another distribution still pass


class _Misfit(NamedTuple):
    """Three tests of whether the m known rows and the n new ones use the same indices. Each gives about -log p."""

    extra: float  # Fisher's exact test of the index that is in the most new rows, and in no known row
    lacking: float  # the same of the index that is missing from the most new rows, and is in every known row
    overall: float  # half of Pearson's chi-squared, summed over each index's 2 x 2 table. It needs many rows

    @property
    def ends(self) -> float:
        """A wrong first index shows in these two: an index too many at one end, and one too few at the other."""
        return self.extra + self.lacking


def likely_shift(known: Pairs, new: Pairs) -> int:
    """What must be added to the new rows' indices for them to mean what the known rows' do: 1, -1, or most often 0.

    TextRows that are merely sparse fit no better when they are shifted.
    """
    if len(known.indices) == 0 or len(new.indices) == 0:
        return 0
    known_zero, new_zero = 0 in known.indices, 0 in new.indices
    now = _misfit(known, new, 0)
    shifts = [shift for shift, is_possible in ((1, not known_zero), (-1, not new_zero)) if is_possible]
    for shift in shifts:
        shifted = _misfit(known, new, shift)
        # However few the rows: one file alone starts at 0, both ends disagree, and the shift mends everything.
        is_plain = (known_zero or new_zero) and now.lacking > 0 and shifted.ends == 0
        mends_ends = now.extra > 0 and (is_plain or now.ends > _FAR_BETTER * shifted.ends + _DECISIVE)
        spoils_ends = shifted.ends > now.ends + _DECISIVE
        mends_frequencies = now.overall > _FAR_BETTER * (shifted.overall + _DECISIVE)
        if mends_ends or (mends_frequencies and not spoils_ends):
            return shift
    return 0


def _misfit(known: Pairs, new: Pairs, shift: int) -> _Misfit:
    m, n = len(known), len(new)
    indices, counts = np.unique(known.indices, return_counts=True)
    new_indices, new_counts = np.unique(new.indices, return_counts=True)
    # np.union1d would import numpy.ma, which takes longer than the whole check.
    every, places = np.unique(np.append(indices, new_indices + shift), return_inverse=True)
    a, b = np.zeros((2, len(every)))  # how many of the known rows, and of the new, have each index
    a[places[: len(indices)]], b[places[len(indices) :]] = counts, new_counts

    def minus_log_p(counts: np.ndarray) -> float:
        """Fisher's exact test: the chance that so many rows, drawn from both sets, are all new ones."""
        return float(np.log1p(m / (n - np.arange(counts.max(initial=0)))).sum())

    chi_squared = (m + n) * (a * n - b * m) ** 2 / np.maximum(m * n * (a + b) * (m + n - a - b), 1)
    return _Misfit(minus_log_p(b[a == 0]), minus_log_p(n - b[a == m]), chi_squared.sum() / 2)
