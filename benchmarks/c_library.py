"""Times LIBSVM's own svm-train and svm-predict on widemargin's library, and on the one that they came with.

python -m benchmarks.c_library --data FOLDER
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import dump_svmlight_file

import widemargin

from .race.cases import CASES

FOLDER = str(Path(widemargin.__file__).parent / "lib")
# Each of the race's cases, with its rows.
SIZES = {"magic": 20_000, "ijcnn1": 20_000, "a9a-csr": 20_000, "letter-26": 20_000, "cadata-svr": 20_000}
SIZES |= {"pines-16": 20_000, "spam": 100}


def seconds(command: list, library: str) -> float:
    """The least of several runs."""
    times: list[float] = []
    while len(times) < 200 and sum(times) < 1:
        start = time.perf_counter()
        subprocess.run(command, env=os.environ | {"LD_LIBRARY_PATH": library}, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def flags_of(name: str, X: Any) -> list[str]:
    case = CASES[name]
    gamma = case.parameters.get("gamma", 1 / X.shape[1])
    return ["-q", "-s", "3" if case.estimator == "SVR" else "0", "-c", str(case.parameters["C"]), "-g", str(gamma)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("cases", nargs="*", default=list(SIZES))
    args = parser.parse_args()
    print(
        "| Case | Rows | `svm-train`, s | On LIBSVM | Gain | `svm-predict`, s | On LIBSVM | Gain | Equal predictions |"
    )
    print("|---" * 9 + "|")
    for name in args.cases:
        X, y = (each[: SIZES[name]] for each in CASES[name].load(args.data))
        with tempfile.TemporaryDirectory() as folder:
            data, model, ours, theirs = (os.path.join(folder, each) for each in ("data", "model", "ours", "theirs"))
            dump_svmlight_file(X.astype(np.float32), y, data, zero_based=False)
            times = {}
            for library, output in (FOLDER, ours), ("", theirs):
                training = seconds(["svm-train", *flags_of(name, X), data, model], library)
                times[library] = training, seconds(["svm-predict", data, model, output], library)
            equal = np.isclose(np.loadtxt(ours), np.loadtxt(theirs), atol=0.01).mean()
        cells = [f"{a:.3g} | {b:.3g} | {b / a:.3g}x" for a, b in zip(*times.values(), strict=True)]
        print(f"| `{name}` | {len(y):,} | {' | '.join(cells)} | {equal:.2%} |", flush=True)


if __name__ == "__main__":
    main()
