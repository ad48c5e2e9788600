"""Small values of the standard library."""

from __future__ import annotations

import gc
import re
import sys
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from longsave.types.adapters.catalog import Known, converted
from longsave.types.base import Invalid, brief

_ZONE_KEY = r"[A-Za-z0-9_+-]+(/[A-Za-z0-9_+-]+)*"
_LONGEST_LOGGER_NAME = 500  # Each dotted prefix of a name becomes an entry in logging's table.
_ADDRESSES = [f"ipaddress.IPv{version}{kind}" for version in "46" for kind in ("Address", "Network", "Interface")]


class StoredPartial(NamedTuple):
    function: Any
    arguments: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...] = ()
    attributes: tuple[tuple[str, Any], ...] = ()


def _partial_to_data(call: Any) -> StoredPartial:
    return StoredPartial(call.func, call.args, tuple(call.keywords.items()), tuple(vars(call).items()))


def _partial_from_data(cls: Any, stored: StoredPartial) -> Any:
    if not callable(stored.function):
        raise Invalid("the function of a partial cannot be called.")
    call = cls(stored.function, *stored.arguments, **dict(stored.keywords))
    vars(call).update(stored.attributes)
    return call


def _from_parts(cls: Any, parts: Any) -> Any:
    return cls(*parts)


def _read_only_view(cls: Any, stored: tuple[Any]) -> Any:
    if not isinstance(stored[0], Mapping):
        raise Invalid(f"a mappingproxy shows a mapping, not a {type(stored[0]).__name__}.")
    return cls(*stored)


def _offset_and_name(zone: Any) -> tuple[timedelta, str | None]:
    offset, *name = zone.__getinitargs__()
    return offset, name[0] if name else None


def zone_key(key: Any) -> str:
    if not isinstance(key, str) or not re.fullmatch(_ZONE_KEY, key):
        raise Invalid(f"{brief(key)} is not the name of a time zone.", "Use a fixed offset, or a ZoneInfo by name.")
    return key


def _logger_name(name: str) -> str:
    if len(name) > _LONGEST_LOGGER_NAME:
        raise Invalid(f"the name of a logger has more than {_LONGEST_LOGGER_NAME} characters.")
    return name


def _constant(value: Any) -> Known:
    return converted(None, lambda _: None, lambda cls, _: value, identity=False, size=0)


KNOWN: dict[str, Known] = {
    "functools.partial": converted(
        StoredPartial, _partial_to_data, _partial_from_data, is_shallow=True, reaches_further=True
    ),
    "range": converted(tuple[int, int, int], lambda span: (span.start, span.stop, span.step), _from_parts),
    "slice": converted(
        tuple[Any, Any, Any], lambda span: (span.start, span.stop, span.step), _from_parts, is_shallow=True
    ),
    "types.EllipsisType": _constant(Ellipsis),
    "types.NotImplementedType": _constant(NotImplemented),
    "types.MappingProxyType": converted(
        tuple[Any], lambda view: tuple(gc.get_referents(view)), _read_only_view, is_shallow=True, identity=True
    ),
    # Not attrgetter or methodcaller, with which a save would choose what is looked up or called.
    "operator.itemgetter": converted(
        tuple[Any, ...], lambda getter: getter.__reduce__()[1], _from_parts, is_shallow=True, reaches_further=True
    ),
    "datetime.timezone": converted(
        tuple[timedelta, str | None],
        _offset_and_name,
        lambda cls, stored: cls(stored[0]) if stored[1] is None else cls(*stored),
    ),
    "zoneinfo.ZoneInfo": converted(str, lambda zone: zone_key(zone.key), lambda cls, key: cls(zone_key(key))),
    "time.struct_time": converted(
        tuple[int | float | str | None, ...],
        lambda moment: (*moment, moment.tm_zone, moment.tm_gmtoff),
        lambda cls, parts: cls(parts),
    ),
    "statistics.NormalDist": converted(tuple[float, float], lambda curve: (curve.mean, curve.stdev), _from_parts),
    "logging.Logger": converted(
        str,
        lambda logger: _logger_name(logger.name),
        lambda cls, name: sys.modules["logging"].getLogger(_logger_name(name)),
    ),
    "logging.RootLogger": converted(None, lambda _: None, lambda cls, _: sys.modules["logging"].root),
    **dict.fromkeys(_ADDRESSES, converted(str, str, lambda cls, text: cls(text))),
}
