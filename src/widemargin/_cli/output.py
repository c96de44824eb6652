"""What the commands share in reporting: progress, and care for the files that they were given."""

import os
import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def shows_progress(quiet: bool) -> bool:
    return not quiet and sys.stderr.isatty()


def with_progress(items: Iterable[Item], unit: str, quiet: bool, total: int | None = None) -> Iterable[Item]:
    if not shows_progress(quiet):
        return items
    from tqdm import tqdm  # slow to import

    return tqdm(items, desc="widemargin", total=total, unit=unit, leave=False)


def check_output(output: str, *inputs: str) -> None:
    """Refuses, before any long work, a file that cannot be written or that is one of the inputs."""
    if not os.path.isdir(os.path.dirname(output) or "."):
        raise ValueError(f"{output} cannot be written: its folder does not exist.")
    if os.path.isdir(output):
        raise ValueError(f"{output} cannot be written: it is a folder.")
    if os.path.isfile(output) and any(os.path.samefile(output, path) for path in inputs):
        raise ValueError(f"{output} is an input too, and would be overwritten. Name another file.")


def shift_error(data: str, other: str, shift: int) -> ValueError:
    ours, theirs = (0, 1) if shift > 0 else (1, 0)
    return ValueError(
        f"{data} seems to give its first feature the index {ours}, and {other} the index {theirs}: their indices "
        f"match only if moved by one. Pass --shift {shift} to move them, or --shift 0 if they are right as they stand."
    )
