"""Rows stay with their labels and weights when the graph gives another order each time. The optimum has no order."""

import contextvars

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, scores
from sklearn.base import clone

from widemargin import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")

from distributed import Client  # noqa: E402

from widemargin.dask import fit, predict  # noqa: E402

FEATURES = list("abc")


def table_of(classes=2):
    X, y = blobs(400, classes, d=3, apart=2.0)
    return pd.DataFrame(X, columns=FEATURES).assign(y=y, weight=np.where(X[:, 1] > 0, 3.0, 0.2))


def shuffled_frame(table):
    return dd.from_pandas(table, 4).map_partitions(lambda part: part.sample(frac=1))


def shuffled_array(table):
    array = da.from_array(table.to_numpy(), (100, -1))
    return array.map_blocks(lambda block: np.random.default_rng().permutation(block), meta=array._meta)


def columns(frame):
    return frame[FEATURES], frame.y, frame.weight


def array_columns(table):
    array = shuffled_array(table)
    return array[:, :3], array[:, 3].rechunk(150), array[:, 4]


FORMS = {
    "frame": lambda table: columns(shuffled_frame(table)),
    "array": array_columns,
    "shuffle": lambda table: columns(shuffled_frame(table).shuffle("a")),
    "sorted": lambda table: columns(shuffled_frame(table).sort_values("weight")),
    "filtered": lambda table: columns((frame := shuffled_frame(table))[frame.weight > 0].repartition(npartitions=3)),
    "persisted": lambda table: [each.to_dask_array() for each in columns(shuffled_frame(table).persist())],
}


def assert_optimum(model, table):
    X = table[FEATURES] if hasattr(model, "feature_names_in_") else table[FEATURES].to_numpy()
    expected = clone(model).fit(X, table.y, table.weight)
    assert_allclose(scores(model, X), scores(expected, X), atol=2e-2)


@pytest.mark.parametrize("form", FORMS)
def test_every_form(client, form):
    table = table_of()
    assert_optimum(fit(SVC(), *FORMS[form](table)), table)


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (SVC(), 4),
        (NuSVC(), 2),
        (SVR(), 2),
        (NuSVR(), 2),
        (OneClassSVM(tol=1e-5), 2),
        (LinearSVC(tol=1e-8), 3),
        (LinearSVR(loss="squared_epsilon_insensitive", tol=1e-8), 2),
    ],
    ids=str,
)
def test_every_model(client, model, classes):
    table = table_of(classes)
    assert_optimum(fit(model, *FORMS["frame"](table)), table)


@pytest.mark.parametrize("converted", [(0, 1, 2), (0,), (1,)], ids=["all", "X", "y"])
def test_a_shuffle_that_dask_has_copied_is_refused(client, converted):
    data = [each.values if k in converted else each for k, each in enumerate(FORMS["frame"](table_of()))]
    with pytest.raises(ValueError, match="their rows may not match"):
        fit(SVC(), *data)


def test_noise_in_the_targets_alone_is_no_fault(client):
    table = table_of()
    X, y, weights = columns(dd.from_pandas(table, 4))
    noisy = y.map_partitions(lambda part: part + 1e-6 * np.random.default_rng().random(len(part)))
    assert_optimum(fit(SVR(), X, noisy, weights), table)


def test_predictions_stay_with_the_rows_that_are_computed_beside_them(client):
    table = table_of()
    model = SVC().fit(table[FEATURES].to_numpy(), table.y)
    X = shuffled_array(table)[:, :3]
    rows, labels = da.compute(X, predict(model, X))
    assert_array_equal(labels, model.predict(rows))


@pytest.mark.parametrize("form", ["frame", "shuffle"])
@pytest.mark.parametrize(("model", "classes"), [(SVC(), 2), (SVC(), 3), (LinearSVC(tol=1e-8), 2)], ids=str)
def test_a_client_that_is_not_the_default(cluster, model, classes, form, monkeypatch):
    monkeypatch.setattr("distributed.client._global_clients", {})
    table = table_of(classes)
    with Client(cluster, set_as_default=False) as other:
        # An empty context hides the client of the other tests.
        contextvars.Context().run(fit, model, *FORMS[form](table), client=other)
    assert_optimum(model, table)
