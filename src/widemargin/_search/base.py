"""What the searches share: their parameters, the refit, and prediction through the refitted model."""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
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

from .._base.parameters import DeclaredParameters
from .._base.validation import checked_targets, checked_weights, encode_labels, refuse_missing_labels
from .._native.threads import thread_count
from .._util.arrays import Floats, as_vector
from .._util.parameters import FLAG, NONE, RULES, Rule, check_parameters, either, one_of
from .fitter import Fitter
from .folds import Data, Plan
from .gram import fit_from_gram
from .grid import STEPS, Setting, settings_of
from .metadata import Metadata, evaluate_one, require_metric, route
from .preprocessing import chain, is_preprocessor, preprocess, transform
from .results import choose_best, report_failures
from .rounds import Rounds
from .scoring import Scoring
from .splits import checked_split, sample_of, with_blocks

# The most blocks that a race cuts a fold's test rows into. More give a sharper test, but a scorer other than the
# default one is called for each.
_DEFAULT_SCORE_BLOCKS, _SCORER_BLOCKS = 32, 8


def _grid_of(rule: Rule) -> Rule:
    def holds(values: Any) -> bool:
        is_sequence = isinstance(values, list | tuple | range) or getattr(values, "ndim", 0) == 1
        return is_sequence and len(values) > 0 and all(map(rule[1], values))

    return either(NONE, (f"a non-empty list in which each item is {rule[0]}", holds))


def search_rules(of_model: dict[str, Rule]) -> dict[str, Rule]:
    return of_model | {
        **{f"{name}s": _grid_of(of_model[name]) for name in STEPS},
        "preprocessor": either(
            NONE, ("a transformer, with fit_transform and transform, or a sampler", is_preprocessor)
        ),
        "param_grid": either(
            NONE, ("a dict of lists, or a list of those", lambda v: isinstance(v, dict | list | tuple))
        ),
        "refit": either(FLAG, ("a metric's name", lambda value: isinstance(value, str)), ("a callable", callable)),
        "race": either(FLAG, one_of("auto")),
    }


def _has_parameters(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def refitted_has(method: str) -> Callable[["BaseSearch"], bool]:
    def check(search: "BaseSearch") -> bool:
        if not search.refit:
            raise AttributeError(f"{method} needs a refitted model, but refit=False.")
        return bool(getattr(getattr(search, "best_estimator_", None) or search._svm(), method))

    return check


class BaseSearch(DeclaredParameters):
    _model: ClassVar[type]
    _fitter: ClassVar[type[Fitter]]
    _certificate: ClassVar[str]  # the column of `cv_results_` that has the fits' worst
    _rules: ClassVar[dict[str, Rule]] = search_rules(RULES)
    _grids: ClassVar[tuple[str, ...]]  # the parameters that have grids of their own
    # These requests stand for those of the SVM inside, which a user cannot reach.
    __metadata_request__fit: ClassVar = {"sample_weight": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    Cs: Any = None
    param_grid: Any = None
    preprocessor: Any = None
    cv: Any = 5
    scoring: Any = None
    refit: Any = True
    race: bool | str = "auto"
    n_jobs: int | None = None
    verbose: bool | int = False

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
        """Score the candidates on the folds, and refit the best. If this fails, the estimator stays as it was.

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
        check_parameters(type(self).__name__, self.__dict__, self._rules)
        scorer = check_scoring(self._svm(), self.scoring)
        metrics = list(self.scoring) if isinstance(self.scoring, list | tuple | set | dict) else []
        if len(metrics) > 1 and self.refit and not callable(self.refit):
            require_metric(self.refit, metrics)
        if sample_weight is not None:
            sample_weight = checked_weights(sample_weight, _num_samples(X))
        settings = [self._resolved(setting) for setting in settings_of(self.param_grid)]
        metadata = route(self, "fit", scorer, sample_weight=sample_weight, groups=groups, **params)
        is_race = self._is_race(metrics)
        scoring = Scoring(scorer, self.scoring in (None, "accuracy" if is_classifier(self) else "r2"), self.refit)
        data = self._split(X, y, metadata, [setting.search for setting in settings], scoring, is_race)
        self._complete_grids(settings, data)
        n_jobs = self.n_jobs or get_active_backend(prefer=None, require=None)[1]

        gram = self._gram_matrix(settings, data, scoring)
        plans = [setting.search._plan(scoring, gram is not None) for setting in settings]
        on_folds = data if gram is None else replace(data, X=gram, is_pairwise=True)
        rounds = Rounds(on_folds, settings, plans, is_race, self._certificate, self.refit)
        results = rounds.run(n_jobs, bool(self.verbose))
        report_failures(rounds.trials, rounds.candidates, self._certificate)

        found = {"cv_results_": results, "n_splits_": len(data.folds), "scorer_": scorer}
        for name in STEPS:
            if values := [value for setting in settings for value in setting.grids.get(name, [])]:
                found[f"{name}s_"] = list(dict.fromkeys(values))
        found |= choose_best(results, self.refit)
        if "best_index_" in found:
            best = list(rounds.candidates)[found["best_index_"]]
            # A count from `parallel_config` may be a whole cluster's, and must not outlive its block.
            threads = self.n_jobs or min(thread_count(n_jobs), thread_count())
            found["oof_scores_"] = rounds.out_of_fold_scores(best, threads)
            if self.refit:
                found |= settings[best.setting].search._refit(data, best.parameters, threads, gram)
        self.__dict__ = {name: value for name, value in self.__dict__.items() if not name.endswith("_")} | found
        return self

    def _is_race(self, metrics: list[str]) -> bool:
        if self.race != "auto":
            return bool(self.race)
        has_given_grid = self.param_grid is not None or any(
            getattr(self, f"{name}s") is not None for name in self._grids
        )
        # Whoever chooses by a rule of their own needs every candidate's scores.
        is_chosen_by_user = callable(self.refit) or (len(metrics) > 1 and not self.refit)
        return not (has_given_grid or is_chosen_by_user)

    def _resolved(self, setting: Setting) -> Setting:
        """The setting with its copy of the search, checked."""
        owner = type(self).__name__
        allowed = {*self._shared_parameters(), *self._grids, "preprocessor"}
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
        check_parameters(owner, vars(search) | {f"{name}s": grid for name, grid in setting.grids.items()}, self._rules)
        return replace(setting, search=search)

    def _complete_grids(self, settings: list[Setting], data: Data) -> None:
        for setting in settings:
            grids = {}
            for name in setting.search._searched():
                values = setting.grids.get(name, getattr(self, f"{name}s"))
                if values is None:
                    values = setting.search._default_grid(name, data)
                    setting.defaults += (name,)
                grids[name] = list(dict.fromkeys(value if isinstance(value, str) else float(value) for value in values))
            setting.grids = grids

    def _searched(self) -> Sequence[str]:
        """Those of `_grids` that the model reads."""
        return self._grids

    def _default_grid(self, name: str, data: Data) -> Floats:
        raise NotImplementedError

    def _gram_matrix(self, settings: list[Setting], data: Data, scoring: Scoring) -> Floats | None:
        """The kernel's values among all the rows, if the fits are to read those in place of the rows."""
        return None

    def _plan(self, scoring: Scoring, reads_gram: bool) -> Plan:
        parameters = self._fold_parameters() | ({"kernel": "precomputed"} if reads_gram else {})
        return Plan(self._model, self._fitter, parameters, self.preprocessor, scoring)

    def _split(self, X: Any, y: Any, metadata: Metadata, searches: list[Self], scoring: Scoring, is_race: bool) -> Data:
        refuse_missing_labels(y)
        if any(each.preprocessor is None and not callable(getattr(each, "kernel", None)) for each in searches):
            check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32], input_name="X", estimator=self)
        n = _num_samples(X)
        targets = checked_targets(self, y, n)
        if is_classifier(self):
            classes, labels = encode_labels(targets)
        else:
            targets = as_vector(targets, n, "y")
            classes = None
            labels = np.zeros(n, np.int64)
        # A Series is kept for its index, which a splitter, preprocessor or scorer may read.
        X, y = indexable(X, y if hasattr(y, "iloc") and y.ndim == 1 else targets)
        is_pairwise = get_tags(self).input_tags.pairwise
        if is_pairwise and np.shape(X) != (n, n):
            raise ValueError(f"A precomputed matrix must be square, but X has shape {np.shape(X)}.")
        splits = check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y, **metadata.splitter)
        folds = [checked_split(train, test, n) for train, test in splits]
        if not folds:
            raise ValueError("cv gave no folds. If it is a generator, it may have been used up: pass a list.")
        sample = None
        if is_race:
            most = _DEFAULT_SCORE_BLOCKS if scoring.is_default else _SCORER_BLOCKS
            groups = metadata.splitter.get("groups")
            folds = [with_blocks(split, labels, groups, most, not scoring.is_default) for split in folds]
            sample = sample_of(folds[0], labels)
        return Data(X, y, metadata._replace(splitter={}), folds, sample, is_pairwise, classes, labels)

    def _shared_parameters(self) -> dict[str, Any]:
        names = self._model().get_params(deep=False).keys() - {"n_jobs", "verbose"}
        return {name: value for name, value in self.__dict__.items() if name in names}

    def _fold_parameters(self) -> dict[str, Any]:
        return self._shared_parameters()

    def _svm(self, **parameters: Any) -> Any:
        return self._model(**self._shared_parameters(), **parameters)

    def _refit(self, data: Data, best: dict[str, Any], threads: int, gram: Floats | None) -> dict[str, Any]:
        began = time.perf_counter()
        training = preprocess(self.preprocessor, data.X, data.y, data.metadata)
        svm = clone(self._svm(**best, n_jobs=threads))
        if gram is None:
            svm.fit(training.X, training.y, training.weights)
        else:
            fit_from_gram(svm, gram, training.X, training.y, training.weights)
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
