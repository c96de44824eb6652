"""A whole model as a checked graph."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper
from skl2onnx import convert_sklearn
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from .._util.parameters import POSITIVE, check_parameters
from .check import Reference
from .converters import TOL, Whole
from .estimators import is_supported, output_names, steps_and_last
from .graph import OPSET, Graph, Value, session_of, tensor_info
from .inputs import Sample
from .scores import ARITHMETICS

_INVERSES = {
    None: lambda y: y,
    np.exp: lambda y: y.graph("Exp", y),
    np.expm1: lambda y: y.graph("Exp", y) - 1.0,
    np.square: lambda y: y * y,
}


def to_onnx(model: Any, X: Any, *, tol: float = TOL) -> onnx.ModelProto:
    """A fitted model as an ONNX graph of plain operators, which has been checked against the model on `X`.

    The graph computes in float32 where that keeps the answer, and otherwise in float64.

    Parameters
    ----------
    model : estimator
        Any of widemargin's estimators or searches, alone, at the end of a pipeline, or within a meta-estimator that
        skl2onnx converts. The kernel must not be Python code.
    X : array, sparse matrix, DataFrame or list of texts
        A sample of the input. The graph takes its types. Give some hundreds of typical rows, so that the check means
        something.
    tol : float, default=1e-3
        The largest error in a probability, a score or a prediction. Like the `tol` of a fit, it shrinks with the
        standard deviation of the predictions if that is below 1. It grows with it beyond 10.

    Returns
    -------
    onnx.ModelProto
        Its input is "X" or, if a `ColumnTransformer` reads a DataFrame, one for each column. A classifier's outputs
        are "label", "probabilities" if it has them, and "scores". A regressor's is "prediction". They have the shapes
        of `predict`, `predict_proba` and `decision_function`.

    Raises
    ------
    ValueError
        If the graph disagrees with the model on `X`, even in float64.
    """
    check_parameters("to_onnx", {"tol": tol}, {"tol": POSITIVE})
    check_is_fitted(model)
    steps, last, targets = _parts_of(model)
    first_steps = steps + steps_and_last(getattr(last, "estimators_", [None])[0])[0]
    sample = Sample(X, first_steps[0] if first_steps else None)
    names = output_names(last)
    if not is_supported(last):
        names = ["label", "probabilities"][: 1 + hasattr(last, "predict_proba")] if is_classifier(last) else names[:1]
    reference = Reference(model, sample.X, names)
    for exported, session, is_last in _attempts(steps, last, targets, sample, reference, tol):
        batches = [session.run(None, inputs) for inputs in sample.batches()]
        found = dict(zip(reference.results, map(np.concatenate, zip(*batches, strict=True)), strict=True))
        fault = reference.disagreement(found, tol, allows_ties=is_last)
        if not fault:
            return exported
    raise ValueError(
        f"The ONNX graph disagrees with the model on X: {fault}. Most often a transformer that skl2onnx converts "
        "computes in float32, or splits text in another way. Export without it to find out, or raise tol."
    )


def _parts_of(model: Any) -> tuple[list[Any], Any, Any]:
    """The transformers of the rows, the estimator, and the transformer of its targets if there is one."""
    steps, last = steps_and_last(model)
    if not isinstance(last, TransformedTargetRegressor):
        return steps, last, None
    later, regressor = steps_and_last(last.regressor_)
    return steps + later, regressor, last.transformer_


def _attempts(
    steps: list[Any], last: Any, targets: Any, sample: Sample, reference: Reference, tol: float
) -> Iterator[tuple[onnx.ModelProto, Any, bool]]:
    """Graphs from the quickest to the most accurate, each with its session, and whether it is the last."""
    number_types = {dtype.name for dtype in sample.types.values() if dtype.kind == "f"}
    own_type = np.float32 if number_types == {"float32"} else np.float64
    model = Pipeline([(f"step{k}", step) for k, step in enumerate([*steps, last])])
    is_ours = is_supported(last)

    def convert(least: int, number_type: Any) -> tuple[onnx.ModelProto, Any]:
        output_type = np.float64 if least else own_type
        source = Whole(model, least, tol, output_type) if is_ours else model
        options = {id(last): {"zipmap": False}} if is_classifier(last) and not is_ours else None
        core = convert_sklearn(source, "widemargin", sample.declared(number_type), target_opset=OPSET, options=options)
        _name_locale(core)
        exported = _framed(core, sample, reference, targets, output_type)
        return exported, session_of(exported)

    places = range(len(ARITHMETICS) if is_ours else 1)
    for least in places:
        try:
            found = convert(least, own_type)
        except Exception:  # onnxruntime has no common class for them
            if own_type == np.float32:
                raise
            found = convert(least, np.float32)  # which is all that some of ONNX's operators take
        yield *found, least == places[-1]


def _name_locale(core: onnx.ModelProto) -> None:
    """onnxruntime lowers the case of text in the locale en_US.UTF-8 by default, which most Linux containers lack."""
    for node in core.graph.node:
        if node.op_type == "StringNormalizer" and sys.platform == "linux":
            others = [each for each in node.attribute if each.name != "locale"]
            del node.attribute[:]
            node.attribute.extend([*others, helper.make_attribute("locale", "C.UTF-8")])


def _framed(core: onnx.ModelProto, sample: Sample, reference: Reference, targets: Any, dtype: Any) -> onnx.ModelProto:
    """With the sample's own inputs, and the outputs that the reference has."""
    exported = compose.add_prefix(core, "inner/")
    graph = exported.graph
    g = Graph(np.float64, map("outer/{}".format, range(10**9)).__next__)
    nodes = [
        helper.make_node("Cast", [name], [inner.name], to=inner.type.tensor_type.elem_type)
        for name, inner in zip(sample.types, graph.input, strict=True)
    ]
    outputs = []
    for (name, expected), inner in zip(reference.results.items(), graph.output, strict=False):
        value = Value(g, inner.name)
        if targets is not None:
            value = _untransformed(value.astype(np.float64), targets)
        own_type = expected.dtype if name == "label" else dtype
        shaped = g("Reshape", value.astype(own_type), np.array([-1, *expected.shape[1:]]))
        g.nodes.append(helper.make_node("Identity", [shaped.name], [name]))
        outputs.append(tensor_info(name, own_type, [None, *expected.shape[1:]]))
    inputs = [tensor_info(name, sample.types[name], shape) for name, shape in sample.shapes.items()]
    if clashes := sample.types.keys() & reference.results.keys():
        raise ValueError(f"The column {clashes.pop()!r} has the name of one of the graph's outputs. Rename it.")
    graph.CopyFrom(helper.make_graph([*nodes, *graph.node, *g.nodes], "widemargin", inputs, outputs, graph.initializer))
    return exported


def _untransformed(y: Value, transformer: Any) -> Value:
    if isinstance(transformer, StandardScaler | MinMaxScaler | MaxAbsScaler | RobustScaler):
        at_zero, at_one = transformer.inverse_transform(np.outer([0.0, 1.0], np.ones(transformer.n_features_in_)))
        return y * (at_one - at_zero) + at_zero
    if isinstance(transformer, FunctionTransformer) and transformer.inverse_func in _INVERSES:
        return _INVERSES[transformer.inverse_func](y)
    raise TypeError(
        f"ONNX has no inverse of the targets' {transformer!r}. A scaler, numpy.exp, numpy.expm1 and numpy.square can "
        "be exported. Otherwise export the model's regressor_, and invert its predictions yourself."
    )
