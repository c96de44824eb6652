"""Independent answers: kernels by brute force, optima from the interior-point solver Clarabel, and a KKT audit.

Nothing here imports widemargin. Each model's function takes the kernel matrix of the training rows, and returns the
optimal decision values on those rows. Coefficients need not be unique, so tests compare scores and objectives.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn import svm


def blobs(n=60, classes=2, d=2, apart=2.0, seed=0):
    """Unit Gaussians whose centres lie `apart` from one another along every feature."""
    y = np.arange(n) % classes
    return np.random.RandomState(seed).randn(n, d) + apart * y[:, None], y


def ring(n, spacing=1.0):
    """Points at nearly even steps around a circle. With gamma = 0.2 the kernel is local, and yet ill-conditioned."""
    angles = (np.arange(n) + np.random.RandomState(0).uniform(0, 0.02, n)) * 2 * np.pi / n
    return np.c_[np.cos(angles), np.sin(angles)] * n * spacing / (2 * np.pi)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def dense(a):
    return np.asarray(a.toarray() if sp.issparse(a) else a, dtype=np.float64)


def rbf(A, B, gamma=0.5):
    return np.exp(-gamma * cdist(dense(A), dense(B), "sqeuclidean"))


def gram(A, B, kernel="rbf", gamma=0.5, degree=3, coef0=0.0):
    """The matrix of a named kernel between the rows of A and those of B."""
    if kernel == "rbf":
        return rbf(A, B, gamma)
    A, B = dense(A), dense(B)
    if kernel == "laplacian":
        return np.exp(-gamma * cdist(A, B, "cityblock"))
    if kernel == "intersection":
        return np.array([np.minimum(a, B).sum(axis=1) for a in A])
    if kernel == "chi2":
        return np.exp([-gamma * _ratio((a - B) ** 2, a + B, 0).sum(axis=1) for a in A])
    dots, of_a, of_b = A @ B.T, (A**2).sum(axis=1)[:, None], (B**2).sum(axis=1)
    if kernel == "linear":
        return dots
    if kernel == "tanimoto":
        return _ratio(dots, of_a + of_b - dots, 1)
    if kernel == "cosine":
        return _ratio(dots, np.sqrt(of_a * of_b), 0)
    return {"poly": lambda t: t**degree, "sigmoid": np.tanh}[kernel](gamma * dots + coef0)


def _ratio(a, b, undefined):
    return np.divide(a, b, out=np.full(a.shape, float(undefined)), where=b != 0)


def minimise(P, q, A, b, equalities):
    """min 1/2 x'Px + q'x, with Ax = b in the first `equalities` rows and Ax <= b in the rest."""
    clarabel = pytest.importorskip("clarabel")  # which has no wheel for free-threaded Python
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.max_threads = 1
    settings.max_step_fraction = 0.9  # with longer steps it now and then jams short of these tolerances
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
    cones = [clarabel.ZeroConeT(equalities), clarabel.NonnegativeConeT(len(b) - equalities)]
    result = clarabel.DefaultSolver(sp.triu(P, format="csc"), q, sp.csc_matrix(A), b, cones, settings).solve()
    assert "Solved" in str(result.status), result.status
    return result


class Optimum(NamedTuple):
    coefficients: np.ndarray
    levels: np.ndarray  # the multiplier of each group's sum
    objective: float


def dual_optimum(K, p, lower, upper, epsilon=0.0, total=0.0, groups=None):
    """min 1/2 b'Kb - p'b + epsilon |b|_1 over a box, whose bounds may be infinite, with each group's sum fixed."""
    n = len(K)
    p, lower, upper = (np.broadcast_to(np.asarray(v, float), n) for v in (p, lower, upper))
    sums = np.ones((1, n)) if groups is None else np.array([np.equal(groups, 0), np.equal(groups, 1)], float)
    eye, low, high = sp.eye(n, format="csr"), np.isfinite(lower), np.isfinite(upper)
    A = sp.vstack([sp.csr_matrix(sums), -eye[low], eye[high]])
    P, q, b = sp.csc_matrix(K), -p, np.r_[total, -lower[low], upper[high]]
    if epsilon:  # n more variables, each at least |b_i|
        A = sp.bmat([[A, None], [eye, -eye], [-eye, -eye]])
        P, q, b = sp.block_diag([P, sp.csc_matrix((n, n))]), np.r_[q, np.full(n, epsilon)], np.r_[b, np.zeros(2 * n)]
    result = minimise(P, q, A, b, len(sums))
    return Optimum(np.array(result.x[:n]), np.array(result.z[: len(sums)]), result.obj_val)


def svc_scores(K, y, C=1.0):
    """C-SVC, for y in {0, 1}. C may have an item for each row."""
    b, (bias,), _ = dual_optimum(K, 2.0 * y - 1, np.where(y, 0, -C), np.where(y, C, 0))
    return K @ b + bias


def nu_svc_scores(K, y, nu=0.5, weights=1.0):
    """nu-SVC, for y in {0, 1}, scaled so that the margins are at -1 and 1."""
    w = np.broadcast_to(weights, len(y))
    total = nu * w.sum() / 2
    b, (negative, positive), _ = dual_optimum(K, 0, np.where(y, 0, -w), np.where(y, w, 0), 0, (-total, total), y)
    return (2 * K @ b + negative + positive) / (negative - positive)


def svr_scores(K, y, C=1.0, epsilon=0.1):
    b, (bias,), _ = dual_optimum(K, y, -C, C, epsilon)
    return K @ b + bias


def nu_svr_scores(K, y, C=1.0, nu=0.5):
    n = len(y)
    bound, zeros = np.broadcast_to(C, n), np.zeros(n)
    box, total = (np.r_[zeros, -bound], np.r_[bound, zeros]), nu * bound.sum() / 2
    b, levels, _ = dual_optimum(np.tile(K, (2, 2)), np.tile(y, 2), *box, 0, (total, -total), np.repeat([0, 1], n))
    return K @ (b[:n] + b[n:]) + levels.mean()


def one_class_scores(K, nu=0.5, weights=1.0):
    b, (bias,), _ = dual_optimum(K, 0, 0, weights, total=nu * np.broadcast_to(weights, len(K)).sum())
    return K @ b + bias


def linear_optimum(X, y, C=1.0):
    """The decision values and the objective of the optimal linear soft-margin classifier, from the primal."""
    (n, d), sign = X.shape, 2.0 * y[:, None] - 1
    A = sp.bmat([[sp.csr_matrix(-sign * np.c_[X, np.ones(n)]), -sp.eye(n)], [None, -sp.eye(n)]])
    P = sp.diags(np.r_[np.ones(d), np.zeros(n + 1)])
    result = minimise(P, np.r_[np.zeros(d + 1), C * np.ones(n)], A, np.r_[-np.ones(n), np.zeros(n)], 0)
    return X @ result.x[:d] + result.x[d], result.obj_val


def violation(b, gradient, lower, upper, epsilon=0.0, total=0.0, bias=None, slack=0.0):
    """The steepest gain from raising one coefficient and lowering another, in one group that must be feasible.

    With `bias`, also how far that lies outside the interval that the KKT conditions leave for it. A coefficient
    within `slack` of a bound counts as being on it.
    """
    assert np.isfinite(b).all() and np.isfinite(gradient).all()
    assert (b >= lower - slack).all() and (b <= upper + slack).all(), "outside the box"
    # Coefficients that return to zero leave the rounding of their time at the bounds.
    dust = 1e-14 * np.nan_to_num(np.abs(np.r_[lower, upper]), posinf=0).max()
    assert abs(b.sum() - total) <= 1e-9 * np.abs(b).sum() + min(dust, 1e-12), f"the sum is {b.sum()}, not {total}"
    up = np.where(b < upper - slack, gradient + np.where(b < 0, epsilon, -epsilon), -np.inf).max()
    down = np.where(b > lower + slack, gradient - np.where(b > 0, epsilon, -epsilon), np.inf).min()
    return max(0.0, up - down, *(() if bias is None else (up - bias, bias - down)))


def model_gram(model, A, X):
    """The kernel that a model's parameters name, between the rows of A and those of its training data X."""
    if model.kernel == "precomputed":
        return dense(A)
    if callable(model.kernel):
        return dense(model.kernel(A, X))
    gamma = model.gamma
    if isinstance(gamma, str):
        spread = dense(X).var() if gamma == "scale" else 1
        gamma = 1 / (X.shape[1] * spread) if spread else 1
    return gram(A, X, model.kernel, gamma, model.degree, model.coef0)


def audit(model, X, y=None, K=None):
    """The worst KKT violation of a model fitted without weights, intercepts included, from its public attributes."""
    K = model_gram(model, X, X) if K is None else K
    coefficients = np.zeros((model.dual_coef_.shape[0], len(K)))
    coefficients[:, model.support_] = dense(model.dual_coef_)
    b, bias, kind = coefficients[0], model.intercept_[0], type(model).__name__
    if kind == "OneClassSVM":
        return violation(b, -K @ b, 0, 1, total=model.nu * len(b), bias=bias)
    if kind == "SVR":
        return violation(b, y - K @ b, -model.C, model.C, model.epsilon, bias=bias)
    if kind == "NuSVR":
        # It is the SVR whose epsilon is the least that covers every residual of a coefficient below the bound.
        assert np.abs(b).sum() <= model.C * model.nu * len(b) * (1 + 1e-9)
        epsilon = np.abs(y - K @ b - bias).max(where=np.abs(b) < model.C, initial=0)
        return violation(b, y - K @ b, -model.C, model.C, epsilon) / 2
    label, found = np.searchsorted(model.classes_, y), []
    for (i, j), bias in zip(combinations(range(len(model.classes_)), 2), model.intercept_, strict=True):
        rows = np.flatnonzero((label == i) | (label == j))
        b = np.where(label[rows] == i, coefficients[j - 1, rows], coefficients[i, rows])
        p = np.where(label[rows] == i, 1.0, -1.0) * (-1 if len(model.classes_) == 2 else 1)
        # A nu solution is the C solution whose box spends exactly the budget nu.
        C, slack = (model.C, 0) if kind == "SVC" else (np.abs(b).sum() / (model.nu * len(b)), 1e-9 * np.abs(b).max())
        box = np.where(p > 0, 0, -C), np.where(p > 0, C, 0)
        found.append(violation(b, p - K[np.ix_(rows, rows)] @ b, *box, bias=bias, slack=slack))
    return max(found)


def has_our_solver():
    """Whether a stock estimator has our solver, which alone numbers the support vectors by the caller's rows."""
    return svm.SVC().fit([[9], [0], [1]], [0, 0, 1], sample_weight=[0, 1, 1]).support_.tolist() == [1, 2]
