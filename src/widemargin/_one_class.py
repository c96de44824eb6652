"""OneClassSVM."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.svm import _classes as stock

from ._base.docstrings import with_shared_docs
from ._base.estimator import BaseSVM
from ._svm.formulations import ONE_CLASS, Formulation
from ._svm.model import Model
from ._svm.targets import Targets
from ._util.arrays import Floats, Indices
from .kernels._forms import AnyKernel


@with_shared_docs
class OneClassSVM(BaseSVM, stock.OneClassSVM):
    """Novelty and outlier detection. Training rows on the boundary are inliers.

    Parameters
    ----------
    nu : float, default=0.5
        The largest share of the training rows, by weight, that are outliers, and the least that are support vectors.
    {kernel_parameters}
    {solver_parameters}

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        `score_samples` less `decision_function`, and so `-intercept_`. Assigning to it moves the boundary.
    {attributes}
    """

    nu: float = 0.5

    def fit(self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the region that holds most of the rows of X. `y` is ignored; the rest is as in `SVC.fit`."""
        return self._fit_and_warn(X, y, sample_weight)

    def _formulation(self) -> Formulation:
        return Formulation(ONE_CLASS, nu=float(self.nu))

    def _targets(self, X: Any, kernel: AnyKernel, y: Any, weights: Floats) -> Targets:
        return Targets(weights, np.zeros(len(weights)))

    @property
    def offset_(self) -> Floats:
        offset = -np.asarray(self.intercept_)
        offset.flags.writeable = False  # an edit to this copy would be lost
        return offset

    @offset_.setter
    def offset_(self, value: ArrayLike) -> None:
        self.intercept_ = -np.array(value, np.float64, ndmin=1)

    def decision_function(self, X: Any) -> Floats:
        """The score of each row of X: positive for inliers."""
        return self._evaluate(Model.scores, X)[:, 0]

    def score_samples(self, X: Any) -> Floats:
        """The scores before the offset is taken off."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Indices:
        """1 for inliers, and -1 for outliers."""
        return np.where(self._evaluate(Model.decisions, X) > 0, 1, -1)
