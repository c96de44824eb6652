"""What the pictures share."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = Any

INK = "0.15"


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('widemargin.plot needs matplotlib: pip install "widemargin[plot]"') from error
    return pyplot.subplots(layout="constrained")[1]


def literal(value: object) -> str:
    """A user's label as matplotlib shows it unchanged: a dollar would start a formula."""
    return str(value).replace("$", r"\$")
