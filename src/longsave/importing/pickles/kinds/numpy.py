"""numpy's values. numpy is not used here: the loader checks the data, and builds from it."""

from __future__ import annotations

import math
import re
import struct
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from longsave.data.plain import PICKLED, TYPE
from longsave.importing.pickles.graph import Call, Entries, Global, Unsupported, as_bytes, attributes_in
from longsave.importing.pickles.kinds.standard import base64
from longsave.importing.walk import tagged
from longsave.types.records.protocol import ARGUMENTS, BY_FIELDS

if TYPE_CHECKING:
    from longsave.importing.pickles.translation import Translation

_NUMBERS = {"b1": "?", "i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q"}
_NUMBERS |= {"f2": "e", "f4": "f", "f8": "d"}
_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}
_SCALARS = {"b1": "bool", "f16": "longdouble", "c32": "clongdouble", "M8": "datetime64", "m8": "timedelta64"}
_SCALARS |= {"U": "str", "S": "bytes", "V": "void"}
_IS_ALIGNED = 0x80
_DEEPEST_DTYPE = 32
_MOST_EMPTY_ROWS = 100_000
_BOOL = Call(Global("numpy", "dtype"), ("b1",))
_BOOL.state = (3, "|", None, None, None, -1, -1, 0)


class Array(Struct, frozen=True):
    """`data` is bytes, or a list of objects. Those are in C's order even if the array `is_fortran`."""

    dtype: Any
    shape: tuple[int, ...]
    is_fortran: bool
    data: Any
    is_readonly: bool = False

    def node(self, into: Translation) -> dict[str, Any]:
        return tagged("numpy.ndarray", self.stored(into))

    def stored(self, into: Translation) -> dict[str, Any]:
        stored = {"dtype": _dtype(into, self.dtype), "shape": list(self.shape), "order": "CF"[self.is_fortran]}
        if type(self.data) is not list:
            stored["data"] = base64(into, self.data)
        elif stored["dtype"] != "|O":
            raise Unsupported("a structured array with objects in it")
        else:
            stored["items"] = into.listed(self._in_fortran_order() if self.is_fortran else self.data)
        return stored | ({"readonly": True} if self.is_readonly else {})

    def _in_fortran_order(self) -> list[Any]:
        if math.prod(self.shape) != len(self.data):
            raise ValueError("its shape does not fit its items")
        places = [0]
        for axis, length in enumerate(self.shape if self.data else (0,)):
            stride = math.prod(self.shape[axis + 1 :])
            places = [place + index * stride for index in range(length) for place in places]
        return [self.data[place] for place in places]

    def rows(self) -> list[Array]:
        """Of an array with two dimensions."""
        count, length = self.shape
        data: Any = self.data if type(self.data) is list else as_bytes(self.data)
        size, left = divmod(len(data), count * length) if data else (0, count * length)
        if left or (not data and count > _MOST_EMPTY_ROWS):
            raise ValueError("its shape does not fit its items")
        if not self.is_fortran or type(data) is list:
            rows = [data[row * length * size : (row + 1) * length * size] for row in range(count)]
        else:
            starts = (range(row * size, len(data), count * size or 1) for row in range(count))
            rows = [b"".join(data[start : start + size] for start in row) for row in starts]
        return [Array(self.dtype, (length,), False, row) for row in rows]


def array_in(call: Any) -> Array | None:
    match call:
        case Call(Global(name="_reconstruct"), (Global(), _, _), state=(1, shape, dtype, is_fortran, data)):
            return Array(dtype, _shape(shape), bool(is_fortran), data)
        case Call(Global(name="_frombuffer"), (data, dtype, shape, "C" | "F" as order)):
            return Array(dtype, _shape(shape), order == "F", as_bytes(data), type(data) is bytes)
    return None


def _shape(shape: Any) -> tuple[int, ...]:
    if type(shape) is not tuple or len(shape) > 64 or not all(type(n) is int and 0 <= n < 1 << 63 for n in shape):
        raise ValueError("its shape is not a tuple of lengths")
    return shape


def translate(into: Translation, call: Call) -> Any:
    if call.function.library != "numpy":
        return None
    if (array := array_in(call)) is not None:
        return _of_class(into, call.arguments[0], array.node(into))
    match call.function.name, call.arguments, call.state:
        case "_frombuffer", (data, dtype, shape, "K", tuple(axes)), None:
            return _transposed(into, Array(dtype, _shape(shape), False, as_bytes(data)), axes)
        case "_mareconstruct", (cls, Global("numpy.ndarray"), _, _), (1, shape, dtype, is_fortran, data, mask, fill):
            array = Array(dtype, _shape(shape), bool(is_fortran), data)
            parts = into.listed([None, None, fill, False])
            parts[:2] = array.node(into), Array(_BOOL, array.shape, array.is_fortran, mask).node(into)
            return _of_class(into, cls, tagged("tuple", parts))
        case "scalar", (dtype, data), None:
            return _scalar(into, dtype, data)
        case "dtype", _, _:
            return tagged("numpy.dtype", _dtype(into, call))
    return _of_random(into, call)


def _of_class(into: Translation, cls: Any, node: dict[str, Any]) -> dict[str, Any]:
    if type(cls) is not Global or cls.path == "numpy.ndarray":
        return node
    known = into.names.class_of(cls)
    return {TYPE: cls.name if known is None else known.tag, PICKLED: BY_FIELDS, ARGUMENTS: [node]}


def _transposed(into: Translation, base: Array, axes: tuple[int, ...]) -> dict[str, Any]:
    """An array whose axes are in neither C's order nor Fortran's is a view of one in which they are."""
    size = len(base.data) // math.prod(base.shape)
    strides = [size * math.prod(base.shape[axis + 1 :]) for axis in axes]
    view = {"dtype": _dtype(into, base.dtype), "shape": [base.shape[axis] for axis in axes], "strides": strides}
    return tagged("numpy.ndarray", {**view, "base": base.node(into), "offset": 0})


def _dtype(into: Translation, dtype: Any, depth: int = 0) -> Any:
    into.budget.spend(1024)
    match dtype:
        case Call(Global("numpy.dtype"), (str(code), *_), state=(3 | 4, str(order), *rest)) if depth < _DEEPEST_DTYPE:
            subarray, names, fields, size, _, flags, *metadata = rest
        case _:
            raise Unsupported("a numpy dtype that is not made of numbers, fixed-size text and objects")
    if code.startswith("O"):
        return "|O"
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
    stored: Any = Array(dtype, (), False, data).stored(into)
    described = stored["dtype"] if type(stored["dtype"]) is str else "|V0"
    if (parts := re.fullmatch(r"([<>|])([biufcmMSUV])([0-9]{1,9})(\[.*\])?", described)) is None:
        raise ValueError("its dtype is not one that can be saved")
    order, kind, size, _ = parts.groups()
    name = _SCALARS.get(kind + size) or _SCALARS.get(kind) or f"{_KINDS[kind]}{int(size) * 8}"
    if kind + size in _NUMBERS:
        (stored,) = struct.unpack(order.replace("|", "<") + _NUMBERS[kind + size], as_bytes(data))
    return tagged(f"numpy.{name}", stored)


def _of_random(into: Translation, call: Call) -> Any:
    """numpy 1 gives the name of a bit generator, and puts its state on the owner."""
    match call.function.name, call.arguments, call.state:
        case "__pyx_unpickle_SeedSequence", _, (entropy, spawned, _, pool_size, key):
            seed = {"entropy": entropy, "spawn_key": key, "pool_size": pool_size, "n_children_spawned": spawned}
            return tagged("numpy.SeedSequence", into.named(seed))
        case "__bit_generator_ctor", _, (Entries() as state, seed):
            return _bit_generator(into, state, seed)
        case "__bit_generator_ctor", _, Entries() as state:
            return _bit_generator(into, state, None)
        case "__generator_ctor", (Call() as source,), None:
            return tagged("numpy.Generator", into.named({"bit_generator": source}))
        case "__generator_ctor", (str(), *_), Entries() as state:
            return tagged("numpy.Generator", {"bit_generator": _bit_generator(into, state, None)})
        case "__randomstate_ctor", (source, *_), Entries(pairs):
            named = attributes_in(call.state) or {}
            stored = into.named({"gauss": named["gauss"] if named["has_gauss"] else None})
            if type(source) is Call:
                into.put(stored, "bit_generator", source)
            else:
                stored["bit_generator"] = _bit_generator(into, Entries([p for p in pairs if "gauss" not in p[0]]), None)
            return tagged("numpy.RandomState", stored)
    return None


def _bit_generator(into: Translation, state: Entries, seed: Any) -> dict[str, Any]:
    name = (state.by_name() or {})["bit_generator"]
    if type(name) is not str:
        raise TypeError("its bit generator has no name")
    return tagged(f"numpy.{name}", into.mapping([*state.pairs, ("seed", seed)]))
