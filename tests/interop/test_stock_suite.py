"""scikit-learn's installed SVM tests, run on widemargin in a process of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from stock.stock_plugin import EXPECTED_FAILURES

TESTS = Path(__file__).parents[1]


@pytest.mark.parametrize("mode", EXPECTED_FAILURES)
def test_the_stock_tests_pass(mode, tmp_path):
    modules = ["sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse", "sklearn.svm.tests.test_bounds"]
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-p", "stock_plugin", f"--widemargin={mode}"]
    path = os.pathsep.join(filter(None, [str(TESTS / "stock"), os.environ.get("PYTHONPATH")]))
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "--pyargs", *modules],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 200


def test_every_exclusion_is_on_the_differences_page():
    page = (TESTS.parent / "docs" / "differences.md").read_text(encoding="utf-8")
    assert [name for name in EXPECTED_FAILURES["classes"] if f"`{name.partition('[')[0]}`" not in page] == []
