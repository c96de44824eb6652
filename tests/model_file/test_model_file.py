"""save and load."""

import gzip
import io
import json
import os
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from reference import blobs
from sklearn import config_context, decomposition, feature_selection, model_selection, preprocessing
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import widemargin as wm
from widemargin import kernels
from widemargin._util.object_graph import ObjectGraph

VERSION_1 = Path(__file__).parents[1] / "files" / "version_1"
VERSION_2 = VERSION_1.with_name("version_2")
X = np.random.default_rng(0).normal(size=(45, 4))
y = np.digitize(X[:, 0] + 0.3 * X[:, 1], [-0.4, 0.4])
GRID = {"Cs": [1, 10], "gammas": ["scale", 0.1], "cv": 2}
MODELS = [
    wm.SVC(probability=True, random_state=np.random.RandomState(1), class_weight={0: 2.0}),
    wm.SVC(C=np.inf, kernel=0.5 * kernels.RBF(sigma=2) + kernels.Polynomial(2) * kernels.Linear()),
    wm.NuSVC(nu=0.3, kernel="linear", break_ties=True),
    wm.SVR(kernel=kernels.Laplacian(0.3)),
    wm.SVR(epsilon=100),
    wm.NuSVR(kernel="sigmoid", gamma=np.float32(0.01)),
    wm.OneClassSVM(kernel="poly"),
    wm.SubgradientSVC(max_epochs=3),
    wm.SVCCV(**GRID, preprocessor=preprocessing.MaxAbsScaler(), scoring=["accuracy", "f1_macro"], refit="f1_macro"),
    wm.SVRCV(**GRID, epsilons=np.array([0.1])),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.wm"


def outputs(model, rows):
    names = "predict", "decision_function", "predict_proba", "score_samples"
    return {name: getattr(model, name)(rows) for name in names if hasattr(model, name)}


def round_trip(model, path, rows=X):
    wm.save(model, path)
    loaded = wm.load(path)
    assert type(loaded) is type(model)
    assert_equal(outputs(loaded, rows), outputs(model, rows))
    return loaded


def rewrite(path, change):
    """Calls change(document, members), and packs the file again with valid checksums."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members.pop("model.json"))
    change(document, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, data)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, lambda X: pd.DataFrame(X, columns=["a", "é", "=1", "\0"])])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_every_estimator_comes_back_whole(model, form, path):
    model = clone(model).fit(form(X), y)
    loaded = round_trip(model, path, form(X))
    assert {name for name in vars(loaded) if name[0] != "_"} == {name for name in vars(model) if name[0] != "_"}
    for name, value in vars(model).items():
        if name[0] == "_" or name in ("scorer_", "best_estimator_", "preprocessor", "random_state"):
            continue
        other = vars(loaded)[name]
        assert_equal(*(v.toarray() if sp.issparse(v) else v for v in (other, value)), err_msg=name)
    if hasattr(model, "score"):
        assert loaded.score(form(X), y) == model.score(form(X), y)
    assert_equal(outputs(clone(loaded).fit(form(X), y), form(X)), outputs(clone(model).fit(form(X), y), form(X)))


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["1", "NaN", "猫\n"]),
        np.array(["a", "b\0", "c\ud800"], object),
        np.array([-3, 2**53 + 1, 2**53 + 2]),
        np.array([1, 2, 3], np.float32),
        np.array([False, True, True]),
    ],
)
def test_labels_keep_their_values_and_type(classes, path):
    model = wm.SVC(class_weight={classes[1]: 2}).fit(X, classes[y])
    loaded = round_trip(model, path)
    assert_array_equal(loaded.classes_, model.classes_, strict=True)
    assert loaded.class_weight == model.class_weight


@pytest.mark.parametrize("kind", [wm.SVC, wm.NuSVC, wm.SVR, wm.NuSVR, wm.OneClassSVM, wm.SubgradientSVC])
def test_private_state_comes_back_too(kind, path):
    with config_context(enable_metadata_routing=True):
        model = kind().set_fit_request(sample_weight="weights").fit(*blobs())
    wm.save(model, path)
    loaded = wm.load(path)
    assert vars(loaded).keys() == vars(model).keys()
    assert loaded.get_metadata_routing().fit.requests == {"sample_weight": "weights"}


def test_a_warm_start_from_a_file_is_the_one_from_memory(path):
    model = wm.SVC(C=0.1, warm_start=True).fit(*blobs(200))
    wm.save(model, path)
    assert_array_equal(*(each.set_params(C=0.3).fit(*blobs(200)).dual_coef_ for each in (model, wm.load(path))))


def test_precomputed_kernel(path):
    round_trip(wm.SVC(kernel="precomputed").fit(X @ X.T, y), path, X[:5] @ X.T)


def test_a_stream_goes_on_where_it_was_saved(path):
    model = wm.SubgradientSVC().partial_fit(X[:20], y[:20], classes=[0, 1, 2], n_samples=45)
    loaded = round_trip(model, path)
    assert_array_equal(loaded.partial_fit(X[20:], y[20:]).coef_, model.partial_fit(X[20:], y[20:]).coef_)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "preprocessor",
    [
        preprocessing.StandardScaler(with_std=False),
        preprocessing.StandardScaler().set_output(transform="pandas"),
        preprocessing.MinMaxScaler((-1, 1), clip=True),
        preprocessing.RobustScaler(with_centering=False),
        preprocessing.QuantileTransformer(n_quantiles=10),
        decomposition.TruncatedSVD(2, random_state=0),
        make_pipeline(feature_selection.VarianceThreshold(), preprocessing.Normalizer("l1"), decomposition.PCA(3)),
    ],
    ids=lambda preprocessor: type(preprocessor).__name__,
)
def test_a_search_keeps_its_preprocessor_and_splitter(preprocessor, path):
    cv = model_selection.KFold(2, shuffle=True, random_state=3)
    loaded = round_trip(wm.SVCCV(Cs=[1], gammas=[0.2], cv=cv, preprocessor=preprocessor).fit(X, y), path)
    assert repr(loaded.cv) == repr(cv)
    assert repr(loaded.preprocessor) == repr(preprocessor)


def test_a_search_without_its_functions_predicts_and_says_what_it_lacks(path):
    cv = model_selection.KFold(2).split(X)
    search = wm.SVRCV(Cs=[1], gammas=[0.2], epsilons=[0.1], cv=cv, scoring=lambda *_: 1.0, refit=lambda _: 0)
    loaded = round_trip(round_trip(search.fit(X, y), path), path)
    with pytest.raises(ValueError, match="could not hold its <lambda>"):
        loaded.score(X, y)
    with pytest.raises(ValueError, match="could not hold its generator"):
        loaded.fit(X, y)


class OwnScaler(preprocessing.StandardScaler):
    pass


class OwnKernel(kernels.RBF):
    pass


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (wm.SVC(kernel=lambda A, B: A @ B.T), "kernel is a Python callable"),
        (wm.SVCCV(Cs=[1], cv=2, kernel=lambda A, B: A @ B.T), "kernel is a Python callable"),
        (wm.SVC(kernel=OwnKernel()), "cannot hold OwnKernel"),
        (wm.SVCCV(**GRID, preprocessor=preprocessing.FunctionTransformer(lambda X: X)), "preprocessor.*<lambda>"),
        (make_pipeline(OwnScaler(), wm.SVC()), "steps.*cannot hold OwnScaler"),
        (model_selection.GridSearchCV(make_pipeline(OwnScaler(), wm.SVC()), {}, cv=2), r"cannot hold \S*OwnScaler"),
        (model_selection.GridSearchCV(wm.SVC(kernel=OwnKernel()), {}, cv=2), "cannot hold OwnKernel"),
        (model_selection.GridSearchCV(wm.SVC(), {}, cv=2, scoring=lambda *_: 1.0), "<lambda>"),
    ],
)
def test_code_is_refused_and_the_old_file_stays(model, cause, path):
    path.write_text("old")
    with pytest.raises(ValueError, match=cause):
        wm.save(model.fit(X, y), path)
    assert path.read_text() == "old"


@pytest.mark.parametrize(("opener", "mode"), [(open, "wb"), (open, "ab"), (gzip.open, "wb")])
def test_file_objects_are_used_from_their_position_and_left_open(opener, mode, path):
    model = wm.SVC().fit(X, y)
    with opener(path, mode) as file:
        file.write(b"header")
        wm.save(model, file)
        assert not file.closed
    with opener(path, "rb") as file:
        assert file.read(6) == b"header"
        assert_equal(outputs(wm.load(file), X), outputs(model, X))
        assert not file.closed


def test_a_file_in_text_mode_is_refused():
    with pytest.raises(TypeError, match="mode 'wb'"):
        wm.save(wm.SVC().fit(X, y), io.StringIO())
    with pytest.raises(TypeError, match="mode 'rb'"):
        wm.load(io.StringIO())


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("last", "dtype"),
    [(255, "u1"), (-1, "i1"), (256, "u2"), (-129, "i2"), (0.5, "f2"), (2**24 + 1, "u4"), (2**-30, "f4"), (0.1, "f8")],
)
def test_vectors_are_stored_in_the_smallest_type_that_loses_nothing(last, dtype, form, path):
    rows = np.random.default_rng(0).integers(1, 100, (45, 1000)).astype(float)
    rows[-1, -1] = last
    model = wm.OneClassSVM(nu=0.99).fit(form(rows))
    loaded = round_trip(model, path, form(rows))
    assert_array_equal(*(sp.csr_array(each.support_vectors_).toarray() for each in (loaded, model)), strict=True)
    with np.load(path) as archive:
        stored = [archive[name].dtype for name in archive if np.size(archive[name]) == rows.size]
    assert stored == [dtype] + ["u2"] * (form is sp.csr_array)


def test_only_a_fitted_estimator_is_saved(path):
    with pytest.raises(NotFittedError):
        wm.save(wm.SVC(), path)
    with pytest.raises(TypeError, match="and then a path"):
        wm.save(path, wm.SVC())


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.wm"):
        wm.save(wm.SVC().fit(X, y), path)
    assert [(each, each.read_text()) for each in path.parent.iterdir()] == [(path, "old")]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_keeps_a_link_and_a_private_mode(path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    round_trip(wm.SVC().fit(X, y), link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("dual_coef_", lambda a: a[:, 1:], "dual_coef_ has shape"),
        ("intercept_", lambda a: a * np.nan, "intercept_ holds NaN"),
        ("n_support_", lambda a: a + 1, "n_support_ does not add up"),
        ("support_", lambda a: -a - 1, "support_ has a row outside"),
        ("support_vectors_", lambda a: a[:, 1:], "support_vectors_ has shape"),
        ("support_vectors_", lambda a: a.astype(int), "support_vectors_ has dtype"),
        ("classes_", lambda a: a[::-1], "sorted labels"),
        ("classes_", lambda a: a.astype(object), "not a plain array"),
        ("probB_", lambda a: a[1:], "probB_ has shape"),
    ],
)
def test_an_inconsistent_array_is_named(name, change, cause, path):
    model = wm.SVC(probability=True).fit(X, y)
    wm.save(model, path)
    data = npy(change(getattr(model, name)))

    def replace(document, members):
        members[(member := document["model"]["fitted"][name]["name"]) + ".npy"] = data
        document["dtypes"].pop(member, None)

    rewrite(path, replace)
    with pytest.raises(ValueError, match=cause):
        wm.load(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda doc, _: doc.update(version=4, written_by="9.0", model=0), "version 4, from the newer widemargin 9.0"),
        (lambda doc, _: doc["model"].update({"class": "os.system"}), "does not know"),
        (lambda doc, _: doc["model"]["parameters"].update(speed=1), "no parameter .'speed'"),
        (lambda doc, _: doc["model"]["parameters"].update(C=-1), "'C' parameter"),
        (lambda doc, _: doc["model"]["fitted"].update(predict=1), "not public"),
        (lambda doc, _: doc["model"].pop("fitted"), "not fitted"),
        (lambda doc, _: doc["dtypes"].update({"arrays/0": "U1000000"}), "cannot stand for one of U1000000"),
        (lambda _, members: members.pop("arrays/0.npy"), "arrays/0 is missing"),
    ],
)
def test_a_newer_or_inconsistent_document_is_named(change, cause, path):
    wm.save(wm.SVC().fit(X, y), path)
    rewrite(path, change)
    with pytest.raises(ValueError, match=cause):
        wm.load(path)


def test_a_false_size_allocates_nothing(path):
    wm.save(wm.SVC().fit(X, y), path)
    np.lib.format.write_array_header_1_0(
        file := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
    )
    rewrite(path, lambda _, members: members.update({"arrays/0.npy": file.getvalue()}))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"claims shape \(1000000000,\)"):
            wm.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_other_and_truncated_files_are_named(path):
    wm.save(wm.SVC().fit(X, y), path)
    whole = path.read_bytes()
    cuts = [(whole[:end], "truncated") for end in (0, 3, 100, len(whole) // 2, len(whole) - 1)]
    for data, cause in [*cuts, (pickle.dumps(1), "pickle"), (b"svm_type c_svc\n", "load_libsvm")]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=cause):
            wm.load(path)


EXPECTED = json.loads((VERSION_1 / "expected.json").read_text())


EXPECTED_2 = json.loads((VERSION_2 / "expected.json").read_text())


def rows_of(expected):
    return pd.DataFrame(expected["rows"], columns=expected["columns"]) if expected["columns"] else expected["rows"]


def assert_as_expected(model, expected):
    assert type(model).__name__ == expected["class"]
    assert all(hasattr(model, attribute) for attribute in expected["attributes"])
    for method, values in expected["outputs"].items():
        check = assert_array_equal if isinstance(values[0], str) else lambda a, b: assert_allclose(a, b, atol=1e-9)
        check(getattr(model, method)(rows_of(expected)), values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", EXPECTED)
def test_files_of_version_1_still_open(name):
    """These files, like those of version 2, stand for the ones that users hold. They must never be written again."""
    assert_as_expected(wm.load(VERSION_1 / f"{name}.wm"), EXPECTED[name])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", EXPECTED_2)
def test_files_of_version_2_still_open(name):
    """scikit-learn's own objects are sure to work only in the version that saved them, which is the oldest."""
    model, expected = wm.load(VERSION_2 / f"{name}.wm"), EXPECTED_2[name]
    if "inner" not in expected or sklearn.__version__.startswith(expected["sklearn"]):
        assert_as_expected(model, expected)
    if "inner" in expected:
        ours = ObjectGraph(model, lambda each: isinstance(each, wm.SVC | wm.SVR)).found
        (fitted,) = (each for each in ours if hasattr(each, "support_"))
        assert_as_expected(fitted, expected["inner"])


def test_there_is_a_file_of_each_estimator():
    estimators = {name for name in wm.__all__ if name[0].isupper() and hasattr(getattr(wm, name), "fit")}
    linear = {type(wm.load(path)).__name__ for path in (VERSION_2.parent / "linear").glob("*.wm")}
    assert linear | {expected["class"] for expected in [*EXPECTED.values(), *EXPECTED_2.values()]} >= estimators
