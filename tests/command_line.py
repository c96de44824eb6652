"""What the tests of the commands share."""

from pathlib import Path

import numpy as np

X = np.random.default_rng(0).normal(size=(90, 4)).round(2) * [1, 1, 2, 3]
X[np.abs(X) < 0.2] = 0
y = np.array([4, -1, 2])[np.digitize(X[:, 0] + 0.3 * X[:, 1], [-0.4, 0.4])]


def write_kernel(name, K):
    pairs = (" ".join(f"{j}:{value}" for j, value in enumerate(row, 1)) for row in K)
    Path(name).write_text("".join(f"{y[i]} 0:{i + 1} {line}\n" for i, line in enumerate(pairs)))
