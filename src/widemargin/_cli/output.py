"""What the commands share in reporting: scores, progress, and care for the files that they were given."""

import os
import sys
from collections.abc import Collection, Iterable
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from .._arrays import Floats

Item = TypeVar("Item")


def shows_progress(quiet: bool) -> bool:
    return not quiet and sys.stderr.isatty()


def with_progress(items: Collection[Item], unit: str, quiet: bool) -> Iterable[Item]:
    return tqdm(items, desc="widemargin", unit=unit, leave=False, disable=not shows_progress(quiet))


def check_output(output: str, *inputs: str) -> None:
    """Refuses, before any long work, a file that cannot be written or that is one of the inputs."""
    if not os.path.isdir(os.path.dirname(output) or "."):
        raise ValueError(f"{output} cannot be written: its folder does not exist.")
    if os.path.isdir(output):
        raise ValueError(f"{output} cannot be written: it is a folder.")
    if os.path.isfile(output) and any(os.path.samefile(output, path) for path in inputs):
        raise ValueError(f"{output} is an input too, and would be overwritten. Name another file.")


def regression_scores(predicted: Floats, y: Floats) -> tuple[float, float]:
    """The mean squared error and the squared correlation, which is NaN if either side is constant."""
    a, b = predicted - predicted.mean(), y - y.mean()
    with np.errstate(all="ignore"):
        return float(np.mean((predicted - y) ** 2)), float((a @ b) ** 2 / ((a @ a) * (b @ b)))
