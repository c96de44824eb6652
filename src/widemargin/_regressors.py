"""SVR and NuSVR."""

from typing import Any

from sklearn.base import RegressorMixin

from ._base.docstrings import with_shared_docs
from ._base.estimator import BaseSVM
from ._base.validation import checked_targets
from ._svm.formulations import Formulation, NuRegression, Regression
from ._svm.model import Model
from ._svm.training import Fit, Setup, train
from ._util.arrays import Floats, as_vector


class BaseRegressor(RegressorMixin, BaseSVM):
    def _train(self, X: Any, y: Any, weights: Floats, setup: Setup) -> Fit:
        targets = as_vector(checked_targets(self, y, len(weights)), len(weights), "y")
        return train(X, targets, weights, setup)

    def predict(self, X: Any) -> Floats:
        """The predicted value for each row of X."""
        return self._evaluate(Model.scores, X)[:, 0]


@with_shared_docs
class SVR(BaseRegressor):
    """Support vector regression.

    Parameters
    ----------
    C : float, default=1.0
        The price of an error beyond the tube. `inf` allows none, and gives a ValueError if no function fits.
    epsilon : float, default=0.1
        The half-width of the tube within which errors are free.
    {kernel_parameters}
    {solver_parameters}

    Attributes
    ----------
    {attributes}
    """

    C: float
    epsilon: float

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())

    def _formulation(self) -> Formulation:
        return Regression(float(self.C), float(self.epsilon))


@with_shared_docs
class NuSVR(BaseRegressor):
    """Support vector regression with a share of support vectors in place of epsilon.

    Parameters
    ----------
    nu : float, default=0.5
        An upper bound on the share of rows outside the tube, and a lower bound on the share of support vectors.
    C : float, default=1.0
        The price of an error beyond the tube. It must be finite.
    {kernel_parameters}
    {solver_parameters}

    Attributes
    ----------
    {attributes}
    """

    C: float
    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())

    def _formulation(self) -> Formulation:
        return NuRegression(float(self.C), float(self.nu))
