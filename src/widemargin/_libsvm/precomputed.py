"""Data files whose values are a kernel's: index j is the value against training row j, and index 0 names the row."""

import numpy as np

from .._util.arrays import Floats, Indices
from .rows import Pairs, TextRows, is_label


def serial_numbers(rows: TextRows, largest: int = 2**31 - 1) -> Indices:
    serials = rows.pairs.where(rows.pairs.indices == 0).matrix(1, dense=True)[:, 0]
    bad = np.flatnonzero(~is_label(serials) | (serials < 1) | (serials > largest))
    if len(bad):
        cause = (
            "with a precomputed kernel, a row's first pair must be 0:n, where n is its number among the kernel's rows"
        )
        raise rows.error(bad[0], f"{cause}, from 1 to {largest}")
    return serials.astype(np.int64)


def as_pairs(serials: np.ndarray) -> Pairs:
    return Pairs.of_matrix(serials[:, None], 0)


def kernel_values(rows: TextRows, needed: int) -> Floats:
    """The values against training rows 1 to `needed`, in columns from 0. Each line must reach that far."""
    pairs = rows.pairs
    # Each row's last index, or 0 for an empty row.
    last = np.insert(pairs.indices, 0, 0)[pairs.indptr[1:]] * (pairs.counts > 0)
    short = np.flatnonzero(last < needed)
    if len(short):
        cause = f"the precomputed kernel needs a value at each index up to {needed}, zeros included"
        raise rows.error(short[0], f"{cause}, but this row ends at {last[short[0]]}")
    if needed > len(pairs.data):
        raise rows.error(0, f"there are too few values for a precomputed kernel with {needed} columns")
    return pairs.where((pairs.indices >= 1) & (pairs.indices <= needed)).matrix(needed, 1, dense=True)
