"""The `widemargin` command."""

import errno
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from .arguments import parse


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    arguments = parse(list(sys.argv[1:] if argv is None else argv))
    # Each command imports only what it needs, and help and mistakes in the flags wait for none of it.
    module = f"{__name__}.{arguments.command}"
    if arguments.command == "run":
        return import_module(module).run(arguments)  # whose errors are the script's own, and keep their tracebacks

    def tell(message: object) -> None:
        print(f"widemargin {arguments.command}: {message}", file=sys.stderr)

    try:
        command = getattr(import_module(module), arguments.command)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            command(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        tell("interrupted")
        return 130
    except OSError as error:
        if _is_closed_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail again
            return 141
        tell(f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError as error:
        tell(f"out of memory. {error}")
    except (ValueError, ImportError) as error:
        tell(error)
    else:
        return 0
    return 1


def _is_closed_pipe(error: OSError) -> bool:
    """Windows reports one as an invalid argument."""
    is_invalid_write = error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and is_invalid_write)


# The executables widemargin-train, widemargin-predict and widemargin-scale.
def main_train() -> int:
    return main(["train", *sys.argv[1:]])


def main_predict() -> int:
    return main(["predict", *sys.argv[1:]])


def main_scale() -> int:
    return main(["scale", *sys.argv[1:]])
