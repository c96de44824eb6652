"""One contestant on one case, in a process of its own."""

import importlib
import multiprocessing
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from . import audit
from .cases import CASES, load

MODULES = {"widemargin": "widemargin", "sklearn": "sklearn.svm", "onedal": "sklearnex.svm", "onedal32": "sklearnex.svm"}
TOL = 1e-3
PREDICT_ROWS = 5000


@dataclass(frozen=True)
class Result:
    """Only `fit` is known of a contestant that was stopped."""

    fit: float
    predict: float | None = None
    megabytes: float | None = None  # the fit's peak, over what the process held before it
    converged: bool = False
    violation: float | None = None
    score_error: float | None = None


def run(name: str, folder: Path, who: str, limit: float) -> Result | None:
    """None if the contestant failed, which has then printed why."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_measure, args=(name, folder, who, sender))
    process.start()
    sender.close()
    try:
        receiver.recv()  # the first fit has begun
        if not receiver.poll(limit):
            return Result(limit)
        while (message := receiver.recv()) == "fitted":
            pass
        return message
    except EOFError:
        process.join()
        return None
    finally:
        process.kill()
        process.join()


def _measure(name: str, folder: Path, who: str, sender: Connection) -> None:
    warnings.simplefilter("ignore", FutureWarning)
    case = CASES[name]
    X, y = load(name, folder)
    given = X.astype(np.float32) if who == "onedal32" else X
    estimator = getattr(importlib.import_module(MODULES[who]), case.estimator)
    model = None

    def fit() -> None:
        nonlocal model
        model = estimator(tol=TOL, **case.parameters)
        model.fit(given, y)
        sender.send("fitted")

    before = peak_megabytes(reset=True)
    sender.send("fitting")
    fit_time = best_time(fit, 2.0)
    megabytes = before and peak_megabytes() - before
    predict_time = best_time(lambda: model.predict(given[:PREDICT_ROWS]), 1.0)
    violation, error = audit.judge(case.estimator, model, X, y, 1e-5 if who == "onedal32" else 1e-9)
    sender.send(Result(fit_time, predict_time, megabytes, bool(model.fit_status_ == 0), violation, error))


def best_time(call: Callable[[], object], seconds: float) -> float:
    """The shortest of up to five calls. None begins after `seconds`."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes(reset: bool = False) -> float | None:
    """Only Linux can reset the peak, without which loading the data would count."""
    if sys.platform != "linux":
        return None
    if reset:
        Path("/proc/self/clear_refs").write_text("5")
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
