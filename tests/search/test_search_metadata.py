"""Metadata reaches the same parts of SVCCV and SVRCV as of GridSearchCV."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import blobs
from sklearn import config_context
from sklearn import svm as libsvm
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metadata_routing import get_routing_for_object

from widemargin import SVC, SVCCV, SVR, SVRCV, load, save

X, y = blobs(60, apart=0.7)
WEIGHTS, OTHER = np.random.default_rng(0).exponential(size=(2, 60))
GROUPS = np.arange(60) % 7


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def searches(preprocessor=None, fit=True, score=True, regression=True, **common):
    """Ours and its equal in GridSearchCV. `fit` and `score` are the requests for weights, or None to set none."""
    common = {"cv": 2} | common
    ours, svm = (SVRCV(epsilons=[0.1]), SVR()) if regression else (SVCCV(), SVC())
    ours.set_params(Cs=[1, 10], gammas=[0.5], tol=1e-9, preprocessor=preprocessor, **common)
    svm.set_params(gamma=0.5, tol=1e-9)
    if fit is not None:
        for model in (ours, svm):
            model.set_fit_request(sample_weight=fit).set_score_request(sample_weight=score)
    if preprocessor is None:
        return ours, GridSearchCV(svm, {"C": [1, 10]}, **common)
    return ours, GridSearchCV(Pipeline([("preprocessor", preprocessor), ("svm", svm)]), {"svm__C": [1, 10]}, **common)


def assert_agree(pair, fit, score):
    ours, theirs = (pickle.loads(pickle.dumps(clone(search).fit(X, y, **fit))) for search in pair)
    for key in theirs.cv_results_:
        if "_test_" in key:
            assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-6, err_msg=key)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)
    assert ours.score(X, y, **score) == pytest.approx(theirs.score(X, y, **score))


def weighted(name, request=True):
    return get_scorer(name).set_score_request(sample_weight=request)


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize(("fit", "score"), [(True, True), (True, False), (False, True), ("a", "b")])
def test_the_requests_of_the_search_are_those_of_its_svm(routing, fit, score, regression):
    params = {"a": WEIGHTS, "b": OTHER} if fit == "a" else {"sample_weight": WEIGHTS}
    scored = {True: params, False: {}, "b": {"b": OTHER}}[score]
    assert_agree(searches(None, fit, score, regression), params, scored)


def test_an_svm_requests_by_default_what_scikit_learns_does(routing):
    ours, theirs = (get_routing_for_object(model) for model in (SVC(), libsvm.SVC()))
    assert (ours.fit.requests, ours.score.requests) == (theirs.fit.requests, theirs.score.requests)


def test_a_saved_search_keeps_its_requests(routing, tmp_path):
    search = searches(None, "a", "b")[0].fit(X, y, a=WEIGHTS, b=OTHER)
    save(search, tmp_path / "search.wm")
    loaded = load(tmp_path / "search.wm")
    assert loaded.score(X, y, b=OTHER) == search.score(X, y, b=OTHER)
    assert loaded.fit(X, y, a=WEIGHTS, b=OTHER).best_score_ == search.best_score_


def cost(y, predicted, prices, power):
    return np.mean(prices * np.abs(y - predicted) ** power)


def test_each_scorer_gets_what_it_requests(routing):
    priced = make_scorer(cost).set_score_request(prices=True, power=True)
    scoring = {"plain": weighted("r2", False), "weighted": weighted("r2"), "cost": priced}
    params = {"sample_weight": WEIGHTS, "prices": OTHER.tolist(), "power": 3}
    assert_agree(searches(scoring=scoring, refit="weighted"), params, {"sample_weight": WEIGHTS})


class Shift(BaseEstimator):
    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def fit_transform(self, X, y=None, by=None):
        return self.fit(X).transform(X, by)

    def transform(self, X, by=None):
        return X if by is None else X + by[:, None]


def test_the_preprocessor_gets_what_it_requests(routing):
    scaler = make_pipeline(StandardScaler().set_fit_request(sample_weight="other"))
    params = {"sample_weight": WEIGHTS}
    assert_agree(searches(scaler, scoring=weighted("r2")), params | {"other": OTHER}, params)


def test_metadata_reaches_the_transform_of_test_rows(routing):
    pytest.importorskip("sklearn", "1.9", reason="an old GridSearchCV does not route through a pipeline's score")
    params = {"sample_weight": WEIGHTS, "by": GROUPS / 7}
    assert_agree(searches(Shift().set_transform_request(by=True)), params, params)


@pytest.mark.parametrize("inner", [2, GroupKFold(2)], ids=str)
def test_a_search_nests_in_a_pipeline_and_in_cross_validate(routing, inner):
    scaler = StandardScaler().set_fit_request(sample_weight=False)
    scoring = weighted("neg_mean_squared_error")
    outer = {"cv": GroupKFold(2), "scoring": scoring, "params": {"sample_weight": WEIGHTS, "groups": GROUPS}}
    ours, theirs = (
        cross_validate(make_pipeline(scaler, search), X, y, error_score="raise", **outer)
        for search in searches(cv=inner, scoring=scoring)
    )
    assert_allclose(ours["test_score"], theirs["test_score"], atol=1e-6)


@pytest.mark.parametrize(
    ("parameters", "params", "error"),
    [
        ({"preprocessor": Shift()}, {"by": WEIGHTS}, ValueError),
        ({}, {"groups": GROUPS}, TypeError),
        ({}, {"misspelt": WEIGHTS}, TypeError),
    ],
)
def test_metadata_with_no_clear_destination_is_refused(routing, parameters, params, error):
    for search in searches(**parameters):
        with pytest.raises(error, match=next(iter(params))):
            search.fit(X, y, **params)


@pytest.mark.parametrize("enabled", [False, True])
def test_weights_and_groups_need_no_request_and_may_be_positional(enabled):
    with config_context(enable_metadata_routing=True):
        theirs = searches(cv=GroupKFold(2))[1].fit(X, y, sample_weight=WEIGHTS, groups=GROUPS)
        expected = theirs.best_score_, theirs.score(X, y, sample_weight=WEIGHTS)
    with config_context(enable_metadata_routing=enabled):
        ours = searches(fit=None, cv=GroupKFold(2))[0].fit(X, y, WEIGHTS, GROUPS)
        assert_allclose((ours.best_score_, ours.score(X, y, WEIGHTS)), expected, atol=1e-6)


def test_without_routing_a_prefix_reaches_the_preprocessor():
    pair = searches(StandardScaler(), fit=None)
    assert_agree(pair, {"preprocessor__sample_weight": WEIGHTS}, {})
    with pytest.raises(TypeError, match=r"prices.*enable_metadata_routing"):
        pair[0].fit(X, y, prices=OTHER)


def test_without_routing_one_metric_that_takes_no_weights_leaves_the_others_theirs():
    alone = searches(fit=None)[0].fit(X, y, WEIGHTS)
    search = searches(fit=None, scoring={"r2": "r2", "zero": lambda model, X, y: 0}, refit="r2")[0]
    with pytest.warns(UserWarning, match="'zero' is unweighted"):
        assert search.fit(X, y, WEIGHTS).best_score_ == pytest.approx(alone.best_score_, abs=1e-12)
        assert search.score(X, y, WEIGHTS) == alone.score(X, y, WEIGHTS)
