"""A classifier or a one-class model, drawn over two features of its data."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from .._base.validation import checked_weights
from .._geometry.hyperplane import Hyperplane, class_indices, task_of, unwrap, validated
from .._geometry.margins import margins
from .._util.arrays import Floats
from .._util.parameters import FLAG, check_parameters, whole_from
from ._axes import INK, Axes, axes_or_new, literal
from ._marks import BOUNDED, FREE, MISCLASSIFIED, draw_dots, draw_marks, draw_slacks, finish, support_kinds
from ._section import Section, span

_MARKERS = "os^DvP*"  # seven, against ten colours, so that the two repeat together only after seventy classes
_LARGEST_PALETTE = 20  # a colour map with more colours is a gradient


def boundary(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    features: tuple[Any, Any] | None = None,
    pair: tuple[Any, Any] | None = None,
    sample_weight: ArrayLike | None = None,
    slacks: bool = True,
    legend: bool = True,
    colors: Any = None,
    cmap: Any = None,
    resolution: int = 300,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The decision boundary and margins over two features, with the support vectors, errors and slacks marked.

    Parameters
    ----------
    model : a fitted classifier or OneClassSVM
        It may end a pipeline, or be the best of a search. The picture is in the units of X.
    X, y, sample_weight
        The rows to draw. Support vectors are ringed if these are the training rows. A one-class model needs no `y`.
    features : (column, column), optional
        The two to draw, by position or name, which a wider X needs. The curves are those with every other feature at
        its median. A row's marks come from all its features, so it may appear on either side of them.
    pair : (label, label), optional
        The two classes to show. Without it a multiclass model shows the region of each class, and no margins.
    slacks : bool
        Whether to join each row that has slack to the nearest point of its margin. That needs X to have two features.
    legend : bool
    colors : list, optional
        A colour for each of `classes_`.
    cmap : str or Colormap, optional
        Where to take those colours from instead.
    resolution : int
        The points of the grid along each axis.
    ax : Axes, optional
    **style
        For the rows' `scatter`, such as `s`, `alpha`, `marker` and `edgecolors`.
    """
    check_parameters("boundary", locals(), {"resolution": whole_from(2), "slacks": FLAG, "legend": FLAG})
    estimator, _ = unwrap(model, None)
    section = Section(estimator, X, _two_features(X, features))
    check_is_fitted(estimator)
    if task_of(estimator) == "regression":
        raise TypeError("boundary draws a classifier or a one-class model. For regression, use tube.")
    points = section.points
    classes = getattr(estimator, "classes_", ["rows"])
    labels = np.zeros(len(points), np.int64)
    if task_of(estimator) == "classification":
        if y is None:
            raise ValueError("boundary needs the labels of a classifier's rows, but y is None.")
        labels = class_indices(estimator, column_or_1d(y).tolist(), "y")
        check_consistent_length(points, labels)
    plane = Hyperplane.of(estimator, pair) if pair is not None or len(classes) <= 2 else None
    shown = plane.classes if plane and plane.classes else range(len(classes))
    is_shown = np.isin(labels, shown)
    framed = points[is_shown] if is_shown.any() else points
    u, v = np.meshgrid(*(span(estimator, column, resolution, 0.08) for column in framed.T))
    grid = np.column_stack([u.ravel(), v.ravel()])
    marks, has_slack = _roles(*unwrap(model, X), y, labels, sample_weight, plane)

    ax = axes_or_new(ax)
    palette = _palette(len(classes), colors, cmap)
    if plane:
        scores = section.evaluate(lambda rows: plane.project(validated(*unwrap(model, rows))), grid) + plane.bias
        handles, edges = _draw_levels(ax, u, v, scores.reshape(u.shape), plane.classes, palette)
        if slacks and section.is_whole:
            # Lengths are the kernel's own where it sees X itself, and otherwise those of the picture.
            units = np.ones(2) if unwrap(model, X)[1] is X else np.ptp(grid, axis=0)
            ends = np.full_like(points, np.nan)
            for c, edge in edges.items():
                rows = has_slack & (labels == c) & np.isfinite(points).all(axis=1)
                ends[rows] = _nearest(edge, points[rows], grid, units)
            rows = np.isfinite(ends[:, 0])
            handles += draw_slacks(ax, points[rows], ends[rows], palette[labels[rows]])
    else:
        regions = np.searchsorted(classes, section.evaluate(model.predict, grid)).reshape(u.shape)
        handles = []
        for c in np.unique(regions):
            ax.contourf(u, v, regions == c, [0.5, 1.5], colors=[palette[c]], alpha=0.14)
            ax.contour(u, v, regions == c, [0.5], colors=INK, linewidths=0.8, zorder=5)
    looks = {
        c: {"color": palette[c], "marker": _MARKERS[c % len(_MARKERS)], "label": literal(classes[c])} for c in shown
    }
    dots = [draw_dots(ax, points, labels == c, style, **looks[c]) for c in shown]
    title = None if section.is_whole else "other features\nat their medians"
    handles += draw_marks(ax, points, marks, palette[labels], dots[0])
    finish(ax, section.names, dots + handles, legend, title)
    return ax


def _two_features(X: Any, features: Any) -> Any:
    shape = np.shape(X)
    if len(shape) != 2:
        raise ValueError(f"X must be a table of rows, but has shape {shape}.")
    if shape[1] < 2 or (features is None and shape[1] > 2):
        hint = " Choose them, as in features=(0, 1)." if shape[1] > 2 else ""
        raise ValueError(f"boundary draws 2 features, but X has {shape[1]}.{hint}")
    if features is not None and np.shape(features) != (2,):
        raise ValueError(f"features must be two columns of X, but is {features!r}.")
    return (0, 1) if features is None else features


def _roles(
    estimator: Any, X: Any, y: Any, labels: np.ndarray, sample_weight: ArrayLike | None, plane: Hyperplane | None
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The rows under each mark, and those with slack. Without a plane, a vector is bounded if it is so in any pair."""
    is_support, is_bounded, is_wrong, has_slack = np.zeros((4, len(labels)), bool)
    weights = checked_weights(sample_weight, len(labels))
    if hasattr(estimator, "class_weight_"):
        weights = weights * estimator.class_weight_[labels]
    if plane:
        pairs = [plane.classes]
    else:
        pairs = list(combinations(np.unique(labels), 2)) if hasattr(estimator, "support_") else []
    for places in pairs:
        pair = places and tuple(estimator.classes_[list(places)])
        report = margins(estimator, X, y, sample_weight=sample_weight, pair=pair)
        support, bounded = support_kinds(estimator, report, weights[report.rows])
        is_support[report.rows] |= support
        is_bounded[report.rows] |= bounded
        is_wrong[report.rows] = report.role == "misclassified"
        has_slack[report.rows] = report.slack > report.tolerance
    if not plane:
        is_wrong = estimator.predict(X) != estimator.classes_[labels]
    return {FREE: is_support & ~is_bounded, BOUNDED: is_bounded, MISCLASSIFIED: is_wrong}, has_slack


def _palette(count: int, colors: Any, cmap: Any) -> Floats:
    from matplotlib import colormaps
    from matplotlib.colors import to_rgba_array

    if cmap is not None:
        if colors is not None:
            raise ValueError("Give colors or cmap, but not both.")
        cmap = colormaps.get_cmap(cmap)
        return cmap(np.arange(count) if count <= cmap.N <= _LARGEST_PALETTE else np.linspace(0, 1, count))
    palette = to_rgba_array([f"C{c}" for c in range(count)] if colors is None else colors)
    if len(palette) < count:
        raise ValueError(f"colors has {len(palette)} colours, but the model has {count} classes.")
    return palette


def _draw_levels(
    ax: Axes, u: Floats, v: Floats, scores: Floats, classes: tuple[int, int] | None, palette: Floats
) -> tuple[list[Any], dict[int, Floats]]:
    """The legend's entries, and for each class the points of the curve beyond which its rows have no slack."""
    far = np.abs(scores).max() + 2
    lines = [("boundary", [0], "-", 1.6)]
    if classes:
        lines.append(("margins", [-1, 1], "--", 0.9))
        shades = [(-1, classes[0], 0), (-1, classes[0], 1), (1, classes[1], 0), (1, classes[1], 1)]
    else:
        shades = [(1, 0, 0)]
    for sign, c, level in shades:
        ax.contourf(u, v, sign * scores, [level, far], colors=[palette[c]], alpha=0.07)
    handles = []
    for label, levels, dashes, width in lines:
        curves = ax.contour(u, v, scores, levels, colors=INK, linestyles=dashes, linewidths=width, zorder=5)
        handles += ax.plot([], [], dashes, color=INK, linewidth=width, label=label)  # a contour has no legend entry
    return handles, {c: np.asarray(path.vertices) for c, path in zip(classes or [0], curves.get_paths(), strict=True)}


def _nearest(curve: Floats, points: Floats, grid: Floats, units: Floats) -> Floats:
    """The curve's nearest point to each, or NaN where that is not in the picture."""
    if len(curve) == 0:
        return np.full_like(points, np.nan)
    ends = curve[KDTree(curve / units).query(points / units)[1]]
    is_on_frame = np.abs(ends[:, None] - grid[[0, -1]]) <= 1e-9 * np.ptp(grid, axis=0)
    return np.where(is_on_frame.any(axis=(1, 2))[:, None], np.nan, ends)
