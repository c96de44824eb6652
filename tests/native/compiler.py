"""Compiles C++ tests with parts of the core. WIDEMARGIN_SANITIZE names a sanitizer, as it does for setup.py."""

import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
CORE = HERE.parents[1] / "csrc"
BUILT = HERE.parents[1] / "build" / "tests"

SANITIZE = {
    "": [],
    "address": ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    "thread": ["-fsanitize=thread"],
}[os.getenv("WIDEMARGIN_SANITIZE", "")]
# With contraction off, the level of optimisation changes no rounding.
FLAGS = ["-std=c++17", "-pthread", "-fPIC", "-ffp-contract=off", f"-I{CORE}", *SANITIZE]
X86_FLAGS = {f"{path.stem}.cpp": path.read_text().split() for path in CORE.glob("simd/*.flags")}


def run(*command, variables=(), **options):
    """Runs a program without the sanitizer that may have been preloaded into Python."""
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"} | dict(variables)
    return subprocess.run(command, env=environment, **{"check": True} | options)


def build(name, patterns, *flags):
    """The program or library made of `name`.cpp and the core's files that match. It is kept until a source changes."""
    main = HERE / f"{name}.cpp"
    sources = [main, *sorted(path for pattern in patterns for path in CORE.glob(pattern))]
    if platform.machine() != "x86_64":
        sources = [path for path in sources if path.name not in X86_FLAGS]
    command = [*shlex.split(os.getenv("CXX", "c++")), *FLAGS, *flags]
    inputs = [Path(__file__), main, *sorted(HERE.glob("*.h")), *sorted(CORE.rglob("*.*"))]
    digest = hashlib.sha256(repr([command, sources]).encode() + b"".join(path.read_bytes() for path in inputs))
    target = BUILT / f"{name}-{digest.hexdigest()[:12]}"
    if target.exists():
        return target

    BUILT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILT) as folder:

        def compile_one(source):
            output = Path(folder, f"{source.parent.name}_{source.stem}.o")
            level = "-O1" if source.parent.name == "simd" else "-O0"
            run(*command, level, *X86_FLAGS.get(source.name, []), "-c", source, "-o", output)
            return output

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compile_one, sources))
        run(*command, *objects, "-o", Path(folder, name))
        Path(folder, name).replace(target)  # at once, since other runs of the tests may want it too
    return target
