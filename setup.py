"""Builds the C++ core and its Cython bridge as one extension. Everything else is in pyproject.toml."""

import os
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Contraction is off so that every tile shape rounds alike; the loops fuse their multiply-adds explicitly.
FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden", "-pthread"]
# Only these files may use more than the baseline. The CPU is asked at run time before they are entered.
X86_FLAGS = {
    "avx2.cpp": ["-mavx2", "-mfma"],
    "avx512.cpp": ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma"],
}
IS_X86 = sysconfig.get_platform().endswith(("x86_64", "amd64"))


class BuildCore(build_ext):
    """Compiles the files side by side, each with the flags of its instruction set."""

    def build_extension(self, ext: Extension) -> None:
        compile_files = self.compiler.compile

        def compile_each(sources: list[str], *, extra_postargs: list[str], **options: object) -> list[str]:
            def compile_one(source: str) -> str:
                flags = extra_postargs + X86_FLAGS.get(Path(source).name, [])
                return compile_files([source], extra_postargs=flags, **options)[0]

            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return list(pool.map(compile_one, sources))

        self.compiler.compile = compile_each
        super().build_extension(ext)


core = Extension(
    "widemargin._widemargin",
    sources=[
        "src/widemargin/_widemargin.pyx",
        *sorted(path.as_posix() for path in Path("csrc").rglob("*.cpp") if IS_X86 or path.name not in X86_FLAGS),
    ],
    depends=sorted(path.as_posix() for path in Path("csrc").rglob("*.h")),
    include_dirs=["csrc"],
    extra_compile_args=FLAGS,
    extra_link_args=["-pthread"],
    language="c++",
)

setup(ext_modules=cythonize([core], build_dir="build"), cmdclass={"build_ext": BuildCore})
