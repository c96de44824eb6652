"""`svmutil` beside LIBSVM's own Python package."""

import ctypes
import inspect
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from library import FOLDER, needs_plain_library, output_of
from libsvm import svmutil as theirs
from numpy.testing import assert_allclose
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.svm import SVC

from widemargin import svmutil as ours

X = np.random.default_rng(1).normal(size=(120, 5)).round(2)
X[np.abs(X) < 0.4] = 0
TARGETS = X[:, 0] + np.sin(2 * X[:, 1])
TWO, THREE = np.where(TARGETS > 0, 1, -1), np.array([7, -2, 3])[np.digitize(TARGETS, [-0.5, 0.5])]
# LIBSVM's svm_predict has room for only one score of a nu-SVC, so that gets two classes.
CASES = {"-s 0": THREE, "-s 0 -w7 3 -t 1 -r 1": THREE, "-s 0 -t 0": TWO, "-s 1": TWO, "-s 2": TWO}
CASES |= {"-s 3": TARGETS, "-s 4 -c 2": TARGETS}
GETTERS = "get_svm_type get_nr_class get_labels get_nr_sv get_sv_indices get_SV is_probability_model"
NUMBER = re.compile(r"-?\d+\.\d+")


@pytest.fixture(autouse=True)
def seeded_folds():
    ctypes.CDLL(None).srand(1)


def test_every_name_is_there_with_its_arguments():
    for name in theirs.__all__:
        assert name in ours.__all__
        if inspect.isfunction(function := getattr(theirs, name)) and name != "print_null":
            assert [*inspect.signature(getattr(ours, name)).parameters] == [*inspect.signature(function).parameters]
    assert {name for name in dir(theirs.svm_model) if name.startswith(("get_", "is_"))} <= set(dir(ours.svm_model))


@pytest.mark.parametrize("flags", CASES)
def test_both_train_the_same_model(flags):
    a, b = (module.svm_train(CASES[flags], X, f"-q -e 1e-8 {flags}") for module in (ours, theirs))
    for name in GETTERS.split():
        assert getattr(a, name)() == getattr(b, name)(), name
    assert_allclose(a.get_sv_coef(), b.get_sv_coef(), atol=1e-3)
    assert_allclose(a.rho, b.rho[: len(a.rho)], atol=1e-4)
    assert a.param.gamma == b.param.gamma


@pytest.mark.parametrize("flags", CASES)
def test_both_print_the_same_summary(flags):
    texts = []
    for module in ours, theirs:
        param, heard = module.svm_parameter(f"-e 1e-8 {flags}"), []
        param.print_func = module.PRINT_STRING_FUN(heard.append)
        module.svm_train(module.svm_problem(CASES[flags], X), param)
        texts.append("\n".join(re.findall(r"(?m)^(?:nu|C|epsilon|obj|nSV) = .*", b"".join(heard).decode())))
    assert NUMBER.sub("", texts[0]) == NUMBER.sub("", texts[1]) != ""
    assert_allclose(*(np.array(NUMBER.findall(text), float) for text in texts), atol=1e-4)


@pytest.mark.parametrize("trainer", [ours, theirs], ids=["ours", "theirs"])
@pytest.mark.parametrize("flags", CASES)
def test_both_predict_and_print_the_same_from_either_file(flags, trainer, tmp_path, capsys):
    y, path = CASES[flags], str(tmp_path / "model")
    trainer.svm_save_model(path, trainer.svm_train(y, X, f"-q -b 1 {flags}"))
    for options in "", "-b 1":
        (a, a_text), (b, b_text) = (
            (module.svm_predict(y, sp.csr_matrix(1.1 * X), module.svm_load_model(path), options), capsys.readouterr())
            for module in (ours, theirs)
        )
        assert a_text == b_text
        for mine, other in zip(a, b, strict=True):
            assert type(mine) is type(other)
            assert_allclose(mine, other, atol=1e-9)


def test_both_read_and_scale_alike(tmp_path):
    (path := tmp_path / "rows").write_text("+1 1:0.5 3:2\n-1\n2.5 2:0 4:-1 3:7\n")
    assert ours.svm_read_problem(path) == theirs.svm_read_problem(path)
    a, b = (module.svm_read_problem(path, return_scipy=True)[1] for module in (ours, theirs))
    assert type(a) is type(b) and (a != b).nnz == 0
    a, b = (module.csr_scale(a, module.csr_find_scale_param(a, lower=0)) for module in (ours, theirs))
    assert_allclose(a.toarray(), b.toarray(), atol=1e-15)


def test_the_low_level_calls_agree(tmp_path):
    assert {name for name in vars(theirs.libsvm) if name.startswith("svm_")} <= set(vars(ours.libsvm))
    # LIBSVM's folds break a tied vote in the order that rand() gives the classes.
    scores = cross_val_predict(SVC(gamma=0.5, tol=1e-8), X, THREE, cv=LeaveOneOut(), method="decision_function")
    is_tied = (scores.round() == 1).all(axis=1)
    assert is_tied.sum() == 1
    found = []
    for module in ours, theirs:
        low = module.libsvm
        problem, param = module.svm_problem(THREE, X), module.svm_parameter("-g 0.5 -e 1e-8")
        heard = []
        listener = module.PRINT_STRING_FUN(heard.append)
        assert low.svm_check_parameter(problem, param) is None
        assert b"infeasible" in low.svm_check_parameter(problem, module.svm_parameter("-s 1 -n 0.99"))
        low.svm_set_print_string_function(listener)
        held_out, labels = (ctypes.c_double * len(X))(), (ctypes.c_int * 3)()
        low.svm_cross_validation(problem, param, len(X), held_out)
        path = bytes(tmp_path / "model")
        assert low.svm_save_model(path, low.svm_train(problem, param)) == 0 and b"Total nSV" in b"".join(heard)
        low.svm_set_print_string_function(module.PRINT_STRING_FUN())
        model = module.toPyModel(low.svm_load_model(path))
        low.svm_get_labels(model, labels)
        numbers = low.svm_get_nr_sv(model), low.svm_get_nr_class(model), low.svm_check_probability_model(model)
        firsts = model.rho.contents.value, model.label.contents.value, model.sv_coef.contents.contents.value
        model.rho.contents.value += 1
        edited = module.svm_predict([], X[:1], model, "-q")[2][0]
        found.append([*np.array(held_out)[~is_tied], *labels, *numbers, *firsts, *edited])
    assert_allclose(*found, atol=1e-4)


SCRIPT = """
import sys
import numpy as np
sys.path.insert(0, "python")
from libsvm.svmutil import *
X, y = np.load("X.npy"), np.load("y.npy")
model = svm_train(y, X, sys.argv[1])
svm_save_model("model", model)
np.save("found.npy", [svm_predict(y, X, each, "-q")[2] for each in (model, svm_load_model("model"))])
if model.is_probability_model():
    np.save("chances.npy", svm_predict(y, X, model, "-q -b 1")[2])
"""


@needs_plain_library
@pytest.mark.parametrize("flags", CASES)
def test_their_package_runs_on_our_library(flags, tmp_path, monkeypatch):
    """Without its own build of LIBSVM, the package looks for libsvm.so.4 two folders up."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(Path(theirs.__file__).parent, "python/libsvm", ignore=shutil.ignore_patterns("clib.*"))
    Path("libsvm.so.4").symlink_to(FOLDER / "libsvm.so.4")
    np.save("X.npy", X)
    np.save("y.npy", CASES[flags])
    assert "KKT violation" in output_of(sys.executable, "-c", SCRIPT, f"-e 1e-8 -b 1 {flags}")
    expected = theirs.svm_predict([], X, theirs.svm_train(CASES[flags], X, f"-q -e 1e-8 {flags}"), "-q")[2]
    assert_allclose(np.load("found.npy"), [expected, expected], atol=1e-4)
    assert_allclose(np.load("chances.npy"), theirs.svm_predict([], X, theirs.svm_load_model("model"), "-q -b 1")[2])
