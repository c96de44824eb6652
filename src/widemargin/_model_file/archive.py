"""The container: an uncompressed zip of one JSON document and .npy arrays."""

import json
import math
import os
import zipfile
from tokenize import TokenError
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from .._util.version import __version__
from .narrowing import narrowed, widened

VERSION = 3  # the latest. A file has the earliest version, from 2, that can hold its values
PLAIN_KINDS = "biufSUMm"
_DOCUMENT = "model.json"
_ZIP_START = b"PK\x03\x04"


class _Stream:
    """Hides `seek` from a zip's writer. Compressed files and those opened to append have one that would mislead it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, data: bytes, /) -> int:
        self._file.write(data)
        return len(data)

    def flush(self) -> None:
        pass

    close = flush


class Contents(NamedTuple):
    """The members of an archive, as they are stored."""

    document: str
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, model: Any, arrays: dict[str, np.ndarray], version: int) -> "Contents":
        stored = {name: narrowed(array) for name, array in arrays.items()}
        dtypes = {name: array.dtype.name for name, array in arrays.items() if stored[name] is not array}
        header = {"format": "widemargin", "version": version, "written_by": __version__, "dtypes": dtypes}
        return cls(json.dumps(header | {"model": model}, allow_nan=False), stored)

    @property
    def size(self) -> int:
        """A little less than the size of the file."""
        return len(self.document) + sum(array.nbytes for array in self.arrays.values())


def write_archive(file: BinaryIO, contents: Contents) -> None:
    with zipfile.ZipFile(_Stream(file), "w") as archive:
        # A bare ZipInfo has a fixed date, so the same document and arrays give the same bytes.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), contents.document)
        for name, array in contents.arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(array))
                member.write(array.ravel("A").view(np.uint8).data)  # where `write_array` would copy it


def read_archive(file: BinaryIO) -> tuple[Any, dict[str, np.ndarray]]:
    """The model's JSON and its arrays, which as stored are together no larger than the file."""
    start = file.read(16)
    if not start.startswith(_ZIP_START[: len(start)]):
        if start.startswith(b"\x80"):
            raise ValueError("it is a pickle, and not a file from widemargin.save")
        raise ValueError("it is not a file from widemargin.save. For a model in LIBSVM's format, use load_libsvm")
    size = file.seek(0, os.SEEK_END)
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            if _DOCUMENT not in archive.namelist():
                raise ValueError(f"it has no {_DOCUMENT}, so it is damaged or not a file from widemargin.save")
            require_stored([archive.getinfo(_DOCUMENT)], size)
            model, dtypes = _read_document(archive.read(_DOCUMENT))  # first: a later version may change the other rules
            require_stored(members, size)
            arrays = {member.filename[:-4]: member for member in members if member.filename.endswith(".npy")}
            return model, {name: widened(_read_array(archive, each), dtypes.get(name)) for name, each in arrays.items()}
    except (zipfile.BadZipFile, EOFError, OSError, NotImplementedError, UnicodeError, OverflowError) as error:
        raise ValueError(f"it is truncated or damaged ({error})") from None


def require_stored(members: list[zipfile.ZipInfo], size: int) -> None:
    """Raises unless the members are together no larger than their archive."""
    if any(member.compress_type != zipfile.ZIP_STORED or member.flag_bits & 1 for member in members):
        raise ValueError("a member of its archive is compressed or encrypted, so it is damaged or was packed again")
    claimed = sum(max(member.file_size, member.compress_size) for member in members)
    if claimed > size:
        raise ValueError(f"it is damaged: its members claim {claimed} bytes, but it has {size}")


def _read_document(text: bytes) -> tuple[Any, dict[str, Any]]:
    try:
        document = json.loads(text)
    except ValueError as error:
        raise ValueError(f"{_DOCUMENT} is not valid JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != "widemargin":
        raise ValueError("it is not a file from widemargin.save")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"its format version is {version!r}, which is not an integer from 1 up")
    if version > VERSION:
        raise ValueError(
            f"it has format version {version}, from the newer widemargin {document.get('written_by')}, and widemargin "
            f"{__version__} reads up to version {VERSION}. Upgrade widemargin"
        )
    dtypes = document.get("dtypes", {})
    if not isinstance(dtypes, dict):
        raise ValueError("its dtypes are not a JSON object")
    return document.get("model"), dtypes


def read_header(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and dtype of a .npy member, which agree with its size."""
    name = member.filename
    with archive.open(member) as stream:
        try:
            version = npy.read_magic(stream)
            shape, _, dtype = npy.read_array_header_1_0(stream)
        except (ValueError, TypeError, SyntaxError, TokenError, MemoryError):  # the last from Python's parser
            version = None
        if version != (1, 0):
            raise ValueError(f"the header of {name} is damaged")
        held = member.file_size - stream.tell()
    if dtype.hasobject or dtype.itemsize == 0:
        raise ValueError(f"{name} has dtype {dtype}, and is not a plain array")
    if math.prod(shape) * dtype.itemsize != held or min(shape, default=0) < 0:
        raise ValueError(f"{name} claims shape {shape} of {dtype}, but holds {held} bytes")
    return shape, dtype


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    _, dtype = read_header(archive, member)
    if dtype.kind not in PLAIN_KINDS:
        raise ValueError(f"{member.filename} has dtype {dtype}, and is not a plain array")
    with archive.open(member) as stream:
        return npy.read_array(stream, allow_pickle=False).astype(dtype.newbyteorder("="), copy=False)
