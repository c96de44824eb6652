"""Our estimators inside scikit-learn's own tools, against the stock ones in the same place."""

import os
import threading

import joblib
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from threadpoolctl import threadpool_info, threadpool_limits

import widemargin as wm

TIGHT = {"tol": 1e-8, "gamma": 0.05}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: CalibratedClassifierCV(model, ensemble=False),
        lambda model: BaggingClassifier(model, n_estimators=5, random_state=0),
        OneVsRestClassifier,
    ],
    ids=["Pipeline", "CalibratedClassifierCV", "BaggingClassifier", "OneVsRestClassifier"],
)
def test_wrappers_give_what_they_give_with_the_stock_class(wrap):
    X, y = load_wine(return_X_y=True, as_frame=True)
    ours, stock = (make_pipeline(StandardScaler(), wrap(home.SVC(**TIGHT))).fit(X, y) for home in (wm, svm))
    method = "predict_proba" if isinstance(ours[-1], CalibratedClassifierCV) else "decision_function"
    assert_allclose(getattr(ours, method)(X), getattr(stock, method)(X), atol=1e-4)
    assert_array_equal(ours.predict(X), stock.predict(X))


@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_feature_elimination_ranks_alike(name):
    X, y = load_breast_cancer(return_X_y=True)
    ours, stock = (
        RFE(getattr(home, name)(kernel="linear", C=0.05, tol=1e-7), step=3).fit(scale(X), y) for home in (wm, svm)
    )
    assert_array_equal(ours.ranking_, stock.ranking_)


def test_a_parallel_search_scores_alike_and_shares_the_cores(monkeypatch):
    def score(model, X, y):
        (threads,) = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "widemargin"]
        return {"accuracy": model.score(X, y), "threads": threads, "process": os.getpid()}

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    X, y = blobs(300, classes=3, apart=1)
    grid = {"C": [0.1, 10], "gamma": [0.1, 1]}
    found = GridSearchCV(wm.SVC(tol=1e-8), grid, scoring=score, refit=False, n_jobs=2).fit(X, y).cv_results_
    expected = GridSearchCV(svm.SVC(tol=1e-8), grid).fit(X, y).cv_results_
    assert_array_equal(found["mean_test_accuracy"], expected["mean_test_score"])
    assert os.getpid() not in found["split0_test_process"]
    assert_array_equal(found["mean_test_threads"], max(1, joblib.cpu_count() // 2))


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads through /proc")
@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
def test_threadpool_limits_hold_a_fit_to_one_thread(monkeypatch):
    def most_threads(fit):
        seen, done = [], threading.Event()

        def watch():
            while not done.wait(0.001):
                seen.append(len(set(os.listdir("/proc/self/task")) - before))

        before, watcher = set(os.listdir("/proc/self/task")), threading.Thread(target=watch)
        watcher.start()
        fit()
        done.set()
        watcher.join()
        return max(seen)  # the watcher stands in for the calling thread

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    X, y = blobs(8000, d=30, apart=0.2)
    with threadpool_limits(1):
        assert most_threads(lambda: wm.SVC().fit(X, y)) == 1
    assert most_threads(lambda: wm.SVC().fit(X, y)) > 1
