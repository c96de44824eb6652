"""scikit-learn's common checks, and the contract of the fitted attributes."""

import copy
import pickle
import pickletools

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, dense, scores
from sklearn import svm
from sklearn.utils import estimator_checks

import widemargin as wm

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
EQUIVALENCE = ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"]


def expected_failures(estimator):
    """A subset of those that scikit-learn lists for its own classes."""
    failures = dict.fromkeys(EQUIVALENCE, "gamma='scale' ignores the weights, and tol is looser than the check")
    if isinstance(estimator, wm.NuSVC):
        failures["check_class_weight_classifiers"] = "nu=0.5 is infeasible with class weights of 1000 and 0.0001"
    return failures


@estimator_checks.parametrize_with_checks(
    [getattr(wm, name)() for name in NAMES], expected_failed_checks=expected_failures
)
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("check", EQUIVALENCE)
@pytest.mark.parametrize("name", NAMES)
def test_weights_equal_repeats_given_a_numeric_gamma(name, check):
    estimator = getattr(wm, name)(gamma=0.1, tol=1e-12, **({"nu": 0.2} if name == "NuSVC" else {}))
    getattr(estimator_checks, check)(name, estimator)


@pytest.mark.parametrize("name", NAMES)
def test_feature_names_are_checked(name):
    estimator_checks.check_dataframe_column_names_consistency(name, getattr(wm, name)())


@pytest.mark.parametrize("name", NAMES)
def test_every_stock_parameter_is_taken_with_its_default(name):
    stock, ours = getattr(svm, name)().get_params(), getattr(wm, name)().get_params()
    if "probability" in stock:
        stock["probability"] = False
    assert stock.items() <= ours.items()
    assert set(ours) - set(stock) - {"probability"} == {"max_time", "n_jobs", "warm_start"}


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", NAMES)
def test_fitted_attributes_have_the_stock_form(name, classes, container):
    X, y = blobs(48, classes, d=3)
    X = container(X.astype(np.float32))
    stock, ours = (getattr(home, name)(tol=1e-9).fit(X, y) for home in (svm, wm))
    for attribute in (each for each in vars(stock) if each.endswith("_") and not each.startswith("_")):
        theirs, mine = getattr(stock, attribute), getattr(ours, attribute)
        assert type(mine) is type(theirs), attribute
        assert getattr(mine, "dtype", None) == getattr(theirs, "dtype", None), attribute
        assert np.shape(mine) == np.shape(theirs), attribute
        if attribute != "n_iter_":
            assert_allclose(dense(mine), dense(theirs), atol=1e-3, err_msg=attribute)
    assert ours.n_support_.dtype == np.int32 and ours.n_support_.sum() == len(ours.support_)
    assert_allclose(scores(ours, X), scores(stock, X), atol=1e-4)


def test_coef_exists_only_for_a_fitted_linear_model_and_is_read_only():
    X, y = blobs(classes=3)
    assert not hasattr(wm.SVC(kernel="linear"), "coef_")
    assert not hasattr(wm.SVC().fit(X, y), "coef_")
    model = wm.SVC(kernel="linear", decision_function_shape="ovo").fit(X, y)
    assert_allclose(X @ model.coef_.T + model.intercept_, model.decision_function(X), atol=1e-12)
    with pytest.raises(ValueError, match="read-only"):
        model.coef_[0, 0] = 0


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_change_to_a_fitted_array_is_never_ignored(container):
    X, y = blobs()
    model = wm.SVR().fit(container(X), y)
    before = model.predict(X) - model.intercept_
    with pytest.raises(ValueError, match="read-only"):
        model.dual_coef_ *= 2
    model.dual_coef_ = model.dual_coef_ * 2
    model.intercept_[0] = 5
    assert_allclose(model.predict(X), 2 * before + 5)
    model.dual_coef_ = model.dual_coef_[:, 1:]
    with pytest.raises(ValueError, match="internal representation of SVR was altered"):
        model.predict(X)


def test_coef_keeps_its_digits_far_from_the_origin():
    X, y = blobs(classes=3)
    X = np.round(X * 16) / 16
    near, far = (wm.SVC(kernel="linear", tol=1e-8).fit(X + shift, y).coef_ for shift in (0, 2.0**40))
    assert_allclose(far, near, atol=1e-6)


def test_a_failed_fit_leaves_the_model_as_it_was():
    X, y = blobs()
    model = wm.NuSVC().fit(X, y)
    before = model.decision_function(X)
    with pytest.raises(ValueError, match="infeasible"):
        model.fit(np.c_[X, X], np.where(np.arange(60) < 3, "a", "b"))
    assert_array_equal(model.classes_, [0, 1])
    assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize(
    "parameter", [{"C": 0}, {"gamma": "big"}, {"kernel": "cubic"}, {"tol": 0}, {"n_jobs": 0}, {"degree": 2.5}]
)
def test_a_bad_parameter_is_named(parameter):
    with pytest.raises(ValueError, match=f"'{next(iter(parameter))}' parameter of SVC must be"):
        wm.SVC(**parameter).fit(*blobs())


@pytest.mark.parametrize("name", NAMES)
def test_a_used_model_pickles_as_plain_arrays(name):
    X, y = blobs(classes=3)
    model = getattr(wm, name)().fit(X, y)
    unused = pickle.dumps(model, protocol=4)
    expected = scores(model, X)
    assert pickle.dumps(model, protocol=4) == unused
    assert not any("_widemargin" in str(argument) for _, argument, _ in pickletools.genops(unused))
    for twin in pickle.loads(unused), copy.deepcopy(model):
        assert_array_equal(scores(twin, X), expected)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_memory_mapped_model_predicts(container, tmp_path):
    X, y = blobs(classes=3)
    model = wm.SVC(probability=True).fit(container(X), y)
    joblib.dump(model, tmp_path / "model")
    assert_array_equal(joblib.load(tmp_path / "model", mmap_mode="r").predict_proba(X), model.predict_proba(X))


def test_a_users_subclass_keeps_the_constructor_that_it_inherits():
    class Scaled(wm.SVC):
        def __init__(self, factor=2.0):
            super().__init__(C=factor)
            self.factor = factor

    class Annotated(Scaled):
        note: str = "no parameter"

    assert (Annotated(3.0).get_params(), Annotated(3.0).C) == ({"factor": 3.0}, 3.0)
