"""Settings for the whole suite."""

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("duals", "reference")

# `--hypothesis-profile=explore` trades the fixed examples for many fresh ones.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.register_profile("explore", settings.get_profile("seeded"), derandomize=False, max_examples=1000)
settings.load_profile("seeded")
