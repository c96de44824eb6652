"""`widemargin run`."""

import os
import runpy
import sys
from argparse import Namespace

from .._interop.patch import patch_sklearn
from .._interop.workers import reach_new_processes


def run(arguments: Namespace) -> int:
    patch_sklearn()
    reach_new_processes()
    sys.argv = [arguments.script, *arguments.arguments]
    # The script finds its imports where `python` itself would look first.
    home = os.getcwd() if arguments.is_module else os.path.dirname(os.path.realpath(arguments.script))
    if not sys.flags.safe_path:
        sys.path[0] = home
    if arguments.is_module:
        runpy.run_module(arguments.script, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(arguments.script, run_name="__main__")
    return 0
