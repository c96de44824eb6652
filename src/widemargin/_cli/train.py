"""`widemargin train`."""

import os
from argparse import Namespace

from .._libsvm.model import write_model
from .._libsvm.scores import Tally, validation_lines
from .._libsvm.text import read_rows
from .._libsvm.training import LibsvmTrainer
from .output import check_output, shows_progress


def train(arguments: Namespace) -> None:
    if arguments.nr_fold:
        _cross_validate(arguments)
        return
    output = arguments.model or f"{os.path.basename(arguments.data)}.model"
    check_output(output, arguments.data)
    trained = LibsvmTrainer(read_rows(arguments.data).view(), arguments.parameters).train(
        shows_progress(arguments.quiet)
    )
    write_model(trained.model, output)
    if not arguments.quiet:
        print(trained.summary, end="")


def _cross_validate(arguments: Namespace) -> None:
    rows = read_rows(arguments.data)
    tally = Tally()
    trainer = LibsvmTrainer(rows.view(), arguments.parameters)
    predicted = trainer.held_out(arguments.nr_fold, shows_progress(arguments.quiet))
    tally.add(predicted, rows.y)
    print(validation_lines(arguments.parameters.is_regression, *tally.scores))
