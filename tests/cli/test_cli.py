"""The command line."""

import bz2
import gzip
import lzma
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import tomllib
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from command_line import X, write_kernel, y
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import dump_svmlight_file, load_digits, load_svmlight_file
from sklearn.preprocessing import MinMaxScaler

import widemargin as wm
from widemargin._cli import main
from widemargin._libsvm import text

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-predict"), reason="LIBSVM's programs are not on the PATH")
SMALL = "+1 1:0.5 3:2\n-1 2:1.5\n+1 1:1 2:-1 3:1\n-1 1:-1\n"


def libsvm(command):
    return subprocess.run(f"svm-{command}".split(), check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ("", svm.SVC(gamma=0.25)),
        ("-c 0.3 -w4 9 -w-1 0.5 -h 0 -m 10", svm.SVC(C=0.3, gamma=0.25, class_weight={4: 9, -1: 0.5})),
        ("-s 1 -n 0.3 -t 0", svm.NuSVC(nu=0.3, kernel="linear")),
        ("-s 3 -t 1 -d 2 -g 0.1 -r 1 -p 0.5", svm.SVR(kernel="poly", degree=2, gamma=0.1, coef0=1, epsilon=0.5)),
        ("-s 4 -t 3 -g 0.01 -r -1e-1 -c 2", svm.NuSVR(kernel="sigmoid", gamma=0.01, coef0=-0.1, C=2)),
        ("-s 2 -n 0.2", svm.OneClassSVM(nu=0.2, gamma=0.25)),
    ],
)
def test_flags_and_defaults_mean_what_they_do_in_libsvm(run, flags, model):
    dump_svmlight_file(X + 0.25, y, "test", zero_based=False)
    assert run(f"train -q -e 1e-7 {flags} data") == ""
    printed, expected = run("predict test data.model out"), model.set_params(tol=1e-7).fit(X, y).predict(X + 0.25)
    assert_allclose(np.loadtxt("out"), expected, atol=1e-3)
    if "SVR" in repr(model):
        scores = [float(word) for word in re.findall(r"= (\S+) \(regression\)", printed)]
        assert_allclose(scores, [np.mean((expected - y) ** 2), np.corrcoef(expected, y)[0, 1] ** 2], rtol=1e-3)
    else:
        assert printed == f"Accuracy = {100 * np.mean(expected == y):g}% ({sum(expected == y)}/90) (classification)\n"


@needs_libsvm
@pytest.mark.parametrize("flags", ["-s 0", "-s 1", "-s 2", "-s 3 -b 1", "-s 4", "-s 0 -t 4", "-s 3 -t 4"])
def test_either_program_predicts_the_same_from_either_model(run, flags):
    dump_svmlight_file(X + 0.25, y, "test", zero_based=False)
    if "-t 4" in flags:
        write_kernel("data", X @ X.T)
        write_kernel("test", (X + 0.25) @ X.T)
    for trainer in run, libsvm:
        trainer(f"train {flags} data model")
        assert libsvm("predict test model theirs").endswith(run("predict test model ours"))
        assert_allclose(np.loadtxt("ours"), np.loadtxt("theirs"), atol=1e-9)


@pytest.mark.parametrize(
    ("flags", "same"),
    [
        ("-t 1.0 -d 2.0", "-t 1 -d 2"),
        ("-n 0 -p -1 -d -1", ""),
        ("-s 2 -c 0", "-s 2"),
        ("-c 0x1p3 -w+4 2", "-c 8 -w4 2"),
    ],
)
def test_flags_in_every_form_that_svm_train_takes(run, flags, same):
    run(f"train {flags} data one"), run(f"train {same} data other")
    assert Path("one").read_text() == Path("other").read_text()


@needs_libsvm
@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        ("-b 1", "7 1:1\n7 1:2\n"),
        ("-w1 0", SMALL),
        ("-w-1 0", SMALL),
        ("-w2 0", SMALL + "2 1:3\n"),
        ("-w1 0 -w2 0", SMALL + "2 1:3\n"),
        ("-s 2 -n 1", SMALL),
        ("-s 1 -n 1", SMALL),
        ("-s 1", "1 1:1\n2 1:1\n1 1:1\n2 1:1\n3 1:2\n3 1:3\n"),
        ("-s 3 -p 9", SMALL),
        ("", "1\n2\n1\n"),
    ],
)
def test_degenerate_models_predict_as_in_libsvm(run, flags, rows):
    Path("rows").write_text(rows)
    libsvm(f"train {flags} rows model"), libsvm("predict rows model theirs"), run("predict rows model ours")
    assert Path("ours").read_text() == Path("theirs").read_text()
    if "-s" not in flags:
        run(f"train {flags} rows model"), libsvm("predict rows model ours")
        assert Path("ours").read_text() == Path("theirs").read_text()


@needs_libsvm
@pytest.mark.parametrize(
    "flags", ["-s 0", "-w4 3", "-t 0", "-s 1", "-s 1 -t 0", "-s 2", "-s 3 -c 2", "-s 3 -t 0", "-s 4 -n 0.3", "-b 1"]
)
def test_the_summary_has_the_figures_of_svm_train(run, flags):
    lines = r"(?m)^(?:nu|C|epsilon|obj|nSV) = .*"
    ours = " ".join(re.findall(lines, run(f"train -e 1e-8 {flags} data")))
    theirs = " ".join(re.findall(lines, libsvm(f"train -e 1e-8 {flags.replace('-b 1', '')} data")))
    assert re.findall(r"(\w+) =", ours) == re.findall(r"(\w+) =", theirs) != []
    assert_allclose(*(np.array(re.findall(r"= ([-.\d]+)", text), float) for text in (ours, theirs)), 1e-4, 1e-4)


@pytest.mark.parametrize("model", [wm.SVC(), wm.NuSVR(), wm.OneClassSVM(), wm.SVCCV(Cs=[1], gammas=[0.1, 1])], ids=repr)
def test_predict_takes_a_saved_estimator(run, model):
    wm.save(model.fit(X + 0.25, y), "model.wm")
    run("predict data model.wm out")
    assert_allclose(np.loadtxt("out"), model.predict(X), atol=1e-9)


def test_predict_says_what_a_saved_estimator_is_if_it_cannot_use_it(run):
    for model, labels in (wm.SVC(kernel="laplacian"), y), (wm.SVC(), y.astype(str)), (wm.LinearSVC(), y):
        wm.save(model.fit(X, labels), "model.wm")
        assert re.search(f"{type(model).__name__} .* widemargin.load", run("predict data model.wm out", fails=True))
    Path("cut.wm").write_bytes(Path("model.wm").read_bytes()[:200])
    assert "cut.wm" in run("predict data cut.wm out", fails=True)


@pytest.mark.parametrize("command", ["train data", "predict data model out", "scale data"])
def test_each_single_executable_is_its_command(run, monkeypatch, capsys, command):
    name, *words = command.split()
    scripts = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["scripts"]
    run("train data model")
    monkeypatch.setattr(sys, "argv", ["program", *words])
    assert pkgutil.resolve_name(scripts[f"widemargin-{name}"])() == 0
    assert capsys.readouterr().out == run(command) != ""


def test_one_label_is_certain(run):
    Path("rows").write_text("7 1:1\n7 1:2\n")
    run("train -b 1 rows model")
    assert "use -s 2" in run.err
    run("predict -b 1 rows model out")
    assert Path("out").read_text() == "labels 7\n7 1\n7 1\n"


def test_a_one_class_model_without_outliers_has_probabilities(run):
    run("train -s 2 -b 1 -n 0.01 data model")
    model = wm.load_libsvm("model")
    assert run.err == "" and (model.predict(X) == 1).all() and (model.density_marks_[:5] == 0).all()
    run("predict -b 1 data model out")
    normal = np.loadtxt("out", skiprows=1)[:, 1][np.argsort(model.decision_function(X))]
    assert normal[0] == 0.5 and normal[-1] == 0.999 and (np.diff(normal) >= 0).all()


def test_only_rows_with_a_label_are_scored(run):
    run("train data model"), run("predict data model all")
    lines, right = Path("data").read_text().splitlines(True), np.sum((np.loadtxt("all") == y)[60:])
    bare = [line.split(" ", 1)[1] for line in lines]
    Path("some").write_text("".join([*bare[:30], *(f"NaN {line}" for line in bare[30:60]), *lines[60:]]))
    Path("none").write_text("".join(bare))
    Path("empty").touch()
    assert f"({right}/30)" in run("predict some model some.out") and run("predict none model none.out") == ""
    assert Path("some.out").read_text() == Path("none.out").read_text() == Path("all").read_text()
    assert run("scale none") == re.sub(r"(?m)^\S+", "nan", run("scale data"))
    assert run("predict empty model out") == run("scale empty") == Path("out").read_text() == ""


def text_like(count):
    rng = np.random.default_rng(count)
    return (
        sp.csr_array(rng.random((count, 400)) < np.random.default_rng(0).permutation(2 / np.arange(1, 401)) ** 1.3)
        * 1.0
    )


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("kind", ["dense", "one row", "empty borders", "sparse"])
def test_indices_that_are_off_by_one_are_refused_until_shifted(run, kind, zero_based):
    rows = {"empty borders": load_digits().data[:90], "sparse": text_like(90).toarray()}.get(kind, X + 9)
    test = rows[:1] if kind == "one row" else rows
    dump_svmlight_file(rows, y, "data", zero_based=zero_based)
    dump_svmlight_file(test, y[: len(test)], "right", zero_based=zero_based)
    dump_svmlight_file(test, y[: len(test)], "wrong", zero_based=not zero_based)
    run("train data model"), run("predict right model expected"), run("scale -s ranges data")
    shift = f"--shift {-1 if zero_based else 1}"
    assert shift in run("predict wrong model out", fails=True)
    run(f"predict {shift} wrong model out"), run("predict --shift 0 wrong model other")
    assert Path("out").read_text() == Path("expected").read_text()
    if kind != "one row":
        assert shift in run("scale -r ranges wrong", fails=True)
    assert run(f"scale -r ranges {shift} wrong") == run("scale -r ranges right")


def test_a_shift_is_noticed_where_every_index_is_used_by_some_rows(run):
    rng = np.random.default_rng(0)
    rows = 1.0 * (rng.random((2, 90, 40)) < np.tile([0.15, 0.85], 20))
    rows[1][:, [0, -1]] = 0
    dump_svmlight_file(rows[0], y, "data", zero_based=False)
    dump_svmlight_file(rows[1], y, "right", zero_based=False), dump_svmlight_file(rows[1], y, "wrong")
    run("train data model"), run("predict right model out")
    assert "--shift 1" in run("predict wrong model out", fails=True)


@pytest.mark.parametrize("zero_based", [False, True])
def test_rows_that_are_merely_sparse_are_not_refused(run, zero_based):
    digits, labels = load_digits(return_X_y=True)
    dense, words = X + 9, text_like(90).toarray()
    for rows, tests in [
        (dense, [dense * [0, 1, 1, 1], dense * [1, 1, 1, 0], dense * [0, 0, 1, 0], np.c_[dense, y]]),
        (dense * [0, 1, 1, 1], [dense]),
        (digits[:90], [digits[labels == 1], digits[labels == 4], *digits[90:100, None]]),
        (words, [text_like(500).toarray(), *text_like(10).toarray()[:, None]]),
    ]:
        dump_svmlight_file(rows, y, "data", zero_based=zero_based)
        run("train data model")
        for test in tests:
            dump_svmlight_file(test, np.zeros(len(test)), "test", zero_based=zero_based)
            assert f"/{len(test)})" in run("predict test model out")


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/fd and named pipes")
def test_what_is_not_a_plain_file_is_written_in_place(run):
    run("train data model"), run("predict data model expected")
    expected = Path("expected").read_bytes()
    with open("shared", "wb", buffering=0) as file:
        os.symlink(f"/dev/fd/{file.fileno()}", "link")
        file.write(b"before")
        run(f"predict data model /dev/fd/{file.fileno()}"), run("predict data model link")
        file.write(b"after")
    assert Path("shared").read_bytes() == b"before" + 2 * expected + b"after"
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        assert main(["predict", "data", "model", "pipe"]) == 0 and file.read() == expected


def test_a_closed_pipe_ends_a_command_quietly(run):
    Path("long").write_text(Path("data").read_text() * 600)
    command = [sys.executable, "-m", "widemargin", "scale", "long"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_the_null_device_takes_any_output(run):
    run(f"train data {os.devnull}"), run("train data model")
    assert "Accuracy" in run(f"predict data model {os.devnull}")
    assert sorted(os.listdir()) == ["data", "model"]


@pytest.mark.parametrize("command", ["predict data model out", "scale -y 0 1 data"])
def test_the_size_of_a_block_changes_nothing(run, monkeypatch, command):
    run("train -s 3 data model"), run("predict data model out")
    expected = run(command), Path("out").read_text()
    monkeypatch.setattr(text, "BLOCK_SIZE", 50)
    monkeypatch.setattr("widemargin._cli.scale._HELD_BYTES", 500)
    assert (run(command), Path("out").read_text()) == expected


@pytest.mark.parametrize("command", ["predict -q long model out", "scale long"])
def test_memory_does_not_grow_with_the_rows(run, monkeypatch, command):
    run("train data model"), run(command.replace("long", "data"))
    Path("long").write_text(Path("data").read_text() * 600)
    monkeypatch.setattr(text, "BLOCK_SIZE", 2**14)
    monkeypatch.setattr("widemargin._cli.scale._HELD_BYTES", 2**14)
    with open(os.devnull, "w") as nowhere, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", nowhere)
        tracemalloc.start()
        status, peak = main(command.split()), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert status == 0 and peak < Path("long").stat().st_size / 2


@pytest.mark.parametrize("width", [2, 50], ids=["dense", "sparse"])
def test_the_commands_import_no_slow_library(run, width):
    Path("rows").write_text("".join(f"{i % 3} {1 + i % width}:{1 + i % 3}\n" for i in range(60)))
    commands = ["train -b 1 rows model", "predict -b 1 rows model out", "scale rows"]
    commands += ["train -v 2 rows", "train -t 0 rows model", "predict rows model out", "grid -log2c 0,1,1 rows"]
    script = f"import sys; from widemargin._cli import main; assert not any(main(c.split()) for c in {commands})"
    slow = {"sklearn", "scipy", "joblib", "threadpoolctl", "tqdm"}
    subprocess.run([sys.executable, "-c", f"{script}; assert not {slow} & set(sys.modules)"], check=True)


def test_a_precomputed_kernel_follows_its_serial_numbers(run):
    write_kernel("whole", X @ X.T)
    Path("part").write_text("".join(Path("whole").read_text().splitlines(True)[:20:-1]))
    run("train -s 3 -t 4 -e 1e-8 part model"), run("predict whole model out")
    assert_allclose(np.loadtxt("out"), svm.SVR(kernel="linear", tol=1e-8).fit(X[21:], y[21:]).predict(X), atol=1e-3)
    assert run("train -t 4 -v 3 -e 1e-8 whole") == run("train -t 0 -v 3 -e 1e-8 data")
    assert "first pair must be 0:n" in run("train -t 4 data", fails=True)
    assert "needs a value at each index" in run("predict data model out", fails=True)


def test_probabilities_come_in_order_of_first_appearance(run):
    run("train -b 1 data model"), run("predict -b 1 data model out")
    labels, table = list(dict.fromkeys(y.tolist())), np.loadtxt("out", skiprows=1)
    assert Path("out").read_text().startswith(f"labels {' '.join(map(str, labels))}\n")
    assert_array_equal(table[:, 0], np.take(labels, table[:, 1:].argmax(axis=1)))
    assert_allclose(table[:, 1:][:, np.argsort(labels)], wm.load_libsvm("model").predict_proba(X), atol=5e-3)
    assert np.mean(table[:, 0] == y) > 0.85


@needs_libsvm
@pytest.mark.parametrize("labels", [y, y > 0])
def test_probabilities_are_those_of_svm_predict(run, labels):
    dump_svmlight_file(X, labels.astype(int), "data", zero_based=False)
    run("train -b 1 data model")
    assert run("predict -b 1 data model ours") == libsvm("predict -b 1 data model theirs")
    assert_allclose(np.loadtxt("ours", skiprows=1), np.loadtxt("theirs", skiprows=1), atol=2e-6)


def test_one_class_probabilities_split_the_training_rows_evenly(run):
    run("train -s 2 -b 1 data model"), run("predict -b 1 data model out")
    normal = np.loadtxt("out", skiprows=1)[:, 1]
    ordered = normal[np.argsort(wm.load_libsvm("model").decision_function(X))]
    assert (np.diff(ordered) >= 0).all() and (ordered[0], ordered[-1]) == (0.001, 0.999)
    outliers = normal[np.loadtxt("out", skiprows=1)[:, 0] < 0]
    assert outliers.max() == 0.5 and abs(outliers.mean() - 0.25) < 0.05


def test_cross_validation_holds_rows_out(run):
    def left_out(model):
        return np.array([model.fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[[i]])[0] for i in range(90)])

    accuracy = 100 * np.mean(left_out(svm.SVC(gamma=0.25, tol=1e-6)) == y)
    assert run("train -q -e 1e-6 -v 500 data") == f"Cross Validation Accuracy = {accuracy:g}%\n"
    error = re.match(r"Cross Validation Mean squared error = (\S+)\nCross", run("train -s 3 -e 1e-6 -v 90 data"))[1]
    assert float(error) == pytest.approx(np.mean((left_out(svm.SVR(gamma=0.25, tol=1e-6)) - y) ** 2), rel=1e-4)
    assert not Path("data.model").exists()
    Path("rare").write_text("1 1:1\n1 1:2\n1 1:3\n2 1:9\n")
    assert run("train -v 2 rare") == "Cross Validation Accuracy = 75%\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("crlf", SMALL.replace("\n", "\r\n").encode()),
        ("cr", SMALL.replace("\n", "\r").encode()),
        ("bom", SMALL.encode("utf-8-sig")),
        ("tabs", SMALL.replace(" ", "\t ").rstrip().encode()),
        ("comments", ("# café\n\n" + SMALL.replace("\n", " # 1:9\n \n")).encode("latin-1")),
        ("padded", SMALL.replace(":", ":  ").replace(" 0.5", " .5").encode()),
        ("forms", SMALL.replace("3:2", "+03:0x1p1").replace("1:-1", "1:-10E-1").encode()),
        ("qid", re.sub(r"(?m)^(\S+)", r"\1 qid:3", SMALL).encode()),
        ("rows.gz", gzip.compress(SMALL.encode("utf-8-sig"))),
        ("rows.bz2", bz2.compress(SMALL.encode())),
        ("rows.xz", lzma.compress(SMALL.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_as_people_save_it_gives_the_same_model(run, name, content):
    Path("clean").write_text(SMALL)
    Path(name).write_bytes(content)
    run("train clean"), run(f"train {name}")
    assert Path(f"{name}.model").read_text() == Path("clean.model").read_text()
    assert run(f"scale {name}").replace("qid:3 ", "") == run("scale clean")


@pytest.mark.parametrize("row", [{1: 0.5}, {}, {2: 1.0, 9: 2.0}, {2: 1.0, 2_000_000_000: 2.0}])
def test_a_feature_that_one_side_lacks_is_zero_there(run, row):
    Path("test").write_text(" ".join(["0", *(f"{index}:{value}" for index, value in row.items())]))
    run("train -s 3 data model"), run("predict test model out")
    model, shared = wm.load_libsvm("model"), [row.get(index, 0) for index in range(1, 5)]
    distances = ((model.support_vectors_ - shared) ** 2).sum(axis=1) + sum(v**2 for i, v in row.items() if i > 4)
    assert np.loadtxt("out") == pytest.approx(model.dual_coef_[0] @ np.exp(-distances / 4) + model.intercept_[0])


@pytest.mark.parametrize("command", ["train bad old", "predict bad model old", "scale -s old bad"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,0.5,2", "CSV"),
        ("label;x;y", "CSV"),
        ("1 0.5 2", "CSV"),
        ("cat 1:1", "the label 'cat'"),
        ("1 1:", "'1:' is not a pair"),
        ("1 qid:x 1:1", "not a query id"),
        ("1 2:1 1:1", "1 follows 2"),
        ("1 1:0,5", "'1:0,5' is not a pair"),
        ("1 1:1e999", "NaN or infinite"),
        ("1 99999999999:1", "at most 2147483646"),
        ("1\0 1:1", "not ASCII or UTF-8"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_written(run, command, line, cause):
    Path("bad").write_text(f"# rows\n{SMALL}{line}\n{SMALL}")
    Path("old").write_text("old")
    run("train data model")
    assert re.search(f"bad, line 6: .*{cause}", run(command, fails=True))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train missing", "missing: No such file"),
        ("train empty", "no rows"),
        ("train cut.gz", "truncated"),
        ("train real", "line 2: the label 0.5 .* use -s 3"),
        ("train unlabelled", "line 1: the label is missing"),
        ("predict unlabelled model out", "line 3: .* may be a row of zeros"),
        ("train -t 1 -d 2.5 data", "-d: must be an integer"),
        ("train -s 1 -n 0 data", "-n: must be above 0"),
        ("train -c 0 data", "-c: must be a number above 0"),
        ("train -w1 data", "-w: must be a finite number"),
        ("train -x data", "unrecognized"),
        ("train -s 1 -n 1 data", "nu is infeasible"),
        ("train data data", "would be overwritten"),
        ("train data nowhere/model", "folder does not exist"),
        ("predict model data out", "not a LIBSVM model"),
        ("predict -b 1 data model out", "Train it with -b 1"),
        ("scale -l 1 -u 0 data", "lower limit"),
        ("scale -r data data", "not a file of ranges"),
        ("scale -s a -r b data", "together"),
        ("run missing.py", "No such file"),
    ],
)
def test_a_mistake_gets_one_message(run, command, cause):
    Path("empty").touch()
    Path("unlabelled").write_text("1:1\n\n1:2\n")
    Path("cut.gz").write_bytes(gzip.compress(SMALL.encode())[:-10])
    Path("real").write_text("1 1:1\n0.5 1:2\n")
    run("train data model")
    assert re.search(cause, run(command, fails=True))


def test_scale_applies_the_training_ranges(run):
    dump_svmlight_file(np.c_[2 * X, X[:, 0]], y, "test", zero_based=False)
    run("scale -l -2 -u 3 -y 0 1 -s ranges data")
    Path("scaled").write_text(run("scale -r ranges test"))
    assert "from index 5" in run.err
    rows, targets = load_svmlight_file("scaled")
    assert_allclose(rows.toarray(), MinMaxScaler((-2, 3)).fit(X).transform(2 * X), atol=1e-5)
    assert_allclose(targets, (y + 1) / 5)


def test_scale_keeps_queries_and_sparsity(run):
    Path("rows").write_text("1 qid:7 1:4 5:3 2000000000:2\n2 qid:8 1:1 5:3\n")
    assert run("scale -l 0 rows") == "1 qid:7 1:1 2000000000:1 \n2 qid:8 \n"


@needs_libsvm
@pytest.mark.parametrize("flags", ["", "-l 0", "-l -2 -u 0.5 -y -1 1"])
def test_scale_writes_what_svm_scale_does(run, flags):
    assert run(f"scale {flags} -s ours data") == libsvm(f"scale {flags} -s theirs data")
    assert Path("ours").read_text() == Path("theirs").read_text()


def test_only_a_terminal_gets_a_progress_bar(run, monkeypatch):
    commands = "train {} data model", "train {} -v 2 data", "predict {} data model out"
    for is_terminal, flag in (False, ""), (True, ""), (True, "-q"):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        for command in commands:
            run(command.format(flag))
            assert ("%|" in run.err) == (is_terminal and not flag)


def test_help_has_every_flag(run):
    for command, flags in ("train", "stdgrcnpmehbwvq"), ("predict", "bq"), ("scale", "luysr"):
        assert set(re.findall(r"(?m)^  -(\w)\b", run(f"{command} --help"))) == set(flags)


def test_run_patches_scikit_learn_for_a_script(tmp_path):
    (tmp_path / "beside.py").write_text("from sklearn.svm import _base, _libsvm\nPATCHED = _base.libsvm is not _libsvm")
    (script := tmp_path / "script.py").write_text(
        "import sys, beside\nfrom sklearn.svm import SVC\n"
        "print(__name__, sys.argv[1:], beside.PATCHED, SVC().fit([[0], [1]], [4, 5]).predict([[2]]))\nsys.exit(3)"
    )
    command = [sys.executable, "-m", "widemargin", "run", script, "--help", "-1", "--"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "__main__ ['--help', '-1', '--'] True [5]\n")
