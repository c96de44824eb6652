"""Fitting the models of many labels or targets together: on one prepared kernel, or in the same passes over X."""

import copy
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from .._base.validation import checked_features, checked_weights, stock_refusal
from .._linear import BaseLinearSVM
from .._native.threads import thread_count
from .._svm.linear import LinearProblem, as_unchecked_matrix, fit_linear
from .._svm.training import Job, Trainer
from .._util.arrays import Floats, count_rows
from .._util.parameters import RULES, check_parameters
from .pipelines import MODELS, ignores_labels, parts_of

# Models are solved in batches of about this many rows in all, which bounds the memory of their targets. A batch is a
# multiple of the most that coordinate descent puts in the lanes of its vectors.
_BATCH_ROWS = 2**21
_LANES = 16


class JointFit:
    """Takes the columns of y one by one from scikit-learn's own loop, and solves them a batch at a time."""

    def __init__(self, template: Any, n_jobs: int | None) -> None:
        self.template = template
        self._svm = parts_of(template)[1]
        self._n_jobs = n_jobs
        self._transformers: list[tuple[str, Any]] = []
        self._solver: _KernelModels | _LinearModels | None = None
        self._waiting: list[tuple[Any, Any]] = []  # unfitted models, with their targets
        self._warnings: list[str] = []

    @classmethod
    def around(cls, wrapper: Any, params: dict[str, Any]) -> Self | None:
        """None unless the wrapper's models can be fitted together, with these arguments."""
        steps, svm = parts_of(wrapper.estimator)
        if type(svm) not in MODELS or not ignores_labels(steps):
            return None
        has_metadata = any(value is not None for value in params.values())
        # A time limit and a progress bar are each model's own, and a cluster's backend is there to be used.
        is_local = type(get_active_backend()[0]).__module__ == "joblib._parallel_backends"
        if svm.max_time is not None or svm.verbose or not is_local or (svm is not wrapper.estimator and has_metadata):
            return None
        return cls(wrapper.estimator, wrapper.n_jobs)

    def stand_in(self) -> "_StandIn":
        return _StandIn(self)

    def add(self, X: Any, y: Any, sample_weight: Any) -> Any:
        """The model of one column, which is fitted by the time that `finish` returns."""
        if self._solver is None:
            self._solver = self._prepare(X, sample_weight)
        if len(self._waiting) == _LANES * max(1, _BATCH_ROWS // (_LANES * len(y))):
            self._solve_waiting(is_last=False)
        svm = clone(self._svm)
        self._waiting.append((svm, y))
        if self._svm is self.template:
            return svm
        pipeline = copy.copy(self.template)
        pipeline.steps = [*self._transformers, (self.template.steps[-1][0], svm)]
        return pipeline

    def finish(self, estimators: list[Any]) -> list[Any]:
        """The models in place of their stand-ins."""
        if self._waiting:
            self._solve_waiting(is_last=True)
        for message in self._warnings:
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return [each.model if isinstance(each, _StandIn) else each for each in estimators]

    def _prepare(self, X: Any, sample_weight: Any) -> "_KernelModels | _LinearModels":
        svm = clone(self._svm)
        check_parameters(type(svm).__name__, vars(svm), getattr(svm, "_rules", RULES))
        if svm.n_jobs is not None:
            own = thread_count(svm.n_jobs)
            svm.n_jobs = max(own, min(own * thread_count(self._n_jobs or 1), thread_count()))
        if parts_of(self.template)[0]:
            transformers = Pipeline(clone(self.template).steps[:-1])
            X = transformers.fit_transform(X)
            self._transformers = transformers.steps
        return (_LinearModels if isinstance(svm, BaseLinearSVM) else _KernelModels)(svm, X, sample_weight)

    def _solve_waiting(self, is_last: bool) -> None:
        assert self._solver is not None
        self._warnings += filter(None, self._solver.fit(self._waiting, is_last))
        self._waiting = []


class _StandIn(BaseEstimator):
    """Looks like the template to scikit-learn's loop, whose clones of it hand their columns to the joint fit."""

    def __init__(self, joint: JointFit) -> None:
        self.joint = joint
        self.model: Any = None

    def __sklearn_clone__(self) -> "_StandIn":
        return _StandIn(self.joint)

    def get_metadata_routing(self) -> Any:
        return self.joint.template.get_metadata_routing()

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.model = self.joint.add(X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Any:
        return self.model.predict(X)


def _copy_form_of_rows(source: Any, svm: Any) -> None:
    names = vars(source).keys() & {"n_features_in_", "feature_names_in_", "shape_fit_"}
    vars(svm).update({name: getattr(source, name) for name in names})


class _KernelModels:
    def __init__(self, svm: Any, X: Any, sample_weight: Any) -> None:
        self._svm = svm
        self._X, self._kernel = svm._rows_and_kernel(X)
        self._weights = checked_weights(sample_weight, count_rows(self._X))
        self._trainer = Trainer(self._X, self._kernel, svm._options())

    def fit(self, batch: list[tuple[Any, Any]], is_last: bool) -> list[str | None]:
        """Fits each model to its targets, and returns what to warn of."""
        jobs = [Job(svm._targets(self._X, self._kernel, y, self._weights), svm._formulation()) for svm, y in batch]
        fits = self._trainer.fit(jobs, len(jobs) * (1 if is_last else 2))
        for (svm, _), fit in zip(batch, fits, strict=True):
            _copy_form_of_rows(self._svm, svm)
            svm._record(fit)
            if hasattr(svm.kernel_, "terms"):  # an edit of one model's kernel must not reach the others
                svm.kernel_ = copy.deepcopy(svm.kernel_)
        return [fit.warning for fit in fits]


class _LinearModels:
    def __init__(self, svm: Any, X: Any, sample_weight: Any) -> None:
        self._svm = svm
        self._objective = svm._objective()
        self._given = checked_features(svm, X, reset=True)
        with stock_refusal(svm, self._given):
            self._X = as_unchecked_matrix(self._given)
            self._weights = checked_weights(sample_weight, self._X.shape[0])

    def fit(self, batch: list[tuple[Any, Any]], is_last: bool) -> list[str | None]:
        """As `_KernelModels.fit`. A model with more than two classes fills the lanes by itself."""
        options = self._svm._options()
        objective = self._objective
        with stock_refusal(self._svm, self._given):
            problems = [svm._checked_problem(y, self._weights) for svm, y in batch]
            joined = [k for k, each in enumerate(problems) if each.models == 1 and not objective.crammer_singer]
            fits = {}
            if joined:
                problem = self._joined([batch[k][0] for k in joined], [problems[k] for k in joined])
                together = fit_linear(self._X, problem, objective, options, None)
                fits = {k: together.of_model(m) for m, k in enumerate(joined)}
            for k, (svm, _) in enumerate(batch):
                if k not in fits:
                    fits[k] = fit_linear(self._X, problems[k], objective, options, None)
                _copy_form_of_rows(self._svm, svm)
                svm._adopt(fits[k], objective)
        return [fit.warning(options) for fit in fits.values()]

    def _joined(self, models: list[Any], problems: list[LinearProblem]) -> LinearProblem:
        targets: Floats = np.array([each.p for each in problems])
        if not is_classifier(self._svm):
            return replace(problems[0], targets=targets)
        rest, own = np.maximum([svm.class_weight_ for svm in models], 0).T.copy()
        lower = -float(self._svm.C) * self._weights
        return LinearProblem(problems[0].p, lower, np.zeros(len(lower)), 0.0, None, own, targets, rest)
