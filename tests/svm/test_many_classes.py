"""One-vs-one with many small classes, whose pairs share kernel blocks and are voted on without all their scores."""

import tracemalloc
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from duals import COSTLY
from numpy.testing import assert_allclose, assert_array_equal
from reference import audit, blobs, rbf
from routes import assert_same_model, takes
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm


def uneven(classes=30, d=6):
    """Classes of 1 to 11 rows, and one that is too large to share a block."""
    random = np.random.RandomState(0)
    y = random.permutation(np.repeat(range(classes), [*random.randint(1, 12, classes - 1), 400]))
    return random.randn(classes, d)[y] + random.randn(len(y), d), y


@pytest.mark.parametrize("kernel", ["rbf", "linear", rbf], ids=["rbf", "linear", "callable"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array], ids=["dense", "sparse"])
def test_each_pair_is_the_binary_model_of_its_rows(kernel, form):
    X, y = uneven()
    form = np.asarray if callable(kernel) else form
    options = {"kernel": kernel, "gamma": 0.2, "tol": 1e-9}
    with takes("class_blocks"):
        scores = wm.SVC(decision_function_shape="ovo", **options).fit(form(X), y).decision_function(form(X))
    for output, pair in list(enumerate(combinations(range(30), 2)))[::7]:
        rows = np.isin(y, pair)
        assert_allclose(scores[:, output], -wm.SVC(**options).fit(X[rows], y[rows]).decision_function(X), atol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_predictions_are_the_vote_of_every_pair(kernel):
    X, y = uneven(d=2)
    queries = np.random.RandomState(1).randn(500, 2) * 2
    X, queries = (rbf(X, X), rbf(queries, X)) if kernel == "precomputed" else (X, queries)
    model = wm.SVC(kernel=kernel, class_weight="balanced", decision_function_shape="ovo").fit(X, y)
    first, second = np.triu_indices(30, 1)
    winners = np.where(model.decision_function(queries) > 0, first, second)
    votes = (winners[:, :, None] == np.arange(30)).sum(axis=1)
    assert ((votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1).any()
    assert_array_equal(model.predict(queries), votes.argmax(axis=1))
    assert_array_equal(model.set_params(decision_function_shape="ovr").decision_function(queries).round(), votes)


def test_a_kernel_value_serves_all_the_pairs_that_need_it():
    X, y = blobs(600, classes=100)
    with takes("class_blocks"):
        assert wm.SVC().fit(X, y).n_kernel_values_ <= len(X) ** 2


def embeddings(classes=12, each=70, apart=0.4):
    return blobs(classes * each, classes=classes, d=COSTLY, apart=apart)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian"])
@pytest.mark.parametrize(
    "model", [wm.SVC(C=10), wm.NuSVC(nu=0.1, tol=0.01), wm.SVC(probability=True, random_state=0)], ids=repr
)
def test_float32_values_between_classes_leave_a_certificate_that_float64_confirms(model, kernel):
    X, y = embeddings()
    with takes("float32_class_blocks"):
        one, three = (clone(model).set_params(kernel=kernel, gamma="auto", n_jobs=n).fit(X, y) for n in (1, 3))
    assert audit(one, X, y) <= one.tol
    assert_same_model(one, three)


@pytest.mark.parametrize("tol", [3e-4, 1e-4, 3e-5, 1e-5, 1e-9])
def test_a_pair_goes_on_to_float64_if_the_bound_is_near_its_tolerance(tol):
    X, y = embeddings()
    with takes() as route:
        model = wm.SVC(C=10, tol=tol).fit(X, y)
    assert audit(model, X, y) <= tol
    if tol == 1e-9:
        # A few tiles have shown that float32 is no use, so the others have not tried it.
        assert 0 < route.counts["float64"] < 10
        assert not route.counts["float32_class_blocks"]


def test_float32_values_whose_roundings_line_up_are_not_certified():
    """Every dot product between two classes loses its small terms in float32, and all of them with one sign."""
    y = np.repeat(range(9), 60)
    small = np.sqrt(2.0**-24 * (1 - 2.0**-10))
    X = np.c_[np.ones(len(y)), np.full((len(y), 110), small), np.eye(9)[y] / 50, blobs(len(y), d=60)[0] / 200]
    model = wm.SVC(kernel="poly", degree=8, gamma=1, C=1e3, tol=1e-4)
    with takes("float64"):
        model.fit(X, y)
    assert audit(model, X, y) <= model.tol


def test_a_callable_is_asked_for_no_value_twice():
    X, y = blobs(900, classes=3, apart=1)
    asked = []

    def kernel(A, B):
        asked.append(len(A) * len(B))
        return rbf(A, B)

    with takes("stored_columns"):
        wm.SVC(kernel=kernel, probability=True).fit(X, y)
    assert sum(asked) <= len(X) ** 2 + 100


@pytest.mark.parametrize("method", ["predict", "decision_function", "predict_proba"])
def test_prediction_does_not_hold_every_pairs_score(method):
    X, y = blobs(400, classes=100)
    model = wm.SVC(probability=True).fit(X, y)
    tracemalloc.start()
    getattr(model, method)(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * len(X) * model.intercept_.nbytes


def test_pairs_that_there_is_no_time_for_are_reported_and_can_be_finished():
    X, y = blobs(400, classes=100)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = wm.SVC(max_time=1e-9, warm_start=True, tol=1e-9).fit(X, y)
    assert (model.fit_status_, model.kkt_violation_) == (1, np.inf)
    model.set_params(max_time=None).fit(X, y)
    assert_allclose(model.intercept_, wm.SVC(tol=1e-9).fit(X, y).intercept_, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match=r"10001 classes.*at most 10000.*SVR"):
        wm.SVC().fit(np.zeros((10_001, 1)), np.arange(10_001))


@pytest.mark.parametrize("gamma", [1e-13, 3e-14])
@pytest.mark.parametrize("seed", [0, 15, 41])
def test_steps_do_not_chase_the_last_digit_of_the_gradient(seed, gamma):
    random = np.random.default_rng(seed)
    X = random.normal(size=(150, 700)) * random.uniform(0.7, 1.3, (150, 1))
    assert wm.SVC(C=0.01, gamma=gamma, max_iter=50_000).fit(X, random.integers(50, size=150)).fit_status_ == 0


@pytest.mark.parametrize(
    ("kernel", "rows"), [("rbf", 150), ("linear", 150), ("precomputed", 150), ("precomputed", 220)]
)
def test_classes_that_lie_apart_compute_few_values(kernel, rows):
    y = np.arange(8 * rows) % 8
    X = 30 * np.eye(8)[y] + np.random.default_rng(0).normal(size=(len(y), 8))
    given = rbf(X, X, 1e-3) if kernel == "precomputed" else X
    models = [wm.SVC(kernel=kernel, C=10, n_jobs=threads) for threads in (1, 3)]
    with takes("lazy_block", avoids=["class_blocks"]):
        assert_same_model(*(model.fit(given, y) for model in models))
    assert models[0].n_kernel_values_ < 28 * rows**2
    scores = models[0].set_params(decision_function_shape="ovo").decision_function(given)
    for column, pair in enumerate(combinations(range(8), 2)):
        margins = np.where(y == pair[0], 1, -1)[np.isin(y, pair)] * scores[np.isin(y, pair), column]
        assert margins.min() == pytest.approx(1, abs=1e-3)
