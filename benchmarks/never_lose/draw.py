"""A seed's problem: its rows, their scaling, a flaw, a container, a model, and the way it is called."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import maxabs_scale, minmax_scale, normalize, scale

from ..race.cases import Data, PublicSet
from ..suite.data import clusters, documents, surface

SOURCE_ROWS, TEST_ROWS = 13_000, 1000
MOST_GIVEN_ROWS = 4000  # for a precomputed or callable kernel
CLASS_SETS = (
    "a9a banking77 covtype fashion_mnist ijcnn1 indian_pines letter magic04 news20 omniglot shuttle singh spam usps"
)
TARGET_SETS = "cadata casp diamonds"
SPARSE_SETS = "a9a", "news20"
GENERATED = {
    "clusters": lambda: clusters(SOURCE_ROWS, 20),
    "wide clusters": lambda: clusters(SOURCE_ROWS, 400, 10),
    "many classes": lambda: clusters(SOURCE_ROWS, 60, 100),
    "blobs": lambda: make_blobs(SOURCE_ROWS, 10, centers=40, random_state=0),
    "documents": lambda: documents(SOURCE_ROWS, 30_000, 5),
}
GENERATED_TARGETS = {
    "surface": lambda: surface(SOURCE_ROWS, 10),
    "rated documents": lambda: documents(SOURCE_ROWS, 30_000, None),
}
# A choice that is listed several times is drawn that much more often.
MODELS = 4 * ["SVC"] + 3 * ["LinearSVC"] + 2 * ["SVR"] + ["LinearSVR", "NuSVC", "NuSVR", "OneClassSVM"]
SCALINGS = 5 * ["standard"] + 2 * ["raw", "0 to 1"] + ["tiny"]
FLAWS = 5 * ["none"] + ["wild cell", "missing code", "empty columns", "repeated rows", "rare class", "timestamp"]
KERNELS = 3 * ["scale"] + 2 * ["width", "linear"] + ["poly", "precomputed", "callable"]
FORMS = {"float64": lambda X: X, "float32": lambda X: X.astype(np.float32), "frame": pd.DataFrame, "csr": sp.csr_matrix}


@dataclass(frozen=True)
class Problem:
    model: str
    parameters: dict[str, Any]
    train: Data
    weights: np.ndarray | None
    test: Data
    is_patched: bool  # whether widemargin runs under scikit-learn's class
    description: str


class Draw:
    def __init__(self, seed: int, folder: Path | None) -> None:
        self._random = np.random.default_rng(seed)
        self._folder = folder

    def problem(self) -> Problem:
        model = self._pick(*MODELS)
        name, (X, y) = self._rows("SVR" in model)
        scaling = self._pick(*SCALINGS)
        count = min(int(30 * 400 ** self._random.random()), len(y) * 2 // 3)
        flaw = self._pick(*FLAWS)
        X, y, flaw = self._flawed(flaw, _scaled(scaling, X), y, count, "SVC" in model)
        count = min(count, len(y) * 2 // 3)
        parameters = self._parameters(model, X, count)
        form = self._pick("float64", "float32", *([] if sp.issparse(X) else ["float64", "float64", "frame", "csr"]))
        if parameters.get("kernel") == "precomputed":
            X = rbf_kernel(X[: count + TEST_ROWS], X[:count], 1 / _spread(X))
            form = self._pick("float64", "float32")
        weights = self._random.lognormal(size=count) if self._random.random() < 0.2 else None
        is_patched = self._random.random() < 0.15
        train, test = ((FORMS[form](X[part]), y[part]) for part in (slice(count), slice(count, count + TEST_ROWS)))
        shown = ", ".join(f"{key}={'callable' if callable(value) else value}" for key, value in parameters.items())
        words = [
            f"{model}({shown}) on {name}",
            f"{count} x {X.shape[1]}",
            f"{len(set(y[:count]))} values",
            scaling,
            form,
        ]
        words += [flaw] * (flaw != "none") + ["weighted"] * (weights is not None) + ["patched"] * is_patched
        return Problem(model, parameters, train, weights, test, is_patched, ", ".join(words))

    def _pick(self, *choices: Any) -> Any:
        return choices[self._random.integers(len(choices))]

    def _rows(self, is_regression: bool) -> tuple[str, Data]:
        public = (TARGET_SETS if is_regression else CLASS_SETS).split()
        found = [name for name in public if self._folder and PublicSet(name).find(self._folder)]
        name = self._pick(*(GENERATED_TARGETS if is_regression else GENERATED), *found)
        X, y = _source(name, self._folder)
        if is_regression and self._random.random() < 0.7:
            y = scale(y)
        elif not is_regression and self._random.random() < 0.3:
            y = y > np.median(y) if len(np.unique(y)) > 7 else y == y[0]
        order = self._random.permutation(len(y))
        return name, (X[order], y[order].astype(float))

    def _flawed(self, flaw: str, X: Any, y: np.ndarray, count: int, has_classes: bool) -> tuple[Any, np.ndarray, str]:
        """The first `count` rows are for training. A flaw that does not suit the data is left out."""
        random = self._random
        column = random.integers(X.shape[1])
        if flaw == "repeated rows":
            rows = np.r_[random.integers(max(10, count // 5), size=count), count : len(y)]
            return X[rows], y[rows], flaw
        if flaw == "rare class" and has_classes:
            is_kept = (y != y[0]) | (random.random(len(y)) < 0.05) | (np.cumsum(y == y[0]) <= 3)
            return X[is_kept], y[is_kept], flaw
        if flaw == "empty columns" and sp.issparse(X):
            return sp.csr_matrix((X.data, X.indices * (2**20 // X.shape[1]), X.indptr), (len(y), 2**20)), y, flaw
        if sp.issparse(X) or flaw not in ("wild cell", "missing code", "timestamp"):
            return X, y, "none"
        if flaw == "wild cell":
            X[random.integers(count), column] = 9999 * np.abs(X).mean()
        elif flaw == "missing code":
            X[random.random(len(y)) < 0.1, column] = self._pick(-999, -999_999)
        else:
            X[:, column] = 1.7e9 + 3e7 * random.random(len(y))
        return X, y, flaw

    def _parameters(self, model: str, X: Any, count: int) -> dict[str, Any]:
        pick = self._pick
        parameters = {} if model in ("NuSVC", "OneClassSVM") else {"C": pick(1, 1, 1, 0.01, 0.1, 10, 10, 100, 1000)}
        if model == "LinearSVC":
            parameters |= pick(
                *3 * [{}], *2 * [{"penalty": "l1"}], {"loss": "hinge"}, {"multi_class": "crammer_singer"}
            )
        elif model == "LinearSVR":
            parameters |= pick({}, {"loss": "squared_epsilon_insensitive"}, {"epsilon": 0.1})
        else:
            parameters |= self._kernel(X, count)
        if "Nu" in model or model == "OneClassSVM":
            parameters["nu"] = pick(0.05, 0.2, 0.5)
        if model in ("SVC", "LinearSVC") and self._random.random() < 0.2:
            parameters["class_weight"] = "balanced"
        if model == "SVC" and self._random.random() < 0.3:
            parameters |= {"probability": True, "random_state": 0}
        return parameters

    def _kernel(self, X: Any, count: int) -> dict[str, Any]:
        kernel = self._pick(*KERNELS)
        if kernel == "width":
            return {"gamma": float(f"{self._pick(0.03, 10, 100) / _spread(X):.2g}")}
        if kernel == "scale" or (kernel in ("precomputed", "callable") and count > MOST_GIVEN_ROWS):
            return {}
        if kernel == "callable":
            return {"kernel": functools.partial(rbf_kernel, gamma=1 / _spread(X))}
        return {"kernel": kernel} | ({"coef0": 1} if kernel == "poly" else {})


@functools.cache
def _source(name: str, folder: Path | None) -> Data:
    if generate := (GENERATED | GENERATED_TARGETS).get(name):
        return generate()
    public = PublicSet(name, rows=SOURCE_ROWS, sparse=name in SPARSE_SETS)
    return public.load(public.find(folder))


def _spread(X: Any) -> float:
    return float(X.multiply(X).sum() / X.shape[0] if sp.issparse(X) else X.var(axis=0).sum())


def _scaled(scaling: str, X: Any) -> Any:
    if scaling == "raw":
        return X.copy()
    if sp.issparse(X):
        usual = maxabs_scale(X) if scaling == "0 to 1" else normalize(X)
    else:
        usual = minmax_scale(X) if scaling == "0 to 1" else scale(X)
    return usual * 1e-5 if scaling == "tiny" else usual
