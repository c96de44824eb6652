"""Searches, several labels and refits, each beside the plain way of doing it around widemargin's own models."""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import joblib
from sklearn import multiclass, multioutput
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

import widemargin

from .race.cases import CADATA, CASES, MAGIC, NEWS20, Data, PublicSet

UNSEEN = 2000
BANKING = CASES["banking-77"].data
BIBTEX = replace(NEWS20, name="bibtex")


class Duel(NamedTuple):
    what: str
    ours: float  # in seconds
    plain: float


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def search(model: str, data: Data) -> list[Duel]:
    """The plain way is GridSearchCV on threads, over the grid that the full search has ended with."""
    X, y = (part[UNSEEN:] for part in data)
    kind = getattr(widemargin, model + "CV")
    raced = timed(partial(kind().fit, X, y))[1]
    full, seconds = timed(partial(kind(race=False).fit, X, y))
    grid = {name: getattr(full, f"{name}s_") for name in full.best_params_}
    with joblib.parallel_config("threading", n_jobs=-1):
        plain = timed(partial(GridSearchCV(getattr(widemargin, model)(n_jobs=1), grid).fit, X, y))[1]
    return [Duel(f"`{model}CV`", raced, plain), Duel("in full", seconds, plain)]


def several(stock: type, model: Any, data: Data) -> list[Duel]:
    X, Y = data
    wrappers = [kind(model) for kind in (getattr(widemargin, stock.__name__), stock)]
    fits = [timed(partial(each.fit, X[UNSEEN:], Y[UNSEEN:]))[1] for each in wrappers]
    predictions = [min(timed(partial(each.predict, X[:UNSEEN]))[1] for _ in range(3)) for each in wrappers]
    return [Duel(f"`{stock.__name__}({model})`", *fits), Duel("its prediction", *predictions)]


def coordinates(data: Data) -> list[Duel]:
    """32 coordinates of an embedding, from the others."""
    X = scale(data[0])
    return several(multioutput.MultiOutputRegressor, widemargin.SVR(), (X[:, 32:], X[:, :32]))


def refits(model: Any, slides: bool, data: Data) -> list[Duel]:
    """Each has 0.2% of new rows, which join the old ones or push them out."""
    X, y = data
    count, step = len(y) * 9 // 10, len(y) // 500
    parts = [slice(k * step * slides, count + k * step) for k in range(1, 11)]
    warm = clone(model).set_params(warm_start=True).fit(X[:count], y[:count])
    seconds = [sum(timed(partial(each.fit, X[part], y[part]))[1] for part in parts) for each in (warm, model)]
    return [Duel("ten warm refits, " + ("on a sliding window" if slides else "as rows are added"), *seconds)]


DUELS: list[tuple[PublicSet, Callable[[Data], list[Duel]]]] = [
    (replace(MAGIC, rows=10_000), partial(search, "SVC")),
    (PublicSet("letter", scale, rows=8000), partial(search, "SVC")),
    (PublicSet("ijcnn1", rows=22_000), partial(search, "SVC")),
    (replace(BANKING, rows=6000), partial(search, "SVC")),
    (PublicSet("indian_pines", scale, rows=7000), partial(search, "SVC")),
    (replace(CADATA, rows=7000), partial(search, "SVR")),
    (replace(NEWS20, rows=7000), partial(search, "LinearSVC")),
    (BIBTEX, partial(several, multiclass.OneVsRestClassifier, widemargin.LinearSVC())),
    (BIBTEX, partial(several, multiclass.OneVsRestClassifier, widemargin.SVC(C=10))),
    (replace(BANKING, rows=4000), coordinates),
    (PublicSet("ijcnn1"), partial(refits, widemargin.SVC(C=32, gamma=2), False)),
    (CADATA, partial(refits, widemargin.SVR(C=10, gamma=0.25), True)),
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of public sets; see benchmarks/README.md")
    folder = parser.parse_args().data
    warnings.simplefilter("ignore")
    print("| Data | Call | Seconds | The plain way | Gain |\n" + "|---" * 5 + "|")
    for public, duels in DUELS:
        if path := public.find(folder):
            for what, ours, plain in duels(public.load(path)):
                print(f"| `{public.name}` | {what} | {ours:.3g} | {plain:.3g} | {plain / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
