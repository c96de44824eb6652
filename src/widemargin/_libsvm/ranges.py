"""svm-scale's files of ranges."""

from dataclasses import dataclass

import numpy as np

from .._util.arrays import Floats
from .._util.atomic import PathLike
from .rows import is_label
from .text import EXACT_DIGITS, Line, format_rows, open_text, write_text


@dataclass(frozen=True, eq=False)
class Ranges:
    """Maps each feature that varies from its least and greatest value to the limits. Other features are dropped."""

    limits: Floats
    features: Floats  # a row of index, least value and greatest value for each, by ascending index
    targets: Floats | None  # a row of their limits and a row of their extremes, if they are scaled


def write_ranges(ranges: Ranges, path: PathLike) -> None:
    targets = [] if ranges.targets is None else [b"y\n", format_rows(ranges.targets, EXACT_DIGITS)]
    features = [b"x\n", format_rows([ranges.limits], EXACT_DIGITS), format_rows(ranges.features, EXACT_DIGITS)]
    write_text(path, targets + features)


def read_ranges(path: PathLike) -> Ranges:
    with open_text(path) as file:
        lines = list(file.lines())
        targets = None
    if len(lines) >= 3 and lines[0].text == "y":
        targets = np.array([_range(line, 2) for line in lines[1:3]])
        lines = lines[3:]
    if len(lines) < 2 or lines[0].text != "x":
        raise ValueError(f"{path} is not a file of ranges, such as -s writes: it has no line 'x' with limits below it.")
    table = np.reshape([_range(line, 3) for line in lines[2:]], (-1, 3))
    bad = np.flatnonzero(~is_label(table[:, 0]) | (np.diff(table[:, 0], prepend=-1) <= 0))
    if len(bad):
        raise lines[2 + bad[0]].error("the indices must be whole numbers that ascend")
    return Ranges(_range(lines[1], 2), varying(table), targets)


def varying(features: Floats) -> Floats:
    return features[features[:, 1] < features[:, 2]]


def _range(line: Line, count: int) -> Floats:
    numbers = line.numbers(line.text.split())
    if len(numbers) != count or numbers[-2] > numbers[-1]:
        raise line.error(f"expected {'an index, ' * (count - 2)}a lower number and an upper one")
    return np.array(numbers)
