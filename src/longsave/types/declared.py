"""A declared type: which classes may stand in one spot, and how each is told from the others there."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from functools import cached_property
from types import FunctionType, NoneType
from typing import Any, Protocol

from msgspec import Struct

from longsave.data.columns import Tag
from longsave.data.plain import NODES, SCALARS, TYPE, VALUE
from longsave.errors import Code
from longsave.types.adapters import full_name
from longsave.types.adapters.numpy import number_type
from longsave.types.base import IF_IT_CHANGED, Codec, Composite, Invalid, brief
from longsave.types.contracts import Contract
from longsave.types.kinds.converters import Converted
from longsave.types.kinds.enums import EnumCodec
from longsave.types.kinds.hashing import holds_only_scalars
from longsave.types.kinds.mappings import MAPPING_CLASSES, DictCodec
from longsave.types.kinds.references import ContentCodec
from longsave.types.kinds.scalars import Native
from longsave.types.listing.classes import how_to_list, two_named
from longsave.types.listing.content import PREFIX, ContentTable
from longsave.types.listing.functions import is_function_class
from longsave.types.markers import Unknown

Contracts = tuple[Contract, ...]

_NOT_A_KIND_OF = ((bool, int), (datetime, date))


class Dispatch(Struct, frozen=True, eq=False):
    """How one class is saved under one declared type. `coerce` first turns a numpy scalar into a Python one."""

    codec: Codec
    tag: Tag
    contracts: Contracts = ()
    coerce: Callable[[Any], Any] | None = None


class Allowed(Struct, frozen=True, eq=False):
    """`bases` are classes that admit their subclasses and cannot be saved themselves. `object` is Any."""

    codecs: dict[type, tuple[Codec, Contracts]]
    bases: dict[type, Contracts]
    allow_nan: bool


class Resolver(Protocol):
    content: Mapping[str, ContentTable]

    def codec_of(self, cls: type, allow_nan: bool) -> Codec: ...
    def mapping(self, cls: type, key: DeclaredType, value: DeclaredType) -> Codec: ...
    def anything(self, allow_nan: bool) -> DeclaredType: ...
    def class_named(self, name: str, bases: Sequence[type]) -> type | None: ...
    def name_of_class(self, cls: type) -> str: ...
    def under_full_name(self, codec: Codec, name: str) -> Codec: ...


class Unlisted(Invalid):
    """The class could be saved, but a load would not be allowed to name it. `codec` is None for a class as a value."""

    def __init__(self, cls: type, codec: Codec | None = None) -> None:
        super().__init__(
            f"the schema does not list the class {cls.__name__}.",
            f"List it, or all of its package: Schema(..., types=[{how_to_list([cls])}]).",
            Code.UNLISTED,
            name=cls.__name__,
        )
        self.cls, self.codec = cls, codec


class DeclaredType:
    def __init__(self, resolver: Resolver, declare: Callable[[], Allowed]) -> None:
        """`declare` is called late, as a type may refer to itself."""
        self._resolver, self._declare = resolver, declare
        self._entries: dict[type, Dispatch] = {}
        self._named: dict[str, Dispatch] = {}

    def __str__(self) -> str:
        if self.is_open:
            return "Any"
        names = [codec.name.rpartition(".")[2] for codec, _ in self.allowed.codecs.values()]
        return " | ".join([*names, *(cls.__name__ for cls in self.allowed.bases)]) or "nothing savable"

    @cached_property
    def allowed(self) -> Allowed:
        return self._declare()

    @property
    def is_open(self) -> bool:
        return object in self.allowed.bases

    @cached_property
    def anything(self) -> DeclaredType:
        return self._resolver.anything(self.allowed.allow_nan)

    @cached_property
    def members(self) -> dict[type, Dispatch]:
        """The declared classes. Where two look alike in plain data, all but the native one carry their name."""
        codecs = [codec for codec, _ in self.allowed.codecs.values()]

        def is_told_apart(codec: Codec) -> bool:
            if codec.native is not None:
                return True
            # What a later format added to a union never changes how its older members are stored.
            others = [other for other in codecs if other is not codec and other.format <= codec.format]
            if isinstance(codec, Converted) and any(isinstance(other, Converted) for other in others):
                return False
            return not any(other.writes & codec.writes for other in others)

        return {
            cls: Dispatch(
                codec, Tag.HIDDEN if is_told_apart(codec) and not codec.always_tagged else _tag(codec), contracts
            )
            for cls, (codec, contracts) in self.allowed.codecs.items()
        }

    @cached_property
    def natural(self) -> dict[type, Dispatch]:
        """What each type of plain data is when it carries no name."""
        return {plain: r for r in self.members.values() if r.tag is Tag.HIDDEN for plain in r.codec.writes}

    @cached_property
    def converted(self) -> Dispatch | None:
        """The member that a boxed value belongs to."""
        entries = self.members.values()
        return next((r for r in entries if isinstance(r.codec, Converted) and r.tag is Tag.HIDDEN), None)

    @cached_property
    def verbatim(self) -> frozenset[type]:
        """The types whose values are their own plain data, with nothing to check."""
        members = self.members.items()
        return frozenset(cls for cls, entry in members if type(entry.codec) is Native and not entry.contracts)

    @property
    def only_enum(self) -> EnumCodec | None:
        """The enum, where nothing else may stand here but None, and there is nothing more to check."""
        codec = self._enum
        return codec if codec is not None and not codec.has_grown and codec.numbered else None

    @cached_property
    def _enum(self) -> EnumCodec | None:
        entries = [entry for cls, entry in self.members.items() if cls is not NoneType or cls not in self.verbatim]
        if len(entries) != 1 or self.allowed.bases or entries[0].contracts or entries[0].tag is not Tag.HIDDEN:
            return None
        codec = entries[0].codec
        return codec if isinstance(codec, EnumCodec) else None

    @cached_property
    def infinity_tag(self) -> Tag:
        return Tag.WRAPPED if any(str in entry.codec.writes for entry in self.members.values()) else Tag.HIDDEN

    @property
    def writes(self) -> frozenset[type]:
        spelled = {str} if float in self.members else set()
        tagged = {dict} if any(r.tag is not Tag.HIDDEN for r in self.members.values()) else set()
        return frozenset({*self.natural, *spelled, *tagged})

    @property
    def reads(self) -> frozenset[type]:
        return self.writes.union(*(r.codec.writes | r.codec.also_reads for r in self.members.values()))

    @cached_property
    def has_steady_hashes(self) -> bool:
        return holds_only_scalars(self)

    def codec_of(self, cls: type) -> Codec | None:
        """The codec of a class that is somewhere inside a value here. None if it cannot be saved."""
        try:
            return self._resolver.codec_of(cls, self.allowed.allow_nan)
        except Invalid:
            return None

    def is_copied(self, value: Any) -> bool:
        """Whether a value somewhere inside one here is saved by value, and so loads as one copy for each holder."""
        codec = self.codec_of(type(value))
        is_by_value = not codec.identity if isinstance(codec, Composite) else codec and codec.name == "uuid.UUID"
        return bool(is_by_value) and self.table_of(value) is None

    def read_as(self, codec: Codec) -> DeclaredType:
        """This type, with another way to read its one member."""
        codecs = {codec.cls: (codec, self.members[codec.cls].contracts)}
        return DeclaredType(self._resolver, lambda: Allowed(codecs, {}, self.allowed.allow_nan))

    def dispatch(self, cls: type) -> Dispatch:
        """How to save an instance of exactly `cls` here."""
        entry = self._entries.get(cls)
        if entry is None:
            entry = self._admit(cls)
            if entry.tag is not Tag.HIDDEN:
                entry = self._that_loads_back(entry)
            self._entries[cls] = entry
        return entry

    def named(self, name: object) -> Dispatch | None:
        """What a stored name means here. None if the schema has no class of that name."""
        if type(name) is not str:
            raise Invalid(f"{TYPE} must be text, not {brief(name)}.")
        entry = self._named.get(name)
        if entry is None:
            entry = self._find(name)
            if entry is not None:
                self._named[name] = entry
        return entry

    def require(self, name: object) -> Dispatch:
        entry = self.named(name)
        if entry is None:
            raise self._unknown_class(name)
        return entry

    def _unknown_class(self, name: Any) -> Invalid:
        if name.startswith(PREFIX):
            problem = f"the save names the content table {brief(name.removeprefix(PREFIX))}, which the schema lacks."
            return Invalid(problem, "Add it to Schema(content={...}).", Code.UNKNOWN_CONTENT, name=name)
        return Invalid(
            f"the save names the class {brief(name)}, which the schema does not have.",
            f"If it was renamed, give it __save_name__ = {brief(name)}. If it exists, list its package in "
            f"Schema(types=[...]). If it may be gone, declare this as {self} | Unknown.",
            Code.UNKNOWN_CLASS,
            name=name,
        )

    def name_of_class(self, cls: type) -> str:
        """For a class that is itself the value."""
        name = self._resolver.name_of_class(cls)
        back = self._resolver.class_named(name, [object])
        if back is None:
            raise Unlisted(cls)
        if back is not cls and not _is_reloaded(cls, back):
            raise two_named(name, [cls, back])
        return name

    def class_named(self, name: str) -> type:
        if (cls := self._resolver.class_named(name, [object])) is None:
            raise self._unknown_class(name)
        return cls

    def admits(self, cls: type) -> bool:
        """Whether the annotation allows an instance of `cls`, be that savable or not."""
        return self.is_open or any(_is_a(cls, base) for base in (*self.members, *self.allowed.bases))

    def accepts(self, value: Any) -> bool:
        """Whether the value itself, apart from what it holds, is as the annotation says."""
        try:
            entry = self.dispatch(type(value))
        except Invalid as invalid:
            return invalid.code is not Code.WRONG_TYPE
        value = value if entry.coerce is None else entry.coerce(value)
        return entry.codec.accepts(value) and all(each.test(value) for each in entry.contracts if each.is_type)

    @cached_property
    def looks_at_values(self) -> bool:
        """Whether `accepts` depends on more than a value's class."""
        picky = any(type(entry.codec).accepts is not Codec.accepts for entry in self.members.values())
        return picky or any(each.is_type for entry in self.members.values() for each in entry.contracts)

    @cached_property
    def contracts_for_mismatches(self) -> Contracts:
        """`hp: Annotated[int, Ge(0)]` may drift to a float, and must still not be negative."""
        found = (tuple(each for each in entry.contracts if not each.is_type) for entry in self.members.values())
        return next(filter(None, found), ())

    def wrong_type(self, cls: type) -> Invalid:
        return Invalid(f"expected {self}, got {cls.__name__}.", "Fix the value, or the annotation.", Code.WRONG_TYPE)

    @property
    def content(self) -> Mapping[str, ContentTable]:
        return self._resolver.content

    def table_of(self, value: Any) -> ContentTable | None:
        """The table under whose id the value is saved, if there is one."""
        return next((table for table in self.content.values() if id(value) in table.ids()), None)

    def by_id(self, table: ContentTable, cls: type) -> Dispatch:
        if not self.admits(cls):
            raise self.wrong_type(cls)
        return self.require(table.tag)

    def untagged(self, node: Any) -> Dispatch:
        """The member that data without a name stands for, when `natural` has no answer."""
        cls = type(node)
        entries = [r for r in self.members.values() if cls in r.codec.writes or cls in r.codec.also_reads]
        if len(entries) > 1:
            fitting = [entry for entry in entries if entry.codec.could_be(node)]
            if len(fitting) > 1:
                how = f'"{TYPE}": name' if cls is dict else f'{{"{TYPE}": name, "{VALUE}": ...}}'
                names = ", ".join(entry.codec.name for entry in fitting)
                problem = f"{brief(node)} could be any of {names}."
                raise Invalid(problem, f"A Migration must say which, with {how}.", Code.AMBIGUOUS)
            entries = fitting
        if not entries:
            found = "None" if node is None else f"{cls.__name__} {brief(node)}"
            hint = IF_IT_CHANGED if cls in SCALARS | NODES else ""
            if self.is_open:
                hint = (
                    "Its annotation cannot be read at run time. List the package that it names in Schema(types=[...])."
                )
            raise Invalid(f"expected {self}, got {found}.", hint, Code.WRONG_TYPE)
        return entries[0]

    def _admit(self, cls: type) -> Dispatch:
        if cls in self.members:
            return self.members[cls]
        allow_nan = self.allowed.allow_nan
        if not self.is_open and (number := number_type(cls)) in self.members:
            assert number is not None
            return Dispatch(self.members[number].codec, Tag.HIDDEN, self.members[number].contracts, number)
        bases = {**self.allowed.bases, **{base: entry.contracts for base, entry in self.members.items()}}
        if self.is_open:
            bases = {object: bases[object]}
        for base in sorted(bases, key=lambda base: (base not in self.members, -len(base.__mro__))):
            if cls is not Unknown and _is_a(cls, base):
                member = self.members.get(base)
                if member is not None and isinstance(member.codec, DictCodec) and cls in MAPPING_CLASSES:
                    codec = self._resolver.mapping(cls, member.codec.key, member.codec.value)
                else:
                    codec = self._resolver.codec_of(cls, allow_nan)
                if codec.cls in self.members:  # A subclass that its base's Converter takes.
                    return self.members[codec.cls]
                return Dispatch(codec, _tag(codec), bases[base])
        if cls is Unknown:
            raise Invalid(f"expected {self}, got an Unknown.", f"Declare this as {self} | Unknown.", Code.UNSAVABLE)
        raise self.wrong_type(cls)

    def _find(self, name: str) -> Dispatch | None:
        entries = [entry for entry in self.members.values() if entry.codec.name == name]
        if len(entries) > 1:
            raise two_named(name, [entry.codec.cls for entry in entries])
        if entries:
            return entries[0]
        if name in self.content:
            return Dispatch(ContentCodec(self.content[name], self), Tag.WRAPPED)
        cls = self._resolver.class_named(name, [*self.members, *self.allowed.bases])
        entry = None if cls is None else self._admit(cls)
        if entry is not None and not entry.codec.built_in and name == full_name(entry.codec.cls):
            return Dispatch(self._resolver.under_full_name(entry.codec, name), _tag(entry.codec), entry.contracts)
        return entry

    def _that_loads_back(self, entry: Dispatch) -> Dispatch:
        back = self.named(entry.codec.name)
        if (back is None or back.codec.cls is not entry.codec.cls) and (name := full_name(entry.codec.cls)):
            return self.require(name)
        if back is None:
            raise Unlisted(entry.codec.cls, entry.codec)
        ours, theirs = entry.codec.cls, back.codec.cls
        if ours is not theirs and not _is_reloaded(ours, theirs):
            raise two_named(entry.codec.name, [ours, theirs])
        return entry


def _is_a(cls: type, base: type) -> bool:
    if base is FunctionType:
        return is_function_class(cls)
    return issubclass(cls, base) and (cls, base) not in _NOT_A_KIND_OF


def _is_reloaded(one: type, other: type) -> bool:
    """Whether one replaced the other in their module, as opposed to their being two classes from one factory."""
    current: Any = sys.modules.get(one.__module__)
    for name in one.__qualname__.split("."):
        current = getattr(current, name, None)
    return current is not None and (one.__module__, one.__qualname__) == (other.__module__, other.__qualname__)


def _tag(codec: Codec) -> Tag:
    return Tag.INLINE if codec.tag_inline else Tag.WRAPPED
