"""Following an example's values through the migrations, by their identity."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from msgspec import Struct

from longsave.data.plain import NODES, VALUE, children, nodes
from longsave.guard.examples.making import Example
from longsave.guard.examples.samples import INVENTED_TEXT, Samples, every_value
from longsave.shapes.data import Spot, open_member, visit
from longsave.shapes.shape import Member, Shape, Type

Site = tuple[str, str]
"""A provider's key, and a declared type within it."""


class Origin(Struct, eq=False):
    """What one value was made as. An `invented` one is a guess. `inner` is that of a converted value's data.

    `unsaved` are the fields that a record's pickling hooks leave out.
    """

    site: Site
    shape: Shape
    type: Type
    member: Member
    value: Any
    invented: bool
    doubtful: bool
    inner: Origin | None = None
    unsaved: tuple[str, ...] = ()

    @property
    def is_placeholder(self) -> bool:
        """Whether it stands for Any, or for a built-in class of which no value can be invented."""
        return bool(self.member.plain) or (self.is_open and self.value == INVENTED_TEXT)

    @property
    def is_open(self) -> bool:
        return open_member(self.shape, self.type) is not None


class Origins:
    def __init__(self) -> None:
        self.all: list[Origin] = []
        self._by_id: dict[int, Origin] = {}
        self._slots: dict[int, dict[Any, Origin]] = defaultdict(dict)
        self._displaced: dict[int, list[tuple[Any, Origin]]] = defaultdict(list)
        self._kept_alive: list[Any] = []  # So that no id is used twice.

    def add(self, key: str, samples: Samples, root: Type, example: Example) -> None:
        shape, top = samples.shape, [example.data]
        self._kept_alive += nodes(top)
        for site, member, spot, _ in visit(shape, top, root):
            if type(spot.value) is dict and VALUE in spot.value:
                spot = spot._replace(holder=spot.value, key=VALUE)
            value, slots, slot = spot.value, self._slots[id(spot.holder)], (spot.key,) if spot.is_key else spot.key
            is_guess = (site, member.name) not in samples.values and every_value(shape, member) is None
            is_guess &= type(value) not in NODES
            origin = Origin((key, site), shape, spot.type, member, value, is_guess, id(value) in example.doubtful)
            if member.name in samples.states and type(value) is dict:
                origin.unsaved = tuple(shape.classes[member.name].fields.keys() - value.keys())
            self.all.append(origin)
            if (outer := slots.setdefault(slot, origin)) is not origin:
                outer.inner = outer.inner or origin
            if _has_identity(value):
                self._by_id.setdefault(id(value), origin)

    def copied(self, original: Any, copy: Any) -> None:
        """The loader copies data between some of its stages."""
        for old, new in zip(nodes(original), nodes(copy), strict=True) if original is not copy else ():
            self._kept_alive.append(new)
            self._slots[id(new)] = self._slots[id(old)]
            if id(old) in self._by_id:
                self._by_id[id(new)] = self._by_id[id(old)]

    def changed_sites(self, data: Any) -> set[Site]:
        """Given the data after the migrations, the sites where they replaced or removed a value."""
        left = nodes(data)
        held = (value for node in left for value in (*children(node), *(node if type(node) is dict else ())))
        alive = {self._by_id.get(id(value)) for value in held}
        changed = {origin.site for origin in self._by_id.values() if origin not in alive}
        stayed = set()
        for node in left:
            for slot, origin in self._slots.get(id(node), {}).items():
                if _has(node, slot):
                    stayed.add(origin)
                    if type(origin.value) not in NODES and node[slot] is not origin.value:
                        changed.add(origin.site)
        for slot, origin in {pair for slots in self._slots.values() for pair in slots.items()}:
            if origin not in stayed and not _has_identity(origin.value):
                self._displaced[id(origin.value)].append((slot, origin))
        return changed

    def of_value(self, value: Any) -> Origin | None:
        return self._by_id.get(id(value))

    def was_at(self, holder: Any, key: Any) -> Origin | None:
        """What was made for a spot, whatever is there now."""
        return self._slots.get(id(holder), {}).get(key)

    def unchanged(self, spot: Spot) -> Origin | None:
        """What the value at a spot was made as, if it is the very value that was made."""
        value, slots = spot.value, self._slots.get(id(spot.holder), {})
        if spot.is_key:
            return slots.get((value,)) or self.of_value(value)
        made = self.of_value(value)
        # A shared record may be declared otherwise in each of its holders, so this one is asked first.
        for origin in (
            [slots[spot.key]] if spot.key in slots else (o for k, o in slots.items() if not _has(spot.holder, k))
        ):
            if origin.value is (value if made is None else made.value):
                return origin
        if made is not None or spot.key in slots:
            return made
        # Python has one 7 and one None, so these are known only by having left their place.
        moved = self._displaced.get(id(value), [])
        near = [origin for slot, origin in moved if slot == spot.key] or [origin for _, origin in moved]
        return near[0] if len({origin.site for origin in near}) == 1 else None


def _has(holder: Any, key: Any) -> bool:
    return bool(key in holder if type(holder) is dict else key < len(holder))


def _has_identity(value: Any) -> bool:
    cls = type(value)
    return cls in NODES or cls is float or (cls is str and len(value) > 1) or (cls is int and abs(value) > 256)
