"""The progress bars of a fit and of a search."""

import math
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any


class ProgressBar:
    """Shows the violation falling to `tol` on a log scale or, for many problems, how many are solved."""

    def __init__(self, tol: float, problems: int) -> None:
        from tqdm.auto import tqdm  # slow to import, and most fits are silent

        self._tol = tol
        self._problems = problems
        self._solved = 0
        self._first = 0.0
        self._bar = tqdm(total=problems, desc="widemargin", bar_format="{l_bar}{bar}| {elapsed}{postfix}")

    def update(self, violation: float, finished: int) -> None:
        """Takes the latest violation, and how many problems of the running batch are finished."""
        done: float = self._solved + finished
        if self._problems == 1 and not done and self._tol < violation < math.inf:
            self._first = max(self._first, violation)
            done = math.log(self._first / violation) / math.log(self._first / self._tol)
        self._bar.n = min(max(self._bar.n, done), self._problems)
        count = f"{int(self._bar.n)}/{self._problems} problems, " if self._problems > 1 else ""
        self._bar.set_postfix_str(f"{count}violation {violation:.1e}, tol {self._tol:g}")

    def finish_batch(self, violation: float, problems: int) -> None:
        self._solved += problems
        self.update(violation, 0)

    def close(self) -> None:
        self._bar.close()


class SearchProgress:
    """Counts a search's fits, and stops its threads when it is given up. A copy in another process does neither."""

    def __init__(self, fits: int, shown: bool) -> None:
        self._is_closed = False
        self._running = 0
        self._done: dict[int, int] = {}
        self._changed = threading.Condition()
        self._bar = None
        if shown:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=fits, desc="widemargin", unit="fit")

    def __reduce__(self) -> tuple[Any, ...]:
        return SearchProgress, (0, False)

    @contextmanager
    def task(self) -> Iterator[None]:
        """Marks a task as running, so that `close` waits for it."""
        with self._changed:
            self.raise_if_closed()
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def raise_if_closed(self) -> None:
        if self._is_closed:
            raise CancelledError

    def count(self, task: int, done: int) -> None:
        """Takes how many fits a task has finished so far. A count may be given twice."""
        with self._changed:
            self.raise_if_closed()
            if self._bar is not None:
                self._bar.update(done - self._done.get(task, 0))
            self._done[task] = done

    def close(self) -> None:
        """Waits for the tasks in this process, since Ctrl-C reaches only the main thread."""
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: self._running == 0)
        if self._bar is not None:
            self._bar.close()
