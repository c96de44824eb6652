"""Training and prediction."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from .._libsvm.flags import FOLDS, SWITCH
from .._libsvm.rows import Pairs
from .._libsvm.scores import prediction_lines, validation_lines
from .._libsvm.training import LibsvmTrainer
from .._native.threads import thread_count
from ._data import as_pairs, as_rows, svm_problem
from ._evaluations import evaluations
from ._model import svm_model
from ._parameter import kernel_names, svm_parameter


def svm_train(arg1: Any, arg2: Any = None, arg3: Any = None) -> Any:
    """`svm_train(y, x, options)` or `svm_train(problem, options)`, with a string, a list or an `svm_parameter`.

    Returns the model. With -v it returns the accuracy, or for regression the mean squared error.
    """
    is_problem = isinstance(arg1, svm_problem)
    options = arg2 if is_problem else arg3
    param = options if isinstance(options, svm_parameter) else svm_parameter(options)
    problem = arg1 if is_problem else svm_problem(arg1, arg2, param.kernel_type == kernel_names.PRECOMPUTED)
    if not param.cross_validation:
        return train(problem, param, param.print_func)
    predicted = trainer_of(problem, param).held_out(FOLDS.for_flag("-v", param.nr_fold))
    scores = evaluations(problem.y, predicted)
    is_regression = param._checked().is_regression
    print(validation_lines(is_regression, *scores))
    return scores[1] if is_regression else scores[0]


def trainer_of(problem: svm_problem, param: svm_parameter) -> LibsvmTrainer:
    if param.gamma == 0 and problem.n > 0:
        param.gamma = 1 / problem.n
    return LibsvmTrainer(as_rows(problem._pairs, problem.y), param._checked())


def train(problem: svm_problem, param: svm_parameter, print_func: Callable[[bytes], None] | None) -> svm_model:
    saved, support, summary = trainer_of(problem, param).train()
    if print_func:
        print_func(summary.encode())
    else:
        print(summary, end="")
    kept = copy.copy(param)
    kept.print_func = None  # which may not pickle
    return svm_model(saved, kept, support if len(support) else None)


def svm_predict(y: Any, x: Any, m: svm_model, options: str = "") -> tuple[list[float], Any, list[list[float]]]:
    """The predictions, their `evaluations` against y, and each row's scores, or with "-b 1" its probabilities.

    y may be empty. "-q" prints nothing.
    """
    if m is None:
        raise TypeError("The model is None, which svm_load_model returns for a file that it cannot read.")
    words = iter(options.split())
    wants_probabilities = False
    is_quiet = False
    for flag in words:
        if flag == "-b":
            wants_probabilities = SWITCH.for_flag(flag, next(words, ""))
        elif flag == "-q":
            is_quiet = True
        else:
            raise ValueError(f"Wrong options: svm_predict takes -b and -q, but got {flag!r}.")
    if wants_probabilities and not m.is_probability_model():
        raise ValueError("The model has no probability estimates. Train it with -b 1.")
    predicted, values = predict(m, as_pairs(x, m._saved.is_precomputed), wants_probabilities)
    scores = evaluations(y if len(y) else [0] * len(predicted), predicted)
    if not is_quiet:
        if wants_probabilities and m._saved.is_regression:
            print("Prob. model for test data: target value = predicted value + z,")
            print(f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={m.get_svr_probability():g}")
        elif not wants_probabilities and m.is_probability_model():
            print("Model supports probability estimates, but disabled in predicton.")  # as LIBSVM spells it
        print(prediction_lines(m._saved.is_regression, *scores, len(predicted)))
    return predicted, scores, values


def predict(m: svm_model, pairs: Pairs, wants_probabilities: bool) -> tuple[list[float], list[list[float]]]:
    m._apply_changes()
    threads = thread_count() if len(pairs) > 1 else 1
    predicted, table = m._predictor.run(as_rows(pairs), "probabilities" if wants_probabilities else "scores", threads)
    return predicted.tolist(), (table if m.nr_class > 1 else np.ones_like(table)).tolist()
