"""Each estimator is a subclass of its namesake, and runs none of its code."""

import inspect
import pydoc
import subprocess
import sys
from unittest import mock

import pytest
from numpy.testing import assert_array_equal
from reference import blobs, scores
from sklearn import svm
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.utils import estimator_html_repr, get_tags

import widemargin as wm

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"]
X, y = blobs(45, 3)


@pytest.mark.parametrize("name", NAMES)
def test_the_type_and_the_tags_are_the_namesake_s(name):
    ours, stock = getattr(wm, name)(), getattr(svm, name)()
    assert type(stock) in type(ours).__mro__
    assert [other for other in NAMES if isinstance(ours, getattr(svm, other))] == [name]
    assert get_tags(ours) == get_tags(stock)


@pytest.mark.parametrize("name", NAMES)
def test_nothing_comes_from_sklearn_svm(name):
    cls = getattr(wm, name)
    for attribute in dir(cls):
        owner = next(base for base in cls.__mro__ if attribute in vars(base))
        assert not owner.__module__.startswith("sklearn.svm"), attribute


@pytest.mark.parametrize("name", NAMES)
def test_tools_that_look_at_every_attribute(name):
    model = getattr(wm, name)()
    for each in model, clone(model).fit(X, y):
        assert name in estimator_html_repr(each)
        assert all(getattr(each, key) is value for key, value in vars(each).items())
    assert "predict" in dict(inspect.getmembers(type(model)))
    assert "max_time" in pydoc.render_doc(type(model))
    assert mock.create_autospec(type(model)).predict


def test_an_unfitted_model_has_no_fitted_attribute():
    for name in "n_support_", "probA_", "probB_", "coef_":
        assert not hasattr(wm.SVC(kernel="linear"), name)


def test_whatever_needs_the_stock_internals_is_told_to_convert():
    model = wm.SVC().fit(X, y)
    for call in lambda: model._gamma, lambda: model._decision_function(X), lambda: svm.SVC.decision_function(model, X):
        with pytest.raises(AttributeError, match="to_sklearn"):
            call()


@pytest.mark.parametrize("name", NAMES)
def test_conversion_and_the_patch_tell_the_two_apart(name):
    ours = getattr(wm, name)().fit(X, y)
    stock = wm.to_sklearn(ours)
    assert type(stock) is getattr(svm, name)
    for convert, model in (wm.from_sklearn, ours), (wm.to_sklearn, stock):
        with pytest.raises(TypeError, match="nothing to convert"):
            convert(model)
    with wm.patch_sklearn():
        assert_array_equal(scores(clone(ours).fit(X, y), X), scores(ours, X))


def test_conversion_leaves_the_other_kind_alone():
    both = VotingClassifier([("ours", wm.SVC(kernel="laplacian")), ("stock", svm.SVC())]).fit(X, y)
    converted = wm.from_sklearn(both)
    assert converted.estimators_[0] is both.estimators_[0]
    assert type(converted.estimators_[1]) is wm.SVC


def test_a_name_that_was_replaced_in_sklearn_svm_is_not_the_base():
    script = """
import sklearn.svm, widemargin
stock, sklearn.svm.SVC = sklearn.svm.SVC, None
assert type(widemargin.to_sklearn(widemargin.SVC().fit([[0], [1]], [0, 1]))) is stock
"""
    subprocess.run([sys.executable, "-c", script], check=True)
