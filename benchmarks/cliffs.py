"""Sweeps one thing at a time for each kernel, and lists each step of more than 2x in the time of a fit."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVC

from .race.measure import best_time
from .suite.data import clusters

KERNELS = ("rbf", "poly", "sigmoid", "laplacian", "linear")
Problem = tuple[Any, np.ndarray, dict[str, float]]


def steps(first: float, last: float) -> np.ndarray:
    """Three to each doubling, so that even a quadratic cost grows by less than 2x."""
    return np.geomspace(first, last, round(3 * np.log2(last / first)) + 1)


def whole_steps(first: int, last: int) -> np.ndarray:
    return np.unique(steps(first, last).round().astype(int))


def thinned(density: float) -> Problem:
    X, y = clusters(1500, 500)
    return X * (np.random.RandomState(0).rand(*X.shape) < density), y, {}


SWEEPS: dict[str, tuple[np.ndarray, Callable[[Any], Problem]]] = {
    "rows": (whole_steps(50, 12_000), lambda n: (*clusters(n, 20), {})),
    "wide rows": (whole_steps(100, 3000), lambda n: (*clusters(n, 500), {})),
    "features": (whole_steps(2, 2000), lambda d: (*clusters(1500, d), {})),
    "classes": (whole_steps(2, 150), lambda k: (*clusters(1500, 40, k), {})),
    "density": (steps(0.01, 1), thinned),
    "C": (steps(0.01, 3000), lambda C: (*clusters(1500, 10), {"C": C})),
    "gamma": (steps(0.01, 300), lambda gamma: (*clusters(4000, 3), {"gamma": gamma})),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cliffs", description=__doc__)
    parser.add_argument("image", type=Path, help="where to draw the times")
    image = parser.parse_args().image
    warnings.simplefilter("ignore", ConvergenceWarning)
    figure = Figure(figsize=(16, 8), layout="constrained")
    for ax, (name, (values, problem_at)) in zip(figure.subplots(2, 4).flat, SWEEPS.items(), strict=False):
        problems = [problem_at(value) for value in values]
        for kernel in ("rbf", "laplacian") if name == "gamma" else KERNELS:
            fits = [partial(SVC(kernel=kernel, n_jobs=1, **more).fit, X, y) for X, y, more in problems]
            times = np.array([best_time(fit, 0.1) for fit in fits])
            ax.loglog(values, times, ".-", label=kernel)
            for at in np.flatnonzero(np.abs(np.diff(np.log2(times))) > 1):
                print(f"{kernel}, {name} {values[at]:.4g} to {values[at + 1]:.4g}: {times[at + 1] / times[at]:.2f}x")
        ax.set(xlabel=name, ylabel="seconds")
    figure.axes[0].legend()
    figure.savefig(image, dpi=80)


if __name__ == "__main__":
    main()
