"""A fit among Dask's own policies: idle timeouts, adaptive scaling, paused workers, and tasks that start tasks."""

import itertools
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from numpy.testing import assert_array_equal
from reference import audit, blobs

from widemargin import SVC

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

from widemargin.dask import _channel, _pairs, _workers, fit  # noqa: E402

X, Y = blobs(2000, d=3, apart=1.0)


@contextmanager
def own_cluster(workers=2, **scheduler_options):
    """Its workers are in this process. They pause and resume only when a test says so."""
    with (
        dask.config.set({"distributed.worker.memory.pause": False}),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0", **scheduler_options},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield cluster, client


def before_call(monkeypatch, owner, method, number, action):
    """Returns a list that gets the action's result."""
    original, calls, results = getattr(owner, method), itertools.count(), []

    def patched(*arguments, **options):
        if next(calls) == number:
            results.append(action())
        return original(*arguments, **options)

    monkeypatch.setattr(owner, method, patched)
    return results


def pause(cluster, number=0):
    worker = cluster.workers[number]
    cluster.loop.add_callback(setattr, worker, "status", distributed.Status.paused)
    while cluster.scheduler.workers[worker.address].status != distributed.Status.paused:
        time.sleep(0.01)


def test_an_idle_timeout_waits_for_the_fit_and_no_longer(monkeypatch):
    with own_cluster(idle_timeout="1h") as (cluster, client):

        def idle_since():
            async def checked_twice():  # the first check only notes that tasks have changed state
                cluster.scheduler.check_idle()
                return cluster.scheduler.check_idle()

            return cluster.sync(checked_twice)

        during = before_call(monkeypatch, _channel.Channel, "send", 5, idle_since)
        fit(SVC(), X, Y, client=client)
        assert during == [None]
        while idle_since() is None:
            time.sleep(0.01)


def test_an_adaptive_cluster_keeps_its_workers_until_the_fit_ends(monkeypatch):
    with own_cluster() as (cluster, client):

        def adapt():
            cluster.adapt(minimum=0, maximum=2, interval="20ms", wait_count=1)
            time.sleep(0.5)
            return len(client.nthreads())

        during = before_call(monkeypatch, _channel.Channel, "send", 5, adapt)
        model = fit(SVC(), X, Y, client=client)
        assert during == [2]
        while client.nthreads():
            time.sleep(0.01)
        assert_array_equal(fit(SVC(), X, Y, client=client).dual_coef_, model.dual_coef_)


@pytest.mark.parametrize(
    ("classes", "is_lazy", "owner", "method", "number"),
    [
        (2, False, _workers.Workers, "available", 0),
        (2, True, _workers.Workers, "available", 0),
        (2, False, _workers.Workers, "scatter", 0),
        (2, False, _workers.Workers, "submit", 0),
        (2, True, _channel.Channel, "send", 5),
        (4, False, _pairs, "_part_of", 0),
    ],
    ids=["at first", "at first, with a Dask array", "scatter", "actors", "rounds", "pairs"],
)
def test_a_worker_that_pauses_does_not_stop_the_fit(classes, is_lazy, owner, method, number, monkeypatch):
    rows, y = blobs(2000, classes, d=3, apart=1.0)
    with own_cluster() as (cluster, client):
        expected = fit(SVC(), rows, y, client=client)
        pauses = before_call(monkeypatch, owner, method, number, lambda: pause(cluster))
        model = fit(SVC(), da.from_array(rows, 500) if is_lazy else rows, y, client=client)
    assert pauses
    assert_array_equal(model.dual_coef_, expected.dual_coef_)


@pytest.mark.parametrize("classes", [2, 3])
def test_fits_inside_tasks_that_take_every_thread(client, classes):
    rows, y = blobs(2000, classes, d=3, apart=1.0)
    expected = fit(SVC(gamma=0.5), rows, y)
    assert audit(expected, rows, y) <= 1e-3
    tasks = [
        client.submit(lambda: fit(SVC(gamma=0.5), rows, y), pure=False),
        client.submit(lambda: fit(SVC(gamma=0.5), da.from_array(rows, 500), y), pure=False),
    ]
    for task in tasks:
        assert_array_equal(task.result(timeout=60).dual_coef_, expected.dual_coef_)


def test_messages_can_go_through_the_scheduler(cluster, client):
    with distributed.Client(cluster, direct_to_workers=False, set_as_default=False) as indirect:
        model = fit(SVC(), X, Y, client=indirect)
    assert_array_equal(model.dual_coef_, fit(SVC(), X, Y, client=client).dual_coef_)


def test_a_worker_s_modules_need_no_scikit_learn():
    code = "import sys, widemargin.dask._channel, widemargin.dask._pairs; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_closed_client_is_named(monkeypatch):
    with own_cluster() as (_, client):
        before_call(monkeypatch, _channel.Channel, "send", 5, client.close)
        with pytest.raises(ConnectionError, match="client is closed"):
            fit(SVC(), X, Y, client=client)
