"""One row as LIBSVM's C functions take it: an array of nodes, which ends at the index -1."""

import struct
from collections.abc import Iterable
from ctypes import Structure, c_double, c_int
from itertools import starmap, takewhile
from typing import Any

from .._libsvm.rows import Pairs
from .._native._widemargin import pairs_of_items
from ._data import row_items

_NODE = struct.Struct("id")
_END = _NODE.pack(-1, 0)


class svm_node(Structure):
    _fields_ = ("index", c_int), ("value", c_double)

    def __init__(self, index: int = -1, value: float = 0) -> None:
        super().__init__(index, value)

    def __str__(self) -> str:
        return f"{self.index}:{self.value:g}"


def as_nodes(items: Iterable[tuple[int, float]]) -> Any:
    data = b"".join(starmap(_NODE.pack, items)) + _END
    return (svm_node * (len(data) // _NODE.size)).from_buffer_copy(data)


def nodes_as_pairs(nodes: Any) -> Pairs:
    return Pairs(*pairs_of_items([takewhile(lambda item: item[0] != -1, _NODE.iter_unpack(nodes))], True))


def gen_svm_nodearray(xi: Any, feature_max: int | None = None, isKernel: bool = False) -> tuple[Any, int]:
    """The nodes of a row, without any index above `feature_max`, and the largest index among them."""
    items = [item for item in row_items(xi, 0 if isKernel else 1) if item[1] or isKernel]
    if feature_max:
        items = [item for item in items if item[0] <= feature_max]
    return as_nodes(items), items[-1][0] if items else 0
