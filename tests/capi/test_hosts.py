"""Debian's programs and bindings on our libsvm.so.3, beside the same on LIBSVM's own."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from library import CASES, FOLDER, THREE, X, needs_plain_library, output_of, write_rows
from numpy.testing import assert_allclose

from widemargin import svmutil
from widemargin._cli import main

pytestmark = [needs_plain_library, pytest.mark.skipif(not shutil.which("svm-train"), reason="needs libsvm-tools")]
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")
CERTIFICATE = "KKT violation = "  # which only ours prints


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_same_text(ours, theirs, atol):
    assert NUMBER.sub("#", ours).split() == NUMBER.sub("#", theirs).split()
    assert_allclose(*(np.array(NUMBER.findall(text), float) for text in (ours, theirs)), rtol=1e-6, atol=atol)


def test_the_command_prints_the_folder(capsys):
    assert main(["library"]) == 0
    assert capsys.readouterr().out == f"{FOLDER}\n"
    assert sorted(path.name for path in FOLDER.iterdir()) == ["libsvm.so.3", "libsvm.so.4"]


@pytest.mark.parametrize("flags", CASES)
def test_svm_train_writes_the_same_model(flags):
    write_rows("data", flags)
    assert CERTIFICATE in output_of("svm-train", "-e", "1e-9", *flags.split(), "data", "ours")
    assert CERTIFICATE not in output_of("svm-train", "-e", "1e-9", *flags.split(), "data", "theirs", ours=False)
    assert_same_text(Path("ours").read_text(), Path("theirs").read_text(), 1e-3)


@pytest.mark.parametrize("flags", CASES)
def test_svm_train_and_our_command_are_one_implementation(flags):
    write_rows("data", flags)
    assert output_of("svm-train", "-q", "-g", "0.25", *flags.split(), "data", "library") == ""
    assert main(["train", "-q", "-g", "0.25", *flags.split(), "data", "command"]) == 0
    assert Path("library").read_text() == Path("command").read_text()


@pytest.mark.parametrize("probability", "01")
@pytest.mark.parametrize("flags", CASES)
def test_svm_predict_writes_the_same_predictions(flags, probability):
    write_rows("data", flags)
    option = ["-b", "0" if "-s 2" in flags else probability]
    output_of("svm-train", *option, *flags.split(), "data", "model", ours="-s 2" in flags)
    ours = output_of("svm-predict", *option, "data", "model", "ours")
    assert ours == output_of("svm-predict", *option, "data", "model", "theirs", ours=False)
    assert_same_text(Path("ours").read_text(), Path("theirs").read_text(), 1e-6)


@pytest.mark.parametrize("flags", ["-s 0", "-s 0 -t 4", "-s 3"])
def test_leaving_one_out_gives_the_same_rate(flags):
    write_rows("data", flags)
    command = "svm-train", "-q", "-e", "1e-9", "-v", "120", *flags.split(), "data"
    assert_same_text(output_of(*command), output_of(*command, ours=False), 1e-5)


def test_errors_and_warnings_reach_the_user():
    write_rows("data", "-s 0")
    assert "C must be a number above 0" in output_of("svm-train", "-c", "0", "data", check=False)
    assert "nu is infeasible" in output_of("svm-train", "-s", "1", "-n", "0.99", "data", check=False)
    assert "WARNING: Solver stalled" in output_of("svm-train", "-e", "1e-30", "data")
    assert "not separable" in output_of("svm-train", "-t", "0", "-c", "inf", "data", "hard", check=False)
    assert not Path("hard").exists()
    assert "not a LIBSVM model" in output_of("svm-predict", "data", "data", "out", check=False)


PYTHON = """
import json, svmutil
y, x = svmutil.svm_read_problem("data")
svmutil.svm_save_model("model", svmutil.svm_train(y, x, "-e 1e-9"))
trained = svmutil.svm_train(y, x, "-q -e 1e-9")
found = [svmutil.svm_predict(y, x, model, "-q")[2] for model in (trained, svmutil.svm_load_model("model"))]
json.dump([found, trained.get_sv_indices(), trained.get_labels(), trained.get_sv_coef()], open("found", "w"))
"""


@pytest.mark.skipif(not Path("/usr/lib/python3/dist-packages/svmutil.py").exists(), reason="needs python3-libsvm")
def test_debians_python_package():
    write_rows("data", "-s 0")
    found = []
    for ours in True, False:
        assert (CERTIFICATE in output_of("/usr/bin/python3", "-I", "-c", PYTHON, ours=ours)) == ours
        found.append(json.loads(Path("found").read_text()))
    for ours, theirs in zip(*found, strict=True):
        assert_allclose(ours, theirs, atol=1e-4)


PERL = r"""
use Algorithm::SVM;
use Algorithm::SVM::DataSet;
my @rows = map { my ($label, @values) = split; Algorithm::SVM::DataSet->new(Label => $label, Data => \@values) } <>;
my $svm = Algorithm::SVM->new(Type => 'C-SVC', Kernel => 'radial', Gamma => 0.3, C => 4);
$svm->train(@rows);
$svm->save('model');
my $loaded = Algorithm::SVM->new(Model => 'model');
print "\nfound ", join(' ', map { $svm->predict($_), $loaded->predict($_) } @rows), "\n";
print "validated ", $svm->validate(4), "\n";
"""


@pytest.mark.skipif(not [*Path("/usr/lib").glob("*/perl5/*/Algorithm/SVM.pm")], reason="needs libalgorithm-svm-perl")
def test_perls_algorithm_svm():
    np.savetxt("table", np.c_[THREE, X], fmt="%g")
    theirs = output_of("perl", "-e", PERL, "table", ours=False)
    ours = output_of("perl", "-e", PERL, "table")
    assert CERTIFICATE in ours
    assert re.search("found .*", ours)[0] == re.search("found .*", theirs)[0]
    assert float(re.search("validated (.*)", ours)[1]) > 60
    assert svmutil.svm_load_model("model").get_labels() == list(dict.fromkeys(THREE))
