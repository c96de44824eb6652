"""What the benchmarks share."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning


class _Timed:
    """asv leaves out a class whose name starts with an underscore."""

    rounds = 2
    repeat = (3, 10, 1.0)  # at least, at most, and the seconds after which to stop
    timeout = 120


class _Fitted(_Timed):
    """A subclass's `setup` gives the model and the data."""

    model: Any
    X: Any
    y: Any

    def fit(self) -> Any:
        with warnings.catch_warnings():  # stopping short of tol must not pass for speed
            warnings.simplefilter("error", ConvergenceWarning)
            return self.model.fit(self.X, self.y)

    def time_fit(self, *_: Any) -> None:
        self.fit()

    def peakmem_fit(self, *_: Any) -> None:
        self.fit()


class _Counted(_Fitted):
    def track_kernel_values(self, *_: Any) -> int:
        """The work done, which unlike time does not depend on the machine's load."""
        return self.fit().n_kernel_values_

    track_kernel_values.unit = "kernel values"
