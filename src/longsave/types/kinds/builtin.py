"""The classes that need no listing: their stored names, and how each is saved."""

from __future__ import annotations

import re
import struct
import sys
from typing import Any, TypedDict

from longsave.types.adapters.numpy import numpy_classes, numpy_converter
from longsave.types.adapters.pygame import pygame_classes, pygame_converter
from longsave.types.base import Leaf
from longsave.types.kinds.converters import Converter
from longsave.types.kinds.mappings import MAPPING_CLASSES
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

_TWISTER = struct.Struct("<625I")


class StoredPattern(TypedDict):
    pattern: str | bytes
    flags: int


class StoredRandom(TypedDict):
    state: bytes
    gauss: float | None


class BuiltIns:
    """The standard library's, and those of numpy and pygame as far as the game has imported them."""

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

    def named(self, name: str) -> type | None:
        return self._standard.get(name) or _of_library(name.partition(".")[0]).get(name)

    def is_value_name(self, name: object) -> bool:
        return type(name) is str and self.named(name) is not None

    def name_of(self, cls: type) -> str | None:
        classes = _of_library(str(cls.__module__).partition(".")[0])
        return self._names.get(cls) or next((name for name, known in classes.items() if known is cls), None)


def _of_library(library: str) -> dict[str, type]:
    return numpy_classes() if library == "numpy" else pygame_classes() if library == "pygame" else {}


def built_in(name: str, cls: type, allow_nan: bool) -> Leaf | Converter[Any] | None:
    """How a built-in class is saved. None for containers and sprites, which hold declared types."""
    match name.split("."):
        case ["float"]:
            return Float(allow_nan)
        case ["complex"]:
            return complex_codec(allow_nan)
        case ["bytes"]:
            return Bytes()
        case ["bytearray"]:
            return Converter(cls, bytes, bytes, bytearray)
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
            return Converter(cls, StoredPattern, _pattern_to_data, _pattern_from_data)
        case ["random", _]:
            return Converter(cls, StoredRandom, _random_to_data, _random_from_data)
        case ["numpy", _]:
            return numpy_converter(cls)
        case ["pygame", _]:
            return pygame_converter(cls)
    return NATIVES.get(cls)


def _pattern_to_data(pattern: Any) -> StoredPattern:
    return {"pattern": pattern.pattern, "flags": pattern.flags}


def _pattern_from_data(stored: StoredPattern) -> Any:
    return re.compile(stored["pattern"], stored["flags"] & ~re.DEBUG.value)


def _random_to_data(dice: Any) -> StoredRandom:
    _, words, gauss = dice.getstate()
    return {"state": _TWISTER.pack(*words), "gauss": gauss}


def _random_from_data(stored: StoredRandom) -> Any:
    dice = sys.modules["random"].Random(0)
    dice.setstate((3, _TWISTER.unpack(stored["state"]), stored["gauss"]))
    return dice
