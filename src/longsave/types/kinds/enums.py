"""Enums and flags, stored by name so that reordering them is harmless."""

from __future__ import annotations

import enum
import re
from collections import Counter
from contextlib import suppress
from functools import cached_property, reduce
from operator import attrgetter, or_
from typing import Any

from longsave.data.plain import Exact
from longsave.errors import Code
from longsave.types.base import Invalid, Leaf, brief
from longsave.types.naming import loosely, pascal, save_name

_NUMBER = r"-?[0-9]{1,1000}"
_HEXADECIMAL = r"-?0x[0-9a-f]+"
_NO_OTHER_MEMBERS = vars(enum.Enum)["_missing_"].__func__


def _dotnet_names(cls: type[enum.Enum]) -> dict[str, str]:
    """`DARK_ARTS` is `DarkArts`, unless another member would be too."""
    alike = Counter(map(loosely, cls.__members__))
    spelled = {name: pascal(name.lower() if name.isupper() else name) for name in cls.__members__}
    return {name: text if alike[loosely(name)] == 1 else name for name, text in spelled.items()}


class EnumCodec(Leaf):
    stores = str
    writes = frozenset({str})
    also_reads = frozenset({int, float, Exact})
    keyable = True
    built_in = False

    def __init__(self, cls: type[enum.Enum], for_dotnet: bool) -> None:
        self.name, self.cls = save_name(cls), cls
        self._stored_names = _dotnet_names(cls) if for_dotnet else {name: name for name in cls.__members__}
        self.members: dict[str, Any] = {self._stored_names[name]: member for name, member in cls.__members__.items()}
        self._loose = {loosely(name): member for name, member in self.members.items()} if for_dotnet else {}

    @property
    def has_grown(self) -> bool:
        """Mod loaders add members to enums that exist."""
        cls: Any = self.cls
        return len(cls._member_map_) != len(self._stored_names)

    @cached_property
    def numbered(self) -> list[str] | None:
        """The stored names in order, if every value is a member whose `_sort_order_` is its place, and fits a byte."""
        cls: Any = self.cls
        if type(self) is not EnumCodec or getattr(cls._missing_, "__func__", None) is not _NO_OTHER_MEMBERS:
            return None
        numbers = [getattr(member, "_sort_order_", None) for member in cls]
        fits = numbers == list(range(len(numbers))) and len(numbers) < 256
        return [self._stored_names[member._name_] for member in cls] if fits else None

    def dump(self, values: list[Any]) -> list[Any]:
        try:
            return list(map(self._stored_names.__getitem__, map(attrgetter("_name_"), values)))
        except (KeyError, AttributeError):
            raise Invalid(f"{brief(values[0])} is not a named member of {self}. Add it to the enum.") from None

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
            if re.fullmatch(_HEXADECIMAL, item):
                return self._by_value(int(item, 16))
            raise self._no_member(item)
        return self._by_value(item)

    def _by_value(self, number: float) -> Any:
        for member in self.members.values():
            if member.value == number:
                return member
        raise self._no_member(number)

    def _no_member(self, item: object) -> Invalid:
        return Invalid(
            f"{self} has no member {brief(item)}; it has {', '.join(self.members)}.",
            f"If that member was renamed or removed, add a Migration with remap(path, {{{brief(item)}: ...}}).",
            Code.UNKNOWN_MEMBER,
            name=item,
        )


class FlagCodec(EnumCodec):
    """A combination is its names with commas between, as .NET reads it. Bits with no name are a number."""

    also_reads = frozenset({int})

    def dump(self, values: list[Any]) -> list[Any]:
        spelled = {value: self._spell(value) for value in set(values)}
        return list(map(spelled.__getitem__, values))

    def _spell(self, value: enum.Flag) -> str:
        with suppress(Invalid, ValueError):  # A name may hold a comma or look like a number.
            if self._read(text := self._by_names(value)) == value:
                return text
        if self._read(text := hex(value.value)) != value:
            raise Invalid(f"{brief(value)} cannot be made again from its value. Give the Schema a Converter.")
        return text

    def _by_names(self, value: enum.Flag) -> str:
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
        if isinstance(item, str) and "," in item and item not in self.members:
            return reduce(or_, (EnumCodec._read(self, part.strip()) for part in item.split(",")))
        return super()._read(item)

    def _by_value(self, number: float) -> Any:
        try:
            return self.cls(number)
        except (ValueError, TypeError, KeyError):
            raise self._no_member(number) from None
