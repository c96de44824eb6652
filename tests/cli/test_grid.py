"""`widemargin grid`."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from command_line import X, write_kernel, y
from sklearn import metrics, svm
from sklearn.datasets import dump_svmlight_file
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict


def table(path="data.out"):
    return np.array([re.findall(r"=(\S+)", line) for line in Path(path).read_text().splitlines()], float)


@pytest.mark.parametrize(
    ("flags", "model", "scoring", "factor"),
    [("-w4 3", svm.SVC(class_weight={4: 3}), None, 100), ("-s 3", svm.SVR(), "neg_mean_squared_error", -1)],
)
def test_the_rates_and_the_choice_are_those_of_a_plain_search(run, flags, model, scoring, factor):
    dump_svmlight_file(X[:20], y[:20], "data", zero_based=False)
    last = run(f"grid -v 20 -e 1e-8 -log2c -1,5,3 -log2g 0,-4,-4 {flags} data").splitlines()[-1]
    grid = {"C": [0.5, 4.0, 32.0], "gamma": [0.0625, 1.0]}
    stock = GridSearchCV(model.set_params(tol=1e-8), grid, scoring=scoring, cv=LeaveOneOut()).fit(X[:20], y[:20])
    assert np.array(sorted(table().tolist()))[:, 2] == pytest.approx(
        factor * stock.cv_results_["mean_test_score"], 1e-4
    )
    expected = [*stock.best_params_.values(), factor * stock.best_score_]
    assert [float(word) for word in last.split()] == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("flags", ["-b 1", "-s 1", "-s 2", "-s 4", "-t 0", "-t 1 -d 2", "-t 3 -r -1", "-t 4"])
def test_each_rate_is_what_train_prints(run, flags):
    if flags == "-t 4":
        write_kernel("data", X @ X.T)
    run(f"grid -v 3 -e 1e-8 -log2c -2,2,2 -log2g -4,-3,1 {flags} data")
    assert len(table()) == 6
    for c, g, rate in table():
        printed = run(f"train -v 3 -e 1e-8 -c {2**c} -g {2**g} {flags} data")
        assert float(re.search(r"= ([\d.]+)", printed)[1]) == pytest.approx(rate, 1e-5)


@pytest.mark.parametrize(
    ("flags", "metric", "factor"),
    [
        ("-metric balanced_accuracy", metrics.balanced_accuracy_score, 100),
        ("-metric f1", partial(metrics.f1_score, average="macro"), 100),
        ("-metric auc", metrics.roc_auc_score, 100),
        ("-s 3 -metric mae", metrics.mean_absolute_error, 1),
        ("-s 3 -metric correlation", lambda a, b: np.corrcoef(a, b)[0, 1] ** 2, 1),
    ],
)
def test_other_metrics(run, flags, metric, factor):
    labels = 1 * (X[:20, 0] + X[:20, 1] ** 2 > np.median(X[:20, 0] + X[:20, 1] ** 2) + 0.3)
    dump_svmlight_file(X[:20], labels, "data", zero_based=False)
    rate = float(run(f"grid -q -v 20 -e 1e-8 -log2c 2,2,1 -log2g -2,-2,1 {flags} data").split()[-1])
    model = (svm.SVR if "-s 3" in flags else svm.SVC)(C=4, gamma=0.25, tol=1e-8)
    method = "decision_function" if "auc" in flags else "predict"
    held_out = cross_val_predict(model, X[:20], labels, cv=LeaveOneOut(), method=method)
    assert rate == pytest.approx(factor * metric(labels, held_out), 1e-4)


def test_epsilon_is_searched(run):
    last = run("grid -s 3 -v 3 -e 1e-8 -log2c 0,2,2 -log2g null -log2p -3,1,2 data").splitlines()[-1]
    assert len(table()) == 6
    for c, p, rate in table():
        printed = run(f"train -s 3 -v 3 -e 1e-8 -c {2**c} -p {2**p} data")
        assert float(re.search(r"= ([\d.]+)", printed)[1]) == pytest.approx(rate, 1e-5)
    c, p, rate = table()[table()[:, 2].argmin()]
    assert [float(word) for word in last.split()] == [2**c, 2**p, rate]


def test_the_default_grid_and_its_lines_do_not_depend_on_the_threads(run):
    assert (printed := run("grid --threads 1 data")) == run("grid --threads 3 -out other data")
    assert {(c, g) for c, g, _ in table()} == {(c, g) for c in range(-5, 16, 2) for g in range(-15, 4, 2)}
    assert re.fullmatch(r"(log2c=\S+ log2g=\S+ rate=\S+\n){110}", Path("other").read_text())
    assert re.fullmatch(r"(\[local\] \S+ \S+ \S+ \(best c=\S+, g=\S+, rate=\S+\)\n){110}\S+ \S+ \S+\n", printed)


def test_one_axis_and_no_file(run):
    rate = re.search(r"= ([\d.]+)", run("train -v 5 -c 8 -g 0.01 data"))[1]
    for flags, best in ("-log2c 3,3,1 -log2g null -g 0.01", 8), (f"-log2c null -c 8 -log2g {np.log2(0.01)},0,9", 0.01):
        words = run(f"grid -q -out null -gnuplot null {flags} data").split()
        assert [float(word) for word in words] == pytest.approx([best, float(rate)])
    assert [path.name for path in Path().iterdir()] == ["data"]


def test_a_gamma_that_fails_is_left_out(run):
    run("grid -t 1 -log2c 0,0,1 -log2g -2,600,602 data")
    assert table()[:, 1].tolist() == [-2] and "is left out" in run.err


def test_uncertified_fits_get_one_warning_that_names_a_point(run):
    run("grid -s 3 -e 1e-30 -v 2 -log2c 0,1,1 -log2g -2,-2,1 data")
    assert re.fullmatch(r".*2 of the rates .* At log2c=0.0 log2g=-2.0: Solver stalled.*\n", run.err)
    run("train -s 3 -e 1e-30 -v 2 data")
    assert run.err.count("Solver stalled") == 1


def test_the_heat_map(run):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    windows = pyplot.get_fignums()
    run("grid -log2c 0,1,1 -log2g -2,0,1 -png map.png data")
    assert Path("map.png").read_bytes().startswith(b"\x89PNG") and pyplot.get_fignums() == windows


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-log2c 1,5", "begin,end,step"),
        ("-log2c 1,5,0", "begin,end,step"),
        ("-log2g 1,5,-1", "begin,end,step"),
        ("-log2g 0,5000,1000", "begin,end,step"),
        ("-log2c null -log2g null", "both be null"),
        ("-log2p 0,1,1", "-log2p is for -s 3"),
        ("-metric mse", "-metric must be one of accuracy"),
        ("-resume", "no -resume"),
        ("-c 4", "-log2c null"),
        ("-out data", "would be overwritten"),
        ("-png nowhere/map.png", "folder does not exist"),
        ("-s 1 -n 1", "nu is infeasible"),
    ],
)
def test_a_mistake_gets_one_message(run, flags, cause):
    assert cause in run(f"grid {flags} data", fails=True)
