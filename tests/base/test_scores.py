"""`score` gives what scikit-learn's metrics give, by import and under the patch, and refuses what they refuse."""

import numpy as np
import pandas as pd
import pytest
from reference import blobs
from sklearn import svm
from sklearn.metrics import accuracy_score, r2_score

import widemargin as wm

X, Y = blobs(60, classes=3, apart=1)
LABELS = {"int": Y, "float": 1.0 * Y, "bool": Y > 0, "text": np.array(list("abc"))[Y], "series": pd.Series(Y)}


@pytest.fixture(params=["import", "patch"])
def library(request):
    if request.param == "import":
        yield wm
        return
    with wm.patch_sklearn():
        yield svm


@pytest.mark.parametrize("name", ["SVC", "LinearSVC"])
@pytest.mark.parametrize("y", LABELS.values(), ids=LABELS)
def test_accuracy(library, name, y):
    model = getattr(library, name)().fit(X, y)
    assert model.score(X, y) == accuracy_score(y, model.predict(X)) < 1
    assert model.score(X, y, np.arange(60)) == accuracy_score(y, model.predict(X), sample_weight=np.arange(60))


@pytest.mark.parametrize("name", ["SVR", "LinearSVR"])
@pytest.mark.parametrize("y", [X[:, 0] ** 2, Y, np.ones(60), np.float32(X[:, 0])], ids=["float", "int", "flat", "f32"])
def test_r_squared(library, name, y):
    model = getattr(library, name)().fit(X, X[:, 1])
    assert model.score(X, y) == pytest.approx(r2_score(y, model.predict(X)), rel=1e-12)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("y", [Y + 0.5, np.where(Y, Y, np.nan), Y[1:] * 1.0], ids=["fractions", "nan", "short"])
def test_bad_labels_are_refused(library, y):
    with pytest.raises(ValueError, match=r"continuous|NaN|inconsistent"):
        library.SVC().fit(X, 1.0 * Y).score(X, y)


def test_the_patch_leaves_no_method_behind():
    before = [dict(vars(kind)) for kind in (svm.SVR, svm.LinearSVC)]
    with wm.patch_sklearn():
        assert svm.SVR(C=2).get_params()["C"] == 2
    assert [dict(vars(kind)) for kind in (svm.SVR, svm.LinearSVC)] == before
