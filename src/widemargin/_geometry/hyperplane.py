"""One hyperplane of a fitted model: the whole of a model with one output, or a pair of a multiclass one."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._base.estimator import BaseSVM
from .._base.validation import checked_rows
from .._linear import BaseLinearSVM
from .._native.threads import thread_count
from .._subgradient import SubgradientSVC
from .._svm.model import Model
from .._util.arrays import Floats, Indices, as_dense, count_rows, stored_values, take_rows
from ..kernels import Kernel, Linear
from ..kernels._gram import check_gram

Task: TypeAlias = Literal["classification", "regression", "novelty"]


def final_step(model: Any, X: Any) -> tuple[Any, Any]:
    """The estimator inside any fitted pipelines and searches, and X, unless it is None, as it reaches that one."""
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            # A sampler acts only on training rows.
            if X is not None and step not in (None, "passthrough") and not hasattr(step, "fit_resample"):
                X = step.transform(X)
        return final_step(model[-1], X)
    return final_step(model.best_estimator_, X) if hasattr(model, "best_estimator_") else (model, X)


def unwrap(model: Any, X: Any) -> tuple[Any, Any]:
    """`final_step`, where that must be an SVM."""
    model, X = final_step(model, X)
    if not isinstance(model, BaseSVM | BaseLinearSVM | SubgradientSVC):
        check_is_fitted(model)
        raise TypeError(
            "Expected one of widemargin's estimators, or a pipeline or refitted search that ends in one, but "
            f"got {type(model).__module__}.{type(model).__name__}. from_sklearn converts a model of scikit-learn's."
        )
    return model, X


def validated(estimator: Any, X: Any) -> Any:
    """X as the fitted estimator's own `predict` would take it."""
    return checked_rows(estimator, X, getattr(estimator, "kernel_", None), reset=False)


def has_training_record(estimator: Any) -> bool:
    """False for a model read from a LIBSVM file, whose C, nu, epsilon and row numbers are stand-ins."""
    return hasattr(estimator, "n_iter_")


def is_compressed(estimator: Any) -> bool:
    return hasattr(estimator, "compression_")


def task_of(estimator: Any) -> Task:
    if is_classifier(estimator):
        return "classification"
    return "regression" if is_regressor(estimator) else "novelty"


def class_indices(estimator: Any, labels: Any, name: str) -> Indices:
    """The place of each label in `classes_`."""
    places = {label: place for place, label in enumerate(estimator.classes_.tolist())}
    try:
        return np.array([places[label] for label in labels], np.int64)
    except KeyError as error:
        raise ValueError(f"{name} holds {error.args[0]!r}, but the model's classes are {list(places)}.") from None


@dataclass(frozen=True, eq=False)
class Hyperplane:
    """f(x) = <w, phi(x)> + bias. Every X here has been through `validated`."""

    w: Model  # with one output and no intercept
    bias: float
    classes: tuple[int, int] | None  # places in `classes_`; f is positive for the second
    threads: int

    @classmethod
    def of(cls, estimator: Any, pair: Any) -> "Hyperplane":
        check_is_fitted(estimator)
        if isinstance(estimator, BaseSVM):
            classes = _chosen_classes(estimator, pair)
            f = estimator._model().one_output(classes)
        else:
            f, classes = _from_weights(estimator, pair)
        return cls(replace(f, intercepts=np.zeros(1)), float(f.intercepts[0]), classes, thread_count(estimator.n_jobs))

    def project(self, X: Any) -> Floats:
        """<w, phi(x)> for each row."""
        return self.w.scores(X, self.threads)[:, 0]

    def is_trained_on(self, estimator: Any, X: Any) -> bool:
        """Whether X has as many rows as `fit` had, with the support vectors where they stood then."""
        w = self.w
        if not isinstance(estimator, BaseSVM) or not has_training_record(estimator) or is_compressed(estimator):
            return False
        if count_rows(X) != estimator.shape_fit_[0]:
            return False
        if len(w.support) == 0:
            return True
        if isinstance(w.kernel, str):
            return X.shape[0] == X.shape[1] and check_gram(w.kernel, X).symmetric
        # By their projections, since a callable's objects need not be comparable.
        given, own = self.project(take_rows(X, w.support)), self.project(w.vectors)
        return bool(np.abs(given - own).max() <= 1e-6 * np.abs(own).max())

    def norm(self, X: Any) -> tuple[float, str | None]:
        """|w|, or NaN and the reason. Only a precomputed kernel needs X to be the training data."""
        w = self.w
        b = self.w.coefficients[0]
        known_valid = isinstance(w.kernel, Kernel) and w.kernel.is_always_valid()
        reason = None if known_valid else self._why_invalid(X)
        if reason:
            return math.nan, reason
        if len(b) == 0:
            return 0.0, None
        if isinstance(w.kernel, Linear):
            return float(np.linalg.norm(stored_values(w.weights))), None
        terms = b * (self.project(X)[w.support] if w.vectors is None else self.project(w.vectors))
        square = float(terms.sum())
        if not known_valid and square < -1e-6 * np.abs(terms).sum():
            return math.nan, _no_geometry(f"indefinite (|w|^2 comes to {square:.3g})")
        return math.sqrt(max(square, 0.0)), None

    def _why_invalid(self, X: Any) -> str | None:
        has_vectors = self.w.vectors is not None and len(self.w.support) > 0
        for rows in (X, self.w.vectors) if has_vectors else (X,):
            check = check_gram(self.w.kernel, rows)
            if not check.symmetric:
                return _no_geometry(f"not symmetric (two values differ by {check.asymmetry:.3g})")
            if not check.positive_semidefinite:
                return _no_geometry(f"indefinite (an eigenvalue on a sample is {check.smallest_eigenvalue:.3g})")
        return None


def _from_weights(estimator: Any, pair: Any) -> tuple[Model, tuple[int, int] | None]:
    """A linear model's w as an expansion of one vector, which is no training row, and the classes that it parts."""
    coef = np.atleast_2d(as_dense(estimator.coef_))
    if len(coef) > 1 and getattr(estimator, "multi_class", "ovr") == "ovr":
        raise ValueError(
            f"A multiclass {type(estimator).__name__} is one-vs-rest, so a pair of classes has no margin. For one "
            "class against the rest, fit it to y == label."
        )
    classes = _chosen_classes(estimator, pair)
    signs = np.zeros(len(coef))
    if classes and len(coef) > 1:
        signs[list(classes)] = -1, 1
    else:
        signs[0] = -1 if classes == (1, 0) else 1
    w = signs[None] @ coef
    bias = np.array([(signs * estimator.intercept_).sum()])
    support = np.zeros(1, np.int64)
    sizes = np.ones(1, np.int64)
    return Model(Linear(), support, w, sizes, np.ones((1, 1)), bias, balanced=False), classes


def _no_geometry(fault: str) -> str:
    return f"The kernel is {fault}, so there is no feature space to measure lengths in, and no primal problem."


def _chosen_classes(estimator: Any, pair: Any) -> tuple[int, int] | None:
    if task_of(estimator) != "classification":
        if pair is not None:
            raise ValueError(f"pair chooses two classes, and {type(estimator).__name__} has none.")
        return None
    labels = estimator.classes_.tolist()
    if pair is None:
        if len(labels) > 2:
            raise ValueError(
                f"The model has {len(labels)} classes, and a margin for each pair of them. "
                f"Choose one, as in pair={tuple(labels[:2])}."
            )
        return 0, 1
    places = class_indices(estimator, pair, "pair").tolist() if np.ndim(pair) == 1 else []
    if len(places) != 2 or places[0] == places[1]:
        raise ValueError(f"pair must be two different classes, but is {pair!r}.")
    return places[0], places[1]
