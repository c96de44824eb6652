"""Lets a worker reuse freed memory for as long as it has shards.

Dask starts its workers with MALLOC_TRIM_THRESHOLD_=65536. glibc then returns every block of over 128 KB to the system
as it is freed, so each round's temporary arrays are new pages, and their faults take a quarter of a worker's time.
"""

import ctypes
import os
import platform
import threading
import weakref

# mallopt's parameters, from <malloc.h>.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
# Left to itself, glibc raises the mmap threshold within these limits, and keeps the trim threshold at twice it.
_LEAST_MMAP_THRESHOLD = 128 << 10
_GREATEST_MMAP_THRESHOLD = 32 << 20
# Any other value is the user's own choice, and is left alone.
_DASK_TRIM_THRESHOLD = 65536

_lock = threading.RLock()  # a finalizer may run on a thread that holds it
_owners = 0


def reuse_memory_while_alive(owner: object) -> None:
    """Gives glibc the thresholds that it would reach by itself, and puts Dask's back when the last owner has gone."""
    settings = {name: value for name, value in os.environ.items() if name.endswith("_THRESHOLD_")}
    if settings == {"MALLOC_TRIM_THRESHOLD_": str(_DASK_TRIM_THRESHOLD)} and platform.libc_ver()[0] == "glibc":
        _count_owners(1)
        weakref.finalize(owner, _count_owners, -1)


def _count_owners(change: int) -> None:
    global _owners
    libc = ctypes.CDLL(None)
    with _lock:
        _owners += change
        if _owners > 0:
            libc.mallopt(_M_MMAP_THRESHOLD, _GREATEST_MMAP_THRESHOLD)
            libc.mallopt(_M_TRIM_THRESHOLD, 2 * _GREATEST_MMAP_THRESHOLD)
        else:
            libc.mallopt(_M_MMAP_THRESHOLD, _LEAST_MMAP_THRESHOLD)
            libc.mallopt(_M_TRIM_THRESHOLD, _DASK_TRIM_THRESHOLD)
            libc.malloc_trim(0)
