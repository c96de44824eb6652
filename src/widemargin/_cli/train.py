"""`widemargin train`."""

import os
import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays import Floats, Indices
from .._libsvm_file.model import (
    CLASSIFIERS,
    KERNEL_TYPES,
    SVM_TYPES,
    LibsvmModel,
    as_serial_numbers,
    from_estimator,
    is_label,
)
from .._libsvm_file.model_text import write_model
from .._libsvm_file.text import Rows, fastest_form, read_rows
from .chances import density_marks
from .output import check_output, regression_scores, shows_progress, with_progress
from .precomputed import kernel_values, serial_numbers

_LAPLACE_FOLDS = 5


def train(arguments: Namespace) -> None:
    output = arguments.model or f"{os.path.basename(arguments.data)}.model"
    if not arguments.folds:
        check_output(output, arguments.data)
    job = _Job(arguments, read_rows(arguments.data))
    if arguments.folds:
        _cross_validate(job, arguments.folds)
        return
    estimator = job.fit(None, shows_progress(arguments.quiet))
    model = job.as_libsvm(estimator)
    if arguments.probability and job.svm_type == "one_class":
        model = replace(model, density_marks=density_marks(estimator.decision_function(job.X)))
    elif arguments.probability and job.labels is None:
        model = replace(model, probA=np.array([_laplace_scale(job.y - job.held_out(_LAPLACE_FOLDS))]))
    write_model(model, output)
    if not arguments.quiet:
        print(f"optimization finished, #iter = {np.sum(estimator.n_iter_)}")
        print(f"KKT violation = {estimator.kkt_violation_:g}, duality gap = {estimator.duality_gap_:g}")
        if len(model.rho) == 1:
            print(f"rho = {model.rho[0]:zf}")
        print(f"Total nSV = {len(estimator.support_)}")


class _Job:
    """The data and the flags as the estimators take them. Classes are numbered in LIBSVM's order."""

    labels: Indices | None
    y: np.ndarray  # the targets, or each row's place among the labels

    def __init__(self, arguments: Namespace, rows: Rows) -> None:
        self._arguments, self._rows = arguments, rows
        self.svm_type = list(SVM_TYPES)[arguments.svm_type]
        self._kernel = list(KERNEL_TYPES.values())[arguments.kernel_type]
        if rows.X.nnz == 0:
            raise ValueError(f"{arguments.data} has labels, but no index:value pairs.")
        self._serials = serial_numbers(rows, arguments.data) if self._kernel == "precomputed" else None
        if self._serials is None:
            self.X = fastest_form(rows.X)
        else:
            self.X = kernel_values(rows, arguments.data, self._serials.max()).take(self._serials - 1, axis=1)
        self.labels, self.y = _classes(rows, arguments.data) if self.svm_type in CLASSIFIERS else (None, rows.y)
        self._weights = self._row_weights()

    def _row_weights(self) -> Floats:
        weights = np.ones(len(self.y))
        for label, weight in self._arguments.weights:
            if weight < 0:
                raise ValueError(f"The weight in -w{label:g} must not be negative, but is {weight:g}.")
            if self.svm_type != "c_svc":
                warnings.warn(f"-w{label:g} is ignored, since weights are only for -s 0.", stacklevel=1)
            elif label not in self._rows.y:
                warnings.warn(f"-w{label:g} is ignored, since no row has that label.", stacklevel=1)
            else:
                weights[self._rows.y == label] *= weight
        return weights

    def _part(self, rows: Indices, training: Indices) -> Any:
        return self.X[rows] if self._serials is None else self.X[np.ix_(rows, training)]

    def fit(self, rows: Indices | None, verbose: bool = False) -> Any:
        """An estimator fitted on some of the rows, or on all."""
        estimator = SVM_TYPES[self.svm_type]()
        given = vars(self._arguments) | {
            "kernel": self._kernel,
            "gamma": self._arguments.gamma or 1 / max(self._rows.X.shape[1] - 1, 1),
            "shrinking": bool(self._arguments.shrinking),
            "probability": bool(self._arguments.probability),
            "n_jobs": self._arguments.threads,
            "random_state": 0,
            "verbose": verbose,
        }
        estimator.set_params(**{name: given[name] for name in estimator.get_params() if name in given})
        # As class weights, which unlike row weights leave the probabilities' priors alone.
        if self.svm_type == "c_svc":
            estimator.class_weight = dict(zip(self.y.tolist(), self._weights.tolist(), strict=True))
        if rows is None:
            return estimator.fit(self.X, self.y)
        return estimator.fit(self._part(rows, rows), self.y[rows])

    def as_libsvm(self, estimator: Any) -> LibsvmModel:
        support = estimator.support_
        vectors = self._rows.X[support] if self._serials is None else as_serial_numbers(self._serials[support])
        return from_estimator(estimator, vectors, self.labels)

    def held_out(self, folds: int) -> Floats:
        """Each row's prediction by a model that has not seen it. The folds are the same in every run."""
        count = len(self.y)
        if count < 2:
            raise ValueError("Cross-validation needs at least 2 rows.")
        if folds > count:
            warnings.warn(f"There are only {count} rows, so each is a fold.", stacklevel=1)
        order = np.random.default_rng(0).permutation(count)
        if self.labels is not None:
            order = order[np.argsort(self.y[order], kind="stable")]
        predicted = np.empty(count)
        for fold in with_progress(range(min(folds, count)), "fold", self._arguments.quiet):
            held = order[fold::folds]
            predicted[held] = self._predict(held, np.setdiff1d(order, held))
        return predicted

    def _predict(self, held: Indices, training: Indices) -> Any:
        if self.labels is not None and len(left := np.unique(self.y[training][self._weights[training] > 0])) == 1:
            return left[0]
        estimator, X = self.fit(training), self._part(held, training)
        if self.labels is not None and self._arguments.probability:
            return estimator.classes_[estimator.predict_proba(X).argmax(axis=1)]
        return estimator.predict(X)


def _classes(rows: Rows, path: str) -> tuple[Indices, Indices]:
    """The labels in order of first appearance, but +1 before -1, and the place of each row's among them."""
    if len(bad := np.flatnonzero(~is_label(rows.y))):
        raise ValueError(
            f"{path}, line {rows.line_numbers[bad[0]]}: the label {rows.y[bad[0]]} is not a 32-bit integer, as a "
            "class must be. For regression, use -s 3 or -s 4."
        )
    labels, first_rows, places = np.unique(rows.y.astype(np.int64), return_index=True, return_inverse=True)
    if len(labels) == 1:
        raise ValueError(f"Every row of {path} has the label {labels[0]}. For a one-class model, use -s 2.")
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else np.argsort(first_rows)
    return labels[order], np.argsort(order)[places]


def _cross_validate(job: _Job, folds: int) -> None:
    predicted = job.held_out(folds)
    if job.svm_type.endswith("svr"):
        error, correlation = regression_scores(predicted, job.y)
        print(f"Cross Validation Mean squared error = {error:g}")
        print(f"Cross Validation Squared correlation coefficient = {correlation:g}")
    else:
        print(f"Cross Validation Accuracy = {100 * np.mean(predicted == job.y):g}%")


def _laplace_scale(errors: Floats) -> float:
    """The mean absolute error, without errors beyond five standard deviations (Lin and Weng, 2004)."""
    sizes = np.abs(errors)
    return float(sizes[sizes <= 5 * np.sqrt(2) * sizes.mean()].mean())
