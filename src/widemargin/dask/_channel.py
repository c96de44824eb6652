"""Carries the core's messages to an actor on each worker: see csrc/cluster/channel.h.

The shards' replies follow from their requests alone. So after any change of workers, new actors are sent the requests
since the last checkpoint, and the fit goes on as if nothing had happened.
"""

import asyncio
import concurrent.futures
import time
from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from distributed import Actor, get_worker

from .._native import _widemargin
from .._util.arrays import Matrix
from .._util.csr import Csr
from ._workers import POLL_SECONDS, WorkerLost, Workers, new_key, release

if TYPE_CHECKING:
    from ._rows import ShardedRows

Messages: TypeAlias = list[bytes]
Reply: TypeAlias = "concurrent.futures.Future[Messages | Exception]"

# Checkpoints are spaced to average this many bytes a second. More slows the fit, and less makes a loss cost more.
CHECKPOINT_RATE = 20e6
# They are at least this far apart, and this often the scheduler is asked for new workers.
CHECK_SECONDS = 1.0


@dataclass
class Traffic:
    """What a fit has asked of its shards. The bytes count each worker's copy."""

    rounds: int = 0
    round_bytes: int = 0
    other_bytes: int = 0  # to open problems, and for checkpoints
    checkpoints: int = 0
    crews: int = 0  # one for each change of workers
    seconds_waiting: float = 0.0


class Shards:
    """The actor."""

    def __init__(self, shards: list[Matrix], first: int, terms: Any, threads: int, key: str) -> None:
        state = get_worker().state

        def poll(*_: object) -> None:
            if key not in state.actors:
                raise concurrent.futures.CancelledError

        shards = [X if isinstance(X, Csr) else np.require(X, requirements=["C", "A"]) for X in shards]
        self._arguments = shards, first, terms, threads, poll
        self._host: _widemargin.Host | None = None

    def handle(self, request: Messages) -> Messages | Exception:
        """An error is returned, so that whatever is raised at the other end is a fault of the connection."""
        try:
            self._host = self._host or _widemargin.Host(*self._arguments)  # on the thread that will serve it
            return self._host.handle(request)
        except Exception as error:
            error.add_note(f"This happened on the worker at {get_worker().address}.")
            return error


class _Member:
    """One actor, as the driver sees it. It gets its requests in order, and none after one has failed."""

    def __init__(self, workers: Workers, address: str, shards: list[Any], share: range, terms: Any, threads: int):
        self.address, self.share = address, share
        key = new_key("shards")
        self._loop = cast(Any, workers.client.loop).asyncio_loop
        arguments = [shards[s] for s in share], share.start, terms, threads, key
        self.future = workers.submit(Shards, *arguments, key=key, actor=True, workers=[address])
        with workers.client.as_current():
            self._actor = Actor(Shards, address, key)
        workers.own([self._actor._future])
        self._turn = asyncio.Lock()
        self._failure: Messages | Exception | None = None

    def start(self, request: Messages) -> Reply:
        own = [request[0], *request[1 + self.share.start : 1 + self.share.stop]]
        return asyncio.run_coroutine_threadsafe(self._call(own), self._loop)

    def dismiss(self) -> None:
        self._failure = WorkerLost()
        release([self.future, self._actor._future])

    async def _call(self, request: Messages) -> Messages | Exception:
        async with self._turn:
            if self._failure:
                return self._failure
            try:
                reply = await self._actor.handle(request)
            except Exception as error:
                reply = WorkerLost(f"The worker at {self.address} did not answer: {error!r}")
            if isinstance(reply, Exception):
                self._failure = reply
            return reply


@dataclass
class _Pending:
    request: Messages
    is_logged: bool
    replies: list[Reply] = field(default_factory=list)


class Channel:
    """The core calls the public methods, each with a list of messages."""

    def __init__(self, rows: "ShardedRows", terms: Any) -> None:
        self._rows, self._terms, self._workers, self._traffic = rows, terms, rows.workers, rows.traffic
        self._crew: list[_Member] = []
        self._known: set[str] = set()  # the workers that there were when it was chosen
        self._log: list[Messages] = []  # what has been answered, and makes the shards' state
        self._pending: deque[_Pending] = deque()
        self._replayed: list[Reply] = []
        self._next_checkpoint = self._next_look = 0.0

    def open(self, request: Messages) -> None:
        self._begin(request)
        self._log = []
        self._traffic.other_bytes += len(request[0]) * max(len(self._crew), 1)
        self._start(_Pending(request, True))

    def send(self, request: Messages) -> None:
        self._count(request)
        self._start(_Pending(request, True))

    def query(self, request: Messages) -> None:
        self._count(request)
        self._start(_Pending(request, False))

    def receive(self, _: Messages) -> Messages:
        began = time.perf_counter()
        reply = self._workers.retrying(self._earliest_reply)
        answered = self._pending.popleft()
        if answered.is_logged:
            self._log.append(answered.request)
        self._traffic.seconds_waiting += time.perf_counter() - began
        self._traffic.round_bytes += sum(map(len, reply))
        return reply

    def wants_checkpoint(self, _: Messages) -> Messages:
        return [b""] if time.monotonic() >= self._next_checkpoint or self._has_newcomers() else []

    def checkpoint(self, request: Messages) -> None:
        self._begin(request)
        self._log = [request]
        states = sum(map(len, request[1:]))
        self._traffic.rounds -= 1
        self._traffic.round_bytes -= states
        self._traffic.other_bytes += states
        self._traffic.checkpoints += 1

    def fetch(self, rows: Messages) -> Messages:
        return [_widemargin.packed_rows(self._rows[np.frombuffer(rows[0], np.int64)])]

    def close(self) -> None:
        for reply in self._replayed + [reply for pending in self._pending for reply in pending.replies]:
            reply.cancel()
        for member in self._crew:
            member.dismiss()
        self._crew, self._replayed = [], []

    def _begin(self, request: Messages) -> None:
        """With so little to replay, this is the time to take on new workers."""
        self._next_checkpoint = time.monotonic() + max(CHECK_SECONDS, sum(map(len, request)) / CHECKPOINT_RATE)
        if self._crew and self._has_newcomers(at_once=True):
            self.close()

    def _has_newcomers(self, at_once: bool = False) -> bool:
        if len(self._crew) == self._rows.layout.shards or (not at_once and time.monotonic() < self._next_look):
            return False
        self._next_look = time.monotonic() + CHECK_SECONDS
        return not self._known.issuperset(self._workers.client.nthreads())

    def _count(self, request: Messages) -> None:
        self._traffic.rounds += 1
        self._traffic.round_bytes += len(request[0]) * max(len(self._crew), 1)

    def _start(self, pending: _Pending) -> None:
        pending.replies = [member.start(pending.request) for member in self._crew]
        self._pending.append(pending)

    def _earliest_reply(self) -> Messages:
        try:
            if not self._crew:
                self._hire()
            replies = self._pending[0].replies
            while concurrent.futures.wait(replies, POLL_SECONDS).not_done:
                self._require_crew()
                for reply in filter(concurrent.futures.Future.done, replies):
                    _messages_of(reply)
            self._replayed = []
            return [message for reply in replies for message in _messages_of(reply)]
        except BaseException:
            self.close()
            raise

    def _hire(self) -> None:
        shards, threads = self._rows.shards(), self._workers.present()
        self._known = set(threads)
        self._traffic.crews += 1
        for address, share in self._rows.layout.shares(list(threads)).items():
            self._crew.append(_Member(self._workers, address, shards, share, self._terms, threads[address]))
        for member in self._crew:
            self._wait_until_ready(member)
        self._replayed = [member.start(request) for request in self._log for member in self._crew]
        for pending in self._pending:
            pending.replies = [member.start(pending.request) for member in self._crew]

    def _wait_until_ready(self, member: _Member) -> None:
        while not member.future.done():
            try:
                member.future.exception(POLL_SECONDS)
            except TimeoutError:
                self._require_workers()  # the task would wait for a lost one for ever
        if member.future.status == "error":
            self._require_workers()
            raise member.future.exception()
        if member.future.status != "finished":
            raise WorkerLost

    def _require_workers(self) -> None:
        if not {member.address for member in self._crew}.issubset(self._workers.client.nthreads()):
            raise WorkerLost

    def _require_crew(self) -> None:
        if any(member.future.status != "finished" for member in self._crew):
            raise WorkerLost


def _messages_of(reply: Reply) -> Messages:
    result = reply.result()
    if isinstance(result, Exception):
        raise result
    return result
