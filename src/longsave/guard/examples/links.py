"""Where a record is likely to be a mere link. Types do not tell a monster's `target` from a chest's `contents`."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence

from longsave.shapes.data import field_step
from longsave.shapes.shape import Member, Shape, Type


class Links:
    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._holds = {key: {member.name for _, member in self._held_by(key)} for key in shape.classes}
        self._reaches: dict[str, set[str]] = {}
        self._pools: dict[str, str] = {}
        waiting, seen = deque(held_in(shape, shape.root, "")), set()
        while waiting:
            site, member = waiting.popleft()
            if site.endswith("[*]"):
                self._pools.setdefault(member.name, site)
            if member.name not in seen:
                seen.add(member.name)
                waiting += self._held_by(member.name)

    def may_be_link(self, site: str, type: Type, around: Sequence[str]) -> bool:
        """In a cycle of types, a field that points back up, or at a class with a collection of its own elsewhere."""
        keys = [member.name for member in self._shape.admitted(type) if member.name in self._shape.classes]
        return any(self._may_link_to(site, key, around) for key in keys)

    def _may_link_to(self, site: str, key: str, around: Sequence[str]) -> bool:
        if not around or self.reached_from(key).isdisjoint(around):
            return False
        points_up = key in around[:-1] and key != around[-1] and not site.endswith("]")
        return points_up or self._pools.get(key, site) != site

    def reached_from(self, key: str) -> set[str]:
        if key not in self._reaches:
            found: set[str] = set()
            waiting = [key]
            for holder in waiting:
                waiting += self._holds[holder] - found
                found |= self._holds[holder]
            self._reaches[key] = found
        return self._reaches[key]

    def _held_by(self, key: str) -> Iterator[tuple[str, Member]]:
        return ((key + steps, member) for steps, member in held_by(self._shape, key))


def held_by(shape: Shape, key: str) -> Iterator[tuple[str, Member]]:
    """The classes that one holds, with the steps to each."""
    known = shape.classes[key]
    yield from held_in(shape, known.type, "")
    for name, field in known.fields.items():
        yield from held_in(shape, field.type, field_step(name))


def held_in(shape: Shape, type: Type, steps: str, aliases: tuple[Type, ...] = ()) -> Iterator[tuple[str, Member]]:
    for member in () if type in aliases else shape.admitted(type):
        if member.name in shape.classes:
            yield steps, member
        for index, held in enumerate(member.of):
            yield from held_in(shape, held, steps + member.step_to(index), (*aliases, type))
