"""The classes that need no listing: their stored names, and how each is saved."""

from __future__ import annotations

import re
import struct
import sys
from types import FunctionType, MethodType
from typing import Any, NotRequired, TypedDict

from longsave.types import adapters
from longsave.types.base import Leaf
from longsave.types.context import current
from longsave.types.kinds.converters import BuiltInConverter, Converter
from longsave.types.kinds.mappings import MAPPING_CLASSES
from longsave.types.kinds.references import METHOD
from longsave.types.kinds.scalars import (
    NATIVES,
    Bytes,
    Float,
    complex_codec,
    decimal_codec,
    fraction_codec,
    path_codec,
    uuid_codec,
)
from longsave.types.kinds.sequences import SEQUENCE_CODECS
from longsave.types.kinds.times import TIME_CODECS
from longsave.types.listing.functions import is_function_class, is_method_class

_BY_NAME: dict[str, type] = {"type": type, "function": FunctionType, "method": MethodType, "object": object}
_TWISTER = struct.Struct("<625I")


class StoredPattern(TypedDict):
    pattern: str | bytes
    flags: int


class StoredRandom(TypedDict):
    state: bytes
    gauss: float | None
    attributes: NotRequired[dict[str, Any]]


class BuiltIns:
    """The standard library's, and those of the adapted libraries that the game has imported."""

    def __init__(self) -> None:
        from decimal import Decimal
        from fractions import Fraction
        from pathlib import Path, PurePosixPath, PureWindowsPath
        from random import Random
        from uuid import UUID

        containers = (*SEQUENCE_CODECS, *MAPPING_CLASSES)
        standard = (*containers, *NATIVES, float, complex, bytes, bytearray, Decimal, Fraction, UUID, Random)
        self._standard = {
            **{f"{cls.__module__}.{cls.__name__}".removeprefix("builtins."): cls for cls in standard},
            **{codec.name: codec.cls for codec in TIME_CODECS},
            "re.Pattern": re.Pattern,
            "pathlib.Path": type(Path()),
            "pathlib.PurePosixPath": PurePosixPath,
            "pathlib.PureWindowsPath": PureWindowsPath,
        }
        self._names = {cls: name for name, cls in self._standard.items()}
        self._standard |= _BY_NAME

    def named(self, name: str) -> type | None:
        return self._standard.get(name) or adapters.class_named(name)

    def is_value_name(self, name: object) -> bool:
        """Whether it can be loaded with nothing listed."""
        return type(name) is str and name not in _BY_NAME and self.named(name) is not None

    def name_of(self, cls: type) -> str | None:
        if cls in self._names:
            return self._names[cls]
        if issubclass(cls, type) or is_function_class(cls) or is_method_class(cls):
            return "type" if issubclass(cls, type) else "method" if is_method_class(cls) else "function"
        return "object" if cls is object else adapters.name_of(cls)

    def takes_no_base_converter(self, cls: type) -> bool:
        """A Converter for `int` is not for `bool`, and one for `object` is not for `list`."""
        name = self.name_of(cls) or ""
        converter = adapters.converter(name)
        is_of_format_1 = cls in self._names or (converter.format == 1 if converter else name.startswith("pygame."))
        return is_of_format_1 and not name.startswith("pathlib.")


def built_in(name: str, cls: type, allow_nan: bool) -> Leaf | Converter[Any] | None:
    """How a built-in class is saved. None for containers and sprites, which hold declared types."""
    if (converter := adapters.converter(name)) is not None:
        return converter
    match name.split("."):
        case ["float"]:
            return Float(allow_nan)
        case ["complex"]:
            return complex_codec(allow_nan)
        case ["bytes"]:
            return Bytes()
        case ["bytearray"]:
            return BuiltInConverter(cls, bytes, bytes, bytearray, format=1)
        case ["decimal", _]:
            return decimal_codec(allow_nan)
        case ["fractions", _]:
            return fraction_codec()
        case ["uuid", _]:
            return uuid_codec()
        case ["pathlib", _]:
            return path_codec(cls)
        case ["datetime", _]:
            return next(codec for codec in TIME_CODECS if codec.cls is cls)
        case ["re", _]:
            return BuiltInConverter(cls, StoredPattern, _pattern_to_data, _pattern_from_data, format=1)
        case ["random", _]:
            return BuiltInConverter(cls, StoredRandom, _random_to_data, _random_from_data, format=1, size=2560)
        case ["method"]:
            return METHOD
    return NATIVES.get(cls)


def _pattern_to_data(pattern: Any) -> StoredPattern:
    return {"pattern": pattern.pattern, "flags": pattern.flags}


def _pattern_from_data(stored: StoredPattern) -> Any:
    return re.compile(stored["pattern"], stored["flags"] & ~re.DEBUG.value)


def _random_to_data(dice: Any) -> StoredRandom:
    _, words, gauss = dice.getstate()
    stored: StoredRandom = {"state": _TWISTER.pack(*words), "gauss": gauss}
    if (own := {n: held for n, held in vars(dice).items() if n != "gauss_next"}) and not current().for_digest:
        current().require_format_2()
        stored["attributes"] = own
    return stored


def _random_from_data(stored: StoredRandom) -> Any:
    dice = sys.modules["random"].Random(0)
    dice.setstate((3, _TWISTER.unpack(stored["state"]), stored["gauss"]))
    vars(dice).update(stored.get("attributes", {}))
    return dice
