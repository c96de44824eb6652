"""Predicting with all of a meta-estimator's models at once."""

import copy
import operator
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .._base.validation import checked_rows
from .._linear import BaseLinearSVM
from .._native.threads import thread_count
from .._svm.joint_model import JointModel, choices_from_scores, probabilities_from_scores
from .._util.arrays import Floats, count_rows, take_rows
from .pipelines import MODELS, parts_of

# The scores of pairs of classes are held for only so many rows at a time that they take this many numbers.
_HELD_SCORES = 2**22

# Each meta-estimator's stack, kept outside it so that pickles and copies hold only the models.
_stacks: "weakref.WeakKeyDictionary[Any, _Stack]" = weakref.WeakKeyDictionary()


def joint_scores(wrapper: Any, X: Any, method: str) -> Floats | None:
    """A column for each of the wrapper's models, whose `method` gives its one score. None if they share nothing."""
    stack = _stack_of(wrapper)
    if stack is None:
        return None
    scores = stack.scores(stack.transformed(X))
    if len(stack.members) == len(stack.estimators):
        return scores
    columns = dict(zip(stack.members, scores.T, strict=True))
    return np.column_stack(stack.completed(columns, X, method))


def joint_responses(wrapper: Any, X: Any, method: str) -> list[np.ndarray] | None:
    """Each model's "predict" or "predict_proba". None if they share nothing."""
    stack = _stack_of(wrapper)
    if stack is None or not all(_follows_from_scores(svm, method) for svm in stack.models):
        return None
    parts = [
        stack.responses(rows, method) for rows in _in_parts(stack.transformed(X), stack.ends[-1], len(stack.models))
    ]
    responses = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    return stack.completed(dict(zip(stack.members, responses, strict=True)), X, method)


def _follows_from_scores(svm: Any, method: str) -> bool:
    if method == "predict_proba":
        return len(getattr(svm, "probA_", ())) > 0
    return not getattr(svm, "break_ties", False) and "tie_order_" not in vars(svm)


def _in_parts(X: Any, outputs: int, models: int) -> Iterator[Any]:
    count = count_rows(X)
    if outputs == models or count * outputs <= _HELD_SCORES:
        yield X
        return
    X = X.tocsr() if hasattr(X, "tocsr") else X
    step = max(1, _HELD_SCORES // outputs)
    for first in range(0, count, step):
        yield take_rows(X, np.arange(first, min(first + step, count)))


def _stack_of(wrapper: Any) -> "_Stack | None":
    estimators = vars(wrapper).get("estimators_", ())
    stack = _stacks.get(wrapper)
    if stack is None or not stack.is_of(estimators):
        stack = _stacks[wrapper] = _Stack(list(estimators))
    return stack if stack.joint is not None else None


def _are_same(these: list[Any], those: list[Any]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


class _Stack:
    """Those of some fitted estimators that are of one type and have the same transformers: its members.

    The others, such as the constant that stands for a label that no row has, predict by themselves.
    """

    def __init__(self, estimators: list[Any]) -> None:
        self.estimators = estimators
        parts = [parts_of(each) for each in estimators]
        ours = [k for k, (_, svm) in enumerate(parts) if type(svm) in MODELS and svm.__sklearn_is_fitted__()]
        self._steps, first = parts[ours[0]] if ours else ([], None)
        self.members = [k for k in ours if self._is_like(first, *parts[k])]
        self.models = [parts[k][1] for k in self.members]
        self._is_linear = isinstance(first, BaseLinearSVM)
        self.joint: Any = None
        if len(self.models) > 1:
            self.joint = _stack_weights(self.models) if self._is_linear else JointModel.of(self._kernel_models())
        if self.joint is not None:
            # Where each member's scores end.
            self.ends = np.cumsum(
                [len(np.atleast_2d(svm.coef_)) if self._is_linear else len(svm.intercept_) for svm in self.models]
            )
        self._sources = self._find_sources()

    def is_of(self, estimators: Any) -> bool:
        """Whether nothing that it was made from has been replaced."""
        return _are_same(self.estimators, estimators) and _are_same(self._sources, self._find_sources())

    def transformed(self, X: Any) -> Any:
        return Pipeline(self._steps).transform(X) if self._steps else X

    def scores(self, X: Any) -> Floats:
        """A column for each function of each member."""
        first = self.models[0]
        if self._is_linear:
            self.joint.n_jobs = first.n_jobs
            return self.joint._scores(X)
        X = checked_rows(first, X, self.joint.kernel, reset=False)
        return self.joint.scores(X, thread_count(first.n_jobs) if count_rows(X) > 1 else 1)

    def responses(self, X: Any, method: str) -> list[np.ndarray]:
        by_model = np.split(self.scores(X), self.ends[:-1], axis=1)
        return [self._response(svm, scores, method) for svm, scores in zip(self.models, by_model, strict=True)]

    def completed(self, of_members: dict[int, np.ndarray], X: Any, method: str) -> list[np.ndarray]:
        return [
            of_members[k] if k in of_members else getattr(each, method)(X) for k, each in enumerate(self.estimators)
        ]

    def _response(self, svm: Any, scores: Floats, method: str) -> np.ndarray:
        if not hasattr(svm, "classes_"):
            return scores[:, 0]
        if self._is_linear:
            return svm.classes_.take(scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0)
        if method == "predict":
            return svm.classes_.take(choices_from_scores(svm._model(), scores))
        return probabilities_from_scores(svm._model(), scores, svm.probA_, svm.probB_, thread_count(svm.n_jobs))

    def _is_like(self, first: Any, steps: list[tuple[str, Any]], svm: Any) -> bool:
        has_same_steps = _are_same([step for _, step in steps], [step for _, step in self._steps])
        has_same_features = all(
            np.array_equal(getattr(svm, name, ()), getattr(first, name, ()))
            for name in ("n_features_in_", "feature_names_in_")
        )
        return type(svm) is type(first) and has_same_steps and has_same_features

    def _kernel_models(self) -> list[Any]:
        return [svm._model() for svm in self.models]

    def _find_sources(self) -> list[Any]:
        """The objects whose replacement would put the stack out of date."""
        if self._is_linear:
            states = [*map(vars, self.models)]
            sources = [*map(operator.itemgetter("coef_"), states), *map(operator.itemgetter("intercept_"), states)]
        else:
            sources = self._kernel_models()
        if self.members and type(self.estimators[self.members[0]]) is Pipeline:
            sources += [step for k in self.members for _, step in self.estimators[k].steps]
        return sources


def _stack_weights(models: list[Any]) -> Any:
    """One linear model with the weights of all. Theirs become views of its own, so that an edit of one reaches it."""
    if not all(type(svm.coef_) is np.ndarray and svm.coef_.shape[-1] == svm.n_features_in_ for svm in models):
        return None
    joint = copy.copy(models[0])
    counts = [len(np.atleast_2d(svm.coef_)) for svm in models]
    joint.coef_ = np.empty((sum(counts), joint.n_features_in_), order="F")
    joint.intercept_ = np.empty(sum(counts))
    first = 0
    for svm, count in zip(models, counts, strict=True):
        own = slice(first, first + count)
        joint.coef_[own] = svm.coef_
        joint.intercept_[own] = svm.intercept_
        svm.coef_ = joint.coef_[own].reshape(svm.coef_.shape)
        if np.ndim(svm.intercept_):
            svm.intercept_ = joint.intercept_[own]
        first += count
    return joint
