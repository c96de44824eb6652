"""Log loss of `probability=True` on unseen rows, over that of the best of scikit-learn's ways to calibrate an SVM."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.svm
from joblib import Memory
from sklearn import datasets
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale, scale

import widemargin

from .race.cases import MAGIC, NEWS20, Data, PublicSet

TEST_ROWS = 1000
BUNDLED = {
    "iris": (datasets.load_iris, [30, 100]),
    "wine": (datasets.load_wine, [45]),
    "cancer": (datasets.load_breast_cancer, [30, 301]),
    "digits": (datasets.load_digits, [60, 500]),
}
PUBLIC = [
    (PublicSet("heart_scale"), [41, 150]),
    (PublicSet("svmguide1", scale), [75, 2000]),
    (PublicSet("svmguide2", scale), [120]),
    (PublicSet("svmguide3", scale), [400]),
    (PublicSet("spam", scale), [100, 1000]),
    (PublicSet("singh", scale), [60]),
    (PublicSet("a9a"), [200]),
    (PublicSet("ijcnn1", scale), [150, 600]),
    (PublicSet("covtype", minmax_scale, rows=20_000), [500]),
    (PublicSet("shuttle", scale, labels=(1, 4, 5)), [300]),
    (PublicSet("letter", scale), [390]),
    (PublicSet("usps"), [200]),
    (replace(NEWS20, labels=(1, 2, 3, 4)), [120]),
    (MAGIC, [60, 5000]),
]
SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "C=0.01": {"C": 0.01},
    "C=100": {"C": 100},
    "linear": {"kernel": "linear", "C": 0.1},
    "balanced": {"class_weight": "balanced"},
    "NuSVC": {"nu": None},  # 0.6 of the largest feasible value
}
FLAWS = ["wild cell", "missing code", "copies", "near copies", "uneven weights"]
FLAWED_DRAWS = 12
MAX_STEPS = 100_000  # without a limit, a wild cell can keep scikit-learn's linear fit busy for minutes


def problems(folder: Path | None) -> Iterator[tuple[str, Data, int]]:
    """Each set that is at hand, with each of its numbers of training rows."""
    for name, (load, sizes) in BUNDLED.items():
        X, y = load(return_X_y=True)
        yield from ((name, (scale(X), y), rows) for rows in sizes)
    for public, sizes in PUBLIC:
        if folder and (path := public.find(folder)):
            data = public.load(path)
            yield from ((public.name, data, rows) for rows in sizes)


def split(data: Data, rows: int, seed: int) -> list[Any]:
    X, y = data
    return train_test_split(
        X, y, train_size=rows, test_size=min(TEST_ROWS, len(y) - rows), stratify=y, random_state=seed
    )


def maker(svm: Any, parameters: dict[str, Any], y: np.ndarray) -> Callable[..., Any]:
    if "nu" not in parameters:
        return partial(svm.SVC, **parameters)
    sizes = np.unique(y, return_counts=True)[1]
    return partial(svm.NuSVC, nu=0.6 * 2 * sizes.min() / (sizes.min() + sizes.max()))


def loss(model: Any, parts: list[Any]) -> float:
    X, X_test, y, y_test = parts
    return log_loss(y_test, model.fit(X, y).predict_proba(X_test), labels=model.classes_)


def our_loss(parts: list[Any], parameters: dict[str, Any], seed: int) -> float:
    return loss(maker(widemargin, parameters, parts[2])(probability=True, random_state=seed), parts)


def peer_losses(parts: list[Any], parameters: dict[str, Any], seed: int) -> list[float]:
    make = maker(sklearn.svm, parameters, parts[2])
    calibrated = [CalibratedClassifierCV(make(), cv=5, ensemble=flag) for flag in (True, False)]
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return [loss(model, parts) for model in (make(probability=True, random_state=seed), *calibrated)]


def seeds(rows: int) -> range:
    """Small samples vary more, and cost less."""
    return range(12 if rows <= 150 else 5 if rows < 1000 else 2)


def flawed(flaw: str, parts: list[Any], seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The training rows, labels and weights, with a flaw that the test rows lack."""
    X, y, rng = parts[0].copy(), parts[2], np.random.default_rng(seed)
    if flaw == "uneven weights":
        weights = rng.lognormal(sigma=2, size=len(y))
        return X, y, weights / weights.mean()
    if flaw == "wild cell":
        X[0, 0] = 9999
    elif flaw == "missing code":
        X[rng.random(len(y)) < 0.1, 0] = -999999
    else:
        rows = rng.integers(len(y) // 5, size=len(y))
        X, y = X[rows] + (0.01 if flaw == "near copies" else 0) * rng.normal(size=X.shape), y[rows]
    return X, y, None


def flawed_loss(svm: Any, flaw: str, parts: list[Any], parameters: dict[str, Any], seed: int) -> float:
    model = svm.SVC(probability=True, random_state=seed, max_iter=MAX_STEPS, **parameters)
    with warnings.catch_warnings(action="ignore"):
        model.fit(*flawed(flaw, parts, seed))
    return log_loss(parts[3], model.predict_proba(parts[1]), labels=model.classes_)


def print_flaws() -> None:
    print("\n| Data | Kernel |", " | ".join(FLAWS), "|\n" + "|---" * (2 + len(FLAWS)) + "|")
    for name in "cancer", "digits":
        load, sizes = BUNDLED[name]
        X, y = load(return_X_y=True)
        draws = [split((scale(X), y), max(sizes), seed) for seed in range(FLAWED_DRAWS)]
        for setting in "default", "linear":
            cells = []
            for flaw in FLAWS:
                ours, theirs = (
                    np.mean([flawed_loss(svm, flaw, parts, SETTINGS[setting], s) for s, parts in enumerate(draws)])
                    for svm in (widemargin, sklearn.svm)
                )
                cells.append(f"{ours / theirs:.2f}")
            print(f"| {name} | {SETTINGS[setting].get('kernel', 'rbf')} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.probability", description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public sets; without it, scikit-learn's own four")
    parser.add_argument("--cache", help="a folder that keeps scikit-learn's results between runs")
    arguments = parser.parse_args()
    peers = Memory(arguments.cache, verbose=0).cache(peer_losses)
    print("| Data | Rows | Classes | Smallest |", " | ".join(SETTINGS), "|\n" + "|---" * (4 + len(SETTINGS)) + "|")
    ratios = []
    for name, data, rows in problems(arguments.data):
        draws = {seed: split(data, rows, seed) for seed in seeds(rows)}
        for parameters in SETTINGS.values():
            ours = np.mean([our_loss(parts, parameters, seed) for seed, parts in draws.items()])
            theirs = np.mean([peers(parts, parameters, seed) for seed, parts in draws.items()], axis=0)
            ratios.append(ours / theirs.min())
        sizes = np.unique(draws[0][2], return_counts=True)[1]
        cells = " | ".join(f"{ratio:.2f}" for ratio in ratios[-len(SETTINGS) :])
        print(f"| {name} | {rows:,} | {len(sizes)} | {sizes.min()} | {cells} |", flush=True)
    print(f"\nGeometric mean {np.exp(np.log(ratios).mean()):.3f}, worst {max(ratios):.3f}")
    print_flaws()


if __name__ == "__main__":
    main()
