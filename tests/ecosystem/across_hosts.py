"""A client, a scheduler and two workers, each on a host of its own, with delay and with cut links.

It needs root, so pytest collects it only by name: `make test-hosts`. Run as a script, it is the client.
"""

import itertools
import json
import os
import subprocess
import sys
import time
import zlib

import dask.array as da
import distributed
import numpy as np
import pytest
from hosts import Network

from widemargin import SVC
from widemargin.dask import _channel, _workers, fit

WORKERS = "first", "second"
PORT = 8786
ROWS = 30_000
# Dask gives up on a silent connection after 30 seconds by default. It allows no less than 11.
TIMEOUTS = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s", "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "4s"}


def run_client(scheduler, options):
    """Fits with no fault. Then fits again, and stops at the chosen call until a line on its input says to go on."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 10))
    y = X[:, 0] * X[:, 1] + 0.5 * rng.normal(size=ROWS) > 0
    data = da.from_array(X, 5000) if options["is_lazy"] else X

    def report():
        start = time.perf_counter()
        try:
            model = fit(SVC(), data, y, client=client)
            outcome = {"model": zlib.crc32(model.dual_coef_), "status": model.fit_status_}
        except (RuntimeError, OSError) as error:
            outcome = {"error": repr(error)}
        print(json.dumps(outcome | {"seconds": round(time.perf_counter() - start, 2)}), flush=True)

    client = distributed.Client(scheduler, direct_to_workers=options["is_direct"], timeout=60)
    client.wait_for_workers(len(WORKERS))
    fit(SVC(), X[:500], y[:500])  # so that the workers have imported everything
    report()
    owner, number = (_workers.Workers, 0) if options["at"] == "scatter" else (_channel.Channel, 20)
    original = getattr(owner, options["at"])
    calls = itertools.count()

    def wait_for_the_fault(*arguments):
        if next(calls) == number:
            print(json.dumps("ready"), flush=True)
            input()
        return original(*arguments)

    setattr(owner, options["at"], wait_for_the_fault)
    report()


@pytest.fixture
def network(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("hosts")) as network:  # a short path, since it holds sockets
        network.add_switch()
        yield network


def fit_twice(network, fault, delay_ms=0, is_direct=True, is_lazy=False, at="send"):
    """The client's reports of a fit with no fault and of one with it. Every link but the client's has the delay."""
    network.add_host("client")
    for host in ("server", *WORKERS):
        network.add_host(host, delay_ms)
    scheduler = f"tcp://{network.addresses['server']}:{PORT}"
    environment = os.environ | TIMEOUTS

    def start_dask(host, module, *arguments):
        command = sys.executable, "-m", f"distributed.cli.{module}", "--host", network.addresses[host], "--no-dashboard"
        network.start(host, *command, *arguments, env=environment)

    start_dask("server", "dask_scheduler", "--port", str(PORT))
    for host in WORKERS:
        start_dask(host, "dask_worker", "--no-nanny", "--nthreads", "1", scheduler)
    options = json.dumps({"is_direct": is_direct, "is_lazy": is_lazy, "at": at})
    command = sys.executable, __file__, scheduler, options
    client = network.start("client", *command, env=environment, stdout=subprocess.PIPE, text=True)
    before = json.loads(client.stdout.readline())
    assert before["status"] == 0
    assert json.loads(client.stdout.readline()) == "ready"
    fault()
    print(file=client.stdin, flush=True)
    after = json.loads(client.stdout.readline())
    print(f"\n{before}\n{after}")
    return before, after


@pytest.mark.parametrize(
    "options",
    [{}, {"is_direct": False}, {"is_lazy": True}, {"at": "scatter"}],
    ids=["direct", "through the scheduler", "a Dask array", "in the scatter"],
)
def test_a_worker_that_is_cut_off_costs_only_time(network, options):
    before, after = fit_twice(network, lambda: network.cut("second"), delay_ms=1, **options)
    assert after["model"] == before["model"]


@pytest.mark.parametrize("at", ["send", "scatter"])
def test_a_worker_that_only_the_client_cannot_reach_is_left_out(network, at):
    before, after = fit_twice(network, lambda: network.cut_between("client", "second"), at=at)
    assert after["model"] == before["model"]


def test_a_client_that_is_cut_off_raises_an_error(network):
    _, after = fit_twice(network, lambda: network.cut("client"), delay_ms=1)
    assert "connection" in after["error"].lower()


if __name__ == "__main__":
    run_client(sys.argv[1], json.loads(sys.argv[2]))
