"""The heat map of `grid`. This module loads matplotlib."""

from typing import Any

from .._util.atomic import replacing
from ..plot._axes import axes_without_window
from ..plot._heat_map import draw_scores


def save_heat_map(path: str, candidates: list[dict[str, Any]], scores: list[float], label: str) -> None:
    figure: Any = draw_scores(candidates, scores, label, None, None, axes_without_window(), {}).figure
    with replacing(path) as file:
        figure.savefig(file, format="png", bbox_inches="tight")
