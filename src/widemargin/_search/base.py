"""What SVCCV and SVRCV share: the search, the refit, and prediction through the refitted model."""

import copy
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from joblib.parallel import get_active_backend, parallel_config
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import _num_samples, check_array, check_is_fitted

from .._base.estimator import BaseSVM
from .._base.parameters import KernelParameters
from .._base.validation import checked_targets, checked_weights, refuse_missing_labels
from .._util.arrays import Floats, Indices
from .._util.parameters import FLAG, NONE, RULES, Rule, check_parameters, either
from .._util.threads import thread_count
from ..kernels._forms import as_data, is_python_callable
from ..kernels._names import resolve_kernel
from .fitter import Fitter
from .folds import Data, Plan, Trial
from .gram import Grams, is_worth_storing
from .grid import GAMMA_FACTORS, MAX_EXTENSIONS, STEPS, Setting, candidates_of, extend, settings_of
from .metadata import Metadata, evaluate_one, route
from .preprocessing import chain, is_preprocessor, preprocess, transform
from .results import (
    choose_best,
    deciding_scores,
    out_of_fold,
    report_failures,
    require_a_success,
    require_metric,
    tabulate,
)
from .tasks import run_search

# For the out-of-fold scores, every trial's coefficients or outputs are kept, up to this many numbers in all. Failing
# that, the best is fitted on the folds again, unless there are so few candidates that all their outputs cost less.
_KEPT_NUMBERS = 2**22
_FEW_CANDIDATES = 4


def _grid_of(rule: Rule) -> Rule:
    def holds(values: Any) -> bool:
        is_sequence = isinstance(values, list | tuple | range) or getattr(values, "ndim", 0) == 1
        return is_sequence and len(values) > 0 and all(map(rule[1], values))

    return either(NONE, (f"a non-empty list in which each item is {rule[0]}", holds))


_RULES = RULES | {f"{name}s": _grid_of(RULES[name]) for name in STEPS}
_RULES["preprocessor"] = either(
    NONE, ("a transformer, with fit_transform and transform, or a sampler", is_preprocessor)
)
_RULES["param_grid"] = either(
    NONE, ("a dict of lists, or a list of those", lambda v: isinstance(v, dict | list | tuple))
)
_RULES["refit"] = either(FLAG, ("a metric's name", lambda value: isinstance(value, str)), ("a callable", callable))


def _has_parameters(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _indices(rows: Any, count: int, role: str) -> Indices:
    """One side of a fold, which may be a mask or a list."""
    indices = np.arange(count)[np.asarray(rows) if len(rows) else []]
    if len(indices) == 0:
        raise ValueError(f"cv gave a fold with no {role} rows.")
    return indices


def _with_outputs(trials: list[Trial], data: Data, plans: list[Plan], threads: int) -> list[Trial]:
    """One candidate's trials, and more for the folds whose outputs were not kept."""
    folds = [trial.fold for trial in trials if trial.outputs is None and trial.error is None]
    models = {trial.fold: trial.model for trial in trials if trial.model}
    plans = [replace(plan, scorer=None, needs_outputs=True, models=models) for plan in plans]
    with parallel_config("threading"):  # a cluster would be sent the data again
        return trials + (run_search(data, plans, [trials[0].candidate], folds, threads, False) if folds else [])


def refitted_has(method: str) -> Callable[["BaseSearch"], bool]:
    def check(search: "BaseSearch") -> bool:
        if not search.refit:
            raise AttributeError(f"{method} needs a refitted model, but refit=False.")
        return bool(getattr(getattr(search, "best_estimator_", None) or search._svm(), method))

    return check


class BaseSearch(KernelParameters):
    _model: ClassVar[type[BaseSVM]]
    # These requests stand for those of the SVM inside, which a user cannot reach.
    __metadata_request__fit: ClassVar = {"sample_weight": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    Cs: Any = None
    gammas: Any = None
    param_grid: Any = None
    preprocessor: Any = None
    cv: Any = 5
    scoring: Any = None
    refit: Any = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        first = self.preprocessor if hasattr(self.preprocessor, "__sklearn_tags__") else self._svm()
        tags.input_tags = get_tags(first).input_tags
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        """Where `fit` and `score` send their metadata, when scikit-learn's routing is enabled."""
        own = super().get_metadata_routing()
        svm = self._svm()
        with config_context(enable_metadata_routing=True):
            svm.set_fit_request(sample_weight=own.fit.requests["sample_weight"])
            svm.set_score_request(sample_weight=own.score.requests["sample_weight"])
        router = MetadataRouter(owner=type(self).__name__)
        router.add(svm=svm, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        scoring = MethodMapping()
        preprocessing = MethodMapping().add(caller="fit", callee="fit_transform")
        for caller in ("fit", "score"):
            scoring.add(caller=caller, callee="score")
            preprocessing.add(caller=caller, callee="transform")
        router.add(scorer=check_scoring(svm, self.scoring), method_mapping=scoring)
        return router.add(preprocessor=self.preprocessor, method_mapping=preprocessing)

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: Any = None, **params: Any
    ) -> Self:
        """Score every candidate on every fold, and refit the best. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            The rows, in any form that the preprocessor or else the kernel takes.
        y : array of shape (n_samples,)
            The labels or targets.
        sample_weight : array of shape (n_samples,), optional
            A factor on each row's C, and its weight in the score.
        groups : array of shape (n_samples,), optional
            For a splitter that keeps groups together.
        **params
            With metadata routing enabled, whatever the scorer, splitter or preprocessor requests. Without it,
            `preprocessor__name` goes to the preprocessor's fit as `name`.
        """
        check_parameters(type(self).__name__, self.__dict__, _RULES)
        scorer = check_scoring(self._svm(), self.scoring)
        metrics = list(self.scoring) if isinstance(self.scoring, list | tuple | set | dict) else []
        if len(metrics) > 1 and self.refit and not callable(self.refit):
            require_metric(self.refit, metrics)
        if sample_weight is not None:
            sample_weight = checked_weights(sample_weight, _num_samples(X))
        settings = [self._resolved(setting) for setting in settings_of(self.param_grid)]
        metadata = route(self, "fit", scorer, sample_weight=sample_weight, groups=groups, **params)
        data = self._split(X, y, metadata, [setting.search for setting in settings])
        self._complete_grids(settings, data)
        n_jobs = self.n_jobs or get_active_backend(prefer=None, require=None)[1]
        plans = self._plans(data, scorer, settings)

        trials: list[Trial] = []
        candidates: dict[Any, dict[str, Any]] = {}
        for extensions in range(MAX_EXTENSIONS + 1):
            new = [each for each in candidates_of(settings) if each not in candidates]
            candidates = {
                each: dict(sorted((settings[each.setting].chosen | each.parameters).items()))
                for each in candidates_of(settings)
            }
            trials += run_search(data, plans, new, range(len(data.folds)), n_jobs, bool(self.verbose))
            require_a_success(trials, candidates)
            results = tabulate(trials, candidates, len(data.folds))
            if extensions == MAX_EXTENSIONS:
                break
            has_grown = extend(settings, [*candidates], deciding_scores(results, self.refit))
            if not has_grown:
                break
        report_failures(trials, candidates)

        found = {"cv_results_": results, "n_splits_": len(data.folds), "scorer_": scorer}
        for name in STEPS:
            if values := [value for setting in settings for value in setting.grids.get(name, [])]:
                found[f"{name}s_"] = list(dict.fromkeys(values))
        found |= choose_best(results, self.refit)
        if "best_index_" in found:
            best = list(candidates)[found["best_index_"]]
            trials = [trial for trial in trials if trial.candidate == best]
            # A count from `parallel_config` may be a whole cluster's, and must not outlive its block.
            threads = self.n_jobs or min(thread_count(n_jobs), thread_count())
            found["oof_scores_"] = out_of_fold(_with_outputs(trials, data, plans, threads), data)
            if self.refit:
                search = settings[best.setting].search
                grams = plans[0].grams if is_python_callable(search.kernel) and search.preprocessor is None else None
                del plans  # and with them the matrices, whose memory the refit may need
                found |= search._refit(data, best.parameters, threads, grams)
        self.__dict__ = {name: value for name, value in self.__dict__.items() if not name.endswith("_")} | found
        return self

    def _resolved(self, setting: Setting) -> Setting:
        """The setting with its copy of the search, checked."""
        owner = type(self).__name__
        allowed = {*self._shared_parameters(), *self._default_grid([0.0]), "gamma", "preprocessor"}
        for name in (*setting.chosen, *setting.grids):
            if name.partition("__")[0] not in allowed:
                raise ValueError(f"param_grid has {name!r}, but {owner} can search only {sorted(allowed)}.")
            if name in STEPS and getattr(self, f"{name}s") is not None:
                raise ValueError(f"Both {name}s and param_grid give values of {name}. Leave one out.")
        search = copy.copy(self)
        if setting.chosen:  # nested parameters must not reach the user's objects
            parents = {name.partition("__")[0] for name in setting.chosen if "__" in name}
            values = {name: getattr(self, name, None) for name in parents} | setting.chosen
            for name in parents:
                if not _has_parameters(values[name]):
                    raise ValueError(f"param_grid sets a parameter of {name}, but {values[name]!r} has none.")
            search.set_params(**{name: clone(v) if _has_parameters(v) else v for name, v in values.items()})
            if search.preprocessor == "passthrough":
                search.preprocessor = None
        check_parameters(owner, vars(search) | {f"{name}s": grid for name, grid in setting.grids.items()}, _RULES)
        if (search.kernel == "precomputed") != (self.kernel == "precomputed"):
            raise ValueError("param_grid cannot change the kernel to or from 'precomputed', which takes another X.")
        return replace(setting, search=search)

    def _complete_grids(self, settings: list[Setting], data: Data) -> None:
        has_gammas = self.gammas is not None or any("gamma" in setting.grids for setting in settings)
        if has_gammas and all(callable(setting.search.kernel) for setting in settings):
            raise ValueError(
                f"gammas applies to a kernel given by name, and {settings[0].search.kernel!r} has its own parameters. "
                "Leave gammas out, and give those in param_grid, where their names begin with 'kernel__'."
            )
        defaults = self._default_grid(data.y)
        for setting in settings:
            kernel = setting.search.kernel
            grids = {}
            has_gamma = not callable(kernel) and kernel in GAMMA_FACTORS
            names = [*defaults, "gamma"] if has_gamma else [*defaults]
            for name in names:
                values = setting.grids.get(name, getattr(self, f"{name}s"))
                if values is None:
                    values = setting.search._default_gammas(data) if name == "gamma" else defaults[name]
                    setting.defaults += (name,)
                grids[name] = list(dict.fromkeys(value if isinstance(value, str) else float(value) for value in values))
            setting.grids = grids

    def _plans(self, data: Data, scorer: Any, settings: list[Setting]) -> list[Plan]:
        searches = [setting.search for setting in settings]
        candidates = candidates_of(settings)
        classes = 1 if data.classes is None else len(data.classes)
        by_pair = any(getattr(search, "decision_function_shape", None) == "ovo" for search in searches)
        width = 1 if classes <= 2 else math.comb(classes, 2) if by_pair else classes
        numbers = sum(max(len(test) * width, len(train) * classes) for train, test in data.folds)
        has_room = len(candidates) * numbers <= _KEPT_NUMBERS
        keeps_models = has_room and all(search.preprocessor is None for search in searches)
        needs_outputs = len(candidates) <= (1 if keeps_models else _FEW_CANDIDATES)
        gammas = {candidate.gamma for candidate in candidates}
        both_fit = 12 * len(data.y) ** 2 <= self.cache_size * 2**20  # a matrix, and half of one of distances
        grams = Grams(None if classes == 1 else np.asarray(data.y), both_fit and (len(gammas) > 1 or "scale" in gammas))
        is_default = self.scoring in (None, "accuracy" if classes > 1 else "r2")
        return [
            Plan(
                self._model,
                each._fold_parameters(),
                each.preprocessor,
                scorer,
                is_default,
                needs_outputs,
                has_room,
                grams,
            )
            for each in searches
        ]

    def _split(self, X: Any, y: Any, metadata: Metadata, searches: list[Self]) -> Data:
        refuse_missing_labels(y)
        if any(search.preprocessor is None and not callable(search.kernel) for search in searches):
            check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32], input_name="X", estimator=self)
        n = _num_samples(X)
        targets = self._checked_targets(checked_targets(self, y, n))
        # A Series is kept for its index, which a splitter, preprocessor or scorer may read.
        X, y = indexable(X, y if hasattr(y, "iloc") and y.ndim == 1 else targets)
        is_pairwise = get_tags(self).input_tags.pairwise
        if is_pairwise and np.shape(X) != (n, n):
            raise ValueError(f"A precomputed matrix must be square, but X has shape {np.shape(X)}.")
        splits = check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y, **metadata.splitter)
        folds = [(_indices(train, n, "training"), _indices(test, n, "test")) for train, test in splits]
        if not folds:
            raise ValueError("cv gave no folds. If it is a generator, it may have been used up: pass a list.")
        return Data(
            X,
            y,
            metadata._replace(splitter={}),
            folds,
            is_pairwise,
            np.unique(targets) if is_classifier(self) else None,
        )

    def _checked_targets(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _default_grid(self, y: Any) -> dict[str, Any]:
        """The values to try of each parameter but gamma."""
        raise NotImplementedError

    def _default_gammas(self, data: Data) -> Floats:
        X = as_data(preprocess(self.preprocessor, data.X, data.y, data.metadata).X, self.kernel)
        scaled: Any = resolve_kernel(self.kernel, X, "scale", 0, 0.0)
        return scaled.gamma * GAMMA_FACTORS[self.kernel]

    def _shared_parameters(self) -> dict[str, Any]:
        names = self._model().get_params(deep=False).keys() - {"n_jobs", "verbose"}
        return {name: value for name, value in self.__dict__.items() if name in names}

    def _fold_parameters(self) -> dict[str, Any]:
        return self._shared_parameters()

    def _svm(self, **parameters: Any) -> Any:
        return self._model(**self._shared_parameters(), **parameters)

    def _refit(self, data: Data, best: dict[str, Any], threads: int, grams: Grams | None) -> dict[str, Any]:
        began = time.perf_counter()
        training = preprocess(self.preprocessor, data.X, data.y, data.metadata)
        svm = clone(self._svm(**best, n_jobs=threads))
        if grams and is_worth_storing(svm.kernel, data.X, self.cache_size, 1, 1):
            fitter = Fitter(svm, data.X, np.asarray(data.y), training.weights)
            options = svm._options()
            fit = fitter.fit(svm, options, None, grams.fold(fitter.kernel, data.X, None, fitter.keeps_order, 1))
            fitter.fitted(svm, fit)
            if message := fit.report.warning(options):
                warnings.warn(message, ConvergenceWarning, stacklevel=3)
        else:
            svm.fit(training.X, training.y, training.weights)
        model = chain(training.steps, svm.set_params(n_jobs=self.n_jobs))
        names = [name for name in ("classes_", "n_features_in_", "feature_names_in_") if hasattr(model, name)]
        found = {name: getattr(model, name) for name in names}
        return found | {"best_estimator_": model, "n_iter_": svm.n_iter_, "refit_time_": time.perf_counter() - began}

    def _refitted(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    @available_if(refitted_has("predict"))
    def predict(self, X: Any) -> Floats:
        """The refitted model's prediction for each row of X."""
        return self._refitted().predict(X)

    @available_if(refitted_has("score"))
    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any) -> float:
        """The refitted model's score on X and y, by the metric that chose it. Metadata is routed as in `fit`."""
        model = self._refitted()
        metadata = route(self, "score", self.scorer_, sample_weight=sample_weight, **params)
        if isinstance(model, Pipeline):
            model, X = model[-1], transform(model.steps[:-1], X, metadata.transform)
        return evaluate_one(self.scorer_, self.refit, model, X, y, metadata.scorer)
