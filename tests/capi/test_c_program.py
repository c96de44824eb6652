"""host.c on both libraries, under the sanitizer that they were built with."""

import os
import random
import re
import shlex
from pathlib import Path

import pytest
from library import CASES, FOLDER, needs_library, needs_plain_library, output_of, write_rows
from native.compiler import CORE, SANITIZE, run

from widemargin import svmutil
from widemargin._cli import main

pytestmark = needs_library
VERSIONS = {3: 324, 4: 337}
WORDS = ["", "\n", "-1", "0", "1", "3", "nan", "inf", "1e999", "2147483647", "99999999999", "SV", "x", "\0", "1:1", "#"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module", params=VERSIONS)
def host(request, tmp_path_factory):
    program = tmp_path_factory.mktemp("host") / "host"
    flags = ["-std=c11", "-Wall", "-Werror", "-pthread", f"-I{CORE}", f"-DLIBSVM_VERSION={VERSIONS[request.param]}"]
    inputs = Path(__file__).with_name("host.c"), FOLDER / f"libsvm.so.{request.param}", "-lm"
    run(*shlex.split(os.getenv("CC", "cc")), *flags, *SANITIZE, *inputs, "-o", program)
    return lambda *words, **more: output_of(program, *words, ASAN_OPTIONS="detect_leaks=1", **more)


@pytest.mark.parametrize("part", ["by_hand", "trained", "failures"])
def test_a_program_uses_models(host, part):
    assert f"{part} is done" in host(part)


def test_threads_train_and_share_a_model(host):
    assert "threads is done" in host("threads")


@needs_plain_library
def test_children_go_on_after_a_fork_in_mid_fit(host):
    assert "forks is done" in host("forks")


def test_damaged_files_give_null_and_a_message(host, capsys):
    rng = random.Random(0)
    paths = []
    for flags in CASES:
        write_rows("data", flags)
        Path("few").write_text("".join(Path("data").read_text().splitlines(True)[:12]))
        main(["train", "-q", "-b", "1", *flags.split(), "few", "model"])
        whole = Path("model").read_text()
        for _ in range(150):
            parts = re.split(r"([ :\n])", whole)
            place = int(len(parts) * rng.random() ** 3)  # most often in the header
            parts[place : place + rng.choice([1, 1, 1, 5, 9999])] = [rng.choice(rng.choice([WORDS, parts]))]
            paths.append(f"damaged{len(paths)}")
            Path(paths[-1]).write_text("".join(parts))
    loads = [word == "loads" for word in re.findall("(?m)^file (loads|is refused)", host("load", *paths))]
    assert loads == [svmutil.svm_load_model(path) is not None for path in paths]
    assert 0.05 < sum(loads) / len(loads) < 0.6


@needs_plain_library
@pytest.mark.parametrize("major", VERSIONS)
def test_only_the_interface_is_exported_and_no_python_is_needed(major):
    library = FOLDER / f"libsvm.so.{major}"
    declared = set(re.findall(r"(?m)^SVM_API .*?(svm_\w+)\(", (CORE / "capi/svm.h").read_text()))
    exported = {line.split()[-1] for line in output_of("nm", "-D", "--defined-only", library).splitlines()}
    assert len(declared) == 19 and exported == {*declared, "libsvm_version"}
    dynamic = output_of("readelf", "-d", library)
    assert f"soname: [{library.name}]" in dynamic and "python" not in dynamic.lower()
