"""Models that version 0.1.0 saved and pickled, on its oldest dependencies. They must never be written again."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import widemargin as wm

FOLDER = Path(__file__).parents[1] / "files" / "release_0.1.0"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
FILES = sorted(path.name for path in FOLDER.iterdir() if path.suffix != ".json")

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def opened(name):
    path = FOLDER / name
    return wm.load(path) if path.suffix == ".wm" else pickle.loads(path.read_bytes()), EXPECTED[path.stem]


def assert_whole(model, expected):
    assert type(model).__name__ == expected["class"]
    assert [name for name in expected["attributes"] if not hasattr(model, name)] == []
    for method, values in expected["outputs"].items():
        found = getattr(model, method)(np.array(expected["rows"]))
        assert_allclose(found, values, atol=1e-9) if found.dtype.kind == "f" else assert_array_equal(found, values)


@pytest.mark.parametrize("name", FILES)
def test_it_opens_whole(name):
    model, expected = opened(name)
    assert_whole(model, expected)
    assert repr(clone(model)) == repr(model)


@pytest.mark.parametrize("name", [name for name in FILES if "callable" not in name])
def test_it_can_be_saved_again(name, tmp_path):
    model, expected = opened(name)
    wm.save(model, tmp_path / "model.wm")
    assert_whole(wm.load(tmp_path / "model.wm"), expected)


@pytest.mark.parametrize("name", [name for name in FILES if "precomputed" not in name])
def test_it_can_be_fitted_again(name):
    model, _ = opened(name)
    X, y = np.random.default_rng(0).normal(size=(36, 3)), np.arange(36) % 3
    X[:, 0] += 3 * y
    assert_array_equal(clone(model).fit(X, y).predict(X), model.fit(X, y).predict(X))


def test_every_estimator_of_that_version_is_there_in_both_forms():
    estimators = {"SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "SubgradientSVC", "SVCCV", "SVRCV"}
    for suffix in ".wm", ".pickle":
        assert {EXPECTED[Path(name).stem]["class"] for name in FILES if name.endswith(suffix)} == estimators
