"""Pairs of classes, their calibration folds and their working sets are tasks of one pool, within one budget."""

import numpy as np
import pytest
import scipy.sparse as sp
from duals import COSTLY
from reference import audit, blobs, rbf, ring
from routes import assert_same_model, switched_off, takes
from sklearn.base import clone

from widemargin import SVC, NuSVC


def assert_threads_change_nothing(model, X, y, *methods, avoids=(), counts=(2, 5, 32)):
    with takes(*methods, avoids=avoids):
        one = clone(model).set_params(n_jobs=1).fit(X, y)
    for n_jobs in counts:
        assert_same_model(clone(model).set_params(n_jobs=n_jobs).fit(X, y), one)
    return one


@pytest.mark.parametrize(
    "kind, classes, kernel, form",
    [
        (SVC, 2, "rbf", np.asarray),
        (SVC, 3, "rbf", sp.csr_array),
        (NuSVC, 3, "rbf", np.asarray),
        (SVC, 3, "linear", np.asarray),
    ],
)
def test_folds_side_by_side_give_one_model_on_any_number_of_threads(kind, classes, kernel, form):
    X, y = blobs(600 * classes, classes, d=5, apart=0.7)
    model = kind(kernel=kernel, probability=True, random_state=0)
    with switched_off("row_cache"):
        side_by_side = assert_threads_change_nothing(model, form(X), y, "problems_side_by_side")
    assert audit(side_by_side, X, y) <= 1e-3


def test_folds_side_by_side_agree_with_folds_in_turn():
    X, y = blobs(1200, d=5, apart=0.7)
    options = {"probability": True, "random_state": 0, "tol": 1e-8}
    with switched_off("row_cache"), takes("problems_side_by_side"):
        side_by_side = SVC(gamma=0.5, **options).fit(X, y)
    with takes(avoids=["problems_side_by_side"]):  # a callable is asked only on the caller's thread
        in_turn = SVC(kernel=rbf, **options).fit(X, y)
    assert side_by_side.predict_proba(X) == pytest.approx(in_turn.predict_proba(X), abs=1e-6)


def test_pairs_folds_and_sets_nest_on_any_number_of_threads():
    X, y = np.random.default_rng(0).uniform(0, 55, size=(6000, 2)), np.arange(6000) % 3
    model = SVC(C=10, gamma=10, probability=True, random_state=0, cache_size=0.01)
    assert_threads_change_nothing(model, X, y, "problems_side_by_side", "several_working_sets", counts=(3, 32))


@pytest.mark.parametrize("cache_size", [1e-9, 1])
@pytest.mark.slow_with_sanitizer
def test_many_threads_share_a_tiny_cache(cache_size):
    X, y = blobs(3000, classes=6, d=COSTLY, apart=0.05)
    model = assert_threads_change_nothing(SVC(C=10, cache_size=cache_size), X, y, "shards", avoids=["class_blocks"])
    assert audit(model, X, y) <= 1e-3


@pytest.mark.slow_with_sanitizer
def test_threads_wait_in_turn_for_blocks_that_fill_the_budget():
    """Each pair's Newton steps want nearly all the memory that is there for blocks."""
    X, y = ring(2800, spacing=0.5), np.arange(2800) % 4
    model = SVC(C=1e8, gamma=0.2, cache_size=1e-9)
    with switched_off("row_cache", "pruning"):
        one = assert_threads_change_nothing(model, X, y, "newton_steps", counts=(2, 5))
    assert audit(one, X, y) <= 1e-3
