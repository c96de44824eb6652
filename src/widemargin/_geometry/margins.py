"""What the theory of SVMs says about a fitted model and some rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_consistent_length, column_or_1d

from .._base.estimator import BaseSVM
from .._base.validation import checked_weights, class_weights
from .._linear import BaseLinearSVM
from .._subgradient import SubgradientSVC
from .._util.arrays import Floats, Indices, as_vector, count_rows
from .hyperplane import Hyperplane, class_indices, has_training_record, is_compressed, task_of, unwrap, validated
from .report import ROLES, Margins

# A coefficient this close to its bound, in relative terms, is on it. Nu models reach theirs through a division.
_BOUND_ROUNDING = 1e-6
# A model with no tol on its scores has its rows on the margin within the kernel solver's default.
_DEFAULT_TOLERANCE = 1e-3
_PASS_TRAINING = "Pass training=margins(model, X_train, y_train)"


def margins(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    pair: tuple[Any, Any] | None = None,
    training: Margins | None = None,
) -> Margins:
    """Each row's score, margin, distance, slack and role, and the model's `|w|`, margin width and objectives.

    Parameters
    ----------
    model : SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR or SubgradientSVC
        Fitted, and binary if it is one-vs-rest. It may be the last step of a pipeline, or the best model of a search.
    X, y
        The training data, in the order that `fit` had it, or any other rows. The objectives belong to the training
        data, and are NaN for other rows unless `training` is given. A one-class model needs no `y`.
    sample_weight : array, optional
        As given to `fit`; a model does not keep it. Class weights are read from the model.
    pair : (label, label), optional
        Two classes, which a multiclass model needs. Scores are positive for the second, and the rows of other classes
        are left out.
    training : Margins, optional
        The report on the training data, from which the model's own figures are taken when X holds other rows.

    Returns
    -------
    Margins
        It prints as a summary, and `to_frame()` gives a DataFrame.
    """
    index = X.index if hasattr(X, "iloc") else None
    estimator, X = unwrap(model, X)
    plane = Hyperplane.of(estimator, training.pair if training and pair is None else pair)
    X = validated(estimator, X)
    rows = _ScoredRows.of(estimator, plane, X, y, sample_weight)
    name = type(estimator).__name__
    labels = _labels(estimator, plane)
    if training and (training.model_name, set(training.pair or ())) != (name, set(labels or ())):
        raise ValueError("training must be a report on the same model and the same pair of classes.")

    b = None
    if plane.is_trained_on(estimator, X):
        b = np.zeros(count_rows(X))
        b[plane.w.support] = plane.w.coefficients[0]
        b = b[rows.positions] if np.isin(plane.w.support, rows.positions).all() else None
    figures = training or _Figures.of(estimator, plane, X, rows, b)
    excess = rows.excess(figures.epsilon)
    slack = np.maximum(excess, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = rows.margin / figures.w_norm
    return Margins(
        model_name=name,
        task=rows.task,
        pair=labels,
        rows=rows.positions,
        index=rows.positions if index is None else index[rows.positions],
        score=rows.score,
        functional_margin=rows.margin,
        distance=distance,
        slack=slack,
        role=_roles(estimator, rows, plane, excess, figures.tolerance),
        dual_coef=np.full(len(slack), np.nan) if b is None else b,
        total_slack=float(rows.weights @ slack),
        **{field: getattr(figures, field) for field in _Figures.__annotations__},
    )


@dataclass(frozen=True, eq=False)
class _ScoredRows:
    """The rows that a hyperplane is about."""

    task: str
    positions: Indices
    y: Floats  # -1 or 1, the target, or 0 for novelty
    weights: Floats
    score: Floats

    @classmethod
    def of(cls, estimator: Any, plane: Hyperplane, X: Any, y: Any, sample_weight: ArrayLike | None) -> "_ScoredRows":
        task = task_of(estimator)
        n = count_rows(X)
        weights = checked_weights(sample_weight, n)
        positions = np.arange(n)
        targets = np.zeros(n)
        if task != "novelty":
            if y is None:
                raise ValueError(f"The margins of {type(estimator).__name__} need the targets, but y is None.")
            y = column_or_1d(y)
            check_consistent_length(positions, y)
        if plane.classes:
            labels = class_indices(estimator, y.tolist(), "y")
            positions = np.flatnonzero(np.isin(labels, plane.classes))
            targets = np.where(labels == plane.classes[1], 1.0, -1.0)
            by_class = getattr(estimator, "class_weight_", None)
            if by_class is None:  # scikit-learn's LinearSVC does not keep them
                by_class = class_weights(estimator.class_weight, estimator.classes_, y)
            weights = weights * np.maximum(by_class[labels], 0)
        elif task == "regression":
            targets = as_vector(y, n, "y")
        return cls(task, positions, targets[positions], weights[positions], plane.project(X)[positions] + plane.bias)

    @property
    def margin(self) -> Floats:
        if self.task == "classification":
            return self.y * self.score
        return self.y - self.score if self.task == "regression" else self.score

    def excess(self, epsilon: float | None) -> Floats:
        """By how much each row breaks its constraint. It is negative for those that meet it with room to spare."""
        return np.abs(self.y) - self.margin if epsilon is None else np.abs(self.margin) - epsilon


@dataclass
class _Figures:
    """The fields of `Margins` that belong to the model, whichever rows are reported on."""

    C: float
    epsilon: float | None
    tolerance: float
    w_norm: float = math.nan
    margin_width: float = math.nan
    primal_objective: float = math.nan
    dual_objective: float = math.nan
    lambda_: float = math.nan
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, estimator: Any, plane: Hyperplane, X: Any, rows: _ScoredRows, b: Floats | None) -> "_Figures":
        """`b` holds the rows' coefficients, or None if they are not the training rows."""
        self = cls(_equivalent_C(estimator, rows, b), _epsilon(estimator, rows, b), _tolerance(estimator))
        if b is None and isinstance(plane.w.kernel, str):
            self.notes += ("|w| needs the training rows' own kernel matrix, which is square and symmetric.",)
        else:
            self.w_norm, reason = plane.norm(X)
            if reason:
                self.notes += (reason,)
        with np.errstate(divide="ignore", invalid="ignore"):
            self.margin_width = float(np.divide(-plane.bias if rows.task == "novelty" else 2.0, self.w_norm))
        if isinstance(estimator, SubgradientSVC):
            self._add_primal(rows, self.C * rows.weights)
            self.notes += ("Subgradient descent has no dual. The primal objective is over the rows given.",)
        elif isinstance(estimator, BaseLinearSVM):
            self._add_linear_objectives(estimator, plane, rows)
        elif is_compressed(estimator):
            self.notes += ("A compressed model is the optimum of no training problem, so it has no objectives.",)
        elif not has_training_record(estimator):
            self.notes += ("A LIBSVM file holds neither C nor the training rows, which the objectives need.",)
        elif b is None:
            self.notes += (
                f"These are not the training rows in their order, which the objectives and lambda need. "
                f"{_PASS_TRAINING} to have them here.",
            )
        elif not b.any() and rows.task == "classification":
            self.notes += ("This pair has no support vectors: a class had no weight, or the fit took no step.",)
        else:
            self._add_objectives(estimator, plane.bias, rows, b)
        return self

    def _add_objectives(self, estimator: Any, bias: float, rows: _ScoredRows, b: Floats) -> None:
        size = np.abs(b)
        excess = rows.excess(self.epsilon)
        bound = np.where(rows.weights > 0, self.C, 0.0) * rows.weights
        advice = "Pass the y and the sample_weight that fit had, and change no parameter since."
        if (size > bound * (1 + _BOUND_ROUNDING)).any() or (rows.task == "classification" and (b * rows.y < 0).any()):
            self.notes += (f"The coefficients do not fit these labels and weights, so no objective is given. {advice}",)
            return
        # Complementary slackness: slack only at the bound, and no coefficient where there is room to spare.
        breaks = np.where(excess > 0, size < bound * (1 - _BOUND_ROUNDING), size > 0)
        if getattr(estimator, "fit_status_", 0):
            self.notes += ("The fit stopped before it reached tol.",)
        elif (np.abs(excess[breaks]) > 2 * self.tolerance).any():
            self.notes += (f"The model is not the optimum for these targets and weights. {advice}",)

        # As in `duality_gap_`, an infinite C counts as the largest coefficient, which leaves the solution the same.
        self._add_primal(rows, np.where(np.isinf(bound), size.max(), bound))
        half_square = self.w_norm**2 / 2
        if rows.task == "novelty":
            self.primal_objective += bias * estimator.nu * float(rows.weights.sum())
            self.dual_objective = -half_square
        else:
            # The coefficients sum to zero, so taking off the bias changes nothing but the rounding of large targets.
            self.dual_objective = float((rows.y - bias) @ b - (self.epsilon or 0.0) * size.sum()) - half_square

    def _add_linear_objectives(self, estimator: Any, plane: Hyperplane, rows: _ScoredRows) -> None:
        if len(getattr(estimator, "classes_", ())) > 2:
            self.notes += ("Crammer and Singer's objective belongs to all the classes. It is the model's objective_.",)
            return
        objective = estimator._objective()
        w = np.append(plane.w.vectors, plane.bias / objective.constant if objective.constant else 0.0)
        penalty = np.abs(w).sum() if objective.l1 else w @ w / (4 if objective.crammer_singer else 2)
        losses = np.maximum(rows.excess(self.epsilon), 0) ** (2 if objective.squared else 1)
        self.primal_objective = float(penalty + self.C * (rows.weights @ losses))
        self.lambda_ = float(1 / (rows.weights.sum() * self.C))
        if math.isclose(self.primal_objective, estimator.objective_, rel_tol=1e-9):
            self.dual_objective = estimator.objective_ - estimator.duality_gap_
        else:
            self.notes += ("The primal objective is over the rows given. The fit's certificate is not for them.",)

    def _add_primal(self, rows: _ScoredRows, prices: Floats) -> None:
        self.primal_objective = self.w_norm**2 / 2 + float(prices @ np.maximum(rows.excess(self.epsilon), 0))
        self.lambda_ = float(1 / (rows.weights.sum() * self.C))


def _equivalent_C(estimator: Any, rows: _ScoredRows, b: Floats | None) -> float:
    """C. The coefficients of a nu-SVC add up to nu of the most that its equivalent C allows."""
    if rows.task == "novelty":
        return 1.0
    if hasattr(estimator, "C") and has_training_record(estimator):
        return float(getattr(estimator, "_fitted_C", estimator.C))
    if b is None or not rows.weights.any():
        return math.nan
    return float(np.abs(b).sum() / (estimator.nu * rows.weights.sum()))


def _epsilon(estimator: Any, rows: _ScoredRows, b: Floats | None) -> float | None:
    """A nu-SVR's tube is the narrowest that leaves at most nu of the weight outside."""
    if rows.task != "regression":
        return None
    if not has_training_record(estimator):
        raise ValueError("A LIBSVM file does not hold epsilon, so this model's tube is unknown. Fit it again.")
    if hasattr(estimator, "epsilon"):
        return float(estimator.epsilon)
    if b is None and not is_compressed(estimator):  # which has no training rows, so any will do
        raise ValueError(f"NuSVR's tube is found from its training rows, and these are others. {_PASS_TRAINING}.")
    order = np.argsort(-np.abs(rows.margin))
    outside = np.cumsum(rows.weights[order])
    first_inside = np.searchsorted(outside, estimator.nu * outside[-1], side="right")
    return float(np.append(np.abs(rows.margin[order]), 0.0)[first_inside])


def _tolerance(estimator: Any) -> float:
    """How near the fit promises to put a free support vector to the margin."""
    return getattr(estimator, "tol_", estimator.tol) if isinstance(estimator, BaseSVM) else _DEFAULT_TOLERANCE


def _roles(estimator: Any, rows: _ScoredRows, plane: Hyperplane, excess: Floats, tolerance: float) -> np.ndarray:
    places = (excess >= -tolerance).astype(np.int64) + (excess > tolerance)
    # The last role agrees with `predict`, which gives a score of zero to the later class, or to the outliers.
    # LinearSVC gives it to the earlier class.
    if plane.classes:
        takes_zero = (plane.classes[0] < plane.classes[1]) != isinstance(estimator, BaseLinearSVM)
        is_positive = rows.score >= 0 if takes_zero else rows.score > 0
        places[is_positive != (rows.y > 0)] = 3
    elif rows.task == "novelty":
        places[rows.score <= 0] = 2
    return np.array(ROLES[rows.task])[places]


def _labels(estimator: Any, plane: Hyperplane) -> tuple[Any, Any] | None:
    return tuple(estimator.classes_[list(plane.classes)].tolist()) if plane.classes else None
