"""What each heuristic of the solver earns: the time, kernel values and steps of a fit without it, over those with it.

Prints every ratio to stderr as it is measured, and then a Markdown table with the case where each heuristic gains most.
"""

import argparse
import os
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import minmax_scale, scale

import widemargin
from widemargin._native import _widemargin

from .race import cases
from .race.cases import Case, PublicSet
from .suite.data import clusters, overlapping

MAGIC_5K = PublicSet("magic04", scale, rows=5000)
BANKING, FASHION = cases.CASES["banking-halves"].data, cases.CASES["fashion-10"].data
# Beside the race's: large C, narrow kernels, many classes and tiny problems.
CASES = cases.CASES | {
    "tiny-100": Case(lambda: clusters(100, 10), "SVC", dict(C=10)),
    "tiny-350": Case(lambda: clusters(350, 10), "SVC", dict(C=10)),
    "classes-200": Case(lambda: clusters(1000, 64, 200), "SVC", {}),
    "classes-60": Case(lambda: clusters(6000, 20, 60), "SVC", dict(C=10)),
    "linear-apart": Case(lambda: make_blobs(12_000, 30, centers=10, random_state=0), "SVC", {"kernel": "linear"}),
    "classes-apart": Case(lambda: make_blobs(7600, 30, centers=40, random_state=0), "SVC", {}),
    "classes-10-wide": Case(lambda: clusters(6000, 300, 10), "SVC", dict(C=10)),
    "covtype-30k": Case(PublicSet("covtype", minmax_scale, rows=30_000), "SVC", dict(C=32, gamma=8)),
    "overlapping-150k": Case(lambda: overlapping(150_000), "SVC", {}),
    "cadata-c10000": Case(PublicSet("cadata", scale, scale, rows=1500), "SVR", dict(C=1e4, gamma=1)),
    "cadata-c300": Case(PublicSet("cadata", scale, scale, rows=4000), "SVR", dict(C=300, gamma=1)),
    "cadata-c1000": Case(PublicSet("cadata", scale, scale, rows=5000), "SVR", dict(C=1000)),
    "cadata-poly": Case(PublicSet("cadata", scale, scale, rows=5000), "SVR", dict(kernel="poly", coef0=1)),
    "cadata-nu": Case(PublicSet("cadata", scale, scale, rows=5000), "NuSVR", dict(C=10)),
    "ijcnn1-1000": Case(PublicSet("ijcnn1", rows=1000), "SVC", dict(C=10)),
    "banking-2000": Case(replace(BANKING, rows=2000), "SVC", dict(C=10)),
    "pines-halves": Case(PublicSet("indian_pines", scale, lambda y: y % 2), "SVC", {}),
    "fashion-linear": Case(replace(FASHION, rows=10_000), "SVC", dict(kernel="linear")),
    "magic-narrow": Case(MAGIC_5K, "SVC", dict(C=10, gamma=10)),
    "magic-poly": Case(MAGIC_5K, "SVC", dict(C=10, kernel="poly", coef0=1)),
    "spam-unscaled": Case(PublicSet("spam"), "SVC", dict(C=100)),
}
# A fit without a heuristic is stopped after this multiple of the time with it, or a second if that is longer.
PATIENCE = 10


class Cost(NamedTuple):
    seconds: float
    values: float
    steps: float
    finished: bool
    problems: int = 1


def fitter(case: Case, folder: Path | None, threads: int | None) -> Callable[..., Cost]:
    X, y = case.load(folder)

    def fit(without: str = "", limit: float = 1e9) -> Cost:
        os.environ["WIDEMARGIN_SWITCH_OFF"] = without
        model = getattr(widemargin, case.estimator)(**case.parameters, n_jobs=threads, max_time=limit)
        start = time.perf_counter()
        model.fit(X, y)
        seconds, steps = time.perf_counter() - start, np.atleast_1d(model.n_iter_)
        return Cost(seconds, model.n_kernel_values_, steps.sum(), not model.fit_status_, len(steps))

    return fit


def ratios(fit: Callable[..., Cost], usual: Cost, heuristic: str, seconds: float) -> Cost | None:
    """None if the counts are the same without the heuristic, which then has had no part in the fit."""
    off = fit(heuristic, max(PATIENCE * usual.seconds, 1))
    # Values from the class store count as computed, so the counts do not show whether pairs have used it.
    may_use_store = heuristic == "class_store" and usual.problems > 1
    if (off.values, off.steps) == (usual.values, usual.steps) and not may_use_store:
        return None
    with_it, without_it = [usual.seconds], [off.seconds]
    while off.finished and sum(with_it + without_it) < seconds:  # in turn, so that both meet the same load
        with_it.append(fit().seconds)
        without_it.append(fit(heuristic).seconds)
    values, steps = max(off.values, 1) / max(usual.values, 1), max(off.steps, 1) / max(usual.steps, 1)
    return Cost(min(without_it) / min(with_it), values, steps, off.finished)


def cells(ratio: Cost) -> list[str]:
    return [f"{'' if ratio.finished else 'over '}{value:.2f}" for value in ratio[:3]]


def table_row(heuristic: str, by_case: dict[str, Cost]) -> list[str]:
    if not by_case:
        return [f"`{heuristic}`", "0", *[""] * 5]
    worst, best = (pick(by_case, key=lambda name: by_case[name].seconds) for pick in (min, max))
    return [f"`{heuristic}`", str(len(by_case)), best, *cells(by_case[best]), f"{by_case[worst].seconds:.2f} ({worst})"]


def main() -> None:
    known = _widemargin.heuristics()
    parser = argparse.ArgumentParser(
        "python -m benchmarks.switch_off",
        description=__doc__,
        epilog=f"Heuristics: {', '.join(known)}. Suites: {', '.join(cases.SUITES)}. Cases: {', '.join(CASES)}.",
    )
    parser.add_argument("names", nargs="*", help="heuristics, suites and cases (default: all that there is data for)")
    parser.add_argument("--data", type=Path, help="a folder of public sets; see benchmarks/README.md")
    parser.add_argument("--threads", type=int, help="default: all")
    parser.add_argument("--seconds", type=float, default=1, help="how long to repeat a pair of fits (default: 1)")
    args = parser.parse_args()

    names = [name for word in args.names for name in cases.SUITES.get(word, [word])]
    found = [n for n, c in CASES.items() if not isinstance(c.data, PublicSet) or (args.data and c.data.find(args.data))]
    if wrong := [name for name in names if name not in known + found]:
        parser.error(f"{wrong[0]} needs its set in --data" if wrong[0] in CASES else f"nothing is named {wrong[0]!r}")

    warnings.simplefilter("ignore", ConvergenceWarning)
    results: dict[str, dict[str, Cost]] = {h: {} for h in [name for name in names if name in known] or known}
    for name in [name for name in names if name in CASES] or [n for n in found if n not in cases.SUITES["large"]]:
        fit = fitter(CASES[name], args.data, args.threads)
        usual = min(fit(), fit())
        for heuristic, by_case in results.items():
            if ratio := ratios(fit, usual, heuristic, args.seconds):
                by_case[name] = ratio
                print(f"{name:18} {heuristic:20}", *(f"{c:>10}" for c in cells(ratio)), file=sys.stderr, flush=True)

    header = ["Switched off", "Cases changed", "Gains most on", "Time", "Kernel values", "Steps", "Least time ratio"]
    for row in [header, ["---"] * len(header), *(table_row(*item) for item in results.items())]:
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
