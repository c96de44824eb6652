"""Predictions as svm-predict makes and scores them."""

from collections.abc import Iterator

import numpy as np

from .._svm.model import Model
from .._util.arrays import Floats, Matrix
from .._util.csr import MAX_COLUMNS
from .model import LibsvmModel
from .precomputed import kernel_values
from .probability import class_probabilities, inlier_probability
from .rows import Pairs, Rows

_BLOCK_ELEMENTS = 2**20  # of scores, or of rows made dense, at a time
_FAR = 1e140  # a value whose squares can still be summed


class RowPredictor:
    """Applies a model to rows of any width. A feature that only one of them has is zero in the other."""

    def __init__(self, saved: LibsvmModel, wants_probabilities: bool, threads: int) -> None:
        self._saved, self._wants_probabilities, self._threads = saved, wants_probabilities, threads
        self._width = saved.width
        self._columns = min(self._width + 1, MAX_COLUMNS)  # the last one is for `_fold_extra_features`
        self._is_dense = saved.vectors.is_dense(self._width)
        vectors = None if saved.is_precomputed else saved.vectors.matrix(self._columns, dense=self._is_dense)
        self._model = saved.as_model(vectors)

    def tables(self, rows: Rows) -> Iterator[Floats]:
        """The rows' `prediction_table`, in parts of bounded size."""
        saved = self._saved
        step = max(1, _BLOCK_ELEMENTS // max(len(saved.rho), self._width * self._is_dense))
        values = kernel_values(rows, self._width - 1) if saved.is_precomputed and len(rows.y) else None
        for i in range(0, len(rows.y), step):
            if values is None:
                X = _fold_extra_features(rows.pairs[i : i + step], self._width).matrix(
                    self._columns, dense=self._is_dense
                )
            else:
                X = values[i : i + step]
            yield prediction_table(saved, self._model, X, self._wants_probabilities, self._threads)


def _fold_extra_features(pairs: Pairs, width: int) -> Pairs:
    """Replaces each row's values from index `width` on by their norm. No kernel's value changes."""
    is_beyond = pairs.indices >= width
    if not is_beyond.any():
        return pairs
    squares = np.bincount(pairs.entry_rows[is_beyond], np.minimum(np.abs(pairs.data[is_beyond]), _FAR) ** 2)
    rows = np.flatnonzero(squares)
    values, last = pairs.data.copy(), pairs.indptr[rows + 1] - 1
    values[last], is_beyond[last] = np.sqrt(squares[rows]), False
    return Pairs(pairs.indptr, np.minimum(pairs.indices, width), values).where(~is_beyond)


def prediction_table(saved: LibsvmModel, model: Model, X: Matrix, wants_probabilities: bool, threads: int) -> Floats:
    """For each row its prediction, and then the probabilities if they are wanted and the model has any."""
    if saved.labels is not None and not wants_probabilities:
        places = np.minimum(model.classes(X, threads), len(saved.labels) - 1)  # a model may have only one class
        return saved.labels[places, None].astype(np.float64)
    scores = model.scores(X, threads)
    if saved.labels is not None:
        assert saved.probA is not None and saved.probB is not None
        chances = class_probabilities(model.in_pair_signs(scores), saved.probA, saved.probB, len(saved.labels))
        return np.column_stack([saved.labels[chances.argmax(axis=1)], chances])
    if saved.is_regression:
        return scores
    signs = np.where(scores > 0, 1.0, -1.0)
    if saved.density_marks is None or not wants_probabilities:
        return signs
    normal = inlier_probability(scores, saved.density_marks)
    return np.hstack([signs, normal, 1 - normal])


class Tally:
    """Scores predictions, given in any number of parts, against the labels that are known."""

    def __init__(self) -> None:
        self.count = self.right = 0
        self._squared_errors = 0.0
        self._means, self._moments = np.zeros(2), np.zeros((2, 2))

    @np.errstate(all="ignore")
    def add(self, predicted: Floats, y: Floats) -> None:
        both = np.array([predicted, y]).compress(np.isfinite(y), axis=1)
        if count := both.shape[1]:
            self.right += int(np.count_nonzero(both[0] == both[1]))
            self._squared_errors += np.square(both[0] - both[1]).sum()
            # Central moments merge without cancellation (Chan, Golub and LeVeque, 1979).
            means = both.mean(axis=1)
            centred, step, share = both - means[:, None], means - self._means, count / (self.count + count)
            self._moments += np.einsum("in,jn->ij", centred, centred) + np.outer(step * self.count * share, step)
            self._means += share * step
            self.count += count

    @property
    def percent_right(self) -> float:
        return 100 * self.right / self.count

    @property
    def mean_squared_error(self) -> float:
        return self._squared_errors / self.count

    @property
    def squared_correlation(self) -> float:
        """NaN if either side is constant."""
        with np.errstate(all="ignore"):
            return float(self._moments[0, 1] ** 2 / self._moments.diagonal().prod())
