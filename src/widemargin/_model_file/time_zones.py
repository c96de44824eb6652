"""A time zone of any library as its name in the IANA database, or as a fixed offset in seconds."""

import datetime as dt
import re
from zoneinfo import ZoneInfo

from .fitted import require
from .objects import UnsavableError

_NAME = re.compile(r"[\w+-]+(/[\w+-]+)*", re.ASCII)  # which cannot lead out of the database


def zone_key(zone: dt.tzinfo) -> str | float:
    # Where zoneinfo, pytz and dateutil keep the name.
    name = getattr(zone, "key", None) or getattr(zone, "zone", None) or getattr(zone, "_filename", "")
    name = name.rpartition("zoneinfo/")[2]
    if _NAME.fullmatch(name):
        return name
    offset = zone.utcoffset(None)
    if offset is None:
        raise UnsavableError(f"the time zone {zone!r} has neither a name nor a fixed offset")
    return offset.total_seconds()


def time_zone(key: str | float) -> dt.tzinfo:
    if not isinstance(key, str):
        return dt.timezone(dt.timedelta(seconds=key))
    require(_NAME.fullmatch(key), f"{key[:40]!r} is not the name of a time zone")
    try:
        return ZoneInfo(key)
    except (KeyError, OSError):
        raise ValueError(f"the time zone {key[:40]!r} is not installed") from None
