"""Times `to_onnx` graphs under onnxruntime, beside the models' own scores.

python -m benchmarks.onnx_export --data FOLDER
"""

import argparse
import os
import time
import timeit
from pathlib import Path

import numpy as np
import onnxruntime

import widemargin

from .race.cases import CASES

ROWS = 1000
# The race's case for the data, and what to fit in place of its own model, if anything.
MODELS = {
    "banking-halves": ("banking-halves", None),
    "banking-77": ("banking-77", None),
    "banking-77, probabilities": ("banking-77", widemargin.SVC(C=10, probability=True)),
    "banking-77, `LinearSVC`": ("banking-77", widemargin.LinearSVC()),
    "fashion-standard": ("fashion-standard", None),
    "pines-16": ("pines-16", None),
    "usps-poly-10": ("usps-poly-10", None),
    "letter-26": ("letter-26", None),
    "magic": ("magic", None),
    "cadata-svr": ("cadata-svr", None),
    "a9a-csr": ("a9a-csr", None),
    "news20-csr": ("news20-csr", None),
    "magic, Laplacian": ("magic", widemargin.SVC(C=10, kernel="laplacian")),
}


def milliseconds(call) -> float:
    time.sleep(0.3)  # onnxruntime's idle threads spin for a while
    return 1e3 * min(timeit.repeat(call, number=1, repeat=7))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("cases", nargs="*", default=list(MODELS))
    args = parser.parse_args()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()  # by default it takes one for each physical core
    print("| Case | Its own, ms | ONNX, ms | Ratio |\n|---|---|---|---|")
    for name in args.cases:
        source, model = MODELS[name]
        case = CASES[source]
        X, y = case.load(args.data)
        X = X.astype(np.float32)
        model = model or getattr(widemargin, case.estimator)(**case.parameters)
        model.fit(X[ROWS:], y[ROWS:])
        rows = X[:ROWS]
        session = onnxruntime.InferenceSession(widemargin.to_onnx(model, rows[:200]).SerializeToString(), options)
        inputs = {"X": rows if isinstance(rows, np.ndarray) else rows.toarray()}
        method = getattr(model, "decision_function", model.predict)
        own = milliseconds(lambda: method(rows))  # noqa: B023
        exported = milliseconds(lambda: session.run(None, inputs))  # noqa: B023
        print(f"| {name} | {own:.3g} | {exported:.3g} | {exported / own:.2g} |", flush=True)


if __name__ == "__main__":
    main()
