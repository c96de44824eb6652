"""The parts of the estimators' docstrings that they share."""

import textwrap
from typing import TypeVar

T = TypeVar("T", bound=type)

_PARTS = {
    "kernel_parameters": """
        kernel : str, Kernel or callable, default="rbf"
            "rbf", "linear", "poly", "sigmoid", "laplacian", "chi2", "intersection", "tanimoto", "cosine" or
            "precomputed".
            A `widemargin.kernels.Kernel` is evaluated natively. Any other callable is given two sets of rows, and
            returns the matrix of their kernel values.
        degree : int, default=3
            The degree of "poly".
        gamma : {"scale", "auto"} or float, default="scale"
            For "rbf", "poly" and "sigmoid". "scale" is 1 / (n_features * X.var()), and "auto" is 1 / n_features.
            For "laplacian" and "chi2" too, where "scale" is 1 / (the rows' mean distance from their mean).
        coef0 : float, default=0.0
            The constant in "poly" and "sigmoid".
    """,
    "solver_parameters": """
        tol : float, default=1e-3
            The largest KKT violation that counts as converged. It is tightened where the scores are small.
        shrinking : bool, default=True
            Whether rows that look settled are set aside until the final check. The optimum is the same either way.
        cache_size : float, default=200
            The most memory for cached kernel values, in MB, over all threads and pairs of classes.
        verbose : bool, default=False
            Whether to show a progress bar.
        max_iter : int, default=-1
            The most steps for one problem, or -1 for no limit.
        max_time : float, default=None
            The seconds after which `fit` stops with the model that it has.
        n_jobs : int, default=None
            The number of threads, which never changes the model. None uses those that the CPU affinity, the cgroup
            quota, PYTHON_CPU_COUNT, OMP_NUM_THREADS and threadpoolctl allow.
        warm_start : bool, default=False
            Whether `fit` starts from the last solution, if most of its support vectors are still among the rows.
    """,
    "classifier_parameters": """
        probability : bool, default=False
            Whether to fit `predict_proba` too, by Platt scaling on held-out scores.
        class_weight : dict or "balanced", default=None
            A factor on the weight of each class's rows. "balanced" is n_samples / (n_classes * class size).
        decision_function_shape : {"ovr", "ovo"}, default="ovr"
            Whether `decision_function` has a column for each class, or for each pair. Training is always one-vs-one.
        break_ties : bool, default=False
            Whether `predict` settles tied votes by the scores. If not, the earlier class wins.
        random_state : int or RandomState, default=None
            Seeds the folds of `probability`. Nothing else is random.
    """,
    "linear_parameters": """
        C : float, default=1.0
            The factor on the losses.
        fit_intercept : bool, default=True
        intercept_scaling : float, default=1.0
            The intercept is the weight of a feature with this constant value, times that value. A larger one penalises
            the intercept less.
        tol : float, default=1e-4
            The largest duality gap that counts as converged, as a share of the optimum and of the model's own size.
            With the L2 penalty, `coef_` is then within sqrt(tol) times its norm of the optimum's.
        max_iter : int, default=1000
            The most iterations for one problem. Each is about one pass over X.
        max_time : float, default=None
            The seconds after which `fit` stops with the model that it has.
        n_jobs : int, default=None
            The number of threads, which never changes the model. None uses all that are allowed.
        warm_start : bool, default=False
            Whether `fit` may start from `coef_` and `intercept_`, if they have the right shape.
        verbose : int, default=0
            Whether to show a progress bar.
        dual, random_state
            Accepted as in scikit-learn. The method is chosen by its cost, and nothing is random.
    """,
    "linear_attributes": """
        intercept_ : array with an item for each model, or 0.0 without `fit_intercept`
        n_iter_ : int
            The iterations of the problem that took most.
        fit_status_ : int
            0 if the fit is certified, and 1 if it ended with a ConvergenceWarning.
        objective_, duality_gap_ : float
            The objective, and how far at most it lies above the optimum. Both are summed over the problems.
    """,
    "attributes": """
        support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, n_iter_, shape_fit_
            As in `sklearn.svm`.
        kernel_ : Kernel, "precomputed" or callable
            The kernel that was fitted, with `gamma` as a number.
        fit_status_ : int
            0 if the fit is certified, and 1 if it ended with a ConvergenceWarning.
        kkt_violation_ : float
            The KKT violation over all rows, in the units of the scores. The worst, if there are several pairs.
        tol_ : float
            What that violation had to reach: `tol`, adapted to the spread of the scores.
        duality_gap_ : float
            The primal objective less the dual one, summed over the pairs.
        n_kernel_values_ : int
            The number of kernel values that the fit computed. One that pairs of classes share counts for each.
    """,
}


def with_shared_docs(cls: T) -> T:
    """Fills in the `{part}` lines of a class's docstring."""
    if cls.__doc__:
        summary, _, body = cls.__doc__.partition("\n")
        parts = {name: textwrap.dedent(text).strip() for name, text in _PARTS.items()}
        cls.__doc__ = f"{summary}\n{textwrap.dedent(body).format(**parts)}"
    return cls
