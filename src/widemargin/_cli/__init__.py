"""The `widemargin` command."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from .arguments import parse
from .run import run


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    arguments = parse(list(sys.argv[1:] if argv is None else argv))
    if arguments.command == "run":
        return run(arguments)  # whose errors are the script's own, and keep their tracebacks

    def tell(message: object) -> None:
        print(f"widemargin {arguments.command}: {message}", file=sys.stderr)

    try:
        # Imported only now, so that help and mistakes in the flags need not wait for it.
        command = getattr(import_module(f".{arguments.command}", __name__), arguments.command)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            command(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail again
        return 141
    except KeyboardInterrupt:
        tell("interrupted")
        return 130
    except OSError as error:
        tell(f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError as error:
        tell(f"out of memory. {error}")
    except ValueError as error:
        tell(error)
    else:
        return 0
    return 1
