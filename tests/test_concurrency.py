"""Python threads that call the package at once. A free-threaded Python runs them truly side by side."""

import subprocess
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from reference import blobs, rbf, scores
from sklearn import svm
from sklearn.base import clone

import widemargin
from widemargin import SVC, SVCCV, SVR, LinearSVC, NuSVC, OneClassSVM, SubgradientSVC
from widemargin._interop import stand_ins

THREADS = 4
X, y = blobs(150, classes=3, d=4, apart=1)
CASES = {
    "probabilities": (SVC(probability=True, random_state=0), X),
    "linear": (SVC(kernel="linear"), X),
    "callable": (SVC(kernel=rbf), X),
    "precomputed": (SVC(kernel="precomputed"), rbf(X, X)),
    "sparse": (NuSVC(), sp.csr_array(X)),
    "regression": (SVR(), X.astype(np.float32)),
    "one class": (OneClassSVM(), X),
    "primal": (LinearSVC(random_state=0), X),
    "subgradient": (SubgradientSVC(random_state=0), X),
    "search": (SVCCV(Cs=[1, 10], gammas=[0.1], cv=2), X),
}


def at_once(call):
    """What call(thread number) returns on each thread."""
    barrier = threading.Barrier(THREADS)

    def run(thread):
        barrier.wait()
        return call(thread)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def outputs(model, rows):
    probabilities = [model.predict_proba(rows)] if hasattr(model, "predict_proba") else []
    return np.column_stack([model.predict(rows), scores(model, rows), *probabilities])


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a free-threaded Python")
def test_the_gil_stays_off():
    code = "import sys; from widemargin import *; sys.exit(sys._is_gil_enabled())"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("case", CASES)
def test_threads_fit_the_same_rows_and_share_a_model_that_has_not_yet_predicted(case):
    estimator, rows = CASES[case]
    expected = outputs(clone(estimator).fit(rows, y), rows)
    for model in at_once(lambda _: clone(estimator).fit(rows, y)):
        assert_array_equal(at_once(lambda _, model=model: outputs(model, rows)), [expected] * THREADS)


@pytest.mark.parametrize(
    "save, load", [(widemargin.save, widemargin.load), (widemargin.save_libsvm, widemargin.load_libsvm)]
)
def test_threads_save_one_model_and_load_it(tmp_path, save, load):
    model = SVC().fit(X, y)

    def through_a_file(thread):
        save(model, tmp_path / str(thread))
        return load(tmp_path / str(thread)).predict(X)

    assert_array_equal(at_once(through_a_file), [model.predict(X)] * THREADS)


def test_threads_that_switch_the_patch_never_lose_the_stock_solver(monkeypatch):
    class Slow(dict):
        def popitem(self):
            time.sleep(0.002)
            return super().popitem()

    monkeypatch.setattr(stand_ins, "_replaced", Slow())
    stock = svm._base.libsvm
    at_once(lambda _: [(widemargin.patch_sklearn(), widemargin.unpatch_sklearn()) for _ in range(3)])
    assert svm._base.libsvm is stock
