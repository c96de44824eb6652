"""Everyday calls through each interface, beside what they replace: scikit-learn, or LIBSVM's commands."""

import argparse
import contextlib
import copy
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from types import ModuleType
from typing import Any

import joblib
import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file, load_breast_cancer, load_diabetes, load_digits, load_iris
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import RFE
from sklearn.metrics.pairwise import chi2_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_score
from sklearn.preprocessing import scale

import widemargin

from .race.cases import A9A, NEWS20, Data, PublicSet

Call = Callable[[], object]
Source = PublicSet | Callable[[], Data]
# Given `widemargin` or `sklearn.svm` and the data, prepares the call to time.
Prepare = Callable[[ModuleType, Any, np.ndarray], Call]


def fit(name: str = "SVC", weighted: bool = False, **parameters: Any) -> Prepare:
    def prepare(library: ModuleType, X: Any, y: np.ndarray) -> Call:
        weights = np.random.RandomState(0).rand(len(y)) + 0.1 if weighted else None
        return lambda: getattr(library, name)(**parameters).fit(X, y, sample_weight=weights)

    return prepare


def use(method: str, rows: int, name: str = "SVC", **parameters: Any) -> Prepare:
    def prepare(library: ModuleType, X: Any, y: np.ndarray) -> Call:
        bound, batch = getattr(getattr(library, name)(**parameters).fit(X, y), method), X[:rows]
        return lambda: bound(batch)

    return prepare


def around(job: Callable[[Any, Any, np.ndarray], object], fitted: bool = False, **parameters: Any) -> Prepare:
    def prepare(library: ModuleType, X: Any, y: np.ndarray) -> Call:
        model = library.SVC(**parameters).fit(X, y) if fitted else library.SVC(**parameters)
        return lambda: job(model, X, y)

    return prepare


def on(change: Callable[[Any], Any], inner: Prepare) -> Prepare:
    return lambda library, X, y: inner(library, change(X), y)


def patched(inner: Prepare) -> Prepare:
    def prepare(library: ModuleType, X: Any, y: np.ndarray) -> Call:
        if library is widemargin:
            widemargin.patch_sklearn()
        return inner(svm, X, y)

    return prepare


def command(words: str) -> Prepare:
    def prepare(library: ModuleType, X: Any, y: np.ndarray) -> Call:
        dump_svmlight_file(X, y, "data", zero_based=False)
        if words.startswith("predict"):
            subprocess.run(["widemargin", "train", "-q", "data", "model"], check=True)
        line = (("widemargin " if library is widemargin else "svm-") + words).split()
        return lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    return prepare


def search(Cs: list[float], gammas: list[float]) -> Prepare:
    """Its rival is `GridSearchCV` on two threads, around our own `SVC`."""

    def prepare(library: ModuleType, X: Any, y: np.ndarray) -> Call:
        generic = GridSearchCV(widemargin.SVC(n_jobs=1), {"C": Cs, "gamma": gammas}, n_jobs=2)

        def call() -> None:
            with joblib.parallel_config("threading", n_jobs=2):
                (widemargin.SVCCV(Cs=Cs, gammas=gammas) if library is widemargin else generic).fit(X, y)

        return call

    return prepare


def gaussians(rows: int, features: int, classes: int = 2, apart: float = 1) -> Source:
    def load() -> Data:
        random, y = np.random.RandomState(0), np.arange(rows) % classes
        centres = random.randn(classes, features) if classes > 2 else np.arange(2)[:, None]
        return apart * centres[y] + random.randn(rows, features), y

    return load


def iris() -> Data:
    return load_iris(return_X_y=True)


def digits() -> Data:
    return load_digits(return_X_y=True)


def cancer() -> Data:
    return load_breast_cancer(return_X_y=True)


def diabetes() -> Data:
    X, y = load_diabetes(return_X_y=True)
    return scale(X), scale(y)


def magic(rows: int) -> Source:
    return PublicSet("magic04", scale, rows=rows)


def fashion(rows: int) -> Source:
    return PublicSet("fashion_mnist", lambda X: X / 255, rows=rows)


def frame(X: np.ndarray) -> Any:
    import pandas as pd  # which only these calls need

    return pd.DataFrame(X).add_prefix("x")


LETTER, USPS = PublicSet("letter", scale, rows=5000), PublicSet("usps", rows=3000)
MANY, CS = gaussians(1000, 64, 200), [0.1, 1, 10, 100]
A9A_PART = PublicSet(A9A.name, rows=15_000, sparse=True)

CALLS: dict[str, tuple[Source, Prepare]] = {
    "fit-iris": (iris, fit()),
    "fit-iris-sparse": (iris, on(sp.csr_matrix, fit())),
    "fit-iris-frame": (iris, on(frame, fit())),
    "fit-iris-callable": (iris, fit(kernel=rbf_kernel)),
    "fit-iris-LinearSVC": (iris, fit("LinearSVC")),
    "fit-diabetes": (diabetes, fit("SVR")),
    "fit-cancer-weighted": (cancer, fit(weighted=True, class_weight="balanced")),
    "fit-digits-float32": (digits, on(np.float32, fit())),
    "fit-digits-linear": (digits, fit(kernel="linear")),
    "fit-digits-precomputed": (digits, on(lambda X: rbf_kernel(X / 4), fit(kernel="precomputed"))),
    "fit-separable": (gaussians(20_000, 10, apart=4), fit()),
    "fit-separable-linear": (gaussians(20_000, 10, apart=4), fit(kernel="linear")),
    "fit-separable-wide": (gaussians(1000, 1000, apart=4), fit(kernel="poly")),
    "fit-1000": (magic(1000), fit()),
    "fit-200-classes": (MANY, fit()),
    "fit-omniglot": (PublicSet("omniglot", lambda X: X / 255), fit(C=10)),
    "fit-wide": (gaussians(300, 20_000, apart=0.02), fit()),
    "fit-wide-linear": (PublicSet("singh"), fit(kernel="linear")),
    "fit-fashion-linear": (fashion(10_000), fit(kernel="linear")),
    "fit-precomputed": (magic(4000), on(rbf_kernel, fit(kernel="precomputed"))),
    "fit-callable": (magic(4000), fit(kernel=rbf_kernel)),
    "fit-callable-probability": (
        PublicSet("usps", lambda X: (X + 1) / 512, rows=1000),
        fit(kernel=chi2_kernel, C=10, probability=True),
    ),
    "fit-sigmoid": (magic(5000), fit(kernel="sigmoid")),
    "fit-poly": (magic(5000), fit(kernel="poly", coef0=1)),
    "fit-unscaled": (PublicSet("spam"), fit(C=100)),
    "fit-narrow-gamma": (magic(5000), fit(C=10, gamma=10)),
    "fit-nusvr": (PublicSet("cadata", scale, scale, rows=5000), fit("NuSVR", C=10)),
    "fit-svr-c1e4": (PublicSet("cadata", scale, scale, rows=1500), fit("SVR", C=1e4, gamma=1)),
    "fit-probability": (LETTER, fit(probability=True)),
    "predict-1": (magic(5000), use("predict", 1)),
    "predict-1-sparse": (PublicSet(NEWS20.name, NEWS20.on_X, rows=2000, sparse=True), use("predict", 1)),
    "predict-1-frame": (iris, on(frame, use("predict", 1))),
    "predict-1-list": (iris, on(np.ndarray.tolist, use("predict", 1))),
    "predict-1-callable": (iris, use("predict", 1, kernel=rbf_kernel)),
    "predict-1-LinearSVC": (iris, use("predict", 1, "LinearSVC")),
    "predict-200-classes": (MANY, use("predict", 1000)),
    "predict-200-linear": (gaussians(1000, 1024, 200), use("predict", 100, kernel="linear")),
    "scores-200-classes": (MANY, use("decision_function", 1000)),
    "predict-proba": (LETTER, use("predict_proba", 5000, probability=True)),
    "predict-precomputed": (magic(4000), on(rbf_kernel, use("predict", 4000, kernel="precomputed"))),
    "clone": (iris, around(lambda model, *_: clone(model))),
    "deepcopy": (iris, around(lambda model, *_: copy.deepcopy(model), fitted=True)),
    "pickle-and-predict": (digits, around(lambda m, X, _: pickle.loads(pickle.dumps(m)).predict(X[:1]), fitted=True)),
    "leave-one-out": (iris, around(lambda model, X, y: cross_val_score(model, X, y, cv=LeaveOneOut()))),
    "bagging": (magic(5000), around(lambda model, X, y: BaggingClassifier(model, 20, max_samples=0.2).fit(X, y))),
    "feature-elimination": (
        gaussians(100, 2000, apart=0.02),
        around(lambda m, X, y: RFE(m, step=0.02).fit(X, y), kernel="linear"),
    ),
    "search-magic": (magic(4000), search(CS, [0.01, 0.1, 1])),
    "search-fashion": (fashion(3000), search(CS, [0.003, 0.01, 0.03])),
    "patched-fit-iris": (iris, patched(fit())),
    "patched-fit-iris-sparse": (iris, patched(on(sp.csr_matrix, fit()))),
    "patched-fit-usps": (USPS, patched(fit())),
    "patched-predict-iris": (iris, patched(use("predict", 1))),
    "patched-predict-1": (USPS, patched(use("predict", 1))),
    "train-command-small": (magic(5000), command("train -q data out")),
    "train-command": (A9A_PART, command("train -q data out")),
    "predict-command": (A9A_PART, command("predict -q data model out")),
    "scale-command": (PublicSet("covtype", rows=100_000), command("scale -l 0 data")),
}


def best_time(prepare: Prepare, library: ModuleType, data: Data) -> float:
    """The shortest of up to 200 calls in about a second."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), widemargin.unpatch_sklearn():
        call, times = prepare(library, *data), []
        while len(times) < 200 and sum(times) < 1:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.calls", description=__doc__, epilog=", ".join(CALLS))
    parser.add_argument("names", nargs="*", metavar="name", help="default: all that there is data for")
    parser.add_argument("--data", type=Path, default=Path(), help="a folder of public sets; see benchmarks/README.md")
    args = parser.parse_args()
    if unknown := set(args.names) - set(CALLS):
        parser.error(f"no call is named {min(unknown)!r}")
    warnings.simplefilter("ignore", FutureWarning)
    leads = []
    print("| Call | widemargin, ms | The other, ms | Lead |\n|---|---|---|---|")
    for name in args.names or CALLS:
        source, prepare = CALLS[name]
        path = source.find(args.data) if isinstance(source, PublicSet) else None
        if (isinstance(source, PublicSet) and not path) or ("command" in name and not shutil.which("svm-train")):
            print(f"{name} lacks its data set, or LIBSVM's commands", file=sys.stderr)
            continue
        data = source.load(path) if path else source()
        ours, theirs = (1e3 * best_time(prepare, library, data) for library in (widemargin, svm))
        leads.append(theirs / ours)
        print(f"| `{name}` | {float(f'{ours:.3g}'):g} | {float(f'{theirs:.3g}'):g} | {leads[-1]:.2f}x |", flush=True)
    if leads:
        print(f"\n{len(leads)} calls: geometric mean {geometric_mean(leads):.1f}x, least {min(leads):.2f}x")


if __name__ == "__main__":
    main()
