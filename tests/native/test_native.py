"""Builds and runs the C++ tests, for parts of the core that Python cannot reach."""

from native.compiler import build, run


def test_row_cache():
    run(build("row_cache_test", ["parallel/*.cpp"]))


def test_thread_pool():
    run(build("thread_pool_test", ["parallel/*.cpp"]))


def test_buffer():
    run(build("buffer_test", []))
