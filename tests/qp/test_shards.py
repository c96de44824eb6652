"""A large problem's variables are kept in several shards, whose passes are tasks of the pool."""

import numpy as np
import pytest
import scipy.sparse as sp
from duals import widened
from numpy.testing import assert_array_equal
from reference import blobs, rbf, violation
from routes import switched_off, takes

from widemargin import solve_dual

VARIABLES = 24_000
# Each has gamma, the form of X, the heuristics that it must use, and those that are switched off.
PRODUCTS = {
    "tiles": (0.3, np.asarray, [], ["pruning", "row_cache"]),
    "sparse": (0.3, sp.csr_array, [], ["row_cache"]),
    "cached": (0.3, widened, ["row_cache"], ["pruning"]),
    "pruned": (40.0, np.asarray, ["pruning"], []),
}
ROWS = {
    "own rows": lambda rng: None,
    "shared rows": lambda rng: rng.integers(VARIABLES // 3, size=VARIABLES),
    # Variables that share a row share a shard, so most shards are then small or empty.
    "a crowded row": lambda rng: np.where(rng.random(VARIABLES) < 0.8, 7, rng.integers(VARIABLES, size=VARIABLES)),
}


def gradient(X, rows, p, b, gamma):
    weights = np.bincount(rows, b, len(X))
    support = np.flatnonzero(weights)
    return p - np.concatenate([rbf(part, X[support], gamma) @ weights[support] for part in np.split(X, 24)])[rows]


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize(("sharing", "group_count"), [(sharing, 2) for sharing in ROWS] + [("own rows", 1)])
def test_the_certificate_covers_every_shard_on_any_number_of_threads(sharing, group_count, product):
    gamma, form, used, unused = PRODUCTS[product]
    rng = np.random.default_rng(0)
    X, y = blobs(VARIABLES, d=3, apart=2.5)
    X = X if product != "pruned" else np.round(X * [1, 1, 0.2], 1)  # few distinct rows keep the support small
    given_rows = ROWS[sharing](rng)
    rows = np.arange(VARIABLES) if given_rows is None else given_rows
    p, groups = 2.0 * y[rows] - 1, rng.integers(group_count, size=VARIABLES)
    lower, upper = np.minimum(p, 0) * 10, np.maximum(p, 0) * 10
    options = {"kernel": "rbf", "gamma": gamma, "rows": given_rows, "exact_gradient": False}
    options |= {"groups": groups, "total": (0, 0)} if group_count == 2 else {}
    data = form(X)
    with switched_off(*unused), takes(*used) as route:
        one = solve_dual(data, p, lower, upper, n_jobs=1, **options)
    assert route.counts["shards"] >= 2

    b, r = one.coefficients, gradient(X, rows, p, one.coefficients, gamma)
    assert one.status == "converged"
    assert (np.abs(r - one.gradient) <= one.gradient_error + 1e-10).all()
    for group in range(group_count):
        members = groups == group
        assert violation(b[members], r[members], lower[members], upper[members]) <= 1e-3
    for n_jobs in (3, 32):
        with switched_off(*unused):
            other = solve_dual(data, p, lower, upper, n_jobs=n_jobs, **options)
        assert_array_equal([other.coefficients, other.gradient], [b, one.gradient])


def test_a_violator_is_found_among_the_most_shards():
    """Every row but the last repeats one of two points."""
    n = 400_000
    p = np.resize([1.0, -1.0], n)
    X = p[:, None].copy()
    X[-1] = 3
    lower, upper = np.minimum(p, 0), np.maximum(p, 0)
    with takes() as route:
        b = solve_dual(X, p, lower, upper, kernel="rbf", gamma=0.5, exact_gradient=False, n_jobs=5).coefficients
    assert route.counts["shards"] >= 16
    assert b[-1] < 0
    points, rows = np.unique(X, return_inverse=True)
    r = p - (rbf(points[:, None], points[:, None]) @ np.bincount(rows.ravel(), b))[rows.ravel()]
    assert violation(b, r, lower, upper) <= 1e-3
