"""What a race loses in test score and gains in time, beside the full search over the same default grids."""

import argparse
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale, scale

import widemargin

from .race.cases import CASES, MAGIC, NEWS20, Data, PublicSet

TEST_ROWS = 3000


class Problem(NamedTuple):
    rows: int  # to search on
    search: str = "SVCCV"
    scoring: str | None = None


BUNDLED = {
    "iris": Problem(75),
    "wine": Problem(90),
    "breast_cancer": Problem(300),
    "digits": Problem(600),
    "diabetes": Problem(300, "SVRCV"),
}
PUBLIC = [
    (PublicSet("heart_scale"), Problem(170)),
    (PublicSet("singh", scale), Problem(60)),
    (PublicSet("svmguide1", scale), Problem(2000)),
    (PublicSet("svmguide2", scale), Problem(250, scoring="f1_macro")),
    (PublicSet("svmguide3", scale), Problem(800, scoring="roc_auc")),
    (PublicSet("spam", scale), Problem(2500)),
    (PublicSet("a9a"), Problem(2500)),
    (PublicSet("ijcnn1", scale), Problem(2500, scoring="average_precision")),
    (PublicSet("shuttle", scale, labels=(1, 3, 4, 5)), Problem(3000, scoring="balanced_accuracy")),
    (PublicSet("covtype", minmax_scale, rows=20_000), Problem(2500)),
    (PublicSet("letter", scale), Problem(2500)),
    (PublicSet("usps"), Problem(1000)),
    (PublicSet("indian_pines", scale), Problem(2100)),
    (CASES["banking-halves"].data, Problem(2100)),
    (MAGIC, Problem(2500)),
    (PublicSet("cadata", scale, scale), Problem(2100, "SVRCV")),
    (PublicSet("casp", scale, scale), Problem(1000, "SVRCV")),
    (replace(NEWS20, labels=(1, 2, 3, 4, 5)), Problem(2100, "LinearSVCCV")),
]


def problems(folder: Path | None) -> Iterator[tuple[str, Data, Problem]]:
    for name, problem in BUNDLED.items():
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name, (scale(X), y), problem
    for public, problem in PUBLIC:
        if folder and (path := public.find(folder)):
            yield public.name, public.load(path), problem


def outcome(parts: list[Any], problem: Problem, race: bool) -> tuple[float, float]:
    """The score on unseen rows, and the seconds that the search took."""
    X, X_test, y, y_test = parts
    search = getattr(widemargin, problem.search)(scoring=problem.scoring, race=race)
    began = time.perf_counter()
    search.fit(X, y)
    seconds = time.perf_counter() - began
    return search.score(X_test, y_test), seconds


def mean_and_error(values: Any) -> str:
    """In hundredths of the score."""
    return f"{100 * np.mean(values):+.2f} ± {100 * np.std(values, ddof=1) / np.sqrt(len(values)):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.racing", description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public sets; without it, scikit-learn's own five")
    parser.add_argument("--seeds", type=int, default=4, help="how many splits of each set (default: 4)")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Data | Rows | Metric | Full search's score | Race's, less that | Time gained |\n" + "|---" * 6 + "|")
    changes = []
    for name, (X, y), problem in problems(arguments.data):
        is_regression = "SVR" in problem.search
        sizes = {"train_size": problem.rows, "test_size": min(TEST_ROWS, len(y) - problem.rows)}
        found = []
        for seed in range(arguments.seeds):
            parts = train_test_split(X, y, **sizes, stratify=None if is_regression else y, random_state=seed)
            found.append([outcome(parts, problem, race) for race in (True, False)])
        (raced, raced_seconds), (full, full_seconds) = np.transpose(found, (1, 2, 0))
        changes += list(raced - full)
        metric = problem.scoring or ("r2" if is_regression else "accuracy")
        gain = full_seconds.sum() / raced_seconds.sum()
        cells = f"{100 * full.mean():.2f} | {mean_and_error(raced - full)} | {gain:.1f}x"
        print(f"| {name} | {problem.rows:,} | {metric} | {cells} |", flush=True)
    print(f"\nOver all {len(changes)} searches, the race's score less the full one's is {mean_and_error(changes)}")


if __name__ == "__main__":
    main()
