"""Values of other libraries that skops cannot carry, each as a name and the plain arguments that make it again.

The names and the arguments are part of the format. A name selects one of the cases here, and is never looked up.
"""

import datetime as dt
from decimal import Decimal
from fractions import Fraction
from functools import partial
from types import MethodDescriptorType
from typing import Any

import numpy as np
from scipy import stats
from sklearn.cluster import Birch

from . import birch, pandas_values
from .budget import Budget
from .by_name import DISTRIBUTION_BYTES, family, name_of
from .time_zones import time_zone, zone_key

_TYPES = (
    *(complex, np.bytes_, Decimal, Fraction, dt.date, dt.time, dt.timedelta, dt.tzinfo),
    *(stats.rv_continuous, stats.rv_discrete),
)
# Those that serve a vectorizer as its tokenizer or preprocessor. `format` would look up attributes.
_TEXT_METHODS = {name: getattr(str, name) for name in ("split", "splitlines", "strip", "lower", "upper", "casefold")}


def is_library_value(value: Any) -> bool:
    if pandas_values.is_pandas(value):
        return getattr(value, "ndim", 0) < 2  # as an array, a DataFrame would lose its columns
    return isinstance(value, _TYPES) or type(value) in (Birch, partial) or _is_text_method(value)


def _is_text_method(value: Any) -> bool:
    return isinstance(value, MethodDescriptorType) and value in _TEXT_METHODS.values()


def taken_apart(value: Any) -> list[Any] | None:
    """The value's name and then its arguments, or None if it has no such form."""
    if pandas_values.is_pandas(value):  # first, since some of its types derive from those of `datetime`
        return pandas_values.taken_apart(value)
    match value:
        case bytes():
            return ["bytes", value.hex()]
        case complex():
            return ["complex", value.real, value.imag]
        case frozenset():
            return ["frozenset", sorted(value, key=repr)]
        case slice():
            return ["slice", value.start, value.stop, value.step]
        case partial() if type(value) is partial:
            return ["partial", value.func, value.args, value.keywords]
        case _ if _is_text_method(value):
            return ["str", value.__name__]
        case Decimal():
            return ["Decimal", str(value)]
        case Fraction():
            return ["Fraction", value.numerator, value.denominator]
        case dt.datetime():
            if value.tzinfo is not None:  # pytz tells the two readings of a repeated hour apart by tzinfo, not by fold
                value = value.astimezone(time_zone(zone_key(value.tzinfo)))
            return ["datetime", value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold]
        case dt.date():
            return ["date", value.isoformat()]
        case dt.time():
            return ["time", value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold]
        case dt.timedelta():
            return ["timedelta", value.days, value.seconds, value.microseconds]
        case dt.tzinfo():
            return ["tzinfo", zone_key(value)]
        case np.datetime64() | np.timedelta64():
            return ["numpy.scalar", np.asarray(value)]
        case stats.rv_histogram() if type(value) is stats.rv_histogram:
            return ["scipy.rv_histogram", value._hpdf[1:-1], value._hbins]
        case stats.rv_discrete() if type(value).__name__ == "rv_sample":
            return ["scipy.rv_discrete", value.xk, value.pk]
        case stats.rv_continuous() | stats.rv_discrete():
            return ["scipy.stats", name_of(value)]
        case Birch() if type(value) is Birch:
            return ["sklearn.Birch", *birch.taken_apart(value)]
    return None


def put_together(call: list[Any], budget: Budget) -> Any:
    if call[0].startswith("pandas."):
        return pandas_values.put_together(call)
    if call[0].startswith("scipy.rv_"):
        budget.spend(DISTRIBUTION_BYTES, "its distributions")
    match call:
        case ["bytes", str(digits)]:
            return bytes.fromhex(digits)
        case ["complex", float(real), float(imaginary)]:
            return complex(real, imaginary)
        case ["frozenset", list(items)]:
            return frozenset(items)
        case ["slice", start, stop, step]:
            return slice(start, stop, step)
        case ["partial", function, tuple(arguments), dict(keywords)]:
            return partial(function, *arguments, **keywords)
        case ["str", str(name)] if name in _TEXT_METHODS:
            return _TEXT_METHODS[name]
        case ["Decimal", str(text)]:
            return Decimal(text)
        case ["Fraction", int(numerator), int(denominator)]:
            return Fraction(numerator, denominator)
        case ["datetime", str(text), zone, int(fold)]:
            return dt.datetime.fromisoformat(text).replace(tzinfo=zone, fold=fold)
        case ["date", str(text)]:
            return dt.date.fromisoformat(text)
        case ["time", str(text), zone, int(fold)]:
            return dt.time.fromisoformat(text).replace(tzinfo=zone, fold=fold)
        case ["timedelta", int(days), int(seconds), int(microseconds)]:
            return dt.timedelta(days, seconds, microseconds)
        case ["tzinfo", str() | float() as key]:
            return time_zone(key)
        case ["numpy.scalar", np.ndarray(ndim=0) as array]:
            return array[()]
        case ["scipy.rv_histogram", np.ndarray(ndim=1) as densities, np.ndarray(ndim=1) as edges]:
            return stats.rv_histogram((densities, edges), density=True)
        case ["scipy.rv_discrete", np.ndarray(ndim=1) as points, np.ndarray(ndim=1) as masses]:
            return stats.rv_discrete(values=(points, masses))
        case ["scipy.stats", str(name)]:
            return family(name)
        case ["sklearn.Birch", dict(attributes), list(nodes), list(leaves)]:
            return birch.put_together(attributes, nodes, leaves)
    raise ValueError(f"the format has no {call[0][:40]} with such arguments")
