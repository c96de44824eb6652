"""What the tests of the C libraries share."""

from pathlib import Path

import numpy as np
import pytest
from native.compiler import SANITIZE, run

import widemargin

FOLDER = Path(widemargin.__file__).parent / "lib"
needs_library = pytest.mark.skipif(not FOLDER.is_dir(), reason="only the package for Linux has the libraries")
needs_plain_library = pytest.mark.skipif(bool(SANITIZE) or not FOLDER.is_dir(), reason="the host has no sanitizer")

X = np.random.default_rng(1).normal(size=(120, 5)).round(2)
X[np.abs(X) < 0.4] = 0
VALUES = X[:, 0] + np.sin(2 * X[:, 1])
TWO = np.where(VALUES > 0, 1, -1)
THREE = np.array([7, -2, 3])[np.digitize(VALUES, [-0.5, 0.5])]
CASES = {
    "-s 0": THREE,
    "-s 0 -w7 3 -t 1 -r 1": THREE,
    "-s 0 -t 0": TWO,
    "-s 0 -t 4": THREE,
    "-s 1": TWO,
    "-s 2 -n 0.25": TWO,
    "-s 3": VALUES,
    "-s 4 -c 2": VALUES,
}


def write_rows(path, flags):
    """The data for these flags."""
    rows = [list(enumerate(row, 1)) for row in X]
    if "-t 4" in flags:
        rows = [list(enumerate([i + 1, *row])) for i, row in enumerate(np.exp(X @ X.T / 9))]
    lines = (" ".join(f"{j}:{value}" for j, value in row if value) for row in rows)
    Path(path).write_text("".join(f"{label} {line}\n" for label, line in zip(CASES[flags], lines, strict=True)))


def output_of(*command, ours=True, check=True, **variables):
    """What a host prints, on our libraries or on those of the system."""
    variables["LD_LIBRARY_PATH"] = str(FOLDER) if ours else ""
    done = run(*command, variables=variables, check=False, capture_output=True, text=True, errors="replace")
    assert (done.returncode == 0) == check, done.stdout + done.stderr
    return done.stdout + done.stderr
