"""Training and cross-validation as svm-train does them: see csrc/libsvm/trainer.h."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from .._native import _widemargin
from .._native.threads import thread_count
from .._util.arrays import Floats, Indices
from .._util.progress import ProgressBar
from .flags import Parameters
from .model import LibsvmModel

Poll = Callable[[float, int], None]


class Trained(NamedTuple):
    model: LibsvmModel
    support: Indices  # the vectors' places among the rows. Empty if weights have taken their place
    summary: str


class LibsvmTrainer:
    """Fits models on all of the rows, or on folds. Threads may share it."""

    def __init__(self, rows: _widemargin.LibsvmRows, parameters: Parameters) -> None:
        self._parameters = parameters
        self._count = len(rows)
        self._native = _widemargin.LibsvmTrainer(rows, parameters)
        self.labels = self._native.labels  # of a classifier, in LIBSVM's order
        _warn(*self._native.warnings)

    def train(self, shows_progress: bool = False) -> Trained:
        with self._progress(1, shows_progress) as poll:
            fields, support, summary, warning = self._native.train(thread_count(self._parameters.threads), poll)
        _warn(warning)
        return Trained(LibsvmModel.from_core(fields), support, summary)

    def held_out(self, folds: int, shows_progress: bool = False) -> Floats:
        """Each row's prediction by a model that has not seen it."""
        with self._progress(min(folds, self._count), shows_progress) as poll:
            (predicted,), messages = self.held_out_path(folds, [self._parameters], poll)
        _warn(*messages)
        return predicted

    def held_out_path(
        self, folds: int, path: list[Parameters], poll: Poll | None, wants_scores: bool = False
    ) -> tuple[Floats, list[str]]:
        """`held_out` for each of some parameters that differ only in p and in C, which rises for each p.

        With `wants_scores` there are two classes, and the result is a score that is positive for the first. Beside
        that, for each of the parameters, the warning of its first fold that is not certified, which may be empty.
        """
        if folds > self._count > 1:
            _warn(f"There are only {self._count} rows, so each is a fold.")
        threads = thread_count(path[0].threads)
        return self._native.cross_validate(min(folds, self._count), path, wants_scores, threads, poll)

    @contextmanager
    def _progress(self, fits: int, is_shown: bool) -> Iterator[Poll | None]:
        if not is_shown:
            yield None
            return
        problems = fits * (math.comb(len(self.labels), 2) or 1)
        with closing(ProgressBar(self._parameters.eps, problems)) as bar:
            yield bar.update


def _warn(*messages: str) -> None:
    for message in filter(None, messages):
        warnings.warn(message, stacklevel=1)
