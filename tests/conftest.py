"""Settings for the whole suite."""

import os
import signal
import zlib
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from native import probe

pytest.register_assert_rewrite("duals", "reference", "routes")

# A job in the background inherits an ignored SIGINT, and the tests of Ctrl-C need it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Or pictures would open windows on macOS and Windows.
os.environ["MPLBACKEND"] = "agg"

# `--hypothesis-profile=explore` trades the fixed examples for many fresh ones.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.register_profile("explore", settings.get_profile("seeded"), derandomize=False, max_examples=1000)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, metavar="N", help="run one in N of each test's cases")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Every test keeps at least one case. They are drawn by a hash, since a stride could follow one parameter."""
    cases = defaultdict(list)
    for item in sorted(items, key=lambda item: zlib.crc32(item.nodeid.encode())):
        cases[item.nodeid.partition("[")[0]].append(item)
    kept = {item for of_test in cases.values() for item in of_test[:: config.getoption("one_in")]}
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


def pytest_configure(config):
    probe.may_compile = not any(Path(path).name == "native" for path in config.getoption("ignore") or [])
