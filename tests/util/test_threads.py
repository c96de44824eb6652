"""How many threads a call takes."""

import functools
import os
import subprocess
import sys
import threading

import pytest
from reference import blobs
from threadpoolctl import threadpool_info, threadpool_limits

from widemargin import SVC, __version__
from widemargin._native import threads
from widemargin._native.threads import thread_count


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda affinity: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize("n_jobs, expected", [(None, 8), (-1, 8), (-2, 7), (-99, 1), (3, 3), (20, 20), (10**30, 1024)])
def test_n_jobs(eight_cores, n_jobs, expected):
    assert thread_count(n_jobs) == expected


@pytest.mark.parametrize("value, expected", [("3", 3), (" 2,4", 2), ("99", 8), ("0", 8), ("", 8), ("many", 8)])
def test_omp_num_threads_limits_the_default(eight_cores, monkeypatch, value, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert (thread_count(), thread_count(5)) == (expected, 5)


@pytest.mark.parametrize(
    "variable, option, expected",
    [("3", None, 3), ("99", None, 8), ("default", None, 8), ("0", None, 8), ("3", "5", 5), ("3", "default", 8)],
)
def test_python_s_cpu_count_limits_the_cores(monkeypatch, tmp_path, variable, option, expected):
    monkeypatch.setattr(threads, "cgroup_cores", functools.partial(threads.cgroup_cores, tmp_path))
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    monkeypatch.setenv("PYTHON_CPU_COUNT", variable)
    monkeypatch.setattr(sys, "_xoptions", {"cpu_count": option} if option else {})
    assert threads._cores.__wrapped__(8) == expected


def test_threadpoolctl_limits_nest_and_end(eight_cores, monkeypatch):
    with threadpool_limits(4, "widemargin"):
        with threadpool_limits(1):
            (info,) = (info for info in threadpool_info() if info["user_api"] == "widemargin")
            assert (thread_count(), info["num_threads"], info["version"]) == (1, 1, __version__)
        assert thread_count() == 4
    assert thread_count() == 8
    monkeypatch.setattr(threads, "_cores", lambda affinity: 16)
    assert thread_count() == 16


@pytest.mark.skipif(sys.platform != "linux", reason="sets the affinity")
def test_affinity_limits_the_default():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert thread_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def most_threads_started_by(call, tries=10):
    """Watches from another thread, which also shows that the GIL is released."""
    before, seen, finished = set(os.listdir("/proc/self/task")), [], threading.Event()

    def watch():
        while not finished.wait(0.001):
            seen.append(len(set(os.listdir("/proc/self/task")) - before) - 1)

    watcher = threading.Thread(target=watch)
    watcher.start()
    call()
    finished.set()
    watcher.join()
    # A busy machine may not have let it look.
    return max(seen, default=0) if len(seen) >= 10 or tries == 1 else most_threads_started_by(call, tries - 1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_fit_starts_the_threads_that_it_is_allowed(eight_cores):
    X, y = blobs(8000, d=20, apart=0.2)
    for limit in (1, 3):
        with threadpool_limits(limit, "widemargin"):
            assert max(most_threads_started_by(lambda: SVC().fit(X, y)) for _ in range(3)) == limit - 1
    assert most_threads_started_by(lambda: [SVC().fit(X[:50], y[:50]) for _ in range(50)]) == 0


@pytest.mark.parametrize("imports", ["widemargin, threadpoolctl", "threadpoolctl, widemargin"])
def test_limits_hold_whichever_is_imported_first(imports):
    script = f"""
import {imports}
widemargin._native.threads._cores = lambda affinity: 8
with threadpoolctl.threadpool_limits(3):
    assert widemargin._native.threads.thread_count() == 3
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "files, expected",
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_a_cgroup_quota_limits_the_cores(monkeypatch, tmp_path, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(threads, "cgroup_cores", functools.partial(threads.cgroup_cores, tmp_path))
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    assert threads._cores.__wrapped__(8) == expected
