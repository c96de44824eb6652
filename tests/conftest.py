"""Settings for the whole suite."""

import os
import signal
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


def pytest_configure(config):
    probe.may_compile = not any(Path(path).name == "native" for path in config.getoption("ignore") or [])
