"""SVC and NuSVC."""

from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.svm import _classes as stock
from sklearn.utils.metaestimators import available_if

from ._base.docstrings import with_shared_docs
from ._base.estimator import BaseSVM
from ._base.parameters import ClassifierParameters
from ._base.scores import classifier_score
from ._base.validation import checked_targets, class_weights, encode_labels, refuse_missing_labels, seed_of
from ._svm.formulations import C_SVC, NU_SVC, Formulation
from ._svm.model import Model
from ._svm.targets import Targets, class_targets
from ._svm.training import Fit
from ._util.arrays import Floats
from .kernels._forms import AnyKernel


class BaseClassifier(ClassifierParameters, BaseSVM):
    score = classifier_score

    def _targets(self, X: Any, kernel: AnyKernel, y: Any, weights: Floats) -> Targets:
        refuse_missing_labels(y)
        y = checked_targets(self, y, len(weights))
        self.classes_, labels = encode_labels(y)
        self.class_weight_ = class_weights(self.class_weight, self.classes_, y)
        seed = seed_of(self.random_state) if self._wants_probability() else None
        return class_targets(X, kernel, labels, weights, self.class_weight_, seed)

    def _record(self, fit: Fit) -> None:
        super()._record(fit)
        self.n_iter_ = np.minimum(fit.steps, 2**31 - 1).astype(np.int32)
        self.probA_, self.probB_ = np.empty((2, 0)) if fit.sigmoids is None else fit.sigmoids

    def decision_function(self, X: Any) -> Floats:
        """The scores of the rows of X.

        With two classes there is one score, positive for `classes_[1]`. With more there is one for each class ("ovr"),
        or one for each pair, positive for its first class ("ovo").
        """
        by_class = self.decision_function_shape != "ovo" and len(self._model().class_sizes) > 2
        scores = self._evaluate(Model.class_scores if by_class else Model.scores, X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row of X."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if self.break_ties and len(self._model().class_sizes) > 2:
            return self.classes_.take(self.decision_function(X).argmax(axis=1))
        # LIBSVM's ties go by its file's order of labels.
        places = self._evaluate(Model.classes, X, self.__dict__.get("tie_order_"))
        return self.classes_.take(places)

    def _wants_probability(self) -> bool:
        return bool(self.probability) and self.probability != "deprecated"

    def _offers_probability(self) -> bool:
        if not self._wants_probability():
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_offers_probability)
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of `classes_`. Needs a fit with `probability=True`."""
        self._model()  # which says if the model is not fitted
        if len(self.probA_) == 0:
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return self._evaluate(Model.probabilities, X, self.probA_, self.probB_)

    @available_if(_offers_probability)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


@with_shared_docs
class SVC(BaseClassifier, stock.SVC):
    """Support vector classification, one-vs-one for more than two classes.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin error. `inf` gives the hard margin, and a ValueError if the classes are not separable.
    {kernel_parameters}
    {classifier_parameters}
    {solver_parameters}

    Attributes
    ----------
    classes_, class_weight_, probA_, probB_
        As in `sklearn.svm`.
    {attributes}
    """

    C: float = 1.0

    def _formulation(self) -> Formulation:
        return Formulation(C_SVC, float(self.C))


@with_shared_docs
class NuSVC(BaseClassifier, stock.NuSVC):
    """Support vector classification with a share of support vectors in place of C.

    Parameters
    ----------
    nu : float, default=0.5
        An upper bound on the share of margin errors, and a lower bound on the share of support vectors.
    {kernel_parameters}
    {classifier_parameters}
    {solver_parameters}

    Attributes
    ----------
    classes_, class_weight_, probA_, probB_
        As in `sklearn.svm`.
    {attributes}
    """

    nu: float = 0.5

    def _formulation(self) -> Formulation:
        return Formulation(NU_SVC, nu=float(self.nu))
