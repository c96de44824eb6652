"""SVC and NuSVC."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from ._base.docstrings import with_shared_docs
from ._base.estimator import BaseSVM
from ._qp.solver import Options
from ._svm.formulations import Classification, Formulation, NuClassification
from ._svm.one_vs_one import count_votes, one_vs_rest
from ._svm.probability import Calibration, model_probabilities
from ._svm.training import Fit, WarmStart, train_classifier
from ._util.arrays import Floats, as_vector, require_finite
from .kernels._choice import AnyKernel


class BaseClassifier(ClassifierMixin, BaseSVM):
    probability: bool | str
    class_weight: dict[Any, float] | str | None
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    def _train(
        self,
        X: Any,
        y: Any,
        weights: Floats,
        formulation: Formulation,
        kernel: AnyKernel,
        options: Options,
        warm: WarmStart | None,
    ) -> Fit:
        refuse_missing_labels(y)
        y = self._validate_targets(y, len(weights))
        self.classes_, labels = encode_labels(y)
        count = len(self.classes_)
        self.class_weight_ = np.ones(count)
        if self.class_weight is not None:
            by_class = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
            self.class_weight_ = as_vector(by_class, count, "class_weight")
        combined = np.maximum(weights, 0) * self.class_weight_[labels]
        calibration = None
        if self._wants_probability():
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            calibration = Calibration(labels, np.where(combined > 0, weights, 0.0), seed)
        if warm and len(warm.model.class_sizes) != count:
            warm = None
        return train_classifier(X, labels, count, combined, formulation, kernel, options, warm, calibration)

    def _record(self, fit: Fit) -> None:
        super()._record(fit)
        self.n_iter_ = np.minimum(fit.report.steps, 2**31 - 1).astype(np.int32)
        self.probA_, self.probB_ = np.empty((2, 0)) if fit.sigmoids is None else fit.sigmoids

    def decision_function(self, X: Any) -> Floats:
        """The scores of the rows of X.

        With two classes there is one score, positive for `classes_[1]`. With more there is one for each class ("ovr"),
        or one for each pair, positive for its first class ("ovo").
        """
        scores = self._scores(X)
        if len(self.classes_) == 2:
            return scores[:, 0]
        if self.decision_function_shape == "ovo":
            return scores
        # As in scikit-learn, a score of zero counts for the pair's first class here, though `predict` takes the second.
        scores[scores == 0] = np.finfo(float).tiny
        return one_vs_rest(scores, len(self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row of X."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if self.break_ties and len(self._model().class_sizes) > 2:
            return self.classes_.take(self.decision_function(X).argmax(axis=1))
        if (order := self.__dict__.get("tie_order_")) is not None:  # LIBSVM's ties go by its file's order of labels
            votes = count_votes(self._scores(X), len(self.classes_))
            return self.classes_[order].take(votes[:, order].argmax(axis=1))
        decisions = self._decisions(X)
        return self.classes_.take(decisions if len(self.classes_) > 2 else decisions >= 0)

    def _wants_probability(self) -> bool:
        return bool(self.probability) and self.probability != "deprecated"

    def _offers_probability(self) -> bool:
        if not self._wants_probability():
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_offers_probability)
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of `classes_`. Needs a fit with `probability=True`."""
        scores = self._scores(X)
        if len(self.probA_) == 0:
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return model_probabilities(scores, self.probA_, self.probB_, self.n_support_)

    @available_if(_offers_probability)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


def refuse_missing_labels(y: Any, name: str = "y") -> None:
    """Takes the labels as the caller gave them, since NumPy turns a NaN in a list of text into the text "nan"."""
    labels = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if labels.ndim > 0 and labels.dtype.kind in "OTMm":
        for row, label in enumerate(labels.ravel().tolist()):
            # pandas' NA is neither equal nor unequal to itself: comparing it gives NA.
            if label is None or type(label).__name__ == "NAType" or label != label:
                raise ValueError(f"Input {name} contains NaN or another missing label: {label!r}, at position {row}.")


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, of which there must be two or more, and the index of each row's."""
    if y.dtype.kind == "f":
        require_finite(y, "y")
    if y.dtype.kind not in "biuU" and not (y.dtype.kind == "f" and (y == np.rint(y)).all()):
        check_classification_targets(y)
    classes, labels = np.unique(y, return_inverse=True)
    if 2 * len(classes) > len(y):
        check_classification_targets(y)  # which warns that these may be regression targets
    if len(classes) < 2:
        raise ValueError(f"The number of classes has to be greater than one; got {len(classes)} class")
    return classes, labels


@with_shared_docs
class SVC(BaseClassifier):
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

    C: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())

    def _formulation(self) -> Formulation:
        return Classification(float(self.C))


@with_shared_docs
class NuSVC(BaseClassifier):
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

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())

    def _formulation(self) -> Formulation:
        return NuClassification(float(self.nu))
