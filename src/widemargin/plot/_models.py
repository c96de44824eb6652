"""A model drawn over its data: the boundary in two features, and the regression tube in one."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import get_tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from .._geometry.hyperplane import Hyperplane, class_indices, task_of, unwrap, validated
from .._geometry.margins import margins
from .._util.arrays import Floats, as_dense, as_matrix
from .._util.parameters import check_parameters, whole_from
from ._axes import INK, Axes, axes_or_new, literal

_RULES = {"resolution": whole_from(2)}
_MARKERS = "os^DvP*"  # seven, against ten colours, so that the two repeat together only after seventy classes


def boundary(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    pair: tuple[Any, Any] | None = None,
    resolution: int = 300,
    ax: Axes | None = None,
) -> Axes:
    """The decision boundary of a model with two features, with its margins dashed and its support vectors ringed.

    Parameters
    ----------
    model : a fitted classifier or OneClassSVM
        It may end a pipeline, or be the best of a search. The picture is in the units of X.
    X, y
        The rows to draw. Support vectors are ringed if these are the training rows. A one-class model needs no `y`.
    pair : (label, label), optional
        The two classes to show. Without it a multiclass model shows the region of each class, and no margins.
    resolution : int
        The points of the grid along each axis.
    ax : Axes, optional
    """
    check_parameters("boundary", locals(), _RULES)
    points = _coordinates(model, X, 2, "boundary")
    estimator, inner = unwrap(model, X)
    check_is_fitted(estimator)
    if task_of(estimator) == "regression":
        raise TypeError("boundary draws a classifier or a one-class model. For regression, use tube.")
    classes = getattr(estimator, "classes_", ["rows"])
    labels = np.zeros(len(points), np.int64)
    if task_of(estimator) == "classification":
        if y is None:
            raise ValueError("boundary needs the labels of a classifier's rows, but y is None.")
        labels = class_indices(estimator, column_or_1d(y).tolist(), "y")
        check_consistent_length(points, labels)
    plane = Hyperplane.of(estimator, pair) if pair is not None or len(classes) <= 2 else None
    shown = plane.classes if plane and plane.classes else range(len(classes))
    visible = points[np.isin(labels, shown)]
    u, v = np.meshgrid(*(_span(model, column, resolution, 0.08) for column in (visible if len(visible) else points).T))
    grid = _like(X, np.column_stack([u.ravel(), v.ravel()]))

    ax = axes_or_new(ax)
    if plane:
        scores = plane.project(validated(*unwrap(model, grid))) + plane.bias
        handles = _draw_levels(ax, u, v, scores.reshape(u.shape), plane.classes)
    else:
        regions, handles = np.searchsorted(classes, model.predict(grid)).reshape(u.shape), []
        for c in np.unique(regions):
            ax.contourf(u, v, regions == c, [0.5, 1.5], colors=[f"C{c}"], alpha=0.14)
            ax.contour(u, v, regions == c, [0.5], colors=INK, linewidths=0.8)
    dots = [_draw_rows(ax, points[labels == c], c, literal(classes[c])) for c in shown]
    _finish(ax, X, dots + handles + _draw_rings(ax, points[_support(estimator, inner, plane)]))
    return ax


def tube(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    resolution: int = 500,
    ax: Axes | None = None,
) -> Axes:
    """The prediction of a regressor with one feature, with its tube shaded and its support vectors ringed.

    Parameters
    ----------
    model : a fitted SVR or NuSVR
        It may end a pipeline, or be the best of a search. The picture is in the units of X.
    X, y, sample_weight
        The rows to draw. Support vectors are ringed if these are the training rows. A NuSVR needs those, with the
        weights that `fit` had, since its tube is found from them.
    resolution : int
        The points along the curve.
    ax : Axes, optional
    """
    check_parameters("tube", locals(), _RULES)
    x = _coordinates(model, X, 1, "tube")[:, 0]
    if task_of(unwrap(model, None)[0]) != "regression":
        raise TypeError("tube draws a regressor. For a classifier or a one-class model, use boundary.")
    report = margins(model, X, y, sample_weight=sample_weight)
    points = np.column_stack([x, column_or_1d(y, dtype=np.float64)])
    u = _span(model, x, resolution, 0.02)
    f = model.predict(_like(X, u[:, None]))

    ax = axes_or_new(ax)
    edges, label = (f - report.epsilon, f + report.epsilon), f"tube, ε = {report.epsilon:.3g}"
    band = ax.fill_between(u, *edges, color="C1", alpha=0.2, linewidth=0, label=label)
    ax.plot(u, np.transpose(edges), color=INK, linestyle="--", linewidth=0.8)
    (curve,) = ax.plot(u, f, color=INK, linewidth=1.6, label="prediction")
    dots = _draw_rows(ax, points, 0, "rows")
    ax.set_xlim(u[0], u[-1])
    ax.set_ylabel(literal(getattr(y, "name", None) or "y"))
    _finish(ax, X, [dots, curve, band, *_draw_rings(ax, points[np.abs(report.dual_coef) > 0])])
    return ax


def _coordinates(model: Any, X: Any, features: int, name: str) -> Floats:
    if getattr(unwrap(model, None)[0], "kernel", None) == "precomputed":
        raise ValueError(f"{name} scores new points, which a precomputed kernel cannot. Give it as a callable.")
    X = as_matrix(X)
    if X.shape[1] != features:
        raise ValueError(f"{name} draws a model of {features} feature{'s' * (features > 1)}, but X has {X.shape[1]}.")
    return as_dense(X).astype(np.float64)


def _span(model: Any, values: Floats, count: int, padding: float) -> Floats:
    room = padding * np.ptp(values) or 0.5
    least = 0 if get_tags(model).input_tags.positive_only else -np.inf
    return np.linspace(max(values.min() - room, least), values.max() + room, count)


def _like(X: Any, points: Floats) -> Any:
    """The points in the form that the model was given its rows in."""
    if hasattr(X, "columns"):
        return type(X)(dict(zip(X.columns, points.T, strict=True)))
    return sp.csr_array(points) if sp.issparse(X) else points


def _support(estimator: Any, X: Any, plane: Hyperplane | None) -> np.ndarray:
    """Which rows are support vectors of the plane, or without one, of any pair."""
    none = np.empty(0, np.int64)
    if not hasattr(estimator, "support_"):
        return none
    witness = plane or Hyperplane.of(estimator, estimator.classes_[estimator.n_support_.argsort()[-2:]])
    if not witness.is_trained_on(estimator, validated(estimator, X)):
        return none
    return plane.w.support if plane else estimator.support_


def _draw_levels(ax: Axes, u: Floats, v: Floats, scores: Floats, classes: tuple[int, int] | None) -> list[Any]:
    far = np.abs(scores).max() + 2
    for sign, c in zip((-1, 1), classes, strict=True) if classes else [(1, 0)]:
        ax.contourf(u, v, sign * scores, [0, far], colors=[f"C{c}"], alpha=0.08)
        if classes:
            ax.contourf(u, v, sign * scores, [1, far], colors=[f"C{c}"], alpha=0.12)
    lines = [("boundary", [0], "-", 1.6)] + ([("margins", [-1, 1], "--", 0.9)] if classes else [])
    handles = []
    for label, levels, style, width in lines:
        ax.contour(u, v, scores, levels, colors=INK, linestyles=style, linewidths=width)
        handles += ax.plot([], [], style, color=INK, linewidth=width, label=label)  # a contour has no legend entry
    return handles


def _draw_rows(ax: Axes, points: Floats, c: int, label: str) -> Any:
    marker = _MARKERS[c % len(_MARKERS)]
    return ax.scatter(
        points[:, 0], points[:, 1], s=16, color=f"C{c}", marker=marker, linewidths=0, label=label, zorder=3
    )


def _draw_rings(ax: Axes, points: Floats) -> list[Any]:
    if len(points) == 0:
        return []
    u, v = points.T
    return [ax.scatter(u, v, s=80, facecolors="none", edgecolors=INK, lw=0.8, label="support vectors", zorder=4)]


def _finish(ax: Axes, X: Any, handles: list[Any]) -> None:
    for axis, name in zip((ax.xaxis, ax.yaxis), getattr(X, "columns", ()), strict=False):
        axis.set_label_text(literal(name))
    # The texts go in afterwards, since older matplotlib drops an entry whose label starts with an underscore.
    legend = ax.legend(handles, [" "] * len(handles), fontsize="small", framealpha=0.9)
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set_text(handle.get_label())
