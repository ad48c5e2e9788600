"""Moments, spans, offsets and missing values."""

from __future__ import annotations

import sys
from datetime import tzinfo
from typing import Annotated, Any, Literal, NamedTuple

from longsave.types.adapters.catalog import Known, converted
from longsave.types.adapters.standard.values import zone_key
from longsave.types.base import Invalid, brief
from longsave.types.markers import AllowNaN

Unit = Literal["s", "ms", "us", "ns"]
Zone = tzinfo | str | None
Closed = Literal["left", "right", "both", "neither"]

_OFFSETS = (
    "Nano Micro Milli Second Minute Hour Day Week WeekOfMonth LastWeekOfMonth MonthBegin MonthEnd SemiMonthBegin "
    "SemiMonthEnd QuarterBegin QuarterEnd HalfYearBegin HalfYearEnd YearBegin YearEnd BusinessDay BusinessHour "
    "BusinessMonthBegin BusinessMonthEnd BQuarterBegin BQuarterEnd BHalfYearBegin BHalfYearEnd BYearBegin BYearEnd "
    "CustomBusinessDay CustomBusinessHour CustomBusinessMonthBegin CustomBusinessMonthEnd FY5253 FY5253Quarter Easter "
    "DateOffset"
)


class StoredTimestamp(NamedTuple):
    """`ticks` count from the start of 1970, in UTC if there is a `zone`."""

    ticks: int
    unit: Unit
    zone: Zone


class StoredOffset(NamedTuple):
    n: int
    normalize: bool
    keywords: dict[str, Any]


def zone_to_data(zone: Any) -> Any:
    """Before version 3, pandas takes a zone's name to mean pytz's class."""
    return zone.zone if type(zone).__module__.startswith("pytz") and zone.zone else zone


def zone_from_data(zone: Any) -> Any:
    if isinstance(zone, str) and zone_key(zone).startswith("dateutil/"):  # pandas would open the rest as a file.
        raise Invalid(f"{brief(zone)} is not the name of a time zone.")
    return zone


def _ticks(value: Any) -> int:
    return int(value.asm8.view("i8"))


def _timestamp_from_data(cls: Any, stored: StoredTimestamp) -> Any:
    moment = cls(sys.modules["numpy"].datetime64(stored.ticks, stored.unit))
    return moment if stored.zone is None else moment.tz_localize("UTC").tz_convert(zone_from_data(stored.zone))


def _offset_to_data(offset: Any) -> StoredOffset:
    # The calendar is made from the holidays and the week's mask.
    return StoredOffset(
        offset.n, offset.normalize, {key: held for key, held in offset.kwds.items() if key != "calendar"}
    )


def _offset_from_data(cls: Any, stored: StoredOffset) -> Any:
    if "calendar" in stored.keywords or any(isinstance(held, range) for held in stored.keywords.values()):
        raise Invalid(f"{brief(stored.keywords)} are not the settings of a {cls.__name__}.")
    return cls(stored.n, stored.normalize, **stored.keywords)


def _missing(name: str) -> Known:
    return converted(
        None,
        lambda _: None,
        lambda cls, _: getattr(sys.modules["pandas"], name),
        identity=False,
        find=lambda pandas: type(getattr(pandas, name)),
    )


KNOWN: dict[str, Known] = {
    "pandas.NA": _missing("NA"),
    "pandas.NaT": _missing("NaT"),
    "pandas.Timestamp": converted(
        StoredTimestamp,
        lambda moment: StoredTimestamp(_ticks(moment), moment.unit, zone_to_data(moment.tz)),
        _timestamp_from_data,
    ),
    "pandas.Timedelta": converted(
        tuple[int, Unit],
        lambda span: (_ticks(span), span.unit),
        lambda cls, stored: cls(sys.modules["numpy"].timedelta64(*stored)),
    ),
    "pandas.Period": converted(
        tuple[int, str],
        lambda period: (period.ordinal, period.freqstr),
        lambda cls, stored: cls(ordinal=stored[0], freq=stored[1]),
    ),
    "pandas.Interval": converted(
        Annotated[tuple[Any, Any, Closed], AllowNaN],
        lambda interval: (interval.left, interval.right, interval.closed),
        lambda cls, stored: cls(*stored),
    ),
    **dict.fromkeys(
        (f"pandas.{name}" for name in _OFFSETS.split()),
        converted(StoredOffset, _offset_to_data, _offset_from_data, module="pandas.tseries.offsets"),
    ),
}
