"""Seeded problems over extreme parameters, judged in extended precision. `python tests/sweep.py` runs 500 of them."""

import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import widemargin
from widemargin.kernels import RBF, Laplacian, Linear, Polynomial

MODELS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
HAS_EXTENDED_PRECISION = np.finfo(np.longdouble).eps < 1e-18


@dataclass
class Case:
    name: str
    params: dict
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray


def make_case(seed, max_rows=300):
    rng = np.random.default_rng(seed)
    name = MODELS[seed % len(MODELS)]
    n, d = rng.integers(8, max_rows + 1), rng.integers(1, 13)
    Z = rng.normal(size=(n, d))
    if rng.random() < 0.4:
        Z[rng.integers(n, size=n // 4)] = Z[rng.integers(n, size=n // 4)]
    y = np.sin(2 * Z[:, 0]) + Z[:, -1] + rng.choice([0.05, 0.5, 2]) * rng.normal(size=n)
    if name.endswith("SVC"):
        y = np.where(y > np.quantile(y, rng.uniform(0.3, 0.7)), 1.0, -1.0)
    X = (Z + rng.choice([0, 0, 3])) * 10 ** rng.uniform(-3, 3, size=rng.choice([1, d]))
    weights = 10 ** rng.uniform(-1, 1, n) if rng.random() < 0.5 else np.ones(n)
    gamma = 10 ** rng.uniform(-6, 3)
    polynomial = Polynomial(int(rng.integers(2, 5)), gamma, float(rng.integers(2)))
    params = {"kernel": [Linear(), polynomial, RBF(gamma), RBF(gamma), Laplacian(gamma)][rng.integers(5)]}
    if name in ("SVC", "SVR", "NuSVR"):
        params["C"] = 10 ** rng.uniform(-4, 6)
    if name == "SVR":
        params["epsilon"] = rng.choice([0, 0.1, 0.5])
    elif name != "SVC":
        largest = 2 * min(weights[y > 0].sum(), weights[y < 0].sum()) / weights.sum() if name == "NuSVC" else 1
        params["nu"] = rng.uniform(0.05, 1) * largest
    return Case(name, params, X, y, weights)


def extended_gram(kernel, X):
    X = X.astype(np.longdouble)
    if isinstance(kernel, Linear):
        return X @ X.T
    if isinstance(kernel, Polynomial):
        return (kernel.gamma * (X @ X.T) + kernel.coef0) ** kernel.degree
    power = 2 if isinstance(kernel, RBF) else 1
    return np.exp(-kernel.gamma * sum(np.abs(column[:, None] - column) ** power for column in X.T))


def violation_over_tolerance(case, model):
    """The KKT violation, the intercept's included, as a multiple of what `tol` allows. Infinite if infeasible."""
    y, w = case.y, case.weights
    b = np.zeros(len(y), np.longdouble)
    b[model.support_] = model.dual_coef_[0]
    X = case.X - case.X.mean(axis=0) if isinstance(model.kernel, Linear) and case.name != "OneClassSVM" else case.X
    fitted = extended_gram(model.kernel, X) @ b
    if X is not case.X:  # the model's weights are those of coefficients that sum to exactly zero
        fitted += case.X.mean(axis=0).astype(np.longdouble) @ (X.T.astype(np.longdouble) @ b)
    r = (0 if case.name == "OneClassSVM" else y) - fitted - model.intercept_[0]

    total, epsilon, scale = 0, getattr(model, "epsilon", 0), 1
    if case.name == "OneClassSVM":
        lower, upper, total = 0 * w, w, model.nu * w.sum()
        scale = min(1, total)
        if is_beyond_float64(case, model):  # then tol is in the unit of the scores: half their median distance
            scale = max(scale, float(np.median(np.abs(fitted - np.median(fitted)))) / 2)
    elif case.name.endswith("SVC"):
        C = model.C if case.name == "SVC" else np.abs(b).sum() / (model.nu * w.sum())
        lower, upper = np.minimum(0, C * w * y), np.maximum(0, C * w * y)
    else:
        lower, upper, scale = -model.C * w, model.C * w, min(1, np.ptp(y))
    slack = 1e-11 * (upper - lower)
    if (b < lower - slack).any() or (b > upper + slack).any() or abs(b.sum() - total) > 1e-11 * np.abs(b).sum():
        return np.inf

    def violation(epsilon):
        up = np.where(b < upper - slack, r + np.where(b < 0, epsilon, -epsilon), -np.inf).max()
        down = np.where(b > lower + slack, r - np.where(b > 0, epsilon, -epsilon), np.inf).min()
        return float(max(up - down, up, -down))

    if case.name != "NuSVR":
        return violation(epsilon) / (model.tol * scale)
    # nu-SVR is the SVR of some tube, which is empty unless the budget is spent. The violation is convex in its width.
    budget = model.C * model.nu * w.sum()
    if np.abs(b).sum() > budget * (1 + 1e-9):
        return np.inf
    low, high = 0, np.abs(r).max() if np.abs(b).sum() > budget * (1 - 1e-9) else 0
    for _ in range(100):
        third = (high - low) / 3
        low, high = (low, high - third) if violation(low + third) <= violation(high - third) else (low + third, high)
    return violation(low) / (model.tol * scale)


def is_beyond_float64(case, model):
    """Whether one rounding of each term of a score comes within two digits of `tol`, which excuses a stall."""
    terms = np.abs(extended_gram(model.kernel, case.X))[:, model.support_] @ np.abs(model.dual_coef_[0])
    return terms.max() * np.finfo(np.float64).eps > model.tol / 100


def run_case(case):
    """The outcome in a word or two, and the seconds that the fit took."""
    model = getattr(widemargin, case.name)(**case.params)
    start = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        try:
            model.fit(case.X, case.y, sample_weight=case.weights)
        except ValueError as error:
            if "margin is zero" not in str(error):
                raise
            return "zero margin", time.perf_counter() - start
    seconds = time.perf_counter() - start
    if caught and "float64 cannot resolve" not in str(caught[0].message):
        return "other warning", seconds
    if caught:
        return ("stalled" if is_beyond_float64(case, model) else "NEEDLESS STALL"), seconds
    return ("certified" if violation_over_tolerance(case, model) <= 1.001 else "FALSE CLAIM"), seconds


def main(count=500, max_rows=300):
    outcomes, slowest = Counter(), 0
    for seed in range(count):
        case = make_case(seed, max_rows)
        outcome, seconds = run_case(case)
        outcomes[outcome] += 1
        slowest = max(slowest, seconds)
        if outcome != "certified" or seconds > 1:
            size = f"{case.X.shape} of size {np.abs(case.X).max():.0e}"
            print(f"{seed:4} {outcome:14} {seconds:5.2f} s  {case.name} {size} {case.params}", flush=True)
    print(f"{dict(outcomes)}; slowest {slowest:.2f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
