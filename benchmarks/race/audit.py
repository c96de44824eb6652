"""Judge an unweighted SVC, NuSVC, SVR or OneClassSVM from its public attributes alone, in float64.

Every model is read as   min 1/2 b'Kb - p'b + eps |b|_1   over   lo <= b <= hi,  sum(b) fixed.
The violation is LIBSVM's stopping quantity, from a gradient computed afresh: the steepest gain
from raising one coefficient, less the smallest loss from lowering another.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import pairwise_kernels

BLOCK = 1024
SAMPLE = 500  # rows on which the model's own predictions are checked


def dense(a: Any) -> np.ndarray:
    return np.asarray(a.toarray() if sp.issparse(a) else a, dtype=np.float64)


def gamma_of(model: Any, X: Any) -> float:
    if model.gamma == "auto":
        return 1 / X.shape[1]
    if model.gamma == "scale":
        variance = X.multiply(X).mean() - X.mean() ** 2 if sp.issparse(X) else X.var()
        return 1 / (X.shape[1] * variance)
    return model.gamma


def kernel_times(model: Any, gamma: float, X: Any, beta: np.ndarray) -> np.ndarray:
    """K @ beta."""
    if model.kernel == "linear":
        return X @ (X.T @ beta)
    used = np.flatnonzero(beta)
    if not len(used):
        return np.zeros(len(beta))
    options = dict(metric=model.kernel, filter_params=True, gamma=gamma, degree=model.degree, coef0=model.coef0)
    vectors = X[used]
    starts = range(0, X.shape[0], BLOCK)
    return np.concatenate([pairwise_kernels(X[s : s + BLOCK], vectors, **options) @ beta[used] for s in starts])


def subproblems(kind: str, model: Any, y: np.ndarray) -> Iterator[tuple]:
    """(rows, beta, p, lo, hi, eps, intercept) of each dual problem in the model."""
    coef = np.zeros((model.dual_coef_.shape[0], len(y)))
    coef[:, model.support_] = dense(model.dual_coef_)
    every = np.arange(len(y))
    if kind == "SVR":
        yield every, coef[0], y, -model.C, model.C, model.epsilon, model.intercept_[0]
    elif kind == "OneClassSVM":
        yield every, coef[0], 0 * y, 0.0, 1.0, 0.0, model.intercept_[0]
    else:
        label = np.searchsorted(model.classes_, y)
        for pair, (i, j) in enumerate(combinations(range(len(model.classes_)), 2)):
            rows = every[(label == i) | (label == j)]
            first = label[rows] == i
            beta = np.where(first, coef[j - 1, rows], coef[i, rows])
            p = np.where(first, 1.0, -1.0) * (-1 if len(model.classes_) == 2 else 1)
            # A nu solution is the C solution whose box spends exactly the budget nu.
            C = model.C if kind == "SVC" else np.abs(beta).sum() / (model.nu * len(rows))
            yield rows, beta, p, np.minimum(0, p * C), np.maximum(0, p * C), 0.0, model.intercept_[pair]


def own_scores(kind: str, model: Any, X: Any) -> np.ndarray:
    """The model's scores, one column a subproblem; NaN in rows whose label does not follow from them."""
    if kind == "SVR":
        return model.predict(X)[:, None]
    if kind == "OneClassSVM":
        scores = model.decision_function(X)[:, None]
        labels = np.where(scores[:, 0] > 0, 1, -1)
    else:
        model.set_params(decision_function_shape="ovo")
        scores = model.decision_function(X).reshape(X.shape[0], -1)
        k = len(model.classes_)
        votes = np.zeros((len(scores), k))
        for first_wins, (i, j) in zip((scores * (-1 if k == 2 else 1) > 0).T, combinations(range(k), 2), strict=True):
            votes[:, i] += first_wins
            votes[:, j] += ~first_wins
        labels = model.classes_[votes.argmax(axis=1)]
    return np.where((labels == model.predict(X))[:, None], scores, np.nan)


def judge(kind: str, model: Any, X: Any, y: np.ndarray, rounding: float = 1e-9) -> tuple[float, float]:
    """The worst KKT violation, intercepts included, and the worst error of the model's own scores.

    Both are infinite for a model that is not finite, or not feasible to within the relative `rounding`.
    """
    gamma, claimed = gamma_of(model, X), own_scores(kind, model, X[:SAMPLE])
    violations, errors = [], []
    for column, (rows, beta, p, lo, hi, eps, intercept) in enumerate(subproblems(kind, model, y)):
        slack = rounding * np.abs(beta).max()
        total = model.nu * len(y) if kind == "OneClassSVM" else 0.0
        in_box = ((beta >= lo - slack) & (beta <= hi + slack)).all() and np.any(lo < hi)
        if not (in_box and abs(beta.sum() - total) <= rounding * np.abs(beta).sum()):
            return np.inf, np.inf
        fitted = kernel_times(model, gamma, X[rows], beta)
        up = np.where(beta < hi - slack, p - fitted + np.where(beta < 0, eps, -eps), -np.inf).max()
        down = np.where(beta > lo + slack, p - fitted + np.where(beta > 0, -eps, eps), np.inf).min()
        violations += [up - down, up - intercept, intercept - down]
        seen = rows < SAMPLE
        errors.append(np.abs(claimed[rows[seen], column] - fitted[seen] - intercept).max(initial=0))
    worst = np.array([np.max(violations), np.max(errors)])
    return tuple(np.where(np.isnan(worst), np.inf, worst).tolist())
