"""Everything of scikit-learn's, SciPy's and pandas' that a model may hold comes back whole."""

import datetime as dt
import inspect
import io
import json
import sys
import zipfile
from decimal import Decimal
from fractions import Fraction
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from same_state import assert_same_state
from scipy import stats
from sklearn import feature_selection, metrics, model_selection, preprocessing
from sklearn.base import clone
from sklearn.cluster import Birch
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as gaussian
from sklearn.impute import SimpleImputer
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from stock_estimators import KINDS, X, fitted, made, y

import widemargin as wm

pytestmark = pytest.mark.filterwarnings("ignore")
SVM = wm.SVC().fit(X, y)


def saved(model):
    wm.save(model, file := io.BytesIO())
    return file.getvalue()


def reloaded(model):
    return wm.load(io.BytesIO(saved(model)))


def carried(value):
    """The value after a round trip inside an object that skops writes."""
    model = Pipeline([("holder", FunctionTransformer(kw_args={"value": value})), ("svm", SVM)])
    return reloaded(model)[0].kw_args["value"]


def dense(result):
    return result.toarray() if sp.issparse(result) else result


@pytest.mark.parametrize("name", KINDS)
def test_every_estimator(name):
    model, rows = fitted(made(name))
    loaded = reloaded(Pipeline([("stock", model), ("svm", SVM)]))[0]
    assert_same_state(loaded, model)
    for method in "predict", "predict_proba", "transform":
        if hasattr(model, method):
            found, expected = (dense(getattr(each, method)(rows)) for each in (loaded, model))
            assert_allclose(found, expected, atol=1e-12)  # BLAS may round differently for a copy of an array


def test_the_candidates_of_a_search_share_a_long_list():
    words = [f"word{index}" for index in range(20_000)]
    candidates = carried(tuple({"words": words} for _ in range(200)))
    assert candidates[0]["words"] == words and candidates[-1]["words"] is candidates[0]["words"]


def test_a_birch_goes_on_learning():
    model = Birch(threshold=0.1, branching_factor=3).fit(X[:20])
    loaded = reloaded(model)
    assert_array_equal(*(each.partial_fit(X[20:]).subcluster_centers_ for each in (loaded, model)))


@pytest.mark.parametrize("metric", ["chebyshev", "canberra", "dice", "haversine"])
def test_the_metric_of_a_neighbour_index(metric):
    model = NearestNeighbors(algorithm="ball_tree", metric=metric).fit(X[:, :2])
    assert_equal(reloaded(model).kneighbors(X[:, :2]), model.kneighbors(X[:, :2]))


def test_every_scorer():
    scorers = [metrics.get_scorer(name) for name in metrics.get_scorer_names()]
    scorers += [metrics.make_scorer(partial(metrics.fbeta_score, beta=2)), metrics.check_scoring(SVM, ["f1", "recall"])]
    assert_same_state(carried(scorers), scorers)


def test_every_metric_and_score_function_alone_and_in_a_partial():
    names = set(metrics.__all__) - {"get_scorer", "get_scorer_names", "make_scorer", "check_scoring"}
    functions = [getattr(metrics, name) for name in sorted(names)]
    functions += [getattr(module, name) for module in (feature_selection, preprocessing) for name in module.__all__]
    functions += [*metrics.pairwise.kernel_metrics().values(), *metrics.pairwise.distance_metrics().values()]
    functions = [*filter(inspect.isfunction, functions), np.std, np.log1p, stats.zscore]
    assert len(functions) > 100
    functions += [partial(function, X[0], option=pd.NA) for function in functions]
    assert_same_state(carried(functions), functions)


def test_every_splitter():
    needed = {"LeavePOut": [2], "LeavePGroupsOut": [2], "PredefinedSplit": [y]}
    kinds = {name: kind for name, kind in vars(model_selection).items() if hasattr(kind, "split") and name[0].isupper()}
    splitters = [kind(*needed.get(name, [])) for name, kind in kinds.items() if not name.startswith("Base")]
    assert len(splitters) >= 15
    assert_same_state(carried(splitters), splitters)
    search = wm.SVCCV(Cs=[1], gammas=[1], cv=2).fit(X, y)
    for splitter in splitters:
        assert_same_state(reloaded(search.set_params(cv=splitter)).cv, splitter)


def test_every_kernel_of_a_gaussian_process():
    names = "ConstantKernel DotProduct ExpSineSquared Matern PairwiseKernel RBF RationalQuadratic WhiteKernel"
    parts = [getattr(gaussian, name)() for name in names.split()]
    kernel = sum(parts[1:], parts[0] * parts[1] ** 2)
    model = GaussianProcessRegressor(kernel, optimizer=None).fit(X[:, :1], y)
    assert_array_equal(reloaded(model).predict(X[:, :1]), model.predict(X[:, :1]))
    assert carried(gaussian.CompoundKernel(parts)).kernels == parts


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pd.DataFrame])
@pytest.mark.parametrize("kernel", [metrics.pairwise.laplacian_kernel, partial(metrics.pairwise.rbf_kernel, gamma=2)])
def test_a_kernel_function_of_scikit_learn(kernel, form):
    model = wm.SVC(kernel=kernel).fit(form(X), y)
    assert_array_equal(reloaded(model).decision_function(form(X)), model.decision_function(form(X)))


def test_every_distribution_of_scipy():
    families = [each for each in vars(stats).values() if isinstance(each, stats.rv_continuous | stats.rv_discrete)]
    frozen = [family(*[0.5] * family.numargs, loc=1) for family in families if family.name != "poisson_binom"]
    for found, expected in zip(carried(frozen), frozen, strict=True):
        assert (type(found.dist), found.args, found.kwds) == (type(expected.dist), expected.args, expected.kwds)


@pytest.mark.parametrize(
    "distribution",
    [
        stats.expon,
        stats.randint(1, 9),
        stats.rv_discrete(values=([1, 10], [0.3, 0.7])),
        stats.rv_histogram(([1, 3], [1, 2, 8]), density=False),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_randomized_search_draws_as_before(distribution):
    search = model_selection.RandomizedSearchCV(wm.SVC(), {"C": distribution}, n_iter=3, cv=2, random_state=0).fit(X, y)
    drawn = clone(reloaded(search)).fit(X, y).cv_results_["param_C"]
    assert list(drawn) == pytest.approx(list(search.cv_results_["param_C"]), rel=1e-12)


DAYS = pd.date_range("2024-03-30", periods=3)
COLUMNS = {
    "Int64": pd.array([1, None, 3], "Int64"),
    "Float32": pd.array([0.5, None, 3], "Float32"),
    "boolean": pd.array([True, None, False], "boolean"),
    "string": pd.array(["a", None, "c"], "string"),
    "str": pd.Series(["a", None, "c"]).array,
    "sparse": pd.arrays.SparseArray([0, 1, 2]),
    "category": pd.Categorical(["S", "L", "M"], ["S", "M", "L"], ordered=True),
    "bins": pd.cut([0.1, 1.5, 2.9], 3),
    "intervals of time": pd.interval_range(DAYS[0], periods=3).array,
    "datetime": DAYS.array,
    "zone": DAYS.tz_localize("Europe/Paris").array,
    "offset": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=5.5))).array,
    "timedelta": pd.to_timedelta([1, 2, 3], "ns").array,
    "period": pd.period_range("2024Q1", periods=3, freq="Q-MAR").array,
    "date": DAYS.date,
    "time": np.array([dt.time(hour) for hour in range(3)]),
    "decimal": np.array([Decimal("0.10"), Decimal("1e30"), Decimal(-2)]),
}
VALUES = [
    *(pd.NA, pd.NaT, pd.Timestamp("2024-10-27 00:30:00.000000001", tz="UTC").tz_convert("Europe/Paris")),
    *(dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")), dt.timedelta(-1, 2, 3)),
    *(pd.CategoricalDtype, str.split, 1j, sp.lil_array(np.eye(2))),
    *([pd.CategoricalDtype, "object"], (2, 1j), np.array([1, 2, 3, 4, 5, 1j], object)),
    make_column_selector(dtype_include=pd.CategoricalDtype),
    *(Fraction(1, 3), {pd.NA, 1}, frozenset([dt.date(2024, 1, 1)]), slice(np.int64(1), None), range(2**40)),
    *({np.datetime64("2024-01-01"): b"\0", pd.Period("2024"): 1j}, np.random.default_rng(0)),
    *(pd.Index(["a", 1], name="n"), pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["x", None])),
    *(form(np.eye(3, dtype=np.float32)) for form in (sp.csc_matrix, sp.coo_array, sp.dia_array, sp.bsr_array)),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value(value):
    assert_same_state(carried(value), value)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_as_an_array_an_index_and_a_dtype(name):
    column = pd.Series(COLUMNS[name])
    found = carried([column.array, pd.Index(column), column.dtype, list(column)])
    assert pd.Series(found[0]).equals(column) and found[1].equals(pd.Index(column))
    assert str(found[1].dtype) == str(pd.Index(column).dtype) and found[2] == column.dtype
    assert_same_state(found[3], list(column))


@pytest.mark.parametrize("encoder", [OneHotEncoder, OrdinalEncoder])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_as_categories(name, encoder):
    table = pd.DataFrame({"column": COLUMNS[name], "text": list("abc")}).dropna()
    table = pd.concat([table] * 4, ignore_index=True)
    # scikit-learn 1.6 cannot select by an index of pandas' own strings.
    names = table.columns.astype(object) if sklearn.__version__.startswith("1.6.") else table.columns
    columns = ColumnTransformer([("all", encoder(), names)])
    model = make_pipeline(columns, wm.SVC()).fit(table, table.text)
    loaded = reloaded(model)
    assert_same_state(loaded[0].transformers_[0][1].categories_, columns.transformers_[0][1].categories_)
    assert_array_equal(loaded.decision_function(table), model.decision_function(table))


def test_columns_of_arrow():
    pa = pytest.importorskip("pyarrow", exc_type=ImportError)  # it needs NumPy 2
    kinds = [pa.string(), pa.int8(), pa.date32(), pa.decimal128(5, 2), pa.timestamp("s", "Europe/Paris")]
    values = ["a", 1, dt.date(2024, 1, 1), Decimal("0.25"), pd.Timestamp("2024", tz="UTC")]
    columns = [pd.array([value, None], pd.ArrowDtype(kind)) for value, kind in zip(values, kinds, strict=True)]
    assert_same_state(carried(columns), columns)


@pytest.mark.parametrize("scoring", ["loss", "f1", None])
def test_boosting_on_categories_with_early_stopping(scoring):
    table = pd.DataFrame({"number": X[:, 0], "kind": pd.Categorical(list("uvw") * 12)})
    model = KINDS["HistGradientBoostingClassifier"](max_iter=2, early_stopping=True, scoring=scoring, random_state=0)
    model.set_params(min_samples_leaf=2).fit(table, y)
    assert_array_equal(reloaded(model).predict_proba(table), model.predict_proba(table))


def test_our_search_with_a_kernel_function():
    search = wm.SVCCV(Cs=[1], cv=2, kernel=metrics.pairwise.rbf_kernel).fit(X, y)
    assert_array_equal(reloaded(search).decision_function(X), search.decision_function(X))


def test_pandas_missing_value_is_still_imputed():
    table = pd.DataFrame(X).astype("Float64").mask(X > 1.5)
    model = make_pipeline(SimpleImputer(missing_values=pd.NA), wm.SVC()).fit(table, y)
    assert_array_equal(reloaded(model).decision_function(table), model.decision_function(table))


def test_a_value_of_pandas_names_the_missing_package(monkeypatch):
    data = saved(make_pipeline(SimpleImputer(missing_values=pd.NA), wm.SVC()).fit(X, y))
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="needs pandas"):
        wm.load(io.BytesIO(data))


@pytest.mark.parametrize(("missing", "version"), [(np.nan, 2), (pd.NA, 3)])
def test_a_file_has_the_earliest_version_that_holds_it(missing, version):
    data = saved(make_pipeline(SimpleImputer(missing_values=missing), wm.SVC()).fit(X, y))
    assert json.loads(zipfile.ZipFile(io.BytesIO(data)).read("model.json"))["version"] == version


EDITS = {
    "float32": lambda array: array.astype(np.float32),
    "float16": lambda array: array.astype(np.float16),
    "int8": lambda array: (8 * array).astype(np.int8),
    "strided": lambda array: array.repeat(2, axis=-1)[..., ::2],
    "big-endian": lambda array: array.astype(">f8"),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize(
    ("model", "names"),
    [
        (wm.LinearSVC(), "coef_ intercept_"),
        (wm.LinearSVR(), "coef_ intercept_"),
        (wm.SubgradientSVC(), "coef_ intercept_"),
        (wm.SVC(probability=True, random_state=0), "support_vectors_ dual_coef_ intercept_ probA_ probB_"),
        (StandardScaler(), "mean_ scale_"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_edited_weights(model, names, edit):
    model = clone(model).fit(X, y)
    for name in names.split():
        setattr(model, name, EDITS[edit](getattr(model, name)))
    loaded = reloaded(model)
    for method in "predict", "decision_function", "predict_proba", "transform":
        if hasattr(model, method):
            assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))


def test_weights_in_other_containers():
    model = make_pipeline(StandardScaler(), wm.LinearSVC()).fit(X, y)
    model[0].mean_ = pd.Series(model[0].mean_)
    model[1].coef_ = sp.csc_matrix(model[1].coef_, dtype=np.float32)
    model[1].intercept_ = [1]
    loaded = reloaded(model)
    assert loaded[1].coef_.dtype == np.float32
    assert_array_equal(loaded[0].mean_, model[0].mean_)
    assert_array_equal(loaded[1].decision_function(X), model[1].decision_function(X))
