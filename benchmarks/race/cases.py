"""The race's problems: ordinary parameters on generated data, or on public sets that the user supplies."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import minmax_scale, scale

from ..suite.data import clusters, documents, overlapping, surface

Data = tuple[Any, np.ndarray]
SUFFIXES = (".npz", "", ".txt", ".bz2", ".gz")


@dataclass(frozen=True)
class PublicSet:
    """A file in the data folder, shuffled with a fixed seed, cut to `rows` and prepared."""

    name: str
    on_X: Callable[[Any], Any] = lambda X: X
    on_y: Callable[[np.ndarray], np.ndarray] = lambda y: y
    rows: int | None = None
    labels: tuple[int, ...] | None = None
    sparse: bool = False

    def find(self, folder: Path) -> Path | None:
        return next((path for suffix in SUFFIXES if (path := folder / (self.name + suffix)).is_file()), None)

    def load(self, path: Path) -> Data:
        X, y = _read_arrays(path) if path.suffix == ".npz" else load_svmlight_file(path)
        order = np.random.RandomState(0).permutation(len(y))[: self.rows]
        if self.labels:
            order = order[np.isin(y[order], self.labels)]
        X = sp.csr_matrix(X[order], dtype=np.float64)
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)  # all that the peers take
        return self.on_X(X if self.sparse else X.toarray()), self.on_y(y[order].astype(np.float64))


def _read_arrays(path: Path) -> Data:
    with np.load(path) as z:
        if "X" in z:
            return z["X"], z["y"]
        return sp.csr_matrix((z["X_data"], z["X_indices"], z["X_indptr"]), shape=tuple(z["X_shape"])), z["y"]


@dataclass(frozen=True)
class Case:
    data: PublicSet | Callable[[], Data]
    estimator: str
    parameters: dict[str, Any]

    def load(self, folder: Path) -> Data:
        return self.data.load(self.data.find(folder)) if isinstance(self.data, PublicSet) else self.data()


def _tfidf(X: sp.csr_matrix) -> sp.csr_matrix:
    return TfidfTransformer(sublinear_tf=True).fit_transform(X).sorted_indices()


def _pixels(X: np.ndarray) -> np.ndarray:
    return X / 255


def _standard(X: np.ndarray) -> np.ndarray:
    return scale(_pixels(X))


def _embeddings(X: np.ndarray) -> np.ndarray:
    """They are stored as float16. This gives them the digits of float32 again."""
    return np.float64(np.float32(X * (1 + 3e-4 * np.random.RandomState(0).uniform(-1, 1, X.shape))))


A9A = PublicSet("a9a", sparse=True)
CADATA = PublicSet("cadata", scale, scale)
MAGIC = PublicSet("magic04", scale)
NEWS20 = PublicSet("news20", _tfidf, sparse=True)

SUITES = {
    "generated": {
        "clusters": Case(lambda: clusters(20_000, 20), "SVC", dict(C=10)),
        "clusters-wide": Case(lambda: clusters(6000, 500), "SVC", dict(C=10)),
        "clusters-10": Case(lambda: clusters(15_000, 20, 10), "SVC", dict(C=10)),
        "clusters-nu": Case(lambda: clusters(12_000, 20), "NuSVC", dict(nu=0.4)),
        "clusters-oneclass": Case(lambda: clusters(20_000, 20), "OneClassSVM", dict(nu=0.1)),
        "clusters-linear": Case(lambda: clusters(10_000, 20), "SVC", dict(kernel="linear")),
        "documents-csr": Case(lambda: documents(8000, 20_000), "SVC", dict(C=10, gamma=0.5)),
        "surface-svr": Case(lambda: surface(15_000, 10), "SVR", dict(C=1)),
    },
    "core": {
        "spam": Case(PublicSet("spam", scale), "SVC", dict(C=10, gamma=0.02)),
        "magic": Case(MAGIC, "SVC", dict(C=10, gamma=0.1)),
        "ijcnn1": Case(PublicSet("ijcnn1"), "SVC", dict(C=32, gamma=2)),
        "a9a-csr": Case(A9A, "SVC", dict(C=1, gamma=0.05)),
        "fashion-pair": Case(PublicSet("fashion_mnist", _pixels, labels=(0, 6)), "SVC", dict(C=10, gamma=0.01)),
        "cadata-svr": Case(CADATA, "SVR", dict(C=10, gamma=0.25)),
        "diamonds-svr": Case(PublicSet("diamonds", scale, lambda y: scale(np.log(y))), "SVR", dict(C=1, gamma=0.1)),
    },
    "wide": {
        "letter-26": Case(PublicSet("letter", scale), "SVC", dict(C=10, gamma=0.125)),
        "usps-poly-10": Case(PublicSet("usps"), "SVC", dict(C=10, kernel="poly", coef0=1)),
        "fashion-10": Case(PublicSet("fashion_mnist", _pixels, rows=20_000), "SVC", dict(C=10, gamma=0.01)),
        "news20-csr": Case(NEWS20, "SVC", dict(C=10, gamma=0.5)),
        "magic-nu": Case(MAGIC, "NuSVC", dict(nu=0.35, gamma=0.1)),
        "shuttle-oneclass": Case(PublicSet("shuttle", scale), "OneClassSVM", dict(nu=0.1, gamma=0.1)),
    },
    "hard": {
        "magic-c1000": Case(MAGIC, "SVC", dict(C=1000, gamma=0.1)),
        "covtype-100k": Case(PublicSet("covtype", minmax_scale, rows=100_000), "SVC", dict(C=32, gamma=8)),
        "linear-a9a": Case(A9A, "SVC", dict(kernel="linear")),
        "linear-unscaled": Case(PublicSet("spam"), "SVC", dict(kernel="linear")),
        "linear-cadata-svr": Case(CADATA, "SVR", dict(kernel="linear")),
        "linear-news20": Case(NEWS20, "SVC", dict(kernel="linear")),
    },
    # Wide rows of real numbers, and many free support vectors.
    "today": {
        "banking-77": Case(PublicSet("banking77", _embeddings), "SVC", dict(C=10)),
        "banking-halves": Case(PublicSet("banking77", _embeddings, lambda y: y % 2), "SVC", dict(C=10)),
        "pines-16": Case(PublicSet("indian_pines", scale), "SVC", dict(C=100)),
        "fashion-standard": Case(PublicSet("fashion_mnist", _standard, labels=(0, 6)), "SVC", dict(C=10)),
        "casp-svr": Case(PublicSet("casp", scale, scale, rows=30_000), "SVR", dict(C=10, gamma=0.5)),
    },
    # No peer ends these in useful time, so they run only when named.
    "large": {
        "covtype-465k": Case(PublicSet("covtype", minmax_scale, rows=464_810), "SVC", dict(C=32, gamma=32)),
        "fashion-60k": Case(PublicSet("fashion_mnist", _pixels), "SVC", dict(C=10, gamma=0.01)),
        "cadata-c1e4": Case(PublicSet("cadata", scale, scale, rows=8000), "SVR", dict(C=1e4, gamma=1, epsilon=0.05)),
        "overlapping-250k": Case(lambda: overlapping(250_000), "SVC", {}),
    },
}
CASES = {name: case for suite in SUITES.values() for name, case in suite.items()}


def load(name: str, folder: Path) -> Data:
    return CASES[name].load(folder)
