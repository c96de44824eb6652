"""Answers do not depend on the units of the scores, the targets or the columns."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, linear_optimum, rbf, scores
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm
from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM


def smooth(n, seed=0):
    X = np.random.RandomState(seed).randn(n, 3)
    return X, np.sin(X[:, 0]) + X[:, 1] / 2


def assert_close_beside_their_spread(found, wanted, share=0.01):
    assert np.abs(found - wanted).max() <= share * np.subtract(*np.quantile(wanted, [0.9, 0.1]))


class TestTolerance:
    @pytest.mark.parametrize("n", [200, 1000])
    @pytest.mark.parametrize("nu", [0.05, 0.5])
    @pytest.mark.parametrize("width", [1, 1e-2, 1e-3])
    def test_one_class_flags_about_nu_of_a_tight_cluster(self, width, nu, n):
        X = np.random.RandomState(0).randn(n, 2) * width + [48.9, 2.3]
        assert nu - 0.03 < (OneClassSVM(nu=nu).fit_predict(X) < 0).mean() <= nu

    @pytest.mark.parametrize("n", [150, 600])
    @pytest.mark.parametrize(
        "model", [SVC(C=1e-5), SVC(gamma=1e-6), SVC(C=1e-6, kernel="linear"), NuSVC(nu=0.4, gamma=1e-4)], ids=repr
    )
    def test_small_scores_of_a_classifier_are_as_accurate_as_large_ones(self, model, n):
        X, y = blobs(n, classes=5, d=3, apart=0.5)
        tight = clone(model).set_params(tol=1e-7).fit(X, y == 0)
        assert_close_beside_their_spread(scores(model.fit(X, y == 0), X), scores(tight, X))
        assert model.kkt_violation_ <= model.tol_ <= model.tol

    @pytest.mark.parametrize("n", [100, 500])
    @pytest.mark.parametrize("outliers", [0.01, 0.1])
    @pytest.mark.parametrize(
        "model", [SVR(C=1e-4, epsilon=1e-6), NuSVR(C=1e-4), SVR(C=1e-4, epsilon=0, kernel="linear")]
    )
    def test_outlying_targets_do_not_loosen_tol_for_the_others(self, model, outliers, n):
        X, y = smooth(n)
        y = np.where(np.arange(n) < outliers * n, 999.0, 1e-4 * y)
        tight = clone(model).set_params(tol=1e-9).fit(X, y)
        assert_close_beside_their_spread(model.fit(X, y).predict(X), tight.predict(X))

    @pytest.mark.parametrize("n", [100, 500])
    @pytest.mark.parametrize("unit", [1e9, 1e15])
    @pytest.mark.parametrize("kernel", ["linear", "rbf"])
    def test_huge_targets_are_certified_in_their_own_unit(self, kernel, unit, n):
        X, y = smooth(n)
        huge = SVR(kernel=kernel, C=100 * unit, epsilon=0.1 * unit).fit(X, y * unit)
        assert huge.kkt_violation_ <= huge.tol_ < 1e-9 * unit
        assert_allclose(huge.predict(X) / unit, SVR(kernel=kernel, C=100, tol=1e-8).fit(X, y).predict(X), atol=1e-6)

    @pytest.mark.parametrize("n", [20, 500])
    @pytest.mark.parametrize("estimator", [SVC, SVR, NuSVR, OneClassSVM])
    def test_scores_that_are_all_equal_ask_for_no_more_than_float64_has(self, estimator, n):
        assert estimator().fit(np.ones((n, 2)), np.arange(n) % 3).fit_status_ == 0

    def test_ordinary_scores_keep_tol_as_it_is(self):
        X, y = blobs(300)
        assert [model().fit(X, y).tol_ for model in (SVC, OneClassSVM)] == [1e-3, 1e-3]
        assert SVC(gamma=1e3).fit(X, y).tol_ > 1e-4  # every row is on its margin, so the scores of a class are equal


class TestBias:
    @pytest.mark.parametrize("sizes", [(20, 9), (27, 13), (41, 5), (55, 33), (97, 21), (433, 77)])
    def test_with_every_row_at_its_bound_it_is_the_middle_of_its_interval(self, sizes):
        y = np.repeat([0, 1], sizes)
        X = np.random.RandomState(0).randn(len(y), 4) + 2 * y[:, None]
        model = SVC(C=1e-4, gamma=0.125, class_weight="balanced").fit(X, y)
        b = (2 * y - 1) * 1e-4 * len(y) / (2 * np.bincount(y))[y]
        sums = rbf(X, X, 0.125) @ b
        assert model.intercept_ == pytest.approx(((-1 - sums[y == 0]).max() + (1 - sums[y == 1]).min()) / 2, abs=1e-9)

    @pytest.mark.parametrize("n", [30, 70, 110, 490])
    def test_rounding_of_a_total_makes_no_support_vector(self, n):
        solution = wm.solve_dual(blobs(n)[0], np.arange(n) * 100.0, 0, 0.1, total=0.1 * (n // 10) + 1e-16, kernel="rbf")
        support = wm.support_vectors(solution)
        assert len(support.indices) == n // 10
        assert not support.free.any()

    def test_a_tiny_coefficient_that_matters_stays(self):
        X, y = np.array([[-1e8], [1e8], [0.0], [0.0]]), np.array([0, 1, 0, 1])
        assert_allclose(np.diff(scores(SVC(kernel="precomputed").fit(X @ X.T, y), X[:2] @ X.T)), 2, atol=1e-2)


def with_timestamps(X, unit, seconds=3e7):
    return np.c_[X, unit * (1.7e9 + seconds * np.random.RandomState(1).rand(len(X)))]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
class TestHugeColumns:
    @pytest.mark.parametrize("n", [100, 600])
    @pytest.mark.parametrize("unit, seconds", [(1, 3e7), (1e3, 3e7), (1e9, 3e7), (1, 100)])
    def test_the_linear_model_is_the_optimum(self, unit, seconds, n, form):
        X, y = blobs(n, d=3, apart=1)
        X = with_timestamps(X, unit, seconds)
        y = np.where(X[:, 3] > np.quantile(X[:, 3], 0.8), 1, y)  # so that the column matters
        tame = np.c_[X[:, :3], (X[:, 3] - X[:, 3].mean()) / X[:, 3].std() * min(X[:, 3].std(), 1e3)]
        assert_allclose(scores(SVC(kernel="linear").fit(form(X), y), form(X)), linear_optimum(tame, y)[0], atol=0.03)

    @pytest.mark.parametrize("estimator", [SVC, NuSVC, SVR, NuSVR])
    def test_each_model_is_as_good_as_without_the_column(self, estimator, form):
        X, y = blobs(450, classes=3, d=3)
        wide = form(with_timestamps(X, 1e3))
        plain = estimator(kernel="linear").fit(X, y).score(X, y)
        assert estimator(kernel="linear").fit(wide, y).score(wide, y) > plain - 0.02

    @pytest.mark.parametrize("estimator, classes", [(SVC, 2), (SVC, 4), (SVR, 3)])
    def test_the_weights_go_wherever_the_model_does(self, estimator, classes, form, tmp_path):
        X, y = blobs(120, classes, d=3)
        X = form(with_timestamps(X, 1e3))
        with pytest.warns(ConvergenceWarning, match=r"columns \[3\]"):
            model = estimator(kernel="linear").fit(X, y)
        assert (model.fit_status_, model.kkt_violation_) == (1, np.inf)
        assert_array_equal(*(sp.csr_array(rows).toarray() for rows in (model.support_vectors_, X[model.support_])))
        wm.save(model, tmp_path / "wm"), wm.save_libsvm(model, tmp_path / "libsvm")
        with wm.patch_sklearn():
            patched = clone(wm.to_sklearn(model)).fit(X, y)
        copies = pickle.loads(pickle.dumps(model)), wm.load(tmp_path / "wm"), wm.load_libsvm(tmp_path / "libsvm")
        for other in *copies, wm.to_sklearn(model), patched:
            assert_allclose(scores(other, X), scores(model, X), atol=1e-9)
        if classes == 2:
            assert_allclose(wm.margins(model, X, y).score, scores(model, X), atol=1e-9)
