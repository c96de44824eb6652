import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, rbf, scores, svc_scores

import widemargin as wm

MODELS = [wm.SVC, wm.NuSVC, wm.SVR, wm.NuSVR, wm.OneClassSVM]


@pytest.mark.parametrize("kernel", ["rbf", "precomputed", rbf], ids=["rbf", "precomputed", "callable"])
@pytest.mark.parametrize("weight", [0, -1])
def test_rows_without_weight_are_left_out(kernel, weight):
    X, y = blobs()
    K = rbf(X, X)
    given = K if kernel == "precomputed" else X
    model = wm.SVC(kernel=kernel, gamma=0.5, tol=1e-8).fit(given, y, np.where(np.arange(60) < 10, weight, 1))
    assert model.support_.min() >= 10
    assert_allclose(scores(model, given[10:]), svc_scores(K[10:, 10:], y[10:]), atol=1e-5)


@pytest.mark.parametrize("cls", MODELS)
def test_integer_weights_equal_repeated_rows(cls):
    X, y = blobs(60, classes=3)
    weights = np.random.RandomState(1).randint(0, 4, 60)
    weighted = cls(gamma=0.5, tol=1e-9).fit(X, y, sample_weight=weights)
    repeated = cls(gamma=0.5, tol=1e-9).fit(X.repeat(weights, 0), y.repeat(weights))
    assert_allclose(scores(weighted, X), scores(repeated, X), atol=1e-6)
    assert_array_equal(X[weighted.support_], weighted.support_vectors_)


@pytest.mark.parametrize("cls", [wm.SVC, wm.NuSVC])
@pytest.mark.parametrize("absent", [[0], [3], [0, 2]])
@pytest.mark.parametrize("by", ["row", "class"])
def test_a_class_of_weight_zero_stays_but_is_never_predicted(cls, absent, by):
    X, y = blobs(60, classes=4, apart=8)
    kept = ~np.isin(y, absent)
    model = cls(probability=True, class_weight=dict.fromkeys(absent, 0) if by == "class" else None)
    model.fit(X, y, sample_weight=kept if by == "row" else None)
    assert_array_equal(model.classes_, range(4))
    assert model.decision_function(X).shape == (60, 4)
    assert not model.predict_proba(X)[:, absent].any()
    for break_ties in (False, True):
        predicted = model.set_params(break_ties=break_ties).predict(X)
        assert_array_equal(predicted[kept], y[kept])
        assert not np.isin(predicted, absent).any()


@pytest.mark.parametrize("model", [wm.SVC(tol=1e-9), wm.NuSVC(nu=0.2, tol=1e-9)])
@pytest.mark.parametrize("class_weight, factors", [({1: 4}, [1, 4]), ("balanced", [60 / 80, 60 / 40])])
def test_class_weights_multiply_sample_weights(model, class_weight, factors):
    X, y = blobs(classes=3)
    y, weights = (y == 2) * 1, np.linspace(0.5, 2, 60)
    by_class = scores(model.set_params(class_weight=class_weight).fit(X, y, weights), X)
    assert_array_equal(model.class_weight_, factors)
    by_row = scores(model.set_params(class_weight=None).fit(X, y, weights * np.take(factors, y)), X)
    assert_allclose(by_class, by_row, atol=1e-6)


@pytest.mark.parametrize("cls", MODELS)
@pytest.mark.parametrize(
    "weights, cause",
    [
        (np.r_[np.nan, np.ones(59)], "sample_weight contains NaN"),
        (np.r_[np.inf, np.ones(59)], "sample_weight contains infinity"),
        (np.ones(59), r"sample_weight must have shape \(60,\)"),
        (np.zeros(60), "zero or negative weights"),
    ],
)
def test_bad_weights_are_refused(cls, weights, cause):
    with pytest.raises(ValueError, match=cause):
        cls().fit(*blobs(), sample_weight=weights)
