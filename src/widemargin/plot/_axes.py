"""What the pictures share."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = Any

INK = "0.15"
_LEGEND_ROWS = 18  # as many as fit beside axes of the default height


def axes_or_new(ax: Axes | None) -> Axes:
    return _matplotlib("pyplot").subplots(layout="constrained")[1] if ax is None else ax


def axes_without_window() -> Axes:
    """For a picture that only goes to a file. pyplot would start a window system wherever it found one."""
    return _matplotlib("figure").Figure(layout="constrained").subplots()


def _matplotlib(module: str) -> Any:
    try:
        import_module("matplotlib")
    except ImportError as error:
        raise ImportError('widemargin.plot needs matplotlib: pip install "widemargin[plot]"') from error
    return import_module(f"matplotlib.{module}")


def literal(value: object) -> str:
    """A user's label as matplotlib shows it unchanged: a dollar would start a formula."""
    return str(value).replace("$", r"\$")


def legend_beside(ax: Axes, handles: list[Any], title: str | None = None) -> Any:
    """A legend to the right of the axes, where it hides nothing."""
    has_room = ax.get_legend() is not None or ax.figure.get_layout_engine() is not None
    # The texts go in afterwards, since older matplotlib drops an entry whose label starts with an underscore.
    legend = ax.legend(
        handles,
        [" "] * len(handles),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=1 + len(handles) // _LEGEND_ROWS,
        frameon=False,
        fontsize="small",
        title=title,
        title_fontsize="small",
    )
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set_text(handle.get_label())
    if not has_room:  # so the axes give it up, as they do for a colour bar
        share = min(legend.get_window_extent().width / ax.bbox.width, 0.5)
        ax.set_position(ax.get_position(original=True).shrunk(1 - share, 1))
        ax.set_in_layout(True)
    return legend
