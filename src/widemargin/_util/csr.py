"""Sparse rows as the core reads them. SciPy takes longer to import than most commands take to run."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

MAX_COLUMNS = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Csr:
    """Compressed sparse rows, in the arrays of `scipy.sparse.csr_array`. Those may be shared, and must not change."""

    indptr: np.ndarray  # from 0 to the number of entries
    indices: np.ndarray  # ascending within a row
    data: np.ndarray  # float64
    columns: int = MAX_COLUMNS

    @classmethod
    def of(cls, X: Any) -> Self:
        """From a dense array, or from any CSR matrix whose arrays are valid as they stand."""
        if not isinstance(X, np.ndarray):
            return cls(X.indptr, X.indices, X.data, X.shape[1])
        places = np.flatnonzero(X != 0)
        starts = np.searchsorted(places, np.arange(len(X) + 1) * X.shape[1])
        return cls(starts, (places % X.shape[1]).astype(np.int32), X.take(places).astype(np.float64), X.shape[1])

    @classmethod
    def from_rows(cls, rows: list[tuple[np.ndarray, np.ndarray]], columns: int) -> Self:
        """From each row's indices and values."""
        indices, values = zip(*rows, strict=True)
        return cls(row_starts([len(each) for each in values]), np.concatenate(indices), np.concatenate(values), columns)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __sizeof__(self) -> int:
        """With the arrays, since Dask weighs what a worker holds by this."""
        return object.__sizeof__(self) + self.indptr.nbytes + self.indices.nbytes + self.data.nbytes

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        """A view of consecutive rows, or a copy of listed ones."""
        entries: Any
        if isinstance(rows, slice):
            bounds = self.indptr[rows.start : rows.stop + 1]
            starts = bounds - bounds[0]
            entries = slice(bounds[0], bounds[-1])
        else:
            counts = self.indptr[rows + 1] - self.indptr[rows]
            starts = row_starts(counts)
            entries = np.repeat(self.indptr[rows] - starts[:-1], counts)
            entries += np.arange(len(entries))
        return type(self)(starts, self.indices[entries], self.data[entries], self.columns)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.columns

    @property
    def counts(self) -> np.ndarray:
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def entry_rows(self) -> np.ndarray:
        return np.arange(len(self)).repeat(self.counts)

    def where(self, is_kept: np.ndarray) -> Self:
        """With only some of the entries."""
        return type(self)(row_starts(is_kept)[self.indptr], self.indices[is_kept], self.data[is_kept], self.columns)

    def select(self, columns: np.ndarray) -> Self:
        """X[:, columns] for ascending columns, at the cost of the entries however wide X is."""
        kept = self.where(np.isin(self.indices, columns))
        return replace(kept, indices=np.searchsorted(columns, kept.indices), columns=len(columns))

    def toarray(self) -> np.ndarray:
        X = np.zeros(self.shape)
        X[self.entry_rows, self.indices] = self.data
        return X

    def to_scipy(self, *, as_array: bool = True) -> Any:
        from scipy.sparse import csr_array, csr_matrix

        # SciPy gives both index arrays the wider of their types, and many of its users take only 32 bits.
        kind = np.int32 if len(self.data) < 2**31 else np.int64
        indices = self.indices.astype(kind, copy=False)
        starts = self.indptr.astype(kind, copy=False)
        return (csr_array if as_array else csr_matrix)((self.data, indices, starts), shape=self.shape)


def row_starts(counts: Any) -> np.ndarray:
    starts = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, dtype=np.int64, out=starts[1:])
    return starts
