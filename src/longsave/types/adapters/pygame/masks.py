"""Masks, by their bits. pygame keeps them in strips that are as wide as a C long, which differs between systems."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from longsave.types.adapters.catalog import Known, converted
from longsave.types.base import Invalid
from longsave.types.context import current
from longsave.types.records.native import NativeBase


class StoredMask(NamedTuple):
    """`bits` has a strip for each eight columns, with a byte for each row. The lowest bit is the leftmost."""

    width: int
    height: int
    bits: bytes


def _strips(width: int, height: int, word: int) -> Iterator[slice]:
    """Where each stored strip is in pygame's memory."""
    for number in range((width + 7) // 8):
        start = number // word * word * height
        byte = number % word if sys.byteorder == "little" else word - 1 - number % word
        yield slice(start + byte, start + word * height, word)


def _without_padding(width: int, height: int, bits: bytes) -> bytes:
    kept = (1 << (width % 8 or 8)) - 1
    return bits[:-height] + bits[-height:].translate(bytes(byte & kept for byte in range(256)))


def _memory_of(width: int, height: int) -> int:
    return (width + 63) // 64 * 8 * height


def _to_data(mask: Any) -> StoredMask:
    width, height = sys.modules["pygame"].Mask.get_size(mask)
    if not width or not height:
        return StoredMask(width, height, b"")
    current().spend(_memory_of(width, height))
    with memoryview(mask) as view:
        raw, word = view.tobytes(), view.itemsize
    bits = b"".join(raw[strip] for strip in _strips(width, height, word))
    return StoredMask(width, height, _without_padding(width, height, bits))


def _from_data(cls: Any, stored: StoredMask) -> Any:
    width, height, bits = stored
    if min(width, height) < 0 or len(bits) != (width + 7) // 8 * height:
        raise Invalid(f"a mask of {width} by {height} cannot have {len(bits):,} bytes.")
    current().spend(_memory_of(width, height))
    base = sys.modules["pygame"].Mask
    base.__init__(mask := base.__new__(cls), (width, height))
    if bits:
        bits = _without_padding(width, height, bits)
        with memoryview(mask) as view, view.cast("B") as raw:
            for number, strip in enumerate(_strips(width, height, view.itemsize)):
                raw[strip] = bits[number * height : (number + 1) * height]
    return mask


KNOWN: dict[str, Known] = {"pygame.Mask": converted(StoredMask, _to_data, _from_data)}


def native_base(base: type) -> NativeBase:
    return NativeBase(
        base, lambda mask: _from_data(base, _to_data(mask)), create=lambda cls, mask: _from_data(cls, _to_data(mask))
    )
