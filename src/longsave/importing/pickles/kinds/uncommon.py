"""The standard library's iterators, buffers, annotations and small values."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any

from longsave.data.plain import PICKLED, TYPE, VALUE, escape
from longsave.importing.pickles.graph import Call, Entries, Global, as_bytes, attributes_in
from longsave.importing.pickles.kinds.standard import base64, leaf, time_zone
from longsave.importing.walk import tagged
from longsave.types.records.protocol import ARGUMENTS, BY_FIELDS

if TYPE_CHECKING:
    from longsave.importing.pickles.translation import Translation

CONSTANTS = {"builtins.Ellipsis": "types.EllipsisType", "builtins.NotImplemented": "types.NotImplementedType"}

# The sizes of the items in array's machine formats. Those from 2 on come in pairs: little-endian, then big-endian.
_ITEM_SIZES = (1, 1, 2, 2, 2, 2, 4, 4, 4, 4, 8, 8, 8, 8, 4, 4, 8, 8)
_TEXT_FORMATS = {18: "utf-16-le", 19: "utf-16-be", 20: "utf-32-le", 21: "utf-32-be"}


def translate(into: Translation, call: Call) -> Any:
    path = call.function.path
    match path, call.arguments, call.state:
        case "itertools.count", (start, *step), None:
            return tagged(path, into.listed([start, *(step or [1])]))
        case "itertools.repeat", (item, *times), None:
            return tagged(path, into.listed([item, *(times or [None])]))
        case "itertools.cycle", (Call(Global("builtins.iter"), (items,), state=position),), (list(seen), is_replaying):
            coming = _items(items)[position or 0 :]
            return tagged(path, into.listed([*coming, *seen[: len(seen) - len(coming) if is_replaying else None]]))
        case "builtins.iter", (list() | tuple() | Call(Global("builtins.range")) as items,), int() | None as position:
            kind = "range" if type(items) is Call else type(items).__name__
            return tagged(f"builtins.{kind}_iterator", into.listed([items, position or 0]))
        case "array.array", (str(code), list(items)), _:
            return _typed_array(into, code, items)
        case "array._array_reconstructor", (Global() as cls, str(code), int(layout), data), _:
            return _of_class(into, cls, _packed_array(into, code, layout, as_bytes(data)), call)
        case "_io.StringIO", (), (text, newline, position, own):
            return tagged(
                "io.StringIO", into.named({"text": text, "newline": newline, "position": position, "attributes": own})
            )
        case "_io.BytesIO", (), (data, position, own):
            return tagged("io.BytesIO", into.named({"data": data, "position": position, "attributes": own}))
        case "datetime.timezone", (_, *name), None:
            zone = time_zone(call)
            return tagged(path, [leaf("datetime.timedelta", zone and zone.utcoffset(None))[VALUE], *(name or [None])])
        case "zoneinfo.ZoneInfo._unpickle", (str(key), _), None:
            return tagged("zoneinfo.ZoneInfo", key)
        case "time.struct_time", (tuple(parts), Entries() as more), None:
            return tagged(path, into.listed([*parts, *map((more.by_name() or {}).get, ("tm_zone", "tm_gmtoff"))]))
        case "statistics.NormalDist", (), tuple(parts):
            return tagged(path, into.listed(parts))
        case "operator.itemgetter", keys, None:
            return tagged(path, into.listed(keys))
        case "logging.getLogger", () | (str(),), None:
            return tagged("logging.Logger", *call.arguments) if call.arguments else tagged("logging.RootLogger", None)
        case _, (str() | int() as address,), None if path.startswith("ipaddress.IPv"):
            return tagged(path, address if isinstance(address, str) else ".".join(map(str, address.to_bytes(4))))
        case "types.GenericAlias", (origin, tuple(arguments)), None:
            return tagged(path, into.listed([origin, *arguments]))
        case "_operator.getitem" | "operator.getitem", (Global("typing.Union"), tuple(members)), None:
            return tagged("types.UnionType", into.listed(members))
        case "_operator.getitem" | "operator.getitem", (Global() as origin, given), None:
            return tagged("typing.GenericAlias", into.listed([origin, *(given if type(given) is tuple else [given])]))
        case "_functools.reduce" | "functools.reduce", (Global(name="or_"), tuple(members)), None:
            return tagged("types.UnionType", into.listed(members))
    return None


def _items(sequence: Any) -> Any:
    match sequence:
        case list() | tuple() | str():
            return sequence
        case Call(Global("builtins.range"), (int(start), int(stop), int(step))) if (
            len(range(start, stop, step)) < 1 << 20
        ):
            return range(start, stop, step)
    raise TypeError("it does not go over a sequence")


def _stored_array(into: Translation, code: str, size: int, data: bytes) -> dict[str, Any]:
    return tagged("array.array", {"typecode": code, "itemsize": size, "data": base64(into, data)})


def _typed_array(into: Translation, code: str, items: list[Any]) -> dict[str, Any]:
    if code in ("u", "w"):
        into.budget.spend(4 * sum(map(len, items)))
        return _stored_array(into, code, 4, "".join(items).encode("utf-32-le", "surrogatepass"))
    layout = {"l": "q", "L": "Q"}.get(code, code[:1])
    return _stored_array(into, code, struct.calcsize(f"<{layout}"), struct.pack(f"<{len(items)}{layout}", *items))


def _packed_array(into: Translation, code: str, layout: int, data: bytes) -> dict[str, Any]:
    if layout in _TEXT_FORMATS:
        return _typed_array(into, code, [data.decode(_TEXT_FORMATS[layout], "surrogatepass")])
    size = _ITEM_SIZES[layout]
    if layout > 1 and layout % 2:
        data = b"".join(data[start : start + size][::-1] for start in range(0, len(data), size))
    return _stored_array(into, code, size, data)


def _of_class(into: Translation, cls: Global, node: dict[str, Any], call: Call) -> dict[str, Any]:
    if cls.path == "array.array":
        return node
    known = into.names.class_of(cls)
    record = into.named({escape(name): value for name, value in (attributes_in(call.state) or {}).items()})
    record.update({TYPE: cls.name if known is None else known.tag, PICKLED: BY_FIELDS, ARGUMENTS: [node]})
    return record
