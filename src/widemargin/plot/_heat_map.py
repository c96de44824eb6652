"""A search's cross-validated scores over two of its parameters."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ._axes import Axes, axes_or_new, literal

# More cells than this along a side leave no room to print the scores.
_MAX_ANNOTATED = 10
# Labels along the bottom that need more room than this would run into each other, and so stand upright.
_MAX_LEVEL_CHARACTERS = 32


def heat_map(
    search: Any, *, x: str | None = None, y: str | None = None, metric: str | None = None, ax: Axes | None = None
) -> Axes:
    """The mean test score of a fitted search over two parameters, with the best cell outlined.

    Where more parameters were searched, each cell shows its best score over the others.

    Parameters
    ----------
    search : SVCCV, SVRCV or GridSearchCV
    x, y : str, optional
        The parameters along each axis. By default C is up the side, and gamma, or else what varies, along the bottom.
    metric : str, optional
        Which of several metrics. By default the one named by `refit`.
    ax : Axes, optional
    """
    check_is_fitted(search, "cv_results_")
    results = search.cv_results_
    metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    metric = metric or (search.refit if search.refit in metrics else metrics[0])
    if metric not in metrics:
        raise ValueError(f"metric must be one of {metrics}, but is {metric!r}.")
    return draw_scores(results["params"], results[f"mean_test_{metric}"], f"mean test {metric}", x, y, ax)


def draw_scores(
    candidates: list[dict[str, Any]], scores: Any, label: str, x: str | None, y: str | None, ax: Axes | None
) -> Axes:
    names = dict.fromkeys(name for candidate in candidates for name in candidate)
    values = {name: _distinct([candidate.get(name) for candidate in candidates]) for name in names}
    x, y = _choose_axes(values, x, y)
    columns, rows = values.get(x, [None]), values.get(y, [None])
    table = np.full((len(rows), len(columns)), np.nan)
    for candidate, score in zip(candidates, scores, strict=True):
        cell = rows.index(candidate.get(y)), columns.index(candidate.get(x))
        table[cell] = np.fmax(table[cell], score)
    if np.isnan(table).all():
        raise ValueError("Every score of this search is NaN.")

    ax = axes_or_new(ax)
    # The colours are spent on the good scores, which a few hopeless corners would otherwise squeeze into one.
    floor = np.nanpercentile(table, 20, method="lower")
    if not floor < np.nanmax(table):
        floor = np.nanmin(table)
    image = ax.imshow(table, origin="lower", aspect="auto", cmap="viridis", vmin=floor)
    others = [name for name in values if name not in (x, y) and len(values[name]) > 1]
    if others:
        label += f", best over {', '.join(others)}"
    ax.figure.colorbar(image, ax=ax, label=literal(label), extend="min" if floor > np.nanmin(table) else "neither")
    for axis, name, ticks in ((ax.xaxis, x, columns), (ax.yaxis, y, rows)):
        axis.set_ticks(range(len(ticks)), [_tick(value) for value in ticks] if name else [""])
        axis.set_label_text(literal(name))
    if max(table.shape) <= _MAX_ANNOTATED:
        for (i, j), score in np.ndenumerate(table):
            colour = "white" if score < 0.45 * floor + 0.55 * np.nanmax(table) else "black"
            ax.text(j, i, f"{score:#.3g}", color=colour, ha="center", va="center", fontsize="small")
    if len(columns) * max(len(_tick(value)) for value in columns) > _MAX_LEVEL_CHARACTERS:
        ax.tick_params(axis="x", labelrotation=90)
    best = candidates[np.nanargmax(scores)]
    corners = 0.48 * np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]])
    i, j = rows.index(best.get(y)), columns.index(best.get(x))
    ax.plot(j + corners[0], i + corners[1], color="crimson", linewidth=2, label="best")
    return ax


def _distinct(values: list[Any]) -> list[Any]:
    """Numbers in order, and then the rest as they came. Those need be neither hashable nor ordered."""
    rest: list[Any] = []
    for value in values:
        if not isinstance(value, Real) and value not in rest:
            rest.append(value)
    return sorted({value for value in values if isinstance(value, Real)}) + rest


def _choose_axes(values: dict[str, list[Any]], x: str | None, y: str | None) -> tuple[str, str]:
    """An axis with no parameter left for it has the empty name."""
    for name in (x, y):
        if name is not None and name not in values:
            raise ValueError(f"The search has no parameter {name!r}. It has {list(values)}.")
    if x is not None and x == y:
        raise ValueError(f"x and y must be different parameters, but both are {x!r}.")
    usual = {"C": 0, "gamma": 1}
    free = sorted(
        (name for name in values if name not in (x, y)),
        key=lambda name: (len(values[name]) == 1, usual.get(name.rpartition("__")[2], 2)),
    )
    names = iter(free)
    y = y or next(names, "")
    return x or next(names, ""), y


def _tick(value: Any) -> str:
    return f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else literal(value)  # 1000, and not 1e+03
