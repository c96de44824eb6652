"""The workers that a fit may use, and how it waits for them."""

import asyncio
import concurrent.futures
import math
import time
import uuid
import weakref
from collections.abc import Callable, Collection, Coroutine, Iterable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, TypeVar

from distributed import Client, Future, LocalCluster, Status, get_worker, secede
from distributed.actor import ProxyRPC

from .._native._widemargin import BUILD_DIGEST
from .._util.version import __version__

T = TypeVar("T")

# How often a wait looks for lost workers.
POLL_SECONDS = 0.25
# An empty cluster has this long beyond max_time to find a worker, without which not even the model so far can be had.
GRACE_SECONDS = 30.0
# So many losses with no progress between them are no accident: the job itself must be what kills the workers.
MAX_LOSSES = 8

_NO_SCHEDULER = "The Dask client is closed, or has lost its connection to the scheduler."


class WorkerLost(Exception):
    """What was being done must be done again, on the workers that there are now."""


@dataclass
class Traffic:
    """What a fit has asked of its shards. The bytes count each worker's copy of a request, and the replies."""

    trips: int = 0
    bytes: int = 0
    checkpoints: int = 0
    seconds_waiting: float = 0.0


class Workers:
    """Owns one fit's futures, and releases them all when it is closed."""

    def __init__(self, client: Client, max_time: float | None) -> None:
        self.client: Any = client
        self.started = time.monotonic()
        self.traffic = Traffic()
        self._deadline = self.started + (math.inf if max_time is None else max_time)
        # Unless the client says otherwise, it has a route to workers on its own machine.
        is_local = isinstance(client.cluster, LocalCluster)
        self._is_direct = is_local if client.direct_to_workers is None else client.direct_to_workers
        self._same_build: set[str] = set()
        self._unreachable: set[str] = set()
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()
        self._reservations: dict[str, Future] = {}

    def running(self) -> dict[str, int]:
        """The threads of each worker that takes tasks now, and so is neither paused nor retiring.

        One that has not answered the client is left out while there are others, until the scheduler drops it too.
        """
        threads = self._ask_scheduler("ncores_running")
        self._unreachable.intersection_update(threads)
        return {address: threads[address] for address in sorted(threads.keys() - self._unreachable or threads)}

    def available(self) -> dict[str, int]:
        """The running workers, once there is one and they all have the client's build."""
        while True:
            threads = self.running()
            if not threads:
                self._wait_for_one()
            elif self._same_build.issuperset(threads):
                return threads
            else:
                self.retrying(self._require_same_build)

    def reserve(self, addresses: Collection[str]) -> None:
        """Keeps a task running on just these workers.

        The scheduler does not see the calls of an actor. It would take the workers for idle, and close them or itself.
        """
        for address in self._reservations.keys() - addresses:
            self._reservations.pop(address).release()
        for address in set(addresses) - self._reservations.keys():
            self._reservations[address] = self.client.submit(_wait_until_cancelled, key=new_key("fit"), workers=address)

    def submit(
        self, function: Callable[..., Any], *arguments: Any, name: str = "", near: str | None = None, **options: Any
    ) -> Future:
        """A task, which runs `near` a worker for as long as that one takes tasks."""
        if near:
            options |= {"workers": [near], "allow_other_workers": True}
        options.setdefault("key", new_key(name or function.__name__))
        return self.own([self.client.submit(function, *arguments, **options)])[0]

    def own(self, futures: list[Future]) -> list[Future]:
        self._futures.update(futures)
        return futures

    def scatter(self, items: list[tuple[str, Any]]) -> list[Future]:
        """Sends each item to the worker at its address: in one batch a worker, and to all of them at once."""
        if not items:
            return []
        keys = [new_key("shard") for _ in items]
        batches: dict[str, dict[str, Any]] = {}
        for key, (address, item) in zip(keys, items, strict=True):
            batches.setdefault(address, {})[key] = item
        futures: dict[str, Future] = {}

        async def send(address: str) -> None:
            options = {"direct": self._is_direct, "timeout": POLL_SECONDS, "asynchronous": True}
            try:
                sent = await self.client.scatter(batches[address], [address], **options)
            except (KeyError, OSError) as error:  # Dask raises the first for a worker that it has dropped
                raise self._lost(address, error) from error
            futures.update(sent)
            self.own(list(sent.values()))

        def require_all() -> None:
            if not batches.keys() <= self._ask_scheduler("ncores").keys():
                raise WorkerLost

        self.wait_for([send(address) for address in batches], require_all)
        require_all()  # a future whose worker left as it was being made would never show the loss
        return [futures.pop(key) for key in keys]

    async def call_actor(self, address: str, key: str, method: str, *arguments: Any) -> Any:
        """As a method of Dask's `Actor`, but a fault of the connection is told apart from an error in the method."""
        worker = self.client.rpc(address) if self._is_direct else ProxyRPC(self.client.scheduler, address)
        try:
            response = await worker.actor_execute(actor=key, function=method, args=arguments)
        except Exception as error:
            raise self._lost(address, error) from error
        if response["status"] != "OK":
            raise response["exception"]
        return response["result"]

    def wait_for(self, calls: list[Coroutine[Any, Any, T]], check: Callable[[], None] = lambda: None) -> list[T]:
        """Runs the calls side by side on the client's event loop. `check` may end the wait by raising an error."""

        async def all_calls() -> list[T]:
            return await asyncio.gather(*calls)

        results = asyncio.run_coroutine_threadsafe(all_calls(), self.client.loop.asyncio_loop)
        while concurrent.futures.wait([results], POLL_SECONDS).not_done:
            self._require_scheduler()
            check()
        return results.result()

    def retrying(self, attempt: Callable[[], T]) -> T:
        """Dask runs lost tasks again by itself. It cancels those whose input was scattered, and it forgets actors."""
        for _ in range(MAX_LOSSES):
            try:
                return attempt()
            except (WorkerLost, CancelledError) as error:
                loss = error
                time.sleep(POLL_SECONDS)  # for the scheduler to notice too
                self._require_scheduler()
        raise RuntimeError(
            f"The fit lost a worker or its data {MAX_LOSSES} times in a row. See the workers' logs: they may be out of "
            "memory or out of reach. If X was built on scattered data, Dask cannot compute it again."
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
                self.available()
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
        self.reserve(())
        release(list(self._futures))

    def _lost(self, address: str, error: Exception) -> WorkerLost:
        if isinstance(error, OSError):
            self._unreachable.add(address)
        return WorkerLost(f"The worker at {address} did not answer: {error!r}")

    def _ask_scheduler(self, question: str) -> Any:
        self._require_scheduler()
        try:
            return self.wait_for([getattr(self.client.scheduler, question)()])[0]
        except OSError as error:
            raise ConnectionError(_NO_SCHEDULER) from error

    def _require_scheduler(self) -> None:
        if self.client.status != "running":
            raise ConnectionError(_NO_SCHEDULER)

    def _losses(self) -> set[float]:
        """The times at which a worker left with something, from the scheduler's log."""
        lost = "processing-tasks", "lost-computed-tasks", "lost-scattered-tasks"
        events = self.client.get_events("all")
        return {when for when, event in events if isinstance(event, dict) and any(map(event.get, lost))}

    def _wait_for_one(self) -> None:
        task = self.submit(time.time)  # which makes an adaptive cluster grow
        while not task.done():
            if time.monotonic() > self._deadline + GRACE_SECONDS:
                raise TimeoutError("max_time has passed, and the cluster has no running worker.")
            time.sleep(POLL_SECONDS / 5)

    def _require_same_build(self) -> None:
        def installed() -> str:  # nested, so that it reaches a worker that lacks this module
            try:
                import widemargin
                from widemargin._native import _widemargin
            except ImportError:
                return "no widemargin"
            return f"widemargin {widemargin.__version__} (build {getattr(_widemargin, 'BUILD_DIGEST', 'unknown')})"

        own = f"widemargin {__version__} (build {BUILD_DIGEST})"
        addresses = list(self.running().keys() - self._same_build)
        builds = self.client.run(installed, workers=addresses, on_error="ignore")
        for address, build in builds.items():
            if build != own:
                raise RuntimeError(
                    f"The worker at {address} has {build}, and the client has {own}. Install the same build on every "
                    "machine."
                )
        self._same_build.update(builds)
        if len(builds) < len(addresses):
            self._unreachable.update(addresses - builds.keys())
            raise WorkerLost


def _wait_until_cancelled() -> None:
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    secede()  # which leaves the worker's threads to other tasks
    while task.state != "cancelled" and worker.status not in (Status.closing, Status.closed):
        time.sleep(POLL_SECONDS)


def new_key(name: str) -> str:
    return f"widemargin-{name.strip('_').replace('_', '-')}-{uuid.uuid4().hex}"


def release(futures: Iterable[Future]) -> None:
    """At once, since a traceback may keep them alive for as long as it likes."""
    for future in futures:
        future.release()
