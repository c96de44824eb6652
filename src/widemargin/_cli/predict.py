"""`widemargin predict`."""

import os
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._libsvm.index_base import likely_shift
from .._libsvm.model import LibsvmModel, read_model
from .._libsvm.rows import TextRows
from .._libsvm.scores import Tally, prediction_lines
from .._libsvm.text import BLOCK_SIZE, SHORT_DIGITS, format_rows, open_text, write_text
from .._native.threads import thread_count
from .output import check_output, shift_error, with_progress

_ZIP_START = b"PK\3\4"
_BLOCK_NUMBERS = 2**20  # in the table that is written at a time


def predict(arguments: Namespace) -> None:
    check_output(arguments.output, arguments.data, arguments.model)
    saved = _read(arguments.model)
    tally = Tally()
    if arguments.probability and saved.probA is None and saved.density_marks is None:
        raise ValueError(f"{arguments.model} has no probability estimates. Train it with -b 1, or probability=True.")
    with open_text(arguments.data) as file:
        total = os.path.getsize(arguments.data) // BLOCK_SIZE + 2
        blocks = with_progress(file.blocks(needs_labels=False), "block", arguments.quiet, total)
        write_text(arguments.output, _predictions(saved, blocks, tally, arguments))
    if arguments.quiet:
        return
    if saved.is_regression and arguments.probability and saved.probA is not None:
        print(f"The errors are modelled by a Laplace distribution with sigma={saved.probA[0]:g}")
    if tally.count:
        print(prediction_lines(saved.is_regression, *tally.scores, tally.count))


def _read(path: str) -> LibsvmModel:
    if os.path.isfile(path):  # since a pipe can be read only once
        with open(path, "rb") as file:
            if file.read(len(_ZIP_START)) == _ZIP_START:
                from .estimators import saved_estimator  # slow to import

                return saved_estimator(path)
    return read_model(path)


def _predictions(saved: LibsvmModel, blocks: Iterable[TextRows], tally: Tally, arguments: Namespace) -> Iterator[bytes]:
    predictor = saved.predictor()
    threads = thread_count(arguments.threads)
    output: Any = "probabilities" if arguments.probability else "nothing"
    step = 1 + _BLOCK_NUMBERS // len(saved.class_sizes)
    for number, rows in enumerate(blocks):
        if number == 0 and arguments.shift is None and not saved.is_precomputed:
            shift = likely_shift(saved.vectors, rows.pairs)
            if shift:
                raise shift_error(arguments.data, arguments.model, shift)
        if number == 0 and arguments.probability and not saved.is_regression:
            names = ["label", "normal", "outlier"] if saved.labels is None else ["labels", *map(str, saved.labels)]
            yield f"{' '.join(names)}\n".encode()
        for part in rows.shifted(arguments.shift or 0).parts(step):
            predicted, table = predictor.run(part.view(), output, threads)
            yield format_rows(np.column_stack([predicted, table]), SHORT_DIGITS)
            tally.add(predicted, part.y)
