"""The progress bar of a fit."""

import math


class ProgressBar:
    """Shows the violation falling to `tol` on a log scale or, for many problems, how many are solved."""

    def __init__(self, tol: float, problems: int, measure: str = "violation") -> None:
        from tqdm.auto import tqdm  # slow to import, and most fits are silent

        self._tol = tol
        self._problems = problems
        self._measure = measure
        self._first = 0.0
        self._bar = tqdm(total=problems, desc="widemargin", bar_format="{l_bar}{bar}| {elapsed}{postfix}")

    def update(self, violation: float, finished: int) -> None:
        """Takes the latest violation, and how many problems are finished."""
        done: float = finished
        if self._problems == 1 and not done and self._tol < violation < math.inf:
            self._first = max(self._first, violation)
            done = math.log(self._first / violation) / math.log(self._first / self._tol)
        self._bar.n = min(max(self._bar.n, done), self._problems)
        count = f"{int(self._bar.n)}/{self._problems} problems, " if self._problems > 1 else ""
        self._bar.set_postfix_str(f"{count}{self._measure} {violation:.1e}, tol {self._tol:g}")

    def close(self) -> None:
        self._bar.close()
