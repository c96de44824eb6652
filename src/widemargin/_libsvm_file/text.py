"""LIBSVM's text: numbered lines, and rows of a label and index:value pairs."""

import bz2
import gzip
import lzma
import math
import os
import zlib
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from .._arrays import MAX_SPARSE_COLUMNS, Floats, Matrix
from .._atomic import PathLike, replacing

_CODECS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_LARGEST_INDEX = MAX_SPARSE_COLUMNS - 1
_DENSE_SHARE = 0.25  # of entries that are stored, above which dense rows are faster and not much larger


class Line(NamedTuple):
    path: str
    number: int
    text: str  # without its comment, and never blank
    is_ended: bool

    def error(self, cause: str) -> ValueError:
        start = self.text if len(self.text) <= 60 else f"{self.text[:60]}..."
        return ValueError(f"{self.path}, line {self.number}: {cause}. The line reads {start!r}.")

    def numbers(self, words: list[str]) -> Floats:
        for word in words:
            if not _is_number(word):
                raise self.error(f"{word[:30]!r} is not a finite number")
        return np.array([float(word) for word in words])


def _codec(path: PathLike) -> Any:
    return _CODECS.get(os.path.splitext(path)[1].lower())


def write_lines(path: PathLike, lines: Iterable[str]) -> None:
    """Writes the file whole or not at all, compressed if its name says so."""
    codec, encoded = _codec(path), (f"{line}\n".encode() for line in lines)
    with replacing(path) as file:
        file.writelines([codec.compress(b"".join(encoded))] if codec else encoded)


def read_lines(path: PathLike) -> Generator[Line, None, None]:
    name, codec = os.fspath(path), _codec(path)
    opener = codec.open if codec else open
    with opener(name, "rt", encoding="utf-8-sig", errors="replace") as file:
        try:
            for number, raw in enumerate(file, 1):
                if text := raw.partition("#")[0].strip():
                    if "\0" in text or "\ufffd" in text:
                        raise ValueError(
                            f"{name}, line {number}: this is not ASCII or UTF-8 text. If the file is compressed, its "
                            f"name must end in one of {', '.join(_CODECS)}."
                        )
                    yield Line(name, number, text, raw.endswith("\n") or "#" in raw)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"{name} is damaged or truncated: {error}.") from None


@dataclass(frozen=True, eq=False)
class Rows:
    X: sp.csr_array  # column j holds index j, so column 0 is usually empty
    y: Floats
    line_numbers: list[int]
    query_ids: dict[int, str]  # the "qid:n" of each row that has one


class _Feed:
    """What scikit-learn's loader takes for a file. It knows the current line, which the loader's errors do not."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self._lines = lines
        self.current: Line | None = None  # None unless the loader is at work on a line
        self.line_numbers: list[int] = []
        self.query_ids: dict[int, str] = {}

    def read(self) -> bytes:
        return b"\n".join(self)

    def __iter__(self) -> Iterator[bytes]:
        for line in self._lines:
            if "qid" in line.text and (word := line.text.split()[:2][-1]).startswith("qid"):
                self.query_ids[len(self.line_numbers)] = word
            self.line_numbers.append(line.number)
            self.current = line
            yield line.text.encode()
            self.current = None


def parse_rows(path: PathLike, lines: Iterable[Line]) -> Rows:
    feed = _Feed(lines)
    try:
        X, y = load_svmlight_file(feed, zero_based=True)
    except (ValueError, OverflowError):
        if feed.current is None:
            raise
        raise feed.current.error(_fault(feed.current.text)) from None

    def rows_where(is_bad: np.ndarray) -> np.ndarray:
        return np.searchsorted(X.indptr, np.flatnonzero(is_bad), side="right") - 1

    if X.shape[1] > MAX_SPARSE_COLUMNS:
        row = rows_where(X.indices == X.indices.max())[0]
        raise ValueError(f"{path}, line {feed.line_numbers[row]}: an index may be at most {_LARGEST_INDEX}.")
    if len(bad := np.union1d(rows_where(~np.isfinite(X.data)), np.flatnonzero(~np.isfinite(y)))):
        raise ValueError(f"{path}, line {feed.line_numbers[bad[0]]}: a number is NaN or infinite.")
    return Rows(sp.csr_array(X), y, feed.line_numbers, feed.query_ids)


def read_rows(path: PathLike) -> Rows:
    """A data file, which must have a row."""
    rows = parse_rows(path, read_lines(path))
    if len(rows.y) == 0:
        raise ValueError(f"{path} has no rows of data.")
    return rows


def _is_number(word: str) -> bool:
    try:
        return math.isfinite(float(word.encode()))
    except ValueError:
        return False


def _fault(text: str) -> str:
    """Why the loader refused a line."""
    label, *pairs = text.split()
    form = "a row must be a label and then index:value pairs, as in '1 1:0.5 3:2'"
    if ":" not in text and ("," in text or ";" in text or pairs):
        return f"this looks like CSV or another table, but {form}"
    if not _is_number(label):
        return f"the label is missing: {form}" if ":" in label else f"the label {label[:30]!r} is not one number"
    last = -1
    for pair in pairs[1:] if pairs and pairs[0].startswith("qid:") else pairs:
        index, _, value = pair.partition(":")
        if not (index.isascii() and index.isdigit() and _is_number(value)):
            return f"{pair[:30]!r} is not a pair of an index and a number, such as 3:0.5"
        if float(index) > _LARGEST_INDEX:
            return f"an index may be at most {_LARGEST_INDEX}"
        if float(index) <= last:
            return f"indices must ascend, but {index} follows {last}"
        last = int(float(index))
    return f"{form}, with spaces or tabs between them"


def format_pairs(indices: np.ndarray, values: Floats, digits: int) -> list[str]:
    return [f"{index}:{value:.{digits}g}" for index, value in zip(indices.tolist(), values.tolist(), strict=True)]


def format_numbers(values: Any) -> list[str]:
    """With the 17 digits that give back the same float64."""
    return [f"{value:.17g}" for value in np.ravel(values).tolist()]


def with_columns(X: sp.csr_array, width: int, shift: int = 0) -> sp.csr_array:
    """The same entries, `shift` columns to the right, in a matrix that is wide enough for them."""
    return sp.csr_array((X.data, X.indices + shift if shift else X.indices, X.indptr), shape=(X.shape[0], width))


def fastest_form(X: sp.csr_array) -> Matrix:
    return X.toarray() if X.nnz > _DENSE_SHARE * X.shape[0] * X.shape[1] else X
