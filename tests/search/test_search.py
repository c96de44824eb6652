"""SVCCV and SVRCV as a user meets them, against GridSearchCV and folds fitted one by one."""

import pickle
import signal
import sys
import threading
import traceback

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, rbf
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.metrics import accuracy_score, mean_absolute_error
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from widemargin import SVC, SVCCV, SVR, SVRCV
from widemargin._native.threads import thread_count
from widemargin._search.tasks import _Threads
from widemargin.kernels import RBF, Linear

CS, GAMMAS = [10, 0.1, 1], [0.1, 1]
SMALL = {"Cs": CS, "gammas": GAMMAS, "cv": 3, "tol": 1e-8}


def wave(n=80):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=n)


def assert_same_table(ours, theirs):
    ours, theirs = ours.cv_results_, theirs.cv_results_
    assert ours.keys() == theirs.keys() | {"max_kkt_violation", "n_folds"}
    assert ours["params"] == theirs["params"]
    for key in theirs:
        if key != "params" and not key.endswith("_time"):
            assert_allclose(ours[key], theirs[key], atol=1e-6, err_msg=key)


@pytest.mark.parametrize("classes", [2, 4])
def test_classification_matches_a_grid_search(classes):
    X, y = blobs(90, classes, apart=1.0)
    y = np.array(list("dcba"))[y]
    ours = SVCCV(**SMALL).fit(X, y)
    theirs = GridSearchCV(SVC(tol=1e-8), {"C": CS, "gamma": GAMMAS}, cv=3).fit(X, y)
    assert_same_table(ours, theirs)
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert type(ours.best_estimator_) is SVC
    assert_array_equal(ours.decision_function(X), theirs.decision_function(X))
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))


def contained(kind, X, y, folder):
    columns = dict(zip("abcdef", X.T, strict=False))
    if kind == "pyarrow":
        pytest.importorskip("sklearn", "1.7", reason="GridSearchCV cannot index a pyarrow table either")
        arrow = pytest.importorskip("pyarrow")
        return arrow.table(columns), arrow.chunked_array([y])
    if kind == "polars":
        polars = pytest.importorskip("polars")
        return polars.DataFrame(columns), polars.Series(y)
    if kind == "pandas":
        return pd.DataFrame(columns, np.arange(len(y))[::-1]), pd.Series(y, np.arange(len(y))[::-1], "category")
    if kind == "memmap":
        np.save(folder / "X.npy", X)
        return np.load(folder / "X.npy", mmap_mode="r"), y
    return (X.tolist(), y.tolist()) if kind == "list" else (getattr(sp, kind)(X), y)


@pytest.mark.parametrize(
    "kind", ["pyarrow", "polars", "pandas", "memmap", "list", "coo_matrix", "csc_array", "dok_array"]
)
def test_the_container_changes_nothing(kind, tmp_path):
    X, y = blobs(60, 3, apart=1.0)
    y = y + 1  # to serve as weights too
    expected = SVCCV(Cs=[1, 10], cv=2, tol=1e-8).fit(X, y, sample_weight=y)
    rows, labels = contained(kind, X, y, tmp_path)
    found = clone(expected).fit(rows, labels, sample_weight=labels)
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert found.score(rows, labels) == expected.score(X, y)


def test_a_callable_kernel_takes_a_pyarrow_table(tmp_path):
    X, y = blobs()
    search = SVCCV(Cs=[1], cv=2, kernel=lambda A, B: rbf(np.asarray(A), np.asarray(B)))
    assert search.fit(*contained("pyarrow", X, y, tmp_path)).best_score_ == search.fit(X, y).best_score_


def test_a_scorer_gets_the_index_of_the_rows_and_targets(tmp_path):
    X, y = contained("pandas", *blobs(), tmp_path)
    common = {"cv": 3, "scoring": lambda model, X, y: sum(X.index * y.index)}
    theirs = GridSearchCV(SVC(), {"C": [1], "gamma": [1]}, **common).fit(X, y)
    assert_same_table(SVCCV(Cs=[1], gammas=[1], **common).fit(X, y), theirs)


@pytest.mark.parametrize("cv", [4, ShuffleSplit(4, random_state=0), TimeSeriesSplit(3), GroupKFold(3)], ids=str)
def test_regression_matches_a_grid_search_with_any_splitter(cv):
    X, y = wave()
    groups = np.arange(len(y)) % 7 if isinstance(cv, GroupKFold) else None
    common = {"cv": cv, "scoring": "neg_mean_absolute_error"}
    ours = SVRCV(Cs=CS, gammas=GAMMAS, epsilons=[0, 0.3], tol=1e-8, **common).fit(X, y, groups=groups)
    grid = {"C": CS, "gamma": GAMMAS, "epsilon": [0, 0.3]}
    assert_same_table(ours, GridSearchCV(SVR(tol=1e-8), grid, **common).fit(X, y, groups=groups))
    assert ours.score(X, y) == pytest.approx(-mean_absolute_error(y, ours.predict(X)))


def test_folds_may_repeat_rows_be_masks_or_lack_a_class():
    X, y = blobs(90, 3, apart=1.0)
    rows = np.arange(90)
    cv = [(np.random.default_rng(0).integers(60, size=70), rows[60:]), (y != 0, y != 2), (rows[20:], rows[:20])]
    ours = SVCCV(**SMALL | {"cv": iter(cv)}).fit(X, y)
    assert_same_table(ours, GridSearchCV(SVC(tol=1e-8), {"C": CS, "gamma": GAMMAS}, cv=cv).fit(X, y))


def test_several_metrics_and_probabilities():
    X, y = blobs(90, apart=1.0)
    common = {"scoring": ["roc_auc", "neg_log_loss"], "refit": "neg_log_loss"}
    model = {"probability": True, "random_state": 0, "class_weight": "balanced"}
    ours = SVCCV(**SMALL, **common, **model).fit(X, y)
    theirs = GridSearchCV(SVC(tol=1e-8, **model), {"C": CS, "gamma": GAMMAS}, cv=3, **common).fit(X, y)
    assert_same_table(ours, theirs)
    assert_array_equal(ours.predict_proba(X), theirs.predict_proba(X))
    assert ours.score(X, y) == theirs.score(X, y)
    assert not hasattr(SVCCV(), "predict_proba")


def test_refit_may_choose_or_be_off():
    X, y = blobs()
    search = SVCCV(**SMALL, refit=lambda results: 3).fit(X, y)
    assert (search.best_estimator_.C, search.best_estimator_.gamma) == (0.1, 1)
    search.set_params(refit=False).fit(X, y)
    assert search.best_score_ == search.cv_results_["mean_test_score"].max()
    assert not hasattr(search, "best_estimator_") and not hasattr(search, "predict")


def test_weights_reach_the_fits_and_the_scores():
    X, y = blobs(90, apart=0.7)
    weights = np.random.default_rng(0).integers(4, size=90)
    search = SVCCV(Cs=[1, 10], gammas=[1], cv=3, tol=1e-8).fit(X, y, weights)
    for fold, (train, test) in enumerate(StratifiedKFold(3).split(X, y)):
        predicted = SVC(C=10, gamma=1, tol=1e-8).fit(X[train], y[train], weights[train]).predict(X[test])
        expected = accuracy_score(y[test], predicted, sample_weight=weights[test])
        assert search.cv_results_[f"split{fold}_test_score"][1] == pytest.approx(expected)
    whole = SVC(**search.best_params_, tol=1e-8).fit(X, y, weights)
    assert_array_equal(search.decision_function(X), whole.decision_function(X))


@pytest.mark.parametrize("scoring", ["neg_max_error", lambda model, X, y: -np.abs(model.predict(X) - y).max()])
def test_a_scorer_that_takes_no_weights_gets_none(scoring):
    X, y = wave()
    search = SVRCV(**SMALL, epsilons=[0.1], scoring=scoring)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        assert search.fit(X, y, np.ones(len(y))).best_score_ == search.fit(X, y).best_score_


def test_the_preprocessor_never_sees_a_folds_test_rows():
    # Features that are chosen on all the rows make pure noise look learnable.
    X, y = np.random.default_rng(0).normal(size=(60, 3000)), np.arange(60) % 2
    select = SelectKBest(k=20)
    assert SVCCV(Cs=[1, 10], preprocessor=select).fit(X, y).best_score_ < 0.7
    assert not hasattr(select, "scores_")
    assert SVCCV(Cs=[1, 10]).fit(select.fit_transform(X, y), y).best_score_ > 0.85


def table_with_gaps():
    X, y = blobs(60, apart=1.0)
    frame = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 0, "up", "down")}, index=np.arange(60)[::-1])
    frame.loc[::7, "a"] = np.nan
    return frame, pd.Series(y, frame.index), make_column_transformer((SimpleImputer(), ["a"]), (OneHotEncoder(), ["b"]))


def texts():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    return [" ".join(f"w{k}" for k in rng.integers(20, size=6) + 5 * label) for label in y], y, TfidfVectorizer()


@pytest.mark.parametrize("make", [table_with_gaps, texts])
def test_a_preprocessor_takes_rows_of_any_kind(make):
    X, y, preprocessor = make()
    ours = SVCCV(**SMALL | {"gammas": ["scale", 1]}, preprocessor=preprocessor).fit(X, y)
    pipeline = Pipeline([("first", preprocessor), ("svm", SVC(tol=1e-8))])
    theirs = GridSearchCV(pipeline, {"svm__C": CS, "svm__gamma": ["scale", 1]}, cv=3).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_array_equal(ours.decision_function(X), theirs.decision_function(X))
    assert ours.score(X, y) == theirs.score(X, y)


@pytest.mark.parametrize("kernel", ["linear", "precomputed", RBF(0.5) + Linear(), rbf], ids=lambda k: type(k).__name__)
def test_a_kernel_without_gamma_searches_C_alone(kernel):
    X, y = blobs(60, 3, apart=1.0)
    X = rbf(X, X) if kernel == "precomputed" else X
    ours = SVCCV(Cs=CS, kernel=kernel, tol=1e-8).fit(X, y)
    assert_same_table(ours, GridSearchCV(SVC(kernel=kernel, tol=1e-8), {"C": CS}).fit(X, y))


def test_default_grids_follow_the_units_of_the_data():
    X, y = wave()
    plain = SVRCV(cv=3, tol=1e-6, race=False).fit(X, y)
    scaled = SVRCV(cv=3, tol=1e-3, race=False).fit(X / 50, 1000 * y)
    assert plain.best_score_ > 0.9
    assert_allclose(scaled.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"], atol=1e-3)
    standardised = SVCCV(preprocessor=StandardScaler(), cv=2).fit(1000 * X, y > 0)
    assert_allclose(standardised.gammas_, 4.0 ** np.arange(-3, 3) / 2)


def test_a_wild_target_does_not_spoil_the_default_grids():
    X, y = wave()
    search = SVRCV(gammas=[0.5], cv=3, scoring="neg_mean_absolute_error").fit(X, np.r_[1e6, y[1:]])
    assert mean_absolute_error(y, search.predict(X)) < 0.25


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_workers_do_not_change_the_result(backend, capsys):
    X, y = wave(500)
    search = SVRCV(Cs=CS, gammas=GAMMAS, epsilons=[0.1], n_jobs=1)
    alone = search.fit(X, y).cv_results_
    assert capsys.readouterr().err == ""
    with joblib.parallel_config(backend, n_jobs=2, inner_max_num_threads=2 if backend == "loky" else None):
        together = search.set_params(n_jobs=None, verbose=True).fit(X, y).cv_results_
    assert_array_equal(together["mean_test_score"], alone["mean_test_score"])
    assert "| 30/30" in capsys.readouterr().err.split("\r")[-1]


def threads_of(model, X, y):
    return model.n_jobs


@pytest.mark.parametrize(
    ("config", "n_jobs", "each"),
    [
        ({}, None, 4),
        ({}, 4, 2),
        ({"prefer": "threads"}, None, 4),
        ({"n_jobs": 1}, None, 1),
        ({"n_jobs": 1}, 6, 3),
        ({"backend": "threading", "n_jobs": 4}, None, 2),
        ({"backend": "loky", "n_jobs": 1}, None, 1),
    ],
)
def test_two_tasks_share_eight_cores(config, n_jobs, each, monkeypatch):
    monkeypatch.setattr("widemargin._native.threads._cores", lambda affinity: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    in_step = threading.Barrier(min(each, 2), timeout=60)  # so that neither task ends before the other's last fit

    def scorer(model, X, y):
        in_step.wait()
        return model.n_jobs

    with joblib.parallel_config(**config):
        assert SVCCV(**SMALL, n_jobs=n_jobs, scoring=scorer).fit(*blobs()).best_score_ == each


@pytest.mark.parametrize(("unfinished", "each"), [(9, 2), (4, 2), (2, 4), (1, 8)])
def test_the_last_tasks_take_over_the_threads(unfinished, each):
    assert _Threads(8, 4, set(range(unfinished))).share() == each


def test_a_loky_worker_uses_its_whole_share():
    search = SVCCV(**SMALL, scoring=lambda model, X, y: model.n_jobs / thread_count())
    with joblib.parallel_config("loky", n_jobs=2, inner_max_num_threads=2):
        assert search.fit(*blobs()).best_score_ == 1


def test_one_configured_job_is_one_thread_in_the_refit_too_but_not_afterwards(monkeypatch):
    seen, fit = set(), SVC._options
    monkeypatch.setattr(
        SVC, "_options", lambda svm, *args: seen.add((threading.get_ident(), svm.n_jobs)) or fit(svm, *args)
    )
    with joblib.parallel_config(n_jobs=1):
        search = SVCCV(**SMALL).fit(*blobs())
    assert seen == {(threading.get_ident(), 1)}
    assert search.best_estimator_.n_jobs is None


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_giving_up_stops_the_running_fits_and_keeps_the_last_result(error):
    search = SVCCV(**SMALL, n_jobs=2).fit(*blobs())
    before, both_running, scored = search.cv_results_, threading.Barrier(2), []

    def wait_for_the_other(X):
        if len(X) > 10:
            both_running.wait(60)
        return X

    def scorer(model, X, y):
        scored.append(model.gamma)
        if error is KeyboardInterrupt:
            signal.raise_signal(signal.SIGINT)
            return 0.0
        raise error

    # On noise, the first gamma is solved at once, and the second needs a fit that far outlasts it.
    X, y = blobs(20_000, d=10, apart=0)
    search.set_params(Cs=[1e4], gammas=[0, 0.1], cv=[(np.arange(10, len(y)), np.arange(10))], scoring=scorer)
    with pytest.raises(error):
        search.set_params(preprocessor=FunctionTransformer(wait_for_the_other)).fit(X, y)
    assert scored == [0]
    assert not any(frame_is_fitting(frame) for frame in sys._current_frames().values())
    assert search.cv_results_ is before


def frame_is_fitting(frame):
    return any(outer.f_globals.get("__name__") == "widemargin._qp.solver" for outer, _ in traceback.walk_stack(frame))


def test_fits_that_stop_early_give_one_warning():
    X, y = blobs(90, apart=0.5)
    with pytest.warns(ConvergenceWarning, match=r"of 18 fits ended before the optimum \(max_iter") as caught:
        search = SVCCV(**SMALL, max_iter=2, refit=False).fit(X, y)
    assert len(caught) == 1
    assert search.cv_results_["max_kkt_violation"].max() > 0.1


def test_a_candidate_that_cannot_be_fitted_ranks_last():
    X, y = blobs()
    X[:, 0] = 1e200
    X[::2, 0] = 0
    with pytest.warns(FitFailedWarning, match="3 of 6 fits failed.*overflows"):
        search = SVCCV(Cs=[1], gammas=["scale", 1], cv=3).fit(X, y)
    assert_array_equal(search.cv_results_["rank_test_score"], [2, 1])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"Cs": 10}, "'Cs' parameter of SVCCV must be None, or a non-empty list"),
        ({"Cs": []}, "'Cs' parameter"),
        ({"Cs": [1, -1]}, "each item is a number above 0"),
        ({"gammas": "scale"}, "'gammas' parameter"),
        ({"gammas": [1], "kernel": RBF(1.0)}, "has its own parameters"),
        ({"race": "yes"}, "'race' parameter"),
        ({"tol": 0}, "'tol' parameter of SVCCV"),
        ({"preprocessor": StandardScaler}, "a transformer"),
        ({"scoring": ["accuracy", "f1"]}, "refit must be one of"),
        ({"scoring": lambda model, X, y: np.nan}, "score of NaN"),
        ({"scoring": lambda model, X, y: "good"}, "must return a number"),
        ({"refit": lambda results: -1}, "must return the index"),
        ({"cv": []}, "no folds"),
        ({"cv": [([], [0, 1])]}, "no training rows"),
        ({"cv": KFold(2)}, "greater than one"),
        ({"kernel": "precomputed"}, "square"),
    ],
)
def test_bad_input_is_named(parameters, message):
    X, y = blobs()
    with pytest.raises(ValueError, match=message):
        SVCCV(**{"Cs": [1]} | parameters).fit(X, np.sort(y))


# Weights must equal repeated rows to 1e-7, which needs a tight tol and a gamma that does not follow the rows.
CHECKED = {"Cs": [1, 10], "gammas": [0.1], "cv": 2, "tol": 1e-10}


@parametrize_with_checks([SVCCV(**CHECKED), SVRCV(**CHECKED, epsilons=[0.1])])
def test_estimator_checks(estimator, check):
    check(estimator)
