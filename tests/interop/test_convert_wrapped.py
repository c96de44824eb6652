"""Conversion through meta-estimators."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import blobs, scores
from sklearn import config_context, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import widemargin as wm
from widemargin import kernels

X, y = blobs(45, 3, d=3)
WRAPPERS = {
    "calibrated": lambda lib: make_pipeline(StandardScaler(), CalibratedClassifierCV(lib.SVC(), cv=2)),
    "frozen": lambda lib: CalibratedClassifierCV(FrozenEstimator(lib.SVC().fit(X, y)), cv=2),
    "bagging": lambda lib: BaggingClassifier(make_pipeline(StandardScaler(), lib.SVC()), 2, random_state=0),
    "search": lambda lib: GridSearchCV(Pipeline([("m", lib.SVC())]), {"m": [lib.SVC(C=2), lib.NuSVC()]}, cv=2),
    "one-vs-rest": lambda lib: OneVsRestClassifier(lib.SVC()),
    "stacking": lambda lib: StackingClassifier([("a", lib.SVC()), ("b", lib.NuSVC())], lib.SVC(), cv=2),
    "voting": lambda lib: VotingRegressor([("a", lib.SVR()), ("b", lib.NuSVR())]),
    "selection": lambda lib: RFE(lib.SVC(kernel="linear"), n_features_to_select=2),
    "targets": lambda lib: TransformedTargetRegressor(lib.SVR(), transformer=StandardScaler()),
}


def outputs(model):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else scores(model, X)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("home, convert, name", [(wm, wm.to_sklearn, b"widemargin"), (svm, wm.from_sklearn, b"n.svm")])
def test_every_svm_is_converted_and_the_original_is_kept(wrapper, home, convert, name):
    model = WRAPPERS[wrapper](home).fit(X, y)
    before = pickle.dumps(model).count(name)
    converted = convert(model)
    assert isinstance(converted, type(model))
    assert name not in pickle.dumps(converted)
    assert pickle.dumps(model).count(name) == before > 0
    assert_allclose(outputs(converted), outputs(model), atol=1e-8)
    assert_allclose(outputs(clone(converted).fit(X, y)), outputs(model), atol=0.02)


def test_other_parts_are_shared_and_need_not_pickle():
    model = make_pipeline(FunctionTransformer(lambda X: 2 * X), wm.SVC()).fit(X, y)
    stock = wm.to_sklearn(model)
    assert stock[0] is model[0] and type(stock[1]) is svm.SVC


def test_one_svm_in_two_places_stays_one():
    stock = wm.to_sklearn(WRAPPERS["stacking"](wm).fit(X, y))
    assert stock.named_estimators_.a is stock.estimators_[0]


@pytest.mark.parametrize(
    "template",
    [
        wm.SVC(kernel=kernels.Polynomial(2, 0.5, 3)),
        wm.SVCCV(Cs=[1], gammas=[1], cv=2),
        wm.SVCCV(Cs=[1], gammas=[1], cv=2, preprocessor=RFE(wm.SVC(kernel="linear"))),
    ],
)
def test_kernel_objects_and_searches_leave_no_trace_in_a_template(template):
    model = OneVsRestClassifier(template).fit(X, y)
    stock = wm.to_sklearn(model)
    assert b"widemargin" not in pickle.dumps(stock)
    assert_allclose(outputs(stock), outputs(model), atol=1e-8)
    assert clone(stock).fit(X, y).score(X, y) > 0.6


def test_requests_for_metadata_carry_over():
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(wm.SVC().set_fit_request(sample_weight=True)).fit(X, y)
        stock = wm.to_sklearn(model)
        assert b"widemargin" not in pickle.dumps(stock)
        assert_allclose(np.abs(stock.fit(X, y, sample_weight=np.full(45, 0.01))[0].dual_coef_).max(), 0.01)


def test_what_would_still_need_widemargin_is_refused():
    hidden = wm.SVR().fit(X, y)
    for model, part in [
        (StackingClassifier([("a", wm.SVC())], wm.SubgradientSVC(), cv=2), "SubgradientSVC"),
        (GridSearchCV(wm.SVC(), {"kernel": [kernels.RBF()]}, cv=2), "RBF"),
        (make_pipeline(FunctionTransformer(lambda X: hidden.predict(X)[:, None]), wm.SVC()), "SVR"),
    ]:
        with pytest.raises(TypeError, match=f"holds {part}"):
            wm.to_sklearn(model.fit(X, y))


def test_a_model_with_nothing_to_convert_is_refused():
    for convert, other in (wm.to_sklearn, svm), (wm.from_sklearn, wm):
        with pytest.raises(TypeError, match="nothing to convert"):
            convert(make_pipeline(other.SVC()).fit(X, y))
    with pytest.raises(NotFittedError):
        wm.to_sklearn(OneVsRestClassifier(wm.SVC()))
