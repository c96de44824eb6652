"""A regressor, drawn over its one feature."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.compose import TransformedTargetRegressor
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._base.validation import checked_weights
from .._geometry.hyperplane import final_step, task_of, unwrap
from .._geometry.margins import margins
from .._util.arrays import Floats
from .._util.parameters import FLAG, check_parameters, whole_from
from ._axes import INK, Axes, axes_or_new
from ._marks import BOUNDED, FREE, draw_dots, draw_marks, draw_slacks, finish, support_kinds
from ._section import Section, span


def tube(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    slacks: bool = True,
    legend: bool = True,
    resolution: int = 500,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The prediction of a regressor with one feature, with its tube shaded and its support vectors and slacks marked.

    Parameters
    ----------
    model : a fitted SVR, NuSVR or LinearSVR
        It may end a pipeline, be the best of a search, or be in a `TransformedTargetRegressor`. The picture is in the
        units of X and y.
    X, y, sample_weight
        The rows to draw, with X as one column or as a vector. Support vectors are ringed if these are the training
        rows. A NuSVR needs those, with the weights that `fit` had, since its tube is found from them.
    slacks : bool
        Whether to join each row outside the tube to its edge.
    legend : bool
    resolution : int
        The points along the curve.
    ax : Axes, optional
    **style
        For the rows' `scatter`, such as `color`, `s`, `alpha` and `marker`.
    """
    check_parameters("tube", locals(), {"resolution": whole_from(2), "slacks": FLAG, "legend": FLAG})
    x_name = getattr(X, "name", None)
    X = _as_column(model, X)
    estimator, inner, transformers = _unwrap_target(model, X)
    if task_of(estimator) != "regression":
        raise TypeError("tube draws a regressor. For a classifier or a one-class model, use boundary.")
    section = Section(estimator, X, [0])
    targets = heights = column_or_1d(y, dtype=np.float64)
    for transformer in transformers:
        targets = np.ravel(transformer.transform(targets[:, None]))

    def in_units_of_y(values: Floats) -> Floats:
        if len(values) == 0:
            return values
        for transformer in reversed(transformers):
            values = np.ravel(transformer.inverse_transform(values[:, None]))
        return values

    report = margins(estimator, inner, targets, sample_weight=sample_weight)
    points = np.column_stack([section.points, heights])
    epsilon = report.epsilon or 0.0
    u = span(estimator, points[:, 0], resolution, 0.02)
    f = section.evaluate(lambda rows: estimator.predict(_unwrap_target(model, rows)[1]), u[:, None])

    ax = axes_or_new(ax)
    edges = in_units_of_y(f - epsilon), in_units_of_y(f + epsilon)
    label = f"tube, ε = {epsilon:.3g}" + ("\nin transformed y" if transformers else "")
    band = ax.fill_between(u, *edges, color="C1", alpha=0.2, linewidth=0, label=label)
    ax.plot(u, np.transpose(edges), color=INK, linestyle="--", linewidth=0.8, zorder=5)
    (curve,) = ax.plot(u, in_units_of_y(f), color=INK, linewidth=1.6, label="prediction", zorder=5)
    dots = draw_dots(ax, points, np.ones(len(points), bool), style, color="C0", label="rows")
    handles = [dots, curve, band]
    colours = np.resize(dots.get_facecolor(), (len(points), 4))
    if slacks:
        rows = report.role == "outside tube"
        ends = in_units_of_y((report.score + epsilon * np.sign(report.functional_margin))[rows])
        handles += draw_slacks(ax, points[rows], np.column_stack([points[rows, 0], ends]), colours[rows])
    is_support, is_bounded = support_kinds(estimator, report, checked_weights(sample_weight, len(points)))
    handles += draw_marks(ax, points, {FREE: is_support & ~is_bounded, BOUNDED: is_bounded}, colours, dots)
    ax.set_xlim(u[0], u[-1])
    names = [x_name if isinstance(x_name, str) else section.names[0], getattr(y, "name", None) or "y"]
    finish(ax, names, handles, legend)
    return ax


def _as_column(model: Any, X: Any) -> Any:
    shape = np.shape(X)
    if len(shape) == 1:
        if hasattr(model, "feature_names_in_") and hasattr(X, "to_frame"):
            return X.to_frame(model.feature_names_in_[0])
        return np.asarray(X)[:, None]
    if shape[1:] != (1,):
        raise ValueError(f"tube draws a model of 1 feature, but X has {shape[1] if len(shape) == 2 else shape}.")
    return X


def _unwrap_target(model: Any, X: Any) -> tuple[Any, Any, list[Any]]:
    """The SVM, X as it reaches it, and the transformers that y passes through on the way."""
    model, X = final_step(model, X)
    if not isinstance(model, TransformedTargetRegressor):
        return *unwrap(model, X), []
    check_is_fitted(model)
    estimator, X, transformers = _unwrap_target(model.regressor_, X)
    return estimator, X, [model.transformer_, *transformers]
