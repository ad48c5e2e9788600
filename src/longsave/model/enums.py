"""Enums and flags, stored by name so that reordering them is harmless."""

from __future__ import annotations

import enum
import re
from functools import reduce
from operator import attrgetter, or_
from typing import Any

from longsave.model.kinds import Leaf, Misfit, brief
from longsave.model.naming import loosely, save_name

_NUMBER = r"-?[0-9]{1,1000}"


class EnumKind(Leaf):
    stores = str
    writes = frozenset({str})
    also_reads = frozenset({int, float})
    keyable = True
    built_in = False

    def __init__(self, cls: type[enum.Enum], loose_names: bool) -> None:
        self.name, self.cls = save_name(cls), cls
        self.members: dict[str, Any] = dict(cls.__members__)
        self._loose = {loosely(name): member for name, member in self.members.items()} if loose_names else {}

    def dump(self, values: list[Any]) -> list[Any]:
        names = list(map(attrgetter("_name_"), values))
        if not self.members.keys() >= set(names):
            raise Misfit(f"{brief(values[0])} is not a named member of {self}. Add it to the enum.")
        return names

    def load(self, data: list[Any]) -> list[Any]:
        try:
            return list(map(self.members.__getitem__, data))
        except KeyError:
            found = {item: self._read(item) for item in set(data)}
            return list(map(found.__getitem__, data))

    def _read(self, item: str | float) -> Any:
        if isinstance(item, str):
            member = self.members.get(item, self._loose.get(loosely(item)))
            if member is not None:
                return member
            if re.fullmatch(_NUMBER, item):
                return self._by_value(int(item))
            raise self._no_member(item)
        return self._by_value(item)

    def _by_value(self, number: float) -> Any:
        for member in self.members.values():
            if member.value == number:
                return member
        raise self._no_member(number)

    def _no_member(self, item: object) -> Misfit:
        return Misfit(
            f"{self} has no member {brief(item)}; it has {', '.join(self.members)}. If that member was renamed "
            f"or removed, add a Migration with remap(path, {{{brief(item)}: ...}})."
        )


class FlagKind(EnumKind):
    """A combination is its names with commas between, as .NET reads it. Bits with no name are a number."""

    also_reads = frozenset({int})

    def dump(self, values: list[Any]) -> list[Any]:
        spelled = {value: self._spell(value) for value in set(values)}
        return list(map(spelled.__getitem__, values))

    def _spell(self, value: enum.Flag) -> str:
        # Single bits, never a name for several: "ALL" may gain a bit in a later release.
        parts, left = [], value.value
        for name, member in self.members.items():
            if member.value > 0 and member.value.bit_count() == 1 and left & member.value:
                parts.append(name)
                left &= ~member.value
        if left or not parts:
            parts.append(next((n for n, member in self.members.items() if member.value == left), str(left)))
        return ", ".join(parts)

    def _read(self, item: str | float) -> Any:
        if isinstance(item, str) and "," in item:
            return reduce(or_, (EnumKind._read(self, part.strip()) for part in item.split(",")))
        return super()._read(item)

    def _by_value(self, number: float) -> Any:
        try:
            return self.cls(number)
        except (ValueError, TypeError):
            raise self._no_member(number) from None
