"""eli5 finds our estimators by `singledispatch`, and explains their own scores."""

import eli5
import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import blobs, scores

import widemargin as wm

X, y = blobs(60, d=3)
KERNEL_MODELS = [wm.SVC, wm.NuSVC, wm.SVR, wm.NuSVR, wm.OneClassSVM]


def weights_of(explanation):
    """By name, so the bias comes first."""
    (target,) = explanation.targets
    found = {each.feature: each.weight for each in target.feature_weights.pos + target.feature_weights.neg}
    return [found[name] for name in sorted(found)]


@pytest.mark.parametrize(
    "model", [wm.LinearSVC(), wm.LinearSVR(), *(cls(kernel="linear") for cls in KERNEL_MODELS)], ids=str
)
def test_a_linear_model_is_explained(model):
    model.fit(X + 1, y)
    assert_allclose(weights_of(eli5.explain_weights(model)), np.append(model.intercept_, model.coef_))
    row = X[1] + 5  # on the positive side of every model
    assert sum(weights_of(eli5.explain_prediction(model, row))) == pytest.approx(scores(model, [row])[0])


@pytest.mark.parametrize("kernel", ["rbf", "cosine", wm.kernels.RBF()], ids=str)
@pytest.mark.parametrize("cls", KERNEL_MODELS)
def test_any_other_is_declined(cls, kernel):
    model = cls(kernel=kernel).fit(X, y)
    assert "supported" in eli5.explain_weights(model).error
    assert "supported" in eli5.explain_prediction(model, X[0]).error
