"""What the methods of each estimator give, as a graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.multiclass import OneVsRestClassifier, _ConstantPredictor
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._base.estimator import BaseSVM
from .._linear import BaseLinearSVM
from .._native._widemargin import CERTAIN
from .._subgradient import SubgradientSVC
from .._util.arrays import as_dense
from ..kernels import Linear
from . import one_vs_one
from .graph import Graph, Value
from .scores import Scores

SINGLE = BaseSVM, BaseLinearSVM, SubgradientSVC
_WRAPPERS = OneVsRestClassifier, MultiOutputClassifier, MultiOutputRegressor
Outputs = dict[str, Value]


def steps_and_last(model: Any) -> tuple[list[Any], Any]:
    """The transformers that a prediction goes through, and the estimator that makes it."""
    if hasattr(model, "best_estimator_"):
        return steps_and_last(model.best_estimator_)
    if not isinstance(model, Pipeline):
        return [], model
    # A sampler acts only in a fit.
    steps = [step for _, step in model.steps[:-1] if hasattr(step, "transform") and not hasattr(step, "fit_resample")]
    later, last = steps_and_last(model.steps[-1][1])
    return steps + later, last


def is_supported(estimator: Any) -> bool:
    """Whether it is one of ours, or a wrapper around some of them."""
    if not isinstance(estimator, _WRAPPERS):
        return isinstance(estimator, SINGLE)
    members = (steps_and_last(each)[1] for each in estimator.estimators_)
    return all(isinstance(each, (*SINGLE, _ConstantPredictor)) for each in members)


def output_names(estimator: Any) -> list[str]:
    if not (is_classifier(estimator) or is_outlier_detector(estimator)):
        return ["prediction"]
    if isinstance(estimator, MultiOutputClassifier):
        return ["label", *(f"probabilities_{k}" for k in range(len(estimator.estimators_)) if _has_proba(estimator))]
    return ["label", "probabilities", "scores"] if _has_proba(estimator) else ["label", "scores"]


def _has_proba(estimator: Any) -> bool:
    return hasattr(estimator, "predict_proba")


def as_labels(classes: Any) -> np.ndarray:
    """In a type that ONNX has: int64, float64, bool, or else text."""
    values = np.array(list(classes)) if np.asarray(classes).dtype == object else np.asarray(classes)
    kinds = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64}
    if values.dtype.kind in kinds and np.array_equal(values.astype(kinds[values.dtype.kind]), values):
        return values.astype(kinds[values.dtype.kind])
    return values.astype(str).astype(object)


@dataclass
class Exporter:
    """`transform` gives the rows after some transformers. `least` and `tol` are for `Scores.arithmetic`."""

    g: Graph
    transform: Callable[[list[Any]], Value]
    input_type: Any
    least: int
    tol: float

    def outputs(self, estimator: Any, names: Sequence[str]) -> Outputs:
        """Those of these names, in the shapes of the estimator's methods."""
        if isinstance(estimator, _WRAPPERS):
            found = self._of_wrapper(estimator, names)
        else:
            check_is_fitted(estimator)
            read = self._run(_scores_of(estimator), [], lambda S: [_read(estimator, S, name) for name in names])
            found = dict(zip(names, read, strict=True))
        if not isinstance(estimator, MultiOutputClassifier) and "label" in found and not _is_multilabel(estimator):
            found["label"] = self._labels(getattr(estimator, "classes_", [-1, 1]), found["label"].take(0, axis=1))
        for name in found.keys() & {"prediction", "scores"}:
            if _is_one_column(estimator):
                found[name] = found[name].take(0, axis=1)
        return found

    def _labels(self, classes: Any, places: Value) -> Value:
        return self.g("Gather", self.g.constant(as_labels(classes), keeps_type=True), places)

    def _run(self, scores: Scores, steps: list[Any], read: Callable[[Value], Sequence[Value]]) -> list[Value]:
        X = self.transform(steps)
        arithmetic = scores.arithmetic(self.input_type, self.least, self.tol)
        self.g.dtype = np.dtype(arithmetic.dtype)
        return scores.in_blocks(X, arithmetic, read)

    def _scores_of_members(self, members: list[tuple[list[Any], Any]]) -> Value:
        """All their lines, in float64. Members with the same transformers share what they can."""
        groups: dict[tuple[int, ...], list[int]] = {}
        for k, (steps, estimator) in enumerate(members):
            groups.setdefault((id(type(estimator)), *map(id, steps)), []).append(k)
        parts = []
        owners = []
        for group in groups.values():
            joined = _joined_scores([members[k][1] for k in group])
            for together in [group] if joined else [[k] for k in group]:
                steps, estimator = members[together[0]]
                owners += [k for k in together for _ in range(_line_count(members[k][1]))]
                parts.append((steps, joined or estimator))
        columns = [self._columns(steps, each) for steps, each in parts]
        self.g.dtype = np.dtype(np.float64)
        first = next(each for each in columns if isinstance(each, Value)).take([0], axis=1)
        columns = [each if isinstance(each, Value) else first * 0.0 + each for each in columns]
        return self.g.concatenate(columns, axis=1).T.take(np.argsort(owners, kind="stable"))

    def _columns(self, steps: list[Any], source: Any) -> Value | float:
        if isinstance(source, _ConstantPredictor):
            return float(source.y_.item())
        scores = source if isinstance(source, Scores) else _scores_of(source)
        return self._run(scores, steps, lambda S: [S])[0].astype(np.float64)

    def _of_wrapper(self, wrapper: Any, names: Sequence[str]) -> Outputs:
        g = self.g
        members = [steps_and_last(each) for each in wrapper.estimators_]
        estimators = [each for _, each in members]
        S = self._scores_of_members(members)
        if isinstance(wrapper, MultiOutputRegressor):
            return {"prediction": S.T}
        if isinstance(wrapper, MultiOutputClassifier):
            parts = g.several("Split", len(members), S, np.array([_line_count(each) for each in estimators]))
            firsts = np.cumsum([0, *map(len, wrapper.classes_[:-1])])
            places = g.concatenate([_read(each, part, "label") for each, part in zip(estimators, parts, strict=True)])
            found = {"label": self._labels(np.concatenate(wrapper.classes_), places.T + firsts)}
            for name, each, part in zip(names[1:], estimators, parts, strict=False):
                found[name] = _read(each, part, "probabilities").T
            return found
        if len(members) == 1:
            return {name: _read(estimators[0], S, name).T for name in names}
        found = {"label": (S > 0.0).astype(np.int64) if wrapper.multilabel_ else g("ArgMax", S, axis=0), "scores": S}
        if "probabilities" in names:
            A, B = np.transpose([_sigmoid_of_second(each) for each in estimators])
            chances = one_vs_one.pair_probabilities(S, A, B)
            found["probabilities"] = chances if wrapper.multilabel_ else chances / chances.sum(0, keepdims=True)
        return {name: found[name].T for name in names}


def _is_multilabel(estimator: Any) -> bool:
    return isinstance(estimator, OneVsRestClassifier) and estimator.multilabel_ and len(estimator.estimators_) > 1


def _is_one_column(estimator: Any) -> bool:
    if isinstance(estimator, OneVsRestClassifier):
        return len(estimator.estimators_) == 1
    return not isinstance(estimator, _WRAPPERS) and _line_count(estimator) == 1


def _line_count(estimator: Any) -> int:
    if isinstance(estimator, _ConstantPredictor):
        return 1
    return (
        len(estimator.intercept_) if isinstance(estimator, BaseSVM) else len(np.atleast_2d(as_dense(estimator.coef_)))
    )


def _sigmoid_of_second(estimator: Any) -> tuple[float, float]:
    """A binary model's A and B, for its own score and the probability of its second class."""
    if isinstance(estimator, _ConstantPredictor):
        return 0.0, CERTAIN * (1 - 2 * estimator.y_.item())
    return estimator.probA_[0], -estimator.probB_[0]


def _scores_of(estimator: Any) -> Scores:
    if isinstance(estimator, BaseSVM):
        return Scores.of_model(estimator._model())
    return Scores.of_weights(np.atleast_2d(as_dense(estimator.coef_)), estimator.intercept_)


def _joined_scores(estimators: list[Any]) -> Scores | None:
    """For estimators of one class. None unless they can share their work."""
    if len(estimators) == 1 or isinstance(estimators[0], _ConstantPredictor):
        return None
    if isinstance(estimators[0], BaseSVM) and not all(each.kernel_ == Linear() for each in estimators):
        return Scores.of_several([each._model() for each in estimators])
    weights = [np.atleast_2d(as_dense(each.coef_)) for each in estimators]
    intercepts = [np.broadcast_to(each.intercept_, _line_count(each)) for each in estimators]
    return Scores.of_weights(np.vstack(weights), np.hstack(intercepts))


def _read(estimator: Any, S: Value, name: str) -> Value:
    """One output of one model, from its scores. A label is given as its place among the classes."""
    g = S.graph
    classes = len(getattr(estimator, "classes_", ()))
    if name == "probabilities" and classes == 2:
        second = one_vs_one.pair_probabilities(S, *np.reshape(_sigmoid_of_second(estimator), (2, 1)))
        return g.concatenate([1.0 - second, second])
    if name == "probabilities":
        first = one_vs_one.pair_probabilities(S, estimator.probA_, estimator.probB_)
        return one_vs_one.coupled(first, estimator.n_support_)
    has_pairs = classes > 2 and isinstance(estimator, BaseSVM)
    if name != "label":
        by_class = has_pairs and estimator.decision_function_shape != "ovo"
        return one_vs_one.class_scores(S, classes) if by_class else S
    if has_pairs and not estimator.break_ties:
        return one_vs_one.winners(S, classes, getattr(estimator, "tie_order_", None))
    if classes > 2:
        return g("ArgMax", one_vs_one.class_scores(S, classes) if has_pairs else S, axis=0)
    is_strict = classes == 0 or isinstance(estimator, BaseLinearSVM)
    return (S > 0.0 if is_strict else S >= 0.0).astype(np.int64)
