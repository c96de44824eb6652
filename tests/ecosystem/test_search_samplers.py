"""A sampler in a search's preprocessor, against GridSearchCV around imbalanced-learn's pipeline."""

import io
import sys

import numpy as np
import pytest
from imblearn import FunctionSampler
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import Pipeline, make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from imblearn.utils.testing import all_estimators
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from sklearn import config_context, pipeline
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, SVCCV, load, save, to_sklearn

SMALL = {"Cs": [0.1, 10], "gammas": [0.1, "scale"], "cv": 3, "tol": 1e-8, "scoring": "balanced_accuracy"}


def imbalanced(d=2):
    X, y = blobs(120, classes=4, d=d, apart=0)
    return (X + 1.5 * (y == 0)[:, None]) / np.sqrt(d), (y == 0) * 1


def reloaded(model):
    save(model, file := io.BytesIO())
    return load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("d", [2, 400], ids=["computed", "stored"])
@pytest.mark.parametrize(
    "preprocessor",
    [
        SMOTE(random_state=0),
        make_pipeline(StandardScaler(), SMOTE(random_state=0)),
        make_pipeline(RandomUnderSampler(random_state=0), StandardScaler()),
        pipeline.make_pipeline(StandardScaler(), RandomOverSampler(random_state=0)),
    ],
    ids=["alone", "last", "first", "in scikit-learn's pipeline"],
)
def test_a_sampler_changes_the_training_rows_alone(preprocessor, d):
    X, y = imbalanced(d)
    ours = SVCCV(**SMALL, preprocessor=preprocessor).fit(X, y)
    whole = Pipeline([*getattr(preprocessor, "steps", [("sampler", preprocessor)]), ("svm", SVC(tol=1e-8))])
    grid = {"svm__C": SMALL["Cs"], "svm__gamma": SMALL["gammas"]}
    theirs = GridSearchCV(whole, grid, cv=3, scoring=SMALL["scoring"]).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_array_equal(ours.decision_function(X), theirs.decision_function(X))
    assert ours.score(X, y) == theirs.score(X, y)
    expected = cross_val_predict(ours.best_estimator_, X, y, cv=3, method="decision_function")
    assert_allclose(ours.oof_scores_, expected, atol=1e-6)
    assert_allclose(to_sklearn(ours).decision_function(X), ours.decision_function(X), atol=1e-9)


def test_weights_follow_the_rows_that_a_sampler_keeps():
    X, y = imbalanced()
    weights, sampler = np.random.default_rng(0).uniform(0.1, 3, len(y)), RandomOverSampler(random_state=0)
    search = SVCCV(Cs=[1], gammas=[1], cv=3, tol=1e-8, preprocessor=sampler).fit(X, y, weights)
    for train, test in StratifiedKFold(3).split(X, y):
        rows = clone(sampler).fit_resample(train[:, None], y[train])[0][:, 0]
        model = SVC(gamma=1, tol=1e-8).fit(X[rows], y[rows], weights[rows])
        assert_allclose(search.oof_scores_[test], model.decision_function(X[test]), atol=1e-6)
    with pytest.raises(ValueError, match="SMOTE does not say which rows it kept"):
        search.set_params(preprocessor=SMOTE()).fit(X, y, weights)


def test_metadata_is_routed_to_a_step_before_a_sampler():
    X, y = imbalanced()
    weights = np.arange(len(y)) % 3
    with config_context(enable_metadata_routing=True):
        steps = make_pipeline(StandardScaler().set_fit_request(sample_weight="w"), SMOTE(random_state=0))
        search = SVCCV(Cs=[1], gammas=[1], preprocessor=steps).fit(X, y, w=weights)
    assert_allclose(search.best_estimator_[0].mean_, np.average(X, axis=0, weights=weights))


def test_a_search_with_a_sampler_is_saved_whole():
    X, y = imbalanced()
    steps = make_pipeline(StandardScaler(), SMOTE(random_state=0))
    grid = {"preprocessor__smote": [SMOTE(random_state=0), RandomOverSampler(random_state=0), "passthrough"]}
    search = SVCCV(**SMALL, preprocessor=steps, param_grid=grid).fit(X, y)
    loaded = reloaded(search)
    assert_array_equal(loaded.decision_function(X), search.decision_function(X))
    assert loaded.score(X, y) == search.score(X, y)
    assert_array_equal(clone(loaded).fit(X, y).oof_scores_, search.oof_scores_)


@pytest.mark.parametrize(("name", "kind"), all_estimators("sampler"))
def test_every_sampler_is_saved(name, kind):
    X, y = imbalanced()
    needs = {"SMOTENC": {"categorical_features": [0]}, "KMeansSMOTE": {"cluster_balance_threshold": 0.1}}
    X = np.rint(X) if name in ("SMOTEN", "SMOTENC") else X
    model = make_pipeline(kind(**needs.get(name, {})), SVC()).fit(X, y)
    loaded = reloaded(model)
    assert loaded[0].sampling_strategy_ == model[0].sampling_strategy_
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))


def test_a_samplers_own_function_is_refused():
    with pytest.raises(ValueError, match=r"cannot hold.*lambda"):
        reloaded(make_pipeline(FunctionSampler(func=lambda X, y: (X, y)), SVC()).fit(*imbalanced()))


def test_loading_without_imbalanced_learn_names_it(monkeypatch):
    save(make_pipeline(SMOTE(), SVC()).fit(*imbalanced()), file := io.BytesIO())
    monkeypatch.setitem(sys.modules, "imblearn.pipeline", None)
    with pytest.raises(ImportError, match="needs the module imblearn"):
        load(io.BytesIO(file.getvalue()))
