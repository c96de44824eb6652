"""How LIBSVM scores predictions, and the lines that it prints of that."""

import numpy as np

from .._util.arrays import Floats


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


def validation_lines(is_regression: bool, percent: float, error: float, correlation: float) -> str:
    if not is_regression:
        return f"Cross Validation Accuracy = {percent:g}%"
    return (
        f"Cross Validation Mean squared error = {error:g}\n"
        f"Cross Validation Squared correlation coefficient = {correlation:g}"
    )


def prediction_lines(is_regression: bool, percent: float, error: float, correlation: float, count: int) -> str:
    if not is_regression:
        return f"Accuracy = {percent:g}% ({percent * count / 100:.0f}/{count}) (classification)"
    return (
        f"Mean squared error = {error:g} (regression)\nSquared correlation coefficient = {correlation:g} (regression)"
    )
