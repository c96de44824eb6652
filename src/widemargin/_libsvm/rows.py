"""The rows of a LIBSVM file as arrays, and their way to and from a `Matrix`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._util.arrays import Floats, Indices, Matrix
from .._util.csr import MAX_COLUMNS, Csr, row_starts

_DENSE_SHARE = 0.25  # of entries that are stored, above which dense rows are faster and not much larger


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

    def is_dense(self, width: int) -> bool:
        return len(self.data) > _DENSE_SHARE * len(self) * width

    def matrix(self, width: int, first_index: int = 0, *, dense: bool | None = None) -> Matrix:
        """Column 0 holds `first_index`, and every index must have a column. By default, in the faster form."""
        X = Csr(self.indptr, self.indices - first_index if first_index else self.indices, self.data, width)
        return X.toarray() if (self.is_dense(width) if dense is None else dense) else X


@dataclass(frozen=True, eq=False)
class TextRows:
    path: str
    leading: Floats  # (rows, 1) labels, which are NaN where there is none, or a model's coefficients
    queries: Indices
    line_numbers: Indices
    pairs: Pairs

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        if not any(len(block.leading) for block in blocks[1:]):
            return blocks[0]
        parts = [(b.leading, b.queries, b.line_numbers, b.pairs.counts, b.pairs.indices, b.pairs.data) for b in blocks]
        leading, queries, line_numbers, counts, indices, values = map(np.concatenate, zip(*parts, strict=True))
        return cls(blocks[0].path, leading, queries, line_numbers, Pairs(row_starts(counts), indices, values))

    @property
    def y(self) -> Floats:
        return self.leading[:, 0]

    def shifted(self, shift: int) -> Self:
        """With `shift` added to every index."""
        if shift == 0:
            return self
        indices = self.pairs.indices + shift
        bad = np.flatnonzero((indices < 0) | (indices >= MAX_COLUMNS))
        if len(bad):
            cause = f"the index {self.pairs.indices[bad[0]]} cannot be shifted by {shift}"
            raise self.error(self.pairs.entry_rows[bad[0]], cause)
        return replace(self, pairs=replace(self.pairs, indices=indices))

    def error(self, row: int, cause: str) -> ValueError:
        return ValueError(f"{self.path}, line {self.line_numbers[row]}: {cause}.")


def is_label(values: Any) -> Any:
    """Whether LIBSVM can hold a finite number, or each of an array, as the label of a class."""
    return (values % 1 == 0) & (values >= -(2**31)) & (values < 2**31)
