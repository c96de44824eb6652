"""How many threads a call takes."""

import os
import sys
import threading

import pytest
from reference import blobs
from threadpoolctl import threadpool_info, threadpool_limits

from widemargin import SVC, __version__, _threads
from widemargin._util.threads import thread_count


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(_threads, "_cores", lambda affinity: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize("n_jobs, expected", [(None, 8), (-1, 8), (-2, 7), (-99, 1), (3, 3), (20, 20), (10**30, 1024)])
def test_n_jobs(eight_cores, n_jobs, expected):
    assert thread_count(n_jobs) == expected


@pytest.mark.parametrize("value, expected", [("3", 3), (" 2,4", 2), ("99", 8), ("0", 8), ("", 8), ("many", 8)])
def test_omp_num_threads_limits_the_default(eight_cores, monkeypatch, value, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert (thread_count(), thread_count(5)) == (expected, 5)


def test_threadpoolctl_limits_nest_and_end(eight_cores, monkeypatch):
    with threadpool_limits(4, "widemargin"):
        with threadpool_limits(1):
            (info,) = (info for info in threadpool_info() if info["user_api"] == "widemargin")
            assert (thread_count(), info["num_threads"], info["version"]) == (1, 1, __version__)
        assert thread_count() == 4
    assert thread_count() == 8
    monkeypatch.setattr(_threads, "_cores", lambda affinity: 16)
    assert thread_count() == 16


@pytest.mark.skipif(sys.platform != "linux", reason="sets the affinity")
def test_affinity_limits_the_default():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert thread_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def most_threads_started_by(call):
    """Watches from another thread, which also shows that the GIL is released."""
    before, most, finished = set(os.listdir("/proc/self/task")), 0, threading.Event()

    def watch():
        nonlocal most
        while not finished.wait(0.001):
            most = max(most, len(set(os.listdir("/proc/self/task")) - before) - 1)

    watcher = threading.Thread(target=watch)
    watcher.start()
    call()
    finished.set()
    watcher.join()
    return most


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_fit_starts_the_threads_that_it_is_allowed(eight_cores):
    X, y = blobs(8000, d=20, apart=0.2)
    for limit in (1, 3):
        with threadpool_limits(limit, "widemargin"):
            assert most_threads_started_by(lambda: SVC().fit(X, y)) == limit - 1
    assert most_threads_started_by(lambda: [SVC().fit(X[:50], y[:50]) for _ in range(50)]) == 0
