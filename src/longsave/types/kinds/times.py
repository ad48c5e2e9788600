"""Dates, times and time spans, spelled so that .NET reads them too."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from typing import Any
from urllib.parse import quote, unquote

from longsave.types.base import Invalid, Leaf, brief
from longsave.types.context import current
from longsave.types.kinds.scalars import Text

_FOLD = "[fold]"
_ZONED = r"([^\[\]]+)(?:\[(?!fold\])([A-Za-z0-9_+-]+(?:/[A-Za-z0-9_+-]+)*|=[^\[\]]*)\])?(\[fold\])?"
_FRACTION = re.compile(r":[0-9]{2}:[0-9]{2}[.,]|[0-9]{6}[.,]")
_SPAN = r"(-)?(?:([0-9]{1,9})\.)?([0-9]{2}):([0-9]{2}):([0-9]{2})(?:\.([0-9]{1,7}))?"


def _write_moment(value: datetime | time) -> str:
    text = value.isoformat() if value.tzinfo is None else _write_zoned(value, value.tzinfo)
    return text + _FOLD if value.fold else text


def _write_zoned(value: datetime | time, zone: tzinfo) -> str:
    key = getattr(zone, "key", None) if type(zone).__name__ == "ZoneInfo" else None
    with suppress(Exception):  # From a zone of the game's own that has no fixed offset.
        if key is not None and re.fullmatch(_ZONED, text := f"{value.isoformat()}[{key}]"):
            return text
        offset = zone.utcoffset(None)
        # Python reads an offset of less than a second as none.
        if offset is not None and offset == value.utcoffset() and not 0 < abs(offset.total_seconds()) < 1:
            return value.isoformat() + _name_of(zone, offset)
    raise Invalid(f"the time zone {brief(zone)} cannot be saved. Use a fixed offset, or a zoneinfo.ZoneInfo by name.")


def _name_of(zone: tzinfo, offset: timedelta) -> str:
    name, context = zone.tzname(None), current()
    if name in (None, timezone(offset).tzname(None)) or context.for_digest:
        return ""
    context.require_format_2()
    return f"[={quote(str(name), safe=' +-:')}]"


def _from_iso(cls: type[datetime] | type[time], text: str) -> Any:
    value = cls.fromisoformat(text)
    if value.microsecond and not _FRACTION.search(text):  # Python takes 03.04 for 40 ms past three.
        raise ValueError(text)
    return value


def _read_moment(cls: type[datetime] | type[time], text: str) -> Any:
    if not text.endswith("]"):
        return _from_iso(cls, text)
    parts = re.fullmatch(_ZONED, text)
    if parts is None:
        raise ValueError(text)
    value = _from_iso(cls, parts[1]).replace(fold=int(parts[3] is not None))
    if parts[2] is None:
        return value
    if parts[2].startswith("="):
        if (offset := value.utcoffset()) is None:
            raise ValueError(text)
        return value.replace(tzinfo=timezone(offset, unquote(parts[2][1:])))
    from zoneinfo import ZoneInfo

    try:
        return value.replace(tzinfo=ZoneInfo(parts[2]))
    except (LookupError, OSError) as error:
        raise Invalid(f"this system has no time zone {parts[2]!r}. Install the tzdata package.") from error


def _write_span(value: timedelta) -> str:
    size = abs(value)
    minutes, seconds = divmod(size.seconds, 60)
    sign = "-" if value.days < 0 else ""
    days = f"{size.days}." if size.days else ""
    fraction = f".{size.microseconds:06}0" if size.microseconds else ""
    return f"{sign}{days}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{fraction}"


def _read_span(text: str) -> timedelta:
    parts = re.fullmatch(_SPAN, text)
    if parts is None:
        raise ValueError(text)
    days, hours, minutes, seconds = (int(part or 0) for part in parts.group(2, 3, 4, 5))
    microseconds = int((parts[6] or "").ljust(6, "0")[:6])
    size = timedelta(days, seconds, microseconds, minutes=minutes, hours=hours)
    return -size if parts[1] else size


TIME_CODECS: list[Leaf] = [
    Text("datetime.datetime", datetime, _write_moment, lambda text: _read_moment(datetime, text), keyable=True),
    Text("datetime.time", time, _write_moment, lambda text: _read_moment(time, text), keyable=True),
    Text("datetime.date", date, date.isoformat, date.fromisoformat, keyable=True),
    Text("datetime.timedelta", timedelta, _write_span, _read_span, keyable=True),
]
