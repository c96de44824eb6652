"""ONNX graphs, written as expressions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

OPSET = 18
_IR_VERSION = 8  # the first that has this set of operators
_LARGEST_FILE = 2**31 - 2**24  # protobuf's limit, less some room for the nodes
# Rows are taken in blocks whose largest temporary has about this many items. Fewer stay in a nearer cache, and more
# give each operator enough work for the threads.
_BLOCK_ITEMS = 2**20
_LEAST_BLOCK_ROWS = 128  # of a matrix product, which reads all the vectors once for each block
_MOST_BLOCK_ITEMS = 2**24


def _operator(name: str, is_reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    return lambda own, other: own.graph(name, other, own) if is_reflected else own.graph(name, own, other)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a graph. The other operand may be an array or a number."""

    graph: "Graph"
    name: str

    __array_ufunc__ = None  # so that an array on the left leaves the operation to this class
    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__ = _operator("Sub")
    __rsub__ = _operator("Sub", True)
    __truediv__ = _operator("Div")
    __matmul__ = _operator("MatMul")
    __rmatmul__ = _operator("MatMul", True)
    __gt__ = _operator("Greater")
    __ge__ = _operator("GreaterOrEqual")

    @property
    def T(self) -> "Value":
        return self.graph("Transpose", self, perm=[1, 0])

    def take(self, places: Any, axis: int = 0) -> "Value":
        return self.graph("Gather", self, np.asarray(places, np.int64), axis=axis)

    def sum(self, axis: int, keepdims: bool = False) -> "Value":
        return self.graph("ReduceSum", self, np.array([axis]), keepdims=int(keepdims))

    def unsqueeze(self, axis: int) -> "Value":
        return self.graph("Unsqueeze", self, np.array([axis]))

    def size(self, axis: int) -> "Value":
        """As a vector of one item."""
        return self.graph("Shape", self).take([axis])

    def astype(self, dtype: Any) -> "Value":
        return self.graph("Cast", self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    """Collects nodes. Its constants of floating point take its `dtype`."""

    def __init__(self, dtype: Any, new_name: Callable[[], str] | None = None) -> None:
        self.dtype = np.dtype(dtype)
        self.nodes: list[onnx.NodeProto] = []
        self._new_name = new_name or map("v{}".format, count()).__next__
        self._bytes = 0

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        return self.several(operator, 1, *inputs, **attributes)[0]

    def several(self, operator: str, results: int, *inputs: Any, **attributes: Any) -> list[Value]:
        names = [(each if isinstance(each, Value) else self.constant(each)).name for each in inputs]
        outputs = [self._new_name() for _ in range(results)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return [Value(self, name) for name in outputs]

    def constant(self, values: Any, keeps_type: bool = False) -> Value:
        array = np.asarray(values)
        if array.dtype.kind == "f" and not keeps_type:
            with np.errstate(over="ignore"):  # which the check of the results then finds
                array = array.astype(self.dtype)
        self._bytes += array.nbytes
        if self._bytes > _LARGEST_FILE:
            raise ValueError("This model needs more than the 2 GB that an ONNX file can hold. Compress it first.")
        return self("Constant", value=numpy_helper.from_array(array))

    def concatenate(self, parts: Sequence[Any], axis: int = 0) -> Value:
        return self("Concat", *parts, axis=axis)

    def body(self, input_types: Sequence[tuple[Any, int]], function: Callable[..., Sequence[Value]]) -> onnx.GraphProto:
        """The subgraph of a loop, from each input's dtype and rank. It may read the values around it."""
        outer = self.nodes
        self.nodes = []
        inputs = [Value(self, self._new_name()) for _ in input_types]
        results = [self("Identity", each) for each in function(*inputs)]
        declared = [
            tensor_info(each.name, dtype, [None] * rank)
            for each, (dtype, rank) in zip(inputs, input_types, strict=True)
        ]
        outputs = [helper.make_empty_tensor_value_info(each.name) for each in results]
        body = helper.make_graph(self.nodes, self._new_name(), declared, outputs)
        self.nodes = outer
        return body

    def in_blocks(self, X: Value, items: int, function: Callable[[Value], Sequence[Value]]) -> list[Value]:
        """Applies a function to some rows of X at a time. It needs `items` for each, and gives matrices of rows."""
        most = min(max(_BLOCK_ITEMS // items, _LEAST_BLOCK_ROWS), max(_MOST_BLOCK_ITEMS // items, 1))
        rows = X.size(0)
        filled = self("Max", rows, np.array([1]))
        blocks = (filled + (most - 1)) / most
        step = (filled + blocks - 1) / blocks
        padded = self("Pad", X, self.concatenate([np.zeros(2, np.int64), blocks * step - rows, np.array([0])]))
        stacked = self("Reshape", padded, self.concatenate([blocks, step, X.size(1)]))
        body = self.body([(self.dtype, 2)], function)
        results = self.several("Scan", len(body.output), stacked, body=body, num_scan_inputs=1)
        return [self("Slice", self("Flatten", each, axis=2), np.array([0]), rows) for each in results]

    def evaluate(self, function: Callable[[Value], Value], X: np.ndarray) -> np.ndarray:
        """Runs a function of one matrix, as the whole of this graph."""
        result = function(Value(self, "X"))
        graph = helper.make_graph(
            self.nodes, "trial", [tensor_info("X", self.dtype)], [tensor_info(result.name, self.dtype)]
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=_IR_VERSION)
        with np.errstate(over="ignore"):
            return session_of(model).run(None, {"X": X.astype(self.dtype)})[0]


def tensor_info(name: str, dtype: Any, shape: Sequence[int | None] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def session_of(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # an error is raised too
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
