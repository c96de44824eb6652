"""save and load of pipelines, searches and whatever else holds our estimators."""

import io
import json
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_equal
from scipy import stats
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, RepeatedKFold, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, SplineTransformer, StandardScaler
from test_model_file import X, npy, outputs, rewrite, round_trip

import widemargin as wm

y = (X[:, 0] > 0).astype(int)
TABLE = pd.DataFrame(X, columns=list("abcd")).assign(
    b=np.where(X[:, 1] > 1, np.nan, X[:, 1]),
    kind=["u", "v", None] * 15,
    size=pd.Categorical(["S", "M", "L", "M", "S"] * 9),
    text=[f"word{i} word{i + 100} word{i + 200} class{label}" for i, label in enumerate(y)],
)
COLUMNS = ColumnTransformer(
    [
        ("numbers", make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), pd.Index(["a", "b"], object)),
        ("curve", SplineTransformer(), slice(2, 3)),
        ("kind", OneHotEncoder(handle_unknown="ignore"), ["kind"]),
        ("size", OrdinalEncoder(), make_column_selector(dtype_include="category")),
        ("text", TfidfVectorizer(), "text"),
    ],
    remainder="passthrough",
)
SEARCH = {"Cs": [1, 3], "gammas": [0.2], "cv": RepeatedKFold(n_splits=2, n_repeats=1, random_state=0)}
SEARCH["scoring"] = make_scorer(f1_score)
MODELS = {
    "table": (make_pipeline(COLUMNS, wm.SVC()), TABLE),
    "our search": (wm.SVCCV(**SEARCH, preprocessor=COLUMNS), TABLE),
    "grid": (GridSearchCV(make_pipeline(COLUMNS, wm.SVC()), {"svc__kernel": [wm.kernels.RBF(1), "poly"]}, cv=2), TABLE),
    "random": (RandomizedSearchCV(wm.SVC(), {"C": stats.loguniform(1, 9)}, n_iter=2, cv=2, random_state=0), X),
    "sigmoid": (CalibratedClassifierCV(wm.SVCCV(Cs=[1], gammas=[1], cv=2, preprocessor=SelectKBest(k=2)), cv=2), X),
    "isotonic": (CalibratedClassifierCV(FrozenEstimator(wm.SVC().fit(X, y)), method="isotonic", cv=2), X),
    "threshold": (TunedThresholdClassifierCV(wm.SVC(), cv=2, thresholds=3), X),
    "target": (TransformedTargetRegressor(wm.SVR(), func=np.log1p, inverse_func=np.expm1), X),
    "vote": (
        VotingClassifier(
            [("a", wm.SVC()), ("b", RandomForestClassifier(2, random_state=0)), ("c", KNeighborsClassifier())]
        ),
        X,
    ),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.wm"


def hide_skops(monkeypatch):
    monkeypatch.setitem(sys.modules, "skops.io", None)


def carried(path):
    """The descriptions of all that skops wrote."""
    with np.load(path) as archive:
        blobs = [archive[name].tobytes() for name in archive if name != "model.json"]
    return "".join(zipfile.ZipFile(io.BytesIO(b)).read("schema.json").decode() for b in blobs if b.startswith(b"PK"))


@pytest.mark.parametrize("name", MODELS)
def test_it_predicts_scores_and_fits_again_as_before(name, path):
    model, rows = MODELS[name]
    loaded = round_trip(model := clone(model).fit(rows, y), path, rows)
    assert loaded.score(rows, y) == model.score(rows, y)
    assert_equal(outputs(clone(loaded).fit(rows, y), rows), outputs(model, rows))
    assert '"__module__": "sklearn' in carried(path) and '"__module__": "widemargin' not in carried(path)


@pytest.mark.parametrize("gap", [None, np.nan])
def test_categories_and_names_of_columns_do_not_go_through_skops(gap, path):
    names = [f"column{i}" for i in range(5)]
    table = pd.DataFrame(dict.fromkeys(names, ("north", "south", "east", "west", gap) * 9), dtype=object)
    model = make_pipeline(ColumnTransformer([("all", OneHotEncoder(), names)]), wm.SVC()).fit(table, y)
    assert_equal(round_trip(model, path, table)[0].get_feature_names_out(), model[0].get_feature_names_out())
    assert "OneHotEncoder" in carried(path) and "north" not in carried(path) and "column3" not in carried(path)


def test_a_vocabulary_does_not_go_through_skops(path):
    model = make_pipeline(TfidfVectorizer(max_features=120), wm.SVC()).fit(TABLE.text, y)
    assert round_trip(model, path, TABLE.text)[0].vocabulary_ == model[0].vocabulary_
    assert "TfidfVectorizer" in carried(path) and "class0" not in carried(path)


def test_a_search_keeps_its_results_and_keys_that_are_not_strings(path):
    grid = {"class_weight": [{False: 1, True: 3}, None], "degree": range(2, 4)}
    search = GridSearchCV(wm.SVC(), grid, cv=2).fit(X, y > 0)
    loaded = round_trip(search, path)
    assert loaded.param_grid == grid and not hasattr(loaded.estimator, "support_")
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.cv_results_), pd.DataFrame(search.cv_results_))


def test_requests_for_metadata_are_kept(path):
    with config_context(enable_metadata_routing=True):
        spline = SplineTransformer().set_fit_request(sample_weight="other")
        loaded = round_trip(make_pipeline(spline, wm.SVC()).fit(X, y), path)
    assert loaded[0].get_metadata_routing().fit.requests == {"sample_weight": "other"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_a_plain_pipeline_needs_no_skops(output, path, monkeypatch):
    if output == "polars":
        pytest.importorskip("polars")
    hide_skops(monkeypatch)
    model = make_pipeline(StandardScaler(), "passthrough", PCA(2), wm.SVC()).set_output(transform=output).fit(X, y)
    assert type(round_trip(model, path)[:-1].transform(X)) is type(model[:-1].transform(X))


def test_a_missing_skops_names_the_extra(path, monkeypatch):
    wm.save(model := make_pipeline(SimpleImputer(), wm.SVC()).fit(X, y), path)
    hide_skops(monkeypatch)
    for call in (lambda: wm.save(model, path), lambda: wm.load(path)):
        with pytest.raises(ImportError, match=r"SimpleImputer needs skops.*widemargin\[skops\]"):
            call()


def test_our_search_needs_no_skops_for_its_splitter_or_scorer(path, monkeypatch):
    wm.save(search := wm.SVCCV(**SEARCH).fit(X, y), path)
    hide_skops(monkeypatch)
    for loaded in (wm.load(path), round_trip(search, path)):
        assert_equal(outputs(loaded, X), outputs(search, X))
        with pytest.raises(ValueError, match="could not hold its _Scorer"):
            loaded.score(X, y)


def first_step(document):
    return document["model"]["parameters"]["steps"][0]["items"][1]


@pytest.mark.parametrize("function", [json.loads, np.load, stats.norm(), clone], ids=lambda each: type(each).__name__)
def test_a_file_with_an_unlisted_type_is_refused(function, path):
    wm.save(make_pipeline(SimpleImputer(), wm.SVC()).fit(X, y), path)
    data = npy(np.frombuffer(skops.io.dumps(SimpleImputer(strategy=function)), np.uint8))
    rewrite(path, lambda doc, members: members.update({first_step(doc)["data"]["name"] + ".npy": data}))
    with pytest.raises(ValueError, match="which is not trusted"):
        wm.load(path)


@pytest.mark.parametrize(
    "node", [{"type": "ufunc", "name": "load"}, {"type": "distribution", "call": ["describe", [], None]}], ids=str
)
def test_a_name_stands_only_for_a_ufunc_or_a_distribution(node, path):
    wm.save(wm.SVC().fit(X, y), path)
    rewrite(path, lambda doc, _: doc["model"]["parameters"].update(kernel=node))
    with pytest.raises(ValueError, match=f"has no {node['type']}"):
        wm.load(path)


def test_an_object_that_does_not_open_names_both_versions(path):
    def change(document, members):
        first_step(document)["sklearn"] = "0.9"
        members[first_step(document)["data"]["name"] + ".npy"] = npy(np.zeros(9, np.uint8))

    wm.save(make_pipeline(SimpleImputer(), wm.SVC()).fit(X, y), path)
    rewrite(path, change)
    with pytest.raises(ValueError, match=r"SimpleImputer, saved with scikit-learn 0\.9, does not open with 1"):
        wm.load(path)
