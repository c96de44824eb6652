"""Python values as JSON and arrays. Whatever JSON lacks is an object with a "type"."""

import math
from collections import UserList
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp
import sklearn

from .._util.csr import MAX_COLUMNS, Csr
from ..kernels._forms import is_python_callable
from .archive import PLAIN_KINDS
from .budget import ITEM_BYTES, Budget, TooLargeError, empty_array_size
from .by_name import call_of, distribution, is_distribution, is_ufunc, ufunc
from .fitted import Record, require
from .foreign import pack, unpack
from .library_values import put_together, taken_apart
from .objects import UnsavableError, build, describe, has_record
from .skops_audit import Part

# Parameters of a search that prediction does not use.
_DISPENSABLE = "cv", "scoring", "refit"
# Attributes that may hold a search of scikit-learn's, whose candidates share their values. No message quotes these.
_ESTIMATOR_HOLDERS = "steps", "preprocessor", "best_estimator_"
_TWISTER_WORDS = 624
_LIBRARY_VALUE_BYTES = 512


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
        self.version = 2  # the earliest that has all the values so far

    def encode(self, value: Any, is_dispensable: bool = False) -> Any:
        def each(items: Any) -> list[Any]:
            # A vocabulary may have millions of words, and of integers, which scikit-learn leaves as NumPy's.
            kinds = set(map(type, items))
            if kinds <= {str}:
                return list(items)
            if kinds <= {int, np.int64}:
                return list(map(int, items))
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
        if call := taken_apart(value):
            self.version = 3
            return {"type": "library", "name": call[0], "arguments": each(call[1:])}
        if isinstance(value, Csr) or sp.issparse(value):
            X = value.to_scipy() if isinstance(value, Csr) else value.tocsr()
            return {"type": "csr", "shape": each(X.shape), "arrays": each([X.data, X.indices, X.indptr])}
        if hasattr(value, "__array__") and not isinstance(value, type):
            return self._array(np.asarray(value))
        if is_ufunc(value):
            return {"type": "ufunc", "name": value.__name__}
        if is_distribution(value):
            return {"type": "distribution", "call": each(call_of(value))}
        name = getattr(value, "__name__", type(value).__name__) if callable(value) else type(value).__name__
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
                    if name in ("kernel", "kernel_") and is_python_callable(value):
                        raise UnsavableError(
                            "its kernel is a Python callable that is not one of scikit-learn's, and a model file holds "
                            "no code. Use widemargin.kernels, or kernel='precomputed', or else pickle the model"
                        ) from None
                    raise UnsavableError(f"{record.name}'s {name}: {error}") from None
        return node


class Decoder:
    """Takes each array out of `arrays` as it is used, and charges each value to the budget, so that a small file cannot
    stand for a large model.
    """

    def __init__(self, arrays: dict[str, np.ndarray], budget: Budget) -> None:
        self._arrays = arrays
        self._budget = budget

    def decode(self, node: Any) -> Any:
        inner = self.decode
        if isinstance(node, list):
            return self._list(node)
        if not isinstance(node, dict):
            self._budget.spend(len(repr(node)), "its text")
            return node
        self._budget.spend(ITEM_BYTES, "its values")
        match node:
            case {"type": "float", "value": "inf" | "-inf" | "nan" as text}:
                return float(text)
            case {"type": "tuple", "items": list(items)}:
                return tuple(inner(items))
            case {"type": "set", "items": list(items)}:
                return set(inner(items))
            case {"type": "dict", "keys": list(keys), "values": list(values)}:
                return dict(zip(inner(keys), inner(values), strict=True))
            case {"type": "array", "name": str(name)}:
                require(name in self._arrays, f"the array {name} is missing, or is used twice")
                return self._charged(self._arrays.pop(name))
            case {"type": "objects", "shape": list(shape), "items": list(items)}:
                return self._charged(np.fromiter(inner(items), object, len(items)).reshape(shape))
            case {"type": "masked", "data": data, "mask": mask}:
                return _masked(inner(data), inner(mask))
            case {"type": "csr", "shape": [int(rows), int(columns)], "arrays": [_, _, _] as parts}:
                return _csr(rows, columns, *inner(parts))
            case {"type": "random_state", "state": [key, int(position), int(has_gaussian), float(gaussian)]}:
                return _random_state(inner(key), position, has_gaussian, gaussian)
            case {"type": "not_saved", "name": str(name)}:
                return NotSaved(name)
            case {"type": "ufunc", "name": str(name)}:
                return ufunc(name)
            case {"type": "distribution", "call": [str(name), arguments, keywords]}:
                with self._budget.without_sharing():
                    arguments, keywords = inner([arguments, keywords])
                return distribution(name, arguments, keywords, self._budget)
            case {"type": "library", "name": str(name), "arguments": list(arguments)}:
                self._budget.spend(_LIBRARY_VALUE_BYTES, f"its {name}")
                with self._budget.without_sharing():
                    call = [name, *inner(arguments)]
                return put_together(call, self._budget)
            case {"type": "skops", "name": str(name), "sklearn": str(version), "parts": list(parts), "data": data}:
                try:
                    return self._foreign(inner(data), parts, name, version)
                except (ValueError, ImportError) as error:
                    if isinstance(error, TooLargeError) or not node.get("dispensable"):
                        raise
                    return NotSaved(name)
            case {"type": "object", "class": str(name)}:
                parts = [node.get(part, {}) for part in ("parameters", "fitted", "state")]
                require(all(isinstance(part, dict) for part in parts), f"a part of {name} is not a JSON object")
                return build(Record(name, *map(self._attributes, parts)))
        raise ValueError(f"the format has no such value as {str(node)[:80]}")

    def _list(self, items: list[Any]) -> list[Any]:
        kinds = set(map(type, items))
        if kinds != {str} and kinds != {int}:
            self._budget.spend(1, "its values")
            return [self.decode(item) for item in items]
        # A vocabulary may have millions of words, and of integers.
        characters = sum(map(len, items)) if str in kinds else sum(map(int.bit_length, items)) // 3
        self._budget.spend(len(items) + characters, "its text")
        return items

    def _attributes(self, nodes: dict[str, Any]) -> dict[str, Any]:
        values = {}
        for name, node in nodes.items():
            with nullcontext() if name in _ESTIMATOR_HOLDERS else self._budget.without_sharing():
                values[name] = self.decode(node)
        return values

    def _charged(self, array: np.ndarray) -> np.ndarray:
        size = array.size + empty_array_size(array.shape, array.dtype)
        self._budget.spend(size, f"an array of shape {array.shape}")
        return array

    def _foreign(self, data: Any, nodes: list[Any], name: str, version: str) -> Any:
        require(isinstance(data, np.ndarray) and data.dtype == np.uint8, f"the data of its {name} are not bytes")
        parts = []
        for node in nodes:
            before = self._budget.spent + self._budget.shared
            value = self.decode(node)
            parts.append(Part(value, self._budget.spent + self._budget.shared - before))
        return unpack(data.tobytes(), parts, self._budget, name, version)


def _masked(data: Any, mask: Any) -> np.ma.MaskedArray:
    are_arrays = isinstance(data, np.ndarray) and isinstance(mask, np.ndarray)
    require(are_arrays and data.shape == mask.shape, "a masked array and its mask differ in shape")
    return np.ma.MaskedArray(data, mask)


def _random_state(key: Any, position: int, has_gaussian: int, gaussian: float) -> np.random.RandomState:
    is_key = isinstance(key, np.ndarray) and key.shape == (_TWISTER_WORDS,)
    require(is_key and 0 <= position <= _TWISTER_WORDS, "a random state is invalid")
    generator = np.random.RandomState()
    generator.set_state(("MT19937", key, position, has_gaussian, gaussian))
    return generator


def _csr(rows: int, columns: int, data: Any, indices: Any, starts: Any) -> sp.csr_array:
    is_valid = (
        all(isinstance(part, np.ndarray) and part.ndim == 1 for part in (data, indices, starts))
        and data.dtype.kind in "biuf"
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
