"""Rows as dots, with marks for the part that each plays in the model."""

from typing import Any

import numpy as np

from .._geometry.report import Margins
from .._util.arrays import Floats
from ._axes import INK, Axes, legend_beside, literal

FREE, BOUNDED, MISCLASSIFIED = "free vector", "bounded vector", "misclassified"
# Areas in points squared, and widths in points, where rows are few.
_DOT_AREA = 18
_MARKS: dict[str, dict[str, Any]] = {
    FREE: {"s": 100, "linewidths": 1.5, "facecolors": "none", "zorder": 6},
    BOUNDED: {"s": 56, "linewidths": 0.7, "facecolors": "none", "zorder": 4},
    MISCLASSIFIED: {"s": 44, "linewidths": 1.1, "marker": "x", "zorder": 4.5},
}
# How much of its dot's brightness a mark keeps. Black for all would turn a crowd of them into one grey patch.
_BRIGHTNESS = {FREE: 0.0, BOUNDED: 0.85, MISCLASSIFIED: 0.55}
# More dots, or more marks of a kind, than these shrink, so that the ink grows far more slowly than their number.
_ROOMY_DOTS, _ROOMY_MARKS = 300, 40


def support_kinds(estimator: Any, report: Margins, weights: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Which of the report's rows are support vectors, and which of those have a coefficient at its bound."""
    size = np.abs(report.dual_coef)
    with np.errstate(invalid="ignore"):  # an infinite C, and no weight
        is_bounded = np.isclose(size, report.C * weights, rtol=1e-6, atol=0)
    if not getattr(estimator, "fit_status_", 0):  # at the optimum slack implies the bound, whatever the weights were
        is_bounded |= report.slack > 2 * report.tolerance
    return size > 0, (size > 0) & is_bounded


def draw_dots(ax: Axes, points: Floats, rows: np.ndarray, style: dict[str, Any], **defaults: Any) -> Any:
    """The chosen rows. The user's `style` overrides the rest, and may have a value for each of the points."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.collections import Collection

    scale = _scale(len(points), _ROOMY_DOTS)
    style = normalize_kwargs(style, Collection)
    style |= {key: np.asarray(value)[rows] for key, value in style.items() if np.shape(value)[:1] == rows.shape}
    defaults |= {"s": _DOT_AREA * scale**2, "alpha": max(scale**0.5, 0.3), "zorder": 3}
    if "edgecolor" not in style:
        defaults["linewidth"] = 0
    if "c" in style:
        del defaults["color"]
    return ax.scatter(points[rows, 0], points[rows, 1], **defaults | style)


def draw_marks(ax: Axes, points: Floats, chosen: dict[str, np.ndarray], colours: Floats, dots: Any) -> list[Any]:
    """A mark on the rows chosen for it, which is large enough to show around the `dots`."""
    handles = []
    dot_scale = np.sqrt(dots.get_sizes().max(initial=0) / _DOT_AREA)
    for label, rows in chosen.items():
        if rows.any():
            mark = _MARKS[label]
            scale = max(_scale(rows.sum(), _ROOMY_MARKS), 0.85 * dot_scale)
            look = mark | {"s": mark["s"] * scale**2, "linewidths": mark["linewidths"] * min(scale, 1)}
            look["color"] = _BRIGHTNESS[label] * colours[rows, :3]
            handles.append(ax.scatter(points[rows, 0], points[rows, 1], label=label, **look))
    return handles


def draw_slacks(ax: Axes, starts: Floats, ends: Floats, colours: Any) -> list[Any]:
    from matplotlib.collections import LineCollection

    if len(starts) == 0:
        return []
    scale = _scale(len(starts), _ROOMY_MARKS)
    segments: Any = np.stack([starts, ends], axis=1)
    lines = LineCollection(segments, colors=colours, linewidths=scale, alpha=0.9 * scale, label="slacks", zorder=2)
    ax.add_collection(lines, autolim=False)
    return ax.plot([], [], color=INK, alpha=0.5, linewidth=1, label="slack")  # in no one class's colour


def finish(ax: Axes, names: list[Any], handles: list[Any], legend: bool, title: str | None = None) -> None:
    for axis, name in zip((ax.xaxis, ax.yaxis), names, strict=True):
        if name != "":
            axis.set_label_text(literal(name))
    if legend:
        for entry, handle in zip(legend_beside(ax, handles, title).legend_handles, handles, strict=True):
            # At full size however crowded the picture is, and the marks in no one class's colour.
            if mark := _MARKS.get(handle.get_label()):
                entry.set(sizes=[mark["s"]], linewidths=mark["linewidths"], color=INK)
                entry.set_facecolor(mark.get("facecolors", INK))
            elif hasattr(entry, "set_sizes"):
                entry.set(sizes=[_DOT_AREA], alpha=1)


def _scale(count: int, roomy: int) -> float:
    """The factor on a mark's width."""
    return min(1.0, roomy / count) ** (1 / 3)
