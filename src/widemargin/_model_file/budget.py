"""The account of the memory that a file asks for. Each step pays before it allocates."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from math import prod
from typing import NoReturn

import numpy as np

ITEM_BYTES = 32  # a Python number, and the pointer to it
# A shared value takes no more memory for each use, only more time to hash or to compare, so it may count for more.
_SHARING = 10
_SHARED = "values that it uses many times"


class TooLargeError(ValueError):
    """A file asks for far more memory than its size explains."""


class Budget:
    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.spent = 0
        self.shared = 0  # what the second and later uses of values would take, if each were a copy

    def spend(self, size: int, purpose: str) -> None:
        self.spent += size
        if self.spent > self.limit:
            self._refuse(purpose)

    def share(self, size: int) -> None:
        self.shared += size
        if self.shared > _SHARING * self.limit:
            self._refuse(_SHARED)

    @contextmanager
    def without_sharing(self) -> Iterator[None]:
        """For values that may be turned into text, as an error message does, which writes out every use."""
        before = self.shared
        yield
        self.spend(self.shared - before, _SHARED)

    def _refuse(self, purpose: str) -> NoReturn:
        raise TooLargeError(
            f"it would unpack to more than {self.limit:,.0f} bytes, through {purpose}. If you trust the file, give "
            "load a larger max_bytes"
        )


def item_count(shape: tuple[int, ...]) -> int:
    """The items that iterating over an array gives. One of shape (n, 0) stores nothing, but gives n."""
    return prod(takewhile(bool, shape))


def empty_array_size(shape: tuple[int, ...], dtype: np.dtype) -> int:
    """A file's size bounds an array's values, but neither the shape nor the dtype of an array that has none."""
    return ITEM_BYTES * item_count(shape) + dtype.itemsize if 0 in shape else 0
