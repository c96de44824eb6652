"""Estimates of what more threads would gain, from a replay of one fit's tasks.

A fit that believes it has T threads runs its tasks in turn, and records how long each takes and which loop it is in.
Those are then scheduled on T threads by the pool's own rules. Whatever lies outside every loop is serial, Python's part
included. The replay knows nothing of memory bandwidth or of shared caches, so it is checked against a real fit on two
threads, and its figures for more are estimates.
"""

import argparse
import heapq
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sklearn.preprocessing import scale

import widemargin
from widemargin._native import _widemargin

from .race import cases
from .race.cases import Case, PublicSet

LOOP_BEGINS, TASK_BEGINS, LOOP_ENDS = range(3)
# The time for a waiting thread to see a loop and join it, and for the loop's own thread to see it end.
HAND_OVER_SECONDS = 1e-6
# Consecutive tasks of a longer loop are replayed as one, which keeps the replay quick and slightly cautious.
MOST_TASKS = 256
CASES = cases.CASES | {
    "probability": Case(
        PublicSet("casp", scale, lambda y: y > 5, rows=45_000), "SVC", dict(C=10, probability=True, random_state=0)
    )
}


@dataclass(eq=False)
class Loop:
    """Each task is a list of steps: seconds of work, and loops of its own."""

    threads: int
    parent: "Loop | None"
    tasks: list[list["float | Loop"]] = field(default_factory=list)
    begun: int = 0
    helpers: int = 0

    def is_within(self, ancestor: "Loop | None") -> bool:
        return self.parent is ancestor or (self.parent is not None and self.parent.is_within(ancestor))

    def coarsen(self) -> None:
        if all(len(task) == 1 for task in self.tasks):
            step = -(-len(self.tasks) // MOST_TASKS)
            runs = (self.tasks[first : first + step] for first in range(0, len(self.tasks), step))
            self.tasks = [[sum(task[0] for task in run)] for run in runs]


def record(fit: Callable[[], object]) -> tuple[list["float | Loop"], float]:
    """The steps of the calling thread, and their total time."""
    route = _widemargin.Route(times_tasks=True)
    outer = _widemargin.record_into(route)
    start = time.perf_counter()
    try:
        fit()
    finally:
        total = time.perf_counter() - start
        _widemargin.record_into(outer)
    events = route.events()
    program = Loop(1, None, [[total - (events[-1][1] - events[0][1]) if events else total]])
    loop, before = program, events[0][1] if events else 0
    for kind, now, threads in events:
        if loop.tasks:
            loop.tasks[-1].append(now - before)
        before = now
        if kind == LOOP_BEGINS:
            inner = Loop(threads, loop)
            loop.tasks[-1].append(inner)
            loop = inner
        elif kind == TASK_BEGINS:
            loop.tasks.append([])
        else:
            loop.coarsen()
            loop = loop.parent
    return program.tasks[0], total


class Replay:
    """Each thread is a generator, which yields the seconds that it works, or None to wait until something changes."""

    def __init__(self, program: list["float | Loop"], threads: int) -> None:
        self.open: list[Loop] = []
        self.waiting: list[Iterator[float | None]] = [self.serve() for _ in range(threads - 1)]
        self.ready: list[tuple[float, int, Iterator[float | None]]] = []
        self.order = itertools.count()
        self.now = 0.0
        caller = self.run(program)
        self.resume(caller, 0)
        while True:
            self.now, _, thread = heapq.heappop(self.ready)
            try:
                seconds = next(thread)
            except StopIteration:
                return
            if seconds is None:
                self.waiting.append(thread)
            else:
                self.resume(thread, seconds)

    def resume(self, thread: Iterator[float | None], delay: float) -> None:
        heapq.heappush(self.ready, (self.now + delay, next(self.order), thread))

    def wake_all(self) -> None:
        while self.waiting:
            self.resume(self.waiting.pop(), HAND_OVER_SECONDS)

    def run(self, steps: list["float | Loop"]) -> Iterator[float | None]:
        for step in steps:
            if not isinstance(step, Loop):
                yield step
                continue
            self.open.append(step)
            self.wake_all()
            yield from self.take_tasks(step)
            self.open.remove(step)
            while step.helpers:
                yield from self.help(step)

    def take_tasks(self, loop: Loop) -> Iterator[float | None]:
        while loop.begun < len(loop.tasks):
            loop.begun += 1
            yield from self.run(loop.tasks[loop.begun - 1])

    def help(self, ancestor: Loop | None) -> Iterator[float | None]:
        for loop in self.open:
            has_room = loop.begun < len(loop.tasks) and loop.helpers + 1 < loop.threads
            if has_room and (ancestor is None or loop.is_within(ancestor)):
                loop.helpers += 1
                yield from self.take_tasks(loop)
                loop.helpers -= 1
                if not loop.helpers:
                    self.wake_all()
                return
        yield None

    def serve(self) -> Iterator[float | None]:
        while True:
            yield from self.help(None)


def measure(case: Case, folder: Path | None, thread_counts: list[int], repeats: int) -> list[str]:
    X, y = case.load(folder)

    def fit(threads: int) -> float:
        start = time.perf_counter()
        getattr(widemargin, case.estimator)(**case.parameters, n_jobs=threads).fit(X, y)
        return time.perf_counter() - start

    def replayed(threads: int) -> tuple[float, float]:
        program, total = min((record(lambda: fit(threads)) for _ in range(repeats)), key=lambda found: found[1])
        return total, Replay(program, threads).now

    one, predicted = replayed(2)
    measured = min(fit(2) for _ in range(repeats))
    gains = [total / parallel for total, parallel in map(replayed, thread_counts)]
    times = [f"{seconds:.2f}" for seconds in (one, predicted, measured)]
    return [*times, f"{predicted / measured - 1:+.0%}", *(f"{gain:.1f}x" for gain in gains)]


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.schedule", description=__doc__, epilog=f"Cases: {', '.join(CASES)}."
    )
    parser.add_argument("names", nargs="*", default=[*cases.SUITES["large"], "probability"], metavar="CASE")
    parser.add_argument("--data", type=Path, help="a folder of public sets; see benchmarks/README.md")
    parser.add_argument("--threads", type=int, nargs="+", default=[8, 32])
    parser.add_argument("--repeats", type=int, default=1, help="of each fit, of which the quickest counts")
    args = parser.parse_args()
    header = ["Case", "One thread, s", "Two, predicted", "Two, measured", "Error"]
    header += [f"Estimate for {threads}" for threads in args.threads]
    print("|", " | ".join(header), "|")
    print("|---" * len(header) + "|")
    for name in args.names:
        cells = measure(CASES[name], args.data, args.threads, args.repeats)
        print(f"| `{name}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
