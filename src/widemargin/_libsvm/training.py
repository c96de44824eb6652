"""Training and cross-validation as svm-train does them."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._qp.solver import Options
from .._svm.formulations import Formulation
from .._svm.model import Model
from .._svm.one_vs_one import pair_classes
from .._svm.path import Path, Seed
from .._svm.probability import CERTAIN
from .._svm.report import Report
from .._svm.targets import Targets, class_targets, value_targets
from .._svm.training import Fit, Job, Trainer, train
from .._util.arrays import Floats, Indices
from .._util.threads import thread_count
from ..kernels._forms import AnyKernel
from ..kernels._names import resolve_kernel
from .flags import Parameters
from .model import CLASSIFIERS, KERNEL_TYPES, SVM_TYPES, LibsvmModel, from_model
from .precomputed import as_pairs, kernel_values, serial_numbers
from .prediction import prediction_table
from .probability import density_marks, laplace_scale
from .rows import Pairs, TextRows, is_label
from .summary import summary

_LAPLACE_FOLDS = 5


class LibsvmTrainer:
    """Fits models on all of the rows, or on folds. Classes are numbered in LIBSVM's order."""

    _labels: Indices | None
    _y: np.ndarray  # the targets, or each row's place among the labels

    def __init__(self, rows: TextRows, parameters: Parameters) -> None:
        self._rows, self._parameters, pairs = rows, parameters, rows.pairs
        self._svm_type = SVM_TYPES[parameters.svm_type]
        self._family = list(KERNEL_TYPES.values())[parameters.kernel_type]
        self._serials = serial_numbers(rows, pairs.width - 1) if self._family == "precomputed" else None
        if self._serials is None:
            self._first_index = int(0 not in pairs.indices)
            self._X = pairs.matrix(max(pairs.width - self._first_index, 1), self._first_index)
        else:
            self._X = kernel_values(rows, self._serials.max()).take(self._serials - 1, axis=1)
        self._default_gamma = 1 / max(pairs.width - 1, 1)
        self._labels, self._y = _classes(rows) if self._svm_type in CLASSIFIERS else (None, rows.y)
        self._class_weights = self._weights_by_label()

    def _weights_by_label(self) -> Floats:
        weights = np.ones(0 if self._labels is None else len(self._labels))
        for label, weight in self._parameters.weights:
            if self._svm_type != "c_svc":
                warnings.warn(f"-w{label:g} is ignored, since weights are only for -s 0.", stacklevel=1)
            elif label not in self._rows.y:
                warnings.warn(f"-w{label:g} is ignored, since no row has that label.", stacklevel=1)
            elif weight < 0:
                raise ValueError(f"The weight in -w{label:g} must not be negative, but is {weight:g}.")
            else:
                weights[self._labels == label] *= weight
        return weights

    def model(self, verbose: bool = False) -> tuple[LibsvmModel, Fit]:
        """The model of all the rows."""
        given = self._parameters
        rows = np.arange(len(self._y))
        kernel = self._kernel(given)
        options = _options(given, verbose=verbose)
        fit = self._constant(rows, kernel)
        if not fit:
            fit = train(self._X, kernel, options, Job(self._targets(rows, self._X, kernel), _formulation(given)))
        saved = self._saved(rows, fit)
        if message := fit.report.warning(options):
            warnings.warn(message, stacklevel=1)
        if self._parameters.probability and saved.is_regression:
            errors = self._y - self.held_out(min(_LAPLACE_FOLDS, len(self._y)))
            saved = replace(saved, probA=np.array([laplace_scale(errors)]))
        elif self._parameters.probability and self._labels is None:
            scores = fit.model.scores(self._X, thread_count(self._parameters.threads))
            saved = replace(saved, density_marks=density_marks(scores[:, 0]))
        return saved, fit

    @property
    def labels(self) -> Indices | None:
        """Of a classifier, in LIBSVM's order."""
        return self._labels

    def summary(self, fit: Fit) -> str:
        return summary(fit, self._parameters, self._y, self._class_weights)

    def held_out(self, folds: int, progress: Callable[[range], Iterable[int]] = iter) -> Floats:
        """Each row's prediction by a model that has not seen it."""
        (predicted,), (message,) = self.held_out_path(folds, [self._parameters], progress)
        if message:
            warnings.warn(message, stacklevel=1)
        return predicted

    def held_out_path(
        self,
        folds: int,
        path: list[Parameters],
        progress: Callable[[range], Iterable[int]] = iter,
        callback: Callable[[], None] | None = None,
        wants_scores: bool = False,
    ) -> tuple[Floats, list[str | None]]:
        """`held_out` for each of some parameters that differ only in p and in C, which rises for each p.

        With `wants_scores` there are two classes, and the result is a score that is positive for the first. Beside
        that, for each of the parameters, the warning of its first fold that is not certified.
        """
        messages: list[str | None] = [None for _ in path]
        predicted = np.empty((len(path), len(self._y)))
        threads = thread_count(path[0].threads)
        kernel = self._kernel(path[0])
        options = _options(path[0], callback=callback)
        seeds: dict[Any, Seed] = {}
        for training, held in self._folds(folds, progress):
            X = self._part(training, training)
            X_held = self._part(held, training)
            constant = self._constant(training, kernel)
            if not constant:
                targets = self._targets(training, X, kernel)
                fits = Path(Trainer(X, kernel, options), targets, training, len(self._y), seeds)
            for k, given in enumerate(path):
                if callback:  # which a short solve never calls
                    callback()
                if not constant and fits.repeats(_formulation(given)):
                    predicted[k, held] = predicted[k - 1, held]
                    continue
                fit = constant or fits.fit(_formulation(given), options, len(path) - k)
                messages[k] = messages[k] or fit.report.warning(options)
                if wants_scores:
                    table = fit.model.in_pair_signs(fit.model.scores(X_held, threads))
                else:
                    saved = self._saved(training, fit)
                    table = prediction_table(saved, fit.model, X_held, saved.probB is not None, threads)
                predicted[k, held] = table[:, 0]
        return predicted, messages

    def _folds(self, folds: int, progress: Callable[[range], Iterable[int]]) -> Iterator[tuple[Indices, Indices]]:
        """The training rows and the held rows of each. They are the same in every run."""
        count = len(self._y)
        if count < 2:
            raise ValueError("Cross-validation needs at least 2 rows.")
        if folds > count:
            warnings.warn(f"There are only {count} rows, so each is a fold.", stacklevel=1)
        order = np.random.default_rng(0).permutation(count)
        if self._labels is not None:
            order = order[np.argsort(self._y[order], kind="stable")]
        for fold in progress(range(min(folds, count))):
            yield np.delete(np.arange(count), order[fold::folds]), order[fold::folds]

    def _part(self, rows: Indices, training: Indices) -> Any:
        return self._X[rows] if self._serials is None else self._X[np.ix_(rows, training)]

    def _kernel(self, given: Parameters) -> AnyKernel:
        return resolve_kernel(self._family, self._X, given.gamma or self._default_gamma, given.degree, given.coef0)

    def _targets(self, rows: Indices, X: Any, kernel: AnyKernel) -> Targets:
        given = self._parameters
        weights = np.ones(len(rows))
        if self._labels is None:
            return value_targets(self._y[rows], weights)
        seed = 0 if given.probability else None
        return class_targets(X, kernel, _formulation(given), self._y[rows], weights, self._class_weights, seed)

    def _saved(self, rows: Indices, fit: Fit) -> LibsvmModel:
        model = fit.model.without_primal_weights()
        if self._serials is not None:
            vectors = as_pairs(self._serials[rows[model.support]])
        elif model is fit.model:
            vectors = self._rows.pairs[rows[model.support]]
        else:
            vectors = Pairs.of_matrix(model.vectors, self._first_index)
        return from_model(model, self._svm_type, vectors, self._labels, fit.sigmoids)

    def _constant(self, rows: Indices, kernel: AnyKernel) -> Fit | None:
        """If only one class has any weight among the rows, the model that always gives it."""
        if self._labels is None:
            return None
        y = self._y[rows]
        weighted_classes = np.flatnonzero(np.bincount(y, self._class_weights[y]))
        if len(weighted_classes) != 1:
            return None
        winner = weighted_classes[0]
        classes = len(self._labels)
        scores = np.where(pair_classes(classes)[0] == winner, 1.0, -1.0)
        intercepts = scores if classes > 1 else -np.ones(1)
        coefficients = np.empty((max(classes - 1, 1), 0))
        sizes = np.zeros(classes, np.int64)
        model = Model.from_pairs(kernel, np.empty(0, np.int64), None, sizes, coefficients, intercepts)
        sigmoids = np.array([np.zeros_like(scores), -CERTAIN * scores]) if self._parameters.probability else None
        return Fit(model, Report(np.zeros(len(intercepts), np.int64)), sigmoids)


def _formulation(given: Parameters) -> Formulation:
    return Formulation(given.svm_type, given.C, given.nu, given.p)


def _options(given: Parameters, **more: Any) -> Options:
    return Options(given.eps, -1, None, bool(given.shrinking), given.cache_size, given.threads, **more)


def _classes(rows: TextRows) -> tuple[Indices, Indices]:
    """The labels in order of first appearance, but +1 before -1, and the place of each row's among them."""
    found = list(dict.fromkeys(rows.y.tolist()))
    if not all(map(is_label, found)):
        row = int(is_label(rows.y).argmin())
        cause = f"the label {rows.y[row]} is not a 32-bit integer, as a class must be"
        raise rows.error(row, f"{cause}. For regression, use -s 3 or -s 4")
    labels = np.array([1, -1] if found == [-1, 1] else found, np.int64)
    if len(labels) == 1:
        message = f"Every row of {rows.path} has the label {labels[0]}, so the model always predicts it."
        warnings.warn(f"{message} For a one-class model, use -s 2.", stacklevel=1)
    order = labels.argsort()
    return labels, order[labels[order].searchsorted(rows.y)]
