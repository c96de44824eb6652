"""`widemargin train`."""

import os
from argparse import Namespace

from .._libsvm.model_text import write_model
from .._libsvm.prediction import Tally
from .._libsvm.summary import validation_lines
from .._libsvm.text import read_rows
from .._libsvm.training import LibsvmTrainer
from .output import check_output, shows_progress, with_progress


def train(arguments: Namespace) -> None:
    if arguments.nr_fold:
        _cross_validate(arguments)
        return
    output = arguments.model or f"{os.path.basename(arguments.data)}.model"
    check_output(output, arguments.data)
    trainer = LibsvmTrainer(read_rows(arguments.data), arguments.parameters)
    model, fit = trainer.model(shows_progress(arguments.quiet))
    write_model(model, output)
    if not arguments.quiet:
        print(trainer.summary(fit))


def _cross_validate(arguments: Namespace) -> None:
    rows = read_rows(arguments.data)
    tally = Tally()
    trainer = LibsvmTrainer(rows, arguments.parameters)
    predicted = trainer.held_out(arguments.nr_fold, lambda folds: with_progress(folds, "fold", arguments.quiet))
    tally.add(predicted, rows.y)
    print(validation_lines(arguments.parameters.is_regression, *tally.scores))
