"""pandas' scalars, dtypes, arrays and indexes, through its public constructors. It is imported only where needed.

A file never gives a Series or a DataFrame. Their labels act as attributes, and their `transform`, which a pipeline
would call on one that stood as a step, runs any method that its argument names.
"""

import datetime as dt
import re
from typing import Any

import numpy as np

from .fitted import require
from .objects import UnsavableError
from .time_zones import time_zone, zone_key

# Such as Int64 and period[Q-DEC]. It has no room for a time zone, which pandas may take as a path.
_DTYPE_NAME = re.compile(r"\w+(\[[\w-]+\])?", re.ASCII)
# The classes of dtypes that select columns, but for those whose constructor would take a time zone.
_DTYPE_CLASS = re.compile(r"(Categorical|String|Boolean|U?Int\d+|Float\d+)Dtype")
_OFFSET = re.compile(r"[+-]\d\d:\d\d")
_UNITS = "s", "ms", "us", "ns"


def is_pandas(value: Any) -> bool:
    if isinstance(value, type):
        return value.__module__.startswith("pandas") and bool(_DTYPE_CLASS.fullmatch(value.__name__))
    return type(value).__module__.partition(".")[0] == "pandas"


def taken_apart(value: Any) -> list[Any] | None:
    """None for a Series or a DataFrame, which is saved as a plain array."""
    import pandas as pd

    match value:
        case _ if value is pd.NA:
            return ["pandas.NA"]
        case _ if value is pd.NaT:
            return ["pandas.NaT"]
        case type():
            return ["pandas.class", value.__name__]
        case pd.Timestamp():
            return ["pandas.Timestamp", value.asm8.view(np.int64), value.unit, value.tz and zone_key(value.tz)]
        case pd.Timedelta():
            return ["pandas.Timedelta", value.asm8.view(np.int64), value.unit]
        case pd.Period():
            return ["pandas.Period", value.ordinal, value.freqstr]
        case pd.Interval():
            return ["pandas.Interval", value.left, value.right, value.closed]
        case pd.CategoricalDtype():
            return ["pandas.CategoricalDtype", value.categories, value.ordered]
        case pd.DatetimeTZDtype():
            return ["pandas.DatetimeTZDtype", value.unit, zone_key(value.tz)]
        case pd.IntervalDtype():
            return ["pandas.IntervalDtype", _example(value.subtype), value.closed]
        case pd.SparseDtype():
            return ["pandas.SparseDtype", _example(value.subtype), value.fill_value]
        case pd.ArrowDtype():
            return ["pandas.ArrowDtype", *_arrow_arguments(value.pyarrow_dtype)]
        case pd.StringDtype() if value.na_value is pd.NA:
            return ["pandas.dtype", f"string[{value.storage}]"]
        case pd.api.extensions.ExtensionDtype() if _DTYPE_NAME.fullmatch(str(value)):
            return ["pandas.dtype", str(value)]
        case pd.Categorical():
            return ["pandas.Categorical", value.codes, value.dtype]
        case pd.api.extensions.ExtensionArray():
            return ["pandas.array", np.asarray(value, object), _example(value.dtype)]
        case pd.MultiIndex():
            return ["pandas.MultiIndex", [value.get_level_values(level) for level in range(value.nlevels)]]
        case pd.Index():
            return ["pandas.Index", value.to_numpy() if isinstance(value.dtype, np.dtype) else value.array, value.name]
        case pd.Series() | pd.DataFrame():
            return None
    raise UnsavableError.of([f"{type(value).__name__} (from pandas)"])


def put_together(call: list[Any]) -> Any:
    try:
        import pandas as pd
    except ImportError as error:
        raise ImportError(f"its {call[0][:40]} needs pandas, which is not installed") from error

    match call:
        case ["pandas.NA"]:
            return pd.NA
        case ["pandas.NaT"]:
            return pd.NaT
        case ["pandas.class", str(name)] if _DTYPE_CLASS.fullmatch(name):
            return getattr(pd, name)
        case ["pandas.Timestamp", int(ticks), unit, None | str() | float() as zone] if unit in _UNITS:
            moment = pd.Timestamp(np.datetime64(ticks, unit))
            return moment if zone is None else moment.tz_localize(dt.UTC).tz_convert(_zone(zone))
        case ["pandas.Timedelta", int(ticks), unit] if unit in _UNITS:
            return pd.Timedelta(np.timedelta64(ticks, unit))
        case ["pandas.Period", int(ordinal), str(frequency)]:
            return pd.Period(ordinal=ordinal, freq=frequency)
        case ["pandas.Interval", left, right, str(closed)]:
            return pd.Interval(left, right, closed)
        case ["pandas.CategoricalDtype", None | pd.Index() as categories, None | bool() as ordered]:
            return pd.CategoricalDtype(categories, ordered)
        case ["pandas.DatetimeTZDtype", str(unit), str() | float() as zone]:
            return pd.DatetimeTZDtype(unit, _zone(zone))
        case ["pandas.IntervalDtype", example, None | str() as closed]:
            return pd.IntervalDtype(None if example is None else _dtype(example), closed)
        case ["pandas.SparseDtype", example, fill_value]:
            return pd.SparseDtype(_dtype(example), fill_value)
        case ["pandas.ArrowDtype", *arguments]:
            return pd.ArrowDtype(_arrow_type(arguments))
        case ["pandas.dtype", str(name)] if _DTYPE_NAME.fullmatch(name) and not name.startswith("Sparse"):
            dtype = pd.api.types.pandas_dtype(name)
            # Before its version 3, pandas has no dtype "str", and keeps text as objects.
            return np.empty(0, object) if name == "str" and isinstance(dtype, np.dtype) else dtype
        case ["pandas.Categorical", np.ndarray(ndim=1) as codes, pd.CategoricalDtype() as dtype]:
            return pd.Categorical.from_codes(codes, dtype=dtype)
        case ["pandas.array", np.ndarray(ndim=1) as items, example]:
            return pd.array(items, _dtype(example))
        case ["pandas.MultiIndex", list(levels)] if all(isinstance(level, pd.Index) for level in levels):
            return pd.MultiIndex.from_arrays(levels)
        case ["pandas.Index", np.ndarray(ndim=1) | pd.api.extensions.ExtensionArray() as items, name]:
            # pandas would otherwise infer a narrower dtype for objects.
            return pd.Index(items, object if items.dtype == object else None, name=name, tupleize_cols=False)
    raise ValueError(f"the format has no {call[0][:40]} with such arguments")


def _arrow_arguments(kind: Any) -> list[Any]:
    import pyarrow as pa

    if pa.types.is_timestamp(kind) and kind.tz:
        return ["timestamp", kind.unit, kind.tz]
    if pa.types.is_decimal128(kind):
        return ["decimal128", kind.precision, kind.scale]
    return [str(kind)]


def _arrow_type(arguments: list[Any]) -> Any:
    import pyarrow as pa

    match arguments:
        case ["timestamp", str(unit), str(zone)] if _OFFSET.fullmatch(zone) or time_zone(zone):
            return pa.timestamp(unit, zone)
        case ["decimal128", int(precision), int(scale)]:
            return pa.decimal128(precision, scale)
        case [str(name)]:
            return pa.type_for_alias(name)
    raise ValueError("a type of Arrow's is damaged")


def _zone(key: str | float) -> str | dt.tzinfo:
    """A name is checked and left to pandas, whose zones compare equal only to those of the library that it prefers."""
    zone = time_zone(key)
    return key if isinstance(key, str) else zone


def _example(dtype: Any) -> Any:
    """A dtype of pandas as it is, and one of NumPy as an empty array, which the format has a form for."""
    if type(dtype).__name__ == "NumpyEADtype":
        dtype = getattr(dtype, "numpy_dtype", dtype)
    return np.empty(0, dtype) if isinstance(dtype, np.dtype) else dtype


def _dtype(example: Any) -> Any:
    """The reverse of `_example`. Text of a fixed width is refused, since each item would take that width."""
    import pandas as pd

    if isinstance(example, np.ndarray) and example.dtype.kind in "biufMmO":
        return example.dtype
    require(isinstance(example, pd.api.extensions.ExtensionDtype), "a dtype is not one that pandas uses")
    return example
