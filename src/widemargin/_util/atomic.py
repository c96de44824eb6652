"""Writing a file whole or not at all."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_MOST_LINKS = 40  # as many as Linux follows


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error.

    What a new file cannot replace is written in place: an open descriptor, a pipe, a device, or a file in a folder
    that may not be changed.
    """
    target = os.path.realpath(path)
    descriptor = _descriptor(path)
    folder = os.path.dirname(target)
    exists = os.path.exists(path)
    draft = os.path.join(folder, f".widemargin-{os.urandom(8).hex()}")
    try:
        if descriptor is not None or (exists and not (os.path.isfile(target) and os.access(folder, os.W_OK))):
            # Opening a descriptor's name would empty its file, and lose the place that its other writers share.
            with open(path if descriptor is None else os.dup(descriptor), "wb") as file:
                yield file
            return
        if exists and not os.access(path, os.W_OK):  # renaming would ignore that
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        with open(draft, "xb") as file:
            if exists:
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename not in (None, draft):  # of some other file that the block uses
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if os.path.exists(draft):
            os.unlink(draft)


def _descriptor(path: PathLike) -> int | None:
    """The open descriptor that a path such as /dev/stdout or /dev/fd/3 stands for."""
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None
