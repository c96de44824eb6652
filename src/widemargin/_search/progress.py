"""The progress of a search, and its cancellation."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any


class SearchProgress:
    """Counts a search's fits, and stops its threads when it is given up. A copy in another process does neither."""

    def __init__(self, is_shown: bool) -> None:
        self.is_shown = is_shown
        self._is_closed = False
        self._running = 0
        self._done: dict[int, int] = {}
        self._changed = threading.Condition()
        self._bar = None
        if is_shown:
            from tqdm.auto import tqdm  # which may warn in a notebook

            self._bar = tqdm(total=0, desc="widemargin", unit="fit")

    def __reduce__(self) -> tuple[Any, ...]:
        return SearchProgress, (False,)

    def begin_round(self, fits: int) -> None:
        """Adds to the fits that are expected. The tasks of each round are numbered from zero."""
        self._done.clear()
        if self._bar is not None:
            self._bar.total += fits
            self._bar.refresh()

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
