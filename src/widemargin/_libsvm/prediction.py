"""Predictions as svm-predict makes and scores them."""

from collections.abc import Iterable, Iterator

import numpy as np

from .._native._text import folded_array, folded_pairs
from .._native._widemargin import winners
from .._svm.model import Model
from .._util.arrays import Floats, Matrix
from .._util.csr import MAX_COLUMNS, Csr
from .model import LibsvmModel
from .precomputed import kernel_values
from .probability import class_probabilities, inlier_probability
from .rows import Pairs, TextRows

_BLOCK_ELEMENTS = 2**20  # of scores, or of rows made dense, at a time


class RowPredictor:
    """Applies a model to rows of any width. A feature that only one of them has is zero in the other."""

    def __init__(self, saved: LibsvmModel) -> None:
        self._saved, self._width = saved, saved.width
        self._columns = min(self._width + 1, MAX_COLUMNS)  # the last one is for the norm of a row's extra features
        self._is_dense = saved.vectors.is_dense(self._width)
        self._step = max(1, _BLOCK_ELEMENTS // max(len(saved.rho), self._width * self._is_dense))
        self.model = saved.as_model(None if saved.is_precomputed else self._matrix(saved.vectors))

    def tables(self, rows: TextRows, wants_probabilities: bool, threads: int) -> Iterator[Floats]:
        """The rows' `prediction_table`, in parts of bounded size."""
        return (prediction_table(self._saved, self.model, X, wants_probabilities, threads) for X in self.parts(rows))

    def parts(self, rows: TextRows) -> Iterable[Matrix]:
        """The rows as `model` takes them, a bounded number at a time."""
        count = len(rows.leading)
        step = self._step
        if count and self._saved.is_precomputed:
            values = kernel_values(rows, self._width - 1)
            return (values[i : i + step] for i in range(0, count, step))
        if 0 < count <= step:
            return [self._matrix(rows.pairs)]
        return (self._matrix(rows.pairs[i : i + step]) for i in range(0, count, step))

    def _matrix(self, pairs: Pairs) -> Matrix:
        """A row's values beyond the model's width are replaced by their norm, which changes no kernel's value."""
        if self._is_dense:
            return folded_array(pairs, self._width)
        return Csr(*folded_pairs(pairs, self._width), self._columns)


def prediction_table(saved: LibsvmModel, model: Model, X: Matrix, wants_probabilities: bool, threads: int) -> Floats:
    """For each row its prediction, and then the probabilities if they are wanted and the model has any."""
    if saved.labels is not None and not wants_probabilities:
        places = np.minimum(model.classes(X, threads), len(saved.labels) - 1)  # a model may have only one class
        return saved.labels[places, None].astype(np.float64)
    scores = model.scores(X, threads)
    if saved.labels is not None:
        assert saved.probA is not None and saved.probB is not None
        chances = class_probabilities(model.in_pair_signs(scores), saved.probA, saved.probB, len(saved.labels))
        return np.concatenate([saved.labels[chances.argmax(axis=1), None], chances], axis=1)
    if saved.density_marks is None or not wants_probabilities:
        return predictions_of(saved, scores)
    normal = inlier_probability(scores, saved.density_marks)
    return np.concatenate([predictions_of(saved, scores), normal, 1 - normal], axis=1)


def predictions_of(saved: LibsvmModel, scores: Floats) -> Floats:
    """A column of them, from scores in LIBSVM's signs."""
    if saved.is_regression:
        return scores
    if saved.labels is None or len(saved.labels) <= 2:
        first, last = (1, -1) if saved.labels is None else (saved.labels[0], saved.labels[-1])
        return np.where(scores > 0, float(first), float(last))
    return saved.labels[winners(scores, len(saved.labels)), None].astype(np.float64)


class Tally:
    """Scores predictions, given in any number of parts, against the labels that are known."""

    def __init__(self) -> None:
        self.count = self._right = 0
        self._squared_errors = 0.0
        self._means, self._moments = np.zeros(2), np.zeros((2, 2))

    @np.errstate(all="ignore")
    def add(self, predicted: Floats, y: Floats) -> None:
        both = np.array([predicted, y]).compress(np.isfinite(y), axis=1)
        if count := both.shape[1]:
            self._right += int(np.count_nonzero(both[0] == both[1]))
            self._squared_errors += np.square(both[0] - both[1]).sum()
            # Central moments merge without cancellation (Chan, Golub and LeVeque, 1979).
            means = both.mean(axis=1)
            centred = both - means[:, None]
            step = means - self._means
            share = count / (self.count + count)
            self._moments += np.einsum("in,jn->ij", centred, centred) + np.outer(step * self.count * share, step)
            self._means += share * step
            self.count += count

    @property
    @np.errstate(all="ignore")
    def scores(self) -> tuple[float, float, float]:
        """The percentage right, the mean squared error, and the squared correlation: NaN if either side is constant."""
        correlation = self._moments[0, 1] ** 2 / self._moments.diagonal().prod()
        return 100 * self._right / self.count, float(self._squared_errors / self.count), float(correlation)
