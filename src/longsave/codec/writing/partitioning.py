"""Sending the values of a column to different parts, and remembering which went where."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import repeat
from typing import Any, Generic, Protocol, TypeVar

from longsave.data.columns import FITS_A_BYTE, Column, Mixed, Scalars, looked_up, parted


class Part(Protocol):
    def finish(self, nesting: int) -> Column: ...


P = TypeVar("P", bound=Part)


class Partitioning(Generic[P]):
    """Parts are made as their keys first appear."""

    def __init__(self, make: Callable[[Any], P]) -> None:
        self._make = make
        self._parts: list[P] = []
        self._numbers: dict[Hashable, int] = {}
        self._selectors: bytearray | list[int] = bytearray()
        self._size = 0

    def part(self, key: Hashable) -> P:
        if key not in self._numbers:
            self._parts.append(self._make(key))
            self._numbers[key] = len(self._parts) - 1
        return self._parts[self._numbers[key]]

    def send_all(self, key: Any, count: int) -> P:
        """The part for the next `count` rows."""
        part = self.part(key)
        self._note(repeat(self._numbers[key], count), count)
        return part

    def send_each(self, values: list[Any], keys: Sequence[Hashable]) -> list[tuple[P, list[Any]]]:
        """Each part that gets some of the values, with a new list of those. There is a key for each value."""
        shares = parted(values, self.note(keys), len(self._parts))
        return [(part, share) for part, share in zip(self._parts, shares, strict=True) if share]

    def note(self, keys: Sequence[Hashable]) -> bytearray | list[int]:
        try:
            numbers = (bytearray if len(self._parts) <= FITS_A_BYTE else list)(looked_up(self._numbers, keys))
        except KeyError:
            for key in dict.fromkeys(keys):
                self.part(key)
            return self.note(keys)
        self._note(numbers, len(keys))
        return numbers

    def _note(self, numbers: Iterable[int], count: int) -> None:
        if len(self._parts) > FITS_A_BYTE and isinstance(self._selectors, bytearray):
            self._selectors = list(self._selectors)
        if len(self._parts) > 1:
            self._selectors.extend(bytes(self._size - len(self._selectors)))
            self._selectors.extend(numbers)
        self._size += count

    def finish(self, nesting: int) -> Column:
        parts = [part.finish(nesting) for part in self._parts]
        return Mixed(self._selectors, parts) if len(parts) > 1 else parts[0] if parts else Scalars([])
