"""`to_onnx`, judged under onnxruntime on rows that its own check has not seen."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
import skl2onnx
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, multiclass, preprocessing
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import widemargin as wm
from widemargin import kernels as k

RNG = np.random.default_rng(0)
X, NEW = RNG.random((300, 5)), RNG.random((200, 5))
VALUES = X[:, 0] + np.sin(4 * X[:, 1])
KERNELS = [k.Linear(), k.Polynomial(5, 0.5, 1), k.RBF(2), k.Sigmoid(0.1, -0.5), k.Laplacian(0.7), k.Chi2(1)]
KERNELS += [k.Intersection(), k.Tanimoto(), k.Cosine(), 2 * k.RBF(1) * k.Linear() + k.Laplacian(1) + k.Polynomial(0)]
METHODS = {"label": "predict", "prediction": "predict", "probabilities": "predict_proba", "scores": "decision_function"}


def classes(count):
    return np.argsort(np.argsort(VALUES)) * count // len(X)


def run(exported, rows):
    onnx.checker.check_model(exported)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    inputs = [each.name for each in session.get_inputs()]
    if inputs == ["X"]:
        feed = {"X": rows.toarray() if sp.issparse(rows) else np.asarray(rows)}
    else:
        feed = {name: rows[[name]].to_numpy() for name in inputs}
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, feed), strict=True))


def assert_exports(model, sample=X[:50], rows=NEW, atol=1e-3):
    exported = wm.to_onnx(model, sample)
    found = run(exported, rows)
    assert ("probabilities" in found) == hasattr(model, "predict_proba")
    for name, values in found.items():
        expected = getattr(model, METHODS[name])(rows)
        assert values.shape == expected.shape
        if name == "label":
            assert_array_equal(values, expected)
        else:
            assert_allclose(values, expected, rtol=0, atol=atol * max(1, expected.std() / 10), err_msg=name)
    return exported


def precision_of(exported):
    """Of the largest constant."""
    graphs, tensors = [exported.graph], list(exported.graph.initializer)
    while graphs:
        for attribute in (each for node in graphs.pop().node for each in node.attribute):
            graphs += [attribute.g] * attribute.HasField("g")
            tensors += [attribute.t] * attribute.HasField("t")
    return onnx.numpy_helper.to_array(max(tensors, key=lambda each: np.prod(each.dims))).dtype


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("density", [1, 0.01])
def test_every_kernel(kernel, density):
    rows = np.r_[X, NEW] if density == 1 else sp.random_array((500, 400), density=density, rng=0).tocsr()
    model = wm.SVR(kernel=kernel).fit(rows[:300], VALUES)
    assert_exports(model, rows[:20], rows[300:])


@pytest.mark.parametrize("count", [2, 3, 12])
@pytest.mark.parametrize(
    "model",
    [
        wm.SVC(probability=True, random_state=0),
        wm.SVC(kernel="linear", decision_function_shape="ovo"),
        wm.SVC(C=0.01, break_ties=True),
        wm.NuSVC(nu=0.6),
        wm.LinearSVC(),
        wm.LinearSVC(fit_intercept=False, multi_class="crammer_singer"),
        wm.SubgradientSVC(random_state=0),
        wm.SVCCV(Cs=[1, 10], gammas=[1], cv=2, preprocessor=StandardScaler(), probability=True),
        wm.LinearSVCCV(Cs=[1, 10], cv=2),
        wm.OneVsRestClassifier(wm.SVC(probability=True)),
        wm.OneVsRestClassifier(make_pipeline(StandardScaler(), wm.LinearSVC())),
        multiclass.OneVsRestClassifier(make_pipeline(StandardScaler(), wm.SVC(kernel="linear"))),
        GridSearchCV(make_pipeline(PCA(3), wm.SVC()), {"svc__C": [1, 10]}, cv=2),
        make_sampling_pipeline(RandomUnderSampler(random_state=0), StandardScaler(), wm.SVC()),
    ],
    ids=lambda model: " ".join(repr(model).split())[:60],
)
def test_every_classifier(model, count):
    assert_exports(clone(model).fit(X, 3 * classes(count) - 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "model",
    [
        wm.NuSVR(),
        wm.LinearSVR(),
        wm.SVR(epsilon=9),
        wm.OneClassSVM(nu=0.2),
        wm.SVRCV(Cs=[1], gammas=[1], epsilons=[0.1], cv=2),
        wm.LinearSVRCV(Cs=[1], cv=2),
        TransformedTargetRegressor(wm.SVR(), transformer=StandardScaler()),
        TransformedTargetRegressor(wm.SVR(), func=np.log1p, inverse_func=np.expm1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_other_estimator(model, dtype):
    assert_exports(clone(model).fit(X, VALUES + 2), X[:1].astype(dtype), NEW.astype(dtype))


@pytest.mark.filterwarnings("ignore:Label .* is present in all")
@pytest.mark.parametrize("model", [wm.SVC(probability=True), wm.LinearSVC()], ids=repr)
def test_several_labels(model):
    Y = np.c_[X[:, :3] > 0.5, np.zeros(len(X))].astype(int)
    assert_exports(wm.OneVsRestClassifier(model).fit(X, Y))
    several = wm.MultiOutputClassifier(model).fit(X, np.array(list("abcd"))[np.c_[classes(2), classes(4)]])
    found = run(wm.to_onnx(several, X), NEW)
    assert_array_equal(found.pop("label"), several.predict(NEW))
    for values, expected in zip(found.values(), several.predict_proba(NEW) if found else [], strict=True):
        assert_allclose(values, expected, atol=1e-4)


@pytest.mark.parametrize("model", [wm.SVR(), wm.LinearSVR(), wm.SVRCV(Cs=[1], gammas=[1, 9], epsilons=[0.1], cv=2)])
def test_several_targets(model):
    assert_exports(wm.MultiOutputRegressor(model).fit(X, np.c_[VALUES, X[:, 2], -VALUES]))


@pytest.mark.parametrize(
    "names",
    [["naïve", "b c", "3"], [True, False, True], [0.0, -1.0, 3e15], np.array([2**40, 1, 7], np.uint64)],
    ids=str,
)
def test_labels_of_any_type(names):
    assert_exports(wm.SVC().fit(X, np.array(names)[classes(3)]))


def test_a_class_without_weight_a_precomputed_kernel_and_a_compressed_model():
    y = classes(10)
    assert_exports(wm.SVC(probability=True, class_weight={4: 0}).fit(X, y))
    kernel = k.RBF(2)
    assert_exports(wm.SVC(kernel="precomputed").fit(kernel(X), y), kernel(X[:9], X), kernel(NEW, X))
    assert_exports(wm.compress(wm.SVC().fit(X, y), X, n_vectors=12))


def test_float64_is_used_only_where_it_is_needed():
    prices = 2e5 * VALUES + RNG.normal(0, 3e4, len(X))
    assert precision_of(assert_exports(wm.SVR(C=1e5, gamma=5).fit(X, prices), X[:1])) == np.float32
    assert precision_of(assert_exports(wm.SVR(C=1e10, gamma=0.3).fit(X, prices), X[:1])) == np.float64
    assert precision_of(wm.to_onnx(wm.SVR().fit(X, VALUES), X, tol=1e-9)) == np.float64


@pytest.mark.filterwarnings("ignore:Solver stalled")
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_rows_that_lie_very_far_apart(kernel):
    rows = np.r_[X, NEW]
    rows[:, 4] = 1e9 * (rows[:, 4] > 0.5)
    assert_exports(wm.SVR(kernel=kernel, gamma=1.0).fit(rows[:300], VALUES), rows[:1], rows[300:])


@pytest.mark.parametrize("count", [0, 1, 5001])
def test_any_number_of_rows(count):
    model = wm.SVC(probability=True).fit(X, RNG.integers(3, size=len(X)))
    rows = RNG.random((count, 5))
    found = run(wm.to_onnx(model, X), rows)["probabilities"]
    assert_allclose(found, model.predict_proba(rows) if count else np.empty((0, 3)), atol=1e-4)


def test_a_table_keeps_the_names_and_types_of_its_columns():
    table = pd.DataFrame(np.r_[X, NEW][:, :3], columns=["floor area", "1st", "unused"]).mask(RNG.random((500, 3)) < 0.1)
    table["rooms"] = RNG.integers(5, size=500)
    table["district"] = RNG.choice(["centre", "hills"], 500)
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((numbers, ["floor area", "1st", "rooms"]), (OneHotEncoder(), ["district"]))
    model = make_pipeline(columns, wm.SVC(probability=True)).fit(table[:300], classes(2))
    exported = assert_exports(model, table[:50], table[300:])
    assert [each.name for each in exported.graph.input] == list(table)
    with pytest.raises(ValueError, match="missing value among text"):
        wm.to_onnx(model, table.assign(district=table["district"].mask(table["rooms"] == 0)))


def test_text():
    words = np.array(["apple", "pear", "plum", "fig", "lime", "Oak", "elm", "ash", "fir", "yew"])
    texts = [" ".join(row) for row in words[RNG.integers(10, size=(400, 6))]]
    model = make_pipeline(TfidfVectorizer(), wm.LinearSVC()).fit(texts[:300], ["fig" in text for text in texts[:300]])
    assert_exports(model, texts[:50], texts[300:])


META = [
    CalibratedClassifierCV(wm.SVC(), ensemble=False),
    CalibratedClassifierCV(wm.LinearSVC(), cv=2),
    ensemble.BaggingClassifier(wm.SVC(probability=True), 3, random_state=0),
    ensemble.VotingClassifier(
        [("a", wm.SVC(probability=True)), ("b", LogisticRegression())], voting="soft", flatten_transform=False
    ),
    ensemble.BaggingRegressor(wm.SVR(), 3, random_state=0),
    ensemble.StackingRegressor([("a", wm.SVR()), ("b", make_pipeline(StandardScaler(), wm.LinearSVR()))], cv=2),
]


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("model", META, ids=lambda model: type(model).__name__)
def test_within_the_meta_estimators_of_scikit_learn(model, count):
    assert_exports(clone(model).fit(X, classes(count) if is_classifier(model) else VALUES))


@pytest.mark.parametrize("model", [wm.SVC(kernel="laplacian"), wm.SVR(), wm.OneClassSVM(), wm.LinearSVC()], ids=repr)
def test_skl2onnx_knows_our_estimators(model):
    import widemargin.onnx  # noqa: F401

    pipeline = make_pipeline(StandardScaler(), model).fit(X, classes(3))
    exported = skl2onnx.to_onnx(
        pipeline, X[:1].astype(np.float32), options={"zipmap": False} if is_classifier(model) else None
    )
    first, *_ = run(exported, NEW.astype(np.float32)).values()
    assert_allclose(first.ravel(), pipeline.predict(NEW), atol=1e-4)


def test_a_graph_that_disagrees_is_refused():
    class Shifted(wm.SVR):
        def predict(self, X):
            return super().predict(X) + 0.01

    with pytest.raises(ValueError, match=r"disagrees with the model on X: its output 'prediction' is off by 0\.01"):
        wm.to_onnx(Shifted().fit(X, VALUES), X)


def test_what_cannot_be_exported_says_why():
    with pytest.raises(NotFittedError):
        wm.to_onnx(wm.SVC(), X)
    with pytest.raises(TypeError, match="kernel that is Python code"):
        wm.to_onnx(wm.SVR(kernel=lambda A, B: A @ B.T).fit(X, VALUES), X)
    with pytest.raises(ValueError, match="expecting 5 features"):
        wm.to_onnx(wm.SVR().fit(X, VALUES), X[:, :4])
    model = TransformedTargetRegressor(wm.SVR(), transformer=preprocessing.PowerTransformer()).fit(X, VALUES)
    with pytest.raises(TypeError, match="no inverse of the targets' PowerTransformer"):
        wm.to_onnx(model, X)
