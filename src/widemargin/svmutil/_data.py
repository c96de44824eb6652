"""Rows in every form that `libsvm.svmutil` takes: from a file, and into `Pairs`."""

from collections.abc import Iterable
from contextlib import nullcontext, suppress
from itertools import islice, pairwise, repeat
from typing import Any

import numpy as np

from .._libsvm.rows import Pairs, TextRows
from .._libsvm.text import TextFile, open_text
from .._native._widemargin import LibsvmRows, pairs_of_items
from .._util.arrays import Floats, as_matrix, as_vector, is_scipy_sparse
from .._util.csr import MAX_COLUMNS, Csr

_SEQUENCES = list, tuple
_FEW_VALUES = 250  # below which a loop over an array's values is faster than NumPy's calls


def as_rows(pairs: Pairs, y: Floats | None = None) -> LibsvmRows:
    return LibsvmRows(pairs, y, "x", None)


def as_pairs(x: Any, is_kernel: bool) -> Pairs:
    """Columns count from 1 and zeros are left out, but for a precomputed kernel."""
    first = 0 if is_kernel else 1
    if isinstance(x, np.ndarray):
        if x.ndim == 2 and x.size >= _FEW_VALUES and not is_kernel:
            return Pairs.of_matrix(as_matrix(x, "x"), first)
        x = x.tolist()
    elif is_scipy_sparse(x):
        return as_pairs(x.toarray(), True) if is_kernel else _sparse_pairs(x.tocsr())
    elif not isinstance(x, _SEQUENCES):
        raise TypeError(f"x must be a list, a tuple, an array or a sparse matrix, but is a {type(x).__name__}.")
    return Pairs(*pairs_of_items(map(row_items, x, repeat(first)), is_kernel))


def _sparse_pairs(x: Any) -> Pairs:
    if x.shape[-1] >= MAX_COLUMNS and MAX_COLUMNS - 1 in x.indices:
        raise ValueError(f"x has a value in column {MAX_COLUMNS - 1}, whose index would be too large for a model file.")
    if len(x.data) + x.shape[0] < _FEW_VALUES:
        items = list(zip((x.indices + 1).tolist(), x.data.tolist(), strict=True))
        with suppress(ValueError):  # a row may be out of order, or hold an index twice
            return Pairs(*pairs_of_items([items[start:end] for start, end in pairwise(x.indptr.tolist())], True))
    return Pairs.of_matrix(as_matrix(x, "x"), 1)


def row_items(row: Any, first: int) -> Iterable[tuple[Any, Any]]:
    if isinstance(row, dict):
        return sorted(row.items())
    if isinstance(row, np.ndarray):
        return enumerate(row.tolist(), first)
    if isinstance(row, tuple) and len(row) == 2 and isinstance(row[0], np.ndarray):
        return sorted(zip((row[0] + first).tolist(), row[1].tolist(), strict=True))
    if isinstance(row, _SEQUENCES):
        return enumerate(row, first)
    raise TypeError(f"A row must be a dict, a list, a tuple, an array or (indices, values), but one is {row!r}.")


def as_dicts(pairs: Pairs) -> list[dict[int, float]]:
    items = zip(pairs.indices.tolist(), pairs.data.tolist(), strict=True)
    return [dict(islice(items, count)) for count in pairs.counts.tolist()]


class svm_problem:
    """Labels y and rows x, converted once for any number of fits. `l` counts the rows, and `n` the features."""

    def __init__(self, y: Any, x: Any, isKernel: bool = False) -> None:
        pairs = as_pairs(x, isKernel)
        if len(y) != len(pairs):
            raise ValueError(f"len(y) != len(x): there are {len(y)} labels and {len(pairs)} rows.")
        self.l = len(pairs)
        self.n = x.shape[1] if is_scipy_sparse(x) else max(pairs.width - 1, 0)
        self.y = as_vector(np.array(y).reshape(-1), self.l, "y")
        self._pairs = pairs


def svm_read_problem(data_source: Any, return_scipy: bool = False) -> tuple[Any, Any]:
    """The labels and rows of a path or an open text file: as a list and dicts, or as an array and a `csr_matrix`."""
    is_open = hasattr(data_source, "read")
    if is_open and isinstance(data_source.read(0), bytes):
        raise TypeError("The file must be open in text mode, such as 'rt'.")
    name = str(getattr(data_source, "name", "The file"))
    with nullcontext(TextFile(name, data_source)) if is_open else open_text(data_source) as file:
        rows = TextRows.joined(list(file.blocks(needs_order=False)))
    if not return_scipy:
        return rows.y.tolist(), as_dicts(rows.pairs)
    first = int(0 not in rows.pairs.indices)
    pairs = rows.pairs if rows.pairs.data.all() else rows.pairs.where(rows.pairs.data != 0)
    return rows.y, as_csr_matrix(pairs.matrix(max(pairs.width - first, 0), first, dense=False))


def as_csr_matrix(X: Csr) -> Any:
    from scipy.sparse import csr_matrix  # slow to import

    return csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)
