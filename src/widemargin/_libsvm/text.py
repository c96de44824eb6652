"""LIBSVM's text files, read and written a block at a time."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Any, NamedTuple, TextIO

import numpy as np

from .._native import _text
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
        place = f"{self.path}, line {self.number}"
        if "\0" in self.text or "\ufffd" in self.text:
            advice = f"If the file is compressed, its name must end in one of {', '.join(_CODECS)}"
            return ValueError(f"{place}: this is not ASCII or UTF-8 text. {advice}.")
        start = self.text if len(self.text) <= 60 else f"{self.text[:60]}..."
        return ValueError(f"{place}: {cause}. The line reads {start!r}.")

    def numbers(self, words: list[str], *, finite: bool = True) -> list[float]:
        values = []
        for word in words:
            try:
                values.append(as_number(word))
                if finite and not math.isfinite(values[-1]):
                    raise ValueError
            except ValueError:
                raise self.error(f"{word[:30]!r} is not a finite number") from None
        return values


def as_number(word: str) -> float:
    return float.fromhex(word) if "x" in word.lower() else float(word)


class TextFile:
    """An open file, whose first lines may be read one by one, and the rest as rows."""

    def __init__(self, path: str, file: TextIO, limit: int | None = None) -> None:
        self.path = path
        self._file = file
        self._lines_read = 0
        self._limit = limit  # on the characters of the whole file
        self._characters_read = 0

    def _line(self, number: int, raw: str) -> Line:
        return Line(self.path, number, raw.partition("#")[0].strip(" \t\v\f\n"))

    def lines(self) -> Iterator[Line]:
        """Those that are not blank."""
        while raw := self._read(0):
            self._lines_read += 1
            line = self._line(self._lines_read, raw)
            if line.text.strip():
                yield line

    def blocks(
        self, *, needs_labels: bool = True, needs_order: bool = True, coefficients: int = 0
    ) -> Iterator[TextRows]:
        """Rows that begin with a label, or else with so many `coefficients`. The last block has none."""
        reader = _text.Reader(
            needs_labels=needs_labels, needs_order=needs_order, coefficients=coefficients, lines_before=self._lines_read
        )
        while True:
            text = self._read(BLOCK_SIZE)
            if coefficients:
                self._require_whole_last_line(text)
            try:
                leading, queries, line_numbers, pairs = reader.read(text.encode())
            except _text.Fault as fault:
                number, cause, word, raw = fault.args
                raise self._line(number, raw).error(cause.format(repr(word[:30]))) from None
            yield TextRows(self.path, leading.reshape(-1, coefficients or 1), queries, line_numbers, Pairs(*pairs))
            if not text:
                return

    def _require_whole_last_line(self, text: str) -> None:
        last = text.rpartition("\n")[2]
        rest = self._line(0, last).text
        if rest and "#" not in last:
            raise ValueError(
                f"{self.path} looks truncated: it ends within the line {rest[:60]!r}. If it is whole, add a line break."
            )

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
    return _text.format_rows(np.ascontiguousarray(leading, np.float64), digits, pairs, queries)
