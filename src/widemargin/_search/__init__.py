"""The searches: models whose parameters are chosen by cross-validation."""

from .kernel_models import SVCCV as SVCCV
from .kernel_models import SVRCV as SVRCV
from .linear_models import LinearSVCCV as LinearSVCCV
from .linear_models import LinearSVRCV as LinearSVRCV
