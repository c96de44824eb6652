"""One library on one problem, in a forked process and on one thread. Times are CPU times."""

import multiprocessing
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import sklearn.svm

import widemargin

from ..race.measure import peak_megabytes
from .draw import Problem


@dataclass
class Outcome:
    seconds: dict[str, float] = field(default_factory=dict)  # by method
    losses: dict[str, np.ndarray] = field(default_factory=dict)  # of each test row, by kind
    megabytes: float = 0  # the fit's peak, over what the process held before it
    has_warned: bool = False
    is_stopped: bool = False
    error: str = ""


def outcome_within(limit: float, problem: Problem, is_ours: bool) -> Outcome:
    """`limit` is for the first fit."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_measure, args=(problem, is_ours, sender.send))
    child.start()
    sender.close()  # so that a crash is an EOFError
    outcome = Outcome({"fit": limit}, is_stopped=True)
    if receiver.poll(limit):
        outcome = receiver.recv() or receiver.recv()
    child.kill()
    child.join()
    return outcome


def _measure(problem: Problem, is_ours: bool, send: Callable[[Outcome | None], None]) -> None:
    if is_ours and problem.is_patched:
        widemargin.patch_sklearn()
    library = widemargin if is_ours and not problem.is_patched else sklearn.svm
    model = getattr(library, problem.model)(**problem.parameters)
    fit = partial(model.fit, *problem.train, sample_weight=problem.weights)
    outcome = Outcome()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        before = peak_megabytes(reset=True)
        try:
            first = _seconds(fit, 0)
        except ValueError as error:
            send(Outcome(error=str(error)))
            return
        send(None)
        outcome.megabytes = peak_megabytes() - before if before else 0
        outcome.seconds["fit"] = first if first > 0.1 else _seconds(fit)
        outcome.has_warned = any("Convergence" in each.category.__name__ for each in caught)
        X, y = problem.test
        for method in "predict", "decision_function", "predict_proba":
            if hasattr(model, method):
                outcome.seconds[method] = _seconds(partial(getattr(model, method), X))
        outcome.losses = _losses(model, X, y)
    send(outcome)


def _seconds(call: Callable[[], object], budget: float = 0.05) -> float:
    times: list[float] = []
    while not times or (len(times) < 20 and sum(times) < budget):
        began = time.process_time()
        call()
        times.append(time.process_time() - began)
    return min(times)


def _losses(model: Any, X: Any, y: np.ndarray) -> dict[str, np.ndarray]:
    if hasattr(model, "offset_"):
        return {}
    if not hasattr(model, "classes_"):
        return {"errors": np.minimum(np.abs(model.predict(X) - y) / y.std(), 3)}
    losses = {"errors": 1.0 * (model.predict(X) != y)}
    if hasattr(model, "predict_proba"):
        losses["log loss"] = -np.log(np.maximum(model.predict_proba(X)[y[:, None] == model.classes_], 1e-7))
    return losses
