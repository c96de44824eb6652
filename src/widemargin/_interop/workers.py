"""Carrying the patch to other processes. It travels with a task or with a new process, and never with a model."""

import functools
import os
import threading
import uuid
from collections.abc import Callable, Iterable, Sized
from multiprocessing import spawn
from typing import Any

import joblib
from joblib.parallel import MultiprocessingBackend

from .stand_ins import is_patched, set_patched

_INTERPRETER = uuid.uuid4().int
_reaches_new_processes = False


@functools.cache  # so that it happens once
def reach_joblib_workers() -> None:
    """From now on, a joblib task runs patched if its caller was, on any backend."""
    stock_call = joblib.Parallel.__call__

    @functools.wraps(stock_call)
    def call(parallel: joblib.Parallel, iterable: Iterable[Any]) -> Any:
        # Only a worker that was born patched must be told that the patch is off. Others may not even have widemargin.
        if is_patched() or _reaches_new_processes or isinstance(parallel._backend, MultiprocessingBackend):
            caller = _this_process(), is_patched()
            tasks = ((functools.partial(_run_task, *caller, f), args, named) for f, args, named in iterable)
            iterable = list(tasks) if isinstance(iterable, Sized) else tasks  # joblib's progress shows the length
        return stock_call(parallel, iterable)

    joblib.Parallel.__call__ = call


def _this_process() -> tuple[int, int]:
    """A fork shares the first number, and a process on another machine may share the second."""
    return _INTERPRETER, os.getpid()


class _Worker:
    """Takes on a caller's patch for a task. Tasks may overlap in threads, so the last to end puts back its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks = 0
        self._was_patched = False

    def begin(self, patched: bool) -> None:
        with self._lock:
            was_patched = set_patched(patched)
            if self._tasks == 0:
                self._was_patched = was_patched
            self._tasks += 1

    def end(self) -> None:
        with self._lock:
            self._tasks -= 1
            if self._tasks == 0:
                set_patched(self._was_patched)


_worker = _Worker()


def _run_task(caller: tuple[int, int], patched: bool, function: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
    if caller == _this_process():
        return function(*args, **named)
    reach_joblib_workers()  # for the task's own tasks
    _worker.begin(patched)
    try:
        return function(*args, **named)
    finally:
        _worker.end()


def reach_new_processes() -> None:
    """From now on, a process that `multiprocessing` starts is patched if its parent is, as a fork would be."""
    global _reaches_new_processes
    if not _reaches_new_processes:
        _reaches_new_processes = True
        stock_data = spawn.get_preparation_data
        # The child unpickles this before it imports the main module, and passes over a key that it does not know.
        spawn.get_preparation_data = lambda name: stock_data(name) | {"widemargin": _Inheritance()}


class _Inheritance:
    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (is_patched(),)


def _inherit(patched: bool) -> None:
    set_patched(patched)
    reach_joblib_workers()
    reach_new_processes()
