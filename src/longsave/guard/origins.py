"""Following an example's values through the migrations, by their identity: which were moved, and which changed."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longsave.data.plain import NODES, children, copy_plain, nodes
from longsave.shapes.data import Spot, open_member
from longsave.shapes.shape import Member, Shape, Type

Site = tuple[str, str]
"""A provider's key, and a declared type within it."""


class Origin(Struct, frozen=True, eq=False):
    """What one value of an example was made as. An `invented` one is a guess: no real save may have its like."""

    site: Site
    shape: Shape
    type: Type
    member: Member
    spot: tuple[Any, Any]
    value: Any
    invented: bool = False
    in_plain_class: bool = False
    is_key: bool = False

    @property
    def is_open(self) -> bool:
        return open_member(self.shape, self.type) is not None


class Origins:
    def __init__(self) -> None:
        self.all: list[Origin] = []
        self.open_nodes: set[int] = set()
        self.maybe_links: set[int] = set()
        """Records that a real save may have only as links to others, which a step has reached by another path."""
        self.stand_ins: set[int] = set()
        """Records that are there only because a link needs something to point at."""
        self.converted: dict[Origin, Origin] = {}
        """A converted value is its data, so it is known by that data's origin."""
        self._by_id: dict[int, Origin] = {}
        self._by_spot: dict[tuple[int, Any], Origin] = {}
        self._keys: dict[tuple[int, Any], Origin] = {}
        self._links: dict[tuple[int, int], list[Origin]] = defaultdict(list)
        self._displaced: dict[int, list[Origin]] = defaultdict(list)

    def add(self, origin: Origin) -> None:
        self.all.append(origin)
        if has_identity(origin.value):
            self._by_id.setdefault(id(origin.value), origin)
        (self._keys if origin.is_key else self._by_spot)[id(origin.spot[0]), origin.spot[1]] = origin

    def add_link(self, holder: Any, key: Any, type: Type, in_plain_class: bool) -> None:
        """The record there was made elsewhere, where it may have been declared otherwise."""
        made = self._by_id[id(holder[key])]
        link = replace(made, spot=(holder, key), type=type, in_plain_class=in_plain_class)
        self._links[id(holder), id(made.value)].append(link)

    def settle(self, data: Any) -> set[Site]:
        """Given the data after the migrations, the sites where they replaced or removed a value."""
        left = nodes(data)
        alive = {id(child) for node in left for child in (node, *children(node), *(node if type(node) is dict else ()))}
        changed = set()
        for origin in self.all:
            holder, key = origin.spot
            is_there = _is_there(holder, key)
            if has_identity(origin.value):
                if id(origin.value) not in alive:
                    changed.add(origin.site)
            elif is_there and not origin.is_key and holder[key] is not origin.value:
                changed.add(origin.site)
            elif not is_there or id(holder) not in alive:
                self._displaced[id(origin.value)].append(origin)
        return changed

    def of_value(self, value: Any) -> Origin | None:
        return self._by_id.get(id(value))

    def was_at(self, holder: Any, key: Any) -> Origin | None:
        """What was made for a spot, whatever is there now."""
        return self._by_spot.get((id(holder), key))

    def unchanged(self, spot: Spot) -> Origin | None:
        """What the value at a spot was made as, if it is the very value that was made."""
        value = spot.value
        if has_identity(value):
            made = self._by_id.get(id(value))
            links = self._links.get((id(spot.holder), id(value)))
            if made is None or not links:
                return made
            beside = [*links, made] if made.spot[0] is spot.holder else links
            # If none has this key, it is one whose key was renamed.
            return min(beside, key=lambda each: (each.spot[1] != spot.key, _is_there(*each.spot)))
        if spot.is_key:
            return self._keys.get((id(spot.holder), value))
        if (origin := self.was_at(spot.holder, spot.key)) is not None:
            return origin if origin.value is value else None
        # Python has one 7 and one None, so these are known only by having left their place.
        moved = self._displaced.get(id(value), [])
        near = [each for each in moved if each.spot[0] is spot.holder] or [m for m in moved if m.spot[1] == spot.key]
        return next(iter(near or moved)) if len({each.site for each in near or moved}) == 1 else None

    def leave(self, holder: Any) -> None:
        """Its values are about to be put in another."""
        for key, value in holder.items():
            if not has_identity(value) and (origin := self.unchanged(Spot(holder, key, (), ""))) is not None:
                self._displaced[id(value)].append(origin)


def _is_there(holder: Any, key: Any) -> bool:
    return bool(key in holder if type(holder) is dict else key < len(holder))


def has_identity(value: Any) -> bool:
    cls = type(value)
    return (
        cls in NODES or isinstance(value, float) or (cls is str and len(value) > 1) or (cls is int and abs(value) > 256)
    )


def fresh(value: Any) -> Any:
    """An equal value that is another object, wherever Python allows."""
    if type(value) is str:
        return "".join([value[:1], value[1:]])
    if type(value) is int:
        return value + 1 - 1
    return value * 1.0 if isinstance(value, float) else copy_plain(value)
