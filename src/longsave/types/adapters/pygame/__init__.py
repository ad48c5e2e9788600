"""pygame's values, surfaces, sprites and groups, stored alike by pygame and by pygame-ce."""

from __future__ import annotations

from longsave.types.adapters.catalog import Catalog
from longsave.types.adapters.pygame import masks, sprites, surfaces, values
from longsave.types.adapters.pygame.sprites import OLD_GROUPS, access, is_pygames, same_elsewhere
from longsave.types.records.native import NativeBase

__all__ = ["CATALOG", "OLD_GROUPS", "access", "is_pygames", "native_base", "same_elsewhere"]

CATALOG = Catalog({**values.KNOWN, **surfaces.KNOWN, **masks.KNOWN, **sprites.KNOWN}, "pygame")


def native_base(base: type) -> NativeBase | None:
    if not str(base.__module__).startswith("pygame"):
        return None
    name = CATALOG.name_of(base)
    if name == "pygame.Surface":
        return surfaces.BASE
    if name == "pygame.Mask":
        return masks.native_base(base)
    return values.native_base(base) if name in values.KNOWN else None
