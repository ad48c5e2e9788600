"""The standard library's everyday values, from the calls that each version of Python pickles them as."""

from __future__ import annotations

import datetime
import struct
from binascii import b2a_base64
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, Any
from uuid import UUID

from longsave.data.plain import FACTORY, ITEMS, MAX_DIGITS, MAXLEN, VALUE, too_many_digits
from longsave.importing.pickles.graph import Call, Entries, Global, Members, Unsupported, as_bytes, attributes_in
from longsave.importing.walk import tagged
from longsave.types.base import Leaf
from longsave.types.listing.built_ins import built_in
from longsave.types.records.access import class_attribute

if TYPE_CHECKING:
    from longsave.importing.pickles.translation import Translation

_PATHS = {"PosixPath": PurePosixPath, "WindowsPath": PureWindowsPath, "Path": PurePosixPath}
_PURE_PATHS = {"PurePosixPath": PurePosixPath, "PureWindowsPath": PureWindowsPath}


def base64(into: Translation, raw: Any) -> str:
    into.budget.spend(2 * len(raw := as_bytes(raw)))
    return b2a_base64(raw, newline=False).decode()


def translate(into: Translation, call: Call) -> Any:
    module, name = call.function.module.replace("._local", ""), call.function.name
    match module:
        case "builtins":
            return _of_builtins(into, name, call)
        case "collections":
            return _of_collections(into, name, call)
        case "datetime" | "decimal" | "fractions" | "uuid" | "pathlib":
            into.budget.spend(sum(len(each) for each in call.arguments if type(each) is str))
            return _scalar(module, name, call)
    match f"{module}.{name}", call.arguments, call.state:
        case "re._compile", (pattern, int(flags)), None:
            return tagged("re.Pattern", {"pattern": _text_or_bytes(into, pattern), "flags": flags})
        case "random.Random", (), (3, tuple(words), float() | None as gauss):
            return tagged("random.Random", {"state": base64(into, struct.pack("<625I", *words)), "gauss": gauss})
        case "functools.partial", _, (
            function,
            tuple(arguments),
            Entries() | None as keywords,
            Entries() | None as own,
        ):
            stored = into.named({"function": function})
            stored["arguments"] = into.listed(arguments)
            for key, entries in (("keywords", keywords), ("attributes", own)):
                stored[key] = list(map(into.listed, entries.pairs if entries else ()))
            return tagged("functools.partial", stored)
    return None


def _text_or_bytes(into: Translation, value: Any) -> Any:
    return value if type(value) is str else tagged("bytes", base64(into, value))


def _of_builtins(into: Translation, name: str, call: Call) -> Any:
    match name, call.arguments:
        case "object", ():
            return tagged("object", {VALUE: None})
        case "type", (None,):
            return tagged("type", "NoneType")
        case "complex", (float() | int(), float() | int()):
            return leaf("complex", complex(*call.arguments))
        case "range" | "slice", (_, _, _):
            return tagged(name, into.listed(call.arguments))
        case "bytearray", (str(text), "latin-1"):
            return tagged("bytearray", {VALUE: base64(into, text.encode("latin-1"))})
        case "bytearray", () | (_,):
            return tagged("bytearray", {VALUE: base64(into, call.arguments[0] if call.arguments else b"")})
        case "list" | "tuple" | "set" | "frozenset", () | (list() | tuple() | Members(),):
            items = into.listed([*_items_of(call.arguments), *call.items])
            return items if name == "list" else tagged(name, items)
        case "dict", () | (_,):
            return into.mapping(_pairs_of(call))
        case "getattr", (Call(Global() as cls) as owner, str(method)):
            known = into.names.class_of(cls)
            function = into.names.stored_function(known and class_attribute(known.cls, method))
            function = function or f"{cls.name.rpartition('.')[2]}.{method}"
            stored = into.named({"self": owner})
            stored["function"] = tagged("function", function)
            return tagged("method", stored)
    return None


def _items_of(arguments: tuple[Any, ...]) -> Any:
    given = arguments[0] if arguments else ()
    return given.items if type(given) is Members else given


def _pairs_of(call: Call) -> list[tuple[Any, Any]]:
    match call.arguments:
        case (Entries(pairs),):
            return [*pairs, *call.entries]
        case (list() | tuple() as pairs,):
            return [*((key, value) for key, value in pairs), *call.entries]
        case ():
            return call.entries
    raise TypeError("its arguments are not a dict's")


def _of_collections(into: Translation, name: str, call: Call) -> Any:
    match name, call.arguments:
        case "OrderedDict" | "Counter", _:
            node = into.mapping(_pairs_of(call))
            if attributes_in(call.state) != {}:
                node = {ITEMS: node}
                into.put(node, "$attributes", call.state)
            return tagged(f"collections.{name}", node)
        case "deque", () | (list() | tuple(),) | (list() | tuple(), int() | None):
            items, bound = into.listed([*_items_of(call.arguments), *call.items]), (*call.arguments, None, None)[1]
            return tagged("collections.deque", items if bound is None else {MAXLEN: bound, ITEMS: items})
        case "defaultdict", () | (_,):
            entries, factory = into.mapping(call.entries), next(iter(call.arguments), None)
            known = into.names.class_of(factory) if type(factory) is Global else None
            if factory is None or known is not None:
                entries[FACTORY] = known and known.tag
                return tagged("collections.defaultdict", entries)
            node = {ITEMS: entries}
            into.put(node, FACTORY, factory)
            return tagged("collections.defaultdict", node)
    return None


def leaf(name: str, value: Any) -> dict[str, Any]:
    codec = built_in(name, type(value), True)
    assert isinstance(codec, Leaf)
    return tagged(name, codec.dump([value])[0])


def _scalar(module: str, name: str, call: Call) -> Any:
    value: Any
    match name, call.arguments:
        case "datetime" | "time", (packed, *zone) if module == "datetime" and len(zone) < 2:
            value = getattr(datetime, name)(as_bytes(packed), *map(time_zone, zone))
            value.replace()  # Only this checks the packed fields.
        case "date", (packed,):
            value = datetime.date(as_bytes(packed)).replace()  # type: ignore[call-arg, arg-type]
        case "timedelta", (int(), int(), int()):
            value = datetime.timedelta(*call.arguments)
        case "Decimal", (str(text),):
            value = Decimal(text)
        case "Fraction", (str(text),):
            return tagged("fractions.Fraction", text)
        case "Fraction", (int(), int()):
            if max(each.bit_length() for each in call.arguments) > MAX_DIGITS * 3:
                raise too_many_digits()
            value = Fraction(*call.arguments)
        case "UUID", () if type(number := (attributes_in(call.state) or {}).get("int")) is int:
            value = UUID(int=number)
        case _ if module == "pathlib" and name in _PATHS | _PURE_PATHS:
            text = (_PATHS | _PURE_PATHS)[name](*call.arguments).as_posix()
            return tagged(f"pathlib.{name if name in _PURE_PATHS else 'Path'}", text)
        case _:
            return None
    return leaf(f"{type(value).__module__}.{name}", value)


def time_zone(zone: Any) -> datetime.tzinfo | None:
    match zone:
        case None:
            return None
        case Call(
            Global("datetime.timezone"), (Call(Global("datetime.timedelta"), (int(), int(), int()) as span), *name)
        ):
            return datetime.timezone(datetime.timedelta(*span), *name)
        case Call(Global("zoneinfo.ZoneInfo._unpickle"), (str(key), _)):
            from zoneinfo import ZoneInfo

            try:
                return ZoneInfo(key)
            except OSError as error:
                raise LookupError(key) from error
        case Call(Global("pytz._UTC" | "dateutil.tz.tz.tzutc" | "dateutil.tz.tzutc")):
            return datetime.UTC
    raise Unsupported("a time zone that is neither a datetime.timezone nor a ZoneInfo")
