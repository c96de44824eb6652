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
_CORNERS = 0.5 * np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]])  # of a cell, from its middle


def heat_map(
    search: Any, *, x: str | None = None, y: str | None = None, metric: str | None = None, ax: Axes | None = None
) -> Axes:
    """The mean test score of a fitted search over two parameters, with the best cell outlined.

    Where more parameters were searched, each cell shows its best score over the others. A cell that a race has
    dropped is hatched, and shows an estimate of its score and after how many folds it was dropped.

    Parameters
    ----------
    search : SVCCV, SVRCV, LinearSVCCV, LinearSVRCV or GridSearchCV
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
    scores = results[f"mean_test_{metric}"]
    dropped_after = {}
    if "estimated_score" in results:
        dropped_after = {k: count for k, count in enumerate(results["n_folds"]) if count < search.n_splits_}
        if metric == (search.refit if search.refit in metrics else metrics[0]):  # the one that the race went by
            scores = results["estimated_score"]
    return draw_scores(results["params"], scores, f"mean test {metric}", x, y, ax, dropped_after)


def draw_scores(
    candidates: list[dict[str, Any]],
    scores: Any,
    label: str,
    x: str | None,
    y: str | None,
    ax: Axes | None,
    dropped_after: dict[int, int],
) -> Axes:
    """`dropped_after` has the number of folds of each candidate that did not have them all."""
    names = dict.fromkeys(name for candidate in candidates for name in candidate)
    values = {name: _distinct([candidate.get(name) for candidate in candidates]) for name in names}
    x, y = _choose_axes(values, x, y)
    columns, rows = values.get(x, [None]), values.get(y, [None])
    table = np.full((len(rows), len(columns)), np.nan)
    # From the worst up, so that each cell is left with its best. Of equals, one that was not dropped is the better.
    order = np.lexsort(([k not in dropped_after for k in range(len(scores))], np.nan_to_num(scores, nan=-np.inf)))
    shown = {(rows.index(candidates[k].get(y)), columns.index(candidates[k].get(x))): k for k in order}
    for cell, k in shown.items():
        table[cell] = scores[k]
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
    for (i, j), k in sorted(shown.items()):
        score = table[i, j]
        colour = "white" if score < 0.45 * floor + 0.55 * np.nanmax(table) else "black"
        text = f"{score:#.3g}"
        if k in dropped_after:
            ax.fill(j + _CORNERS[0], i + _CORNERS[1], hatch="//", fill=False, edgecolor=colour, alpha=0.3, linewidth=0)
            when = f"fold {dropped_after[k]}" if dropped_after[k] else "sample"
            text = when if np.isnan(score) else f"~{text}\n{when}"
        if max(table.shape) <= _MAX_ANNOTATED:
            ax.text(j, i, text, color=colour, ha="center", va="center", fontsize="small")
    if len(columns) * max(len(_tick(value)) for value in columns) > _MAX_LEVEL_CHARACTERS:
        ax.tick_params(axis="x", labelrotation=90)
    best = candidates[np.nanargmax([np.nan if k in dropped_after else score for k, score in enumerate(scores)])]
    i, j = rows.index(best.get(y)), columns.index(best.get(x))
    ax.plot(j + 0.96 * _CORNERS[0], i + 0.96 * _CORNERS[1], color="crimson", linewidth=2, label="best")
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
