"""SubgradientSVC: a linear classifier trained on the primal objective, in one piece or from a stream."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._base.parameters import DeclaredParameters
from ._base.validation import (
    checked_rows,
    checked_targets,
    checked_weights,
    class_weights,
    encode_labels,
    refuse_missing_labels,
    seed_of,
)
from ._native._widemargin import subgradient_descent
from ._native.threads import thread_count
from ._svm.linear import scores_of
from ._util.arrays import Floats, Indices, Matrix, as_vector, require_finite
from ._util.parameters import NONE, POSITIVE, RULES, check_parameters, either, whole_from

_RULES = RULES | {
    "C": POSITIVE,
    "batch_size": whole_from(1),
    "learning_rate": POSITIVE,
    "max_epochs": either(NONE, whole_from(1)),
    "n_samples": whole_from(1),
}

# With max_epochs=None a fit ends once the objective has drifted by less than this share over half of the run.
_SETTLED_DRIFT = 2e-3
# Failing that, it ends with a warning when it has had both this many epochs and this many steps.
_EPOCH_LIMIT, _STEP_LIMIT = 1000, 200_000


def _best_intercept(scores: Floats, signs: Floats, weights: Floats) -> float:
    """The b that minimises the sum of weights * max(0, 1 - signs * (scores + b)), or the middle of all that do."""
    kinks, sizes = (signs - scores)[weights > 0], weights[weights > 0]
    order = np.argsort(kinks)
    # The slope in b starts at minus the positive rows' weight, and rises by each row's weight at its kink.
    slopes = np.cumsum(sizes[order]) - weights[signs > 0].sum()
    rounding = len(sizes) * np.finfo(float).eps * sizes.sum()
    ends = np.searchsorted(slopes, [-rounding, rounding]).clip(max=len(sizes) - 1)
    return float(kinks[order[ends]].mean())


class SubgradientSVC(ClassifierMixin, DeclaredParameters):
    """A linear support vector classifier trained by mini-batch subgradient descent, one-vs-rest for several classes.

    It minimises `|w|^2 / 2 + C * sum(max(0, 1 - y * (X @ w + b)))`, as `SVC(kernel="linear")` does, but approximately
    and without needing all of the rows at once.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin error, as in `SVC`, whatever the batch size.
    batch_size : int, default=32
        The rows behind each step.
    learning_rate : float, default=1.0
        A factor on the step sizes, which adapt to the data and shrink as the descent goes on.
    max_epochs : int or None, default=None
        The passes that `fit` makes over the rows. None goes on until the objective settles.
    class_weight : dict or "balanced", optional
        A factor on C for the rows of each class.
    random_state : int, RandomState or None, default=0
        Decides the order in which the rows are visited.
    n_jobs : int, optional
        The threads that share out the classes; by default all that are allowed. They do not change the model.

    Attributes
    ----------
    coef_ : array of shape (1, n_features) for two classes, and otherwise (n_classes, n_features)
    intercept_ : array of shape (1,) or (n_classes,)
    loss_curve_ : list of float
        The whole objective after each epoch, summed over the one-vs-rest models. Each `partial_fit` adds an estimate
        from its own rows.
    n_iter_ : int
        The length of `loss_curve_`.
    classes_, class_weight_, n_features_in_, feature_names_in_
        As in `SVC`.
    """

    C: float = 1.0
    batch_size: int = 32
    learning_rate: float = 1.0
    max_epochs: int | None = None
    class_weight: dict[Any, float] | str | None = None
    random_state: Any = 0
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model from the start. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            A factor on each row's C. Rows of weight zero or less are left out.
        """
        draft = self._draft()
        X, y = draft._validate(X, y, reset=True)
        classes, labels = encode_labels(y)
        draft._start(classes)
        weights = draft._row_weights(y, labels, sample_weight)
        rows = np.flatnonzero(weights)
        if len(np.unique(labels[rows])) < 2:
            raise ValueError("The weights are zero for all rows, or for all but one class; two classes are needed.")
        epochs = self.max_epochs
        tol = 0.0
        if epochs is None:
            batches = len(range(0, len(rows), self.batch_size))
            epochs = max(_EPOCH_LIMIT, _STEP_LIMIT // batches)
            tol = _SETTLED_DRIFT
        drift = draft._descend(X, rows, labels, weights, len(rows), epochs, tol)
        draft._refit_intercepts(X, labels, weights)
        draft._state["totals"][0] = len(y)  # partial_fit counts rows of weight zero too
        self.__dict__ = draft.__dict__
        if self.max_epochs is None and drift >= tol:
            message = (
                f"The objective had not settled after {epochs} epochs; see loss_curve_. Set max_epochs higher, "
                "lower C, or use SVC(kernel='linear') for the exact optimum."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        n_samples: int | None = None,
    ) -> Self:
        """Make one pass over a chunk of the data. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X, y, sample_weight
            The chunk, as in `fit`. It should be a random sample of the data.
        classes : array, optional
            Every label in the whole data. The first call needs it.
        n_samples : int, optional
            The number of rows in the whole data, which gives C its meaning. Later calls remember it. Without it,
            the whole data is all the rows given so far, and a row that is given twice counts twice.
        """
        draft = self._draft()
        first = not hasattr(self, "coef_")
        X, y = draft._validate(X, y, reset=first)
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all of the labels, and partial_fit sees one chunk. Pass a dict, such "
                "as sklearn.utils.class_weight.compute_class_weight gives the values for."
            )
        if first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if classes is not None:
            refuse_missing_labels(classes, "classes")
            classes = np.unique(np.asarray(classes))
            if first:
                draft._start(encode_labels(np.repeat(classes, 2))[0])  # repeated, or they look like regression targets
            elif not np.array_equal(classes, self.classes_):
                raise ValueError(f"classes={classes} is not the same as on the first call: {self.classes_}.")
        known = np.isin(y, draft.classes_)
        if not known.all():
            raise ValueError(f"y has labels {np.unique(y[~known])} that are not in classes={draft.classes_}.")
        labels = np.searchsorted(draft.classes_, y)
        weights = draft._row_weights(y, labels, sample_weight)
        total_rows = draft._count_rows(n_samples, len(y))
        if not first:
            draft._resume_from_coefficients()
        if not weights.any() and not draft._state["totals"].any():
            raise ValueError("The weights are zero for all rows of the first chunk.")
        draft._descend(X, np.arange(len(y)), labels, weights, total_rows, epochs=1, tol=0.0)
        self.__dict__ = draft.__dict__
        return self

    def decision_function(self, X: Any) -> Floats:
        """The scores of the rows of X: one, positive for `classes_[1]`, or with more than two classes one for each."""
        check_is_fitted(self)
        X = checked_rows(self, X, reset=False)
        scores = scores_of(X, self.coef_, self.intercept_, thread_count(self.n_jobs))
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row of X."""
        scores = self.decision_function(X)
        return self.classes_.take(scores >= 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def _validate(self, X: Any, y: Any, reset: bool) -> tuple[Matrix, np.ndarray]:
        check_parameters(type(self).__name__, self.get_params(), _RULES)
        refuse_missing_labels(y)
        X = checked_rows(self, X, reset=reset)
        return X, checked_targets(self, y, len(X))

    def _start(self, classes: np.ndarray) -> None:
        """Forgets any earlier fit. The arrays are those of `SubgradientState` in the core."""
        self.classes_ = classes
        self.loss_curve_: list[float] = []
        self._n_samples: int | None = None
        models = 1 if len(classes) == 2 else len(classes)
        d = self.n_features_in_
        shapes = {"totals": (2,), "means": (d,), "variances": (d,), "clocks": (models, 2)}
        shapes["iterates"] = shapes["averages"] = (models, d + 1)
        self._state = {name: np.zeros(shape) for name, shape in shapes.items()}

    def _resume_from_coefficients(self) -> None:
        """Moves the descent of each model to its `coef_` and `intercept_`, if they were edited."""
        averages = self._state["averages"]
        if np.shape(self.coef_) != averages[:, :-1].shape:
            raise ValueError(f"coef_ has shape {np.shape(self.coef_)}, but the model needs {averages[:, :-1].shape}.")
        given = np.column_stack([self.coef_, as_vector(self.intercept_, len(averages), "intercept_")])
        is_edited = (given != averages).any(axis=1, keepdims=True)
        if is_edited.any():
            require_finite(given, "coef_")
            moved = {name: np.where(is_edited, given, self._state[name]) for name in ("iterates", "averages")}
            self._state = self._state | moved

    def _row_weights(self, y: np.ndarray, labels: Indices, sample_weight: ArrayLike | None) -> Floats:
        """Each row's factor on C."""
        # Only "balanced" counts the labels, and a chunk may lack some of the classes.
        counted = y if self.class_weight == "balanced" else self.classes_
        self.class_weight_ = class_weights(self.class_weight, self.classes_, counted)
        return checked_weights(sample_weight, len(y)) * np.maximum(self.class_weight_, 0)[labels]

    def _count_rows(self, n_samples: int | None, chunk: int) -> int:
        """The number of rows in the whole objective."""
        if n_samples is not None:
            check_parameters("partial_fit", {"n_samples": n_samples}, _RULES)
            self._n_samples = int(n_samples)
        if self._n_samples is None:
            return int(self._state["totals"][0]) + chunk
        if self._n_samples < chunk:
            raise ValueError(f"n_samples={self._n_samples} must count the whole data, but this chunk has {chunk} rows.")
        return self._n_samples

    def _positive_labels(self) -> Indices:
        """The class that each model sets against the rest. Two classes need only the model of the second."""
        count = len(self.classes_)
        return np.arange(1 if count == 2 else 0, count, dtype=np.int64)

    def _refit_intercepts(self, X: Matrix, labels: Indices, weights: Floats) -> None:
        """Makes each intercept the best for its weights. Where the features or C are small, the objective hardly feels
        the noise that the steps leave in it, although that is far larger than the scores."""
        for model, positive in enumerate(self._positive_labels()):
            scores = scores_of(X, self.coef_[model], 0.0, thread_count(self.n_jobs))[:, 0]
            signs = np.where(labels == positive, 1.0, -1.0)
            best = _best_intercept(scores, signs, weights)
            before, after = (weights @ np.maximum(0, 1 - signs * (scores + b)) for b in (self.intercept_[model], best))
            self.loss_curve_[-1] += float(self.C * (after - before))
            self.intercept_[model] = self._state["averages"][model, -1] = best

    def _descend(
        self, X: Matrix, rows: Indices, labels: Indices, weights: Floats, total_rows: int, epochs: int, tol: float
    ) -> float:
        """Runs the epochs on a copy of the state and adopts it. Returns the objective's drift."""
        state = {name: np.array(values, order="C") for name, values in self._state.items()}
        # The calls of a stream visit their rows in different orders, even with a fixed random_state.
        seed = seed_of(self.random_state) + len(self.loss_curve_)
        objectives, drift = subgradient_descent(
            X,
            rows,
            labels,
            weights,
            self._positive_labels(),
            state,
            thread_count(self.n_jobs),
            C=self.C,
            learning_rate=self.learning_rate,
            tol=tol,
            batch_size=min(self.batch_size, total_rows),
            total_rows=total_rows,
            max_epochs=min(int(epochs), 2**62),
            seed=seed,
        )
        self._state = state
        self.coef_ = state["averages"][:, :-1].copy()
        self.intercept_ = state["averages"][:, -1].copy()
        self.loss_curve_ = self.loss_curve_ + objectives  # a copy of the model may share the old list
        self.n_iter_ = len(self.loss_curve_)
        return drift
