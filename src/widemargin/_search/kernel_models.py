"""SVCCV and SVRCV."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from .._base.parameters import ClassifierParameters, KernelParameters
from .._classifiers import SVC
from .._regressors import SVR
from .._util.arrays import Floats
from ..kernels._forms import is_python_callable
from .base import BaseSearch, refitted_has
from .defaults import CLASSIFIER_CS, EPSILONS, GAMMA_FACTORS, REGRESSOR_CS, scale_gamma, target_spread
from .fitter import KernelFitter
from .folds import Data
from .gram import gram_matrix
from .grid import Setting
from .metadata import reads_only_predictions
from .scoring import Scoring


class KernelSearch(KernelParameters, BaseSearch):
    _fitter = KernelFitter
    _certificate = "max_kkt_violation"

    gammas: Any = None

    def _resolved(self, setting: Setting) -> Setting:
        setting = super()._resolved(setting)
        if (setting.search.kernel == "precomputed") != (self.kernel == "precomputed"):
            raise ValueError("param_grid cannot change the kernel to or from 'precomputed', which takes another X.")
        return setting

    def _complete_grids(self, settings: list[Setting], data: Data) -> None:
        has_gammas = self.gammas is not None or any("gamma" in setting.grids for setting in settings)
        if has_gammas and all(callable(setting.search.kernel) for setting in settings):
            raise ValueError(
                f"gammas applies to a kernel given by name, and {settings[0].search.kernel!r} has its own parameters. "
                "Leave gammas out, and give those in param_grid, where their names begin with 'kernel__'."
            )
        super()._complete_grids(settings, data)

    def _searched(self) -> Sequence[str]:
        has_gamma = not callable(self.kernel) and self.kernel in GAMMA_FACTORS
        return [name for name in self._grids if has_gamma or name != "gamma"]

    def _default_gammas(self, data: Data) -> Floats:
        return scale_gamma(self.kernel, self.preprocessor, data) * GAMMA_FACTORS[self.kernel]

    def _gram_matrix(self, settings: list[Setting], data: Data, scoring: Scoring) -> Floats | None:
        searches = [setting.search for setting in settings]
        kernel = searches[0].kernel
        is_common = all(each.kernel is kernel and each.preprocessor is None for each in searches)
        has_room = 8 * len(data.y) ** 2 <= self.cache_size * 2**20
        is_of_use = is_python_callable(kernel) and reads_only_predictions(scoring.scorer)
        return gram_matrix(kernel, data.X) if is_common and has_room and is_of_use else None


class SVCCV(ClassifierMixin, ClassifierParameters, KernelSearch):
    """`SVC` with C and gamma chosen by cross-validation.

    With the default grids the candidates race, and each is dropped once it has clearly lost. A default grid whose best
    value is at one end grows that way, by at most two values. Every fit is certified for its own training rows.

    Parameters
    ----------
    Cs : list of float, optional
        The values of C. By default 0.1, 1, 10, 100 and 1000.
    gammas : list of float, "scale" or "auto", optional
        The values of gamma, for a kernel that has one and is given by name. By default, gamma="scale" of the
        preprocessed data times the powers of 4 from 1/64 to 16 ("poly": 1/16 to 1; "sigmoid": 1/64 to 1).
    param_grid : dict of lists, or a list of those, optional
        Values of any other parameter, as in `GridSearchCV`: "class_weight", "kernel", "preprocessor__n_components".
        Each choice is tried with every C and gamma. "C" and "gamma" may stand here in place of `Cs` and `gammas`.
    preprocessor : transformer, sampler, or a pipeline of those, optional
        Fitted inside each training fold, and on all the rows for the refitted model. A sampler of imbalanced-learn's
        changes the training rows alone.
    cv : int, splitter or iterable of (train, test), default=5
        A number gives stratified folds, without shuffling.
    scoring : str, callable, or a list or dict of them, optional
        As in `GridSearchCV`. By default, accuracy. A callable is given the `SVC` and the preprocessed rows.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all the rows. With several metrics, the name of the one that decides. A
        callable is given `cv_results_`, and returns the index of its choice.
    race : bool or "auto", default="auto"
        Whether to drop candidates that have clearly lost. "auto" does so unless a grid is given, `refit` is a callable,
        or there are several metrics and no refit.
    n_jobs : int, optional
        The number of threads, or of workers under `joblib.parallel_config`. It never changes the result. None takes
        the number from `parallel_config`, or else uses all that are allowed.
    verbose : bool, default=False
        Whether to show a progress bar.
    kernel, degree, coef0, tol, shrinking, cache_size, max_iter, max_time
        As in `SVC`. The limits apply to each fit.
    probability, class_weight, decision_function_shape, break_ties, random_state
        As in `SVC`.

    Attributes
    ----------
    cv_results_ : dict
        As in `GridSearchCV`, with "n_folds", on how many folds each candidate was scored, and "max_kkt_violation", its
        worst over those. A candidate that was dropped has a mean score of NaN, and a race adds "estimated_score".
    best_estimator_ : SVC or Pipeline
        The refitted model. With a preprocessor, a pipeline with the steps "preprocessor" and "svm". If it has a
        sampler, imbalanced-learn's pipeline of the preprocessor's own steps and "svm".
    oof_scores_ : ndarray of shape (n_samples,) or (n_samples, n_classes)
        The best candidate's `decision_function` for each row, from the fold that did not train on it. The mean if
        several folds test the row, and NaN if none does.
    best_params_, best_score_, best_index_, n_splits_, refit_time_, scorer_, classes_
        As in `GridSearchCV`.
    n_iter_ : ndarray
        The steps of the refitted model.
    Cs_, gammas_ : list
        The values that were tried. A kernel without gamma has no `gammas_`.
    """

    _model = SVC
    _grids = "C", "gamma"
    score = vars(BaseSearch)["score"]  # by `scoring`, where the mixin's is always accuracy

    def _default_grid(self, name: str, data: Data) -> Floats:
        return self._default_gammas(data) if name == "gamma" else CLASSIFIER_CS

    def _fold_parameters(self) -> dict[str, Any]:
        parameters = self._shared_parameters()
        if self.scoring in (None, "accuracy"):
            parameters["probability"] = False  # which would cost five more fits each, and not change the score
        if isinstance(parameters["random_state"], np.random.RandomState):
            # Threads would draw from it in no fixed order.
            parameters["random_state"] = parameters["random_state"].randint(2**31 - 1)
        return parameters

    @available_if(refitted_has("decision_function"))
    def decision_function(self, X: Any) -> Floats:
        """The refitted model's scores for the rows of X."""
        return self._refitted().decision_function(X)

    @available_if(refitted_has("predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        """The refitted model's probability of each class. Needs `probability=True`."""
        return self._refitted().predict_proba(X)

    @available_if(refitted_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return self._refitted().predict_log_proba(X)


class SVRCV(RegressorMixin, KernelSearch):
    """`SVR` with C, gamma and epsilon chosen jointly by cross-validation.

    With the default grids the candidates race, and each is dropped once it has clearly lost. A default grid whose best
    value is at one end grows that way, by at most two values. Every fit is certified for its own training rows.

    Parameters
    ----------
    Cs : list of float, optional
        The values of C. By default 0.1, 1, 10 and 100 times the winsorised standard deviation of y.
    epsilons : list of float, optional
        The values of epsilon. By default 0.01, 0.1 and 0.3 times the winsorised standard deviation of y.
    gammas, param_grid, preprocessor, cv, scoring, refit, race, n_jobs, verbose
        As in `SVCCV`, but a number of folds gives plain ones, and the default score is R squared.
    kernel, degree, coef0, tol, shrinking, cache_size, max_iter, max_time
        As in `SVR`. The limits apply to each fit.

    Attributes
    ----------
    cv_results_, best_estimator_, best_params_, best_score_, best_index_, n_splits_, refit_time_, scorer_, n_iter_
        As in `SVCCV`.
    oof_scores_ : ndarray of shape (n_samples,)
        The best candidate's prediction for each row, from the fold that did not train on it.
    Cs_, gammas_, epsilons_ : list
        The values that were tried. A kernel without gamma has no `gammas_`.
    """

    _model = SVR
    _grids = "C", "epsilon", "gamma"
    score = vars(BaseSearch)["score"]  # by `scoring`, where the mixin's is always R squared

    epsilons: Any = None

    def _default_grid(self, name: str, data: Data) -> Floats:
        if name == "gamma":
            return self._default_gammas(data)
        return target_spread(data) * (REGRESSOR_CS if name == "C" else EPSILONS)
