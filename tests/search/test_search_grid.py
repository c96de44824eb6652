"""`param_grid`, out-of-fold scores and growing grids, against GridSearchCV and cross_val_predict."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, KFold, RepeatedKFold, TimeSeriesSplit, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, SVCCV, SVR, SVRCV, load, save
from widemargin.kernels import RBF, Linear

GRID = {"C": [10, 0.1], "gamma": [0.1, 1]}
SMALL = {"Cs": GRID["C"], "gammas": GRID["gamma"], "cv": 3, "tol": 1e-8}


def assert_same_search(ours, theirs):
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert ours.best_params_ == theirs.best_params_
    for key, column in theirs.cv_results_.items():
        if key.startswith("param_"):
            assert ours.cv_results_[key].tolist() == column.tolist()
        elif "_test_" in key:
            assert_allclose(ours.cv_results_[key], column, atol=1e-6, err_msg=key)


@pytest.mark.parametrize("d", [2, 400], ids=["computed", "stored"])
@pytest.mark.parametrize("scoring", [None, "f1_macro"])
def test_other_parameters_are_searched_as_by_grid_search(d, scoring):
    X, y = blobs(70, 3, d=d, apart=1.0)
    X /= np.sqrt(d / 2)
    others = {"class_weight": [None, "balanced", {0: 5}], "kernel": ["poly", "rbf"], "degree": [2]}
    ours = SVCCV(**SMALL, param_grid=others, scoring=scoring).fit(X, y)
    theirs = GridSearchCV(SVC(tol=1e-8), GRID | others, cv=3, scoring=scoring).fit(X, y)
    assert_same_search(ours, theirs)
    assert_array_equal(ours.decision_function(X), theirs.decision_function(X))


def test_each_dict_of_a_list_has_its_own_grids():
    X, y = blobs(60, apart=1.0)
    grids = [
        {"kernel": ["linear"], "C": [1, 2], "epsilon": [0.1]},
        {"C": [3], "gamma": [0.5, "scale"], "epsilon": [0.2, 0]},
    ]
    ours = SVRCV(param_grid=grids, cv=3, tol=1e-8).fit(X, y)
    assert_same_search(ours, GridSearchCV(SVR(tol=1e-8), grids, cv=3).fit(X, y))
    assert (ours.Cs_, ours.gammas_) == ([1, 2, 3], [0.5, "scale"])


def test_a_kernel_without_gamma_is_fitted_once_for_each_C():
    search = SVCCV(**SMALL, param_grid={"kernel": ["linear", "rbf"]}).fit(*blobs())
    linear = [each for each in search.cv_results_["params"] if each["kernel"] == "linear"]
    assert linear == [{"C": C, "kernel": "linear"} for C in GRID["C"]]


def test_a_kernel_objects_parameters_are_searched_on_a_copy():
    X, y = blobs(60, apart=1.0)
    kernel, grid = RBF(1.0), {"kernel__gamma": [0.01, 30.0]}
    ours = SVCCV(Cs=[1], kernel=kernel, param_grid=grid, tol=1e-8).fit(X, y)
    assert kernel.gamma == 1
    assert_same_search(ours, GridSearchCV(SVC(kernel=kernel, tol=1e-8), {"C": [1]} | grid).fit(X, y))


def test_the_preprocessor_is_searched_on_a_copy_and_may_fail():
    X, y = blobs(30, d=40, apart=0.5)
    pca = PCA(svd_solver="full")
    grids = [{"preprocessor": [pca], "preprocessor__n_components": [1, 5, 25]}, {"preprocessor": ["passthrough"]}]
    with pytest.warns(FitFailedWarning, match="n_components=25"):
        ours = SVCCV(Cs=[1], gammas=[0.02], cv=3, param_grid=grids).fit(X, y)
    assert pca.n_components is None
    theirs = GridSearchCV(Pipeline([("preprocessor", None), ("svm", SVC(gamma=0.02))]), grids, cv=3)
    with pytest.warns((FitFailedWarning, UserWarning)):
        theirs.fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_array_equal(ours.decision_function(X), theirs.decision_function(X))


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("kernel", "'param_grid' parameter"),
        ({"svm__C": [1]}, "can search only.*'class_weight'"),
        ({"epsilon": [1]}, "can search only"),
        ({"cv": [2, 3]}, "can search only"),
        ({"C": [1]}, "Both Cs and param_grid"),
        ({"degree": [2, -1]}, "'degree' parameter"),
        ({"degree": []}, "non-empty"),
        ({"gamma": [-1]}, "'gammas' parameter"),
        ({"gamma": [1], "kernel": [Linear()]}, "has its own parameters"),
        ({"kernel__gamma": [1]}, "'rbf' has none"),
        ({"preprocessor__k": [1]}, "None has none"),
        ({"kernel": ["precomputed"]}, "takes another X"),
    ],
)
def test_a_bad_grid_is_named(grid, message):
    with pytest.raises(ValueError, match=message):
        SVCCV(Cs=[1], param_grid=grid).fit(*blobs())


def test_a_search_over_other_parameters_is_saved_whole():
    X, y = blobs(60, 3, apart=1.0)
    grids = [{"class_weight": [None, {0: 5}], "gamma": [1]}, {"kernel": [RBF(0.5) + Linear()]}]
    search = SVCCV(Cs=[1], param_grid=grids).fit(X, y)
    save(search, file := io.BytesIO())
    loaded = load(io.BytesIO(file.getvalue()))
    assert_same_search(loaded, search)
    assert_same_search(clone(loaded).fit(X, y), search)
    assert_array_equal(loaded.oof_scores_, search.oof_scores_)


@pytest.mark.parametrize("are_kept", [True, False], ids=["kept", "fitted again"])
@pytest.mark.parametrize("d", [2, 400], ids=["computed", "stored"])
@pytest.mark.parametrize(
    ("search", "classes"),
    [
        (SVCCV(), 2),
        (SVCCV(scoring="roc_auc", preprocessor=StandardScaler(), param_grid={"class_weight": [None, {0: 3}]}), 2),
        (SVCCV(), 4),
        (SVCCV(break_ties=True), 4),
        (SVRCV(epsilons=[0.1, 0.3]), 4),
    ],
)
def test_out_of_fold_scores_match_cross_val_predict(search, classes, d, are_kept, monkeypatch):
    if not are_kept:
        monkeypatch.setattr("widemargin._search.rounds._KEPT_NUMBERS", 0)
    X, y = blobs(60, classes, d=d, apart=1.0)
    cv = KFold(3, shuffle=True, random_state=0)
    search = clone(search).set_params(**SMALL | {"cv": cv, "gammas": [0.2 / d, 1 / d, 2 / d]}).fit(X, y)
    method = "predict" if isinstance(search, SVRCV) else "decision_function"
    assert_allclose(
        search.oof_scores_, cross_val_predict(search.best_estimator_, X, y, cv=cv, method=method), atol=1e-6
    )


def test_out_of_fold_scores_are_a_mean_over_the_folds_that_test_a_row():
    X, y = blobs(60, apart=1.0)
    search = SVRCV(Cs=[1], gammas=[1], epsilons=[0.1], tol=1e-8, refit=False)
    folds = list(RepeatedKFold(n_splits=3, n_repeats=2, random_state=0).split(X))
    halves = [cross_val_predict(SVR(gamma=1, tol=1e-8), X, y, cv=half) for half in (folds[:3], folds[3:])]
    assert_allclose(search.set_params(cv=folds).fit(X, y).oof_scores_, np.mean(halves, axis=0), atol=1e-6)
    assert_array_equal(np.isnan(search.set_params(cv=TimeSeriesSplit(3)).fit(X, y).oof_scores_), np.arange(60) < 15)


def nearness(**wanted):
    """A scorer that is best at the given parameters."""
    return lambda model, X, y: -sum(abs(np.log(getattr(model, name) / value)) for name, value in wanted.items())


@pytest.mark.parametrize(
    ("wanted", "low", "high"), [(10, -1, 3), (1e3, -1, 4), (1e4, -1, 5), (1e9, -1, 5), (0.1, -2, 3), (1e-9, -3, 3)]
)
def test_a_default_grid_grows_past_its_best_value_at_most_twice(wanted, low, high):
    search = SVCCV(gammas=[1], cv=2, scoring=nearness(C=wanted)).fit(*blobs(20))
    assert_allclose(search.Cs_, 10.0 ** np.arange(low, high + 1))
    assert search.best_params_["C"] == pytest.approx(np.clip(wanted, 1e-3, 1e5))


def test_given_grids_ties_and_a_polynomials_gamma_do_not_grow():
    X, y = blobs(20)
    assert SVCCV(Cs=[1, 10], gammas=[1], cv=2, scoring=nearness(C=1e9)).fit(X, y).Cs_ == [1, 10]
    assert len(SVCCV(cv=2, scoring=lambda *_: 1.0).fit(X, y).cv_results_["params"]) == 30
    assert len(SVCCV(Cs=[1], kernel="poly", cv=2, scoring=nearness(gamma=1e9)).fit(X, y).gammas_) == 3


def test_a_grown_grid_is_the_search_that_names_its_values():
    X = np.random.default_rng(0).uniform(-1, 1, (150, 1))
    y = np.sin(25 * X[:, 0])  # which needs the narrowest kernel of the default grid
    ours = SVRCV(epsilons=[0.01], Cs=[1, 10], cv=3, tol=1e-8).fit(X, y)
    assert_allclose(ours.gammas_, 4.0 ** np.arange(-3, 4) / X.var())
    grid = {"C": ours.Cs_, "gamma": ours.gammas_, "epsilon": [0.01]}
    assert_same_search(ours, GridSearchCV(SVR(tol=1e-8), grid, cv=3).fit(X, y))


def test_a_heat_map_shows_other_parameters():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    from widemargin.plot import heat_map

    grid = {"class_weight": [None, {0: 5}], "kernel": ["linear", "rbf"]}
    search = SVCCV(**SMALL, param_grid=grid).fit(*blobs(apart=1.0))
    table = heat_map(search, x="class_weight", y="kernel", ax=figure.subplots()).images[0].get_array()
    results = search.cv_results_
    chosen = [each["kernel"] == "linear" and each["class_weight"] == {0: 5} for each in results["params"]]
    assert table[0, 1] == results["mean_test_score"][chosen].max()
