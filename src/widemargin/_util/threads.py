"""How many threads a call may use."""

import functools
import os

import joblib
import threadpoolctl

_limit: int | None = None  # set through threadpoolctl


@functools.cache
def _cores(affinity: int | None) -> int:
    """What the affinity and the cgroup quota allow. The files behind the quota are read once for each affinity."""
    return joblib.cpu_count()


def thread_count(n_jobs: int | None = None) -> int:
    """`n_jobs` if it is positive. None or -1 is every thread that is allowed, -2 all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), 1024)
    allowed = _cores(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None)
    # joblib sets this variable in its workers, which keeps a parallel search from oversubscribing the cores.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = _limit or (int(asked) if asked.isdecimal() else 0) or allowed
    return max(1, min(allowed, limit) + 1 + int(n_jobs or -1))


def worker_thread_count(workers: int) -> int:
    """One worker process's share. Loky and Dask give each its limit, and multiprocessing does not."""
    return thread_count() if "OMP_NUM_THREADS" in os.environ else max(1, thread_count() // workers)


class _Controller(threadpoolctl.LibController):
    """Lets `threadpool_limits` and `threadpool_info` see the core, which they find by its file name."""

    user_api = internal_api = "widemargin"
    filename_prefixes = ("_widemargin",)

    def get_num_threads(self) -> int:
        return thread_count()

    def set_num_threads(self, num_threads: int) -> None:
        global _limit
        # Leaving a `threadpool_limits` block sets the count that it found, which must not stay on as a limit.
        _limit = None
        if num_threads != thread_count():
            _limit = num_threads

    def get_version(self) -> str:
        from .. import __version__

        return __version__


threadpoolctl.register(_Controller)
