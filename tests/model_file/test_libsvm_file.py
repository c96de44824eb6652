"""save_libsvm and load_libsvm, against the format's definition and, where they are installed, LIBSVM's programs."""

import bz2
import gzip
import locale
import lzma
import shutil
import subprocess
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import scores
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file

import widemargin as wm
from widemargin import kernels
from widemargin._libsvm.text import read_rows

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-predict"), reason="LIBSVM's programs are not on the PATH")
X = np.random.default_rng(0).normal(size=(80, 4)).round(3)
y = np.array([7, -2, 5, 0])[2 * (X[:, 0] > 0) + (X[:, 1] > 0)]
MODELS = [wm.SVC(), wm.NuSVC(nu=0.3), wm.OneClassSVM(), wm.SVR(), wm.NuSVR()]
BINARY = """svm_type c_svc
kernel_type linear
nr_class 2
total_sv 2
rho 0.5
label 1 -1
nr_sv 1 1
SV
2 1:1 3:0.5
-2 2:1
"""
# The three pairs score x1, x2 and x3, so the votes can go round in a circle.
CIRCLE = """svm_type c_svc
kernel_type linear
nr_class 3
total_sv 3
rho 0 0 0
label 8 3 5
nr_sv 2 1 0
SV
1 0 1:1
0 1 2:1
0 1 3:1
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def load_text(path, text, **options):
    path.write_bytes(text.encode())
    return wm.load_libsvm(path, **options)


def svm_predict(path, rows, *flags):
    data, output = str(path.with_name("data")), path.with_name("output")
    dump_svmlight_file(rows, np.zeros(len(rows)), data, zero_based=False)
    subprocess.run(["svm-predict", "-q", *flags, data, path, output], check=True)
    return output.read_text().splitlines()


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", "precomputed", 3 * kernels.RBF(sigma=2)])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_every_type_and_kernel_comes_back(model, kernel, path):
    rows = (X + 1) @ (X + 1).T if kernel == "precomputed" else X + 1 / 3
    numbers = {"gamma": 0.05, "coef0": 0.1} if isinstance(kernel, str) else {}
    model = clone(model).set_params(kernel=kernel, **numbers).fit(rows, y)
    wm.save_libsvm(model, path)
    loaded = wm.load_libsvm(path)
    assert type(loaded) is type(model)
    method = "decision_function" if hasattr(model, "decision_function") else "predict"
    assert_allclose(getattr(loaded, method)(rows), getattr(model, method)(rows), atol=1e-11)
    if isinstance(kernel, str):
        assert_array_equal(loaded.dual_coef_, model.dual_coef_)
        assert_array_equal(loaded.support_vectors_, model.support_vectors_)


@needs_libsvm
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_svm_predict_gives_our_predictions(model, kernel, path):
    model = clone(model).set_params(kernel=kernel, gamma=0.05, coef0=0.1).fit(X + 1, y)
    wm.save_libsvm(model, path)
    assert_allclose(np.loadtxt(svm_predict(path, X)), model.predict(X), atol=1e-10)


@needs_libsvm
@pytest.mark.parametrize(("labels", "weights"), [(y, None), (y, {5: 0}), (np.where(y > 0, 1, -1), None), (y > 0, None)])
def test_svm_predict_gives_our_probabilities(labels, weights, path):
    model = wm.SVC(probability=True, class_weight=weights, random_state=0).fit(X, labels)
    wm.save_libsvm(model, path)
    header, *lines = svm_predict(path, X, "-b", "1")
    order = np.argsort([int(word) for word in header.split()[1:]])
    assert_allclose(np.loadtxt(lines)[:, 1:][:, order], model.predict_proba(X), atol=5e-3)  # LIBSVM's own tolerance


@needs_libsvm
@pytest.mark.parametrize("svm_type", range(5))
def test_models_of_svm_train_predict_the_same(svm_type, path):
    dump_svmlight_file(X, y, data := str(path.with_name("train")), zero_based=False)
    subprocess.run(["svm-train", "-q", "-s", str(svm_type), "-b", str(int(svm_type != 2)), data, path], check=True)
    model, rows = wm.load_libsvm(path), np.random.default_rng(1).normal(size=(500, 4)).round(3)
    assert_allclose(model.predict(rows), np.loadtxt(svm_predict(path, rows)), atol=1e-10)
    if svm_type < 2:
        header, *lines = svm_predict(path, rows, "-b", "1")
        order = np.argsort([int(word) for word in header.split()[1:]])
        assert_allclose(model.predict_proba(rows), np.loadtxt(lines)[:, 1:][:, order], atol=5e-3)
    if svm_type != 2:
        fields = [line for line in path.read_text().splitlines() if line.startswith(("label", "prob", "rho"))]
        wm.save_libsvm(model, path)
        assert set(fields) <= set(path.read_text().splitlines())


def test_a_binary_score_is_positive_for_the_files_first_label(path):
    rows = X[:, :3]
    score = rows @ [2, -2, 1] - 0.5
    assert_allclose(load_text(path, BINARY).decision_function(rows), score, atol=1e-12)
    model = load_text(path, BINARY.replace("label 1 -1", "label 3 4\nprobA -2\nprobB 0.25"))
    assert_array_equal(model.predict(rows), np.where(score > 0, 3, 4))
    assert_allclose(model.predict_proba(rows)[:, 0], 1 / (1 + np.exp(-2 * score + 0.25)), atol=1e-6)


def test_a_tie_goes_to_the_files_first_label_even_after_saving(path):
    rows = np.array([[a, b, c] for a in (-1, 1) for b in (-1, 1) for c in (-1, 1)], float)
    votes = np.zeros((8, 3))
    for pair, (first, second) in enumerate(combinations(range(3), 2)):
        votes[np.arange(8), np.where(rows[:, pair] > 0, first, second)] += 1
    expected = np.array([8, 3, 5])[votes.argmax(axis=1)]
    model = load_text(path, CIRCLE)
    assert_array_equal(model.classes_, [3, 5, 8])
    assert_array_equal(model.predict(rows), expected)
    wm.save(model, path)
    wm.save_libsvm(wm.load(path), path)
    assert_array_equal(wm.load_libsvm(path).predict(rows), expected)
    assert not hasattr(model.fit(X, y), "tie_order_")


@pytest.mark.parametrize("labels", ["1 -1", "-1 1", "3 4", "4 3"])
@pytest.mark.parametrize("rho", [0.0, 0.5])
def test_a_score_of_zero_goes_to_the_files_second_label(labels, rho, path):
    model = load_text(path, BINARY.replace("1 -1", labels).replace("rho 0.5", f"rho {rho}"))
    wm.save_libsvm(model, path)
    for each in model, wm.load_libsvm(path):
        assert_array_equal(each.predict([[rho / 2, 0, 0], [1, 0, 0]]), [int(word) for word in labels.split()[::-1]])


def test_a_class_of_weight_zero_never_wins(path):
    header = "svm_type c_svc\nkernel_type linear\nnr_class 3\ntotal_sv 2\nrho -inf 0 inf\nlabel 3 7 2\n"
    model = load_text(path, f"{header}probA 0 -1 0\nprobB 0 0 0\nnr_sv 1 0 1\nSV\n0 1 1:1\n-1 -0 1:-1\n")
    assert_array_equal(model.predict([[1], [-1]]), [3, 2])
    assert_allclose(model.predict_proba([[1]]), [[1 / (1 + np.e**2), 1 / (1 + np.e**-2), 0]], atol=1e-6)


def test_an_estimator_cannot_hold_one_class(path):
    with pytest.raises(ValueError, match="only the class 7"):
        load_text(path, "svm_type c_svc\nkernel_type linear\nnr_class 1\ntotal_sv 0\nrho\nlabel 7\nnr_sv 0\nSV\n")


def test_rounded_coefficients_are_taken_as_written(path):
    model = load_text(path, BINARY.replace("2 1:1 3:0.5\n-2 2:1", "0.333333 1:100003\n-0.333334 1:100000"))
    wm.save(model, path)
    for each in model, wm.load(path):
        assert_allclose(each.coef_, [[0.333333 * 100003 - 0.333334 * 100000]], rtol=1e-9)


def test_plus_one_is_written_first(path):
    wm.save_libsvm(load_text(path, BINARY), path)
    assert [line.strip() for line in path.read_text().splitlines()] == BINARY.splitlines()


@pytest.mark.parametrize("zero_based", [False, True])
def test_unused_features_at_either_end_are_kept(zero_based, path):
    rows = sp.hstack([sp.csr_array((80, 2)), X, sp.csr_array((80, 50))], "csr")
    model = wm.SVR().fit(rows, y)
    wm.save_libsvm(model, path, zero_based=zero_based)
    assert_allclose(wm.load_libsvm(path).predict(rows), model.predict(rows), atol=1e-12)


def test_the_caller_may_give_the_features(path):
    assert_array_equal(load_text(path, BINARY, n_features=5, zero_based=True).coef_, [[0, 2, -2, 1, 0]])
    with pytest.raises(ValueError, match="needs at least 3"):
        wm.load_libsvm(path, n_features=2)
    with pytest.raises(ValueError, match="index 0"):
        load_text(path, BINARY.replace("1:1", "0:1"), zero_based=False)


def test_a_model_saved_on_windows_or_with_comments_is_the_same(path):
    text = "\ufeff# café\n\n" + BINARY.replace(" ", "\t").replace("\n", " \r\n")
    assert_array_equal(load_text(path, text).coef_, [[2, -2, 1]])


def test_a_locale_with_decimal_commas_changes_nothing(path):
    before = locale.setlocale(locale.LC_ALL)
    try:
        locale.setlocale(locale.LC_ALL, "de_DE.UTF-8")
    except locale.Error:
        pytest.skip("the locale de_DE.UTF-8 is not installed")
    try:
        test_plus_one_is_written_first(path)
    finally:
        locale.setlocale(locale.LC_ALL, before)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("total_sv 2", "total_sv 2000000000", "nr_sv adds up to 2"),
        ("nr_class 2", "nr_class 2000000000", "label has 2 values"),
        ("rho 0.5", "rho 0,5", "line 5: '0,5' is not a finite number"),
        ("rho 0.5\n", "", "no rho line"),
        ("rho 0.5", "rho 0.5\nrho 1", "rho is given twice"),
        ("rho 0.5", "rho 0.5\nprobA 1", "no probB line"),
        ("label 1 -1", "label 1 1", "label is given twice"),
        ("linear", "rbf", "no gamma line"),
        ("linear", "wavelet", "kernel_type must be one of"),
        ("linear", "precomputed", "must be 0:n"),
        ("-2 2:1\n", "-2 2:1\n1 1:1\n", "inconsistent"),
        ("-2 2:1", "2:1", "line 10: .* must begin with 1 coefficients"),
        ("-2 2:1", "-2 2:nan", "line 10: a number is NaN"),
        ("-2 2:1", "inf 2:1", "line 10: a coefficient is NaN or infinite"),
        ("svm_type c_svc", "PK\3\4", "zip archive"),
        ("svm_type c_svc", "1 1:0.5", "not a LIBSVM model"),
    ],
)
def test_a_bad_model_is_named(old, new, cause, path):
    with pytest.raises(ValueError, match=cause):
        load_text(path, BINARY.replace(old, new))


def test_no_truncated_model_loads(path):
    for end in range(len(BINARY)):
        with pytest.raises(ValueError, match="truncated" if end > len("svm_type") else "empty|truncated"):
            load_text(path, BINARY[:end])


@pytest.mark.parametrize(
    ("model", "labels", "cause"),
    [
        (wm.SVC(), y.astype(str), "32-bit integers"),
        (wm.SVC(), y * 2**40, "32-bit integers"),
        (wm.SVC(break_ties=True), y, "break_ties"),
        (wm.SVC(kernel=kernels.Laplacian()), y, "cannot hold the kernel Laplacian"),
        (wm.SVC(kernel=kernels.RBF() + kernels.Linear()), y, "cannot hold the kernel"),
        (wm.SVC(kernel=lambda A, B: A @ B.T), y, "cannot hold the kernel"),
    ],
)
def test_what_libsvm_cannot_hold_is_refused(model, labels, cause, path):
    with pytest.raises(ValueError, match=cause):
        wm.save_libsvm(model.fit(X, labels), path)
    assert not path.exists()


@pytest.mark.parametrize("model", [wm.SVC(decision_function_shape="ovo"), wm.SVR(C=0.3)], ids=["SVC", "SVR"])
def test_a_linear_model_far_from_the_origin_keeps_its_scores(model, tmp_path):
    model = clone(model).set_params(kernel="linear", tol=1e-5)
    wm.save_libsvm(model.fit(X + 1e8, y), tmp_path / "model")
    loaded = wm.load_libsvm(tmp_path / "model")
    loaded.decision_function_shape = "ovo"
    # Moving the data moves only the bias, so a fit near the origin has the same scores.
    assert_allclose(scores(loaded, X + 1e8), scores(model.fit(X, y), X), atol=1e-3)


@pytest.mark.parametrize("suffix, codec", [(".gz", gzip), (".bz2", bz2), (".XZ", lzma)])
def test_a_file_is_compressed_as_its_name_says(suffix, codec, tmp_path):
    model = wm.SVR().fit(X, X[:, 0])
    plain, packed = tmp_path / "model", tmp_path / f"model{suffix}"
    wm.save_libsvm(model, plain)
    wm.save_libsvm(model, packed)
    assert codec.decompress(packed.read_bytes()) == plain.read_bytes()
    assert_allclose(wm.load_libsvm(packed).predict(X), model.predict(X), atol=1e-12)


def test_zero_based_must_be_a_flag(tmp_path):
    model, path = wm.SVR().fit(X, X[:, 0]), tmp_path / "model"
    with pytest.raises(ValueError, match="zero_based"):
        wm.save_libsvm(model, path, zero_based="auto")
    wm.save_libsvm(model, path)
    with pytest.raises(ValueError, match="zero_based"):
        wm.load_libsvm(path, zero_based="no")


def test_an_index_that_is_too_large_names_its_line(tmp_path):
    (path := tmp_path / "rows").write_text("# a comment\n1 1:1\n1\n-1 2:1 2147483647:1\n")
    with pytest.raises(ValueError, match="line 4: an index may be at most 2147483646"):
        read_rows(path)
