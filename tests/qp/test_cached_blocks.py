"""Blocks that come from the row cache: those of a whole problem, and those of working sets."""

import numpy as np
import pytest
import scipy.sparse as sp
from duals import COSTLY, classification, widened
from reference import audit, blobs
from routes import assert_same_model, switched_off, takes
from sklearn.metrics.pairwise import rbf_kernel

from widemargin import SVC, SVR, NuSVC, OneClassSVM

KERNELS = ["rbf", "poly", "laplacian"]


def words(n, classes=2):
    random = np.random.RandomState(0)
    rows, columns = np.repeat(range(n), 160), (20_000 ** random.rand(160 * n)).astype(int)
    return sp.csr_array((random.rand(160 * n) / 20, (rows, columns)), shape=(n, 20_000)), np.arange(n) % classes


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("model", [SVC(), SVR(epsilon=0.3), OneClassSVM(nu=0.1)], ids=repr)
def test_rows_that_are_computed_as_the_steps_need_them(model, kernel):
    X, y = blobs(1001, d=3, apart=3)
    with switched_off("pruning"), takes("lazy_rows"):
        model.set_params(kernel=kernel, gamma=0.1, coef0=1).fit(X, y)
    assert audit(model, X, y) <= model.tol


def test_few_rows_are_computed_for_classes_that_lie_apart():
    X, y = blobs(2000, d=3, apart=8)
    with takes("lazy_rows"):
        assert SVC().fit(X, y).n_kernel_values_ < len(X) ** 2 / 20


def test_a_hard_problem_goes_on_with_working_sets():
    X, y = blobs(1500, d=3, apart=1.5)
    with takes("lazy_rows") as route:
        model = SVC(C=300).fit(X, y)
    assert route.counts["rounds"] > route.counts["lazy_rows"]
    assert audit(model, X, y) <= model.tol


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("classes", [2, 3])
def test_rows_that_are_all_computed_at_once(classes, kernel):
    X, y = blobs(403 * classes, classes=classes, d=COSTLY, apart=0.05)
    with takes("whole_problem"):
        one, three = (SVC(C=10, kernel=kernel, gamma="auto", n_jobs=n).fit(X, y) for n in (1, 3))
    assert audit(one, X, y) <= one.tol
    assert_same_model(one, three)


@pytest.mark.parametrize("cache_size", [1, 2.5, 3, 3.5, 4, 200])
def test_a_cache_that_may_just_lack_the_room_for_every_row(cache_size):
    """The matrix takes 2.44 MB, and the packed sparse rows are paid for out of the cache too."""
    X, y = words(800)
    with takes() as route:
        model = SVC(C=10, gamma=1, cache_size=cache_size).fit(X, y)
    assert audit(model, X, y, K=rbf_kernel(X, gamma=1)) <= model.tol
    assert not route.counts["float64"]
    if cache_size in (1, 2.5, 200):
        assert bool(route.counts["whole_problem"]) == (cache_size == 200)


def test_the_folds_of_a_calibration_find_every_row_there():
    X, y = blobs(1000, d=COSTLY, apart=0.05)
    with takes("whole_problem") as route:
        SVC(C=10, probability=True, random_state=0).fit(X, y)
    assert route.counts["whole_problem"] >= 6


@pytest.mark.parametrize("cache_size", [0.5, 200])
@pytest.mark.parametrize("model", [SVC(C=30), SVR(C=3), OneClassSVM(nu=0.2)], ids=repr)
def test_a_block_that_is_gathered_from_cached_rows(model, cache_size):
    X, y = blobs(1500, d=5, apart=1)
    X = widened(X)
    with switched_off("whole_problem", "pruning"), takes("row_cache", avoids=["float64"]):
        model.set_params(gamma=0.3, cache_size=cache_size).fit(X, y)
    assert audit(model, X, y) <= model.tol


def test_two_groups_take_working_sets():
    X, y = blobs(1200, d=COSTLY, apart=0.1)
    with takes("row_cache", avoids=["whole_problem"]):
        model = NuSVC().fit(X, y)
    assert audit(model, X, y) <= model.tol


def test_the_gradient_of_a_whole_problem_is_within_its_bound():
    X, y = blobs(900, d=COSTLY, apart=0.05)
    with takes("whole_problem"):
        classification(X, y, 10.0, kernel="rbf", gamma=1 / COSTLY).certified(1e-3, exact_gradient=False)
