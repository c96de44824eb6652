"""Random instances of the dual problem, and checks of a solution against them."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from hypothesis import strategies as st
from reference import dual_optimum, gram, violation

from widemargin import solve_dual

# Up to 384 variables are solved as one float64 block. Float32 steps, shrinking and the linear methods need more.
SMALL, LARGE = range(2, 61), range(385, 901)
# Kernel values on this many dense features cost enough to be cached, under every instruction set. Zeros cost less.
COSTLY = 184


@dataclass(frozen=True)
class Dual:
    X: np.ndarray
    p: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    kernel: dict
    epsilon: float = 0.0
    total: object = 0.0
    groups: np.ndarray | None = None
    rows: np.ndarray | None = None
    start: np.ndarray | None = None

    def solve(self, **options):
        shape = {name: getattr(self, name) for name in ("epsilon", "total", "groups", "rows", "start")}
        return solve_dual(self.X, self.p, self.lower, self.upper, **self.kernel | shape | options)

    def matrix(self):
        X = self.X if self.rows is None else self.X[self.rows]
        return gram(X, X, **self.kernel)

    def optimum(self):
        return dual_optimum(self.matrix(), self.p, self.lower, self.upper, self.epsilon, self.total, self.groups)

    def violation(self, b):
        gradient = self.p - self.matrix() @ b
        members = [slice(None)] if self.groups is None else [self.groups == 0, self.groups == 1]
        return max(
            violation(b[m], gradient[m], self.lower[m], self.upper[m], self.epsilon, total)
            for m, total in zip(members, np.atleast_1d(self.total), strict=True)
        )

    def certified(self, tol=1e-3, **options):
        """A solution that claims to have converged, and has."""
        solution = self.solve(tol=tol, **options)
        assert solution.status == "converged"
        assert solution.violation + solution.rounding <= tol
        assert self.violation(solution.coefficients) <= tol
        return solution


def widened(X):
    """The rows turned into `COSTLY` dense features, which keeps their distances and dot products."""
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(COSTLY, X.shape[1])))[0]
    return X @ basis.T


def classification(X, y, C=1.0, **kernel):
    return Dual(X, 2.0 * y - 1, np.where(y, 0, -C), np.where(y, C, 0), kernel)


def _box(kind, size, sign, rng):
    zeros = np.zeros(len(size))
    if kind == "mixed":  # intervals that leave out zero, and variables that cannot move
        lower = size * rng.uniform(-1, 0.3, len(size))
        return lower, lower + size * (rng.rand(len(size)) > 0.1)
    return {
        "signed": (np.minimum(sign * size, 0), np.maximum(sign * size, 0)),
        "symmetric": (-size, size),
        "positive": (zeros, size),
    }[kind]


@st.composite
def duals(draw, sizes=SMALL, features=(1, 2, 5, 17), kernels=("rbf", "linear", "poly")):
    """Convex problems with every feature of `solve_dual`, each of which has a finite optimum."""
    # Hypothesis favours its first choices, so they come from the seed: few examples then cover many combinations.
    # The seed is drawn as bits, since it mixes constants from the source code into its integers.
    rng = np.random.RandomState([int(draw(st.booleans())) for _ in range(32)])
    n, d, name = rng.choice(sizes), rng.choice(features), str(rng.choice(kernels))
    rows = rng.randint(0, n, n) if rng.rand() < 0.3 else None
    X = rng.randn(n, d) * (rng.rand(n, d) < rng.choice([0.3, 1]))
    kernel = {"kernel": name, "gamma": rng.choice([0.2, 1, 4]) / d, "degree": 2, "coef0": 1.0}
    signal = X[slice(None) if rows is None else rows, 0] + rng.randn(n) / 2
    sign = np.where(signal > 0, 1.0, -1.0)
    size = rng.choice([0.05, 1, 20]) * (rng.uniform(0.5, 2, n) if rng.rand() < 0.5 else np.ones(n))
    kind = rng.choice(["signed", "symmetric", "positive", "mixed"])
    lower, upper = _box(kind, size, sign, rng)
    groups = rng.permutation(n) % 2 if rng.rand() < 0.4 else None
    inside = np.clip(0, lower, upper) if kind in ("signed", "symmetric") else rng.uniform(lower, upper)
    total = inside.sum() if groups is None else np.bincount(groups, inside)
    if rng.rand() < 0.3:  # the sums keep these variables finite
        upper = np.where(rng.rand(n) < 0.2, np.inf, upper)
    start = rng.randn(n) * size if rng.rand() < 0.3 else None
    p = sign if kind == "signed" else signal
    dual = Dual(X, p, lower, upper, kernel, rng.choice([0, 0, 0.1, 1]), total, groups, rows, start)
    if rng.rand() < 0.5:  # the mirror image, whose lower bounds are the infinite ones
        dual = replace(dual, p=-p, lower=-upper, upper=-lower, total=-total)
    return replace(dual, X=sp.csr_array(X)) if rng.rand() < 0.3 else dual
