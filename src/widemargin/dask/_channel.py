"""Carries the core's messages to an actor on each worker: see csrc/remote/channel.h.

The shards' replies follow from their requests alone. So after any change of workers, new actors are sent the requests
since the last checkpoint, and the fit goes on as if nothing had happened.
"""

import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import TypeAlias

from distributed import Future, get_worker
from distributed.protocol import to_serialize

from .._native import _widemargin
from .._native.terms import Terms
from .._util.arrays import Matrix
from ._allocator import reuse_memory_while_alive
from ._layout import contiguous
from ._shards import Shards
from ._workers import POLL_SECONDS, WorkerLost, new_key, release

Messages: TypeAlias = list[bytes]

# Checkpoints are spaced to average this many bytes a second. More slows the fit, and less makes a loss cost more.
CHECKPOINT_RATE = 2e6
# They are at least this far apart, and this often the scheduler is asked for new workers.
CHECK_SECONDS = 1.0


@contextmanager
def connect(shards: Shards, terms: Terms) -> Iterator[_widemargin.Cluster]:
    """The core's hold on the shards, with this kernel. A linear model has no terms."""
    if terms:
        shards.follow_tree(terms)
    layout = shards.layout
    with closing(Channel(shards, terms)) as channel:
        yield _widemargin.Cluster(channel, layout.shards, layout.shard_of, shards.shape[1], terms, shards.local)


class ShardActor:
    """One worker's shards. Dask calls its method on one thread, until the key is released."""

    def __init__(self, shards: list[Matrix], first: int, terms: Terms, threads: int, key: str) -> None:
        reuse_memory_while_alive(self)
        state = get_worker().state

        def stop_if_released(*_: object) -> None:
            if key not in state.actors:
                raise CancelledError

        self._arguments = [contiguous(X) for X in shards], first, terms, threads, stop_if_released
        self._host: _widemargin.Host | None = None

    def handle(self, request: Messages) -> Messages | Exception:
        """An error is returned. If it were raised, Dask would count the thread as busy from then on."""
        try:
            if self._host is None:  # it must be made on the thread that will serve it
                self._host = _widemargin.Host(*self._arguments)
            return self._host.handle(request)
        except Exception as error:
            error.add_note(f"This happened on the worker at {get_worker().address}.")
            return error.with_traceback(None)  # which would keep the shards alive


@dataclass(frozen=True)
class _ActorHandle:
    address: str
    share: range
    key: str
    future: Future


class Channel:
    """The core calls the public methods but `close`, each with a list of messages."""

    def __init__(self, shards: Shards, terms: Terms) -> None:
        self._shards = shards
        self._terms = terms
        self._workers = shards.workers
        self._traffic = shards.workers.traffic
        self._actors: list[_ActorHandle] = []
        self._known: set[str] = set()  # the workers that there were when the actors started
        self._log: list[Messages] = []  # the requests that make the shards' state
        self._next_checkpoint = 0.0
        self._next_look = 0.0

    def open(self, request: Messages) -> Messages:
        self._begin_log(request)
        return self.send(request)

    def send(self, request: Messages) -> Messages:
        reply = self.query(request)
        self._log.append(request)
        return reply

    def query(self, request: Messages) -> Messages:
        began = time.perf_counter()
        reply = self._workers.retrying(lambda: self._exchange(request))
        self._traffic.trips += 1
        self._traffic.bytes += len(self._actors) * _size(request) + _size(reply)
        self._traffic.seconds_waiting += time.perf_counter() - began
        return reply

    def wants_checkpoint(self, _: Messages) -> Messages:
        """Any message means yes."""
        now = time.monotonic()
        is_due = now >= self._next_checkpoint or (now >= self._next_look and self._has_new_workers())
        return [b""] if is_due else []

    def checkpoint(self, request: Messages) -> None:
        self._begin_log(request)
        self._log.append(request)
        self._traffic.checkpoints += 1

    def close(self) -> None:
        release(actor.future for actor in self._actors)
        self._actors = []

    def _begin_log(self, request: Messages) -> None:
        """With so little to replay, this is the time to take on new workers."""
        self._log = []
        self._next_checkpoint = time.monotonic() + max(CHECK_SECONDS, _size(request) / CHECKPOINT_RATE)
        if self._actors and self._has_new_workers():
            self.close()

    def _has_new_workers(self) -> bool:
        self._next_look = time.monotonic() + CHECK_SECONDS
        return len(self._actors) < self._shards.layout.shards and not self._known.issuperset(self._workers.running())

    def _exchange(self, request: Messages) -> Messages:
        try:
            requests = [request]
            if not self._actors:
                self._start_actors()
                requests = [*self._log, request]
            calls = [self._last_reply(actor, requests) for actor in self._actors]
            return [message for reply in self._workers.wait_for(calls, self._require_actors) for message in reply]
        except BaseException:
            self.close()
            raise

    async def _last_reply(self, actor: _ActorHandle, requests: list[Messages]) -> Messages:
        for shared, *states in requests:
            own = [shared, *states[actor.share.start : actor.share.stop]]
            reply = await self._workers.call_actor(actor.address, actor.key, "handle", to_serialize(own))
            if isinstance(reply, Exception):
                raise reply
        return reply

    def _start_actors(self) -> None:
        threads = self._workers.available()
        self._known = set(threads)
        shares = self._shards.layout.shares(list(threads))
        self._workers.reserve(shares)
        shards = self._shards.futures()
        for address, share in shares.items():
            key = new_key("shards")
            arguments = shards[share.start : share.stop], share.start, self._terms, threads[address], key
            future = self._workers.submit(ShardActor, *arguments, key=key, actor=True, workers=[address])
            self._actors.append(_ActorHandle(address, share, key, future))
        for actor in self._actors:
            self._wait_until_started(actor)

    def _wait_until_started(self, actor: _ActorHandle) -> None:
        with suppress(TimeoutError):
            actor.future.exception(POLL_SECONDS)
        while not actor.future.done():
            self._require_running(actor)  # the task would wait for a lost or paused worker for ever
            with suppress(TimeoutError):
                actor.future.exception(POLL_SECONDS)
        if actor.future.status == "error":
            self._require_running(actor)
            raise actor.future.exception()
        if actor.future.status != "finished":
            raise WorkerLost

    def _require_running(self, actor: _ActorHandle) -> None:
        if actor.address not in self._workers.running():
            raise WorkerLost

    def _require_actors(self) -> None:
        if any(actor.future.status != "finished" for actor in self._actors):
            raise WorkerLost


def _size(messages: Messages) -> int:
    return sum(map(len, messages))
