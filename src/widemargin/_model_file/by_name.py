"""NumPy's ufuncs and SciPy's frozen distributions, by their public names.

skops would name a ufunc's private module, which moves between versions. A distribution's own state holds source text,
which SciPy runs when it is restored.
"""

from typing import Any

import numpy as np
from scipy import stats

from .fitted import require
from .objects import UnsavableError


def is_ufunc(value: Any) -> bool:
    return isinstance(value, np.ufunc) and vars(np).get(value.__name__) is value


def ufunc(name: str) -> Any:
    require(is_ufunc(vars(np).get(name)), f"NumPy has no ufunc {name!r}")
    return vars(np)[name]


def is_distribution(value: Any) -> bool:
    return isinstance(value, stats.distributions.rv_frozen)


def call_of(frozen: Any) -> tuple[str, tuple[Any, ...], dict[str, Any]]:
    name, kind = frozen.dist.name, type(frozen.dist)
    if type(vars(stats).get(name)) is not kind:
        raise UnsavableError.of([kind.__name__])
    return name, frozen.args, frozen.kwds


def distribution(name: str, arguments: Any, keywords: Any) -> Any:
    family: Any = vars(stats).get(name)
    require(isinstance(family, stats.rv_continuous | stats.rv_discrete), f"SciPy has no distribution {name!r}")
    return family(*arguments, **keywords)
