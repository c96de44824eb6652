"""The workers that a fit may use, and how it waits for them."""

import math
import time
import uuid
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from distributed import Client, Future

from .._util.version import __version__

T = TypeVar("T")

# How often a wait looks for lost workers.
POLL_SECONDS = 0.25
# An empty cluster has this long beyond max_time to find a worker, without which not even the model so far can be had.
GRACE_SECONDS = 30.0
# So many losses with no progress between them are no accident: the job itself must be what kills the workers.
MAX_LOSSES = 8


class WorkerLost(Exception):
    """What was being done must be done again, on the workers that there are now."""


class Workers:
    """Owns one fit's futures, and releases them all when it is closed."""

    def __init__(self, client: Client, max_time: float | None) -> None:
        self.client = client
        self.started = time.monotonic()
        self._deadline = self.started + (math.inf if max_time is None else max_time)
        self._checked: set[str] = set()
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()

    def present(self) -> dict[str, int]:
        """The address and the threads of each worker, in a fixed order. Waits until there is one."""
        while not (threads := self.client.nthreads()):
            self._wait_for_one()
        if newcomers := [address for address in threads if address not in self._checked]:
            self._require_same_version(newcomers)
        return dict(sorted(threads.items()))

    def submit(self, function: Callable[..., Any], *arguments: Any, near: str | None = None, **options: Any) -> Future:
        """A task, which runs `near` a worker for as long as that one lives."""
        if near:
            options |= {"workers": [near], "allow_other_workers": True}
        options.setdefault("key", new_key(function.__name__))
        return self.own([self.client.submit(function, *arguments, **options)])[0]

    def own(self, futures: list[Future]) -> list[Future]:
        self._futures.update(futures)
        return futures

    def retrying(self, attempt: Callable[[], T]) -> T:
        """Dask runs lost tasks again by itself. It cancels those whose input was scattered, and it forgets actors."""
        for _ in range(MAX_LOSSES):
            try:
                return attempt()
            except (WorkerLost, CancelledError) as error:
                loss = error
                time.sleep(POLL_SECONDS)  # for the scheduler to notice too
        raise RuntimeError(
            f"The fit lost a worker or its data {MAX_LOSSES} times in a row. See the workers' logs: they may be out of "
            "memory. If X was built on scattered data, Dask cannot compute it again."
        ) from loss

    def without_loss(self, compute: Callable[[], T]) -> T:
        """The result of a run of `compute` during which no worker left with a task or a result."""

        def attempt() -> T:
            before = self._losses()
            result = compute()
            if self._losses() <= before:
                return result
            # Dask would take up a task that is still running, with its old inputs, for the next attempt.
            while not all(future.done() for future in list(self._futures)):
                self.present()
                time.sleep(POLL_SECONDS)
            self.forget(list(self._futures))
            raise WorkerLost

        return self.retrying(attempt)

    def forget(self, futures: list[Future]) -> None:
        """Releases them, and waits until the scheduler knows, so that asking for their keys runs the tasks again."""
        if futures:
            release(futures)
            self.submit(time.time).result()

    def close(self) -> None:
        release(list(self._futures))

    def _losses(self) -> set[float]:
        """The times at which a worker left with something, from the scheduler's log."""
        lost = "processing-tasks", "lost-computed-tasks", "lost-scattered-tasks"
        events: Any = self.client.get_events("all")
        return {when for when, event in events if isinstance(event, dict) and any(map(event.get, lost))}

    def _wait_for_one(self) -> None:
        task = self.submit(time.time)  # which makes an adaptive cluster grow
        while not task.done():
            if time.monotonic() > self._deadline + GRACE_SECONDS:
                raise TimeoutError("max_time has passed, and the cluster has no worker.")
            time.sleep(POLL_SECONDS / 5)

    def _require_same_version(self, addresses: list[str]) -> None:
        def installed() -> str | None:  # nested, so that it reaches a worker that lacks this module
            try:
                return __import__("widemargin").__version__
            except ImportError:
                return None

        for address, version in self.client.run(installed, workers=addresses, on_error="ignore").items():
            if version != __version__:
                has = f"widemargin {version}" if version else "no widemargin"
                raise RuntimeError(
                    f"The worker at {address} has {has}, and the client has {__version__}. Install the same version on "
                    "every machine."
                )
            self._checked.add(address)


def new_key(name: str) -> str:
    return f"widemargin-{name.strip('_').replace('_', '-')}-{uuid.uuid4().hex}"


def release(futures: Iterable[Future]) -> None:
    """At once, since a traceback may keep them alive for as long as it likes."""
    for future in futures:
        future.release()
