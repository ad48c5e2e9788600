"""A declared type: which kinds may stand in one spot, and how each is told from the others there."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from datetime import date, datetime
from functools import cached_property
from types import NoneType
from typing import Any, Protocol

from msgspec import Struct

from longsave.data.columns import Tag
from longsave.data.plain import NODES, SCALARS, TYPE, VALUE
from longsave.model.arrays import number_type
from longsave.model.contracts import Contract
from longsave.model.converters import Converted
from longsave.model.enums import EnumKind
from longsave.model.hashing import holds_only_scalars
from longsave.model.kinds import Kind, Misfit, brief
from longsave.model.mappings import MAPPING_CLASSES, DictKind
from longsave.model.markers import Unknown
from longsave.model.scalars import Native

Contracts = tuple[Contract, ...]

_NOT_A_KIND_OF = ((bool, int), (datetime, date))


class Route(Struct, frozen=True, eq=False):
    """How one class is saved in one place. `coerce` first turns a numpy scalar into a Python one."""

    kind: Kind
    tag: Tag
    contracts: Contracts = ()
    coerce: Callable[[Any], Any] | None = None


class Declared(Struct, frozen=True, eq=False):
    """`families` are classes that admit their subclasses and cannot be saved themselves. `object` is Any."""

    kinds: dict[type, tuple[Kind, Contracts]]
    families: dict[type, Contracts]
    allow_nan: bool


class Resolver(Protocol):
    def kind_of(self, cls: type, allow_nan: bool) -> Kind: ...
    def mapping(self, cls: type, key: Place, value: Place) -> Kind: ...
    def anything(self, allow_nan: bool) -> Place: ...
    def class_named(self, name: str, bases: Sequence[type]) -> type | None: ...


class Unlisted(Misfit):
    """The class could be saved, but a load would not be allowed to name it."""

    def __init__(self, kind: Kind) -> None:
        super().__init__(f"the schema does not list the class {kind.cls.__name__}.")
        self.kind = kind


class Place:
    def __init__(self, resolver: Resolver, declare: Callable[[], Declared]) -> None:
        """`declare` is called late, as a type may refer to itself."""
        self._resolver, self._declare = resolver, declare
        self._routes: dict[type, Route] = {}
        self._named: dict[str, Route] = {}

    def __str__(self) -> str:
        if self.is_open:
            return "Any"
        names = [kind.name.rpartition(".")[2] for kind, _ in self.declared.kinds.values()]
        return " | ".join([*names, *(cls.__name__ for cls in self.declared.families)]) or "nothing savable"

    @cached_property
    def declared(self) -> Declared:
        return self._declare()

    @property
    def is_open(self) -> bool:
        return object in self.declared.families

    @property
    def anything(self) -> Place:
        return self._resolver.anything(self.declared.allow_nan)

    @cached_property
    def members(self) -> dict[type, Route]:
        """The declared kinds. Where two look alike in plain data, all but the native one carry their name."""
        kinds = [kind for kind, _ in self.declared.kinds.values()]
        one_converter = sum(isinstance(kind, Converted) for kind in kinds) < 2

        def is_told_apart(kind: Kind) -> bool:
            if kind.native is not None:
                return True
            rivals = (other for other in kinds if other is not kind and other.writes & kind.writes)
            return not any(rivals) and (one_converter or not isinstance(kind, Converted))

        return {
            cls: Route(kind, Tag.HIDDEN if is_told_apart(kind) and not kind.always_tagged else _tag(kind), contracts)
            for cls, (kind, contracts) in self.declared.kinds.items()
        }

    @cached_property
    def natural(self) -> dict[type, Route]:
        """What each type of plain data is when it carries no name."""
        return {plain: r for r in self.members.values() if r.tag is Tag.HIDDEN for plain in r.kind.writes}

    @cached_property
    def converted(self) -> Route | None:
        """The member that a boxed value belongs to."""
        routes = self.members.values()
        return next((r for r in routes if isinstance(r.kind, Converted) and r.tag is Tag.HIDDEN), None)

    @cached_property
    def verbatim(self) -> frozenset[type]:
        """The types whose values are their own plain data, with nothing to check."""
        members = self.members.items()
        return frozenset(cls for cls, route in members if type(route.kind) is Native and not route.contracts)

    @property
    def only_enum(self) -> EnumKind | None:
        """The enum, where nothing else may stand here but None, and there is nothing more to check."""
        kind = self._enum
        return kind if kind is not None and not kind.has_grown and kind.numbered else None

    @cached_property
    def _enum(self) -> EnumKind | None:
        routes = [route for cls, route in self.members.items() if cls is not NoneType or cls not in self.verbatim]
        if len(routes) != 1 or self.declared.families or routes[0].contracts or routes[0].tag is not Tag.HIDDEN:
            return None
        kind = routes[0].kind
        return kind if isinstance(kind, EnumKind) else None

    @cached_property
    def infinity_tag(self) -> Tag:
        return Tag.WRAPPED if any(str in route.kind.writes for route in self.members.values()) else Tag.HIDDEN

    @property
    def writes(self) -> frozenset[type]:
        spelled = {str} if float in self.members else set()
        tagged = {dict} if any(r.tag is not Tag.HIDDEN for r in self.members.values()) else set()
        return frozenset({*self.natural, *spelled, *tagged})

    @property
    def reads(self) -> frozenset[type]:
        return self.writes.union(*(r.kind.writes | r.kind.also_reads for r in self.members.values()))

    @cached_property
    def has_steady_hashes(self) -> bool:
        return holds_only_scalars(self)

    def kind_of(self, cls: type) -> Kind | None:
        """The kind of a class that is somewhere inside a value here. None if it cannot be saved."""
        try:
            return self._resolver.kind_of(cls, self.declared.allow_nan)
        except Misfit:
            return None

    def read_as(self, kind: Kind) -> Place:
        """This place, with another way to read its one member."""
        kinds = {kind.cls: (kind, self.members[kind.cls].contracts)}
        return Place(self._resolver, lambda: Declared(kinds, {}, self.declared.allow_nan))

    def route(self, cls: type) -> Route:
        """How to save an instance of exactly `cls` here."""
        route = self._routes.get(cls)
        if route is None:
            route = self._admit(cls)
            if route.tag is not Tag.HIDDEN:
                self._check_loads_back(route)
            self._routes[cls] = route
        return route

    def named(self, name: object) -> Route | None:
        """What a stored name means here. None if the schema has no class of that name."""
        if type(name) is not str:
            raise Misfit(f"{TYPE} must be text, not {brief(name)}.")
        route = self._named.get(name)
        if route is None:
            route = self._find(name)
            if route is not None:
                self._named[name] = route
        return route

    def require(self, name: object) -> Route:
        route = self.named(name)
        if route is None:
            raise Misfit(
                f"the save names the class {brief(name)}, which the schema does not have. If it was renamed, "
                f"give it __save_name__ = {brief(name)}. If it exists, import it and list it in "
                f"Schema(types=[...]). If it may be gone, declare this as {self} | Unknown."
            )
        return route

    def untagged(self, node: Any) -> Route:
        """The member that data without a name stands for, when `natural` has no answer."""
        cls = type(node)
        routes = [r for r in self.members.values() if cls in r.kind.writes or cls in r.kind.also_reads]
        if len(routes) > 1:
            fitting = [route for route in routes if route.kind.could_be(node)]
            if len(fitting) > 1:
                how = f'"{TYPE}": name' if cls is dict else f'{{"{TYPE}": name, "{VALUE}": ...}}'
                names = ", ".join(route.kind.name for route in fitting)
                raise Misfit(f"{brief(node)} could be any of {names}. A Migration must say which, with {how}.")
            routes = fitting
        if not routes:
            found = "None" if node is None else f"{cls.__name__} {brief(node)}"
            advice = " If its type changed, add a Migration that converts it." if cls in SCALARS | NODES else ""
            raise Misfit(f"expected {self}, got {found}.{advice}")
        return routes[0]

    def _admit(self, cls: type) -> Route:
        if cls in self.members:
            return self.members[cls]
        allow_nan = self.declared.allow_nan
        if not self.is_open and (number := number_type(cls)) in self.members:
            assert number is not None
            return Route(self.members[number].kind, Tag.HIDDEN, self.members[number].contracts, number)
        bases = {**self.declared.families, **{base: route.contracts for base, route in self.members.items()}}
        if self.is_open:
            bases = {object: bases[object]}
        for base in sorted(bases, key=lambda base: (base not in self.members, -len(base.__mro__))):
            if cls is not Unknown and issubclass(cls, base) and (cls, base) not in _NOT_A_KIND_OF:
                member = self.members.get(base)
                if member is not None and isinstance(member.kind, DictKind) and cls in MAPPING_CLASSES:
                    kind = self._resolver.mapping(cls, member.kind.key, member.kind.value)
                else:
                    kind = self._resolver.kind_of(cls, allow_nan)
                if kind.cls in self.members:  # A subclass that its base's Converter takes.
                    return self.members[kind.cls]
                return Route(kind, _tag(kind), bases[base])
        if cls is Unknown:
            raise Misfit(f"expected {self}, got an Unknown. Declare this as {self} | Unknown.")
        raise Misfit(f"expected {self}, got {cls.__name__}. Mend the value, or the annotation.")

    def _find(self, name: str) -> Route | None:
        routes = [route for route in self.members.values() if route.kind.name == name]
        if len(routes) > 1:
            raise two_named(name, [route.kind.cls for route in routes])
        if routes:
            return routes[0]
        cls = self._resolver.class_named(name, [*self.members, *self.declared.families])
        return None if cls is None else self._admit(cls)

    def _check_loads_back(self, route: Route) -> None:
        back = self.named(route.kind.name)
        if back is None:
            raise Unlisted(route.kind)
        ours, theirs = route.kind.cls, back.kind.cls
        if ours is not theirs and not _is_reloaded(ours, theirs):
            raise two_named(route.kind.name, [ours, theirs])


def _is_reloaded(one: type, other: type) -> bool:
    """Whether one replaced the other in their module, as opposed to their being two classes from one factory."""
    current: Any = sys.modules.get(one.__module__)
    for name in one.__qualname__.split("."):
        current = getattr(current, name, None)
    return current is not None and (one.__module__, one.__qualname__) == (other.__module__, other.__qualname__)


def _tag(kind: Kind) -> Tag:
    return Tag.INLINE if kind.tag_inline else Tag.WRAPPED


def two_named(name: str, classes: Sequence[type]) -> Misfit:
    both = " and ".join(f"{cls.__module__}.{cls.__qualname__}" for cls in classes)
    return Misfit(f"{both} are both stored as {name!r}. Give one of them another __save_name__.")
