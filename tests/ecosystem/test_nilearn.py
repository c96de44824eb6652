"""nilearn tunes and scores our estimators as it does the stock ones, on generated images."""

import numpy as np
import pytest
from nibabel import Nifti1Image
from nilearn.decoding import Decoder, DecoderRegressor, SearchLight
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm

import widemargin as wm

pytestmark = pytest.mark.filterwarnings("ignore:.*custom estimator")

SHAPE = 4, 4, 3
LABELS = np.arange(60) % 2
MASK = Nifti1Image(np.ones(SHAPE, np.uint8), np.eye(4))
OPTIONS = {"mask": MASK, "cv": 3, "screening_percentile": 100, "standardize": False}


def images(signal, unit=1.0):
    """Noise, with the signal in one corner."""
    volumes = np.random.default_rng(0).normal(size=(*SHAPE, len(signal)))
    volumes[:2, :2, 0] += signal
    return Nifti1Image(unit * volumes, np.eye(4))


def assert_tuned_alike(ours, stock):
    for target, chosen in stock.cv_params_.items():
        assert len(chosen["C"]) == 3
        assert_allclose(ours.cv_params_[target]["C"], chosen["C"])
        assert_allclose(ours.cv_scores_[target], stock.cv_scores_[target], atol=0.02)
    assert_allclose(ours.coef_, stock.coef_, atol=0.02 * np.abs(stock.coef_).max())


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_decoder(penalty):
    scans = images(LABELS, unit=0.05)
    models = (home.LinearSVC(penalty=penalty, tol=1e-8, max_iter=100_000) for home in (wm, svm))
    ours, stock = (Decoder(model, **OPTIONS).fit(scans, LABELS) for model in models)
    assert_tuned_alike(ours, stock)
    assert_array_equal(ours.predict(scans), stock.predict(scans))


def test_decoder_regressor():
    ages = np.random.default_rng(1).normal(size=60)
    scans = images(ages, unit=0.02)
    models = (home.SVR(kernel="linear", tol=1e-6) for home in (wm, svm))
    assert_tuned_alike(*(DecoderRegressor(model, **OPTIONS).fit(scans, ages) for model in models))


@pytest.mark.parametrize("name", ["SVC", "LinearSVC"])
def test_search_light(name):
    scans = images(2.0 * LABELS)
    ours, stock = (
        SearchLight(MASK, radius=1, estimator=getattr(home, name)(tol=1e-8), cv=2).fit(scans, LABELS).scores_
        for home in (wm, svm)
    )
    assert_allclose(ours, stock, atol=0.02)
    assert ours[0, 0, 0] > 0.85 > ours[-1, -1, -1]
