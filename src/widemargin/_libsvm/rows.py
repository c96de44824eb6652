"""The rows of a LIBSVM file as arrays, and their way to and from a `Matrix`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._native import _widemargin
from .._util.arrays import Floats, Indices, Matrix
from .._util.csr import MAX_COLUMNS, Csr, row_starts


class Pairs(Csr):
    """Rows of index:value pairs, with a file's own indices. The bridge takes int64 starts and int32 indices."""

    @classmethod
    def of_matrix(cls, X: Matrix, first_index: int) -> Self:
        X = Csr.of(X)
        return cls(X.indptr.astype(np.int64), X.indices.astype(np.int32) + first_index, X.data.astype(np.float64))

    @property
    def width(self) -> int:
        """One more than the largest index."""
        return int(self.indices.max(initial=-1)) + 1

    def matrix(self, width: int, first_index: int = 0, *, dense: bool | None = None) -> Matrix:
        """Column 0 holds `first_index`, and every index must have a column. By default, in the faster form."""
        X = Csr(self.indptr, self.indices - first_index if first_index else self.indices, self.data, width)
        return X.toarray() if (_widemargin.is_mostly_full(self, width) if dense is None else dense) else X


@dataclass(frozen=True, eq=False)
class TextRows:
    path: str
    y: Floats  # NaN where there is no label
    queries: Indices
    line_numbers: Indices
    pairs: Pairs

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        if not any(len(block.y) for block in blocks[1:]):
            return blocks[0]
        parts = [(b.y, b.queries, b.line_numbers, b.pairs.counts, b.pairs.indices, b.pairs.data) for b in blocks]
        y, queries, line_numbers, counts, indices, values = map(np.concatenate, zip(*parts, strict=True))
        return cls(blocks[0].path, y, queries, line_numbers, Pairs(row_starts(counts), indices, values))

    def view(self) -> _widemargin.LibsvmRows:
        return _widemargin.LibsvmRows(self.pairs, self.y, self.path, self.line_numbers)

    def parts(self, step: int) -> Iterator[Self]:
        """So many rows at a time."""
        for first in range(0, len(self.y), step):
            rows = slice(first, first + step)
            yield type(self)(self.path, self.y[rows], self.queries[rows], self.line_numbers[rows], self.pairs[rows])

    def shifted(self, shift: int) -> Self:
        """With `shift` added to every index."""
        if shift == 0:
            return self
        indices = self.pairs.indices + shift
        bad = np.flatnonzero((indices < 0) | (indices >= MAX_COLUMNS))
        if len(bad):
            line = self.line_numbers[self.pairs.entry_rows[bad[0]]]
            index = self.pairs.indices[bad[0]]
            raise ValueError(f"{self.path}, line {line}: the index {index} cannot be shifted by {shift}.")
        return replace(self, pairs=replace(self.pairs, indices=indices))


def is_label(values: Any) -> Any:
    """Whether LIBSVM can hold a finite number, or each of an array, as the label of a class."""
    return (values % 1 == 0) & (values >= -(2**31)) & (values < 2**31)
