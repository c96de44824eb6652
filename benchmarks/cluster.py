"""One fit on a LocalCluster of single-threaded workers, beside one local thread: times, round trips and bytes.

Wall times need a quiet machine with a core for each worker. The counts and the CPU times need neither.
"""

import argparse
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, LocalCluster
from sklearn.preprocessing import minmax_scale

import widemargin
from widemargin.dask._sharding import sharded

from .race.cases import Case, PublicSet
from .suite.data import overlapping

CASES: dict[str, Callable[[int], Case]] = {
    "overlapping": lambda rows: Case(lambda: overlapping(rows), "SVC", {}),
    "covtype": lambda rows: Case(PublicSet("covtype", minmax_scale, rows=rows), "SVC", dict(C=32, gamma=8)),
}
COLUMNS = (
    "Case",
    "Workers",
    "Seconds",
    "Speed-up",
    "Billion values",
    "Round trips",
    "KB a trip",
    "Seconds waiting",
    "Solver's CPU",
    "Client's other CPU",
    "Workers' CPU",
)


def print_row(*cells: object) -> None:
    texts = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("| " + " | ".join(texts + [""] * (len(COLUMNS) - len(texts))) + " |", flush=True)


def start_cluster(workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )


def fit_on_cluster(client: Client, model: Any, X: Any, y: np.ndarray) -> tuple[float, list[object]]:
    """The seconds of the fit, with its scatter, and the table's cells from the kernel values on.

    The solver's CPU time is the calling thread's. The client's other threads solve further working sets, carry the
    messages, and run the scheduler.
    """
    workers_before = sum(client.run(time.process_time).values())
    clocks = time.perf_counter, time.thread_time, time.process_time
    start = np.array([clock() for clock in clocks])
    with sharded(client, model, X) as (rows,):
        model.fit(rows, y)
    seconds, solver, process = np.array([clock() for clock in clocks]) - start
    workers = sum(client.run(time.process_time).values()) - workers_before
    traffic = rows.shards.workers.traffic
    messages = [traffic.trips, traffic.bytes // traffic.trips // 1000, traffic.seconds_waiting]
    return seconds, [model.n_kernel_values_ / 1e9, *messages, solver, process - solver, workers]


def compare(name: str, options: argparse.Namespace) -> None:
    case = CASES[name](options.rows)
    X, y = case.load(options.data)
    estimator = getattr(widemargin, case.estimator)
    start = time.perf_counter()
    start_cpu = time.process_time()
    model = estimator(**case.parameters, n_jobs=1).fit(X, y)
    local = time.perf_counter() - start
    cpu = time.process_time() - start_cpu
    print_row(name, "one local thread", local, 1.0, model.n_kernel_values_ / 1e9, "", "", "", cpu)

    coefficients = []
    for workers in options.workers:
        with start_cluster(workers) as cluster, Client(cluster) as client:
            fit_on_cluster(client, estimator(), *overlapping(1000))  # so that the workers have imported everything
            model = estimator(**case.parameters, n_jobs=options.n_jobs)
            seconds, cells = fit_on_cluster(client, model, X, y)
        print_row(name, workers, seconds, local / seconds, *cells)
        coefficients.append(model.dual_coef_)
    if not all(np.array_equal(each, coefficients[0]) for each in coefficients):
        raise SystemExit("The number of workers has changed the model.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--data", type=Path, help="the folder of the public sets, for covtype")
    parser.add_argument("--rows", type=int, default=250_000)
    parser.add_argument("--workers", type=int, nargs="+", default=[2])
    parser.add_argument("--n-jobs", type=int, help="the client's threads; by default all")
    options = parser.parse_args()
    if "covtype" in options.cases and not options.data:
        parser.error("covtype needs --data")
    print_row(*COLUMNS)
    print_row(*["---"] * len(COLUMNS))
    for name in options.cases:
        compare(name, options)


if __name__ == "__main__":
    main()
