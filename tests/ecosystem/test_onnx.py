import numpy as np
import onnxruntime
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from skl2onnx import to_onnx
from sklearn import svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin as wm

pytestmark = pytest.mark.filterwarnings("ignore:.*prob:FutureWarning")


def run_in_onnx(model, X, **options):
    X = X.astype(np.float32)
    exported = to_onnx(model, X[:1], options=options or None).SerializeToString()
    return onnxruntime.InferenceSession(exported, providers=["CPUExecutionProvider"]).run(None, {"X": X})


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("cls", [wm.SVC, wm.NuSVC])
def test_classifiers(cls, classes, kernel):
    X, y = blobs(150, classes)
    model = cls(kernel=kernel, coef0=1, probability=True, random_state=0).fit(X, y)
    labels, probabilities = run_in_onnx(wm.to_sklearn(model), X, zipmap=False)
    assert_array_equal(labels, model.predict(X))
    assert_allclose(probabilities, model.predict_proba(X), atol=0.01)


@pytest.mark.parametrize("cls", [wm.SVR, wm.NuSVR])
def test_regressors_in_a_pipeline(cls):
    X, y = blobs(150, classes=3)
    pipeline = make_pipeline(StandardScaler(), cls()).fit(X, y)
    assert_allclose(run_in_onnx(wm.to_sklearn(pipeline), X)[0].ravel(), pipeline.predict(X), atol=1e-4)


def test_one_class():
    model, queries = wm.OneClassSVM(nu=0.2).fit(blobs()[0]), blobs(seed=1)[0]
    labels, scores = run_in_onnx(wm.to_sklearn(model), queries)
    assert_array_equal(labels.ravel(), model.predict(queries))
    assert_allclose(scores.ravel(), model.decision_function(queries), atol=1e-4)


def test_a_model_fitted_under_the_patch_needs_no_conversion():
    X, y = blobs(150, classes=3)
    with wm.patch_sklearn():
        model = svm.SVC().fit(X, y)
        assert_array_equal(run_in_onnx(model, X)[0], model.predict(X))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("model", [wm.SVC(probability=True, random_state=0), wm.SVR(gamma=0.01), wm.OneClassSVM()])
def test_compressed_models(model, form):
    X, y = blobs(300, classes=3, apart=1.0)
    small = wm.compress(model.fit(form(X), y), form(X), n_vectors=12)
    assert len(small.support_) == 12 < len(model.support_)
    is_classifier = isinstance(model, wm.SVC)
    found = run_in_onnx(wm.to_sklearn(small), X, **{"zipmap": False} if is_classifier else {})
    assert_allclose(found[0].ravel(), small.predict(X), atol=1e-3)
    if is_classifier:
        assert_allclose(found[1], small.predict_proba(X), atol=0.01)
