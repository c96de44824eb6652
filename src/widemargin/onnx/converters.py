"""Registers our estimators with skl2onnx."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper
from skl2onnx import update_registered_converter
from skl2onnx._parse import _parse_sklearn
from skl2onnx.common import data_types, shape_calculator
from sklearn.base import BaseEstimator, is_classifier, is_outlier_detector

from .._classifiers import SVC, NuSVC
from .._linear import LinearSVC, LinearSVR
from .._one_class import OneClassSVM
from .._regressors import SVR, NuSVR
from .._search import SVCCV, SVRCV, LinearSVCCV, LinearSVRCV
from .._several import MultiOutputRegressor, OneVsRestClassifier
from .._subgradient import SubgradientSVC
from .estimators import Exporter, as_labels, is_supported, output_names, steps_and_last
from .graph import OPSET, Graph, Value

TOL = 1e-3
_LEAST_OPSET = 14
_TENSOR_TYPES = {
    "b": data_types.BooleanTensorType,
    "i": data_types.Int64TensorType,
    "f": data_types.DoubleTensorType,
    "O": data_types.StringTensorType,
}
_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "output_class_labels": [False, True],
    "raw_scores": [True, False],
    "nocl": [False],
}


@dataclass(eq=False, repr=False)
class Whole(BaseEstimator):
    """A model that is to have all its outputs, in the shapes of its methods. `least` and `tol` go to `Exporter`."""

    model: Any
    least: int
    tol: float
    dtype: Any  # of the outputs


def _add_outputs(scope: Any, operator: Any, container: Any, whole: Whole, names: list[str]) -> dict[str, Value]:
    if container.target_opset < _LEAST_OPSET:
        raise ValueError(f"widemargin's models need a target_opset of {_LEAST_OPSET} or more, such as {OPSET}.")
    first_steps, estimator = steps_and_last(whole.model)
    if not is_supported(estimator):
        raise TypeError(f"Only scikit-learn's own {type(estimator).__name__} can be converted around other estimators.")
    g = Graph(np.float64, lambda: scope.get_unique_variable_name("svm"))
    parsed: dict[tuple[int, ...], list[Any]] = {(): list(operator.inputs)}

    def transform(later_steps: list[Any]) -> Value:
        key: tuple[int, ...] = ()
        for step in first_steps + later_steps:
            inputs = parsed[key]
            key += (id(step),)
            if key not in parsed:
                parsed[key] = _parse_sklearn(scope, step, inputs)
        parts = [Value(g, each.full_name) for each in parsed[key]]
        return parts[0] if len(parts) == 1 else g.concatenate([each.astype(np.float64) for each in parts], axis=1)

    is_float32 = isinstance(operator.inputs[0].type, data_types.FloatTensorType | data_types.StringTensorType)
    exporter = Exporter(g, transform, np.float32 if is_float32 else np.float64, whole.least, whole.tol)
    return exporter.outputs(estimator, names)


def _finish(operator: Any, container: Any, values: list[Value]) -> None:
    g = values[0].graph
    for value, output in zip(values, operator.outputs, strict=True):
        cast = g("Cast", value, to=data_types.guess_proto_type(output.type))
        g.nodes.append(helper.make_node("Identity", [cast.name], [output.full_name]))
    for node in g.nodes:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        names = list(node.input), list(node.output)
        container.add_node(node.op_type, *names, op_version=container.target_opset, name=node.output[0], **attributes)


def _parse_whole(scope: Any, whole: Whole, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    operator = scope.declare_local_operator("WidemarginWhole", whole)
    operator.inputs = inputs
    estimator = steps_and_last(whole.model)[1]
    for name in output_names(estimator):
        kind = data_types.FloatTensorType if whole.dtype == np.float32 else data_types.DoubleTensorType
        if name == "label":
            classes = getattr(estimator, "classes_", [-1, 1])
            kind = _TENSOR_TYPES[
                as_labels(np.concatenate(classes) if isinstance(classes[0], np.ndarray) else classes).dtype.kind
            ]
        operator.outputs.append(scope.declare_local_variable(f"svm_{name}", kind([None])))
    return operator.outputs


def _convert_whole(scope: Any, operator: Any, container: Any) -> None:
    whole = operator.raw_operator
    names = output_names(steps_and_last(whole.model)[1])
    found = _add_outputs(scope, operator, container, whole, names)
    _finish(operator, container, [found[name] for name in names])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    """With the outputs that skl2onnx's own converters have, on which those of its meta-estimators rely."""
    model = operator.raw_operator
    estimator = steps_and_last(model)[1]
    names = output_names(estimator)
    if is_classifier(model) and container.get_options(model, {"raw_scores": False})["raw_scores"]:
        names = ["label", "scores"]
    found = _add_outputs(scope, operator, container, Whole(model, 0, TOL, None), names[:2])
    g = found[names[0]].graph
    values = list(map(found.__getitem__, names[:2]))
    if not is_classifier(model):
        values = [g("Flatten", each, axis=1) for each in values]
    elif names[1] == "scores" and len(model.classes_) == 2 and not getattr(model, "multilabel_", False):
        values[1] = g.concatenate([g("Neg", values[1]).unsqueeze(1), values[1].unsqueeze(1)], axis=1)
    _finish(operator, container, values)


def _set_shapes(operator: Any) -> None:
    model = operator.raw_operator
    if is_classifier(model):
        shape_calculator._infer_linear_classifier_output_types(operator)
        return
    is_double = isinstance(operator.inputs[0].type, data_types.DoubleTensorType)
    kind = data_types.DoubleTensorType if is_double else data_types.FloatTensorType
    operator.outputs[-1].type = kind([None, len(getattr(model, "estimators_", [model]))])
    if is_outlier_detector(model):
        operator.outputs[0].type = data_types.Int64TensorType([None, 1])


def register() -> None:
    update_registered_converter(Whole, "WidemarginWhole", lambda operator: None, _convert_whole, parser=_parse_whole)
    for cls in SVC, NuSVC, LinearSVC, SubgradientSVC, SVCCV, LinearSVCCV, OneVsRestClassifier:
        update_registered_converter(
            cls, f"Widemargin{cls.__name__}", _set_shapes, _convert, options=_CLASSIFIER_OPTIONS
        )
    for cls in SVR, NuSVR, OneClassSVM, LinearSVR, SVRCV, LinearSVRCV, MultiOutputRegressor:
        update_registered_converter(cls, f"Widemargin{cls.__name__}", _set_shapes, _convert)
