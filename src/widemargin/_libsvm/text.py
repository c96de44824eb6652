"""LIBSVM's text files, read and written a block at a time."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from itertools import chain
from typing import Any, NamedTuple, TextIO

import numpy as np

from .._native import _widemargin
from .._util.arrays import Indices
from .._util.atomic import PathLike, replacing
from .._util.size_limit import size_limit
from .rows import Pairs, TextRows

BLOCK_SIZE = 2**20  # characters. Enough rows to keep the threads busy, and few enough to stay in cache
EXACT_DIGITS, SHORT_DIGITS = 17, 6  # those that give back the same float64, and those of C's %g
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}


class Line(NamedTuple):
    path: str
    number: int
    text: str  # without its comment

    def error(self, cause: str) -> ValueError:
        return ValueError(_widemargin.refusal(*self, cause))

    def numbers(self, words: list[str]) -> list[float]:
        values = []
        for word in words:
            try:
                values.append(as_number(word))
                if not math.isfinite(values[-1]):
                    raise ValueError
            except ValueError:
                raise self.error(f"{word[:30]!r} is not a finite number") from None
        return values


def as_number(word: str) -> float:
    return float.fromhex(word) if "x" in word.lower() else float(word)


class TextFile:
    """An open file, which is read as lines, as rows or as pieces."""

    def __init__(self, path: str, file: TextIO, limit: int | None = None) -> None:
        self.path = path
        self._file = file
        self._limit = limit  # on the characters of the whole file
        self._characters_read = 0

    def lines(self) -> Iterator[Line]:
        """Those that are not blank."""
        for number, raw in enumerate(iter(lambda: self._read(0), ""), 1):
            if text := raw.partition("#")[0].strip():
                yield Line(self.path, number, text)

    def pieces(self) -> Iterator[bytes]:
        """Each has whole lines."""
        while text := self._read(BLOCK_SIZE):
            yield text.encode()

    def blocks(self, *, needs_labels: bool = True, needs_order: bool = True) -> Iterator[TextRows]:
        """The last block has no rows."""
        reader = _widemargin.Reader(self.path, needs_labels=needs_labels, needs_order=needs_order)
        for piece in chain(self.pieces(), [b""]):
            y, queries, line_numbers, pairs = reader.read(piece)
            yield TextRows(self.path, y, queries, line_numbers, Pairs(*pairs))

    def _read(self, size: int) -> str:
        """So many characters, and the rest of the line."""
        longest = -1 if self._limit is None else self._limit - self._characters_read + 1
        try:
            text = (self._file.read(size) if size else "") + self._file.readline(longest)
        except MemoryError:
            raise
        except Exception as error:  # each codec has errors of its own
            raise ValueError(f"{self.path} is damaged or truncated: {error}.") from None
        self._characters_read += len(text)
        if self._limit is not None and self._characters_read > self._limit:
            raise ValueError(
                f"{self.path} would unpack to more than {self._limit:,} bytes. If you trust it, decompress it first."
            )
        # A file that the caller opened may not translate its line endings.
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _codec(path: PathLike) -> Any:
    name = _CODECS.get(os.path.splitext(path)[1].lower())
    return name and import_module(name)


@contextmanager
def open_text(path: PathLike, *, is_limited: bool = False) -> Iterator[TextFile]:
    """With `is_limited`, a compressed file may not unpack to far more than its size."""
    codec = _codec(path)
    opener = codec.open if codec else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        has_limit = is_limited and codec and os.path.isfile(path)  # a pipe has no size
        yield TextFile(os.fspath(path), file, size_limit(os.path.getsize(path)) if has_limit else None)


def read_rows(path: PathLike) -> TextRows:
    """A whole file of labelled rows, which must have one."""
    with open_text(path) as file:
        rows = TextRows.joined(list(file.blocks()))
    if len(rows.y) == 0:
        raise ValueError(f"{path} has no rows of data.")
    return rows


def write_text(path: PathLike, blocks: Iterable[bytes]) -> None:
    """Writes the file whole or not at all, compressed if its name says so."""
    codec = _codec(path)
    with replacing(path) as raw, codec.open(raw, "wb") if codec else nullcontext(raw) as file:
        file.writelines(blocks)


def format_rows(leading: Any, digits: int, pairs: Pairs | None = None, queries: Indices | None = None) -> bytes:
    """A line for each row of a table, and its pairs. The first number is exact, and the others have `digits`."""
    return _widemargin.format_rows(np.ascontiguousarray(leading, np.float64), digits, pairs, queries)
