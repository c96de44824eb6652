"""The code that users read: the scripts in examples/, and the Python blocks of the README and the docs."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]
# The recipes run in `make docs`, and the demo in `make demo`.
SOURCES = [*sorted(ROOT.glob("examples/pictures/*.py")), ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_BLOCK = re.compile(r"^( *)```(?:python|py)\b.*\n((?s:.*?))^\1```", re.MULTILINE)
_ECOSYSTEM = re.compile(r"^\s*(?:import|from) (?:dask|distributed|imblearn|mapie|skl2onnx|onnxruntime)\b", re.MULTILINE)


def code_of(path):
    """A script, or a page's blocks in order, each on its own lines so that a traceback points into the page."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".py":
        return text
    code = ""
    for block in _BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n")) + textwrap.dedent(block[2])
    return code


def sources(ecosystem):
    """The names of the files whose code does, or does not, need the packages of `make test-ecosystem`."""
    chosen = (path for path in SOURCES if (code := code_of(path)) and bool(_ECOSYSTEM.search(code)) == ecosystem)
    return [path.relative_to(ROOT).as_posix() for path in chosen]


def run(path, folder):
    """Runs the code in a process of its own, since it may patch scikit-learn or start workers."""
    code = f"exec(compile({code_of(path)!r}, {str(path)!r}, 'exec'))"
    environment = os.environ | {"PYTHONUTF8": "1"}
    return subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, encoding="utf-8"
    )
