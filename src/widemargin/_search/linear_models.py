"""LinearSVCCV and LinearSVRCV."""

from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from .._base.parameters import LinearClassifierParameters, LinearParameters
from .._linear import LinearSVC, LinearSVR, l1_min_c
from .._util.arrays import Floats
from .base import BaseSearch, refitted_has, search_rules
from .defaults import CLASSIFIER_CS, EPSILONS, L1_CS, REGRESSOR_CS, scale_gamma, target_spread
from .fitter import LinearFitter
from .folds import Data
from .grid import Setting
from .preprocessing import preprocess


class LinearSearch(LinearParameters, BaseSearch):
    _fitter = LinearFitter
    _certificate = "max_relative_gap"

    def _resolved(self, setting: Setting) -> Setting:
        setting = super()._resolved(setting)
        setting.search._svm()._objective()  # which refuses what no fold could fit
        return setting

    def _unit_of_C(self, data: Data) -> float:
        """1 / (n_features * X.var()), which brings the linear kernel's values near 1."""
        return scale_gamma("rbf", self.preprocessor, data)

    def _linear_model(self) -> Any:
        model = self._refitted()
        return model[-1] if hasattr(model, "steps") else model

    @property
    def coef_(self) -> Floats:
        """The refitted model's weights, for the features that the preprocessor gives."""
        return self._linear_model().coef_

    @property
    def intercept_(self) -> Any:
        """The refitted model's."""
        return self._linear_model().intercept_


class LinearSVCCV(ClassifierMixin, LinearClassifierParameters, LinearSearch):
    """`LinearSVC` with C chosen by cross-validation, along a path on which each fit starts from the last.

    Parameters
    ----------
    Cs : list of float, optional
        The values of C. By default 0.1, 1, 10, 100 and 1000, divided by n_features * X.var() of the preprocessed data.
        With the L1 penalty, `l1_min_c` times the powers of sqrt(10) from 1 to 1000.
    param_grid, preprocessor, cv, scoring, refit, race, n_jobs, verbose
        As in `SVCCV`.
    penalty, loss, multi_class, class_weight, fit_intercept, intercept_scaling, tol, max_iter, max_time
        As in `LinearSVC`. The limits apply to each fit.
    dual, random_state
        As in `LinearSVC`.

    Attributes
    ----------
    cv_results_ : dict
        As in `SVCCV`, but with "max_relative_gap": the least `tol` that all of a candidate's fits meet.
    best_estimator_, best_params_, best_score_, best_index_, oof_scores_, n_splits_, refit_time_, scorer_, classes_
        As in `SVCCV`.
    n_iter_, Cs_
        As in `SVCCV`.
    """

    _model = LinearSVC
    _rules = search_rules(LinearSVC._rules)
    _grids = ("C",)
    score = vars(BaseSearch)["score"]  # by `scoring`, where the mixin's is always accuracy

    def _default_grid(self, name: str, data: Data) -> Floats:
        if not self._svm()._objective().l1:
            return self._unit_of_C(data) * CLASSIFIER_CS
        _, X, y, weights = preprocess(self.preprocessor, data.X, data.y, data.metadata)
        least = l1_min_c(X, y, fit_intercept=self.fit_intercept, intercept_scaling=self.intercept_scaling)
        return least * L1_CS / (1 if weights is None else weights.mean())

    @available_if(refitted_has("decision_function"))
    def decision_function(self, X: Any) -> Floats:
        """The refitted model's scores for the rows of X."""
        return self._refitted().decision_function(X)


class LinearSVRCV(RegressorMixin, LinearSearch):
    """`LinearSVR` with C and epsilon chosen by cross-validation, along paths on which each fit starts from the last.

    Parameters
    ----------
    Cs : list of float, optional
        The values of C. By default those of `SVRCV`, divided by n_features * X.var() of the preprocessed data. The
        squared loss does not depend on the units of y, and takes those of `LinearSVCCV`.
    epsilons, param_grid, preprocessor, cv, scoring, refit, race, n_jobs, verbose
        As in `SVRCV`.
    loss, fit_intercept, intercept_scaling, tol, max_iter, max_time, dual, random_state
        As in `LinearSVR`. The limits apply to each fit.

    Attributes
    ----------
    cv_results_
        As in `LinearSVCCV`.
    best_estimator_, best_params_, best_score_, best_index_, oof_scores_, n_splits_, refit_time_, scorer_, n_iter_
        As in `SVRCV`.
    Cs_, epsilons_
        As in `SVRCV`.
    """

    _model = LinearSVR
    _rules = search_rules(LinearSVR._rules)
    _grids = "C", "epsilon"
    score = vars(BaseSearch)["score"]  # by `scoring`, where the mixin's is always R squared

    epsilons: Any = None
    loss: str = "epsilon_insensitive"

    def _default_grid(self, name: str, data: Data) -> Floats:
        if name == "epsilon":
            return target_spread(data) * EPSILONS
        is_squared = self._svm()._objective().squared
        return self._unit_of_C(data) * (CLASSIFIER_CS if is_squared else target_spread(data) * REGRESSOR_CS)
