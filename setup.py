"""Builds the C++ core with its bridge and, on Linux, as LIBSVM's libraries. The rest is in pyproject.toml."""

import hashlib
import os
import shutil
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError

# Contraction is off so that every tile shape rounds alike; the loops fuse their multiply-adds explicitly.
# Python's own flags make signed overflow wrap, which hinders loop optimisation and hides it from the sanitizer.
FLAGS = Path("csrc/compiler.flags").read_text().split()
# Only these files may use more than the baseline. The CPU is asked at run time before they are entered.
X86_FLAGS = {f"{path.stem}.cpp": path.read_text().split() for path in Path("csrc/simd").glob("*.flags")}
# The major version of each library, and the LIBSVM whose layout it has.
LIBRARIES = {3: 324, 4: 337} if sysconfig.get_platform().startswith("linux") else {}
# On macOS one compiler call may build for both architectures.
MAY_BE_X86 = sys.platform == "darwin" or sysconfig.get_platform().endswith(("x86_64", "amd64"))
# On Arm, GCC's first scheduling pass moves loads so early that a tile's sums no longer fit in the registers.
if sysconfig.get_platform().endswith("aarch64"):
    FLAGS.append("-fno-schedule-insns")
# One wheel serves Python 3.11 and later. Free-threaded Python has no such stable ABI.
ABI3 = not sysconfig.get_config_var("Py_GIL_DISABLED")
SANITIZER = os.getenv("WIDEMARGIN_SANITIZE", "")  # "address" or "thread"
SANITIZE = {
    "": [],
    "address": ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    "thread": ["-fsanitize=thread"],
}[SANITIZER]
# python.org's Python targets a macOS that is older than C++17's library. The compiler and the wheel's tag read this.
MACOS_TARGET = "MACOSX_DEPLOYMENT_TARGET"
if sys.platform == "darwin":
    target = os.getenv(MACOS_TARGET) or sysconfig.get_config_var(MACOS_TARGET) or "10.15"
    os.environ[MACOS_TARGET] = max(str(target), "10.15", key=lambda version: [*map(int, version.split("."))])


def core_digest() -> str:
    """Of the core's sources, whatever their line endings. The processes of a cluster must agree on it."""
    texts = [path.read_text(encoding="utf-8") for path in sorted(Path("csrc").rglob("*.*"), key=Path.as_posix)]
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:12]


def compile_flags(source: str) -> list[str]:
    wider = X86_FLAGS.get(Path(source).name, [])
    defines = [f"-DWIDEMARGIN_DIGEST={core_digest()}"] if Path(source).name == "build_digest.cpp" else []
    if sys.platform == "win32":
        # A constexpr std::mutex crashes on an older C++ runtime, which another package may have loaded.
        mutex = "/D_DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR"
        return ["/std:c++17", "/EHsc", mutex, *defines, *(f"/clang:{flag}" for flag in FLAGS + wider)]
    if sys.platform == "darwin":
        wider = [word for flag in wider for word in ("-Xarch_x86_64", flag)]
    checks = [*SANITIZE, "-O1", "-g1", "-UNDEBUG", "-D_GLIBCXX_ASSERTIONS"] if SANITIZE else ["-g0"]
    return ["-std=c++17", "-fvisibility=hidden", "-pthread", *FLAGS, *defines, *wider, *checks]


def clang_cl(cl: str) -> str:
    """The one on the PATH, or else that of the Visual Studio whose compiler is `cl`."""
    bundled = [str(folder / "Llvm/x64/bin/clang-cl.exe") for folder in Path(cl).parents if folder.name == "Tools"]
    for path in filter(None, map(shutil.which, ["clang-cl", *bundled])):
        return path
    raise PlatformError("clang-cl is needed. Add 'C++ Clang Compiler for Windows' in the Visual Studio Installer.")


class BuildCore(build_ext):
    """Compiles the files side by side, each with the flags of its instruction set."""

    def build_extensions(self) -> None:
        if sys.platform == "win32":  # Microsoft's compiler has no vector extensions; its headers and linker serve.
            self.compiler.initialize()
            self.compiler.cc = clang_cl(self.compiler.cc)
        compile_files = self.compiler.compile
        objects: dict[str, str] = {}

        def compile_each(sources: list[str], **options: Any) -> list[str]:
            def compile_one(source: str) -> str:
                return compile_files([source], **options | {"extra_postargs": compile_flags(source)})[0]

            with ThreadPoolExecutor(os.cpu_count()) as pool:
                objects.update(zip(sources, pool.map(compile_one, sources), strict=True))
            return [objects[source] for source in sources]

        self.compiler.compile = compile_each
        super().build_extensions()
        if objects:  # or else all is up to date
            for major in LIBRARIES:
                self.build_library(major, [objects[source] for source in CORE])

    def build_library(self, major: int, core: list[str]) -> None:
        interface = self.compiler.compile(
            sources_in(Path("csrc/capi")),
            output_dir=f"{self.build_temp}/libsvm{major}",
            include_dirs=["csrc"],
            macros=[("WIDEMARGIN_BUILDS_LIBRARY", None), ("LIBSVM_VERSION", str(LIBRARIES[major]))],
        )
        name = library_path(major)
        path = Path(self.build_lib, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Python's own command for linking may name its folders, which a library for other programs must not.
        exports = f"-Wl,-soname,{name.name},--version-script=csrc/capi/exports.map"
        self.spawn([*self.compiler.compiler_cxx, "-shared", *LINK_FLAGS, exports, *interface, *core, "-o", str(path)])

    def copy_extensions_to_source(self) -> None:
        super().copy_extensions_to_source()
        for name in map(library_path, LIBRARIES):
            self.mkpath(str("src" / name.parent))
            self.copy_file(str(self.build_lib / name), str("src" / name))


def library_path(major: int) -> Path:
    return Path(f"widemargin/lib/libsvm.so.{major}")


def sources_in(folder: Path) -> list[str]:
    return sorted(path.as_posix() for path in folder.rglob("*.cpp") if MAY_BE_X86 or path.name not in X86_FLAGS)


CORE = [source for source in sources_in(Path("csrc")) if not source.startswith("csrc/capi/")]
LINK_FLAGS = [] if sys.platform == "win32" else ["-pthread", *SANITIZE]
extension = Extension(
    "widemargin._native._widemargin",
    sources=["src/widemargin/_native/_widemargin.pyx", *CORE],
    depends=["setup.py", *sorted({path.as_posix() for path in Path("csrc").rglob("*.*")} - {*CORE})],
    include_dirs=["csrc"],
    define_macros=[("Py_LIMITED_API", "0x030B0000")] if ABI3 else [],
    py_limited_api=ABI3,
    extra_link_args=LINK_FLAGS,
    language="c++",
)

setup(
    ext_modules=cythonize([extension], build_dir="build"),
    cmdclass={"build_ext": BuildCore},
    options={
        "build": {"build_base": f"build/{SANITIZER}" if SANITIZE else "build"},
        "bdist_wheel": {"py_limited_api": "cp311"} if ABI3 else {},
    },
)
