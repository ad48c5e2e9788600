"""Finding the first place where a value that came back differs from the one that went in."""

from __future__ import annotations

from collections import deque
from typing import Any

from longsave.errors import SchemaMismatch
from longsave.model.access import class_attribute
from longsave.model.converters import Converted
from longsave.model.kinds import Composite, Leaf, Misfit, brief
from longsave.model.place import Place
from longsave.model.sequences import SetKind
from longsave.model.trail import Trail, mismatch


def check_same(root: Place, before: Any, after: Any) -> None:
    """Raise unless they agree in types, values, order and sharing. Transient fields do not count."""
    _Comparison().run(before, after, root, None)


class _Comparison:
    def __init__(self, paired: dict[int, tuple[Any, Any]] | None = None) -> None:
        self._paired = dict(paired or {})

    def run(self, before: Any, after: Any, place: Place, trail: Trail | None) -> None:
        waiting = deque([(before, after, place, trail)])
        sets = []
        while waiting:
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
                sets.append((before, after, kind, trail))
                continue
            for number, inner in enumerate(places):
                pairs = enumerate(zip(block.columns[number], other.columns[number], strict=True))
                waiting += ((a, b, inner, Trail(trail, kind, block, number, index)) for index, (a, b) in pairs)
        for before, after, set_kind, trail in sets:
            self._match(before, after, set_kind.item, trail)

    def _match(self, before: Any, after: Any, place: Place, trail: Trail | None) -> None:
        """Members have no order, so each is paired with the first that it does not differ from."""
        equal = {member: member for member in after}
        left = {id(member): member for member in after}
        for member in before:
            known = self._paired[id(member)][1] if id(member) in self._paired else equal.get(member)
            for candidate in [known] if id(known) in left else list(left.values()):
                trial = _Comparison(self._paired) if candidate is not known else self
                try:
                    trial.run(member, candidate, place, trail)
                except SchemaMismatch:
                    continue
                self._paired = trial._paired
                del left[id(candidate)]
                break
            else:
                raise mismatch(Misfit(f"the member {brief(member)} came back different."), trail, member)


def _same_scalars(before: Any, after: Any) -> bool:
    return before.hex() == after.hex() if type(before) is float else bool(before == after)


def _says_unequal(before: Any, after: Any) -> bool:
    """A converter may drop what its class's own equality sees."""
    return class_attribute(type(before), "__eq__") is not object.__eq__ and (before == after) is False


def _differs(before: Any, after: Any, trail: Trail | None) -> SchemaMismatch:
    return mismatch(Misfit(f"{brief(before)} came back as {brief(after)}."), trail, before)
