"""Typed arrays, and files in memory."""

from __future__ import annotations

import struct
import sys
from array import array, typecodes
from typing import Any, NamedTuple

from longsave.types.adapters.bounds import copying
from longsave.types.adapters.catalog import Known, converted
from longsave.types.base import Invalid
from longsave.types.records.native import NativeBase

_CHARACTERS = ("u", "w")
_BY_SIZE = {1: "b", 2: "h", 4: "i", 8: "q"}


class StoredTypedArray(NamedTuple):
    """`data` is little-endian, and is UTF-32 for an array of characters. `itemsize` differs between systems."""

    typecode: str
    itemsize: int
    data: bytes


class StoredTextFile(NamedTuple):
    text: str
    newline: str | None
    position: int
    attributes: dict[str, Any] | None


class StoredBinaryFile(NamedTuple):
    data: bytes
    position: int
    attributes: dict[str, Any] | None


def _array_to_data(items: Any) -> StoredTypedArray:
    if items.typecode in _CHARACTERS:
        return StoredTypedArray(items.typecode, 4, items.tounicode().encode("utf-32-le", "surrogatepass"))
    return StoredTypedArray(items.typecode, items.itemsize, _little_endian(items).tobytes())


def _array_from_data(cls: Any, stored: StoredTypedArray) -> Any:
    code, size, data = stored
    copying(stored, len(data))
    if code in _CHARACTERS:
        code = code if code in typecodes else "u" if code == "w" else "w"  # Not every Python has both.
        return cls(code, data.decode("utf-32-le", "surrogatepass"))
    if size == cls(code).itemsize:
        return _little_endian(cls(code, data))
    if code in "fd":
        raise Invalid(f"the items of an array of type {code!r} do not have {size} bytes.")
    layout = f"<{len(data) // size}{_BY_SIZE[size].upper() if code.isupper() else _BY_SIZE[size]}"
    return cls(code, struct.unpack(layout, data))


def _little_endian(items: Any) -> Any:
    if sys.byteorder == "big":
        items = items[:]
        items.byteswap()
    return items


def _file_from_data(cls: Any, stored: Any) -> Any:
    copying(stored, len(stored[0]))
    file = cls()
    file.__setstate__(tuple(stored))
    return file


def _file(stored: Any) -> Known:
    def to_data(file: Any) -> Any:
        *state, attributes = file.__getstate__()
        return stored(*state, attributes or None)

    return converted(stored, to_data, _file_from_data, reaches_further=True)


KNOWN: dict[str, Known] = {
    "array.array": converted(StoredTypedArray, _array_to_data, _array_from_data),
    "io.StringIO": _file(StoredTextFile),
    "io.BytesIO": _file(StoredBinaryFile),
}


def _subclass_from(cls: Any, items: Any) -> Any:
    copying(items, len(items) * items.itemsize)
    return array.__new__(cls, items.typecode, items)


def native_base(base: type) -> NativeBase | None:
    return NativeBase(array, array.__copy__, create=_subclass_from) if base is array else None
