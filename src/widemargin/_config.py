"""What a bug report or a benchmark needs to say about the installation."""

import platform
from importlib.metadata import version

from ._native import _widemargin
from ._native.threads import thread_count
from ._util.version import __version__


def show_config() -> None:
    """Print the instruction set and thread count that a fit would use now, and the versions of what it relies on."""
    available = ", ".join(_widemargin.supported_instruction_sets())
    facts = {
        "widemargin": __version__,
        "instruction set": f"{_widemargin.instruction_set()} (available: {available})",
        "threads": thread_count(),
        "platform": platform.platform(),
        "python": platform.python_version(),
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
    }
    for name, value in facts.items():
        print(f"{name + ':':17}{value}")
