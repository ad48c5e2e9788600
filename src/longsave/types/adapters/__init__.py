"""Libraries' classes. A library outside the standard one is used only once the game has imported it."""

from __future__ import annotations

from typing import Any, Protocol

from longsave.types.adapters import numpy, pygame, standard
from longsave.types.kinds.converters import BuiltInConverter
from longsave.types.records.access import Access
from longsave.types.records.native import NativeBase


class Adapter(Protocol):
    """One library's module here."""

    def classes(self) -> dict[str, type]:
        """Those that need no listing, by their stored names."""

    def converter(self, cls: type) -> BuiltInConverter[Any] | None:
        """For one of `classes` that is saved as another value."""

    def access(self, cls: type) -> Access | None:
        """For a class, or a game's subclass, that is a record with attributes that need care."""

    def native_base(self, base: type) -> NativeBase | None:
        """For a game's subclasses of `base`, whose own state is in C."""


ADAPTERS: tuple[Adapter, ...] = (standard, numpy, pygame)
