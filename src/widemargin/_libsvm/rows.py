"""The rows of a LIBSVM file as arrays, and their way to and from a `Matrix`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._util.arrays import MAX_SPARSE_COLUMNS, Floats, Indices, Matrix

_DENSE_SHARE = 0.25  # of entries that are stored, above which dense rows are faster and not much larger


@dataclass(frozen=True, eq=False)
class Pairs:
    """Rows of index:value pairs, laid out as in CSR. It has no width, and spares dense data the import of SciPy."""

    starts: Indices  # from 0
    indices: np.ndarray  # int32, ascending within a row
    values: Floats

    @classmethod
    def of_matrix(cls, X: Matrix, first_index: int) -> Self:
        if isinstance(X, np.ndarray):
            starts, indices, values = _starts(np.count_nonzero(X, axis=1)), np.nonzero(X)[1], X[X != 0]
        else:
            starts, indices, values = X.indptr, X.indices, X.data
        return cls(starts.astype(np.int64), indices.astype(np.int32) + first_index, values.astype(np.float64))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def counts(self) -> Indices:
        return np.diff(self.starts)

    @property
    def width(self) -> int:
        """One more than the largest index."""
        return int(self.indices.max(initial=-1)) + 1

    @property
    def entry_rows(self) -> Indices:
        return np.repeat(np.arange(len(self)), self.counts)

    def is_dense(self, width: int) -> bool:
        return len(self.values) > _DENSE_SHARE * len(self) * width

    def part(self, first: int, count: int) -> "Pairs":
        starts = self.starts[first : first + count + 1]
        return Pairs(starts - starts[0], self.indices[starts[0] : starts[-1]], self.values[starts[0] : starts[-1]])

    def take(self, rows: Indices) -> "Pairs":
        counts = self.counts[rows]
        starts = _starts(counts)
        entries = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], counts)
        return Pairs(starts, self.indices[entries], self.values[entries])

    def where(self, is_kept: np.ndarray) -> "Pairs":
        return Pairs(_starts(is_kept)[self.starts], self.indices[is_kept], self.values[is_kept])

    def matrix(self, width: int, first_index: int = 0, *, dense: bool | None = None) -> Matrix:
        """Column 0 holds `first_index`, and every index must have a column. By default, in the faster form."""
        columns = self.indices - first_index if first_index else self.indices
        if self.is_dense(width) if dense is None else dense:
            X = np.zeros((len(self), width))
            X[self.entry_rows, columns] = self.values
            return X
        from scipy.sparse import csr_array  # slow to import

        # SciPy gives the starts and the columns one type, and would widen the columns to match.
        starts = self.starts.astype(np.int32) if len(columns) < 2**31 else self.starts
        return csr_array((self.values, columns, starts), shape=(len(self), width))


@dataclass(frozen=True, eq=False)
class Rows:
    path: str
    leading: Floats  # (rows, 1) labels, which are NaN where there is none, or a model's coefficients
    queries: Indices
    line_numbers: Indices
    pairs: Pairs

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        parts = [
            (b.leading, b.queries, b.line_numbers, b.pairs.counts, b.pairs.indices, b.pairs.values) for b in blocks
        ]
        leading, queries, line_numbers, counts, indices, values = map(np.concatenate, zip(*parts, strict=True))
        return cls(blocks[0].path, leading, queries, line_numbers, Pairs(_starts(counts), indices, values))

    @property
    def y(self) -> Floats:
        return self.leading[:, 0]

    def shifted(self, shift: int) -> Self:
        """With `shift` added to every index."""
        if shift == 0:
            return self
        indices = self.pairs.indices + shift
        if len(bad := np.flatnonzero((indices < 0) | (indices >= MAX_SPARSE_COLUMNS))):
            cause = f"the index {self.pairs.indices[bad[0]]} cannot be shifted by {shift}"
            raise self.error(self.pairs.entry_rows[bad[0]], cause)
        return replace(self, pairs=replace(self.pairs, indices=indices))

    def error(self, row: int, cause: str) -> ValueError:
        return ValueError(f"{self.path}, line {self.line_numbers[row]}: {cause}.")


def is_label(values: np.ndarray) -> np.ndarray:
    """Which values LIBSVM can hold as the label of a class."""
    return (values == np.rint(values)) & (values >= -(2**31)) & (values < 2**31)


def _starts(counts: np.ndarray) -> Indices:
    return np.append(0, np.cumsum(counts, dtype=np.int64))
