"""Pictures of models, fits and searches. Each function draws on `ax`, or on a new figure, and returns the axes.

They need matplotlib, which `pip install "widemargin[plot]"` brings.
"""

from ._boundary import boundary
from ._curves import convergence, loss_curve
from ._heat_map import heat_map
from ._tube import tube

__all__ = ["boundary", "convergence", "heat_map", "loss_curve", "tube"]
