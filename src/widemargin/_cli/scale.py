"""`widemargin scale`, and its files of ranges."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._arrays import Floats, Indices, is_finite
from .._libsvm_file.model import is_label
from .._libsvm_file.text import Line, Rows, format_numbers, format_pairs, read_lines, read_rows, write_lines
from .output import check_output

_DIGITS = 6  # svm-scale's


@dataclass(frozen=True, eq=False)
class _Ranges:
    """Maps each feature that varies from its least and greatest value to the limits. Other features are dropped."""

    limits: Floats
    indices: Indices  # ascending
    extremes: Floats  # (features, 2)
    targets: tuple[Floats, Floats] | None  # their limits and extremes, if they are scaled


def scale(arguments: Namespace) -> None:
    if arguments.save and arguments.restore:
        raise ValueError("-s and -r cannot be used together.")
    for flags, (lower, upper) in ("-l and -u", (arguments.lower, arguments.upper)), ("-y", arguments.y or (0, 1)):
        if lower >= upper:
            raise ValueError(f"The lower limit must be below the upper, but {flags} gave {lower:g} and {upper:g}.")
    if arguments.save:
        check_output(arguments.save, arguments.data)
    rows = read_rows(arguments.data)
    ranges = _measure(rows, arguments)
    if arguments.restore:
        measured, ranges = ranges, _read_ranges(arguments.restore)
        if arguments.y and ranges.targets is None:
            raise ValueError(f"-y was given, but {arguments.restore} has no range for the targets.")
        if len(unseen := np.setdiff1d(measured.indices, ranges.indices)):
            message = f"{len(unseen)} features, from index {unseen[0]}, have no range in {arguments.restore}"
            warnings.warn(f"{message}, and are left out.", stacklevel=1)
    lines = _scaled_lines(rows, ranges)
    if arguments.save:
        write_lines(arguments.save, _range_lines(ranges))
    for line in lines:
        print(line)


def _measure(rows: Rows, arguments: Namespace) -> _Ranges:
    indices, columns = np.unique(rows.X.indices, return_inverse=True)
    extremes = np.empty((0, 2))
    if len(indices):
        X = sp.csr_array((rows.X.data, columns, rows.X.indptr)).tocsc()
        extremes = np.column_stack([X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()])
    varies = extremes[:, 0] < extremes[:, 1]
    targets = (np.array(arguments.y), np.array([rows.y.min(), rows.y.max()])) if arguments.y else None
    return _Ranges(np.array([arguments.lower, arguments.upper], float), indices[varies], extremes[varies], targets)


def _mapped(values: Any, limits: Floats, extremes: Floats) -> Floats:
    (lower, upper), (least, greatest) = limits, extremes.T
    with np.errstate(all="ignore"):
        between = lower + (upper - lower) * (values - least) / (greatest - least)
        mapped = np.where(values == least, lower, np.where(values == greatest, upper, between))
        if not (is_finite(mapped) and is_finite(np.asarray(greatest - least))):
            raise ValueError("A value cannot be scaled: its range is empty, or the result overflows float64.")
    return mapped


def _scaled_lines(rows: Rows, ranges: _Ranges) -> Iterator[str]:
    """Whatever can fail does so before the first line is asked for."""
    X, y = rows.X, rows.y if ranges.targets is None else _mapped(rows.y, *ranges.targets)
    is_kept = np.isin(X.indices, ranges.indices)
    places = np.searchsorted(ranges.indices, X.indices[is_kept])
    values = _mapped(X.data[is_kept], ranges.limits, ranges.extremes[places])
    starts = np.append(0, np.cumsum(is_kept))[X.indptr]
    zeros = _mapped(0.0, ranges.limits, ranges.extremes)
    filled = np.flatnonzero(zeros)  # features that a row gains by leaving them out
    if len(filled) * len(y) > 2 * X.nnz:
        warnings.warn("Scaling makes this sparse data dense. If no value is negative, -l 0 avoids that.", stacklevel=1)

    def line(i: int) -> str:
        own = slice(starts[i], starts[i + 1])
        present = np.union1d(filled, places[own])
        row = zeros[present]
        row[np.searchsorted(present, places[own])] = values[own]
        pairs = format_pairs(ranges.indices[present[row != 0]], row[row != 0], _DIGITS)
        query = [rows.query_ids[i]] if i in rows.query_ids else []
        return " ".join([*format_numbers(y[i]), *query, *pairs, ""])

    return map(line, range(len(y)))


def _range_lines(ranges: _Ranges) -> Iterator[str]:
    if ranges.targets is not None:
        yield "y"
        yield from (" ".join(format_numbers(pair)) for pair in ranges.targets)
    yield "x"
    yield " ".join(format_numbers(ranges.limits))
    yield from (" ".join(format_numbers(row)) for row in np.column_stack([ranges.indices, ranges.extremes]))


def _read_ranges(path: str) -> _Ranges:
    lines, targets = list(read_lines(path)), None
    if len(lines) >= 3 and lines[0].text == "y":
        targets, lines = (_range(lines[1], 2), _range(lines[2], 2)), lines[3:]
    if len(lines) < 2 or lines[0].text != "x":
        raise ValueError(f"{path} is not a file of ranges, such as -s writes: it has no line 'x' with limits below it.")
    table = np.reshape([_range(line, 3) for line in lines[2:]], (-1, 3))
    if len(bad := np.flatnonzero(~is_label(table[:, 0]) | (np.diff(table[:, 0], prepend=-1) <= 0))):
        raise lines[2 + bad[0]].error("the indices must be whole numbers that ascend")
    table = table[table[:, 1] < table[:, 2]]
    return _Ranges(_range(lines[1], 2), table[:, 0].astype(np.int64), table[:, 1:], targets)


def _range(line: Line, count: int) -> Floats:
    numbers = line.numbers(line.text.split())
    if len(numbers) != count or numbers[-2] > numbers[-1]:
        raise line.error(f"expected {'an index, ' * (count - 2)}a lower number and an upper one")
    return numbers
