"""Builds and runs the C++ tests, for parts of the core that Python cannot reach."""

import os
import shlex
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
CORE = HERE.parents[1] / "csrc"


def test_row_cache(tmp_path):
    compiler, program = shlex.split(os.environ.get("CXX", "c++")), tmp_path / "row_cache_test"
    sources = HERE / "row_cache_test.cpp", CORE / "parallel" / "thread_pool.cpp"
    subprocess.run([*compiler, "-std=c++17", "-pthread", f"-I{CORE}", *sources, "-o", program], check=True)
    subprocess.run([program], check=True)
