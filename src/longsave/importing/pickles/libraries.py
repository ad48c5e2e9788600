"""numpy's and pygame's values. Neither library is used here: the loader checks the data, and builds from it."""

from __future__ import annotations

import re
import struct
from typing import TYPE_CHECKING, Any

from longsave.importing.pickles.graph import Call, Entries, Global, Members, as_bytes, attributes_in
from longsave.importing.pickles.standard import base64
from longsave.importing.walk import tagged
from longsave.types.records.access import is_subclass

if TYPE_CHECKING:
    from longsave.importing.pickles.translation import Translation

_PYGAME_VALUES = {"__rect_constructor": "Rect", "__color_constructor": "Color", "__frect_constructor": "FRect"}
_PYGAME_VALUES |= {name: name for name in ("Vector2", "Vector3", "Rect", "FRect", "Color")}
_NUMBERS = {"b1": "?", "i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q"}
_NUMBERS |= {"f2": "e", "f4": "f", "f8": "d"}
_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}
_SCALARS = {"b1": "bool", "f16": "longdouble", "c32": "clongdouble", "M8": "datetime64", "m8": "timedelta64"}
_SCALARS |= {"U": "str", "S": "bytes", "V": "void"}
_IS_ALIGNED = 0x80
_DEEPEST_DTYPE = 32


def translate(into: Translation, call: Call) -> Any:
    """None if it is none of these."""
    if type(call.function) is not Global:
        return None
    library, name = call.function.module.partition(".")[0], call.function.name
    if library == "pygame" and name in _PYGAME_VALUES and not call.is_new:
        return tagged(f"pygame.{_PYGAME_VALUES[name]}", into.listed(call.arguments))
    return _of_numpy(into, name, call) if library == "numpy" else None


def _of_numpy(into: Translation, name: str, call: Call) -> Any:
    match name, call.arguments, call.state:
        case "_reconstruct", (Global("numpy.ndarray"), _, _), (
            1,
            tuple(shape),
            dtype,
            is_fortran,
            bytes() | str() as data,
        ):
            return tagged("numpy.ndarray", _array(into, dtype, shape, "F" if is_fortran else "C", data))
        case "_frombuffer", (data, dtype, tuple(shape), "C" | "F" as order), None:
            readonly = {"readonly": True} if type(data) is bytes else {}
            return tagged("numpy.ndarray", _array(into, dtype, shape, order, data) | readonly)
        case "scalar", (dtype, data), None:
            return _scalar(into, dtype, data)
        case "__generator_ctor", (Call(state=(Entries() as state, seed)),), None:
            return _generator(into, state, seed)
        case "__generator_ctor", (str(), *_), Entries() as state:
            return _generator(into, state, None)
    return None


def _array(into: Translation, dtype: Any, shape: tuple[Any, ...], order: str, data: Any) -> dict[str, Any]:
    return {"dtype": _dtype(into, dtype), "shape": into.listed(shape), "order": order, "data": base64(into, data)}


def _dtype(into: Translation, dtype: Any, depth: int = 0) -> Any:
    into.budget.spend(1024)
    match dtype:
        case Call(Global("numpy.dtype"), (str(code), *_), state=(3 | 4, str(order), *rest)) if depth < _DEEPEST_DTYPE:
            subarray, names, fields, size, _, flags, *metadata = rest
        case _:
            raise ValueError("its dtype is not one that can be saved")
    if subarray is not None:
        return {"base": _dtype(into, subarray[0], depth + 1), "shape": into.listed(subarray[1])}
    if names is None:
        match metadata:
            case [(None | Entries([]), (unit, int(count), *_))] if (unit := as_bytes(unit).decode()) != "generic":
                return f"{order}{code}[{count}{unit}]"
        return order + code
    places = attributes_in(fields) or {}
    described = into.named({"names": list(names), "offsets": [places[name][1] for name in names], "itemsize": size})
    described["formats"] = [_dtype(into, places[name][0], depth + 1) for name in names]
    described["aligned"] = bool(flags & _IS_ALIGNED)
    if any(len(places[name]) > 2 for name in names):
        described["titles"] = into.listed((*places[name], None)[2] for name in names)
    return described


def _scalar(into: Translation, dtype: Any, data: Any) -> Any:
    stored = _array(into, dtype, (), "C", data)
    described = stored["dtype"] if type(stored["dtype"]) is str else "|V0"
    if (parts := re.fullmatch(r"([<>|])([biufcmMSUV])([0-9]{1,9})(\[.*\])?", described)) is None:
        raise ValueError("its dtype is not one that can be saved")
    order, kind, size, _ = parts.groups()
    name = _SCALARS.get(kind + size) or _SCALARS.get(kind) or f"{_KINDS[kind]}{int(size) * 8}"
    if kind + size in _NUMBERS:
        (stored,) = struct.unpack(order.replace("|", "<") + _NUMBERS[kind + size], as_bytes(data))
    return tagged(f"numpy.{name}", stored)


def _generator(into: Translation, state: Entries, seed: Any) -> Any:
    match seed:
        case Call(state=(entropy, spawned, _, pool_size, key)):
            names = ("entropy", "spawn_key", "pool_size", "n_children_spawned")
            seed = Entries(list(zip(names, (entropy, key, pool_size, spawned), strict=True)))
        case _:
            seed = None
    return tagged("numpy.Generator", into.mapping([*state.pairs, ("seed", seed)]))


def pygame_fields(cls: type, attributes: dict[str, Any]) -> dict[str, Any]:
    """What a save stores in place of the private attributes of a sprite or a group."""
    if is_subclass(cls, "pygame.sprite", "Sprite"):
        public = {name: attributes.pop(f"_Sprite__{name}", None) for name in ("image", "rect")}
        groups = _members(attributes.pop("_Sprite__g", None))
        return {**{name: held for name, held in public.items() if held is not None}, "$groups": groups}
    if not is_subclass(cls, "pygame.sprite", "AbstractGroup"):
        return {}
    single = attributes.pop("_GroupSingle__sprite", None)
    sprites = [single] if single is not None else _members(attributes.get("_spritelist", attributes.get("spritedict")))
    if type(layers := attributes.get("_spritelayers")) is not Entries:
        return {"$sprites": sprites}
    by_sprite = {id(sprite): layer for sprite, layer in layers.pairs}
    return {"$sprites": sprites, "$layers": [by_sprite[id(sprite)] for sprite in sprites]}


def _members(collection: Any) -> list[Any]:
    match collection:
        case Entries(pairs):
            return [key for key, _ in pairs]
        case Members(items) | (list() as items):
            return list(items)
    return []
