"""`svmutil` against scikit-learn's LIBSVM and NumPy. tests/ecosystem has it beside LIBSVM's own package."""

import io
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.preprocessing import MinMaxScaler

from widemargin import svmutil as su

X = np.random.default_rng(0).normal(size=(90, 4)).round(2)
X[np.abs(X) < 0.4] = 0
y = np.array([2, 5, 7])[np.digitize(X[:, 0] + 0.5 * X[:, 1], [-0.4, 0.4])]
X, y = X[np.argsort(y, kind="stable")], np.sort(y)  # so that LIBSVM's order of labels is scikit-learn's


def as_dicts(X):
    return [{j + 1: row[j] for j in np.flatnonzero(row)[::-1]} for row in X]


def halves(X):
    """With every entry stored twice."""
    X = sp.csr_matrix(X)
    return sp.csr_matrix((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), shape=X.shape)


FORMS = {
    "lists": np.ndarray.tolist,
    "tuples": lambda X: tuple(map(tuple, X)),
    "dicts": as_dicts,
    "an array of dicts": lambda X: np.array(as_dicts(X)),
    "arrays": list,
    "indices and values": lambda X: [(j := np.flatnonzero(row)[::-1], row[j]) for row in X],
    "an array": np.asfortranarray,
    "csr_matrix": sp.csr_matrix,
    "coo_array": sp.coo_array,
    "repeated entries": halves,
}


@pytest.mark.parametrize("step", [1, 9], ids=["many rows", "few rows"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_rows_gives_libsvms_model(form, step):
    rows, labels = X[::step], y[::step]
    model = su.svm_train(labels, FORMS[form](rows), "-q -e 1e-8")
    stock = svm.SVC(gamma=0.25, tol=1e-8, decision_function_shape="ovo").fit(rows, labels)
    predicted, (percent, *_), values = su.svm_predict(labels, FORMS[form](2 * rows), model, "-q")
    assert predicted == stock.predict(2 * rows).tolist()
    assert percent == pytest.approx(100 * stock.score(2 * rows, labels))
    assert_allclose(values, stock.decision_function(2 * rows), atol=1e-5)
    assert model.get_sv_indices() == (stock.support_ + 1).tolist()
    assert model.get_SV() == as_dicts(stock.support_vectors_)
    assert_allclose(model.get_sv_coef(), stock.dual_coef_.T, atol=1e-4)


@pytest.mark.parametrize(("labels", "order"), [([3, 8], [3, 8]), ([8, 3], [8, 3]), ([-1, 1], [1, -1])])
def test_a_score_is_positive_for_the_first_label(labels, order):
    model = su.svm_train(labels, [[1], [-1]], "-q -t 0 -c 9")
    predicted, _, values = su.svm_predict([], [[1], [-1]], model, "-q")
    assert model.get_labels() == order and predicted == labels
    assert_allclose(values, [[1 if label == order[0] else -1] for label in labels])


@pytest.mark.parametrize("spacing", [1, 50], ids=["dense", "sparse"])
def test_a_feature_that_the_model_lacks_counts_in_the_distance(spacing):
    rows = [{spacing * j: value for j, value in row.items()} for row in as_dicts(X)]
    model = su.svm_train(y, rows, "-q -s 3 -g 0.1")
    plain, wider = (su.svm_predict([], [rows[0] | more], model, "-q")[0][0] for more in ({}, {201: 3, 10**9: -4}))
    assert wider + model.rho[0] == pytest.approx((plain + model.rho[0]) * np.exp(-0.1 * 25))


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sp.csr_matrix])
def test_a_precomputed_kernel(form):
    K = form(np.c_[1:91, X @ X.T])
    model = su.svm_train(su.svm_problem(y, K, isKernel=True), su.svm_parameter("-q -t 4 -s 3 -e 1e-8"))
    assert_allclose(su.svm_predict(y, K, model)[0], svm.SVR(kernel="linear", tol=1e-8).fit(X, y).predict(X), atol=1e-4)


def test_parameters_are_attributes_and_the_summary_goes_to_print_func(capsys):
    param, heard = su.svm_parameter(), []
    param.svm_type, param.kernel_type, param.nu = su.NU_SVR, su.kernel_names.POLY, 0.3
    param.print_func = su.PRINT_STRING_FUN(heard.append)
    model = su.svm_train(su.svm_problem(y, X), param)
    assert capsys.readouterr().out == "" and heard[0].endswith(b"Total nSV = %d\n" % model.get_nr_sv())
    assert model.get_sv_coef() == su.svm_train(y, X, ["-s", "4", "-t", "1", "-n", "0.3"]).get_sv_coef()
    assert capsys.readouterr().out == heard[0].decode() and model.param.gamma == 0.25


def test_cross_validation_returns_what_it_prints(capsys):
    left_out = [svm.SVC(gamma=0.25).fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[[i]])[0] for i in range(90)]
    assert (percent := su.svm_train(y, X, "-q -v 90")) == pytest.approx(100 * np.mean(left_out == y))
    assert capsys.readouterr().out == f"Cross Validation Accuracy = {percent:g}%\n"
    assert f"Mean squared error = {su.svm_train(y, X, '-s 3 -v 3'):g}\n" in capsys.readouterr().out


@pytest.mark.parametrize("flags", ["-s 0", "-s 1", "-s 2", "-s 3", "-s 4 -t 1"])
def test_a_model_survives_a_file_a_pickle_and_threads(flags, tmp_path):
    model = su.svm_train(y, X, f"-q -b 1 {flags}")
    su.svm_save_model(tmp_path / "model", model)
    for options in "-q", "-q -b 1":
        predicted, _, values = su.svm_predict(y, X, model, options)
        for copy in su.svm_load_model(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
            with ThreadPoolExecutor(2) as pool:
                alone = list(pool.map(su.svm_predict, [[]] * 90, X[:, None], [copy] * 90, [options] * 90))
            assert [each[0][0] for each in alone] == predicted and [each[2][0] for each in alone] == values


def test_a_change_to_a_model_s_fields_applies(tmp_path):
    model = su.svm_train(y, X, "-q -s 3")
    su.svm_predict(y, X, model, "-q")
    model.rho[0] = 4
    model.sv_coef[0][0] += 1
    model.param.gamma = 0.7
    distances = ((X[:, None] - X[np.subtract(model.sv_indices, 1)]) ** 2).sum(axis=2)
    expected = np.exp(-0.7 * distances) @ model.sv_coef[0] - 4
    su.svm_save_model(tmp_path / "model", model)
    for each in model, su.svm_load_model(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_allclose(su.svm_predict(y, X, each, "-q")[0], expected, atol=1e-9)


def test_a_change_to_labels_and_sigmoids_applies():
    model = su.svm_train(y, X, "-q -b 1")
    before = su.svm_predict(y, X, model, "-q")[0]
    model.label[0] = 9
    model.probA, model.probB = np.zeros((2, 3))
    assert su.svm_predict(y, X, model, "-q")[0] == [9 if label == 2 else label for label in before]
    assert_allclose(su.svm_predict(y, X, model, "-q -b 1")[2], 1 / 3)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda model: model.rho.append(0), "rho"),
        (lambda model: model.probA.append(0), "probA"),
        (lambda model: model.nSV.pop(), "nSV"),
        (lambda model: setattr(model.SV[0][0], "value", 9), "SV"),
        (lambda model: setattr(model.param, "gamma", -1), "gamma"),
        (lambda model: setattr(model.param, "kernel_type", 4), "kernel_type"),
    ],
)
def test_a_change_that_cannot_apply_is_refused(change, name):
    model = su.svm_train(y, X, "-q")
    change(model)
    with pytest.raises(ValueError, match=name):
        su.svm_predict(y, X, model, "-q")


def test_a_model_that_cannot_be_read_is_none(tmp_path, capsys):
    (tmp_path / "data").write_text("1 1:1\n")
    assert su.svm_load_model(tmp_path / "data") is None and su.svm_load_model(tmp_path / "missing") is None
    out, err = capsys.readouterr()
    assert out.count("can't open model file") == 2 and "not a LIBSVM model" in err


def test_the_c_functions_take_nodes():
    model, out = su.svm_train(y, X, "-q -b 1"), (su.c_double * 3)()
    nodes, largest = su.gen_svm_nodearray([0.5, 0, 2, 7], feature_max=3)
    assert largest == 3 and list(map(str, nodes)) == ["1:0.5", "3:2", "-1:0"]
    nodes[1].index = -1
    for function, options in (su.libsvm.svm_predict_values, ""), (su.libsvm.svm_predict_probability, "-b 1"):
        (label,), _, (values,) = su.svm_predict([], [[0.5]], model, options)
        assert function(model, nodes, out) == label and out[:] == values
    assert su.libsvm.svm_predict(model, model.SV[0]) == su.svm_predict([], model.get_SV()[:1], model)[0][0]


def test_reading_a_problem(tmp_path):
    text = "+1 3:2 1:.5\r\n-2.5\r\n0 2:0 4:1e1"
    (tmp_path / "rows").write_bytes(text.encode("utf-8-sig"))
    assert su.svm_read_problem(io.StringIO(text)) == ([1, -2.5, 0], [{1: 0.5, 3: 2}, {}, {2: 0, 4: 10}])
    labels, rows = su.svm_read_problem(tmp_path / "rows", return_scipy=True)
    assert isinstance(rows, sp.csr_matrix) and rows.nnz == 3 and labels.tolist() == [1, -2.5, 0]
    assert_array_equal(rows.toarray(), [[0.5, 0, 2, 0], [0, 0, 0, 0], [0, 0, 0, 10]])
    assert_array_equal(su.svm_read_problem(io.StringIO("1 1:3\n1 0:2"), True)[1].toarray(), [[0, 3], [2, 0]])
    assert su.svm_read_problem(io.StringIO()) == ([], [])


@pytest.mark.parametrize("form", [np.asarray, list, tuple])
@pytest.mark.parametrize("count", [1, 40, 90])
def test_evaluations(count, form):
    true, predicted = y[-count:] + 1e9, np.rint(y + X[:, 2])[-count:] + 1e9
    correlation = np.corrcoef(true, predicted)[0, 1] if count > 1 else np.nan
    expected = 100 * np.mean(true == predicted), np.mean((true - predicted) ** 2), correlation**2
    assert_allclose(su.evaluations(form(true), form(predicted)), expected)


@pytest.mark.parametrize("lower", [-1, 0])
def test_scaling(lower):
    rows = np.c_[X, np.abs(X), X + 9]
    ranges = su.csr_find_scale_param(sp.csr_matrix(np.c_[rows, np.ones(90)]), lower, 3)
    expected = np.c_[MinMaxScaler((lower, 3)).fit(rows).transform(2 * rows), np.zeros((90, 2))]
    for width in 13, 14, 5:
        scaled = su.csr_scale(sp.csr_matrix(np.c_[2 * rows, y, y][:, :width]), ranges)
        assert_allclose(scaled.toarray(), expected[:, :width], atol=1e-12)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: su.svm_train(y[1:], X), "89 labels and 90 rows"),
        (lambda: su.svm_train([], []), "no rows"),
        (lambda: su.svm_train([1, 0.5], [[1], [2]]), "Row 1 of x: the label 0.5"),
        (lambda: su.svm_train([1, 2], [[1], [np.nan]]), "Row 1 of x has 1:nan"),
        (lambda: su.svm_train([1, 2], [{-1: 1}, {}]), "Row 0 of x has -1:1"),
        (lambda: su.svm_train([1, 2], [{}, {2**31: 1}]), "Row 1 of x has 2147483648:1"),
        (lambda: su.svm_train([1, 2], sp.csr_matrix([[1], [np.inf]])), "infinity"),
        (lambda: su.svm_problem([1] * 300, sp.csr_matrix(([1], ([0], [2**31 - 2])), (300, 2**31 - 1))), "too large"),
        (lambda: su.svm_train([1, 2], [1, 2]), "A row must be"),
        (lambda: su.svm_train([1, 2], "12"), "x must be"),
        (lambda: su.svm_train(y, X, "-x 1"), "Wrong options: '-x'"),
        (lambda: su.svm_train(y, X, "-c"), "-c: must be"),
        (lambda: su.svm_train(y, X, "-w 2"), "-w: must be"),
        (lambda: su.svm_train(y, X, "-v 1"), "-v: must be"),
        (lambda: su.svm_train(y, X, "-t 4"), "first pair must be 0:n"),
        (lambda: su.svm_predict(y, X, su.svm_train(y, X), "-b 1"), "Train it with -b 1"),
        (lambda: su.svm_predict(y[1:], X, su.svm_train(y, X)), "89 and 90"),
        (lambda: su.svm_predict(y, X, None), "svm_load_model returns"),
        (lambda: su.svm_read_problem(io.StringIO("1 1:1\n1 x")), "line 2"),
        (lambda: su.svm_read_problem(io.BytesIO(b"1 1:1")), "text mode"),
    ],
)
def test_a_mistake_is_named(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


def test_it_imports_no_slow_library():
    script = (
        "import sys; from widemargin.svmutil import *; x = [[1], [2]]\n"
        "svm_predict([], x, svm_train([1, 2], x, '-b 1'), '-b 1'); assert not {'sklearn', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
