"""`widemargin predict`."""

from argparse import Namespace

import numpy as np

from .._arrays import Floats, Matrix
from .._libsvm_file.model import LibsvmModel
from .._libsvm_file.model_text import read_model
from .._libsvm_file.text import Rows, fastest_form, read_rows, with_columns, write_lines
from .._model import Model
from .._threads import thread_count
from .chances import class_probabilities, inlier_probability
from .output import check_output, regression_scores, with_progress
from .precomputed import kernel_values

_BLOCK_ROWS = 4096  # between two steps of the progress bar
_BLOCK_SCORES = 2**20  # bounds the memory when there are many classes


def predict(arguments: Namespace) -> None:
    check_output(arguments.output, arguments.data, arguments.model)
    saved = read_model(arguments.model)
    if arguments.probability and saved.probA is None and saved.density_marks is None:
        raise ValueError(f"{arguments.model} has no probability estimates. Train it with -b 1.")
    rows = read_rows(arguments.data)
    model, X = _matched(saved, rows, arguments.data)
    threads, is_regression = thread_count(arguments.threads), saved.svm_type.endswith("svr")
    wants_chances = arguments.probability and not is_regression
    step = max(1, min(_BLOCK_ROWS, _BLOCK_SCORES // len(saved.rho)))
    starts = with_progress(range(0, len(rows.y), step), "block", arguments.quiet)
    table = np.vstack([_table(saved, model, X[i : i + step], wants_chances, threads) for i in starts])

    lines = [" ".join([f"{first:.17g}", *(f"{chance:g}" for chance in rest)]) for first, *rest in table.tolist()]
    if wants_chances:
        lines.insert(
            0, "label normal outlier" if saved.labels is None else f"labels {' '.join(map(str, saved.labels))}"
        )
    write_lines(arguments.output, lines)
    if arguments.quiet:
        return
    if is_regression:
        if arguments.probability and saved.probA is not None:
            print(f"The errors are modelled by a Laplace distribution with sigma={saved.probA[0]:g}")
        error, correlation = regression_scores(table[:, 0], rows.y)
        print(f"Mean squared error = {error:g} (regression)")
        print(f"Squared correlation coefficient = {correlation:g} (regression)")
    else:
        right, count = np.count_nonzero(table[:, 0] == rows.y), len(rows.y)
        print(f"Accuracy = {100 * right / count:g}% ({right}/{count}) (classification)")


def _matched(saved: LibsvmModel, rows: Rows, path: str) -> tuple[Model, Matrix]:
    """The model and the rows in the same columns. A feature that only one of them has is zero in the other."""
    if saved.is_precomputed:
        return saved.as_model(None), kernel_values(rows, path, int(saved.serial_numbers.max(initial=0)))
    width = max(saved.vectors.shape[1], rows.X.shape[1])
    return saved.as_model(fastest_form(with_columns(saved.vectors, width))), with_columns(rows.X, width)


def _table(saved: LibsvmModel, model: Model, X: Matrix, wants_chances: bool, threads: int) -> Floats:
    """For each row its prediction, and then the probabilities if they are wanted."""
    if saved.labels is not None and not wants_chances:
        decisions = model.decisions(X, threads)
        return saved.labels.take(decisions if len(saved.labels) > 2 else decisions >= 0)[:, None].astype(np.float64)
    scores = model.scores(X, threads)
    if saved.labels is not None:
        assert saved.probA is not None and saved.probB is not None
        count = len(saved.labels)
        chances = class_probabilities(-scores if count == 2 else scores, saved.probA, saved.probB, count)
        return np.column_stack([saved.labels[chances.argmax(axis=1)], chances])
    if saved.svm_type != "one_class":
        return scores
    signs = np.where(scores > 0, 1.0, -1.0)
    if saved.density_marks is None or not wants_chances:
        return signs
    normal = inlier_probability(scores, saved.density_marks)
    return np.hstack([signs, normal, 1 - normal])
