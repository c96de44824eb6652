"""NumPy's ufuncs and SciPy's frozen distributions, by their public names.

skops would name a ufunc's private module, which moves between versions. A distribution's own state holds source text,
which SciPy runs when it is restored.
"""

import math
from numbers import Real
from typing import Any

import numpy as np
from scipy import stats

from .budget import ITEM_BYTES, Budget
from .fitted import require
from .objects import UnsavableError

DISTRIBUTION_BYTES = 2**15  # SciPy compiles methods and formats a manual page for each one that it makes


def is_ufunc(value: Any) -> bool:
    return isinstance(value, np.ufunc) and vars(np).get(value.__name__) is value


def ufunc(name: str) -> Any:
    require(is_ufunc(vars(np).get(name)), f"NumPy has no ufunc {name!r}")
    return vars(np)[name]


def is_distribution(value: Any) -> bool:
    return isinstance(value, stats.distributions.rv_frozen)


def name_of(unfrozen: Any) -> str:
    if type(vars(stats).get(unfrozen.name)) is not type(unfrozen):
        raise UnsavableError.of([type(unfrozen).__name__])
    return unfrozen.name


def family(name: str) -> Any:
    found = vars(stats).get(name)
    require(isinstance(found, stats.rv_continuous | stats.rv_discrete), f"SciPy has no distribution {name!r}")
    return found


def call_of(frozen: Any) -> tuple[str, tuple[Any, ...], dict[str, Any]]:
    return name_of(frozen.dist), frozen.args, frozen.kwds


def distribution(name: str, arguments: Any, keywords: Any, budget: Budget) -> Any:
    freeze = family(name)
    require(isinstance(arguments, tuple | list) and isinstance(keywords, dict), f"the call of {name} is damaged")
    # SciPy broadcasts the parameters against each other, which gives at most the product of their distinct shapes.
    shapes = {_shape(parameter) for parameter in (*arguments, *keywords.values())}
    budget.spend(DISTRIBUTION_BYTES + ITEM_BYTES * math.prod(map(math.prod, shapes)), f"its distribution {name}")
    return freeze(*arguments, **keywords)


def _shape(parameter: Any) -> tuple[int, ...]:
    if isinstance(parameter, list | tuple):
        return len(parameter), *max(map(_shape, parameter), key=math.prod, default=())
    is_numeric = isinstance(parameter, Real | np.ndarray)
    require(is_numeric, "a parameter of a distribution is not a number")
    return np.shape(parameter)
