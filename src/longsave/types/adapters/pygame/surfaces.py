"""Surfaces, by their exact pixels and by all that decides how those are drawn."""

from __future__ import annotations

import io
import struct
import sys
from typing import Any, Literal, NotRequired, TypedDict

from longsave.errors import Code
from longsave.types.adapters.bounds import copying
from longsave.types.adapters.catalog import Known, converted
from longsave.types.base import Invalid, brief
from longsave.types.context import current
from longsave.types.kinds.converters import note_nesting
from longsave.types.records.native import NativeBase

_COLOURS = 256
_DEEPEST = 100
_MEMORY = 1500  # Of a surface without its pixels, with room for a palette.


class StoredSurface(TypedDict):
    """It has a `depth`, `masks` and `pixels`, or else a `parent` and an `offset` in that.

    The `pixels` are rows without padding. The `palette` has three bytes a colour. The `colorkey` is a pixel's value.
    """

    size: tuple[int, int]
    depth: NotRequired[Literal[8, 12, 15, 16, 24, 32]]
    masks: NotRequired[tuple[int, int, int, int]]
    pixels: NotRequired[bytes]
    parent: NotRequired[Any]
    offset: NotRequired[tuple[int, int]]
    palette: NotRequired[bytes]
    colorkey: NotRequired[int]
    alpha: NotRequired[int]
    rle: NotRequired[bool]
    clip: NotRequired[tuple[int, int, int, int]]


class SurfaceState:
    """The Surface part of an instance of a subclass."""

    def __init__(self, stored: StoredSurface) -> None:
        self.stored = stored


class _Plain:
    """Surface's own methods on an instance whose class may override them."""

    def __init__(self, surface: Any) -> None:
        self._surface = surface

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.modules["pygame"].Surface, name).__get__(self._surface)


def _to_data(value: Any) -> StoredSurface:
    pygame, surface = sys.modules["pygame"], _Plain(value)
    display = pygame.display.get_surface()
    if display is not None and surface.get_abs_parent() is display:
        raise Invalid(
            f"{'the' if value is display else 'a part of the'} display's Surface cannot be saved, as a loaded copy "
            "would not be the window.",
            "Annotate the field Transient, or name it in __transient__, and set it in __after_load__ from "
            "pygame.display.get_surface(). For a screenshot, save its copy().",
            Code.UNSAVABLE,
        )
    stored = StoredSurface(size=surface.get_size())
    if (parent := surface.get_parent()) is not None:
        current().stop_counting_references()
        stored["parent"], stored["offset"] = parent, surface.get_offset()
        if _lies_deep(parent):  # A load refuses a very long chain, which cropping in each frame makes.
            stored["parent"], stored["offset"] = surface.get_abs_parent(), surface.get_abs_offset()
    else:
        if surface.get_bitsize() < 8:
            raise Invalid("a Surface with under 8 bits a pixel cannot be saved.", "Save its convert().", Code.UNSAVABLE)
        red, green, blue, alpha = (mask & 0xFFFFFFFF for mask in surface.get_masks())
        stored["depth"], stored["masks"] = surface.get_bitsize(), (red, green, blue, alpha)
        stored["pixels"] = _pixels(surface)
    if surface.get_bitsize() == 8 and not any(surface.get_masks()):
        stored["palette"] = _palette(surface)
    if surface.get_colorkey() is not None:
        stored["colorkey"] = _colorkey(surface, "palette" in stored)
    if surface.get_alpha() is not None:
        stored["alpha"] = surface.get_alpha()
    if surface.get_flags() & pygame.RLEACCELOK:
        stored["rle"] = True
    if (clip := tuple(surface.get_clip())) != (0, 0, *stored["size"]):
        stored["clip"] = clip
    return stored


def _lies_deep(surface: Any) -> bool:
    depth = 0
    while surface is not None and depth < _DEEPEST:
        surface, depth = _Plain(surface).get_parent(), depth + 1
    return surface is not None


def _pixels(surface: _Plain) -> bytes:
    (width, height), pitch = surface.get_size(), surface.get_pitch()
    row = width * surface.get_bytesize()
    raw: bytes = surface.get_buffer().raw if row and height else b""
    return raw if row == pitch else b"".join(raw[start : start + row] for start in range(0, len(raw), pitch))


def _palette(surface: _Plain) -> bytes:
    colours = [surface.unmap_rgb(index) for index in range(len(surface.get_palette()))]
    if any(colour[3] != 255 for colour in colours):
        problem = "this Surface's palette has transparency, which pygame cannot set again."
        raise Invalid(problem, "Save its convert_alpha().", Code.UNSAVABLE)
    return bytes(part for colour in colours for part in colour[:3])


def _colorkey(surface: _Plain, has_palette: bool) -> int:
    """pygame gives the key as a colour, which a palette may have twice. On a copy whose colours differ, it is exact."""
    if not has_palette:
        return int(surface.map_rgb(surface.get_colorkey())) & 0xFFFFFFFF
    probe = _Plain(surface.copy())
    probe.set_palette([(index, 0, 0) for index in range(_COLOURS)])
    return int(probe.get_colorkey()[0])


def _from_data(cls: Any, stored: StoredSurface) -> Any:
    pygame = sys.modules["pygame"]
    value = _part_of(stored["parent"], stored) if "parent" in stored else _whole(cls, stored)
    if type(value) is not cls:
        raise Invalid(f"a {cls.__name__} cannot be a part of a {type(value).__name__}.")
    surface, flags = _Plain(value), pygame.RLEACCEL if stored.get("rle") else 0
    if "palette" in stored:
        surface.set_palette(list(struct.iter_unpack("3B", stored["palette"][: 3 * _COLOURS])))
    key = stored.get("colorkey")
    surface.set_colorkey(key if key is None or key < 1 << 31 else key - (1 << 32), flags)
    surface.set_alpha(stored.get("alpha"), flags)
    if "clip" in stored:
        surface.set_clip(stored["clip"])
    return value


def _part_of(parent: Any, stored: StoredSurface) -> Any:
    if not isinstance(parent, sys.modules["pygame"].Surface):
        raise Invalid(f"the parent of a Surface is a Surface, not {brief(parent)}.")
    whole = _Plain(parent)
    for start, length, room in zip(stored["offset"], stored["size"], whole.get_size(), strict=True):
        if not 0 <= start <= start + length <= room:
            raise Invalid("a subsurface reaches outside its parent.")
    return note_nesting(whole.subsurface(stored["offset"], stored["size"]), [parent])


def _whole(cls: Any, stored: StoredSurface) -> Any:
    pygame, (width, height), depth, pixels = sys.modules["pygame"], stored["size"], stored["depth"], stored["pixels"]
    row = width * ((depth + 7) // 8)
    if min(width, height) < 0 or row * height != len(pixels):
        problem = f"a Surface of {width} by {height} at {depth} bits cannot have {len(pixels):,} bytes."
        raise Invalid(problem, claimed_bytes=row * height)
    copying(stored, len(pixels))
    masks, colours = stored["masks"], len(stored.get("palette", b"")) // 3
    if depth == 8 and pixels and 0 < colours < _COLOURS and cls is pygame.Surface:
        value = _with_short_palette(width, height, colours)
    else:
        value = pygame.Surface.__new__(cls)
        flags = pygame.SRCALPHA if masks[3] else 0
        pygame.Surface.__init__(value, (width, height), flags, depth, *([masks] if any(masks) else []))
    surface = _Plain(value)
    if surface.get_bytesize() * width != row:
        raise Invalid(f"{masks} are not the masks of a Surface with {depth} bits.")
    if pixels:
        padding = bytes(surface.get_pitch() - row)
        rows = [pixels[start : start + row] for start in range(0, len(pixels), row)] if padding else [pixels]
        surface.get_buffer().write(padding.join(rows))
    return value


def _with_short_palette(width: int, height: int, colours: int) -> Any:
    """pygame makes a palette of fewer than 256 colours only when it reads an image, so it is given an empty BMP."""
    start, size = 54 + 4 * colours, (width + 3) // 4 * 4 * height
    header = struct.pack("<2sI4xIIiiHH16xI4x", b"BM", start + size, start, 40, width, height, 1, 8, colours)
    return sys.modules["pygame"].image.load_basic(io.BytesIO(header + bytes(4 * colours + size)))


KNOWN: dict[str, Known] = {
    "pygame.Surface": converted(StoredSurface, _to_data, _from_data, size=_MEMORY),
    "pygame.SurfaceState": converted(
        StoredSurface, lambda state: state.stored, lambda cls, stored: cls(stored), find=lambda _: SurfaceState
    ),
}
BASE = NativeBase(
    SurfaceState,
    lambda surface: SurfaceState(_to_data(surface)),
    create=lambda cls, state: _from_data(cls, state.stored),
)
