"""Checks of what skops wrote, before skops reads it.

skops compares names with a list, and nothing else. It calls a listed name in whatever role the file gives it, believes
every size, and inflates what is compressed. The audit admits each name only in the role that skops writes it in, and
charges the memory of each node to the file's budget.
"""

import io
import json
import zipfile
from typing import Any, NamedTuple

import numpy as np

from .archive import read_header, require_stored
from .budget import ITEM_BYTES, Budget, empty_array_size, item_count
from .fitted import require
from .trusted import METHOD_ATTRIBUTES, RESPONSE_METHODS, UntrustedError, may_be_named

# slice(HOLE, i) stands where part i was. It names no class of ours, so those are free to move.
HOLE = "widemargin part"

_FIRST_PROTOCOL = 2  # that of the oldest skops that any release could use
_NODE_BYTES = 4096  # skops keeps a list of the trusted names in every node
_LARGEST_POOL = 1024  # words in a seed sequence, which takes quadratic time to mix. NumPy's default is 4

# The loaders that call the name in their node, and the beginnings of the names that each may call.
_CALLED = {
    "DictNode": ("builtins.dict", "collections.OrderedDict", "sklearn.utils._bunch.Bunch"),
    "ListNode": ("builtins.list",),
    "SetNode": ("builtins.set",),
    "RandomStateNode": ("numpy.random.",),
    "RandomGeneratorNode": ("numpy.random.",),
    "LossNode": ("_loss.", "sklearn._loss._loss.", "sklearn.linear_model._sgd_fast."),
    "ConstructorFromReduceNode": ("builtins.range", "builtins.frozenset"),
}
# The loaders that only hold their children. Any other may copy them, or iterate over them.
_HOLDERS = "DictNode", "DefaultDictNode", "ListNode", "SetNode", "TupleNode"
_OTHERS = "BytesNode", "BytearrayNode", "DTypeNode", "MaskedArrayNode", "SparseMatrixNode", "NdArrayNode"
# The classes whose `__setstate__` takes a tuple, and those where it copies arrays.
_TUPLE_STATES = "sklearn.neighbors._ball_tree.", "sklearn.neighbors._kd_tree.", "sklearn.metrics._dist_metrics."
_COPYING_STATES = "scipy.", "sklearn.isotonic.", "sklearn.ensemble._hist_gradient_boosting.predictor."
_SPLINES = "scipy.interpolate._bsplines"


class Part(NamedTuple):
    value: Any
    cost: int  # its bytes, with each shared value counted wherever it stands


class _Summary(NamedTuple):
    form: int  # equal for two pieces of JSON that differ only in ids and in the names of files
    items: int  # what unfolding it gives, down to the objects, with each shared value counted wherever it stands


def audit(data: bytes, parts: list[Part], budget: Budget) -> set[str]:
    """Raises unless skops can safely be given the data. Returns the names in it, which skops has yet to check."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        require_stored(archive.infolist(), len(data))
        schema = json.loads(archive.read("schema.json"))
        require(schema["protocol"] >= _FIRST_PROTOCOL, "it uses a protocol of skops that widemargin never wrote")
        walk = _Audit(archive, parts, budget)
        walk.node(schema)
    return walk.names


class _Audit:
    def __init__(self, archive: zipfile.ZipFile, parts: list[Part], budget: Budget) -> None:
        self.names: set[str] = set()
        self._archive = archive
        self._parts = parts
        self._budget = budget
        self._forms: dict[Any, int] = {}
        self._form_of_id: dict[int, int] = {}
        self._used_parts: set[int] = set()

    def node(self, node: dict[str, Any]) -> _Summary:
        name = _name(node)
        self.names.add(name)
        inner = self._fields({key: value for key, value in node.items() if key not in ("__id__", "file")})
        if "file" in node:
            size, items = self._file(node)
        else:
            size, items = self._cost(node, name, inner.items)
        form = self._form((inner.form, items))

        # skops builds each id once, but writes it in full wherever it stands. If that holds, the graph that it builds
        # unfolds to no more nodes than the schema has, and each check of a child holds for what skops puts there.
        key = node["__id__"]
        require(type(key) is int and key > 0, "a value has no valid id")
        if key not in self._form_of_id:
            self._form_of_id[key] = form
            self._budget.spend(_NODE_BYTES + size, f"its {name}")
        require(self._form_of_id[key] == form, "two different values have the same id")
        return _Summary(form, items)

    def _fields(self, fields: dict[Any, Any]) -> _Summary:
        description: list[Any] = []
        items = 0
        for key, value in fields.items():
            if isinstance(value, list | dict):
                summary = self._container(value)
                description += key, _Summary, summary.form
                items += summary.items
            else:
                description += key, type(value), value
        return _Summary(self._form(tuple(description)), items)

    def _container(self, value: list[Any] | dict[str, Any]) -> _Summary:
        if isinstance(value, list):
            return self._fields(dict(enumerate(value)))
        # In the content of a dict, these keys are the user's and lead to nodes.
        is_content = isinstance(value.get("__id__", {}), dict) and isinstance(value.get("__loader__", {}), dict)
        return self._fields(value) if is_content else self.node(value)

    def _form(self, description: Any) -> int:
        return self._forms.setdefault(description, len(self._forms))

    def _cost(self, node: dict[str, Any], name: str, inner: int) -> tuple[int, int]:
        """The bytes that building a node takes, and the items that it unfolds to, given those of its children."""
        loader = node["__loader__"]
        copied = ITEM_BYTES * inner
        if loader in _CALLED and not name.startswith(_CALLED[loader]):
            raise UntrustedError(name)
        match loader:
            case "JsonNode":
                return 0, 1 + len(node["content"]) // 2
            case "SliceNode":
                return 0, self._slice(node["content"])
            case "FunctionNode" | "TypeNode":
                if not may_be_named(name):
                    raise UntrustedError(name)
                return 0, 1
            case "ObjectNode":
                self._check_state(name, node.get("content"))
                return (copied if name.startswith(_COPYING_STATES) else 0), 1
            case "NdArrayNode":
                require(node["type"] == "json", "an array has no file")
                is_flat = len(_sequence(node["shape"])) == 1
                return (0 if is_flat else copied), 1 + inner
            case "ConstructorFromReduceNode" if name == "builtins.range":
                bounds = range(*self._literal(node["content"]))
                return 0, 1 + max(0, (bounds.stop - bounds.start) // bounds.step)
            case "TreeNode":
                # From scikit-learn 1.10 on, an array of each feature's number of categories follows.
                features, classes, outputs, *categories = _sequence(node["__reduce__"]["args"])
                require(self._file(classes)[1] >= self._literal(outputs) > 0, "a tree has a false number of outputs")
                for counts in categories:
                    require(self._file(counts)[1] >= self._literal(features), "a tree has a false number of features")
                return copied, 1
            case "RandomGeneratorNode":
                pool = _entries(node["content"]["seed_seq"], "builtins.str")["pool_size"]
                require(self._literal(pool) <= _LARGEST_POOL, "a random generator has too large a pool")
            case "DictNode" if name.endswith(".Bunch"):  # whose keys are its attributes
                _refuse_special_names(name, _entries(node, ("builtins.str", "numpy.str_")))
            case "DictNode":
                _entries(node, ("builtins.", "numpy."))
            case _ if loader not in (*_CALLED, *_HOLDERS, *_OTHERS):
                raise UntrustedError(name)
        return (0 if loader in _HOLDERS else copied), 1 + inner

    def _file(self, node: dict[str, Any]) -> tuple[int, int]:
        """As `_cost`, for a node that stands for a member of the archive."""
        member = self._archive.getinfo(node["file"])
        match node["__loader__"]:
            case "BytesNode" | "BytearrayNode":
                return 10 * member.file_size, member.file_size  # skops makes a bytearray through a list
            case "NdArrayNode" if node["type"] == "numpy":
                shape, dtype = read_header(self._archive, member)
                if _name(node) not in ("numpy.ndarray", "numpy.matrix"):
                    # skops calls the scalar's class on the array, and bytes_(n) would make n bytes.
                    is_scalar = shape == () and np.dtype(getattr(np, node["__class__"], bool)).kind == dtype.kind
                    require(node["__module__"] == "numpy" and is_scalar, f"an array poses as a {_name(node)}")
                size = member.file_size + empty_array_size(shape, dtype)
                return 2 * size, max(item_count(shape), size // ITEM_BYTES)
            case "SparseMatrixNode":
                return member.file_size + _inflated_size(self._archive.read(member)), member.file_size
        raise ValueError(f"a {_name(node)} names a file")

    def _slice(self, bounds: dict[str, Any]) -> int:
        if bounds["start"] != HOLE:
            return 1
        index = bounds["stop"]
        require(type(index) is int and 0 <= index < len(self._parts), f"it has no part {index!r:.20}")
        value, cost = self._parts[index]
        if index in self._used_parts:
            self._budget.share(cost)
        self._used_parts.add(index)
        return cost if hasattr(value, "__len__") else 1

    def _check_state(self, name: str, state: dict[str, Any] | None) -> None:
        if state is None or (state["__loader__"] == "JsonNode" and state["content"] == "null"):
            return
        if state["__loader__"] == "TupleNode" and name.startswith(_TUPLE_STATES):
            return
        # From SciPy 1.18 on, a BSpline's state is its delegate and an array. No earlier one can take that for a dict.
        if name == f"{_SPLINES}.BSpline" and state["__loader__"] == "TupleNode":
            require(_name(state["content"][0]) == f"{_SPLINES}._BSpline", "a BSpline has a false state")
            require(state["content"][0]["__loader__"] == "ObjectNode", "a BSpline has a false state")
            return
        attributes = _entries(state, "builtins.str")
        _refuse_special_names(name, attributes)
        for key in attributes.keys() & METHOD_ATTRIBUTES:
            methods = self._literal(attributes[key])
            for method in methods if isinstance(methods, list | tuple) else [methods]:
                # Not an array either, which a ufunc could overwrite after this check.
                if not isinstance(method, str | None) or method not in RESPONSE_METHODS:
                    raise UntrustedError(f"a {name} that calls the method {method!r:.40}")

    def _literal(self, node: dict[str, Any]) -> Any:
        """The value of a node that holds only JSON, or that stands for a part."""
        match node:
            case {"__loader__": "JsonNode", "content": text}:
                return json.loads(text)
            case {"__loader__": "SliceNode", "content": {"start": start, "stop": index}} if start == HOLE:
                return self._parts[index].value
            case {"__loader__": "NdArrayNode", "file": file}:
                array = np.load(io.BytesIO(self._archive.read(file)))
                return array if array.ndim else array.item()
        return [self._literal(each) for each in _sequence(node)]


def _name(node: dict[str, Any]) -> str:
    return f"{node['__module__']}.{node['__class__']}"


def _sequence(node: dict[str, Any]) -> list[Any]:
    require(node["__loader__"] in ("ListNode", "TupleNode"), f"a {_name(node)} stands where a sequence belongs")
    return list(node["content"])


def _entries(node: dict[str, Any], key_types: str | tuple[str, ...]) -> dict[str, Any]:
    """A dict's nodes by the text of their keys. skops calls the type of each key on that text."""
    require(node["__loader__"] == "DictNode", f"a {_name(node)} stands where a dict belongs")
    for kind in _sequence(node["key_types"]):
        require(kind["__loader__"] == "TypeNode" and _name(kind).startswith(key_types), f"a key is a {_name(kind)}")
    return node["content"]


def _refuse_special_names(owner: str, attributes: dict[str, Any]) -> None:
    """`copy` and scikit-learn call such attributes of an instance, and `__array_interface__` can name any address."""
    for key in attributes:
        is_special = key.startswith("__") and key.rstrip("\0").endswith("__")  # NumPy's str_ drops trailing nulls
        if is_special:
            raise UntrustedError(f"a {owner} with the attribute {key:.40}")


def _inflated_size(data: bytes) -> int:
    """Of a sparse matrix as SciPy saves it, which is an archive of deflated arrays."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        require(data.startswith(b"PK\x03\x04"), "a sparse matrix is damaged")
        size = 0
        for member in archive.infolist():
            require(member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), "a sparse matrix is damaged")
            shape, dtype = read_header(archive, member)
            # SciPy widens indices to at least 32 bits, and makes a tuple of the shape.
            least = ITEM_BYTES if member.filename.startswith("shape") else 4
            size += item_count(shape) * max(dtype.itemsize, least)
        return size
