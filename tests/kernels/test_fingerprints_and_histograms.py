"""Tanimoto, cosine, chi-squared and intersection kernels, as objects and by name."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import audit, gram, svc_scores
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import additive_chi2_kernel, chi2_kernel, cosine_similarity
from sklearn.utils import get_tags

import widemargin
from widemargin import SVC, SVCCV, SVR, SVRCV, OneClassSVM
from widemargin.kernels import RBF, Chi2, Cosine, Intersection, Laplacian, Linear, Tanimoto, check_gram

KERNELS = {
    "tanimoto": Tanimoto(),
    "cosine": Cosine(),
    "intersection": Intersection(),
    "chi2": Chi2(0.05),
    "laplacian": Laplacian(0.05),
}
names = pytest.mark.parametrize("name", KERNELS)
FORMS = [np.asarray, sp.csr_array]
# The second is so empty that dense rows are copied to sparse ones.
shapes = pytest.mark.parametrize(("d", "density"), [(13, 0.6), (150, 0.06)])


def counts(n, d=13, density=0.6, classes=2, seed=0):
    """The first two rows are all zeros."""
    random = np.random.default_rng(seed)
    X = random.integers(1, 6, (n, d)) * (random.random((n, d)) < density) * (np.arange(n) > 1)[:, None]
    scores = np.sqrt(X) @ random.normal(size=d) + random.normal(size=n)
    return X.astype(float), scores.argsort().argsort() * classes // n


@names
@shapes
def test_values_match_numpy(name, d, density):
    A, B = counts(53, d, density)[0] * 0.7, counts(131, d, density, seed=1)[0]
    for left in FORMS:
        for right in FORMS:
            assert_allclose(KERNELS[name](left(A), right(B)), gram(A, B, name, 0.05), rtol=1e-12)
    assert check_gram(KERNELS[name], B).passed and KERNELS[name].is_always_valid()


def test_values_match_other_libraries():
    X = counts(40)[0]
    assert_allclose(Chi2(0.3)(X), chi2_kernel(X, gamma=0.3), rtol=1e-12)
    assert_allclose(Cosine()(X - (X > 3) * 9), cosine_similarity(X - (X > 3) * 9), atol=1e-14)
    assert_allclose(Tanimoto()(X > 0), 1 - cdist(X > 0, X > 0, "jaccard"), atol=1e-15)
    assert_array_equal(Tanimoto()(X[:3])[0], [1, 1, 0])


@pytest.mark.parametrize("form", FORMS)
def test_large_counts_and_stored_zeros(form):
    X = counts(30)[0] + 1e9 * (np.arange(13) < 3)
    rows = sp.csr_array(X + 1)
    rows.data -= 1
    rows = rows if form is sp.csr_array else X
    kernel = Chi2(0.1) + Laplacian(0.1) * Chi2(0.2)
    expected = gram(X, X, "chi2", 0.1) + gram(X, X, "laplacian", 0.1) * gram(X, X, "chi2", 0.2)
    assert_allclose(kernel(rows), expected, rtol=1e-12)


@names
def test_a_fit_reaches_the_optimum_of_a_qp_solver(name):
    X, y = counts(80)
    model = SVC(kernel=name, gamma=0.05, tol=1e-8).fit(X, y)
    assert model.kernel_ == KERNELS[name]
    assert_allclose(model.decision_function(X), svc_scores(gram(X, X, name, 0.05), y), atol=1e-4)


@names
@shapes
def test_fits_in_float32_are_certified(name, d, density):
    X, y = counts(700, d, density, classes=3)
    K = gram(X, X, name, 0.05)
    for estimator, form in zip([SVC, SVC, SVR, OneClassSVM], FORMS * 2, strict=True):
        model = estimator(kernel=KERNELS[name]).fit(form(X), y)
        assert audit(model, X, y, K) <= 1e-3


@shapes
def test_a_combination_of_every_measure(d, density):
    X, y = counts(500, d, density)
    K = {name: gram(X, X, name, 0.05) for name in [*KERNELS, "rbf"]}
    kernel = Tanimoto() * Chi2(0.05) + 0.1 * Intersection() * Cosine() + RBF(0.05) + Laplacian(0.05)
    expected = K["tanimoto"] * K["chi2"] + 0.1 * K["intersection"] * K["cosine"] + K["rbf"] + K["laplacian"]
    for form in FORMS:
        assert_allclose(kernel(form(X)), expected, rtol=1e-12)
        model = SVC(kernel=kernel).fit(form(X), y)
        assert audit(model, X, y, expected) <= 1e-3
        assert_array_equal(model.predict(form(X)), model.decision_function(form(X)) > 0)


@shapes
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.int64, np.float32])
@pytest.mark.parametrize("name", ["tanimoto", "chi2", "rbf"])
def test_the_type_and_layout_of_bits_change_nothing(name, dtype, d, density):
    X, y = counts(60, d, density)
    bits = np.asfortranarray(X > 0, dtype)
    model, expected = SVC(kernel=name).fit(bits, y), SVC(kernel=name).fit(np.sign(X), y)
    assert_allclose(model.decision_function(bits), expected.decision_function(np.sign(X)), atol=1e-9)
    assert_array_equal(model.support_vectors_, expected.support_vectors_, strict=True)


def test_signed_bytes_keep_their_sign():
    X = (counts(20)[0] - 2).astype(np.int8)
    assert_allclose(Tanimoto()(X), gram(X, X, "tanimoto"))


def test_bytes_are_not_copied():
    bits = np.zeros((3000, 1024), bool)
    bits[:, 0], bits[::2, 1] = True, True
    tracemalloc.start()
    SVC(kernel="tanimoto", C=1e4).fit(bits, bits[:, 1]).predict(bits)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < bits.nbytes


@names
@pytest.mark.parametrize("form", FORMS)
def test_models_are_saved_and_converted(name, form, tmp_path):
    X, y = counts(60)
    X = form(X)
    model = SVC(kernel=name).fit(X, y)
    widemargin.save(model, tmp_path / "model.wm")
    stock = widemargin.to_sklearn(model)
    copies = widemargin.load(tmp_path / "model.wm"), pickle.loads(pickle.dumps(model)), widemargin.from_sklearn(stock)
    for copy in *copies, stock:
        assert_allclose(copy.decision_function(X), model.decision_function(X), atol=1e-10)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kernel", ["chi2", "intersection", Chi2(), Linear() + 2 * Intersection()], ids=repr)
def test_negative_values_are_refused(kernel, form):
    X, y = counts(30)
    model, bad = SVC(kernel=kernel).fit(form(X), y), form(X - 2.5 * np.eye(30, 13))
    calls = [
        lambda: model.fit(bad, y),
        lambda: model.predict(bad),
        lambda: model.decision_function(bad),
        lambda: model.kernel_(X, bad),
        lambda: SVCCV(kernel=kernel).fit(bad, y),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=r"Negative values .* has -2\.5"):
            call()
    assert get_tags(model).input_tags.positive_only and not get_tags(SVC(kernel="tanimoto")).input_tags.positive_only


@pytest.mark.parametrize("form", FORMS)
def test_scale_is_the_reciprocal_of_the_mean_distance_from_the_mean(form):
    X, y = counts(200, 400)
    mean = X.mean(axis=0, keepdims=True)
    distances = {"laplacian": cdist(X, mean, "cityblock"), "chi2": -additive_chi2_kernel(X, mean)}
    for name, distance in distances.items():
        assert SVC(kernel=name).fit(form(X), y).kernel_.gamma == pytest.approx(1 / distance.mean())
        assert SVC(kernel=name, gamma="auto").fit(form(X), y).kernel_.gamma == 1 / 400
        assert SVC(kernel=name).fit(form(0 * X), y).kernel_.gamma == 1


@pytest.mark.parametrize("search", [SVCCV, SVRCV])
@pytest.mark.parametrize("name", ["laplacian", "chi2", "tanimoto"])
def test_a_search_has_a_grid_about_the_kernel_s_own_scale(name, search):
    X, y = counts(40)
    tried = search(kernel=name, Cs=[1], cv=2).fit(X, y).cv_results_["params"]
    if name == "tanimoto":
        assert not any("gamma" in each for each in tried)
    else:
        scale = SVC(kernel=name).fit(X, y).kernel_.gamma
        assert {round(np.log2(each["gamma"] / scale), 6) for each in tried} >= {-6, -4, -2, 0, 2, 4}
