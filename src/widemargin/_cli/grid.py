"""`widemargin grid`."""

import math
import os
import threading
import warnings
from argparse import Namespace
from collections.abc import Generator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from typing import TypeAlias

from .._libsvm.text import read_rows, write_text
from .._libsvm.training import LibsvmTrainer
from .._native.threads import thread_count, threads_per_worker
from .._svm.formulations import ONE_CLASS
from .metrics import METRICS, Metric
from .output import check_output

Point: TypeAlias = dict[str, float]  # the exponents of "c", "g" and "p", of those that are searched


def grid(arguments: Namespace) -> None:
    out = arguments.out or f"{os.path.basename(arguments.data)}.out"
    if out == "null":
        out = None
    for path in filter(None, (out, arguments.png)):
        check_output(path, arguments.data)
    if arguments.png and not find_spec("matplotlib"):
        raise ValueError('-png needs matplotlib: pip install "widemargin[plot]".')
    metric = _metric_of(arguments)
    sign = -1 if metric.is_loss else 1
    found = []
    best_key = None
    with closing(_rates(arguments, metric)) as rates:
        for point, rate in rates:
            found.append((point, rate))
            # Of equal rates, the smallest C and gamma give the smoothest model.
            key = math.inf if math.isnan(rate) else -sign * rate, *point.values()
            if best_key is None or key < best_key:
                best_key = key
                best = {name: 2.0**value for name, value in point.items()}
                best_rate = rate
            if not arguments.quiet:
                so_far = ", ".join(f"{name}={value}" for name, value in (best | {"rate": best_rate}).items())
                print("[local]", *point.values(), rate, f"(best {so_far})", flush=True)
    found.sort(key=lambda each: [*each[0].values()])  # so that the heat map breaks ties in the same way
    if out:
        write_text(out, (f"{_named(point)} rate={rate}\n".encode() for point, rate in found))
    if arguments.png:
        from .picture import save_heat_map  # slow to import

        axes = {"c": "log2(C)", "g": "log2(gamma)", "p": "log2(epsilon)"}
        candidates = [{axes[name]: exponent for name, exponent in point.items()} for point, _ in found]
        label = f"minus the {metric.label}" if metric.is_loss else metric.label
        save_heat_map(arguments.png, candidates, [sign * rate for _, rate in found], label)
    print(*best.values(), best_rate)


def _metric_of(arguments: Namespace) -> Metric:
    is_regression = arguments.parameters.is_regression
    names = [name for name, metric in METRICS.items() if metric.is_for_regression == is_regression]
    if arguments.parameters.svm_type == ONE_CLASS:  # whose labels need not be those that it predicts
        names = names[:1]
    if arguments.metric not in (None, *names):
        raise ValueError(f"-metric must be one of {', '.join(names)} for this -s, but is {arguments.metric!r}.")
    return METRICS[arguments.metric or names[0]]


def _rates(arguments: Namespace, metric: Metric) -> Generator[tuple[Point, float], None, None]:
    """On the folds of `train -v`. A thread takes every C and epsilon of one gamma."""
    rows = read_rows(arguments.data)
    given = arguments.parameters
    trainer = LibsvmTrainer(rows.view(), given)
    y = rows.y
    if metric.takes_scores:
        if len(trainer.labels) != 2:
            raise ValueError(f"-metric {arguments.metric} needs two classes, but {arguments.data} has {len(set(y))}.")
        y = 1.0 * (y == trainer.labels[0])
    is_over = threading.Event()
    # A large gamma costs the most, and going first lets the threads finish together.
    gammas = _axis("g", arguments.log2g and arguments.log2g[::-1], given.gamma, given.reads("-g"))
    Cs = _axis("c", arguments.log2c, given.C, given.reads("-c"))
    # A wide tube is solved soonest, and gives the next one a start.
    epsilons = _axis("p", arguments.log2p and arguments.log2p[::-1], given.p, given.reads("-p"))
    order = [(C, p) for p in epsilons for C in Cs]
    threads = thread_count(given.threads)
    workers = min(threads, len(gammas))
    given = replace(given, threads=threads_per_worker(threads, workers))

    def stop_if_over(*_: float) -> None:
        if is_over.is_set():
            raise CancelledError

    def rates_at(gamma: float) -> list[tuple[float, str]]:
        path = [replace(given, gamma=gamma, C=C, p=p) for C, p in order]
        held_out = trainer.held_out_path(arguments.nr_fold, path, stop_if_over, metric.takes_scores)
        return [(float(f"{metric.rate(found, y):g}"), message) for found, message in zip(*held_out, strict=True)]

    failures = {}
    doubts = []
    with ThreadPoolExecutor(workers) as pool:
        try:
            futures = {gamma: pool.submit(rates_at, gamma) for gamma in gammas}
            for gamma, future in futures.items():
                failure = future.exception()
                if isinstance(failure, ValueError):
                    failures[gamma] = failure
                    continue
                for (C, epsilon), (rate, message) in zip(order, future.result(), strict=True):
                    points = [c | g | p for c in Cs[C] for g in gammas[gamma] for p in epsilons[epsilon]]
                    doubts += [(point, message) for point in points if message]
                    yield from ((point, rate) for point in points)
        finally:
            is_over.set()
    if len(failures) == len(gammas):
        raise next(iter(failures.values()))
    for gamma, failure in failures.items():
        warnings.warn(f"gamma={gamma} is left out. {failure}", stacklevel=1)
    if doubts:
        point, message = doubts[0]
        warnings.warn(
            f"{len(doubts)} of the rates come from uncertified fits. At {_named(point)}: {message}", stacklevel=1
        )


def _named(point: Point) -> str:
    return " ".join(f"log2{name}={exponent}" for name, exponent in point.items())


def _axis(name: str, exponents: list[float] | None, fixed: float, is_read: bool) -> dict[float, list[Point]]:
    """The values to fit, and the points that each stands for. One fit serves all of an axis that the model ignores."""
    if exponents and is_read:
        return {2.0**exponent: [{name: exponent}] for exponent in exponents}
    return {fixed: [{name: exponent} for exponent in exponents] if exponents else [{}]}
