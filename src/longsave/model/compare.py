"""Finding the first place where a value that came back differs from the one that went in."""

from __future__ import annotations

from collections import ChainMap, deque
from collections.abc import Hashable, MutableMapping
from typing import Any

from longsave.errors import SchemaMismatch
from longsave.model.access import class_attribute
from longsave.model.converters import Converted
from longsave.model.kinds import Composite, Leaf, Misfit, brief
from longsave.model.place import Place
from longsave.model.records import Record
from longsave.model.sequences import SetKind
from longsave.model.trail import Trail, mismatch

_Pair = tuple[Any, Any, Place, Trail | None]


def check_same(root: Place, before: Any, after: Any) -> None:
    """Raise unless they agree in types, values, order and sharing. Transient fields do not count."""
    _Comparison({}).run(before, after, root, None)


class _Comparison:
    def __init__(self, paired: MutableMapping[int, tuple[Any, Any]]) -> None:
        self._paired = paired

    def run(self, before: Any, after: Any, place: Place, trail: Trail | None) -> None:
        waiting: deque[_Pair] = deque([(before, after, place, trail)])
        sets: list[_Pair] = []
        while waiting or sets:
            if not waiting:  # Sets come last, when most of their members have been paired through other holders.
                waiting += self._match(*sets.pop())
                continue
            before, after, place, trail = waiting.popleft()
            route = place.route(type(before))
            kind, before = route.kind, before if route.coerce is None else route.coerce(before)
            if type(before) is not type(after):
                raise _differs(before, after, trail)
            if isinstance(kind, Leaf):
                if not _same_scalars(kind.dump([before])[0], kind.dump([after])[0]):
                    raise _differs(before, after, trail)
                continue
            assert isinstance(kind, Composite)
            if id(before) in self._paired and (kind.identity or self._paired[id(before)][1] is after):
                is_content = trail is not None and isinstance(trail.kind, Converted)
                if self._paired[id(before)][1] is after:
                    continue
                if not is_content:
                    raise mismatch(Misfit("one object came back as two."), trail, before)
            self._paired[id(before)] = (before, after)
            if isinstance(kind, Converted) and not kind.built_in and _says_unequal(before, after):
                raise _differs(before, after, trail)
            ours, theirs = kind.split([before]), kind.split([after])
            assert ours is not None and theirs is not None
            (block, places), other = ours, theirs[0]
            if (block.keys, block.marks, block.lengths) != (other.keys, other.marks, other.lengths):
                raise _differs(before, after, trail)
            if isinstance(kind, SetKind):
                sets.append((before, after, kind.item, trail))
                continue
            for number, inner in enumerate(places):
                pairs = enumerate(zip(block.columns[number], other.columns[number], strict=True))
                waiting += ((a, b, inner, Trail(trail, kind, block, number, index)) for index, (a, b) in pairs)

    def _match(self, before: Any, after: Any, place: Place, trail: Trail | None) -> list[_Pair]:
        """Members have no order. Where several look alike, each goes with the first that it does not differ from."""
        equal = {member: member for member in after}
        alike: dict[Hashable, dict[int, Any]] = {}
        for member in after:
            alike.setdefault(_outline(member, place), {})[id(member)] = member
        pairs = []
        for member in sorted(before, key=lambda member: id(member) not in self._paired):
            left = alike.get(_outline(member, place), {})
            known = self._paired[id(member)][1] if id(member) in self._paired else equal.get(member, equal)
            if id(known) in left or len(left) == 1:
                pairs.append((member, left.pop(id(known) if id(known) in left else next(iter(left))), place, trail))
            elif not any(self._try(member, each, place, trail) and left.pop(key) is each for key, each in left.items()):
                raise mismatch(Misfit(f"the member {brief(member)} came back different."), trail, member)
        return pairs

    def _try(self, before: Any, after: Any, place: Place, trail: Trail | None) -> bool:
        found: dict[int, tuple[Any, Any]] = {}
        try:
            _Comparison(ChainMap(found, self._paired)).run(before, after, place, trail)
        except SchemaMismatch:
            return False
        self._paired.update(found)
        return True


def _outline(value: Any, place: Place) -> Hashable:
    """A record's simplest fields, which are enough to tell most members of a set apart."""
    kind = place.route(type(value)).kind
    parts = kind.split([value]) if isinstance(kind, Record) else None
    if parts is None:
        return None
    coerce = (inner.route(type(field)).coerce for (field,), inner in zip(parts[0].columns, parts[1], strict=True))
    fields = [field if to is None else to(field) for (field,), to in zip(parts[0].columns, coerce, strict=True)]
    return tuple(repr(field) if type(field) is float else field for field in fields if type(field) in (int, str, float))


def _same_scalars(before: Any, after: Any) -> bool:
    return before.hex() == after.hex() if type(before) is float else bool(before == after)


def _says_unequal(before: Any, after: Any) -> bool:
    """A converter may drop what its class's own equality sees."""
    return class_attribute(type(before), "__eq__") is not object.__eq__ and (before == after) is False


def _differs(before: Any, after: Any, trail: Trail | None) -> SchemaMismatch:
    return mismatch(Misfit(f"{brief(before)} came back as {brief(after)}."), trail, before)
