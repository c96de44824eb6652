"""Workers that die, join or fail, and fits that are stopped. Each fault strikes at a chosen request."""

import importlib
import itertools
import os
import platform
import signal
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import audit, blobs
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import widemargin
from widemargin import SVC, LinearSVC

da = pytest.importorskip("dask.array")

from distributed import Client  # noqa: E402

from widemargin.dask import _channel, _pairs, _sharding, _workers, fit  # noqa: E402

X, Y = blobs(6400, d=3, apart=1.0)
MODEL = SVC(gamma=8, C=10)


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(autouse=True)
def nothing_is_left_behind(client):
    def is_busy(dask_worker):
        state = dask_worker.state
        has_live_shards = importlib.import_module("widemargin.dask._allocator")._owners > 0
        return bool(dask_worker.data or state.tasks or state.actors or dask_worker.active_threads or has_live_shards)

    client.wait_for_workers(2, timeout=30)
    yield
    client.wait_for_workers(2, timeout=30)
    eventually(lambda: not client.cluster.scheduler.tasks and not any(client.run(is_busy).values()), 5)


@pytest.fixture(scope="module")
def expected(client):
    return fit(clone(MODEL), X, Y)


def strike(monkeypatch, owner, method, faults):
    """Has faults[k](self) happen just before the method's call number k. Each is taken out of `faults` as it does."""
    original, calls = getattr(owner, method), itertools.count()

    def struck(self, *arguments, **options):
        faults.pop(next(calls), lambda _: None)(self)
        return original(self, *arguments, **options)

    monkeypatch.setattr(owner, method, struck)
    return faults


def kill_one(client):
    client.wait_for_workers(1, timeout=30)
    os.kill(max(client.run(os.getpid).values()), signal.SIGKILL)


def restart_all(client):
    client.restart_workers(list(client.nthreads()))


def assert_same(model, other):
    for name in ("support_", "dual_coef_", "intercept_", "n_iter_", "kkt_violation_"):
        assert_array_equal(getattr(model, name), getattr(other, name), name)


def test_a_fit_can_go_on_from_a_checkpoint_at_any_round(expected, monkeypatch):
    rounds = itertools.count()
    monkeypatch.setattr(_channel.Channel, "wants_checkpoint", lambda *_: [b""] * (next(rounds) % 3 == 0))
    losses = strike(monkeypatch, _channel.Channel, "send", dict.fromkeys(range(4, 30, 5), _channel.Channel.close))
    assert_same(fit(clone(MODEL), X, Y), expected)
    assert not losses


@pytest.mark.parametrize("form", [np.asarray, lambda X: da.from_array(X, 1000)], ids=["array", "dask"])
def test_a_killed_worker_costs_only_time(client, expected, form, monkeypatch):
    faults = strike(monkeypatch, _channel.Channel, "send", {15: lambda _: kill_one(client)})
    assert_same(fit(clone(MODEL), form(X), Y), expected)
    assert not faults


@pytest.mark.parametrize("is_direct", [True, False])
@pytest.mark.parametrize("is_noticed", [True, False])
def test_a_worker_lost_during_the_scatter(client, expected, is_direct, is_noticed, monkeypatch):
    def kill(workers):
        workers._is_direct = is_direct
        addresses = client.nthreads().keys()
        kill_one(client)
        eventually(lambda: not is_noticed or client.nthreads().keys() != addresses)

    faults = strike(monkeypatch, _workers.Workers, "scatter", {0: kill})
    assert_same(fit(clone(MODEL), X, Y), expected)
    assert not faults


def test_a_linear_fit_goes_on_from_its_checkpoints(monkeypatch):
    model = LinearSVC(loss="hinge")
    expected = fit(clone(model), X, Y)
    logs = []

    def lose_all(channel):
        logs.append(len(channel._log))
        channel.close()

    monkeypatch.setattr(_channel, "CHECK_SECONDS", 0)
    monkeypatch.setattr(_channel, "CHECKPOINT_RATE", np.inf)
    losses = strike(monkeypatch, _channel.Channel, "send", dict.fromkeys(range(15, 30, 3), lose_all))
    assert_array_equal(fit(model, X, Y).coef_, expected.coef_)
    assert not losses
    assert max(logs) < 12


def test_a_worker_killed_before_it_starts_or_among_pairs(client, monkeypatch):
    rows, y = blobs(900, 5, apart=1.0)
    model, linear = fit(SVC(), rows, y), fit(LinearSVC(), rows, y)

    def kill_and_wait(_):  # until the running task, whose rows were scattered, has been cancelled
        addresses = client.nthreads().keys()
        kill_one(client)
        eventually(lambda: client.nthreads().keys() != addresses)

    faults = strike(monkeypatch, _pairs, "wait", {0: kill_and_wait})
    assert_same(fit(SVC(), rows, y), model)
    assert not faults
    client.wait_for_workers(2, timeout=30)
    faults = strike(monkeypatch, _channel.Channel, "_wait_until_started", {0: lambda _: kill_one(client)})
    losses = strike(monkeypatch, _channel.Channel, "send", {7: _channel.Channel.close})
    assert_array_equal(fit(LinearSVC(), rows, y).coef_, linear.coef_)
    assert not faults and not losses


def test_a_new_worker_joins_in(client, expected, monkeypatch):
    def add_worker(channel):
        client.cluster.scale(3)
        client.wait_for_workers(3, timeout=30)

    actors = []
    monkeypatch.setattr(_channel, "CHECK_SECONDS", 0)
    strike(monkeypatch, _channel.Channel, "send", {5: add_worker, 15: lambda each: actors.extend(each._actors)})
    try:
        assert_same(fit(clone(MODEL), X, Y), expected)
    finally:
        client.cluster.scale(2)
        eventually(lambda: len(client.nthreads()) == 2)
    assert len(actors) == 3


@pytest.mark.parametrize("classes", [2, 3])
def test_ctrl_c_stops_the_workers_too(classes, monkeypatch):
    # Each would keep the workers busy for far longer than the check of what is left behind waits.
    model = widemargin.NuSVC(kernel="chi2", gamma=1, nu=0.9)
    rows, y = np.random.default_rng(0).random((60_000, 50)), np.arange(60_000) % classes
    monkeypatch.setattr(_pairs, "LEAST_SHARDED_ROWS", 60_000)
    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    owner, method = (_channel.Channel, "open") if classes == 2 else (_pairs.Assembly, "__init__")
    strike(monkeypatch, owner, method, {0: lambda _: timer.start()})
    with pytest.raises(KeyboardInterrupt) as traceback:
        fit(model, rows, y)
    assert not hasattr(model, "support_") and traceback.tb


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc reads Dask's setting")
def test_workers_reuse_freed_memory_during_a_fit(client, monkeypatch):
    def reuses_pages():
        import resource

        def faults_of_an_array():
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
            bytearray(b"x") * (24 << 20)
            return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

        return min(faults_of_an_array() for _ in range(3)) < 6

    during = []
    strike(monkeypatch, _channel.Channel, "send", {3: lambda _: during.extend(client.run(reuses_pages).values())})
    fit(SVC(), X, Y)
    assert during == [True, True]


@pytest.mark.parametrize("is_direct", [True, False])
def test_a_message_that_is_cut_short_raises_and_names_the_worker(cluster, is_direct, monkeypatch):
    send = _channel.Channel.send
    monkeypatch.setattr(_channel.Channel, "send", lambda channel, request: send(channel, [request[0][:-1]]))
    with (
        Client(cluster, direct_to_workers=is_direct, set_as_default=False) as other,
        pytest.raises(RuntimeError, match=r"(?s)cut short.*on the worker at"),
    ):
        fit(SVC(), X, Y, client=other)


def test_an_error_in_the_core_or_in_a_task_reaches_the_caller():
    with pytest.raises(ValueError, match="overflow float64"):
        fit(SVC(kernel="poly", gamma=1e80), X, Y)
    with pytest.raises(ValueError, match="overflow float64"):
        fit(SVC(kernel="poly", gamma=1e80), X, np.arange(len(X)) % 3)
    with pytest.raises(ZeroDivisionError):
        fit(SVC(), da.from_array(X, 1000).map_blocks(lambda _: 1 / 0, dtype=float), Y)


@pytest.mark.parametrize(
    ("module", "name", "words"),
    [
        ("widemargin", "__version__", "widemargin other "),
        ("widemargin._native._widemargin", "BUILD_DIGEST", f"widemargin {widemargin.__version__} .build other."),
    ],
    ids=["version", "digest"],
)
def test_another_build_is_refused_before_any_work(client, module, name, words, monkeypatch):
    def set_value(value):
        setattr(importlib.import_module(module), name, value)

    monkeypatch.setattr(_sharding, "_from_memory", None)
    address = min(client.nthreads())
    client.run(set_value, "other", workers=[address])
    try:
        with pytest.raises(RuntimeError, match=f"{address} has {words}.*, and the client has"):
            fit(SVC(), X, Y)
    finally:
        client.run(set_value, getattr(importlib.import_module(module), name))


def shuffled(classes, is_sampled=False):
    """Rows and labels of 800 points, which come in another order, or other numbers, each time they are computed."""

    def shuffle(block):
        rng = np.random.default_rng()
        return rng.permutation(block)[: rng.integers(100, 200) if is_sampled else None]

    table = da.from_array(np.c_[blobs(800, classes, apart=8.0)], (200, -1))
    table = table.map_blocks(shuffle, chunks=((np.nan,) * 4, table.chunks[1]), meta=table._meta)
    return table[:, :-1], table[:, -1]


@pytest.mark.parametrize(
    ("model", "classes", "owner", "method", "is_sampled"),
    [
        (SVC(), 2, _channel.Channel, "send", False),
        (SVC(), 3, _pairs.Assembly, "__init__", True),
        (LinearSVC(), 2, _channel.Channel, "send", False),
    ],
    ids=["shards", "pairs", "linear"],
)
def test_lost_rows_that_come_out_otherwise_end_the_fit(client, model, classes, owner, method, is_sampled, monkeypatch):
    strike(monkeypatch, owner, method, {0: lambda _: restart_all(client)})
    with pytest.raises(RuntimeError, match="came out differently"):
        fit(model, *shuffled(classes, is_sampled))


def test_a_loss_while_the_input_is_computed_starts_it_again(client, monkeypatch):
    faults = strike(monkeypatch, _sharding, "_from_blocks", {0: lambda _: restart_all(client)})
    model = fit(SVC(gamma=0.1), *shuffled(2))
    assert model.score(*blobs(800, apart=8.0)) > 0.99 and not faults


@pytest.mark.parametrize("classes", [2, 4])
def test_a_stopped_fit_is_saved_and_resumed(classes, tmp_path, capsys):
    rows, y = blobs(5000 if classes == 2 else 1600, classes, d=3, apart=1.0)
    model = SVC(gamma=2, tol=5e-4, warm_start=True, max_iter=300)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        coefficients = fit(model, rows, y).dual_coef_
    with pytest.warns(ConvergenceWarning, match="max_time"):
        fit(model.set_params(max_iter=-1, max_time=1e-9), rows, y)
    np.testing.assert_allclose(model.dual_coef_, coefficients, atol=1e-12)
    widemargin.save(model, tmp_path / "model.wm")
    model = fit(widemargin.load(tmp_path / "model.wm").set_params(max_time=None, verbose=True), rows, y)
    assert audit(model, rows, y) <= 5e-4
    # A start that only just meets tol may take more steps, so this one has room to spare.
    assert not fit(model.set_params(tol=1e-3), rows, y).n_iter_.any()
    assert "100%" in capsys.readouterr().err.split("\r")[-1]
