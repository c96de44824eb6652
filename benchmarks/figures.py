"""The measurements in docs/ that are not a race. Each needs its public sets in the data folder."""

import argparse
import multiprocessing
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

import widemargin

from .race.cases import CASES, SUITES, PublicSet, load
from .race.measure import best_time, peak_megabytes

LARGE = SUITES["large"]


def _fit(name: str, data: tuple[Any, np.ndarray], **changes: Any) -> Any:
    case = CASES[name]
    return getattr(widemargin, case.estimator)(**case.parameters | changes).fit(*data)


def _in_turns(calls: list[Callable[[], object]], turns: int) -> np.ndarray:
    """Each call's best time. They take turns, so that a change in the machine's load meets them all."""
    return np.min([[best_time(call, 1e-9) for call in calls] for _ in range(turns)], axis=0)


def _first_rows(data: PublicSet, rows: int, folder: Path) -> tuple[Any, np.ndarray]:
    return replace(data, rows=rows).load(data.find(folder))


def large(folder: Path) -> None:
    """Covtype's standard split: four fifths to fit, and the rest to score."""
    case = CASES["covtype-465k"]
    X, y = _first_rows(case.data, 581_012, folder)
    n, start = case.data.rows, time.perf_counter()
    model = _fit("covtype-465k", (X[:n], y[:n]))
    print(f"fit {time.perf_counter() - start:.1f} s, {len(model.support_):,} support vectors")
    labels, scores = _in_turns([partial(call, X[n:]) for call in (model.predict, model.decision_function)], 2)
    print(
        f"{len(X[n:]):,} rows: labels {labels:.2f} s, scores {scores:.2f} s, accuracy {model.score(X[n:], y[n:]):.2%}"
    )


def cache(folder: Path) -> None:
    data = load("fashion-pair", folder)
    for size in (200, 0.1):
        print(f"fashion-pair, {size} MB: {_fit('fashion-pair', data, cache_size=size).n_kernel_values_:,} values")


def probability(folder: Path) -> None:
    for name in ("magic", "fashion-pair", "letter-26", "news20-csr"):
        data = load(name, folder)
        plain, calibrated = _in_turns([partial(_fit, name, data, probability=flag) for flag in (False, True)], 3)
        print(f"{name}: probability=True costs {calibrated / plain:.1f} plain fits")


def growth(folder: Path) -> None:
    for kernel, rows in [("linear", 58_101), ("linear", 581_012), ("rbf", 30_000), ("rbf", 300_000)]:
        process = multiprocessing.get_context("spawn").Process(target=_fit_covtype, args=(kernel, rows, folder))
        process.start()
        process.join()


def _fit_covtype(kernel: str, rows: int, folder: Path) -> None:
    X, y = _first_rows(CASES["covtype-100k"].data, rows, folder)
    model = widemargin.SVC(kernel="linear") if kernel == "linear" else widemargin.SVC(C=32, gamma=8)
    before, start = peak_megabytes(reset=True), time.perf_counter()
    model.fit(X, y)
    seconds, memory = (
        time.perf_counter() - start,
        f"+{peak_megabytes() - before:.0f} MB" if before else "memory unknown",
    )
    print(
        f"covtype, {kernel}, {rows:,} rows ({X.nbytes / 2**20:.0f} MB): {seconds:.2f} s, {memory}, "
        f"{len(model.support_):,} support vectors, violation {model.kkt_violation_:.1e}",
        flush=True,
    )


def linear(_: Path) -> None:
    """LinearSVC on sparse float32 rows of 20 words from 100,000, which are drawn and need no data set."""
    for rows in 100_000, 1_000_000, 10_000_000:
        process = multiprocessing.get_context("spawn").Process(target=_fit_documents, args=(rows,))
        process.start()
        process.join()


def _fit_documents(rows: int, features: int = 100_000, words: int = 20) -> None:
    random = np.random.default_rng(0)
    columns = (features ** random.random(rows * words, np.float32)).astype(np.int32) % features
    values, starts = np.full(rows * words, words**-0.5, np.float32), np.arange(rows + 1, dtype=np.int32) * words
    X = sp.csr_array((values, columns, starts), shape=(rows, features))
    scores = X @ random.standard_normal(features, np.float32)
    model, y = widemargin.LinearSVC(), scores + 0.3 * random.standard_normal(rows) > np.median(scores)
    before, start = peak_megabytes(reset=True), time.perf_counter()
    model.fit(X, y)
    print(
        f"{rows:,} rows ({8 * X.nnz / 2**20:.0f} MB): {time.perf_counter() - start:.2f} s, "
        f"+{peak_megabytes() - before:.0f} MB, {model.n_iter_} iterations, status {model.fit_status_}",
        flush=True,
    )


def compress(folder: Path) -> None:
    """Fits and compresses on three quarters of the rows, and scores on the rest."""
    cases = CASES | {"usps-10": replace(CASES["usps-poly-10"], parameters={"C": 10})}
    ratios = {"magic": 50, "ijcnn1": 15, "a9a-csr": 200, "cadata-svr": 50, "fashion-pair": 20, "usps-10": 10}
    for name, ratio in (ratios | {"letter-26": 10, "news20-csr": 10}).items():
        case = cases[name]
        X, y = case.load(folder)
        n = 3 * len(y) // 4
        model, start = getattr(widemargin, case.estimator)(**case.parameters).fit(X[:n], y[:n]), time.perf_counter()
        smaller = widemargin.compress(model, X[:n], n_vectors=len(model.support_) // ratio)
        seconds = time.perf_counter() - start
        before, after = _in_turns([partial(each.predict, X[n:]) for each in (model, smaller)], 3)
        print(
            f"{name}: {len(model.support_):,} vectors to {len(smaller.support_):,} in {seconds:.1f} s, score "
            f"{model.score(X[n:], y[n:]):.4f} to {smaller.score(X[n:], y[n:]):.4f}, "
            f"predicts {before / after:.0f}x faster",
            flush=True,
        )


def subgradient(folder: Path) -> None:
    tumours, diagnoses = load_breast_cancer(return_X_y=True)
    sets = {
        "magic, standardised": load("magic", folder),
        "a9a, sparse": load("linear-a9a", folder),
        "spam, standardised": load("spam", folder),
        "spam, unscaled": load("linear-unscaled", folder),
        "breast cancer, standardised": (scale(tumours), diagnoses),
    }
    for name, data in sets.items():
        for C in (0.01, 1, 100):
            print(f"{name}, C = {C}: {_against_the_optimum(C, *data)}", flush=True)


def _against_the_optimum(C: float, X: Any, y: np.ndarray) -> str:
    """The optimum is taken from below, as the exact fit's dual objective, so that its `tol` flatters nothing."""
    exact = widemargin.SVC(kernel="linear", C=C, tol=1e-5).fit(X, y)
    optimum = widemargin.margins(exact, X, y).dual_objective
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = widemargin.SubgradientSVC(C=C).fit(X, y)
    return (
        f"{100 * (model.loss_curve_[-1] / optimum - 1):.2g}% above the optimum after {model.n_iter_} epochs, "
        f"training accuracy {model.score(X, y):.2%} against {exact.score(X, y):.2%}"
        + "".join(f", {warning.category.__name__}" for warning in caught)
    )


FIGURES = {figure.__name__: figure for figure in (cache, large, probability, growth, linear, compress, subgradient)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.figures", description=__doc__)
    parser.add_argument("names", nargs="+", choices=FIGURES)
    parser.add_argument("--data", type=Path, required=True, help="a folder of public sets; see benchmarks/README.md")
    args = parser.parse_args()
    for name in args.names:
        FIGURES[name](args.data)


if __name__ == "__main__":
    main()
