"""The core's two halves of a fit on a cluster, joined in one process. tests/ecosystem/ has them on a real cluster."""

from collections import deque
from contextlib import nullcontext

import numpy as np
import pytest
import scipy.sparse as sp
from linear_models import assert_certified, noisy_classes
from numpy.testing import assert_allclose, assert_array_equal
from reference import audit, blobs
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVC, SVR, LinearSVC, NuSVC, NuSVR, OneClassSVM
from widemargin._native import _widemargin
from widemargin._qp.solver import Solver
from widemargin._util.arrays import as_matrix
from widemargin._util.remote import RemoteRows


class Rows(RemoteRows):
    """Also the channel. `ends` has where each worker's shards end. With `forgets`, the workers lose everything at every
    checkpoint, and there is one at every round.
    """

    spread = None

    def __init__(self, X, ends, threads=1, forgets=False):
        self.X, self.shape, self.features = as_matrix(X), X.shape, {"n_features_in_": X.shape[1]}
        self.shares = list(zip([0, *ends], ends, strict=False))
        self.count, self.threads, self.forgets, self.replies = ends[-1], threads, forgets, deque()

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
        shards = [self.X[np.arange(s, n, self.count)] for s in range(self.count)]
        self.hosts = [_widemargin.Host(shards[a:b], a, terms, self.threads, None) for a, b in self.shares]
        shard_of = (np.arange(n) % self.count).astype(np.uint8)
        return nullcontext(_widemargin.Kernel.from_channel(self, self.count, shard_of, d, terms))

    def send(self, request):
        parts = [[request[0], *request[1 + a : 1 + b]] for a, b in self.shares]
        self.replies.append([each for host, part in zip(self.hosts, parts, strict=True) for each in host.handle(part)])

    open = query = send

    def receive(self, _):
        return self.replies.popleft()

    def wants_checkpoint(self, _):
        return [b""] * self.forgets

    def checkpoint(self, request):
        self.send(request)
        self.replies.clear()

    def fetch(self, rows):
        return [_widemargin.packed_rows(self.X[np.frombuffer(rows[0], np.int64)])]


def problem(model, n):
    X, y = blobs(n, d=3, apart=1.0)
    order = np.random.default_rng(0).permutation(n)
    return X[order], (y + np.sin(X[:, 0]) if is_regressor(model) else y)[order]


@pytest.mark.parametrize(
    ("model", "n", "shards"),
    [
        pytest.param(SVC(gamma=8, C=10), 3000, 8, id="ahead"),
        pytest.param(SVC(gamma=30, C=10), 3200, 2, id="pruned"),
        pytest.param(SVC(gamma=30, C=10, tol=1e-8), 3200, 2, id="pruned-float64"),
        pytest.param(SVC(gamma=0.5), 5000, 4, id="partial-pricing"),
        pytest.param(SVC(gamma=0.5, C=1e4), 600, 128, id="newton"),
        pytest.param(SVC(gamma=0.5, probability=True, random_state=0), 600, 4, id="folds"),
        pytest.param(SVC(kernel="sigmoid", gamma=0.5), 600, 4, id="indefinite"),
        pytest.param(SVC(kernel="poly", gamma=1e6, C=1e-18), 600, 4, id="beyond-float32"),
        pytest.param(SVR(gamma=8, epsilon=0), 2000, 4, id="svr"),
        pytest.param(NuSVR(gamma=8, C=10), 2000, 4, id="nu-svr"),
        pytest.param(NuSVC(gamma=0.5, nu=0.6), 2000, 8, id="nu-svc"),
        pytest.param(NuSVC(kernel="linear", nu=0.6), 600, 8, id="nu-svc-linear"),
        pytest.param(OneClassSVM(gamma=0.5, nu=0.3), 2000, 8, id="one-class"),
    ],
)
def test_workers_threads_and_checkpoints_change_nothing(model, n, shards):
    X, y = problem(model, n)
    first = clone(model).fit(Rows(X, [shards]), y)
    assert audit(first, X, y) <= model.tol
    second = clone(model).fit(Rows(X, sorted({1, shards // 2 + 1, shards}), threads=2, forgets=True), y)
    for name in ("support_", "dual_coef_", "intercept_", "kkt_violation_"):
        assert_array_equal(getattr(first, name), getattr(second, name))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_shards_that_lack_a_class_or_any_weight(kernel, form):
    X, y = blobs(1600, d=3, apart=1.0)  # even shards have one class, and odd ones the other
    kept = np.arange(len(y)) % 4 > 0
    model = SVC(kernel=kernel, gamma=0.5).fit(Rows(form(X), [1, 4]), y, kept)
    local = clone(model).fit(X, y, kept)
    assert_allclose(model.decision_function(X), local.decision_function(X), atol=1e-2)


def test_a_first_gradient_that_outlasts_the_time():
    X = problem(SVC(), 9000)[0]
    with pytest.warns(ConvergenceWarning, match="could not be measured"):
        model = OneClassSVM(gamma=0.5, nu=0.1, max_time=1e-9).fit(Rows(X, [1, 2]))
    assert model.dual_coef_.sum() == pytest.approx(900) and np.isfinite(model.decision_function(X[:9])).all()


@pytest.mark.parametrize(("d", "density"), [(6, 1.0), (3000, 0.01)], ids=["matrix", "iterations"])
def test_newton_s_sums_do_not_depend_on_the_workers(d, density):
    X, y = noisy_classes(400, d, 3, density)
    rows = sp.csr_array(X) if density < 1 else X
    model = LinearSVC().fit(Rows(rows, [8]), y)
    assert_certified(model, X, y, best=LinearSVC(tol=1e-9).fit(rows, y).objective_)
    assert_array_equal(LinearSVC().fit(Rows(rows, [1, 6, 8], threads=2), y).coef_, model.coef_)
