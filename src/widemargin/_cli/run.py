"""`widemargin run`."""

import builtins
import os
import pkgutil
import runpy
import sys
from argparse import Namespace
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import ModuleType
from typing import Any

from .._interop.patch import patch_sklearn
from .._interop.workers import reach_new_processes


def run(arguments: Namespace) -> int:
    """Runs the script as `python` would. It stays `__main__` afterwards, for its threads and exit handlers."""
    patch_sklearn()
    reach_new_processes()
    script = arguments.script
    sys.argv = [script, *arguments.arguments]
    main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    sys.modules["__main__"] = main
    # The interpreter itself calls this function. The public ones of runpy put the old `__main__` back.
    run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]
    if arguments.is_module:
        _import_first_from(os.getcwd())
        run_as_main(script)
    elif pkgutil.get_importer(script):  # a folder or a zip file, with a __main__.py
        _import_first_from(os.path.abspath(script), even_if_safe=True)
        run_as_main("__main__", alter_argv=False)
    else:
        _import_first_from(os.path.dirname(os.path.realpath(script)))
        _run_file(os.path.abspath(script), main)
    return 0


def _import_first_from(folder: str, *, even_if_safe: bool = False) -> None:
    """Python has put this command's own folder first on the path, unless `-P` has made the path safe."""
    if not sys.flags.safe_path:
        sys.path[0] = folder
    elif even_if_safe:
        sys.path.insert(0, folder)


def _run_file(path: str, main: ModuleType) -> None:
    loader: Any
    if path.endswith(".pyc"):
        loader = SourcelessFileLoader("__main__", path)
        code = loader.get_code("__main__")
    else:
        loader = SourceFileLoader("__main__", path)
        code = loader.source_to_code(loader.get_data(path), path)  # `get_code` would write to __pycache__
    vars(main).update(__file__=path, __loader__=loader, __cached__=None)
    exec(code, vars(main))
