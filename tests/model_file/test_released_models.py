"""Models that each release saved and pickled, on its oldest dependencies. They must never be written again."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import widemargin as wm

FOLDER = Path(__file__).parents[1] / "files"
FIRST = {"SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "SubgradientSVC", "SVCCV", "SVRCV"}
ESTIMATORS = {"release_0.1.0": FIRST, "release_0.2.0": FIRST | {"LinearSVC", "LinearSVR"}}
EXPECTED = {release: json.loads((FOLDER / release / "expected.json").read_text()) for release in ESTIMATORS}
FILES = sorted(
    f"{release}/{path.name}"
    for release in ESTIMATORS
    for path in (FOLDER / release).iterdir()
    if path.suffix != ".json"
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def expected_of(name):
    return EXPECTED[Path(name).parent.name][Path(name).stem]


def opened(name):
    path = FOLDER / name
    return wm.load(path) if path.suffix == ".wm" else pickle.loads(path.read_bytes())


def assert_same(found, values):
    found = found.toarray() if sp.issparse(found) else np.asarray(found)
    if found.dtype.kind == "f":
        assert_allclose(found, values, atol=1e-9)
    else:
        assert_array_equal(found, values)


def assert_whole(model, expected):
    assert type(model).__name__ == expected["class"]
    assert [name for name in expected["attributes"] if not hasattr(model, name)] == []
    rows = pd.DataFrame(expected["rows"], columns=expected["columns"]) if expected["columns"] else expected["rows"]
    for method, values in expected["outputs"].items():
        assert_same(getattr(model, method)(rows if expected["columns"] else np.array(rows)), values)
    for name, values in expected.get("values", {}).items():
        assert_same(getattr(model, name), values)


@pytest.mark.parametrize("name", FILES)
def test_it_opens_whole(name):
    model = opened(name)
    assert_whole(model, expected_of(name))
    assert repr(clone(model)) == repr(model)


@pytest.mark.parametrize("name", FILES)
def test_it_can_be_pickled_again(name):
    assert_whole(pickle.loads(pickle.dumps(opened(name))), expected_of(name))


@pytest.mark.parametrize("name", FILES)
def test_it_can_be_saved_again(name, tmp_path):
    wm.save(opened(name), tmp_path / "model.wm")
    assert_whole(wm.load(tmp_path / "model.wm"), expected_of(name))


@pytest.mark.parametrize("name", FILES)
def test_it_can_be_fitted_again(name):
    model = opened(name)
    X, y = np.random.default_rng(0).random((36, 3)), np.arange(36) % 3
    X[:, 0] += 3 * y
    if "precomputed" in name:
        X = X @ X.T
    if isinstance(getattr(model, "class_weight", None), dict):
        y = model.classes_[y % len(model.classes_)]
    assert_array_equal(clone(model).fit(X, y).predict(X), model.fit(X, y).predict(X))


@pytest.mark.parametrize("suffix", [".wm", ".pickle"])
def test_a_stream_goes_on(suffix):
    model = opened(f"release_0.2.0/subgradient_svc_stream{suffix}")
    before = model.coef_.copy()
    model.partial_fit([[0.0, 0, 0], [3, 0, 0]], [0, 1])
    assert 0 < np.linalg.norm(model.coef_ - before) < 0.5 * np.linalg.norm(before)


@pytest.mark.parametrize("suffix", [".wm", ".pickle"])
@pytest.mark.parametrize("name", ["svc_cv", "svr_cv", "svr_cv_grid"])
def test_a_search_still_scores(name, suffix):
    name = f"release_0.2.0/{name}{suffix}"
    expected = expected_of(name)
    assert opened(name).score(np.array(expected["rows"]), expected["outputs"]["predict"]) == pytest.approx(1)


@pytest.mark.parametrize("suffix", [".wm", ".pickle"])
@pytest.mark.parametrize("release", ESTIMATORS)
def test_every_estimator_of_a_release_is_there_in_both_forms(release, suffix):
    classes = {expected_of(name)["class"] for name in FILES if name.startswith(release) and name.endswith(suffix)}
    assert classes >= ESTIMATORS[release]
