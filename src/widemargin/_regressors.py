"""SVR and NuSVR."""

from typing import Any

from sklearn.svm import _classes as stock

from ._base.docstrings import with_shared_docs
from ._base.estimator import BaseSVM
from ._base.scores import regressor_score
from ._base.validation import checked_targets
from ._svm.formulations import EPSILON_SVR, NU_SVR, Formulation
from ._svm.model import Model
from ._svm.targets import Targets
from ._util.arrays import Floats, as_vector
from .kernels._forms import AnyKernel


class BaseRegressor(BaseSVM):
    score = regressor_score

    def _targets(self, X: Any, kernel: AnyKernel, y: Any, weights: Floats) -> Targets:
        return Targets(weights, as_vector(checked_targets(self, y, len(weights)), len(weights), "y"))

    def predict(self, X: Any) -> Floats:
        """The predicted value for each row of X."""
        return self._evaluate(Model.scores, X)[:, 0]


@with_shared_docs
class SVR(BaseRegressor, stock.SVR):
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

    C: float = 1.0
    epsilon: float = 0.1

    def _formulation(self) -> Formulation:
        return Formulation(EPSILON_SVR, float(self.C), epsilon=float(self.epsilon))


@with_shared_docs
class NuSVR(BaseRegressor, stock.NuSVR):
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

    C: float = 1.0
    nu: float = 0.5

    def _formulation(self) -> Formulation:
        return Formulation(NU_SVR, float(self.C), float(self.nu))
