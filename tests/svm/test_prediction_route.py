"""The record of a route shows how labels were found, and each way gives those of brute-force scores."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel

import widemargin as wm
from widemargin._native import _widemargin


@pytest.mark.parametrize("gamma, is_pruned", [(1, False), (3000, True)])
def test_most_labels_come_from_float32_and_a_narrow_kernel_is_pruned(gamma, is_pruned):
    rng = np.random.default_rng(0)
    X, y, new = rng.random((4000, 2)), rng.integers(0, 2, 4000), rng.random((300, 2))
    model = wm.SVC(gamma=gamma).fit(X, y)
    with wm.record_route() as route:
        labels = model.predict(new)
    scores = rbf_kernel(new, model.support_vectors_, gamma=gamma) @ model.dual_coef_[0] + model.intercept_
    assert_array_equal(labels, scores > 0)
    assert route.counts["float32_labels"] + route.counts["float64_labels"] == 300
    assert route.counts["float32_labels"] > 150
    assert (route.counts["pruned_prediction"] >= 300) == is_pruned
    assert list(route.seconds) == ["predict"]


@pytest.mark.parametrize("classes", [3, 4, 9])
def test_the_winner_has_the_most_votes_and_is_the_first_of_those(classes):
    first, second = np.triu_indices(classes, 1)
    scores = np.random.default_rng(0).integers(-2, 4, (500, len(first))).astype(float)
    votes = [np.bincount(np.where(row > 0, first, second)) for row in scores]
    assert_array_equal(_widemargin.winners(scores, classes), [each.argmax() for each in votes])
