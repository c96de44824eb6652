"""What SVCCV and SVRCV share: the search, the refit, and prediction through the refitted model."""

import time
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from joblib.parallel import get_active_backend
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import clone, is_classifier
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
from ..kernels._forms import as_data
from ..kernels._names import resolve_kernel
from .folds import Data, Plan, run_search
from .metadata import Metadata, evaluate_one, route
from .results import choose_best, report_failures, require_metric, tabulate

# Multiples of gamma="scale". Above it, a polynomial's values explode and a sigmoid's saturate.
_GAMMA_FACTORS = {"poly": 4.0 ** np.arange(-2, 1), "sigmoid": 4.0 ** np.arange(-3, 1)}
_GAMMA_FACTORS |= dict.fromkeys(["rbf", "laplacian", "chi2"], 4.0 ** np.arange(-3, 3))
_SEARCHED = ("C", "gamma", "epsilon")


def _grid_of(rule: Rule) -> Rule:
    def holds(values: Any) -> bool:
        is_sequence = isinstance(values, list | tuple | range) or getattr(values, "ndim", 0) == 1
        return is_sequence and len(values) > 0 and all(map(rule[1], values))

    return either(NONE, (f"a non-empty list in which each item is {rule[0]}", holds))


def _is_transformer(value: Any) -> bool:
    return not isinstance(value, type) and hasattr(value, "fit_transform") and hasattr(value, "transform")


_RULES = RULES | {f"{name}s": _grid_of(RULES[name]) for name in _SEARCHED}
_RULES["preprocessor"] = either(NONE, ("a transformer, with fit_transform and transform", _is_transformer))
_RULES["refit"] = either(FLAG, ("a metric's name", lambda value: isinstance(value, str)), ("a callable", callable))


def _indices(rows: Any, count: int, role: str) -> Indices:
    """One side of a fold, which may be a mask or a list."""
    indices = np.arange(count)[np.asarray(rows) if len(rows) else []]
    if len(indices) == 0:
        raise ValueError(f"cv gave a fold with no {role} rows.")
    return indices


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
        own, svm = super().get_metadata_routing(), self._svm()
        with config_context(enable_metadata_routing=True):
            svm.set_fit_request(sample_weight=own.fit.requests["sample_weight"])
            svm.set_score_request(sample_weight=own.score.requests["sample_weight"])
        router = MetadataRouter(owner=type(self).__name__)
        router.add(svm=svm, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        scoring, preprocessing = MethodMapping(), MethodMapping().add(caller="fit", callee="fit_transform")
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
        data = self._split(X, y, route(self, "fit", scorer, sample_weight=sample_weight, groups=groups, **params))
        grid = self._default_grid(data.y) | self._gamma_grid(data)
        for name in grid:
            given = getattr(self, f"{name}s")
            values = grid[name] if given is None else given
            grid[name] = list(dict.fromkeys(value if isinstance(value, str) else float(value) for value in values))

        epsilons = [{"epsilon": epsilon} for epsilon in sorted(grid.get("epsilon", []), reverse=True)] or [{}]
        gammas = [{"gamma": gamma} for gamma in grid.get("gamma", [])] or [{}]
        plan = Plan(self._model, self._fold_parameters(), self.preprocessor, scorer, sorted(grid["C"]), epsilons)
        n_jobs = self.n_jobs or get_active_backend(prefer=None, require=None)[1]
        trials = run_search(data, plan, gammas, n_jobs, bool(self.verbose))
        report_failures(trials)
        results = tabulate(trials, grid, len(data.folds))

        found = {"cv_results_": results, "n_splits_": len(data.folds), "scorer_": scorer}
        found |= {f"{name}s_": values for name, values in grid.items()} | choose_best(results, self.refit)
        if self.refit:
            found |= self._refit(data, found["best_params_"], n_jobs)
        self.__dict__ = {name: value for name, value in self.__dict__.items() if not name.endswith("_")} | found
        return self

    def _split(self, X: Any, y: Any, metadata: Metadata) -> Data:
        refuse_missing_labels(y)
        if self.preprocessor is None and not callable(self.kernel):
            check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32], input_name="X", estimator=self)
        targets = self._checked_targets(checked_targets(self, y, n := _num_samples(X)))
        # A Series is kept for its index, which a splitter, preprocessor or scorer may read.
        X, y = indexable(X, y if hasattr(y, "iloc") and y.ndim == 1 else targets)
        is_pairwise = get_tags(self).input_tags.pairwise
        if is_pairwise and np.shape(X) != (n, n):
            raise ValueError(f"A precomputed matrix must be square, but X has shape {np.shape(X)}.")
        splits = check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y, **metadata.splitter)
        folds = [(_indices(train, n, "training"), _indices(test, n, "test")) for train, test in splits]
        if not folds:
            raise ValueError("cv gave no folds. If it is a generator, it may have been used up: pass a list.")
        return Data(X, y, metadata._replace(splitter={}), folds, is_pairwise)

    def _checked_targets(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _default_grid(self, y: Any) -> dict[str, Any]:
        """The values to try of each parameter but gamma."""
        raise NotImplementedError

    def _gamma_grid(self, data: Data) -> dict[str, Any]:
        if callable(self.kernel) and self.gammas is not None:
            raise ValueError(
                f"gammas applies to a kernel given by name, and {self.kernel!r} has its own "
                "parameters. Leave gammas out, or search those parameters with GridSearchCV."
            )
        if callable(self.kernel) or self.kernel not in _GAMMA_FACTORS:
            return {}
        if self.gammas is not None:
            return {"gamma": self.gammas}
        scaled: Any = resolve_kernel(self.kernel, as_data(self._preprocess(data)[1], self.kernel), "scale", 0, 0.0)
        return {"gamma": scaled.gamma * _GAMMA_FACTORS[self.kernel]}

    def _shared_parameters(self) -> dict[str, Any]:
        names = self._model().get_params(deep=False).keys() - {"n_jobs", "verbose"}
        return {name: value for name, value in self.__dict__.items() if name in names}

    def _fold_parameters(self) -> dict[str, Any]:
        return self._shared_parameters()

    def _svm(self, **parameters: Any) -> Any:
        return self._model(**self._shared_parameters(), **parameters)

    def _preprocess(self, data: Data) -> tuple[Any, Any]:
        """A preprocessor that is fitted on all the rows, and what it makes of them."""
        if self.preprocessor is None:
            return None, data.X
        preprocessor = clone(self.preprocessor)
        return preprocessor, preprocessor.fit_transform(data.X, data.y, **data.metadata.fit_transform)

    def _refit(self, data: Data, best: dict[str, Any], n_jobs: int | None) -> dict[str, Any]:
        began = time.perf_counter()
        preprocessor, X = self._preprocess(data)
        # A count from `parallel_config` may be a whole cluster's, and must not outlive its block.
        svm = clone(self._svm(**best, n_jobs=self.n_jobs or min(thread_count(n_jobs), thread_count())))
        svm.fit(X, data.y, **data.metadata.svm).set_params(n_jobs=self.n_jobs)
        model = svm if preprocessor is None else Pipeline([("preprocessor", preprocessor), ("svm", svm)])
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
            model, X = model[-1], model[0].transform(X, **metadata.transform)
        return evaluate_one(self.scorer_, self.refit, model, X, y, metadata.scorer)
