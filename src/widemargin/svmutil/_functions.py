"""Training and prediction."""

import copy
from typing import Any

import numpy as np

from .._libsvm.flags import FOLDS, SWITCH
from .._libsvm.prediction import predictions_of
from .._libsvm.rows import Pairs
from .._libsvm.summary import prediction_lines, validation_lines
from .._libsvm.training import LibsvmTrainer
from .._util.threads import thread_count
from ._data import as_pairs, as_rows, svm_problem
from ._evaluations import evaluations
from ._model import svm_model
from ._nodes import nodes_as_pairs
from ._parameter import kernel_names, print_null, svm_parameter


def svm_train(arg1: Any, arg2: Any = None, arg3: Any = None) -> Any:
    """`svm_train(y, x, options)` or `svm_train(problem, options)`, with a string, a list or an `svm_parameter`.

    Returns the model. With -v it returns the accuracy, or for regression the mean squared error.
    """
    is_problem = isinstance(arg1, svm_problem)
    options = arg2 if is_problem else arg3
    param = options if isinstance(options, svm_parameter) else svm_parameter(options)
    problem = arg1 if is_problem else svm_problem(arg1, arg2, param.kernel_type == kernel_names.PRECOMPUTED)
    if not param.cross_validation:
        return _train(problem, param)
    predicted = _trainer(problem, param).held_out(FOLDS.for_flag("-v", param.nr_fold))
    scores = evaluations(problem.y, predicted)
    is_regression = param._checked().is_regression
    print(validation_lines(is_regression, *scores))
    return scores[1] if is_regression else scores[0]


def _trainer(problem: svm_problem, param: svm_parameter) -> LibsvmTrainer:
    if problem.l == 0:
        raise ValueError("There are no rows to train on.")
    if param.gamma == 0 and problem.n > 0:
        param.gamma = 1 / problem.n
    return LibsvmTrainer(problem._rows, param._checked())


def _train(problem: svm_problem, param: svm_parameter) -> svm_model:
    trainer = _trainer(problem, param)
    saved, fit = trainer.model()
    if not param.print_func:
        print(trainer.summary(fit))
    elif param.print_func is not print_null:
        param.print_func(f"{trainer.summary(fit)}\n".encode())
    kept = copy.copy(param)
    kept.print_func = None  # which may not pickle
    return svm_model(saved, kept, fit.model.support if fit.model.primal_weights is None else None)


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
    predicted, values = _predict(m, as_pairs(x, m._saved.is_precomputed), wants_probabilities)
    scores = evaluations(y if len(y) else [0] * len(predicted), predicted)
    if not is_quiet:
        if wants_probabilities and m._saved.is_regression:
            print("Prob. model for test data: target value = predicted value + z,")
            print(f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={m.get_svr_probability():g}")
        elif not wants_probabilities and m.is_probability_model():
            print("Model supports probability estimates, but disabled in predicton.")  # as LIBSVM spells it
        print(prediction_lines(m._saved.is_regression, *scores, len(predicted)))
    return predicted, scores, values


def _predict(m: svm_model, pairs: Pairs, wants_probabilities: bool) -> tuple[list[float], list[list[float]]]:
    m._apply_changes()
    predictor = m._predictor
    rows = as_rows(pairs)
    threads = thread_count() if len(pairs) > 1 else 1
    predicted, values = [], []
    if wants_probabilities:
        for table in predictor.tables(rows, True, threads):
            predicted += table[:, 0].tolist()
            values += table[:, 1:].tolist()
        return predicted, values
    for X in predictor.parts(rows):
        scores = predictor.model.in_pair_signs(predictor.model.scores(X, threads))
        predicted += predictions_of(m._saved, scores).ravel().tolist()
        values += (scores if m.nr_class > 1 else np.ones_like(scores)).tolist()
    return predicted, values


def toPyModel(model_ptr: svm_model) -> svm_model:
    """What `libsvm.svm_train` returns needs no conversion."""
    return model_ptr


class libsvm:
    """The C functions that Python programs call. A row is an array of `svm_node`, and `out` is filled."""

    svm_train = staticmethod(_train)

    @staticmethod
    def svm_predict(model: svm_model, row: Any) -> float:
        return _predict(model, nodes_as_pairs(row), False)[0][0]

    @staticmethod
    def svm_predict_values(model: svm_model, row: Any, out: Any) -> float:
        (label,), (values,) = _predict(model, nodes_as_pairs(row), False)
        out[: len(values)] = values
        return label

    @staticmethod
    def svm_predict_probability(model: svm_model, row: Any, out: Any) -> float:
        if not model.is_probability_model():
            return libsvm.svm_predict(model, row)
        (label,), (values,) = _predict(model, nodes_as_pairs(row), True)
        out[: len(values)] = values
        return label
