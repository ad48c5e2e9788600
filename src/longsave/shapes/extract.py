"""Reading a `Shape` off a model. The result does not depend on the order in which anything was allowed."""

from __future__ import annotations

import enum
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Literal

from msgspec.structs import replace

from longsave.codec.model import Model
from longsave.data.columns import Tag
from longsave.errors import RegistrationsInvalid
from longsave.shapes.rules import rules_of
from longsave.shapes.shape import ANY, MAPPINGS, SEQUENCES, UNKNOWN, Definition, FieldShape, Member, Shape, Type
from longsave.types.adapters.pygame import is_pygames
from longsave.types.base import Codec, Invalid
from longsave.types.declared import DeclaredType, Dispatch
from longsave.types.kinds.converters import Converted, Converter
from longsave.types.kinds.enums import EnumCodec, FlagCodec
from longsave.types.kinds.sequences import FixedTupleCodec
from longsave.types.listing.classes import descendants, listed_classes
from longsave.types.naming import save_name
from longsave.types.records.fields import Default
from longsave.types.records.record import Record

_MAKE_EMPTY = (list, dict, set, frozenset, tuple, bytearray, deque, Counter, OrderedDict)
_MAY_BE_NAN = ("float", "complex", "decimal.Decimal")


class ShapeReader:
    """`shape` is the result, and `kinds` has the kind behind each of its classes."""

    def __init__(
        self,
        model: Model,
        types: Iterable[Any],
        converters: Iterable[Converter[Any]],
        pascal: bool,
        fingerprint: Callable[[Any], str] = lambda function: "",
    ) -> None:
        self._compiler, self._fingerprint = model.compiler, fingerprint
        self._converters = {converter.type: converter for converter in converters}
        self._listed = [*self._converters, *listed_classes(list(types))]
        self.kinds: dict[str, Codec] = {}
        self._keys: dict[Codec | type | DeclaredType, str] = {}
        self._taken = {ANY, "None", *SEQUENCES, *MAPPINGS}
        self._classes: dict[str, Definition] = {}
        self._waiting: deque[Codec | type] = deque()
        self._open_places: list[DeclaredType] = []
        self._inside_unions: list[DeclaredType] = []
        self._has_any = False

        root = self._type(model.root)
        self._define_waiting()
        reached = set(self._classes)
        loose: set[str] = set()
        if self._has_any:
            loose.update(map(self._key, self._savable([*self._listed, *descendants(self._listed)])))
            self._define_waiting()
            while self._inside_unions:
                self._type(self._inside_unions.pop())
                known = set(self._classes)
                self._define_waiting()
                loose.update(self._classes.keys() - known)
        loose = {key for key in loose - reached if key in self.kinds}
        self.shape = Shape(root, dict(sorted(self._classes.items())), tuple(sorted(loose)), pascal)

    def _type(self, place: DeclaredType) -> Type:
        if place in self._open_places or place in self._keys:
            return (Member(self._named(place, "Recursive")),)
        self._open_places.append(place)
        try:
            members = tuple(sorted(self._members(place), key=lambda member: member.name))
        except RegistrationsInvalid:  # Only in a class that is merely listed or a subclass, and cannot be saved.
            members = ()
        self._open_places.pop()
        if place not in self._keys:
            return members
        self._classes[self._keys[place]] = Definition("alias", type=members)
        return (Member(self._keys[place]),)

    def _members(self, place: DeclaredType) -> Iterable[Member]:
        allowed = place.allowed
        if place.is_open:
            self._has_any = True
            yield Member(ANY, nan=allowed.allow_nan, rules=rules_of(allowed.bases[object], None, self._fingerprint))
            yield from (Member(UNKNOWN) for route in place.members.values() if route.codec.name == UNKNOWN)
            return
        pure_path = sys.modules["pathlib"].PurePath
        for route in sorted(place.members.values(), key=lambda route: route.codec.name):
            member = self._member(route, allowed.allow_nan)
            is_native_path = pure_path in allowed.bases and route.codec.cls is type(pure_path())
            yield replace(member, name="pathlib.PurePath") if is_native_path else member
        for family in sorted(allowed.bases, key=save_name):
            if not issubclass(family, pure_path):
                yield Member(self._key(family), rules=rules_of(allowed.bases[family], None, self._fingerprint))

    def _member(self, route: Dispatch, allow_nan: bool) -> Member:
        kind, tagged = route.codec, route.tag is not Tag.HIDDEN
        rules = rules_of(route.contracts, kind, self._fingerprint)
        for contract in route.contracts:
            if isinstance(contract.source, tuple):
                self._inside_unions += [each for each in contract.source if isinstance(each, DeclaredType)]
        if isinstance(kind, Record) or not kind.built_in:
            return Member(self._key(kind), tagged=tagged, rules=rules)
        held = () if isinstance(kind, Converted) else tuple(map(self._type, kind.held_types))
        nan = allow_nan and kind.name in _MAY_BE_NAN
        return Member(kind.name, held, isinstance(kind, FixedTupleCodec), tagged and kind.name != UNKNOWN, nan, rules)

    def _key(self, item: Codec | type) -> str:
        if item not in self._keys:
            self._waiting.append(item)
        is_typed_dict = isinstance(item, Record) and item.native is dict
        return self._named(
            item, save_name(item) if isinstance(item, type) else str(item) if is_typed_dict else item.name
        )

    def _named(self, item: Codec | type | DeclaredType, name: str) -> str:
        if item not in self._keys:
            key, number = name, 1
            while key in self._taken:
                key = f"{name}#{(number := number + 1)}"
            self._taken.add(key)
            self._keys[item] = key
        return self._keys[item]

    def _define_waiting(self) -> None:
        while self._waiting:
            item = self._waiting.popleft()
            key = self._keys[item]
            if isinstance(item, type):
                self._classes[key] = Definition("family", subclasses=self._subclasses(item))
                continue
            self.kinds[key] = item
            subclasses = () if item.native is dict else self._subclasses(item.cls)
            name = "" if item.name == key else item.name
            self._classes[key] = replace(self._define(item), name=name, subclasses=subclasses)

    def _define(self, kind: Codec) -> Definition:
        if isinstance(kind, EnumCodec):
            firsts = {member.name: name for name, member in reversed(kind.members.items()) if _is_written(member)}
            written = set(firsts.values())
            members, aliases = tuple(sorted(written)), tuple(sorted(kind.members.keys() - written))
            return Definition("flag" if isinstance(kind, FlagCodec) else "enum", members=members, aliases=aliases)
        if isinstance(kind, Converted):
            code = self._fingerprint(self._converters[kind.cls].from_data)
            return Definition("converted", type=self._type(kind.stored), code=code)
        assert isinstance(kind, Record)
        fields = {}
        with suppress(RegistrationsInvalid):
            for field in sorted(kind.fields.saved.values(), key=lambda field: field.key):
                fields[field.key] = FieldShape(self._type(field.declared), _sort_of(field.default), field.optional)
        return Definition(
            "record",
            fields=fields,
            plain_class=kind.always_tagged,
            checks=kind.check is not None,
            migrates=kind.migrate is not None,
            code="" if kind.check is None else self._fingerprint(kind.check),
        )

    def _subclasses(self, base: type) -> tuple[str, ...]:
        classes = [*descendants([base]), *(cls for cls in self._listed if base in cls.__mro__[1:])]
        return tuple(sorted(self._key(kind) for kind in self._savable(classes) if kind.cls is not base))

    def _savable(self, classes: Iterable[type]) -> list[Codec]:
        # A later definition replaces an earlier one, as a reload or dataclass(slots=True) leaves behind.
        latest = {(save_name(cls), str(cls.__module__), cls.__qualname__): cls for cls in classes}
        kinds: dict[Codec, None] = {}
        for _, cls in sorted(latest.items()):
            with suppress(Invalid, RegistrationsInvalid):
                kind = self._compiler.codec_of(cls, False)
                if not kind.built_in and not is_pygames(cls) and all(place.allowed for place in kind.held_types):
                    kinds[kind] = None
        return list(kinds)


def _is_written(member: enum.Enum) -> bool:
    """A name for several flags is not."""
    return not isinstance(member, enum.Flag) or member.value.bit_count() <= 1


def _sort_of(default: Default | None) -> Literal["constant", "computed"] | None:
    if default is None:
        return None
    return "constant" if default.factory is None or default.factory in _MAKE_EMPTY else "computed"
