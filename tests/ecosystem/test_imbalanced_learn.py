import numpy as np
import pytest
import scipy.sparse as sp
from imblearn.over_sampling import SVMSMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_allclose
from reference import blobs, dense
from sklearn import svm
from sklearn.preprocessing import MaxAbsScaler

import widemargin as wm


@pytest.fixture(params=[np.asarray, sp.csr_matrix])
def imbalanced(request):
    X, y = blobs(300, classes=5, apart=0)
    return request.param(X + 2 * (y == 0)[:, None]), (y == 0) * 1


def test_svmsmote_makes_the_same_rows_with_our_estimator(imbalanced):
    ours, stock = (
        SVMSMOTE(svm_estimator=home.SVC(tol=1e-9), random_state=0).fit_resample(*imbalanced) for home in (wm, svm)
    )
    assert len(ours[1]) > 400
    assert_allclose(dense(ours[0]), dense(stock[0]))


def test_the_patch_reaches_the_estimator_that_svmsmote_builds(imbalanced):
    with wm.patch_sklearn():
        sampler = SVMSMOTE(random_state=0)
        _, y = sampler.fit_resample(*imbalanced)
    assert len(y) > 400
    assert type(sampler.svm_estimator_) is svm.SVC
    assert_allclose(dense(sampler.svm_estimator_.dual_coef_), dense(wm.SVC().fit(*imbalanced).dual_coef_), atol=1e-9)


def test_a_search_with_a_sampler_is_compressed_and_measured_on_rows_that_skip_it(imbalanced):
    X, y = imbalanced
    steps = make_pipeline(MaxAbsScaler(), RandomOverSampler(random_state=0))
    search = wm.SVCCV(Cs=[1], gammas=[1], cv=2, preprocessor=steps).fit(X, y)
    small = wm.compress(search, X, n_vectors=12)
    assert small.best_estimator_[-1].compression_["n_held_out"] == len(y) / 5
    assert np.mean(small.predict(X) != search.predict(X)) < 0.02
    assert_allclose(wm.margins(search, X, y).functional_margin, (2 * y - 1) * search.decision_function(X))
