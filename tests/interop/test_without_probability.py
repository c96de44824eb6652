"""A simulation of scikit-learn 1.11, which removes `probability`, with its private arguments and attributes too."""

import inspect
import re
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, scores
from sklearn import svm
from sklearn.pipeline import make_pipeline
from sklearn.svm import _base

import widemargin as wm

GONE = {"probability": False, "random_seed": 0, "probA": np.empty(0), "probB": np.empty(0)}
X, y = blobs(45, 3)


def without_parameters(function, returns_sigmoids=True):
    whole = inspect.signature(function)
    left = whole.replace(parameters=[each for name, each in whole.parameters.items() if name not in GONE])

    def call(*args, **named):
        gone = {name: value for name, value in GONE.items() if name in whole.parameters}
        result = function(**left.bind(*args, **named).arguments, **gone)
        return result[:5] + result[7:] if isinstance(result, tuple) and not returns_sigmoids else result

    call.__signature__ = left
    return call


@pytest.fixture(autouse=True, params=[False, True], ids=["fewer results", "the same results"])
def simulation(monkeypatch, request):
    for name in "libsvm", "libsvm_sparse":
        kept = {key: f for key, f in vars(getattr(_base, name)).items() if re.fullmatch(r"[a-z]\w+(?<!_proba)", key)}
        functions = {key: without_parameters(f, request.param) for key, f in kept.items() if inspect.isroutine(f)}
        monkeypatch.setattr(_base, name, SimpleNamespace(**functions))
    for name in filter(re.compile("_(dense|sparse)_(fit|predict|decision_function)$").match, dir(_base.BaseLibSVM)):
        source = inspect.getsource(getattr(_base.BaseLibSVM, name))
        if request.param and name.endswith("fit"):
            source = re.sub(r"self\._prob[AB]", "_", source)
        source = re.sub(r"(?m)^(.*self\.\w*prob.*| {12}random_seed(=\w+)?,)\n", "", source)
        exec(f"class BaseLibSVM:\n{source}", vars(_base), made := {})
        monkeypatch.setattr(_base.BaseLibSVM, name, getattr(made["BaseLibSVM"], name))
    for name in "predict_proba", "predict_log_proba":
        monkeypatch.delattr(_base.BaseSVC, name)
    monkeypatch.setattr(svm.SVC, "__init__", without_parameters(svm.SVC.__init__))


@pytest.mark.filterwarnings("ignore:.*probability:FutureWarning")
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_the_patch_and_the_conversions_work(name, container):
    rows = container(X)
    ours, stock = (getattr(home, name)(tol=1e-9).fit(rows, y) for home in (wm, svm))
    assert "probability" not in stock.get_params() and not hasattr(stock, "_probA")
    with wm.patch_sklearn():
        patched = getattr(svm, name)(tol=1e-9).fit(rows, y)
        assert_allclose(patched.predict(rows), ours.predict(rows), atol=1e-9)
    assert_array_equal(patched.n_iter_, ours.n_iter_)
    del stock.probability
    for model in patched, wm.to_sklearn(ours), wm.from_sklearn(stock):
        assert_allclose(scores(model, rows), scores(stock, rows), atol=1e-5)


@pytest.mark.parametrize("name", ["LinearSVC", "LinearSVR"])
def test_the_linear_models_are_still_patched_and_converted(name):
    ours = getattr(wm, name)(max_iter=1000).fit(X, y)
    with wm.patch_sklearn():
        patched = getattr(svm, name)().fit(X, y)
    for model in patched, wm.to_sklearn(ours), wm.from_sklearn(patched):
        assert_array_equal(model.coef_, ours.coef_)


def test_predict_proba_is_never_lost_in_silence():
    model = make_pipeline(wm.SVC(probability=True)).fit(X, y)
    with pytest.raises(TypeError, match="predict_proba would be lost"):
        wm.to_sklearn(model)
    assert_array_equal(wm.to_sklearn(model.set_params(svc__probability=False)).predict(X), model.predict(X))


def test_a_model_from_an_older_version_keeps_its_probabilities():
    ours = wm.SVC(probability=True).fit(X, y)
    expected = ours.predict_proba(X)
    old = wm.to_sklearn(ours.set_params(probability=False))
    old.probability = True
    assert_array_equal(wm.from_sklearn(old).predict_proba(X), expected)
