"""The core's two halves of a fit on a cluster, joined in one process. tests/ecosystem/ has them on a real cluster."""

import threading
from contextlib import nullcontext

import numpy as np
import pytest
import scipy.sparse as sp
from linear_models import assert_certified, noisy_classes
from numpy.testing import assert_allclose, assert_array_equal
from reference import audit, blobs
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, record_route
from widemargin._native import _widemargin
from widemargin._qp.solver import Solver
from widemargin._util.arrays import as_matrix
from widemargin._util.remote import RemoteRows
from widemargin.kernels import RBF


class Rows(RemoteRows):
    """Also the channel. `ends` has where each worker's shards end.

    With `restores`, there is a checkpoint at every round, and the workers go on from it alone. With `is_shared`, the
    driver has the rows too.
    """

    spread = None

    def __init__(self, X, ends, threads=1, restores=False, is_shared=False, shard_of=None):
        self.X = as_matrix(X)
        self.shape = X.shape
        self.features = {"n_features_in_": X.shape[1]}
        self.shares = list(zip([0, *ends], ends, strict=False))
        self.count = ends[-1]
        self.threads = threads
        self.restores = restores
        self.is_shared = is_shared
        self.shard_of = shard_of
        self.checkpoints = 0

    def __getitem__(self, rows):
        return self.X[rows]

    def sample(self):
        return self.X

    def map(self, function):
        return function(self.X)

    def solver(self, *arguments):
        class OnShards(Solver):
            def _bind(self, X, kernel, balanced):
                return X.connect(kernel.terms()).enter_result

        return OnShards(self, *arguments)

    def connect(self, terms):
        n, d = self.shape
        shard_of = self.shard_of
        if shard_of is None and terms:
            shard_of = _widemargin.shards_by_position(self.X, terms, self.count, self.X)
        if shard_of is None:
            shard_of = (np.arange(n) % self.count).astype(np.uint8)
        shards = [self.X[np.flatnonzero(shard_of == s)] for s in range(self.count)]
        self.hosts = [_widemargin.Host(shards[a:b], a, terms, self.threads, None) for a, b in self.shares]
        self.caller = threading.current_thread()
        return nullcontext(
            _widemargin.Cluster(self, self.count, shard_of, d, terms, self.X if self.is_shared else None)
        )

    def send(self, request):
        assert threading.current_thread() is self.caller  # or Ctrl-C could not end a wait
        parts = [[request[0], *request[1 + a : 1 + b]] for a, b in self.shares]
        return [message for host, part in zip(self.hosts, parts, strict=True) for message in host.handle(part)]

    open = query = send

    def wants_checkpoint(self, _):
        return [b""] * self.restores

    def checkpoint(self, request):
        self.checkpoints += 1
        self.send(request)


def problem(model, n):
    X, y = blobs(n, d=3, apart=1.0)
    order = np.random.default_rng(0).permutation(n)
    return X[order], (y + np.sin(X[:, 0]) if is_regressor(model) else y)[order]


def assert_same(model, other):
    for name in ("support_", "dual_coef_", "intercept_", "kkt_violation_", "n_iter_"):
        assert_array_equal(getattr(model, name), getattr(other, name), name)


@pytest.mark.parametrize(
    ("model", "n", "shards", "path"),
    [
        (SVC(gamma=30, C=10), 3200, 8, "pruning"),
        (SVC(gamma=30, C=10), 4000, 16, "several_working_sets"),
        (SVC(gamma=30, C=10, tol=1e-8), 3200, 2, "refinement"),
        (SVC(gamma=0.5, C=1e6), 600, 4, "float64"),
        (SVC(gamma=0.5), 5000, 4, "partial_pricing"),
        (SVC(gamma=0.5, C=1e4), 600, 128, "newton_steps"),
        (SVC(gamma=0.5, probability=True, random_state=0), 1500, 4, "shards"),
        (SVC(gamma=0.5), 100, 4, "small_problem"),
        (SVC(kernel="sigmoid", gamma=0.5), 600, 4, "shards"),
        (SVC(kernel="poly", gamma=1e6, C=1e-18), 600, 4, "shards"),
        (SVR(gamma=8, epsilon=0), 2000, 4, "shrinking"),
        (NuSVR(gamma=8, C=10), 2000, 4, "shrinking"),
        (NuSVC(gamma=0.5, nu=0.6), 2000, 8, "shrinking"),
        (NuSVC(kernel="linear", nu=0.6), 600, 8, "linear_start"),
        (OneClassSVM(gamma=0.5, nu=0.3), 2000, 8, "sampled_start"),
    ],
    ids=str,
)
def test_workers_threads_and_checkpoints_change_nothing(model, n, shards, path):
    X, y = problem(model, n)
    with record_route() as route:
        first = clone(model).set_params(n_jobs=1).fit(Rows(X, [shards]), y)
    assert route.counts[path] > 0
    assert audit(first, X, y) <= model.tol
    rows = Rows(X, sorted({1, shards // 2 + 1, shards}), threads=2, restores=True, is_shared=True)
    assert_same(first, clone(model).set_params(n_jobs=3).fit(rows, y))
    assert rows.checkpoints > 0 or path == "small_problem"


def test_classes_are_solved_one_pair_at_a_time():
    X, y = blobs(2400, 4, d=3, apart=1.0)
    model = SVC(gamma=0.5, n_jobs=3).fit(Rows(X, [1, 4], restores=True), y)
    assert audit(model, X, y) <= model.tol
    assert_same(model, clone(model).set_params(n_jobs=1).fit(Rows(X, [4]), y))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_shards_that_lack_a_class_or_any_weight(kernel, form):
    X, y = blobs(1600, d=3, apart=1.0)  # even shards have one class, and odd ones the other
    kept = np.arange(len(y)) % 4 > 0
    model = SVC(kernel=kernel, gamma=0.5).fit(Rows(form(X), [1, 4]), y, kept)
    local = clone(model).fit(X, y, kept)
    assert_allclose(model.decision_function(X), local.decision_function(X), atol=1e-2)


@pytest.mark.parametrize("model", [SVC(gamma=0.5), SVC(gamma=30), NuSVR(gamma=30)], ids=str)
def test_shards_and_workers_with_no_rows(model):
    X, y = problem(model, 3200)
    shard_of = np.where(X[:, 0] > 0, 2, 5).astype(np.uint8)
    first = clone(model).fit(Rows(X, [8], shard_of=shard_of), y)
    assert audit(first, X, y) <= model.tol
    assert_same(first, clone(model).fit(Rows(X, [1, 3, 5, 8], restores=True, shard_of=shard_of), y))


def test_shards_by_position_spare_kernel_values():
    X, y = problem(SVC(), 8000)
    assert _widemargin.shards_by_position(X, RBF(0.5).terms(), 16, X) is None
    by_position = SVC(gamma=30).fit(Rows(X, [16]), y)
    dealt = SVC(gamma=30).fit(Rows(X, [16], shard_of=(np.arange(len(X)) % 16).astype(np.uint8)), y)
    assert by_position.n_kernel_values_ < dealt.n_kernel_values_ / 1.5


def test_a_first_gradient_that_outlasts_the_time():
    X = problem(SVC(), 9000)[0]
    with pytest.warns(ConvergenceWarning, match="could not be measured"):
        model = OneClassSVM(gamma=0.5, nu=0.1, max_time=1e-9).fit(Rows(X, [1, 2]))
    assert model.dual_coef_.sum() == pytest.approx(900)
    assert np.isfinite(model.decision_function(X[:9])).all()


@pytest.mark.parametrize("model", [LinearSVC(), LinearSVC(loss="hinge"), LinearSVR(epsilon=0.1)], ids=str)
@pytest.mark.parametrize(("d", "density"), [(6, 1.0), (3000, 0.01)], ids=["matrix", "iterations"])
def test_newton_s_sums_depend_on_neither_workers_nor_checkpoints(model, d, density):
    X, y = noisy_classes(400, d, 3, density)
    data = sp.csr_array(X) if density < 1 else X
    first = clone(model).fit(Rows(data, [8]), y)
    assert_certified(first, X, y, best=clone(model).set_params(tol=1e-9).fit(data, y).objective_)
    rows = Rows(data, [1, 6, 8], threads=2, restores=True)
    assert_array_equal(clone(model).fit(rows, y).coef_, first.coef_)
    assert rows.checkpoints > 1


@pytest.mark.parametrize("model", [SVC(gamma=0.5), LinearSVC()], ids=str)
@pytest.mark.parametrize("method", ["open", "send", "checkpoint"])
def test_a_request_that_is_cut_short_raises(model, method):
    X, y = problem(model, 1000)
    rows = Rows(X, [2], restores=True)
    setattr(rows, method, lambda request: Rows.send(rows, [*request[:-1], request[-1][:-1]]))
    with pytest.raises(RuntimeError, match="cut short"):
        clone(model).fit(rows, y)


@pytest.mark.parametrize("model", [SVC(gamma=0.5), LinearSVC()], ids=str)
def test_a_reply_that_is_cut_short_raises(model):
    X, y = problem(model, 1000)
    rows = Rows(X, [2])
    rows.send = lambda request: [message[:-1] for message in Rows.send(rows, request)]
    with pytest.raises(RuntimeError, match="cut short"):
        clone(model).fit(rows, y)
