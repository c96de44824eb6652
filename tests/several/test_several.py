"""The meta-estimators for several labels and targets, against scikit-learn's own around the same models."""

import copy
import io
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import audit, blobs, dense, rbf
from routes import assert_same_model, takes
from sklearn import config_context, multiclass, multioutput, svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import widemargin as wm
from widemargin import SVC, SVR, LinearSVC, LinearSVR, MultiOutputClassifier, MultiOutputRegressor, OneVsRestClassifier

X, CLASSES = blobs(90, 4, d=5, apart=0.7)
TARGETS = np.sin(X @ np.random.RandomState(0).randn(5, 6))
LABELS = (TARGETS > 0.3).astype(int)
WEIGHTS = np.arange(90) % 5
NEW = np.random.RandomState(1).randn(30, 5) + 1
EXACT = {"tol": 1e-10}
CLASSIFIERS = [
    SVC(**EXACT),
    SVC(kernel="linear", class_weight="balanced", **EXACT),
    SVC(probability=True, random_state=0, **EXACT),
    wm.NuSVC(nu=0.2, **EXACT),
    LinearSVC(tol=1e-13),
    LinearSVC(loss="hinge", class_weight="balanced", tol=1e-13),
    LinearSVC(penalty="l1", fit_intercept=False, tol=1e-13),
    LinearSVC(multi_class="crammer_singer", class_weight="balanced", tol=1e-13),  # unweighted, two models tie at zero
    make_pipeline(StandardScaler(), SVC(**EXACT)),
    make_pipeline(SelectKBest(k=2), SVC(**EXACT)),
    LogisticRegression(),
]
REGRESSORS = [SVR(**EXACT), wm.NuSVR(**EXACT), LinearSVR(tol=1e-13), make_pipeline(StandardScaler(), SVR(**EXACT))]


def stock_of(wrapper):
    return type(wrapper).__base__(**wrapper.get_params(deep=False))


def assert_same_answers(ours, theirs, rows=NEW):
    for method in ("predict", "decision_function", "predict_proba"):
        assert hasattr(ours, method) == hasattr(theirs, method)
        if hasattr(ours, method):
            found, expected = (getattr(model, method)(rows) for model in (ours, theirs))
            assert type(found) is type(expected)
            for part, whole in zip(*((a if isinstance(a, list) else [a]) for a in (found, expected)), strict=True):
                assert (part.shape, part.dtype) == (whole.shape, whole.dtype)
                assert_allclose(dense(part), dense(whole), atol=1e-4)


def assert_as_stock(wrapper, rows, y, new=NEW, **params):
    theirs = stock_of(wrapper).fit(rows, y, **params)
    assert_same_answers(wrapper.fit(rows, y, **params), theirs, new)
    assert vars(wrapper).keys() == vars(theirs).keys()
    for ours, other in zip(wrapper.estimators_, theirs.estimators_, strict=True):
        assert type(ours) is type(other)
        assert vars(ours).keys() == vars(other).keys()
        assert_same_answers(ours, other, new)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=str)
@pytest.mark.parametrize("y", [CLASSES, CLASSES % 2, LABELS, sp.csr_matrix(LABELS)], ids=["4", "2", "labels", "sparse"])
def test_one_vs_rest(model, y):
    assert_as_stock(OneVsRestClassifier(model), X, y)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=str)
def test_columns_with_any_number_of_classes(model):
    params = {} if hasattr(model, "steps") else {"sample_weight": WEIGHTS}
    assert_as_stock(MultiOutputClassifier(model), X, np.c_[LABELS[:, :2], CLASSES, 7 * (CLASSES % 3)], **params)


@pytest.mark.parametrize("model", REGRESSORS, ids=str)
def test_several_targets(model):
    params = {} if hasattr(model, "steps") else {"sample_weight": WEIGHTS}
    assert_as_stock(MultiOutputRegressor(model), X, TARGETS * 10.0 ** np.arange(-3, 3), **params)


@pytest.mark.parametrize("model", [SVC(**EXACT), SVC(kernel="linear", **EXACT), LinearSVC(tol=1e-13)], ids=str)
@pytest.mark.parametrize("form", [sp.csr_array, np.float32, lambda A: pd.DataFrame(A, columns=[*"abcde"])])
def test_forms_of_rows(model, form):
    assert_as_stock(OneVsRestClassifier(model), form(X), LABELS, form(NEW))


def test_given_kernels():
    assert_as_stock(OneVsRestClassifier(SVC(kernel="precomputed", **EXACT)), rbf(X, X), CLASSES, rbf(NEW, X))
    assert_as_stock(MultiOutputRegressor(SVR(kernel=rbf, **EXACT)), X, TARGETS)


@pytest.mark.parametrize("model", [SVC(**EXACT), LinearSVC(tol=1e-13)], ids=str)
def test_a_label_that_no_row_has(model):
    with pytest.warns(UserWarning, match="is present in all"):
        assert_as_stock(OneVsRestClassifier(model), X, np.c_[LABELS, np.zeros(90, int), np.ones(90, int)])
        # If that label comes first, the stock class takes every model's score for a probability.
        first = OneVsRestClassifier(model).fit(X, np.c_[np.zeros(90, int), LABELS])
    assert_array_equal(first.predict(NEW)[:, 1:], OneVsRestClassifier(model).fit(X, LABELS).predict(NEW))


def test_many_sparse_labels_share_their_sweeps_and_each_is_certified():
    A = sp.random(300, 4000, 0.01, "csr", random_state=0)
    Y = (A @ np.random.RandomState(0).randn(4000, 21) > 2).astype(int)
    with takes("problems_in_lanes"):
        model = OneVsRestClassifier(LinearSVC(class_weight={1: 3}, tol=1e-8)).fit(A, Y)
    for each, y in zip(model.estimators_, Y.T, strict=True):
        expected = svm.LinearSVC(class_weight={1: 3}, tol=1e-10, max_iter=10**5).fit(A, y)
        assert_allclose(each.coef_, expected.coef_, atol=1e-3)
        assert each.fit_status_ == 0


def test_labels_share_a_stored_kernel_whatever_the_threads():
    A = blobs(500, d=200)[0]
    Y = (np.sin(A[:, :6]) > 0).astype(int)
    with takes("stored_gram"):
        one, three = (OneVsRestClassifier(SVC(n_jobs=n)).fit(A, Y) for n in (1, 3))
    for each, other, y in zip(one.estimators_, three.estimators_, Y.T, strict=True):
        assert audit(each, A, y) <= each.tol
        assert_same_model(each, other)


def test_a_prediction_asks_for_each_kernel_value_once():
    asked = []
    model = MultiOutputRegressor(SVR(kernel=lambda A, B: asked.append(len(A) * len(B)) or rbf(A, B))).fit(X, TARGETS)
    asked.clear()
    model.predict(NEW)
    assert 0 < sum(asked) <= len(X) * len(NEW)


def test_batches_of_labels(monkeypatch):
    monkeypatch.setattr("widemargin._several.fitting._BATCH_ROWS", 1)
    monkeypatch.setattr("widemargin._several.prediction._HELD_SCORES", 500)
    assert_as_stock(MultiOutputClassifier(SVC(**EXACT)), X, np.c_[np.tile(LABELS, 3), CLASSES])


@pytest.mark.parametrize("model", [SVR(), LinearSVR()], ids=str)
def test_edits_of_the_models_take_effect(model):
    wrapper = MultiOutputRegressor(model).fit(X, TARGETS)

    def check():
        assert_allclose(wrapper.predict(NEW), np.column_stack([each.predict(NEW) for each in wrapper.estimators_]))

    check()
    wrapper.estimators_[0].intercept_ += 1
    check()
    wrapper.estimators_[1].fit(X[::-1] + 1, TARGETS[:, 0])
    check()
    wrapper.estimators_[2] = svm.SVR().fit(X, TARGETS[:, 0])
    check()
    del wrapper.estimators_[3]
    check()


@pytest.mark.parametrize(
    ("wrapper", "y"),
    [
        (OneVsRestClassifier(SVC(probability=True)), CLASSES),
        (OneVsRestClassifier(make_pipeline(StandardScaler(), LinearSVC())), LABELS),
        (MultiOutputClassifier(SVC()), np.c_[CLASSES, LABELS]),
        (MultiOutputRegressor(SVR()), TARGETS),
    ],
)
def test_saving_copying_and_converting(wrapper, y):
    wrapper.fit(X, y).predict(NEW)
    wm.save(wrapper, file := io.BytesIO())
    for other in (wm.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(wrapper)), copy.deepcopy(wrapper)):
        assert type(other) is type(wrapper)
        assert_same_answers(other, wrapper)
    if not hasattr(wrapper, "predict_proba"):
        stock = wm.to_sklearn(wrapper)
        assert b"widemargin" not in pickle.dumps(stock)
        assert_same_answers(stock, wrapper)
        assert type(wm.from_sklearn(stock)) is type(wrapper)
        assert_same_answers(wm.from_sklearn(stock), wrapper)


def test_weights_are_routed():
    with config_context(enable_metadata_routing=True):
        model = SVC(**EXACT).set_fit_request(sample_weight=True)
        assert_as_stock(OneVsRestClassifier(model), X, CLASSES, sample_weight=WEIGHTS)


def test_inside_a_search():
    ours, theirs = (
        GridSearchCV(cls(SVC(**EXACT)), {"estimator__C": [0.1, 10]}, cv=2).fit(X, LABELS).cv_results_
        for cls in (OneVsRestClassifier, multiclass.OneVsRestClassifier)
    )
    assert_array_equal(ours["mean_test_score"], theirs["mean_test_score"])


@pytest.mark.parametrize("model", [SVR, LinearSVR])
def test_errors_and_warnings(model):
    wrapper = MultiOutputRegressor(model())
    assert isinstance(wrapper, multioutput.MultiOutputRegressor)
    with pytest.raises(NotFittedError):
        wrapper.predict(X)
    before = wrapper.fit(X, TARGETS).predict(NEW)
    with pytest.raises(ValueError, match="NaN"):
        wrapper.fit(np.where(X > 2, np.nan, X), TARGETS)
    assert_array_equal(wrapper.predict(NEW), before)
    with pytest.raises(ValueError, match="expecting 5 features"):
        wrapper.predict(NEW[:, :4])
    with pytest.raises(ValueError, match="'C' parameter"):
        clone(wrapper).set_params(estimator__C=-1).fit(X, TARGETS)
    with pytest.warns(ConvergenceWarning):
        wrapper.set_params(estimator__max_iter=1).fit(X, TARGETS)
    assert all(each.fit_status_ == 1 for each in wrapper.estimators_)


@pytest.mark.filterwarnings("ignore:Label not", "ignore:invalid value encountered in cast")
@parametrize_with_checks([OneVsRestClassifier(SVC()), MultiOutputRegressor(LinearSVR(tol=1e-14))])
def test_estimator_checks(estimator, check):
    check(estimator)
