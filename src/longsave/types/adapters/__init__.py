"""Libraries' classes. A library outside the standard one is used only once the game has imported it."""

from __future__ import annotations

from typing import Any, Protocol

from longsave.types.adapters import numpy, pandas, pygame, standard
from longsave.types.adapters.catalog import Catalog
from longsave.types.kinds.converters import BuiltInConverter
from longsave.types.records.access import Access
from longsave.types.records.native import NativeBase


class Adapter(Protocol):
    """One library's package here."""

    CATALOG: Catalog
    """The classes that need no listing."""

    def access(self, cls: type) -> Access | None:
        """For a class, or a game's subclass, that is a record with attributes that need care."""

    def native_base(self, base: type) -> NativeBase | None:
        """For a game's subclasses of `base`, whose own state is not in ordinary attributes."""


ADAPTERS: tuple[Adapter, ...] = (standard, numpy, pygame, pandas)


def class_named(name: str) -> type | None:
    return next((cls for each in ADAPTERS if (cls := each.CATALOG.named(name)) is not None), None)


def name_of(cls: type) -> str | None:
    return next(filter(None, (each.CATALOG.name_of(cls) for each in ADAPTERS)), None)


def converter(name: str) -> BuiltInConverter[Any] | None:
    return next(filter(None, (each.CATALOG.converter(name) for each in ADAPTERS)), None)


# Format 1 has these under their bare names, where the schema lists them. Where it does not, they go by a full name.
FULL_NAMES = (standard.ENUMS, pygame.OLD_GROUPS)


def full_name(cls: type) -> str | None:
    return next(filter(None, (each.name_of(cls) for each in FULL_NAMES)), None)


def class_by_full_name(name: str) -> type | None:
    return next((cls for each in FULL_NAMES if (cls := each.named(name)) is not None), None)
