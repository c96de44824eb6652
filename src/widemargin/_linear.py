"""LinearSVC, LinearSVR and l1_min_c: linear models whose intercept is one more penalised weight."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import _classes as stock
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from ._base.docstrings import with_shared_docs
from ._base.estimator import public_csr
from ._base.parameters import LinearClassifierParameters, LinearParameters
from ._base.scores import classifier_score, regressor_score
from ._base.validation import (
    checked_features,
    checked_targets,
    checked_weights,
    class_weights,
    encode_labels,
    refuse_missing_labels,
    stock_refusal,
)
from ._native.threads import thread_count
from ._qp.solver import Options
from ._svm.linear import (
    LinearFit,
    LinearProblem,
    Objective,
    as_unchecked_matrix,
    classification_problem,
    fit_linear,
    scores_of,
)
from ._util.arrays import Floats, as_dense, as_vector
from ._util.csr import Csr
from ._util.parameters import FLAG, POSITIVE, RULES, Rule, check_parameters, either, one_of, whole_from

_RULES = RULES | {
    "C": POSITIVE,
    "max_iter": whole_from(0),
    "penalty": one_of("l1", "l2"),
    "dual": either(FLAG, one_of("auto")),
    "multi_class": one_of("ovr", "crammer_singer"),
    "fit_intercept": FLAG,
    "intercept_scaling": POSITIVE,
}


class BaseLinearSVM(LinearParameters):
    _auto_request_sample_weight = True  # as on scikit-learn's own estimators, from its version 1.10
    _rules: ClassVar[dict[str, Rule]]

    C: float = 1.0
    warm_start: bool = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in self.__dict__

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            A C-ordered array or a CSR matrix, in float32 or float64, is read in place.
        y : array of shape (n_samples,)
            The labels or targets.
        sample_weight : array of shape (n_samples,), optional
            A factor on each row's C. Rows of weight zero or less are left out.
        """
        if message := self._fit(X, y, sample_weight):
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> str | None:
        """Returns what to warn of."""
        check_parameters(type(self).__name__, self.__dict__, self._rules)
        options = self._options()
        is_warm = self.warm_start and self.__sklearn_is_fitted__()
        return self._solve(X, y, sample_weight, options, self if is_warm else None).warning(options)

    def _options(self) -> Options:
        return Options(self.tol, self.max_iter, self.max_time, n_jobs=self.n_jobs, verbose=bool(self.verbose))

    def _solve(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None,
        options: Options,
        earlier: Self | None,
        duals: Floats | None = None,
    ) -> LinearFit:
        """Fits with parameters that are already checked, from an earlier model if any. For `duals` see `fit_linear`."""
        objective = self._objective()
        draft = self._draft()
        X = checked_features(draft, X, reset=True)
        with stock_refusal(self, X):
            rows = as_unchecked_matrix(X)
            weights = checked_weights(sample_weight, rows.shape[0])
            problem = draft._checked_problem(y, weights)
            start = earlier._as_start(rows.shape[1], problem.models, objective) if earlier else None
            fit = fit_linear(rows, problem, objective, options, start, duals)
        draft._adopt(fit, objective)
        self.__dict__ = draft.__dict__
        return fit

    def _objective(self) -> Objective:
        """Also refuses the combinations that scikit-learn does. Apart from that, `dual` has no effect."""
        squared = self.loss.startswith("squared")
        l1 = getattr(self, "penalty", "l2") == "l1"
        lacks_dual_form = l1
        lacks_primal_form = not squared
        lacks_asked_form = self.dual != "auto" and (lacks_dual_form if self.dual else lacks_primal_form)
        if (lacks_dual_form and lacks_primal_form) or lacks_asked_form:
            penalty = "l1" if l1 else "l2"
            when = "" if self.dual == "auto" else f" when dual={self.dual}"
            raise ValueError(
                f"Unsupported set of arguments: penalty={penalty!r} and loss={self.loss!r} are not supported{when}. "
                "The L1 penalty needs a squared loss, and dual='auto' suits every model."
            )
        return Objective(self._constant(), squared, l1)

    def _constant(self) -> float:
        return float(self.intercept_scaling) if self.fit_intercept else 0.0

    def _problem(self, y: Any, weights: Floats) -> LinearProblem:
        raise NotImplementedError

    def _checked_problem(self, y: Any, weights: Floats) -> LinearProblem:
        with np.errstate(over="ignore", invalid="ignore"):  # `fit_linear` refuses a C that overflows
            problem = self._problem(y, weights)
        if not (problem.lower.any() or problem.upper.any()):
            raise ValueError("Every row has a weight of zero. At least one must be above zero.")
        return problem

    def _as_start(self, features: int, models: int, objective: Objective) -> Floats | None:
        coef = np.atleast_2d(as_dense(self.coef_))
        if coef.shape != (models, features):
            return None
        start = np.zeros((features + 1, models))
        start[:-1] = coef.T
        if objective.constant:
            start[-1] = self.intercept_ / objective.constant
        return start if np.isfinite(start).all() else None

    def _adopt(self, fit: LinearFit, objective: Objective) -> None:
        self.coef_: Any = fit.weights[:-1].T
        self.intercept_: Any = fit.weights[-1] * objective.constant if objective.constant else 0.0
        self.n_iter_ = max(each.steps for each in fit.outcomes)
        self.fit_status_ = int(fit.status != "converged")
        self.objective_ = sum(each.objective for each in fit.outcomes)
        self.duality_gap_ = sum(each.gap for each in fit.outcomes)

    def _scores(self, X: Any, *, best: bool = False) -> np.ndarray:
        if "coef_" not in self.__dict__:
            check_is_fitted(self)
        X = checked_features(self, X, reset=False)
        if sp.issparse(self.coef_):
            X = check_array(X, accept_sparse="csr", input_name="X", estimator=self)
            scores = as_dense(X @ self.coef_.T) + self.intercept_
            return scores.argmax(axis=1) if best else scores
        with stock_refusal(self, X):
            return scores_of(as_unchecked_matrix(X), self.coef_, self.intercept_, thread_count(self.n_jobs), best=best)


@with_shared_docs
class LinearSVC(LinearClassifierParameters, BaseLinearSVM, stock.LinearSVC):
    """Linear support vector classification, for many rows, features or classes.

    It minimises the penalty on the weights plus C times the sum of the rows' losses.

    Parameters
    ----------
    penalty : {{"l2", "l1"}}, default="l2"
        Half of the sum of the squared weights, or the sum of their sizes, which makes many of them exactly zero.
    loss : {{"squared_hinge", "hinge"}}, default="squared_hinge"
        The L1 penalty needs the squared one.
    multi_class : {{"ovr", "crammer_singer"}}, default="ovr"
        A problem for each class against the rest, or one joint problem, which ignores `penalty` and `loss`.
    class_weight : dict or "balanced", default=None
        A factor on C for each class's rows. With three or more classes, "ovr" applies it in that class's problem only.
    {linear_parameters}

    Attributes
    ----------
    coef_ : array of shape (1, n_features) for two classes, and otherwise (n_classes, n_features)
    classes_, class_weight_ : arrays of shape (n_classes,)
    {linear_attributes}
    """

    _positional = "penalty", "loss"
    _rules = _RULES | {"loss": one_of("hinge", "squared_hinge")}
    score = classifier_score

    def decision_function(self, X: Any) -> Floats:
        """The scores of the rows of X: one, positive for `classes_[1]`, or with more than two classes one for each."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row of X."""
        has_many = len(getattr(self, "classes_", ())) > 2
        places = self._scores(X, best=True) if has_many else self._scores(X)[:, 0] > 0
        return self.classes_.take(places)

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which saves memory if most of it is zero."""
        check_is_fitted(self, msg="Estimator, %(name)s, must be fitted before sparsifying.")
        self.coef_ = public_csr(Csr.of(as_dense(self.coef_)))
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self, msg="Estimator, %(name)s, must be fitted before densifying.")
        self.coef_ = np.asfortranarray(as_dense(self.coef_))
        return self

    def _objective(self) -> Objective:
        return super()._objective() if self.multi_class == "ovr" else Objective(self._constant(), crammer_singer=True)

    def _problem(self, y: Any, weights: Floats) -> LinearProblem:
        refuse_missing_labels(y)
        y = checked_targets(self, y, len(weights))
        self.classes_, labels = encode_labels(y)
        if isinstance(self.class_weight, str):
            totals = np.bincount(labels, weights)
            self.class_weight_ = totals.sum() / np.where(totals > 0, np.count_nonzero(totals) * totals, np.inf)
        else:
            self.class_weight_ = class_weights(self.class_weight, self.classes_, y)
        by_class = np.maximum(self.class_weight_, 0)
        return classification_problem(labels, float(self.C) * weights, by_class, self.multi_class != "ovr")


@with_shared_docs
class LinearSVR(BaseLinearSVM, stock.LinearSVR):
    """Linear support vector regression, for many rows or features.

    It minimises half of the sum of the squared weights plus C times the sum of the rows' losses.

    Parameters
    ----------
    epsilon : float, default=0.0
        The half-width of the tube, in the units of y. A row inside it has no loss.
    loss : {{"epsilon_insensitive", "squared_epsilon_insensitive"}}, default="epsilon_insensitive"
        The distance from the tube, or its square.
    {linear_parameters}

    Attributes
    ----------
    coef_ : array of shape (n_features,)
    {linear_attributes}
    """

    _rules = _RULES | {"loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive")}
    score = regressor_score

    epsilon: float = 0.0
    loss: str = "epsilon_insensitive"

    def predict(self, X: Any) -> Floats:
        """The estimate for each row of X."""
        return self._scores(X)[:, 0]

    def _problem(self, y: Any, weights: Floats) -> LinearProblem:
        y = as_vector(checked_targets(self, y, len(weights)), len(weights), "y")
        bound = float(self.C) * weights
        return LinearProblem(y, -bound, bound, float(self.epsilon))

    def _adopt(self, fit: LinearFit, objective: Objective) -> None:
        super()._adopt(fit, objective)
        self.coef_ = self.coef_[0]


def l1_min_c(
    X: Any, y: ArrayLike, *, loss: str = "squared_hinge", fit_intercept: bool = True, intercept_scaling: float = 1.0
) -> float:
    """The largest C at which a classifier with the L1 penalty has no weight but zero, if its rows are unweighted.

    Parameters
    ----------
    X, y, fit_intercept, intercept_scaling
        As for `LinearSVC`.
    loss : {"squared_hinge", "log"}, default="squared_hinge"
        That of `LinearSVC`, or that of scikit-learn's `LogisticRegression`.
    """
    check_parameters("l1_min_c", locals(), _RULES | {"loss": one_of("squared_hinge", "log")})
    X = check_array(X, accept_sparse=["csr", "csc"], dtype=np.float64, input_name="X")
    check_consistent_length(X, y)
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:  # an indicator for each label
        members = sp.csr_array(y if sp.issparse(y) else np.asarray(y), dtype=np.float64).T
    else:
        labels = np.unique(column_or_1d(y), return_inverse=True)[1]
        members = sp.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    # At zero, a weight's slope is a multiple of its feature's sum over the class less its sum over the rest.
    steepest = np.abs(2 * as_dense(members @ X) - np.ravel(X.sum(axis=0))).max()
    if fit_intercept:
        steepest = max(steepest, intercept_scaling * np.abs(2 * members.sum(axis=1) - X.shape[0]).max())
    if steepest == 0:
        raise ValueError("Ill-posed l1_min_c calculation: on this data every weight is zero, whatever C is.")
    return float((0.5 if loss == "squared_hinge" else 2.0) / steepest)
