"""The objectives of LinearSVC and LinearSVR by brute force, and their optima by a QP solver."""

import numpy as np
import scipy.sparse as sp
from reference import dense, minimise

import widemargin as wm

MODELS = {
    "squared hinge": wm.LinearSVC(),
    "hinge": wm.LinearSVC(loss="hinge"),
    "l1": wm.LinearSVC(penalty="l1"),
    "crammer-singer": wm.LinearSVC(multi_class="crammer_singer"),
    "tube": wm.LinearSVR(epsilon=0.2),
    "absolute": wm.LinearSVR(),
    "squared tube": wm.LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.2),
}


def noisy_classes(n, d, classes=2, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < density)
    scores = X @ rng.normal(size=(d, classes))
    return X, (scores + scores.std() * rng.normal(size=scores.shape) / 2).argmax(axis=1)


def weights_of(model):
    """A row for each model, which ends with the constant feature's weight."""
    coef = np.atleast_2d(dense(model.coef_))
    return np.column_stack([coef, np.broadcast_to(model.intercept_, len(coef)) / model.intercept_scaling])


def _problems(model, X, y, weights):
    """For each problem (G, h, row, C): row i's slack is the largest of 0 and of (h - G w)[row == i]."""
    n = X.shape[0]
    Z = sp.hstack([sp.csr_array(X, dtype=float), np.full((n, 1), model.intercept_scaling * model.fit_intercept)], "csr")
    C, rows = model.C * np.broadcast_to(weights, n), np.arange(n)
    if isinstance(model, wm.LinearSVR):
        return [(sp.vstack([Z, -Z]), np.r_[y, -y] - model.epsilon, np.r_[rows, rows], C)]
    classes, labels = np.unique(y, return_inverse=True)
    by_class = np.array([(model.class_weight or {}).get(label, 1.0) for label in classes])
    own = np.eye(len(classes))[labels]
    if model.multi_class == "crammer_singer":
        each = range(len(classes))
        G = sp.bmat([[Z.multiply(own[:, [e]] - (e == c)) for e in each] for c in each])
        return [(G, 1 - own.T.ravel(), np.tile(rows, len(classes)), C * by_class[labels])]
    if len(classes) == 2:
        return [(Z.multiply(2 * own[:, [1]] - 1), np.ones(n), rows, C * by_class[labels])]
    return [
        (Z.multiply(2 * own[:, [c]] - 1), np.ones(n), rows, C * np.where(labels == c, by_class[c], 1))
        for c in range(len(classes))
    ]


def _form(model):
    """Whether the loss is squared, and whether the penalty is L1."""
    is_joint = getattr(model, "multi_class", "ovr") != "ovr"
    return "squared" in model.loss and not is_joint, getattr(model, "penalty", "l2") == "l1" and not is_joint


def objective(model, X, y, weights=1.0):
    problems, W, (squared, l1) = _problems(model, X, y, weights), weights_of(model), _form(model)
    if len(problems) == 1:
        W = np.vstack([-W / 2, W / 2]) if problems[0][0].shape[1] > W.size else W
    total = np.abs(W).sum() if l1 else (W**2).sum() / 2
    for (G, h, row, C), w in zip(problems, W.reshape(len(problems), -1), strict=True):
        slack = np.zeros(len(C))
        np.maximum.at(slack, row, h - G @ w)
        total += C @ slack ** (1 + squared)
    return total


def optimum(model, X, y, weights=1.0):
    total, (squared, l1) = 0.0, _form(model)
    for G, h, row, C in _problems(model, X, y, weights):
        G = sp.hstack([G, -G]) if l1 else G  # w is the difference of two vectors that are not negative
        d, n = G.shape[1], len(C)
        signs = -sp.eye(d + n, format="csr")[0 if l1 else d :]
        A = sp.vstack([sp.hstack([-G, -sp.eye(n, format="csr")[row]]), signs])
        P, q = np.r_[np.full(d, not l1), 2 * C * squared], np.r_[np.full(d, l1), C * (not squared)]
        total += minimise(sp.diags(P), q, A, np.r_[-h, np.zeros(signs.shape[0])], 0).obj_val
    return total


def optimum_near(model, X, y, weights=1.0):
    """The best weights in a box around the model's, as `weights_of` has them. By convexity they are the optimum if they
    lie inside. The QP is in the step from the model, so it resolves weights that the whole objective would hide."""
    problems, W, (squared, l1) = _problems(model, X, y, weights), weights_of(model), _form(model)
    is_halved = len(problems) == 1 and problems[0][0].shape[1] > W.size
    start = np.vstack([-W / 2, W / 2]) if is_halved else W
    # The box lets each weight move the scores by their spread, and by no more than the size of the coefficients.
    columns = np.r_[np.sqrt((dense(X) ** 2).mean(axis=0)), model.intercept_scaling]
    found = []
    for (G, h, row, C), w in zip(problems, start.reshape(len(problems), -1), strict=True):
        coef = w.reshape(-1, len(columns))[:, :-1]
        with np.errstate(divide="ignore"):
            radii = ((X @ coef.T).std(axis=0).max() or 1e-3) / columns
        radii[:-1] = np.minimum(radii[:-1], np.linalg.norm(coef) or 1 / columns.max())
        found.append(w + _best_step(sp.csr_array(G), h, row, C, w, np.tile(radii, len(coef)), squared, l1))
    found = np.reshape(found, start.shape)
    if len(problems) < len(start):  # the joint model's weights add up to zero, which no loss can tell the QP
        found -= found.mean(axis=0)
    return found[1:] - found[:1] if is_halved else found


def _best_step(G, h, row, C, w, radii, squared, l1):
    d, n = len(w), len(C)
    powers = np.full(n, squared)
    if l1:  # |w_j| is one more slack
        G, h = sp.vstack([G, sp.eye(d), -sp.eye(d)], "csr"), np.r_[h, np.zeros(2 * d)]
        row, C, powers = np.r_[row, n + np.tile(np.arange(d), 2)], np.r_[C, np.ones(d)], np.r_[powers, np.zeros(d)]
    shortfall, moves = h - G @ w, G @ sp.diags(radii)
    slack, unit = np.zeros(len(C)), np.full(len(C), 1e-300)
    np.maximum.at(slack, row, shortfall)
    np.maximum.at(unit, row, abs(moves).sum(axis=1))
    # The variables are the step over `radii`, and each slack's change over its `unit`. All of them lie in [-1, 1].
    each = sp.eye(len(C), format="csr")
    A = sp.bmat([[-sp.diags(1 / unit[row]) @ moves, -each[row]], [None, -each], [sp.eye(d), None], [-sp.eye(d), None]])
    with np.errstate(over="ignore"):
        b = np.minimum(np.r_[(slack[row] - shortfall) / unit[row], slack / unit, np.ones(2 * d)], 3)
    P = np.r_[radii**2 * (not l1), 2 * C * powers * unit**2]
    q = np.r_[w * radii * (not l1), C * unit * np.where(powers, 2 * slack, 1)]
    size = max(P.max(), np.abs(q).max())
    return radii * minimise(sp.diags(P / size), q / size, A, b, 0).x[:d]


def assert_certified(model, X, y, weights=1.0, best=None):
    """The model is within tol of the optimum, and its certificate is true."""
    best, value = optimum(model, X, y, weights) if best is None else best, objective(model, X, y, weights)
    slack = 1e-8 * best + 1e-9
    assert model.fit_status_ == 0
    assert abs(model.objective_ - value) <= slack
    assert -slack <= value - best <= model.duality_gap_ + slack
    assert model.duality_gap_ <= model.tol * best + slack
