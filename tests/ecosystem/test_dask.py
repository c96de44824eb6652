"""The search and the patch on a real Dask cluster: two worker processes on loopback."""

import os
from collections import Counter

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import has_our_solver
from sklearn.datasets import make_classification
from sklearn.preprocessing import StandardScaler

from widemargin import SVCCV, SVRCV, patch_sklearn


@pytest.mark.parametrize("search", [SVCCV(), SVRCV(epsilons=[0.1, 0.3])], ids=["SVCCV", "SVRCV"])
def test_a_cluster_gives_the_same_result(client, search, capsys):
    X, y = make_classification(300, random_state=0)
    search.set_params(Cs=[1, 10], gammas=[0.01, 0.1], preprocessor=StandardScaler(), verbose=True)
    expected = search.fit(X, y).cv_results_["mean_test_score"], search.predict(X)
    with joblib.parallel_config(backend="dask"):
        search.fit(X, y)
    assert_array_equal(search.cv_results_["mean_test_score"], expected[0])
    assert_array_equal(search.predict(X), expected[1])
    assert "100%" in capsys.readouterr().err.split("\r")[-1]


def test_both_workers_take_part_and_each_gets_the_data_once(client, tmp_path):
    log = tmp_path / "arrivals"

    def arrive(values):
        with log.open("a") as file:
            print(os.getpid(), file=file)
        return Rows(values)

    class Rows:
        """Notes each process that unpickles it."""

        def __init__(self, values):
            self.values, self.shape = values, values.shape

        def __array__(self, dtype=None, copy=None):
            return self.values

        def __getitem__(self, rows):
            return self.values[rows]

        def __reduce__(self):
            return arrive, (self.values,)

    X, y = make_classification(1500, random_state=0)
    search = SVCCV(Cs=[1, 10], gammas=np.logspace(-2, 0, 8), scoring=lambda *_: os.getpid(), refit=False)
    with joblib.parallel_config(backend="dask"):
        search.fit(Rows(X), y)
    workers = set(client.run(os.getpid).values())
    assert len(workers) == 2 and os.getpid() not in workers
    assert {pid for fold in range(5) for pid in search.cv_results_[f"split{fold}_test_score"]} == workers
    arrivals = Counter(map(int, log.read_text().split()))
    assert [arrivals[pid] for pid in workers] == [1, 1]


def test_the_patch_reaches_the_workers_and_leaves_them_again(client):
    def ask(depth):
        if depth == 0:
            return {has_our_solver()}
        return set().union(*joblib.Parallel(2)(joblib.delayed(ask)(depth - 1) for _ in range(3)))

    with joblib.parallel_config(backend="dask"):
        with patch_sklearn():
            assert ask(2) == {True}
        assert ask(1) == {False}
    assert not any(client.run(has_our_solver).values())
