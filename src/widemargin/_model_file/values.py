"""Python values as JSON and arrays. Whatever JSON lacks is an object with a "type"."""

import math
from collections import UserList
from collections.abc import Mapping
from dataclasses import dataclass
from inspect import isfunction
from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp
import sklearn

from .._util.csr import MAX_COLUMNS, Csr
from .archive import PLAIN_KINDS
from .by_name import call_of, distribution, is_distribution, is_ufunc, ufunc
from .fitted import Record, require
from .foreign import pack, unpack
from .objects import UnsavableError, build, describe, has_record

# Parameters of a search that prediction does not use.
_DISPENSABLE = "cv", "scoring", "refit"
_TWISTER_WORDS = 624


@dataclass(frozen=True)
class NotSaved:
    """Stands for a splitter or a function that a file could not hold, and fails where that would have been used."""

    name: str

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(
            f"This search was loaded from a file, which could not hold its {self.name}. Give it again with set_params, "
            "and fit."
        )

    split = get_n_splits = __call__


class Encoder:
    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}

    def encode(self, value: Any, is_dispensable: bool = False) -> Any:
        def each(items: Any) -> list[Any]:
            # A vocabulary may have millions of words, and of integers, which scikit-learn leaves as NumPy's.
            if (kinds := set(map(type, items))) <= {str} or kinds <= {int, np.int64}:
                return list(items if str in kinds else map(int, items))
            return [self.encode(item, is_dispensable) for item in items]

        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = float(value) if isinstance(value, np.floating) else value.item()
        match value:
            case float() if not math.isfinite(value):
                return {"type": "float", "value": repr(value)}
            case None | bool() | int() | float() | str():
                return value
            case list() | range():
                return each(value)
            case UserList():
                return each(value.data)
            case tuple():
                return {"type": "tuple", "items": each(value)}
            case set():
                return {"type": "set", "items": each(sorted(value, key=repr))}
            case Mapping():
                return {"type": "dict", "keys": each(value.keys()), "values": each(value.values())}
            case np.ma.MaskedArray():
                return {
                    "type": "masked",
                    "data": self.encode(value.data),
                    "mask": self.encode(np.ma.getmaskarray(value)),
                }
            case np.random.RandomState() if value.get_state(legacy=False)["bit_generator"] == "MT19937":
                return {"type": "random_state", "state": each(list(value.get_state())[1:])}
            case NotSaved():
                return {"type": "not_saved", "name": value.name}
        if isinstance(value, Csr) or sp.issparse(value):
            X = value.to_scipy() if isinstance(value, Csr) else value.tocsr()
            return {"type": "csr", "shape": each(X.shape), "arrays": each([X.data, X.indices, X.indptr])}
        if hasattr(value, "__array__") and not isinstance(value, type):
            return self._array(np.asarray(value))
        if is_ufunc(value):
            return {"type": "ufunc", "name": value.__name__}
        if is_distribution(value):
            return {"type": "distribution", "call": each(call_of(value))}
        name = value.__name__ if isfunction(value) else type(value).__name__
        try:
            return self._object(describe(value)) if has_record(value) else self._foreign(value, name, is_dispensable)
        except (UnsavableError, ImportError):
            if not is_dispensable:
                raise
            return self.encode(NotSaved(name))

    def _foreign(self, value: Any, name: str, is_dispensable: bool) -> dict[str, Any]:
        data, parts = pack(value, name)
        node = {"type": "skops", "name": name, "sklearn": sklearn.__version__, "dispensable": is_dispensable}
        return node | {"parts": self.encode(parts), "data": self._array(np.frombuffer(data, np.uint8))}

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype.kind not in PLAIN_KINDS:
            return {"type": "objects", "shape": list(array.shape), "items": self.encode(array.ravel().tolist())}
        name = f"arrays/{len(self.arrays)}"
        self.arrays[name] = array
        return {"type": "array", "name": name}

    def _object(self, record: Record) -> dict[str, Any]:
        node: dict[str, Any] = {"type": "object", "class": record.name}
        for part, values in (("parameters", record.parameters), ("fitted", record.fitted), ("state", record.state)):
            for name, value in values.items():
                try:
                    node.setdefault(part, {})[name] = self.encode(value, name in _DISPENSABLE)
                except UnsavableError as error:
                    raise UnsavableError(f"{record.name}'s {name}: {error}") from None
        return node


def decode(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Takes each array out of `arrays` as it is used, so that a small file cannot stand for a large model."""

    def inner(item: Any) -> Any:
        return decode(item, arrays)

    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return node if set(map(type, node)) <= {str, int} else [inner(item) for item in node]
        case {"type": "float", "value": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"type": "tuple", "items": list(items)}:
            return tuple(inner(items))
        case {"type": "set", "items": list(items)}:
            return set(inner(items))
        case {"type": "dict", "keys": list(keys), "values": list(values)}:
            return dict(zip(inner(keys), inner(values), strict=True))
        case {"type": "array", "name": str(name)}:
            require(name in arrays, f"the array {name} is missing, or is used twice")
            return arrays.pop(name)
        case {"type": "objects", "shape": list(shape), "items": list(items)}:
            return np.fromiter(inner(items), object, len(items)).reshape(shape)
        case {"type": "masked", "data": data, "mask": mask}:
            data, mask = inner(data), inner(mask)
            require(np.shape(data) == np.shape(mask), "a masked array and its mask differ in shape")
            return np.ma.MaskedArray(data, mask)
        case {"type": "csr", "shape": [int(rows), int(columns)], "arrays": [_, _, _] as parts}:
            return _csr(rows, columns, *inner(parts))
        case {"type": "random_state", "state": [key, int(position), int(has_gaussian), float(gaussian)]}:
            key, generator = inner(key), np.random.RandomState()
            require(np.shape(key) == (_TWISTER_WORDS,) and 0 <= position <= _TWISTER_WORDS, "a random state is invalid")
            generator.set_state(("MT19937", key, position, has_gaussian, gaussian))
            return generator
        case {"type": "not_saved", "name": str(name)}:
            return NotSaved(name)
        case {"type": "ufunc", "name": str(name)}:
            return ufunc(name)
        case {"type": "distribution", "call": [str(name), arguments, keywords]}:
            return distribution(name, inner(arguments), inner(keywords))
        case {"type": "skops", "name": str(name), "sklearn": str(version), "parts": list(parts), "data": data}:
            try:
                return unpack(np.asarray(inner(data)).tobytes(), inner(parts), name, version)
            except (ValueError, ImportError):
                if not node.get("dispensable"):
                    raise
                return NotSaved(name)
        case {"type": "object", "class": str(name)}:
            parts = [node.get(part, {}) for part in ("parameters", "fitted", "state")]
            require(all(isinstance(part, dict) for part in parts), f"a part of {name} is not a JSON object")
            return build(Record(name, *({key: inner(value) for key, value in part.items()} for part in parts)))
    raise ValueError(f"the format has no such value as {str(node)[:80]}")


def _csr(rows: int, columns: int, data: Any, indices: Any, starts: Any) -> sp.csr_array:
    is_valid = (
        all(isinstance(part, np.ndarray) and part.ndim == 1 for part in (data, indices, starts))
        and data.dtype == np.float64
        and indices.dtype.kind == starts.dtype.kind == "i"
        and 0 < columns <= MAX_COLUMNS
        and len(starts) == rows + 1 > 0
        and starts[0] == 0
        and starts[-1] == len(data) == len(indices)
        and (starts[:-1] <= starts[1:]).all()
        and ((indices >= 0) & (indices < columns)).all()
    )
    require(is_valid, f"the arrays of a sparse matrix do not agree with each other, or with its shape {rows, columns}")
    return sp.csr_array((data, indices, starts), shape=(rows, columns))
