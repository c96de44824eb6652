"""How many threads a call may use."""

import functools
import os
import sys
from types import ModuleType
from typing import Any

from .._util.version import __version__
from ._widemargin import cgroup_cores

_limit: int | None = None  # set through threadpoolctl


@functools.cache
def _cores(affinity: int | None) -> int:
    """What the affinity, the cgroup quota, Python and joblib allow. The last three are read once for each affinity."""
    limits = [
        affinity or os.cpu_count() or 1,
        _python_cpu_count(),
        int(os.environ.get("LOKY_MAX_CPU_COUNT", sys.maxsize)),
        cgroup_cores(),
    ]
    return max(1, min(limits))


def _python_cpu_count() -> int:
    """`-X cpu_count`, or else PYTHON_CPU_COUNT. Python reads them from 3.13 on, and they hold here on any version."""
    variable = "" if sys.flags.ignore_environment else os.environ.get("PYTHON_CPU_COUNT", "")
    return _positive(str(sys._xoptions.get("cpu_count", variable))) or sys.maxsize


def _positive(text: str) -> int | None:
    """The count that a setting gives, if it is one."""
    return int(text) if text.strip().isdecimal() and int(text) > 0 else None


def thread_count(n_jobs: int | None = None) -> int:
    """`n_jobs` if it is positive. None or -1 is every thread that is allowed, -2 all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), 1024)
    allowed = _cores(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None)
    # joblib sets this variable in its workers, which keeps a parallel search from oversubscribing the cores.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    limit = _limit or _positive(asked) or allowed
    return max(1, min(allowed, limit) + 1 + int(n_jobs or -1))


def threads_per_worker(threads: int, workers: int) -> int:
    """The share of each of several workers that call the core side by side, where each call has a pool of its own."""
    return max(1, threads // workers)


def worker_thread_count(workers: int) -> int:
    """One worker process's share. Loky and Dask give each its limit, and multiprocessing does not."""
    return thread_count() if "OMP_NUM_THREADS" in os.environ else threads_per_worker(thread_count(), workers)


def _register(threadpoolctl: Any) -> None:
    """Lets `threadpool_limits` and `threadpool_info` see the core, which they find by its file name."""

    class Controller(threadpoolctl.LibController):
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
            return __version__

    threadpoolctl.register(Controller)


class _ImportHook:
    """Registers the core as soon as the program imports threadpoolctl, which is before it can set any limit."""

    def find_spec(self, name: str, *where: Any) -> Any:
        if name != "threadpoolctl":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec: Any = next(filter(None, (finder.find_spec(name, *where) for finder in later)), None)
        if spec:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # a loader may serve many modules
                    _register(module)

            spec.loader.exec_module = execute_and_register
        return spec


if "threadpoolctl" in sys.modules:
    _register(sys.modules["threadpoolctl"])
else:
    sys.meta_path.insert(0, _ImportHook())
