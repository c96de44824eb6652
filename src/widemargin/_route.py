"""A record of how fits were solved."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from ._native import _widemargin


class Route:
    """What `record_route` has seen so far.

    Attributes
    ----------
    counts : collections.Counter
        How often each method and heuristic was used. One that was not used counts zero.
    seconds : dict
        The time spent in each phase. Phases that ran side by side on several threads are added up.
    """

    def __init__(self, native: _widemargin.Route) -> None:
        self._native = native

    @property
    def counts(self) -> Counter[str]:
        return Counter(self._native.counts())

    @property
    def seconds(self) -> dict[str, float]:
        return self._native.seconds()

    def __str__(self) -> str:
        counts = [f"{name:24}{count:>14,}" for name, count in self.counts.items()]
        phases = sorted(self.seconds.items(), key=lambda phase: -phase[1])
        return "\n".join([*counts, *(f"{name:24}{seconds:>12.4f} s" for name, seconds in phases)])


@contextmanager
def record_route() -> Iterator[Route]:
    """Record which methods the fits and predictions in a `with` block use, and their time by phase.

    It sees the calls of every thread of this process, through any interface. Recording does not change a model.
    """
    native = _widemargin.Route(times_tasks=False)
    outer = _widemargin.record_into(native)
    try:
        yield Route(native)
    finally:
        _widemargin.record_into(outer)
