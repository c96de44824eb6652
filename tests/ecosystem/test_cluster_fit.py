"""`widemargin.dask` gives the certified model, whatever the form of the data and the number of workers."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from linear_models import assert_certified, noisy_classes, optimum_near
from numpy.testing import assert_allclose, assert_array_equal
from reference import audit, blobs, scores
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.svm import SVC as StockSVC

import widemargin
from widemargin import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM
from widemargin.kernels import RBF, Linear, Polynomial

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")

from widemargin.dask import _pairs, fit  # noqa: E402
from widemargin.dask._channel import Channel  # noqa: E402
from widemargin.dask._layout import Layout, dealt_rows  # noqa: E402
from widemargin.dask._sharding import sharded  # noqa: E402
from widemargin.dask._workers import Workers  # noqa: E402

pytestmark = pytest.mark.usefixtures("client")


def problem(model, n=1200, classes=2, d=3):
    X, y = blobs(n, classes, d, apart=1.0)
    return X, y + np.sin(X[:, 0]) if is_regressor(model) else y


def assert_same(model, other):
    for name, value in vars(model).items():
        if isinstance(value, np.ndarray | float) and name != "feature_names_in_":
            assert_array_equal(getattr(other, name), value, name)


@pytest.mark.parametrize("n", [90, 1200])
@pytest.mark.parametrize("model", [SVC(), NuSVC(nu=0.6), SVR(), NuSVR(), OneClassSVM(nu=0.2)], ids=str)
def test_every_model_is_optimal_over_all_rows(model, n):
    X, y = problem(model, n)
    model = clone(model).set_params(gamma=0.5)
    assert fit(model, X, y) is model
    assert audit(model, X, y) <= 1e-3 and model.kkt_violation_ <= model.tol_
    local = clone(model).fit(X, y)
    assert vars(model).keys() == vars(local).keys()
    assert_allclose(scores(pickle.loads(pickle.dumps(model)), X), scores(local, X), atol=1e-2)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "kernel", ["rbf", "linear", "poly", "laplacian", "chi2", "tanimoto", RBF(0.5) * Polynomial(2) + Linear()], ids=str
)
def test_every_kernel_and_its_scale(kernel, form):
    X, y = problem(SVC(), 800, d=5)
    X = form(np.maximum(X, 0))
    model, local = fit(SVC(kernel=kernel), X, y), SVC(kernel=kernel).fit(X, y)
    assert getattr(model.kernel_, "gamma", 0) == pytest.approx(getattr(local.kernel_, "gamma", 0), rel=1e-12)
    assert audit(model, X, y, model.kernel_(X)) <= 1e-3


@pytest.mark.parametrize(
    "model",
    [SVC(gamma=0.5, tol=1e-9), SVC(gamma=0.5, C=1e5), SVR(gamma=0.5, shrinking=False), NuSVR(kernel="linear")],
    ids=str,
)
def test_the_solver_s_other_paths(model):
    X, y = problem(model, 700)
    assert audit(fit(model, X, y), X, y) <= model.tol


def test_a_linear_kernel_far_from_the_origin():
    X, y = problem(SVC(), 900, 3)
    model = fit(SVC(kernel="linear"), X + 1e8, y)
    assert_allclose(scores(model, X + 1e8), scores(SVC(kernel="linear").fit(X, y), X), atol=1e-2)


def test_a_hard_margin_is_found_or_refused():
    X, y = blobs(600, apart=8.0)
    assert audit(fit(SVC(C=np.inf, gamma=0.5), X, y), X, y) <= 1e-3
    X[1] = X[0]
    with pytest.raises(ValueError, match="not separable"):
        fit(SVC(C=np.inf, gamma=0.5), X, y)


def test_the_form_and_the_chunks_of_the_data_change_nothing():
    X, y = problem(SVC())
    y, weights = np.array(["no", "yes"])[y], np.arange(len(y)) % 4.0
    model = SVC(class_weight={"no": 2})
    expected = fit(clone(model), X, y, weights)
    assert_allclose(scores(expected, X), scores(clone(model).fit(X, y, weights), X), atol=1e-2)
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y, weight=weights)
    # The filter leaves partitions of unknown length, of which the first is empty.
    lazy = dd.from_pandas(pd.concat([table[:400].assign(weight=-1.0), table], ignore_index=True), 4)
    lazy = lazy[lazy.weight >= 0]
    for data in [
        (da.from_array(X, ((1, 700, 0, 499), (2, 1))), da.from_array(y, 500), da.from_array(weights, 7 * 77)),
        (lazy[list("abc")].to_dask_array(), list(y), weights),
        (lazy[list("abc")], lazy.y, lazy.weight),
    ]:
        assert_same(expected, fit(model, *data))
    assert list(model.feature_names_in_) == list("abc")
    assert_array_equal(widemargin.dask.predict(model, lazy[list("abc")]).compute(), model.predict(table[list("abc")]))

    blocks = da.from_array(np.maximum(X, 0), (500, 3)).map_blocks(sp.csr_matrix)
    assert_same(fit(clone(model), sp.coo_array(np.maximum(X, 0)), y), fit(model, blocks, y))
    assert sp.issparse(model.support_vectors_) and not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_narrow_types(dtype):
    X, y = problem(SVC(), 600)
    X = np.rint(10 * X + 100).astype(dtype)
    assert audit(fit(SVC(gamma=0.01), da.from_array(X, 250), y), X, y) <= 1e-3


@pytest.mark.parametrize(
    ("model", "classes"),
    [(SVC(gamma=8, C=10), 2), (NuSVR(kernel="linear"), 2), (SVC(), 3), (LinearSVC(), 3)],
    ids=str,
)
def test_the_number_of_workers_changes_nothing(model, classes, monkeypatch):
    X, y = problem(model, 5000, classes)
    on_two = fit(clone(model), X, y)
    running = Workers.running
    monkeypatch.setattr(Workers, "running", lambda self: dict.fromkeys(list(running(self))[:1], 2))
    assert_same(on_two, fit(clone(model), X, y))


@pytest.mark.parametrize(("sizes", "least_sharded"), [([40] * 3 + [3] * 30, 20_000), ([700, 500, 60, 9], 500)])
def test_many_classes(sizes, least_sharded, monkeypatch):
    monkeypatch.setattr(_pairs, "LEAST_SHARDED_ROWS", least_sharded)
    monkeypatch.setattr(_pairs, "_GROUP_SHARE", 1 / 3)
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = rng.normal(size=(len(y), 2)) + np.c_[np.cos(y), np.sin(y)]
    model = fit(SVC(gamma=0.5, tol=1e-6, warm_start=True), da.from_array(X, 500), y)
    assert audit(model, X, y) <= 1e-6
    assert not fit(model.set_params(tol=1e-3), X, y).n_iter_.any()

    model = SVC(gamma=0.5, tol=1e-6, probability=True, random_state=0, class_weight="balanced")
    weights = (y != 2) * (1 + np.arange(len(y)) % 2)
    fit(model, X, y, weights)
    assert_allclose(model.predict_proba(X), clone(model).fit(X, y, weights).predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("classes", [2, 4])
def test_copies_in_different_shards_share_a_fold(classes):
    rng = np.random.default_rng(0)
    y = np.arange(200) % classes
    X = rng.normal(size=(200, 8)) + y[:, None] / 2
    model = SVC(gamma=0.2, tol=1e-6, probability=True, random_state=0)
    fit(model, da.from_array(np.tile(X, (3, 1)), 170), np.tile(y, 3))
    assert_allclose(model.predict_proba(X), clone(model).fit(X, y, np.full(200, 3)).predict_proba(X), atol=1e-3)


@pytest.mark.parametrize(
    ("model", "d", "classes", "density"),
    [
        (LinearSVC(), 8, 2, 1.0),
        (LinearSVC(class_weight={0: 3}, intercept_scaling=3.0), 8, 3, 1.0),
        (LinearSVC(fit_intercept=False), 9000, 2, 0.002),
        (LinearSVC(loss="hinge"), 8, 2, 1.0),
        (LinearSVR(epsilon=0.1), 8, 2, 1.0),
    ],
    ids=str,
)
def test_linear_models(model, d, classes, density):
    X, y = noisy_classes(500, d, classes, density)
    weights = np.arange(len(y)) % 3.0
    best = clone(model).set_params(tol=1e-9).fit(X, y, weights).objective_
    assert_certified(fit(model, X, y, weights), X, y, weights, best)
    assert fit(model.set_params(warm_start=True), X, y, weights).fit_status_ == 0


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_small_features_get_the_optimums_weights(loss):
    X, y = noisy_classes(300, 6, 3)
    model = fit(LinearSVC(loss=loss), 1e-4 * X, y)
    best = optimum_near(model, 1e-4 * X, y)[:, :-1]
    assert model.fit_status_ == 0 and np.linalg.norm(model.coef_ - best) <= 0.01 * np.linalg.norm(best)


@pytest.mark.parametrize("has_copies", [False, True])
def test_with_a_narrow_kernel_the_shards_follow_the_tree(client, has_copies):
    X, y = problem(SVC(), 5000)
    if has_copies:  # which no cut can part, so that some shards stay empty
        X[::2] = X[0]
    models, layouts = [], []
    for data in (np.asfortranarray(X), da.from_array(X, 700), da.from_array(X, ((1, 0, 4999), (2, 1)))):
        with sharded(client, SVC(), data) as (rows,):
            models.append(SVC(gamma=30).fit(rows, y))
        layouts.append(rows.shards.layout)
        assert_array_equal(layouts[0].shard_of, layouts[-1].shard_of)
        assert_same(models[0], models[-1])
    assert audit(models[0], X, y) <= 1e-3
    sizes = np.diff(layouts[0].starts)
    assert len(sizes) == 16 and (sizes == 0).any() == has_copies
    shards = [X[layouts[0].shard_of == s] for s in np.flatnonzero(sizes)]
    assert sum(len(shard) * shard.var(axis=0).sum() for shard in shards) < 0.7 * len(X) * X.var(axis=0).sum()


@pytest.mark.parametrize("model", [SVC(), SVC(gamma=30), SVC(probability=True), LinearSVC()], ids=str)
def test_an_x_in_memory_is_sent_once(model, monkeypatch):
    sent, scatter = [], Workers.scatter
    monkeypatch.setattr(Workers, "scatter", lambda self, items: sent.append(items) or scatter(self, items))
    fit(model, *problem(model, 2000))
    assert [sum(len(shard) for _, shard in items) for items in sent] == [2000]


def test_dask_knows_the_size_of_a_sparse_shard(client):
    X = sp.random_array((4000, 300), density=0.1, format="csr", rng=np.random.default_rng(0))
    with sharded(client, SVC(), X) as (rows,):
        sizes = client.nbytes([future.key for future in rows.shards.futures()], summary=False)
    assert sum(sizes.values()) == pytest.approx(12 * X.nnz, rel=0.1)


def test_a_round_does_not_grow_with_the_rows(monkeypatch):
    sizes, medians, send = [], [], Channel.send

    def measured(channel, request):
        reply = send(channel, request)
        sizes.append(sum(map(len, request + reply)))
        return reply

    monkeypatch.setattr(Channel, "send", measured)
    for n in (5000, 50_000):
        with pytest.warns(ConvergenceWarning):
            fit(SVC(gamma=0.5, max_iter=2000), *blobs(n, d=3, apart=1.0))
        medians.append(np.median(sizes))
        sizes.clear()
    assert medians[1] < 1.5 * medians[0]


def test_no_process_gets_all_of_a_dask_array(client, monkeypatch):
    X, y = blobs(8000, d=3, apart=3.0)
    fetched, model = [], SVC(gamma=0.1)
    with sharded(client, model, da.from_array(X, 1000)) as (rows,):
        fetch = rows.shards.fetch
        monkeypatch.setattr(rows.shards, "fetch", lambda some: fetched.extend(some) or fetch(some))
        model.fit(rows, y)
        held = client.run(lambda dask_worker: sum(len(v) for v in dask_worker.data.values() if np.ndim(v) == 2))
    assert all(4000 <= count < 5000 for count in held.values())
    assert len(set(fetched)) <= len(model.support_) + 12


@pytest.mark.parametrize("n", [1, 2, 4097, 100_003])
def test_shards_are_alike_however_the_rows_are_ordered(n):
    layout = Layout.dealt(n)
    for shard in range(layout.shards):
        rows = np.concatenate([dealt_rows(shard, layout.shards, *ends) for ends in [(0, n // 3), (n // 3, n)]])
        assert_array_equal(rows, np.flatnonzero(layout.shard_of == shard))
        assert_array_equal(rows, layout.rows_of(range(shard, shard + 1)))
        assert_array_equal(layout.places_of(rows), np.arange(len(rows)))
        assert n < 100 or (abs(np.mean(rows % 2) - 0.5) < 0.06 and abs(rows.mean() / n - 0.5) < 0.01)


@pytest.mark.parametrize("form", [np.asarray, sp.csc_array, lambda X: da.from_array(X, ((100, 0, 200), (2, 1)))])
def test_predictions_are_lazy_and_exact(form):
    X, y = problem(SVC(), 300, 3)
    model = SVC(probability=True).fit(X, np.array(list("abc"))[y])
    methods = ["predict", "decision_function", "predict_proba"]
    lazy = [getattr(widemargin.dask, method)(model, form(X)) for method in methods]
    expected = [getattr(model, method)(X) for method in methods]
    model.fit(X, y == 0)
    for found, wanted in zip(lazy, expected, strict=True):
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        assert_array_equal(found.compute(), wanted)


def test_bad_input_is_refused():
    X, y = problem(SVC(), 100)
    lazy = da.from_array(X, 30)
    for call, error, words in [
        (lambda: fit(StockSVC(), X, y), TypeError, "got sklearn.svm"),
        (lambda: fit(SVC(kernel="precomputed"), X @ X.T, y), ValueError, "cannot be precomputed"),
        (lambda: fit(LinearSVC(penalty="l1"), X, y), ValueError, "penalty='l2'"),
        (lambda: fit(SVC(C=-1), lazy, y), ValueError, "C"),
        (lambda: fit(SVC(), da.where(lazy > 2, np.nan, lazy), y), ValueError, "NaN"),
        (lambda: fit(SVC(kernel="chi2"), lazy, y), ValueError, "Negative values"),
        (lambda: fit(SVC(), lazy[:, 0], y), ValueError, "two dimensions"),
        (lambda: fit(SVC(), lazy[:0], y[:0]), ValueError, "at least one row"),
        (lambda: fit(LinearSVC(), lazy, y[1:]), ValueError, "inconsistent numbers"),
        (lambda: fit(LinearSVC(), lazy * 1e200, y), ValueError, "too large"),
        (lambda: fit(SVC(), lazy), ValueError, "requires y"),
        (lambda: widemargin.dask.predict(SVC(), lazy), NotFittedError, "not fitted"),
        (lambda: widemargin.dask.predict(SVC().fit(X, y), lazy[:, :2]), ValueError, "2 features"),
        (lambda: widemargin.dask.predict_proba(SVC().fit(X, y), lazy), AttributeError, "predict_proba"),
    ]:
        with pytest.raises(error, match=words):
            call()
