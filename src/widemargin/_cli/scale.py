"""`widemargin scale`."""

import pickle
import sys
import warnings
from argparse import Namespace
from dataclasses import replace
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

from .._libsvm.ranges import Ranges, read_ranges, varying, write_ranges
from .._libsvm.rows import Pairs, TextRows
from .._libsvm.text import SHORT_DIGITS, format_rows, open_text
from .._native import _widemargin
from .._util.arrays import Floats, is_finite
from .output import check_output, shift_error

_HELD_BYTES = 2**25  # of parsed rows that wait in memory for their ranges. More wait in a temporary file
_BLOCK_PAIRS = 2**18  # that the rows gain at a time, where zeros scale to other values


def scale(arguments: Namespace) -> None:
    if arguments.save and arguments.restore:
        raise ValueError("-s and -r cannot be used together.")
    limits = {"-l and -u": (arguments.lower, arguments.upper), "-y": arguments.y or (0, 1)}
    for flags, (lower, upper) in limits.items():
        if lower >= upper:
            raise ValueError(f"The lower limit must be below the upper, but {flags} gave {lower:g} and {upper:g}.")
    if arguments.save:
        check_output(arguments.save, arguments.data)
    restored = read_ranges(arguments.restore) if arguments.restore else None
    # The data is read once, since it may come from a pipe, and whatever can fail does so before any output.
    with SpooledTemporaryFile(_HELD_BYTES) as held:
        features, targets, row_count, pair_count = _measure(arguments, held)
        ranges = Ranges(
            np.array([arguments.lower, arguments.upper], float),
            varying(features),
            np.array([arguments.y, targets]) if arguments.y and len(targets) else None,
        )
        if restored:
            ranges = _restore(restored, ranges, arguments)
        scaler = _widemargin.Scaler(ranges.features, ranges.limits)
        _check_extremes(ranges, scaler, features, targets)
        if scaler.filled_count * row_count > 2 * pair_count:
            message = "Scaling makes this sparse data dense. If no value is negative, -l 0 avoids that."
            warnings.warn(message, stacklevel=1)
        if arguments.save:
            write_ranges(ranges, arguments.save)
        end = held.tell()
        held.seek(0)
        while held.tell() < end:
            _print_scaled(pickle.load(held), ranges, scaler)


def _measure(arguments: Namespace, held: IO[bytes]) -> tuple[Floats, Floats, int, int]:
    """Puts the rows in `held`. Returns the extremes of each feature and of any targets, and the rows and pairs read."""
    finder = _widemargin.RangeFinder()
    targets = np.empty(0)
    row_count = 0
    pair_count = 0
    with open_text(arguments.data) as file:
        for block in file.blocks(needs_labels=False):
            rows = block.shifted(arguments.shift or 0)
            finder.add(rows.pairs)
            known = np.append(targets, rows.y[np.isfinite(rows.y)])
            if len(known):
                targets = np.array([known.min(), known.max()])
            row_count += len(rows.y)
            pair_count += len(rows.pairs.data)
            pickle.dump(rows, held, pickle.HIGHEST_PROTOCOL)
    return finder.features(), targets, row_count, pair_count


def _restore(restored: Ranges, measured: Ranges, arguments: Namespace) -> Ranges:
    ours, theirs = measured.features[:, 0], restored.features[:, 0]
    unseen = ours[~np.isin(ours, theirs)]
    if len(unseen):
        for shift in 1, -1:
            if arguments.shift is None and np.array_equal(ours + shift, theirs):
                raise shift_error(arguments.data, arguments.restore, shift)
        message = f"{len(unseen)} features, from index {unseen[0]:.0f}, have no range in {arguments.restore}"
        warnings.warn(f"{message}, and are left out.", stacklevel=1)
    if restored.targets is None and measured.targets is not None:
        warnings.warn(f"{arguments.restore} has no range for the targets, so -y uses the data's own.", stacklevel=1)
        return replace(restored, targets=measured.targets)
    return restored


def _check_extremes(ranges: Ranges, scaler: _widemargin.Scaler, features: Floats, targets: Floats) -> None:
    """The maps are monotonic, so every value can be scaled if the extremes can."""
    indices = np.tile(features[:, 0].astype(np.int32), 2)
    extremes = Pairs(len(features) * np.arange(3), indices, features[:, 1:].T.flatten())  # the least, and the greatest
    _, _, values = scaler.apply(extremes)
    with np.errstate(over="ignore"):
        spans = np.append(np.diff(ranges.features[:, 1:]), [] if ranges.targets is None else np.diff(ranges.targets))
    if not (is_finite(values) and is_finite(spans) and is_finite(_scaled_targets(targets, ranges))):
        raise ValueError("A value cannot be scaled: its range is empty, or the result overflows float64.")


def _scaled_targets(y: Floats, ranges: Ranges) -> Floats:
    return y if ranges.targets is None else _widemargin.scale_values(y, ranges.targets[1], ranges.targets[0])


def _print_scaled(rows: TextRows, ranges: Ranges, scaler: _widemargin.Scaler) -> None:
    y = _scaled_targets(rows.y, ranges)
    step = 1 + _BLOCK_PAIRS // (1 + scaler.filled_count)
    for i in range(0, len(y), step):
        pairs = Pairs(*scaler.apply(rows.pairs[i : i + step]))
        sys.stdout.buffer.write(format_rows(y[i : i + step, None], SHORT_DIGITS, pairs, rows.queries[i : i + step]))
