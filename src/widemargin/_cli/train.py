"""`widemargin train`."""

import os
import warnings
from argparse import Namespace
from dataclasses import fields

from .._libsvm.model import SVM_TYPES
from .._libsvm.model_text import write_model
from .._libsvm.prediction import Tally
from .._libsvm.text import read_rows
from .._libsvm.training import Parameters, Trainer
from .output import check_output, shows_progress, with_progress


def train(arguments: Namespace) -> None:
    parameters = Parameters(**{field.name: getattr(arguments, field.name) for field in fields(Parameters)})
    if arguments.folds:
        _cross_validate(arguments, parameters)
        return
    output = arguments.model or f"{os.path.basename(arguments.data)}.model"
    check_output(output, arguments.data)
    model, report = Trainer(read_rows(arguments.data), parameters).model(shows_progress(arguments.quiet))
    write_model(model, output)
    if not arguments.quiet:
        print(f"optimization finished, #iter = {sum(report.steps)}")
        print(f"KKT violation = {report.violation:g}, duality gap = {report.gap:g}")
        if len(report.steps) == 1:
            print(f"rho = {model.rho[0]:zf}")
        print(f"Total nSV = {len(model.vectors)}")


def _cross_validate(arguments: Namespace, parameters: Parameters) -> None:
    rows, tally = read_rows(arguments.data), Tally()
    if arguments.folds > len(rows.y) > 1:
        warnings.warn(f"There are only {len(rows.y)} rows, so each is a fold.", stacklevel=1)
    trainer = Trainer(rows, parameters)
    tally.add(trainer.held_out(arguments.folds, lambda folds: with_progress(folds, "fold", arguments.quiet)), rows.y)
    if SVM_TYPES[parameters.svm_type].endswith("svr"):
        print(f"Cross Validation Mean squared error = {tally.mean_squared_error:g}")
        print(f"Cross Validation Squared correlation coefficient = {tally.squared_correlation:g}")
    else:
        print(f"Cross Validation Accuracy = {tally.percent_right:g}%")
