"""Carrying the patch to other processes. It travels with a task or with a new process, and never with a model."""

import functools
import os
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sized
from multiprocessing import set_forkserver_preload, spawn
from typing import Any

import joblib
from joblib.parallel import MultiprocessingBackend

from .stand_ins import is_patched, set_patched

_INTERPRETER = uuid.uuid4().int
_reaches_new_processes = False
_lock = threading.Lock()
_states_before: list[bool] = []  # one for each task that is running here, the first being the worker's own


@functools.cache  # so that it happens once
def reach_joblib_workers() -> None:
    """From now on, a joblib task runs patched if its caller was, on any backend."""
    stock_call = joblib.Parallel.__call__

    @functools.wraps(stock_call)
    def call(parallel: joblib.Parallel, iterable: Iterable[Any]) -> Any:
        # Only a worker that started patched needs telling that the patch is off. Others may lack widemargin.
        if is_patched() or _reaches_new_processes or isinstance(parallel._backend, MultiprocessingBackend):
            iterable = _SizedTasks(iterable) if isinstance(iterable, Sized) else _Tasks(iterable)
        return stock_call(parallel, iterable)

    joblib.Parallel.__call__ = call


class _Tasks:
    """joblib's tasks, each of which carries the caller's patch. None is drawn from the input until joblib asks."""

    def __init__(self, tasks: Any) -> None:
        self._tasks = tasks
        self._run = functools.partial(_run_task, _this_process(), is_patched())

    def __iter__(self) -> Iterator[Any]:
        return ((functools.partial(self._run, function), args, named) for function, args, named in self._tasks)


class _SizedTasks(_Tasks):
    """joblib's progress shows the length, if its input has one."""

    def __len__(self) -> int:
        return len(self._tasks)


def _this_process() -> tuple[int, int]:
    """A fork shares the first number, and a process on another machine may share the second."""
    return _INTERPRETER, os.getpid()


def _run_task(caller: tuple[int, int], patched: bool, function: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
    """Runs under the caller's patch. Tasks may overlap in threads, so the last to end restores the worker's state."""
    if caller == _this_process():
        return function(*args, **named)
    reach_joblib_workers()  # for the task's own tasks
    with _lock:
        _states_before.append(set_patched(patched))
    try:
        return function(*args, **named)
    finally:
        with _lock:
            before = _states_before.pop()
            if not _states_before:
                set_patched(before)


def reach_new_processes() -> None:
    """From now on, a process that `multiprocessing` starts is patched if its parent is, as a fork would be."""
    global _reaches_new_processes
    if not _reaches_new_processes:
        _reaches_new_processes = True
        stock_data = spawn.get_preparation_data
        # The child unpickles this before it imports the main module, and passes over a key that it does not know.
        spawn.get_preparation_data = lambda name: stock_data(name) | {"widemargin": _Inheritance()}
        # A fork server gets no such data, so it must leave the main module to its children. It loads scikit-learn.
        set_forkserver_preload([__name__])


class _Inheritance:
    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (is_patched(),)


def _inherit(patched: bool) -> None:
    set_patched(patched)
    reach_joblib_workers()
    reach_new_processes()
