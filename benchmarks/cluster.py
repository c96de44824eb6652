"""One fit on a LocalCluster of single-threaded workers, beside one local thread: times, rounds and bytes.

Wall times need a quiet machine with a core for each worker. The counts and the CPU times need neither.
"""

import argparse
import logging
import math
import os
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, LocalCluster
from sklearn.preprocessing import minmax_scale

import widemargin
from widemargin.dask._channel import Traffic
from widemargin.dask._layout import Layout
from widemargin.dask._sharding import sharded

from .race.cases import Case, PublicSet
from .suite.data import clusters

CASES: dict[str, Callable[[int], Case]] = {
    "covtype": lambda rows: Case(PublicSet("covtype", minmax_scale, rows=rows), "SVC", dict(C=32, gamma=8)),
    "clusters": lambda rows: Case(lambda: clusters(rows, 50), "SVC", dict(C=10)),
}
# What the estimate is for.
ROWS, MACHINES, CORES, BYTES_PER_SECOND = 10_000_000, (16, 64), 8, 1.25e9


class Run(NamedTuple):
    model: Any
    rows: int
    workers: int
    seconds: float
    traffic: Traffic
    driver: float  # CPU seconds of the thread that solves the working sets
    messaging: float  # of the client's other threads, the scheduler's among them
    work: float  # of all the workers; not a number if one was killed

    def line(self, name: str, local: float) -> str:
        traffic = self.traffic
        return (
            f"| {name} | {self.seconds:.1f} | {local / self.seconds:.2f} | {self.model.n_kernel_values_ / 1e9:.1f} "
            f"| {traffic.rounds} | {traffic.round_bytes / traffic.rounds / 1e3:.0f} | {traffic.other_bytes / 1e6:.0f} "
            f"| {self.driver:.1f} | {self.messaging:.1f} | {self.work:.1f} |"
        )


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


def run(client: Client, case: Case, X: Any, y: np.ndarray, kill_after: float | None = None) -> Run:
    model = getattr(widemargin, case.estimator)(**case.parameters)
    client.run(lambda: bool(__import__("widemargin.dask")))
    before, pids = client.run(time.process_time), client.run(os.getpid)
    killer = threading.Timer(kill_after or 0, os.kill, [max(pids.values()), signal.SIGKILL])
    if kill_after is not None:
        killer.start()
    clocks = time.perf_counter, time.thread_time, time.process_time
    start = np.array([clock() for clock in clocks])
    with sharded(client, model, X) as (rows,):
        model.fit(rows, y)
    seconds, driver, process = np.array([clock() for clock in clocks]) - start
    killer.cancel()
    work = sum(client.run(time.process_time).values()) - sum(before.values()) if kill_after is None else math.nan
    return Run(model, len(y), len(pids), seconds, rows.traffic, driver, process - driver, work)


def estimate(small: Run, few: Run, many: Run) -> None:
    """Rounds and work grow as the powers of the rows that they did from `small` to `few`. A round costs the driver the
    same at any size, and its other costs are linear in the workers.
    """
    growth = math.log(ROWS / few.rows) / math.log(few.rows / small.rows)
    # Working sets stop growing, so the rounds grow at least as the rows do.
    more_rounds = max((few.traffic.rounds / small.traffic.rounds) ** growth, ROWS / few.rows)
    extra = min(many.workers, Layout(many.rows).shards) - few.workers

    def split(cost: Callable[[Run], float]) -> tuple[float, float]:
        """The part that is paid once, and the part that each worker adds."""
        each = max(cost(many) - cost(few), 0) / extra
        return max(cost(few) - each * few.workers, 0), each

    shared, own = split(lambda run: run.work)
    shared *= (few.work / small.work) ** growth
    driver = few.driver * more_rounds
    messaging, traffic = split(lambda run: run.messaging), split(lambda run: run.traffic.round_bytes / BYTES_PER_SECOND)

    def hours(machines: int) -> float:
        client = max(driver, *(more_rounds * (once + each * machines) for once, each in (messaging, traffic)))
        return max(client, shared / (machines * CORES) + more_rounds * own) / 3600

    print(f"\nAn estimate for {ROWS:,} rows, on machines of {CORES} cores, if the driver and the workers overlap:")
    print(f"{few.traffic.rounds * more_rounds:,.0f} rounds, {shared / 3600:.1f} core-hours of shared work,", end=" ")
    print(f"{driver / 3600:.2f} hours on the driver.")
    for machines in MACHINES:
        print(f"{machines} machines: {hours(machines):.2f} hours")
    counts = range(1, Layout(ROWS).shards + 1)
    enough = next(machines for machines in counts if hours(machines) <= 1.05 * min(map(hours, counts)))
    print(f"Scaling ends at about {enough} machines: {hours(enough):.2f} hours")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("case", nargs="?", choices=CASES, default="covtype")
    parser.add_argument("--data", type=Path, help="the folder of the public sets, for covtype")
    parser.add_argument("--rows", type=int, default=250_000)
    parser.add_argument("--workers", type=int, nargs="+", default=[2], help="with two or more counts, also estimates")
    parser.add_argument("--no-kill", action="store_true", help="skip the fit that loses a worker half way")
    options = parser.parse_args()
    if options.case == "covtype" and not options.data:
        parser.error("covtype needs --data")
    case = CASES[options.case](options.rows)
    X, y = case.load(options.data)

    start, cpu = time.perf_counter(), time.process_time()
    model = getattr(widemargin, case.estimator)(**case.parameters, n_jobs=1).fit(X, y)
    local, cpu = time.perf_counter() - start, time.process_time() - cpu
    print("| Workers | Seconds | Speed-up | Billion values | Rounds | KB a round | Other MB", end=" ")
    print("| Driver CPU | Messaging CPU | Workers' CPU |\n" + "|---" * 10 + "|")
    print(f"| one local thread | {local:.1f} | 1 | {model.n_kernel_values_ / 1e9:.1f} | | | | {cpu:.1f} | | |")
    runs: list[Run] = []
    for workers in options.workers:
        with start_cluster(workers) as cluster, Client(cluster, direct_to_workers=True) as client:
            runs.append(run(client, case, X, y))
            print(runs[-1].line(str(workers), local), flush=True)
            if len(runs) == 1 and len(options.workers) > 1:
                small = run(client, case, X[: len(y) // 4], y[: len(y) // 4])
            if len(runs) == 1 and not options.no_kill:
                runs.append(run(client, case, X, y, runs[0].seconds / 2))
                print(runs[-1].line(f"{workers}, one killed", local), flush=True)
    is_same = all(np.array_equal(each.model.dual_coef_, runs[0].model.dual_coef_) for each in runs)
    print(f"\nThe cluster's models are {'identical' if is_same else 'NOT identical'}.")
    if min(options.workers[-1], Layout(len(y)).shards) > options.workers[0]:
        estimate(small, runs[0], runs[-1])


if __name__ == "__main__":
    main()
