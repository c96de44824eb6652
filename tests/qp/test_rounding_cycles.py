"""Steps that only chase their own rounding end the fit. Tiny features beside one huge column bring them about."""

import warnings

import numpy as np
import pytest
from sklearn.base import clone

from widemargin import SVC, SVR, NuSVC, NuSVR

MOST_STEPS = 300_000


def with_codes(X, rng):
    X[rng.random(len(X)) < 0.1, 0] = -999999


def with_timestamps(X, rng):
    X[:, 0] = 1.7e9 + 3e7 * rng.random(len(X))


@pytest.mark.parametrize(
    ("model", "spoil"),
    [(SVC(C=1000), with_codes), (SVR(C=10), with_codes), (NuSVR(C=10), with_codes), (NuSVC(nu=0.1), with_timestamps)],
)
def test_every_fit_ends_of_itself(model, spoil):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(30, 100)) * rng.choice([1e-7, 1e-6, 1e-5]), rng.permutation(30) % 2
        spoil(X, rng)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solver stalled")
            warnings.filterwarnings("error", "Solver terminated early")
            try:
                assert (
                    np.max(clone(model).set_params(kernel="linear", max_iter=MOST_STEPS).fit(X, y).n_iter_) < MOST_STEPS
                )
            except ValueError as error:
                assert "margin is zero" in str(error)
