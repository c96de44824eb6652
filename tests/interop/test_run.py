"""`widemargin run` is `python`, with the patch."""

import py_compile
import subprocess
import sys
import zipfile

import pytest

SCRIPT = """
import atexit, pickle, sys, threading

FILE = __file__

class Own:
    pass

def report(when):
    main = sys.modules["__main__"]
    print(when, vars(main) is globals(), type(pickle.loads(pickle.dumps(Own()))).__name__, FILE, sys.argv)
    print(sys.path[0], __spec__ and __spec__.name, __package__, type(__loader__).__name__, type(__builtins__))

def after_the_script():
    threading.main_thread().join()
    report("thread")

report("script")
threading.Thread(target=after_the_script).start()
atexit.register(report, "exit")
if "fail" in sys.argv:
    sys.exit(3)
"""


@pytest.mark.parametrize(
    "words", ["app/__main__.py a", "app/__main__.py fail", "-m app a", "app", "app.zip", "app.pyc"]
)
def test_the_script_is_the_main_module_until_python_ends(tmp_path, words):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__main__.py").write_text(SCRIPT)
    py_compile.compile(tmp_path / "app/__main__.py", tmp_path / "app.pyc" if words == "app.pyc" else None)
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("__main__.py", SCRIPT)
    plain, ours = (
        subprocess.run([sys.executable, *command, *words.split()], cwd=tmp_path, capture_output=True, text=True)
        for command in ([], ["-m", "widemargin", "run"])
    )
    assert plain.stdout.count("True Own") == 3
    assert (ours.returncode, ours.stdout, ours.stderr) == (plain.returncode, plain.stdout, plain.stderr)
